"""Everything that the controls read about a run. The pages show the same data, so the two cannot disagree."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property

from infraledger.engine.approval_tallies import ApprovalTally, EvaluatedDecision, covering_approvals, tally_approvals
from infraledger.engine.approvals import approval_keys, find_decisions, resolve_forge_accounts
from infraledger.engine.base_commits import DEFAULT_BRANCHES
from infraledger.engine.break_glass import BreakGlassState, declared_break_glass, requested_break_glass
from infraledger.engine.earlier_runs import EarlierRuns, find_earlier_applies
from infraledger.engine.entry_store import MICROSECOND, EntryStore, MemoryEntryStore, Window
from infraledger.engine.evidence import Evidence, load_evidence
from infraledger.engine.full_review import required_approvals
from infraledger.engine.index_keys import (
    AUTHORIZATIONS_KEY,
    RULES_KEY,
    WAIVERS_KEY,
    IndexKey,
    RunTimeline,
    account_key,
    attachment_keys,
    changing_applies_key,
    empty_plans_key,
    keys_for_run_plan,
    plan_applies_key,
    plan_file_key,
    recorded_waiver_id,
    recorded_waiver_key,
    related_run_keys,
    steps_key,
    timeline_key,
)
from infraledger.engine.merged_runs import MergedRun, find_other_runs
from infraledger.engine.message_formatting import format_utc
from infraledger.engine.plan_comparison import PlanComparison, compare_plans
from infraledger.engine.promotion import Promotion, find_promotion
from infraledger.engine.reverts import RevertedApply, find_reverted_apply
from infraledger.engine.review_decisions import ReviewDecision
from infraledger.engine.rulebook import Rulebook, build_rulebook, rulebook_for_run
from infraledger.engine.stacks import ownership_keys
from infraledger.engine.tickets import Ticket, tickets_of_run
from infraledger.engine.waivers import EffectiveWaiver, find_waivers
from infraledger.records.rules import PlanReview, Requirements, Rules
from infraledger.records.runs import Phase, Run

_CHANGING_COMMANDS = (
    *(("state", verb) for verb in ("rm", "remove", "mv", "move", "push", "replace-provider")),
    *(("state", verb) for verb in ("delete", "rename", "unprotect")),  # Pulumi's
    *((verb,) for verb in ("import", "taint", "untaint")),
    *(("workspace", "delete"), ("backend", "delete"), ("stack", "rm")),
)


@dataclass(frozen=True)
class RunCase:
    store: EntryStore = field(compare=False, repr=False)  # for a control that needs entries beyond these
    evidence: Evidence
    rules: Rulebook
    decisions: tuple[ReviewDecision, ...]
    waivers: tuple[EffectiveWaiver, ...]
    declared_break_glass: BreakGlassState | None  # the break-glass that its record declares
    requested_break_glass: BreakGlassState | None  # the requested break-glass that was active when it began
    # Only an apply has these. A state operation that needs approval has one tally.
    tallies: tuple[ApprovalTally, ...] = ()
    comparisons: tuple[PlanComparison, ...] = ()
    promotion: Promotion | None = None

    @property
    def requirements(self) -> Requirements:
        return self.rules.requirements

    @property
    def required_approvals(self) -> int:
        return required_approvals(self.evidence, self.requirements)

    @property
    def compares_plans(self) -> bool:
        """An apply that no code review can cover is compared with its approved plan whatever `plan_review` says."""
        needs_plan = self.evidence.why_plan_needs_approval is not None and self.evidence.plan is not None
        return self.requirements.plan_review is not PlanReview.NONE or (needs_plan and self.requirements.approvals > 0)

    @cached_property
    def reverted(self) -> RevertedApply | None:
        return find_reverted_apply(self.store, self.evidence)

    @cached_property
    def tickets(self) -> list[Ticket]:
        return tickets_of_run(self.evidence, self.rules.tickets)

    @property
    def began_at(self) -> datetime:
        return self.evidence.began_at

    @property
    def covering_break_glass(self) -> BreakGlassState | None:
        return self.requested_break_glass or (
            self.declared_break_glass if self.declared_break_glass and self.declared_break_glass.authorizer else None
        )


def build_case(store: EntryStore, run: MergedRun, version: Rules | None = None) -> RunCase:
    """Uses the rules in force when the run began, unless another `version` is given."""
    if run.is_imported:
        return _imported_case(run)
    rules = rulebook_for_run(store, run, version)
    evidence = load_evidence(store, run, rules)
    if is_state_change(run):
        evidence = without_pull_requests(evidence)
    is_apply = run.record.phase is Phase.APPLY
    applies = (
        find_earlier_applies(store, run, evidence.merged_record, evidence.carried, evidence.earlier_plans)
        if is_apply
        else EarlierRuns()
    )
    evidence, decisions = resolve_forge_accounts(evidence, find_decisions(store, evidence, applies.runs), rules)
    waivers = tuple(find_waivers(store, evidence, rules))
    declared = declared_break_glass(store, run, rules)
    requested = requested_break_glass(store, run, rules) if run.record.phase in (Phase.APPLY, Phase.STATE) else None
    case = RunCase(store, evidence, rules, decisions, waivers, declared, requested)
    if is_state_change(run) and rules.requirements.approvals:
        return replace(case, tallies=(tally_state_change(store, evidence, rules, decisions),))
    if not is_apply:
        return case
    tallies = tuple(tally_approvals(store, evidence, rules, decisions, applies))
    approved = covering_approvals(tallies, evidence, rules)
    comparisons = tuple(compare_plans(store, evidence, approved, applies.runs, rules.requirements))
    return replace(case, tallies=tallies, comparisons=comparisons, promotion=find_promotion(store, evidence, rules))


def _imported_case(run: MergedRun) -> RunCase:
    """An imported run's case comes from its own record only. No rules and no other entries apply to it."""
    empty = MemoryEntryStore()
    evidence = load_evidence(empty, run)
    decisions = tuple(find_decisions(empty, evidence))
    return RunCase(empty, evidence, build_rulebook(None, run.record), decisions, (), None, None)


