"""Assesses a target, and makes the rows of its drift episodes and of the targets that are expected."""

from collections.abc import Iterable, Iterator, Sequence

from infraledger.controls.assessment import assess_target
from infraledger.engine.drift.findings import episode_begun_by
from infraledger.engine.entry_store import EntryStore
from infraledger.engine.expected_targets import latest_list
from infraledger.engine.index_keys import MAX_INDEXED_DIFFERENCES, IndexKey, RunTimeline, Target, timeline_key
from infraledger.engine.merged_runs import MergedRun
from infraledger.records.entries import Entry, of_kind
from infraledger.records.expected_targets import ExpectedTargets
from infraledger.records.fields import Record
from infraledger.records.ids import target_id
from infraledger.records.rules import Rules
from infraledger.records.runs import Run
from ledger.db.bulk import TableRow, storable_row
from ledger.findings.projection import finding_rows
from ledger.projections.dependencies import TrackingEntryStore
from ledger.projections.entry_store import DatabaseEntryStore
from ledger.projections.registry import Projection, SubjectType
from ledger.stacks.models import DriftEpisodeRow, ExpectedRunRow, ExpectedTargetRow, TargetRow

_NAMED_RESOURCES = 3


class TargetSubject(SubjectType):
    code = 2
    record_types = (Run,)

    def subject_id(self, entry: Entry[Run]) -> str | None:
        return None if entry.is_imported else target_id(entry.record.stack, entry.record.environment)

    def likely_keys(self, subject_id: str) -> Iterable[IndexKey]:
        return (timeline_key(subject_id, timeline) for timeline in RunTimeline)

    def rows(self, store: TrackingEntryStore, subject_id: str) -> Iterator[TableRow]:
        assessed = assess_target(store, subject_id)
        assert assessed  # a target is assessed only once it has a run
        check, retirement = assessed.last_check, assessed.retirement
        yield storable_row(
            TargetRow,
            owner=assessed.id,
            stack=assessed.target.stack,
            environment=assessed.target.environment,
            first_seen_at=assessed.first_seen_at,
            last_check=check and check.id,
            last_check_at=check and check.ended_at,
            awaits_apply=assessed.awaits_apply,
            retired_at=retirement and retirement.received_at,
            retired_by=retirement.context.name if retirement else "",
            retired_because=retirement.record.reason if retirement else "",
            renamed_to=(retirement and retirement.record.to) or "",
        )
        yield from finding_rows(assessed.id, assessed.target, assessed.findings, check.id if check else None)

    def left_to_dependencies(self, store: DatabaseEntryStore, ids: Sequence[str], first_new: int) -> list[str]:
        """Most runs change nothing about their target, so only its first has it assessed directly."""
        keys = {target: timeline_key(target, RunTimeline.RUNS) for target in ids}
        store.prefetch(keys.values())
        return [target for target, key in keys.items() if store.has_entry(key, below=first_new)]

    def untracked_readers(self, store: DatabaseEntryStore, entries: Sequence[Entry[Record]]) -> Iterable[str]:
        return map(str, TargetRow.objects.values_list("owner", flat=True)) if of_kind(Rules, entries) else ()


def episode_rows(store: EntryStore, run: MergedRun) -> Iterator[TableRow]:
    """An episode is owned by the drift check that first saw it."""
    if not run.is_imported and (episode := episode_begun_by(store, run)):
        yield storable_row(
            DriftEpisodeRow,
            owner=run.id,
            stack=episode.target.stack,
            environment=episode.target.environment,
            began_at=run.began_at,
            last_check=episode.last.id,
            last_seen_at=episode.last.began_at,
            ended_at=episode.ended_at,
            ended_by=episode.ended_by and episode.ended_by.id,
            resources=[change.address for change in episode.resources[:MAX_INDEXED_DIFFERENCES]],
            resource_count=len(episode.resources),
            last_resources=[change.address for change in episode.last_resources[:_NAMED_RESOURCES]],
            last_resource_count=len(episode.last_resources),
            recurs=bool(episode.recurring),
            finding=episode.finding,
        )


class DefaultBranchTargetsSubject(SubjectType):
    code = 9
    record_types = (ExpectedTargets,)

    def subject_id(self, entry: Entry[ExpectedTargets]) -> str | None:
        return None if entry.record.commit else entry.subject

    def rows(self, store: TrackingEntryStore, subject_id: str) -> Iterator[TableRow]:
        latest = latest_list(store, subject_id)
        assert latest  # it is assessed only once it has an entry
        for target, directory in {Target.of(target): target.directory for target in latest.record.targets}.items():
            columns = {"repository": latest.record.repository, "directory": directory or "", **target._asdict()}
            yield storable_row(ExpectedTargetRow, owner=subject_id, **columns)


def _expected_run_rows(entry: Entry[ExpectedTargets]) -> Iterator[TableRow]:
    record = entry.record
    if record.commit and record.pull_request is None:
        for target in set(map(Target.of, record.targets)):
            yield storable_row(
                ExpectedRunRow, index=entry.index, at=entry.received_at, commit=record.commit, **target._asdict()
            )


PROJECTION = Projection(
    tables=[ExpectedRunRow],
    owned_tables=[TargetRow, DriftEpisodeRow, ExpectedTargetRow],
    entry_rows={ExpectedTargets: _expected_run_rows},
    subject_types=[TargetSubject(), DefaultBranchTargetsSubject()],
)
