"""A plan's approval page, which the gate links to, and the list of plans that await a person."""

import json
from datetime import datetime

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import path
from django.utils import timezone

from infraledger.engine.message_formatting import join_names
from infraledger.query.grammar import Query, QueryTerm, format_term
from infraledger.records.errors import quoted
from infraledger.records.quantities import pluralize
from infraledger.records.run_review import Decision
from infraledger.records.runs import Phase, Status
from infraledger.reports.history import history_row
from ledger.accounts.errors import InvalidRequestError
from ledger.accounts.permissions import Permission, requires
from ledger.accounts.principals import Principal
from ledger.db.columns import storable
from ledger.findings.queries import findings_matching
from ledger.gate.actions import record_decisions
from ledger.gate.awaiting import (
    FIXED_BY_APPROVAL,
    STALE_AFTER,
    AwaitingGroup,
    has_approved,
    plans_awaiting,
    rejection_by,
    unmatched_authors,
    why_not_approve,
)
from ledger.gate.forms import DecisionForm, GroupDecisionForm
from ledger.gate.pull_request_summary import PlanGroup, diff_links
from ledger.gate.queries import (
    GatePreview,
    PlanDetails,
    applied_since,
    newer_plan,
    plan_details,
    plan_records,
    preview_gates,
)
from ledger.incidents.memories import memories_of_plan
from ledger.runs.sections import sections_context
from ledger.web.forms import errors_shown_in, form_methods, form_status, post_data
from ledger.web.rendering import current_principal, render_page

MAX_FINDINGS = 5

_SUCCESS_MESSAGES = {
    Decision.APPROVED: "You approved this plan.",
    Decision.REJECTED: "You rejected this plan.",
    Decision.DISMISSED: "You took your decision back.",
}


@requires(Permission.READ)
@form_methods
def plan(request: HttpRequest, id: str) -> HttpResponse:
    person, now, form = current_principal(request), timezone.now(), DecisionForm(post_data(request))
    if form.is_bound:
        person.require(Permission.APPROVE)
    found = plan_details(person, id, now)
    preview = found.preview
    if form.is_valid():
        with errors_shown_in(form):
            _decide_on_plan(person, preview, form)
            messages.success(request, _SUCCESS_MESSAGES[form.chosen])
            return redirect("plan", preview.id)
    context = (
        sections_context(request, preview.assessment, preview.id)
        | _plan_context(found)
        | _open_findings_context(person, preview, now)
    )
    context["memories"] = memories_of_plan(person, found)
    return render_page(
        request, "gate/plan.html", context | _decision_context(person, preview) | {"form": form}, form_status(form)
    )


def _decide_on_plan(person: Principal, preview: GatePreview, form: DecisionForm) -> None:
    if form.chosen is Decision.APPROVED and (reason := why_not_approve(person, preview.assessment.case)):
        raise InvalidRequestError(f"Your approval was not recorded. {reason}")
    if form.lifts_unseen_rejection(person, preview):
        raise InvalidRequestError(
            "That page was out of date: you have rejected this plan since. Your rejection stands."
        )
    record_decisions(person, [form.approval_for(person, preview)])


def _plan_context(found: PlanDetails) -> dict[str, object]:
    preview = found.preview
    assessment = preview.assessment
    ran = [run for run in found.applies if run.record.status is not Status.BLOCKED]
    open_controls = {finding.control for finding in assessment.findings if not finding.excepted}
    return {
        "preview": preview,
        "record": preview.record,
        "unwritten": assessment.run.effective_entry.index,
        "intent": history_row(assessment).intent,
        "findings": sorted(assessment.findings, key=lambda finding: finding.excepted),
        "only_lacks_approval": bool(open_controls) and open_controls <= FIXED_BY_APPROVAL,
        "remarks": found.remarks,
        "diffs": diff_links(preview.record),
        "apply": next(reversed(ran), None) if preview.record.phase is Phase.APPLY else None,
        "newer": newer_plan(preview),
        "applied_since": applied_since(preview),
    }


