"""Listing and resolving findings."""

from django.urls import path
from django.utils import timezone
from rest_framework.request import Request
from rest_framework.response import Response

from infraledger.records.decisions import Resolution
from infraledger.records.json_documents import JsonObject
from infraledger.records.times import format_time
from ledger.accounts.permissions import Permission
from ledger.api.authentication import caller
from ledger.api.responses import list_response, receipt_response
from ledger.api.schema import QUERY, TEXT, TIME, list_route_schema, object_with, or_null, post_route_schema
from ledger.api.views import ApiView, body_record
from ledger.findings.actions import resolve_finding
from ledger.findings.models import FindingRow
from ledger.findings.queries import newest_open_findings
from ledger.runs.typed_queries import read_query

_TEXTS = ("id", "control", "stack", "environment", "message")
_FINDING = object_with(**dict.fromkeys(_TEXTS, TEXT), run=or_null(TEXT), opened_at=TIME)


class FindingListView(ApiView):
    permissions = {"GET": Permission.READ}

    @list_route_schema("list_findings", "Open findings, newest first", _FINDING, QUERY)
    def get(self, request: Request) -> Response:
        now = timezone.now()
        read = read_query(request.query_params.get("q", ""), caller(request), now)
        rows = newest_open_findings(read.query, caller(request), now)
        return list_response(request, rows, lambda page: map(_document, page), read.response_fields)


class ResolveFindingView(ApiView):
    permissions = {"POST": Permission.DECIDE}

    @post_route_schema("resolve_finding", "Take a finding off the open list, with a reason", Resolution, 404)
    def post(self, request: Request, id: str) -> Response:
        parsed = body_record(request, Resolution)
        return receipt_response(resolve_finding(caller(request), id, parsed.record), parsed.warnings)


def _document(row: FindingRow) -> JsonObject:
    texts = {name: str(getattr(row, name)) for name in _TEXTS}
    return {**texts, "run": str(row.run) if row.run else None, "opened_at": format_time(row.opens_at)}


urlpatterns = [
    path("findings", FindingListView.as_view(), name="api-findings"),
    path("findings/<str:id>/resolve", ResolveFindingView.as_view(), name="api-resolve"),
]
