"""The redirect to the provider, its callback, and the admin's page that sets it up."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from django import forms
from django.conf import settings
from django.contrib import messages
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.shortcuts import redirect
from django.urls import path, reverse
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_GET, require_POST

from infraledger.records.administration import SingleSignOn
from infraledger.records.times import format_duration
from ledger.accounts import rate_limits
from ledger.accounts.errors import ForbiddenError, InvalidRequestError, NotFoundError, RequestRefusedError
from ledger.accounts.identities import provider_settings
from ledger.accounts.models import SignInProvider
from ledger.accounts.permissions import Permission, requires
from ledger.accounts.sessions import begin_session, session_lifetime
from ledger.single_sign_on.actions import configure_provider, record_provider_error, remove_provider, sync_and_admit
from ledger.users.login import refused_sign_in, safe_next_url
from ledger.web.client_address import client_address
from ledger.web.forms import errors_shown_in, form_methods, form_status, post_data
from ledger.web.rendering import current_principal, current_user, public_url, render_page

if TYPE_CHECKING:
    from ledger.single_sign_on.client import ProviderClient

_SECONDS_TO_FINISH = 15 * 60


@requires(Permission.PUBLIC)
@require_GET  # a link, because the CSP's form-action would block a form's redirect to the provider
@never_cache
def redirect_to_provider(request: HttpRequest) -> HttpResponse:
    client, destination = client_for(request), safe_next_url(request)
    try:
        url = client.begin(request, destination)
    except RequestRefusedError as error:
        return _failed(request, error, destination)
    if not request.user.is_authenticated:
        request.session.set_expiry(_SECONDS_TO_FINISH)
    return HttpResponseRedirect(url)


@requires(Permission.PUBLIC)
@require_GET
@never_cache
def callback(request: HttpRequest) -> HttpResponse:
    client = client_for(request)
    if (
        pending := client.pending_sign_in(request)
    ) is None:  # anybody can cause this, so it is not stored as the last error
        stale = InvalidRequestError(
            "This sign-in was not begun in this browser, was already used, or took too long. Try again."
        )
        return refused_sign_in(request, stale, reverse("rollouts"))
    try:
        begin_session(request, sync_and_admit(client.setup, client.finish(request)))
    except (ForbiddenError, InvalidRequestError) as error:
        return _failed(request, error, pending.destination)
    return HttpResponseRedirect(pending.destination)


def callback_url(request: HttpRequest) -> str:
    return public_url(request) + reverse("finish-sign-on")


def client_for(request: HttpRequest) -> "ProviderClient":
    from ledger.single_sign_on.client import ProviderClient  # Authlib is slow to import

    provider = SignInProvider.objects.first()
    if provider is None:
        raise NotFoundError("Single sign-on is not set up.")
    return ProviderClient(provider, callback_url(request))


def _failed(request: HttpRequest, error: RequestRefusedError, destination: str) -> HttpResponse:
    record_provider_error(str(error))
    return refused_sign_in(request, error, destination)


class _GroupsField(forms.CharField):
    """One group a line, because a group's name may contain commas and spaces."""

    def __init__(self, help_text: str = "") -> None:
        super().__init__(required=False, max_length=10_000, widget=forms.Textarea({"rows": 2}), help_text=help_text)

    def prepare_value(self, value: Any) -> Any:
        return "\n".join(value) if isinstance(value, tuple) else value

    def clean(self, value: Any) -> tuple[str, ...]:
        return tuple(dict.fromkeys(filter(None, map(str.strip, super().clean(value).splitlines()))))


def _text_field(help_text: str = "", **options: Any) -> forms.CharField:
    return forms.CharField(max_length=500, help_text=help_text, **options)


class ProviderForm(forms.Form):
    name = _text_field("The button says “Sign in with” this.", label="Provider's name")
    issuer = _text_field("Such as https://acme.okta.com.")
    client_id = _text_field(label="Client ID")
    client_secret = _text_field(
        "Never shown again. Leave it empty to keep the stored one.",
        required=False,
        widget=forms.PasswordInput({"autocomplete": "new-password"}),
    )
    scopes = _text_field("Some providers send groups only for the scope groups.", initial="openid profile email")
    name_claim = _text_field("Names a new account. People are never matched by it.", initial="preferred_username")
    groups_claim = _text_field("A claim's name, or a path such as realm_access.roles.", initial="groups")
    login_claim = _text_field(
        "Optional. Gives a person's login on the forge. Name only a claim that people cannot edit themselves.",
        label="Forge login claim",
        required=False,
        empty_value=None,
    )
    admin_groups = _GroupsField("One a line, exactly as the provider sends them. The first role that fits counts.")
    operator_groups = _GroupsField()
    auditor_groups = _GroupsField()
    viewer_groups = _GroupsField()
    passwords = forms.TypedChoiceField(
        choices=[(True, "On: accounts that have one may use it"), (False, "Off: only through the provider")],
        coerce="True".__eq__,
        initial=True,
        widget=forms.RadioSelect,
        help_text="If the provider fails, “infraledger-server sign-in allow-passwords” turns them on again.",
    )


@requires(Permission.ADMINISTER)
@form_methods
def sign_in_settings(request: HttpRequest) -> HttpResponse:
    provider = SignInProvider.objects.first()
    setup = provider_settings(provider) if provider else None
    form = ProviderForm(post_data(request), initial=asdict(setup) if setup else None)
    if form.is_valid():
        with errors_shown_in(form):
            secret = form.cleaned_data.pop("client_secret")
            configure_provider(current_principal(request), SingleSignOn(**form.cleaned_data), secret)
            messages.success(request, "Single sign-on is saved. It applies from each person's next sign-in.")
            return redirect("sign-in-settings")
    shown = {"form": form, "provider": provider, "setup": setup, "callback_url": callback_url(request)}
    return render_page(request, "single_sign_on/settings.html", shown | _limits_context(request), form_status(form))


@requires(Permission.ADMINISTER)
@require_POST
def check_provider(request: HttpRequest) -> HttpResponse:
    try:
        client_for(request).test()
    except (ForbiddenError, InvalidRequestError) as failure:
        record_provider_error(str(failure))
        messages.warning(request, str(failure))
    else:
        messages.success(request, "The provider answers, has signing keys, and did not refuse the client's secret.")
    return redirect("sign-in-settings")


@requires(Permission.ADMINISTER)
@require_POST
def remove(request: HttpRequest) -> HttpResponse:
    if not current_user(request).has_usable_password():
        raise InvalidRequestError(
            "You have no password, so that would lock you out. Create an admin who has one, and do it as them."
        )
    remove_provider(current_principal(request))
    messages.success(request, "Single sign-on is removed. People sign in with passwords.")
    return redirect("sign-in-settings")


def _limits_context(request: HttpRequest) -> dict[str, object]:
    return {
        "session_life": format_duration(session_lifetime()),
        "rate_limits": rate_limits,
        "window": format_duration(rate_limits.WINDOW),
        "address": client_address(request),
        "proxies": settings.INFRALEDGER_TRUSTED_PROXIES,
        "is_proxied": "X-Forwarded-For" in request.headers,
    }


urlpatterns = [
    path("login/provider", redirect_to_provider, name="begin-sign-on"),
    path("login/callback", callback, name="finish-sign-on"),
    path("settings/sign-in", sign_in_settings, name="sign-in-settings"),
    path("settings/sign-in/test", check_provider, name="test-provider"),
    path("settings/sign-in/remove", remove, name="remove-provider"),
]
