"""Expecting, retiring and renaming stacks, and assigning states. History stays under its recorded name."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime

from django.utils import timezone

from infraledger.engine.entry_store import EntryStore
from infraledger.engine.expected_targets import expected_targets_id, latest_list
from infraledger.engine.index_keys import Target
from infraledger.engine.merged_runs import clock_offset_from_times, shift_time
from infraledger.engine.stacks import assignments_id, first_claim, standing_changes, state_id
from infraledger.records.decisions import StackChange, StackEvent, StateAssignment, StateClaim
from infraledger.records.errors import did_you_mean, quoted
from infraledger.records.expected_targets import ExpectedTargets
from infraledger.records.ids import content_id
from infraledger.records.runs import Phase, Run, Status
from ledger.accounts.errors import ForbiddenError, NotFoundError
from ledger.accounts.permissions import Permission
from ledger.accounts.principals import Principal
from ledger.accounts.scope import readable
from ledger.append import AppendContext, AppendedEntry, Draft, append, append_under_lock
from ledger.db.columns import storable
from ledger.stacks.models import ExpectedTargetRow, TargetRow
from ledger.stacks.targets import visible_state_owners


def expect_targets(by: Principal, record: ExpectedTargets) -> AppendedEntry:
    by.require(Permission.RECORD)
    sender = by if record.pull_request is not None else by.with_apply_scopes()
    for target in record.targets:
        sender.require_scope(target.stack, target.environment)
    if (proven := by.context.proven and by.context.proven.repository) and proven != record.repository:
        raise ForbiddenError(f"This job's token is for {quoted(proven)}, not for {quoted(record.repository)}.")
    # The comment would otherwise show whether a target outside the scope exists.
    record = replace(record, removed=tuple(target for target in record.removed if sender.reaches(*Target.of(target))))
    subject = expected_targets_id(record, by.context)
    if record.commit:
        return append([Draft(by, record, subject, phase=str(Phase.PLAN), deduplicate=True)]).entries[0]
    draft = Draft(by, record, subject, occurred_at=record.committed_at)

    def skip_if_unchanged(context: AppendContext) -> list[Draft]:
        latest = latest_list(context.store, subject)
        draft.duplicate_of = latest if latest and latest.record.targets == record.targets else None
        return [draft]

    return append_under_lock(skip_if_unchanged).entries[0]


def change_stack(by: Principal, change: StackChange) -> AppendedEntry:
    by.require(Permission.DECIDE)
    by.require_scope(change.stack, change.environment or "*")
    if change.event is StackEvent.UNDONE:
        return append_under_lock(lambda context: [_undoing(by, change, context.store)]).entries[0]
    place = {"environment": storable(change.environment)} if change.environment else {}
    targets, expected = readable(TargetRow.objects.filter(**place), by), ExpectedTargetRow.objects.filter(**place)
    name = storable(change.stack)
    if not targets.filter(stack=name).exists() and not readable(expected, by).filter(stack=name).exists():
        where = f" in {quoted(change.environment)}" if change.environment else ""
        nearest = did_you_mean(change.stack, set(targets.values_list("stack", flat=True)))
        raise NotFoundError(f"No run of the stack {quoted(change.stack)}{where} is recorded.{nearest}")
    # A rename moves states to another stack. With no environment in its envelope, every bundle holds it.
    environment = None if change.to else change.environment
    return append([Draft(by, change, content_id("stack", change.stack), change.stack, environment)]).entries[0]


def _undoing(by: Principal, asked: StackChange, store: EntryStore) -> Draft:
    """Undoes the stack's latest retirement or rename, in every environment that it was for."""
    for entry in standing_changes(store, asked.stack):
        if asked.environment is None or entry.record.environment in (None, asked.environment):
            by.require_scope(asked.stack, entry.record.environment or "*")
            undoing = replace(asked, environment=entry.record.environment, undoes=entry.index)
            return Draft(by, undoing, entry.subject, asked.stack, entry.envelope.environment)
    where = f" in {quoted(asked.environment)}" if asked.environment else ""
    raise NotFoundError(
        f"The stack {quoted(asked.stack)}{where} has no retirement or rename to undo. Give the name that it had before."
    )


def state_claim_drafts(store: EntryStore, runs: Sequence[Draft]) -> Iterator[Draft]:
    """A claim for each apply that is its state's earliest so far. A claim's envelope names no target.

    Two requests that share a commit may both claim a state. The engine uses the earlier claim.
    """
    now = timezone.now()
    earliest: dict[str, tuple[tuple[datetime, Target], Draft]] = {}
    for draft in runs:
        if isinstance(run := draft.record, Run) and _has_applied(run) and (state := state_id(run.state)):
            offset = clock_offset_from_times([(draft.sender.context.sent_at, now)])
            order = (min(shift_time(run.stated_time, offset), now) if run.stated_time else now, Target.of(run))
            if state not in earliest or order < earliest[state][0]:
                earliest[state] = (order, draft)
    for state, (order, draft) in earliest.items():
        first = first_claim(store, state)
        if first is None or order < (first.envelope.occurred_at, Target.of(first.record)):
            claim = StateClaim(*order[1], run=draft.subject)
            yield Draft(draft.sender, claim, state, occurred_at=draft.occurred_at, deduplicate=True)


def assign_state(by: Principal, state: str, assignment: StateAssignment) -> AppendedEntry:
    """Needs the scope of both the current owner and the new one. Earlier verdicts do not change."""
    by.require(Permission.DECIDE)
    by.require_scope(assignment.stack, assignment.environment)

    def decide(context: AppendContext) -> list[Draft]:
        owner = visible_state_owners(by, state, context.store)[-1]
        return [Draft(by, replace(assignment, state=owner.state), assignments_id(owner.state))]

    return append_under_lock(decide).entries[0]


def _has_applied(run: Run) -> bool:
    return run.phase is Phase.APPLY and run.status not in (Status.STARTED, Status.BLOCKED)