def _open_findings_context(person: Principal, preview: GatePreview, now: datetime) -> dict[str, object]:
    stack, environment = storable(preview.record.stack), storable(preview.record.environment)
    rows = findings_matching(Query(()), person, now).filter(stack=stack, environment=environment)
    query = f"{format_term(QueryTerm('stack', (stack,)))} {format_term(QueryTerm('env', (environment,)))}"
    return {"open_findings": rows[:MAX_FINDINGS], "open_count": rows.count(), "target_query": query}


def _decision_context(person: Principal, preview: GatePreview) -> dict[str, object]:
    case = preview.assessment.case
    unmatched = unmatched_authors(person, case)
    return {
        "unmatched": unmatched,
        "declaration": json.dumps(unmatched),
        "may_decide": person.may(Permission.APPROVE),
        "why_not": why_not_approve(person, case),
        "has_approved": has_approved(person, case),
        "rejection": rejection_by(person, case),
    }


@requires(Permission.READ)
@form_methods
def awaiting_you(request: HttpRequest) -> HttpResponse:
    person, form = current_principal(request), GroupDecisionForm(post_data(request))
    if form.is_bound:
        person.require(Permission.APPROVE)
    if form.is_valid():
        with errors_shown_in(form):
            _decide_on_group(request, form)
            return redirect("awaiting")
    groups = [
        PlanGroup(group, person, form if _was_submitted(group, form) else None)
        for group in plans_awaiting(person, timezone.now())
    ]
    context = {
        "groups": groups,
        "plan_count": sum(len(group.awaiting.plans) for group in groups),
        "form": form,
        "may_decide": person.may(Permission.APPROVE),
        "stale_after": STALE_AFTER,
    }
    return render_page(request, "gate/awaiting.html", context, form_status(form))


def _decide_on_group(request: HttpRequest, form: GroupDecisionForm) -> None:
    person = current_principal(request)
    chosen = list(preview_gates(_selected_plans(person, form), timezone.now()))
    rejected = {plan.id: plan.record for plan in chosen if form.lifts_unseen_rejection(person, plan)}
    stays = join_names(f"{plan.stack} in {plan.environment}" for plan in rejected.values())
    stale = f"The list was out of date: you have rejected {stays} since. Your rejection stands."
    decisions = [form.approval_for(person, plan) for plan in chosen if plan.id not in rejected]
    if not decisions:
        raise InvalidRequestError(stale)
    warnings = [warning for appended in record_decisions(person, decisions) for warning in appended.warnings]
    rest = len(form.shown_plans) - len(decisions)
    done = f"You {form.chosen} {pluralize(len(decisions), 'plan')}"
    messages.success(request, f"{done}, and left out {rest:,}." if rest else f"{done}.")
    if rejected:
        messages.warning(request, stale)
    if warnings:
        others = f" {pluralize(len(warnings) - 1, 'more decision')} did not count either." if warnings[1:] else ""
        messages.warning(request, warnings[0] + others)


def _selected_plans(person: Principal, form: GroupDecisionForm) -> list[str]:
    """Only plans that the form names, so never one that arrived after the page was shown."""
    shown = dict(zip(form.shown_plans, plan_records(person, form.shown_plans), strict=True))
    left_out, environments = form.left_out, form.environments_left_out
    if unknown := environments - {plan.environment for plan in shown.values()}:
        raise InvalidRequestError(f"None of these plans is in {quoted(min(unknown))}. Leave them out one by one.")
    chosen = [plan for plan, record in shown.items() if plan not in left_out and record.environment not in environments]
    if not chosen:
        raise InvalidRequestError("Every plan was left out.")
    return chosen


def _was_submitted(group: AwaitingGroup, form: GroupDecisionForm) -> bool:
    return not set(form.shown_plans).isdisjoint(plan.id for plan in group.plans)


urlpatterns = [
    path("plans/<str:id>", plan, name="plan"),
    path("approvals", awaiting_you, name="awaiting"),
]
