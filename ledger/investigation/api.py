"""What changed before a moment, and what was true at it."""

from datetime import datetime

from django.urls import path
from django.utils import timezone
from drf_spectacular.utils import OpenApiParameter, OpenApiResponse, extend_schema
from rest_framework.request import Request
from rest_framework.response import Response

from infraledger.engine.index_keys import HasTarget
from infraledger.records.json_documents import JsonObject
from infraledger.records.times import format_duration, format_time
from ledger.accounts.permissions import Permission
from ledger.api.authentication import caller
from ledger.api.responses import MAX_RESULTS
from ledger.api.schema import (
    BOOLEAN,
    INTEGER,
    QUERY,
    TEXT,
    TIME,
    list_of,
    object_with,
    or_null,
    response_schemas,
    with_query_fields,
)
from ledger.api.views import ApiView, absolute_url, int_parameter
from ledger.investigation.changes import OutsideSuspect
from ledger.investigation.parameters import parse_parameters
from ledger.investigation.queries import Investigation, SuspectDetails, investigate
from ledger.investigation.ranking import Scored, Suspect
from ledger.investigation.state_at_time import DegradedDependency, InvestigationContext


def _list_with_target(**properties: JsonObject) -> JsonObject:
    return list_of(object_with(stack=TEXT, environment=TEXT, **properties))


_OPTIONAL_TEXT, _TEXTS = or_null(TEXT), list_of(TEXT)
_DEGRADED = object_with(
    name=TEXT,
    **dict.fromkeys(("status", "detail", "environment", "stack", "run", "sender"), _OPTIONAL_TEXT),
    began_at=or_null(TIME),
    ended_at=or_null(TIME),
)
_RESPONSE = object_with(
    at=TIME,
    window=TEXT,
    total=INTEGER,
    cut=BOOLEAN,
    suspects=_list_with_target(
        run=_OPTIONAL_TEXT,
        outside_change=_OPTIONAL_TEXT,
        url=TEXT,
        began_at=TIME,
        score={"type": "number"},
        reasons=_TEXTS,
        signals=_TEXTS,
        only_noticed=BOOLEAN,
        rollout=_OPTIONAL_TEXT,
        other_applies=_list_with_target(run=TEXT, began_at=TIME, score={"type": "number"}, signals=_TEXTS),
        title=_OPTIONAL_TEXT,
        intent=_OPTIONAL_TEXT,
        authors=_TEXTS,
        approvers=_TEXTS,
        exceptions=list_of(object_with(kind=TEXT, message=TEXT)),
    ),
    after=_list_with_target(run=TEXT, began_at=TIME, intent=_OPTIONAL_TEXT),
    context=object_with(
        waivers=_list_with_target(
            id=TEXT, policy=TEXT, reason=_OPTIONAL_TEXT, granted_by=_OPTIONAL_TEXT, ends_at=or_null(TIME)
        ),
        break_glass=_list_with_target(id=TEXT, state=TEXT, reason=_OPTIONAL_TEXT, requester=_OPTIONAL_TEXT),
        drift=_list_with_target(run=TEXT, since=TIME, resources=_TEXTS),
        degraded=list_of(_DEGRADED),
        commits=_list_with_target(run=_OPTIONAL_TEXT, commit=_OPTIONAL_TEXT),
    ),
)


class InvestigationView(ApiView):
    permissions = {"GET": Permission.READ}

    @extend_schema(
        operation_id="investigate",
        summary="The changes before a moment, likeliest cause first, and what was true at it",
        parameters=[
            OpenApiParameter("at", str, default="now", description="A time, in UTC unless it says, or `2h ago`."),
            OpenApiParameter("window", str, default="24h", description="How far back to look."),
            QUERY,
            OpenApiParameter("limit", int, default=50, description="How many suspects, up to 1,000."),
        ],
        responses=response_schemas(
            {200: OpenApiResponse(with_query_fields(_RESPONSE), "The suspects and their context.")}, 400, 401, 403
        ),
    )
    def get(self, request: Request) -> Response:
        at, window, query = (request.query_params.get(name, "") for name in ("at", "window", "q"))
        limit = min(int_parameter(request, "limit", 50, minimum=1), MAX_RESULTS)
        parameters = parse_parameters(caller(request), at, window, query, timezone.now())
        found = investigate(caller(request), parameters, limit=limit)
        return Response(_document(request, found))


