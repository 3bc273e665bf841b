"""Assesses a run, and makes its rows in the history and in the other features' tables."""

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache, reduce
from operator import xor

from django.db.models import Q

from infraledger.controls.assessment import Assessment, assess
from infraledger.controls.state_serials import state_serial_of
from infraledger.engine.approval_tallies import changed_something
from infraledger.engine.entry_store import MAX_TIME, Window
from infraledger.engine.evidence import Evidence
from infraledger.engine.index_keys import RULES_KEY, stack_changes_key, subject_key
from infraledger.engine.merged_runs import MergedRun
from infraledger.query.search_terms import run_identifiers, search_terms, searchable_text
from infraledger.records.decisions import BreakGlassRequest, BreakGlassStep, Revocation, WaiverGrant
from infraledger.records.entries import Entry, of_kind
from infraledger.records.fields import Record
from infraledger.records.json_documents import canonical_json
from infraledger.records.notes import Note
from infraledger.records.parser import dump
from infraledger.records.rules import Rules
from infraledger.records.runs import Run
from infraledger.records.verdicts import Verdict
from infraledger.reports.history import history_row
from infraledger.reports.notes import Notes, notes_of, rolled_back_run_id
from infraledger.reports.resource_changes import ResourceActivity, drift_of_run, resource_activity
from ledger.break_glass.projection import break_glass_row
from ledger.db.bulk import TableRow, raw_row, storable_row
from ledger.db.columns import hash64, storable
from ledger.findings.projection import finding_rows
from ledger.outbox.models import OutboxJob
from ledger.projections.dependencies import Subject, TrackingEntryStore
from ledger.projections.entry_store import DatabaseEntryStore
from ledger.projections.registry import Projection, SubjectRows, SubjectType, WritePlan
from ledger.rollouts.projection import rollout_rows
from ledger.runs.models import ResourceAddress, RunResource, RunRow, RunSummary, SearchTerm
from ledger.runs.search import identifier_term_id
from ledger.runs.summaries import summary_row
from ledger.stacks.projection import episode_rows
from ledger.waivers.projection import run_waiver_rows

_MAX_CACHED_TERM_LENGTH = 200  # characters
_HEALTHY = (None, "ok", "healthy", "up", "operational")

# Assessments record no dependency on these records, since one that arrives later cannot matter to an earlier run.
# Each maps to the runs that may have read one.
_USES_WAIVERS = Q(findings__contains=["policy-failed"]) | Q(flags__contains=["waived"])
_USES_BREAK_GLASS = Q(flags__contains=["break-glass"])
_UNTRACKED_READERS: Mapping[type[Record], Q] = {
    WaiverGrant: _USES_WAIVERS,
    Revocation: _USES_WAIVERS,
    BreakGlassRequest: _USES_BREAK_GLASS,
    BreakGlassStep: _USES_BREAK_GLASS,
}


class RunSubject(SubjectType):
    code = 1
    record_types = (Run, Note)

    def assess(self, store: DatabaseEntryStore, ids: Sequence[str]) -> list[SubjectRows]:
        runs = store.runs(ids)
        store.prefetch_later(stack_changes_key(run.record.stack) for run in runs)  # in case their targets are assessed
        return [_assess_run(store, run) for run in runs]

    def before_write(self, assessed: Sequence[SubjectRows], new_indexes: range) -> WritePlan:
        """Compares each run with its stored row: to rewrite its resources only if they differ, and for its verdict."""
        runs = [(result, result.rows[0].values) for result in assessed]
        old_keys = [run["first_index"] for _, run in runs if run["first_index"] not in new_indexes]
        stored = RunRow.objects.only("verdict", "resources_hash").in_bulk(old_keys) if old_keys else {}
        resource_rows, stale_keys, new_ids, jobs = list[TableRow](), [], [], []
        for result, run in runs:
            old = stored.get(run["first_index"])
            if old is None:
                new_ids.append(result.subject.id)
                resource_rows.extend(result.lazy_rows)
            elif old.resources_hash != run["resources_hash"]:
                stale_keys.append(old.pk)
                resource_rows.extend(result.lazy_rows)
            if new_indexes and _is_verdict_change(before := old.verdict if old else "", run["verdict"]):
                verdicts = {"before": before or None, "after": run["verdict"] or None}
                payload = {"run": result.subject.id, **verdicts, "index": new_indexes[-1]}
                jobs.append(OutboxJob(topic=OutboxJob.Topic.VERDICT, payload=payload))
        if stale_keys:
            RunResource.objects.filter(run__in=stale_keys).delete()
        return WritePlan(resource_rows, jobs, new_ids)

    def began_before(self, store: DatabaseEntryStore, indexes: Mapping[str, int]) -> set[str]:
        entries = of_kind(Run, store.find(*map(subject_key, indexes)))
        return {entry.subject for entry in entries if entry.index < indexes[entry.subject]}

    def untracked_readers(self, store: DatabaseEntryStore, entries: Sequence[Entry[Record]]) -> Iterator[str]:
        conditions = [
            readers & Q(index__gt=min(indexes))
            for record_type, readers in _UNTRACKED_READERS.items()
            if (indexes := [entry.index for entry in of_kind(record_type, entries)])
        ]
        for rules in of_kind(Rules, entries):
            later = store.find(RULES_KEY, window=Window(since=rules.received_at))
            replaced_at = next((entry.received_at for entry in later if entry.index > rules.index), MAX_TIME)
            conditions.append(Q(index__gt=rules.index, began_at__lte=replaced_at))
        for condition in conditions:
            yield from map(str, RunRow.objects.filter(condition).values_list("id", flat=True))


