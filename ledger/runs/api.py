"""The routes that list runs, read one, and add a note."""

from django.urls import path
from django.utils import timezone
from drf_spectacular.utils import OpenApiResponse, extend_schema
from rest_framework.request import Request
from rest_framework.response import Response

from infraledger.engine.cases import RunCase
from infraledger.engine.merged_runs import MergedRun
from infraledger.engine.review_decisions import ReviewDecision
from infraledger.records.json_documents import JsonObject
from infraledger.records.notes import Note
from infraledger.records.parser import dump
from infraledger.records.times import format_time
from infraledger.reports.run_documents import Attempt, entry_fields, run_document
from ledger.accounts.permissions import Permission
from ledger.api.authentication import caller
from ledger.api.responses import list_response, memory_documents, receipt_response
from ledger.api.schema import QUERY, component, list_route_schema, post_route_schema, response_schemas
from ledger.api.views import ApiView, absolute_url, body_record
from ledger.incidents.memories import memories_of_run
from ledger.incidents.queries import LinkedIncident, incidents_of_run
from ledger.rollouts.queries import rollouts_of_run
from ledger.runs.actions import add_note
from ledger.runs.models import RunRow
from ledger.runs.queries import RunDetails, attempts_of_run, rollbacks_of, run_details
from ledger.runs.search import search_runs
from ledger.runs.summaries import SUMMARY_COLUMNS, run_summaries
from ledger.runs.typed_queries import read_query


def run_url(request: Request, run_id: object) -> str:
    """The URL of the run's page."""
    return absolute_url(request, f"/runs/{run_id}")


class RunListView(ApiView):
    # Mounted by `ingest`, which adds posting to the same route.
    permissions = {"GET": Permission.READ}

    @list_route_schema("list_runs", "Runs, newest first, without their longer lists", component("ListedRun"), QUERY)
    def get(self, request: Request) -> Response:
        read = read_query(request.query_params.get("q", ""), caller(request))
        runs = search_runs(read.query, caller(request)).only(*SUMMARY_COLUMNS)
        return list_response(request, runs, lambda page: _summaries(request, page), read.response_fields)


class RunDetailView(ApiView):
    permissions = {"GET": Permission.READ}

    @extend_schema(
        operation_id="read_run",
        summary="Read a run, by its id or the first eight or more digits of it",
        responses=response_schemas({200: OpenApiResponse(component("RunInFull"), "The run.")}, 401, 403, 404),
    )
    def get(self, request: Request, id: str) -> Response:
        found = run_details(caller(request), id)
        run, evidence = found.assessment.run, found.assessment.evidence
        details: JsonObject = {
            "url": run_url(request, run.id),
            "target_findings": [dump(finding) for finding in found.target_findings(timezone.now())],
            "remarks": found.remarks,
            "rollouts": [_rollout_document(request, row.rollout, row.number) for row in rollouts_of_run(run.id)],
            "decisions": _decision_documents(found.assessment.case),
            "linked": [_linked_run_document(request, linked) for linked in found.linked],
            "attempts": [_attempt_document(request, attempt) for attempt in attempts_of_run(found)],
            "attachments": [dump(entry.record) | entry_fields(entry) for entry in evidence.attachments],
            "entries": [{"status": str(entry.record.status), **entry_fields(entry)} for entry in run.entries],
        }
        return Response(run_document(found.assessment, found.notes) | details | _notes_and_incidents(request, found))


def _decision_documents(case: RunCase) -> list[JsonObject]:
    """Only a change has tallies, so for any other run `counts` is null."""
    if not case.tallies:
        return [_decision_document(review) for review in case.decisions]
    return [
        _decision_document(evaluated.review)
        | {
            "pull_request": tally.pull_request.number if tally.pull_request else None,
            "counts": evaluated.why_not is None,
            "why_not": evaluated.why_not,
        }
        for tally in case.tallies
        for evaluated in tally.decisions
    ]


def _decision_document(review: ReviewDecision) -> JsonObject:
    return {
        "approver": review.approver,
        "decision": str(review.decision),
        "at": format_time(review.at) if review.untimed is None else None,
        "source": str(review.source),
        "comment": review.comment,
        **dict.fromkeys(("pull_request", "counts", "why_not")),
    }


def _notes_and_incidents(request: Request, found: RunDetails) -> JsonObject:
    reader, run = caller(request), found.assessment.run
    return {
        "notes": [dump(entry.record) | entry_fields(entry) for entry in found.notes],
        "memories": memory_documents(request, memories_of_run(reader, found.assessment)),
        "rolled_back_by": [_rollback_document(request, row) for row in rollbacks_of(reader, run.id)],
        "incidents": [_incident_document(request, part) for part in incidents_of_run(reader, run.id)],
    }


def _rollout_document(request: Request, rollout: object, number: int | None) -> JsonObject:
    return {"id": str(rollout), "pull_request": number, "url": absolute_url(request, f"/rollouts/{rollout}")}


def _rollback_document(request: Request, row: RunRow) -> JsonObject:
    about = {"phase": row.phase, "status": row.status, "began_at": format_time(row.began_at)}
    return {"id": str(row.id), **about, "reason": row.intent or None, "url": run_url(request, row.id)}


def _incident_document(request: Request, part: LinkedIncident) -> JsonObject:
    identity = str(part.incident.owner)
    about: JsonObject = {"title": part.incident.title, "is_cause": part.is_cause, "reason": part.reason or None}
    return {"id": identity, **about, "url": absolute_url(request, f"/incidents/{identity}")}


def _summaries(request: Request, runs: list[RunRow]) -> list[JsonObject]:
    summaries = run_summaries(runs)
    return [summaries[run.pk] | {"url": run_url(request, run.id)} for run in runs]


def _linked_run_document(request: Request, run: MergedRun) -> JsonObject:
    record = run.record
    return {"id": run.id, "phase": str(record.phase), "status": str(record.status), "url": run_url(request, run.id)}


def _attempt_document(request: Request, attempt: Attempt) -> JsonObject:
    return {
        "attempt": attempt.number,
        "began_at": format_time(attempt.run.began_at),
        **_linked_run_document(request, attempt.run),
    }


class RunNotesView(ApiView):
    permissions = {"POST": Permission.DECIDE}

    @post_route_schema(
        "add_note", "Add a note to a run, or correct its intent, its ticket or what it rolls back", Note, 404
    )
    def post(self, request: Request, id: str) -> Response:
        parsed = body_record(request, Note)
        appended = add_note(caller(request), id, parsed.record)
        return receipt_response(appended, parsed.warnings, url=run_url(request, appended.entry.subject))


urlpatterns = [
    path("runs/<str:id>", RunDetailView.as_view(), name="api-run"),
    path("runs/<str:id>/notes", RunNotesView.as_view(), name="api-notes"),
]
