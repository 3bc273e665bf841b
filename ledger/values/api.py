"""The route that sends, reads and purges a run's values."""

from django.urls import path
from drf_spectacular.utils import OpenApiParameter, OpenApiResponse, extend_schema
from rest_framework.request import Request
from rest_framework.response import Response

from infraledger.records.errors import RecordError
from infraledger.records.json_documents import JsonObject, read_json
from infraledger.records.values import ValuesDeletion, parse_value_changes
from ledger.accounts.permissions import Permission
from ledger.api.authentication import caller
from ledger.api.responses import receipt_fields, receipt_response
from ledger.api.schema import BOOLEAN, TEXT, component, list_of, object_with, response_schemas
from ledger.api.views import ApiView, body_record, body_text
from ledger.runs.queries import run_details
from ledger.values.actions import purge_values, store_values
from ledger.values.queries import ValuesState, values_of_run

_VALUE: JsonObject = {
    "type": "object",
    "properties": {
        "address": TEXT,
        "path": TEXT,
        "before": {},
        "after": {},
        "context": {"type": "object", "description": "Unchanged members of the list item that the path leads into."},
        "drift": BOOLEAN,
        "deposed": TEXT,
    },
    "required": ["address", "path"],
}
_VALUES = object_with(results=list_of(_VALUE), state={**TEXT, "enum": list(map(str, ValuesState))}, cut=BOOLEAN)


class RunValuesView(ApiView):
    permissions = {"GET": Permission.READ, "POST": Permission.RECORD, "DELETE": Permission.ADMINISTER}

    @extend_schema(
        operation_id="read_values",
        summary="Read a run's values, before and after",
        responses=response_schemas({200: OpenApiResponse(_VALUES, "Empty unless `state` is `stored`.")}, 401, 403, 404),
    )
    def get(self, request: Request, id: str) -> Response:
        run = run_details(caller(request), id).assessment.run
        values = values_of_run(caller(request), run.id, run.record)
        results = [change.document() for change in values.changes]
        return Response({"results": results, "state": str(values.state), "cut": values.cut})

    @extend_schema(
        operation_id="send_values",
        summary="Send the values of a run that this token has recorded, or has sent to the gate",
        request={"application/json": object_with(values=list_of(_VALUE), cut=BOOLEAN) | {"required": ["values"]}},
        responses=response_schemas(
            {
                201: OpenApiResponse(component("Placed"), "Their hash is in the log."),
                200: OpenApiResponse(component("Placed"), "The run has values already, and those stand."),
            },
            *(400, 401, 403, 404, 413),
        ),
    )
    def post(self, request: Request, id: str) -> Response:
        body = read_json(body_text(request))
        if not isinstance(body, dict):
            raise RecordError.for_document("Expected an object with “values”.")
        changes = parse_value_changes(body.get("values"))
        return receipt_response(store_values(caller(request), id, changes, cut=body.get("cut") is True))

    @extend_schema(
        operation_id="purge_values",
        summary="Delete a run's values, and the copies that other runs of its plan sent",
        description='`reason` is required, here or in the body as `{"reason": "…"}`. It stays in the log.',
        parameters=[OpenApiParameter("reason", str)],
        responses=response_schemas(
            {200: OpenApiResponse(component("Placed"), "They are gone, and an entry says so.")}, 400, 401, 403, 404
        ),
    )
    def delete(self, request: Request, id: str) -> Response:
        parsed = body_record(request, ValuesDeletion, reason=request.query_params.get("reason", ""))
        return Response(receipt_fields(purge_values(caller(request), id, parsed.record.reason)))


urlpatterns = [path("runs/<str:id>/values", RunValuesView.as_view(), name="api-values")]
