"""The outside-and-drift report: state gaps, manual sessions, drift, and targets with no drift check."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime

from infraledger.audit.reports.changes import JudgedRun, resolution_of
from infraledger.audit.scope import ExportScope
from infraledger.controls.outside_changes import describe_session
from infraledger.engine.drift.checks import end_of_streak
from infraledger.engine.drift.differences import DriftDifference, differences_in
from infraledger.engine.drift.findings import (
    DriftEpisode,
    DriftFinding,
    EpisodeFindings,
    drift_differences,
    drifted_changes,
)
from infraledger.engine.entry_store import EntryStore
from infraledger.engine.index_keys import Target
from infraledger.engine.merged_runs import MergedRun
from infraledger.engine.message_formatting import format_utc, join_names
from infraledger.engine.outside.sessions import UNMAPPED, ManualSession, call_time, find_sessions
from infraledger.records.exports import ExportParameters
from infraledger.records.field_types import StrEnum
from infraledger.records.ids import finding_id
from infraledger.records.verdicts import Control


class OutsideRowKind(StrEnum):
    STATE_GAP = "state-gap"
    OUTSIDE_CHANGE = "outside-change"
    DRIFT = "drift"
    NO_DRIFT_CHECK = "no-drift-check"


@dataclass(frozen=True)
class OutsideReportRow:
    id: str  # the finding's
    kind: str
    seen_at: datetime | None
    stack: str
    environment: str
    detail: str
    actor: str = ""
    resources: list[str] | None = None
    run: str = ""
    state: str = "open"
    ended_at: datetime | None = None
    resolved_at: datetime | None = None
    resolved_by: str = ""
    resolved_as: str = ""
    resolution: str = ""


def manual_session_rows(
    store: EntryStore, day: str, parameters: ExportParameters, scope: ExportScope
) -> Iterator[OutsideReportRow]:
    """Audit logs name no stack, so a session is in scope if its environment is."""
    for session in find_sessions(store, day):
        in_scope = session.environment == UNMAPPED or scope.may_overlap(None, session.environment)
        if in_scope and any(parameters.period_contains(call_time(call)) for call in session.calls):
            yield with_resolution(store, _manual_session_row(session))


def _manual_session_row(session: ManualSession) -> OutsideReportRow:
    cover = f" It is covered by the break-glass {session.break_glass}." if session.break_glass else ""
    detail, descriptions = (
        describe_session(session) + cover,
        list(dict.fromkeys(call.record.description for call in session.calls)),
    )
    row = OutsideReportRow(
        session.id, str(OutsideRowKind.OUTSIDE_CHANGE), session.began_at, "", session.environment, detail
    )
    return replace(
        row, actor=session.person, resources=descriptions, state="excepted" if session.break_glass else "open"
    )


def state_gap_rows(judged: JudgedRun) -> Iterator[OutsideReportRow]:
    run = judged.run
    for seen_at, finding in judged.assessment.target_findings:
        if finding.control is Control.STATE_GAP:
            where = (run.record.stack, run.record.environment)
            row = OutsideReportRow(
                finding_id(run.id, finding), str(OutsideRowKind.STATE_GAP), seen_at, *where, finding.fact
            )
            yield with_resolution(judged.store, replace(row, run=run.id))


def drift_rows(store: EntryStore, episode: DriftEpisode, parameters: ExportParameters) -> Iterator[OutsideReportRow]:
    """An episode that ended after the period is shown as open, because a bundle leaves out the later checks."""
    first, ended_at = episode.first, episode.ended_at
    if not parameters.period_overlaps(first.began_at, ended_at):
        return
    ended_at = ended_at if ended_at and parameters.period_contains(ended_at) else None
    sentences = [f"First seen at {format_utc(first.began_at)}, and last at {format_utc(episode.last.began_at)}."]
    if episode.recurring:
        sentences.append(f"This is recurring: {join_names(episode.recurring)} drifted before.")
    if ended_at:
        sentences.append("A clean check ended it." if episode.ended_by else "The stack was retired.")
    row = OutsideReportRow(
        DriftFinding(first, first, ()).id,
        str(OutsideRowKind.DRIFT),
        first.began_at,
        *episode.target,
        " ".join(sentences),
    )
    resolved = EpisodeFindings(store, first, episode.ended_by).first_resolved
    resources = (
        [*(drifted_changes(store, first) or ()), *(drifted_changes(store, resolved) or ())]
        if resolved
        else episode.resources
    )
    addresses = list(dict.fromkeys(change.address for change in resources))
    row = replace(row, resources=addresses, run=first.id, ended_at=ended_at)
    yield with_resolution(store, replace(row, state="ended" if ended_at else "open"))


def reopened_drift_rows(
    store: EntryStore, raised: DriftFinding, parameters: ExportParameters
) -> Iterator[OutsideReportRow]:
    """For a finding that opened after an earlier one in its episode was resolved. It ends when its own drift does."""
    first, own = raised.opened_by, set(differences_in(raised.changes))

    def still_found(check: MergedRun) -> list[DriftDifference]:
        return [difference for difference in drift_differences(store, check) if difference in own or not own]

    last, after = end_of_streak(store, first, still_found, forward=True)
    if parameters.period_overlaps(first.began_at, after.began_at if after else None):
        ended_at = after.began_at if after and parameters.period_contains(after.began_at) else None
        seen = f"First seen at {format_utc(first.began_at)}, and last at {format_utc(last.began_at)}"
        detail = f"{seen}, beside drift that was resolved."
        row = OutsideReportRow(raised.id, str(OutsideRowKind.DRIFT), first.began_at, *Target.of(first.record), detail)
        row = replace(row, resources=[change.address for change in raised.changes], run=first.id, ended_at=ended_at)
        yield with_resolution(store, replace(row, state="ended" if ended_at else "open"))


def no_drift_check_row(target: Target) -> OutsideReportRow:
    detail = "No drift check succeeded in the period, so a change made outside the pipeline could have gone unseen."
    return OutsideReportRow("", str(OutsideRowKind.NO_DRIFT_CHECK), None, *target, detail, state="unknown")


def with_resolution(store: EntryStore, row: OutsideReportRow) -> OutsideReportRow:
    entry = resolution_of(store, row.id)
    if entry is None:
        return row
    row = replace(row, resolved_at=entry.received_at, resolved_by=entry.context.name, resolution=entry.record.reason)
    return replace(row, resolved_as=str(entry.record.how or ""), state=row.state if row.ended_at else "resolved")
