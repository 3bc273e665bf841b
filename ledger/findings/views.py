"""The findings: open and resolved ones, and resolving one."""

from dataclasses import replace
from datetime import datetime
from urllib.parse import urlencode

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import path, reverse
from django.utils import timezone
from django.views.decorators.http import require_POST, require_safe

from infraledger.controls.drift import find_drift_finding
from infraledger.query.grammar import QueryError, QueryTerm, format_query
from infraledger.records.decisions import DriftResolution, Resolution
from infraledger.records.verdicts import Control
from ledger.accounts.permissions import Permission, requires
from ledger.db.paging import keyset_page
from ledger.findings.actions import resolve_finding
from ledger.findings.models import Closure, FindingRow
from ledger.findings.queries import (
    finding_by_id,
    newest_open_findings,
    open_counts_by_control,
    query_allows_control,
    resolutions_matching,
    resolved_findings,
)
from ledger.outside_changes.models import ManualSessionRow
from ledger.outside_changes.views import session_context
from ledger.projections.entry_store import DatabaseEntryStore
from ledger.runs.filter_links import HistoryFilters
from ledger.runs.sections import drift_rows
from ledger.runs.typed_queries import TypedQuery, read_query
from ledger.values.diffs import RunDiffs
from ledger.values.queries import values_of_run
from ledger.web.forms import RecordForm, errors_shown_in, form_status, textarea_field
from ledger.web.rendering import current_principal, render_page
from ledger.web.time_zones import in_zone

PAGE_SIZE = 50

_DRIFT_RESOLUTION_LABELS = {
    DriftResolution.IMPORTED: "Imported: the code now says what is there",
    DriftResolution.REVERTED: "Reverted: it is back to what the code says",
    DriftResolution.OWNERSHIP_REMOVED: "Ownership removed: the code no longer manages it",
    DriftResolution.ACCEPTED: "Accepted: it stays as it is",
}


class ResolutionForm(RecordForm[Resolution]):
    kind = Resolution
    reason = textarea_field("Reason", "What was done about it, or why nothing need be.")


class DriftResolutionForm(ResolutionForm):
    how = forms.ChoiceField(
        label="What became of the drift", choices=list(_DRIFT_RESOLUTION_LABELS.items()), widget=forms.RadioSelect
    )
    check = forms.CharField(widget=forms.HiddenInput, required=False)
    field_order = ["how"]


class FindingFilters(HistoryFilters):
    @property
    def url(self) -> str:
        return _list_url(format_query(self.terms))

    def by_control(self, counts: dict[str, int]) -> list[dict[str, object]]:
        """A link for each control that has findings, which toggles that control and clears any other."""
        others = tuple(term for term in self.terms if term.key != "finding")
        terms = {control: QueryTerm("finding", (control,)) for control in counts}
        return [
            {
                "control": control,
                "count": counts[control],
                "is_on": term in self.terms,
                "url": replace(self, terms=others if term in self.terms else (*others, term)).url,
            }
            for control, term in terms.items()
        ]


@requires(Permission.READ)
@require_safe
def findings(request: HttpRequest) -> HttpResponse:
    text, now, is_resolved = request.GET.get("q", ""), timezone.now(), request.GET.get("state") == "resolved"
    shown = {"query": text, "is_resolved": is_resolved, "is_later_page": "cursor" in request.GET}
    try:
        read = read_query(text, current_principal(request), now)
    except QueryError as error:
        return render_page(request, "findings/list.html", shown | {"error": error}, 400)
    listed = (_resolved_list_context if is_resolved else _open_list_context)(request, read, now)
    return render_page(request, "findings/list.html", shown | listed | {"read": read})


@requires(Permission.READ)
@require_safe
def finding(request: HttpRequest, id: str) -> HttpResponse:
    row = finding_by_id(current_principal(request), id, timezone.now())
    return _finding_page(request, row, _form_for(row)())


@requires(Permission.DECIDE)
@require_POST
def resolve(request: HttpRequest, id: str) -> HttpResponse:
    row = finding_by_id(current_principal(request), id, timezone.now())
    form = _form_for(row)(request.POST)
    if form.is_valid():
        with errors_shown_in(form):
            resolve_finding(current_principal(request), str(row.id), form.record)
            where = f"on {row.stack} in {row.environment}" if row.stack else f"in {row.environment}"
            messages.success(request, f"The {row.control} finding {where} is resolved.")
            return redirect(_list_url(request.GET.get("q", "")))
    return _finding_page(request, row, form)


def _open_list_context(request: HttpRequest, read: TypedQuery, now: datetime) -> dict[str, object]:
    query, reader, filters = read.query, read.reader, FindingFilters(read.terms)
    of_any_control = replace(query, terms=tuple(term for term in query.terms if term.key != "finding"))
    counts = open_counts_by_control(of_any_control, reader, now)
    count = sum(total for control, total in counts.items() if query_allows_control(query, control))
    rows = newest_open_findings(query, reader, now)
    found = keyset_page(rows if count else rows.none(), request.GET.get("cursor"), PAGE_SIZE)
    return {"filters": filters, "controls": filters.by_control(counts), "found": found, "count": count}


def _resolved_list_context(request: HttpRequest, read: TypedQuery, now: datetime) -> dict[str, object]:
    rows = resolutions_matching(read.query, read.reader, now)
    found = keyset_page(rows, request.GET.get("cursor"), PAGE_SIZE)
    return {"found": found, "resolved": resolved_findings(found.rows), "count": rows.count()}


def _finding_page(request: HttpRequest, row: FindingRow, form: ResolutionForm) -> HttpResponse:
    closure = Closure.objects.filter(subject=row.id).first()
    list_url = _list_url(request.GET.get("q", ""))
    context: dict[str, object] = {"row": row, "closure": closure, "form": form, "list_url": list_url}
    is_outside = row.control == Control.OUTSIDE_CHANGE
    calls = session_context(request, ManualSessionRow.objects.get(id=row.id)) if is_outside else {}
    if row.control == Control.DRIFT and (drift := find_drift_finding(DatabaseEntryStore(), row, str(row.id))):
        form.initial["check"] = drift.check.id
        diffs = RunDiffs(values_of_run(current_principal(request), drift.check.id, drift.check.record))
        context |= {"drift": drift_rows(drift.changes), "record": drift.check.record, "run_diffs": diffs}
    return render_page(request, "findings/page.html", context | calls, form_status(form))


def _form_for(row: FindingRow) -> type[ResolutionForm]:
    return DriftResolutionForm if row.control == Control.DRIFT else ResolutionForm


def _list_url(query: str) -> str:
    return in_zone(reverse("findings") + (f"?{urlencode({'q': query})}" if query else ""))


urlpatterns = [
    path("findings", findings, name="findings"),
    path("findings/<str:id>", finding, name="finding"),
    path("findings/<str:id>/resolve", resolve, name="resolve-finding"),
]
