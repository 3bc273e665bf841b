"""Keeps entry stores between uses, since one append or batch mostly reads the same entries as the last."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from infraledger.engine.index_keys import IndexKey
from infraledger.protocol.tree import HASH_BYTES, Frontier
from ledger.accounts.errors import NotReadyError
from ledger.db.bulk import fetch
from ledger.log.checkpoint_signer import NAMES_A_KEY, RecentEntries
from ledger.log.masks import Masks
from ledger.projections import registry
from ledger.projections.entry_store import DatabaseEntryStore, IndexRow

# Reading the index rows of more entries than this would cost more than starting again, unless a decision would be lost.
_MAX_ENTRIES_BEHIND, _MAX_ENTRIES_FAR_BEHIND = 2000, 20_000
_MAX_RECENT_ENTRIES = 100
_RECENT_SECONDS = 0.05

_LAST_HASH = f"(SELECT substring(hashes FROM length(hashes) - {HASH_BYTES - 1}) FROM log_entry WHERE index = {{}} - 1)"
_CHANGES = f"""
    SELECT size, {_LAST_HASH.format("old")}, {_LAST_HASH.format("size")}, rewrites, index_version, recent.*, added.*
    FROM (SELECT %s::bigint AS old, coalesce(%s::bigint, size) AS size FROM log_head LIMIT 1) AS head
    LEFT JOIN (SELECT rewrites, index_version FROM ledger_projectionversion LIMIT 1) AS state ON true,
    LATERAL (
        SELECT array_agg(hashes ORDER BY index), bool_or({NAMES_A_KEY}) FROM log_entry
        WHERE index >= old AND index < size AND size - old <= {_MAX_RECENT_ENTRIES}
    ) AS recent,
    LATERAL (
        SELECT array_agg(key), array_agg(at), array_agg(index) FROM ledger_entryindex
        WHERE index >= old AND index < size AND old > 0 AND size - old <= %s::integer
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
        self.last_advance: RecentEntries | None = None
        self._identity: tuple[bytes | None, int | None] = (b"", None)  # the last entry's hash, and the rewrites so far
        self._frontier = Frontier()  # after this process's last append
        self._advanced_at = -math.inf

    @property
    def masks(self) -> Masks:
        if self._masks is None:
            self._masks = Masks.in_force()
        return self._masks

    def advance(self, size: int | None = None, *, far: bool = False) -> set[IndexKey] | None:
        """By default, to the whole log. Returns the cached keys that have new entries, or None if all was dropped."""
        old, limit = self.store.size, _MAX_ENTRIES_FAR_BEHIND if far else _MAX_ENTRIES_BEHIND
        [(size, old_hash, new_hash, rewrites, version, hashes, names_a_key, *rows)] = fetch(_CHANGES, old, size, limit)
        if version not in (None, registry.INDEX_VERSION):
            raise NotReadyError("Another version has indexed the log. Upgrade this server, or restart it.")
        is_valid = (size == old or 0 < old < size <= old + limit) and (old_hash, rewrites) == self._identity
        self._identity, self._advanced_at, hashes = (new_hash, rewrites), time.monotonic(), hashes or []
        is_known = is_valid and self._frontier.size == old and len(hashes) == size - old
        self.last_advance = RecentEntries(self._frontier, hashes, bool(names_a_key)) if is_known else None
        if is_valid:
            return self.store.extend(size, zip(*rows, strict=True) if rows[0] else ())
        self.store, self._masks, self._frontier = DatabaseEntryStore(size), None, Frontier()
        return None

    def advance_unless_recent(self, *, far: bool = False) -> set[IndexKey] | None:
        """For a caller that will confirm what it read under the lock. On a busy server it saves a query."""
        return set() if time.monotonic() - self._advanced_at < _RECENT_SECONDS else self.advance(far=far)

    def add_appended(self, frontier: Frontier, rows: list[IndexRow]) -> None:
        """For entries that this process has just written, which saves reading their rows back."""
        self.store.extend(frontier.size, rows)
        self._identity = frontier.hashes[-1] if frontier.size else None, self._identity[1]
        self._frontier = frontier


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
