"""The routes that record runs, singly, in batches or as imports, and those that a client calls first."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from functools import partial
from typing import TypeVar

from drf_spectacular.utils import OpenApiResponse, extend_schema
from rest_framework.request import Request
from rest_framework.response import Response

from infraledger.protocol.http import RELAYED_HEADER, SENT_AT_HEADER
from infraledger.records import limits
from infraledger.records.errors import FieldError, InvalidValueError, RecordError
from infraledger.records.fields import Record, schema_reference
from infraledger.records.history import HistoryRequest, HistoryResponse, LookUpRequest, LookUpResponse
from infraledger.records.json_documents import Json, JsonObject, read_batch, read_json
from infraledger.records.parser import Parsed, check_list_limits, dump, parse
from infraledger.records.runs import Attachment, Phase, Run, Status
from infraledger.records.times import parse_time
from infraledger.reports.run_documents import verdict_fields
from ledger.accounts.errors import ForbiddenError, InvalidRequestError
from ledger.accounts.permissions import Permission
from ledger.accounts.principals import Principal
from ledger.api.authentication import caller
from ledger.api.responses import created_or_ok, memory_documents, problem_for, receipt_fields, receipt_response
from ledger.api.schema import INTEGER, TEXT, component, list_of, object_with, post_route_schema, response_schemas
from ledger.api.views import ApiView, body_bytes, body_record, body_text
from ledger.forges.lookup_cache import share_lookup
from ledger.incidents.memories import memories_of_new_plan
from ledger.runs.actions import RecordRunResult, authorize_record, import_runs, record_attachment, record_runs
from ledger.runs.api import RunListView, run_url
from ledger.runs.history_bounds import history_bounds_for
from ledger.values.actions import values_request

R = TypeVar("R", bound=Record)

_SMALL_RECORD_LENGTH = 1 << 17  # a longer one commits alone, so that no other waits while it is prepared

_BATCH_RESULT: JsonObject = {
    "anyOf": [{"allOf": [component("Recorded"), object_with(status=INTEGER)]}, component("Problem")]
}

_IMPORT_RESULT = object_with(status=INTEGER, id=TEXT, index=INTEGER, receipt=TEXT, warnings=list_of(TEXT))


class HistoryBoundsView(ApiView):
    permissions = {"POST": Permission.RECORD}

    @extend_schema(
        operation_id="ask_history",
        summary="How far back must this run list its commits?",
        request={"application/json": schema_reference(HistoryRequest)},
        responses=response_schemas(
            {200: OpenApiResponse(schema_reference(HistoryResponse), "As of now.")}, 400, 401, 403, 413
        ),
    )
    def post(self, request: Request) -> Response:
        return Response(dump(history_bounds_for(caller(request), body_record(request, HistoryRequest).record)))


class SharedLookupView(ApiView):
    permissions = {"POST": Permission.RECORD}

    @extend_schema(
        operation_id="share_look_up",
        summary="Share a look-up in the forge among a pipeline run's jobs",
        description="A result is given only for targets that its sender could have recorded.",
        request={"application/json": schema_reference(LookUpRequest)},
        responses=response_schemas(
            {200: OpenApiResponse(schema_reference(LookUpResponse), "The result, if any.")}, 400, 401, 403, 413
        ),
    )
    def post(self, request: Request) -> Response:
        return Response(dump(share_lookup(caller(request), body_record(request, LookUpRequest).record)))


def caller_with_clock(request: Request, runs: Sequence[Run] = ()) -> Principal:
    """Adds the client's send time to the entry's context. In the record, it would make a resent record look new."""
    sender = caller(request)
    sent_at = (
        None
        if request.headers.get(RELAYED_HEADER) == "true"
        else _sent_at_header(request) or _inferred_sent_at(request, runs)
    )
    return replace(sender, context=replace(sender.context, sent_at=sent_at)) if sent_at else sender


def _sent_at_header(request: Request) -> datetime | None:
    text = request.headers.get(SENT_AT_HEADER, "").strip()
    try:
        return parse_time(text) if text else None
    except InvalidValueError as error:
        raise InvalidRequestError(f"{SENT_AT_HEADER}: {error}") from None


def _inferred_sent_at(request: Request, runs: Sequence[Run]) -> datetime | None:
    """Infers the send time of a client that does not send the header, from a timestamp taken just before sending.

    That is true of a start record, and of an end record from `record`. It is not true of an end record from `run`
    (which has arguments or an exit code), or of a time without microseconds, which was typed by hand.
    """
    if len(runs) != 1 or not request.headers.get("User-Agent", "").startswith("infraledger/"):
        return None
    [run] = runs
    is_from_run = run.tool is not None and (bool(run.tool.arguments) or run.tool.exit_code is not None)
    time = run.started_at if run.status is Status.STARTED else None if is_from_run else run.finished_at
    return time if time and time.microsecond % 1000 else None


class RunsView(RunListView):
    permissions = {**RunListView.permissions, "POST": Permission.RECORD}

    @post_route_schema("record_run", "Record a run", Run, response="Recorded")
    def post(self, request: Request) -> Response:
        parsed, length = _parse_single_run(request)
        sender = caller_with_clock(request, [parsed.record])
        [recorded] = record_runs(sender, [parsed.record], is_small=length <= _SMALL_RECORD_LENGTH)
        response = _run_response(request, parsed, recorded)
        if parsed.record.phase is Phase.PLAN:
            response["memories"] = memory_documents(request, memories_of_new_plan(caller(request), recorded.run))
        return Response(response, status=created_or_ok(recorded.placed))


class RunBatchView(ApiView):
    permissions = {"POST": Permission.RECORD}

    @extend_schema(
        operation_id="record_runs",
        summary=f"Record up to {limits.BATCH_RECORDS:,} runs",
        description="One bad record does not hold back the others.",
        request={"application/json": list_of(schema_reference(Run)), "application/jsonl": TEXT},
        responses=response_schemas(
            {200: OpenApiResponse(object_with(results=list_of(_BATCH_RESULT)), "A result for each, in order.")},
            *(400, 401, 403, 413),
        ),
    )
    def post(self, request: Request) -> Response:
        sender = caller_with_clock(request)
        read = [
            _parse_and_authorize(sender, item)
            for item in read_batch(body_bytes(request), partial(check_list_limits, Run))
        ]
        recorded = iter(record_runs(sender, [item.record for item in read if isinstance(item, Parsed)]))
        results = [
            _batch_result(request, item, next(recorded)) if isinstance(item, Parsed) else problem_for(item)
            for item in read
        ]
        return Response({"results": results})


def parse_all_or_none(kind: type[R], body: bytes) -> list[Parsed[R]]:
    """Parses a batch. If any record is invalid, raises one error with the position of every problem."""
    records: list[Parsed[R]] = []
    errors: list[FieldError] = []
    for index, item in enumerate(read_batch(body, partial(check_list_limits, kind))):
        try:
            if isinstance(item, RecordError):
                raise item
            records.append(parse(kind, item))
        except RecordError as invalid:
            errors += (replace(error, pointer=f"/{index}{error.pointer}") for error in invalid.errors)
    if errors:
        raise RecordError(errors)
    return records


def _parse_single_run(request: Request) -> tuple[Parsed[Run], int]:
    """Also returns the length of its text."""
    check_list_limits(Run, text := body_text(request))
    document, length = read_json(text), len(text)
    del text  # with one emoji in it, it takes four bytes for every character
    if isinstance(document, list):
        raise RecordError.for_document("This is a list, not one record. Post lists to /api/v1/runs/batch.")
    return parse(Run, document), length


def _parse_and_authorize(sender: Principal, item: Json | RecordError) -> Parsed[Run] | RecordError | ForbiddenError:
    if isinstance(item, RecordError):
        return item
    try:
        parsed = parse(Run, item)
        authorize_record(sender, parsed.record)
    except (RecordError, ForbiddenError) as error:
        return error
    return parsed


def _batch_result(request: Request, parsed: Parsed[Run], recorded: RecordRunResult) -> JsonObject:
    return {"status": created_or_ok(recorded.placed), **_run_response(request, parsed, recorded)}


def _run_response(request: Request, parsed: Parsed[Run], recorded: RecordRunResult) -> JsonObject:
    return {
        **receipt_fields(recorded.placed, parsed.warnings),
        "url": run_url(request, recorded.run.id),
        **verdict_fields(recorded.judged),
        **values_request(caller(request), recorded.run.id, recorded.run, recorded.rules),
    }


class AttachmentsView(ApiView):
    permissions = {"POST": Permission.RECORD}

    @post_route_schema("attach", "Add policy results, waivers or cost to a plan", Attachment)
    def post(self, request: Request) -> Response:
        parsed = body_record(request, Attachment)
        return receipt_response(record_attachment(caller(request), parsed.record), parsed.warnings)


class ImportsView(ApiView):
    permissions = {"POST": Permission.IMPORT}

    @extend_schema(
        operation_id="import_runs",
        summary=f"Import up to {limits.BATCH_RECORDS:,} earlier runs",
        description="All or none. Imported runs are never judged, and are no evidence for other runs.",
        request={"application/json": list_of(schema_reference(Run)), "application/jsonl": TEXT},
        responses=response_schemas(
            {200: OpenApiResponse(object_with(results=list_of(_IMPORT_RESULT)), "A result for each, in order.")},
            *(400, 401, 403, 413),
        ),
    )
    def post(self, request: Request) -> Response:
        read = parse_all_or_none(Run, body_bytes(request))
        entries = import_runs(caller(request), [parsed.record for parsed in read])
        pairs = zip(entries, read, strict=True)
        return Response(
            {"results": [{"status": created_or_ok(at), **receipt_fields(at, parsed.warnings)} for at, parsed in pairs]}
        )
