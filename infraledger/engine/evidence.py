"""A run's evidence: its own record, its plan's, the attachments to either, and the commits that it carries."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from typing import Generic, TypeVar

from infraledger.engine.base_commits import find_plan_runs, merge_plan_runs
from infraledger.engine.carried_commits import CarriedCommits, find_carried_commits, why_plan_needs_approval
from infraledger.engine.earlier_runs import find_earlier_plans
from infraledger.engine.entry_store import MAX_TIME, MICROSECOND, MIN_TIME, EntryStore, Window
from infraledger.engine.forge_evidence import ForgeEvidence, load_forge_evidence
from infraledger.engine.index_keys import IndexKey, attachment_keys, plan_changes_key, plan_file_key
from infraledger.engine.merged_runs import LOOK_BACK_LIMIT, MergedRun
from infraledger.engine.plan_matching import is_at_commit, same_changes, same_commit, share_code
from infraledger.engine.rulebook import Rulebook, rulebook_for_run
from infraledger.records.entries import Entry, of_kind
from infraledger.records.forges import ForgeAccount
from infraledger.records.history import Commit, PullRequest
from infraledger.records.plans import Plan
from infraledger.records.run_review import Cost, PolicyOutcome, PolicyResult, Waiver
from infraledger.records.runs import Attachment, Phase, Run, Trigger

_RERUN_SEARCH_LIMIT = 12  # entries on each side that are searched for another plan of the same changes
_FIRST_ENTRY = Window(limit=1, keep_oldest=True)

T = TypeVar("T")


def find_attachments(store: EntryStore, maker: MergedRun, records: Sequence[Run]) -> list[Entry[Attachment]]:
    """`maker` is the first run to have the plan, and `records` are all the records that describe that plan."""
    hashes = {record.plan_hash for record in records if record.plan_hash}
    found = list(store.find(*attachment_keys(plan_file_key(maker.record, plan_hash) for plan_hash in hashes)))
    for content in _changes_keys(records):
        keys = list(attachment_keys([content]))
        if store.find(*keys, window=_FIRST_ENTRY):  # most plans have none
            found += store.find(*keys, window=_attachment_window(store, maker, content, hashes))
    by_index = {entry.index: entry for entry in of_kind(Attachment, found)}
    return [by_index[index] for index in sorted(by_index)]


def _changes_keys(records: Sequence[Run]) -> set[IndexKey]:
    plans = ((record, record.plan.changes_hash) for record in records if record.plan)
    return {plan_changes_key(record, changes_hash, record.commit) for record, changes_hash in plans if changes_hash}


def _attachment_window(store: EntryStore, maker: MergedRun, content: IndexKey, hashes: set[str]) -> Window:
    """The period in which an attachment that names only changes and a commit belongs to this plan.

    A rerun plans the same changes at the same commit, and an attachment belongs to the last such plan before it.
    """

    def other_files(window: Window) -> list[Entry[Run]]:
        plans = (
            entry for entry in of_kind(Run, store.find(content, window=window)) if entry.record.phase is Phase.PLAN
        )
        return [entry for entry in plans if hashes and entry.record.plan_hash not in (None, *hashes)]

    made_at = maker.began_at
    earlier = other_files(Window(until=made_at, limit=_RERUN_SEARCH_LIMIT))
    later = other_files(Window(since=made_at + MICROSECOND, limit=_RERUN_SEARCH_LIMIT, keep_oldest=True))
    until = min((entry.envelope.occurred_at for entry in later), default=MAX_TIME)
    return Window(made_at if earlier else MIN_TIME, until, limit=LOOK_BACK_LIMIT)


@dataclass(frozen=True)
class EvidenceOrigin:
    """A record that holds evidence, and the time that its evidence dates from."""

    record: Run | Attachment
    entry: Entry[Run | Attachment]
    at: datetime
    run_id: str | None = None  # None for an attachment


@dataclass(frozen=True)
class WithOrigin(Generic[T]):
    value: T
    origin: EvidenceOrigin


@dataclass(frozen=True)
class Evidence:
    run: MergedRun
    # The run's record, completed from its plan runs and corrected by the forge. For an apply with a history, the pull
    # requests are those that it carries.
    merged_record: Run
    plan_runs: tuple[MergedRun, ...]  # the runs that made the plan file that an apply used
    earlier_plans: tuple[MergedRun, ...]  # an apply's earlier plan runs of the same code or pipeline run, oldest first
    attachments: tuple[Entry[Attachment], ...]
    policy_results: tuple[WithOrigin[PolicyResult], ...]
    waivers: tuple[WithOrigin[Waiver], ...]
    cost: WithOrigin[Cost] | None
    forge: ForgeEvidence = field(default_factory=ForgeEvidence)
    # people's names by account key, after the rules' aliases
    forge_names: Mapping[str, str] = field(default_factory=dict)
    carried: CarriedCommits | None = None  # only an apply with a history has it

    @property
    def began_at(self) -> datetime:
        return self.run.began_at

    @property
    def plan(self) -> Plan | None:
        return self.merged_record.plan

    @property
    def pull_requests(self) -> tuple[PullRequest, ...]:
        return self.merged_record.pull_requests

    @property
    def first_planned_at(self) -> datetime | None:
        """When an apply's first plan of the same code began."""
        of_same_code = (run for run in self.earlier_plans if share_code(self.merged_record, run.record))
        return min((run.began_at for run in (*self.plan_runs, *of_same_code)), default=None)

    @property
    def flags(self) -> set[str]:
        """The run's own flags, and those that its plan was made with."""
        return {flag for run in (self.run, *self.plan_runs) for flag in run.record.flags}

    @cached_property
    def why_plan_needs_approval(self) -> str | None:
        return (
            why_plan_needs_approval(self.merged_record, self.flags, self.carried)
            if self.merged_record.phase is Phase.APPLY
            else None
        )

    @property
    def direct_pushes(self) -> list[Commit]:
        return self.carried.direct_pushes if self.carried else []

    @property
    def approval_subjects(self) -> list[PullRequest | None]:
        """What needs approvals of its own: each pull request, and None for everything outside them."""
        has_more = not self.pull_requests or self.direct_pushes or self.why_plan_needs_approval
        return [*self.pull_requests, *([None] if has_more else [])]

    @property
    def authors(self) -> list[str]:
        return list(dict.fromkeys(name for subject in self.approval_subjects for name in self.authors_of(subject)))

    def authors_of(self, pull_request: PullRequest | None) -> list[str]:
        """Its author and committers or, with no pull request, whoever pushed, planned or applies the change."""
        names = self._pull_request_authors(pull_request) if pull_request else self._pushers_and_actors()
        return list(dict.fromkeys(filter(None, names)))

    @property
    def actors(self) -> list[str]:
        """Whoever started the apply or its plan, asked the gate, or sent either record with their own token."""
        runs = (self.run, *self.plan_runs)
        names = [
            self.merged_record.actor,
            self.run.gate_caller_name,
            *(name for run in runs for name in (run.record.actor, *run.sent_by)),
        ]
        return list(dict.fromkeys(filter(None, [*names, *self.account_names(self.forge.started_by)])))

    def _pull_request_authors(self, pull_request: PullRequest) -> list[str | None]:
        names = [pull_request.author, *pull_request.committers]
        if reported := self.forge.for_pull_request(pull_request):
            names += self.account_names(filter(None, [reported.author, *(reported.committers or ())]))
        if self.carried and any(names) and (pull_request.committers_unknown or not pull_request.committers):
            names += [
                commit.author for commit in self.carried.commits_of(pull_request.number) if len(commit.parents) < 2
            ]
        return names

    def _pushers_and_actors(self) -> list[str | None]:
        """Git does not verify a commit's author, so whoever started the pipeline by pushing is an author too."""
        pushes, pipeline = self.direct_pushes, self.merged_record.pipeline
        names = [name for commit in pushes for name in (commit.author, commit.committer)]
        is_dispatched = pipeline is not None and pipeline.trigger in (Trigger.MANUAL, Trigger.SCHEDULE)
        pushed_head = not is_dispatched and any(same_commit(commit.id, self.merged_record.commit) for commit in pushes)
        acted = self.why_plan_needs_approval or pushed_head or not any(names)
        return [*names, *(self.actors if acted else ())]

    def account_names(self, accounts: Iterable[ForgeAccount]) -> list[str]:
        return [self.forge_names.get(account.key, account.label) for account in accounts]

    @property
    def changes_nothing(self) -> bool:
        return self.plan is not None and self.plan.complete_changes == ()


