"""The steps of a change from its pull request to prod, for scenarios to combine. Each step advances its clock."""

from dataclasses import replace
from datetime import datetime, timedelta

from infraledger.records.decisions import PostedApproval
from infraledger.records.expected_targets import ExpectedTarget, ExpectedTargets
from infraledger.records.history import PullRequest
from infraledger.records.ids import run_id
from infraledger.records.plans import AppliedChange, ChangeOutcome, Result, count_changes
from infraledger.records.run_review import Cost, Decision, PolicyOutcome, PolicyResult
from infraledger.records.runs import Phase, Run, Status
from infraledger_server.demo.company import CODE_REVIEW, ENVIRONMENTS, NOT_GATED, REPOSITORY, TEAMS, DemoChange, plan_of
from infraledger_server.demo.timeline import DemoTimeline
from infraledger_server.demo.webhooks import DemoPullRequest

_SHARE_OF_PROD_COST = {"dev": 0.1, "staging": 0.25, "prod": 1}


class DemoRollout:
    def __init__(self, timeline: DemoTimeline, proposal: DemoChange, at: datetime) -> None:
        self.timeline, self.proposal, self.clock = timeline, proposal, at
        self.author, self.reviewer = timeline.random.sample(TEAMS[proposal.stack.team], 2)
        self._number = timeline.pull_request_number(at)
        self._ticket = f"OPS-{timeline.serial_number(at, first=900, every=timedelta(minutes=70))}"
        self.description: str | None = None
        self._head = timeline.commit()
        self._merged: str | None = None
        self._last_apply: Run | None = None

    def wait(self, min_minutes: int, max_minutes: int) -> None:
        self.clock += timedelta(seconds=self.timeline.random.randint(60 * min_minutes, 60 * max_minutes))

    def move_to(self, proposal: DemoChange, at: datetime) -> None:
        """Another stack of the same pull request."""
        self.proposal, self.clock, self._last_apply = proposal, at, None

    def ship(self) -> Run:
        """Every step, with nothing going wrong."""
        self.reach_prod()
        return self.deploy("prod")

    def reach_prod(self) -> None:
        """Every step before the deployment to prod."""
        self.open_and_merge()
        for environment in ENVIRONMENTS[:-1]:
            self.deploy(environment)
            self.wait(20, 60)

    def open_and_merge(self) -> None:
        self.plan("prod")
        self.wait(15, 50)
        self.review()
        self.merge()

    def review(self, decision: Decision = Decision.APPROVED, comment: str | None = None) -> None:
        """GitHub's webhook reports it. A comment is sent by the pipeline."""
        self.timeline.send(self._on_github.reviewed(self.reviewer, decision, self.clock), self.clock, by="amara")
        of_code = PostedApproval(repository=REPOSITORY, pull_request=self._number, commit=self._head)
        review = replace(of_code, decision=decision, comment=comment, approver=self.reviewer, at=self.clock)
        if comment:
            self.timeline.send(review, self.clock, by=CODE_REVIEW)
        self.wait(1, 3)

    def merge(self) -> None:
        self._merged = self.timeline.commit()
        self.timeline.send(self._on_github.merged(self._merged, self.clock), self.clock, by="amara")

    def describe_as_revert_of(self, other: "DemoRollout") -> None:
        """As GitHub's Revert button does."""
        self.description = f"Reverts {REPOSITORY.partition('/')[2]}#{other._number}"

    def expect(self, targets: tuple[ExpectedTarget, ...]) -> None:
        """What `stack discover --expect` says of the pull request or, once it is merged, of its commit on main."""
        number = None if self._merged else self._number
        record = ExpectedTargets(REPOSITORY, targets, self._merged or self._head, number)
        self.timeline.send(record, self.clock, by=CODE_REVIEW)

    def approve_in_person(self, plan: Run, comment: str) -> None:
        """By the one in the team who has neither written nor reviewed it."""
        [third] = set(TEAMS[self.proposal.stack.team]) - {self.author, self.reviewer}
        approval = PostedApproval(plan.stack, plan.environment, plan.plan_hash, comment=comment)
        self.timeline.send(approval, self.clock, by=third)
        self.wait(1, 2)

    def plan_no_changes(self, environment: str) -> None:
        proposal, self.proposal = self.proposal, replace(self.proposal, changes=())
        self.plan(environment)
        self.proposal = proposal

    def deploy(self, environment: str) -> Run:
        return self.apply(self.plan(environment))

    def plan(self, environment: str) -> Run:
        """On the pull request until it is merged, and on main after."""
        job, in_prod = self._job(environment, Phase.PLAN, self.timeline.random.randint(18, 70)), environment == "prod"
        passed = PolicyResult(PolicyOutcome.PASS, "conftest", count=9 + 4 * len(self.proposal.changes))
        run = replace(
            job,
            plan=plan_of(self.proposal.changes, values=f"{self._head} {environment}", file=str(job.key)),
            policy_results=(passed, *(self.proposal.prod_failures if in_prod else ())),
            cost=self._cost(environment),
        )
        return self.timeline.add(run)

    def apply(self, plan: Run) -> Run:
        self._last_apply = self.start(self.build_apply(plan))
        return self._last_apply

    def start(self, apply: Run) -> Run:
        """In prod the pipeline asks the gate first."""
        assert apply.started_at
        if apply.environment == "prod" and self.proposal.stack != NOT_GATED:
            self.timeline.ask_gate(apply, apply.started_at - timedelta(seconds=1))
        return self.timeline.add(apply)

    def wait_at_gate(self, plan: Run) -> Run:
        """The apply that the gate was asked about."""
        asked_at, apply = self.clock, self.build_apply(plan, seconds=1)
        self.timeline.ask_gate(apply, asked_at)
        return apply

    def build_apply(self, plan: Run, *, seconds: int | None = None) -> Run:
        """An apply that succeeds, not yet on the timeline, for a scenario to alter."""
        seconds = seconds or self.timeline.random.randint(25, 90) * len(self.proposal.changes)
        earlier = self._last_apply
        return replace(
            self._job(plan.environment, Phase.APPLY, seconds),
            plan=plan.plan,
            result=self._result(len(self.proposal.changes)),
            promotes=run_id(earlier) if earlier and earlier.environment != plan.environment else None,
        )

    def stop(self, plan: Run, status: Status, *, done: int, error: str) -> Run:
        """An apply that gets through its first `done` changes and no more."""
        if status is Status.BLOCKED:
            return self.start(replace(self.build_apply(plan, seconds=4), status=status, result=Result(errors=(error,))))
        result = replace(self._result(done, failed=status is Status.FAILED), errors=(error,))
        run = self.start(replace(self.build_apply(plan), status=status, result=result))
        self.proposal = replace(self.proposal, changes=self.proposal.changes[done:])
        return run

    @property
    def _on_github(self) -> DemoPullRequest:
        return DemoPullRequest(self._number, self.author, self._head)

    def _job(self, environment: str, phase: Phase, seconds: int) -> Run:
        job = self.timeline.job(self.proposal.stack, environment, phase, self.clock, seconds)
        self.clock += timedelta(seconds=seconds + self.timeline.random.randint(10, 90))
        url = f"https://{REPOSITORY}/pull/{self._number}"
        request = PullRequest(self._number, self.proposal.title, self.author, (self.author,), self._head, url)
        return replace(
            job,
            commit=self._merged or self._head,
            ref="main" if self._merged else f"refs/pull/{self._number}/head",
            pull_requests=(replace(request, description=self.description, branch=f"{self.author}/{self._ticket}"),),
            actor=self.author,
            intent=self.proposal.intent,
        )

    def _result(self, done: int, *, failed: bool = False) -> Result:
        changes = self.proposal.changes
        outcomes = (
            [ChangeOutcome.DONE] * done + [ChangeOutcome.FAILED] * failed + [ChangeOutcome.NOT_STARTED] * len(changes)
        )
        applied = (AppliedChange(change.address, outcome) for change, outcome in zip(changes, outcomes, strict=False))
        return Result(count_changes(changes[:done]), tuple(applied))

    def _cost(self, environment: str) -> Cost | None:
        if not self.proposal.monthly_cost:
            return None
        before, after = (f"{amount * _SHARE_OF_PROD_COST[environment]:.2f}" for amount in self.proposal.monthly_cost)
        return Cost("USD", before, after)
