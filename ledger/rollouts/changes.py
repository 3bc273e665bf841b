"""A rollout's changes, each shown once for all the targets that have it, with the odd ones first."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from django.db import connection

from infraledger.engine.index_keys import Target
from infraledger.records.plans import Action
from infraledger.records.runs import Phase, Status
from infraledger.reports.rollout_runs import RolloutRun
from infraledger.reports.rollout_states import TargetProgress
from ledger.db.columns import array_literal

_MAX_ROWS = 20_000  # of resources, over the plans that differ from each other
_MAX_COMPARED_VALUES = 10_000  # resources, over all targets
_MIN_ALIKE = 3  # stacks, before the others count as odd
_MAX_NAMED = 8

_HASHES = "SELECT first_index, resources_hash FROM ledger_runrow WHERE first_index = ANY(%s::bigint[])"
_RESOURCES = f"""
    SELECT run, resource, (SELECT address FROM ledger_resource WHERE id = resource), action, attributes
    FROM ledger_runresource WHERE run = ANY(%s::bigint[]) AND action NOT IN ('', 'read')
    ORDER BY run LIMIT {_MAX_ROWS + 1}
"""
# Only the documents' hashes are compared here. Values that are shown are read, and verified, by ledger.values.
_VALUES = """
    SELECT first_index, resource, md5(document) FROM ledger_runrow AS run, LATERAL (
        SELECT entry FROM ledger_runvalues WHERE plan_hash = run.plan_hash AND plan_hash <> ''
            AND stack = run.stack AND environment = run.environment
        UNION ALL SELECT entry FROM ledger_runvalues AS own WHERE own.run = run.id AND plan_hash = run.plan_hash
        ORDER BY entry LIMIT 1
    ) AS sent, LATERAL (
        SELECT resource, document FROM ledger_resourcevalues WHERE entry = sent.entry AND resource = ANY(%s::bigint[])
        OFFSET 0
    ) AS stored
    WHERE first_index = ANY(%s::bigint[])
