"""Reads values. Every read verifies them against the hash in the log, and returns none that fail."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from uuid import UUID

from django.db.models import Q, QuerySet

from infraledger.records.entries import Entry, of_kind
from infraledger.records.fields import Record
from infraledger.records.runs import Run
from infraledger.records.values import RecordedValues, ValueChange, ValuesDeletion
from ledger.accounts.principals import Principal
from ledger.accounts.scope import readable
from ledger.db.columns import hash64, storable
from ledger.log.entries import entries_at
from ledger.runs.models import RunRow
from ledger.values.models import ResourceValues, RunValues
from ledger.values.storage import HASH_BYTES, document_address, document_hash, parse_documents, values_hash


class ValuesState(StrEnum):
    STORED = "stored"
    NOT_RECORDED = "not-recorded"
    PURGED = "purged"
    EXPIRED = "expired"
    ALTERED = "altered"  # they do not match their entry


@dataclass(frozen=True)
class Values:
    state: ValuesState
    documents: Sequence[bytes] = ()  # one for each address, verified and not yet parsed
    entry: Entry[RecordedValues] | None = None
    deletion: Entry[ValuesDeletion] | None = None

    @cached_property
    def changes(self) -> list[ValueChange]:
        """In the plan's order."""
        return parse_documents(self.documents)

    def of_address(self, address: str) -> list[ValueChange]:
        """Parses only that address's document, since a page shows few of a large plan's."""
        return parse_documents(self._by_address.get(address, ()))

    @cached_property
    def _by_address(self) -> dict[str, tuple[bytes]]:
        return {document_address(document): (document,) for document in self.documents}

    @property
    def cut(self) -> bool:
        return bool(self.entry and self.entry.record.cut)

    @property
    def why_missing(self) -> str:
        """Empty if all are here, or none was ever recorded."""
        reasons = {
            ValuesState.PURGED: "Its values were purged by an admin.",
            ValuesState.EXPIRED: "Its values expired, and were deleted.",
            ValuesState.ALTERED: "Its stored values do not match the hash in the log, so none is shown.",
        }
        return reasons.get(self.state, "Some of its values were too large to send." if self.cut else "")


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
    stored = ResourceValues.objects.filter(entry=row.entry).order_by("position")
    documents = {position: bytes(document) for position, document in stored.values_list("position", "document")}
    values = _verified_part(row, entries, documents)
    is_whole = list(documents) == list(range(len(row.hashes) // HASH_BYTES))
    if values.entry is None or row.deleted_by is not None or (values.state is ValuesState.STORED and is_whole):
        return values
    # A purge or a redaction may have committed since the row was read.
    current = RunValues.objects.filter(run=row.run, plan_hash=row.plan_hash).order_by("entry").first()
    if current and (current.entry, current.deleted_by) != (row.entry, None):
        return read_values(current)
    return Values(ValuesState.ALTERED, (), values.entry)


def values_of_resources(reader: Principal, run_ids: Collection[UUID], addresses: Iterable[str]) -> dict[UUID, Values]:
    """As `values_of_run` for each run, with only these addresses, in a fixed number of queries."""
    return _partial_values(reader, run_ids, Q(resource__in=list(map(hash64, addresses))))


def values_of_first_resources(reader: Principal, run_ids: Collection[UUID], count: int) -> dict[UUID, Values]:
    return _partial_values(reader, run_ids, Q(position__lt=count))


def _partial_values(reader: Principal, run_ids: Collection[UUID], resources: Q) -> dict[UUID, Values]:
    rows = _rows_by_run(reader, run_ids)
    stored = ResourceValues.objects.filter(resources, entry__in={row.entry for row in rows.values()})
    documents: defaultdict[int, dict[int, bytes]] = defaultdict(dict)
    for index, position, document in stored.order_by("position").values_list("entry", "position", "document"):
        documents[index][position] = bytes(document)
    indexes = {index for row in rows.values() for index in (row.entry, row.deleted_by) if index is not None}
    entries = {entry.index: entry.read() for entry in entries_at(indexes)} if indexes else {}
    found = dict.fromkeys(run_ids, Values(ValuesState.NOT_RECORDED))
    for run_id, row in rows.items():
        own = [entries[index] for index in {row.entry, row.deleted_by} if index in entries]
        found[run_id] = _verified_part(row, own, documents[row.entry])
    return found


def _rows_by_run(reader: Principal, run_ids: Collection[UUID]) -> dict[UUID, RunValues]:
    columns = ("plan_hash", "stack", "environment")
    plans = {run: tuple(plan) for run, *plan in RunRow.objects.filter(id__in=run_ids).values_list("id", *columns)}
    rows = readable(RunValues.objects.defer("terms", "words"), reader)
    own = {row.run: row for row in rows.filter(run__in=plans).order_by("-entry") if _plan_of(row) == plans[row.run]}
    hashes = {plan[0] for run, plan in plans.items() if run not in own} - {""}
    first_of_plans = rows.filter(plan_hash__in=hashes).order_by(*columns, "entry").distinct(*columns)
    by_plan = {_plan_of(row): row for row in first_of_plans}
    return {run: by_plan[plan] for run, plan in plans.items() if plan in by_plan} | own


def _plan_of(row: RunValues) -> tuple[str, ...]:
    return row.plan_hash, row.stack, row.environment


def _verified_part(row: RunValues, entries: Sequence[Entry[Record]], documents: Mapping[int, bytes]) -> Values:
    """`documents` are some of the row's, by position."""
    entry = next((entry for entry in of_kind(RecordedValues, entries) if _describes(entry, row)), None)
    if entry is None:
        return Values(ValuesState.ALTERED)
    if row.deleted_by == row.entry:  # lost in a restore, which the next expiry logs
        return Values(ValuesState.NOT_RECORDED, (), entry)
    if row.deleted_by is not None:
        for deletion in of_kind(ValuesDeletion, entries):
            if row.entry in deletion.record.entries:
                state = ValuesState.EXPIRED if deletion.record.expired else ValuesState.PURGED
                return Values(state, (), entry, deletion)
        return Values(ValuesState.ALTERED, (), entry)
    salt, hashes = bytes(row.salt), bytes(row.hashes)
    if values_hash(salt, hashes) == entry.record.hash and all(
        document_hash(salt, document) == hashes[position * HASH_BYTES : (position + 1) * HASH_BYTES]
        for position, document in documents.items()
    ):
        return Values(ValuesState.STORED, list(documents.values()), entry)
    return Values(ValuesState.ALTERED, (), entry)


def _describes(entry: Entry[RecordedValues], row: RunValues) -> bool:
    record, target = entry.record, (storable(entry.envelope.stack or ""), storable(entry.envelope.environment or ""))
    in_log = (entry.index, record.run, record.plan_hash or "", *target)
    return in_log == (row.entry, str(row.run), row.plan_hash, row.stack, row.environment)
