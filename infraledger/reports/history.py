"""One run as a row of the history."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

from infraledger.controls.assessment import Assessment
from infraledger.controls.policies import used_waivers
from infraledger.engine.cases import RunCase
from infraledger.engine.evidence import Evidence
from infraledger.records.entries import Entry
from infraledger.records.field_types import StrEnum
from infraledger.records.fields import Record
from infraledger.records.notes import CorrectableField
from infraledger.records.plans import Counts
from infraledger.records.run_review import Decision
from infraledger.records.runs import Phase, Status
from infraledger.reports.notes import Notes, corrected_tickets, latest_correction, rollback_of
from infraledger.reports.resource_changes import drift_of_run


class RunFlag(StrEnum):
    """The values of the query key `is`."""

    BREAK_GLASS = "break-glass"
    WAIVED = "waived"
    ROLLBACK = "rollback"
    DESTRUCTIVE = "destructive"
    LATE = "late"
    REDACTED = "redacted"
    IMPORTED = "imported"  # by `infraledger import`
    # These are not in a row's `flags`. COMPUTED_FLAGS in infraledger.query.query_keys defines them.
    EMPTY = "empty"
    ROLLED_BACK = "rolled-back"
    PLANNED = "planned"  # an apply with an earlier plan of the same code, and so a lead time
    CAUSE = "cause"  # of an incident
    FAILURE = "failure"  # an apply that failed, was rolled back or is a cause


@dataclass(frozen=True)
class HistoryRow:
    """Flat, and in the order of the CSV's columns. An empty text and a None both mean "not recorded"."""

    id: str
    began_at: datetime
    stack: str
    environment: str
    phase: str
    status: str
    verdict: str
    findings: list[str]
    add: int | None
    change: int | None
    destroy: int | None
    imported: int | None
    moved: int | None
    forgotten: int | None
    drifted: int | None
    intent: str
    ticket: str
    actor: str
    approvers: list[str]
    flags: list[str]
    repository: str
    commit: str
    pull_requests: list[int]
    plan_hash: str
    finished_at: datetime | None
    received_at: datetime
    sender: str
    source: str
    index: int
    authors: list[str]  # of its pull requests


def history_row(assessment: Assessment, notes: Notes = ()) -> HistoryRow:
    evidence, run, record = assessment.evidence, assessment.run, assessment.run.record
    counts, drift = change_counts(evidence) or Counts(), drift_of_run(assessment.case).found
    return HistoryRow(
        id=run.id,
        began_at=run.began_at,
        stack=record.stack,
        environment=record.environment,
        phase=str(record.phase),
        status=str(record.status),
        verdict=str(assessment.verdict or ""),
        findings=sorted({str(finding.control) for finding in assessment.findings}),
        add=counts.add,
        change=counts.change,
        destroy=counts.destroy,
        imported=counts.import_,
        moved=counts.move,
        forgotten=counts.forget,
        drifted=None if drift is None else len(drift),
        intent=latest_correction(notes, CorrectableField.INTENT) or _intent(evidence),
        ticket=", ".join(ticket.name for ticket in corrected_tickets(assessment.case, notes)),
        actor=record.actor or "",
        approvers=_approvers(assessment.case),
        flags=[str(flag) for flag in _flags(assessment.case, notes)],
        repository=record.repository or "",
        commit=record.commit or "",
        pull_requests=[pull_request.number for pull_request in evidence.pull_requests],
        plan_hash=(evidence.plan and evidence.plan.hash) or "",
        finished_at=record.finished_at,
        received_at=run.effective_entry.envelope.received_at,
        sender=run.effective_entry.context.name,
        source=run.effective_entry.envelope.source,
        index=run.effective_entry.index,
        authors=list(dict.fromkeys(pull.author for pull in evidence.merged_record.pull_requests if pull.author)),
    )


def change_counts(evidence: Evidence) -> Counts | None:
    """What an apply did, or what any other run planned. An apply that stopped early did not do what it planned."""
    record = evidence.run.record
    if record.phase is Phase.APPLY and record.result and record.result.counts:
        return record.result.counts
    if record.phase is Phase.APPLY and record.status not in (Status.STARTED, Status.SUCCEEDED):
        return None
    return evidence.plan.known_counts if evidence.plan else None


def _intent(evidence: Evidence) -> str:
    stated = [run.record.intent for run in (evidence.run, *evidence.plan_runs)]
    return next(filter(None, [*stated, *(pull_request.title for pull_request in evidence.pull_requests)]), "")


def _approvers(case: RunCase) -> list[str]:
    """Everybody whose current decision is an approval, whether or not it counts. Late decisions are ignored."""
    current = [evaluated.review for tally in case.tallies for evaluated in tally.decisions if evaluated.is_current]
    last = {
        case.rules.canonical_name(decision.approver): decision
        for decision in (current if case.tallies else case.decisions)
    }
    return [decision.approver for decision in last.values() if decision.decision is Decision.APPROVED]


def _flags(case: RunCase, notes: Notes) -> Iterator[RunFlag]:
    evidence = case.evidence
    record, plan = evidence.run.record, evidence.plan
    counts = [plan and plan.counts, record.result and record.result.counts]
    if case.declared_break_glass or case.requested_break_glass or record.break_glass:
        yield RunFlag.BREAK_GLASS
    if evidence.waivers or used_waivers(case):
        yield RunFlag.WAIVED
    if rollback_of(case, notes):
        yield RunFlag.ROLLBACK
    if any(count and count.destroy for count in counts) or (
        plan and any(change.destroys for change in plan.changes or ())
    ):
        yield RunFlag.DESTRUCTIVE
    if evidence.run.is_late:
        yield RunFlag.LATE
    if any(entry.redacted_by is not None for entry in (*_own_entries(case), *notes)):
        yield RunFlag.REDACTED
    if evidence.run.is_imported:
        yield RunFlag.IMPORTED


def _own_entries(case: RunCase) -> Iterator[Entry[Record]]:
    """The entries about this run. The rules, and grants that cover many runs, are not among them."""
    evidence = case.evidence
    yield from (entry for run in (evidence.run, *evidence.plan_runs) for entry in run.entries)
    yield from (*evidence.attachments, *evidence.forge.entries, *(decision.entry for decision in case.decisions))
    if evidence.run.gate:
        yield evidence.run.gate
