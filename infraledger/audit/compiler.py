"""Derives every report from a pinned log and parameters, a stack at a time."""

from __future__ import annotations

import sqlite3
from array import array
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import count
from pathlib import Path
from tempfile import TemporaryFile

from infraledger.audit.cover import CoverCounts, cover_sheet
from infraledger.audit.entry_store import EntryCache, LookupListener, ScratchEntryStore, find_rollbacks_and_causes
from infraledger.audit.evidence_sheets import Sampler
from infraledger.audit.log import EntryBytes, PinnedLog
from infraledger.audit.missing_runs import MissingRuns
from infraledger.audit.progress import PROGRESS_EVERY, Progress, scale_progress
from infraledger.audit.report_registry import REPORTS
from infraledger.audit.reports import outside_changes
from infraledger.audit.reports.administration import AdministrationReport
from infraledger.audit.reports.break_glass import BreakGlassRun, break_glass_report_row, summarize_run
from infraledger.audit.reports.changes import JudgedRun, approval_rows, population_row, violation_rows
from infraledger.audit.reports.waivers import WaiverReport, WaiverReportRow
from infraledger.audit.scope import normalize_target
from infraledger.audit.tables import AuditSheet, Table, cells_of
from infraledger.audit.temporary_storage import ScratchFile, SortedRows, SortKey, scratch_database
from infraledger.audit.window_check import StoredLog, WindowCheck
from infraledger.controls.assessment import assess
from infraledger.engine.break_glass import BreakGlassState, load_break_glass
from infraledger.engine.drift.checks import latest_check
from infraledger.engine.drift.findings import (
    drift_differences,
    episode_begun_by,
    finding_reopened_by,
    first_check_of_episode,
)
from infraledger.engine.entry_store import MAX_TIME, MIN_TIME, EntryStore
from infraledger.engine.index_keys import Target, plan_applies_key, subject_key
from infraledger.engine.merged_runs import MergedRun, load_run
from infraledger.engine.outside.sessions import call_time
from infraledger.engine.stacks import find_retirement
from infraledger.query.matcher import RollbacksAndCauses, RunMatcher
from infraledger.records.audit_log_events import OutsideCall
from infraledger.records.decisions import BreakGlassRequest, GateDecision, WaiverGrant
from infraledger.records.entries import Entry, of_kind
from infraledger.records.exports import ExportParameters
from infraledger.records.fields import Record
from infraledger.records.runs import Phase, Run, Status

# More than a manual session lasts, and than a drift check's start can differ from the time that it is indexed at.
_MARGIN = timedelta(days=3)


