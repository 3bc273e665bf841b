"""The reports with rows for each change: the population, its approvals and its violations."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property

from infraledger.controls.assessment import Assessment
from infraledger.controls.policies import used_waivers
from infraledger.engine.approval_tallies import ApprovalTally, EvaluatedDecision
from infraledger.engine.cases import RunCase
from infraledger.engine.entry_store import EntryStore
from infraledger.engine.index_keys import subject_key
from infraledger.engine.merged_runs import MergedRun
from infraledger.records.decisions import PostedApproval, Resolution
from infraledger.records.entries import Entry, of_kind
from infraledger.records.field_types import StrEnum
from infraledger.records.fields import Record
from infraledger.records.ids import finding_id
from infraledger.records.run_review import Decision
from infraledger.reports.history import HistoryRow, history_row
from infraledger.reports.notes import Notes, notes_of


class Separation(StrEnum):
    """Whether somebody other than its authors approved a change. Worst first."""

    UNKNOWN = "unknown"  # no author is recorded, or it was imported
    SELF_APPROVED = "self-approved"
    NOT_APPROVED = "no approval that counts"
    SEPARATED = "separated"


@dataclass(frozen=True)
class JudgedRun:
    store: EntryStore
    assessment: Assessment

    @property
    def run(self) -> MergedRun:
        return self.assessment.run

    @property
    def case(self) -> RunCase:
        return self.assessment.case

    @cached_property
    def notes(self) -> Notes:
        return notes_of(self.store, self.run.id)

    @cached_property
    def row(self) -> HistoryRow:
        return history_row(self.assessment, self.notes)

    @cached_property
    def tallies(self) -> Sequence[ApprovalTally]:
        """An imported apply is never judged. Its decisions are listed all the same, and none counts."""
        if not self.run.is_imported:
            return self.case.tallies
        decisions = (
            EvaluatedDecision(
                review, "it was imported, and so is not judged", is_current=False, is_late=review.at > self.run.began_by
            )
            for review in self.case.decisions
        )
        return [ApprovalTally(None, tuple(self.case.evidence.authors), tuple(decisions))]

    @property
    def separation(self) -> Separation:
        required = [tally for tally in self.tallies if not tally.exempt] or self.tallies
        return min((_separation_of_duties(self.case, tally) for tally in required), key=list(Separation).index)

    @cached_property
    def entries(self) -> list[Entry[Record]]:
        """Those that hold its evidence, in the log's order."""
        case, evidence = self.case, self.case.evidence
        found: list[Entry[Record] | None] = [self.run.gate, *evidence.attachments, *evidence.forge.entries]
        found += self.notes
        found += (entry for run in (self.run, *evidence.plan_runs) for entry in run.entries)
        found += (review.entry for review in case.decisions)
        found += (waiver.entry for waiver in case.waivers)
        found += (result.origin.entry for result in evidence.policy_results)
        found += (
            entry
            for break_glass in (case.declared_break_glass, case.requested_break_glass)
            if break_glass
            for entry in (break_glass.entry, *break_glass.steps)
        )
        return sorted({entry.index: entry for entry in found if entry}.values(), key=lambda entry: entry.index)

    @property
    def redacted_by(self) -> list[int]:
        return sorted({entry.redacted_by for entry in self.entries if entry.redacted_by is not None})


@dataclass(frozen=True)
class PopulationRow:
    id: str
    began_at: datetime
    received_at: datetime
    finished_at: datetime | None
    stack: str
    environment: str
    status: str
    verdict: str
    findings: list[str]
    intent: str
    ticket: str
    authors: list[str]
    approvers: list[str]  # those who count
    actor: str
    separation: str
    gate: str
    waivers: list[str]
    break_glass: str
    add: int | None
    change: int | None
    destroy: int | None
    repository: str
    commit: str
    pull_requests: list[int]
    plan_hash: str
    late: str
    redacted: str
    sender: str
    source: str
    index: int
    phase: str


@dataclass(frozen=True)
class ApprovalRow:
    id: str
    began_at: datetime
    stack: str
    environment: str
    status: str
    pull_request: int | None
    separation: str
    approvals_needed: int
    approvals_counted: int
    authors: list[str]
    author_people: list[str]
    actor: str
    actor_person: str
    approver: str = ""
    approver_person: str = ""
    approver_is: list[str] | None = None
    decision: str = ""
    decided_at: datetime | None = None
    received_at: datetime | None = None
    timing: str = ""
    counted: str = ""
    why_not: str = ""
    made_in: str = ""
    reviewed_commit: str = ""
    reviewed_plan_hash: str = ""
    comment: str = ""
    source: str = ""
    index: int | None = None
    declared_not_to_be: list[str] | None = None  # authors who match no account
    plan_made_afterwards: str = ""  # a code review came before its plan


