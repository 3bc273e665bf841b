"""How far a rollout has got on each target, and what is merged and not yet applied. docs/rollouts.md has the rules."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from infraledger.controls.assessment import Assessment
from infraledger.controls.registry import Remedy, controls_with
from infraledger.engine.index_keys import Target
from infraledger.engine.plan_matching import same_commit
from infraledger.records.field_types import StrEnum
from infraledger.records.runs import Phase, Status
from infraledger.records.verdicts import Control
from infraledger.reports.pull_request_check import APPROVAL_CONTROLS
from infraledger.reports.rollout_runs import GATE, NO_ROLLOUT, PullRequestStatus, RolloutRun

# A pull request's plan is often not saved, although the plan that is applied will be.
_BLOCKING = controls_with(Remedy.OTHER) - {Control.PLAN_UNSAVED}
_NEVER_APPLIED = "reverted before it was applied"


class TargetState(StrEnum):
    """Those that most need a person come first."""

    FAILED = "failed"
    ROLLED_BACK = "rolled-back"
    BLOCKED = "blocked"
    AWAITING_APPROVAL = "awaiting-approval"
    WAITING = "waiting"
    PLANNED = "planned"
    APPLIED = "applied"


class Rollback(NamedTuple):
    id: str
    began_at: datetime
    # A git revert undoes only some of what an apply carried. Empty for any other rollback, which undoes all of it.
    reverts: Collection[str] = ()
    applied_code_at: datetime | None = None


@dataclass(frozen=True)
class TargetHistory:
    """What happened on a rollout's targets outside the rollout."""

    # For each renamed target its current name, and None for each retired one.
    names: Mapping[Target, str | None] = field(default_factory=dict)
    # By the id of the run that they undid.
    rollbacks: Mapping[str, Sequence[Rollback]] = field(default_factory=dict)
    # By current name: runs of any rollout that have an `applied_code_at`, oldest first.
    applied_code: Mapping[Target, Sequence[RolloutRun]] = field(default_factory=dict)

    def current_target(self, run: RolloutRun) -> Target:
        target = Target(run.stack, run.environment)
        return Target(name, run.environment) if self.names and (name := self.names.get(target)) else target


class TargetProgress(NamedTuple):
    target: Target
    state: TargetState
    run: RolloutRun  # the one that decides the state
    runs: Sequence[RolloutRun]  # all of the rollout's on this target, oldest first
    note: str = ""
    unapplied_since: datetime | None = None  # the time of the merge, while the change is merged and not yet applied
    is_before_gate: bool = False  # so `with_gate` may change its state

    @property
    def run_id(self) -> str | None:
        """Of the run that decides the state or, for a refusal by the gate, of the last run before it."""
        return next((run.id for run in (self.run, *reversed(self.runs)) if run.phase != GATE), None)

    @property
    def has_changes(self) -> bool:
        return self.state is not TargetState.APPLIED or any(run.changes_something for run in self.runs)

    def with_gate(self, assessment: Assessment) -> TargetProgress:
        """`assessment` is what the gate would say now."""
        state, controls = gate_state(assessment, was_refused=self.run.was_allowed is False)
        if state is None:
            return self
        evidence = assessment.evidence
        is_unheard = evidence.pull_requests and not evidence.forge.pull_requests and not assessment.case.decisions
        if (
            state is TargetState.AWAITING_APPROVAL
            and is_unheard
            and self.unapplied_since
            and self.run.was_allowed is None
        ):
            # With no forge sender, the reviews of a merged pull request arrive only when its apply asks the gate.
            return self._replace(note="no review reported yet")
        note = ", ".join(controls) if controls else "no rules name this environment"
        return self._replace(state=state, note="" if controls == [Control.UNAPPROVED] else note)


def gate_state(assessment: Assessment, *, was_refused: bool = False) -> tuple[TargetState | None, list[Control]]:
    """Blocked, awaiting approval or neither, and the controls that cause it.

    What time or the pipeline will clear, such as a freeze or promotion, blocks only once the gate has refused.
    """
    controls = list(dict.fromkeys(finding.control for finding in assessment.findings if not finding.excepted))
    for state, causes in ((TargetState.BLOCKED, _BLOCKING), (TargetState.AWAITING_APPROVAL, APPROVAL_CONTROLS)):
        if found := [control for control in controls if control in causes]:
            return state, found
    return (TargetState.BLOCKED, controls) if was_refused and not assessment.allowed else (None, [])


