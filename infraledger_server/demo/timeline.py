"""The demo's events, collected in any order and returned in the order in which they happen."""

import uuid
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime, time, timedelta
from random import Random

from infraledger.readers.digests import sha256
from infraledger.records.decisions import (
    BreakGlassEvent,
    BreakGlassRequest,
    PostedApproval,
    Resolution,
    StackChange,
    WaiverGrant,
)
from infraledger.records.expected_targets import ExpectedTargets
from infraledger.records.ids import content_id
from infraledger.records.incidents import IncidentChange
from infraledger.records.json_documents import JsonObject
from infraledger.records.plans import ChangeOutcome
from infraledger.records.rules import Rules
from infraledger.records.runs import Attachment, Phase, Pipeline, Run, State, Status, Tool
from infraledger.records.verdicts import Control
from infraledger_server.demo.company import REPOSITORY, DemoStack, pipeline_of


@dataclass(frozen=True)
class CallGate:
    run: Run


@dataclass(frozen=True)
class RevokeWaiver:
    waiver: WaiverGrant
    reason: str


@dataclass(frozen=True)
class AdvanceBreakGlass:
    request: BreakGlassRequest
    step: BreakGlassEvent
    comment: str


@dataclass(frozen=True)
class ResolveFinding:
    """The newest finding of this control on the stack."""

    control: Control
    stack: str
    resolution: Resolution


@dataclass(frozen=True)
class AddToIncident:
    opening: IncidentChange
    change: IncidentChange


@dataclass(frozen=True)
class BlameStateGap:
    """Marks the run that saw the stack's newest state gap as the incident's cause."""

    opening: IncidentChange
    stack: str
    why: str


@dataclass(frozen=True)
class SendWebhook:
    """Its webhook sender is set up when it is first needed."""

    kind: str
    sender: str
    event: JsonObject
    options: Mapping[str, str] = field(default_factory=dict)


PostedRecord = (
    Run | Attachment | Rules | PostedApproval | WaiverGrant | BreakGlassRequest | StackChange | IncidentChange
)
DemoAction = (
    PostedRecord
    | ExpectedTargets
    | SendWebhook
    | CallGate
    | RevokeWaiver
    | AdvanceBreakGlass
    | ResolveFinding
    | AddToIncident
    | BlameStateGap
)


_FRIDAY = 4
_ARGUMENTS = {
    Phase.PLAN: ("plan", "-input=false", "-out=tfplan"),
    Phase.APPLY: ("apply", "-input=false", "tfplan"),
    Phase.DRIFT: ("plan", "-input=false", "-detailed-exitcode"),
}


@dataclass(frozen=True)
class DemoEvent:
    at: datetime  # when it reaches the ledger
    sender: str
    action: DemoAction


