"""Which rollouts a run belongs to, and the few facts about it from which rollout_states.py works out their states.

A rollout is one pull request, or one commit that is in none, on its way through every stack and environment.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import lru_cache
from hashlib import blake2b
from typing import NamedTuple

from infraledger.engine.approval_tallies import changed_something
from infraledger.engine.base_commits import DEFAULT_BRANCHES
from infraledger.engine.carried_commits import CarriedCommit, listed_commits
from infraledger.engine.cases import RunCase
from infraledger.engine.evidence import Evidence
from infraledger.engine.plan_matching import same_commit
from infraledger.engine.reverts import changes_reverted_in
from infraledger.records.decisions import GateDecision
from infraledger.records.entries import Entry
from infraledger.records.forges import ForgePullRequest
from infraledger.records.history import Commit, PullRequest
from infraledger.records.ids import content_id
from infraledger.records.plans import Plan
from infraledger.records.runs import PARTIAL_FLAGS, Phase, Run, Status, Trigger
from infraledger.records.verdicts import Control
from infraledger.reports.notes import Notes, declared_rollback

# For a run that is in no rollout, and only shows that its target has some merged code: a clean drift check, say.
NO_ROLLOUT = "00000000-0000-0000-0000-000000000000"
GATE = "gate"  # in place of a phase, for a refusal by the gate

_MAX_ROLLOUTS_OF_RUN = 50  # the newest. Older ones still count as applied, by `applied_code_at`
_MAX_TEXT_LENGTH = 300
_MAX_LISTED = 20  # decisions, and failed policies


@lru_cache(maxsize=1024)
def rollout_id(repository: str | None, change: int | str) -> str:
    """`change` is a pull request's number, or a commit. The rollout's page is /rollouts/ID."""
    return content_id("rollout", repository or "", change)


class RolloutRun(NamedTuple):
    """One run, or one refusal by the gate, in one rollout."""

    rollout: str
    id: str
    first_index: int
    stack: str
    environment: str
    began_at: datetime
    phase: str
    status: str
    commit: str
    head_commit: str  # of the pull request, and empty when the record does not say
    merged_at: datetime | None  # of the rollout's change, as this run knew it
    changes_something: bool
    is_partial: bool  # limited to some resources, as by -target
    was_allowed: bool | None  # by the gate. None when it was not asked
    # After this run, its target had everything that was merged up to this time. None if the run does not show that.
    applied_code_at: datetime | None
    changes_hash: str = ""  # shortened
    gate_inputs: str = ""  # a hash of what the gate would judge, apart from the target and the changes themselves
    types_hash: str = ""  # of the resource types that it touches and destroys, which can call for a full review
    refused_for: str = ""  # the controls, in a refusal by the gate
    reverts: Sequence[str] = ()  # the rollouts that it undoes by a git revert
    # `Rollout` reads none of the rest.
    repository: str = ""
    number: int | None = None
    title: str = ""
    author: str = ""
    url: str = ""
    decisions: Sequence[str] = ()  # each is "TIME DECISION APPROVER"
    failed_policies: Sequence[str] = ()


class PullRequestStatus(NamedTuple):
    """What a forge said of a pull request at one time."""

    rollout: str
    at: datetime
    merged_at: datetime | None
    is_closed: bool


def pull_request_status(entry: Entry[ForgePullRequest]) -> PullRequestStatus:
    record = entry.record
    at = record.looked_up_at or record.updated_at or entry.received_at
    merged_at = record.merged_at or (at if any(carrier.landed for carrier in record.carriers) else None)
    return PullRequestStatus(rollout_id(record.repository, record.number), at, merged_at, record.closed)


def rollout_runs_of(case: RunCase, notes: Notes = ()) -> list[RolloutRun]:
    """One for each of the run's rollouts, the newest change first. An imported run has none."""
    evidence, run = case.evidence, case.evidence.run
    record = evidence.merged_record
    if run.is_imported or record.phase is Phase.STATE:
        return []
    plans = (*evidence.plan_runs, *evidence.earlier_plans)
    plans_of_commit = [plan for plan in plans if same_commit(plan.record.commit, record.commit)]
    first_seen_at = min(other.began_at for other in (run, *plans_of_commit))
    code = _Code(record, run.record.pull_requests or record.pull_requests, first_seen_at)
    changes_something = changed_something(evidence)
    is_scheduled = record.pipeline is not None and record.pipeline.trigger is Trigger.SCHEDULE
    is_routine = record.phase is Phase.DRIFT or (is_scheduled and not changes_something)
    applied_code_at = code.time(may_guess=not is_routine) if _applied_all_its_code(evidence) else None
    if is_routine and not applied_code_at:
        return []
    failed = (result.value.policy or result.value.engine for result in evidence.policy_results if result.value.failed)
    row = RolloutRun(
        rollout=NO_ROLLOUT,
        id=run.id,
        first_index=run.entries[0].index,
        stack=record.stack,
        environment=record.environment,
        began_at=run.began_at,
        phase=str(record.phase),
        status=str(record.status),
        commit=record.commit or "",
        head_commit="",
        merged_at=None,
        changes_something=changes_something,
        is_partial=bool(evidence.flags & PARTIAL_FLAGS),
        was_allowed=run.gate.record.allowed if run.gate else None,
        applied_code_at=applied_code_at,
        reverts=_reverted_rollouts(case, notes, is_applied=applied_code_at is not None),
    )
    if is_routine:
        return [row]
    row = row._replace(
        changes_hash=((record.plan and record.plan.changes_hash) or "")[-8:],
        gate_inputs="" if run.is_apply_that_ran else _gate_inputs(case),
        types_hash="" if run.is_apply_that_ran else _types_hash(record.plan),
        decisions=[
            f"{review.at.isoformat()} {review.decision} {review.approver[:_MAX_TEXT_LENGTH]}"
            for review in case.decisions[-_MAX_LISTED:]
        ],
        failed_policies=sorted({(name or "a policy")[:_MAX_TEXT_LENGTH] for name in failed})[:_MAX_LISTED],
    )
    # The forge gives an apply the pull request that its pipeline did not name, but its plan stays under the commit.
    was_planned_alone = not record.history and any(not plan.record.pull_requests for plan in plans_of_commit)
    return code.rows(row, evidence.carried.commits if evidence.carried else None, with_commit=was_planned_alone)


