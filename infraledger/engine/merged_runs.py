"""A run merged from its start, its endings and its gate, with its times corrected for the runner's clock."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from itertools import product
from operator import attrgetter
from typing import Any, TypeVar

from infraledger.engine.entry_store import MICROSECOND, UNTRACKED, EntryStore, Window
from infraledger.engine.index_keys import IndexKey, gate_decisions_key, plan_file_key, subject_key
from infraledger.records.decisions import GateDecision
from infraledger.records.entries import Entry, SenderContext, of_kind
from infraledger.records.fields import Record, fields_of, replaced
from infraledger.records.json_documents import canonical_json
from infraledger.records.parser import dump
from infraledger.records.plans import Plan
from infraledger.records.runs import Phase, Run, Status
from infraledger.records.times import EPOCH

R = TypeVar("R", bound=Record)

# For these fields a start's items are kept beside the ending's: evidence is added to, never replaced.
_ACCUMULATED_FIELDS = ("approvals", "policy_results", "waivers", "reader_warnings")

LATE_AFTER = timedelta(hours=1)
UNFINISHED_AFTER = timedelta(hours=6)
# Of the entries with the same timestamp as a run, only the first few to arrive are read. Otherwise each of a thousand
# runs that state the same time would cause all the others to be assessed again.
_MAX_SIMULTANEOUS_ENTRIES = 8

_LOCK_ERROR = "error acquiring the state lock"

# A request can take this long to arrive, so a smaller difference says nothing about the sender's clock.
CLOCK_TOLERANCE = timedelta(seconds=3)

# How many earlier entries of the same commit, pull request or pipeline run are looked at. It keeps a job that
# has applied one commit every night for years from getting slower.
LOOK_BACK_LIMIT = 100
NEIGHBOUR_LIMIT = 10  # entries on each side of a run, among all of its target's


def merge_run_entries(entries: Sequence[Entry[Run]]) -> tuple[Entry[Run], Run]:
    """The run's effective entry, and its record with missing fields filled from the run's starts."""
    effective = _effective_entry([entry for entry in entries if is_ending(entry)] or entries)
    record = effective.record
    for start in sorted(
        (entry for entry in entries if not is_ending(entry) and entry is not effective), key=_canonical_record
    ):
        record = _merge_start(record, start.record)
    return effective, record


def fill_missing(record: R, other: R) -> R:
    """`record`, with whatever it lacks taken from `other`."""
    taken: dict[str, Any] = {"unknown": {**other.unknown, **record.unknown}}
    for field in fields_of(type(record)).values():
        own, theirs = getattr(record, field.attribute), getattr(other, field.attribute)
        if own is theirs:
            continue
        if own is None or own == () == field.default:
            taken[field.attribute] = theirs
        elif isinstance(own, Record) and theirs is not None:
            taken[field.attribute] = fill_missing(own, theirs)
        elif isinstance(own, dict) and theirs is not None:
            taken[field.attribute] = {**theirs, **own}
    if isinstance(record, Plan) and isinstance(other, Plan) and record.changes is not None:
        # these describe the list of changes that is kept
        taken.update(cut=record.cut, inputs_listed=record.inputs_listed)
        if _is_spooled_copy(record, other):
            taken["changes"] = other.changes
    return replaced(record, **taken)


def _is_spooled_copy(plan: Plan, other: Plan) -> bool:
    if not plan.hash or plan.hash != other.hash:
        return False
    lacks_digests = any(change.sensitive and not change.sensitive_digest for change in plan.changes or ())
    return lacks_digests and plan.changes == other.without_sensitive_digests().changes


def is_ending(entry: Entry[Run]) -> bool:
    return entry.record.status is not Status.STARTED


def _effective_entry(entries: Sequence[Entry[Run]]) -> Entry[Run]:
    """The latest by `finished_at`. Ties are broken by content, so that the order of arrival does not matter.

    An apply that ran always wins: a blocked rerun under the same key must not take away its verdict.
    """
    if len(entries) == 1:
        return entries[0]
    return max(
        entries,
        key=lambda entry: (
            _is_write_that_ran(entry),
            entry.record.finished_at or entry.received_at,
            _canonical_record(entry),
        ),
    )


def _is_write_that_ran(entry: Entry[Run]) -> bool:
    is_write = entry.record.phase in (Phase.APPLY, Phase.STATE)
    return is_write and entry.record.status not in (Status.STARTED, Status.BLOCKED)


def _canonical_record(entry: Entry[Run]) -> str:
    return canonical_json(dump(entry.record))


def _merge_start(record: Run, start: Run) -> Run:
    gathered: dict[str, Any] = {
        name: tuple(dict.fromkeys(getattr(start, name) + getattr(record, name)))
        for name in _ACCUMULATED_FIELDS
        if getattr(start, name)
    }
    return replaced(fill_missing(record, start), **gathered)


@dataclass(frozen=True)
class MergedRun:
    id: str
    record: Run  # the effective entry's, with missing fields filled from the start
    effective_entry: Entry[Run]
    entries: tuple[Entry[Run], ...]
    gate: Entry[GateDecision] | None = None
    gate_caller: SenderContext | None = None  # whoever called the gate for it, or is calling

    @property
    def gate_caller_name(self) -> str | None:
        """The person who called the gate with their own token. They count as an actor, whomever the record names."""
        return self.gate_caller.acting_person if self.gate_caller else None

    @property
    def sent_by(self) -> tuple[str, ...]:
        """The people who sent its entries with their own tokens. Flushing somebody else's spool does not count."""
        return tuple(sorted({name for entry in self.entries if (name := entry.context.acting_person)}))

    @property
    def arrived_at(self) -> datetime:
        return self.entries[0].received_at

    @cached_property
    def began_at(self) -> datetime:
        """Its stated time, but no later than its arrival and no earlier than a gate decision that allowed it."""
        stated = min(self.record.stated_time or self.arrived_at, self.arrived_at)
        return max(stated, self.gate.received_at) if self.gate and self.gate.record.allowed else stated

    @cached_property
    def ended_at(self) -> datetime:
        """Its stated end, no later than its arrival. Equal to `began_at` when it reported no end time."""
        return max(self.began_at, min(self.record.finished_at or self.began_at, self.effective_entry.received_at))

    @cached_property
    def began_by(self) -> datetime:
        """The latest time at which it can have begun. Anything up to this time counts as before the run."""
        return max(self.began_at, min(end_of_second(self.began_at), self.arrived_at))

    @cached_property
    def ended_by(self) -> datetime:
        """The latest time at which it can have ended."""
        return max(self.ended_at, min(end_of_second(self.ended_at), self.effective_entry.received_at))

    @cached_property
    def time_order(self) -> tuple[datetime, datetime, int]:
        """Compares two runs in time. The order of arrival matters only for a run that states no time."""
        return self.began_at, self.ended_at, 0 if self.record.stated_time else self.entries[0].index

    @cached_property
    def sort_key(self) -> tuple[tuple[datetime, datetime, int], str]:
        """A total order: `time_order`, with ties broken by id."""
        return self.time_order, self.id

    @property
    def is_imported(self) -> bool:
        return self.effective_entry.is_imported

    @property
    def is_late(self) -> bool:
        ended = None if self.is_imported else self.record.finished_at
        return ended is not None and self.effective_entry.received_at - ended > LATE_AFTER

    @property
    def superseded(self) -> list[Entry[Run]]:
        """Endings that a later one replaced."""
        return [entry for entry in self.entries if is_ending(entry) and entry is not self.effective_entry]

    @cached_property
    def ran(self) -> bool:
        return self.record.status not in (Status.STARTED, Status.BLOCKED)

    @property
    def is_apply_that_ran(self) -> bool:
        return self.record.phase is Phase.APPLY and self.ran

    @property
    def failed_on_state_lock(self) -> bool:
        """The client records such a run as blocked. A script knows only that it failed, and with which error."""
        errors = (self.record.result and self.record.result.errors) or ()
        return self.record.status is Status.FAILED and any(_LOCK_ERROR in error.lower() for error in errors)

    def succeeded_as(self, phase: Phase) -> bool:
        return self.record.phase is phase and self.record.status is Status.SUCCEEDED

    def came_after(self, decision: Entry[Record]) -> bool:
        """Whether a decision that the ledger timestamped preceded this run. No future entry can satisfy this."""
        return decision.index < self.effective_entry.index and decision.received_at <= self.began_by

    def windows_before(self, limit: int) -> list[Window]:
        """Windows for the last `limit` entries up to this run's start. The limit is raised to allow for its own
        entries.
        """
        own = len(self.entries)
        if self.record.stated_time is None:
            return [Window(until=self.began_at, until_index=self.entries[0].index, limit=limit + own)]
        at_once = Window(
            self.began_at, self.began_by + MICROSECOND, limit=_MAX_SIMULTANEOUS_ENTRIES + own, keep_oldest=True
        )
        return [Window(until=self.began_at, limit=limit + own), at_once]


