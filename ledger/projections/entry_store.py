"""The entry store through which the engine reads the log from the database."""

import sys
from bisect import insort
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import Any, NamedTuple

from django.db import connection

from infraledger.engine.cases import prefetch_keys
from infraledger.engine.entry_store import ALL_TIME, MAX_TIME, MIN_TIME, Position, Window
from infraledger.engine.index_keys import IndexKey, attachment_keys, index_keys_of, keys_for_run_plan, subject_key
from infraledger.engine.merged_runs import MergedRun, gate_keys, load_run
from infraledger.records.entries import Entry, of_kind
from infraledger.records.fields import Record
from infraledger.records.runs import Run
from ledger.db.bulk import fetch
from ledger.db.columns import array_literal, hash64
from ledger.log.entries import StoredEntry, entries_at

# Nearly all reads are of recent entries, so each key's newest positions (its tail) are fetched once and cached.
_TAIL_LENGTH = 24
# A read further back also fetches this many later positions, since a replay of the log will want those next.
_READ_AHEAD = 64
_MAX_SPANS = 4  # cached for each key
_LARGE_BODY_BYTES = 1 << 17
_MAX_CACHED_KEYS = 60_000

_FIRST, _LAST = (MIN_TIME, 0), (MAX_TIME, sys.maxsize)

# Each limit is a subquery, so that PostgreSQL plans to stop early. Given a number, it may read and sort all of a key's
# rows, since most keys have fewer. For a busy target, every run would then cost as much as its whole history.
_TAILS = f"""
    SELECT wanted, at, index FROM unnest(%s::bigint[]) AS wanted, LATERAL (
        SELECT at, index FROM ledger_entryindex WHERE key = wanted AND index < %s::bigint
        ORDER BY at DESC, index DESC LIMIT (SELECT {_TAIL_LENGTH})
    ) AS tail
"""
_OF_KEY = "SELECT at, index FROM ledger_entryindex WHERE key = %(key)s AND index < %(size)s"
_AROUND = f"""
    ({_OF_KEY} AND (at, index) < (%(at)s, %(index)s) ORDER BY at DESC, index DESC LIMIT (SELECT %(before)s))
    UNION ALL
    ({_OF_KEY} AND (at, index) >= (%(at)s, %(index)s) ORDER BY at, index LIMIT (SELECT %(after)s))
"""
_BETWEEN = f"{_OF_KEY} AND at >= %(since)s AND (at, index) < (%(at)s, %(index)s)"


# The hash of a key, the entry's time under it, and the entry's index.
IndexRow = tuple[int, datetime, int]


class _Span(NamedTuple):
    """All of a key's positions from `start` up to but not including `end`."""

    start: Position
    end: Position
    positions: list[Position]

    def select(self, window: Window) -> Sequence[Position] | None:
        """None if the result could include a position outside the span."""
        chosen = window.select(self.positions) if self.positions and window is not ALL_TIME else self.positions
        has_start, has_end = self.start <= (window.since, 0), (window.until, window.until_index) <= self.end
        if has_start and has_end:
            return chosen
        return chosen if len(chosen) == window.limit and (has_start if window.keep_oldest else has_end) else None


