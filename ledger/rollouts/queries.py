"""Loads rollouts with the state of each target, in the same number of queries for any number of them."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from typing import Any
from uuid import UUID

from django.db import connection
from django.db.models import OuterRef, Subquery

from infraledger.engine.index_keys import Target
from infraledger.engine.plan_matching import same_commit
from infraledger.records.runs import Phase
from infraledger.reports.rollout_runs import NO_ROLLOUT, PullRequestStatus, RolloutRun
from infraledger.reports.rollout_states import (
    Rollback,
    Rollout,
    TargetHistory,
    TargetProgress,
    TargetState,
    applied_code_by_target,
    group_rollouts,
)
from ledger.accounts.errors import NotFoundError
from ledger.accounts.permissions import Permission
from ledger.accounts.principals import Principal
from ledger.accounts.scope import readable
from ledger.db.columns import array_literal
from ledger.db.expressions import exists_per_row, in_array
from ledger.rollouts.gates import with_gates
from ledger.rollouts.models import RolloutRunRow
from ledger.runs.models import RunRow
from ledger.runs.queries import completed_rollbacks
from ledger.stacks.targets import current_names

# The fields of RolloutRun that states depend on.
_COLUMNS = """
    rollout::text, owner::text, first_index, stack, environment, began_at, phase, status, commit, head_commit,
    merged_at, changes_something, is_partial, was_allowed, applied_code_at, changes_hash, gate_inputs,
    types_hash, refused_for, reverts::text[]
"""
_RUNS = f"SELECT {_COLUMNS} FROM ledger_rolloutrun WHERE rollout = ANY(%s::uuid[])"
_STATUSES = """
    SELECT rollout::text, at, merged_at, is_closed FROM ledger_pullrequeststatus WHERE rollout = ANY(%s::uuid[])
"""
# `Rollout.merged_at`, for the rollout in the column that is filled in.
MERGED_AT_SQL = """coalesce(
    (SELECT min(merged_at) FROM ledger_pullrequeststatus WHERE rollout = {0}),
    (SELECT min(merged_at) FROM ledger_rolloutrun WHERE rollout = {0})
)"""
_MERGE_TIMES = f"SELECT wanted::text, {MERGED_AT_SQL.format('wanted')} FROM unnest(%s::uuid[]) AS wanted"
# For each target and time, the first few runs and the last that applied code at least that new.
_APPLIED_CODE = f"""
    SELECT DISTINCT found.* FROM unnest(%s::text[], %s::text[], %s::timestamptz[]) AS wanted (name, place, since),
    LATERAL (
        (SELECT {_COLUMNS} FROM ledger_rolloutrun WHERE stack = name AND environment = place
            AND applied_code_at >= since ORDER BY applied_code_at, began_at LIMIT 3)
        UNION ALL
        (SELECT {_COLUMNS} FROM ledger_rolloutrun WHERE stack = name AND environment = place
            AND applied_code_at >= since ORDER BY applied_code_at DESC, began_at DESC LIMIT 1)
    ) AS found
"""


@dataclass(frozen=True)
class RolloutView:
    """A rollout, limited to the targets in the reader's scope."""

    rollout: Rollout
    targets: list[TargetProgress]  # never empty
    history: TargetHistory

    @property
    def id(self) -> str:
        return self.rollout.id

    @cached_property
    def runs(self) -> list[RolloutRun]:
        """Oldest first."""
        runs = (run for progress in self.targets for run in progress.runs)
        return sorted(runs, key=lambda run: (run.began_at, run.first_index))

    @property
    def last_run_at(self) -> datetime:
        return self.runs[-1].began_at

    @property
    def status(self) -> str:
        """Of the pull request or commit."""
        return "merged" if self.rollout.merged_at else "closed" if self.rollout.closed_at else "open"

    @cached_property
    def counts(self) -> list[tuple[TargetState, int]]:
        return count_states(self.targets)

    @property
    def stack_counts(self) -> list[tuple[TargetState, int]]:
        """How many stacks have a target in each state."""
        found = Counter(state for state, _ in {(progress.state, progress.target.stack) for progress in self.targets})
        return [(state, found[state]) for state, _ in self.counts]

    @property
    def state(self) -> TargetState:
        """That of the target that most needs a person."""
        return self.counts[0][0]

    @property
    def stack_count(self) -> int:
        return len({progress.target.stack for progress in self.targets})

    @property
    def unapplied_count(self) -> int:
        return sum(progress.unapplied_since is not None for progress in self.targets)