def end_of_second(stated: datetime) -> datetime:
    """A script's `date` drops the fraction of a second, so a time without one stands for its whole second."""
    return stated if stated.microsecond else stated.replace(microsecond=999_999)


def clock_offset(entries: Iterable[Entry[Record]]) -> timedelta:
    """What to add to the runner's times: positive for a slow clock.

    Arrival less `sent_at` is the clock's error plus the request's delay, so the smallest is the most accurate.
    """
    return clock_offset_from_times((entry.context.sent_at, entry.received_at) for entry in entries)


def clock_offset_from_times(sent_and_received: Iterable[tuple[datetime | None, datetime]]) -> timedelta:
    offset = min((received - sent for sent, received in sent_and_received if sent), default=timedelta())
    return offset if abs(offset) > CLOCK_TOLERANCE else timedelta()


def correct_clock(run: Run, offset: timedelta) -> Run:
    if not offset:
        return run
    started_at, finished_at = (time and shift_time(time, offset) for time in (run.started_at, run.finished_at))
    return replaced(run, started_at=started_at, finished_at=finished_at)


def shift_time(time: datetime, offset: timedelta) -> datetime:
    """Unchanged if the result would be no valid time."""
    try:
        return time + offset if time + offset >= EPOCH else time
    except OverflowError:
        return time


