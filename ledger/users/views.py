"""The settings pages for users, tokens, a person's own account and their time zone."""

from datetime import timedelta
from uuid import UUID

from django import forms
from django.conf import settings
from django.contrib import messages
from django.contrib.auth import update_session_auth_hash
from django.db.models import F, Q, QuerySet
from django.db.models.functions import Lower, Now
from django.forms import Form
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.shortcuts import redirect
from django.template.defaultfilters import pluralize
from django.urls import path, reverse
from django.utils import timezone
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST, require_safe

from ledger.accounts.errors import InvalidRequestError, NotFoundError
from ledger.accounts.identities import single_sign_on_settings
from ledger.accounts.models import Role, SignInIdentity, Token, User
from ledger.accounts.permissions import Permission, requires
from ledger.accounts.rate_limits import MAX_ATTEMPTS_PER_CLIENT, AttemptLimit, throttled_attempt
from ledger.single_sign_on.actions import unlink_identity
from ledger.stacks.known_names import KnownNames
from ledger.users.actions import create_user, set_password
from ledger.users.forms import (
    USER_FORMS,
    ActiveForm,
    AliasesForm,
    IdentityLinkForm,
    OwnPasswordForm,
    RoleForm,
    SetPasswordForm,
    TokenForm,
    UserForm,
)
from ledger.users.queries import aliases_of
from ledger.users.tokens import create_token, revoke_token
from ledger.web.forms import errors_shown_in, form_methods, form_status, post_data
from ledger.web.posted_forms import confirmation_page, is_confirmed
from ledger.web.rendering import current_principal, current_user, render_page
from ledger.web.time_zones import COOKIE, with_zone, zone_choices

_ZONE_COOKIE_AGE = timedelta(days=365)


@requires(Permission.ADMINISTER)
@form_methods
def users(request: HttpRequest) -> HttpResponse:
    form = UserForm(post_data(request))
    if single_sign_on_settings():
        form.allow_no_password()
    if form.is_valid():
        with errors_shown_in(form):
            typed = form.cleaned_data
            created = create_user(current_principal(request), typed["name"], typed["role"], typed["password"] or None)
            if not typed["password"]:
                messages.success(request, f"{created.username} can sign in once you link them to the provider.")
                return redirect("user", created.id)
            messages.success(request, f"{created.username} can now sign in.")
            return redirect("users")
    everybody = User.objects.select_related("identity").order_by("-is_active", Lower("username"))
    return render_page(request, "users/users.html", {"form": form, "users": everybody}, form_status(form))


@requires(Permission.ADMINISTER)
@require_safe
def user(request: HttpRequest, id: UUID) -> HttpResponse:
    return _user_page(request, id)


@requires(Permission.ADMINISTER)
@require_POST
def change_user(request: HttpRequest, id: UUID, part: str) -> HttpResponse:
    form, person = USER_FORMS[part](request.POST), _get_user(id)
    if isinstance(form, SetPasswordForm) and person == current_user(request):
        raise InvalidRequestError("Change your own password under Account, which asks for the current one.")
    if form.is_valid():
        if isinstance(form, ActiveForm) and not form.cleaned_data["active"] and not is_confirmed(request):
            return _confirm_deactivation(request, person)
        with errors_shown_in(form):
            messages.success(request, form.save(current_principal(request), person))
            return _redirect_to_user(request, person)
    return _user_page(request, id, **{f"{part}_form": form})


def _confirm_deactivation(request: HttpRequest, person: User) -> HttpResponse:
    who = "You are" if person == current_user(request) else "They are"
    tokens = person.tokens.filter(revoked_at=None).count()
    revoked = f" {tokens} token{pluralize(tokens, ' is,s are')} revoked for good." if tokens else ""
    detail = f"{who} signed out everywhere, and cannot sign in until an admin reactivates the account.{revoked}"
    return confirmation_page(
        request, f"Deactivate {person.username}?", detail, "Deactivate", reverse("user", args=[person.id])
    )


@requires(Permission.ADMINISTER)
@require_POST
def unlink_user(request: HttpRequest, id: UUID) -> HttpResponse:
    unlink_identity(current_principal(request), person := _get_user(id))
    messages.success(request, f"{person.username} is unlinked, and signed out everywhere.")
    return _redirect_to_user(request, person)


def _get_user(user_id: UUID) -> User:
    found = User.objects.filter(id=user_id).first()
    if found is None:
        raise NotFoundError("There is no such user.")
    return found


def _user_page(request: HttpRequest, user_id: UUID, **refused: Form) -> HttpResponse:
    person = _get_user(user_id)  # reloaded, because a failed action leaves its change on the instance
    blank = {
        "role_form": RoleForm(initial={"role": person.role}),
        "password_form": SetPasswordForm(),
        "aliases_form": AliasesForm(),
        "link_form": IdentityLinkForm(),
        "active_form": ActiveForm(initial={"active": not person.is_active}),
    }
    shown = {"person": person, "aliases": aliases_of(person), "provider": single_sign_on_settings(), **blank, **refused}
    return render_page(request, "users/user.html", shown, form_status(*refused.values()))


def _redirect_to_user(request: HttpRequest, person: User) -> HttpResponse:
    """Admins who have taken away their own access to the page go to Account."""
    has_lost_access = person == current_user(request) and not (person.is_active and person.role == Role.ADMIN)
    return redirect("account") if has_lost_access else redirect("user", person.id)


