"""The routes that open, change, read and export incidents."""

from datetime import datetime
from zoneinfo import ZoneInfo

from django.http import HttpResponse
from django.urls import path
from drf_spectacular.utils import OpenApiParameter, OpenApiResponse, extend_schema
from rest_framework.request import Request
from rest_framework.response import Response

from infraledger.records.errors import quoted
from infraledger.records.incidents import IncidentChange, IncidentEvent
from infraledger.records.json_documents import JsonObject
from infraledger.records.times import format_time
from infraledger.reports.incidents import (
    CorrectedField,
    IncidentReport,
    InvolvedOutsideChange,
    InvolvedRun,
    RunRole,
    TimelineEvent,
)
from ledger.accounts.errors import InvalidRequestError
from ledger.accounts.permissions import Permission
from ledger.api.authentication import caller
from ledger.api.responses import list_response, receipt_response, wants_all
from ledger.api.schema import (
    TEXT,
    TIME,
    list_of,
    list_route_schema,
    object_with,
    or_null,
    post_route_schema,
    response_schemas,
    state_parameter,
)
from ledger.api.views import ApiView, absolute_url, body_record
from ledger.incidents.actions import change_incident, open_incident
from ledger.incidents.models import IncidentRow
from ledger.incidents.queries import incident_report, incident_summaries, post_mortem_markdown, visible_incidents
from ledger.runs.api import run_url
from ledger.web.time_zones import zone_names

_RUN_TEXTS = ("id", "stack", "environment", "phase", "status", "verdict", "actor", "intent")
_SUMMARY = object_with(
    **dict.fromkeys(("id", "url", "title"), TEXT),
    **dict.fromkeys(("environment", "stack", "break_glass"), or_null(TEXT)),
    state={**TEXT, "enum": ["open", "closed"]},
    began_at=TIME,
    closed_at=or_null(TIME),
    causes=list_of({**TEXT, "description": "A run's id."}),
    outside_causes=list_of({**TEXT, "description": "An outside change's id."}),
)
_RUN = object_with(
    **dict.fromkeys((*_RUN_TEXTS, "reason", "rollback_of"), or_null(TEXT)),
    role={**TEXT, "enum": list(map(str, RunRole))},
    began_at=TIME,
    url=TEXT,
)
_OUTSIDE_CHANGE = object_with(
    **dict.fromkeys(("id", "url"), TEXT),
    **dict.fromkeys(("person", "message", "reason"), or_null(TEXT)),
    role={**TEXT, "enum": list(map(str, (RunRole.CAUSE, RunRole.RULED_OUT, RunRole.LINKED)))},
    began_at=TIME,
)
_TIMELINE_EVENT = object_with(
    **dict.fromkeys(("kind", "what"), TEXT),
    **dict.fromkeys(("by", "text", "run", "outside_change"), or_null(TEXT)),
    at=TIME,
    written_at=or_null(TIME),
    corrections=list_of(object_with(field=TEXT, before=or_null(TEXT), after=or_null(TEXT))),
)
_PARTS = object_with(runs=list_of(_RUN), outside_changes=list_of(_OUTSIDE_CHANGE), timeline=list_of(_TIMELINE_EVENT))
_DETAIL: JsonObject = {"allOf": [_SUMMARY, _PARTS]}


class IncidentListView(ApiView):
    permissions = {"GET": Permission.READ, "POST": Permission.DECIDE}

    @list_route_schema("list_incidents", "The open incidents, latest first", _SUMMARY, state_parameter("open"))
    def get(self, request: Request) -> Response:
        rows = visible_incidents(caller(request), open_only=not wants_all(request, "open"))
        return list_response(request, rows, lambda page: _summary_documents(request, page))

    @post_route_schema("open_incident", "Open an incident", IncidentChange, implied=["event"])
    def post(self, request: Request) -> Response:
        parsed = body_record(request, IncidentChange, event=str(IncidentEvent.OPENED))
        appended = open_incident(caller(request), parsed.record)
        return receipt_response(appended, parsed.warnings, url=incident_url(request, appended.entry.subject))


class IncidentDetailView(ApiView):
    permissions = {"GET": Permission.READ}

    @extend_schema(
        operation_id="read_incident",
        summary="An incident, its runs and its timeline",
        responses=response_schemas({200: OpenApiResponse(_DETAIL, "The incident.")}, 401, 403, 404),
    )
    def get(self, request: Request, id: str) -> Response:
        return Response(_detail_document(request, incident_report(caller(request), id)))


