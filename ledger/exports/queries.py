"""Exports: each is an entry, which says what was requested, and a job, which makes the files."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, time, timedelta
from typing import NamedTuple

from django.db.models import QuerySet

from infraledger.audit.file_names import export_file_name
from infraledger.audit.report_registry import DEFAULT_REPORT, REPORTS
from infraledger.audit.scope import ExportScope
from infraledger.protocol.checkpoints import Checkpoint
from infraledger.query.grammar import format_term, parse_query, split_query
from infraledger.query.query_keys import TARGET_KEYS
from infraledger.records.entries import Entry, of_kind
from infraledger.records.exports import Export, ExportFormat, ExportParameters
from infraledger.records.times import EPOCH
from ledger.accounts.permissions import Permission
from ledger.accounts.principals import Principal
from ledger.accounts.scope import get_by_id_prefix
from ledger.exports.models import ExportJob
from ledger.exports.summary import ExportSummary
from ledger.log.entries import entries_at
from ledger.log.errors import LogCorruptError

_REPORT_FORMATS = (ExportFormat.CSV, ExportFormat.JSONL)
_FORMAT_NAMES = {
    ExportFormat.XLSX: "Excel workbook",
    ExportFormat.PDF: "PDF",
    ExportFormat.BUNDLE: "Evidence bundle",
    ExportFormat.CSV: "CSV",
    ExportFormat.JSONL: "JSON Lines",
}


class FileKind(NamedTuple):
    format: ExportFormat
    report: str | None = None

    @property
    def key(self) -> str:
        return f"{self.report}.{self.format}" if self.report else str(self.format)


class ExportFile(NamedTuple):
    format: ExportFormat
    report: str | None
    name: str
    storage_key: str  # empty for the file in the entry's `format`
    size: int
    sha256: str


@dataclass(frozen=True)
class RequestedExport:
    job: ExportJob
    entry: Entry[Export]

    @property
    def record(self) -> Export:
        return self.entry.record

    @property
    def is_pending(self) -> bool:
        return self.job.state in ExportJob.PENDING_STATES

    @property
    def is_ready(self) -> bool:
        return self.job.state == ExportJob.State.READY

    @property
    def summary(self) -> ExportSummary | None:
        """None until the files are made, and for those of the first release."""
        return ExportSummary(**self.job.summary) if self.job.summary else None

    @property
    def file_name(self) -> str:
        return self.name_of(self.record.format, self.record.report)

    @property
    def file_kinds(self) -> list[FileKind]:
        """The one in the entry's `format` is last."""
        main = FileKind(self.record.format, self.record.report)
        if not self.record.all_formats:
            return [main]
        reports = (FileKind(file_format, name) for name in REPORTS for file_format in _REPORT_FORMATS)
        return [*reports, FileKind(ExportFormat.PDF), FileKind(ExportFormat.XLSX), main]

    @property
    def files(self) -> list[ExportFile]:
        if not self.is_ready:
            return []
        job, (*others, main) = self.job, self.file_kinds
        stored = [(kind, kind.key, job.other_files[kind.key]) for kind in others if kind.key in job.other_files]
        stored.append((main, "", {"size": job.size, "sha256": job.sha256}))
        return [ExportFile(*kind, self.name_of(*kind), key, **fields) for kind, key, fields in stored]

    def file(self, file_format: str | None = None, report: str | None = None) -> ExportFile | None:
        """With no format, the file in the entry's."""
        wanted = file_format or self.record.format
        report = report or self.record.report or DEFAULT_REPORT
        return next((file for file in self.files if file.format == wanted and file.report in (None, report)), None)

    def name_of(self, file_format: ExportFormat, report: str | None = None) -> str:
        return export_file_name(self.record.parameters, Checkpoint.read(self.job.checkpoint), file_format, report)


def format_title(file_format: ExportFormat, report: str | None = None) -> str:
    name = _FORMAT_NAMES[file_format]
    return f"{REPORTS[report].title} as {name}" if report and report in REPORTS else name


def scope_in_words(parameters: ExportParameters) -> str:
    scope = ExportScope(parse_query(parameters.query, EPOCH))
    words = str(scope)
    if scope.other_terms.terms:
        terms = (format_term(term) for term in split_query(parameters.query) if term.key not in TARGET_KEYS)
        return f"Only the changes that match {' '.join(terms)}, of {words}"
    return words[0].upper() + words[1:]


def export_jobs(reader: Principal) -> QuerySet[ExportJob]:
    reader.require(Permission.AUDIT)
    return ExportJob.objects.order_by("-requested_at", "-id")


def export_by_id(reader: Principal, identity: str) -> RequestedExport:
    return load_requested_exports([get_by_id_prefix(export_jobs(reader), "id", identity, "stored export")])[0]


def load_requested_exports(jobs: Sequence[ExportJob]) -> list[RequestedExport]:
    stored = entries_at([job.index for job in jobs])
    entries = {entry.index: entry for entry in of_kind(Export, (row.read() for row in stored))}
    if lost := [job.index for job in jobs if job.index not in entries]:
        raise LogCorruptError(min(lost), "It is missing.")
    return [RequestedExport(job, entries[job.index]) for job in jobs]


def period_in_words(parameters: ExportParameters) -> str:
    since, until = _parse_local_time(parameters.local_since), _parse_local_time(parameters.local_until)
    if not since and not until:
        return "All time"
    if all(bound.time() == time() for bound in (since, until) if bound):
        first, last = since and _format_day(since), until and _format_day(until - timedelta(days=1))
    else:
        first, last = (bound and f"{_format_day(bound)} {bound:%H:%M}" for bound in (since, until))
    span = f"{first} to {last}" if first and last else f"From {first}" if first else f"Up to {last}"
    return f"{span} ({parameters.zone})"


def _parse_local_time(text: str | None) -> datetime | None:
    return datetime.fromisoformat(text) if text else None


def _format_day(day: datetime) -> str:
    return f"{day.day} {day:%B %Y}"
