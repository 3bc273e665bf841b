"""A rollout's story, from its first plan to its last apply. What happened on many targets at once is one event."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from django.db.models import Q

from infraledger.engine.approvals import claimed_review
from infraledger.engine.index_keys import reviews_key
from infraledger.engine.message_formatting import join_names, short_commit
from infraledger.engine.review_decisions import DecisionBasis, ReviewDecision, reconcile_with_forge
from infraledger.records import globs
from infraledger.records.decisions import PostedApproval
from infraledger.records.entries import of_kind
from infraledger.records.forges import ForgePullRequest
from infraledger.records.quantities import pluralize
from infraledger.records.runs import Phase, Status
from infraledger.records.verdicts import Verdict
from infraledger.reports.history import RunFlag
from infraledger.reports.rollout_runs import GATE, RolloutRun
from ledger.accounts.principals import Principal
from ledger.accounts.scope import readable
from ledger.db.expressions import in_array
from ledger.incidents.models import IncidentRow, IncidentRun
from ledger.projections.entry_store import DatabaseEntryStore
from ledger.rollouts.models import RolloutRunRow
from ledger.rollouts.queries import RolloutHeading, RolloutView
from ledger.runs.models import RunRow
from ledger.waivers.models import WaiverRow, WaiverUse

_MAX_NAMED = 3
_MAX_WAIVERS = 200
_GRANTED_WITHIN = timedelta(days=14)
_TITLES: Mapping[tuple[str, str], str] = {
    (Phase.PLAN, Status.SUCCEEDED): "Planned",
    (Phase.PLAN, Status.FAILED): "The plan failed on",
    (Phase.APPLY, Status.STARTED): "Applying to",
    (Phase.APPLY, Status.SUCCEEDED): "Applied to",
    (Phase.APPLY, Status.FAILED): "The apply failed on",
    (Phase.APPLY, Status.CANCELLED): "The apply was cancelled on",
    (Phase.APPLY, Status.BLOCKED): "The apply could not start on",
    (GATE, Status.BLOCKED): "The gate refused",
}


@dataclass(frozen=True)
class StoryEvent:
    at: datetime
    look: str  # a word whose badge gives its colour and icon
    title: str
    detail: str = ""
    route: str = ""  # of the page that it links to
    id: str = ""  # of what that page shows


def rollout_story(reader: Principal, view: RolloutView, heading: RolloutHeading) -> list[StoryEvent]:
    """Oldest first."""
    runs, rollout = {run.id: run for run in view.runs}, view.rollout
    rows = RolloutRunRow.objects.filter(~Q(decisions=[]) | ~Q(failed_policies=[]), rollout=view.id)
    evidence = [
        (runs[str(run)], decisions, failed)
        for run, decisions, failed in rows.values_list("owner", "decisions", "failed_policies")
        if str(run) in runs
    ]
    failures = [(run, policy) for run, _, failed in evidence for policy in failed]
    events = [
        *_run_events(view.runs),
        *_policy_events(failures),
        *_grant_events(failures),
        *_review_events({decision for _, decisions, _ in evidence for decision in decisions}, heading),
        *_waiver_events(runs),
        *_exception_events(runs),
        *_rollback_events(reader, view),
        *_incident_events(reader, runs),
    ]
    if rollout.merged_at:
        events.insert(0, StoryEvent(rollout.merged_at, "merged", "Merged" if heading.number else "Committed"))
    if rollout.closed_at:
        events.append(StoryEvent(rollout.closed_at, "closed", "Closed without a merge"))
    return sorted(events, key=lambda event: event.at)


def _event(look: str, title: str, runs: Sequence[RolloutRun], *details: str) -> StoryEvent:
    """`title` is followed by the runs' targets. The event is at the first run, and links to a lone one."""
    runs = sorted(runs, key=lambda run: run.began_at)
    stacks = list(dict.fromkeys(run.stack for run in runs))
    environments = list(dict.fromkeys(run.environment for run in runs))
    where = f"{_some(stacks, 'stack')} in {_some(environments, 'environment')}"
    route = "run" if len(runs) == 1 and runs[0].phase != GATE else ""
    return StoryEvent(runs[0].began_at, look, f"{title} {where}", " · ".join(filter(None, details)), route, runs[0].id)


