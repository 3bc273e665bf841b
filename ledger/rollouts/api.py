"""The routes that list rollouts, and read one."""

from datetime import datetime
from uuid import UUID

from django.urls import path
from django.utils import timezone
from drf_spectacular.utils import OpenApiResponse, extend_schema
from rest_framework.request import Request
from rest_framework.response import Response

from infraledger.records.json_documents import JsonObject
from infraledger.records.times import format_time
from infraledger.reports.rollout_states import TargetProgress, TargetState
from ledger.accounts.permissions import Permission
from ledger.api.authentication import caller
from ledger.api.responses import page_limit, page_response
from ledger.api.schema import (
    BOOLEAN,
    INTEGER,
    QUERY,
    TEXT,
    TIME,
    list_of,
    list_route_schema,
    object_with,
    or_null,
    response_schemas,
)
from ledger.api.views import ApiView, absolute_url
from ledger.rollouts.queries import RolloutHeading, RolloutView, get_rollout, headings_of
from ledger.rollouts.search import search_rollouts
from ledger.runs.typed_queries import read_query

_STATE: JsonObject = {"type": "string", "enum": list(map(str, TargetState))}
_ROLLOUT = object_with(
    id=TEXT,
    url=TEXT,
    pull_request=or_null(INTEGER),
    **dict.fromkeys(("repository", "commit", "title", "author", "intent", "ticket"), or_null(TEXT)),
    status={"type": "string", "enum": ["open", "merged", "closed"]},
    state=_STATE,
    began_at=TIME,
    last_run_at=TIME,
    merged_at=or_null(TIME),
    targets=list_of(
        object_with(
            stack=TEXT,
            environment=TEXT,
            state=_STATE,
            note=or_null(TEXT),
            has_changes=BOOLEAN,
            run=or_null(TEXT),
            unapplied_since=or_null(TIME),
        )
    ),
)


class RolloutListView(ApiView):
    permissions = {"GET": Permission.READ}

    @list_route_schema("list_rollouts", "The rollouts with a run that matches, by their newest", _ROLLOUT, QUERY)
    def get(self, request: Request) -> Response:
        reader, parameters = caller(request), request.query_params
        read = read_query(parameters.get("q", ""), reader)
        found = search_rollouts(reader, read.query, parameters.get("cursor"), page_limit(request), timezone.now())
        documents = [_document(request, view, heading) for view, heading in found.rows]
        return page_response(request, documents, found.next_cursor, read.response_fields)


class RolloutDetailView(ApiView):
    permissions = {"GET": Permission.READ}

    @extend_schema(
        operation_id="read_rollout",
        summary="Read a rollout",
        responses=response_schemas({200: OpenApiResponse(_ROLLOUT, "The rollout.")}, 401, 403, 404),
    )
    def get(self, request: Request, id: UUID) -> Response:
        view = get_rollout(caller(request), str(id), timezone.now())
        return Response(_document(request, view, headings_of(caller(request), [view])[view.id]))


def _document(request: Request, view: RolloutView, heading: RolloutHeading) -> JsonObject:
    return {
        "id": view.id,
        "url": absolute_url(request, f"/rollouts/{view.id}"),
        "repository": heading.repository or None,
        "pull_request": heading.number,
        "commit": heading.commit or None,
        "title": heading.title or None,
        "author": heading.author or None,
        "intent": heading.intent or None,
        "ticket": heading.ticket or None,
        "status": view.status,
        "state": str(view.state),
        "began_at": format_time(view.runs[0].began_at),
        "last_run_at": format_time(view.last_run_at),
        "merged_at": _time(view.rollout.merged_at),
        "targets": list(map(_target_document, view.targets)),
    }


def _target_document(progress: TargetProgress) -> JsonObject:
    return {
        "stack": progress.target.stack,
        "environment": progress.target.environment,
        "state": str(progress.state),
        "note": progress.note or None,
        "has_changes": progress.has_changes,
        "run": progress.run_id,
        "unapplied_since": _time(progress.unapplied_since),
    }


def _time(at: datetime | None) -> str | None:
    return format_time(at) if at else None


urlpatterns = [
    path("rollouts", RolloutListView.as_view(), name="api-rollouts"),
    path("rollouts/<uuid:id>", RolloutDetailView.as_view(), name="api-rollout"),
]
