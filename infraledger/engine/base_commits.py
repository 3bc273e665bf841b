"""A target's base commit, and completing an apply's record from the runs that made its saved plan."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from infraledger.engine.entry_store import MIN_TIME, EntryStore, Window
from infraledger.engine.index_keys import HasTarget, IndexKey, changing_applies_key, empty_plans_key, plan_file_key
from infraledger.engine.merged_runs import (
    LOOK_BACK_LIMIT,
    NEIGHBOUR_LIMIT,
    MergedRun,
    fill_missing,
    find_other_runs,
    load_runs,
)
from infraledger.engine.plan_matching import same_commit
from infraledger.records.fields import replaced
from infraledger.records.history import History, PullRequest
from infraledger.records.runs import PARTIAL_FLAGS, Phase, Run, Status

DEFAULT_BRANCHES = ("main", "master")

_SHORT_SEARCH_LIMIT = 3  # The base is nearly always the newest entry, so this many are tried before the full search.


def find_plan_runs(store: EntryStore, run: MergedRun) -> list[MergedRun]:
    """The runs that made an apply's saved plan.

    A run that makes the same file after the apply is a rerun, and counts only when the plan has no earlier record.
    """
    plan_hash = run.record.plan_hash
    if run.record.phase is not Phase.APPLY or not plan_hash:
        return []
    keys = [plan_file_key(run.record, plan_hash)]
    found = find_other_runs(store, run, keys, *run.windows_before(LOOK_BACK_LIMIT))
    found = (
        found
        or find_other_runs(store, run, keys, Window(since=run.began_at, limit=NEIGHBOUR_LIMIT, keep_oldest=True))[:1]
    )
    return [maker for maker in found if maker.record.plan_hash == plan_hash]


def merge_plan_runs(record: Run, plan_runs: Sequence[MergedRun]) -> Run:
    """Completes an apply's record from the runs that made its plan.

    A saved plan's commit and sources are those of the run that made it, whatever the apply has checked out. A text-only
    plan can be identical at several commits, and then the apply's own commit is preferred.
    """
    makers = [run.record for run in plan_runs]
    if listed := [plan_record for plan_record in makers if plan_record.history and plan_record.commit]:
        makers = [plan_record for plan_record in listed if same_commit(plan_record.commit, record.commit)] or listed[
            -1:
        ]
        record = _with_code_of(makers[-1], record)
    elif record.history and (commits := [plan_record.commit for plan_record in makers if plan_record.commit]):
        record = _with_planned_commit(record, commits)
    for plan_record in makers:
        known = Run(
            record.stack,
            record.environment,
            record.phase,
            record.status,
            plan=plan_record.plan,
            state=plan_record.state,
            repository=plan_record.repository,
            commit=plan_record.commit,
            actor=plan_record.actor,
        )
        record = replaced(
            fill_missing(record, known),
            pull_requests=_merge_pull_requests([*record.pull_requests, *plan_record.pull_requests]),
        )
    return record


def _with_code_of(plan_record: Run, apply: Run) -> Run:
    assert plan_record.history
    if same_commit(plan_record.commit, apply.commit):
        return replace(apply, history=_merge_histories(plan_record.history, apply.history or History()))
    repository = plan_record.repository or apply.repository
    return replace(
        apply, repository=repository, commit=plan_record.commit, pull_requests=(), history=plan_record.history
    )


def _with_planned_commit(apply: Run, planned_at: Sequence[str]) -> Run:
    """For a plan that was recorded with no history. An earlier client gives the CI system's commit as the run's."""
    assert apply.history
    own = (apply.commit, apply.pipeline.commit if apply.pipeline else None)
    if any(same_commit(commit, planned) for commit in own for planned in planned_at):
        return apply
    history, commit = apply.history, planned_at[-1]
    sources_hash = next((listed.sources_hash for listed in history.commits if same_commit(listed.id, commit)), None)
    pull_requests = _merge_pull_requests([*history.pull_requests, *apply.pull_requests])
    history = replace(history, sources=replace(apply.sources, hash=sources_hash), pull_requests=pull_requests)
    return replace(apply, commit=commit, pull_requests=(), history=history)


def _merge_histories(plan_record: History, applied: History) -> History:
    """The apply looked later, so it may know of a pull request that the forge had not yet listed for the plan."""
    commits = {commit.id: commit for commit in plan_record.commits}
    for later in applied.commits:
        first = commits.get(later.id, later)
        commits[later.id] = replace(
            first, pull_requests=tuple(dict.fromkeys(first.pull_requests + later.pull_requests))
        )
    ends = applied if applied.base and not plan_record.base else plan_record
    return History(
        sources=plan_record.sources or applied.sources,
        commits=tuple(commits.values()),
        pull_requests=_merge_pull_requests([*applied.pull_requests, *plan_record.pull_requests]),
        base=ends.base,
        shared_with_base=ends.shared_with_base,
    )


def _merge_pull_requests(pull_requests: Iterable[PullRequest]) -> tuple[PullRequest, ...]:
    """One pull request for each number, with every committer that any record names."""
    merged: dict[int, PullRequest] = {}
    for pull_request in pull_requests:
        first = merged.get(pull_request.number, pull_request)
        committers = tuple(dict.fromkeys(first.committers + pull_request.committers))
        is_unknown = (first.committers_unknown and pull_request.committers_unknown) or None
        merged[first.number] = replaced(
            fill_missing(first, pull_request), committers=committers, committers_unknown=is_unknown
        )
    return tuple(merged.values())


@dataclass(frozen=True)
class FullyAppliedRun:
    """A run after which its target had all of its commit's code."""

    run: MergedRun
    record: Run  # completed by the run that made its plan


