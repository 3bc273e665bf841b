"""What each kind of alert rule matches among the events since it last ran. The worker drops duplicates."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import cached_property
from uuid import UUID

from django.db.models import Exists, F, OuterRef, Q, QuerySet
from django.db.models.functions import Coalesce

from infraledger.engine.entry_store import MAX_TIME
from infraledger.engine.index_keys import HasTarget
from infraledger.query.grammar import Query, parse_query
from infraledger.query.query_keys import TARGET_KEYS
from infraledger.records.entries import EntrySource
from infraledger.records.ids import content_id
from infraledger.records.runs import Phase, Status
from infraledger.records.verdicts import Control, Verdict
from ledger.accounts.principals import SERVER
from ledger.alerts.models import AlertItem, AlertRule
from ledger.break_glass.models import BreakGlassRow
from ledger.db.expressions import CLOCK_TOLERANCE
from ledger.findings.models import FindingRow
from ledger.findings.queries import findings_matching
from ledger.gate.awaiting import FIXED_BY_APPROVAL, waiting_state_operations
from ledger.gate.models import PendingPlan
from ledger.gate.plan_status import waiting_plans
from ledger.gate.queries import GatePreview, preview_gates
from ledger.integrity.models import IntegrityCheck
from ledger.log.models import LogEntry
from ledger.outbox.models import OutboxJob
from ledger.projections.models import ProjectionState
from ledger.runs.models import RunRow
from ledger.runs.search import search_runs
from ledger.stacks.models import DriftEpisodeRow
from ledger.waivers import queries as waivers_queries
from ledger.waivers.models import WaiverRow, WaiverUse

ENTRIES_PER_PASS = 5000  # entries

# An entry can raise a finding on another subject. Findings dated further back than this raise no alert.
_RECENT = timedelta(days=1)


On = AlertRule.On

AUTHORIZED = 1  # the `stage` of a break-glass's second alert
# These events have no run, so their queries take only `env` and `stack`.
TARGET_ONLY_EVENTS = (On.BREAK_GLASS, On.APPROVAL_WANTED, On.WAIVER_EXPIRING)

_EXPIRY_WARNING = timedelta(days=3)


@dataclass(frozen=True)
class NewEvents:
    rule: AlertRule
    until: int  # the new entries are those from index `rule.seen` up to this one, exclusive
    now: datetime

    @property
    def since(self) -> datetime:
        """The earliest time of an event that no new entry names. Never before the rule was created."""
        reach = _RECENT if self.until > self.rule.seen else CLOCK_TOLERANCE
        return max(self.rule.created_at, min(self.rule.looked_at, self.now) - reach)

    def subjects(self, *kinds: str) -> set[str]:
        """The subjects of the new entries of these kinds."""
        return {subject for kind in kinds for subject in self._subjects[kind].values()}

    def reassessed_runs(self) -> set[str]:
        """Runs whose verdict a new entry changed. A push of rules is left out: it could change all of history."""
        if self.until == self.rule.seen:
            return set()
        rows = OutboxJob.objects.filter(
            topic=OutboxJob.Topic.VERDICT, payload__index__gte=self.rule.seen, payload__index__lt=self.until
        )
        changes = rows.values_list("payload", flat=True)
        return {change["run"] for change in changes if change["index"] not in self._subjects["rules"]}

    @cached_property
    def _subjects(self) -> defaultdict[str, dict[int, str]]:
        found: defaultdict[str, dict[int, str]] = defaultdict(dict)
        entries = LogEntry.objects.filter(index__gte=self.rule.seen, index__lt=self.until)
        for text in entries.values_list("envelope", flat=True) if self.until > self.rule.seen else ():
            envelope = json.loads(bytes(text))
            if envelope["source"] != EntrySource.IMPORTED:
                found[envelope["kind"]][envelope["index"]] = envelope.get("subject")
        return found


@dataclass(frozen=True)
class AlertMatch:
    subject: UUID
    stack: str
    environment: str
    at: datetime
    cause: str  # an id. Matches with the same cause share an alert
    stage: int = 0


def find_matches(events: NewEvents) -> list[AlertMatch]:
    query = parse_query(events.rule.query, events.now)
    found = _MATCHERS[events.rule.on](events, query)
    return [match for match in found if events.rule.on not in TARGET_ONLY_EVENTS or target_matches(match, query)]


def needs_approval(preview: GatePreview) -> bool:
    assessment = preview.assessment
    lacks = any(finding.control in FIXED_BY_APPROVAL and not finding.excepted for finding in assessment.findings)
    return lacks and bool(assessment.case.rules.names_environment)


def _failed_applies(events: NewEvents, query: Query) -> Iterator[AlertMatch]:
    runs = _runs_matching(events.subjects("run"), query)
    return map(_run_match, runs.filter(phase=Phase.APPLY, status=Status.FAILED))


def _violations(events: NewEvents, query: Query) -> Iterator[AlertMatch]:
    runs = _runs_matching(events.subjects("run") | events.reassessed_runs(), query)
    return map(_run_match, runs.filter(verdict=Verdict.VIOLATION))


def _matching_runs(events: NewEvents, query: Query) -> Iterator[AlertMatch]:
    """Finished runs only, unless the query names a status."""
    runs = _runs_matching(events.subjects("run") | events.reassessed_runs(), query)
    names_status = any(term.key == "status" and not term.negated for term in query.terms)
    return map(_run_match, runs if names_status else runs.exclude(status=Status.STARTED))


def _drift(events: NewEvents, query: Query) -> Iterator[AlertMatch]:
    is_new = Q(owner__in=events.subjects("run")) | Q(began_at__gte=events.since)
    # A check that arrives late can become an episode's first, which gives it another id.
    description = _already_alerted(events).filter(
        stack=OuterRef("stack"),
        environment=OuterRef("environment"),
        at__gte=OuterRef("began_at"),
        at__lt=Coalesce(OuterRef("ended_at"), MAX_TIME),
    )
    episodes = DriftEpisodeRow.objects.filter(is_new, ~Exists(description))
    yield from map(_run_match, _runs_matching(set(episodes.values_list("owner", flat=True)), query))
    yield from _drift_after_resolutions(events, query)


def _drift_after_resolutions(events: NewEvents, query: Query) -> Iterator[AlertMatch]:
    """Findings that opened later in an episode. Each is its own subject, and its latest check must match the query."""
    is_later = DriftEpisodeRow.objects.filter(finding=OuterRef("id"), ended_at=None, began_at__lt=OuterRef("opens_at"))
    is_new = Q(run__in=events.subjects("run")) & Q(opens_at__gte=events.rule.created_at) | Q(opens_at__gte=events.since)
    not_alerted = ~Exists(_already_alerted(events).filter(subject=OuterRef("id")))
    rows = list(FindingRow.objects.filter(is_new, Exists(is_later), not_alerted, control=Control.DRIFT))
    checks = {run.id: _run_match(run) for run in _runs_matching({row.run for row in rows if row.run}, query)}
    yield from (replace(checks[row.run], subject=row.id, at=row.opens_at) for row in rows if row.run in checks)


def _findings(events: NewEvents, query: Query, **only: str) -> Iterator[AlertMatch]:
    is_new = Q(owner__in=events.subjects("run", "outside-call") | events.reassessed_runs()) | Q(
        opens_at__gte=events.since
    )
    not_alerted = ~Exists(_already_alerted(events).filter(subject=OuterRef("id")))
    of_upgrade = Exists(ProjectionState.objects.filter(findings_added__contains=[OuterRef("id")]))
    found = findings_matching(query, SERVER, events.now)
    rows: list[FindingRow] = list(found.filter(is_new, not_alerted, ~of_upgrade, **only))
    causes = {
        run.id: _run_match(run).cause
        for run in _runs_matching({row.owner for row in rows if row.owner == row.run}, Query())
    }
    for row in rows:
        cause = causes.get(row.owner) or content_id("control", row.control)
        yield AlertMatch(row.id, row.stack, row.environment, row.opens_at, cause)


def _outside_changes(events: NewEvents, query: Query) -> Iterator[AlertMatch]:
    sessions = _findings(events, query, control=str(Control.OUTSIDE_CHANGE))
    return (replace(match, cause=str(match.subject)) for match in sessions)


def _break_glass(events: NewEvents, _: Query) -> Iterator[AlertMatch]:
    for row in BreakGlassRow.objects.filter(owner__in=events.subjects("break-glass", "run")):
        yield AlertMatch(row.owner, row.stack, row.environment, row.requested_at, str(row.owner))
    updated = BreakGlassRow.objects.filter(owner__in=events.subjects("break-glass-step"))
    for row in updated.filter(in_use_from__gte=events.rule.created_at, in_use_from__gt=F("requested_at")):
        yield AlertMatch(
            row.owner, row.stack, row.environment, row.in_use_from or events.now, str(row.owner), AUTHORIZED
        )


def _approvals_wanted(events: NewEvents, _: Query) -> Iterator[AlertMatch]:
    proposed = PendingPlan.objects.filter(index__gte=events.rule.seen, index__lt=events.until, is_wanted=True)
    if not (plans := set(proposed.values_list("plan", flat=True))):
        return
    pending_plans = [*waiting_plans(SERVER, events.now), *waiting_state_operations(SERVER, events.now)]
    waiting = {status.plan: status for status in pending_plans if UUID(status.plan) in plans}
    for preview in preview_gates(list(waiting), events.now):
        if needs_approval(preview):
            row, plan = waiting[preview.id], UUID(preview.id)
            cause = _change_id(row.repository, [row.pull_request] if row.pull_request else [], row.commit, plan)
            yield AlertMatch(plan, row.stack, row.environment, row.at, cause)


def _waivers_expiring(events: NewEvents, _: Query) -> Iterator[AlertMatch]:
    granted = Q(kind=WaiverRow.Kind.GRANTED)
    users = RunRow.objects.filter(id=OuterRef("owner")).exclude(source=EntrySource.IMPORTED)
    used = Exists(WaiverUse.objects.filter(Exists(users), waiver=OuterRef("id")))
    recorded = Q(used, kind=WaiverRow.Kind.RECORDED, expires_at__lt=MAX_TIME)  # the rules may end it sooner
    not_alerted = ~Exists(_already_alerted(events).filter(subject=OuterRef("id")))
    rows = list(WaiverRow.objects.filter(granted | recorded, not_alerted, expires_at__gt=events.now))
    for waiver in waivers_queries.waiver_details(rows) if rows else ():
        row, end = waiver.row, waiver.ends_at
        if end and waiver.state(events.now) == "live" and not waiver.why_invalid:
            # A short waiver gets a shorter warning, or the alert would follow its grant at once.
            warning = min(_EXPIRY_WARNING, (end - row.granted_at) / 4) if row.granted_at else _EXPIRY_WARNING
            if end - warning <= events.now:
                yield AlertMatch(row.id, row.stack, row.environment, end, content_id("expiry", end.date().isoformat()))


def _failed_checks(events: NewEvents, _: Query) -> Iterator[AlertMatch]:
    for check in IntegrityCheck.objects.filter(finished_at__gte=events.since).exclude(problem=""):
        yield AlertMatch(
            UUID(content_id("check", check.pk)), "", "", check.finished_at or events.now, content_id("integrity")
        )


def _runs_matching(ids: set[str] | set[UUID], query: Query) -> QuerySet[RunRow]:
    if not ids:
        return RunRow.objects.none()
    return search_runs(query, SERVER).filter(id__in=ids).exclude(source=EntrySource.IMPORTED)


def _run_match(run: RunRow) -> AlertMatch:
    cause = _change_id(run.repository, run.pull_requests, run.commit, run.id)
    return AlertMatch(run.id, run.stack, run.environment, run.began_at, cause)


def _change_id(repository: str, pull_requests: list[int], commit: str, alone: UUID) -> str:
    if pull_requests:
        return content_id("pull request", repository, max(pull_requests))
    return content_id("commit", commit) if commit else str(alone)


def _already_alerted(events: NewEvents) -> QuerySet[AlertItem]:
    return AlertItem.objects.filter(channel=events.rule.channel_id, on=events.rule.on)


def target_matches(match: HasTarget, query: Query) -> bool:
    """A waiver's or a break-glass's own target can be a glob: one for `*` is in `env:prod`, and in `-env:dev`."""
    return all(term.may_match(getattr(match, TARGET_KEYS[term.key]).lower()) for term in query.terms)


_MATCHERS: Mapping[str, Callable[[NewEvents, Query], Iterable[AlertMatch]]] = {
    On.FAILED_APPLY: _failed_applies,
    On.VIOLATION: _violations,
    On.BREAK_GLASS: _break_glass,
    On.APPROVAL_WANTED: _approvals_wanted,
    On.WAIVER_EXPIRING: _waivers_expiring,
    On.DRIFT: _drift,
    On.OUTSIDE_CHANGE: _outside_changes,
    On.INTEGRITY: _failed_checks,
    On.FINDING: _findings,
    On.RUN: _matching_runs,
}