def _document(request: Request, found: Investigation) -> JsonObject:
    later = (change.run for change in found.after)
    return {
        "at": format_time(found.parameters.at),
        "window": format_duration(found.parameters.window),
        **found.parameters.typed_query.response_fields,
        "total": len(found.suspects),
        "cut": found.is_truncated,
        "suspects": [
            _suspect_document(request, suspect)
            if isinstance(suspect, SuspectDetails)
            else _outside_document(request, suspect)
            for suspect in found.details
        ],
        "after": [_with_target(run, run=run.id, began_at=run.began_at, intent=run.intent) for run in later],
        "context": _context_document(found.context),
    }


def _suspect_document(request: Request, details: SuspectDetails) -> JsonObject:
    run, suspect, is_own = details.run, details.suspect, details.suspect.change.is_made_by_run
    return {
        **_with_target(run, run=run.id, began_at=run.began_at, title=details.title, intent=is_own and run.intent),
        "url": absolute_url(request, f"/runs/{run.id}"),
        "outside_change": None,
        **_ranking_fields(suspect),
        "only_noticed": not is_own,
        **_as_strings(rollout=suspect.rollout),
        "other_applies": list(map(_other_apply_document, suspect.other_applies)),
        "authors": [*details.authors],
        "approvers": [*run.approvers] if is_own else [],
        "exceptions": [{"kind": exception.kind, "message": exception.message} for exception in details.exceptions],
    }


def _other_apply_document(suspect: Suspect) -> JsonObject:
    run, ranking = suspect.change.run, _ranking_fields(suspect)
    return _with_target(run, run=run.id, began_at=run.began_at) | {name: ranking[name] for name in ("score", "signals")}


def _outside_document(request: Request, suspect: OutsideSuspect) -> JsonObject:
    row = suspect.session
    return {
        **_with_target(row, run=None, outside_change=row.id, began_at=row.began_at, title=suspect.title, intent=None),
        "url": absolute_url(request, f"/outside-changes/{row.id}"),
        **_ranking_fields(suspect),
        "only_noticed": False,
        "rollout": None,
        "other_applies": [],
        "authors": [row.person],
        "approvers": [],
        "exceptions": [{"kind": "break-glass" if row.break_glass else "outside-change", "message": row.message}],
    }


def _ranking_fields(suspect: Scored) -> JsonObject:
    return {
        "score": round(suspect.score, 1),
        "reasons": [reason.message for reason in suspect.reasons],
        "signals": [reason.signal for reason in suspect.reasons],
    }


def _context_document(then: InvestigationContext) -> JsonObject:
    return {
        "waivers": [
            _with_target(row, id=row.id, policy=row.policy, reason=row.reason, granted_by=row.granted_by, ends_at=end)
            for row, end in then.waivers
        ],
        "break_glass": [
            _with_target(row, id=row.owner, state=stage, reason=row.reason, requester=row.requester)
            for row, stage in then.break_glass
        ],
        "drift": [
            {**_with_target(row, run=row.owner, since=row.began_at), "resources": [*row.resources]}
            for row, _ in then.drift
        ],
        "degraded": [_degraded_document(degraded) for degraded in then.degraded],
        "commits": [
            _with_target(target, run=run and run.id, commit=run and run.commit) for target, run in then.commits
        ],
    }


def _degraded_document(found: DegradedDependency) -> JsonObject:
    dependency, run = found.dependency, found.run
    return {
        **_as_strings(name=dependency.name, status=dependency.status, detail=dependency.detail),
        **_as_strings(environment=found.environment, stack=run and run.stack, run=run and run.id),
        **_as_strings(sender=found.sender, began_at=found.began_at, ended_at=found.ended_at),
    }


def _with_target(target: HasTarget, /, **fields: object) -> JsonObject:
    return {**_as_strings(**fields), "stack": target.stack, "environment": target.environment}


def _as_strings(**fields: object) -> JsonObject:
    """Formats texts, ids and times. An empty value was not recorded, and becomes null."""
    written = {name: format_time(value) if isinstance(value, datetime) else value for name, value in fields.items()}
    return {name: str(value) if value else None for name, value in written.items()}


urlpatterns = [
    path("investigation", InvestigationView.as_view(), name="api-investigation"),
]
