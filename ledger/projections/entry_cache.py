"""Keeps entry stores between uses, since one append or batch mostly reads the same entries as the last."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from django.db import connection

from infraledger.engine.index_keys import IndexKey
from infraledger.protocol.tree import HASH_BYTES, Frontier
from ledger.accounts.errors import NotReadyError
from ledger.log.masks import Masks
from ledger.projections import registry
from ledger.projections.entry_store import DatabaseEntryStore, IndexRow

# Reading the index rows of more entries than this would cost more than starting again.
_MAX_ENTRIES_BEHIND = 2000

_LAST_HASH = f"(SELECT substring(hashes FROM length(hashes) - {HASH_BYTES - 1}) FROM log_entry WHERE index = {{}} - 1)"
_CHANGES = f"""
    SELECT size, {_LAST_HASH.format("%(old)s")}, {_LAST_HASH.format("size")},
        (SELECT ARRAY[rewrites, index_version] FROM ledger_projectionversion), added.*
    FROM (SELECT coalesce(%(new)s::bigint, size) AS size FROM log_head LIMIT 1) AS head, LATERAL (
        SELECT array_agg(key), array_agg(at), array_agg(index) FROM ledger_entryindex
        WHERE index >= %(old)s AND index < size AND %(old)s > 0 AND size - %(old)s <= {_MAX_ENTRIES_BEHIND}
    ) AS added
"""


class CachedLog:
    """An entry store and the masks in force, which can be brought up to a later size of the log.

    What they hold is kept only if the stored tree still has the hash of their last entry, and nothing was rewritten.
    So a failed commit, a promoted replica, a restored backup or a redaction cannot leave stale entries in them.
    """

    def __init__(self) -> None:
        self.store = DatabaseEntryStore(0)
        self._masks: Masks | None = None
        self._last_hash: bytes | None = None
        self._rewrites: int | None = None

    @property
    def masks(self) -> Masks:
        if self._masks is None:
            self._masks = Masks.in_force()
        return self._masks

    def advance(self, size: int | None = None) -> set[IndexKey] | None:
        """By default, to the whole log. Returns the cached keys that have new entries, or None if all was dropped."""
        old = self.store.size
        with connection.cursor() as cursor:
            cursor.execute(_CHANGES, {"old": old, "new": size})
            size, old_hash, new_hash, state, *columns = cursor.fetchone()
        rewrites, index_version = state or (0, registry.INDEX_VERSION)
        if index_version != registry.INDEX_VERSION:
            raise NotReadyError("Another version has indexed the log. Upgrade this server, or restart it.")
        is_near = old > 0 and 0 <= size - old <= _MAX_ENTRIES_BEHIND
        is_valid = is_near and (old_hash, rewrites) == (self._last_hash, self._rewrites)
        self._last_hash, self._rewrites = new_hash, rewrites
        if is_valid:
            rows: Any = zip(*columns, strict=True) if columns[0] else ()
            return self.store.extend(size, rows)
        self.store, self._masks = DatabaseEntryStore(size), None
        return None

    def add_appended(self, frontier: Frontier, rows: list[IndexRow]) -> None:
        """For entries that this process has just written, which saves reading their rows back."""
        self.store.extend(frontier.size, rows)
        self._last_hash = frontier.hashes[-1]


class CachePool:
    """Lends each CachedLog to one thread at a time, and keeps the most recently used."""

    def __init__(self, max_bytes: int, keep: int) -> None:
        self.max_bytes, self._keep = max_bytes, keep
        self._idle: list[CachedLog] = []

    @contextmanager
    def borrow(self) -> Iterator[CachedLog]:
        """Call `advance` before reading from it. After an error it is dropped."""
        cached = CachedLog()
        with suppress(IndexError):
            cached = self._idle.pop()
        yield cached
        cached.store.trim(self.max_bytes)
        self._idle.append(cached)
        del self._idle[: -self._keep]

    def clear(self) -> None:
        self._idle.clear()
