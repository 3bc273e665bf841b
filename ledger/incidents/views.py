"""Incidents: the list, opening one, its timeline, and its export."""

from datetime import timedelta
from urllib.parse import urlencode

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import path, reverse
from django.utils import timezone
from django.utils.http import content_disposition_header
from django.views.decorators.http import require_safe

from infraledger.query.grammar import QueryTerm, format_term
from infraledger.records.quantities import format_short_duration
from infraledger.records.times import format_duration, format_time
from infraledger.reports.incidents import IncidentReport
from ledger.accounts.errors import InvalidRequestError
from ledger.accounts.permissions import Permission, requires
from ledger.db.paging import keyset_page
from ledger.incidents.actions import change_incident, open_incident
from ledger.incidents.forms import EVENT_FORMS, IncidentEventForm, OpenIncidentForm, format_local_time
from ledger.incidents.queries import (
    causes_with_diffs,
    incident_report,
    incident_summaries,
    post_mortem_markdown,
    visible_incidents,
)
from ledger.stacks.targets import known_environments
from ledger.web.forms import errors_shown_in, form_methods, form_status, post_data
from ledger.web.rendering import current_principal, public_url, render_page

PAGE_SIZE = 50


@requires(Permission.READ)
@require_safe
def incidents(request: HttpRequest) -> HttpResponse:
    reader, state, cursor = current_principal(request), request.GET.get("state", ""), request.GET.get("cursor")
    rows = visible_incidents(reader)
    if state in ("open", "closed"):
        rows = rows.filter(closed_at__isnull=state == "open")
    found = keyset_page(rows, cursor, PAGE_SIZE)
    context = {
        "state": state if state in ("open", "closed") else "",
        "open_count": visible_incidents(reader, open_only=True).count(),
        "found": found,
        "listed": incident_summaries(reader, found.rows),
        "is_later_page": bool(cursor),
    }
    return render_page(request, "incidents/list.html", context)


@requires(Permission.DECIDE)
@form_methods
def new_incident(request: HttpRequest) -> HttpResponse:
    initial = {name: request.GET.get(name, "") for name in ("environment", "stack", "run", "title")}
    form = OpenIncidentForm(post_data(request), initial=initial | {"at": format_local_time(request.GET.get("at", ""))})
    if form.is_valid():
        with errors_shown_in(form):
            return _redirect_to_incident(request, open_incident(current_principal(request), form.record).entry.subject)
    context = {"form": form, "environments": known_environments(current_principal(request))}
    return render_page(request, "incidents/new.html", context, form_status(form))


@requires(Permission.READ)
@form_methods
def show_or_update_incident(request: HttpRequest, id: str) -> HttpResponse:
    """`?run=` fills in the forms that take a run, and `?do=` expands one of the forms."""
    reader, sent = current_principal(request), _posted_form(request)
    if sent and sent.is_valid():
        with errors_shown_in(sent):
            return _redirect_to_incident(request, change_incident(reader, id, sent.record).entry.subject)
    report = incident_report(reader, id)
    forms = {event: form(initial={"run": request.GET.get("run")}) for event, form in EVENT_FORMS.items()}
    context = {
        "report": report,
        "causes": causes_with_diffs(reader, report),
        "incident": report.incident,
        "durations": [(name, format_short_duration(duration)) for name, duration in report.durations],
        "investigation": _investigation_query_string(report),
        "forms": forms | ({str(sent.event): sent} if sent else {}),
        "open_form": str(sent.event) if sent else request.GET.get("do"),
    }
    return render_page(request, "incidents/page.html", context, 400 if sent else 200)


@requires(Permission.READ)
@require_safe
def export(request: HttpRequest, id: str) -> HttpResponse:
    report = incident_report(current_principal(request), id)
    markdown = post_mortem_markdown(
        current_principal(request), report, timezone.get_current_timezone(), public_url(request)
    )
    response = HttpResponse(markdown, content_type="text/markdown; charset=utf-8")
    name = f"incident-{report.incident.id[:8]}.md"
    response["Content-Disposition"] = str(content_disposition_header(as_attachment=True, filename=name))
    return response


def _posted_form(request: HttpRequest) -> IncidentEventForm | None:
    if request.method != "POST":
        return None
    current_principal(request).require(Permission.DECIDE)
    if (form := EVENT_FORMS.get(request.POST.get("event", ""))) is None:
        raise InvalidRequestError("The form does not say what to do with the incident. Load the page again.")
    return form(request.POST)


def _redirect_to_incident(request: HttpRequest, identity: str) -> HttpResponse:
    zone = f"?{urlencode({'tz': request.GET['tz']})}" if "tz" in request.GET else ""
    return redirect(reverse("incident", args=[identity]) + zone)


def _investigation_query_string(report: IncidentReport) -> str:
    """The parameters of /investigate for the incident's start, with a window that includes its first cause."""
    incident = report.incident
    where = {"env": incident.environment, "stack": incident.stack}
    query = " ".join(format_term(QueryTerm(key, (name,))) for key, name in where.items() if name and name != "*")
    reach = max((incident.began_at - run.row.began_at for run in report.causes), default=timedelta())
    window = format_duration(timedelta(days=min(max(reach.days, 0) + 1, 30)))
    return urlencode({"at": format_time(incident.began_at), "window": window, "q": query}, errors="replace")


urlpatterns = [
    path("incidents", incidents, name="incidents"),
    path("incidents/new", new_incident, name="new-incident"),
    path("incidents/<str:id>", show_or_update_incident, name="incident"),
    path("incidents/<str:id>/export", export, name="incident-export"),
]
