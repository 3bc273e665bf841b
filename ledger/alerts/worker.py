"""Runs the alert rules over new entries, groups their matches into alerts, and enqueues those that are due.

A rule's cursor moves in the transaction that stores its matches, so a worker that dies loses nothing.
"""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta
from typing import Any
from uuid import UUID

from django.db import connection, transaction
from django.db.models import Q, QuerySet, Subquery

from infraledger.query.grammar import Query, QueryError, parse_query
from infraledger.records.runs import Phase
from infraledger.records.verdicts import Verdict
from ledger.accounts.principals import SERVER
from ledger.alerts.delivery import enqueue_delivery
from ledger.alerts.matching import ENTRIES_PER_PASS, AlertMatch, NewEvents, find_matches, needs_approval
from ledger.alerts.models import Alert, AlertItem, AlertRule
from ledger.db.columns import hash64
from ledger.findings.models import FindingRow
from ledger.forges.lookup_queue import TOPIC
from ledger.gate.queries import preview_gates
from ledger.outbox.models import OutboxJob
from ledger.projections.cursor import position
from ledger.projections.models import ProjectionState
from ledger.runs.models import RunRow
from ledger.runs.search import search_runs

# Past this many alerts in this period, a rule's further matches go into a digest.
_MAX_ALERTS, _FLOOD_PERIOD = 10, timedelta(minutes=10)
_DIGEST_DELAY = timedelta(minutes=1)
# After a change's first alert, its other stacks are gathered for longer.
_FOLLOW_UP_PERIOD, _FOLLOW_UP_DELAY = timedelta(hours=1), timedelta(minutes=10)
_MAX_DELAYS = 5


On = AlertRule.On

# Longer than a forge look-up is queued for. It is bounded so that a forge outage cannot suppress an alert.
_MAX_FORGE_WAIT = timedelta(minutes=5)
_FINDING_EVENTS = (On.FINDING, On.OUTSIDE_CHANGE)

logger = logging.getLogger(__name__)

RETENTION = timedelta(days=90)

# How often a rule runs while the log grows, and while it does not.
_BUSY_INTERVAL, _IDLE_INTERVAL = timedelta(seconds=3), timedelta(minutes=1)


def group_into_alerts(rule: AlertRule, matches: Sequence[AlertMatch], now: datetime) -> None:
    if not (by_cause := _new_matches_by_cause(rule, matches)):
        return
    gathering = rule.alerts.filter(state=Alert.State.GATHERING)
    open_alerts = {alert.cause and str(alert.cause): alert for alert in gathering}
    recent = rule.alerts.filter(created_at__gt=now - _FLOOD_PERIOD).count()
    fresh = [cause for cause in by_cause if cause not in open_alerts]
    if fresh and recent + len(fresh) > _MAX_ALERTS:
        rest = [match for cause in fresh for match in by_cause.pop(cause)]
        _add_matches(open_alerts.get(None) or _new_alert(rule, None, now), rest, max(rule.gather, _DIGEST_DELAY), now)
    for cause, together in by_cause.items():
        delay = _FOLLOW_UP_DELAY if _is_follow_up(rule, cause, together, now) else timedelta()
        _add_matches(open_alerts.get(cause) or _new_alert(rule, cause, now), together, max(rule.gather, delay), now)


def _new_matches_by_cause(rule: AlertRule, matches: Sequence[AlertMatch]) -> dict[str, list[AlertMatch]]:
    alert_items = AlertItem.objects.filter(channel=rule.channel_id, on=rule.on)
    told = set(alert_items.filter(subject__in=[match.subject for match in matches]).values_list("subject", "stage"))
    by_cause = defaultdict(list)
    for match in matches:
        if (match.subject, match.stage) not in told:
            by_cause[match.cause].append(match)
    return by_cause


def _is_follow_up(rule: AlertRule, cause: str, matches: Sequence[AlertMatch], now: datetime) -> bool:
    """Whether these are only further stacks of a change already alerted on, in the same environments."""
    if not rule.gather:
        return False
    earlier = rule.alerts.filter(cause=cause, closes_at__gt=now - _FOLLOW_UP_PERIOD).exclude(
        state=Alert.State.GATHERING
    )
    targets = set(AlertItem.objects.filter(alert__in=earlier).values_list("stack", "environment"))
    environments = {environment for _, environment in targets}
    return all(
        match.environment in environments and (match.stack, match.environment) not in targets for match in matches
    )


def _new_alert(rule: AlertRule, cause: str | None, now: datetime) -> Alert:
    return Alert(channel_id=rule.channel_id, rule=rule, cause=cause, state=Alert.State.GATHERING, created_at=now)


def _add_matches(alert: Alert, matches: Sequence[AlertMatch], delay: timedelta, now: datetime) -> None:
    assert alert.rule
    alert.closes_by = min(filter(None, [alert.closes_by, now + _MAX_DELAYS * delay]))
    alert.closes_at = min(now + delay, alert.closes_by)
    alert.save()
    shared = {"alert": alert, "channel_id": alert.channel_id, "on": alert.rule.on}
    AlertItem.objects.bulk_create(
        AlertItem(
            subject=match.subject,
            stage=match.stage,
            stack=match.stack,
            environment=match.environment,
            at=match.at,
            **shared,
        )
        for match in matches
    )


