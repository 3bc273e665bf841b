"""Where each target of a pull request stands, and the commit status that they add up to."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import Enum

from infraledger.controls.assessment import Assessment
from infraledger.controls.policies import used_waivers
from infraledger.controls.registry import Remedy, controls_with
from infraledger.engine.index_keys import Target
from infraledger.engine.merged_runs import MergedRun
from infraledger.records.ids import plan_id
from infraledger.records.plans import Plan
from infraledger.records.pull_request_comments import CheckState
from infraledger.records.quantities import pluralize
from infraledger.records.runs import Status
from infraledger.records.verdicts import Control, Finding
from infraledger.reports.memories import Memory

# These depend on when and in which order the change is applied, which is decided after the merge.
_SET_ASIDE = frozenset({Control.PROMOTION_SKIPPED, Control.FREEZE})
APPROVAL_CONTROLS = controls_with(Remedy.ANOTHER_APPROVER, Remedy.PLAN_APPROVAL)


class Readiness(Enum):
    """In the order shown. Each value follows a count, as in "2 blocked"."""

    BLOCKED = "blocked"
    PLAN_FAILED = "failed to plan"
    APPLY_FAILED = "failed to apply"
    VIOLATION = "applied in violation"
    UNREPORTED = "not planned yet"
    AWAITING_POLICY = "awaiting policy results"
    AWAITING_APPROVAL = "awaiting approval"
    REMOVED = "deleted from the code"
    READY = "ready"
    APPLIED = "applied"
    UNCHANGED = "unchanged"


_PASSING = frozenset({Readiness.REMOVED, Readiness.READY, Readiness.APPLIED, Readiness.UNCHANGED})
_FAILING = frozenset({Readiness.BLOCKED, Readiness.PLAN_FAILED, Readiness.APPLY_FAILED, Readiness.VIOLATION})


@dataclass(frozen=True)
class TargetCheck:
    target: Target
    state: Readiness
    path: str | None = None  # of its page in the ledger
    plan: Plan | None = None
    findings: tuple[Finding, ...] = ()
    is_unjudged: bool = False  # no rules name its environment
    carries: frozenset[int] = frozenset()  # pull requests
    expires_at: datetime | None = None  # when the first approval, waiver or break-glass that it relies on runs out
    memories: Sequence[Memory] = ()


def check_unfinished_plan(run: MergedRun) -> TargetCheck:
    state = Readiness.UNREPORTED if run.record.status is Status.STARTED else Readiness.PLAN_FAILED
    return TargetCheck(Target.of(run.record), state, f"/runs/{run.id}")


def check_plan(run: MergedRun, gate: Assessment) -> TargetCheck:
    """`gate` is what the gate would say now to an apply of the plan."""
    record, findings = run.record, _findings(gate)
    controls = {finding.control for finding in findings if not finding.excepted}
    is_unjudged = not gate.case.rules.names_environment
    if is_unjudged or controls - APPROVAL_CONTROLS - {Control.POLICY_MISSING}:
        state = Readiness.BLOCKED
    elif controls:
        state = Readiness.AWAITING_POLICY if Control.POLICY_MISSING in controls else Readiness.AWAITING_APPROVAL
    else:
        state = Readiness.UNCHANGED if record.plan_is_empty else Readiness.READY
    page = record.plan_hash and f"/plans/{plan_id(record.stack, record.environment, record.plan_hash)}"
    return TargetCheck(
        Target.of(record),
        state,
        page or f"/runs/{run.id}",
        record.plan,
        findings,
        is_unjudged,
        carries=frozenset(pull_request.number for pull_request in gate.evidence.pull_requests),
        expires_at=next_expiry(gate),
    )


def check_apply(apply: Assessment) -> TargetCheck:
    run, findings = apply.run, _findings(apply)
    is_unjudged = not apply.case.rules.names_environment
    if run.record.status is not Status.SUCCEEDED:
        state = Readiness.APPLY_FAILED
    elif any(not finding.excepted for finding in findings):
        state = Readiness.VIOLATION
    else:
        state = Readiness.BLOCKED if is_unjudged else Readiness.APPLIED
    return TargetCheck(Target.of(run.record), state, f"/runs/{run.id}", apply.evidence.plan, findings, is_unjudged)


def _findings(assessment: Assessment) -> tuple[Finding, ...]:
    return tuple(finding for finding in assessment.findings if finding.control not in _SET_ASIDE)


def next_expiry(gate: Assessment) -> datetime | None:
    """When the first approval, waiver or break-glass that the assessment relies on runs out."""
    return min((end for end in _expiries(gate) if end and end > gate.run.began_at), default=None)


def _expiries(gate: Assessment) -> Iterator[datetime | None]:
    case = gate.case
    yield from (waiver.ends_at for waiver in used_waivers(case))
    yield from (review.at + case.requirements.approval_life for tally in case.tallies for review in tally.counted)
    yield case.requested_break_glass.until if case.requested_break_glass else None


@dataclass(frozen=True)
class PullRequestCheck:
    repository: str
    number: int
    commit: str
    targets: Sequence[TargetCheck]
    has_expected_targets: bool  # a pipeline has said which targets this commit changes, if any

    @property
    def is_empty(self) -> bool:
        return not self.targets and not self.has_expected_targets

    @property
    def unreported(self) -> int:
        return sum(target.state is Readiness.UNREPORTED for target in self.targets)

    @property
    def state(self) -> CheckState:
        states = {target.state for target in self.targets}
        if self.is_empty or self.unreported:
            return CheckState.PENDING
        if states & _FAILING:
            return CheckState.FAILURE
        return CheckState.SUCCESS if states <= _PASSING else CheckState.PENDING

    @property
    def description(self) -> str:
        """Holds no text from a record."""
        if not self.targets:
            return "No stack is affected" if self.has_expected_targets else "No plan has been recorded yet"
        return f"{pluralize(len(self.targets), 'target')}: {count_states(self.targets, limit=4)}"

    @property
    def carries(self) -> list[int]:
        return sorted({number for target in self.targets for number in target.carries} - {self.number})

    @property
    def expires_at(self) -> datetime | None:
        return min(filter(None, (target.expires_at for target in self.targets)), default=None)


def count_states(targets: Iterable[TargetCheck], limit: int = len(Readiness)) -> str:
    """`1 blocked, 2 ready`."""
    counts = Counter(target.state for target in targets)
    parts = [f"{counts[state]:,} {state.value}" for state in Readiness if counts[state]]
    return ", ".join(parts[:limit]) + (", …" if parts[limit:] else "")
