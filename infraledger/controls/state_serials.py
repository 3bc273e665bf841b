"""The control on state serials: was the state written outside a recorded run?"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from math import inf
from typing import NamedTuple

from infraledger.engine.entry_store import EntryStore, Window
from infraledger.engine.index_keys import IndexKey, RunTimeline, lineage_key, timeline_key
from infraledger.engine.merged_runs import NEIGHBOUR_LIMIT, UNFINISHED_AFTER, MergedRun, find_neighbouring_runs
from infraledger.engine.message_formatting import describe_run
from infraledger.engine.plan_matching import same_state
from infraledger.records.runs import Phase, State, Status
from infraledger.records.verdicts import Control, Finding

_OLD_STATE_ADVICE = "Find out who put the older state back, and plan again."


class StateSerial(NamedTuple):
    run: MergedRun
    lineage: str | None
    before: int | None  # the serial when it began
    after: int | None  # the serial when it ended, as far as it could know
    writes: bool

    @property
    def known_at(self) -> datetime:
        """When `after` was the current serial. A slow plan's serial may be as old as its start."""
        return self.run.ended_at if self.writes else self.run.began_at

    def stepped_from(self, serial: int) -> bool:
        return self.before is not None and self.after is not None and self.before <= serial < self.after


def state_serial_of(run: MergedRun) -> StateSerial:
    state, phase = run.record.state or State(), run.record.phase
    before, after = state.serial_before, state.serial_after
    refreshed = phase is Phase.DRIFT and before is not None and after is not None and after > before
    if refreshed or phase in (Phase.APPLY, Phase.STATE):
        return StateSerial(run, state.lineage, before, after, writes=True)
    seen = after if before is None else before
    return StateSerial(run, state.lineage, seen, seen, writes=False)


def state_gap(store: EntryStore, run: MergedRun) -> Iterator[Finding]:
    """Compares the serial that a run found with the last one known before it."""
    own = state_serial_of(run)
    if not run.ran or not own.lineage or own.before is None:
        return
    keys = [timeline_key(run.record, RunTimeline.WRITES), timeline_key(run.record, RunTimeline.RUNS)]
    earlier = _neighbouring_serials(store, run, keys, *run.windows_before(NEIGHBOUR_LIMIT))
    last = max((serial for serial in earlier if _came_before(serial, own)), key=_recency, default=None)
    if last is None or last.after is None:
        return
    if last.lineage != own.lineage:
        message, advice = _old_lineage_message(store, own, last), _OLD_STATE_ADVICE
    elif own.before < last.after:
        message, advice = _old_serial_message(own, last, earlier), _OLD_STATE_ADVICE
    else:
        message = _gap_message(store, own, last, earlier) if own.before > last.after else None
        advice = "Find out who wrote it. If a run's record is missing, sending it clears this."
    if message:
        yield Finding.advised(Control.STATE_GAP, message, advice)


def _neighbouring_serials(
    store: EntryStore, run: MergedRun, keys: Iterable[IndexKey], *windows: Window
) -> list[StateSerial]:
    """The serials of other runs on the same state. Blocked runs are left out: their serial comes from a stale plan."""
    others = (
        other
        for other in find_neighbouring_runs(store, run, keys, *windows)
        if other.record.status is not Status.BLOCKED
    )
    return [state_serial_of(other) for other in others if same_state(run.record.state, other.record.state)]


def _came_before(other: StateSerial, own: StateSerial) -> bool:
    """Within one second the clock cannot tell, and only a lower serial shows which came first."""
    if not other.run.ran or not other.lineage or other.after is None:
        return False
    if other.run.ended_by <= own.run.began_at and other.run.time_order < own.run.time_order:
        return True
    return other.run.ended_at <= own.run.began_by and other.lineage == own.lineage and other.after < (own.before or 0)


def _recency(serial: StateSerial) -> tuple[object, ...]:
    return serial.known_at, serial.after, serial.run.id


def _old_lineage_message(store: EntryStore, own: StateSerial, last: StateSerial) -> str | None:
    """A new lineage is a new state. One that comes back is an old state put back."""
    run = own.run
    may_be_slow = not run.record.started_at and not own.writes
    keys, window = [lineage_key(run.record, own.lineage or "")], Window(until=last.run.began_at, limit=NEIGHBOUR_LIMIT)
    if may_be_slow or not _neighbouring_serials(store, run, keys, window):
        return None
    return (
        f"The {describe_run(run)} saw the lineage {own.lineage}, "
        f"but the {describe_run(last.run)} had already seen it replaced by {last.lineage}."
    )


def _old_serial_message(own: StateSerial, last: StateSerial, earlier: Sequence[StateSerial]) -> str | None:
    """A run with no start time may just be slow or late, unless it wrote from a serial that another run already had."""
    taken = any(serial.lineage == own.lineage and serial.stepped_from(own.before or 0) for serial in earlier)
    if not own.run.record.started_at and not (own.writes and taken):
        return None
    return (
        f"The {describe_run(own.run)} saw serial {own.before}, "
        f"but the {describe_run(last.run)} had left it at {last.after}."
    )


def _gap_message(store: EntryStore, own: StateSerial, last: StateSerial, earlier: Sequence[StateSerial]) -> str | None:
    run = own.run
    if any(_saw_it_first(serial, own, last) for serial in earlier):
        return None
    later = Window(since=run.began_at, limit=NEIGHBOUR_LIMIT, keep_oldest=True)
    nearby = [*earlier, *_neighbouring_serials(store, run, [timeline_key(run.record, RunTimeline.WRITES)], later)]
    spans = [span for serial in nearby if (span := _serials_written(serial, own, last))]
    gap = _first_gap(last.after or 0, own.before or 0, spans)
    if gap is None:
        return None
    return (
        f"The state went from serial {gap[0]} to {gap[1]} outside any recorded run, "
        f"between the {describe_run(last.run)} and the {describe_run(run)}."
    )


def _saw_it_first(other: StateSerial, own: StateSerial, last: StateSerial) -> bool:
    """Of runs that find the same gap at once, only the first reports it."""
    same = other.run.ran and (other.lineage, other.before) == (own.lineage, own.before)
    return same and other.run.sort_key < own.run.sort_key and _came_before(last, other)


def _serials_written(writer: StateSerial, own: StateSerial, last: StateSerial) -> tuple[float, float] | None:
    """The range of serials that a run wrote. A run in between that recorded no serial may have written any."""
    if not writer.writes or writer.lineage not in (None, own.lineage):
        return None
    run = writer.run
    ended_at = run.ended_at if run.ran else run.began_at + UNFINISHED_AFTER
    in_between = run.id != last.run.id and ended_at >= last.known_at and run.began_at <= own.run.ended_at
    if None in (writer.before, writer.after) and not in_between:
        return None
    return -inf if writer.before is None else writer.before, inf if writer.after is None else writer.after


def _first_gap(start: int, end: int, spans: Iterable[tuple[float, float]]) -> tuple[int, int] | None:
    reached: float = start
    for low, high in sorted([*spans, (end, inf)]):
        if reached < low <= end:
            return int(reached), int(low)
        reached = max(reached, high)
    return None
