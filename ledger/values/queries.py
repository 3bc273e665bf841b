"""Reads values. Every read verifies them against the hash in the log, and returns none that fail."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from enum import StrEnum

from django.db.models import QuerySet

from infraledger.records.entries import Entry, of_kind
from infraledger.records.runs import Run
from infraledger.records.values import RecordedValues, ValueChange, ValuesDeletion
from ledger.accounts.principals import Principal
from ledger.accounts.scope import readable
from ledger.db.columns import hash64, storable
from ledger.log.entries import entries_at
from ledger.values.models import STORED, ResourceValues, RunValues
from ledger.values.storage import HASH_BYTES, document_hash, parse_documents, values_hash


class ValuesState(StrEnum):
    STORED = "stored"
    NOT_RECORDED = "not-recorded"
    PURGED = "purged"
    EXPIRED = "expired"
    ALTERED = "altered"  # they do not match their entry


@dataclass(frozen=True)
class Values:
    state: ValuesState
    changes: Sequence[ValueChange] = ()  # in the plan's order
    entry: Entry[RecordedValues] | None = None
    deletion: Entry[ValuesDeletion] | None = None

    @property
    def cut(self) -> bool:
        return bool(self.entry and self.entry.record.cut)


def values_of_run(reader: Principal, run_id: str, record: Run) -> Values:
    """The run's own values, or else the first that were sent with the same plan. `run_id` may be any id, for a plan."""
    rows = readable(rows_of_run(run_id, record), reader).defer("terms", "words")
    row = rows.filter(run=run_id).order_by("entry").first() or rows.order_by("entry").first()
    return read_values(row) if row else Values(ValuesState.NOT_RECORDED)


def rows_of_run(run_id: str, record: Run) -> QuerySet[RunValues]:
    """The values of the run, and of the other runs of its plan."""
    rows = RunValues.objects.filter(stack=storable(record.stack), environment=storable(record.environment))
    return rows.filter(plan_hash=record.plan_hash) if record.plan_hash else rows.filter(run=run_id, plan_hash="")


def read_values(row: RunValues) -> Values:
    entries = [stored.read() for stored in entries_at({row.entry, row.deleted_by or row.entry})]
    entry = next((entry for entry in of_kind(RecordedValues, entries) if _describes(entry, row)), None)
    if entry is None:
        return Values(ValuesState.ALTERED)
    if row.deleted_by is not None:
        for deletion in of_kind(ValuesDeletion, entries):
            if row.entry in deletion.record.entries:
                state = ValuesState.EXPIRED if deletion.record.expired else ValuesState.PURGED
                return Values(state, (), entry, deletion)
        return Values(ValuesState.ALTERED, (), entry)
    stored = ResourceValues.objects.filter(entry=row.entry).order_by("position")
    documents, salt = list(stored.values_list("document", flat=True)), bytes(row.salt)
    hashes = b"".join([document_hash(salt, document) for document in documents])
    if hashes == row.hashes and values_hash(salt, hashes) == entry.record.hash:
        return Values(ValuesState.STORED, parse_documents(documents), entry)
    # A purge or a redaction may have committed since the row was read.
    current = RunValues.objects.filter(run=row.run, plan_hash=row.plan_hash).order_by("entry").first()
    if current and (current.entry, current.deleted_by) != (row.entry, None):
        return read_values(current)
    return Values(ValuesState.ALTERED, (), entry)


def values_of_resource(reader: Principal, address: str, run_ids: Collection[str]) -> dict[str, Values]:
    """One address's own values in each of these runs, by the run's id. Leaves out the runs that have none stored."""
    rows = readable(RunValues.objects.filter(STORED, run__in=run_ids), reader).defer("terms", "words")
    by_entry = {row.entry: row for row in rows}
    stored = ResourceValues.objects.filter(resource=hash64(address), entry__in=by_entry).order_by("entry")
    resources = list(stored.values_list("entry", "position", "document"))
    read = (entry.read() for entry in entries_at([index for index, _, _ in resources]))
    entries = {entry.index: entry for entry in of_kind(RecordedValues, read)}
    found = {}
    for index, position, document in resources:  # the last wins where a run's key was used for several plans
        row, entry = by_entry[index], entries.get(index)
        if entry and _describes(entry, row) and _is_in_hash(entry, row, position, document):
            changes = [change for change in parse_documents([document]) if change.address == address]
            found[str(row.run)] = Values(ValuesState.STORED, changes, entry)
        else:
            found[str(row.run)] = Values(ValuesState.ALTERED)
    return found


def _describes(entry: Entry[RecordedValues], row: RunValues) -> bool:
    record, target = entry.record, (storable(entry.envelope.stack or ""), storable(entry.envelope.environment or ""))
    in_log = (entry.index, record.run, record.plan_hash or "", *target)
    return in_log == (row.entry, str(row.run), row.plan_hash, row.stack, row.environment)


def _is_in_hash(entry: Entry[RecordedValues], row: RunValues, position: int, document: bytes) -> bool:
    salt, hashes = bytes(row.salt), bytes(row.hashes)
    listed = hashes[position * HASH_BYTES : (position + 1) * HASH_BYTES]
    return document_hash(salt, document) == listed and values_hash(salt, hashes) == entry.record.hash