def _assess_run(store: DatabaseEntryStore, run: MergedRun) -> SubjectRows:
    """The first row is its RunRow."""
    tracking = TrackingEntryStore(store, Subject(RunSubject.code, run.id), ignored=[subject_key(run.id)])
    assessment, notes = assess(tracking, run), notes_of(store, run.id)
    findings = [*((run.began_at, finding) for finding in assessment.findings), *assessment.target_findings]
    activities = resource_activity(assessment.evidence, drift_of_run(assessment.case).found)
    activities = {storable(address): activity for address, activity in activities.items()}
    rows = [
        *_history_rows(assessment, activities, notes, rolled_back_run_id(assessment.case, notes)),
        *run_waiver_rows(assessment),
        *rollout_rows(assessment.case, notes),
        *episode_rows(tracking, run),
        *finding_rows(run.id, run.record, findings, run.id),
    ]
    if assessment.case.declared_break_glass and not assessment.case.requested_break_glass:
        rows.append(break_glass_row(assessment.case.declared_break_glass))
    rows += tracking.dependency_rows()
    return SubjectRows(tracking.subject, rows, lazy_rows=_resource_rows(run.entries[0].index, activities))


def _is_verdict_change(before: str, after: str) -> bool:
    """A first verdict counts only if somebody should look at it."""
    return after != before and (bool(before) or after in (Verdict.VIOLATION, Verdict.EXCEPTED))


def _history_rows(
    assessment: Assessment, activities: Mapping[str, ResourceActivity], notes: Notes, rollback_of: str | None
) -> Iterator[TableRow]:
    first_index, history = assessment.run.entries[0].index, history_row(assessment, notes)
    terms = [
        (_cached_term_row if len(text) < _MAX_CACHED_TERM_LENGTH else _term_row)(text)
        for text in search_terms(assessment, history)
    ]
    identifier_ids = map(identifier_term_id, run_identifiers(assessment.evidence))
    yield storable_row(
        RunRow,
        first_index=first_index,
        terms=sorted({term.values["id"] for term in terms}.union(identifier_ids)),
        words=searchable_text(assessment, notes, activities),
        resources_hash=_resources_hash(activities),
        rollback_of=rollback_of,
        **vars(history),
        **_context_columns(assessment.evidence),
    )
    yield summary_row(assessment, notes)
    yield from terms


def _resources_hash(activities: Mapping[str, ResourceActivity]) -> int:
    hashes = (hash64(address, repr(tuple(vars(activity).values()))) for address, activity in activities.items())
    return reduce(xor, hashes, 0)


def _resource_rows(first_index: int, activities: Mapping[str, ResourceActivity]) -> Iterator[TableRow]:
    """A run can have 100,000."""
    for address, activity in activities.items():
        resource = hash64(address)
        yield raw_row(ResourceAddress, id=resource, address=address)
        yield _run_resource(first_index, resource, activity)


def _term_row(text: str) -> TableRow:
    return raw_row(SearchTerm, id=hash64(text), text=text)


# Runs share most of their terms, and `bulk_upsert` sends the same row object only once.
_cached_term_row = lru_cache(maxsize=8192)(_term_row)


def _context_columns(evidence: Evidence) -> dict[str, object]:
    merged, serial = evidence.merged_record, state_serial_of(evidence.run)
    records = [merged, *(run.record for run in evidence.plan_runs)]
    services = merged.dependencies
    return {
        "changes_something": changed_something(evidence),
        "first_planned_at": evidence.first_planned_at,
        "state_key": (merged.state and merged.state.key) or "",
        "depends_on": sorted({stack for record in records for stack in record.depends_on}),
        "reads_state": sorted({key for record in records for key in record.reads_state}),
        "degraded": [canonical_json(dump(service)) for service in services if service.status not in _HEALTHY],
        "healthy": [service.name for service in services if service.status and service.status in _HEALTHY],
        "shows_serial": evidence.run.ran and bool(serial.lineage) and serial.after is not None,
    }


def _run_resource(run: int, resource: int, activity: ResourceActivity) -> TableRow:
    return raw_row(
        RunResource,
        run=run,
        resource=resource,
        action=storable(activity.action),
        attributes=list(map(storable, activity.attributes)),
        outcome=storable(activity.outcome),
        drifted=None if activity.drifted is None else list(map(storable, activity.drifted)),
        moved_from=activity.moved_from and _resource_id(activity.moved_from),
        moved_to=activity.moved_to and _resource_id(activity.moved_to),
        imported=activity.imported,
    )


def _resource_id(address: str) -> int:
    return hash64(storable(address))


PROJECTION = Projection(
    tables=[RunResource],
    upserted_tables=[RunRow, RunSummary],
    shared_tables=[SearchTerm, ResourceAddress],
    subject_types=[RunSubject()],
)
