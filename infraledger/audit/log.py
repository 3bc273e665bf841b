"""The log up to one checkpoint, read once and stored in a scratch file."""

from __future__ import annotations

from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import chain, compress, count
from typing import NamedTuple, Protocol

from infraledger.audit.history_window import HistoryWindow
from infraledger.audit.needed_entries import NeededEntries, NeededEntrySelector
from infraledger.audit.progress import PROGRESS_EVERY, Progress
from infraledger.audit.temporary_storage import ScratchFile
from infraledger.protocol import VerificationError
from infraledger.protocol.checkpoints import Checkpoint
from infraledger.protocol.envelopes import Envelope
from infraledger.protocol.tree import TreeHasher
from infraledger.records.entries import Entry, Replacements, of_kind, read_entry
from infraledger.records.exports import ExportParameters
from infraledger.records.fields import Record
from infraledger.records.rules import Rules

_INDEXED_KINDS = ("rules", "redaction", "key", "restore")
CHECKSUM_BYTES = 4

BodySource = Callable[[Sequence[int]], Iterable[tuple[int, bytes, bytes]]]  # gives each entry's index, salt and body


class EntryBytes(Protocol):
    """A stored entry's bytes. A body that was redacted or left out of a bundle is empty or None."""

    @property
    def envelope(self) -> bytes: ...

    @property
    def salt(self) -> bytes | None: ...

    @property
    def body(self) -> bytes | None: ...


class RawEntry(NamedTuple):
    envelope: bytes
    salt: bytes = b""
    body: bytes = b""


class InvalidEntryError(VerificationError):
    def __init__(self, index: int, why: object) -> None:
        super().__init__(f"Entry {index}: {why}")
        self.index, self.reason = index, str(why)


class MissingBodyError(InvalidEntryError):
    def __init__(self, envelope: Envelope) -> None:
        why = "is missing. The period and scope need it, and no redaction under the checkpoint names it."
        super().__init__(envelope.index, f"The body of this {describe_entry(envelope)} {why}")


