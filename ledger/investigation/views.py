"""The investigation's page."""

from functools import lru_cache

from django import forms
from django.http import HttpRequest, HttpResponse
from django.urls import path
from django.utils import timezone
from django.utils.html import format_html_join
from django.utils.safestring import SafeString
from django.views.decorators.http import require_safe

from infraledger.records.typed_times import format_typed_time
from ledger.accounts.permissions import Permission, requires
from ledger.db.columns import storable
from ledger.investigation.links import WINDOWS, InvestigationLinks
from ledger.investigation.parameters import ParameterError, parse_parameters
from ledger.investigation.queries import investigate
from ledger.investigation.ranking import why_first
from ledger.investigation.timeline import timeline_chart
from ledger.runs.pickers import add_target_pickers, split_picked, with_picked
from ledger.stacks.known_names import KnownNames
from ledger.web.rendering import current_principal, render_page
from ledger.web.time_zones import zone_names

_TEMPLATE = "investigation/page.html"
_DEFAULT_SUSPECTS, _MAX_SUSPECTS = 8, 100


@requires(Permission.READ)
@require_safe
def investigation(request: HttpRequest) -> HttpResponse:
    names = ("at", "window", "tz") if "everywhere" in request.GET else ("at", "window", "env", "stack", "q", "tz")
    typed = {"q": ""} | {name: storable(request.GET.get(name, "").strip()) for name in names}
    reader, zone, query = current_principal(request), timezone.get_current_timezone(), with_picked(typed["q"], typed)
    known = KnownNames(reader)
    form = {"typed": typed, "zone": str(zone), "zone_options": _zone_options(str(zone)), "windows": WINDOWS}
    try:
        parameters = parse_parameters(reader, typed["at"], typed["window"], query, timezone.now(), zone)
    except ParameterError as error:
        return render_page(request, _TEMPLATE, {**form, "pickers": _pickers(known, typed), "error": error}, 400)
    found = investigate(reader, parameters, limit=_MAX_SUSPECTS if request.GET.get("limit") else _DEFAULT_SUSPECTS)
    read = parameters.typed_query
    links = InvestigationLinks(found, {"at": typed["at"], "window": typed["window"], "q": read.text, "tz": typed["tz"]})
    picked, rest = split_picked(read.terms, known)
    shown_at = format_typed_time(parameters.at, zone, "seconds" if parameters.at.second else "minutes")
    shown = {
        "typed": {**typed, "at": typed["at"] and shown_at, "q": rest},
        "pickers": _pickers(known, picked),
        "read": read,
        "found": found,
        "why_first": why_first(found.suspects),
        "links": links,
        **({"same_view": links.permanent} if typed["at"] else {}),  # in another zone, 03:00 is another moment
        "timeline": timeline_chart(found, links, zone),
        "has_more": len(found.details) < min(len(found.suspects), _MAX_SUSPECTS),
        "may_open_incident": reader.may(Permission.DECIDE),
    }
    return render_page(request, _TEMPLATE, {**form, **shown})


def _pickers(known: KnownNames, picked: dict[str, str]) -> forms.Form:
    pickers = forms.Form(initial=picked, auto_id="%s")
    add_target_pickers(pickers, known)
    return pickers


@lru_cache(maxsize=32)
def _zone_options(chosen: str) -> SafeString:
    options = ((" selected" if name == chosen else "", name) for name in sorted(zone_names()))
    return format_html_join("", "<option{}>{}</option>", options)


urlpatterns = [
    path("investigate", investigation, name="investigate"),
]
