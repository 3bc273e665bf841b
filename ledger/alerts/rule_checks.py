"""Checks a new alert rule: whether it can ever match, and what it would have matched in the past."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from django.db.models import Exists, OuterRef, QuerySet

from infraledger.query.grammar import Query, QueryTerm, format_query
from infraledger.query.query_keys import FREE_TEXT, KEYS, TARGET_KEYS
from infraledger.records.entries import EntrySource
from infraledger.records.errors import quoted
from infraledger.records.quantities import pluralize
from infraledger.records.runs import Phase, Status
from infraledger.records.verdicts import Control, Verdict
from infraledger.reports.history import RunFlag
from ledger.accounts.principals import SERVER
from ledger.alerts.matching import TARGET_ONLY_EVENTS, target_matches
from ledger.alerts.models import AlertRule
from ledger.break_glass.models import BreakGlassRow
from ledger.findings.queries import all_findings_matching
from ledger.gate.models import PendingPlan
from ledger.integrity.models import IntegrityCheck
from ledger.runs.search import search_runs
from ledger.runs.typed_queries import contradictions
from ledger.stacks.known_names import KnownNames
from ledger.stacks.models import DriftEpisodeRow
from ledger.waivers.models import WaiverRow

On = AlertRule.On

DEFAULT_PREVIEW_DAYS = 30
_MAX_PREVIEWED = 1000

_JUDGED_PHASES = QueryTerm("phase", (Phase.APPLY, Phase.STATE))
# What is true of every run or finding that an event is about.
_IMPLIED: Mapping[str, tuple[QueryTerm, ...]] = {
    On.FAILED_APPLY: (QueryTerm("phase", (Phase.APPLY,)), QueryTerm("status", (Status.FAILED,))),
    On.VIOLATION: (QueryTerm("verdict", (Verdict.VIOLATION,)),),
    On.OUTSIDE_CHANGE: (QueryTerm("finding", (Control.OUTSIDE_CHANGE,)),),
}
_FINDING_EVENTS = (On.FINDING, On.OUTSIDE_CHANGE)
_OUTSIDE_CHANGE_KEYS = (*TARGET_KEYS, "actor", "author", "person", "finding", FREE_TEXT)


def why_rule_cannot_match(on: str, query: Query) -> Iterator[str]:
    wanted = [term for term in query.terms if not term.negated]
    if query.periods:
        yield "A rule is about whatever happens next, so it takes no since or until."
    if on in TARGET_ONLY_EVENTS and any(term.key not in TARGET_KEYS for term in query.terms):
        yield f"There is no run to ask about {on}, so only env and stack can narrow it."
    if on == On.OUTSIDE_CHANGE and any(term.key not in _OUTSIDE_CHANGE_KEYS for term in wanted):
        yield "An outside change has no run, so only env, stack, a person and words can narrow it."
    if on == On.INTEGRITY and query.terms:
        yield "The check is of the whole ledger, so nothing can narrow it."
    if on == On.RUN and not query.terms:
        yield "Say which runs, such as: env:prod phase:apply action:delete"
    if QueryTerm("is", (RunFlag.IMPORTED,)) in wanted:
        yield "An imported run raises no alert."
    yield from contradictions(query)
    yield from _impossible_choices(on, query)
    known = KnownNames(SERVER)
    for term in (term for term in wanted if term.key in TARGET_KEYS):
        yield from filter(None, (known.why_mistyped(TARGET_KEYS[term.key], value) for value in term.values))


def _impossible_choices(on: str, query: Query) -> Iterator[str]:
    """For the keys of which an event has exactly one value, out of a fixed set."""
    terms = [*query.terms, *_IMPLIED.get(on, ())]
    if any(term.key == "verdict" and not term.negated for term in terms):
        terms.append(_JUDGED_PHASES)
    for key in ("phase", "status", "verdict", *(["finding"] if on in _FINDING_EVENTS else [])):
        of_key = [term for term in terms if term.key == key]
        choices = [*KEYS[key].choices, *([""] if key == "verdict" else [])]  # a plan has no verdict
        if not any(all(term.matches(choice) for term in of_key) for choice in choices):
            yield f"When {On(on).label.lower()}, {quoted(format_query(query.terms))} is never true."


class PastEvent(NamedTuple):
    at: datetime
    stack: str = ""
    environment: str = ""


@dataclass(frozen=True)
class RulePreview:
    days: int
    events: list[PastEvent]  # newest first

    def __str__(self) -> str:
        count = pluralize(min(len(self.events), _MAX_PREVIEWED), "time")
        more = "more than " if len(self.events) > _MAX_PREVIEWED else ""
        found = f"{more}{count}" if self.events else "nothing"
        return f"In the last {self.days} days it would have matched {found}."


def preview_rule(on: str, query: Query, now: datetime, days: int = DEFAULT_PREVIEW_DAYS) -> RulePreview:
    """Counts events, and not alerts: the events of one change share an alert."""
    rows, column = _past_rows(on, replace(query, terms=(*query.terms, *_IMPLIED.get(on, ()))), now)
    columns = (column,) if on == On.INTEGRITY else (column, "stack", "environment")
    recent = rows.filter(**{f"{column}__range": (now - timedelta(days=days), now)}).order_by(f"-{column}")
    found = recent.values_list(*columns)
    if on in TARGET_ONLY_EVENTS:  # their targets can be globs, which SQL does not compare
        events = [event for row in found if target_matches(event := PastEvent(*row), query)]
    else:
        events = [PastEvent(*row) for row in found[: _MAX_PREVIEWED + 1]]
    return RulePreview(days, events)


def _past_rows(on: str, query: Query, now: datetime) -> tuple[QuerySet[Any], str]:
    """With the column that dates them."""
    if on == On.INTEGRITY:
        return IntegrityCheck.objects.exclude(problem=""), "finished_at"
    if on == On.BREAK_GLASS:
        return BreakGlassRow.objects.all(), "requested_at"
    if on == On.APPROVAL_WANTED:
        return PendingPlan.objects.filter(is_wanted=True), "at"
    if on == On.WAIVER_EXPIRING:
        return WaiverRow.objects.exclude(kind=WaiverRow.Kind.SUPPRESSION), "expires_at"
    if on in _FINDING_EVENTS:
        return all_findings_matching(query, SERVER, now), "opens_at"
    runs = search_runs(query, SERVER).exclude(source=EntrySource.IMPORTED)
    if on == On.DRIFT:
        return DriftEpisodeRow.objects.filter(Exists(runs.filter(id=OuterRef("owner")))), "began_at"
    names_status = any(term.key == "status" and not term.negated for term in query.terms)
    return runs if names_status or on != On.RUN else runs.exclude(status=Status.STARTED), "began_at"