def recheck(alert: Alert, now: datetime) -> bool:
    """Whether to send it now. Items that no longer match are removed, and alert again if they match later."""
    assert alert.rule
    subjects = alert.notices.values_list("subject", flat=True)
    if alert.rule.on == On.APPROVAL_WANTED:
        previews = preview_gates([str(subject) for subject in subjects], now)
        return _keep_only(alert, [preview.id for preview in previews if needs_approval(preview)])
    if (standing := _rows_still_matching(alert.rule, now)) is None:
        return True
    if now < alert.closes_at + _MAX_FORGE_WAIT and _has_pending_lookup(_runs_of(alert)):
        return False
    return _keep_only(alert, standing.filter(id__in=subjects).values_list("id", flat=True))


def _keep_only(alert: Alert, subjects: Iterable[UUID | str]) -> bool:
    """Removes its other items, and deletes the alert if none is left. Returns whether it still exists."""
    alert.notices.exclude(subject__in=subjects).delete()
    if not (is_left := alert.notices.exists()):
        alert.delete()
    return is_left


def _rows_still_matching(rule: AlertRule, now: datetime) -> QuerySet[RunRow] | QuerySet[FindingRow] | None:
    """None for a rule on events, which cannot stop matching."""
    if rule.on in _FINDING_EVENTS:
        return FindingRow.objects.all()
    if rule.on == On.VIOLATION:
        return RunRow.objects.filter(verdict=Verdict.VIOLATION)
    if rule.on == On.RUN:
        with suppress(QueryError):  # a redaction can break a query, which must not block other alerts
            judged = tuple(term for term in parse_query(rule.query, now).terms if term.key in ("verdict", "finding"))
            return search_runs(Query(judged), SERVER) if judged else None
    return None


def _runs_of(alert: Alert) -> QuerySet[RunRow]:
    subjects = alert.notices.values("subject")
    if alert.rule and alert.rule.on in _FINDING_EVENTS:
        return RunRow.objects.filter(id__in=FindingRow.objects.filter(id__in=subjects).values("owner"))
    return RunRow.objects.filter(id__in=subjects)


def _has_pending_lookup(runs: QuerySet[RunRow]) -> bool:
    applies = list(runs.filter(phase=Phase.APPLY).only("repository", "commit", "pull_requests"))
    repositories = list({apply.repository for apply in applies})
    pending_jobs = OutboxJob.objects.filter(topic=TOPIC, done_at=None, payload__repository__in=repositories)
    lookups = pending_jobs.exclude(payload__cause="plan").values_list("payload", flat=True)
    return any(_lookup_affects(lookup, apply) for lookup in lookups for apply in applies)


def _lookup_affects(lookup: dict[str, Any], apply: RunRow) -> bool:
    shares_code = lookup["commit"] == apply.commit or not set(lookup["pull_requests"]).isdisjoint(apply.pull_requests)
    return lookup["repository"] == apply.repository and (shares_code or lookup["deployment"] is not None)


def run_alert_rules(now: datetime) -> None:
    """Costs two small queries when nothing is due."""
    behind = Q(seen__lt=Subquery(ProjectionState.objects.values("size"))) & _not_run_within(now, _BUSY_INTERVAL)
    due = AlertRule.objects.filter(behind | _not_run_within(now, _IDLE_INTERVAL), revoked_at=None).order_by(
        "created_at"
    )
    for identity in due.values_list("id", flat=True):
        try:
            size = position().projected
            while _process_entries(identity, size, now):
                pass
        except Exception:
            logger.exception("Alert rule %s could not look at the log, and will try again.", identity)
    _send_due_alerts(now)


def clear_old_alerts(now: datetime) -> None:
    waiting = (Alert.State.GATHERING, Alert.State.SENDING)
    Alert.objects.filter(created_at__lt=now - RETENTION).exclude(state__in=waiting).delete()


def _not_run_within(now: datetime, delay: timedelta) -> Q:
    """A last run far in the future means that the clock was set back, so the rule is due."""
    return ~Q(looked_at__gt=now - delay, looked_at__lt=now + delay)


def _process_entries(identity: UUID, size: int, now: datetime) -> bool:
    """Runs the rule over the next ENTRIES_PER_PASS entries. Returns whether there are more."""
    with _try_worker_lock() as has_lock:
        if not has_lock:
            return False
        rule = AlertRule.objects.get(id=identity)
        events = NewEvents(rule, max(rule.seen, min(size, rule.seen + ENTRIES_PER_PASS)), now)
        group_into_alerts(rule, find_matches(events), now)
        AlertRule.objects.filter(id=identity).update(seen=events.until, looked_at=now)
    return events.until < size


def _send_due_alerts(now: datetime) -> None:
    gathered = Alert.objects.filter(state=Alert.State.GATHERING, closes_at__lte=now)
    if gathered.exists():
        with _try_worker_lock() as has_lock:
            for alert in gathered.select_related("channel", "rule").order_by("created_at") if has_lock else ():
                if recheck(alert, now):
                    enqueue_delivery(alert)


@contextmanager
def _try_worker_lock() -> Iterator[bool]:
    """Yields whether the lock was taken. Other workers need not wait, because its holder does all the work."""
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.execute("SELECT pg_try_advisory_xact_lock(%s)", [hash64("alerts")])
        yield cursor.fetchone()[0]
