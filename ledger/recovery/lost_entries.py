"""Reads lost entries from bundles or saved pages, and puts them back in their places, byte for byte."""

import json
from collections.abc import Iterator
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import IO, Any

from django.db import connection

from infraledger.audit.bundle import CHECKPOINT, KEYS
from infraledger.audit.log import RawEntry, read_envelope_at
from infraledger.audit.temporary_storage import ScratchFile
from infraledger.audit.verify.archive import BundleArchive, BundleFileError, read_entries, verify_envelopes
from infraledger.audit.verify.receipts import SavedCheckpoint
from infraledger.audit.verify.results import UnverifiableInputError, VerificationResult
from infraledger.audit.verify.trusted_keys import TrustedKeys, read_handovers
from infraledger.protocol import VerificationError
from infraledger.protocol.envelopes import Envelope
from infraledger.protocol.tree import Frontier, leaf_hash
from infraledger.records.entries import Entry
from infraledger.records.fields import Record
from ledger.accounts.errors import InvalidRequestError
from ledger.log.clock import ClockSample
from ledger.log.entries import PAGE_ENTRIES, StoredEntry, entries_from
from ledger.log.head import Head, current_frontier, write_entries
from ledger.log.models import LogBody
from ledger.projections.entry_index import as_parameters
from ledger.recovery.signed_checkpoints import SignedCheckpoint, verify_checkpoint

_MAX_NOTE_BYTES = 1 << 20

_BATCH_BYTES = 8 * 1024 * 1024


class SavedEntries:
    """The entries from `start` on, spooled to disk. Trust none until it is verified against a signed checkpoint."""

    def __init__(self, start: int, scratch: IO[bytes]) -> None:
        self.start, self._spool = start, ScratchFile(scratch)
        self._places: dict[int, int] = {}
        self.checkpoints: list[SignedCheckpoint] = []
        self.known_size = 0  # the log had at least this many entries

    @property
    def end(self) -> int:
        """The first index from `start` that is missing."""
        return next(index for index in count(self.start) if index not in self._places)

    def __getitem__(self, index: int) -> RawEntry:
        return RawEntry(*self._spool[self._places[index]])

    def read(self, path: Path, keys: TrustedKeys) -> None:
        with path.open("rb") as file:
            is_zip = file.read(2) == b"PK"
            file.seek(0)
            try:
                self._read_bundle(str(path), file, keys) if is_zip else self._read_pages(file)
            except BundleFileError as error:
                raise InvalidRequestError(f"{path}, {error.name}: {error}") from None
            except (VerificationError, UnverifiableInputError) as error:
                raise InvalidRequestError(f"{path}: {error}") from None

    def _read_bundle(self, name: str, file: IO[bytes], keys: TrustedKeys) -> None:
        outcome = VerificationResult()
        archive = BundleArchive(file, outcome)
        note, changes = (
            archive.read(member, _MAX_NOTE_BYTES).decode(errors="replace") for member in (CHECKPOINT, KEYS)
        )
        signed = verify_checkpoint(SavedCheckpoint(name, note), keys, read_handovers(changes))
        verify_envelopes(archive, signed.checkpoint, (), lambda _: None)
        for index, raw in enumerate(read_entries(archive, signed.size, outcome)):
            self._add(index, raw)
        if outcome.failures:
            raise VerificationError(str(outcome.failures[0]))
        self.checkpoints.append(signed)
        self.known_size = max(self.known_size, signed.size + 1)  # its own export's entry came after its checkpoint

    def _read_pages(self, file: IO[bytes]) -> None:
        try:
            entries = [_raw(entry) for page in _documents(file.read()) for entry in page["entries"]]
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
            entries = []
        if not entries:
            raise VerificationError("This is neither an evidence bundle nor entries saved from /api/v1/log/entries.")
        for raw in entries:
            index = Envelope.read(raw.envelope).index
            envelope = read_envelope_at(index, raw.envelope)
            if raw.body:
                envelope.verify_body(raw.salt, raw.body)
            self._add(index, raw)
            self.known_size = max(self.known_size, index + 1)

    def _add(self, index: int, raw: RawEntry) -> None:
        earlier = self[index] if index in self._places else None
        if earlier and earlier.envelope != raw.envelope:
            raise VerificationError(f"Its entry {index} is not the one that another file has.")
        if index >= self.start and not (earlier and earlier.body):
            self._places[index] = self._spool.add(tuple(raw))


def _documents(data: bytes) -> Iterator[Any]:
    """Reads concatenated JSON documents, as `curl >> FILE` writes them."""
    text, at, decoder = data.decode(json.detect_encoding(data)).strip(), 0, json.JSONDecoder()
    while at < len(text):
        document, at = decoder.raw_decode(text, text.index("{", at))
        yield document


def _raw(entry: Any) -> RawEntry:
    envelope, body = (text.encode("latin-1") for text in (entry["envelope"], entry["body"] or ""))
    return RawEntry(envelope, bytes.fromhex(entry["salt"] or ""), body)


def restore_entries(saved: SavedEntries, end: int) -> None:
    """Call under the head's lock, and check the log before committing."""
    frontier, size = current_frontier(), 0
    batch: list[StoredEntry] = []
    for index in range(saved.start, end):
        raw = saved[index]
        envelope = Envelope.read(raw.envelope)
        frontier, completed = frontier.extended(leaf_hash(raw.envelope))
        batch.append(StoredEntry(index, raw.envelope, b"".join(completed), raw.salt, raw.body))
        size += len(raw.body)
        redacts = envelope.kind == "redaction" and bool(raw.body) and json.loads(raw.body)["record"].get("replacements")
        if redacts or len(batch) == PAGE_ENTRIES or size > _BATCH_BYTES or index == end - 1:
            _store(batch, frontier, envelope.received_at)
            batch, size = [], 0
        if redacts:  # PostgreSQL allows it only while the redaction is the last entry
            connection.cursor().execute("SELECT log_redact()")


def require_bodies(start: int) -> None:
    if (first := LogBody.objects.filter(index__gte=start, body=b"").order_by("index").first()) is not None:
        raise InvalidRequestError(
            f"No file has the body of entry {first.index}. A bundle has only those that its period and scope need, "
            "so give one of the whole log. Nothing was changed."
        )


def entries_since(start: int) -> Iterator[Entry[Record]]:
    while page := entries_from(start):
        yield from (stored.read() for stored in page)
        start += len(page)


def _store(batch: list[StoredEntry], frontier: Frontier, received_at: datetime) -> None:
    write_entries(Head(frontier, ClockSample(received_at, None)), batch, as_parameters([]))  # a rebuild indexes them