def _some(names: Sequence[str], noun: str) -> str:
    return join_names(names) if len(names) <= _MAX_NAMED else pluralize(len(names), noun)


def _run_events(runs: Sequence[RolloutRun]) -> Iterator[StoryEvent]:
    """A pull request's plans are one event for each commit. Everything else is one for each environment."""
    groups: dict[Hashable, list[RolloutRun]] = defaultdict(list)
    failed: set[tuple[str, str]] = set()
    for run in runs:
        is_retry = run.phase == Phase.APPLY and (run.stack, run.environment) in failed
        if run.phase == Phase.APPLY and run.status in (Status.FAILED, Status.CANCELLED):
            failed.add((run.stack, run.environment))
        if run.phase == Phase.PLAN:
            groups[run.phase, run.status, run.commit, run.merged_at and run.environment].append(run)
        elif run.phase == GATE or run.was_allowed is not False or run.status != Status.BLOCKED:  # else told twice
            groups[run.phase, run.status, run.environment, is_retry, run.refused_for].append(run)
    for group in groups.values():
        first = group[0]
        if title := _TITLES.get((first.phase, first.status)):
            look = "planned" if title == "Planned" else first.status
            yield _event(look, title, group, *_details(group))


def _details(runs: Sequence[RolloutRun]) -> Iterator[str]:
    first = runs[0]
    if first.phase == GATE:
        yield first.refused_for
        return
    yield first.commit and f"at {short_commit(first.commit)}"
    counts = {
        "with no changes": sum(not run.changes_something for run in runs),
        "allowed by the gate": sum(run.was_allowed is True for run in runs),
    }
    yield from (text if count == len(runs) else f"{count:,} {text}" for text, count in counts.items() if count)


def _policy_events(failures: Iterable[tuple[RolloutRun, str]]) -> Iterator[StoryEvent]:
    by_policy: dict[str, dict[tuple[str, str], RolloutRun]] = defaultdict(dict)
    for run, policy in sorted(failures, key=lambda failure: failure[0].began_at):
        by_policy[policy].setdefault((run.stack, run.environment), run)
    return (_event("fail", f"The policy {policy} failed on", [*runs.values()]) for policy, runs in by_policy.items())


def _grant_events(failures: Sequence[tuple[RolloutRun, str]]) -> Iterator[StoryEvent]:
    """The waivers that were granted after a policy failed here, for that policy and target."""
    if not failures:
        return
    since, failed = (
        min(run.began_at for run, _ in failures),
        {(policy, run.stack, run.environment) for run, policy in failures},
    )
    granted = WaiverRow.objects.filter(expires_at__gt=since, granted_at__range=(since, since + _GRANTED_WITHIN))
    for waiver in granted.order_by("expires_at")[:_MAX_WAIVERS]:
        scope = [glob.lower() for glob in (waiver.policy, waiver.stack, waiver.environment)]
        if waiver.granted_at and any(all(map(globs.matches, scope, map(str.lower, names))) for names in failed):
            title = f"{waiver.granted_by} waived {waiver.policy}"
            yield StoryEvent(waiver.granted_at, "waived", title, waiver.reason, "waiver", str(waiver.id))


def _review_events(of_runs: Iterable[str], heading: RolloutHeading) -> Iterator[StoryEvent]:
    """A person's decisions within one minute, on any number of plans, are one event."""
    reviews = _code_reviews(heading)
    decided = [(review.at, str(review.decision), review.approver, _describe_review(review)) for review in reviews]
    for time, decision, name in sorted(text.split(" ", 2) for text in of_runs):
        decided.append((datetime.fromisoformat(time), decision, name, ""))
    first: dict[Hashable, StoryEvent] = {}
    for at, decision, name, detail in decided:
        title = f"{name}’s review was dismissed" if decision == "dismissed" else f"{name} {decision}"
        first.setdefault((at.replace(second=0, microsecond=0), title.lower()), StoryEvent(at, decision, title, detail))
    return iter(first.values())


