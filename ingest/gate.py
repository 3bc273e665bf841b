from drf_spectacular.utils import OpenApiResponse, extend_schema
from rest_framework.request import Request
from rest_framework.response import Response

from infraledger.records.fields import schema_without
from infraledger.records.ids import plan_id
from infraledger.records.json_documents import JsonObject
from infraledger.records.parser import dump
from infraledger.records.runs import Run
from ledger.accounts.permissions import Permission
from ledger.api.authentication import caller
from ledger.api.responses import memory_documents, receipt_fields
from ledger.api.schema import (
    BOOLEAN,
    JUDGEMENT,
    MEMORIES,
    SEND_VALUES,
    TEXT,
    component,
    object_with,
    or_null,
    response_schemas,
)
from ledger.api.views import ApiView, absolute_url, body_bytes, record_in
from ledger.gate.actions import evaluate_gate
from ledger.gate.api import plan_url
from ledger.gate.refusal_cache import cache_if_refused, cached_refusal, request_key
from ledger.incidents.memories import memories_of_run
from ledger.values.actions import values_request

_RESPONSE_SCHEMA: JsonObject = {
    "allOf": [
        component("Placed"),
        object_with(allowed=BOOLEAN, approval_url=or_null(TEXT), memories=MEMORIES, **JUDGEMENT),
        {"properties": SEND_VALUES},
    ]
}


class GateView(ApiView):
    permissions = {"POST": Permission.RECORD}

    @extend_schema(
        operation_id="ask_gate",
        summary="May this apply or state operation begin?",
        description="Send its record, with the key that it will have. `phase` is `apply` unless given. It is logged.",
        request={"application/json": schema_without(Run, "phase", "status")},
        responses=response_schemas(
            {200: OpenApiResponse(_RESPONSE_SCHEMA, "Go ahead only if `allowed`.")}, 400, 401, 403, 413
        ),
    )
    def post(self, request: Request) -> Response:
        body = body_bytes(request)
        key = request_key(caller(request), absolute_url(request, "/"), body)
        if response := cached_refusal(key):
            return Response(response)
        parsed = record_in(body, Run, phase="apply", status="started")
        result = evaluate_gate(caller(request), parsed.record)
        run = result.decision.run
        response = {
            "allowed": result.decision.allowed,
            "verdict": str(result.decision.verdict),
            "findings": [dump(finding) for finding in result.decision.findings],
            "approval_url": run.plan_hash and plan_url(request, plan_id(run.stack, run.environment, run.plan_hash)),
            "memories": memory_documents(request, memories_of_run(caller(request), result.assessment)),
            **receipt_fields(result.appended, parsed.warnings),
        }
        assessed = result.assessment
        values = values_request(caller(request), result.appended.entry.subject, assessed.run, assessed.case.rules)
        if not values:  # the client must be asked for them only until it has sent them
            cache_if_refused(key, result, response)
        return Response(response | values)