@requires(Permission.KNOWN)
@form_methods
def account(request: HttpRequest) -> HttpResponse:
    form = OwnPasswordForm(post_data(request))
    if form.is_valid():
        with errors_shown_in(form):
            _change_password(request, form.cleaned_data["current"], form.cleaned_data["password"])
            messages.success(request, "Your password is changed, and your other sessions are signed out.")
            return redirect("account")
    shown = {
        "form": form,
        "aliases": aliases_of(current_user(request)),
        "identity": SignInIdentity.objects.filter(user=current_user(request)).first(),
        "session_ends": request.session.get_expiry_date(),
    }
    return render_page(request, "users/account.html", shown, form_status(form))


def _change_password(request: HttpRequest, current: str, new: str) -> None:
    user = current_user(request)
    with throttled_attempt([AttemptLimit(("password of", str(user.id)), MAX_ATTEMPTS_PER_CLIENT)]) as guess:
        guess.succeeded = user.check_password(current)
    if not guess.succeeded:
        raise InvalidRequestError("That is not your current password.")
    set_password(current_principal(request), user, new)
    update_session_auth_hash(request, user)


@requires(Permission.KNOWN)
@form_methods
@never_cache
def own_tokens(request: HttpRequest) -> HttpResponse:
    return _tokens_page(request, "users/own_tokens.html", current_user(request).tokens.all(), current_user(request))


@requires(Permission.ADMINISTER)
@form_methods
@never_cache
def all_tokens(request: HttpRequest) -> HttpResponse:
    return _tokens_page(request, "users/all_tokens.html", Token.objects.all(), None)


@requires(Permission.KNOWN)
@require_POST
def revoke_own_token(request: HttpRequest, id: UUID) -> HttpResponse:
    _revoke(request, current_user(request).tokens.filter(id=id).first())
    return redirect("own-tokens")


@requires(Permission.ADMINISTER)
@require_POST
def revoke_any_token(request: HttpRequest, id: UUID) -> HttpResponse:
    _revoke(request, Token.objects.filter(id=id).first())
    return redirect("all-tokens")


def _tokens_page(request: HttpRequest, template: str, tokens: QuerySet[Token], owner: User | None) -> HttpResponse:
    """A new secret is shown in the response to the POST: after a redirect, it would be in the session."""
    form, created = TokenForm(KnownNames(current_principal(request)), post_data(request)), None
    if form.is_valid():
        with errors_shown_in(form):
            created = create_token(current_principal(request), user=owner, **form.cleaned_data)
            form = TokenForm(form.known)
    tokens = tokens.select_related("user").annotate(has_expired=Q(expires_at__isnull=False, expires_at__lte=Now()))
    live_first = tokens.order_by(F("revoked_at").desc(nulls_first=True), "has_expired", "-created_at", "id")
    return render_page(request, template, {"form": form, "made": created, "tokens": live_first}, form_status(form))


def _revoke(request: HttpRequest, token: Token | None) -> None:
    if token is None:
        raise NotFoundError("There is no such token.")
    revoke_token(current_principal(request), token)
    messages.success(request, f"The token “{token.name}” is revoked.")


class ZoneForm(forms.Form):
    zone = forms.ChoiceField(
        label="Show times in",
        choices=zone_choices,
        error_messages={"invalid_choice": "“%(value)s” is not a time zone."},
        widget=forms.Select({"data-zones": True}),
    )


@requires(Permission.READ)
@form_methods
def time_zone(request: HttpRequest) -> HttpResponse:
    form, view = (
        ZoneForm(post_data(request), initial={"zone": timezone.get_current_timezone_name()}),
        _return_url(request),
    )
    if not form.is_valid():
        return render_page(request, "users/time_zone.html", {"form": form, "same_view": view}, form_status(form))
    name = form.cleaned_data["zone"]
    response = HttpResponseRedirect(with_zone(view, name))
    response.set_cookie(
        COOKIE, name, _ZONE_COOKIE_AGE, secure=settings.SESSION_COOKIE_SECURE, httponly=True, samesite="Lax"
    )
    return response


def _return_url(request: HttpRequest) -> str:
    """The `next` parameter if it is a path on this site, and otherwise the history."""
    url = request.GET.get("next", "")
    return url if url.startswith("/") and url_has_allowed_host_and_scheme(url, None) else reverse("history")


urlpatterns = [
    path("time-zone", time_zone, name="time-zone"),
    path("settings", account, name="account"),
    path("settings/tokens", own_tokens, name="own-tokens"),
    path("settings/tokens/<uuid:id>/revoke", revoke_own_token, name="revoke-own-token"),
    path("settings/all-tokens", all_tokens, name="all-tokens"),
    path("settings/all-tokens/<uuid:id>/revoke", revoke_any_token, name="revoke-any-token"),
    path("settings/users", users, name="users"),
    path("settings/users/<uuid:id>", user, name="user"),
    *(path(f"settings/users/<uuid:id>/{part}", change_user, {"part": part}, f"user-{part}") for part in USER_FORMS),
    path("settings/users/<uuid:id>/unlink", unlink_user, name="user-unlink"),
]
