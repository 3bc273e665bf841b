"""Requesting an export: its times and its checkpoint are fixed, and its entry is appended."""

import uuid
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from zoneinfo import ZoneInfo

from django.utils import timezone

from infraledger.audit.needed_entries import NeededEntrySelector
from infraledger.audit.report_registry import DEFAULT_REPORT, REPORTS
from infraledger.audit.scope import resolve_parameters
from infraledger.protocol.checkpoints import Checkpoint
from infraledger.protocol.envelopes import Envelope
from infraledger.query.grammar import Period, Query, QueryError, QueryTerm, format_term, parse_query
from infraledger.records.errors import FieldError, RecordError, did_you_mean, quoted
from infraledger.records.exports import (
    DEFAULT_SAMPLE_SIZE,
    MAX_PDF_SHEETS,
    Export,
    ExportFormat,
    ExportParameters,
    ExportRequest,
    report_name,
)
from ledger.accounts.permissions import Permission
from ledger.accounts.principals import Principal
from ledger.append import AppendContext, AppendedEntry, Draft, append_under_lock
from ledger.db.columns import storable
from ledger.exports.default_seed import default_seed
from ledger.exports.models import ExportJob
from ledger.exports.queries import export_by_id, period_in_words
from ledger.log.checkpoint_signer import CheckpointSizeError, checkpoint_at
from ledger.log.models import LogEntry, RedactionRequest
from ledger.runs.models import RunRow
from ledger.runs.search import search_runs
from ledger.runs.typed_queries import read_query
from ledger.web.time_zones import zone_names


def blocking_redaction(parameters: ExportParameters, size: int) -> int | None:
    """The index of the last redaction after the checkpoint that removed a body which the export needs.

    It reads only a few envelopes, so it misses a body needed only for a promotion. The job detects that case.
    """
    later = RedactionRequest.objects.filter(state=RedactionRequest.State.CONFIRMED, index__gte=size)
    taken_by = {at: redaction.index for redaction in later.order_by("index") for at in redaction.entries if at < size}
    if not taken_by:
        return None
    needs = NeededEntrySelector(parameters)
    for envelope in _with_latest_runs(_read_envelopes(list(taken_by)), size):
        needs.add(envelope)
    is_needed = needs.select([]).mask(size)
    return max((by for at, by in taken_by.items() if by and is_needed[at]), default=None)


def _with_latest_runs(envelopes: list[Envelope], size: int) -> list[Envelope]:
    """A target's old runs are needed if it had any since the period began."""
    runs = RunRow.objects.filter(index__lt=size).order_by("-index").values_list("index", flat=True)
    targets = {
        (storable(envelope.stack), storable(envelope.environment))
        for envelope in envelopes
        if envelope.stack and envelope.environment
    }
    last = (runs.filter(stack=stack, environment=environment).first() for stack, environment in targets)
    return [*envelopes, *_read_envelopes([index for index in last if index is not None])]


def _read_envelopes(indexes: list[int]) -> list[Envelope]:
    stored = LogEntry.objects.filter(index__in=indexes).values_list("envelope", flat=True)
    return [Envelope.read(bytes(data)) for data in stored]


def request_export(by: Principal, request: ExportRequest, ledger_url: str = "") -> AppendedEntry:
    by.require(Permission.AUDIT)
    report, note = _report_name(request), _signed_checkpoint(request.checkpoint)
    size = Checkpoint.read(note).size
    parameters = _export_parameters(by, request, report, size)
    export = Export(request.format or ExportFormat.BUNDLE, parameters, size, report, all_formats=not request.format)
    return replace(_append_export(by, export, note, ledger_url), warnings=tuple(_warnings(by, request, parameters)))


def repeat_export(by: Principal, identity: str, ledger_url: str, *, all_formats: bool = False) -> AppendedEntry:
    """A new export with the parameters and the checkpoint of an earlier one, and so with its rows."""
    earlier = export_by_id(by, identity)
    whole = replace(earlier.record, format=ExportFormat.BUNDLE, report=None, all_formats=True)
    return _append_export(by, whole if all_formats else earlier.record, earlier.job.checkpoint, ledger_url)


