"""A pull request's targets at its head commit, each as the gate would judge it now."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple

from infraledger.controls.assessment import assess
from infraledger.engine.base_commits import find_plan_runs
from infraledger.engine.entry_store import ALL_TIME, Window
from infraledger.engine.expected_targets import expected_for_commit, removed_by_commit
from infraledger.engine.index_keys import IndexKey, Target, commit_key, reviews_key, stack_changes_key
from infraledger.engine.merged_runs import LOOK_BACK_LIMIT, MergedRun, load_runs
from infraledger.engine.plan_matching import is_at_commit, same_commit
from infraledger.engine.stacks import find_retirement
from infraledger.protocol.envelopes import Envelope
from infraledger.records.entries import Entry, EntrySource, SenderContext
from infraledger.records.fields import Record
from infraledger.records.pull_request_comments import CommentRequest
from infraledger.records.runs import PARTIAL_FLAGS, Phase, Run, Status
from infraledger.reports.pull_request_check import (
    PullRequestCheck,
    Readiness,
    TargetCheck,
    check_apply,
    check_plan,
    check_unfinished_plan,
)
from infraledger.reports.rollout_runs import rollout_id
from ledger.accounts.principals import Principal
from ledger.gate.queries import AFTER_EVERY_ENTRY, assess_plan_run, prefetch_for_plans
from ledger.incidents.memories import memories_of_run
from ledger.projections.entry_store import DatabaseEntryStore
from ledger.projections.upgrade_progress import require_complete_projections
from ledger.rollouts.models import RolloutRunRow

_BATCH = 50  # targets whose entries are read together


class _LastApply(NamedTuple):
    id: str
    is_after_merge: bool


class _StoreWithReviews(DatabaseEntryStore):
    """Also finds reviews that are not in the log, as the job that applies the pull request will claim them."""

    def __init__(self, request: CommentRequest, now: datetime) -> None:
        super().__init__()
        self._reviews: defaultdict[IndexKey, list[Entry[Record]]] = defaultdict(list)
        for index, review in enumerate(request.reviews, AFTER_EVERY_ENTRY - len(request.reviews)):
            if review.pull_request is not None and review.approver:
                at = min(review.at or now, now)
                envelope = Envelope(index, "approval", now, at, "", EntrySource.CLAIMED, "", subject=str(index))
                entry = Entry(envelope, review, SenderContext("the pipeline"))
                self._reviews[reviews_key(request.repository, review.pull_request)].append(entry)

    def find(self, *keys: IndexKey, window: Window = ALL_TIME) -> Sequence[Entry[Record]]:
        found = super().find(*keys, window=window)
        added = [entry for key in keys for entry in self._reviews.get(key, ())]
        return (*found, *added) if added else found


def check_pull_request(reader: Principal, request: CommentRequest, now: datetime) -> PullRequestCheck:
    """Of every target, whatever the reader's scope: a status of only some could be a false success."""
    require_complete_projections()
    applies = list(_last_applies(request).items())
    checks: dict[Target, TargetCheck] = {}
    for start in range(0, len(applies), _BATCH):
        batch = dict(applies[start : start + _BATCH])
        checks |= {check.target: check for check in _check_targets(reader, request, batch, now)}
    store = DatabaseEntryStore()
    awaited = expected = expected_for_commit(store, request.repository, request.commit, request.pull_request)
    for target in removed_by_commit(store, request.repository, request.commit, request.pull_request):
        if target not in (expected or ()):
            checks.setdefault(target, TargetCheck(target, Readiness.REMOVED))
    if awaited is None:  # without this, the first stack to be planned after a push would pass the check alone
        earlier = [target for target, _ in applies if target not in checks]
        store.prefetch(stack_changes_key(target.stack) for target in earlier)
        awaited = frozenset(target for target in earlier if not find_retirement(store, target))
    targets = [*checks.values(), *(TargetCheck(target, Readiness.UNREPORTED) for target in awaited - checks.keys())]
    return PullRequestCheck(request.repository, request.pull_request, request.commit, targets, expected is not None)


def _last_applies(request: CommentRequest) -> dict[Target, _LastApply | None]:
    """Each target that has a run of the pull request, at any commit, with its last apply that ran."""
    runs = RolloutRunRow.objects.filter(rollout=rollout_id(request.repository, request.pull_request))
    planned = runs.filter(phase=Phase.PLAN).values_list("stack", "environment").distinct()
    found: dict[Target, _LastApply | None] = dict.fromkeys(map(Target._make, planned))
    applied = runs.filter(phase=Phase.APPLY).exclude(status__in=(Status.STARTED, Status.BLOCKED))
    for stack, environment, run_id, merged_at in applied.order_by("began_at", "first_index").values_list(
        "stack", "environment", "owner", "merged_at"
    ):
        found[Target(stack, environment)] = _LastApply(str(run_id), merged_at is not None)
    return found


def _check_targets(
    reader: Principal, request: CommentRequest, targets: Mapping[Target, _LastApply | None], now: datetime
) -> Iterator[TargetCheck]:
    """Those that have a run at the head commit.

    A run's own record says which commit it is of. Where the forge never reported that commit, as after a forced push,
    the run's evidence takes the forge's latest head instead, which would let an old plan pass for a new one.
    """
    store, window = _StoreWithReviews(request, now), Window(limit=LOOK_BACK_LIMIT)
    entries = store.find(*(commit_key(Phase.PLAN, target, request.commit) for target in targets), window=window)
    own = [run for run in load_runs(store, entries) if _is_plan_of(run.record, request)]
    # Each target's last plan counts. One of only some resources replaces no whole one, which is what the merge applies.
    plans = {Target.of(run.record): run for run in sorted(own, key=lambda run: not run.record.flags & PARTIAL_FLAGS)}
    applies = {run.id: run for run in store.runs(last.id for last in targets.values() if last)}
    prefetch_for_plans(store, [run.effective_entry for run in plans.values()])
    for target, last in targets.items():
        plan, apply = plans.get(target), applies.get(last.id) if last else None
        if last and apply and not last.is_after_merge:
            is_at_head = any(is_at_commit(run.record, request.commit) for run in (apply, *find_plan_runs(store, apply)))
            apply = apply if is_at_head else None
        if apply and not (plan and _replaces(plan, apply)):
            check = check_apply(assess(store, apply))
            yield replace(check, plan=check.plan or (plan.record.plan if plan else None))
        elif plan and plan.record.status is Status.SUCCEEDED:
            gate = assess_plan_run(store, plan, now)
            memories = memories_of_run(reader, gate) if reader.reaches(*target) else []
            yield replace(check_plan(plan, gate), memories=memories)
        elif plan:
            yield check_unfinished_plan(plan)


def _is_plan_of(record: Run, request: CommentRequest) -> bool:
    named = (pull_request for pull_request in record.pull_requests if pull_request.number == request.pull_request)
    heads = (pull_request.head_commit or record.commit for pull_request in named)
    return record.repository == request.repository and any(same_commit(head, request.commit) for head in heads)


def _replaces(plan: MergedRun, apply: MergedRun) -> bool:
    """A later plan is news if the apply failed, or if the pull request is open and there is something left to apply."""
    has_more = not plan.record.plan_is_empty and not plan.record.is_of_merged_code
    return plan.time_order > apply.time_order and (has_more or apply.record.status is not Status.SUCCEEDED)
