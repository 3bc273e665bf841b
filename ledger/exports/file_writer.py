"""Writes an export's files from the entries under its checkpoint, read in pages and outside any transaction."""

from collections.abc import Iterable
from itertools import accumulate, pairwise
from pathlib import Path
from typing import NamedTuple

from django.conf import settings

from infraledger.audit.bundle import write_bundle
from infraledger.audit.compiler import Audit, derive_audit
from infraledger.audit.log import MissingBodyError
from infraledger.audit.progress import Progress, scale_progress, table_with_progress
from infraledger.audit.report_registry import DEFAULT_REPORT
from infraledger.audit.verify_instructions import VerifierDetails
from infraledger.protocol import VerificationError
from infraledger.protocol.tree import Frontier
from infraledger.records.exports import ExportFormat
from ledger.accounts.errors import RequestRefusedError
from ledger.exports.database_log import DatabaseLog
from ledger.exports.models import ExportJob
from ledger.exports.queries import FileKind, RequestedExport, load_requested_exports
from ledger.exports.summary import ExportSummary
from ledger.integrity.key_history import key_changes
from ledger.log.checkpoint_signer import CheckpointSigner, verified_head
from ledger.web.client_archive import zipapp_sha256

# The time that each file takes to write, where deriving the reports takes 1.
_WRITING_COST = {
    ExportFormat.CSV: 0.02,
    ExportFormat.JSONL: 0.02,
    ExportFormat.PDF: 0.1,
    ExportFormat.BUNDLE: 0.4,
    ExportFormat.XLSX: 1.0,
}


class WrittenExport(NamedTuple):
    paths: dict[str, Path]  # by ExportFile.storage_key
    summary: ExportSummary


def write_export(job: ExportJob, folder: Path, progress: Progress) -> WrittenExport:
    """The reports are derived once, so every format has the same rows and the same sample."""
    export = load_requested_exports([job])[0]
    record, kinds, paths = export.record, export.file_kinds, {}
    ends = list(accumulate((_WRITING_COST[kind.format] for kind in kinds), initial=1.0))
    deriving, *writing = (scale_progress(progress, a / ends[-1], b / ends[-1]) for a, b in pairwise([0, *ends]))
    try:
        log = DatabaseLog(record.checkpoint)
        with derive_audit(log.envelopes(), record.parameters, job.checkpoint, deriving, folder, log) as audit:
            signer, frontier = verified_head()
            for kind, file_progress in zip(kinds, writing, strict=True):
                path = paths["" if kind == kinds[-1] else kind.key] = folder / kind.key
                if kind.format is ExportFormat.BUNDLE:
                    _write_bundle(path, audit, signer, frontier, job.ledger_url, file_progress)
                else:
                    _write_file(path, kind, export, audit, file_progress)
            return WrittenExport(paths, ExportSummary.of(audit, str(signer.key)))
    except MissingBodyError as error:
        raise RequestRefusedError(f"{error} If it was redacted since, export at a later checkpoint.") from None
    except VerificationError as error:
        raise RequestRefusedError(f"The log is damaged. {error}") from None


def _write_file(path: Path, kind: FileKind, export: RequestedExport, audit: Audit, progress: Progress) -> None:
    if kind.format is ExportFormat.XLSX:
        from ledger.exports.workbook import write_workbook

        write_workbook(path, audit, export.job.requested_at, progress)
    elif kind.format is ExportFormat.PDF:
        from ledger.exports.pdf.document import write_pdf

        write_pdf(path, audit, export.entry, progress)
    else:
        table = table_with_progress(audit.tables[kind.report or DEFAULT_REPORT], progress)
        _write_chunks(path, table.csv() if kind.format is ExportFormat.CSV else table.json_lines())


def _write_bundle(
    path: Path, audit: Audit, signer: CheckpointSigner, frontier: Frontier, ledger_url: str, progress: Progress
) -> None:
    signer.sign(frontier)  # otherwise the bundle could depend on a key change that a replica lacks
    handovers = [entry.record.handover for entry in key_changes() if entry.index < frontier.size]
    verifier = VerifierDetails(settings.INFRALEDGER_PUBLIC_URL or ledger_url, zipapp_sha256(), str(signer.key))
    with path.open("w+b") as file:
        write_bundle(file, audit, signer.sign_manifest, verifier, handovers, progress)


def _write_chunks(path: Path, chunks: Iterable[bytes]) -> None:
    with path.open("wb") as file:
        file.writelines(chunks)
