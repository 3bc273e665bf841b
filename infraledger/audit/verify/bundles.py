"""Verifies an evidence bundle, given only a key. bundle_readme.py says what that proves."""

from __future__ import annotations

import json
import re
import sqlite3
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from hashlib import sha256
from tempfile import TemporaryFile
from typing import IO

from infraledger.audit.bundle import (
    BODIES,
    CHECKPOINT,
    ENVELOPES,
    KEYS,
    MANIFEST,
    PARAMETERS,
    VERIFIER,
    WINDOW,
    Manifest,
    derived_files,
    report_path,
)
from infraledger.audit.compiler import Audit, compile_audit
from infraledger.audit.cover import unchecked_restore_warning, unchecked_restores, unfinished_period_warnings
from infraledger.audit.log import InvalidEntryError, PinnedLog
from infraledger.audit.progress import Progress, scale_progress
from infraledger.audit.tables import Table
from infraledger.audit.temporary_storage import ScratchFile, scratch_database
from infraledger.audit.verify.archive import BundleArchive, BundleFileError, read_entries, verify_envelopes
from infraledger.audit.verify.receipts import ProofSource, SavedCheckpoint, no_proofs, require_proof
from infraledger.audit.verify.results import CannotCheckError, VerificationResult
from infraledger.audit.verify.trusted_keys import TrustedKeys, read_handovers, verify_key_entries
from infraledger.audit.verify_instructions import VerifierDetails
from infraledger.controls.assessment import CONTROLS_VERSION
from infraledger.protocol import VerificationError
from infraledger.protocol.checkpoints import Checkpoint
from infraledger.protocol.notes import note_text, open_note
from infraledger.query.grammar import parse_query, refuse_value_terms
from infraledger.records.errors import quoted
from infraledger.records.exports import ExportParameters
from infraledger.records.parser import load
from infraledger.records.times import EPOCH

_MAX_SMALL_FILE = 1 << 20
_LOG_FILES = (CHECKPOINT, KEYS, ENVELOPES, BODIES)


def verify_bundle(
    file: IO[bytes],
    keys: TrustedKeys,
    saved: Sequence[SavedCheckpoint] = (),
    proofs: ProofSource = no_proofs,
    progress: Progress = lambda _: None,
) -> VerificationResult:
    result = VerificationResult()
    archive = BundleArchive(file, result)
    with TemporaryFile() as scratch, scratch_database() as database:
        try:
            _BundleVerifier(archive, keys, saved, proofs, result, progress).run(ScratchFile(scratch), database)
        except BundleFileError as error:
            cause = error.__cause__
            entry = cause.index if isinstance(cause, InvalidEntryError) else None
            result.fail(
                error.name, cause if isinstance(cause, CannotCheckError) else error, line=error.line, entry=entry
            )
    return result


