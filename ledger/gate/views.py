"""A plan's approval page, which the gate links to, and the list of plans that await a person."""

import json
from datetime import datetime

from django.contrib import messages
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import redirect
from django.urls import path, reverse
from django.utils import timezone
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe

from infraledger.controls.assessment import Assessment, assess
from infraledger.engine.merged_runs import load_run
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
    AwaitingGroup,
    has_approved,
    plans_awaiting,
    rejection_by,
    unmatched_authors,
    why_not_approve,
)
from ledger.gate.destruction import destruction_in
from ledger.gate.forms import DecisionForm, GroupDecisionForm
from ledger.gate.inbox import break_glasses_awaiting, count_awaiting, redactions_awaiting
from ledger.gate.plan_status import STALE_AFTER, PlanStatus, status_of_plan
from ledger.gate.pull_request_summary import PlanGroup, diff_links, first_values
from ledger.gate.queries import (
    GatePreview,
    PlanDetails,
    applied_since,
    plan_details,
    plan_records,
    preview_gates,
)
from ledger.incidents.memories import memories_of_plan
from ledger.runs.sections import sections_context
from ledger.web.forms import errors_shown_in, form_methods, form_status, post_data
from ledger.web.posted_forms import confirmation_page, is_confirmed
from ledger.web.rendering import current_principal, render_page

MAX_FINDINGS = 5

_SUCCESS_MESSAGES = {
    Decision.APPROVED: "You approved this plan.",
    Decision.REJECTED: "You rejected this plan.",
    Decision.DISMISSED: "You withdrew your decision.",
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
    context = _plan_context(request, found) | _open_findings_context(person, preview, now)
    context["memories"] = memories_of_plan(person, found)
    return render_page(
        request, "gate/plan.html", context | _decision_context(person, preview) | {"form": form}, form_status(form)
    )


def _decide_on_plan(person: Principal, preview: GatePreview, form: DecisionForm) -> None:
    if form.chosen is Decision.APPROVED and (reason := _why_not_approve(person, preview)):
        raise InvalidRequestError(f"Your approval was not recorded. {reason}")
    if form.lifts_unseen_rejection(person, preview):
        raise InvalidRequestError(
            "That page was out of date: you have rejected this plan since. Your rejection stands."
        )
    record_decisions(person, [form.approval_for(person, preview)])


def _why_not_approve(person: Principal, preview: GatePreview) -> str | None:
    if preview.has_failed:
        return "The plan was not finished, so it cannot be applied."
    return why_not_approve(person, preview.assessment.case)


def _plan_context(request: HttpRequest, found: PlanDetails) -> dict[str, object]:
    """Once its change is applied, the page shows that apply's findings. A further apply would lack approvals."""
    preview = found.preview
    status = status_of_plan(current_principal(request), preview)
    applied = _successful_run(found, status)
    is_applied_itself = applied is not None and applied.run.record.plan_hash == preview.record.plan_hash
    assessment = applied if applied and is_applied_itself else preview.assessment
    findings = applied.findings if applied else () if preview.has_failed else assessment.findings
    ran = [run for run in found.applies if run.record.status is not Status.BLOCKED]
    open_controls = {finding.control for finding in findings if not finding.excepted}
    return sections_context(request, assessment, preview.id) | {
        "preview": preview,
        "record": preview.record,
        "unwritten": None if is_applied_itself else assessment.run.effective_entry.index,
        "intent": history_row(assessment).intent,
        "findings": sorted(findings, key=lambda finding: finding.excepted),
        "only_lacks_approval": bool(open_controls) and open_controls <= FIXED_BY_APPROVAL,
        "remarks": () if applied else found.remarks,
        "diffs": diff_links(preview.record),
        "apply": next(reversed(ran), None) if preview.record.phase is Phase.APPLY else None,
        "status": status,
        "applied": applied,
        "is_applied_itself": is_applied_itself,
        "shows_approvals": is_applied_itself or not (applied or preview.has_failed),
        "applied_since": applied_since(preview),
    }


def _successful_run(found: PlanDetails, status: PlanStatus | None) -> Assessment | None:
    """The run that applied the plan or its change, unless the gate has been asked about the plan since."""
    store, gate = found.preview.assessment.case.store, found.preview.gate
    runs = list(filter(None, [load_run(store, status.applied_by)])) if status and status.applied_by else []
    if gate and found.preview.record.phase is Phase.STATE:
        runs = [run for run in found.applies if run.effective_entry.index > gate.index]
    return next((assess(store, run) for run in runs if run.record.status is Status.SUCCEEDED), None)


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
        "why_not": _why_not_approve(person, preview),
        "destruction": destruction_in([preview.record]),
        "has_approved": has_approved(person, case),
        "rejection": rejection_by(person, case),
    }


@requires(Permission.READ)
@form_methods
def awaiting_you(request: HttpRequest) -> HttpResponse:
    person, now, form = current_principal(request), timezone.now(), GroupDecisionForm(post_data(request))
    if form.is_bound:
        person.require(Permission.APPROVE)
    if form.is_valid():
        with errors_shown_in(form):
            chosen = list(preview_gates(_selected_plans(person, form), now))
            if form.chosen is Decision.REJECTED and len(chosen) < len(form.shown_plans) and not is_confirmed(request):
                return _ask_before_rejecting(request, chosen, left_out=len(form.shown_plans) - len(chosen))
            _decide_on_group(request, form, chosen)
            return redirect("awaiting")
    awaiting = plans_awaiting(person, now)
    values = first_values(person, awaiting)
    groups = [PlanGroup(group, person, values, form if _was_submitted(group, form) else None) for group in awaiting]
    break_glasses, redactions = break_glasses_awaiting(person, now), redactions_awaiting(person)
    plan_count = sum(len(group.awaiting.plans) for group in groups)
    kinds = [
        break_glasses and pluralize(len(break_glasses), "break-glass request"),
        redactions and pluralize(len(redactions), "redaction"),
        groups and f"{pluralize(len(groups), 'change')} with {pluralize(plan_count, 'plan')}",
    ]
    context = {
        "groups": groups,
        "break_glasses": break_glasses,
        "redactions": redactions,
        "awaiting_count": len(groups) + len(break_glasses) + len(redactions),
        "kinds": list(filter(None, kinds)),
        "form": form,
        "may_decide": person.may(Permission.APPROVE),
        "stale_after": STALE_AFTER,
    }
    return render_page(request, "gate/awaiting.html", context, form_status(form))


@requires(Permission.READ)
@require_safe
@never_cache
def awaiting_count(request: HttpRequest) -> HttpResponse:
    """pages.js asks for it after a page has loaded, so that no page waits for it."""
    return JsonResponse({"count": count_awaiting(current_principal(request), timezone.now())})


def _ask_before_rejecting(request: HttpRequest, chosen: list[GatePreview], left_out: int) -> HttpResponse:
    """Somebody may have ticked the plans that they object to, although a tick leaves a plan out."""
    plans = pluralize(len(chosen), "plan")
    names = join_names((f"{plan.record.stack} in {plan.record.environment}" for plan in chosen), limit=20)
    detail = (
        f"This rejects {names}. The {pluralize(left_out, 'plan')} that you ticked to leave out will stay undecided."
    )
    question = f"Reject the {plans} that you did not tick?"
    return confirmation_page(request, question, detail, f"Reject {plans}", reverse("awaiting"))


def _decide_on_group(request: HttpRequest, form: GroupDecisionForm, chosen: list[GatePreview]) -> None:
    person = current_principal(request)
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
    path("approvals/count", awaiting_count, name="awaiting-count"),
]
