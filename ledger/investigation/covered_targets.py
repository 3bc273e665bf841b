"""The targets that an investigation covers: those that its query names, and all that they depend on."""

import operator
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import TypeVar

from django.db.models import Model, Q, QuerySet

from infraledger.engine.index_keys import Target
from infraledger.query.grammar import Query, QueryTerm
from infraledger.query.query_keys import TARGET_KEYS
from infraledger.records import globs
from ledger.accounts.principals import Principal
from ledger.accounts.scope import matches_glob, readable
from ledger.db.expressions import in_targets
from ledger.investigation.parameters import InvestigationParameters
from ledger.runs.models import RunRow
from ledger.runs.search import search_runs
from ledger.stacks.dependencies import targets_seen, upstream_at

M = TypeVar("M", bound=Model)

_RESOURCE = "resource"
_MAX_RESOURCE_RUNS = 2000


@dataclass(frozen=True)
class Focus:
    reader: Principal
    known: frozenset[Target]
    affected: frozenset[Target] | None  # None when the query has no env, stack or resource term
    upstream: Mapping[Target, tuple[Target, ...]]  # each with the path to it from an affected one
    names_a_stack: bool  # directly, or through a resource
    resources: Query | None
    change_filter: Query
    target_terms: Sequence[QueryTerm]  # the query's `env` and `stack` terms

    @cached_property
    def targets(self) -> frozenset[Target]:
        return self.known if self.affected is None else self.affected.union(self.upstream)

    def rows(self, rows: QuerySet[M]) -> QuerySet[M]:
        """For any table with a `stack` and an `environment`."""
        return readable(rows, self.reader).filter(self._condition)

    def runs(self) -> QuerySet[RunRow]:
        """Newest first."""
        return search_runs(self.change_filter, self.reader).filter(self._condition)

    def alert_condition(self) -> Q:
        """An alert with no environment applies everywhere. One that the query includes need not have any runs."""
        of_targets = Q(environment__in={"", *(target.environment for target in self.targets)})
        terms = [term for term in self.target_terms if term.key == "env"]
        if self.names_a_stack and all(term.negated for term in terms):
            return of_targets
        return of_targets | Q(*map(_environment_condition, terms)) if terms else Q()

    def overlaps(self, stacks: str, environments: str) -> bool:
        """For a waiver or a break-glass, whose scope is a pair of globs. It too may be somewhere with no runs."""
        scope = Target(stacks.lower(), environments.lower())
        if not self.names_a_stack and all(
            term.may_match(getattr(scope, TARGET_KEYS[term.key])) for term in self.target_terms
        ):
            return True
        return any(
            globs.matches(scope.stack, target.stack.lower()) and globs.matches(environments, target.environment)
            for target in self.targets
        )

    @cached_property
    def _condition(self) -> Q:
        return Q() if self.affected is None else in_targets(self.targets)


def focus_of(parameters: InvestigationParameters, reader: Principal) -> Focus:
    """Uses dependencies as they were at the moment or, for a target that had no run by then, as they are now."""
    terms, later = parameters.query.terms, max(parameters.at, parameters.now)
    targets = targets_seen(reader, later)
    known = frozenset(map(Target._make, targets.values_list("stack", "environment")))
    places = [term for term in terms if term.key in TARGET_KEYS]
    named = tuple(term for term in terms if term.key == _RESOURCE and not term.negated)
    resources = Query(named) if named else None
    affected = _matching_targets(known, places) if places or resources else set()
    if resources:
        affected &= _targets_with_resources(Query((*named, *places)), reader)
    upstream = upstream_at(targets, affected, parameters.at, otherwise=later)
    kept = _matching_targets(upstream, [term for term in places if term.negated])
    return Focus(
        reader,
        known=known,
        affected=frozenset(affected) if places or resources else None,
        upstream={target: path for target, path in upstream.items() if target in kept},
        names_a_stack=bool(resources) or any(term.key == "stack" and not term.negated for term in places),
        resources=resources,
        change_filter=replace(parameters.query, terms=tuple(term for term in terms if term not in (*places, *named))),
        target_terms=places,
    )


def _environment_condition(term: QueryTerm) -> Q:
    named = reduce(operator.or_, (matches_glob("environment", glob) for glob in term.values))
    return ~named if term.negated else named


def _targets_with_resources(resources: Query, reader: Principal) -> set[Target]:
    return {
        Target(*names)
        for names in search_runs(resources, reader).values_list("stack", "environment")[:_MAX_RESOURCE_RUNS]
    }


def _matching_targets(targets: Iterable[Target], places: Iterable[QueryTerm]) -> set[Target]:
    passing = set(targets)
    for term in places:
        attribute = TARGET_KEYS[term.key]
        names = set(filter(term.matches, {getattr(target, attribute) for target in passing}))
        passing = {target for target in passing if getattr(target, attribute) in names}
    return passing
