"""API routes to request an export, follow its progress and download its file."""

from django.http import FileResponse
from django.urls import path, reverse
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiParameter, OpenApiResponse, extend_schema
from rest_framework.request import Request
from rest_framework.response import Response

from infraledger.records.exports import ExportFormat, ExportParameters, ExportRequest
from infraledger.records.fields import schema_without
from infraledger.records.json_documents import Json, JsonObject
from infraledger.records.parser import dump
from infraledger.records.times import format_time
from ledger.accounts.permissions import Permission
from ledger.api.authentication import caller
from ledger.api.responses import list_response, receipt_fields
from ledger.api.schema import (
    INTEGER,
    TEXT,
    TIME,
    component,
    list_of,
    list_route_schema,
    object_with,
    or_null,
    response_schemas,
)
from ledger.api.views import ApiView, absolute_url, body_record
from ledger.append import AppendedEntry
from ledger.exports.actions import repeat_export, request_export
from ledger.exports.jobs import start_export
from ledger.exports.models import ExportJob
from ledger.exports.page_context import file_url
from ledger.exports.queries import RequestedExport, export_by_id, export_jobs, load_requested_exports
from ledger.exports.storage import MEDIA_TYPES, download_response

_EXPORT = object_with(
    **dict.fromkeys(("id", "url", "requested_by"), TEXT),
    **dict.fromkeys(("index", "checkpoint", "percent"), INTEGER),
    **dict.fromkeys(("report", "reason", "file_name", "file_url", "sha256"), or_null(TEXT)),
    requested_at=TIME,
    format={**TEXT, "enum": list(map(str, ExportFormat))},
    parameters=schema_without(ExportParameters),
    state={**TEXT, "enum": list(ExportJob.State.values)},
    size=or_null(INTEGER),
    expires_at=or_null(TIME),
    files=list_of(object_with(format=TEXT, report=or_null(TEXT), name=TEXT, url=TEXT, size=INTEGER, sha256=TEXT)),
    changes=or_null(INTEGER),
    blocked=or_null(INTEGER),
)
_REQUESTED = {
    201: OpenApiResponse(
        {"allOf": [_EXPORT, component("Placed")]}, "It is in the log. A small export is ready already."
    )
}


class ExportListView(ApiView):
    permissions = {"GET": Permission.AUDIT, "POST": Permission.AUDIT}

    @list_route_schema("list_exports", "Everybody's exports", _EXPORT)
    def get(self, request: Request) -> Response:
        jobs = export_jobs(caller(request))
        return list_response(
            request, jobs, lambda page: (_serialize_export(request, export) for export in load_requested_exports(page))
        )

    @extend_schema(
        operation_id="request_export",
        summary="Ask for an export",
        request={"application/json": schema_without(ExportRequest)},
        responses=response_schemas(_REQUESTED, 400, 401, 403, 413),
    )
    def post(self, request: Request) -> Response:
        parsed = body_record(request, ExportRequest)
        appended = request_export(caller(request), parsed.record, _ledger_url(request))
        return _start_and_respond(request, appended, *parsed.warnings)


class ExportDetailView(ApiView):
    permissions = {"GET": Permission.AUDIT}

    @extend_schema(
        operation_id="read_export",
        summary="An export, with its progress",
        responses=response_schemas(
            {200: OpenApiResponse(_EXPORT, "Ask again while it is waiting or working.")}, 401, 403, 404
        ),
    )
    def get(self, request: Request, id: str) -> Response:
        return Response(_serialize_export(request, export_by_id(caller(request), id)))


class ExportFileView(ApiView):
    permissions = {"GET": Permission.AUDIT}
    _FILE = OpenApiResponse(OpenApiTypes.BINARY, "The file. An export that is not ready has none.")

    @extend_schema(
        operation_id="download_export",
        summary="An export's file",
        parameters=[
            OpenApiParameter("format", str, description="One of its `files`. By default the export's `format`."),
            OpenApiParameter("report", str, description="Which report, for `csv` and `jsonl`. By default `runs`."),
        ],
        responses=response_schemas(
            dict.fromkeys(((200, media_type) for media_type in MEDIA_TYPES.values()), _FILE), 401, 403, 404
        ),
    )
    def get(self, request: Request, id: str) -> FileResponse:
        wanted = request.query_params
        return download_response(export_by_id(caller(request), id), wanted.get("format"), wanted.get("report"))


class RepeatExportView(ApiView):
    permissions = {"POST": Permission.AUDIT}

    @extend_schema(
        operation_id="repeat_export",
        summary="Make an export again, with the same parameters and at the same checkpoint",
        request=None,
        responses=response_schemas(_REQUESTED, 401, 403, 404),
    )
    def post(self, request: Request, id: str) -> Response:
        return _start_and_respond(request, repeat_export(caller(request), id, _ledger_url(request)))


def _ledger_url(request: Request) -> str:
    return absolute_url(request, "/").rstrip("/")


def _start_and_respond(request: Request, appended: AppendedEntry, *warnings: str) -> Response:
    start_export(appended.entry.index)
    export = export_by_id(caller(request), appended.entry.subject)
    return Response(_serialize_export(request, export) | receipt_fields(appended, warnings), status=201)


def _serialize_export(request: Request, export: RequestedExport) -> JsonObject:
    job, record, summary = export.job, export.record, export.summary
    files: list[Json] = [
        {
            "format": str(file.format),
            "report": file.report,
            "name": file.name,
            "url": absolute_url(request, file_url(export, file.format, file.report, "api-export-file")),
            "size": file.size,
            "sha256": file.sha256,
        }
        for file in export.files
    ]
    return {
        "id": str(job.id),
        "url": absolute_url(request, reverse("export", args=[job.id])),
        "index": job.index,
        "requested_by": export.entry.context.name,
        "requested_at": format_time(job.requested_at),
        "format": str(record.format),
        "report": record.report,
        "parameters": dump(record.parameters),
        "checkpoint": record.checkpoint,
        "state": job.state,
        "percent": job.percent,
        "reason": job.reason or None,
        "file_name": export.file_name,
        "file_url": absolute_url(request, reverse("api-export-file", args=[job.id])) if export.is_ready else None,
        "size": job.size,
        "sha256": job.sha256 or None,
        "expires_at": format_time(job.expires_at) if job.expires_at else None,
        "files": files,
        "changes": summary.changes if summary else None,
        "blocked": summary.blocked if summary else None,
    }


urlpatterns = [
    path("exports", ExportListView.as_view(), name="api-exports"),
    path("exports/<str:id>", ExportDetailView.as_view(), name="api-export"),
    path("exports/<str:id>/file", ExportFileView.as_view(), name="api-export-file"),
    path("exports/<str:id>/repeat", RepeatExportView.as_view(), name="api-repeat-export"),
]