class Rollout:
    def __init__(self, runs: Iterable[RolloutRun], statuses: Iterable[PullRequestStatus] = ()) -> None:
        """`runs` are all of one rollout's, and there is at least one."""
        self.runs = sorted(runs, key=lambda run: (run.began_at, run.first_index))
        self._statuses = sorted(statuses, key=lambda status: (status.at, status.is_closed))
        self.id = self.runs[0].rollout
        by_forge = min((status.merged_at for status in self._statuses if status.merged_at), default=None)
        self.merged_at = by_forge or min((run.merged_at for run in self.runs if run.merged_at), default=None)
        self._dropped = _dropped_stacks(self.runs)

    @property
    def closed_at(self) -> datetime | None:
        """When it was closed without a merge, unless it has been reopened."""
        closed_at = None
        for status in self._statuses:
            closed_at = (closed_at or status.at) if status.is_closed else None
        return None if self.merged_at else closed_at

    def limited_to(self, targets: Collection[Target]) -> Rollout:
        """With only those targets' runs, which may be none. What the others showed of its merge and its head stays."""
        limited = copy(self)
        limited.runs = [run for run in self.runs if (run.stack, run.environment) in targets]
        return limited

    def targets(self, history: TargetHistory) -> list[TargetProgress]:
        """Sorted by stack and environment."""
        rollbacks = self.rollbacks_of(self.runs, history)
        undoing = {rollback.id for _, rollback in rollbacks}
        reverts = (rollback.applied_code_at for _, rollback in rollbacks if rollback.reverts)
        reverted_at = min(filter(None, reverts), default=None)
        by_target: dict[Target, list[RolloutRun]] = defaultdict(list)
        for run in self.runs:
            if run.id not in undoing:  # a rollback may name the pull request that it undoes
                by_target[history.current_target(run)].append(run)
        return [
            self._finished(target, runs, history, reverted_at) or self._unfinished(target, runs, history)
            for target, runs in sorted(by_target.items())
        ]

    def rollbacks_of(self, runs: Iterable[RolloutRun], history: TargetHistory) -> list[tuple[RolloutRun, Rollback]]:
        """Those that undid this rollout's change, each with the run that it undid."""
        found = ((run, rollback) for run in runs for rollback in history.rollbacks.get(run.id, ()))
        return [(run, rollback) for run, rollback in found if not rollback.reverts or self.id in rollback.reverts]

    def _finished(
        self, target: Target, runs: Sequence[RolloutRun], history: TargetHistory, reverted_at: datetime | None
    ) -> TargetProgress | None:
        """None unless the target has had the change."""
        current = _of_newest_code(runs)
        applies = _full_applies(current)
        last = _last_attempt(current)
        is_empty = last.status == Status.SUCCEEDED and not last.changes_something and not last.is_partial
        if is_empty and not applies:
            applies = _full_applies(runs)  # of an earlier commit, and nothing has changed since
        note = ""
        if not applies and not (is_empty and self.merged_at) and (later := self._later_code(target, current, history)):
            if reverted_at and later.applied_code_at and later.applied_code_at >= reverted_at:
                return TargetProgress(target, TargetState.ROLLED_BACK, later, runs, _NEVER_APPLIED)
            applies, note = [later], "with a later change" if later.changes_something else "nothing was left to change"
        if not applies and not (is_empty and self.merged_at):
            return None
        applied = next((run for run in reversed(applies) if run.changes_something), applies[0] if applies else last)
        if self.id in applied.reverts:
            return TargetProgress(target, TargetState.ROLLED_BACK, applied, runs, _NEVER_APPLIED)
        if any(rollback.began_at >= applied.began_at for _, rollback in self.rollbacks_of(applies, history)):
            return TargetProgress(target, TargetState.ROLLED_BACK, applied, runs)
        return TargetProgress(target, TargetState.APPLIED, applied, runs, note)

    def _later_code(self, target: Target, runs: Sequence[RolloutRun], history: TargetHistory) -> RolloutRun | None:
        """The first run after which the target had code as new as this change, although that run does not name it."""
        if not self.merged_at:
            return None
        stopped = [run.began_at for run in runs if _stopped_part_way(run)]
        for run in history.applied_code.get(target, ()):
            is_after_failures = not stopped or run.began_at > stopped[-1]
            if run.applied_code_at and run.applied_code_at >= self.merged_at and is_after_failures:
                return run
        return None

    def _unfinished(self, target: Target, runs: Sequence[RolloutRun], history: TargetHistory) -> TargetProgress:
        current = _of_newest_code(runs)
        last = _last_attempt(current)
        last_apply = next((run for run in reversed(current) if run.phase != Phase.PLAN), last)
        is_retired = history.names.get(target, target.stack) is None
        is_dropped = all(run.stack in self._dropped for run in runs)
        since = None if is_retired or is_dropped else self.merged_at

        def progress(state: TargetState, run: RolloutRun, note: str = "") -> TargetProgress:
            return TargetProgress(target, state, run, runs, note, since)

        if _stopped_part_way(last_apply):
            return progress(TargetState.FAILED, last_apply, "cancelled" * (last_apply.status == Status.CANCELLED))
        if is_retired or is_dropped or self.closed_at:
            why = "retired" if is_retired else "at an earlier commit" if is_dropped else "closed"
            return progress(TargetState.PLANNED, last, why)
        ahead = TargetState.WAITING if self.merged_at else TargetState.PLANNED
        if last.phase == Phase.PLAN and last.status == Status.FAILED:
            return progress(TargetState.FAILED, last, "its plan failed")
        if last.status == Status.STARTED:
            return progress(ahead, last, "applying" if last.phase == Phase.APPLY else "planning")
        if last.status == Status.BLOCKED and last.was_allowed is not False:
            return progress(TargetState.BLOCKED, last, f"its {last.phase} could not start")
        if last.status == Status.CANCELLED:
            return progress(ahead, last, "its plan was cancelled")
        if last.phase == Phase.APPLY and last.status == Status.SUCCEEDED:
            return progress(ahead, last, "applied in part")
        if not last.changes_something and last.phase == Phase.PLAN:
            return progress(ahead, last, "no changes")
        return progress(ahead, last)._replace(is_before_gate=True)


