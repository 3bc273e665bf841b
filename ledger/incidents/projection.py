"""Assesses an incident, and makes a row for each alert from monitoring."""

from collections.abc import Iterator

from infraledger.engine.index_keys import subject_key
from infraledger.records.entries import Entry, of_kind
from infraledger.records.incidents import IncidentChange, IncidentEvent
from infraledger.records.monitoring_alerts import MonitoringAlert
from infraledger.records.runs import Run
from infraledger.reports.incidents import load_incident
from ledger.db.bulk import TableRow, storable_row
from ledger.incidents.models import IncidentRow, IncidentRun, SymptomRow
from ledger.projections.dependencies import TrackingEntryStore
from ledger.projections.registry import Projection, SubjectType


class IncidentSubject(SubjectType):
    code = 4
    record_types = (IncidentChange,)

    def rows(self, store: TrackingEntryStore, subject_id: str) -> Iterator[TableRow]:
        incident = load_incident(store.untracked, subject_id)  # each entry of its own has it assessed anyway
        assert incident  # it is assessed only once it has an entry
        yield storable_row(
            IncidentRow,
            owner=incident.id,
            title=incident.title,
            stack=incident.stack or "*",
            environment=incident.environment or "*",
            began_at=incident.began_at,
            closed_at=incident.closed_at,
            break_glass=incident.break_glass,
            outside_causes=[cause for cause in incident.cause_ids if cause in incident.outside_links],
        )
        for run_id, link in incident.links.items():
            yield storable_row(
                IncidentRun,
                owner=incident.id,
                run=run_id,
                is_cause=link.record.event is IncidentEvent.CAUSE_MARKED,
                is_ruled_out=link.record.event is IncidentEvent.RULED_OUT,
                reason=link.record.text or "",
                stack=next((entry.record.stack for entry in of_kind(Run, store.find(subject_key(run_id)))), ""),
            )


def _symptom_rows(entry: Entry[MonitoringAlert]) -> Iterator[TableRow]:
    yield storable_row(
        SymptomRow,
        index=entry.index,
        subject=entry.subject,
        environment=entry.record.environment or "",
        began_at=entry.record.began_at,
        ended_at=entry.record.ended_at,
    )


PROJECTION = Projection(
    tables=[SymptomRow],
    owned_tables=[IncidentRow, IncidentRun],
    entry_rows={MonitoringAlert: _symptom_rows},
    subject_types=[IncidentSubject()],
)
