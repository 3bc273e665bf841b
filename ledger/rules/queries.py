"""The rules' history, what they ask of one target, and what a new version would have done."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from itertools import islice

from infraledger.controls.assessment import Assessment, assess_as_gate
from infraledger.controls.deployment_process import gate_bypassed
from infraledger.engine.index_keys import RULES_KEY, Target
from infraledger.engine.rulebook import Rulebook, build_rulebook, latest_rules
from infraledger.query.grammar import Period, Query, QueryTerm
from infraledger.records.entries import Entry, of_kind
from infraledger.records.rules import Rules
from infraledger.records.verdicts import Verdict
from ledger.accounts.errors import NotFoundError
from ledger.accounts.permissions import Permission
from ledger.accounts.principals import Principal
from ledger.db.paging import iterate_rows
from ledger.projections.entry_store import DatabaseEntryStore
from ledger.runs.search import search_runs

PREVIEW_PERIOD = timedelta(days=30)
MAX_PREVIEWED = 2000  # each is assessed again during the request


@dataclass(frozen=True)
class StoppedApply:
    would_be: Assessment
    verdict: str  # its current verdict


@dataclass(frozen=True)
class RulesPreview:
    since: datetime
    applies: int
    complete: bool  # false when only the newest MAX_PREVIEWED were assessed
    stopped: list[StoppedApply]
    unjudged: list[str]  # environments with applies that this version does not name. The gate allows none of those


def rules_history(reader: Principal) -> list[Entry[Rules]]:
    """Newest first."""
    reader.require(Permission.READ)
    return of_kind(Rules, DatabaseEntryStore().find(RULES_KEY))[::-1]


def rules_version(reader: Principal, index: int | None = None) -> Entry[Rules]:
    """The version in force, or the one at this log index."""
    reader.require(Permission.READ)
    found = (
        latest_rules(DatabaseEntryStore())
        if index is None
        else next((e for e in rules_history(reader) if e.index == index), None)
    )
    if found is None:
        raise NotFoundError(
            "No rules have been pushed yet." if index is None else f"Entry {index} is not a version of the rules."
        )
    return found


def preview_rules(reader: Principal, rules: Rules, now: datetime) -> RulesPreview:
    since = now - PREVIEW_PERIOD
    ran = (
        QueryTerm("phase", ("apply",)),
        QueryTerm("status", ("started", "blocked"), negated=True),
        QueryTerm("is", ("imported",), negated=True),
    )
    rows = list(islice(iterate_rows(search_runs(Query(ran, (Period(since=since),)), reader)), MAX_PREVIEWED + 1))
    verdicts = {str(row.id): row.verdict for row in rows[:MAX_PREVIEWED]}
    store = DatabaseEntryStore()
    tried = [_with_gate_required(assess_as_gate(store, run, rules)) for run in store.runs(verdicts)]
    stopped = [
        StoppedApply(assessment, verdicts[assessment.run.id])
        for assessment in tried
        if assessment.verdict is Verdict.VIOLATION
    ]
    unjudged = sorted(
        {assessment.run.record.environment for assessment in tried if not assessment.case.rules.names_environment}
    )
    return RulesPreview(since, len(tried), len(rows) <= MAX_PREVIEWED, stopped, unjudged)


def _with_gate_required(assessment: Assessment) -> Assessment:
    """Adds what `require_gate` finds. The gate cannot find that itself, since it is then being asked."""
    case = assessment.case
    is_exempt = case.evidence.changes_nothing or case.covering_break_glass
    if assessment.run.gate or is_exempt or not (findings := tuple(gate_bypassed(case))):
        return assessment
    return replace(assessment, findings=(*assessment.findings, *findings), verdict=Verdict.VIOLATION)


def rules_of_target(principal: Principal, target: Target) -> Rulebook:
    principal.require_scope(*target)
    return build_rulebook(latest_rules(DatabaseEntryStore()), target)
