"""The sections that a run's page and an approval page share: changes, approvals, policy results and waivers."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Generic, TypeVar

from django.http import HttpRequest
from django.urls import reverse

from infraledger.controls.assessment import Assessment
from infraledger.controls.policies import used_waivers, waiver_for
from infraledger.engine.approval_tallies import ApprovalTally, EvaluatedDecision
from infraledger.engine.cases import RunCase
from infraledger.engine.evidence import Evidence, EvidenceOrigin, WithOrigin
from infraledger.engine.review_decisions import ReviewDecision
from infraledger.engine.waivers import EffectiveWaiver, exact_message_glob, has_shared_name
from infraledger.records.plans import Action, Change, ChangeOutcome, Plan, Result
from infraledger.records.run_review import Cost, Decision, PolicyOutcome, PolicyResult
from infraledger.records.runs import Run
from infraledger.reports.resource_changes import drift_of_run
from ledger.accounts.permissions import Permission
from ledger.db.columns import storable
from ledger.runs.filter_links import HistoryFilters
from ledger.runs.side_by_side import side_by_side
from ledger.values.diffs import RunDiffs
from ledger.values.forms import PurgeForm
from ledger.values.queries import values_of_run
from ledger.web.rendering import current_principal

T = TypeVar("T")

_WORST_FIRST = ("fail", "error", "evaluated nothing", "warn", "skip", "pass")


@dataclass(frozen=True)
class ChangeRow:
    address: str
    change: Change | None  # None for an outcome that the plan does not list
    outcomes: Sequence[ChangeOutcome] = ()  # several when a deposed object shares the address

    @property
    def not_compared(self) -> list[str]:
        """The attributes that neither of its digests covers."""
        if self.change is None:
            return []
        covered = set(self.change.sensitive if self.change.sensitive_digest else ())
        return [name for name in self.change.not_compared if name not in covered - set(self.change.configured_unknown)]

    @property
    def other_attributes(self) -> list[str]:
        """The attributes that change without forcing a replacement."""
        if self.change is None:
            return []
        forcing = set(self.change.forces_replacement)
        return [name for name in self.change.attributes or () if name not in forcing]

    @property
    def lacks_attributes(self) -> bool:
        """True if it should list attributes and does not. Only an update or a replacement is expected to."""
        if self.change is None:
            return True
        named = self.change.attributes is not None or self.change.forces_replacement or self.change.is_output
        return self.change.action in (Action.UPDATE, Action.REPLACE) and not named


def change_rows(plan: Plan | None, result: Result | None) -> list[ChangeRow]:
    outcomes = _outcomes(result)
    planned = (plan.changes if plan else None) or ()
    addresses = {change.address for change in planned}
    rows = [ChangeRow(change.address, change, outcomes.get(change.address, ())) for change in planned]
    rows += [ChangeRow(address, None, found) for address, found in outcomes.items() if address not in addresses]
    return sorted(rows, key=_most_dangerous_first)


def drift_rows(drift: Sequence[Change] | None) -> list[ChangeRow]:
    return sorted((ChangeRow(change.address, change) for change in drift or ()), key=_most_dangerous_first)


def filter_rows(text: str, rows: list[ChangeRow]) -> list[ChangeRow]:
    """The rows whose address contains the text, or whose action equals it."""
    wanted = text.strip().lower()
    return [row for row in rows if wanted in row.address.lower() or (row.change and row.change.action == wanted)]


def _outcomes(result: Result | None) -> dict[str, list[ChangeOutcome]]:
    outcomes: defaultdict[str, list[ChangeOutcome]] = defaultdict(list)
    for applied in (result.changes if result else None) or ():
        known = outcomes[applied.address]
        if applied.outcome and applied.outcome not in known:
            known.append(applied.outcome)
    return outcomes


def _most_dangerous_first(row: ChangeRow) -> tuple[bool, ...]:
    """Destroying, then failed, then other resources, then reads and outputs. Ties keep the plan's order."""
    change = row.change
    is_minor = change is not None and (change.is_output or change.action == Action.READ)
    return not (change and change.destroys), ChangeOutcome.FAILED not in row.outcomes, is_minor


@dataclass(frozen=True)
class DecisionRow:
    decided: ReviewDecision
    weighed: EvaluatedDecision | None = None  # only an apply's decisions are evaluated

    @property
    def counts(self) -> bool:
        return self.weighed is not None and self.weighed.why_not is None

    @property
    def blocks(self) -> bool:
        return self.weighed is not None and self.weighed.is_current and self.decided.decision is Decision.REJECTED

    @property
    def why_not(self) -> str | None:
        """Why it does not count. None for a current rejection or dismissal, which is not meant to count."""
        if self.weighed is None or (self.weighed.is_current and self.decided.decision is not Decision.APPROVED):
            return None
        return self.weighed.why_not


@dataclass(frozen=True)
class ReviewTable:
    name: str  # of its table, for paging
    rows: list[DecisionRow]
    tally: ApprovalTally | None = None
    needed: int = 0

    @property
    def approvers(self) -> list[str]:
        return [row.decided.approver for row in self.rows if row.counts]

    @property
    def rejecters(self) -> list[str]:
        return [row.decided.approver for row in self.rows if row.blocks]

    @property
    def is_of_other_plans(self) -> bool:
        """True if every approval that counts was for a different plan from the applied one."""
        plans = [row.decided.reviewed for row in self.rows if row.counts]
        return bool(plans) and all(plan and not plan.is_own for plan in plans)

    @property
    def is_short(self) -> bool:
        return len(self.approvers) < self.needed


