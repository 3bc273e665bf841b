"""Scores changes as suspects, with reasons. docs/incidents.md lists the same points.

It is a pure function of what runs recorded. It ignores what people concluded afterwards: links to incidents, notes, and
rollbacks of the change itself.
"""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from uuid import UUID

from infraledger.engine.index_keys import Target
from infraledger.engine.merged_runs import UNFINISHED_AFTER
from infraledger.engine.message_formatting import join_names
from infraledger.records.quantities import format_rough_duration, pluralize
from infraledger.records.runs import Phase, Status
from infraledger.records.verdicts import Control, Verdict
from infraledger.reports.history import RunFlag
from ledger.runs.models import RunRow

POINTS = {
    "time": 10,  # every change has these
    "destructive": 30,
    "failed-part-way": 30,
    "mismatched": 30,
    "waived": 30,
    "break-glass": 30,
    "state-gap": 40,
    "outside-change": 40,
    "drift": 30,
    "state-operation": 20,
    "by-hand": 15,
    "violation": 15,
    "unfinished": 15,
    "rolled-back-before": 15,
    "resource": 30,
    "affected": 5,
    "upstream": 2,
}
HALF_SCORE_AGE = timedelta(hours=12)  # a change of this age keeps half of its points, and one twice as old a third


@dataclass(frozen=True)
class UnrecordedChange:
    """A change that no run made. It happened between the previous check and the run that noticed it."""

    kind: Control  # a state gap, or drift
    after: datetime | None  # the time of the previous check, if there was one
    detail: str


@dataclass(frozen=True)
class CandidateChange:
    """A run that changed something, or noticed that somebody had, or both."""

    run: RunRow
    is_made_by_run: bool = True  # the run itself changed something in the window
    unrecorded: tuple[UnrecordedChange, ...] = ()
    is_affected: bool = False  # its stack is one that the query names
    path: tuple[Target, ...] = ()  # from an affected target up to its own
    touches_the_resource: bool = False
    earlier_rollback: RunRow | None = None  # that undid a change to one of the same resources

    @property
    def target(self) -> Target:
        return Target(self.run.stack, self.run.environment)

    @property
    def ended_at(self) -> datetime:
        run = self.run
        if run.status == Status.STARTED:
            return run.began_at + UNFINISHED_AFTER
        return max(run.began_at, min(run.finished_at or run.began_at, run.received_at))


@dataclass(frozen=True)
class Reason:
    signal: str
    message: str

    @property
    def points(self) -> int:
        return POINTS[self.signal]

    @property
    def is_routine(self) -> bool:
        """True if it only says when or where the change was, and not that it was risky."""
        return self.signal in ("time", "affected", "upstream")


@dataclass(frozen=True)
class Scored:
    reasons: tuple[Reason, ...]
    age: timedelta

    @property
    def points(self) -> int:
        return sum(reason.points for reason in self.reasons)

    @property
    def score(self) -> float:
        return self.points / (1 + self.age / HALF_SCORE_AGE)


@dataclass(frozen=True)
class Suspect(Scored):
    change: CandidateChange
    rollout: UUID | None = None
    other_applies: tuple["Suspect", ...] = ()  # of the same rollout, which rank lower

    @property
    def stack_count(self) -> int:
        return len({suspect.change.run.stack for suspect in (self, *self.other_applies)})


def rank_changes(changes: Iterable[CandidateChange], at: datetime) -> list[Suspect]:
    """Highest score first, then latest first."""
    suspects = [_score_change(change, at) for change in changes]
    return sorted(
        suspects, key=lambda suspect: (suspect.score, suspect.change.run.began_at, suspect.change.run.id), reverse=True
    )


def why_first(ranked: Sequence[Scored]) -> str:
    """One sentence on what puts the first suspect ahead of the rest. Empty if there is none."""
    if len(ranked) < 2:
        return "It is the only suspect in this window." if ranked else ""
    first, most_of_the_rest = ranked[0].points, max(suspect.points for suspect in ranked[1:])
    if first > most_of_the_rest:
        return "It is first because it has the strongest reasons for suspicion."
    if first == most_of_the_rest:
        return "It is first because it is the most recent of those with equally strong reasons."
    return "It is first because it is more recent than those with stronger reasons."


def group_by_rollout(ranked: Iterable[Suspect], rollouts: Mapping[UUID, UUID]) -> list[Suspect]:
    """Each rollout's applies become one suspect, with the rank of the likeliest. `rollouts` are by run.

    A rollback is grouped only with other rollbacks, and a run that noticed somebody else's change with nothing.
    """
    groups: dict[Hashable, list[Suspect]] = {}
    for suspect in ranked:
        run = suspect.change.run
        rollout = rollouts.get(run.id) if suspect.change.is_made_by_run else None
        key = (rollout, RunFlag.ROLLBACK in run.flags) if rollout and not suspect.change.unrecorded else run.id
        groups.setdefault(key, []).append(replace(suspect, rollout=rollout))
    return [replace(first, other_applies=tuple(others)) for first, *others in groups.values()]


