"""The responses that routes share: receipts, paged lists and RFC 9457 problem documents."""

from collections.abc import Callable, Iterable, Sequence
from http import HTTPStatus

from django.db.models import QuerySet
from rest_framework.exceptions import APIException
from rest_framework.request import Request
from rest_framework.response import Response

from infraledger.records.errors import FieldError, RecordError, quoted
from infraledger.records.json_documents import JsonObject
from infraledger.reports.memories import Memory
from ledger import request_ids
from ledger.accounts.errors import InvalidRequestError, RateLimitError
from ledger.api.views import absolute_url, int_parameter
from ledger.append import AppendedEntry
from ledger.db.paging import M, keyset_page
from ledger.http_statuses import RETRY_SECONDS, http_status_for, log_if_unavailable
from ledger.log.errors import OUTAGE_ERRORS, record_outage

MAX_RESULTS = 1000


def created_or_ok(appended: AppendedEntry) -> int:
    return 201 if appended.is_new else 200


def receipt_fields(appended: AppendedEntry, warnings: Sequence[str] = ()) -> JsonObject:
    entry, receipt = appended.entry, str(appended.receipt)
    return {"id": entry.subject, "index": entry.index, "receipt": receipt, "warnings": [*warnings, *appended.warnings]}


def receipt_response(appended: AppendedEntry, warnings: Sequence[str] = (), **more: str) -> Response:
    return Response({**receipt_fields(appended, warnings), **more}, status=created_or_ok(appended))


def list_response(
    request: Request,
    rows: QuerySet[M],
    documents: Callable[[list[M]], Iterable[JsonObject]],
    more: JsonObject | None = None,
) -> Response:
    page = keyset_page(rows, request.query_params.get("cursor"), page_limit(request))
    return page_response(request, list(documents(page.rows)), page.next_cursor, more)


def page_limit(request: Request) -> int:
    return min(int_parameter(request, "limit", 50, minimum=1), MAX_RESULTS)


def page_response(
    request: Request, results: Sequence[JsonObject], next_cursor: str | None, more: JsonObject | None = None
) -> Response:
    parameters = request.query_params.copy()
    parameters["cursor"] = next_cursor or ""
    following = next_cursor and absolute_url(request, f"{request.path}?{parameters.urlencode()}")
    return Response({"results": results, "next": following, **(more or {})})


def wants_all(request: Request, default: str) -> bool:
    """Reads `?state=`, which is `all` or the list's own default."""
    state = request.query_params.get("state", "").strip().lower() or default
    if state not in (default, "all"):
        raise InvalidRequestError(f"state: {quoted(state)} is neither “{default}” nor “all”.")
    return state == "all"


def problem_for(error: Exception) -> JsonObject | None:
    """None for an unexpected error, which becomes a 500."""
    if isinstance(error, RecordError):
        return problem_document(HTTPStatus(413 if error.past_limit else 400), *error.errors)
    if isinstance(error, APIException):
        return problem_document(HTTPStatus(error.status_code), FieldError("", str(error.detail)))
    if isinstance(error, OUTAGE_ERRORS):
        record_outage(error)
        field_error = FieldError("", "The ledger's storage is busy or away. Try again.")
        return problem_document(HTTPStatus.SERVICE_UNAVAILABLE, field_error)
    log_if_unavailable(error)
    status = http_status_for(error)
    return problem_document(status, FieldError("", str(error))) if status else None


def exception_handler(error: Exception, _context: object) -> Response | None:
    document = problem_for(error)
    if document is None:
        return None
    status = int(str(document["status"]))
    retry = {"Retry-After": str(error.retry_seconds if isinstance(error, RateLimitError) else RETRY_SECONDS)}
    headers = {401: {"WWW-Authenticate": "Bearer"}, 429: retry, 503: retry}.get(status)
    return Response(document, status=status, headers=headers, content_type="application/problem+json")


def problem_document(status: HTTPStatus, *field_errors: FieldError) -> JsonObject:
    more = f" ({len(field_errors) - 1} more in “errors”.)" if len(field_errors) > 1 else ""
    return {
        "type": "about:blank",
        "title": status.phrase,
        "status": status.value,
        "detail": f"{field_errors[0]}{more}",
        "errors": [{"pointer": field_error.pointer, "detail": field_error.detail} for field_error in field_errors],
        "request_id": request_ids.current(),
    }


def memory_documents(request: Request, memories: Iterable[Memory]) -> list[JsonObject]:
    return [memory.document(absolute_url(request, memory.path)) for memory in memories]
