"""A run's page, and the receipts of the entries behind it."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime

from django import forms
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import path
from django.utils import timezone
from django.utils.http import content_disposition_header
from django.views.decorators.http import require_safe

from infraledger.controls.assessment import Assessment
from infraledger.controls.run_health import check_claims
from infraledger.engine.evidence import Evidence
from infraledger.engine.stacks import state_id
from infraledger.records.ids import finding_id, plan_id, target_id
from infraledger.records.notes import CorrectableField, Note
from infraledger.records.runs import Phase
from infraledger.records.verdicts import Control, Finding
from infraledger.reports.history import history_row
from infraledger.reports.notes import corrected_tickets, corrections, rollback_of
from ledger.accounts.errors import NotFoundError
from ledger.accounts.permissions import Permission, requires
from ledger.accounts.principals import Principal
from ledger.db.columns import storable
from ledger.findings.models import Closure, FindingRow
from ledger.incidents.memories import memories_of_run
from ledger.incidents.queries import incidents_of_run, visible_incidents
from ledger.log.checkpoint_signer import current_receipt
from ledger.rollouts.queries import rollouts_of_run
from ledger.runs.actions import add_note
from ledger.runs.queries import (
    RunDetails,
    attempts_of_run,
    redactions_of,
    related_runs,
    rollbacks_of,
    run_details,
    supporting_entries,
    unknown_fields,
)
from ledger.runs.sections import sections_context
from ledger.stacks.targets import visible_state_owners
from ledger.stacks.views import downstream_of
from ledger.web.forms import RecordForm, errors_shown_in, form_methods, form_status, post_data, textarea_field
from ledger.web.rendering import current_principal, render_page

_MAX_OPEN_INCIDENTS = 3
_NOTE_KINDS = {
    "": "A note",
    CorrectableField.INTENT.value: "A correction of its intent",
    CorrectableField.TICKET.value: "A correction of its ticket",
    CorrectableField.ROLLBACK_OF.value: "The id of the run that it rolls back",
}


@dataclass(frozen=True)
class ShownFinding:
    finding: Finding
    resolution: Closure | None = None


class RunNoteForm(RecordForm[Note]):
    kind = Note
    corrects = forms.ChoiceField(label="Kind", choices=list(_NOTE_KINDS.items()), required=False)
    text = textarea_field(
        "Text", "It stays for good. A correction leaves the original in view, and changes no verdict."
    )


def notes_and_incidents_context(reader: Principal, found: RunDetails) -> dict[str, object]:
    assessment, run = found.assessment, found.assessment.run
    uncorrected, parts = history_row(assessment), incidents_of_run(reader, run.id)
    recorded = {
        "intent": uncorrected.intent,
        "ticket": uncorrected.ticket,
        "rollback_of": rollback_of(assessment.case, ()),
    }
    others = visible_incidents(reader, open_only=True).exclude(owner__in=[part.incident.owner for part in parts])
    return {
        "written_notes": [(note, recorded.get(str(note.record.corrects))) for note in found.notes],
        "originals": {name: recorded[name] or "" for name in corrections(found.notes)},
        "tickets": corrected_tickets(assessment.case, found.notes),
        "memories": memories_of_run(reader, assessment),
        "rolled_back_by": rollbacks_of(reader, run.id),
        "incident_parts": parts,
        "place": {"stack": storable(run.record.stack), "environment": storable(run.record.environment)},
        "open_incidents": others[:_MAX_OPEN_INCIDENTS] if reader.may(Permission.DECIDE) else [],
    }


@requires(Permission.READ)
@form_methods
def run(request: HttpRequest, id: str) -> HttpResponse:
    form = RunNoteForm(post_data(request), auto_id="note_%s")
    if form.is_bound:
        current_principal(request).require(Permission.DECIDE)
    if form.is_valid():
        with errors_shown_in(form):
            add_note(current_principal(request), id, form.record)
            return redirect(request.get_full_path())
    return _run_page(request, id, form)


def _run_page(request: HttpRequest, id: str, form: RunNoteForm) -> HttpResponse:
    found = run_details(current_principal(request), id)
    assessment = found.assessment
    record = assessment.run.record
    entries_used = supporting_entries(assessment.case)
    context = {
        "row": history_row(assessment, found.notes),
        "record": record,
        "findings": verdict_findings(assessment),
        "target_findings": target_findings(found, timezone.now()),
        "remarks": found.remarks,
        "gate": assessment.run.gate,
        "gate_said_more": gate_had_other_findings(assessment),
        "plan_id": _approvable_plan(assessment.evidence),
        "labels": [f"{name}={value}" for name, value in (record.labels or {}).items()],
        "is_change": assessment.is_change,
        "state_id": _owned_state(current_principal(request), assessment.evidence),
        "is_apply": record.phase is Phase.APPLY,
        "related": related_runs(current_principal(request), found),
        "run_id": assessment.run.id,
        "rollouts": rollouts_of_run(assessment.run.id),
        "attempts": attempts_of_run(found),
        "downstream": downstream_of(current_principal(request), assessment.evidence),
        "entries": entries_used,
        "redactions": redactions_of([*(supporting.entry for supporting in entries_used), *found.notes]),
        "unknown_fields": unknown_fields(assessment.evidence),
        "proven": assessment.run.effective_entry.context.proven,
        "checked": check_claims(assessment.run.effective_entry),
        "note_form": form,
        **notes_and_incidents_context(current_principal(request), found),
    }
    return render_page(request, "runs/page.html", sections_context(request, assessment) | context, form_status(form))


@requires(Permission.READ)
@require_safe
def receipt(request: HttpRequest, id: str, index: int) -> HttpResponse:
    case = run_details(current_principal(request), id).assessment.case
    if all(supporting.entry.index != index for supporting in supporting_entries(case)):
        raise NotFoundError(f"Entry {index} is not one of the entries behind this run.")
    response = HttpResponse(str(current_receipt(index)), content_type="text/plain; charset=utf-8")
    name = f"entry-{index}.tlog-proof"
    response["Content-Disposition"] = str(content_disposition_header(as_attachment=True, filename=name))
    return response


def _owned_state(reader: Principal, evidence: Evidence) -> str | None:
    """The id of its state, if that has a page that the reader can open."""
    state = state_id(evidence.merged_record.state)
    try:
        return visible_state_owners(reader, state)[-1].state if state else None
    except NotFoundError:
        return None


def _approvable_plan(evidence: Evidence) -> str | None:
    """A plan has a page when a plan run made it, or the gate was asked about it."""
    record, gate = evidence.run.record, evidence.run.gate
    if evidence.run.is_imported:
        return None
    was_asked = gate is not None and gate.record.run.plan_hash == record.plan_hash
    if record.plan_hash and (record.phase is Phase.PLAN or evidence.plan_runs or was_asked):
        return plan_id(record.stack, record.environment, record.plan_hash)
    return None


def verdict_findings(assessment: Assessment) -> list[ShownFinding]:
    """The findings behind the verdict, unexcepted ones first."""
    findings = sorted(assessment.findings, key=lambda finding: finding.excepted)
    return _with_resolutions({finding_id(assessment.run.id, finding): finding for finding in findings})


def target_findings(found: RunDetails, now: datetime) -> list[ShownFinding]:
    """The run's findings about its target, with any drift finding whose latest check is this run."""
    run_id = found.assessment.run.id
    own = {finding_id(run_id, finding): finding for finding in found.target_findings(now)}
    record = found.assessment.run.record
    rows = FindingRow.objects.filter(owner=target_id(record.stack, record.environment), run=run_id, opens_at__lte=now)
    return _with_resolutions(own | {str(row.id): Finding(Control(row.control), row.message) for row in rows})


def gate_had_other_findings(assessment: Assessment) -> bool:
    """True if the gate refused for a reason that is not among the run's own findings."""
    gate = assessment.run.gate
    refused_for = gate.record.findings if gate and not gate.record.allowed else ()
    return not {finding.message for finding in refused_for} <= {finding.message for finding in assessment.findings}


def _with_resolutions(findings: Mapping[str, Finding]) -> list[ShownFinding]:
    closures = {str(closure.subject): closure for closure in Closure.objects.filter(subject__in=list(findings))}
    return [ShownFinding(finding, closures.get(identity)) for identity, finding in findings.items()]


urlpatterns = [
    path("runs/<str:id>", run, name="run"),
    path("runs/<str:id>/receipts/<int:index>", receipt, name="receipt"),
]
