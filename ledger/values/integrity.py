"""Compares the stored values with the log, and brings them up to date with entries that a recovery took back."""

from collections.abc import Iterable

from infraledger.records.entries import Entry, of_kind
from infraledger.records.fields import Record
from infraledger.records.values import RecordedValues, ValuesDeletion
from ledger.db.columns import hash64
from ledger.log.errors import LogCorruptError
from ledger.values.models import ResourceValues, RunValues
from ledger.values.queries import ValuesState, read_values
from ledger.values.storage import delete_rows, erase_values, search_words, values_entries_at

_ADVICE = "The log itself is sound. Restore a backup, or purge that run's values."


class ValuesChecker:
    """Add every entry in order, in one snapshot, and then call `finish`. Both raise LogCorruptError."""

    def __init__(self) -> None:
        self._missing: dict[int, Entry[RecordedValues]] = {}  # unless a redaction turns out to have replaced them
        self._runs = self._resources = 0

    def add(self, entry: Entry[Record]) -> None:
        for recorded in of_kind(RecordedValues, [entry]):
            self._missing.pop(recorded.record.replaces or -1, None)
            if row := RunValues.objects.filter(entry=entry.index).first():
                self._check_row(recorded, row)
            else:
                self._missing[entry.index] = recorded
        if isinstance(entry.record, ValuesDeletion):
            kept = RunValues.objects.filter(entry__in=entry.record.entries, deleted_by=None).first()
            if kept:
                raise LogCorruptError(entry.index, f"The values that it deleted, of the run {kept.run}, are back.")

    def finish(self, size: int) -> None:
        for entry in self._missing.values():
            raise _error(entry, "are missing")
        for table, expected in ((RunValues, self._runs), (ResourceValues, self._resources)):
            if extra := table.objects.count() - expected:
                raise LogCorruptError(size, f"{table._meta.db_table} has {extra:,} rows that no entry accounts for.")

    def _check_row(self, entry: Entry[RecordedValues], row: RunValues) -> None:
        values = read_values(row)
        # Masked values keep the time of those that they replace, so that they expire no later.
        is_on_time = row.received_at == entry.received_at or (
            entry.record.replaces and row.received_at < entry.received_at
        )
        if values.state is ValuesState.ALTERED or not is_on_time:
            raise _error(entry, "are not those whose hash it holds")
        words, addresses = search_words(values.changes), dict.fromkeys(change.address for change in values.changes)
        resources = (
            ResourceValues.objects.filter(entry=row.entry).order_by("position").values_list("resource", flat=True)
        )
        stored = (row.words, row.terms, list(resources))
        if stored != ("\n".join(words), list(map(hash64, words)), list(map(hash64, addresses))):
            raise _error(entry, "are indexed under other words or addresses than they hold")
        self._runs += 1
        self._resources += len(addresses)


def _error(entry: Entry[RecordedValues], problem: str) -> LogCorruptError:
    return LogCorruptError(entry.index, f"The values of the run {entry.record.run} {problem}. {_ADVICE}")


def replay_values(entries: Iterable[Entry[Record]]) -> None:
    """The tables are as old as the backup: they lack later values, and hold those deleted since."""
    for entry in entries:
        for recorded in of_kind(RecordedValues, [entry]):
            delete_rows(list(filter(None, [recorded.record.replaces])))
            erase_values([recorded], deleted_by=entry.index)
        if isinstance(entry.record, ValuesDeletion):
            erase_values(values_entries_at(entry.record.entries), deleted_by=entry.index)
