"""Links within the ledger: to a narrower history, a table's next rows, an investigation, a stack or a resource."""

from collections.abc import Iterable
from datetime import timedelta
from typing import Any
from urllib.parse import urlencode

from django import template
from django.template.context import RequestContext
from django.urls import reverse
from django.utils import timezone
from django.utils.html import format_html
from django.utils.safestring import SafeString

from infraledger.engine.break_glass import BreakGlassState
from infraledger.engine.index_keys import HasTarget
from infraledger.query.grammar import QueryTerm, format_term
from infraledger.records.times import format_time
from infraledger.reports.history import HistoryRow
from ledger.break_glass.queries import active_break_glasses
from ledger.db.columns import hash64, storable
from ledger.log.errors import LogCorruptError
from ledger.templatetags.values import NOT_RECORDED
from ledger.web.rendering import NumberedPage, numbered_page
from ledger.web.time_zones import in_zone

register = template.Library()
register.filter(in_zone)


# Servers and proxies refuse a long URL, so a longer address is passed as its hash.
_MAX_ADDRESS_BYTES = 500


@register.simple_tag(takes_context=True)
def narrow(context: RequestContext, key: str, value: object, label: object = None) -> SafeString:
    """The value, as a link that adds `key:value` to the page's `filters`."""
    if value is None or value == "":
        return NOT_RECORDED
    url = context["filters"].narrowed_url(key, str(value))
    return format_html('<a class="narrow" href="{}">{}</a>', url, value if label is None else label)


@register.simple_tag(takes_context=True)
def paged(context: RequestContext, rows: Any, name: str) -> NumberedPage:
    """One page of a table that may be long. `name` is its parameter in the URL, and the id of its section."""
    return numbered_page(context.request, rows, name)


@register.simple_tag(takes_context=True)
def tab(context: RequestContext, label: str, route: str, *under: str) -> SafeString:
    """A link to a page, marked as current there and on the paths that begin with any of `under`."""
    url, path = reverse(route), context.request.path
    is_current = path == url or path.startswith(under)
    return format_html('<a href="{}" aria-current="{}">{}</a>', url, "page" if is_current else "false", label)


@register.simple_tag
def break_glasses_in_use() -> list[BreakGlassState]:
    """For the banners on every page."""
    try:
        return active_break_glasses(timezone.now())
    except LogCorruptError:
        return []  # or the page that explains the corruption would fail too


@register.simple_tag
def run_url(identity: object) -> str:
    return in_zone(reverse("run", args=[identity]))


@register.simple_tag
def rollout_url(identity: object) -> str:
    return in_zone(reverse("rollout", args=[identity]))


@register.simple_tag
def zone_field() -> str:
    """Puts the page's zone, even UTC, in a search's URL, so that its dates mean the same to whoever is sent it."""
    return format_html('<input type="hidden" name="tz" value="{}">', timezone.get_current_timezone_name())


@register.filter
def zone_chooser(view: str) -> str:
    return in_zone(f"{reverse('time-zone')}?{urlencode({'next': view})}")


@register.filter
def investigation_of(terms: Iterable[QueryTerm]) -> str:
    """Keeps only a search's env, stack and resource: it is often narrowed to plans, which are never suspects."""
    query = " ".join(format_term(term) for term in terms if term.key in ("env", "stack", "resource"))
    return reverse("investigate") + (query and f"?{urlencode({'q': storable(query)})}")


@register.filter
def investigation_before(run: HistoryRow) -> str:
    """Ends a second before the run began, so that the run is not its own suspect."""
    at = run.began_at.replace(microsecond=0) - timedelta(seconds=1)
    place = investigation_of([QueryTerm("stack", (run.stack,)), QueryTerm("env", (run.environment,))])
    return f"{place}&{urlencode({'at': format_time(at)})}"


@register.simple_tag
def resource_url(address: str, target: HasTarget | None = None) -> str:
    address = storable(address)
    asked = {"address": address} if len(address.encode()) <= _MAX_ADDRESS_BYTES else {"id": str(hash64(address))}
    names = {"stack": target.stack, "environment": target.environment} if target else {}
    within = {key: storable(name) for key, name in names.items() if name}
    return f"{reverse('resource')}?{urlencode(asked | within)}"


@register.simple_tag
def resource_link(address: str, target: HasTarget | None = None) -> SafeString:
    return format_html('<a class="narrow" href="{}">{}</a>', resource_url(address, target), address)


@register.simple_tag
def findings_url(stack: str, environment: str = "") -> str:
    terms = (QueryTerm(key, (name,)) for key, name in {"stack": stack, "env": environment}.items() if name)
    return f"{reverse('findings')}?{urlencode({'q': ' '.join(map(format_term, terms))})}"


@register.filter
def abridged(address: str) -> str:
    """Shortens an address in the middle, because similar addresses differ at the end."""
    return address if len(address) <= 90 else f"{address[:30]}…{address[-59:]}"