def _code_reviews(heading: RolloutHeading) -> list[ReviewDecision]:
    if heading.number is None:
        return []
    entries = DatabaseEntryStore().find(reviews_key(heading.repository, heading.number))
    claims = [claimed_review(entry) for entry in of_kind(PostedApproval, entries)]
    snapshots = of_kind(ForgePullRequest, entries)
    accounts = [decision.by for entry in snapshots for decision in entry.record.decisions]
    return reconcile_with_forge(claims, snapshots, DecisionBasis.REVIEW, accounts)


def _describe_review(review: ReviewDecision) -> str:
    code = f"the code at {short_commit(review.commit)}" if review.commit else "the code"
    return " · ".join(filter(None, [code, review.comment, review.refuted]))


def _waiver_events(runs: Mapping[str, RolloutRun]) -> Iterator[StoryEvent]:
    users = defaultdict(list)
    for waiver_id, run in WaiverUse.objects.filter(in_array("owner", runs)).values_list("waiver", "owner"):
        users[waiver_id].append(runs[str(run)])
    alike = defaultdict(list)  # a waiver in a record has another id on each target
    for waiver in WaiverRow.objects.filter(in_array("id", users)).exclude(kind=WaiverRow.Kind.SUPPRESSION):
        alike[waiver.policy, waiver.granted_by, waiver.reason].append(waiver)
    for (policy, granted_by, reason), waivers in alike.items():
        used_by = [run for waiver in waivers for run in users[waiver.id]]
        event = _event(
            "waived", f"The waiver of {policy} was used on", used_by, granted_by and f"by {granted_by}", reason
        )
        yield replace(event, route="waiver", id=str(waivers[0].id))


def _exception_events(runs: Mapping[str, RolloutRun]) -> Iterator[StoryEvent]:
    applies = [run.first_index for run in runs.values() if run.phase == Phase.APPLY]
    unusual = Q(verdict=Verdict.VIOLATION) | Q(flags__contains=[RunFlag.BREAK_GLASS])
    found = RunRow.objects.filter(in_array("first_index", applies), unusual)
    violations, break_glass, controls = [], [], Counter[str]()
    for run, verdict, findings, flags in found.values_list("id", "verdict", "findings", "flags"):
        if verdict == Verdict.VIOLATION:
            violations.append(runs[str(run)])
            controls.update(findings)
        if RunFlag.BREAK_GLASS in flags:
            break_glass.append(runs[str(run)])
    if violations:
        yield _event("violation", "Broke the rules on", violations, ", ".join(sorted(controls)))
    if break_glass:
        yield _event("break-glass", "Used break-glass on", break_glass)


def _rollback_events(reader: Principal, view: RolloutView) -> Iterator[StoryEvent]:
    applies = (*view.runs, *(progress.run for progress in view.targets))
    rollbacks = {rollback.id: run for run, rollback in view.rollout.rollbacks_of(applies, view.history)}
    groups = defaultdict(list)
    rows = readable(RunRow.objects.filter(in_array("id", rollbacks)), reader) if rollbacks else RunRow.objects.none()
    for rollback, began_at, intent in rows.values_list("id", "began_at", "intent"):
        run = rollbacks[str(rollback)]._replace(id=str(rollback), began_at=began_at)
        groups[run.environment, intent].append(run)
    return (_event("rollback", "Rolled back on", runs, intent) for (_, intent), runs in groups.items())


def _incident_events(reader: Principal, runs: Mapping[str, RolloutRun]) -> Iterator[StoryEvent]:
    links = list(IncidentRun.objects.filter(in_array("run", runs)).values_list("owner", "is_cause"))
    caused = {incident for incident, is_cause in links if is_cause}
    for row in readable(IncidentRow.objects.filter(owner__in={incident for incident, _ in links}), reader):
        detail = "This rollout is marked as its cause" if row.owner in caused else "A run of this rollout is linked"
        yield StoryEvent(row.began_at, "violation", f"Incident: {row.title}", detail, "incident", str(row.owner))
