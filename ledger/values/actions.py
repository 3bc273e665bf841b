"""Stores a run's values, and purges them."""

from collections.abc import Sequence

from django.db.models import QuerySet

from infraledger.engine.index_keys import Target, subject_key
from infraledger.engine.merged_runs import MergedRun
from infraledger.engine.rulebook import Rulebook
from infraledger.records import limits
from infraledger.records.decisions import GateDecision
from infraledger.records.entries import Entry, of_kind
from infraledger.records.errors import RecordError, quoted
from infraledger.records.fields import Record
from infraledger.records.ids import content_id
from infraledger.records.json_documents import JsonObject
from infraledger.records.runs import Run
from infraledger.records.value_hiding import ValueHider
from infraledger.records.values import RecordedValues, ValueChange, ValuesDeletion
from ledger.accounts.errors import InvalidRequestError, NotFoundError
from ledger.accounts.permissions import Permission
from ledger.accounts.principals import Principal
from ledger.accounts.scope import readable
from ledger.append import AppendContext, AppendedEntry, Draft, append_under_lock
from ledger.log.entries import entries_at
from ledger.log.head import current_frontier
from ledger.log.masks import Masks
from ledger.log.models import RedactionRequest
from ledger.projections.entry_store import DatabaseEntryStore
from ledger.rules.queries import rules_of_target
from ledger.runs.actions import authorize_record
from ledger.runs.queries import run_details
from ledger.values.models import RunValues
from ledger.values.queries import rows_of_run
from ledger.values.storage import SerializedValues, erase_values, values_entries_at, write_values


def values_request(by: Principal, run_id: str, run: MergedRun, rules: Rulebook) -> JsonObject:
    """The field with which a response asks for the run's values, or nothing. It costs no query where they are off."""
    record = run.record
    if not (rules.requirements.record_values and record.plan and record.plan.differences):
        return {}
    requirements = rules_of_target(by, Target.of(record)).requirements  # they may have changed since the run began
    has_values = rows_of_run(run_id, record).filter(run=run_id).exists()
    if not requirements.record_values or has_values or _is_purged(run_id, record):
        return {}
    return {"send_values": {"hide_values": list(requirements.hide_values)}}


def store_values(by: Principal, run_id: str, changes: Sequence[ValueChange], *, cut: bool = False) -> AppendedEntry:
    """The first values of a run stand: sending them again, or others, adds nothing."""
    run = _run_sent_by(by, run_id)
    authorize_record(by, run)
    target, searched = Target.of(run), current_frontier().size
    requirements = rules_of_target(by, target).requirements
    if not requirements.record_values:
        raise InvalidRequestError(
            f"The rules do not set “record_values” for {run.stack} in {run.environment}, so nothing was stored."
        )
    prepared = SerializedValues.of(list(map(ValueHider(requirements.hide_values).hide, changes)))
    if prepared.size > 2 * limits.VALUES_BYTES:  # a placeholder can be longer than what it hides
        raise RecordError.for_document(f"The values are over {limits.VALUES_BYTES >> 20} MiB.", past_limit=True)
    prepared = prepared.masked(Masks.in_force())

    def make_drafts(context: AppendContext) -> list[Draft]:
        is_redacted_since = RedactionRequest.objects.filter(index__gte=searched).exists()
        values = prepared.masked(context.masks) if is_redacted_since else prepared
        record = RecordedValues(run_id, values.hash, run.plan_hash, cut or None)
        draft = Draft(by, record, _subject(run_id, run), *target)
        if earlier := of_kind(RecordedValues, context.store.find(subject_key(draft.subject))):
            draft.duplicate_of = earlier[-1]
        elif _is_purged(run_id, run):
            raise InvalidRequestError("An admin purged this plan's values, so they are not stored again.")
        else:
            write_values(context.next_index, record, target, values, context.now)
        return [draft]

    return append_under_lock(make_drafts).entries[0]


def purge_values(by: Principal, run_id: str, reason: str) -> AppendedEntry:
    """Deletes the run's values, and the copies that other runs of the same plan sent. A repeat adds nothing."""
    by.require(Permission.ADMINISTER)
    if not (reason := reason.strip()):
        raise InvalidRequestError("“reason” is required.")
    run_id, run = _run_to_purge(by, run_id)

    def make_drafts(context: AppendContext) -> list[Draft]:
        rows = rows_of_run(run_id, run) | RunValues.objects.filter(run=run_id)
        # The log knows of values whose row was deleted, and purging those lets the integrity check pass again.
        logged = of_kind(RecordedValues, context.store.find(subject_key(_subject(run_id, run))))[-1:]
        if not (indexes := {*rows.values_list("entry", flat=True), *(entry.index for entry in logged)}):
            raise NotFoundError("This run has no values.")
        deletions = _deletions_of(rows)
        stored = values_entries_at(indexes.difference(*(deletion.record.entries for deletion in deletions)))
        record = ValuesDeletion(reason, tuple(entry.index for entry in stored))
        draft = Draft(by, record, content_id("values purge", run_id), *Target.of(run))
        if stored:
            erase_values(stored, deleted_by=context.next_index)
        else:
            draft.duplicate_of = max(deletions, key=lambda deletion: deletion.index)
        return [draft]

    return append_under_lock(make_drafts).entries[0]


def _subject(run_id: str, run: Run) -> str:
    """Not the run's own id, so that no verdict depends on these entries."""
    return content_id("values", run_id, run.plan_hash)


def _is_purged(run_id: str, run: Run) -> bool:
    """Unlike a purge, an expiry does not keep a later run of the plan from sending its values."""
    return any(not deletion.record.expired for deletion in _deletions_of(rows_of_run(run_id, run)))


def _deletions_of(rows: QuerySet[RunValues]) -> list[Entry[ValuesDeletion]]:
    indexes = set(filter(None, rows.values_list("deleted_by", flat=True)))
    return of_kind(ValuesDeletion, (stored.read() for stored in entries_at(indexes)))


def _run_to_purge(by: Principal, run_id: str) -> tuple[str, Run]:
    """A run that has only asked the gate is not listed yet, and is found by the whole id that the gate gave."""
    try:
        run = run_details(by, run_id).assessment.run
    except NotFoundError:
        asked = _runs_in(DatabaseEntryStore().find(subject_key(run_id)))
        if asked and readable(rows_of_run(run_id, asked[-1]), by).exists():
            return run_id, asked[-1]
        raise
    return run.id, run.record


def _run_sent_by(by: Principal, run_id: str) -> Run:
    """The last record with a plan that this sender sent under that id, to be recorded or to the gate."""
    by.require(Permission.RECORD)
    entries = DatabaseEntryStore().find(subject_key(run_id))
    if not (runs := _runs_in([entry for entry in entries if entry.envelope.sender == by.id])):
        raise NotFoundError(f"This token has sent no run with a plan under the id {quoted(run_id)}.")
    return runs[-1]


def _runs_in(entries: Sequence[Entry[Record]]) -> list[Run]:
    records = (entry.record.run if isinstance(entry.record, GateDecision) else entry.record for entry in entries)
    return [record for record in records if isinstance(record, Run) and record.plan]
