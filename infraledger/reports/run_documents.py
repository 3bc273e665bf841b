"""A run as the API returns it, and the other attempts of its CI job."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass

from infraledger.controls.assessment import Assessment
from infraledger.engine.carried_commits import CarriedCommits
from infraledger.engine.entry_store import EntryStore, Window
from infraledger.engine.index_keys import IndexKey, commit_key, pipeline_run_key
from infraledger.engine.merged_runs import LOOK_BACK_LIMIT, MergedRun, find_other_runs
from infraledger.records.entries import Entry
from infraledger.records.fields import Record
from infraledger.records.json_documents import JsonObject
from infraledger.records.parser import dump
from infraledger.records.runs import Run
from infraledger.records.times import format_time
from infraledger.reports.notes import Notes, corrections, rollback_of
from infraledger.reports.resource_changes import drift_of_run

# Atlantis has no run ids. A job there is a project at one commit of a pull request, and each command is an attempt.
_SYSTEM_WITHOUT_RUN_IDS = "atlantis"
_FIRST_AND_LAST = (Window(limit=LOOK_BACK_LIMIT, keep_oldest=True), Window(limit=LOOK_BACK_LIMIT))


def run_document(assessment: Assessment, notes: Notes = ()) -> JsonObject:
    found, ignored = drift_of_run(assessment.case)
    return {
        **dump(assessment.run.record),
        **ledger_fields(assessment, notes),
        "carried": _carried_document(assessment.evidence.carried),
        "drift": None if found is None else [dump(change) for change in found],
        "ignored_drift": [dump(change) for change in ignored],
    }


def entry_fields(entry: Entry[Record]) -> JsonObject:
    return {
        "index": entry.index,
        "received_at": format_time(entry.envelope.received_at),
        "sender": entry.context.name,
        "source": entry.envelope.source,
    }


def verdict_fields(assessment: Assessment | None) -> JsonObject:
    if assessment is None:
        return {"verdict": None, "findings": []}
    verdict = assessment.verdict and str(assessment.verdict)
    return {"verdict": verdict, "findings": [dump(finding) for finding in assessment.findings]}


def _carried_document(carried: CarriedCommits | None) -> JsonObject | None:
    if carried is None:
        return None
    return {
        "base": carried.base.commit,
        "commits": [commit.id for commit, _ in carried.commits],
        "pull_requests": [dump(pull_request) for pull_request in carried.pull_requests],
        "gap": carried.gap,
    }


def ledger_fields(assessment: Assessment, notes: Notes) -> JsonObject:
    """Put these after the record's, so that an unknown field named `verdict` cannot pose as one."""
    run, record = assessment.run, assessment.run.record
    own: JsonObject = {"id": run.id, "began_at": format_time(run.began_at), "late": run.is_late}
    own["proven"] = dump(proven) if (proven := run.effective_entry.context.proven) else None
    tickets = ", ".join(ticket.name for ticket in assessment.case.tickets)
    found = {"ticket": tickets, "rollback_of": rollback_of(assessment.case, ())}
    own |= {name: value for name, value in found.items() if value}
    corrected = corrections(notes)
    own |= {**corrected, "originals": {name: own.get(name) or getattr(record, name) for name in corrected}}
    return {**own, **entry_fields(run.effective_entry), **verdict_fields(assessment)}


@dataclass(frozen=True)
class Attempt:
    number: int  # from the CI system, or else its position among the recorded attempts
    run: MergedRun


def attempts_of(store: EntryStore, run: MergedRun) -> list[Attempt]:
    """Oldest first, with this run among them. Empty unless its job was run more than once."""
    key = _attempts_index_key(run.record)
    others = find_other_runs(store, run, [key], *_FIRST_AND_LAST) if key else []
    runs = sorted(
        [run, *(other for other in others if _job_identity(other.record) == _job_identity(run.record))],
        key=lambda other: other.sort_key,
    )
    places = {mark: place for place, mark in enumerate(dict.fromkeys(map(_attempt_identity, runs)), 1)}
    attempts = [
        Attempt(_stated_number(attempt_run) or places[_attempt_identity(attempt_run)], attempt_run)
        for attempt_run in runs
    ]
    return sorted(attempts, key=lambda attempt: attempt.number) if len(places) > 1 else []


def _attempts_index_key(run: Run) -> IndexKey | None:
    if run.pipeline and run.pipeline.run_id:
        return pipeline_run_key(run.phase, run, run.pipeline.run_id)
    if run.pipeline and run.pipeline.system == _SYSTEM_WITHOUT_RUN_IDS and run.commit:
        return commit_key(run.phase, run, run.commit)
    return None


def _job_identity(run: Run) -> Hashable:
    pipeline = run.pipeline
    if not pipeline:
        return None
    started_for = pipeline.run_id or (run.commit, tuple(pull_request.number for pull_request in run.pull_requests))
    return pipeline.system, run.repository, started_for, pipeline.job


def _attempt_identity(run: MergedRun) -> Hashable:
    """Equal for two runs of one attempt, as when a job plans twice. Reruns with no attempt number differ by URL."""
    pipeline = run.record.pipeline
    return (pipeline.attempt or pipeline.url) if pipeline and pipeline.run_id else run.id


def _stated_number(run: MergedRun) -> int | None:
    return run.record.pipeline.attempt if run.record.pipeline else None
