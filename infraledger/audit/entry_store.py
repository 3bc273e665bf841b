"""The engine's view of a pinned log, a stack at a time."""

from __future__ import annotations

import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime
from typing import Any

from infraledger.audit.log import PinnedLog
from infraledger.audit.temporary_storage import KeyIndex
from infraledger.engine.cases import build_case
from infraledger.engine.entry_store import ALL_TIME, MICROSECOND, MIN_TIME, Position, Window
from infraledger.engine.index_keys import IndexKey, index_keys_of
from infraledger.engine.merged_runs import load_run
from infraledger.query.matcher import RollbacksAndCauses
from infraledger.records.entries import Entry
from infraledger.records.fields import Record
from infraledger.records.incidents import IncidentChange, IncidentEvent
from infraledger.records.notes import CorrectableField, Note
from infraledger.records.runs import Phase, Run
from infraledger.reports.incidents import load_incident
from infraledger.reports.notes import notes_of, rolled_back_run_id

_CACHED_BYTES = 4 * 1024 * 1024  # of JSON, in each generation. As records, it takes about five times that
_ENTRY_OVERHEAD_BYTES = 400

LookupListener = Callable[[IndexKey, Window], None]


class EntryCache:
    """The entries that were read in the current generation and in the previous one."""

    def __init__(self, log: PinnedLog) -> None:
        self.generation = 0
        self._log, self._size = log, 0
        self._current: dict[int, tuple[Entry[Record], int]] = {}
        self._previous: dict[int, tuple[Entry[Record], int]] = {}

    def __getitem__(self, index: int) -> Entry[Record]:
        if (found := self._current.get(index)) is None:
            found = self._previous.pop(index) if index in self._previous else self._log.entry_and_size(index)
            self._current[index] = found
            self._size += found[1] + _ENTRY_OVERHEAD_BYTES
        return found[0]

    def evict_if_full(self) -> None:
        """Call only between runs, so that one run's entries stay cached however large they are."""
        if self._size > _CACHED_BYTES:
            self._previous, self._current, self._size, self.generation = self._current, {}, 0, self.generation + 1

    def read_all(self, indexes: Iterable[int]) -> Iterator[Entry[Record]]:
        for index in indexes:
            self.evict_if_full()
            yield self[index]


class ScratchEntryStore:
    """An EntryStore of the entries at `indexes` and those of `shared`. `on_entry` is called as each is indexed."""

    def __init__(
        self,
        database: sqlite3.Connection,
        cache: EntryCache,
        indexes: Iterable[int],
        on_entry: Callable[[Entry[Record]], None],
        shared: ScratchEntryStore | None = None,
    ) -> None:
        rows = _index_rows(cache.read_all(indexes), on_entry)
        self._index: KeyIndex = KeyIndex(database, rows, shared._index if shared else None)
        self._cache, self._generation = cache, cache.generation
        self._found: dict[tuple[tuple[IndexKey, ...], Window], list[int]] = {}
        self.run_cache: dict[str, Any] | None = {}
        self.on_lookup: LookupListener | None = None

    def find(self, *keys: IndexKey, window: Window = ALL_TIME) -> Sequence[Entry[Record]]:
        if self._generation != self._cache.generation:  # otherwise these would grow with the log
            self._generation, self._found, self.run_cache = self._cache.generation, {}, {}
        if (indexes := self._found.get((keys, window))) is None:
            indexes = sorted({index for key in keys for _, index in self._look_up(key, window)})
            self._found[keys, window] = indexes
        return [self._cache[index] for index in indexes]

    def positions(self, key: IndexKey, window: Window) -> Sequence[Position]:
        return [(MIN_TIME + time * MICROSECOND, index) for time, index in sorted(self._look_up(key, window))]

    def _look_up(self, key: IndexKey, window: Window) -> list[tuple[int, int]]:
        if self.on_lookup:
            self.on_lookup(key, window)
        return self._index.find(key, window)


def _index_rows(
    entries: Iterable[Entry[Record]], on_entry: Callable[[Entry[Record]], None]
) -> Iterator[tuple[IndexKey, datetime, int]]:
    for entry in entries:
        yield from ((key, time, entry.index) for key, time in index_keys_of(entry).items())
        on_entry(entry)


def find_rollbacks_and_causes(
    database: sqlite3.Connection, cache: EntryCache, stacks: Iterable[Iterable[int]], shared: ScratchEntryStore
) -> RollbacksAndCauses:
    """`stacks` gives the indexes of the shared entries first, and then of each stack's."""
    rolled_back: set[str] = set()
    causes: set[str] = set()
    suspects: set[str] = set()  # kept from stack to stack, since a shared note may be about any stack's run

    def note(entry: Entry[Record]) -> None:
        if _may_name_a_run(entry.record):
            suspects.add(entry.subject)

    for at, indexes in enumerate(stacks):
        store = ScratchEntryStore(database, cache, indexes, note, shared if at else None)
        for subject in list(suspects):
            cache.evict_if_full()
            run, incident = load_run(store, subject), load_incident(store, subject)
            if run and (run.succeeded_as(Phase.APPLY) or run.succeeded_as(Phase.STATE)):
                rolled_back.update(filter(None, [rolled_back_run_id(build_case(store, run), notes_of(store, subject))]))
            if incident:
                causes.update(
                    run for run, by in incident.links.items() if by.record.event is IncidentEvent.CAUSE_MARKED
                )
            if run or incident:
                suspects.remove(subject)
    return RollbacksAndCauses(rolled_back, causes)


def _may_name_a_run(record: Record) -> bool:
    if isinstance(record, Note):
        return record.corrects is CorrectableField.ROLLBACK_OF
    if isinstance(record, Run):  # only the forge's entries may show that an apply is a revert
        return bool(record.rollback_of) or record.phase is Phase.APPLY
    return isinstance(record, IncidentChange)