class IncidentEventsView(ApiView):
    permissions = {"POST": Permission.DECIDE}

    @post_route_schema(
        "change_incident", "Link, mark or rule out a change, add a note, correct, close or reopen", IncidentChange, 404
    )
    def post(self, request: Request, id: str) -> Response:
        parsed = body_record(request, IncidentChange)
        appended = change_incident(caller(request), id, parsed.record)
        return receipt_response(appended, parsed.warnings, url=incident_url(request, appended.entry.subject))


class IncidentExportView(ApiView):
    permissions = {"GET": Permission.READ}

    @extend_schema(
        operation_id="export_incident",
        summary="The incident as Markdown, for a post-mortem",
        parameters=[OpenApiParameter("tz", str, default="UTC", description="A zone, such as `Europe/Berlin`.")],
        responses=response_schemas(
            {(200, "text/markdown"): OpenApiResponse(TEXT, "The document.")}, 400, 401, 403, 404
        ),
    )
    def get(self, request: Request, id: str) -> HttpResponse:
        markdown = post_mortem_markdown(
            caller(request), incident_report(caller(request), id), _zone(request), absolute_url(request, "/")
        )
        return HttpResponse(markdown, content_type="text/markdown; charset=utf-8")


def incident_url(request: Request, identity: object) -> str:
    return absolute_url(request, f"/incidents/{identity}")


def _zone(request: Request) -> ZoneInfo:
    name = request.query_params.get("tz", "").strip() or "UTC"
    if name != "UTC" and name not in zone_names():
        raise InvalidRequestError(f"tz: {quoted(name)} is not a time zone. Write it like Europe/Berlin.")
    return ZoneInfo(name)


def _summary_documents(request: Request, rows: list[IncidentRow]) -> list[JsonObject]:
    return [
        {
            "id": str(row.owner),
            "url": incident_url(request, row.owner),
            "title": row.title,
            "state": "closed" if row.closed_at else "open",
            "environment": None if row.environment == "*" else row.environment,
            "stack": None if row.stack == "*" else row.stack,
            "began_at": format_time(row.began_at),
            "closed_at": format_time(row.closed_at) if row.closed_at else None,
            "break_glass": str(row.break_glass) if row.break_glass else None,
            "causes": [str(run.id) for run in summary.causes],
            "outside_causes": [str(session.id) for session in summary.outside_causes],
        }
        for row, summary in zip(rows, incident_summaries(caller(request), rows), strict=True)
    ]


def _detail_document(request: Request, report: IncidentReport) -> JsonObject:
    [listed] = _summary_documents(request, list(IncidentRow.objects.filter(owner=report.incident.id)))
    runs, timeline = [_run_document(request, run) for run in report.runs], list(map(_event_document, report.timeline))
    outside = [_outside_document(request, change) for change in report.outside_changes]
    return {**listed, "runs": runs, "outside_changes": outside, "timeline": timeline}


def _run_document(request: Request, run: InvolvedRun) -> JsonObject:
    texts = {name: getattr(run.row, name) or None for name in _RUN_TEXTS}
    part = {"role": str(run.role), "reason": run.reason, "rollback_of": run.rollback_of}
    return {**texts, **part, "began_at": format_time(run.row.began_at), "url": run_url(request, run.row.id)}


def _outside_document(request: Request, change: InvolvedOutsideChange) -> JsonObject:
    texts = {name: getattr(change, name) for name in ("id", "person", "message", "reason")}
    url = absolute_url(request, f"/outside-changes/{change.id}")
    return {**texts, "role": str(change.role), "began_at": format_time(change.began_at), "url": url}


def _correction_document(field: CorrectedField) -> JsonObject:
    before, after = (
        format_time(value) if isinstance(value, datetime) else value for value in (field.before, field.after)
    )
    return {"field": field.name, "before": before, "after": after}


def _event_document(event: TimelineEvent) -> JsonObject:
    return {
        "at": format_time(event.at),
        **{name: getattr(event, name) for name in ("kind", "what", "by", "text")},
        "run": event.run.row.id if event.run else None,
        "outside_change": event.outside_change.id if event.outside_change else None,
        "corrections": list(map(_correction_document, event.corrections)),
        "written_at": format_time(event.written_at) if event.written_at else None,
    }


urlpatterns = [
    path("incidents", IncidentListView.as_view(), name="api-incidents"),
    path("incidents/<str:id>", IncidentDetailView.as_view(), name="api-incident"),
    path("incidents/<str:id>/events", IncidentEventsView.as_view(), name="api-incident-events"),
    path("incidents/<str:id>/export", IncidentExportView.as_view(), name="api-incident-export"),
]
