"""A pull request's targets at its head commit, each as the gate would judge it now."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from infraledger.controls.assessment import assess
from infraledger.engine.entry_store import ALL_TIME, Window
from infraledger.engine.expected_targets import expected_for_commit
from infraledger.engine.index_keys import IndexKey, Target, reviews_key, stack_changes_key
from infraledger.engine.merged_runs import MergedRun
from infraledger.engine.plan_matching import same_commit
from infraledger.engine.stacks import find_retirement
from infraledger.protocol.envelopes import Envelope
from infraledger.records.entries import Entry, EntrySource, SenderContext
from infraledger.records.fields import Record
from infraledger.records.pull_request_comments import CommentRequest
from infraledger.records.runs import Phase, Status
from infraledger.reports.pull_request_check import (
    PullRequestCheck,
    Readiness,
    TargetCheck,
    check_apply,
    check_plan,
    check_unfinished_plan,
)
from infraledger.reports.rollout_runs import rollout_id
from ledger.accounts.errors import InvalidRequestError
from ledger.accounts.principals import Principal
from ledger.gate.queries import AFTER_EVERY_ENTRY, assess_plan_run, prefetch_for_plans
from ledger.incidents.memories import memories_of_run
from ledger.projections.entry_store import DatabaseEntryStore
from ledger.rollouts.models import RolloutRunRow

MAX_RUNS = 100_000  # of one pull request
_BATCH = 50  # targets whose entries are read together


@dataclass
class _TargetRuns:
    """The ids of a target's last plan at the head commit, and of its last apply of that commit that ran."""

    plan: str | None = None
    apply: str | None = None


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
    store = DatabaseEntryStore()
    expected = expected_for_commit(store, request.repository, request.commit, request.pull_request)
    at_head, planned_earlier = _runs_by_target(request)
    if expected is None:  # without this, the first stack to be planned after a push would pass the check alone
        store.prefetch(stack_changes_key(target.stack) for target in planned_earlier)
        awaited = {target for target in planned_earlier if not find_retirement(store, target)}
    else:
        awaited = set(expected)
    targets = [TargetCheck(target, Readiness.UNREPORTED) for target in awaited - at_head.keys()]
    reported = list(at_head.values())
    for start in range(0, len(reported), _BATCH):
        targets += _check_targets(_StoreWithReviews(request, now), reader, reported[start : start + _BATCH], now)
    return PullRequestCheck(request.repository, request.pull_request, request.commit, targets, expected is not None)


def _runs_by_target(request: CommentRequest) -> tuple[dict[Target, _TargetRuns], set[Target]]:
    """The runs at the head commit, and the targets that were planned only at other commits."""
    columns = ("began_at", "first_index", "owner", "stack", "environment", "phase", "status", "head_commit", "commit")
    of_pull_request = RolloutRunRow.objects.filter(
        rollout=rollout_id(request.repository, request.pull_request), phase__in=(Phase.PLAN, Phase.APPLY)
    )
    rows = list(of_pull_request.values_list(*columns)[: MAX_RUNS + 1])
    if len(rows) > MAX_RUNS:
        raise InvalidRequestError(f"The pull request has more than {MAX_RUNS:,} runs, too many to summarize.")
    runs: defaultdict[Target, _TargetRuns] = defaultdict(_TargetRuns)
    planned = set()
    for _, _, run_id, stack, environment, phase, status, head, commit in sorted(rows):
        target, is_at_head = Target(stack, environment), same_commit(head or commit, request.commit)
        if phase == Phase.PLAN:
            planned.add(target)
            if is_at_head:
                runs[target].plan = str(run_id)
        elif is_at_head and status not in (Status.STARTED, Status.BLOCKED):
            runs[target].apply = str(run_id)
    return runs, planned - runs.keys()


def _check_targets(
    store: DatabaseEntryStore, reader: Principal, targets: Sequence[_TargetRuns], now: datetime
) -> Iterator[TargetCheck]:
    runs = {run.id: run for run in store.runs(filter(None, (run for ids in targets for run in (ids.plan, ids.apply))))}
    prefetch_for_plans(store, [run.effective_entry for run in runs.values()])
    for ids in targets:
        plan, apply = runs.get(ids.plan or ""), runs.get(ids.apply or "")
        if apply and not (plan and _replaces(plan, apply)):
            check = check_apply(assess(store, apply))
            yield replace(check, plan=check.plan or (plan and plan.record.plan))
        elif plan and plan.record.status is Status.SUCCEEDED:
            gate = assess_plan_run(store, plan, now)
            memories = memories_of_run(reader, gate) if reader.reaches(*Target.of(plan.record)) else []
            yield replace(check_plan(plan, gate), memories=memories)
        elif plan:
            yield check_unfinished_plan(plan)


def _replaces(plan: MergedRun, apply: MergedRun) -> bool:
    """A later plan is news if the apply failed, or if the pull request is open and there is something left to apply."""
    has_more = not plan.record.plan_is_empty and not plan.record.is_of_merged_code
    return plan.time_order > apply.time_order and (has_more or apply.record.status is not Status.SUCCEEDED)
