"""Pushing, reading and trying out the rules."""

from django.http import HttpResponse
from django.urls import path
from django.utils import timezone
from drf_spectacular.utils import OpenApiParameter, OpenApiResponse, extend_schema
from rest_framework.request import Request
from rest_framework.response import Response

from infraledger.engine.rules_file import read_rules
from infraledger.records.json_documents import JsonObject
from infraledger.records.rules import Rules
from infraledger.records.times import format_time
from infraledger.reports.run_documents import verdict_fields
from ledger.accounts.permissions import Permission
from ledger.api.authentication import caller
from ledger.api.responses import receipt_fields
from ledger.api.schema import (
    BOOLEAN,
    INTEGER,
    JUDGEMENT,
    TEXT,
    TIME,
    component,
    list_of,
    object_with,
    or_null,
    response_schemas,
)
from ledger.api.views import ApiView, body_text, int_parameter
from ledger.projections.cursor import require_projections
from ledger.rules.actions import push_rules
from ledger.rules.queries import RulesPreview, StoppedApply, preview_rules, rules_version
from ledger.runs.api import run_url

_TOML = {"application/toml": TEXT}
_PUSHED: JsonObject = {"allOf": [component("Placed"), object_with(environments=list_of(TEXT))]}
_STOPPED = object_with(id=TEXT, url=TEXT, stack=TEXT, environment=TEXT, began_at=TIME, **JUDGEMENT)
_PREVIEW = object_with(since=TIME, applies=INTEGER, complete=BOOLEAN, stopped=list_of(_STOPPED), unjudged=list_of(TEXT))


class RulesView(ApiView):
    permissions = {"GET": Permission.READ, "PUT": Permission.ADMINISTER}

    @extend_schema(
        operation_id="read_rules",
        summary="The rules file in force",
        parameters=[OpenApiParameter("index", int, description="The entry of an earlier version.")],
        responses=response_schemas(
            {(200, "application/toml"): OpenApiResponse(TEXT, "As it was pushed.")}, 400, 401, 403, 404
        ),
    )
    def get(self, request: Request) -> HttpResponse:
        index = int_parameter(request, "index") if request.query_params.get("index") else None
        return HttpResponse(rules_version(caller(request), index).record.text, "application/toml; charset=utf-8")

    @extend_schema(
        operation_id="push_rules",
        summary="Put a version of the rules in force",
        request=_TOML,
        responses=response_schemas({200: OpenApiResponse(_PUSHED, "It is in force.")}, 400, 401, 403, 413),
    )
    def put(self, request: Request) -> Response:
        rules = read_rules(body_text(request))
        return Response({**receipt_fields(push_rules(caller(request), rules)), **_environments(rules)})


class RulesPreviewView(ApiView):
    permissions = {"POST": Permission.KNOWN}

    @extend_schema(
        operation_id="preview_rules",
        summary="Check a rules file, and see which of the last 30 days' applies it would have stopped",
        description="Stores nothing. A pipeline's token gets the check alone.",
        request=_TOML,
        responses=response_schemas(
            {200: OpenApiResponse(object_with(environments=list_of(TEXT), preview=or_null(_PREVIEW)), "It reads.")},
            *(400, 401, 413),
        ),
    )
    def post(self, request: Request) -> Response:
        rules, reader = read_rules(body_text(request)), caller(request)
        found = None
        if reader.may(Permission.READ):
            require_projections()
            found = preview_rules(reader, rules, timezone.now())
        return Response({**_environments(rules), "preview": found and _preview_document(request, found)})


def _environments(rules: Rules) -> JsonObject:
    return {"environments": [environment.name for environment in rules.environments]}


def _preview_document(request: Request, found: RulesPreview) -> JsonObject:
    counts: JsonObject = {"since": format_time(found.since), "applies": found.applies, "complete": found.complete}
    return {
        **counts,
        "stopped": [_stopped_document(request, stopped) for stopped in found.stopped],
        "unjudged": found.unjudged,
    }


def _stopped_document(request: Request, stopped: StoppedApply) -> JsonObject:
    run = stopped.would_be.run
    where = {
        "id": run.id,
        "url": run_url(request, run.id),
        "stack": run.record.stack,
        "environment": run.record.environment,
    }
    return {
        **where,
        "began_at": format_time(run.began_at),
        **verdict_fields(stopped.would_be),
        "verdict": stopped.verdict,
    }


urlpatterns = [
    path("rules", RulesView.as_view(), name="api-rules"),
    path("rules/preview", RulesPreviewView.as_view(), name="api-rules-preview"),
]