def prefetch_keys(run: Run, run_id: str) -> Iterator[IndexKey]:
    """The keys that assessing the run looks up first, so that storage can fetch them for many runs in one query."""
    yield from (
        RULES_KEY,
        AUTHORIZATIONS_KEY,
        WAIVERS_KEY,
        timeline_key(run, RunTimeline.RUNS),
        timeline_key(run, RunTimeline.WRITES),
    )
    yield from attachment_keys(keys_for_run_plan(run))
    yield from map(account_key, filter(None, [run.actor, *(approval.approver for approval in run.approvals)]))
    yield from (recorded_waiver_key(recorded_waiver_id(run, waiver)) for waiver in run.waivers)
    yield from (steps_key(recorded_waiver_id(run, waiver)) for waiver in run.waivers)
    yield from ownership_keys(run)
    if run.break_glass:
        yield steps_key(run_id)
    if run.phase is Phase.APPLY:
        yield from (*related_run_keys(Phase.PLAN, run), *related_run_keys(Phase.APPLY, run), *approval_keys(run))
        if run.history:
            yield from (changing_applies_key(run), *(empty_plans_key(run, branch) for branch in DEFAULT_BRANCHES))
        if run.plan_hash:
            yield from (plan_file_key(run, run.plan_hash), plan_applies_key(run, run.plan_hash))


def is_state_change(run: MergedRun) -> bool:
    """Whether it is a state operation that is judged, such as `state rm`. Its `plan.hash` is of its arguments."""
    record = run.record
    return record.phase is Phase.STATE and bool(record.plan_hash or run.gate_caller or _is_changing_command(record))


def without_pull_requests(evidence: Evidence) -> Evidence:
    """A state operation carries no commits, so only an approval of its hash, or one in its own record, can count."""
    return replace(evidence, merged_record=replace(evidence.merged_record, pull_requests=()))


def tally_state_change(
    store: EntryStore, evidence: Evidence, rules: Rulebook, decisions: Sequence[ReviewDecision]
) -> ApprovalTally:
    [found] = tally_approvals(store, evidence, rules, decisions, EarlierRuns())
    done = _earlier_successes(store, evidence.run, decisions)
    return replace(found, decisions=tuple(_discount_if_used(evaluated, done) for evaluated in found.decisions))


def _is_changing_command(record: Run) -> bool:
    words = [word for word in (record.tool.arguments if record.tool else ()) if not word.startswith("-")]
    phrases = {*zip(words), *zip(words, words[1:])}
    return "-dry-run" not in record.flags and not phrases.isdisjoint(_CHANGING_COMMANDS)


def _earlier_successes(store: EntryStore, run: MergedRun, decisions: Sequence[ReviewDecision]) -> list[MergedRun]:
    """The successful runs of the same operation, oldest first."""
    if not decisions or not run.record.plan_hash:
        return []
    window = Window(until=run.began_by + MICROSECOND)
    same = find_other_runs(store, run, [plan_applies_key(run.record, run.record.plan_hash)], window)
    return [other for other in same if other.succeeded_as(Phase.STATE) and other.time_order < run.time_order]


def _discount_if_used(evaluated: EvaluatedDecision, done: Sequence[MergedRun]) -> EvaluatedDecision:
    user = next((run for run in done if evaluated.review.at <= run.began_by), None)
    if user is None or evaluated.why_not:
        return evaluated
    return replace(evaluated, why_not=f"the state operation of {format_utc(user.began_at)} has already used it")
