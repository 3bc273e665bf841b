"""The plans that wait for approval, grouped so that one change to many stacks is one decision."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

from infraledger.controls.registry import Remedy, controls_with
from infraledger.engine.approval_tallies import ApprovalTally
from infraledger.engine.cases import RunCase
from infraledger.engine.index_keys import Target
from infraledger.engine.review_decisions import ReviewDecision
from infraledger.engine.rulebook import AccountLookup, build_rulebook, latest_rules
from infraledger.records.history import PullRequest
from infraledger.records.run_review import Decision
from infraledger.records.runs import Phase, Run
from ledger.accounts.permissions import Permission
from ledger.accounts.principals import Principal
from ledger.accounts.scope import readable
from ledger.gate.models import PendingPlan
from ledger.gate.plan_status import STALE_AFTER, PlanStatus, waiting_plans
from ledger.gate.queries import GatePreview, preview_gates
from ledger.projections.entry_store import DatabaseEntryStore

_NEEDS_ANOTHER_PERSON = controls_with(Remedy.ANOTHER_APPROVER)
_NEEDS_PLAN_REVIEW = controls_with(Remedy.PLAN_APPROVAL)
FIXED_BY_APPROVAL = _NEEDS_ANOTHER_PERSON | _NEEDS_PLAN_REVIEW


@dataclass(frozen=True)
class AwaitingGroup:
    """The plans of one pull request or, without one, of one commit."""

    newest: Run  # the record of its newest plan
    title: str | None
    plans: list[GatePreview]

    @property
    def repository(self) -> str | None:
        return self.newest.repository

    @property
    def pull_request(self) -> PullRequest | None:
        return next(iter(self.newest.pull_requests), None)

    @property
    def commit(self) -> str | None:
        return self.newest.commit


def waiting_state_operations(reader: Principal, now: datetime) -> list[PlanStatus]:
    """State operations that the gate was asked about, and that have not been run since."""
    recent = readable(PendingPlan.objects.filter(at__gte=now - STALE_AFTER, is_state_operation=True), reader)
    return [
        PlanStatus(str(row.plan), row.stack, row.environment, row.commit, row.repository, row.pull_request, row.at)
        for row in recent.order_by("plan", "-index").distinct("plan")
        if row.is_from_gate
    ]


def plans_open_to(reader: Principal, now: datetime) -> list[str]:
    """The waiting plans and state operations of the targets on which the reader is an approver. Newest first."""
    reader.require(Permission.READ)
    if not reader.may(Permission.APPROVE):
        return []
    waiting = [*waiting_plans(reader, now), *waiting_state_operations(reader, now)]
    waiting.sort(key=lambda status: status.at, reverse=True)
    store = DatabaseEntryStore()
    rules, accounts = latest_rules(store), AccountLookup(store)
    rulebooks = ((status, build_rulebook(rules, Target.of(status), accounts)) for status in waiting)
    return [
        status.plan
        for status, target_rules in rulebooks
        if target_rules.names_environment and target_rules.may_approve(reader.name)
    ]


def plans_awaiting(reader: Principal, now: datetime) -> list[AwaitingGroup]:
    """The plans that need an approval which the reader can give."""
    previews = preview_gates(plans_open_to(reader, now), now)
    return list(_group_by_change([preview for preview in previews if needs_approval_from(reader, preview)]))


def why_not_approve(person: Principal, case: RunCase) -> str | None:
    """Why no approval of the plan by this person can count, as a sentence; None when one can."""
    if not case.rules.may_approve(person.name):
        return "You are not an approver for this stack and environment."
    if not any(tally.authors for tally in case.tallies):
        return "No author is recorded for this change, so no approval can count."
    if not _approvable_by(person, case):
        return "You are an author of this change, so somebody else must approve it."
    return None


def unmatched_authors(person: Principal, case: RunCase) -> list[str]:
    """The authors who match no account, of the changes that this person could approve. They may be this person."""
    return case.rules.names_without_account(
        author for tally in _approvable_by(person, case) for author in tally.authors
    )


def has_approved(person: Principal, case: RunCase) -> bool:
    """Whether they approved this exact plan, for every pull request on which their approval can count."""
    tallies = _approvable_by(person, case)
    return bool(tallies) and all(
        any(map(_is_of_this_plan, _decisions_by(person, tally.counted, case))) for tally in tallies
    )


def rejection_by(person: Principal, case: RunCase) -> ReviewDecision | None:
    """Their current rejection, which may be of an earlier plan of the same code."""
    standing = [decision.review for tally in case.tallies for decision in tally.decisions if decision.is_current]
    return next(
        (decision for decision in _decisions_by(person, standing, case) if decision.decision is Decision.REJECTED), None
    )


def needs_approval_from(person: Principal, preview: GatePreview) -> bool:
    case = preview.assessment.case
    if preview.has_failed or why_not_approve(person, case) or has_approved(person, case):
        return False
    if rejection := rejection_by(person, case):  # only they can lift it, so a new plan awaits them again
        return not _is_of_this_plan(rejection)
    lacking = {
        str(tally.pull_request.number) if tally.pull_request else ""
        for tally in _approvable_by(person, case)
        if not _decisions_by(person, tally.counted, case)
    }
    return any(
        finding.control in _NEEDS_PLAN_REVIEW or (finding.control in _NEEDS_ANOTHER_PERSON and finding.about in lacking)
        for finding in preview.assessment.findings
        if not finding.excepted
    )


def _approvable_by(person: Principal, case: RunCase) -> list[ApprovalTally]:
    required = [tally for tally in case.tallies if not tally.exempt] or case.tallies
    return [tally for tally in required if tally.authors and not case.rules.may_be_one_of(person.name, tally.barred)]


def _decisions_by(person: Principal, decisions: list[ReviewDecision], case: RunCase) -> list[ReviewDecision]:
    return [decision for decision in decisions if case.rules.is_one_of(person.name, [decision.approver])]


def _is_of_this_plan(decided: ReviewDecision) -> bool:
    return decided.reviewed is not None and decided.reviewed.is_own


def change_key(preview: GatePreview) -> object:
    """Equal for the plans of one pull request or, without one, of one commit. Each state operation has its own."""
    record = preview.record
    numbers = frozenset(pull_request.number for pull_request in record.pull_requests)
    return record.repository, preview.id if record.phase is Phase.STATE else numbers or record.commit or preview.id


def _group_by_change(newest_first: list[GatePreview]) -> Iterator[AwaitingGroup]:
    groups: dict[object, list[GatePreview]] = {}
    for preview in newest_first:
        groups.setdefault(change_key(preview), []).append(preview)
    for plans in groups.values():
        newest = plans[0].record
        intents = [newest.intent, plans[0].plan_run.record.intent if plans[0].plan_run else None]
        title = next(filter(None, [*(pull_request.title for pull_request in newest.pull_requests), *intents]), None)
        in_order = sorted(plans, key=lambda plan: (plan.record.environment, plan.record.stack))
        yield AwaitingGroup(newest, title, in_order)
