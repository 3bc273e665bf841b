"""The route by which a pipeline says which targets should report."""

from rest_framework.request import Request
from rest_framework.response import Response

from infraledger.records.expected_targets import ExpectedTargets
from ledger.accounts.permissions import Permission
from ledger.api.authentication import caller
from ledger.api.responses import receipt_response
from ledger.api.schema import post_route_schema
from ledger.api.views import ApiView, body_record
from ledger.stacks.actions import expect_targets


class ExpectedTargetsView(ApiView):
    permissions = {"POST": Permission.RECORD}

    @post_route_schema("expect_targets", "Say which targets should report", ExpectedTargets)
    def post(self, request: Request) -> Response:
        parsed = body_record(request, ExpectedTargets)
        return receipt_response(expect_targets(caller(request), parsed.record), parsed.warnings)
