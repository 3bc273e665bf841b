"""The log as an export reads it: every envelope, and then only the bodies and index keys that it asks for."""

from collections.abc import Iterable, Iterator, Sequence

from infraledger.audit.log import RawEntry
from infraledger.engine.entry_store import Position, Window
from infraledger.engine.index_keys import IndexKey
from ledger.log.entries import PAGE_ENTRIES, entries_among
from ledger.log.errors import LogCorruptError
from ledger.log.models import LogEntry
from ledger.projections.entry_store import DatabaseEntryStore

_PAGE_ENVELOPES = 10_000
_PAGE_BYTES = 8 * 1024 * 1024


class DatabaseLog:
    def __init__(self, size: int) -> None:
        self._size, self._index = size, DatabaseEntryStore(size)

    def envelopes(self) -> Iterator[RawEntry]:
        for start in range(0, self._size, _PAGE_ENVELOPES):
            indexes = range(start, min(start + _PAGE_ENVELOPES, self._size))
            page = dict(LogEntry.objects.filter(index__range=(start, indexes[-1])).values_list("index", "envelope"))
            for index in indexes:
                if index not in page:
                    raise LogCorruptError(index, "It is missing.")
                yield RawEntry(bytes(page[index]))

    def bodies(self, indexes: Sequence[int]) -> Iterator[tuple[int, bytes, bytes]]:
        """Replaced bodies are left out: the audit takes them from their redactions, if under the checkpoint."""
        done = 0
        while page := entries_among(indexes[done : done + PAGE_ENTRIES], _PAGE_BYTES):
            yield from ((entry.index, entry.salt, entry.body) for entry in page if entry.redacted_by is None)
            done += len(page)

    def prefetch(self, keys: Iterable[IndexKey]) -> None:
        self._index = DatabaseEntryStore(self._size)  # otherwise its cache would grow with the period
        self._index.prefetch(keys)

    def positions(self, key: IndexKey, window: Window) -> Sequence[Position]:
        return self._index.positions(key, window)
