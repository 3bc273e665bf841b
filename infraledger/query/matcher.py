"""Runs a query in memory, for exports and `verify`. A test checks that it finds the same runs as the server's SQL."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

from infraledger.controls.assessment import Assessment
from infraledger.engine.approval_tallies import changed_something
from infraledger.query.grammar import Query, QueryTerm
from infraledger.query.query_keys import (
    COMPUTED_FLAGS,
    FREE_TEXT,
    RunConditions,
    addresses_in_stacks,
    computed_flags_in,
    value_globs,
)
from infraledger.query.search_terms import (
    pasted_identifiers,
    pasted_terms,
    run_identifiers,
    search_terms,
    searchable_text,
    term_globs,
    term_text,
)
from infraledger.records import globs
from infraledger.records.errors import storable
from infraledger.records.runs import Phase, Status
from infraledger.reports.history import HistoryRow, RunFlag
from infraledger.reports.notes import Notes
from infraledger.reports.resource_changes import drift_of_run, resource_activity


@dataclass(frozen=True)
class RollbacksAndCauses:
    """The ids of runs that were rolled back or caused an incident. A run's own entries do not show either."""

    rolled_back: Collection[str] = ()
    causes: Collection[str] = ()


def needs_rollbacks_and_causes(query: Query) -> bool:
    flags = (flag for term in query.terms if term.key == "is" for flag in computed_flags_in(term.values))
    return any(flag != RunFlag.EMPTY for flag in flags)


@dataclass(frozen=True)
class RunMatcher:
    """Tests one run against queries. It computes only the values that a query needs."""

    assessment: Assessment
    row: HistoryRow
    notes: Notes
    rollbacks_and_causes: RollbacksAndCauses

    def matches(self, query: Query) -> bool:
        in_periods = all(period.contains(self.row.began_at) for period in query.periods)
        return in_periods and all(self._has(term) != term.negated for term in query.terms)

    def _has(self, term: QueryTerm) -> bool:
        values = [storable(value) for value in term.values]
        if term.key == FREE_TEXT:
            return self._has_words(values)
        if term.key == "resource":
            moved = addresses_in_stacks(values).get(storable(self.row.stack).lower(), [])
            return _any_match([*value_globs(term.key, values), *moved], self._addresses)
        return _any_match(term_globs(term.key, values), self._terms)

    def _has_words(self, values: Sequence[str]) -> bool:
        text = searchable_text(self.assessment, self.notes, self._addresses)
        return (
            _any_match([f"*{value}*" for value in values], [text])
            or not run_identifiers(self.assessment.evidence).isdisjoint(pasted_identifiers(values))
            or any(map(self._has, pasted_terms(values)))
        )

    @cached_property
    def _addresses(self) -> list[str]:
        activity = resource_activity(self.assessment.evidence, drift_of_run(self.assessment.case).found)
        return [storable(address).lower() for address in activity]

    @cached_property
    def _terms(self) -> set[str]:
        conditions = RunConditions(
            is_apply=self.row.phase == Phase.APPLY,
            has_failed=self.row.status == Status.FAILED,
            is_empty=not changed_something(self.assessment.evidence),
            is_rolled_back=self.row.id in self.rollbacks_and_causes.rolled_back,
            is_planned=(planned_at := self.assessment.evidence.first_planned_at) is not None
            and planned_at <= (self.row.finished_at or self.row.began_at),
            is_cause=self.row.id in self.rollbacks_and_causes.causes,
        )
        flags = {term_text("is", flag) for flag, holds in COMPUTED_FLAGS.items() if holds(conditions)}
        return search_terms(self.assessment, self.row) | flags


def _any_match(patterns: Sequence[str], texts: Collection[str]) -> bool:
    return any(globs.matches(glob, text) for glob in patterns for text in texts)
