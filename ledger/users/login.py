"""Signing in with a password, signing out, and the one-time link that makes the first admin."""

import secrets
from datetime import timedelta
from http import HTTPStatus

from django.conf import settings
from django.contrib.auth.views import LogoutView
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.urls import path, reverse
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.cache import never_cache
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_POST

from ledger import http_statuses
from ledger.accounts.errors import ForbiddenError, RateLimitError, RequestRefusedError
from ledger.accounts.identities import passwords_enabled, single_sign_on_settings
from ledger.accounts.models import User
from ledger.accounts.permissions import Permission, requires
from ledger.accounts.rate_limits import (
    AttemptLimit,
    limits_on_browser,
    limits_on_name,
    normalize_username,
    throttled_attempt,
)
from ledger.accounts.sessions import begin_session
from ledger.users.actions import create_first_admin, first_admin_path, require_setup_code
from ledger.users.forms import FirstAdminForm, SignInForm
from ledger.web.client_address import client_address
from ledger.web.forms import errors_shown_in, form_methods, form_status, post_data
from ledger.web.rendering import render_page

_BROWSER_COOKIE_AGE = timedelta(days=365)
_MAX_WRONG_LINKS = 10

sign_out = requires(Permission.PUBLIC)(require_POST(LogoutView.as_view(next_page="login")))


@requires(Permission.PUBLIC)
@form_methods
@never_cache
@sensitive_post_parameters()
def sign_in(request: HttpRequest) -> HttpResponse:
    form, destination = SignInForm(request, post_data(request)), safe_next_url(request)
    try:
        if form.is_bound and (user := _authenticate(request, form)):
            return _start_session(request, user, destination)
    except (ForbiddenError, RateLimitError) as error:
        return refused_sign_in(request, error, destination)
    return _sign_in_page(request, {"form": form, "next": destination}, form_status(form))


@requires(Permission.PUBLIC)
@form_methods
@never_cache
def first_admin(request: HttpRequest, code: str) -> HttpResponse:
    with throttled_attempt([AttemptLimit(("setup", client_address(request)), _MAX_WRONG_LINKS)]) as guess:
        require_setup_code(code)
        guess.succeeded = True
    form = FirstAdminForm(post_data(request))
    if form.is_valid():
        with errors_shown_in(form):
            admin = create_first_admin(code, form.cleaned_data["name"], form.cleaned_data["password"])
            return _start_session(request, admin, reverse("rollouts"))
    response = render_page(request, "users/first_admin.html", {"form": form}, form_status(form))
    # Not no-referrer, under which the form is posted with `Origin: null` and fails the CSRF check.
    response["Referrer-Policy"] = "strict-origin"
    return response


def safe_next_url(request: HttpRequest) -> str:
    """The `next` parameter if it is on this site, and otherwise the rollouts. The bare address asks for no page."""
    asked = request.POST.get("next", request.GET.get("next", ""))
    is_here = url_has_allowed_host_and_scheme(asked, {request.get_host()}, request.is_secure())
    return asked if is_here and asked.isprintable() and asked != "/" else reverse("rollouts")


def refused_sign_in(request: HttpRequest, error: RequestRefusedError, destination: str) -> HttpResponse:
    shown = {"form": SignInForm(request), "next": destination, "refusal": str(error)}
    response = _sign_in_page(request, shown, http_statuses.http_status_for(error) or HTTPStatus.FORBIDDEN)
    if isinstance(error, RateLimitError):
        response["Retry-After"] = error.retry_seconds
    return response


def _sign_in_page(request: HttpRequest, shown: dict[str, object], status: int) -> HttpResponse:
    ways = {"provider": single_sign_on_settings(), "awaits_first_admin": first_admin_path() is not None}
    return render_page(request, "users/login.html", shown | ways, status)


def _authenticate(request: HttpRequest, form: SignInForm) -> User | None:
    if not passwords_enabled():
        raise ForbiddenError("Signing in with a password is switched off.")
    name = request.POST.get("username", "")
    browser = request.get_signed_cookie(_browser_cookie(), None, normalize_username(name), _BROWSER_COOKIE_AGE)
    limits = limits_on_browser(name, browser) if browser else limits_on_name(name, client_address(request))
    with throttled_attempt(limits) as guess:
        guess.succeeded = form.is_valid()
    return form.get_user() if guess.succeeded else None


def _start_session(request: HttpRequest, user: User, destination: str) -> HttpResponse:
    """The cookie grants no access. It counts this browser's failed attempts apart, so others cannot lock it out."""
    begin_session(request, user)
    response = HttpResponseRedirect(destination)
    response.set_signed_cookie(
        _browser_cookie(),
        secrets.token_hex(16),
        normalize_username(user.username),
        max_age=_BROWSER_COOKIE_AGE,
        path=reverse("login"),
        secure=settings.SESSION_COOKIE_SECURE,
        httponly=True,
        samesite="Strict",
    )
    return response


def _browser_cookie() -> str:
    return f"{settings.SESSION_COOKIE_NAME}_browser"


urlpatterns = [
    path("login", sign_in, name="login"),
    path("logout", sign_out, name="logout"),
    path("setup/<str:code>", first_admin, name="first-admin"),
]