class DemoTimeline:
    def __init__(self, now: datetime) -> None:
        self.now = now.replace(microsecond=0)
        self.random = Random(1)
        self._events: list[DemoEvent] = []
        self._runs: list[tuple[str, Run]] = []  # each with its sender
        self._unrecorded: dict[tuple[str, str], list[datetime]] = {}
        self._pull_requests: set[int] = set()

    def day(self, days_ago: int, clock: str) -> datetime:
        return datetime.combine(self.now.date() - timedelta(days_ago), time.fromisoformat(clock), self.now.tzinfo)

    def workday(self, workdays_ago: int, clock: str) -> datetime:
        """0 is today or, at a weekend, the Friday before."""
        days = (self.day(ago, clock) for ago in range(2 * workdays_ago + 3))
        return [day for day in days if day.weekday() <= _FRIDAY][workdays_ago]

    def commit(self) -> str:
        return self.random.randbytes(20).hex()

    def serial_number(self, at: datetime, *, first: int, every: timedelta) -> int:
        """For pull requests, tickets and jobs, whose numbers rise with time whichever scenario is generated first."""
        return first + (at - self.day(45, "00:00")) // every

    def pull_request_number(self, at: datetime) -> int:
        number = self.serial_number(at, first=200, every=timedelta(hours=2))
        while number in self._pull_requests:
            number += 1
        self._pull_requests.add(number)
        return number

    def job(self, stack: DemoStack, environment: str, phase: Phase, at: datetime, seconds: int) -> Run:
        """A pipeline's job that succeeded, with the fields that every run has."""
        number = self.serial_number(at, first=7_100_000, every=timedelta(seconds=5))
        return Run(
            stack.name,
            environment,
            phase,
            Status.SUCCEEDED,
            key=str(uuid.UUID(bytes=self.random.randbytes(16), version=4)),
            started_at=at,
            finished_at=at + timedelta(seconds=seconds),
            repository=REPOSITORY,
            ref="main",
            pipeline=Pipeline("github", str(number), 1, str(phase), f"https://{REPOSITORY}/actions/runs/{number}"),
            tool=Tool("opentofu", "1.11.5", sha256(stack.name.encode()), _ARGUMENTS.get(phase, ())),
            depends_on=stack.depends_on,
            labels={"team": stack.team},
        )

    def add(self, run: Run) -> Run:
        self._runs.append((pipeline_of(run.environment), run))
        return run

    def add_by_hand(self, run: Run, person: str, *arguments: str) -> Run:
        """Run from a laptop, and recorded in that person's name."""
        assert run.tool
        by_hand = replace(run, pipeline=None, actor=person, tool=replace(run.tool, arguments=arguments))
        self._runs.append((person, by_hand))
        return by_hand

    def write_state_unrecorded(self, stack: DemoStack, environment: str, at: datetime) -> None:
        self._unrecorded.setdefault((stack.name, environment), []).append(at)

    def ask_gate(self, apply: Run, at: datetime) -> None:
        about_to_start = replace(apply, status=Status.STARTED, started_at=None, finished_at=None, result=None)
        self.send(CallGate(about_to_start), at, by=pipeline_of(apply.environment))

    def send(self, action: DemoAction, at: datetime, *, by: str) -> None:
        self._events.append(DemoEvent(at, by, action))

    def events(self) -> list[DemoEvent]:
        """Up to now, in the order of their arrival."""
        happened = (event for event in (*self._events, *self._run_events()) if event.at <= self.now)
        return sorted(happened, key=lambda event: event.at)

    def _run_events(self) -> Iterator[DemoEvent]:
        """Fills in each target's state serial and commit, which depend on the order of all the runs."""
        targets: dict[tuple[str, str], _TargetState] = {}
        for sender, scripted in sorted(self._runs, key=lambda pair: _start(pair[1])):
            name = (scripted.stack, scripted.environment)
            target = targets.setdefault(name, _TargetState(*name, self._unrecorded.get(name, [])))
            run = target.used_by(self._so_far(scripted))
            yield DemoEvent(run.finished_at or _start(run), sender, run)

    def _so_far(self, run: Run) -> Run:
        if run.finished_at and run.finished_at > self.now:
            return replace(run, status=Status.STARTED, finished_at=None, result=None)
        return run


def _start(run: Run) -> datetime:
    assert run.started_at
    return run.started_at


class _TargetState:
    def __init__(self, stack: str, environment: str, unrecorded_writes: list[datetime]) -> None:
        self._unrecorded_writes = unrecorded_writes
        self._key = f"s3://shop-tofu-state/{environment}/{stack}.tfstate"
        self._serial = Random(self._key).randrange(40, 400)
        self._commit = Random(stack).randbytes(20).hex()

    def used_by(self, run: Run) -> Run:
        unrecorded = sum(at < _start(run) for at in self._unrecorded_writes)
        before = self._serial + unrecorded
        done = [change for change in (run.result and run.result.changes) or () if change.outcome is ChangeOutcome.DONE]
        if done or run.phase is Phase.STATE:
            self._serial += 1 + len(done) // 2
            self._commit = run.commit or self._commit
        after = self._serial + unrecorded if run.finished_at and run.phase in (Phase.APPLY, Phase.STATE) else None
        state = State(self._key, "default", content_id(self._key), before, after, sha256(self._key.encode()))
        return replace(run, state=state, commit=run.commit or self._commit)
