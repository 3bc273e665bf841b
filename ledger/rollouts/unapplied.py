"""The changes that were merged and have not been applied, by target."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property

from django.db import connection

from infraledger.engine.index_keys import Target
from ledger.accounts.principals import Principal
from ledger.accounts.scope import readable
from ledger.rollouts.queries import MERGED_AT_SQL, RolloutHeading, RolloutView, headings_of, load_rollouts
from ledger.stacks.models import TargetRow
from ledger.stacks.targets import current_names

MAX_ROLLOUTS = 200
_MAX_RUNS_OF_TARGET = 200
# How long before the merge of the target's newest code a pull request can have been last planned, and still be found.
_LOOK_BACK_DAYS = 90

# The rollouts that changed something on a target, and were merged later than the newest code that it has. It finds too
# many, and `Rollout.targets` decides. NULL compares as false, which leaves out those that are not merged.
_CANDIDATES = f"""
    WITH has AS MATERIALIZED (
        SELECT stack, environment, coalesce((
            SELECT CASE WHEN applied_code_at = merged_at THEN {MERGED_AT_SQL.format("newest.rollout")}
                ELSE applied_code_at END
            FROM (
                SELECT rollout, applied_code_at, merged_at FROM ledger_rolloutrun
                WHERE stack = target.stack AND environment = target.environment AND applied_code_at IS NOT NULL
                ORDER BY applied_code_at DESC LIMIT 1
            ) AS newest
        ), 'epoch') AS code_at FROM ({{targets}}) AS target (stack, environment)
    ), planned AS MATERIALIZED (
        SELECT rollout, min(code_at) AS code_at FROM has, LATERAL (
            SELECT rollout, merged_at FROM ledger_rolloutrun
            WHERE stack = has.stack AND environment = has.environment AND applied_code_at IS NULL
                AND changes_something AND began_at > code_at - interval '{_LOOK_BACK_DAYS} days'
            ORDER BY began_at DESC LIMIT {_MAX_RUNS_OF_TARGET}
        ) AS run
        WHERE merged_at IS NULL OR merged_at > code_at GROUP BY rollout
    ), merged AS MATERIALIZED (
        SELECT rollout, code_at, {MERGED_AT_SQL.format("planned.rollout")} AS merged_at FROM planned
    )
    SELECT rollout::text FROM merged WHERE merged_at > code_at ORDER BY merged_at DESC, rollout LIMIT {MAX_ROLLOUTS + 1}
"""


@dataclass(frozen=True)
class UnappliedChange:
    view: RolloutView  # with only the targets that were asked about, and do not have it
    heading: RolloutHeading

    @property
    def merged_at(self) -> datetime | None:
        return self.view.rollout.merged_at


@dataclass(frozen=True)
class UnappliedChanges:
    changes: list[UnappliedChange]  # the longest wait first
    is_truncated: bool  # these are among the last MAX_ROLLOUTS that were merged

    @cached_property
    def by_target(self) -> Mapping[Target, list[UnappliedChange]]:
        found = defaultdict(list)
        for change in self.changes:
            for progress in change.view.targets:
                found[progress.target].append(change)
        return found


def find_unapplied(reader: Principal, stack: str | None = None) -> UnappliedChanges:
    """On one stack, by its current name, or on all."""
    targets = readable(TargetRow.objects.all(), reader)
    if stack is not None:
        targets = targets.filter(
            stack__in=[stack, *(old.stack for old, new in current_names(reader).items() if new == stack)]
        )
    sql, parameters = targets.values_list("stack", "environment").query.sql_with_params()
    with connection.cursor() as cursor:
        cursor.execute(_CANDIDATES.format(targets=sql), parameters)
        ids = [rollout for (rollout,) in cursor.fetchall()]
    views = [
        replace(view, targets=unapplied)
        for view in load_rollouts(reader, ids[:MAX_ROLLOUTS])
        if (unapplied := [one for one in view.targets if one.unapplied_since and stack in (None, one.target.stack)])
    ]
    headings = headings_of(reader, views)
    changes = [UnappliedChange(view, headings[view.id]) for view in reversed(views) if view.id in headings]
    return UnappliedChanges(changes, len(ids) > MAX_ROLLOUTS)
