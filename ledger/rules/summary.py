"""A version of the rules, in sentences."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from infraledger.engine.index_keys import Target
from infraledger.engine.message_formatting import join_names
from infraledger.engine.rulebook import build_rulebook
from infraledger.records.quantities import pluralize
from infraledger.records.rules import (
    DEFAULT_KEEP_VALUES,
    EnvironmentRules,
    FullReview,
    OutsideChangeRules,
    PlanReview,
    Requirements,
    Rules,
    StackRules,
    TrustLevel,
)
from ledger.templatetags.values import in_words, local_time

SummaryLine = tuple[str, str]  # a topic, and what the rules say of it

_PLAN_REVIEW = {
    PlanReview.CHANGES: "Each applied change must be in a plan that was approved.",
    PlanReview.FILE: "The exact plan file that was approved must be applied.",
    PlanReview.NONE: "A code review is enough.",
}
_TRUST = {
    TrustLevel.CLAIMED: "Approvals and waivers that a pipeline reports count, without proof.",
    TrustLevel.VERIFIED: "Only approvals and waivers from GitHub, GitLab or a signed-in person count.",
}


@dataclass(frozen=True)
class EnvironmentSummary:
    environment: EnvironmentRules
    lines: list[SummaryLine]
    exceptions: list[tuple[str, list[SummaryLine]]]  # for each glob of stacks, the lines that differ


def summarize_rules(rules: Rules) -> list[EnvironmentSummary]:
    return [_summarize_environment(environment) for environment in rules.environments]


def _summarize_environment(environment: EnvironmentRules) -> EnvironmentSummary:
    usual = _lines(environment.requirements)
    exceptions = [
        (stack.glob, _differences(usual, _lines(_stack_requirements(environment, stack))))
        for stack in environment.stacks
    ]
    return EnvironmentSummary(environment, usual, exceptions)


def _stack_requirements(environment: EnvironmentRules, stacks: StackRules) -> Requirements:
    alone = Rules(environments=(replace(environment, stacks=(stacks,)),))
    return build_rulebook(alone, Target(stacks.glob, environment.name)).requirements


def _differences(usual: list[SummaryLine], own: list[SummaryLine]) -> list[SummaryLine]:
    dropped = dict.fromkeys(topic for topic, _ in usual if topic not in dict(own))
    return [line for line in own if line not in usual] + [(topic, "Does not apply.") for topic in dropped]


def _lines(requirements: Requirements) -> list[SummaryLine]:
    return [*_review_lines(requirements), *_process_lines(requirements), *_exception_lines(requirements)]


def _review_lines(requirements: Requirements) -> Iterator[SummaryLine]:
    if requirements.approvals:
        who = _approvers_text(requirements.approvers, but="an author")
        yield "Approvals", f"{requirements.approvals}, from {who}. Each lasts {in_words(requirements.approval_life)}."
    else:
        yield "Approvals", "None needed."
    if requirements.full_review and (conditions := list(_full_review_conditions(requirements.full_review))):
        approvals = pluralize(requirements.full_review.approvals, "approval")
        yield "Full review", f"{approvals} when a plan {'; or '.join(conditions)}."
    if requirements.approvals or requirements.full_review:
        yield "Plan review", _PLAN_REVIEW[requirements.plan_review]
    yield "Trust", _TRUST[requirements.trust]


def _full_review_conditions(review: FullReview) -> Iterator[str]:
    if review.destroys:
        yield f"destroys or replaces {_any_of(review.destroys)}"
    if review.touches:
        yield f"touches {_any_of(review.touches)}"
    if review.more_destroys_than is not None:
        yield f"destroys more than {pluralize(review.more_destroys_than, 'resource')}"
    if review.monthly_cost_rise_above is not None:
        yield f"raises the monthly cost by more than {review.monthly_cost_rise_above}, where a cost is recorded"


def _process_lines(requirements: Requirements) -> Iterator[SummaryLine]:
    yield (
        "Gate",
        "Every apply must ask it first."
        if requirements.require_gate
        else "Optional, but applying after it refuses is a violation.",
    )
    if requirements.policy_engines:
        yield "Policies", f"Each plan must be evaluated by {_all_of(requirements.policy_engines)}."
    if requirements.promote_from:
        yield "Promotion", f"A change goes through {requirements.promote_from} first."
    if requirements.drift_check_every:
        yield "Drift", f"No more than {in_words(requirements.drift_check_every)} between checks."
    if requirements.ignore_drift:
        yield "Ignored drift", ", ".join(requirements.ignore_drift)
    if requirements.record_values:
        hidden = f", and so is {_all_of(requirements.hide_values)}" if requirements.hide_values else ""
        kept_for = in_words(requirements.keep_values or DEFAULT_KEEP_VALUES)
        yield "Values", f"Recorded, and kept for {kept_for}. A secret is hidden{hidden}."
    for freeze in requirements.freezes:
        start, end = (local_time(bound, "Y-m-d H:i") for bound in (freeze.from_, freeze.until))
        yield ("Freeze", f"{start} until {end}{f': {freeze.reason}' if freeze.reason else ''}")
    if requirements.outside and (places := "; ".join(_audit_log_names(requirements.outside))):
        yield "Audit logs", f"Known by {places}."


def _audit_log_names(outside: OutsideChangeRules) -> Iterator[str]:
    named = {"accounts": outside.accounts, "clusters": outside.clusters, "pipelines": outside.pipeline_identities}
    return (f"{what} {_all_of(names)}" for what, names in named.items() if names)


def _exception_lines(requirements: Requirements) -> Iterator[SummaryLine]:
    break_glass = requirements.break_glass
    life = f", for at most {in_words(requirements.max_waiver)}" if requirements.max_waiver else ""
    yield "Waivers", f"Granted by {_approvers_text(requirements.approvers, but='an author')}{life}."
    who = _approvers_text(
        requirements.approvers if break_glass.approvers is None else break_glass.approvers, but="its requester"
    )
    times = (
        f"for at most {in_words(break_glass.max_duration)}, and reviewed within {in_words(break_glass.review_within)}"
    )
    yield "Break-glass", f"Authorized by {who}, {times}."


def _approvers_text(approvers: tuple[str, ...] | None, *, but: str) -> str:
    return f"anybody but {but}" if approvers is None else _any_of(approvers) or "nobody"


def _any_of(names: tuple[str, ...]) -> str:
    return join_names(names, limit=len(names), conjunction="or")


def _all_of(names: tuple[str, ...]) -> str:
    return join_names(names, limit=len(names))
