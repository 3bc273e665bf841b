"""The history page: searching it, paging through it, its CSV, and what it shows before the first run."""

import shlex
from collections.abc import Iterator
from dataclasses import fields

from django.conf import settings
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse, JsonResponse, StreamingHttpResponse
from django.urls import path
from django.utils import timezone
from django.utils.cache import add_never_cache_headers
from django.utils.http import content_disposition_header
from django.views.decorators.http import require_safe

from infraledger.query.grammar import QueryError
from infraledger.query.query_keys import help_examples
from infraledger.reports.history import HistoryRow
from infraledger.reports.spreadsheets import csv_chunks
from ledger.accounts.permissions import Permission, requires
from ledger.accounts.principals import Principal
from ledger.db.paging import iterate_rows, keyset_page
from ledger.db.timeouts import QueryTimeoutError, query_timeout
from ledger.log.checkpoint_signer import LogDivergedError
from ledger.log.clock import ClockSkewError
from ledger.projections.upgrade_progress import require_complete_projections
from ledger.runs.filter_links import HistoryFilters
from ledger.runs.models import RunRow
from ledger.runs.search import newest_first, search_runs
from ledger.runs.search_box import completions, facets_of
from ledger.runs.typed_queries import read_query
from ledger.users.tokens import starter_token
from ledger.web.rendering import current_principal, render_page

PAGE_SIZE = 50
COLUMNS = [field.name for field in fields(HistoryRow)]

_HELP_EXAMPLES = help_examples()
_INCOMPLETE_NOTICE = "INCOMPLETE: this download broke off before its last row. {}\r\n"


@requires(Permission.READ)
@require_safe
def history(request: HttpRequest) -> HttpResponse:
    query, cursor = request.GET.get("q", ""), request.GET.get("cursor")
    reader = current_principal(request)
    form = {"query": query, "help_examples": _HELP_EXAMPLES}
    try:
        read = read_query(query, reader)
    except QueryError as error:
        return render_page(request, "runs/history/list.html", form | {"error": error, "filters": HistoryFilters()}, 400)
    runs = search_runs(read.query, reader)
    facets = facets_of(runs)
    listed = runs if cursor else newest_first().filter(pk__in=facets.newest[: PAGE_SIZE + 1])
    found = keyset_page(listed, cursor, PAGE_SIZE)
    if not found.rows and not RunRow.objects.exists():
        return first_run_page(request)
    counted = {"count": facets.count, "is_capped": facets.is_capped, "facets": facets}
    shown = {"read": read, "filters": HistoryFilters(read.terms), "found": found, "is_later_page": bool(cursor)}
    return render_page(request, "runs/history/list.html", form | shown | counted)


@requires(Permission.READ)
@require_safe
def history_as_csv(request: HttpRequest) -> StreamingHttpResponse:
    require_complete_projections()
    reader = current_principal(request)
    runs = search_runs(read_query(request.GET.get("q", ""), reader).query, reader)
    response = StreamingHttpResponse(history_download(runs), content_type="text/csv; charset=utf-8")
    name = f"infraledger-runs-{timezone.now():%Y%m%d-%H%M}.csv"
    response["Content-Disposition"] = str(content_disposition_header(as_attachment=True, filename=name))
    return response


@requires(Permission.READ)
@require_safe
def suggestions(request: HttpRequest) -> JsonResponse:
    return JsonResponse({"queries": completions(request.GET.get("q", ""))})


def first_run_page(request: HttpRequest) -> HttpResponse:
    address = settings.INFRALEDGER_PUBLIC_URL or request.build_absolute_uri("/")
    context = {"address": shlex.quote(address.rstrip("/")), "secret": _starter_secret(current_principal(request))}
    response = render_page(request, "runs/history/first_run.html", context)
    add_never_cache_headers(response)
    return response


def _starter_secret(reader: Principal) -> str | None:
    if not reader.may(Permission.ADMINISTER):
        return None
    try:
        made = starter_token(reader)
    except ClockSkewError:
        return None
    except LogDivergedError:
        return None  # the page's banner says why
    return made.secret if made else None


def history_csv(runs: QuerySet[RunRow]) -> Iterator[bytes]:
    """Streams, so that its memory does not grow with the history."""
    rows = ([str(run.id), *(getattr(run, name) for name in COLUMNS[1:])] for run in iterate_rows(runs))
    return csv_chunks(COLUMNS, rows)


def history_download(runs: QuerySet[RunRow]) -> Iterator[bytes]:
    """Reads the first rows at once, so that an early failure can still be an error response."""
    chunks = history_csv(runs)
    return _stream_or_report_failure(next(chunks), chunks)


def _stream_or_report_failure(chunk: bytes, rest: Iterator[bytes]) -> Iterator[bytes]:
    """A failure aborts the connection. Some proxies hide that, so the last line reports it too."""
    while chunk:
        yield chunk
        try:
            with query_timeout(is_search=True):
                chunk = next(rest, b"")
        except Exception as error:
            yield _INCOMPLETE_NOTICE.format(error if isinstance(error, QueryTimeoutError) else "Try again.").encode()
            raise


urlpatterns = [
    path("", history, name="history"),
    path("suggestions", suggestions, name="suggestions"),
    path("runs.csv", history_as_csv, name="history-csv"),
]