def load_run(store: EntryStore, run_id: str) -> MergedRun | None:
    entries = store.find(subject_key(run_id))  # even when the run is cached, so that the dependency is recorded
    kept: dict[str, MergedRun | None] = {} if store.run_cache is None else store.run_cache
    if run_id not in kept:
        kept[run_id] = _build_run(store, run_id, entries)
    return kept[run_id]


def _build_run(store: EntryStore, run_id: str, subject_entries: Sequence[Entry[Record]]) -> MergedRun | None:
    entries = of_kind(Run, subject_entries)
    if not entries:
        return None
    effective, record = merge_run_entries(entries)
    record = correct_clock(record, clock_offset(entries))
    gate = _find_gate_decision(store, subject_entries, record, effective)
    return MergedRun(run_id, record, effective, tuple(entries), gate, gate.context if gate else None)


def load_runs(store: EntryStore, entries: Iterable[Entry[Record]]) -> list[MergedRun]:
    """The merged runs that these entries belong to, in the order in which they began."""
    runs, cached = of_kind(Run, entries), store.run_cache or ()
    ids = {entry.subject for entry in runs}
    if not all(map(cached.__contains__, ids)):  # prefetch in one query
        new = (entry for entry in runs if entry.subject not in cached)
        store.find(
            *(key for entry in new for key in (subject_key(entry.subject), *gate_keys(entry.record))), window=UNTRACKED
        )
    return sorted(filter(None, [load_run(store, run_id) for run_id in ids]), key=attrgetter("sort_key"))


def find_other_runs(store: EntryStore, run: MergedRun, keys: Iterable[IndexKey], *windows: Window) -> list[MergedRun]:
    keys = list(keys)
    found = [entry for window in windows for entry in store.find(*keys, window=window) if entry.subject != run.id]
    return load_runs(store, found) if found else []


def find_neighbouring_runs(
    store: EntryStore, run: MergedRun, keys: Iterable[IndexKey], *windows: Window
) -> list[MergedRun]:
    """The other runs in windows with small limits.

    A timestamp at which the limit may have cut off some entries is left out entirely. Otherwise the order of arrival
    would decide which runs with that timestamp are found.
    """
    entries: list[Entry[Run]] = []
    for key, window in product(keys, windows):
        found = of_kind(Run, store.find(key, window=window))
        if len(found) == window.limit:
            times = [entry.envelope.occurred_at for entry in found]
            edge = (max if window.keep_oldest else min)(times)
            found = [entry for entry, at in zip(found, times) if at != edge or not entry.record.stated_time]
        entries += found
    return load_runs(store, (entry for entry in entries if entry.subject != run.id))


def gate_keys(run: Run) -> Iterator[IndexKey]:
    if run.phase is Phase.APPLY and run.plan_hash:
        yield gate_decisions_key(plan_file_key(run, run.plan_hash))


def _find_gate_decision(
    store: EntryStore, entries: Sequence[Entry[Record]], record: Run, effective: Entry[Run]
) -> Entry[GateDecision] | None:
    """The last gate decision for its key, else the last for its plan before it ended. A later one is a rerun's."""
    if record.phase not in (Phase.APPLY, Phase.STATE) or effective.is_imported:
        return None
    if own := _gates_before(effective, entries):
        return own[-1]
    ended_by = end_of_second(record.finished_at or effective.received_at)
    if effective.context.sent_at:  # it was sent at once, by a clock that may still be a little slow
        ended_by = shift_time(ended_by, CLOCK_TOLERANCE)
    for_plan = _gates_before(effective, store.find(*gate_keys(record), window=UNTRACKED))
    return next((gate for gate in reversed(for_plan) if gate.received_at <= ended_by), None)


def _gates_before(effective: Entry[Run], entries: Iterable[Entry[Record]]) -> list[Entry[GateDecision]]:
    return [gate for gate in of_kind(GateDecision, entries) if gate.index < effective.index]
