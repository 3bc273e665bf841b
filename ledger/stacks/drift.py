"""Drift episodes, and the targets whose drift checks are overdue."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from django.db import connection
from django.db.models import Count, OuterRef, QuerySet, Subquery

from infraledger.engine.index_keys import RunTimeline, timeline_key
from infraledger.engine.rulebook import build_rulebook, latest_rules
from infraledger.records.values import ValueChange
from ledger.accounts.principals import Principal
from ledger.accounts.scope import readable
from ledger.db.columns import hash64
from ledger.findings.models import Closure
from ledger.outside_changes.models import ManualSessionRow
from ledger.outside_changes.queries import likely_causes
from ledger.projections.entry_store import DatabaseEntryStore
from ledger.stacks.models import DriftEpisodeRow, TargetRow
from ledger.values.diffs import diffs_of_runs
from ledger.values.queries import Values

# The expected interval comes from the longest recent gap, not the usual one, so that a weekend is not overdue.
_RECENT_CHECKS = 30
_MIN_CHECKS = 3
_MIN_OVERDUE_GAP = timedelta(hours=1)
_RESOURCES_WITH_VALUES = 3

_LONGEST_GAPS = f"""
    SELECT wanted, gap FROM unnest(%s::bigint[]) AS wanted, LATERAL (
        SELECT max(gap) AS gap FROM (
            SELECT at - lag(at) OVER (ORDER BY at) AS gap
            FROM (
                SELECT DISTINCT at FROM ledger_entryindex WHERE key = wanted ORDER BY at DESC LIMIT {_RECENT_CHECKS}
            ) AS recent
        ) AS gaps HAVING count(*) >= {_MIN_CHECKS}
    ) AS longest
"""


@dataclass(frozen=True)
class EpisodeDetails:
    row: DriftEpisodeRow
    resolution: Closure | None
    ordinal: int  # 3 for its target's third episode
    causes: Sequence[ManualSessionRow]  # the likely ones
    values: Values | None = None  # of its last check
    drifted: Sequence[Sequence[ValueChange]] = ()  # for each of its first resources


@dataclass(frozen=True)
class DriftCheckStatus:
    """How a target is checked for drift."""

    target: TargetRow
    required: timedelta | None  # the interval that the rules require
    longest_gap: timedelta | None  # between its latest checks, once it has had a few
    now: datetime

    @property
    def is_overdue(self) -> bool:
        """False for a target that has never been checked. Those are listed separately."""
        own = self.longest_gap and max(2 * self.longest_gap, _MIN_OVERDUE_GAP)
        allowed, last = self.required or own, self.target.last_check_at
        return bool(allowed and last and not self.target.retired_at and self.now - last >= allowed)


def visible_episodes(reader: Principal) -> QuerySet[DriftEpisodeRow]:
    """Newest first."""
    return readable(DriftEpisodeRow.objects.all(), reader).order_by("-began_at", "-owner")


def episode_details(rows: Sequence[DriftEpisodeRow]) -> list[EpisodeDetails]:
    resolutions = Closure.objects.in_bulk([row.finding for row in rows])
    so_far = DriftEpisodeRow.objects.filter(
        stack=OuterRef("stack"), environment=OuterRef("environment"), began_at__lte=OuterRef("began_at")
    )
    counted = Subquery(so_far.values("stack").annotate(count=Count("*")).values("count"))
    ordinals = dict(DriftEpisodeRow.objects.filter(pk__in=[row.pk for row in rows]).values_list("pk", counted))
    causes = likely_causes([row.pk for row in rows])
    return [EpisodeDetails(row, resolutions.get(row.finding), ordinals.get(row.pk, 1), causes[row.pk]) for row in rows]


def episodes_with_values(reader: Principal, rows: Sequence[DriftEpisodeRow]) -> list[EpisodeDetails]:
    shown = {row.last_check: row.resources[:_RESOURCES_WITH_VALUES] for row in rows}
    by_check = diffs_of_runs(reader, shown)
    episodes = []
    for episode in episode_details(rows):
        check = episode.row.last_check
        episodes.append(replace(episode, values=by_check[check].values, drifted=by_check[check].of_drift(shown[check])))
    return episodes


def drift_check_statuses(targets: Iterable[TargetRow], now: datetime) -> list[DriftCheckStatus]:
    rules = latest_rules(DatabaseEntryStore())
    by_key = {hash64(*timeline_key(str(target.owner), RunTimeline.CHECKS)): target for target in targets}
    required = {key: build_rulebook(rules, target).requirements.drift_check_every for key, target in by_key.items()}
    with connection.cursor() as cursor:
        cursor.execute(
            _LONGEST_GAPS, [[key for key, target in by_key.items() if target.last_check and not required[key]]]
        )
        gaps = dict(cursor.fetchall())
    return [DriftCheckStatus(target, required[key], gaps.get(key), now) for key, target in by_key.items()]
