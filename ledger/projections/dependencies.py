"""Records what each assessment read, and finds the assessments that an entry affects."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

from django.db import connection

from infraledger.engine.entry_store import ALL_TIME, MAX_TIME, MICROSECOND, Position, Window
from infraledger.engine.index_keys import (
    IndexKey,
    attachment_keys,
    either_phase_key,
    is_subject_key,
    plan_attached_to,
    plan_file_key,
    subject_key,
)
from infraledger.records.entries import Entry, of_kind
from infraledger.records.fields import Record
from infraledger.records.runs import Run
from ledger.db.bulk import TableRow
from ledger.db.columns import array_literal, hash64
from ledger.projections.entry_store import DatabaseEntryStore
from ledger.projections.models import AssessmentDependency

_POSITIONS = "unnest(%s::bigint[], %s::timestamptz[], %s::timestamptz[]) AS indexed (indexed_key, at, min_until)"
_MATCHES = "key = indexed_key AND until >= min_until AND since <= at"
# An invalidated dependency is deleted. The next assessment records it again if it still applies.
_INVALIDATE = f"DELETE FROM ledger_watch USING {_POSITIONS} WHERE {_MATCHES} RETURNING of, owner::text"
_READERS = f"SELECT DISTINCT of, owner::text FROM ledger_watch, {_POSITIONS} WHERE {_MATCHES}"

TimeSpan = tuple[datetime, datetime]


class Subject(NamedTuple):
    """Something that is assessed."""

    type_code: int  # of a registry.SubjectType
    id: str


class TrackingEntryStore:
    """An entry store that records the index keys and time spans that one subject's assessment reads."""

    def __init__(self, store: DatabaseEntryStore, subject: Subject, *, ignored: Iterable[IndexKey] = ()) -> None:
        """`ignored` are keys that need no dependency, because any entry under them has the subject assessed anyway."""
        self.untracked = store
        self.run_cache = store.run_cache
        self.subject = subject
        self._ignored = frozenset(ignored)
        self._entry_reads: defaultdict[Window, set[IndexKey]] = defaultdict(set)
        self._position_reads: list[tuple[IndexKey, Window]] = []

    def find(self, *keys: IndexKey, window: Window = ALL_TIME) -> Sequence[Entry[Record]]:
        if not window.untracked:
            self._entry_reads[window].update(keys)
        return self.untracked.find(*keys, window=window)

    def positions(self, key: IndexKey, window: Window) -> Sequence[Position]:
        if key not in self._entry_reads.get(window, ()):
            self._position_reads.append((key, window))
        return self.untracked.positions(key, window)

    def dependency_rows(self) -> list[TableRow]:
        type_code, owner = self.subject
        return [
            TableRow(
                AssessmentDependency,
                {"key": hash64(*key), "until": until, "since": since, "owner": owner, "of": type_code},
            )
            for key, (since, until) in _join_phases(self._spans())
        ]

    def _spans(self) -> Iterator[tuple[IndexKey, TimeSpan]]:
        """Leaves out the keys that finding a run implies, which are most of those read."""
        store, spans, found = self.untracked, defaultdict[IndexKey, list[TimeSpan]](list), set[Position]()
        by_subject = []
        for window, keys in self._entry_reads.items():
            for key in keys - self._ignored:
                if is_subject_key(key):
                    by_subject.append((key, window))
                else:
                    positions = store.positions(key, window)
                    found.update(positions)
                    spans[key].append(_span(window, positions))
        implied = {key for _, index in found for key in _implied_keys(store, index)}
        for key, window in (*by_subject, *self._position_reads):
            if key not in implied:
                spans[key].append(_span(window, store.positions(key, window) if window.limit else ()))
        return ((key, span) for key in spans if key not in implied for span in _merge_spans(spans[key]))


def invalidate(new_entries: Sequence[Entry[Record]], store: DatabaseEntryStore) -> set[Subject]:
    """Returns the subjects whose assessments would have read these entries, and deletes the matching dependencies."""
    return _matching_subjects(_INVALIDATE, with_their_runs(new_entries, store), store, new_entries[0].index)


def tracked_readers(stored_entries: Sequence[Entry[Record]], store: DatabaseEntryStore) -> set[Subject]:
    """The subjects with a dependency on any of these entries, which must be cached in `store`."""
    return _matching_subjects(_READERS, stored_entries, store, store.size)


def with_their_runs(entries: Sequence[Entry[Record]], store: DatabaseEntryStore) -> list[Entry[Record]]:
    """Adds the other entries of their runs, and the runs that made the plan files that they are attached to.

    So an assessment that finds a run needs no dependency on the run's later entries, nor on its plan's attachments.
    """
    keys = {subject_key(entry.subject) for entry in of_kind(Run, entries)}
    others = (entry for entry in entries if not isinstance(entry.record, Run))
    keys.update(plan for entry in others for key in store.keys_of(entry) if (plan := plan_attached_to(key)))
    return list({entry.index: entry for entry in (*entries, *of_kind(Run, store.find(*keys)))}.values())


def _implied_keys(store: DatabaseEntryStore, index: int) -> Sequence[IndexKey]:
    """The keys whose entries `with_their_runs` leads to this one."""
    entry = store.cached(index)
    if entry is None or not isinstance(run := entry.record, Run):
        return ()
    if run.plan_hash and (plan := plan_file_key(run, run.plan_hash)) in store.keys_of(entry):
        return subject_key(entry.subject), *attachment_keys([plan])
    return (subject_key(entry.subject),)


def _matching_subjects(
    sql: str, entries: Sequence[Entry[Record]], store: DatabaseEntryStore, first_new: int
) -> set[Subject]:
    """A span leaves out a new entry at its very end. A stored one counts there, since a limited read may end at it."""
    keys: list[int] = []
    times: list[str] = []
    min_untils: list[str] = []
    for entry in entries:
        indexed, margin = store.keys_of(entry), MICROSECOND * (entry.index >= first_new)
        texts = {at: (str(at), str(min(at, MAX_TIME - margin) + margin)) for at in set(indexed.values())}
        for key, at in indexed.items():
            for matched in filter(None, (key, either_phase_key(key))):
                keys.append(hash64(*matched))
                times.append(texts[at][0])
                min_untils.append(texts[at][1])
    with connection.cursor() as cursor:
        cursor.execute(sql, [array_literal(keys), array_literal(times), array_literal(min_untils)])
        return {Subject(*row) for row in cursor.fetchall()}


def _span(window: Window, found: Sequence[Position]) -> TimeSpan:
    """If the read reached its limit, the span ends at the last entry found: one beyond it would change nothing."""
    if len(found) != window.limit:
        return window.since, window.until
    return (window.since, found[-1][0]) if window.keep_oldest else (found[0][0], window.until)


def _join_phases(spans: Iterable[tuple[IndexKey, TimeSpan]]) -> Iterator[tuple[IndexKey, TimeSpan]]:
    """An apply mostly reads the plans and the applies of its code over the same span. One row does for both."""
    joined: dict[tuple[IndexKey, TimeSpan], IndexKey] = {}
    for key, span in spans:
        if either := either_phase_key(key):
            joined[either, span] = either if (either, span) in joined else key
        else:
            yield key, span
    yield from ((key, span) for (_, span), key in joined.items())


def _merge_spans(spans: Sequence[TimeSpan]) -> list[TimeSpan]:
    """Most keys are read twice, in adjacent spans: before a run's start, and at it."""
    merged: list[TimeSpan] = []
    for since, until in sorted(spans):
        if merged and since <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(until, merged[-1][1])
        elif since <= until:
            merged.append((since, until))
    return merged