def load_evidence(store: EntryStore, run: MergedRun, rules: Rulebook | None = None) -> Evidence:
    """`rules` are those in force when it began, unless others are given."""
    plan_runs = find_plan_runs(store, run)
    record = merge_plan_runs(run.record, plan_runs)
    forge = load_forge_evidence(store, record)
    record = forge.correct_run(record)
    carried = None
    if record.phase is Phase.APPLY and record.history:
        carried = find_carried_commits(store, run, record, (rules or rulebook_for_run(store, run)).requirements)
        record = replace(record, pull_requests=carried.pull_requests)
    earlier = find_earlier_plans(store, run, record, carried) if record.phase is Phase.APPLY else []
    attachments = find_attachments(store, (*plan_runs, run)[0], [record, *(plan_run.record for plan_run in plan_runs)])
    origins = [*map(_run_origin, (*plan_runs, run)), *map(_attachment_origin, attachments)]
    results = _policy_results(origins)
    matching_plans = [
        plan for plan in earlier if share_code(record, plan.record) and same_changes(record.plan, plan.record.plan)
    ]
    origins_of = _PlanOrigins(store)
    inherited, inherited_from = _inherited_policy_results(
        origins_of, record, earlier, matching_plans, engines_that_ran(results)
    )
    waivers = (WithOrigin(waiver, origin) for origin in (*origins, *inherited_from) for waiver in origin.record.waivers)
    costs_of_alike = (_last_cost(origins_of(plan)) for plan in reversed(matching_plans))
    return Evidence(
        run=run,
        merged_record=record,
        plan_runs=tuple(plan_runs),
        earlier_plans=tuple(earlier),
        attachments=tuple(attachments),
        policy_results=(*results, *inherited),
        waivers=tuple(_deduplicate(waivers)),
        cost=_last_cost(origins) or next(filter(None, costs_of_alike), None),
        forge=forge,
        carried=carried,
    )


