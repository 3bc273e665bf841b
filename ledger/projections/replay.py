"""Computes every projected row from the log, in batches, to rebuild the tables or to check them."""

import re
from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import chain

from django.db.models import Model

from infraledger.records.entries import Entry
from infraledger.records.fields import Record
from ledger.db.bulk import TableRow, missing_or_different
from ledger.log.entries import entries_among
from ledger.log.errors import LogCorruptError
from ledger.log.models import LogEntry
from ledger.projections import entry_index, registry
from ledger.projections.dependencies import Subject
from ledger.projections.entry_store import DatabaseEntryStore, IndexRow
from ledger.projections.registry import SubjectRows
from ledger.projections.update import assess_subjects, entry_rows, ids_by_type, subjects_in

# Called with the name of a pass over the log, the number of entries done, and the total.
ProgressCallback = Callable[[str, int, int], None]

CACHE_BYTES = 8 << 20
# A batch's rows are all in memory at once, as is the evidence for its runs, which can be ten times the batch's size.
_BATCH_ENTRIES, _BATCH_BYTES = 200, 1 << 20
# The entries of each block are replayed stack by stack, so that a run's neighbours are still cached.
_BLOCK_ENTRIES = 50_000
_STACK = re.compile(rb'"stack":"((?:[^"\\]|\\.)*)"')

REBUILD_ADVICE = "The log itself is sound, and `infraledger-server rebuild` puts this right."


def no_progress(_stage: str, _done: int, _size: int) -> None:
    pass


@dataclass(frozen=True)
class ReplayedBatch:
    entries: list[Entry[Record]]
    assessed: list[SubjectRows]
    first_indexes: dict[Subject, int]

    def rows(self) -> Iterable[tuple[int, TableRow]]:
        """Each with the index of the first entry that it comes from."""
        yield from ((entry.index, row) for entry in self.entries for row in entry_rows([entry]))
        for result in self.assessed:
            yield from ((self.first_indexes[result.subject], row) for row in chain(result.rows, result.lazy_rows))


class Replay:
    """Goes through the log's first `size` entries in a fixed order, and assesses each subject once."""

    def __init__(self, size: int) -> None:
        self.size = size
        self._seen: set[Subject] = set()
        self._block: tuple[int, Sequence[int]] = (-1, ())

    def batch(self, done: int, store: DatabaseEntryStore) -> ReplayedBatch:
        """The batch that follows the first `done` entries of that order."""
        number, offset = divmod(done, _BLOCK_ENTRIES)
        if self._block[0] != number:
            self._block = number, _by_stack(done - offset, min(done - offset + _BLOCK_ENTRIES, self.size))
        entries = store.read(entries_among(self._block[1][offset : offset + _BATCH_ENTRIES], _BATCH_BYTES))
        first_indexes = subjects_in(sorted(entries, key=lambda entry: entry.index))
        subjects = first_indexes.keys() - self._seen
        for subject_type, ids in ids_by_type(subjects):
            own = {subject_id: Subject(subject_type.code, subject_id) for subject_id in ids}
            earlier = subject_type.began_before(store, {id: first_indexes[subject] for id, subject in own.items()})
            if earlier is None:
                self._seen.update(own.values())
            else:
                subjects.difference_update(own[subject_id] for subject_id in earlier)
        return ReplayedBatch(entries, assess_subjects(store, subjects), first_indexes)


def _by_stack(start: int, end: int) -> Sequence[int]:
    stacks: defaultdict[bytes, list[int]] = defaultdict(list)
    envelopes = dict(LogEntry.objects.filter(index__gte=start, index__lt=end).values_list("index", "envelope"))
    for index in range(start, end):
        if index not in envelopes:
            raise LogCorruptError(index, "It is missing.")
        found = _STACK.search(envelopes[index])
        stacks[found[1] if found else b""].append(index)
    return array("q", chain.from_iterable(stacks.values()))


class IndexChecker:
    """Compares the index with the entries. Add every entry, then check."""

    def __init__(self) -> None:
        self._expected: dict[int, list[IndexRow]] = {}
        self._wrong: set[IndexRow] = set()

    def add(self, entry: Entry[Record]) -> None:
        self._expected[entry.index] = entry_index.rows_of(entry)
        if len(self._expected) == _BATCH_ENTRIES:
            self._compare()

    def check(self, size: int) -> None:
        self._compare()
        if self._wrong:
            raise _row_error(min(index for _, _, index in self._wrong), "ledger_entryindex")
        if extra := entry_index.count_rows_outside_the_log():
            raise _extra_rows_error(size, "ledger_entryindex", extra)

    def _compare(self) -> None:
        self._wrong = self._wrong or set.union(*entry_index.differences(self._expected))
        self._expected = {}


def check_projections(size: int, progress: ProgressCallback) -> Counter[type[Model]]:
    """Raises LogCorruptError for an entry whose rows differ. Returns the number of rows of each table."""
    replay, store, done, expected = Replay(size), DatabaseEntryStore(size), 0, Counter[type[Model]]()
    progress("Assessing runs", done, size)
    while done < size:
        batch = replay.batch(done, store)
        rows = list(batch.rows())
        indexes = {id(row): index for index, row in rows}
        wrong = [(indexes[id(row)], row.table._meta.db_table) for row in missing_or_different(row for _, row in rows)]
        if wrong:
            raise _row_error(*min(wrong))
        expected.update(row.table for _, row in rows)
        done += len(batch.entries)
        store.trim(CACHE_BYTES)
        progress("Assessing runs", done, size)
    for table in registry.TABLES:
        if table not in registry.SHARED and (extra := table._default_manager.count() - expected[table]):
            raise _extra_rows_error(size, table._meta.db_table, extra)
    return expected


def _extra_rows_error(size: int, table: str, count: int) -> LogCorruptError:
    return LogCorruptError(size, f"{table} has {count:,} rows that no entry accounts for. {REBUILD_ADVICE}")


def _row_error(index: int, table: str) -> LogCorruptError:
    return LogCorruptError(index, f"A row of {table} that comes from it is missing or differs. {REBUILD_ADVICE}")
