"""What needs attention now, and statistics of applies over time. Each metric counts the runs of a query."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import date, datetime, time, timedelta, tzinfo
from typing import NamedTuple
from uuid import UUID

from django.db.models import Case, DateTimeField, F, IntegerField, OuterRef, Q, QuerySet, Subquery, When
from django.db.models.expressions import RawSQL
from django.db.models.functions import Coalesce

from infraledger.query.grammar import Period, Query, parse_query
from infraledger.records.runs import Phase, Status
from infraledger.records.verdicts import Verdict
from ledger.accounts.principals import Principal
from ledger.accounts.scope import readable
from ledger.break_glass.queries import break_glass_rows
from ledger.findings.models import FindingRow
from ledger.findings.queries import counts_by_control, findings_matching, newest_open_findings
from ledger.incidents.models import IncidentRow, IncidentRun
from ledger.integrity.daily_check import IntegrityStatus, integrity_status
from ledger.runs.models import RunRow
from ledger.runs.queries import completed_rollbacks
from ledger.runs.search import query_condition, search_runs
from ledger.waivers.queries import is_expiring, list_waivers

RECENT_FAILURES = "phase:apply status:failed since:24h"
_NEWEST_FINDINGS = 5


ATTEMPTS = "phase:apply status:succeeded,failed -is:empty"
CHANGES = "phase:apply status:succeeded -is:empty"
PLANNED_CHANGES = f"{CHANGES} is:planned"
FAILURES = f"{ATTEMPTS} is:failure"
EXCEPTIONS = "verdict:excepted,violation"

_ENDED = Coalesce("finished_at", "began_at")


@dataclass(frozen=True)
class NeedsAttention:
    incidents: int
    break_glass: int
    failed_applies: int
    expiring_waivers: int
    findings: list[tuple[str, int]]  # the number of open findings for each control, largest first
    newest_findings: list[FindingRow]
    integrity: IntegrityStatus

    @property
    def open_findings(self) -> int:
        return sum(count for _, count in self.findings)


def needs_attention(reader: Principal, now: datetime) -> NeedsAttention:
    return NeedsAttention(
        incidents=readable(IncidentRow.objects.filter(closed_at=None), reader).count(),
        break_glass=break_glass_rows(reader).count(),
        failed_applies=search_runs(parse_query(RECENT_FAILURES, now), reader).count(),
        expiring_waivers=list_waivers(reader, now, live_only=False).filter(is_expiring(now)).count(),
        findings=list(counts_by_control(findings_matching(Query(), reader, now)).items()),
        newest_findings=list(newest_open_findings(Query(), reader, now)[:_NEWEST_FINDINGS]),
        integrity=integrity_status(now),
    )


class UnrestoredFailure(NamedTuple):
    so_far: timedelta
    run: UUID
    stack: str
    environment: str


@dataclass
class ApplyStatistics:
    attempts: int = 0
    changes: int = 0
    failures: int = 0
    excepted: int = 0
    violations: int = 0
    lead_times: list[timedelta] = field(default_factory=list)
    restore_times: list[timedelta] = field(default_factory=list)
    unrestored: list[UnrestoredFailure] = field(default_factory=list)


@dataclass(frozen=True)
class Bucket:
    """Whole days in the reader's zone, so one of them may be 23 or 25 hours long."""

    first: date
    last: date
    figures: ApplyStatistics


