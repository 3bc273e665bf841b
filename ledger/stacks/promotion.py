"""Which commit each environment of a stack runs, and which changes await promotion."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from uuid import UUID

from django.db.models import OuterRef, Q, QuerySet, Subquery

from infraledger.engine.base_commits import find_plan_runs
from infraledger.engine.index_keys import Target, plan_file_key
from infraledger.engine.merged_runs import load_runs
from infraledger.engine.plan_matching import same_commit
from infraledger.engine.rulebook import build_rulebook, latest_rules
from infraledger.query.search_terms import term_text
from infraledger.records.entries import Entry
from infraledger.records.rules import Rules
from infraledger.records.runs import PARTIAL_FLAGS, Phase, Status
from ledger.accounts.principals import Principal
from ledger.db.columns import hash64
from ledger.db.expressions import in_array, in_subquery
from ledger.gate.plan_status import PlanStatus, waiting_plans
from ledger.gate.summary_cache import Rejection, plan_summaries
from ledger.projections.entry_store import DatabaseEntryStore
from ledger.rollouts.models import RolloutRunRow
from ledger.runs.models import IS_EMPTY_PLAN, IS_INCOMPLETE_APPLY, RunRow
from ledger.stacks.models import TargetRow
from ledger.stacks.targets import StackLineage

# Prefixes that order the environments which the rules do not. Other names go at the empty tuple.
_USUAL_ORDER = (("dev", "sandbox"), ("test", "qa"), ("stag", "uat", "pre"), (), ("prod", "live"))


# By run and rollout: the head commit of each pull request that the run has, where its record gives one.
_HeadCommits = Mapping[UUID, Mapping[UUID, str]]


@dataclass(frozen=True)
class UnappliedPlan:
    status: PlanStatus
    rejections: list[Rejection]


@dataclass(frozen=True)
class StackDeployment:
    """One stack in one environment."""

    environment: str
    applied: RunRow | None  # the last apply that succeeded
    is_destroyed: bool  # by that apply
    incomplete_apply: RunRow | None  # a later apply that failed, was cancelled or is running
    empty_plans: list[RunRow]  # the last, and those of code that some environment runs
    plans: list[UnappliedPlan]
    heads: _HeadCommits
    waiting: RunRow | None = None  # the previous environment's apply, if its code is not here yet
    diverged_from: RunRow | None = None  # that apply, when this environment has applied other code since

    @property
    def confirmed_by(self) -> RunRow | None:
        """A plan since the apply, of other code, that found nothing to change."""
        last, applied = max(self.empty_plans, key=lambda run: run.began_at, default=None), self.applied
        if last and applied and (last.began_at < applied.began_at or _has_code(applied, last, self.heads)):
            return None
        return last

    @property
    def has_waiting(self) -> bool:
        return bool(self.waiting) or any(not plan.rejections for plan in self.plans)

    def has_code_of(self, run: RunRow) -> bool:
        return any(_has_code(own, run, self.heads) for own in (self.applied, *self.empty_plans) if own)


@dataclass(frozen=True)
class PromotedStack:
    name: str
    former_names: list[str]
    deployments: dict[str, StackDeployment]

    @property
    def has_waiting(self) -> bool:
        return any(deployment.has_waiting for deployment in self.deployments.values())


@dataclass(frozen=True)
class PromotionBoard:
    environments: list[str]  # in the order of promotion
    stacks: list[PromotedStack]

    def narrowed_to(self, stacks: list[PromotedStack]) -> "PromotionBoard":
        used = {environment for stack in stacks for environment in stack.deployments}
        return PromotionBoard([environment for environment in self.environments if environment in used], stacks)


@dataclass(frozen=True)
class _TargetRuns:
    """The runs of some targets, fetched together."""

    applied: Mapping[Target, list[RunRow]]
    unsettling: Mapping[Target, list[RunRow]]
    empty_plans: Mapping[Target, list[RunRow]]
    proposals: Mapping[Target, list[UnappliedPlan]]
    heads: _HeadCommits
    destroys: Collection[str]  # the ids of the applies that destroyed their whole stack


def promotion_board(reader: Principal, stacks: Mapping[str, StackLineage], now: datetime) -> PromotionBoard:
    """In the same number of queries for any number of stacks."""
    rules = latest_rules(DatabaseEntryStore())
    targets = [target for lineage in stacks.values() for found in lineage.values() for target in found]
    runs = _fetch_runs(reader, targets, now)
    environments = in_promotion_order({target.environment for target in targets}, rules)
    return PromotionBoard(
        environments, [_promoted_stack(name, lineage, runs, rules) for name, lineage in stacks.items()]
    )


def in_promotion_order(environments: Iterable[str], rules: Entry[Rules] | None) -> list[str]:
    def place(environment: str) -> tuple[int, int, str]:
        chain = [environment]
        while (
            before := build_rulebook(rules, Target("*", chain[-1])).requirements.promote_from
        ) and before not in chain:
            chain.append(before)
        customary = (at for at, beginnings in enumerate(_USUAL_ORDER) if chain[-1].startswith(beginnings))
        return next(customary, _USUAL_ORDER.index(())), len(chain), environment

    return sorted(environments, key=place)


def _promoted_stack(name: str, lineage: StackLineage, runs: _TargetRuns, rules: Entry[Rules] | None) -> PromotedStack:
    alone = {environment: _deployment(environment, targets, runs) for environment, targets in lineage.items()}
    deployments = {}
    for environment, here in alone.items():
        before = alone.get(build_rulebook(rules, Target(name, environment)).requirements.promote_from or "")
        deployments[environment] = _compared(here, before) if before else here
    former = {target.stack for targets in lineage.values() for target in targets} - {name}
    return PromotedStack(name, sorted(former), deployments)


def _deployment(environment: str, targets: Sequence[TargetRow], runs: _TargetRuns) -> StackDeployment:
    keys = [Target.of(target) for target in targets]
    applied = _latest(runs.applied, keys, after=None)
    empty_plans = [plan for key in keys for plan in runs.empty_plans[key]]
    plans = [plan for target in targets if not target.renamed_to for plan in runs.proposals[Target.of(target)]]
    is_destroyed = applied is not None and str(applied.id) in runs.destroys
    incomplete = _latest(runs.unsettling, keys, after=applied)
    return StackDeployment(environment, applied, is_destroyed, incomplete, empty_plans, plans, runs.heads)


def _compared(here: StackDeployment, before: StackDeployment) -> StackDeployment:
    """The ledger does not know commit ancestry, so this compares commits and pull requests, and then times."""
    theirs = before.applied
    if theirs is None or before.is_destroyed or not theirs.commit or here.has_code_of(theirs):
        return here
    if here.applied is None or here.applied.began_at < theirs.began_at:
        return replace(here, waiting=theirs)
    is_comparable = here.applied.commit and not here.is_destroyed
    return replace(here, diverged_from=theirs) if is_comparable and not before.has_code_of(here.applied) else here


def _has_code(run: RunRow, other: RunRow, heads: _HeadCommits) -> bool:
    """A pull request can be applied at several commits. With no head recorded, the later run has the later one."""
    if same_commit(run.commit, other.commit):
        return True
    if run.repository != other.repository or set(run.pull_requests).isdisjoint(other.pull_requests):
        return False
    own, theirs = heads.get(run.id, {}), heads.get(other.id, {})
    if shared := own.keys() & theirs.keys():
        return all(same_commit(own[rollout], theirs[rollout]) for rollout in shared)
    return run.began_at >= other.began_at


def _latest(runs: Mapping[Target, list[RunRow]], keys: Sequence[Target], after: RunRow | None) -> RunRow | None:
    later = (run for key in keys for run in runs[key] if after is None or run.began_at > after.began_at)
    return max(later, key=lambda run: (run.began_at, run.first_index), default=None)


def _fetch_runs(reader: Principal, targets: Sequence[TargetRow], now: datetime) -> _TargetRuns:
    names, applied = {target.stack for target in targets}, list(last_applies(targets))
    empty = RunRow.objects.filter(IS_EMPTY_PLAN).exclude(commit="")
    empty = empty.exclude(Q(imported__gt=0) | Q(moved__gt=0) | Q(forgotten__gt=0))
    empty_plans = [*_last_of_each(targets, empty), *_last_of_same_code(empty, names, applied)]
    rows = RolloutRunRow.objects.filter(in_array("owner", [run.id for run in (*applied, *empty_plans)]))
    heads: dict[UUID, dict[UUID, str]] = defaultdict(dict)
    partial = set()
    for run, rollout, number, head, is_partial in rows.values_list(
        "owner", "rollout", "number", "head_commit", "is_partial"
    ):
        if number is not None and head:
            heads[run][rollout] = head
        if is_partial:
            partial.add(run)
    return _TargetRuns(
        _by_target(applied),
        _by_target(_last_of_each(targets, RunRow.objects.filter(IS_INCOMPLETE_APPLY))),
        _by_target(empty_plans),
        _unapplied_plans(reader, names, now),
        heads,
        _whole_destroys([run for run in applied if run.destroy != 0 or run.id in partial]),
    )


def _unapplied_plans(reader: Principal, stacks: Collection[str], now: datetime) -> dict[Target, list[UnappliedPlan]]:
    waiting = [status for status in waiting_plans(reader, now) if status.stack in stacks]
    summaries = plan_summaries([status.plan for status in waiting], reader, now)
    plans = defaultdict(list)
    for status in waiting:
        if (summary := summaries.get(status.plan)) and summary.can_be_applied:
            plans[Target.of(status)].append(UnappliedPlan(status, summary.rejections))
    return plans


def _whole_destroys(applies: Sequence[RunRow]) -> set[str]:
    """Those that were run or planned with `destroy`, and were not limited to some resources."""
    store = DatabaseEntryStore()
    runs = store.runs(str(run.id) for run in applies if not run.add and not run.change)
    plan_keys = [plan_file_key(run.record, run.record.plan_hash) for run in runs if run.record.plan_hash]
    load_runs(store, store.find(*plan_keys))  # in a few queries for all of them
    flags = {run.id: {flag for own in (run, *find_plan_runs(store, run)) for flag in own.record.flags} for run in runs}
    return {run for run, given in flags.items() if given & PARTIAL_FLAGS == {"-destroy"}}


def last_applies(targets: Sequence[TargetRow]) -> QuerySet[RunRow]:
    return _last_of_each(targets, RunRow.objects.filter(phase=Phase.APPLY, status=Status.SUCCEEDED))


def _last_of_each(targets: Sequence[TargetRow], runs: QuerySet[RunRow]) -> QuerySet[RunRow]:
    """One lookup for each target, so such runs need an index of their own."""
    own = runs.filter(stack=OuterRef("stack"), environment=OuterRef("environment"))
    last = Subquery(own.order_by("-began_at", "-first_index").values("pk")[:1])
    chosen = TargetRow.objects.filter(in_array("owner", (target.owner for target in targets))).annotate(last=last)
    return RunRow.objects.filter(in_subquery("first_index", chosen.values("last"))).defer("terms", "words")


def _last_of_same_code(runs: QuerySet[RunRow], stacks: Collection[str], applied: Sequence[RunRow]) -> QuerySet[RunRow]:
    """For each target and commit. Search terms narrow them down, having an index that the columns lack."""
    commits, numbers = {run.commit for run in applied}, {number for run in applied for number in run.pull_requests}
    code = [*(term_text("commit", commit) for commit in commits), *(term_text("pr", str(number)) for number in numbers)]
    for terms in (code, [term_text("stack", stack) for stack in stacks]):
        runs = runs.filter(terms__overlap=list(map(hash64, terms)))
    runs = runs.filter(Q(commit__in=commits) | Q(pull_requests__overlap=list(numbers))).defer("terms", "words")
    return runs.order_by("stack", "environment", "commit", "-began_at").distinct("stack", "environment", "commit")


def _by_target(runs: Iterable[RunRow]) -> dict[Target, list[RunRow]]:
    grouped = defaultdict(list)
    for run in runs:
        grouped[Target.of(run)].append(run)
    return grouped
