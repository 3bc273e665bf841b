"""The routes that retire and rename stacks, and assign states."""

from django.urls import path
from drf_spectacular.utils import OpenApiResponse, extend_schema
from rest_framework.request import Request
from rest_framework.response import Response

from infraledger.engine.stacks import StateOwnership
from infraledger.records.decisions import StackChange, StackEvent, StateAssignment
from infraledger.records.json_documents import JsonObject
from infraledger.records.times import format_time
from ledger.accounts.permissions import Permission
from ledger.api.authentication import caller
from ledger.api.responses import receipt_response
from ledger.api.schema import INTEGER, TEXT, TIME, list_of, object_with, post_route_schema, response_schemas
from ledger.api.views import ApiView, body_record
from ledger.stacks.actions import assign_state, change_stack
from ledger.stacks.targets import visible_state_owners

_OWNER = object_with(stack=TEXT, environment=TEXT, since=TIME, index=INTEGER)
_STATE = object_with(id=TEXT, owner=_OWNER, earlier_owners=list_of(_OWNER))


class RetireStackView(ApiView):
    permissions = {"POST": Permission.DECIDE}

    @post_route_schema("retire_stack", "Retire a stack", StackChange, 404, implied=("event",))
    def post(self, request: Request) -> Response:
        return _change(request, StackEvent.RETIRED)


class RenameStackView(ApiView):
    permissions = {"POST": Permission.DECIDE}

    @post_route_schema(
        "rename_stack", "Say that a stack goes on under another name", StackChange, 404, implied=("event",)
    )
    def post(self, request: Request) -> Response:
        return _change(request, StackEvent.RENAMED)


class UndoStackChangeView(ApiView):
    permissions = {"POST": Permission.DECIDE}

    @post_route_schema(
        "undo_stack_change", "Undo a stack's latest retirement or rename", StackChange, 404, implied=("event",)
    )
    def post(self, request: Request) -> Response:
        return _change(request, StackEvent.UNDONE)


def _change(request: Request, event: StackEvent) -> Response:
    parsed = body_record(request, StackChange, event=str(event))
    return receipt_response(change_stack(caller(request), parsed.record), parsed.warnings)


class StateView(ApiView):
    permissions = {"GET": Permission.READ}

    @extend_schema(
        operation_id="get_state",
        summary="Which target owns a state",
        responses=response_schemas(
            {200: OpenApiResponse(_STATE, "`index` is the entry that made it the owner.")}, 401, 403, 404
        ),
    )
    def get(self, request: Request, id: str) -> Response:
        *earlier, owner = visible_state_owners(caller(request), id)
        return Response({"id": owner.state, "owner": _document(owner), "earlier_owners": list(map(_document, earlier))})


class AssignStateView(ApiView):
    permissions = {"POST": Permission.DECIDE}

    @post_route_schema("assign_state", "Assign a state to another target", StateAssignment, 404)
    def post(self, request: Request, id: str) -> Response:
        parsed = body_record(request, StateAssignment)
        return receipt_response(assign_state(caller(request), id, parsed.record), parsed.warnings)


def _document(owner: StateOwnership) -> JsonObject:
    return {**owner.target._asdict(), "since": format_time(owner.since), "index": owner.cause.index}


urlpatterns = [
    path("stacks/retire", RetireStackView.as_view(), name="api-retire"),
    path("states/<str:id>", StateView.as_view(), name="api-state"),
    path("states/<str:id>/assign", AssignStateView.as_view(), name="api-assign-state"),
    path("stacks/undo", UndoStackChangeView.as_view(), name="api-undo-stack-change"),
    path("stacks/rename", RenameStackView.as_view(), name="api-rename"),
]
