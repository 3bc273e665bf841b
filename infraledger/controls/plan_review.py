"""The controls on whether what is applied is what was approved."""

from __future__ import annotations

import shlex
from collections.abc import Iterable, Iterator, Sequence

from infraledger.engine.cases import RunCase
from infraledger.engine.message_formatting import join_names
from infraledger.engine.plan_comparison import PlanComparison
from infraledger.records.plans import Change
from infraledger.records.rules import PlanReview
from infraledger.records.runs import Tool
from infraledger.records.terraform_flags import TERRAFORM_PROGRAMS, program_name
from infraledger.records.verdicts import Control, Finding

_MAX_REASONS = 3


def plan_unreviewed(apply: RunCase) -> Iterator[Finding]:
    needed = apply.requirements.approvals
    enough = needed >= 1 and not any(tally.lacks(needed) for tally in apply.tallies)
    names = join_names(review.approver for tally in apply.tallies if not tally.exempt for review in tally.counted)
    if enough and names and apply.evidence.plan and not apply.comparisons and apply.compares_plans:
        message = f"{names} approved the change, but no plan was recorded for them to see."
        yield Finding.advised(Control.PLAN_UNREVIEWED, message, "Have the plan itself approved.")


def plan_mismatch(apply: RunCase) -> Iterator[Finding]:
    if not apply.comparisons or not apply.compares_plans:
        return
    if apply.evidence.plan is None and not apply.requirements.approvals:
        return  # nobody had to approve, and no applied change is known to compare with the approved plan
    required = apply.required_approvals
    if any(tally.lacks(required) for tally in apply.tallies):  # `full-review-missing` reports the difference
        required = apply.requirements.approvals
    needed = max(1, min(required, _count_approvers(apply, apply.comparisons)))
    usable = [comparison for comparison in apply.comparisons if not comparison.covers_nothing]
    problem = (
        _not_comparable_message(apply, usable, needed)
        or _other_changes_message(apply, usable, needed)
        or _other_file_message(apply, usable, needed)
    )
    if problem:
        yield Finding.advised(Control.PLAN_MISMATCH, problem, "Have the new plan approved.")


def values_not_compared(apply: RunCase) -> Iterator[str]:
    """Remarks on the changes that count as covered although not all their values were compared."""
    usable = (
        [comparison for comparison in apply.comparisons if not comparison.covers_nothing]
        if apply.compares_plans
        else []
    )
    if not any(comparison.unverified or comparison.by_hash for comparison in usable):
        return
    doubts = [{*comparison.unverified, *comparison.uncovered} for comparison in usable if not comparison.by_hash]
    if not doubts:
        yield "Only a hash of the changes was compared with the approved plan's, so sensitive values were not."
    unverified = [
        change for comparison in usable for change in comparison.unverified if all(change in doubt for doubt in doubts)
    ]
    if by_name := [change.address for change in unverified if not change.digest]:
        yield (
            f"Values were not compared with the approved plan, only the names of attributes, for {join_names(by_name)}."
        )
    if in_part := [change.address for change in unverified if change.digest]:
        yield f"Not every value could be compared with the approved plan, for {join_names(in_part)}."


def unreviewed_changes(apply: RunCase, comparisons: Sequence[PlanComparison], needed: int) -> list[Change]:
    """The applied changes that are covered for fewer than `needed` people."""
    uncovered = [(comparison, set(comparison.uncovered)) for comparison in comparisons]
    suspects = dict.fromkeys(change for comparison in comparisons for change in comparison.uncovered)
    return [
        change
        for change in suspects
        if _count_approvers(apply, (comparison for comparison, missing in uncovered if change not in missing)) < needed
    ]


def _not_comparable_message(apply: RunCase, usable: Sequence[PlanComparison], needed: int) -> str | None:
    if _count_approvers(apply, usable) >= needed:
        return None
    useless = [comparison for comparison in apply.comparisons if comparison.covers_nothing]
    what = _describe_changes((apply.evidence.plan and apply.evidence.plan.changes) or ()) or "The change"
    return f"{what} cannot be shown to be in {_describe_plans(useless)}: {useless[0].covers_nothing}."


def _other_changes_message(apply: RunCase, usable: Sequence[PlanComparison], needed: int) -> str | None:
    strays = unreviewed_changes(apply, usable, needed)
    if not strays:
        return None
    lacking = [comparison for comparison in usable if not set(strays).isdisjoint(comparison.uncovered)]
    suspects = set(strays)
    reasons = list(
        dict.fromkeys(why for comparison in lacking for change, why in comparison.reasons if change in suspects)
    )
    why = f": {'; '.join(reasons[:_MAX_REASONS])}" if reasons else ""
    return (
        f"{_describe_changes(strays)} {'is' if len(strays) == 1 else 'are'} not as in {_describe_plans(lacking)}{why}."
    )


def _other_file_message(apply: RunCase, usable: Sequence[PlanComparison], needed: int) -> str | None:
    own = [comparison for comparison in usable if comparison.reviewed.is_own]
    if apply.requirements.plan_review is not PlanReview.FILE or _count_approvers(apply, own) >= needed:
        return None
    others = [comparison for comparison in usable if not comparison.reviewed.is_own]
    return f"The rules require the exact plan file, and this is not the file of {_describe_plans(others)}."


def _count_approvers(apply: RunCase, comparisons: Iterable[PlanComparison]) -> int:
    return len({apply.rules.canonical_name(name) for comparison in comparisons for name in comparison.approvers})


def _describe_plans(comparisons: Sequence[PlanComparison]) -> str:
    names = join_names(name for comparison in comparisons for name in comparison.approvers)
    return f"the plan{'' if len(comparisons) == 1 else 's'} that {names} approved"


def _describe_changes(changes: Sequence[Change]) -> str:
    """Destructive ones first, since a long list is cut short."""
    return join_names(
        f"{change.address} ({change.action})" for change in sorted(changes, key=lambda change: not change.destroys)
    )


def plan_unsaved(apply: RunCase) -> Iterator[Finding]:
    """Runs only at the gate. After an apply, its own output is compared with what was approved."""
    record, tool = apply.evidence.merged_record, apply.evidence.merged_record.tool or Tool()
    needs_plan = apply.requirements.approvals > 0 and (apply.compares_plans or apply.evidence.why_plan_needs_approval)
    program = _terraform_program(tool) if needs_plan and record.plan is None else None
    if program:
        run = f"infraledger run --stack {shlex.quote(record.stack)} --env {shlex.quote(record.environment)}"
        file = '"$PWD/tfplan"' if program == "terragrunt" else "tfplan"
        destroy = " -destroy" if "destroy" in tool.arguments or "-destroy" in record.flags else ""
        message = (
            "With no saved plan, the gate cannot tell that what is applied is what was approved. "
            "Save the plan and apply that file; behind a wrapper, also name it with --plan.\n"
            f"{run} -- {program} plan{destroy} -out={file}\n"
            f"{run} --gate -- {program} apply {file}"
        )
        yield Finding(Control.PLAN_UNSAVED, message)


def _terraform_program(tool: Tool) -> str | None:
    """Terraform, OpenTofu or Terragrunt, if it applies with one of them, directly or behind a wrapper."""
    if tool.arguments and {"apply", "destroy"}.isdisjoint(tool.arguments):
        return None
    names = (tool.name, *map(program_name, tool.arguments))
    name = next((name for name in names if name in (*TERRAFORM_PROGRAMS, "terragrunt")), None)
    return "tofu" if name == "opentofu" else name
