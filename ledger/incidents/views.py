"""Incidents: the list, opening one, its timeline, and its export."""

from contextlib import suppress
from datetime import timedelta
from urllib.parse import urlencode

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import path, reverse
from django.utils import timezone
from django.utils.http import content_disposition_header
from django.utils.text import Truncator
from django.views.decorators.http import require_safe

from infraledger.query.grammar import QueryTerm, format_term
from infraledger.records.errors import InvalidValueError
from infraledger.records.incidents import IncidentChange, IncidentEvent
from infraledger.records.parser import parse
from infraledger.records.quantities import format_short_duration
from infraledger.records.times import format_duration, format_time, parse_time
from infraledger.reports.incidents import IncidentReport
from ledger.accounts.errors import InvalidRequestError
from ledger.accounts.permissions import Permission, requires
from ledger.accounts.principals import Principal
from ledger.db.paging import keyset_page
from ledger.incidents.actions import change_incident, open_incident
from ledger.incidents.forms import (
    EVENT_FORMS,
    ChooseIncidentForm,
    CorrectIncidentForm,
    IncidentEventForm,
    OpenIncidentForm,
    format_local_time,
)
from ledger.incidents.models import IncidentRow
from ledger.incidents.queries import (
    applies_after_cause,
    causes_with_diffs,
    find_suspect,
    incident_report,
    incident_summaries,
    post_mortem_markdown,
    visible_incidents,
)
from ledger.runs.models import RunRow
from ledger.stacks.targets import known_environments
from ledger.web.forms import errors_shown_in, form_methods, form_status, post_data
from ledger.web.rendering import current_principal, public_url, render_page

PAGE_SIZE = 50
_MAX_CHOICES = 8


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


@requires(Permission.DECIDE)
@form_methods
def mark_suspect(request: HttpRequest) -> HttpResponse:
    """`?run=` is the suspect. `?at=`, `?environment=` and `?stack=` are the investigation's, for a new incident."""
    reader = current_principal(request)
    event = IncidentEvent.RULED_OUT if request.GET.get("do") == IncidentEvent.RULED_OUT else IncidentEvent.CAUSE_MARKED
    suspect = find_suspect(reader, request.GET.get("run", ""))
    where = {name: request.GET.get(name, "") for name in ("at", "environment", "stack")}
    form = ChooseIncidentForm(post_data(request), event, *_incident_choices(reader, where["at"]))
    if form.is_valid():
        with errors_shown_in(form):
            typed = form.cleaned_data
            text = typed["text"].replace("\r\n", "\n")
            mark = parse(IncidentChange, {"event": str(event), "run": str(suspect.id), "text": text}).record
            if typed["incident"] != form.NEW:
                return _redirect_to_incident(request, change_incident(reader, typed["incident"], mark).entry.subject)
            opening = parse(IncidentChange, {"event": str(IncidentEvent.OPENED), "title": typed["title"], **where})
            return _redirect_to_incident(request, open_incident(reader, opening.record, [mark]).entry.subject)
    context = {"form": form, "suspect": suspect, "is_run": isinstance(suspect, RunRow), "event": str(event)}
    return render_page(request, "incidents/mark.html", context, form_status(form))


def _incident_choices(reader: Principal, moment: str) -> tuple[dict[str, str], str]:
    """The latest incidents, and the one to preselect: that which began at the investigated moment, if any did."""
    rows, investigated = visible_incidents(reader), []
    with suppress(InvalidValueError, OverflowError):
        second = parse_time(moment).replace(microsecond=0)
        investigated = list(
            rows.filter(began_at__gte=second, began_at__lt=second + timedelta(seconds=1))[:_MAX_CHOICES]
        )
    latest = [*investigated, *rows.filter(closed_at=None)[:_MAX_CHOICES], *rows[:_MAX_CHOICES]]
    labels = {str(row.owner): _choice_label(row) for row in latest}
    return labels, str(investigated[0].owner) if investigated else "" if labels else ChooseIncidentForm.NEW


def _choice_label(row: IncidentRow) -> str:
    began = f"{timezone.localtime(row.began_at):%Y-%m-%d %H:%M %Z}"
    return f"{Truncator(row.title).chars(100)} ({'closed' if row.closed_at else 'open'}, began {began})"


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
    described = report.incident.descriptions[-1]
    initial = described._asdict() | {"at": format_local_time(format_time(described.at))}
    forms[IncidentEvent.CORRECTED] = CorrectIncidentForm(initial=initial)
    context = {
        "report": report,
        "causes": causes_with_diffs(reader, report),
        "later_applies": applies_after_cause(reader, report),
        "incident": report.incident,
        "durations": [(name, format_short_duration(duration)) for name, duration in report.durations],
        "investigation": _investigation_query_string(report),
        "forms": {
            event.replace("-", "_"): sent if sent and sent.event == event else form for event, form in forms.items()
        },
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
    reach = max((incident.began_at - at for at in report.cause_times), default=timedelta())
    window = format_duration(timedelta(days=min(max(reach.days, 0) + 1, 30)))
    return urlencode({"at": format_time(incident.began_at), "window": window, "q": query}, errors="replace")


urlpatterns = [
    path("incidents", incidents, name="incidents"),
    path("incidents/new", new_incident, name="new-incident"),
    path("incidents/mark", mark_suspect, name="mark-suspect"),
    path("incidents/<str:id>", show_or_update_incident, name="incident"),
    path("incidents/<str:id>/export", export, name="incident-export"),
]
