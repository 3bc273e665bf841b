"""The pages that set up alert channels and rules, and the delivery log."""

from typing import Any, TypeVar
from uuid import UUID

from django import forms
from django.contrib import messages
from django.db.models import F, Model, QuerySet
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import redirect
from django.urls import path
from django.utils import timezone
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from ledger.accounts.errors import InvalidRequestError, NotFoundError
from ledger.accounts.permissions import Permission, requires
from ledger.alerts import actions, delivery
from ledger.alerts.actions import RuleInput
from ledger.alerts.delivery import TRANSPORTS, all_alerts, delivery_log_rows
from ledger.alerts.models import Alert, AlertRule, Channel
from ledger.alerts.rule_checks import DEFAULT_PREVIEW_DAYS, preview_rule
from ledger.runs.pickers import add_target_pickers, with_picked
from ledger.stacks.known_names import KnownNames
from ledger.web.forms import errors_shown_in, form_methods, form_status, name_field, post_data
from ledger.web.posted_forms import repeatable
from ledger.web.rendering import current_principal, flash_result, numbered_page, public_url, render_page

M = TypeVar("M", bound=Model)

_LOG_ROWS = 25


class AddressForm(forms.Form):
    """An address is a credential, so it is never shown again, even beside an error."""

    address = forms.CharField(widget=forms.PasswordInput({"autocomplete": "new-password"}))

    def __init__(self, data: QueryDict | None, kind: str) -> None:
        super().__init__(data)
        self.fields["address"].help_text = TRANSPORTS[kind].address_help


class ChannelForm(AddressForm):
    name = name_field("Name", "Rules choose a channel by its name.")
    field_order = ["name"]


class RuleForm(forms.Form):
    name = name_field("Name")
    on = forms.ChoiceField(label="When", choices=AlertRule.On.choices)
    query = name_field("Only for", "Any other terms of a search, such as action:delete or stack:net*.", required=False)
    channel: Any = forms.ModelChoiceField(
        Channel.objects.filter(revoked_at=None).order_by("name"), label="Send to", empty_label=None
    )
    gather = name_field(
        "Group alerts for",
        "How long an alert waits for other stacks of the same change, such as 2m, or 0. "
        "Empty means 30s, and no wait for a break-glass or a failed check.",
        required=False,
    )

    days = forms.TypedChoiceField(
        label="Period to preview",
        choices=[(days, f"The last {days} days") for days in (7, DEFAULT_PREVIEW_DAYS, 90, 365)],
        initial=DEFAULT_PREVIEW_DAYS,
        coerce=int,
        required=False,
        empty_value=None,
    )

    def __init__(self, data: QueryDict | None, known: KnownNames) -> None:
        super().__init__(data)
        self.is_preview = "preview" in self.data
        self.fields["name"].required = not self.is_preview
        add_target_pickers(self, known)
        self.order_fields(["name", "on", "env", "stack"])

    def rule_input(self) -> RuleInput:
        typed = self.cleaned_data
        return RuleInput(
            typed["name"], typed["on"], typed["channel"], with_picked(typed["query"], typed), typed["gather"]
        )


class MutedForm(forms.Form):
    muted = forms.BooleanField(required=False)


@requires(Permission.ADMINISTER)
@form_methods
def alerts(request: HttpRequest) -> HttpResponse:
    admin = current_principal(request)
    form, previewed = RuleForm(post_data(request), KnownNames(admin)), dict[str, object]()
    if form.is_valid():
        with errors_shown_in(form):
            fields = form.rule_input()
            read = actions.read_rule_query(admin, fields)
            preview = preview_rule(
                fields.on, read.query, timezone.now(), form.cleaned_data["days"] or DEFAULT_PREVIEW_DAYS
            )
            if not form.is_preview:
                created = actions.create_rule(admin, fields)
                done = f"“{created.name}” alerts {created.channel.name} of what happens from now on. {preview}"
                flash_result(request, done, read.warnings)
                return redirect("alerts")
            previewed = {"read": read, "preview": preview}
    channels = list(Channel.objects.order_by(F("revoked_at").desc(nulls_first=True), "name", "id"))
    context = {
        "form": form,
        "channels": channels,
        "has_channel": any(not channel.revoked_at for channel in channels),
        "kinds": Channel.Kind.choices,
        "rules": AlertRule.objects.filter(revoked_at=None).select_related("channel").order_by("name"),
        **_delivery_log_context(request, all_alerts()),
    }
    return repeatable(render_page(request, "alerts/page.html", context | previewed, form_status(form)))


