"""Checks whether this pipeline can meet the rules for an apply to the target."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

from infraledger.ci.origin import RunOrigin
from infraledger.doctor.check import CheckStatus, DoctorCheck
from infraledger.records.rules import DEFAULT_KEEP_VALUES, PlanReview, Requirements, TrustLevel
from infraledger.records.times import format_duration, format_time


@dataclass(frozen=True)
class PipelineCapabilities:
    origin: RunOrigin
    reads_reviews: bool
    engines: frozenset[str] | None  # those with results in the --policy files; None when no file was given
    now: datetime


def verdict_checks(
    environment: str, needs: Requirements | None, capabilities: PipelineCapabilities
) -> Iterator[DoctorCheck]:
    if needs is None:
        detail = f"No rules name {environment}, so a clean apply is unjudged and the gate refuses it."
        fix = f"Check its spelling, or add [environments.{environment}] to the rules and run: infraledger rules push"
        yield DoctorCheck("rules", CheckStatus.FAIL, detail, fix)
        return
    yield DoctorCheck("rules", CheckStatus.OK, f"Applies to {environment} are judged.")
    for check in (
        _approvals,
        _author,
        _plan_review,
        _full_review,
        _policies,
        _gate,
        _promotion,
        _freezes,
        _drift,
        _values,
    ):
        yield from check(needs, capabilities)


def _approvals(needs: Requirements, capabilities: PipelineCapabilities) -> Iterator[DoctorCheck]:
    if not needs.approvals:
        return
    if needs.approvers == ():
        yield DoctorCheck(
            "approvals", CheckStatus.FAIL, "The rules let nobody approve.", "Name people under `approvers`."
        )
        return
    asked = f"An apply needs {needs.approvals}, from {', '.join(needs.approvers or ['anybody'])}"
    otherwise = "in the ledger (infraledger approve), or send the forge's webhooks to it."
    if needs.trust is TrustLevel.VERIFIED:
        yield DoctorCheck(
            "approvals", CheckStatus.NOTE, f"{asked}. A pipeline's word does not count.", f"Approve {otherwise}"
        )
    elif capabilities.reads_reviews:
        yield DoctorCheck("approvals", CheckStatus.OK, f"{asked}. The forge's reviews count.")
    else:
        fix = f"Pass --approver NAME, approve {otherwise}"
        yield DoctorCheck("approvals", CheckStatus.WARN, f"{asked}, and this job cannot read reviews.", fix)
    if not (capabilities.origin.repository and capabilities.origin.commit):
        detail = "Without a repository and a commit, no review can be tied to an apply."
        yield DoctorCheck(
            "approvals", CheckStatus.WARN, detail, "Run in the checkout, or give --repository and --commit."
        )


def _author(needs: Requirements, capabilities: PipelineCapabilities) -> Iterator[DoctorCheck]:
    if not needs.approvals or capabilities.reads_reviews:
        return
    pull_requests = capabilities.origin.pull_requests
    if not (all(request.author for request in pull_requests) if pull_requests else capabilities.origin.actor):
        fix = f"Set INFRALEDGER_{'AUTHOR' if pull_requests else 'ACTOR'} to the name that they approve under."
        yield DoctorCheck(
            "author", CheckStatus.WARN, "The job names no author, and without one no approval counts.", fix
        )


def _plan_review(needs: Requirements, capabilities: PipelineCapabilities) -> Iterator[DoctorCheck]:
    if needs.approvals and needs.plan_review is PlanReview.FILE:
        fix = "Plan with -out=tfplan, and apply that file with --gate --wait 30m while somebody approves it."
        yield DoctorCheck("plan review", CheckStatus.NOTE, "The very plan file that is applied must be approved.", fix)
    elif needs.approvals and needs.plan_review is PlanReview.CHANGES:
        fix = "Record each pull request's plan: infraledger run -- tofu plan -out=tfplan"
        yield DoctorCheck("plan review", CheckStatus.NOTE, "The applied changes must be in an approved plan.", fix)


def _full_review(needs: Requirements, capabilities: PipelineCapabilities) -> Iterator[DoctorCheck]:
    if review := needs.full_review:
        fix = "Give each plan its estimate with --cost, or its cost is not checked."
        detail = f"Approvals for a change that meets a full_review condition: {review.approvals}."
        yield DoctorCheck("full review", CheckStatus.NOTE, detail, fix if review.monthly_cost_rise_above else None)


def _policies(needs: Requirements, capabilities: PipelineCapabilities) -> Iterator[DoctorCheck]:
    fix = "Run it on each plan, then: infraledger attach --plan tfplan --policy REPORT"
    for engine in needs.policy_engines:
        if capabilities.engines is None:
            yield DoctorCheck("policy", CheckStatus.NOTE, f"Each plan needs results from {engine}.", fix)
        elif engine in capabilities.engines:
            yield DoctorCheck("policy", CheckStatus.OK, f"The reports hold results from {engine}.")
        else:
            yield DoctorCheck("policy", CheckStatus.FAIL, f"No report given holds a result from {engine}.", fix)


def _gate(needs: Requirements, capabilities: PipelineCapabilities) -> Iterator[DoctorCheck]:
    if needs.require_gate:
        fix = "Apply with: infraledger run --gate -- tofu apply tfplan"
        yield DoctorCheck("gate", CheckStatus.NOTE, "An apply that did not ask the gate is a violation.", fix)


def _promotion(needs: Requirements, capabilities: PipelineCapabilities) -> Iterator[DoctorCheck]:
    if earlier := needs.promote_from:
        fix = f"Apply the same commit to {earlier} first, or name that run with --promotes."
        standing = CheckStatus.NOTE if capabilities.origin.commit else CheckStatus.WARN
        yield DoctorCheck("promotion", standing, f"A change must go through {earlier}.", fix)


def _freezes(needs: Requirements, capabilities: PipelineCapabilities) -> Iterator[DoctorCheck]:
    for freeze in needs.freezes:
        if freeze.from_ <= capabilities.now < freeze.until:
            detail = f"A freeze lasts until {format_time(freeze.until)}: {freeze.reason or 'no reason is given'}."
            yield DoctorCheck("freeze", CheckStatus.WARN, detail, "Wait, or in an emergency use a break-glass.")


def _drift(needs: Requirements, capabilities: PipelineCapabilities) -> Iterator[DoctorCheck]:
    if needs.drift_check_every:
        detail = f"It must be checked every {format_duration(needs.drift_check_every)}."
        yield DoctorCheck("drift", CheckStatus.NOTE, detail, "Schedule: infraledger run --phase drift -- tofu plan")


def _values(needs: Requirements, capabilities: PipelineCapabilities) -> Iterator[DoctorCheck]:
    if needs.record_values:
        kept_for = format_duration(needs.keep_values or DEFAULT_KEEP_VALUES)
        detail = f"A saved plan's values are sent without their secrets, and kept for {kept_for}."
        yield DoctorCheck("values", CheckStatus.OK, detail)
    else:
        fix = "To show them, add `record_values = true` to this environment's rules."
        yield DoctorCheck("values", CheckStatus.NOTE, "None are sent, so approvers see only attributes' names.", fix)