def statistics_by_period(
    reader: Principal, query: Query, now: datetime, zone: tzinfo, *, days_each: int, count: int
) -> list[Bucket]:
    """`count` buckets, oldest first, of which the last ends today."""
    first = now.astimezone(zone).date() - timedelta(days=days_each * count - 1)
    starts = [first + timedelta(days=days_each * at) for at in range(count + 1)]
    midnights = [datetime.combine(day, time(), zone) for day in starts]
    runs = search_runs(Query(query.terms, (*query.periods, Period(since=midnights[0]))), reader).order_by()
    # Bucketed in SQL: creating a datetime for each of thousands of runs would be the slowest part of the page.
    bucket = RawSQL("width_bucket(began_at, %s) - 1", [midnights], IntegerField())
    attempt, failure, exception = (query_condition(parse_query(text, now)) for text in (ATTEMPTS, FAILURES, EXCEPTIONS))
    # One pass over the period. In a WHERE clause, each of these common terms would be looked up in the whole history.
    columns = (bucket, "status", _ENDED - F("first_planned_at"), _column_if(attempt, "pk"), _column_if(failure, "pk"))
    rows = runs.alias(counted=_column_if(attempt | exception, "pk")).filter(counted__isnull=False)
    figures: defaultdict[int, ApplyStatistics] = defaultdict(ApplyStatistics)
    failed = {}
    for at, status, lead_time, attempted, failing, verdict in rows.values_list(
        *columns, _column_if(exception, "verdict")
    ):
        if attempted is not None:
            _count_attempt(figures[at], status, lead_time)
        if failing is not None:
            failed[failing] = figures[at]
        if verdict:
            figures[at].excepted += verdict == Verdict.EXCEPTED
            figures[at].violations += verdict == Verdict.VIOLATION
    for index, outcome in _restore_times(RunRow.objects.filter(pk__in=list(failed)), now):
        failed[index].failures += 1
        if isinstance(outcome, UnrestoredFailure):
            failed[index].unrestored.append(outcome)
        else:
            failed[index].restore_times.append(outcome)
    return [Bucket(start, start + timedelta(days=days_each - 1), figures[at]) for at, start in enumerate(starts[:-1])]


def sum_buckets(buckets: Iterable[Bucket]) -> ApplyStatistics:
    summed = ApplyStatistics()
    for bucket in buckets:
        for name, value in vars(bucket.figures).items():
            setattr(summed, name, getattr(summed, name) + value)
    return summed


def _column_if(condition: Q, column: str) -> Case:
    return Case(When(condition, then=F(column)))


def _count_attempt(figures: ApplyStatistics, status: str, lead_time: timedelta | None) -> None:
    figures.attempts += 1
    if status == Status.SUCCEEDED:
        figures.changes += 1
        if lead_time is not None and lead_time >= timedelta():
            figures.lead_times.append(lead_time)


def _restore_times(runs: QuerySet[RunRow], now: datetime) -> Iterator[tuple[int, timedelta | UnrestoredFailure]]:
    """Each failure's first index, and its time to restore if it has been restored."""
    later = RunRow.objects.filter(phase=Phase.APPLY, status=Status.SUCCEEDED, began_at__gt=OuterRef("began_at"))
    retry = later.filter(stack=OuterRef("stack"), environment=OuterRef("environment"))
    caused = IncidentRun.objects.filter(run=OuterRef(OuterRef("id")), is_cause=True).values("owner")
    closed = IncidentRow.objects.filter(owner__in=caused).order_by("closed_at").values("closed_at")[:1]
    ends = (_first_end(retry), _first_end(completed_rollbacks().filter(rollback_of=OuterRef("id"))), Subquery(closed))
    columns = ("pk", "id", "stack", "environment", "status", _ENDED, *ends)
    for index, run, stack, environment, status, ended_at, retried_at, *put_right in runs.values_list(*columns):
        # A later apply restores only a failed one. One that succeeded and did harm needs a rollback or a closed
        # incident.
        restored = [
            end for end in (retried_at if status == Status.FAILED else None, *put_right) if end and end >= ended_at
        ]
        so_far = max(now - ended_at, timedelta())
        yield index, min(restored) - ended_at if restored else UnrestoredFailure(so_far, run, stack, environment)


def _first_end(runs: QuerySet[RunRow]) -> Subquery:
    return Subquery(runs.order_by("began_at").values_list(_ENDED)[:1], output_field=DateTimeField())