@dataclass(frozen=True)
class RolloutHeading:
    repository: str
    number: int | None  # None for a commit that is in no pull request
    commit: str
    title: str
    author: str
    url: str
    intent: str
    ticket: str

    @property
    def label(self) -> str:
        return self.commit[:7] if self.number is None else f"#{self.number}"


def count_states(targets: Iterable[TargetProgress]) -> list[tuple[TargetState, int]]:
    counts = Counter(progress.state for progress in targets)
    return [(state, counts[state]) for state in TargetState if state in counts]


def get_rollout(reader: Principal, rollout_id: str, now: datetime) -> RolloutView:
    found = with_gate_states(load_rollouts(reader, [rollout_id]), now)
    if not found:
        raise NotFoundError(f"No rollout has the id “{rollout_id}”. One appears with its first recorded plan or apply.")
    return found[0]


def load_rollouts(reader: Principal, ids: Sequence[str]) -> list[RolloutView]:
    """In the order of `ids`. Without `with_gate_states`, no target awaits approval or is blocked by the gate."""
    reader.require(Permission.READ)
    if not ids:
        return []
    with connection.cursor() as cursor:
        cursor.execute(_RUNS, [array_literal(ids)])
        runs = [RolloutRun(*row) for row in cursor.fetchall()]
        cursor.execute(_STATUSES, [array_literal(ids)])
        rollouts = group_rollouts(runs, [PullRequestStatus(*row) for row in cursor.fetchall()])
    if reader.is_scoped:  # whether the change was merged may be known only from a run outside the scope
        reached = {target for target in set(map(Target.of, runs)) if reader.reaches(*target)}
        rollouts = [rollout.limited_to(reached) for rollout in rollouts]
    history = TargetHistory(current_names(reader), _rollbacks_of(runs))
    views = {rollout.id: RolloutView(rollout, rollout.targets(history), history) for rollout in rollouts}
    if later := _later_code(reader, views.values(), history.names):
        rollbacks = {**history.rollbacks, **_rollbacks_of(later)}
        history = TargetHistory(history.names, rollbacks, applied_code_by_target(later, _merge_times(later), history))
        for view in [view for view in views.values() if view.unapplied_count]:
            views[view.id] = RolloutView(view.rollout, view.rollout.targets(history), history)
    return [views[rollout_id] for rollout_id in ids if rollout_id in views and views[rollout_id].targets]


def with_gate_states(views: Sequence[RolloutView], now: datetime) -> list[RolloutView]:
    judged = with_gates([view.targets for view in views], now)
    return [replace(view, targets=targets) for view, targets in zip(views, judged, strict=True)]


def _rollbacks_of(runs: Iterable[RolloutRun]) -> dict[str, list[Rollback]]:
    """By the run that they undid. One that was itself rolled back is left out."""
    applies = {run.id for run in runs if run.phase == Phase.APPLY}
    own = RolloutRunRow.objects.filter(owner=OuterRef("id"))
    undone = completed_rollbacks().filter(rollback_of=OuterRef("id"))
    found = completed_rollbacks().filter(in_array("rollback_of", applies), ~exists_per_row(undone))
    columns = (Subquery(own.values(name)[:1]) for name in ("reverts", "applied_code_at"))
    rollbacks = defaultdict(list)
    for run, rollback, began_at, reverts, code_at in found.values_list("rollback_of", "id", "began_at", *columns):
        rollbacks[str(run)].append(Rollback(str(rollback), began_at, set(map(str, reverts or ())), code_at))
    return rollbacks


