"""Middleware: security headers, page permissions, forms, request ids, metrics and logging, and the query timeout."""

import logging
import time
from collections.abc import Callable
from http import HTTPStatus
from typing import Any

from django.conf import settings
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.utils.deprecation import MiddlewareMixin
from rest_framework.views import APIView

from ledger import metrics, request_ids
from ledger.accounts.errors import ForbiddenError
from ledger.accounts.models import User
from ledger.accounts.permissions import Permission
from ledger.accounts.principals import principal_for_user
from ledger.db.timeouts import query_timeout
from ledger.log.errors import OUTAGE_ERRORS
from ledger.projections.cursor import deferring_projection
from ledger.web.catching_up import wait_for_projections
from ledger.web.errors import error_response, method_not_allowed
from ledger.web.submissions import response_if_repeated
from ledger.web.unsent_forms import redirect_to_sign_in, remember_user

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; font-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)


logger = logging.getLogger("ledger.requests")

_METHODS = {"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"}

Handler = Callable[[HttpRequest], HttpResponse]

_SEARCH_PARAMETERS = ("q", "address", "window")


class ContentSecurityPolicy(MiddlewareMixin):
    def process_response(self, request: HttpRequest, response: HttpResponse) -> HttpResponse:
        response.headers.setdefault("Content-Security-Policy", _POLICY)
        return response


class RequirePermission(MiddlewareMixin):
    """Checks the permission that `requires` gave the view, and refuses a view that has none.

    It then waits for the projections, and turns the expected errors that a view raises into error pages.
    """

    def process_view(self, request: HttpRequest, view: Callable[..., Any], *_: object) -> HttpResponse | None:
        if _is_api(view):
            return None  # DRF authenticates it, and HasRoutePermission checks it
        rule = getattr(view, "permission", None)
        if rule is None:
            raise PermissionDenied("This page has no rule on who may see it.")
        if rule is Permission.PUBLIC:
            return None
        try:
            if not isinstance(request.user, User):
                return redirect_to_sign_in(request)
            principal_for_user(request.user).require(rule)
            wait_for_projections(request)
        except (ForbiddenError, *OUTAGE_ERRORS) as error:
            return error_response(request, error)
        return None

    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        return error_response(request, error)


class SendFormsOnce(MiddlewareMixin):
    """Goes after RequirePermission, so that only somebody who may send a form gets its response again."""

    def process_view(self, request: HttpRequest, view: Callable[..., Any], *_: object) -> HttpResponse | None:
        try:
            return None if _is_api(view) else response_if_repeated(request)
        except OUTAGE_ERRORS as error:
            return error_response(request, error)

    def process_response(self, request: HttpRequest, response: HttpResponse) -> HttpResponse:
        if not request.resolver_match or _is_api(request.resolver_match.func):
            return response
        if response.status_code == HTTPStatus.METHOD_NOT_ALLOWED:
            return method_not_allowed(request, response)
        if response.status_code == HTTPStatus.OK and request.session.accessed and isinstance(request.user, User):
            remember_user(request, response)
        return response


def _is_api(view: Callable[..., Any]) -> bool:
    return issubclass(getattr(view, "cls", object), APIView)


def log_and_measure(respond: Handler) -> Handler:
    def middleware(request: HttpRequest) -> HttpResponse:
        request_id = request_ids.assign(request.headers.get(request_ids.HEADER))
        began = time.monotonic()
        response = respond(request)
        response[request_ids.HEADER] = request_id
        _record_request(request, response.status_code, time.monotonic() - began)
        return response

    return middleware


def _record_request(request: HttpRequest, status: int, seconds: float) -> None:
    route, method = _route(request), request.method if request.method in _METHODS else "other"
    metrics.REQUESTS.labels(route, method, status).inc()
    metrics.REQUEST_SECONDS.labels(route).observe(seconds)
    facts = {"method": method, "route": route, "status": status, "seconds": round(seconds, 4)}
    logger.info("%s %s answered %d.", method, route, status, extra={"facts": facts})


def _route(request: HttpRequest) -> str:
    if request.resolver_match:
        return request.resolver_match.url_name or "unnamed"
    return "static" if request.path.startswith(settings.STATIC_URL or "") else "unmatched"


def with_query_timeout(respond: Handler) -> Handler:
    def middleware(request: HttpRequest) -> HttpResponse:
        if request.method not in ("GET", "HEAD"):
            return respond(request)
        with query_timeout(is_search=any(map(request.GET.get, _SEARCH_PARAMETERS))):
            return respond(request)

    return middleware


def defer_projection(respond: Handler) -> Handler:
    """A response does not wait for the projection of what its request appended."""

    def middleware(request: HttpRequest) -> HttpResponse:
        with deferring_projection():
            return respond(request)

    return middleware
