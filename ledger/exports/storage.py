"""Stores, serves and deletes export files."""

import shutil
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from uuid import UUID

from django.conf import settings
from django.core.files.storage import default_storage
from django.db import transaction
from django.db.models.functions import Now
from django.http import FileResponse

from infraledger.records.exports import ExportFormat
from ledger.accounts.errors import NotFoundError
from ledger.db.unreplicated import update_without_sync
from ledger.exports.models import ExportJob
from ledger.exports.queries import RequestedExport

RETENTION = timedelta(days=7)

_FOLDER = "exports"
_State = ExportJob.State

MEDIA_TYPES = {
    ExportFormat.CSV: "text/csv; charset=utf-8",
    ExportFormat.JSONL: "application/jsonl",
    ExportFormat.XLSX: "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
    ExportFormat.PDF: "application/pdf",
    ExportFormat.BUNDLE: "application/zip",
}
_LOST = "Its file is no longer in the server's storage."


def stored_name(lease: UUID | None, key: str) -> str:
    return f"{_FOLDER}/{lease}.{key}" if key else f"{_FOLDER}/{lease}"


def scratch_folder(lease: UUID) -> Path:
    return _scratch_root() / str(lease)


def discard_stored_exports() -> None:
    """For a redaction, in its transaction or after it. An export that is being written has to start again."""
    with transaction.atomic():
        # In this order, so that one that becomes ready in between is caught by the second statement.
        ExportJob.objects.filter(state__in=ExportJob.PENDING_STATES).update(
            state=_State.WAITING, lease=None, due_at=Now(), attempts=0, percent=0
        )
        ExportJob.objects.filter(state=_State.READY).update(
            state=_State.REMOVED, lease=None, reason="A redaction removed every stored export."
        )
        transaction.on_commit(delete_orphaned_files, robust=True)  # should it fail, the next sweep does it


def remove_expired_exports() -> None:
    ExportJob.objects.filter(state=_State.READY, expires_at__lte=Now()).update(
        state=_State.REMOVED, lease=None, reason=f"Files are kept for {RETENTION.days} days."
    )
    delete_orphaned_files()


def delete_orphaned_files() -> None:
    # Listed before the jobs are read: a lease is committed before any file takes its name.
    files, folders = _stored_files(), list(_scratch_root().glob("*"))
    claimed = {str(lease) for lease in ExportJob.objects.exclude(lease=None).values_list("lease", flat=True)}
    for name in files:
        if name.partition(".")[0] not in claimed:
            default_storage.delete(f"{_FOLDER}/{name}")
    for folder in folders:
        if folder.name not in claimed:
            shutil.rmtree(folder, ignore_errors=True)


def _stored_files() -> list[str]:
    with suppress(FileNotFoundError):
        return default_storage.listdir(_FOLDER)[1]
    return []


def _scratch_root() -> Path:
    return Path(settings.INFRALEDGER_SCRATCH_DIR) / _FOLDER


def download_response(export: RequestedExport, file_format: str | None, report: str | None) -> FileResponse:
    job = export.job
    if export.is_pending:
        raise NotFoundError(f"The export is not ready yet: it is {job.percent}% done.")
    if not export.is_ready:
        raise NotFoundError(f"The export has no file. {job.reason}")
    if not (wanted := export.file(file_format, report)):
        formats = ", ".join(dict.fromkeys(file.format for file in export.files))
        reports = ", ".join(dict.fromkeys(file.report for file in export.files if file.report))
        raise NotFoundError(f"The export has no such file. Its formats: {formats}. Its reports: {reports or 'none'}.")
    try:
        file = default_storage.open(stored_name(job.lease, wanted.storage_key))
    except FileNotFoundError:  # as when a database is restored without the files
        update_without_sync(
            ExportJob.objects.filter(lease=job.lease), state=ExportJob.State.REMOVED, lease=None, reason=_LOST
        )
        raise NotFoundError(f"The export has no file. {_LOST}") from None
    media_type = MEDIA_TYPES[wanted.format]
    response = FileResponse(file, as_attachment=True, filename=wanted.name, content_type=media_type)
    response["Cache-Control"] = "no-store"
    return response