def _score_change(change: CandidateChange, at: datetime) -> Suspect:
    age, when = _timing(change, at) if change.is_made_by_run else _timing_of_unrecorded(change, at)
    own = (
        (*_harm_reasons(change.run, at), *_exception_reasons(change.run), *_rollback_reasons(change))
        if change.is_made_by_run
        else ()
    )
    return Suspect((Reason("time", when), *_unrecorded_reasons(change), *own, *_relevance_reasons(change)), age, change)


def _timing(change: CandidateChange, at: datetime) -> tuple[timedelta, str]:
    run, at = change.run, max(at, change.run.began_at)  # it may have begun within the moment's second
    since_start = at - run.began_at
    if change.ended_at > at:
        return timedelta(), f"Still running at that moment: it began {format_rough_duration(since_start)} before."
    if run.status == Status.STARTED or not run.finished_at:
        return since_start, f"Began {format_rough_duration(since_start)} before."
    return at - change.ended_at, f"Ended {format_rough_duration(at - change.ended_at)} before."


def _timing_of_unrecorded(change: CandidateChange, at: datetime) -> tuple[timedelta, str]:
    """The time is uncertain, so half of the gap between the two checks is added to the age."""
    noticed, earliest = change.run.began_at, [found.after for found in change.unrecorded if found.after]
    words = f"Noticed {format_rough_duration(abs(at - noticed))} {'afterwards' if noticed > at else 'before'}"
    if not earliest:
        return abs(at - noticed) + HALF_SCORE_AGE, f"{words}, by the first run that checked."
    age = max(at - noticed, timedelta()) + (noticed - max(earliest)) / 2
    return age, f"{words}. It may have happened as early as {format_rough_duration(at - max(earliest))} before."


def _harm_reasons(run: RunRow, at: datetime) -> Iterator[Reason]:
    if RunFlag.DESTRUCTIVE in run.flags:
        words = f"it destroyed or replaced {pluralize(run.destroy, 'resource')}" if run.destroy else ""
        yield Reason("destructive", f"Destructive: {words or 'its plan destroys or replaces resources'}.")
    if run.status in (Status.FAILED, Status.CANCELLED):
        stopped = "Failed" if run.status == Status.FAILED else "Cancelled"
        yield Reason("failed-part-way", f"{stopped} part-way, so the stack may be half changed.")
    if run.status == Status.STARTED and at - run.began_at >= UNFINISHED_AFTER:
        yield Reason("unfinished", "Unfinished: it never reported an end.")


def _exception_reasons(run: RunRow) -> Iterator[Reason]:
    if Control.PLAN_MISMATCH in run.findings:
        yield Reason("mismatched", "Plan mismatch: it did not apply the plan that was reviewed.")
    if RunFlag.WAIVED in run.flags:
        yield Reason("waived", "Waived: it went ahead under a waiver of a policy.")
    if RunFlag.BREAK_GLASS in run.flags:
        yield Reason("break-glass", "Break-glass: it bypassed the usual controls.")
    if run.verdict == Verdict.VIOLATION and (
        others := [control for control in run.findings if control != "plan-mismatch"]
    ):
        yield Reason("violation", f"Broke the rules: {join_names(others)}.")
    if run.phase == Phase.STATE:
        yield Reason("state-operation", "Edited the state directly, with no plan.")
    if run.source == "person":
        yield Reason("by-hand", f"Outside the pipeline: recorded by hand, with {run.sender}’s own token.")


def _unrecorded_reasons(change: CandidateChange) -> Iterator[Reason]:
    for found in change.unrecorded:
        if found.kind is Control.STATE_GAP:
            yield Reason("state-gap", "Outside the pipeline: the state file changed, and no recorded run changed it.")
        else:
            yield Reason("drift", f"Outside the pipeline: drift was first seen in {found.detail}.")


def _rollback_reasons(change: CandidateChange) -> Iterator[Reason]:
    if rollback := change.earlier_rollback:
        ago, why = format_rough_duration(change.run.began_at - rollback.began_at), rollback.intent[:200]
        words = f"a change to the same resources was undone in {rollback.environment} {ago} earlier"
        yield Reason("rolled-back-before", f"Rolled back before: {words}{why and f' (“{why}”)'}.")


def _relevance_reasons(change: CandidateChange) -> Iterator[Reason]:
    if change.touches_the_resource:
        yield Reason("resource", "Touched the resource that was asked about.")
    yield from target_reasons(change.is_affected, change.path)


def target_reasons(is_affected: bool, path: tuple[Target, ...]) -> Iterator[Reason]:
    if is_affected:
        yield Reason("affected", "In the affected stack itself.")
    elif path:
        home = path[0].environment
        first, *rest = (target.stack + f" ({target.environment})" * (target.environment != home) for target in path)
        through = f", through {join_names(rest[:-1])}" if rest[:-1] else ""
        yield Reason("upstream", f"Upstream: {first} depends on {rest[-1]}{through}.")
