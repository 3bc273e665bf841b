"""Lists rollouts by their newest run that matches a query, a page at a time."""

from dataclasses import dataclass
from datetime import datetime

from django.contrib.postgres.expressions import ArraySubquery
from django.db.models import Count, OuterRef, QuerySet

from infraledger.query.grammar import Query
from infraledger.records.runs import Phase
from infraledger.reports.rollout_runs import NO_ROLLOUT
from ledger.accounts.principals import Principal
from ledger.db.expressions import in_array, in_subquery
from ledger.db.paging import cursor_of, is_after_cursor, rows_after_cursor
from ledger.rollouts.models import RolloutRunRow
from ledger.rollouts.queries import RolloutHeading, RolloutView, headings_of, load_rollouts, with_gate_states
from ledger.runs.models import RunRow
from ledger.runs.search import search_runs

# A page ends early, with a cursor, once it has this many runs in its rollouts, or has passed over this many.
_MAX_RUNS_ON_PAGE = 5000
_MAX_RUNS_SCANNED = 20_000


@dataclass(frozen=True)
class RolloutPage:
    rows: list[tuple[RolloutView, RolloutHeading]]
    next_cursor: str | None


def search_rollouts(reader: Principal, query: Query, cursor: str | None, limit: int, now: datetime) -> RolloutPage:
    runs = search_runs(query, reader).filter(phase__in=[Phase.PLAN, Phase.APPLY])
    ids, next_cursor = _page_of_ids(runs, cursor, limit)
    views = with_gate_states(load_rollouts(reader, ids), now)
    headings = headings_of(reader, views)
    return RolloutPage([(view, headings[view.id]) for view in views if view.id in headings], next_cursor)


def _page_of_ids(runs: QuerySet[RunRow], start: str | None, limit: int) -> tuple[list[str], str | None]:
    """Walks the runs, newest first. The cursor is that of the last run before the next page's first rollout."""
    own = RolloutRunRow.objects.filter(owner=OuterRef("id")).exclude(rollout=NO_ROLLOUT)
    with_rollouts = runs.annotate(rollouts=ArraySubquery(own.order_by("-merged_at", "rollout").values("rollout")))
    found: list[str] = []
    seen: set[str] = set()
    cursor, batch_size, scanned, size = start, 8 * limit, 0, 0
    while scanned < _MAX_RUNS_SCANNED:
        rest = rows_after_cursor(with_rollouts, cursor)
        batch = list(rest.values_list("began_at", "first_index", "rollouts")[:batch_size])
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