def load_own_evidence(store: EntryStore, run: MergedRun) -> Evidence:
    """Only its record and its plan runs, which is enough to tell what it changed."""
    plan_runs = find_plan_runs(store, run)
    return Evidence(run, merge_plan_runs(run.record, plan_runs), tuple(plan_runs), (), (), (), (), None)


def engines_that_ran(results: Iterable[WithOrigin[PolicyResult]]) -> set[str | None]:
    """The policy engines that evaluated something, or reported an error."""
    values = (result.value for result in results)
    return {
        result.engine
        for result in values
        if result.failed or (result.count and result.outcome is not PolicyOutcome.SKIP)
    }


class _PlanOrigins:
    """Gives a plan run and its attachments, and looks them up once for each run."""

    def __init__(self, store: EntryStore) -> None:
        self._store = store
        self._found: dict[str, list[EvidenceOrigin]] = {}

    def __call__(self, plan: MergedRun) -> list[EvidenceOrigin]:
        if plan.id not in self._found:
            attachments = find_attachments(self._store, plan, [plan.record])
            self._found[plan.id] = [_run_origin(plan), *map(_attachment_origin, attachments)]
        return self._found[plan.id]


def _inherited_policy_results(
    origins_of: _PlanOrigins,
    record: Run,
    plans: Sequence[MergedRun],
    matching_plans: Sequence[MergedRun],
    ran: set[str | None],
) -> tuple[list[WithOrigin[PolicyResult]], list[EvidenceOrigin]]:
    """For each engine that did not run again, its results on the last earlier plan of the same code and changes.

    When no plan had the same changes, as when two pull requests ship together, each one's failures still apply. Also
    returns the records that the results came from, since a failure must be inherited with its waiver.
    """
    inherited: list[WithOrigin[PolicyResult]] = []
    inherited_from: list[EvidenceOrigin] = []
    for results, origins in _last_policy_results(origins_of, matching_plans, ran):
        inherited += results
        inherited_from += origins
    answered = ran | engines_that_ran(inherited)
    for pull_request in record.pull_requests:
        at_head = [plan for plan in plans if is_at_commit(plan.record, pull_request.head_commit)]
        for results, origins in _last_policy_results(origins_of, at_head, answered):
            failures = [
                result
                for result in results
                if result not in inherited and _still_fails(result.value, origins[0].record, record)
            ]
            inherited += failures
            inherited_from += origins if failures else ()
    return inherited, inherited_from