class DatabaseEntryStore:
    """Caches every key and entry that it reads. One thread may use it at a time.

    With a `size`, it shows exactly the log's first `size` entries, whatever is appended meanwhile.

    Keys are stored as hashes, but an entry is returned only under the keys that it really has, so a collision cannot
    pass one target's evidence to another.
    """

    def __init__(self, size: int = sys.maxsize) -> None:
        self.size = size
        self._keys_read: set[IndexKey] | None = None
        self.run_cache: dict[str, Any] | None = {}
        self._entries: dict[int, Entry[Record]] = {}
        self._keys: dict[int, dict[IndexKey, datetime]] = {}
        self._evicted: dict[int, tuple[Entry[Record], dict[IndexKey, datetime], int]] = {}
        self._weights: dict[int, int] = {}  # the bytes of each entry that was read from storage
        self._spans: dict[IndexKey, list[_Span]] = {}  # the first is the key's tail
        self._by_hash: dict[int, IndexKey] = {}
        self._results: dict[IndexKey, Sequence[Entry[Record]]] = {}  # of reads with no window, the commonest kind
        self._prefetch_next: set[IndexKey] = set()
        self._bytes = 0

    def find(self, *keys: IndexKey, window: Window = ALL_TIME) -> Sequence[Entry[Record]]:
        if self._keys_read is not None:
            self._keys_read.update(keys)
        if window is not ALL_TIME or len(keys) != 1:
            return self._find(keys, window)
        if (found := self._results.get(keys[0])) is None:
            found = self._results[keys[0]] = self._find(keys, window)
        return found

    def _find(self, keys: Sequence[IndexKey], window: Window) -> Sequence[Entry[Record]]:
        if len(keys) > 1:
            self.prefetch(keys)
        found = [(index, key) for key in keys for _, index in self._positions(key, window)]
        if not found:
            return ()
        entries, keys_by_index = self._entries, self._keys
        if unread := {index for index, _ in found if index not in entries}:
            self.load(unread)
        indexes = {index for index, key in found if key in keys_by_index.get(index, ())}
        return tuple(map(entries.__getitem__, sorted(indexes)))

    def positions(self, key: IndexKey, window: Window) -> Sequence[Position]:
        if self._keys_read is not None:
            self._keys_read.add(key)
        return self._positions(key, window)

    def _positions(self, key: IndexKey, window: Window) -> Sequence[Position]:
        if (spans := self._spans.get(key)) is None:
            self.prefetch([key])
            spans = self._spans[key]
        start, _, tail = spans[0]
        if start is _FIRST:  # the tail is all that the key has
            return window.select(tail) if tail else ()
        for span in spans:
            if (chosen := span.select(window)) is not None:
                return chosen
        spans.insert(1, self._fetch_span(key, window))
        del spans[_MAX_SPANS:]
        return window.select(spans[1].positions)

    @contextmanager
    def recording_keys(self) -> Iterator[set[IndexKey]]:
        """Yields a set that gets every key that is looked up in the block."""
        outer, keys = self._keys_read, set[IndexKey]()
        self._keys_read = keys
        try:
            yield keys
        finally:
            self._keys_read = outer
            if outer is not None:
                outer |= keys

    def prefetch(self, keys: Iterable[IndexKey]) -> None:
        if not (missing := {key for key in keys if key not in self._spans}):
            return
        wanted = {hash64(*key): key for key in missing | self._prefetch_next if key not in self._spans}
        tails: dict[int, list[Position]] = {number: [] for number in wanted}
        for number, at, index in fetch(_TAILS, array_literal(wanted), self.size):
            tails[number].append((at, index))
        for number, tail in tails.items():
            tail.sort()
            self._spans[wanted[number]] = [_Span(tail[0] if len(tail) == _TAIL_LENGTH else _FIRST, _LAST, tail)]
        self._by_hash.update(wanted)
        self._prefetch_next.clear()

    def prefetch_later(self, keys: Iterable[IndexKey]) -> None:
        """Adds these keys to the next query, whatever it is for."""
        self._prefetch_next.update(key for key in keys if key not in self._spans)

    def _fetch_span(self, key: IndexKey, window: Window) -> _Span:
        start, end = (window.since, 0), (window.until, window.until_index)
        anchor = start if window.limit and window.keep_oldest else end
        parameters: dict[str, Any] = {"key": hash64(*key), "size": self.size, "at": anchor[0], "index": anchor[1]}
        with connection.cursor() as cursor:
            if window.limit is None:
                cursor.execute(_BETWEEN, parameters | {"since": window.since})
                return _Span(start, end, sorted(cursor.fetchall()))
            before, after = window.limit + _TAIL_LENGTH, window.limit + _READ_AHEAD
            cursor.execute(_AROUND, parameters | {"before": before, "after": after})
            found: list[Position] = sorted(cursor.fetchall())
        earlier = sum(position < anchor for position in found)
        return _Span(
            found[0] if earlier == before else _FIRST, found[-1] if len(found) - earlier == after else _LAST, found
        )

    def load(self, indexes: Iterable[int]) -> None:
        """Caches these entries. Those that are not cached yet are fetched in one query."""
        unread = []
        for index in indexes:
            if evicted := self._evicted.pop(index, None):
                self.add(*evicted)
            elif index not in self._entries:
                unread.append(index)
        read = of_kind(Run, self.read(entries_at(unread)))
        self.prefetch_later(key for run in read for key in attachment_keys(keys_for_run_plan(run.record)))

    def read(self, stored: Sequence[StoredEntry]) -> list[Entry[Record]]:
        """Parses those of the entries that are not cached, and caches them."""
        for entry in stored:
            if evicted := self._evicted.pop(entry.index, None):
                self.add(*evicted)
            elif entry.index not in self._entries:
                parsed = entry.read()
                self.add(parsed, index_keys_of(parsed), weight_of(entry.body))
        return [self._entries[entry.index] for entry in stored]

    def cache(self, entries: Iterable[Entry[Record]]) -> None:
        for entry in entries:
            self.add(entry, index_keys_of(entry), 0)

    def add(self, entry: Entry[Record], keys: dict[IndexKey, datetime], weight: int) -> None:
        index = entry.index
        self._entries[index], self._keys[index], self._weights[index] = entry, keys, weight
        self._bytes += weight

    def cached(self, index: int) -> Entry[Record] | None:
        return self._entries.get(index)

    def keys_of(self, entry: Entry[Record]) -> dict[IndexKey, datetime]:
        return self._keys[entry.index]

    def extend(self, size: int, rows: Iterable[IndexRow]) -> set[IndexKey]:
        """Takes the index rows of the entries up to the new size. Returns the cached keys that got an entry."""
        changed = set()
        for number, at, index in rows:
            if key := self._by_hash.get(number):
                changed.add(key)
                for span in self._spans[key]:
                    if span.start <= (at, index) < span.end:
                        insort(span.positions, (at, index))
        for key in changed:
            self._results.pop(key, None)
            if self.run_cache and key == subject_key(key[-1]):
                self.run_cache.pop(key[-1], None)
        self.size = size
        return changed

    def has_entry(self, key: IndexKey, below: int) -> bool:
        """Whether one of the key's newest entries is below that index. Call `prefetch` first."""
        return any(index < below for _, index in self._spans[key][0].positions)

    def trim(self, max_bytes: int) -> None:
        """A long-lived user calls this between pieces of work. A parsed entry takes about six times its body's bytes.

        Once half of `max_bytes` is used, the entries are set aside, and those that are not read again before the next
        time are dropped.
        """
        has_many_keys = len(self._spans) > _MAX_CACHED_KEYS
        if has_many_keys or self._bytes > max_bytes // 2:
            self.run_cache, self._results = {}, {}
        if has_many_keys:
            self._spans, self._by_hash = {}, {}
        if self._bytes > max_bytes // 2:
            kept = self._entries if self._bytes <= max_bytes else {}
            self._evicted = {index: (entry, self._keys[index], self._weights[index]) for index, entry in kept.items()}
            self._entries, self._keys, self._weights, self._bytes = {}, {}, {}, 0

    def prefetch_for_runs(self, runs: Iterable[tuple[str, Run]]) -> None:
        """Fetches in one query the keys that assessing these runs will read. Each comes with its id."""
        self.prefetch(
            key for run_id, run in runs for key in (subject_key(run_id), *gate_keys(run), *prefetch_keys(run, run_id))
        )

    def runs(self, ids: Iterable[str]) -> list[MergedRun]:
        """Loads these runs, and prefetches the keys that assessing them will read."""
        ids = list(ids)
        entries = of_kind(Run, self.find(*map(subject_key, ids)))
        self.prefetch_for_runs((entry.subject, entry.record) for entry in entries)
        return [run for run_id in ids if (run := load_run(self, run_id))]


def weight_of(body: bytes) -> int:
    """A large body's objects count too: parsed, one made of tiny objects takes forty times its size."""
    return len(body) + (10 * body.count(b"{") if len(body) >= _LARGE_BODY_BYTES else 0)