def refusals_of(entry: Entry[GateDecision]) -> list[RolloutRun]:
    """A pipeline that waits at the gate has recorded no apply yet. An allowed one is in its apply's `was_allowed`."""
    decision, record = entry.record, entry.record.run
    if decision.allowed or record.phase is not Phase.APPLY:
        return []
    row = RolloutRun(
        rollout=NO_ROLLOUT,
        id=content_id("refusal", entry.index),
        first_index=entry.index,
        stack=record.stack,
        environment=record.environment,
        began_at=entry.received_at,
        phase=GATE,
        status=str(Status.BLOCKED),
        commit=record.commit or "",
        head_commit="",
        merged_at=None,
        changes_something=not record.plan_is_empty,
        is_partial=bool(record.flags & PARTIAL_FLAGS),
        was_allowed=False,
        applied_code_at=None,
        gate_inputs=_refusal_inputs(decision),
        types_hash=_types_hash(record.plan),
        refused_for=", ".join(sorted({finding.control for finding in decision.findings if not finding.excepted})),
    )
    return _Code(record, record.pull_requests, entry.received_at).rows(row, None)


def _reverted_rollouts(case: RunCase, notes: Notes, *, is_applied: bool) -> list[str]:
    record = case.evidence.merged_record
    changes = changes_reverted_in(record) if is_applied else set()
    changes.update(case.reverted.changes if case.reverted else ())
    if not changes or declared_rollback(case.evidence, notes):
        return []
    return sorted(rollout_id(record.repository, change) for change in changes)


def _applied_all_its_code(evidence: Evidence) -> bool:
    record = evidence.merged_record
    is_whole = record.status is Status.SUCCEEDED and not evidence.flags & PARTIAL_FLAGS
    return is_whole and (record.phase is Phase.APPLY or (record.plan_is_empty and not record.sources.uncommitted_code))


def _gate_inputs(case: RunCase) -> str:
    evidence, record = case.evidence, case.evidence.merged_record
    plan, results = record.plan, [result.value for result in evidence.policy_results]
    inputs = (
        sorted({repr((result.engine, result.outcome, result.failed and result)) for result in results}),
        [waiver.value for waiver in evidence.waivers],
        [(review.approver, review.decision, review.source) for review in case.decisions],
        plan and (bool(plan.hash), plan.changes is None, plan.cut, plan.known_counts and plan.known_counts.destroy),
        _touching_commits(record),
        (record.actor, sorted(evidence.flags & {*PARTIAL_FLAGS, "-replace"}), record.sources.uncommitted_code),
        evidence.cost and evidence.cost.value,
    )
    return _short_hash(inputs)


def _refusal_inputs(decision: GateDecision) -> str:
    """A waiver may cover one failed policy and not another."""
    findings = [
        (finding.control, finding.control is Control.POLICY_FAILED and finding.message)
        for finding in decision.findings
        if not finding.excepted
    ]
    return _short_hash((findings, _touching_commits(decision.run)))