def _later_code(
    reader: Principal, views: Iterable[RolloutView], names: Mapping[Target, str | None]
) -> list[RolloutRun]:
    """For the targets that seem not to have a merged change, under any name that they have had."""
    former: dict[Target, list[Target]] = {}
    for target, name in names.items():
        former.setdefault(Target(name or "", target.environment), []).append(target)
    wanted = [
        (*target, progress.unapplied_since)
        for view in views
        for progress in view.targets
        if progress.unapplied_since
        for target in (progress.target, *former.get(progress.target, ()))
        if not reader.is_scoped or reader.reaches(*target)
    ]
    if not wanted:
        return []
    stacks, environments, times = zip(*wanted, strict=True)
    with connection.cursor() as cursor:
        cursor.execute(_APPLIED_CODE, [list(stacks), list(environments), array_literal(times)])
        return [RolloutRun(*row) for row in cursor.fetchall()]


def _merge_times(runs: Iterable[RolloutRun]) -> dict[str, datetime | None]:
    with connection.cursor() as cursor:
        cursor.execute(_MERGE_TIMES, [array_literal({run.rollout for run in runs} - {NO_ROLLOUT})])
        return dict(cursor.fetchall())


def headings_of(reader: Principal, views: Collection[RolloutView]) -> dict[str, RolloutHeading]:
    """By rollout. Each field is from the newest run that has it, among the first run and the last few."""
    chosen = {view.id: [run.id for run in (*view.runs[:-4:-1], view.runs[0])] for view in views}
    ids = {run_id for run_ids in chosen.values() for run_id in run_ids}
    rows = RolloutRunRow.objects.filter(in_array("owner", ids), in_array("rollout", chosen))
    columns: tuple[str, ...] = ("repository", "number", "head_commit", "title", "author", "url")
    own = {(str(rollout), str(run)): rest for rollout, run, *rest in rows.values_list("rollout", "owner", *columns)}
    runs = readable(RunRow.objects.filter(in_array("id", ids)), reader)
    columns = ("actor", "intent", "ticket", "pull_requests", "commit")
    stated = {str(run): rest for run, *rest in runs.values_list("id", *columns)}
    headings = {}
    for rollout, run_ids in chosen.items():
        if not (described := [own[rollout, run] for run in run_ids if (rollout, run) in own]):
            continue
        repository, number, commit, title, author, url = map(_first_stated, zip(*described, strict=True))
        # A run that carries several changes has the intent and the ticket of the newest.
        alone = [
            fields
            for *fields, numbers, at in (stated[run] for run in run_ids if run in stated)
            if numbers in ([], [number]) and (number is not None or same_commit(at, commit))
        ]
        actor, intent, ticket = map(_first_stated, zip(*alone or [["", "", ""]], strict=True))
        headings[rollout] = RolloutHeading(
            repository, number, commit, title or intent, author or actor, url, intent, ticket
        )
    return headings


def _first_stated(values: Sequence[Any]) -> Any:
    return next(filter(None, values), values[0])


def rollouts_of_run(run_id: str) -> list[RolloutRunRow]:
    """For a run that the reader may see."""
    rows = RolloutRunRow.objects.filter(owner=run_id).exclude(rollout=NO_ROLLOUT)
    return list(rows.order_by("-merged_at", "rollout"))


def newest_rollouts(run_ids: Collection[UUID]) -> dict[UUID, UUID]:
    """By run. Of the changes that a run carries, this is the last to be merged, or the one that is still open."""
    rows = RolloutRunRow.objects.filter(in_array("owner", run_ids)).exclude(rollout=NO_ROLLOUT)
    return dict(rows.order_by("merged_at", "rollout").values_list("owner", "rollout"))
