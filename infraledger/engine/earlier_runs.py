"""The earlier plans and applies that share an apply's code or pipeline run.

Each search is bounded, so that a job which has applied one commit for years is no slower. What a search leaves unread
must never make an apply compliant. So rejections and policy failures are read past the limit, and an approval from
before the applies that were read does not count, since an unread apply may have used it.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

from infraledger.engine.carried_commits import CarriedCommits
from infraledger.engine.entry_store import MICROSECOND, EntryStore, Window
from infraledger.engine.index_keys import (
    IndexKey,
    commit_key,
    includes_commit_key,
    plan_applies_key,
    plan_file_key,
    plan_match_keys,
    policy_failures_key,
    rejections_key,
    related_run_keys,
    subject_key,
)
from infraledger.engine.merged_runs import LOOK_BACK_LIMIT, MergedRun, find_other_runs, load_runs
from infraledger.engine.plan_matching import share_code
from infraledger.records.decisions import PostedApproval
from infraledger.records.entries import Entry
from infraledger.records.fields import Record
from infraledger.records.runs import Attachment, Phase, Run


class EarlierRuns(NamedTuple):
    runs: Sequence[MergedRun] = ()  # oldest first
    read_back_to: datetime | None = None  # set when there may be older ones


def find_earlier_plans(
    store: EntryStore, run: MergedRun, record: Run, carried: CarriedCommits | None
) -> list[MergedRun]:
    found = _search(store, run, _search_keys(Phase.PLAN, record, carried))
    runs = _add_rejected_and_failed(store, run, record, found)
    return [plan for plan in runs if plan.record.phase is Phase.PLAN and plan.began_at <= run.began_by]


def find_earlier_applies(
    store: EntryStore, run: MergedRun, record: Run, carried: CarriedCommits | None, plans: Iterable[MergedRun]
) -> EarlierRuns:
    """Includes the applies of any of `plans`, and of any commit that this run carries."""
    hashes = filter(None, {plan.record.plan_hash for plan in (run, *plans)})
    keys = [*_search_keys(Phase.APPLY, record, carried), *(plan_applies_key(record, plan_hash) for plan_hash in hashes)]
    keys += [includes_commit_key(record, commit.id) for commit, _ in (carried.commits if carried else ())]
    found = _search(store, run, keys)
    runs = _add_rejected_and_failed(store, run, record, found)
    return found._replace(
        runs=[apply for apply in runs if apply.record.phase is Phase.APPLY and apply.time_order < run.time_order]
    )


def _search_keys(phase: Phase, record: Run, carried: CarriedCommits | None) -> list[IndexKey]:
    return [
        *related_run_keys(phase, record),
        *(commit_key(phase, record, commit) for commit in (carried.same_code if carried else ())),
    ]


def _search(store: EntryStore, run: MergedRun, keys: Sequence[IndexKey]) -> EarlierRuns:
    windows = run.windows_before(LOOK_BACK_LIMIT)
    found = [store.find(*keys, window=window) for window in windows]
    edges = [
        positions[0][0]
        for window, entries in zip(windows, found)
        if len(entries) >= (window.limit or 0)
        for key in keys
        if len(positions := store.positions(key, window)) == window.limit
    ]
    runs = load_runs(store, (entry for entries in found for entry in entries if entry.subject != run.id))
    return EarlierRuns(runs, max(edges, default=None))


def _add_rejected_and_failed(store: EntryStore, run: MergedRun, record: Run, found: EarlierRuns) -> Sequence[MergedRun]:
    if found.read_back_to is None:
        return found.runs
    until = run.began_by + MICROSECOND
    failures = {
        policy_failures_key(record, record.plan.changes_hash if record.plan else None),
        policy_failures_key(record, None),
    }
    entries = [
        *store.find(rejections_key(record), window=Window(until=until)),
        *store.find(*failures, window=Window(until=until, limit=LOOK_BACK_LIMIT)),
    ]
    keys = [key for entry in entries for key in _keys_of_affected_runs(entry, record)]
    objected = find_other_runs(store, run, keys, Window(until=until, limit=LOOK_BACK_LIMIT, keep_oldest=True))
    runs = {
        other.id: other for other in (*found.runs, *(other for other in objected if share_code(record, other.record)))
    }
    return sorted(runs.values(), key=lambda other: other.sort_key)


def _keys_of_affected_runs(entry: Entry[Record], target: Run) -> Iterator[IndexKey]:
    objection = entry.record
    if isinstance(objection, Attachment):
        yield from plan_match_keys(target, objection.plan_hash, objection.changes_hash, objection.commit)
    elif isinstance(objection, PostedApproval):
        yield plan_file_key(target, objection.plan_hash or "")
    else:
        yield subject_key(entry.subject)
