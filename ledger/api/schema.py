"""The OpenAPI document and its page. Records describe themselves; the responses around them are described here."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import path
from django.views.decorators.http import require_safe
from drf_spectacular.extensions import OpenApiAuthenticationExtension
from drf_spectacular.utils import OpenApiParameter, OpenApiResponse, extend_schema
from drf_spectacular.views import SpectacularJSONAPIView

from infraledger.records.administration import Proven
from infraledger.records.decisions import (
    BreakGlassRequest,
    Comment,
    PostedApproval,
    Resolution,
    Revocation,
    StateAssignment,
    WaiverGrant,
)
from infraledger.records.entries import EntrySource
from infraledger.records.expected_targets import ExpectedTargets
from infraledger.records.fields import Record, schema_components, schema_reference, schema_without
from infraledger.records.history import HistoryRequest, HistoryResponse, LookUpRequest, LookUpResponse, PullRequest
from infraledger.records.incidents import IncidentChange
from infraledger.records.json_documents import JsonObject
from infraledger.records.notes import Note
from infraledger.records.plans import Change
from infraledger.records.pull_request_comments import CommentRequest, CommentResponse
from infraledger.records.runs import Attachment, Run
from infraledger.records.verdicts import Finding, Verdict
from ledger.accounts.permissions import Permission, requires
from ledger.api.authentication import BearerTokenAuthentication, BrowserSessionAuthentication, HasRoutePermission
from ledger.api.views import ApiView

TEXT: JsonObject = {"type": "string"}
INTEGER: JsonObject = {"type": "integer"}
BOOLEAN: JsonObject = {"type": "boolean"}
TIME: JsonObject = {"type": "string", "format": "date-time"}

QUERY = OpenApiParameter("q", str, description="A query, such as `env:prod since:7d`.")

V = TypeVar("V", bound=Callable[..., Any])

_STATUS_DESCRIPTIONS = {
    400: "Bad content.",
    401: "No token, or one that is unknown, revoked or expired.",
    403: "Outside the token's scope, or not allowed to its role.",
    404: "No such thing.",
    413: "Past a limit.",
    429: "Past the token's rate limit. Try again after `Retry-After` seconds.",
    503: "Try again after `Retry-After` seconds.",
}


def component(name: str) -> JsonObject:
    return {"$ref": f"#/components/schemas/{name}"}


def list_of(item: JsonObject) -> JsonObject:
    return {"type": "array", "items": item}


def object_with(**properties: JsonObject) -> JsonObject:
    return {"type": "object", "properties": properties, "required": list(properties)}


def or_null(schema: JsonObject) -> JsonObject:
    return {"oneOf": [schema, {"type": "null"}]}


SEND_VALUES: JsonObject = {
    "send_values": object_with(hide_values=list_of(TEXT))
    | {"description": "Present if the ledger wants this run's values, at /api/v1/runs/{id}/values."}
}


def page_with(item: JsonObject) -> JsonObject:
    return object_with(results=list_of(item), next=or_null(TEXT))


def with_query_fields(schema: JsonObject) -> JsonObject:
    """Adds the fields that a response has when its request had a query."""
    properties = schema["properties"]
    assert isinstance(properties, dict)
    query = {**TEXT, "description": "`q` as it was read, such as `env:prod` for `prod`."}
    return {**schema, "properties": {**properties, "query": query, "warnings": list_of(TEXT)}}


def state_parameter(default: str) -> OpenApiParameter:
    return OpenApiParameter("state", str, enum=[default, "all"], default=default)


def list_route_schema(
    operation: str, summary: str, item: JsonObject, *parameters: OpenApiParameter
) -> Callable[[V], V]:
    """Describes a route that gives a list, a page at a time."""
    limit = OpenApiParameter("limit", int, default=50, description="Up to 1,000.")
    page = with_query_fields(page_with(item)) if QUERY in parameters else page_with(item)
    return extend_schema(
        operation_id=operation,
        summary=summary,
        parameters=[*parameters, limit, OpenApiParameter("cursor", str, description="Taken from `next`.")],
        responses=response_schemas({200: OpenApiResponse(page, "One page.")}, 400, 401, 403),
    )


def post_route_schema(
    operation: str,
    summary: str,
    kind: type[Record],
    *failures: int,
    implied: Sequence[str] = (),
    response: str = "Placed",
) -> Callable[[V], V]:
    """Describes a route that takes one record and appends it."""
    successes = {201: "It is in the log.", 200: "A repeat: it was in the log already."}
    return extend_schema(
        operation_id=operation,
        summary=summary,
        request={"application/json": schema_without(kind, *implied) if implied else schema_reference(kind)},
        responses=response_schemas(
            {status: OpenApiResponse(component(response), text) for status, text in successes.items()},
            400,
            401,
            403,
            413,
            *failures,
        ),
    )


def response_schemas(successes: dict[Any, OpenApiResponse], *failures: int) -> dict[Any, OpenApiResponse]:
    always = (429, 503) if 401 in failures else (503,)
    problems = {(status, "application/problem+json"): status for status in (*failures, *always)}
    return successes | {
        key: OpenApiResponse(component("Problem"), _STATUS_DESCRIPTIONS[status]) for key, status in problems.items()
    }


JUDGEMENT: dict[str, JsonObject] = {
    "verdict": {"type": ["string", "null"], "enum": [*map(str, Verdict), None]},
    "findings": list_of(schema_reference(Finding)),
}
_RECEIPT_FIELDS = {
    "id": TEXT,
    "index": INTEGER,
    "receipt": {**TEXT, "description": "A C2SP tlog-proof whose `extra` is the envelope."},
    "warnings": list_of(TEXT),
}
_ENTRY = {
    "index": INTEGER,
    "received_at": TIME,
    "sender": TEXT,
    "source": {**TEXT, "enum": list(map(str, EntrySource))},
}
MEMORIES: JsonObject = list_of(
    object_with(
        **dict.fromkeys(("kind", "message", "environment", "url"), TEXT),
        at=TIME,
        reason=or_null(TEXT),
        resources=list_of(TEXT),
        resource_count=INTEGER,
    )
)
_ORIGINALS: JsonObject = {"type": "object", "description": "What each corrected field held in the record."}
_RESPONSES: dict[str, JsonObject] = {
    "Problem": object_with(
        **dict.fromkeys(("type", "title", "detail", "request_id"), TEXT),
        status=INTEGER,
        errors=list_of(object_with(pointer=TEXT, detail=TEXT)),
    ),
    "Recorded": {
        "allOf": [
            object_with(url=TEXT, **_RECEIPT_FIELDS, **JUDGEMENT),
            {"properties": {"memories": MEMORIES, **SEND_VALUES}},
        ],
        "description": "Only a plan that is posted alone gets `memories`.",
    },
    "Placed": object_with(**_RECEIPT_FIELDS),
    "GrantedWaiver": object_with(**_RECEIPT_FIELDS, resource=or_null(TEXT), message=or_null(TEXT)),
    "ListedRun": {
        "allOf": [
            schema_reference(Run),
            object_with(id=TEXT, url=TEXT, began_at=TIME, late=BOOLEAN, originals=_ORIGINALS, **_ENTRY, **JUDGEMENT),
            object_with(proven=or_null(schema_reference(Proven))),
        ]
    },
    "RunInFull": {
        "allOf": [
            component("ListedRun"),
            object_with(
                target_findings=list_of(schema_reference(Finding)),
                remarks=list_of(TEXT),
                decisions=list_of(
                    object_with(
                        approver=TEXT,
                        decision=TEXT,
                        at=or_null(TIME),
                        source=TEXT,
                        comment=or_null(TEXT),
                        pull_request=or_null(INTEGER),
                        counts=or_null(BOOLEAN),
                        why_not=or_null(TEXT),
                    )
                ),
                drift=or_null(list_of(schema_reference(Change))),
                ignored_drift=list_of(schema_reference(Change)),
                carried=or_null(
                    object_with(
                        base=or_null(TEXT),
                        commits=list_of(TEXT),
                        pull_requests=list_of(schema_reference(PullRequest)),
                        gap=or_null(TEXT),
                    )
                ),
                notes=list_of({"allOf": [schema_reference(Note), object_with(**_ENTRY)]}),
                memories=MEMORIES,
                rolled_back_by=list_of(
                    object_with(id=TEXT, phase=TEXT, status=TEXT, began_at=TIME, reason=or_null(TEXT), url=TEXT)
                ),
                incidents=list_of(object_with(id=TEXT, title=TEXT, is_cause=BOOLEAN, reason=or_null(TEXT), url=TEXT)),
                rollouts=list_of(object_with(id=TEXT, pull_request=or_null(INTEGER), url=TEXT)),
                linked=list_of(object_with(id=TEXT, phase=TEXT, status=TEXT, url=TEXT)),
                attempts=list_of(object_with(attempt=INTEGER, id=TEXT, status=TEXT, began_at=TIME, url=TEXT)),
                attachments=list_of({"allOf": [schema_reference(Attachment), object_with(**_ENTRY)]}),
                entries=list_of(object_with(status=TEXT, **_ENTRY)),
            ),
        ]
    },
}
_RECORDS = (
    Run,
    Attachment,
    PostedApproval,
    WaiverGrant,
    Revocation,
    Resolution,
    BreakGlassRequest,
    Comment,
    Finding,
    StateAssignment,
    ExpectedTargets,
)
_LOOK_UPS = (HistoryRequest, HistoryResponse, LookUpRequest, LookUpResponse, CommentRequest, CommentResponse)


def add_components(result: dict[str, Any], **_: object) -> dict[str, Any]:
    result.setdefault("components", {})["schemas"] = (
        schema_components(*_RECORDS, *_LOOK_UPS, IncidentChange, Note, Proven) | _RESPONSES
    )
    return result


class BearerScheme(OpenApiAuthenticationExtension):  # type: ignore[no-untyped-call]
    target_class = BearerTokenAuthentication
    match_subclasses = True
    name = "token"

    def get_security_definition(self, auto_schema: object) -> JsonObject:
        return {"type": "http", "scheme": "bearer"}


class BrowserSessionScheme(OpenApiAuthenticationExtension):  # type: ignore[no-untyped-call]
    target_class = BrowserSessionAuthentication
    name: list[str] = []  # a browser's session is not part of the API's contract

    def get_security_requirement(self, auto_schema: object) -> list[dict[str, list[Any]]]:
        return []

    def get_security_definition(self, auto_schema: object) -> list[JsonObject]:
        return []


class SchemaView(ApiView, SpectacularJSONAPIView):
    permissions = {"GET": Permission.KNOWN}
    permission_classes = [HasRoutePermission]


@requires(Permission.KNOWN)
@require_safe
def api_docs(request: HttpRequest) -> HttpResponse:
    """Swagger UI on a page of our own, because drf-spectacular's has inline code that our policy forbids."""
    return render(request, "api/docs.html")


urlpatterns = [
    path("api/schema", SchemaView.as_view(), name="api-schema"),
    path("api/docs", api_docs, name="api-docs"),
]
