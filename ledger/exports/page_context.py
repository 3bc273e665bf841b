"""What an export's page offers: its files, its reports, and the commands that verify its bundle."""

from typing import NamedTuple
from urllib.parse import urlencode

from django.urls import reverse

from infraledger.audit.report_registry import REPORTS
from infraledger.audit.tables import ReportDefinition
from infraledger.audit.verify_instructions import client_command
from infraledger.controls.assessment import CONTROLS_VERSION
from infraledger.records.exports import ExportFormat
from ledger.exports.queries import ExportFile, RequestedExport, format_title
from ledger.web.client_archive import verifier_context

_DESCRIPTIONS = {
    ExportFormat.PDF: "A summary, and an evidence sheet for each sampled change.",
    ExportFormat.XLSX: "Every report, for sorting, filtering and testing.",
    ExportFormat.BUNDLE: "Every report and evidence sheet, with proof that you can check yourself.",
}


class _Document(NamedTuple):
    file: ExportFile
    url: str
    title: str
    description: str


class _Report(NamedTuple):
    definition: ReportDefinition
    rows: int
    csv_url: str
    jsonl_url: str


def contents_context(export: RequestedExport, ledger_url: str) -> dict[str, object]:
    summary, is_whole = export.summary, export.record.all_formats
    documents = [
        _Document(
            file,
            file_url(export, file.format, file.report),
            format_title(file.format, file.report),
            _DESCRIPTIONS.get(file.format, ""),
        )
        for file in export.files
        if not (is_whole and file.report)
    ]
    reports = [
        _Report(
            report,
            summary.rows[name],
            file_url(export, ExportFormat.CSV, name),
            file_url(export, ExportFormat.JSONL, name),
        )
        for name, report in REPORTS.items()
        if is_whole and summary and name in summary.rows
    ]
    # The verifier that the server offers can compare only the reports of its own version.
    is_outdated = not summary or summary.controls != CONTROLS_VERSION
    context: dict[str, object] = {
        "summary": summary,
        "documents": documents,
        "reports": reports,
        "is_outdated": is_outdated,
    }
    if is_outdated or not summary or not (bundle := export.file(ExportFormat.BUNDLE)):
        return context
    verify = ("verify", bundle.name, "--key", summary.key)
    checking = {
        "bundle_url": file_url(export, ExportFormat.BUNDLE),
        "command": client_command(*verify),
        "compare_command": client_command(*verify, "--checkpoint", "ledger.checkpoint", "--url", ledger_url),
    }
    return context | {"checking": checking, "verifier": verifier_context()}


def file_url(
    export: RequestedExport, file_format: ExportFormat, report: str | None = None, route: str = "export-file"
) -> str:
    query = urlencode({"format": file_format} | ({"report": report} if report else {}))
    return f"{reverse(route, args=[export.job.id])}?{query}"