def _touching_commits(record: Run) -> list[str] | None:
    return [commit.id for commit in record.history.commits if commit.touches is not False] if record.history else None


def _types_hash(plan: Plan | None) -> str:
    changes = (change for change in (plan and plan.changes) or () if change.is_modifying and not change.is_output)
    return _short_hash(sorted({(change.resource_type or "", change.destroys) for change in changes}))


def _short_hash(value: object) -> str:
    return blake2b(ascii(value).encode(), digest_size=8).hexdigest()


class _Code:
    """The code that a run is of."""

    def __init__(self, record: Run, own: Sequence[PullRequest], first_seen_at: datetime) -> None:
        """`own` are the pull requests that the run names. For an apply, `record` has those that it carries."""
        listed = record.history.pull_requests if record.history else ()
        self._record, self._first_seen_at = record, first_seen_at
        self._named: dict[int, PullRequest] = {}
        for pull_request in (*record.pull_requests, *own, *listed):
            known = self._named.setdefault(pull_request.number, pull_request)
            if pull_request.merged_at and not known.merged_at:
                self._named[pull_request.number] = pull_request
        self._own = [self._named[pull_request.number] for pull_request in own]
        commits = record.history.commits if record.history else ()
        self._head = next((commit for commit in commits if same_commit(commit.id, record.commit)), None)

    @property
    def is_merged(self) -> bool:
        if self._own:
            return all(map(self._merged_at, self._own))
        record = self._record
        is_applied = record.phase is Phase.APPLY and record.status is Status.SUCCEEDED
        return record.branch in DEFAULT_BRANCHES or (is_applied and not record.ref)

    def _merged_at(self, pull_request: PullRequest) -> datetime | None:
        """A script may not send the time. Its run is then of another commit than the head, on the default branch."""
        record, head = self._record, pull_request.head_commit
        is_on_trunk = record.branch in DEFAULT_BRANCHES and not (
            record.pipeline and record.pipeline.trigger is Trigger.PULL_REQUEST
        )
        is_past_head = bool(head and record.commit) and not same_commit(head, record.commit)
        return pull_request.merged_at or (self._first_seen_at if is_on_trunk and is_past_head else None)

    def time(self, *, may_guess: bool) -> datetime | None:
        """When its newest change was merged. Where no time is recorded, the guess is when it was first planned."""
        if not self.is_merged or not (self._record.commit or self._own):
            return None
        times = [pull_request.merged_at for pull_request in self._named.values()]
        stated = max(filter(None, [*times, self._head.at if self._head else None]), default=None)
        is_rollback = self._record.rollback_of is not None  # of code that may be of any age
        return stated or (self._first_seen_at if may_guess and not is_rollback else None)

    def rows(
        self, row: RolloutRun, carried: Sequence[CarriedCommit] | None, *, with_commit: bool = False
    ) -> list[RolloutRun]:
        """A run of merged code belongs to every change that it would ship. Any other belongs to those that it names."""
        if carried is None:
            carried = listed_commits(self._record) if self._record.history and self.is_merged else ()
        changes: list[PullRequest | Commit] = [*self._changes_in(carried)] or [*self._own]
        changes += self._own_commit() if with_commit or not changes else ()
        row = row._replace(repository=self._record.repository or "")
        rows = (self._row(row, change) for change in changes)
        return list({made.rollout: made for made in rows}.values())[:_MAX_ROLLOUTS_OF_RUN]

    def _changes_in(self, carried: Sequence[CarriedCommit]) -> Iterator[PullRequest | Commit]:
        for commit, numbers in carried:
            yield from (self._named.get(number) or PullRequest(number) for number in numbers)
            if not numbers:
                yield commit

    def _own_commit(self) -> list[Commit]:
        return [self._head or Commit(self._record.commit)] if self._record.commit else []

    def _row(self, row: RolloutRun, change: PullRequest | Commit) -> RolloutRun:
        record = self._record
        if isinstance(change, PullRequest):
            row = row._replace(
                rollout=rollout_id(record.repository, change.number),
                number=change.number,
                head_commit=change.head_commit or "",
                merged_at=self._merged_at(change),
                url=change.url if change.url and len(change.url) <= _MAX_TEXT_LENGTH else "",
            )
            title = change.title
        else:
            row = row._replace(
                rollout=rollout_id(record.repository, change.id),
                head_commit=change.id,
                merged_at=(change.at or self._first_seen_at) if self.is_merged else None,
            )
            title = change.subject
        return row._replace(title=(title or "")[:_MAX_TEXT_LENGTH], author=(change.author or "")[:_MAX_TEXT_LENGTH])