def _dropped_stacks(runs: Sequence[RolloutRun]) -> set[str]:
    """The stacks that were planned only before the pull request's last push, when others were planned after it."""
    plans = (run for run in runs if run.phase == Phase.PLAN and not run.merged_at and run.head_commit)
    heads = list(dict.fromkeys(run.head_commit for run in plans))
    merged_head = next((run.head_commit for run in runs if run.merged_at and run.head_commit in heads), None)
    earlier = set(heads) - {merged_head or next(reversed(heads), None)}
    current = {run.stack for run in runs if run.merged_at or run.head_commit not in earlier}
    return {run.stack for run in runs} - current


def _of_newest_code(runs: Sequence[RolloutRun]) -> Sequence[RolloutRun]:
    """Leaves out the runs of the pull request's earlier commits, even one that was run again after the merge."""
    if len(runs) == 1:
        return runs
    newest = next((run for run in reversed(runs) if run.merged_at), runs[-1])
    commit = newest.head_commit or newest.commit
    return [
        run
        for run in runs
        if run.merged_at or (own := run.head_commit or run.commit) == commit or same_commit(own, commit)
    ]


def _last_attempt(runs: Sequence[RolloutRun]) -> RolloutRun:
    """A plan that was cancelled or is still running does not replace an earlier run."""
    unfinished = (Status.CANCELLED, Status.STARTED)
    return next((run for run in reversed(runs) if run.phase != Phase.PLAN or run.status not in unfinished), runs[-1])


def _full_applies(runs: Sequence[RolloutRun]) -> list[RolloutRun]:
    """An apply that is limited to some resources counts only if nothing more was planned."""
    succeeded = [run for run in runs if run.status == Status.SUCCEEDED]
    is_more_planned = any(run.phase == Phase.PLAN and run.changes_something and not run.is_partial for run in succeeded)
    return [run for run in succeeded if run.phase == Phase.APPLY and not (run.is_partial and is_more_planned)]


def _stopped_part_way(run: RolloutRun) -> bool:
    return run.phase == Phase.APPLY and run.status in (Status.FAILED, Status.CANCELLED)


def group_rollouts(runs: Iterable[RolloutRun], statuses: Iterable[PullRequestStatus] = ()) -> list[Rollout]:
    by_rollout: dict[str, list[RolloutRun]] = defaultdict(list)
    statuses_by_rollout: dict[str, list[PullRequestStatus]] = defaultdict(list)
    for run in runs:
        by_rollout[run.rollout].append(run)
    for status in statuses:
        statuses_by_rollout[status.rollout].append(status)
    by_rollout.pop(NO_ROLLOUT, None)
    return [Rollout(own, statuses_by_rollout[rollout]) for rollout, own in by_rollout.items()]


def applied_code_by_target(
    runs: Iterable[RolloutRun], merge_times: Mapping[str, datetime | None], history: TargetHistory
) -> dict[Target, list[RolloutRun]]:
    """For `TargetHistory.applied_code`. `merge_times` are by rollout.

    A run that does not know when its change was merged gives the time when it reached this target. In a later
    environment that can be after newer changes were merged, so the rollout's own time replaces it.
    """
    by_target: dict[Target, list[RolloutRun]] = defaultdict(list)
    for run in sorted((run for run in runs if run.applied_code_at), key=lambda run: (run.began_at, run.first_index)):
        merged_at = merge_times.get(run.rollout) if run.applied_code_at == run.merged_at else None
        by_target[history.current_target(run)].append(run._replace(applied_code_at=merged_at) if merged_at else run)
    return by_target


def unapplied_changes(
    runs: Sequence[RolloutRun], statuses: Iterable[PullRequestStatus], names: Mapping[Target, str | None]
) -> list[tuple[Rollout, TargetProgress]]:
    """What was merged and not applied, among all the runs of a period. `names` is as in `TargetHistory`."""
    rollouts = group_rollouts(runs, statuses)
    merge_times = {rollout.id: rollout.merged_at for rollout in rollouts}
    history = TargetHistory(names, applied_code=applied_code_by_target(runs, merge_times, TargetHistory(names)))
    return [
        (rollout, progress)
        for rollout in rollouts
        if rollout.merged_at
        for progress in rollout.targets(history)
        if progress.unapplied_since
    ]
