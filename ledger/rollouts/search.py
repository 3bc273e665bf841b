"""Lists rollouts by their newest run that matches a query, a page at a time."""

from dataclasses import dataclass
from datetime import datetime
from uuid import UUID

from django.contrib.postgres.aggregates import ArrayAgg
from django.contrib.postgres.expressions import ArraySubquery
from django.db.models import Count, OuterRef, Q, QuerySet

from infraledger.query.grammar import Query
from infraledger.query.query_keys import TARGET_KEYS, value_globs
from infraledger.records.runs import Phase
from infraledger.reports.rollout_runs import GATE, NO_ROLLOUT
from ledger.accounts.principals import Principal
from ledger.accounts.scope import matches_any_glob, readable
from ledger.db.expressions import exists_per_row, in_array, in_subquery
from ledger.db.paging import cursor_of, is_after_cursor, rows_after_cursor
from ledger.rollouts.models import RolloutRunRow
from ledger.rollouts.queries import RolloutHeading, RolloutView, headings_of, load_rollouts, with_gate_states
from ledger.runs.models import RunRow
from ledger.runs.search import in_periods, search_runs

# A page ends early, with a cursor, once it has this many runs in its rollouts, or has passed over this many.
_MAX_RUNS_ON_PAGE = 5000
_MAX_RUNS_SCANNED = 20_000


@dataclass(frozen=True)
class RolloutPage:
    rows: list[tuple[RolloutView, RolloutHeading]]
    next_cursor: str | None


def search_rollouts(reader: Principal, query: Query, cursor: str | None, limit: int, now: datetime) -> RolloutPage:
    runs = search_runs(query, reader).filter(phase__in=[Phase.PLAN, Phase.APPLY])
    ids, next_cursor = _page_of_ids(runs, _lone_refusals(reader, query), cursor, limit)
    views = with_gate_states(load_rollouts(reader, ids), now)
    headings = headings_of(reader, views)
    return RolloutPage([(view, headings[view.id]) for view in views if view.id in headings], next_cursor)


def _lone_refusals(reader: Principal, query: Query) -> QuerySet[RolloutRunRow]:
    """The last refusal by the gate of each rollout that has no run yet. Only a query of targets and times finds one."""
    rows = readable(RolloutRunRow.objects.filter(in_periods("began_at", query.periods)), reader)
    for term in query.terms:
        if term.key not in TARGET_KEYS:
            return RolloutRunRow.objects.none()
        condition = matches_any_glob(TARGET_KEYS[term.key], value_globs(term.key, term.values))
        rows = rows.filter(~condition if term.negated else condition)
    others = rows.filter(~Q(phase=GATE) | Q(first_index__gt=OuterRef("first_index")), rollout=OuterRef("rollout"))
    return rows.filter(~exists_per_row(others), phase=GATE)


def _next_batch(
    runs: QuerySet[RunRow], refusals: QuerySet[RolloutRunRow], cursor: str | None, size: int
) -> list[tuple[datetime, int, list[UUID]]]:
    """The time, the index and the rollouts of each run or refusal, newest first."""
    own = RolloutRunRow.objects.filter(owner=OuterRef("id")).exclude(rollout=NO_ROLLOUT)
    with_rollouts = runs.annotate(rollouts=ArraySubquery(own.order_by("-merged_at", "rollout").values("rollout")))
    batch = list(rows_after_cursor(with_rollouts, cursor).values_list("began_at", "first_index", "rollouts")[:size])
    refusals = rows_after_cursor(refusals.order_by("-began_at", "-first_index"), cursor)
    if len(batch) == size:
        refusals = refusals.filter(began_at__gte=batch[-1][0])
    grouped = refusals.values_list("began_at", "first_index").annotate(rollouts=ArrayAgg("rollout", order_by="rollout"))
    return sorted([*batch, *grouped[:size]], reverse=True)[:size]


def _page_of_ids(
    runs: QuerySet[RunRow], refusals: QuerySet[RolloutRunRow], start: str | None, limit: int
) -> tuple[list[str], str | None]:
    """Walks the runs, newest first. The cursor is that of the last run before the next page's first rollout."""
    found: list[str] = []
    seen: set[str] = set()
    cursor, batch_size, scanned, size = start, 8 * limit, 0, 0
    while scanned < _MAX_RUNS_SCANNED:
        batch = _next_batch(runs, refusals, cursor, batch_size)
        sizes = _sizes_of_unlisted({str(rollout) for *_, rollouts in batch for rollout in rollouts} - seen, runs, start)
        for began_at, index, rollouts in batch:
            new = [rollout for rollout in map(str, rollouts) if rollout in sizes and rollout not in seen]
            # A cursor cannot fall between the rollouts of one run, so the first run's may exceed the limit.
            if new and found and (len(found) + len(new) > limit or size >= _MAX_RUNS_ON_PAGE):
                return found, cursor
            found += new
            size += sum(sizes[rollout] for rollout in new)
            seen.update(map(str, rollouts))
            cursor = cursor_of(began_at, index)
        if len(batch) < batch_size:
            return found, None
        scanned, batch_size = scanned + batch_size, min(4 * batch_size, 2000)
    return found, cursor


def _sizes_of_unlisted(ids: set[str], runs: QuerySet[RunRow], start: str | None) -> dict[str, int]:
    """The number of runs in each rollout, leaving out those that an earlier page has listed."""
    if not ids:
        return {}
    rows = RolloutRunRow.objects.filter(in_array("rollout", ids))
    sizes = {str(rollout): count for rollout, count in rows.values_list("rollout").annotate(Count("rollout"))}
    if start:
        listed = runs.filter(in_subquery("first_index", rows.values("first_index"))).exclude(
            is_after_cursor(runs, start)
        )
        indexes = list(listed.order_by().values_list("first_index", flat=True))
        for rollout in rows.filter(in_array("first_index", indexes)).values_list("rollout", flat=True).distinct():
            del sizes[str(rollout)]
    return sizes
