"""Pages to request an export, follow its progress and download its files."""

from django.contrib import messages
from django.http import FileResponse, HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import path, reverse
from django.views.decorators.http import require_POST, require_safe

from infraledger.records.errors import RecordError
from ledger.accounts.permissions import Permission, requires
from ledger.append import AppendedEntry
from ledger.db.paging import keyset_page
from ledger.exports.actions import repeat_export, request_export
from ledger.exports.forms import ExportForm
from ledger.exports.jobs import start_export
from ledger.exports.page_context import contents_context
from ledger.exports.queries import export_by_id, export_jobs, load_requested_exports
from ledger.exports.storage import RETENTION, download_response
from ledger.web.forms import errors_shown_in, form_methods, form_status, post_data
from ledger.web.rendering import current_principal, public_url, render_page
from ledger.web.time_zones import in_zone

PAGE_SIZE = 20


@requires(Permission.AUDIT)
@form_methods
def export_list(request: HttpRequest) -> HttpResponse:
    form = ExportForm(post_data(request), current_principal(request), request.GET.get("q", ""))
    cursor = request.GET.get("cursor")
    if form.is_valid():
        with errors_shown_in(form):
            appended = request_export(current_principal(request), form.record, public_url(request))
            return _start_and_redirect(request, appended)
    found = keyset_page(export_jobs(current_principal(request)), cursor, PAGE_SIZE)
    past = {
        "found": found,
        "exports": load_requested_exports(found.rows),
        "is_later_page": bool(cursor),
        "kept_for": RETENTION,
    }
    return render_page(request, "exports/list.html", {"form": form, **past}, form_status(form))


@requires(Permission.AUDIT)
@require_safe
def export(request: HttpRequest, id: str) -> HttpResponse:
    found = export_by_id(current_principal(request), id)
    contents = contents_context(found, public_url(request)) if found.is_ready else {}
    return render_page(request, "exports/page.html", {"export": found, **contents})


@requires(Permission.AUDIT)
@require_safe
def export_file(request: HttpRequest, id: str) -> FileResponse:
    found = export_by_id(current_principal(request), id)
    return download_response(found, request.GET.get("format"), request.GET.get("report"))


@requires(Permission.AUDIT)
@require_POST
def repeat(request: HttpRequest, id: str) -> HttpResponse:
    try:
        return _start_and_redirect(
            request, repeat_export(current_principal(request), id, public_url(request), all_formats=True)
        )
    except RecordError as refusal:
        messages.warning(request, refusal.errors[0].detail)
        return redirect(in_zone(reverse("export", args=[id])))


def _start_and_redirect(request: HttpRequest, appended: AppendedEntry) -> HttpResponse:
    start_export(appended.entry.index)
    for warning in appended.warnings:
        messages.warning(request, warning)
    return redirect(in_zone(reverse("export", args=[appended.entry.subject])))


urlpatterns = [
    path("exports", export_list, name="exports"),
    path("exports/<str:id>", export, name="export"),
    path("exports/<str:id>/file", export_file, name="export-file"),
    path("exports/<str:id>/repeat", repeat, name="repeat-export"),
]
