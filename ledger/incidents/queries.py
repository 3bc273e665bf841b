"""The list of incidents, and one incident with its runs and break-glass."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from datetime import tzinfo
from uuid import UUID

from django.db.models import QuerySet

from infraledger.controls.assessment import assess
from infraledger.records.quantities import format_short_duration
from infraledger.records.runs import Phase, Status
from infraledger.reports.history import HistoryRow
from infraledger.reports.incidents import (
    Incident,
    IncidentReport,
    InvolvedOutsideChange,
    InvolvedRun,
    RunRole,
    load_incident,
    marked_role,
)
from infraledger.reports.post_mortem import PostMortem, listed_changes
from ledger.accounts.errors import NotFoundError
from ledger.accounts.principals import Principal
from ledger.accounts.scope import get_by_id_prefix, readable
from ledger.break_glass.queries import load_break_glasses, runs_covered_by
from ledger.incidents.models import IncidentRow, IncidentRun
from ledger.outside_changes.models import ManualSessionRow
from ledger.projections.entry_store import DatabaseEntryStore
from ledger.runs.models import RunRow
from ledger.values.diffs import RunDiffs
from ledger.values.queries import values_of_first_resources, values_of_resources

_RESOURCES_WITH_VALUES = 5
_MAX_LATER_APPLIES = 5


@dataclass(frozen=True)
class IncidentSummary:
    row: IncidentRow
    runs: int  # how many are linked
    causes: Sequence[RunRow]
    outside_causes: Sequence[ManualSessionRow]

    @property
    def other_causes(self) -> int:
        return max(len(self.causes) + len(self.outside_causes) - 1, 0)

    @property
    def lasted(self) -> str | None:
        return format_short_duration(self.row.closed_at - self.row.began_at) if self.row.closed_at else None


@dataclass(frozen=True)
class LinkedIncident:
    """An incident that a run is linked to."""

    incident: IncidentRow
    is_cause: bool
    is_ruled_out: bool
    reason: str


def visible_incidents(reader: Principal, *, open_only: bool = False) -> QuerySet[IncidentRow]:
    rows = readable(IncidentRow.objects.order_by("-began_at", "-owner"), reader)
    return rows.filter(closed_at=None) if open_only else rows


def incident_summaries(reader: Principal, rows: Sequence[IncidentRow]) -> list[IncidentSummary]:
    links = list(IncidentRun.objects.filter(owner__in=[row.owner for row in rows]))
    runs = _visible_runs(reader).filter(id__in={link.run for link in links})
    place = {run.id: (at, run) for at, run in enumerate(runs)}
    seen: dict[UUID, list[IncidentRun]] = {row.owner: [] for row in rows}
    for link in sorted((link for link in links if link.run in place), key=lambda link: place[link.run][0]):
        seen[link.owner].append(link)
    causes = {owner: [place[link.run][1] for link in own if link.is_cause] for owner, own in seen.items()}
    sessions = _visible_sessions(reader).in_bulk({cause for row in rows for cause in row.outside_causes})
    outside = {row.owner: [sessions[cause] for cause in row.outside_causes if cause in sessions] for row in rows}
    return [IncidentSummary(row, len(seen[row.owner]), causes[row.owner], outside[row.owner]) for row in rows]


def incidents_of_run(reader: Principal, run_id: str) -> list[LinkedIncident]:
    links = {link.owner: link for link in IncidentRun.objects.filter(run=run_id)}
    rows = visible_incidents(reader).filter(owner__in=list(links))
    pairs = ((row, links[row.owner]) for row in rows)
    return [LinkedIncident(row, link.is_cause, link.is_ruled_out, link.reason) for row, link in pairs]


def incident_report(reader: Principal, id_or_prefix: str) -> IncidentReport:
    row = get_by_id_prefix(visible_incidents(reader), "owner", id_or_prefix, "incident")
    incident = load_incident(DatabaseEntryStore(), str(row.owner))
    assert incident  # it has a row
    break_glass = next(iter(load_break_glasses([row.break_glass])), None) if row.break_glass else None
    if break_glass and not reader.reaches(break_glass.stack, break_glass.environment):  # the incident was moved
        break_glass = None
    under = {run.id for run in runs_covered_by(break_glass)} if break_glass else set()
    named = list(_visible_runs(reader).filter(id__in=[*incident.links, *under]))
    rollbacks = _visible_runs(reader).filter(
        rollback_of__in=[run.id for run in named], phase__in=[Phase.APPLY, Phase.STATE]
    )
    runs = sorted({*named, *rollbacks}, key=lambda run: (run.began_at, run.pk))
    outside = sorted(_involved_outside_changes(reader, incident), key=lambda change: change.began_at)
    return IncidentReport(incident, list(_involved_runs(incident, runs, under)), break_glass, outside)


def find_suspect(reader: Principal, text: str) -> RunRow | ManualSessionRow:
    with suppress(NotFoundError):
        return get_by_id_prefix(_visible_sessions(reader), "id", text, "change")
    return get_by_id_prefix(_visible_runs(reader), "id", text, "run")


def post_mortem_markdown(reader: Principal, report: IncidentReport, zone: tzinfo, address: str) -> str:
    store = DatabaseEntryStore()
    causes = {run.id: assess(store, run) for run in store.runs(cause.row.id for cause in report.causes)}
    addresses = {change.address for cause in causes.values() for change in listed_changes(cause)}
    found = values_of_resources(reader, list(map(UUID, causes)), addresses)
    values = {str(run): of_run.changes for run, of_run in found.items()}
    missing = {str(run): of_run.why_missing for run, of_run in found.items() if of_run.why_missing}
    return PostMortem(report, causes, zone, address.rstrip("/"), values, missing).markdown()


def causes_with_diffs(reader: Principal, report: IncidentReport) -> list[tuple[InvolvedRun, RunDiffs]]:
    found = values_of_first_resources(reader, [UUID(cause.row.id) for cause in report.causes], _RESOURCES_WITH_VALUES)
    return [(cause, RunDiffs(found[UUID(cause.row.id)])) for cause in report.causes]


def applies_after_cause(reader: Principal, report: IncidentReport) -> list[RunRow]:
    """The next successful applies on the target of the latest cause. Its rollback is usually one of them."""
    if not report.causes:
        return []
    cause = report.causes[-1].row
    applies = _visible_runs(reader).filter(phase=Phase.APPLY, status=Status.SUCCEEDED, began_at__gt=cause.began_at)
    return list(applies.filter(stack=cause.stack, environment=cause.environment)[:_MAX_LATER_APPLIES])


def _visible_runs(reader: Principal) -> QuerySet[RunRow]:
    return readable(RunRow.objects.defer("terms", "words").order_by("began_at", "first_index"), reader)


def _visible_sessions(reader: Principal) -> QuerySet[ManualSessionRow]:
    return readable(ManualSessionRow.objects.defer("calls"), reader)


def _involved_outside_changes(reader: Principal, incident: Incident) -> Iterable[InvolvedOutsideChange]:
    sessions = _visible_sessions(reader).in_bulk(list(incident.outside_links))
    for identity, link in incident.outside_links.items():
        if session := sessions.get(UUID(identity)):
            what = f"Change outside the pipeline in {session.environment}"
            yield InvolvedOutsideChange(identity, link, what, session.began_at, session.person, session.message)
        elif not reader.is_scoped:  # a call that arrived late joined it to another, whose id it took
            what = "Change outside the pipeline that is now listed as part of another"
            yield InvolvedOutsideChange(identity, link, what, link.received_at)


def _involved_runs(incident: Incident, runs: Sequence[RunRow], under: set[UUID]) -> Iterable[InvolvedRun]:
    links = incident.links
    for run in runs:
        link = links.get(str(run.id))
        roles = {
            RunRole.ROLLBACK: any(other.id == run.rollback_of for other in runs),
            RunRole.BREAK_GLASS: run.id in under,
        }
        role = marked_role(link) or next((role for role, has in roles.items() if has), RunRole.LINKED)
        listed = {field.name: getattr(run, field.name) for field in fields(HistoryRow)}
        yield InvolvedRun(
            replace(HistoryRow(**listed), id=str(run.id)), role, link, str(run.rollback_of) if run.rollback_of else None
        )
