"""For the cover: expected targets that did not report, and merged changes that were not applied."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import NamedTuple

from infraledger.audit.log import PinnedLog
from infraledger.audit.tables import ReportRow, Section
from infraledger.engine.cases import RunCase
from infraledger.engine.entry_store import MAX_TIME, MIN_TIME, EntryStore, MemoryEntryStore, Window
from infraledger.engine.expected_targets import GRACE_PERIOD
from infraledger.engine.index_keys import RunTimeline, Target, commit_key, timeline_key
from infraledger.engine.message_formatting import format_utc, short_commit
from infraledger.engine.stacks import find_retirement
from infraledger.records.decisions import StackChange
from infraledger.records.entries import Entry, of_kind
from infraledger.records.expected_targets import ExpectedTargets
from infraledger.records.fields import Record
from infraledger.records.forges import ForgePullRequest
from infraledger.records.runs import Phase
from infraledger.reports.rollout_runs import PullRequestStatus, RolloutRun, pull_request_status, rollout_runs_of
from infraledger.reports.rollout_states import TargetHistory, TargetState, group_rollouts, unapplied_changes

_MAX_LISTED = 200
_OUTCOMES = {TargetState.FAILED: "Failed", TargetState.BLOCKED: "Blocked"}


class _ExpectedRun(NamedTuple):
    at: datetime
    commit: str


class MissingRuns:
    """Takes the shared entries first. Then, a stack at a time, its runs and a call of `finish_stack`."""

    def __init__(self, log: PinnedLog) -> None:
        self._log, self._since = log, log.parameters.since or MIN_TIME
        last = log.envelope(log.checkpoint.size - 1).received_at
        self._until = log.parameters.until
        self._overdue_before = min(self._until or last, last) - GRACE_PERIOD
        self._lists: dict[str, Entry[ExpectedTargets]] = {}  # the default branches' latest, by subject
        self._expected_runs: dict[Target, _ExpectedRun] = {}
        self._retired: dict[Target, str | None] = {}
        self._stack_changes = MemoryEntryStore()
        self._statuses: dict[str, PullRequestStatus] = {}  # of merged pull requests
        self._stack_runs: list[RolloutRun] = []
        # Runs are dropped with their stack, but for those of changes that it may lack, and one for each head commit
        # of a rollout, which shows other stacks that it was pushed to or merged.
        self._kept: dict[tuple[str, str], RolloutRun] = {}
        self._open: set[tuple[str, Target]] = set()
        self._heads: dict[tuple[str, str, bool], RolloutRun] = {}

    def add_entry(self, entry: Entry[Record]) -> None:
        for reported in of_kind(ForgePullRequest, [entry]):
            if (status := pull_request_status(reported)).merged_at and status.merged_at >= self._since:
                self._statuses.setdefault(status.rollout, status)
        self._stack_changes.add(of_kind(StackChange, [entry]))
        for listed in of_kind(ExpectedTargets, [entry]):
            if self._is_before_end(listed.received_at):
                self._add_list(listed)

    def add_run(self, case: RunCase) -> None:
        self._stack_runs += rollout_runs_of(case)

    def finish_stack(self, store: EntryStore, targets: Iterable[Target]) -> None:
        """`targets` are those of the stack that have a run."""
        for target in targets:
            self._note_retirement(store, target)
            if (expected := self._expected_runs.get(target)) and self._has_reported(store, target, expected):
                del self._expected_runs[target]
        runs, self._stack_runs = self._stack_runs, []
        for rollout in group_rollouts(runs):
            for progress in rollout.targets(TargetHistory()):
                if progress.state is not TargetState.APPLIED:
                    self._open.add((rollout.id, progress.target))
                    self._kept.update(((run.rollout, run.id), run) for run in progress.runs)
        applied = sorted((run for run in runs if run.applied_code_at), key=lambda run: run.applied_code_at or MIN_TIME)
        for run in {Target.of(run): run for run in applied}.values():
            self._kept[run.rollout, run.id] = run
        for run in runs:
            self._heads.setdefault((run.rollout, run.head_commit, bool(run.merged_at)), run)

    def sections(self) -> Iterator[Section]:
        for target in self._expected - self._log.needed.last_runs.keys():
            self._note_retirement(self._stack_changes, target)
        if self._lists:
            silent = list(self._silent_rows())
            sentence = (
                f"Pipelines found {len(self._expected):,} targets in the code. Of these, {len(silent):,} recorded no "
                "run in the period, or none after their code changed. Their changes may have gone unrecorded."
            )
            yield _section("Expected targets that did not report", sentence, ("Stack", "Environment", "Why"), silent)
        if unapplied := list(self._unapplied_rows()):
            sentence = (
                "These were planned and merged in the period, and no recorded run had applied them by its end. "
                "There, the code and the infrastructure may differ."
            )
            header = ("Change", "Target", "Merged", "Last attempt")
            yield _section("Merged changes that were not applied", sentence, header, unapplied)

    def _add_list(self, entry: Entry[ExpectedTargets]) -> None:
        record, latest = entry.record, self._lists.get(entry.subject)
        if not record.commit:
            if latest is None or entry.envelope.occurred_at >= latest.envelope.occurred_at:
                self._lists[entry.subject] = entry
        elif record.pull_request is None and self._since <= entry.received_at <= self._overdue_before:
            expected = _ExpectedRun(entry.received_at, record.commit)
            self._expected_runs.update(dict.fromkeys(map(Target.of, record.targets), expected))

    def _note_retirement(self, store: EntryStore, target: Target) -> None:
        if find_retirement(store, target, self._until or MAX_TIME):
            self._retired[target] = None

    def _is_before_end(self, time: datetime) -> bool:
        return self._until is None or time < self._until

    @property
    def _expected(self) -> set[Target]:
        listed = {Target.of(target) for entry in self._lists.values() for target in entry.record.targets}
        return {
            target for target in listed if self._log.selector.scope.includes(target) and target not in self._retired
        }

    def _has_reported(self, store: EntryStore, target: Target, expected: _ExpectedRun) -> bool:
        of_commit = store.find(*(commit_key(phase, target, expected.commit) for phase in (Phase.PLAN, Phase.APPLY)))
        keys = (timeline_key(target, timeline) for timeline in (RunTimeline.PLANS, RunTimeline.WRITES))
        later = store.find(*keys, window=Window(since=expected.at, limit=1, keep_oldest=True))
        return any(self._is_before_end(entry.envelope.occurred_at) for entry in (*of_commit, *later))

    def _silent_rows(self) -> Iterator[ReportRow]:
        for target in sorted(self._expected):
            last_run, expected = self._log.needed.last_runs.get(target), self._expected_runs.get(target)
            if last_run is None:
                yield (*target, "It has never reported.")
            elif expected:
                yield (*target, f"No run after commit {short_commit(expected.commit)}, of {format_utc(expected.at)}.")
            elif last_run < self._since:
                yield (*target, f"Its last run was at {format_utc(last_run)}.")

    def _unapplied_rows(self) -> Iterator[ReportRow]:
        runs = list({**{(run.rollout, run.id): run for run in self._heads.values()}, **self._kept}.values())
        found = [
            progress
            for rollout, progress in unapplied_changes(runs, self._statuses.values(), self._retired)
            if (rollout.id, progress.target) in self._open
            and progress.unapplied_since
            # An earlier merge may have been applied before the period, by a run that is not among these.
            and self._log.parameters.period_contains(progress.unapplied_since)
        ]
        for progress in sorted(
            found, key=lambda progress: (progress.unapplied_since, progress.target, progress.run.rollout)
        ):
            run, target = progress.run, progress.target
            name = short_commit(run.head_commit) if run.number is None else f"#{run.number}"
            yield (
                " ".join(filter(None, [run.repository, name, run.title])),
                f"{target.stack} in {target.environment}",
                progress.unapplied_since,
                _OUTCOMES.get(progress.state, "Blocked" if run.was_allowed is False else "None"),
            )


def _section(title: str, sentence: str, header: tuple[str, ...], rows: list[ReportRow]) -> Section:
    more = [f"The first {_MAX_LISTED} of {len(rows):,} are listed."] if len(rows) > _MAX_LISTED else []
    return Section(title, [sentence, *more], header=header if rows else (), rows=rows[:_MAX_LISTED])
