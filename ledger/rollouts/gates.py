"""Asks what the gate would say of the targets that have not been applied yet.

Judging a plan takes milliseconds, and a rollout can have a thousand. So targets that are alike in everything that the
gate reads of them share one judgement.
"""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from datetime import datetime

from infraledger.controls.assessment import Assessment, assess_as_gate, prospective_run
from infraledger.engine.index_keys import attachment_keys, plan_key, subject_key
from infraledger.engine.merged_runs import load_runs
from infraledger.engine.rulebook import latest_rules
from infraledger.records import globs
from infraledger.records.decisions import GateDecision, PostedApproval
from infraledger.records.entries import of_kind
from infraledger.records.ids import content_id, plan_id
from infraledger.records.rules import Rules
from infraledger.reports.rollout_runs import GATE, RolloutRun
from infraledger.reports.rollout_states import TargetProgress, TargetState
from ledger.break_glass.models import BreakGlassRow
from ledger.db.expressions import in_array
from ledger.gate.models import PendingPlan
from ledger.gate.queries import AFTER_EVERY_ENTRY, preview_gates
from ledger.log.entries import entries_at
from ledger.projections.entry_store import DatabaseEntryStore
from ledger.waivers.models import WaiverRow


def with_gates(rollouts: Sequence[Sequence[TargetProgress]], now: datetime) -> list[list[TargetProgress]]:
    """Each rollout's targets, with those that await approval or are blocked marked so."""
    pending = [progress for targets in rollouts for progress in targets if progress.is_before_gate]
    if not pending:
        return [list(targets) for targets in rollouts]
    latest = latest_rules(DatabaseEntryStore())
    rules = latest.record if latest else Rules()
    stack_globs, by_type = _stack_globs(rules, now), _reviews_by_type(rules)
    attached = _attached_to_refused_plans(pending)
    applied_in = defaultdict(list)  # which decides promotion
    for progress in (progress for targets in rollouts for progress in targets if progress.state is TargetState.APPLIED):
        applied_in[progress.runs[0].rollout, progress.target.stack].append(progress.target.environment)
    first_alike: dict[Hashable, RolloutRun] = {}
    judged_as = {}
    for progress in pending:
        rollout = progress.run.rollout
        inputs = (
            _what_the_gate_reads(progress, stack_globs),
            by_type and progress.run.types_hash,
            tuple(attached.get(run.first_index) for run in progress.runs),
            *applied_in[rollout, progress.target.stack],
        )
        judged_as[rollout, progress.target] = first_alike.setdefault(inputs, progress.run).id
    assessments = _assess_all(list(first_alike.values()), now)

    def judged(progress: TargetProgress) -> TargetProgress:
        assessment = assessments.get(judged_as.get((progress.run.rollout, progress.target), ""))
        return progress.with_gate(assessment) if assessment else progress

    return [list(map(judged, targets)) for targets in rollouts]


def _assess_all(runs: Sequence[RolloutRun], now: datetime) -> dict[str, Assessment]:
    """By id. A saved plan is judged as on its approval page."""
    store, assessments, plans = DatabaseEntryStore(), {}, {}
    refused = {run.first_index: run.id for run in runs if run.phase == GATE}
    refusals = of_kind(GateDecision, store.read(entries_at(refused)))
    entries = store.find(*(subject_key(run.id) for run in runs if run.phase != GATE))
    asked = [(refused[entry.index], entry.record.run, entry.context) for entry in refusals]
    asked += [(run.id, run.record, run.effective_entry.context) for run in load_runs(store, entries)]
    for run_id, record, sender in asked:
        if record.plan_hash:
            plans[run_id] = plan_id(record.stack, record.environment, record.plan_hash)
        else:
            apply = prospective_run(record, content_id("prospect", run_id), now, AFTER_EVERY_ENTRY, sender)
            assessments[run_id] = assess_as_gate(store, apply)
    previews = {preview.id: preview.assessment for preview in preview_gates(sorted(set(plans.values())), now)}
    return assessments | {run_id: previews[plan] for run_id, plan in plans.items() if plan in previews}


def _what_the_gate_reads(progress: TargetProgress, stack_globs: Sequence[str]) -> Hashable:
    """The changes differ between stacks. What matters is whether each run's are those of the plans before it."""
    hashes, stack = [run.changes_hash for run in progress.runs], progress.run.stack.lower()
    runs = tuple(
        (run.phase, run.status, run.commit, run.changes_something, run.gate_inputs, hashes.index(run.changes_hash))
        for run in progress.runs
    )
    matching = tuple(glob for glob in stack_globs if globs.matches(glob, stack))
    return progress.run.rollout, progress.target.environment, matching, runs


def _attached_to_refused_plans(pending: Sequence[TargetProgress]) -> dict[int, Hashable]:
    """By the refusal's index. Unlike a run's row, a refusal's does not change as its plan is approved or checked."""
    indexes = [run.first_index for progress in pending for run in progress.runs if run.phase == GATE]
    if not indexes:
        return {}
    plans = PendingPlan.objects.filter(in_array("index", indexes)).values_list("index", "plan")
    store, keys = DatabaseEntryStore(), {index: next(attachment_keys([plan_key(str(plan))])) for index, plan in plans}
    store.find(*keys.values())  # caches them in one query
    return {
        index: tuple(
            (entry.record.approver, entry.record.decision, entry.envelope.sender)
            if isinstance(entry.record, PostedApproval)
            else entry.index
            for entry in store.find(key)
        )
        for index, key in keys.items()
    }


def _reviews_by_type(rules: Rules) -> bool:
    """Whether any resource type calls for a full review."""
    tables = [table.requirements for table in rules.environments]
    tables += [stacks.requirements for table in rules.environments for stacks in table.stacks]
    reviews = (requirements.full_review for requirements in tables)
    return any(review and (review.destroys or review.touches) for review in reviews)


def _stack_globs(rules: Rules, now: datetime) -> list[str]:
    """Those by which the rules, a waiver or a break-glass treat some stacks differently."""
    in_rules = (stacks.glob for table in rules.environments for stacks in table.stacks)
    waived = WaiverRow.objects.filter(kind=WaiverRow.Kind.GRANTED, expires_at__gt=now).values_list("stack", flat=True)
    in_use = BreakGlassRow.objects.filter(in_use_until__gt=now).values_list("stack", flat=True)
    return sorted({glob.lower() for glob in (*in_rules, *waived.union(in_use))} - {"*", ""})
