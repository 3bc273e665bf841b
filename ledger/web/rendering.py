"""Renders every page with the context that base.html needs, and splits long tables into numbered pages."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from django.conf import settings
from django.contrib import messages
from django.core.paginator import Page, Paginator
from django.http import HttpRequest, HttpResponse
from django.template.loader import render_to_string
from django.urls import reverse
from django.utils import timezone

from ledger.accounts.models import User
from ledger.accounts.permissions import Permission
from ledger.accounts.principals import Principal, principal_for_user
from ledger.log.checkpoint_signer import LogDivergedError, verified_head
from ledger.web.catching_up import catching_up_notice
from ledger.web.navigation import page_tabs, section_tabs
from ledger.web.time_zones import unknown_zone

TABLE_ROWS = 100


# Control characters, marks that reorder the text around them, and lone surrogates, which UTF-8 cannot carry.
_UNPRINTABLE = re.compile(
    "[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"
)


@dataclass(frozen=True)
class NumberedPage:
    """What parts/pager.html takes."""

    rows: Page[Any]
    previous_url: str | None
    next_url: str | None


def numbered_page(request: HttpRequest, rows: Any, name: str, size: int = TABLE_ROWS) -> NumberedPage:
    """`name` is the table's parameter in the URL, and the id of its section."""
    shown = Paginator(rows, size).get_page(request.GET.get(name))
    previous = _page_url(request, name, shown.number - 1) if shown.has_previous() else None
    return NumberedPage(shown, previous, _page_url(request, name, shown.number + 1) if shown.has_next() else None)


def _page_url(request: HttpRequest, name: str, number: int) -> str:
    parameters = request.GET.copy()
    parameters[name] = str(number)
    return f"?{parameters.urlencode()}#{name}"


def render_page(request: HttpRequest, template: str, context: Mapping[str, object], status: int = 200) -> HttpResponse:
    return _response(render_to_string(template, {**_base_context(request), **context}, request), status)


def render_bare_page(template: str, context: Mapping[str, object], status: int) -> HttpResponse:
    """Reads neither the session nor the database, so it works when they do not."""
    return _response(render_to_string(template, context), status)


def current_user(request: HttpRequest) -> User:
    assert isinstance(request.user, User)  # RequirePermission has checked that
    return request.user


def current_principal(request: HttpRequest) -> Principal:
    return principal_for_user(current_user(request))


def public_url(request: HttpRequest) -> str:
    """The ledger's base URL, for commands and links that people copy."""
    return str(settings.INFRALEDGER_PUBLIC_URL or request.build_absolute_uri("/")).rstrip("/")


def flash_result(request: HttpRequest, done: str, warnings: Iterable[str]) -> None:
    """Shows an action's result and warnings on the next page."""
    messages.success(request, done)
    for warning in warnings:
        messages.warning(request, warning)


def _base_context(request: HttpRequest) -> dict[str, object]:
    """The variables that base.html needs for a signed-in person."""
    if not isinstance(request.user, User):
        return {}
    reader = current_principal(request)
    return {
        "me": request.user,
        "may_administer": reader.may(Permission.ADMINISTER),
        "may_audit": reader.may(Permission.AUDIT),
        "may_decide": reader.may(Permission.DECIDE),
        "why_read_only": _why_read_only(),
        "catching_up": catching_up_notice(request),
        "section_tabs": section_tabs(request.path, reader),
        "page_tabs": page_tabs(request.path, reader),
        "zone_name": timezone.get_current_timezone_name(),
        "unknown_zone": unknown_zone(request),
        "same_view": _return_url(request),
    }


def _return_url(request: HttpRequest) -> str:
    """Where to return to after choosing a time zone. A POST's URL may not accept GET."""
    return reverse("history") if request.method == "POST" else request.get_full_path()


def _why_read_only() -> str | None:
    try:
        verified_head()
    except LogDivergedError as error:
        return str(error)
    except OSError:
        return "The last checkpoint cannot be read, because its storage is busy or unavailable."
    return None


def _response(html: str, status: int) -> HttpResponse:
    return HttpResponse(_UNPRINTABLE.sub(lambda found: f"\\u{ord(found[0]):04x}", html), status=status)