class _BundleVerifier:
    """Continues after a failure where it can: the manifest shows that a file changed, but only the log shows where."""

    def __init__(
        self,
        archive: BundleArchive,
        keys: TrustedKeys,
        saved_checkpoint: Sequence[SavedCheckpoint],
        proofs: ProofSource,
        result: VerificationResult,
        progress: Progress,
    ) -> None:
        self._archive, self._keys, self._saved, self._result, self._progress = (
            archive,
            keys,
            saved_checkpoint,
            result,
            progress,
        )
        self._proofs = proofs

    def run(self, file: ScratchFile, database: sqlite3.Connection) -> None:
        note, checkpoint = self._open_checkpoint()
        with _errors_in_file(ENVELOPES):
            sizes = {saved.stated_size for saved in self._saved} | {change.index for change in self._keys.handovers}
            roots = verify_envelopes(self._archive, checkpoint, sizes, scale_progress(self._progress, 0, 0.1))
        log = PinnedLog(file, self._read_parameters(), note, windowed=WINDOW in self._archive.members)
        self._compare_saved(checkpoint, roots)
        manifest, is_signed = self._open_manifest(checkpoint)
        if self._read_log(log, roots) and manifest.controls == CONTROLS_VERSION:
            self._compare_reports(log, database)
        self._check_listing(manifest, is_signed)

    def _open_checkpoint(self) -> tuple[str, Checkpoint]:
        with _errors_in_file(KEYS):
            handovers = read_handovers(self._text(KEYS))
        with _errors_in_file(CHECKPOINT):
            self._keys, note = self._keys.with_handovers(handovers), self._text(CHECKPOINT)
            self._result.checkpoint = self._keys.open(note)
        self._result.notes += self._keys.data_loss_messages
        return note, self._result.checkpoint

    def _read_parameters(self) -> ExportParameters:
        try:
            parameters = load(ExportParameters, json.loads(self._text(PARAMETERS)))
            errors = [detail for _, detail in parameters.validation_errors()]
            query = parse_query(parameters.query, EPOCH)
            refuse_value_terms(query, "a bundle holds no values")
            errors += ["Its query holds a time."] * bool(query.periods)
        except (ValueError, RecursionError) as error:
            raise BundleFileError(PARAMETERS, f"It does not read: {error}") from None
        if errors:
            raise BundleFileError(PARAMETERS, errors[0])
        self._result.parameters = parameters
        return parameters

    def _compare_saved(self, checkpoint: Checkpoint, roots: dict[int, bytes]) -> None:
        for saved in self._saved:
            try:
                self._keys.check_not_abandoned(Checkpoint.read(saved.note))
                if saved.stated_size > checkpoint.size:
                    self._compare_later(saved, checkpoint)
                else:
                    self._compare_earlier(saved, roots)
                self._result.agrees_with.append((saved.name, saved.stated_size))
            except VerificationError as error:
                self._result.fail(saved.name, error)

    def _compare_earlier(self, saved_checkpoint: SavedCheckpoint, roots: dict[int, bytes]) -> None:
        earlier = saved_checkpoint.open(self._keys)
        if roots[earlier.size] != earlier.root:
            raise VerificationError(
                f"History was rewritten: the bundle's entries 0 to {earlier.size - 1} are not those that this was "
                "signed for. The log's key has signed both."
            )

    def _compare_later(self, saved_checkpoint: SavedCheckpoint, checkpoint: Checkpoint) -> None:
        """Requires a proof, because an old bundle and a bundle of a rolled-back log look the same."""
        later = saved_checkpoint.open(self._keys)
        require_proof(checkpoint, later, self._proofs)
        self._result.notes.append(
            f"The log went on after this bundle, to {later.size:,} entries in {saved_checkpoint.name}. "
            "A late record among those is not in the bundle. If that was kept before you asked for the bundle, ask for "
            "a new one."
        )

    def _open_manifest(self, checkpoint: Checkpoint) -> tuple[Manifest, bool]:
        with _errors_in_file(MANIFEST):
            note = self._text(MANIFEST)
            manifest = Manifest.read(note_text(note))
        self._result.controls = manifest.controls
        for key in self._keys.all[self._keys.all.index(self._keys.signer_of(checkpoint.size)) :]:
            with suppress(VerificationError):
                open_note(note, key)
                return manifest, True
        self._result.fail(MANIFEST, "The log's key did not sign it as it stands: the bundle was changed afterwards.")
        return manifest, False

    def _read_log(self, log: PinnedLog, roots: dict[int, bytes]) -> bool:
        """Whether every body that is needed is there."""
        result, size = self._result, log.checkpoint.size
        with _errors_in_file(BODIES):
            log.read(read_entries(self._archive, size, result), scale_progress(self._progress, 0.1, 0.25))
            if log.window:
                log.extend_window(self._read_extensions(size))
            result.scope, result.envelope = str(log.selector.scope), log.envelope(size - 1)
            result.notes += unfinished_period_warnings(log.parameters, result.envelope.received_at)
            altered, is_whole = {failure.entry for failure in result.failures}, True
            for missing in log.missing_bodies():
                is_whole = False
                if missing.index not in altered:
                    result.fail(BODIES, missing.reason, entry=missing.index)
                if result.is_at_failure_limit:
                    break
            if is_whole:
                verify_key_entries(
                    self._keys, [log.entry_and_size(0)[0], *log.entries_of("key")], lambda index: roots.get(index, b"")
                )
                result.notes += map(unchecked_restore_warning, unchecked_restores(log))
                result.omitted = log.omitted
                result.redacted = sum(index in log.replacements for index in range(size) if log.is_needed[index])
        return is_whole

    def _read_extensions(self, size: int) -> list[int]:
        with suppress(ValueError, KeyError, TypeError, RecursionError):
            indexes = list(json.loads(self._text(WINDOW))["extended_to"])
            if all(type(index) is int and 0 <= index < size for index in indexes):
                return indexes
        raise BundleFileError(WINDOW, "It is not a list of entries.")

    def _compare_reports(self, log: PinnedLog, database: sqlite3.Connection) -> None:
        with _errors_in_file(VERIFIER):
            verifier = VerifierDetails.read(self._text(VERIFIER))
            if verifier.key not in map(str, self._keys.all):
                raise VerificationError("Its key is not one of this log's.")
        try:
            with _errors_in_file(BODIES):
                audit = compile_audit(log, database, scale_progress(self._progress, 0.25, 0.95))
        except (ArithmeticError, AssertionError, LookupError, TypeError, ValueError) as error:
            # Whoever holds the key can sign entries that no ledger would have taken.
            raise BundleFileError(BODIES, f"No reports can be derived from these entries: {error!r}") from None
        expected = {*compare_files(self._archive, audit, verifier, self._result), *_LOG_FILES, MANIFEST}
        for name in sorted(self._archive.members.keys() - expected):
            self._result.fail(name, "It was added: the log gives no such file.")
        self._result.rows = {name: table.count for name, table in audit.tables.items()}
        self._result.changes = audit.counts.changes

    def _check_listing(self, manifest: Manifest, is_signed: bool) -> None:
        """Hashes files only if the manifest is signed: an unsigned size could be a zip bomb's."""
        names = {*manifest.files, *self._archive.members} - {
            MANIFEST,
            *(failure.file for failure in self._result.failures),
        }
        for name in sorted(names):
            member, listed = self._archive.members.get(name), manifest.files.get(name)
            if member is None or listed is None:
                self._result.fail(name, "It was added: the manifest does not list it." if member else "It is missing.")
            elif member.file_size != listed.size or (is_signed and self._hash(name) != listed.sha256):
                self._result.fail(name, "It was altered: it is not the file that the manifest lists.")

    def _hash(self, name: str) -> str:
        digest = sha256()
        for chunk in self._archive.chunks(name):
            digest.update(chunk)
        return digest.hexdigest()

    def _text(self, name: str) -> str:
        return self._archive.read(name, _MAX_SMALL_FILE).decode(errors="replace")