class ReportCompiler:
    def __init__(
        self, log: PinnedLog, database: sqlite3.Connection, progress: Progress, on_lookup: LookupListener | None
    ) -> None:
        self.rows = {name: SortedRows(database, name) for name in REPORTS}
        self._database, self._on_lookup = database, on_lookup
        self.counts, self.sample = CoverCounts(), Sampler(log.parameters)
        self.missing_runs = MissingRuns(log)
        self._log, self._parameters, self._scope = log, log.parameters, log.selector.scope
        self._now = log.envelope(log.checkpoint.size - 1).received_at
        self._cache, self._rollbacks_and_causes = EntryCache(log), RollbacksAndCauses()
        self._administration, self._waivers = AdministrationReport(log.parameters), WaiverReport(log.parameters)
        self._break_glass_runs: defaultdict[str, list[BreakGlassRun]] = defaultdict(list)
        self._break_glass_requests: list[BreakGlassState] = []
        self._days: set[str] = set()  # of outside calls
        self._drift_starts: dict[Target, datetime] = {}
        self._checked: set[Target] = set()
        self._progress, self._steps = progress, count()
        self._all_steps = (3 if log.selector.needs_all_entries else 2) * sum(log.is_needed)

    def compile(self) -> None:
        needed = self._log.needed
        shared, candidates = self._index_entries(needed.shared, None)
        if self._log.selector.needs_all_entries:
            stacks = (self._with_progress(indexes) for indexes in (needed.shared, *needed.by_stack.values()))
            self._rollbacks_and_causes = find_rollbacks_and_causes(self._database, self._cache, stacks, shared)
        self._add_entries(shared, candidates)
        targets: defaultdict[str, list[Target]] = defaultdict(list)
        for target in needed.last_runs:
            targets[normalize_target(target).stack].append(target)
        for stack, indexes in needed.by_stack.items():
            store, candidates = self._index_entries(indexes, shared)
            self._add_entries(store, candidates)
            self._add_unchecked_targets(store, targets[stack])
            self.missing_runs.finish_stack(store, targets[stack])
            self._add_waivers(self._waivers.pop_recorded_rows())
        self._add_manual_sessions(shared)
        self._finish()

    def _index_entries(
        self, indexes: Sequence[int], shared: ScratchEntryStore | None
    ) -> tuple[ScratchEntryStore, Sequence[int]]:
        """Returns a store of these entries, and the indexes of those that may produce rows."""
        candidates = array("I")

        def note(entry: Entry[Record]) -> None:
            if not isinstance(entry.record, Run) or self._may_give_rows(entry.record, entry.received_at):
                candidates.append(entry.index)
            else:
                next(self._steps)

        store = ScratchEntryStore(self._database, self._cache, self._with_progress(indexes), note, shared)
        store.on_lookup = self._on_lookup
        return store, candidates

    def _may_give_rows(self, record: Run, received_at: datetime) -> bool:
        """A drift episode may begin before the period. Any other run received before the period began before it."""
        drifted = record.phase is Phase.DRIFT and record.plan is not None and not record.plan.has_no_differences
        return (drifted or received_at >= (self._parameters.since or MIN_TIME)) and self._scope.includes(record)

    def _add_entries(self, store: EntryStore, indexes: Sequence[int]) -> None:
        for entry in self._cache.read_all(self._with_progress(indexes)):
            if isinstance(entry.record, Run):
                run = load_run(store, entry.subject)
                assert run  # this is one of its entries
                if not any(
                    other.index < entry.index and _sorted_contains(indexes, other.index) for other in run.entries
                ):
                    self._visit_run(store, run)
            else:
                self._visit_other_entry(store, entry)

    def _visit_run(self, store: EntryStore, run: MergedRun) -> None:
        if self._is_outside_any_episode(store, run):
            return
        if not run.is_imported and (episode := episode_begun_by(store, run)):
            self._add_outside(outside_changes.drift_rows(store, episode, self._parameters))
        elif later := finding_reopened_by(store, run):
            self._add_outside(outside_changes.reopened_drift_rows(store, later, self._parameters))
        if not self._parameters.period_contains(run.began_at):
            return
        judged = JudgedRun(store, assess(store, run))
        if run.succeeded_as(Phase.DRIFT) and not run.is_imported:
            self._checked.add(Target(run.record.stack, run.record.environment))
        self._add_outside(outside_changes.state_gap_rows(judged))
        self._waivers.add_run(judged)
        self.missing_runs.add_run(judged.case)
        if requested := judged.case.requested_break_glass:
            self._break_glass_runs[requested.id].append(summarize_run(judged))
        elif declared := judged.case.declared_break_glass:
            self._add(
                "emergencies",
                (run.began_at, run.id),
                [break_glass_report_row(declared, [summarize_run(judged)], self._now)],
            )
        if RunMatcher(judged.assessment, judged.row, judged.notes, self._rollbacks_and_causes).matches(
            self._scope.other_terms
        ):
            self._add_run_rows(judged)

    def _is_outside_any_episode(self, store: EntryStore, run: MergedRun) -> bool:
        """Whether it is after the period, or before both the period and any drift that reaches into it."""
        since, until = self._parameters.since, self._parameters.until
        if not since or since - run.began_at <= _MARGIN:
            return until is not None and run.began_at >= until
        if run.record.phase is not Phase.DRIFT:
            return True
        if (target := Target.of(run.record)) not in self._drift_starts:
            last = latest_check(store, target, since - _MARGIN)
            if last and drift_differences(store, last):
                last = first_check_of_episode(store, last)
            self._drift_starts[target] = last.began_at if last else MIN_TIME
        return run.began_at < self._drift_starts[target]

    def _add_run_rows(self, judged: JudgedRun) -> None:
        place = (judged.run.began_at, judged.run.entries[0].index)
        self._add("runs", place, [judged.row])
        if judged.assessment.is_change:
            row = population_row(judged)
            self._add("population", place, [row])
            self._add("approvals", place, approval_rows(judged))
            self._add("violations", place, violation_rows(judged))
            if row.status == Status.BLOCKED:
                self.counts.blocked += 1
            else:
                self.counts.add_change(judged, row, self._parameters)
                self.sample.consider(judged, row)

    def _visit_other_entry(self, store: EntryStore, entry: Entry[Record]) -> None:
        self._add("administration", (entry.index,), self._administration.rows_of(entry))
        self.missing_runs.add_entry(entry)
        if not self._scope.may_overlap(entry.envelope.stack, entry.envelope.environment):
            return
        if any(self._is_near_period(call_time(call)) for call in of_kind(OutsideCall, [entry])):
            self._days.add(entry.subject)
        for grant in of_kind(WaiverGrant, [entry]):
            self._waivers.add_grant(store, grant)
        if isinstance(entry.record, BreakGlassRequest) and (break_glass := load_break_glass(store, entry.subject)):
            self._break_glass_requests.append(break_glass)
        if self._parameters.period_contains(entry.envelope.occurred_at):
            self.counts.gates_without_apply += sum(
                _lacks_apply_record(store, gate) for gate in of_kind(GateDecision, [entry])
            )

    def _is_near_period(self, time: datetime) -> bool:
        since, until = self._parameters.since, self._parameters.until
        return (not since or since - time <= _MARGIN) and (not until or time - until <= _MARGIN)

    def _add_manual_sessions(self, shared: ScratchEntryStore) -> None:
        """Break-glass requests for a single stack are not shared entries, so they are indexed again here."""
        store = ScratchEntryStore(
            self._database,
            self._cache,
            [break_glass.entry.index for break_glass in self._break_glass_requests],
            lambda _: None,
            shared,
        )
        store.on_lookup = self._on_lookup
        for day in sorted(self._days):
            self._cache.evict_if_full()
            self._add_outside(outside_changes.manual_session_rows(store, day, self._parameters, self._scope))

    def _add_unchecked_targets(self, store: EntryStore, targets: Iterable[Target]) -> None:
        for target in targets:
            retired = find_retirement(store, target, self._parameters.since or MIN_TIME)
            if not retired or retired.received_at < self._log.needed.last_runs[target]:
                self.counts.targets += 1
                self._add_outside([] if target in self._checked else [outside_changes.no_drift_check_row(target)])

    def _finish(self) -> None:
        self._add_waivers(self._waivers.granted_rows())
        for standing in self._administration.rows_at_period_start():
            self._add("administration", (standing.index,), [standing])
        for break_glass in self._break_glass_requests:
            ended_at = break_glass.period[1] if break_glass.period else break_glass.requested_at
            if break_glass.id in self._break_glass_runs or self._parameters.period_overlaps(
                break_glass.requested_at, ended_at
            ):
                row = break_glass_report_row(break_glass, self._break_glass_runs[break_glass.id], self._now)
                self._add("emergencies", (break_glass.requested_at, break_glass.id), [row])
        for rank, cells in self.sample.rows():
            self.rows["sample"].add((rank,), cells)

    def _add_waivers(self, rows: Iterable[WaiverReportRow]) -> None:
        for row in rows:
            self._add("waivers", (row.granted_at, row.id), [row])

    def _add_outside(self, rows: Iterable[outside_changes.OutsideReportRow]) -> None:
        for row in rows:
            self.counts.outside_rows[row.kind] += 1
            self._add("outside-and-drift", (row.seen_at or MAX_TIME, row.stack, row.environment, row.id), [row])

    def _add(self, report: str, key: SortKey, rows: Iterable[object]) -> None:
        for row in rows:
            self.rows[report].add(key, cells_of(row))

    def _with_progress(self, indexes: Iterable[int]) -> Iterator[int]:
        for at, index in enumerate(indexes):
            step = next(self._steps)
            if at % PROGRESS_EVERY == 0:
                self._progress(min(1.0, step / self._all_steps))
            yield index


