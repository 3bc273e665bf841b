"""The break-glass pages: the list, a request, and each step that follows."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import path
from django.utils import timezone
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST, require_safe

from infraledger.engine.break_glass import BreakGlassStage, BreakGlassState, stage_of
from infraledger.engine.rulebook import Rulebook, current_rulebook
from infraledger.records.decisions import BreakGlassEvent, BreakGlassRequest, Comment
from ledger.accounts.errors import ForbiddenError
from ledger.accounts.models import Role, User
from ledger.accounts.permissions import Permission, requires
from ledger.accounts.principals import Principal
from ledger.break_glass.actions import (
    authorize_break_glass,
    break_glass_token,
    close_break_glass,
    is_requester,
    request_break_glass,
    review_break_glass,
    stacks_not_covered,
    why_not_authorize,
    why_not_close,
    why_not_review,
)
from ledger.break_glass.queries import (
    awaits_authorization,
    break_glass_id,
    break_glass_rows,
    later_drift_checks,
    load_break_glasses,
    runs_covered_by,
)
from ledger.db.paging import keyset_page
from ledger.outside_changes.queries import sessions_during
from ledger.projections.entry_store import DatabaseEntryStore
from ledger.stacks.targets import known_environments
from ledger.web.forms import (
    RecordForm,
    errors_shown_in,
    form_methods,
    form_status,
    name_field,
    post_data,
    textarea_field,
)
from ledger.web.rendering import current_principal, public_url, render_page

PAGE_SIZE = 50

_ACTIONS = {"authorize": authorize_break_glass, "close": close_break_glass, "review": review_break_glass}


@dataclass(frozen=True)
class NextStep:
    step: str  # authorize, close or review
    why_not: str | None  # None when this person may take it


def next_steps(
    person: Principal, break_glass: BreakGlassState, stage: BreakGlassStage, rules: Rulebook
) -> Iterator[NextStep]:
    """The steps that somebody could take now, under the rules in force."""
    role = (
        None
        if person.may(Permission.DECIDE)
        else f"That takes an operator or an admin, and you are {_role_with_article(person)}."
    )
    if awaits_authorization(break_glass, stage):
        yield NextStep("authorize", role or why_not_authorize(person, break_glass, rules))
    if stage in (BreakGlassStage.REQUESTED, BreakGlassStage.ACTIVE) and not break_glass.run:
        yield NextStep("close", role or why_not_close(person, break_glass, rules))
    if stage is BreakGlassStage.ENDED:
        yield NextStep("review", role or why_not_review(person, break_glass, rules))


def authorizers(break_glass: BreakGlassState, rules: Rulebook) -> list[str]:
    """The users who may authorize it. Approvers with no account are left out, because they cannot sign in."""
    deciders = User.objects.filter(is_active=True, role__in=[Role.OPERATOR, Role.ADMIN]).order_by("username")
    names = list(deciders.values_list("username", flat=True))
    rules.accounts.prefetch(names)
    return [name for name in names if rules.may_authorize(name) and not is_requester(name, break_glass, rules)]


def _role_with_article(person: Principal) -> str:
    return "an auditor" if person.context.role == Role.AUDITOR else f"a {person.context.role}"


class BreakGlassRequestForm(RecordForm[BreakGlassRequest]):
    kind = BreakGlassRequest
    environment = name_field("Environment", list="environments")
    stack = name_field("Stack", "A name, or a glob such as payments-*.", required=False, placeholder="Every stack")
    reason = textarea_field("Reason", "What is broken, and what you mean to do.")
    duration = name_field("Duration", "Such as 30m or 2h. It runs from the authorization.")


class CommentForm(RecordForm[Comment]):
    kind = Comment
    comment = textarea_field("Comment (optional)", required=False)


@requires(Permission.READ)
@require_safe
def break_glass_list(request: HttpRequest) -> HttpResponse:
    is_past, cursor, now = request.GET.get("state") == "past", request.GET.get("cursor"), timezone.now()
    rows = break_glass_rows(current_principal(request), open_only=False).filter(is_open=not is_past)
    found = keyset_page(rows, cursor, PAGE_SIZE)
    listed = [_stage_context(break_glass, now) for break_glass in load_break_glasses([row.owner for row in found.rows])]
    context = {"is_past": is_past, "found": found, "listed": listed, "is_later_page": bool(cursor)}
    return render_page(request, "break_glass/list.html", context)


@requires(Permission.DECIDE)
@form_methods
def new_break_glass(request: HttpRequest) -> HttpResponse:
    initial = {name: request.GET.get(name) for name in ("environment", "stack")} | {"duration": "1h"}
    form = BreakGlassRequestForm(post_data(request), initial=initial)
    if form.is_valid():
        with errors_shown_in(form):
            return redirect("break-glass", request_break_glass(current_principal(request), form.record).entry.subject)
    context = {"form": form, "environments": known_environments(current_principal(request))}
    return render_page(request, "break_glass/new.html", context, form_status(form))


@requires(Permission.READ)
@require_safe
@never_cache
def break_glass_detail(request: HttpRequest, id: str) -> HttpResponse:
    return _detail_page(request, id, {})


@requires(Permission.DECIDE)
@require_POST
@never_cache
def take_step(request: HttpRequest, id: str, step: str) -> HttpResponse:
    form = _comment_form(step, request)
    if form.is_valid():
        with errors_shown_in(form, ForbiddenError):
            return redirect(
                "break-glass", _ACTIONS[step](current_principal(request), id, form.record.comment).entry.subject
            )
    return _detail_page(request, id, {step: form})


def _detail_page(request: HttpRequest, identity: str, refused: dict[str, CommentForm]) -> HttpResponse:
    """`refused` holds the forms of failed steps, which are shown even if somebody else has taken the step since."""
    reader, now = current_principal(request), timezone.now()
    [break_glass] = load_break_glasses([break_glass_id(reader, identity)])
    stage, runs = stage_of(break_glass, now), runs_covered_by(break_glass)
    checks = (
        later_drift_checks(break_glass, runs) if stage in (BreakGlassStage.ENDED, BreakGlassStage.REVIEWED) else None
    )
    done = {"runs": runs, "checks": checks, "outside": sessions_during(reader, break_glass)}
    context = (
        _stage_context(break_glass, now)
        | done
        | _next_step_context(reader, break_glass, stage, refused)
        | _token_context(request, break_glass, stage)
    )
    return render_page(request, "break_glass/page.html", context, form_status(*refused.values()))


def _stage_context(break_glass: BreakGlassState, now: datetime) -> dict[str, object]:
    stage = stage_of(break_glass, now)
    return {
        "break_glass": break_glass,
        "stage": stage,
        "ran_out": not break_glass.run and not break_glass.step(BreakGlassEvent.CLOSED),
        "is_unauthorized": awaits_authorization(break_glass, stage),
        "is_overdue": stage is BreakGlassStage.ENDED
        and break_glass.review_due_at is not None
        and break_glass.review_due_at <= now,
    }


def _next_step_context(
    reader: Principal, break_glass: BreakGlassState, stage: BreakGlassStage, refused: dict[str, CommentForm]
) -> dict[str, object]:
    rules = current_rulebook(DatabaseEntryStore(), break_glass)
    available_steps = list(next_steps(reader, break_glass, stage, rules))
    may_authorize = any(next_step.step == "authorize" and not next_step.why_not for next_step in available_steps)
    authorizer = break_glass.authorizer if stage is BreakGlassStage.ACTIVE else reader.name if may_authorize else None
    return {
        "not_covered": stacks_not_covered(break_glass, authorizer) if authorizer else [],
        "rules": rules,
        "is_mine": is_requester(reader.name, break_glass, rules),
        "authorizers": authorizers(break_glass, rules),
        "forms": {
            next_step.step: _comment_form(next_step.step) for next_step in available_steps if not next_step.why_not
        }
        | refused,
        "withheld": [next_step for next_step in available_steps if next_step.why_not and next_step.step not in refused],
    }


def _token_context(request: HttpRequest, break_glass: BreakGlassState, stage: BreakGlassStage) -> dict[str, object]:
    """The token, and the shell-quoted values for the example commands."""
    address, stack = public_url(request), "STACK" if "*" in break_glass.stack else break_glass.stack
    words = {"address": address, "environment": break_glass.environment, "stack": stack}
    token = break_glass_token(current_principal(request), break_glass) if stage is BreakGlassStage.ACTIVE else None
    return {"address": address, "token": token, "shell": {name: shlex.quote(word) for name, word in words.items()}}


def _comment_form(step: str, request: HttpRequest | None = None) -> CommentForm:
    return CommentForm(request.POST if request else None, auto_id=f"{step}_%s")


urlpatterns = [
    path("break-glass", break_glass_list, name="break-glass-list"),
    path("break-glass/new", new_break_glass, name="new-break-glass"),
    path("break-glass/<str:id>", break_glass_detail, name="break-glass"),
    path("break-glass/<str:id>/authorize", take_step, {"step": "authorize"}, name="authorize-break-glass"),
    path("break-glass/<str:id>/close", take_step, {"step": "close"}, name="close-break-glass"),
    path("break-glass/<str:id>/review", take_step, {"step": "review"}, name="review-break-glass"),
]