def compare_files(
    archive: BundleArchive, audit: Audit, verifier: VerifierDetails, result: VerificationResult
) -> Collection[str]:
    """Compares each derived file with the bundle's copy. Returns the names of the expected files."""
    tables = {report_path(name): table for name, table in audit.tables.items()}
    names = set()
    for name, chunks in derived_files(audit, verifier):
        names.add(name)
        try:
            difference = _first_difference(archive, name, chunks)
        except BundleFileError as error:
            result.fail(name, error)
            continue
        if difference and name in tables:
            row, message = _locate_difference(tables[name], difference[0])
            result.fail(name, message, row=row)
        elif difference:
            result.fail(name, "It is not what the log gives.", line=difference[1])
    return names


def _first_difference(archive: BundleArchive, name: str, chunks: Iterable[bytes]) -> tuple[int, int] | None:
    """The offset and line number, if any. Unpacks no more than the expected length, however long the file is."""
    offset, line = 0, 1
    with archive.open(name) as stream:
        for chunk in chunks:
            found = stream.read(len(chunk))
            same = chunk if found == chunk else _common_prefix(chunk, found)
            offset, line = offset + len(same), line + same.count(b"\n")
            if found != chunk:
                return offset, line
        return (offset, line) if stream.read(1) else None


def _common_prefix(one: bytes, other: bytes) -> bytes:
    differing = (at for at, pair in enumerate(zip(one, other)) if pair[0] != pair[1])
    return one[: next(differing, min(len(one), len(other)))]


def _locate_difference(table: Table, offset: int) -> tuple[int, str]:
    header = b"".join(Table(table.report, 0, []).csv())
    if offset < len(header):
        return 1, "The header is not what the log gives. Saving a report from a spreadsheet changes it."
    start = len(header)
    for number, row in enumerate(table.rows, 2):
        written = b"".join(Table(table.report, 1, [row]).csv())[len(header) :]
        if offset < start + len(written):
            at = re.sub(rb'"[^"]*(?:"|\Z)', b"", written[: offset - start]).count(b",")
            column, whose = table.report.header[at], f"the row of {table.report.header[0]} {row[0]}"
            if at == 0:
                return number, f"The log gives {whose} here. It was left out, moved or altered."
            return number, f"{quoted(column)} differs in {whose}. The log gives {quoted(_cell_text(row[at]))}."
        start += len(written)
    return table.count + 2, f"This row was added. The log gives {table.count:,}, after the header."


def _cell_text(cell: object) -> str:
    return ", ".join(map(str, cell)) if isinstance(cell, list) else "" if cell is None else str(cell)


@contextmanager
def _errors_in_file(name: str) -> Iterator[None]:
    try:
        yield
    except VerificationError as error:
        raise BundleFileError(name, error.reason if isinstance(error, InvalidEntryError) else error) from error