def _append_export(by: Principal, export: Export, note: str, ledger_url: str) -> AppendedEntry:
    if redaction := blocking_redaction(export.parameters, export.checkpoint):
        raise _field_error(
            "checkpoint",
            f"The redaction in entry {redaction} took a text out of what this export needs at checkpoint "
            f"{export.checkpoint}. Export at a later checkpoint: {redaction + 1} or more, or the log as it stands.",
        )
    draft = Draft(by, export, str(uuid.uuid4()))

    def with_its_job(context: AppendContext) -> list[Draft]:
        ExportJob.objects.create(
            id=draft.subject, index=context.next_index, requested_at=context.now, checkpoint=note, ledger_url=ledger_url
        )
        return [draft]

    return append_under_lock(with_its_job).entries[0]


def _report_name(request: ExportRequest) -> str | None:
    name = report_name(request.report or DEFAULT_REPORT)
    if name not in REPORTS:
        raise _field_error("report", f"{quoted(name)} is not one of {', '.join(REPORTS)}.{did_you_mean(name, REPORTS)}")
    return name if request.format and request.format.holds_one_report else None


def _signed_checkpoint(size: int | None) -> str:
    # Reuse an earlier export's signed checkpoint, because the key that signed it may have been retired since.
    earlier = ExportJob.objects.filter(checkpoint__contains=f"\n{size}\n").first() if size else None
    try:
        return earlier.checkpoint if earlier else checkpoint_at(size)
    except CheckpointSizeError as error:
        raise _field_error("checkpoint", str(error)) from None


def _export_parameters(by: Principal, request: ExportRequest, report: str | None, log_size: int) -> ExportParameters:
    now, zone = timezone.now(), _parse_zone(request.zone)
    since, until = (
        _parse_bound("since", request.since, now, zone).since,
        _parse_bound("until", request.until, now, zone).until,
    )
    usual = DEFAULT_SAMPLE_SIZE if report in (None, "sample") else 0
    size = usual if request.sample is None else request.sample
    if request.format is ExportFormat.PDF and size > MAX_PDF_SHEETS:
        raise _field_error(
            "sample", f"A PDF holds at most {MAX_PDF_SHEETS} evidence sheets. A workbook takes a larger sample."
        )
    try:
        query = read_query(request.query, by, now, zone).text
        period = resolve_parameters(query, now, zone, since=since, until=until)
        seed = (request.seed or default_seed(log_size, period.until)) if size else None
        return resolve_parameters(
            query,
            now,
            zone,
            since=since,
            until=until,
            sample_size=size,
            seed=seed,
            whole_history=bool(request.whole_history),
        )
    except QueryError as error:
        raise _field_error("query", str(error)) from None
    except RecordError as error:
        raise RecordError(
            [FieldError(field_error.pointer.removesuffix("_size"), field_error.detail) for field_error in error.errors]
        ) from None


def _parse_bound(name: str, text: str | None, now: datetime, zone: ZoneInfo) -> Period:
    """Parses it as the query language parses `since:` and `until:`."""
    try:
        return parse_query(format_term(QueryTerm(name, (text,))), now, zone).periods[0] if text else Period()
    except QueryError as error:
        raise _field_error(name, str(error).removeprefix(f"{name}: ")) from None


def _parse_zone(typed: str) -> ZoneInfo:
    name = next((known for known in zone_names() if known.lower() == typed.lower()), None)
    if name is None:
        hint = did_you_mean(typed, sorted(zone_names())) or " Name one such as Europe/Paris or UTC."
        raise _field_error("zone", f"{quoted(typed)} is not a time zone.{hint}")
    return ZoneInfo(name)


def _warnings(by: Principal, request: ExportRequest, parameters: ExportParameters) -> Iterator[str]:
    terms = parse_query(parameters.query, timezone.now()).terms
    read = read_query(request.query, by, zone=ZoneInfo(parameters.zone))
    if read.is_rewritten:
        yield f"The query was read as {read.text}"
    yield from read.warnings
    bounds = (Period(since=parameters.since), Period(until=parameters.until))
    if not search_runs(Query(terms, tuple(bound for bound in bounds if bound != Period())), by).exists():
        yield "No run matches this query in this period."
    if read.query.periods and (request.since or request.until):
        yield f"The query has times of its own, and the period is where the two overlap: {period_in_words(parameters)}."
    if request.report and not (request.format and request.format.holds_one_report):
        yield "Only a csv or a jsonl holds a single report, so “report” was ignored."


def _field_error(field: str, sentence: str) -> RecordError:
    return RecordError([FieldError(f"/{field}", sentence)])
