"""One run with its entries, related runs and rollbacks."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime

from django.db.models import QuerySet

from infraledger.controls.assessment import Assessment, assess
from infraledger.controls.remarks import remarks_on
from infraledger.engine.cases import RunCase
from infraledger.engine.evidence import Evidence
from infraledger.engine.index_keys import plan_applies_key
from infraledger.engine.merged_runs import MergedRun, load_runs
from infraledger.records.entries import Entry
from infraledger.records.errors import FieldPath, json_pointer
from infraledger.records.fields import Record, fields_of
from infraledger.records.runs import Phase, Status
from infraledger.records.verdicts import Finding
from infraledger.reports.notes import Notes, notes_of, rollback_of
from infraledger.reports.run_documents import Attempt, attempts_of
from ledger.accounts.errors import NotFoundError
from ledger.accounts.principals import Principal
from ledger.accounts.scope import get_by_id_prefix, readable
from ledger.log.models import RedactionRequest
from ledger.projections.entry_store import DatabaseEntryStore
from ledger.runs.models import RunRow

_MAX_ROLLBACKS = 20


def completed_rollbacks() -> QuerySet[RunRow]:
    return RunRow.objects.filter(
        rollback_of__isnull=False, phase__in=[Phase.APPLY, Phase.STATE], status=Status.SUCCEEDED
    )


def rollbacks_of(reader: Principal, run_id: str) -> list[RunRow]:
    """Oldest first, with those that were only planned or that failed. A rollback's reason is its intent."""
    rows = readable(RunRow.objects.defer("terms", "words"), reader).filter(rollback_of=run_id)
    return list(rows.exclude(id=run_id).order_by("-began_at")[:_MAX_ROLLBACKS])[::-1]


@dataclass(frozen=True)
class RunDetails:
    assessment: Assessment
    linked: tuple[MergedRun, ...]  # an apply's plan runs, or a plan's applies
    remarks: tuple[str, ...]
    notes: Notes

    def target_findings(self, now: datetime) -> list[Finding]:
        return [finding for opens_at, finding in self.assessment.target_findings if opens_at <= now]


def run_details(reader: Principal, id_or_prefix: str) -> RunDetails:
    store = DatabaseEntryStore()
    [run] = store.runs(
        [str(get_by_id_prefix(readable(RunRow.objects.only("id"), reader), "id", id_or_prefix, "run").id)]
    )
    assessment = assess(store, run)
    linked = assessment.evidence.plan_runs or applies_of_plan(store, run)
    return RunDetails(assessment, linked, tuple(remarks_on(store, assessment.case)), notes_of(store, run.id))


def applies_of_plan(store: DatabaseEntryStore, run: MergedRun) -> tuple[MergedRun, ...]:
    record = run.record
    if record.phase in (Phase.APPLY, Phase.STATE) or not record.plan_hash:
        return ()
    return tuple(load_runs(store, store.find(plan_applies_key(record, record.plan_hash))))


def attempts_of_run(found: RunDetails) -> list[Attempt]:
    """Attempts share the run's target, so whoever may read the run may read them."""
    return attempts_of(DatabaseEntryStore(), found.assessment.run)


def redactions_of(entries: Iterable[Entry[Record]]) -> list[RedactionRequest]:
    """Reads the requests, which are small. A redaction's entry carries every body that it replaced."""
    indexes = [entry.index for entry in entries if entry.redacted_by is not None]
    rows = RedactionRequest.objects.filter(state=RedactionRequest.State.CONFIRMED, entries__overlap=indexes)
    return list(rows.select_related("proposer", "settler").defer("entries").order_by("index")) if indexes else []


@dataclass(frozen=True)
class SupportingEntry:
    entry: Entry[Record]
    description: str
    is_superseded: bool = False


@dataclass(frozen=True)
class UnknownField:
    index: int
    pointer: str
    value: str


@dataclass(frozen=True)
class RelatedRun:
    relation: str
    id: str
    run: MergedRun | None  # None when the ledger has no such run


