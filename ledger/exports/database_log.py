"""The log as an export reads it: every envelope, and then only the bodies and index keys that it asks for."""

from collections.abc import Iterable, Iterator, Sequence

from django.db import connection

from infraledger.audit.log import RawEntry
from infraledger.engine.entry_store import Position, Window
from infraledger.engine.index_keys import IndexKey
from ledger.db.columns import array_literal
from ledger.log.entries import PAGE_ENTRIES, entries_at
from ledger.log.errors import LogCorruptError
from ledger.log.models import LogEntry
from ledger.projections.entry_store import DatabaseEntryStore

_PAGE_ENVELOPES = 10_000
_PAGE_BYTES = 8 * 1024 * 1024
_PAGES_BY_SIZE = f"""
    SELECT array_agg(index) FROM (
        SELECT index, sum(octet_length(body)) OVER (ORDER BY index) / {_PAGE_BYTES} AS page
        FROM log_body WHERE index = ANY(%s::bigint[])
    ) AS sized GROUP BY page ORDER BY page
"""


class DatabaseLog:
    def __init__(self, size: int) -> None:
        self._size, self._index = size, DatabaseEntryStore()

    def envelopes(self) -> Iterator[RawEntry]:
        for start in range(0, self._size, _PAGE_ENVELOPES):
            indexes = range(start, min(start + _PAGE_ENVELOPES, self._size))
            page = dict(LogEntry.objects.filter(index__range=(start, indexes[-1])).values_list("index", "envelope"))
            for index in indexes:
                if index not in page:
                    raise LogCorruptError(index, "It is missing.")
                yield RawEntry(page[index])

    def bodies(self, indexes: Sequence[int]) -> Iterator[tuple[int, bytes, bytes]]:
        """Replaced bodies are left out: the audit takes them from their redactions, if under the checkpoint."""
        for start in range(0, len(indexes), PAGE_ENTRIES):
            with connection.cursor() as cursor:
                cursor.execute(_PAGES_BY_SIZE, [array_literal(indexes[start : start + PAGE_ENTRIES])])
                pages = cursor.fetchall()
            for (page,) in pages:
                for entry in sorted(entries_at(page), key=lambda entry: entry.index):
                    if entry.redacted_by is None:
                        yield entry.index, bytes(entry.salt), bytes(entry.body)

    def prefetch(self, keys: Iterable[IndexKey]) -> None:
        self._index = DatabaseEntryStore()  # otherwise its cache would grow with the period
        self._index.prefetch(keys)

    def positions(self, key: IndexKey, window: Window) -> Sequence[Position]:
        return self._index.positions(key, window)