def _last_policy_results(
    origins_of: _PlanOrigins, plans: Sequence[MergedRun], answered: set[str | None]
) -> Iterator[tuple[list[WithOrigin[PolicyResult]], list[EvidenceOrigin]]]:
    """For each engine not in `answered`, its results on the last plan that has any, with that plan's origins."""
    for plan in reversed(plans):
        origins = origins_of(plan)
        if all(result.engine in answered for origin in origins for result in origin.record.policy_results):
            continue
        results = _policy_results(origins)
        if engines := engines_that_ran(results) - answered:
            answered = answered | engines
            yield [result for result in results if result.value.engine in engines], origins


def _last_cost(origins: Sequence[EvidenceOrigin]) -> WithOrigin[Cost] | None:
    costs = [WithOrigin(origin.record.cost, origin) for origin in origins if origin.record.cost]
    return max(reversed(costs), key=_origin_time) if costs else None


def _still_fails(result: PolicyResult, plan_record: Run | Attachment, apply: Run) -> bool:
    """The apply changes the resource that failed or, if the result names none of the plan's, any that the plan did."""
    planned = plan_record.plan.changes if isinstance(plan_record, Run) and plan_record.plan else None
    applied = apply.plan.complete_changes if apply.plan else None
    if not result.failed or planned is None or applied is None:
        return False
    addresses = {change.address for change in planned if change.is_modifying}
    return any(change.address in (addresses & {result.resource} or addresses) for change in applied)


def _policy_results(origins: Iterable[EvidenceOrigin]) -> tuple[WithOrigin[PolicyResult], ...]:
    """An apply often repeats its plan's results. One record's own repeats are separate results, and all stay."""
    results: list[WithOrigin[PolicyResult]] = []
    for origin in origins:
        seen = {earlier.value for earlier in results}
        results += [WithOrigin(result, origin) for result in origin.record.policy_results if result not in seen]
    return tuple(results)


def _deduplicate(values: Iterable[WithOrigin[T]]) -> Iterator[WithOrigin[T]]:
    """Each value once, with its earliest origin."""
    first: dict[T, WithOrigin[T]] = {}
    for sourced in sorted(values, key=_origin_time):
        first.setdefault(sourced.value, sourced)
    return iter(first.values())


def _origin_time(sourced: WithOrigin[T]) -> datetime:
    return sourced.origin.at


def _run_origin(run: MergedRun) -> EvidenceOrigin:
    return EvidenceOrigin(run.record, run.effective_entry, run.began_at, run.id)


def _attachment_origin(entry: Entry[Attachment]) -> EvidenceOrigin:
    return EvidenceOrigin(entry.record, entry, entry.received_at)
