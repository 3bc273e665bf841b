"""The list of findings, under the same query language as runs."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import reduce

from django.db.models import Count, Exists, OuterRef, Q, QuerySet

from infraledger.query.grammar import Query, QueryTerm
from infraledger.query.query_keys import FREE_TEXT, KEYS
from infraledger.records.decisions import Resolution
from infraledger.records.entries import of_kind
from infraledger.records.verdicts import Finding
from ledger.accounts.principals import Principal
from ledger.accounts.scope import get_by_id_prefix, matches_any_glob, readable
from ledger.db.expressions import exists_per_row, in_subquery
from ledger.findings.models import Closure, FindingRow
from ledger.log.entries import entries_at
from ledger.outside_changes.models import ManualSessionRow
from ledger.runs.search import in_periods, search_runs

# These keys search the finding itself. All others search the run that it was raised on.
_COLUMNS = {key.name: key.finding_column for key in KEYS.values() if key.finding_column}
_TEXT_COLUMNS = ("message", "control", "stack", "environment")  # all that the list shows of a finding
_CLOSURE_TEXT_COLUMNS = ("reason", "by", "how")
_CLOSURES = Closure.objects.filter(subject=OuterRef("id"))


@dataclass(frozen=True)
class ResolvedFinding:
    closure: Closure
    finding: Finding | None  # as it read when it was resolved
    stack: str | None
    environment: str | None
    row: FindingRow | None  # None once the finding is no longer raised, as with drift after a clean check


def findings_matching(
    query: Query, reader: Principal, now: datetime, *, resolved: bool = False
) -> QuerySet[FindingRow]:
    """The open ones, or the resolved ones. Newest first."""
    return all_findings_matching(query, reader, now).filter(Exists(_CLOSURES) if resolved else ~Exists(_CLOSURES))


def newest_open_findings(query: Query, reader: Principal, now: datetime) -> QuerySet[FindingRow]:
    """The open findings, in a form that lets PostgreSQL stop at a LIMIT."""
    return all_findings_matching(query, reader, now).filter(~exists_per_row(_CLOSURES))


def all_findings_matching(query: Query, reader: Principal, now: datetime) -> QuerySet[FindingRow]:
    rows = readable(FindingRow.objects.filter(opens_at__lte=now), reader)
    for term in query.terms:
        condition = _term_condition(term, reader)
        rows = rows.filter(~condition if term.negated else condition)
    return rows.filter(in_periods("opens_at", query.periods)).order_by("-opens_at", "-id")


def finding_by_id(reader: Principal, identity: str, now: datetime) -> FindingRow:
    return get_by_id_prefix(readable(FindingRow.objects.filter(opens_at__lte=now), reader), "id", identity, "finding")


def counts_by_control(rows: QuerySet[FindingRow]) -> dict[str, int]:
    """The most common first."""
    return dict(rows.values_list("control").annotate(count=Count("*")).order_by("-count", "control"))


def open_counts_by_control(query: Query, reader: Principal, now: datetime) -> dict[str, int]:
    """Most findings are resolved, so a term that is slow to test is tested only on the open ones."""
    if all(term.key in _COLUMNS for term in query.terms):
        return counts_by_control(findings_matching(query, reader, now))
    quick = replace(query, terms=tuple(term for term in query.terms if term.key in _COLUMNS))
    open_ids = findings_matching(quick, reader, now).order_by().values("id")
    return counts_by_control(all_findings_matching(query, reader, now).filter(in_subquery("id", open_ids)))


def query_allows_control(query: Query, control: str) -> bool:
    return all(term.matches(control) for term in query.terms if term.key == "finding")


def resolutions_matching(query: Query, reader: Principal, now: datetime) -> QuerySet[Closure]:
    """Newest first. A finding that is no longer raised is searched as it read, and dated by its resolution."""
    rows = readable(Closure.objects.order_by("-at", "-subject"), reader).exclude(control="")
    if query == Query():
        return rows
    as_it_read = Q(*(~_closure_condition(term) if term.negated else _closure_condition(term) for term in query.terms))
    is_gone = ~Exists(FindingRow.objects.filter(id=OuterRef("subject")))
    is_raised = Q(subject__in=all_findings_matching(query, reader, now).order_by().values("id"))
    return rows.filter(is_raised | Q(is_gone, as_it_read, in_periods("at", query.periods)))


def resolved_findings(closures: Sequence[Closure]) -> list[ResolvedFinding]:
    rows = FindingRow.objects.in_bulk([closure.subject for closure in closures])
    stored = entries_at([closure.index for closure in closures])
    entries = {entry.index: entry for entry in of_kind(Resolution, [stored_entry.read() for stored_entry in stored])}
    return [
        ResolvedFinding(
            closure, entry.record.finding, entry.envelope.stack, entry.envelope.environment, rows.get(closure.subject)
        )
        for closure in closures
        if (entry := entries.get(closure.index))
    ]


def _term_condition(term: QueryTerm, reader: Principal) -> Q:
    if term.key in _COLUMNS:
        return _matches_any([_COLUMNS[term.key]], term.values)
    anywhere = [f"*{value}*" for value in term.values]
    if term.key == FREE_TEXT:
        closures = _CLOSURES.filter(_matches_any(_CLOSURE_TEXT_COLUMNS, anywhere))
        return _matches_any(_TEXT_COLUMNS, anywhere) | Q(Exists(closures))
    runs = search_runs(Query((QueryTerm(term.key, term.values),)), reader)
    condition = Q(Exists(runs.filter(id=OuterRef("run"))))
    if term.key in ("actor", "author", "person"):
        condition |= Q(id__in=ManualSessionRow.objects.filter(_matches_any(["person"], term.values)).values("id"))
    if term.key == "person":
        resolved_by = Closure.objects.filter(_matches_any(["by"], term.values))
        condition |= _matches_any(["message"], anywhere) | Q(id__in=resolved_by.values("subject"))
    return condition


def _closure_condition(term: QueryTerm) -> Q:
    """A key that only a run has matches nothing."""
    if term.key in _COLUMNS:
        return _matches_any([_COLUMNS[term.key]], term.values)
    if term.key in (FREE_TEXT, "person"):
        return _matches_any([*_TEXT_COLUMNS, *_CLOSURE_TEXT_COLUMNS], [f"*{value}*" for value in term.values])
    return Q(pk__in=[])


def _matches_any(columns: Sequence[str], globs: Sequence[str]) -> Q:
    return reduce(operator.or_, (matches_any_glob(column, globs) for column in columns))