@dataclass(frozen=True)
class ViolationRow:
    id: str
    began_at: datetime
    stack: str
    environment: str
    status: str
    verdict: str
    actor: str
    control: str
    message: str
    state: str
    resolved_at: datetime | None
    resolved_by: str
    resolution: str
    finding: str


def population_row(change: JudgedRun) -> PopulationRow:
    case, gate = change.case, change.run.gate
    break_glass = case.requested_break_glass or case.declared_break_glass
    own = {
        "authors": case.evidence.authors,
        "approvers": list(dict.fromkeys(review.approver for tally in case.tallies for review in tally.counted)),
        "actor": case.evidence.merged_record.actor or "",
        "repository": case.evidence.merged_record.repository or "",
        "commit": case.evidence.merged_record.commit or "",
        "separation": str(change.separation),
        "gate": "not asked" if gate is None else "allowed" if gate.record.allowed else "refused",
        "waivers": [waiver.id for waiver in used_waivers(case)],
        "break_glass": break_glass.id if break_glass else "",
        "late": yes_or_no(change.run.is_late),
        "redacted": yes_or_no(change.redacted_by),
    }
    values = {**vars(change.row), **own}
    return PopulationRow(**{name: values[name] for name in PopulationRow.__dataclass_fields__})


def approval_rows(change: JudgedRun) -> Iterator[ApprovalRow]:
    """A change on which nobody decided has a row too."""
    case, row, actor = change.case, change.row, change.case.evidence.merged_record.actor or ""
    for tally in change.tallies:
        bare = ApprovalRow(
            *(row.id, row.began_at, row.stack, row.environment, row.status),
            pull_request=tally.pull_request.number if tally.pull_request else None,
            separation=str(_separation_of_duties(case, tally)),
            approvals_needed=0 if tally.exempt else case.required_approvals,
            approvals_counted=len(tally.counted),
            authors=list(tally.authors),
            author_people=list(dict.fromkeys(map(case.rules.canonical_name, tally.authors))),
            actor=actor,
            actor_person=case.rules.canonical_name(actor),
        )
        yield from [_with_decision(bare, case, weighed) for weighed in tally.decisions] or [bare]


def violation_rows(change: JudgedRun) -> Iterator[ViolationRow]:
    row = change.row
    for finding in change.assessment.findings:
        identity = finding_id(row.id, finding)
        resolution = resolution_of(change.store, identity)
        yield ViolationRow(
            *(row.id, row.began_at, row.stack, row.environment, row.status, row.verdict),
            actor=change.case.evidence.merged_record.actor or "",
            control=str(finding.control),
            message=finding.fact,
            state="excepted" if finding.excepted else "resolved" if resolution else "open",
            resolved_at=resolution.received_at if resolution else None,
            resolved_by=resolution.context.name if resolution else "",
            resolution=resolution.record.reason if resolution else "",
            finding=identity,
        )


def resolution_of(store: EntryStore, finding: str) -> Entry[Resolution] | None:
    return next(iter(of_kind(Resolution, store.find(subject_key(finding)))), None)


def yes_or_no(condition: object) -> str:
    return "yes" if condition else "no"


def _separation_of_duties(case: RunCase, tally: ApprovalTally) -> Separation:
    if not tally.authors or case.evidence.run.is_imported:
        return Separation.UNKNOWN
    if tally.counted:
        return Separation.SEPARATED
    approvers = (weighed.review.approver for weighed in tally.decisions if weighed.review.decision is Decision.APPROVED)
    by_author = any(case.rules.may_be_one_of(name, tally.authors) for name in approvers)
    return Separation.SELF_APPROVED if by_author else Separation.NOT_APPROVED


def _with_decision(row: ApprovalRow, case: RunCase, weighed: EvaluatedDecision) -> ApprovalRow:
    decided, rules, name = weighed.review, case.rules, weighed.review.approver
    roles = {
        "author": rules.may_be_one_of(name, row.authors),
        "actor": rules.may_be_one_of(name, [row.actor]),
        "bot": rules.is_bot(name) or decided.by_forge_bot,
    }
    return replace(
        row,
        approver=name,
        approver_person=rules.canonical_name(name),
        approver_is=[role for role, condition in roles.items() if condition],
        decision=str(decided.decision),
        decided_at=decided.at if decided.untimed is None else None,
        received_at=decided.entry.received_at,
        timing="late" if weighed.is_late else "prior" if decided.untimed is None else "untimed",
        counted=yes_or_no(weighed.why_not is None),
        why_not=weighed.why_not or "",
        made_in=str(decided.basis),
        plan_made_afterwards=yes_or_no(decided.plan_came_later) if decided.reviewed else "",
        reviewed_commit=decided.commit or "",
        reviewed_plan_hash=(decided.reviewed and decided.reviewed.plan.hash) or "",
        comment=decided.comment or "",
        source=str(decided.source),
        index=decided.entry.index,
        declared_not_to_be=list(posted.not_me) if isinstance(posted := decided.entry.record, PostedApproval) else None,
    )
