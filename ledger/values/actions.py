"""Stores a run's values, and deletes them."""

from collections.abc import Sequence

from infraledger.engine.index_keys import Target, subject_key
from infraledger.records.decisions import GateDecision
from infraledger.records.entries import Entry, of_kind
from infraledger.records.errors import quoted
from infraledger.records.fields import Record
from infraledger.records.ids import content_id
from infraledger.records.runs import Run
from infraledger.records.values import RecordedValues, ValueChange
from ledger.accounts.errors import InvalidRequestError, NotFoundError
from ledger.accounts.permissions import Permission
from ledger.accounts.principals import Principal
from ledger.append import AppendContext, AppendedEntry, Draft, append_under_lock
from ledger.projections.entry_store import DatabaseEntryStore
from ledger.rules.queries import rules_of_target
from ledger.values.storage import SerializedValues, write_values


def store_values(by: Principal, run_id: str, changes: Sequence[ValueChange], *, cut: bool = False) -> AppendedEntry:
    """The first values of a run stand: sending them again, or others, adds nothing."""
    run = _run_sent_by(by, run_id)
    target = Target.of(run)
    if not rules_of_target(by, target).requirements.record_values:
        raise InvalidRequestError(
            f"The rules do not set “record_values” for {run.stack} in {run.environment}, so nothing was stored."
        )
    values = SerializedValues.of(changes)
    record = RecordedValues(run_id, values.hash, run.plan_hash, cut or None)
    draft = Draft(by, record, content_id("values", run_id, run.plan_hash), *target)

    def make_drafts(context: AppendContext) -> list[Draft]:
        earlier = of_kind(RecordedValues, context.store.find(subject_key(draft.subject)))
        if earlier:
            draft.duplicate_of = earlier[-1]
        else:
            write_values(draft.to_entry(context.next_index, context.now), values, context.now)
        return [draft]

    return append_under_lock(make_drafts).entries[0]


def _run_sent_by(by: Principal, run_id: str) -> Run:
    """The last record with a plan that this sender sent under that id, to be recorded or to the gate."""
    by.require(Permission.RECORD)
    own = [entry for entry in DatabaseEntryStore().find(subject_key(run_id)) if entry.envelope.sender == by.id]
    runs = [run for run in map(_run_in, own) if run and run.plan]
    if not runs:
        raise NotFoundError(f"This token has sent no run with a plan under the id {quoted(run_id)}.")
    return runs[-1]


def _run_in(entry: Entry[Record]) -> Run | None:
    record = entry.record.run if isinstance(entry.record, GateDecision) else entry.record
    return record if isinstance(record, Run) else None