def supporting_entries(case: RunCase) -> list[SupportingEntry]:
    """Every entry that the run's page uses, in log order."""
    evidence = case.evidence
    inherited = [
        SupportingEntry(result.origin.entry, "Policy results of an earlier plan") for result in evidence.policy_results
    ]
    attached = [SupportingEntry(entry, "Attachment") for entry in evidence.attachments]
    planned = [supporting for run in evidence.plan_runs for supporting in _entries_of(run, "Its plan")]
    # An entry that is in several lists keeps the last description, which is the most specific.
    entries_used = (
        *_decision_entries(case),
        *_forge_entries(evidence),
        *inherited,
        *attached,
        *planned,
        *_entries_of(evidence.run, "This run"),
    )
    by_index = {supporting.entry.index: supporting for supporting in entries_used}
    return [by_index[index] for index in sorted(by_index)]


def unknown_fields(evidence: Evidence) -> list[UnknownField]:
    entries: list[Entry[Record]] = [*evidence.run.entries, *evidence.attachments]
    return [UnknownField(entry.index, *found) for entry in entries for found in _unknown_in(entry.record, ())]


def related_runs(reader: Principal, found: RunDetails) -> list[RelatedRun]:
    record = found.assessment.run.record
    relation = "Planned in" if record.phase is Phase.APPLY else "Applied in"
    undone = rollback_of(found.assessment.case, found.notes)
    named = {"Rolls back": undone, "Promotes": record.promotes}
    return [
        *(RelatedRun(relation, run.id, run) for run in found.linked),
        *(RelatedRun(verb, run_id, _find_run(reader, run_id)) for verb, run_id in named.items() if run_id),
    ]


def _forge_entries(evidence: Evidence) -> Iterator[SupportingEntry]:
    for pull_request in evidence.forge.pull_requests:
        for entry in pull_request.entries:
            how = "looked up" if entry.record.looked_up_at else "by webhook"
            yield SupportingEntry(entry, f"Pull request #{pull_request.number}, {how}")
    yield from (SupportingEntry(entry, "Its deployment") for entry in evidence.forge.deployments)


def _decision_entries(case: RunCase) -> Iterator[SupportingEntry]:
    yield from (
        SupportingEntry(decision.entry, f"{decision.approver} {decision.decision}") for decision in case.decisions
    )
    yield from (SupportingEntry(granted.entry, f"Waiver of {granted.waiver.policy}") for granted in case.waivers)
    for break_glass in filter(None, (case.declared_break_glass, case.requested_break_glass)):
        yield SupportingEntry(break_glass.entry, "Break-glass requested")
        yield from (SupportingEntry(step, f"Break-glass {step.record.step}") for step in break_glass.steps)
    if gate := case.evidence.run.gate:
        yield SupportingEntry(gate, f"Its gate, {'allowed' if gate.record.allowed else 'refused'}")


def _entries_of(run: MergedRun, name: str) -> list[SupportingEntry]:
    superseded = {entry.index for entry in run.superseded}
    return [
        SupportingEntry(entry, f"{name}, {entry.record.status}", entry.index in superseded) for entry in run.entries
    ]


def _unknown_in(record: Record, path: FieldPath) -> Iterator[tuple[str, str]]:
    for name, value in record.unknown.items():
        yield json_pointer((*path, name)), json.dumps(value, ensure_ascii=False)
    for name, field in fields_of(type(record)).items():
        held = getattr(record, field.attribute)
        if isinstance(held, Record):
            yield from _unknown_in(held, (*path, name))
        elif isinstance(held, tuple) and held and isinstance(held[0], Record):
            for position, item in enumerate(held):
                yield from _unknown_in(item, (*path, name, position))


def _find_run(reader: Principal, run_id: str) -> MergedRun | None:
    try:
        return run_details(reader, run_id).assessment.run
    except NotFoundError:
        return None