@requires(Permission.ADMINISTER)
@form_methods
@never_cache
def new_channel(request: HttpRequest, kind: str) -> HttpResponse:
    if kind not in Channel.Kind.values:
        raise NotFoundError("There is no such kind of channel.")
    form = ChannelForm(post_data(request), kind)
    if form.is_valid():
        with errors_shown_in(form):
            name, address = form.cleaned_data["name"], form.cleaned_data["address"]
            created, secret = actions.create_channel(
                current_principal(request), name, kind, address, public_url(request)
            )
            return _channel_page(request, created, secret=secret) if secret else redirect("channel", created.id)
    return render_page(request, "alerts/new.html", {"title": Channel.Kind(kind).label, "form": form}, form_status(form))


@requires(Permission.ADMINISTER)
@form_methods
def channel(request: HttpRequest, id: UUID) -> HttpResponse:
    found = _get_or_404(Channel, id)
    form = AddressForm(post_data(request), found.kind)
    if form.is_valid():
        with errors_shown_in(form):
            actions.change_address(current_principal(request), found, form.cleaned_data["address"])
            messages.success(request, f"The channel “{found.name}” has a new address.")
            return redirect("channel", id)
    return _channel_page(request, found, form)


@requires(Permission.ADMINISTER)
@require_POST
def send_test(request: HttpRequest, id: UUID) -> HttpResponse:
    try:
        delivery.send_test(current_principal(request), _get_or_404(Channel, id), timezone.now())
        messages.success(request, "The test was delivered.")
    except InvalidRequestError as failure:
        messages.warning(request, str(failure))
    return redirect("channel", id)


@requires(Permission.ADMINISTER)
@require_POST
@never_cache
def new_secret(request: HttpRequest, id: UUID) -> HttpResponse:
    found = _get_or_404(Channel, id)
    return _channel_page(request, found, secret=actions.replace_secret(current_principal(request), found))


@requires(Permission.ADMINISTER)
@require_POST
def mute(request: HttpRequest, id: UUID) -> HttpResponse:
    form = MutedForm(request.POST)
    actions.set_muted(
        current_principal(request), _get_or_404(Channel, id), form.is_valid() and form.cleaned_data["muted"]
    )
    return redirect("channel", id)


@requires(Permission.ADMINISTER)
@require_POST
def revoke_channel(request: HttpRequest, id: UUID) -> HttpResponse:
    actions.revoke_channel(current_principal(request), found := _get_or_404(Channel, id))
    messages.success(request, f"The channel “{found.name}” is revoked, and so are its rules.")
    return redirect("alerts")


@requires(Permission.ADMINISTER)
@require_POST
def revoke_rule(request: HttpRequest, id: UUID) -> HttpResponse:
    actions.revoke_rule(current_principal(request), found := _get_or_404(AlertRule, id))
    messages.success(request, f"The alert rule “{found.name}” is revoked.")
    return redirect("alerts")


@requires(Permission.ADMINISTER)
@require_POST
def send_again(request: HttpRequest, id: UUID) -> HttpResponse:
    delivery.send_again(current_principal(request), found := _get_or_404(Alert, id))
    messages.success(request, "The alert is on its way.")
    return redirect("channel", found.channel_id)


def _get_or_404(table: type[M], identity: UUID) -> M:
    if (found := table._default_manager.filter(pk=identity).first()) is None:
        raise NotFoundError(f"There is no such {table._meta.verbose_name}.")
    return found


def _delivery_log_context(request: HttpRequest, rows: QuerySet[Alert]) -> dict[str, object]:
    shown = numbered_page(request, rows, "deliveries", _LOG_ROWS)
    return {"log_page": shown, "deliveries": delivery_log_rows(list(shown.rows))}


def _channel_page(
    request: HttpRequest, found: Channel, form: AddressForm | None = None, secret: str = ""
) -> HttpResponse:
    """A new secret is shown in the response to the POST, so that it is never stored in the session."""
    form = form or AddressForm(None, found.kind)
    context = {
        "channel": found,
        "form": form,
        "secret": secret,
        "rules": found.rules.filter(revoked_at=None).order_by("name"),
        **_delivery_log_context(request, all_alerts().filter(channel=found)),
    }
    return render_page(request, "alerts/channel.html", context, form_status(form))


urlpatterns = [
    path("settings/alerts", alerts, name="alerts"),
    path("settings/alerts/channels/new/<str:kind>", new_channel, name="new-channel"),
    path("settings/alerts/channels/<uuid:id>", channel, name="channel"),
    path("settings/alerts/channels/<uuid:id>/test", send_test, name="test-channel"),
    path("settings/alerts/channels/<uuid:id>/mute", mute, name="mute-channel"),
    path("settings/alerts/channels/<uuid:id>/secret", new_secret, name="channel-secret"),
    path("settings/alerts/channels/<uuid:id>/revoke", revoke_channel, name="revoke-channel"),
    path("settings/alerts/rules/<uuid:id>/revoke", revoke_rule, name="revoke-alert-rule"),
    path("settings/alerts/<uuid:id>/send", send_again, name="send-alert-again"),
]
