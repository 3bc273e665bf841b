"""The reader's time zone. A link can name one with `?tz=`; otherwise the browser's choice holds."""

import html
import re
from collections.abc import Callable
from contextvars import ContextVar
from functools import cache
from urllib.parse import urlencode, urlsplit
from zoneinfo import available_timezones

from django.http import HttpRequest, HttpResponse, HttpResponseBase, QueryDict
from django.utils import timezone


@cache
def zone_names() -> frozenset[str]:
    return frozenset(available_timezones() - {"localtime", "Factory"})


COOKIE = "infraledger_tz"

# A link or a form of the ledger's own. A person's text cannot look like one, since its < and " are escaped.
_OWN_URL = re.compile(r'(<(?:a|form|button) [^>]*?\b(?:href|action|formaction)=")(/(?!/)[^"]*)')

# `?tz=UTC` overrides the cookie, so the links on that page must repeat it.
_is_named_by_link = ContextVar("is_named_by_link", default=False)


def zone_choices() -> list[tuple[str, str]]:
    return [(name, name) for name in ("UTC", *sorted(zone_names() - {"UTC"}))]


def zone_of(request: HttpRequest) -> str:
    named = (request.GET.get("tz"), request.COOKIES.get(COOKIE))
    return next((name for name in named if name and name in zone_names()), "UTC")


def unknown_zone(request: HttpRequest) -> str | None:
    name = request.GET.get("tz")
    return name if name and name not in zone_names() else None


def zone_for_links() -> str | None:
    """The `tz` parameter that keeps a link or form in the page's zone. None for the default, UTC."""
    name = timezone.get_current_timezone_name()
    return name if name != "UTC" or _is_named_by_link.get() else None


def in_zone(url: str) -> str:
    """Adds the page's time zone to a URL."""
    name = zone_for_links()
    return with_zone(url, name) if name else url


def with_zone(url: str, name: str) -> str:
    parts = urlsplit(url)
    parameters = QueryDict(parts.query, mutable=True)
    parameters["tz"] = name
    return parts._replace(query=parameters.urlencode()).geturl()


def activate_time_zone(respond: Callable[[HttpRequest], HttpResponseBase]) -> Callable[[HttpRequest], HttpResponseBase]:
    """Middleware. The API takes no zone from a browser's cookie: its times are UTC unless a request says otherwise."""

    def middleware(request: HttpRequest) -> HttpResponseBase:
        if request.path.startswith("/api/"):
            return respond(request)
        before = _is_named_by_link.set(request.GET.get("tz") in zone_names())
        try:
            with timezone.override(zone_of(request)):
                response = respond(request)
                if _is_named_by_link.get() and zone_of(request) != request.COOKIES.get(COOKIE, "UTC"):
                    _keep_zone(response, zone_of(request))
                return response
        finally:
            _is_named_by_link.reset(before)

    return middleware


def _keep_zone(response: HttpResponseBase, name: str) -> None:
    """Only the URL holds this zone, so every link, form and redirect that leads on from the page must repeat it."""

    def repeating(url: str) -> str:
        parts = urlsplit(url)
        if "tz" in QueryDict(parts.query):
            return url
        return parts._replace(query="&".join(filter(None, [parts.query, urlencode({"tz": name})]))).geturl()

    if COOKIE in response.cookies:  # the reader has just chosen a zone
        return
    if re.match("/(?!/)", response.get("Location", "")):
        response["Location"] = repeating(response["Location"])
    elif isinstance(response, HttpResponse) and response.get("Content-Type", "").startswith("text/html"):
        page = _OWN_URL.sub(lambda url: url[1] + html.escape(repeating(html.unescape(url[2]))), response.text)
        response.content = page
        if "Content-Length" in response:
            response["Content-Length"] = len(response.content)