@dataclass(frozen=True)
class TargetBase:
    runs: tuple[
        FullyAppliedRun, ...
    ] = ()  # newest first: the empty plans since the last apply that changed something, and it
    is_known: bool = True  # False when the search reached its limit without finding a full apply

    @property
    def last(self) -> FullyAppliedRun | None:
        return self.runs[0] if self.runs else None

    @property
    def commit(self) -> str | None:
        return self.last.record.commit if self.last else None


def find_base(store: EntryStore, target: HasTarget, before: MergedRun | None = None) -> TargetBase:
    """The target's base when the run `before` began or, without one, now."""
    applied, is_known = _last_changing_apply(store, target, before)
    branches = {*DEFAULT_BRANCHES, *([applied.record.branch] if applied and applied.record.is_of_merged_code else [])}
    keys = [empty_plans_key(target, branch) for branch in sorted(filter(None, branches))]
    later = [
        empty
        for empty in _fully_applied_runs(
            store, _newest_runs(store, keys, before, _SHORT_SEARCH_LIMIT, applied)[0], before
        )
        if (applied is None or empty.run.sort_key > applied.run.sort_key) and empty.record.shows_merged_code_applied
    ]
    return TargetBase((*later, *filter(None, [applied])), is_known or bool(later))


def as_fully_applied(store: EntryStore, run: MergedRun) -> FullyAppliedRun | None:
    """None unless it succeeded, and neither it nor its plan was a destroy, a refresh or limited to some resources."""
    if run.record.status is not Status.SUCCEEDED or run.is_imported:
        return None
    plan_runs = find_plan_runs(store, run)
    if any(plan_record.record.flags & PARTIAL_FLAGS for plan_record in (run, *plan_runs)):
        return None
    return FullyAppliedRun(run, merge_plan_runs(run.record, plan_runs))


def ended_before(earlier: MergedRun, run: MergedRun) -> bool:
    return earlier.time_order < run.time_order and earlier.ended_at <= run.began_by


def _last_changing_apply(
    store: EntryStore, target: HasTarget, before: MergedRun | None
) -> tuple[FullyAppliedRun | None, bool]:
    """The last full apply that changed something, and whether the search was conclusive.

    An apply that changed nothing is not judged, so it counts only as an empty plan does.
    """
    for limit in (_SHORT_SEARCH_LIMIT, LOOK_BACK_LIMIT):
        runs, is_all = _newest_runs(store, [changing_applies_key(target)], before, limit)
        for applied in _fully_applied_runs(store, runs, before):
            if applied.record.phase is Phase.APPLY and not applied.record.plan_is_empty:
                return applied, True
        if is_all:
            return None, True
    return None, False


def _newest_runs(
    store: EntryStore,
    keys: Sequence[IndexKey],
    before: MergedRun | None,
    limit: int,
    after: FullyAppliedRun | None = None,
) -> tuple[list[MergedRun], bool]:
    """The runs, newest first, and whether the limit left none out."""
    since = after.run.entries[0].envelope.occurred_at if after else MIN_TIME
    windows = [
        window._replace(since=max(since, window.since))
        for window in (before.windows_before(limit) if before else [Window(limit=limit)])
    ]
    found = [store.find(*keys, window=window) for window in windows]
    runs = load_runs(store, (entry for entries in found for entry in entries))
    return runs[::-1], len(found[0]) < limit


def _fully_applied_runs(
    store: EntryStore, runs: Sequence[MergedRun], before: MergedRun | None
) -> Iterator[FullyAppliedRun]:
    repository = before.record.repository if before else None
    for run in runs:
        applied = as_fully_applied(store, run) if before is None or ended_before(run, before) else None
        if applied and applied.record.commit and (not repository or applied.record.repository in (None, repository)):
            yield applied
