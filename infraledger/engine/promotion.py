"""Whether a change went through the environment before this one."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from infraledger.engine.base_commits import as_fully_applied, find_base
from infraledger.engine.carried_commits import CarriedCommit, CarriedCommits, CommitGraph
from infraledger.engine.entry_store import MICROSECOND, EntryStore, Window
from infraledger.engine.evidence import Evidence
from infraledger.engine.index_keys import (
    RunTimeline,
    Target,
    commit_key,
    includes_commit_key,
    plan_applies_key,
    related_run_keys,
    timeline_key,
)
from infraledger.engine.merged_runs import LOOK_BACK_LIMIT, NEIGHBOUR_LIMIT, MergedRun, find_other_runs, load_run
from infraledger.engine.plan_matching import is_at_commit, share_code
from infraledger.engine.rulebook import Rulebook
from infraledger.engine.stacks import find_retirement
from infraledger.records.history import Commit, Sources
from infraledger.records.runs import Phase


@dataclass(frozen=True)
class Promotion:
    environment: str
    run: MergedRun | None  # the run there that it was promoted from
    missing: tuple[CarriedCommit, ...] = ()  # carried, and not applied there although it touched the sources there
    is_checked: bool = True  # False when nothing that is carried touched them

    @property
    def is_skipped(self) -> bool:
        return self.is_checked and self.run is None


def find_promotion(store: EntryStore, evidence: Evidence, rules: Rulebook) -> Promotion | None:
    """None when the rules ask for none, or the stack did not exist in that environment."""
    record, environment = evidence.merged_record, rules.requirements.promote_from
    if environment is None or environment == record.environment:
        return None
    there = Target(record.stack, environment)
    # Any run will do. The newest is read, because an export would need every body back to the oldest.
    so_far = Window(until=evidence.run.began_by + MICROSECOND, limit=1)
    existed = store.find(timeline_key(there, RunTimeline.RUNS), window=so_far)
    if not existed or find_retirement(store, there, evidence.began_at):
        return None
    if evidence.carried and not evidence.carried.gap:
        return _promotion_of_commits(store, evidence, evidence.carried, there)
    named = load_run(store, record.promotes) if record.promotes else None
    candidates = [*filter(None, [named]), *reversed(_runs_of_same_code(store, evidence, there))]
    return Promotion(environment, next((run for run in candidates if _shows_promotion(run, evidence, there)), None))


def _promotion_of_commits(store: EntryStore, evidence: Evidence, carried: CarriedCommits, there: Target) -> Promotion:
    base, sources = find_base(store, there, evidence.run), _sources_at(store, evidence.run, there)
    due = [candidate for candidate in carried.commits if _touches_sources(candidate.commit, sources)]
    if not due:
        return Promotion(there.environment, None, is_checked=False)
    ancestry = CommitGraph([evidence.merged_record.history, *(applied.record.history for applied in base.runs)])
    has = [(applied.run, ancestry.reachable([applied.record.commit])) for applied in base.runs]
    runs = [
        next((run for run, commits in has if candidate.commit.id in commits), None)
        or _run_that_applied(store, evidence, candidate, there)
        for candidate in due
    ]
    missing = tuple(candidate for candidate, run in zip(due, runs) if run is None)
    return Promotion(there.environment, None if missing else runs[0], missing)


def _sources_at(store: EntryStore, apply: MergedRun, there: Target) -> list[Sources]:
    """The sources that the last runs on that target listed."""
    runs = find_other_runs(
        store, apply, [timeline_key(there, RunTimeline.RUNS)], *apply.windows_before(NEIGHBOUR_LIMIT)
    )
    return [sources for sources in (run.record.sources for run in runs) if sources.paths]


def _touches_sources(commit: Commit, sources: Sequence[Sources]) -> bool:
    """True unless it is known not to. A commit that is carried from outside the sources may matter anywhere."""
    if commit.paths is None or commit.touches is False or not sources:
        return True
    return any(listed.includes(path) for listed in sources for path in commit.paths)


def _run_that_applied(store: EntryStore, evidence: Evidence, carried: CarriedCommit, there: Target) -> MergedRun | None:
    """An earlier run there that had the commit, or the head of a pull request that holds it."""
    apply, commit = evidence.run, carried.commit.id
    heads = [known.head_commit for known in evidence.pull_requests if known.number in carried.pull_requests]
    keys = [commit_key(phase, there, at) for phase in (Phase.PLAN, Phase.APPLY) for at in (commit, *heads) if at]
    found = find_other_runs(
        store, apply, [includes_commit_key(there, commit), *keys], *apply.windows_before(LOOK_BACK_LIMIT)
    )
    plans = {run.record.plan_hash for run in found if run.record.phase is Phase.PLAN}
    found += find_other_runs(
        store, apply, [plan_applies_key(there, plan) for plan in plans if plan], *apply.windows_before(LOOK_BACK_LIMIT)
    )
    for run in reversed(found):
        applied = as_fully_applied(store, run) if run.ended_at <= apply.began_by else None
        if applied and (run.record.phase is Phase.APPLY or run.record.plan_is_empty):
            listed = applied.record.history.commits if applied.record.history else ()
            if any(is_at_commit(applied.record, at) for at in (commit, *heads)) or any(
                known.id == commit for known in listed
            ):
                return run
    return None


def _runs_of_same_code(store: EntryStore, evidence: Evidence, there: Target) -> list[MergedRun]:
    """Plans and applies of the same code, and applies that name such a plan and record no code of their own."""
    record, windows = evidence.merged_record, evidence.run.windows_before(LOOK_BACK_LIMIT)
    found = find_other_runs(
        store,
        evidence.run,
        [*related_run_keys(Phase.PLAN, record, there), *related_run_keys(Phase.APPLY, record, there)],
        *windows,
    )
    found = [run for run in found if share_code(record, run.record)]
    plans = {run.record.plan_hash for run in found if run.record.phase is Phase.PLAN}
    return found + find_other_runs(
        store, evidence.run, [plan_applies_key(there, plan_hash) for plan_hash in plans if plan_hash], *windows
    )


def _shows_promotion(run: MergedRun, evidence: Evidence, there: Target) -> bool:
    if Target(run.record.stack, run.record.environment) != there or run.ended_at > evidence.run.began_by:
        return False
    plan = run.record.plan
    return run.succeeded_as(Phase.APPLY) or (run.succeeded_as(Phase.PLAN) and plan is not None and plan.is_empty)