"""


class ChangedTarget(NamedTuple):
    target: Target
    run: RolloutRun


@dataclass(frozen=True)
class ChangeGroup:
    """One change, with the same address, action and attributes on each of its targets."""

    resource: int
    address: str
    action: str
    attributes: tuple[str, ...]
    targets: Sequence[ChangedTarget]
    has_other_values: bool = False  # than most stacks in the same environment
    differing: Collection[str] = ()  # the stacks that have it with other values in some environment
    is_odd: bool = False
    missing: Sequence[str] = ()  # the few stacks that change without it

    @cached_property
    def stacks(self) -> list[ChangedTarget]:
        """The first target of each stack that has it alike throughout."""
        first: dict[str, ChangedTarget] = {}
        for changed in self.targets:
            first.setdefault(changed.target.stack, changed)
        return [changed for stack, changed in first.items() if stack not in self.differing] or [*first.values()]

    @property
    def environments(self) -> list[str]:
        return list(dict.fromkeys(changed.target.environment for changed in self.targets))

    @property
    def example(self) -> ChangedTarget:
        """The one whose values are shown: the first stack, in its last environment."""
        stack = self.stacks[0].target.stack
        return [changed for changed in self.targets if changed.target.stack == stack][-1]


@dataclass(frozen=True)
class RolloutChanges:
    groups: list[ChangeGroup]
    unlisted: list[ChangedTarget]  # whose records do not list their changes
    uncompared: int  # targets that were left out, because the plans are too large together


def rollout_changes(targets: Sequence[TargetProgress]) -> RolloutChanges:
    """`targets` are in the order in which to name them."""
    changed = [ChangedTarget(progress.target, run) for progress in targets if (run := _run_with_changes(progress))]
    with connection.cursor() as cursor:
        cursor.execute(_HASHES, [array_literal(one.run.first_index for one in changed)])
        hashes = dict(cursor.fetchall())
        first_with = {digest: index for index, digest in sorted(hashes.items(), reverse=True)}  # the rest are the same
        cursor.execute(_RESOURCES, [array_literal(first_with.values())])
        rows = cursor.fetchall()
    cut_at = rows[-1][0] if len(rows) > _MAX_ROWS else None
    changes_of = defaultdict(list)
    for run, resource, address, action, attributes in rows:
        changes_of[run].append((resource, address, action, tuple(attributes)))
    having, unlisted, uncompared = defaultdict(list), [], 0
    for one in changed:
        run = first_with.get(hashes.get(one.run.first_index), -1)
        if cut_at is not None and run >= cut_at:
            uncompared += 1
        elif run not in changes_of:
            unlisted.append(one)
        else:
            for change in changes_of[run]:
                having[change].append(one)
    groups = _split_by_values([ChangeGroup(*change, targets=own) for change, own in having.items()])
    return RolloutChanges(_odd_first(groups), unlisted, uncompared)


def _run_with_changes(progress: TargetProgress) -> RolloutRun | None:
    """The first apply of the newest code, since a retry lists only what was left. Else the last plan, unless empty."""
    runs = [run for run in progress.runs if run.phase in (Phase.PLAN, Phase.APPLY) and run.status != Status.BLOCKED]
    current = [run for run in runs if run.merged_at or run.head_commit == runs[-1].head_commit]
    applies = (run for run in current if run.phase == Phase.APPLY and run.changes_something and not run.is_partial)
    done = (run for run in reversed(current) if run.status == Status.SUCCEEDED)
    run = next(applies, None) or next(done, None)
    return run if run and run.changes_something else None


def _split_by_values(groups: Sequence[ChangeGroup]) -> list[ChangeGroup]:
    shared, budget = [], _MAX_COMPARED_VALUES
    for group in sorted(groups, key=lambda group: (-len(group.targets), group.address)):
        if len(group.stacks) >= _MIN_ALIKE and (budget := budget - len(group.targets)) >= 0:
            shared.append(group)
    if not shared:
        return list(groups)
    runs = {changed.run.first_index for group in shared for changed in group.targets}
    with connection.cursor() as cursor:
        cursor.execute(_VALUES, [array_literal({group.resource for group in shared}), array_literal(runs)])
        values = {(run, resource): digest for run, resource, digest in cursor.fetchall()}
    return [part for group in groups for part in _split(group, values)] if values else list(groups)


def _split(group: ChangeGroup, values: Mapping[tuple[int, int], str]) -> Iterator[ChangeGroup]:
    """Values often differ between environments, or on every stack. So only a minority in its environment is odd."""
    own = {changed.target: values.get((changed.run.first_index, group.resource)) for changed in group.targets}
    counts = Counter((target.environment, digest) for target, digest in own.items() if digest)
    totals = Counter(target.environment for target, digest in own.items() if digest)
    usual = {place: digest for (place, digest), count in counts.items() if 2 * count > max(totals[place], 2)}
    by_values: dict[str | None, list[ChangedTarget]] = defaultdict(list)
    for changed in group.targets:
        digest = own[changed.target]
        by_values[None if digest == usual.get(changed.target.environment, digest) else digest].append(changed)
    others = [targets for digest, targets in by_values.items() if digest]
    yield from (replace(group, targets=targets, has_other_values=True) for targets in others)
    differing = {changed.target.stack for targets in others for changed in targets}
    yield replace(group, targets=by_values[None], differing=differing)


def _odd_first(groups: Sequence[ChangeGroup]) -> list[ChangeGroup]:
    """A change is odd if it is on under half as many stacks as the commonest one."""
    commonest = max((len(group.stacks) for group in groups), default=0)
    stacks = {changed.target.stack for group in groups for changed in group.stacks}

    def marked(group: ChangeGroup) -> ChangeGroup:
        count = len(group.stacks)
        if group.has_other_values or (commonest >= _MIN_ALIKE and 2 * count < commonest):
            return replace(group, is_odd=True)
        if count >= _MIN_ALIKE and len(stacks) - count - len(group.differing) <= _MAX_NAMED:
            having = (changed.target.stack for changed in group.stacks)
            return replace(group, missing=sorted(stacks.difference(having, group.differing)))
        return group

    def order(group: ChangeGroup) -> tuple[object, ...]:
        destroys = group.action in (Action.DELETE, Action.REPLACE)
        return not group.is_odd, not destroys, len(group.stacks), group.address, group.action, group.attributes

    return sorted(map(marked, groups), key=order)
