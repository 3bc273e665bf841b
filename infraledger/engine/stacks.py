"""Whether a target has been retired, and which target owns a state."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Union

from infraledger.engine.entry_store import MAX_TIME, MICROSECOND, UNTRACKED, EntryStore, Window
from infraledger.engine.index_keys import (
    HasTarget,
    IndexKey,
    RunTimeline,
    Target,
    stack_changes_key,
    subject_key,
    timeline_key,
)
from infraledger.engine.merged_runs import MergedRun
from infraledger.engine.message_formatting import format_utc
from infraledger.records.decisions import StackChange, StackEvent, StateAssignment, StateClaim
from infraledger.records.entries import Entry, of_kind
from infraledger.records.fields import Record
from infraledger.records.ids import content_id
from infraledger.records.runs import Run, State

# The entries that decide a state's owner. Their envelopes name no single target, so every bundle holds them.
_Cause = Union[Entry[StateClaim], Entry[StateAssignment], Entry[StackChange]]


def standing_changes(store: EntryStore, stack: str, until: datetime = MAX_TIME) -> list[Entry[StackChange]]:
    """The stack's retirements and renames that have not been undone, latest first."""
    changes = of_kind(StackChange, store.find(stack_changes_key(stack), window=Window(until=until)))
    undone = {change.record.undoes for change in changes}
    return [change for change in reversed(changes) if change.record.undoes is None and change.index not in undone]


def find_retirement(store: EntryStore, target: HasTarget, until: datetime = MAX_TIME) -> Entry[StackChange] | None:
    """The entry that retired or renamed the target, unless an apply has succeeded there since."""
    changes = standing_changes(store, target.stack, until)
    last = next((change for change in changes if change.record.environment in (None, target.environment)), None)
    if last is None:
        return None
    since = Window(since=last.received_at, until=until, limit=1, keep_oldest=True)
    return None if store.find(timeline_key(target, RunTimeline.SUCCESSES), window=since) else last


@dataclass(frozen=True)
class StateOwnership:
    state: str  # the state's id
    target: Target
    cause: _Cause

    @property
    def since(self) -> datetime:
        return self.cause.envelope.occurred_at

    @property
    def explanation(self) -> str:
        record, by = self.cause.record, self.cause.context.name
        if isinstance(record, StateClaim):
            return f"which first applied it at {format_utc(self.since)}"
        if isinstance(record, StackChange):
            did = "undid the rename of" if record.event is StackEvent.UNDONE else "renamed"
            return f"since {by} {did} {record.stack} at {format_utc(self.since)}"
        return f"since {by} assigned it at {format_utc(self.since)}"


def state_id(state: State | None) -> str | None:
    """Uses both location and lineage: a copy keeps its lineage, and a new state can reuse an old one's location."""
    return content_id("state", state.location, state.lineage) if state and state.location and state.lineage else None


def assignments_id(state: str) -> str:
    """The subject of a state's assignments."""
    return content_id("state assignments", state)


def ownership_keys(run: Run) -> Iterator[IndexKey]:
    if state := state_id(run.state):
        yield from (subject_key(state), subject_key(assignments_id(state)), stack_changes_key(run.stack))


def first_claim(store: EntryStore, state: str, until: datetime = MAX_TIME) -> Entry[StateClaim] | None:
    claims = of_kind(StateClaim, store.find(subject_key(state), window=Window(until=until)))
    return min(claims, key=lambda claim: (claim.envelope.occurred_at, Target.of(claim.record)), default=None)


def state_owner_history(store: EntryStore, state: str, run: MergedRun | None = None) -> list[StateOwnership]:
    """Each owner in turn, up to the run's beginning or, with no run, up to now."""
    claim = first_claim(store, state, run.began_by + MICROSECOND if run else MAX_TIME)
    found = [StateOwnership(state, Target.of(claim.record), claim)] if claim else []
    assignments = of_kind(StateAssignment, store.find(subject_key(assignments_id(state)), window=UNTRACKED))
    for assignment in (entry for entry in assignments if _precedes(entry, run)):
        found += _renames(store, found[-1], run, below=assignment.index) if found else ()
        found.append(StateOwnership(state, Target.of(assignment.record), assignment))
    return [*found, *_renames(store, found[-1], run)] if found else []


def _renames(
    store: EntryStore, owner: StateOwnership, run: MergedRun | None, below: int | None = None
) -> Iterator[StateOwnership]:
    """Undoing a rename gives back the states that it moved, wherever later renames have taken them."""
    moved_by: dict[int, str] = {}  # the renames that led here, by index, each with the name that it replaced
    while change := _next_change(store, owner, moved_by):
        if not _precedes(change, run) or (below is not None and change.index > below):
            return
        if (undone := change.record.undoes) is None:
            moved_by[change.index] = change.record.stack
        else:
            moved_by = {index: stack for index, stack in moved_by.items() if index < undone}
        stack = change.record.to or change.record.stack
        owner = StateOwnership(owner.state, Target(stack, owner.target.environment), change)
        yield owner


def _next_change(store: EntryStore, owner: StateOwnership, moved_by: Mapping[int, str]) -> Entry[StackChange] | None:
    # A claim dates from its apply, and may arrive after a rename that it came before.
    after = (owner.since, -1 if isinstance(owner.cause.record, StateClaim) else owner.cause.index)
    stack, environment = owner.target
    keys = map(stack_changes_key, sorted({stack, *moved_by.values()}))
    for entry in sorted(of_kind(StackChange, store.find(*keys, window=UNTRACKED)), key=lambda change: change.index):
        is_rename = entry.record.event is StackEvent.RENAMED and entry.envelope.environment is None
        is_here = entry.record.stack == stack and entry.record.environment in (None, environment)
        if ((is_rename and is_here) or entry.record.undoes in moved_by) and (entry.received_at, entry.index) > after:
            return entry
    return None


def _precedes(decision: Entry[Record], run: MergedRun | None) -> bool:
    return run is None or run.came_after(decision)
