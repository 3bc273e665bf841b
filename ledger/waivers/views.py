"""The register of waivers: listing, granting and revoking."""

from typing import Any

from django.contrib import messages
from django.db.models import Count, Q
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import redirect
from django.urls import path
from django.utils import timezone
from django.views.decorators.http import require_POST, require_safe

from infraledger.records.decisions import Revocation, WaiverGrant
from infraledger.records.times import format_time
from ledger.accounts.errors import ForbiddenError
from ledger.accounts.permissions import Permission, requires
from ledger.runs.typed_queries import read_list_filter
from ledger.stacks.targets import known_environments
from ledger.waivers.actions import grant_waiver, revoke_waiver
from ledger.waivers.models import WaiverRow
from ledger.waivers.queries import (
    applies_using,
    is_expiring,
    is_live,
    list_waivers,
    search_filter,
    waiver_by_id,
    waiver_details,
)
from ledger.web.forms import (
    RecordForm,
    errors_shown_in,
    form_methods,
    form_status,
    name_field,
    post_data,
    textarea_field,
)
from ledger.web.rendering import current_principal, flash_result, numbered_page, render_page
from ledger.web.time_fields import TimeField

PAGE_SIZE = 50

_PREFILLED = ("policy", "environment", "stack", "resource", "message")


class WaiverGrantForm(RecordForm[WaiverGrant]):
    kind = WaiverGrant
    policy = name_field("Policy", "As its engine names it. In each of these five, * matches anything.")
    environment = name_field("Environment", list="environments")
    stack = name_field("Stack", required=False, placeholder="Every stack")
    resource = name_field(
        "Resource", "Give * for every resource.", required=False, placeholder="The one that fails now"
    )
    message = name_field(
        "Failure's message",
        "Tells apart rules that share a name, such as main.deny. The waiver covers no other.",
        required=False,
        placeholder="Filled in where it is needed",
    )
    reason = textarea_field("Reason", "Why the failure is acceptable, and what will end it.")
    expires_at = TimeField("Expires", ahead=True)

    def __init__(self, data: QueryDict | None = None, initial: dict[str, Any] | None = None) -> None:
        super().__init__(data, initial=initial)
        self.fields["expires_at"].help_text = (
            "After a duration such as 12h or 30d, or at a date such as 2027-03-31 or 2027-03-31 18:00, "
            f"in {timezone.get_current_timezone_name()}."
        )

    def clean_expires_at(self) -> str:
        return format_time(self.cleaned_data["expires_at"])


class RevocationForm(RecordForm[Revocation]):
    kind = Revocation
    reason = textarea_field("Reason")


@requires(Permission.READ)
@require_safe
def waivers(request: HttpRequest) -> HttpResponse:
    now, words = timezone.now(), request.GET.get("q", "")
    live, in_code = is_live(now), Q(kind=WaiverRow.Kind.SUPPRESSION)
    lists = {"live": live & ~in_code, "expiring": is_expiring(now), "ended": ~live & ~in_code, "code": in_code}
    state = next((name for name in lists if name == request.GET.get("state")), "live")
    read = read_list_filter(words, current_principal(request), ("env", "stack", "policy"))
    rows = list_waivers(read.reader, now, live_only=False).filter(search_filter(read.query))
    counts = rows.aggregate(**{name: Count("id", filter=condition) for name, condition in lists.items()})
    rows = rows.filter(lists[state])
    shown = numbered_page(request, rows if state == "ended" else rows.reverse(), "waivers", PAGE_SIZE)
    listed = [(waiver, waiver.state(now)) for waiver in waiver_details(list(shown.rows))]
    context = {"state": state, "counts": counts, "query": words, "read": read, "page": shown, "waivers": listed}
    return render_page(request, "waivers/list.html", context)


@requires(Permission.READ)
@require_safe
def waiver(request: HttpRequest, id: str) -> HttpResponse:
    return _waiver_page(request, id, RevocationForm())


@requires(Permission.DECIDE)
@form_methods
def new_waiver(request: HttpRequest) -> HttpResponse:
    initial = {name: request.GET.get(name) for name in _PREFILLED} | {"expires_at": "7d"}
    form = WaiverGrantForm(post_data(request), initial=initial)
    if form.is_valid():
        with errors_shown_in(form, ForbiddenError):
            appended = grant_waiver(current_principal(request), form.record, fill_resource=True)
            flash_result(request, "The waiver is granted.", appended.warnings)
            return redirect("waiver", appended.entry.subject)
    context = {"form": form, "environments": known_environments(current_principal(request))}
    return render_page(request, "waivers/new.html", context, form_status(form))


@requires(Permission.DECIDE)
@require_POST
def revoke(request: HttpRequest, id: str) -> HttpResponse:
    form = RevocationForm(request.POST)
    if form.is_valid():
        with errors_shown_in(form):
            appended = revoke_waiver(current_principal(request), id, form.record)
            messages.success(request, "The waiver is revoked. Earlier verdicts stay as they were.")
            return redirect("waiver", appended.entry.subject)
    return _waiver_page(request, id, form)


def _waiver_page(request: HttpRequest, identity: str, form: RevocationForm) -> HttpResponse:
    reader = current_principal(request)
    [found] = waiver_details([waiver_by_id(reader, identity)])
    context = {"waiver": found, "state": found.state(timezone.now()), "applies": applies_using(reader, found.row)}
    return render_page(request, "waivers/page.html", context | {"form": form}, form_status(form))


urlpatterns = [
    path("waivers", waivers, name="waivers"),
    path("waivers/new", new_waiver, name="new-waiver"),
    path("waivers/<str:id>", waiver, name="waiver"),
    path("waivers/<str:id>/revoke", revoke, name="revoke-waiver"),
]