def _sorted_contains(ordered: Sequence[int], index: int) -> bool:
    at = bisect_left(ordered, index)
    return index in ordered[at : at + 1]


def _lacks_apply_record(store: EntryStore, gate: Entry[GateDecision]) -> bool:
    """Whether the gate allowed an apply that was never recorded."""
    run = gate.record.run
    keys = [subject_key(gate.subject), *([plan_applies_key(run, run.plan_hash)] if run.plan_hash else [])]
    return gate.record.allowed and not of_kind(Run, store.find(*keys))


@dataclass(frozen=True)
class Audit:
    parameters: ExportParameters
    checkpoint: str  # the signed note
    tables: Mapping[str, Table]  # by name, in the order of REPORTS
    cover: AuditSheet
    evidence: Sequence[AuditSheet]  # one for each sampled change, in the order of the `sample` report
    log: PinnedLog
    counts: CoverCounts


@contextmanager
def derive_audit(
    entries: Iterable[EntryBytes],
    parameters: ExportParameters,
    checkpoint: str,
    progress: Progress = lambda _: None,
    scratch: Path | None = None,
    stored: StoredLog | None = None,
) -> Iterator[Audit]:
    """`entries` are all that are under the checkpoint, in order, and are read once.

    With `stored` they need no bodies, and only those near the period are read. The rows are the same either way: the
    reports are compiled again, in a wider window, until no look-up would have found an entry outside it.

    Rows are stored in temporary files in `scratch` until the context exits. Raises `VerificationError`, naming the
    entry, if the log is damaged or a needed body is missing and not redacted (`MissingBodyError`).
    """
    with TemporaryFile(dir=scratch) as file:
        log = PinnedLog(ScratchFile(file), parameters, checkpoint, windowed=stored is not None)
        log.read(entries, scale_progress(progress, 0, 0.15))
        for attempt in count(1):
            if stored:
                log.fetch_bodies(stored.bodies, scale_progress(progress, 0.15, 0.2))
            check = WindowCheck(log, stored) if stored and log.omitted else None
            with scratch_database(scratch) as database:
                audit = compile_audit(log, database, scale_progress(progress, 0.2, 1), check.add if check else None)
                if not (check and check.extend_window(attempt)):
                    yield audit
                    return


def compile_audit(
    log: PinnedLog, database: sqlite3.Connection, progress: Progress, on_lookup: LookupListener | None = None
) -> Audit:
    for missing in log.missing_bodies():
        raise missing
    compiler = ReportCompiler(log, database, scale_progress(progress, 0, 0.95), on_lookup)
    compiler.compile()
    tables = {name: Table(REPORTS[name], rows.count, rows) for name, rows in compiler.rows.items()}
    cover = cover_sheet(log, tables, compiler.counts, compiler.missing_runs)
    return Audit(log.parameters, log.note, tables, cover, compiler.sample.sheets, log, compiler.counts)
