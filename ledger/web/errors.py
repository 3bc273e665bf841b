"""The pages for requests that fail."""

from http import HTTPStatus

from django.core.exceptions import DisallowedHost
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.utils.encoding import escape_uri_path

from ledger.accounts.errors import NotReadyError
from ledger.http_statuses import RETRY_SECONDS, http_status_for, log_if_unavailable
from ledger.log.errors import OUTAGE_ERRORS, LogCorruptError, record_outage
from ledger.web.posted_forms import page_above
from ledger.web.rendering import render_bare_page, render_page
from ledger.web.time_zones import in_zone

_TITLES = {
    HTTPStatus.BAD_REQUEST: "That request is not valid",
    HTTPStatus.FORBIDDEN: "Not allowed",
    HTTPStatus.NOT_FOUND: "Not found",
    HTTPStatus.TOO_MANY_REQUESTS: "Too many tries",
    HTTPStatus.SERVICE_UNAVAILABLE: "The ledger is read-only",
}


def error_response(request: HttpRequest, error: Exception) -> HttpResponse | None:
    """None for an unexpected error, which becomes a 500."""
    if isinstance(error, OUTAGE_ERRORS):
        return _outage_page(error)
    log_if_unavailable(error)
    if isinstance(error, LogCorruptError):
        detail = f"{error} To see how far the damage goes, run “infraledger-server check” on the server."
        return _error_page(request, HTTPStatus.SERVICE_UNAVAILABLE, "The log is damaged", detail)
    if isinstance(error, NotReadyError):
        return _error_page(request, HTTPStatus.SERVICE_UNAVAILABLE, "The ledger is not ready", str(error))
    status = http_status_for(error)
    return _error_page(request, status, _TITLES[status], str(error)) if status else None


def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    detail = "It is malformed, or larger than a page takes."
    if isinstance(exception, DisallowedHost):
        detail = "The ledger does not answer to this host name. Its admin can set INFRALEDGER_PUBLIC_URL to it."
    return _bare_error_page(HTTPStatus.BAD_REQUEST, "That request is not valid", detail)


def forbidden(request: HttpRequest, exception: Exception) -> HttpResponse:
    return _error_page(request, HTTPStatus.FORBIDDEN, "Not allowed", str(exception))


def not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    return _error_page(request, HTTPStatus.NOT_FOUND, "Not found", "There is no page at this address.")


def method_not_allowed(request: HttpRequest, refusal: HttpResponse) -> HttpResponse:
    """A button's address can be left in the address bar. Opening it leads to the page that has the button."""
    if request.method in ("GET", "HEAD"):
        url = escape_uri_path(page_above(request.path))
        return HttpResponseRedirect(in_zone(url), status=HTTPStatus.SEE_OTHER)
    detail = f"This page does not take a {request.method} request."
    response = _error_page(request, HTTPStatus.METHOD_NOT_ALLOWED, "Not allowed", detail)
    response["Allow"] = refusal["Allow"]
    return response


def server_error(request: HttpRequest) -> HttpResponse:
    detail = "This is a fault in infraledger, and the server's log has the details."
    return _bare_error_page(HTTPStatus.INTERNAL_SERVER_ERROR, "Something went wrong", detail)


def _outage_page(error: Exception) -> HttpResponse:
    record_outage(error)
    detail = "The ledger's storage is busy or unavailable. Try again in a moment."
    response = _bare_error_page(HTTPStatus.SERVICE_UNAVAILABLE, "The ledger is unavailable", detail)
    response["Retry-After"] = RETRY_SECONDS
    return response


def _error_page(request: HttpRequest, status: HTTPStatus, title: str, detail: str) -> HttpResponse:
    try:
        return render_page(request, "error.html", {"status": status.value, "title": title, "detail": detail}, status)
    except OUTAGE_ERRORS:
        return _bare_error_page(status, title, detail)


def _bare_error_page(status: HTTPStatus, title: str, detail: str) -> HttpResponse:
    return render_bare_page("error.html", {"status": status.value, "title": title, "detail": detail}, status)