class PinnedLog:
    def __init__(self, file: ScratchFile, parameters: ExportParameters, checkpoint: str, *, windowed: bool) -> None:
        """With `windowed`, only the bodies near the period are needed, if the parameters allow that."""
        self.parameters, self.note, self.checkpoint = parameters, checkpoint, Checkpoint.read(checkpoint)
        self.selector = NeededEntrySelector(parameters)
        can_omit = (parameters.since or parameters.until) and not self.selector.needs_all_entries
        self.window = HistoryWindow(parameters) if windowed and can_omit and not parameters.whole_history else None
        self.checksums = bytearray()  # CHECKSUM_BYTES of each leaf hash
        self._file, self._places = file, array("I")  # where each entry is in the file
        self._has_body = bytearray()
        self._of_kind: defaultdict[str, list[int]] = defaultdict(list)

    def read(self, entries: Iterable[EntryBytes], progress: Progress) -> None:
        tree = TreeHasher()
        for index, stored in enumerate(entries):
            raw = (bytes(stored.envelope), bytes(stored.salt or b""), bytes(stored.body or b""))
            self.checksums += tree.add(raw[0])[:CHECKSUM_BYTES]
            self._add(read_envelope_at(index, raw[0]), raw)
            if index % PROGRESS_EVERY == 0:
                progress(index / max(index, self.checkpoint.size, 1))
        if not tree.size or (tree.size, tree.root) != self.checkpoint[1:]:
            raise VerificationError(f"The {tree.size:,} entries that were read are not the checkpoint's tree.")

    def fetch_bodies(self, source: BodySource, progress: Progress) -> None:
        """For a log that was read without bodies: adds those that are needed and not here yet."""
        self._fetch(source, sorted(chain(*self._of_kind.values())), lambda _: None)  # the selection reads these
        self._fetch(source, compress(count(), self.is_needed), progress)

    def extend_window(self, indexes: Iterable[int]) -> None:
        assert self.window
        self.window.extend(indexes)
        for cached in ("needed", "is_needed"):
            vars(self).pop(cached, None)

    @property
    def size_in_bytes(self) -> int:
        return self._file.size

    @cached_property
    def selected(self) -> NeededEntries:
        """The entries that could matter, however far from the period."""
        return self.selector.select([entry.record for entry in of_kind(Rules, self.entries_of("rules"))])

    @cached_property
    def is_selected(self) -> bytearray:
        return self.selected.mask(self.checkpoint.size)

    @cached_property
    def needed(self) -> NeededEntries:
        return self.selected.within(self.window.mask()) if self.window else self.selected

    @cached_property
    def is_needed(self) -> bytearray:
        return self.needed.mask(self.checkpoint.size)

    @property
    def omitted(self) -> int:
        """How many of the selected bodies the window leaves out."""
        return self.is_selected.count(1) - self.is_needed.count(1)

    @cached_property
    def replacements(self) -> Replacements:
        redactions = []
        for index in self._of_kind["redaction"]:
            raw = self.raw(index)
            envelope = Envelope.read(raw.envelope)
            with errors_at_entry(index):
                redactions.append((envelope, read_entry(envelope, raw.salt, raw.body) if raw.body else None))
        try:
            return Replacements(redactions)
        except VerificationError:
            if gone := [envelope for envelope, entry in redactions if entry is None]:
                raise MissingBodyError(gone[-1]) from None
            raise

    def missing_bodies(self) -> Iterator[MissingBodyError]:
        for index, (is_needed, has_body) in enumerate(zip(self.is_needed, self._has_body)):
            if is_needed and not has_body and index not in self.replacements:
                yield MissingBodyError(self.envelope(index))

    def raw(self, index: int) -> RawEntry:
        return RawEntry(*self._file[self._places[index]])

    def envelope(self, index: int) -> Envelope:
        return Envelope.read(self.raw(index).envelope)

    def entries_of(self, kind: str) -> list[Entry[Record]]:
        """Only for rules, redactions, key changes and restores, which are few."""
        return [self.entry_and_size(index)[0] for index in self._of_kind[kind]]

    def entry_and_size(self, index: int) -> tuple[Entry[Record], int]:
        """An entry, and the length of the body that it was read from."""
        raw, is_redacted = self.raw(index), index in self.replacements
        envelope = Envelope.read(raw.envelope)
        if not raw.body and not is_redacted:
            raise MissingBodyError(envelope)
        with errors_at_entry(index):
            if is_redacted:
                return self.replacements.entry(envelope), len(self.replacements.body(index)[1])
            return read_entry(envelope, raw.salt, raw.body), len(raw.body)

    def _fetch(self, source: BodySource, indexes: Iterable[int], progress: Progress) -> None:
        lacking = [index for index in indexes if not self._has_body[index]]
        for done, (index, salt, body) in enumerate(source(lacking)):
            self._places[index] = self._file.add((self.raw(index).envelope, salt, body))
            self._has_body[index] = bool(body)
            if done % PROGRESS_EVERY == 0:
                progress(done / len(lacking))

    def _add(self, envelope: Envelope, raw: tuple[bytes, bytes, bytes]) -> None:
        self.selector.add(envelope)
        if self.window:
            self.window.add(envelope)
        self._places.append(self._file.add(raw))
        self._has_body.append(bool(raw[2]))
        if envelope.kind in _INDEXED_KINDS:
            self._of_kind[envelope.kind].append(envelope.index)


def read_envelope_at(index: int, data: bytes) -> Envelope:
    with errors_at_entry(index):
        envelope = Envelope.read(data)
        texts = (envelope.stack, envelope.environment, envelope.phase, envelope.subject, envelope.source)
        has_texts = isinstance(envelope.kind, str) and all(text is None or isinstance(text, str) for text in texts)
        if not (has_texts and envelope.received_at.tzinfo and envelope.occurred_at.tzinfo):
            raise VerificationError("The envelope is malformed.")
    if envelope.index != index or type(envelope.index) is not int:
        raise InvalidEntryError(index, f"The envelope of entry {envelope.index} stands in its place.")
    return envelope


def describe_entry(envelope: Envelope) -> str:
    where = f" of {envelope.stack} in {envelope.environment}" if envelope.stack and envelope.environment else ""
    return f"{envelope.kind} entry{where}"


@contextmanager
def errors_at_entry(index: int) -> Iterator[None]:
    try:
        yield
    except VerificationError as error:
        raise InvalidEntryError(index, error) from None