def review_tables(case: RunCase) -> list[ReviewTable]:
    if not case.tallies:
        return [ReviewTable("decisions", [DecisionRow(decision) for decision in case.decisions])]
    needed = 0 if case.evidence.changes_nothing else case.required_approvals
    return [
        ReviewTable(
            f"decisions-{place}",
            [DecisionRow(evaluated.review, evaluated) for evaluated in tally.decisions],
            tally,
            0 if tally.exempt else needed,
        )
        for place, tally in enumerate(case.tallies, 1)
    ]


@dataclass(frozen=True)
class OriginRow(Generic[T]):
    fact: T
    origin: EvidenceOrigin
    origin_label: str
    note: str | None = None


@dataclass(frozen=True)
class PolicyResultRow(OriginRow[PolicyResult]):
    waiver: EffectiveWaiver | None = None  # the one that covers its failure
    waive_url: str | None = None


@dataclass(frozen=True)
class RunWaiver:
    known: EffectiveWaiver
    ends_at: datetime | None
    is_used: bool


def policy_result_rows(case: RunCase) -> list[PolicyResultRow]:
    """Failures first. Each row's `note` is the outcome to show."""
    rows = (_policy_row(result, case) for result in case.evidence.policy_results)
    return sorted(rows, key=lambda row: _WORST_FIRST.index(row.note))


def policy_totals(evidence: Evidence) -> list[tuple[str, int]]:
    totals: Counter[str] = Counter()
    for result in (sourced.value for sourced in evidence.policy_results):
        totals[_outcome(result)] += max(result.count, int(result.failed))
    return [(outcome, totals[outcome]) for outcome in _WORST_FIRST if outcome in totals]


def run_waivers(case: RunCase) -> list[RunWaiver]:
    used = {granted.id for granted in used_waivers(case)}
    return [RunWaiver(granted, granted.ends_at, granted.id in used) for granted in case.waivers]


def cost_estimate(evidence: Evidence) -> OriginRow[Cost] | None:
    """Its `note` is the change in monthly cost."""
    if evidence.cost is None:
        return None
    estimate, origin = evidence.cost.value, evidence.cost.origin
    rise = estimate.monthly_rise
    return OriginRow(estimate, origin, _describe_origin(origin, evidence), None if rise is None else f"{rise:+,f}")


def _policy_row(sourced: WithOrigin[PolicyResult], case: RunCase) -> PolicyResultRow:
    result, origin = sourced.value, sourced.origin
    waiver = waiver_for(result, case) if result.failed else None
    covering = waiver if waiver and not waiver.void else None
    origin_label, waive_url = _describe_origin(origin, case.evidence), _waive_url(result, case.evidence.merged_record)
    return PolicyResultRow(result, origin, origin_label, _outcome(result), covering, waive_url)


def _waive_url(result: PolicyResult, run: Run) -> str | None:
    if not result.failed or not result.policy:
        return None
    asked = {"policy": result.policy, "environment": run.environment, "stack": run.stack, "resource": result.resource}
    asked["message"] = exact_message_glob(result) if has_shared_name(result) else None
    return reverse("new-waiver", query={name: storable(value) for name, value in asked.items() if value})


def _describe_origin(origin: EvidenceOrigin, evidence: Evidence) -> str:
    if origin.run_id == evidence.run.id:
        return "this run"
    if origin.run_id is None:
        is_own = any(entry.index == origin.entry.index for entry in evidence.attachments)
        return "an attachment" if is_own else "an earlier plan's attachment"
    return "its plan" if any(run.id == origin.run_id for run in evidence.plan_runs) else "an earlier plan"


def _outcome(result: PolicyResult) -> str:
    return "evaluated nothing" if result.count == 0 and result.outcome is not PolicyOutcome.ERROR else result.outcome


def sections_context(request: HttpRequest, assessment: Assessment, plan_id: str | None = None) -> dict[str, object]:
    """`plan_id` is given for an approval page."""
    case, evidence, find = assessment.case, assessment.evidence, request.GET.get("find", "")
    rows = change_rows(evidence.plan, evidence.run.record.result)
    drift, reader = drift_of_run(case), current_principal(request)
    diffs = RunDiffs(values_of_run(reader, evidence.run.id, evidence.merged_record))
    return {
        "case": case,
        "evidence": evidence,
        "plan": evidence.plan,
        "filters": HistoryFilters(),
        "may_waive": reader.may(Permission.DECIDE),
        "find": find,
        "changes": filter_rows(find, rows),
        "change_count": len(rows),
        "drift": drift_rows(drift.found),
        "ignored_drift": drift_rows(drift.ignored),
        "comparisons": side_by_side(reader, assessment, diffs),
        "run_diffs": diffs,
        "purge_form": PurgeForm(initial={"plan": plan_id}, auto_id="purge_%s"),
        "reviews": review_tables(case),
        "policy_results": policy_result_rows(case),
        "policy_totals": policy_totals(evidence),
        "waivers": run_waivers(case),
        "cost": cost_estimate(evidence),
    }
