"""Runs a query as SQL."""

import operator
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

from django.db.models import BooleanField, Exists, ExpressionWrapper, OuterRef, Q, QuerySet
from django.db.models.expressions import RawSQL
from django.db.models.functions import Coalesce

from infraledger.query.grammar import Period, Query, QueryTerm
from infraledger.query.query_keys import (
    COMPUTED_FLAGS,
    FREE_TEXT,
    KEYS,
    TARGET_KEYS,
    VALUE_KEY,
    RunConditions,
    addresses_in_stacks,
    computed_flags_in,
    value_globs,
)
from infraledger.query.search_terms import (
    LABEL_NAMES_KEY,
    LACKS_KEY,
    OPTIONAL_KEYS,
    pasted_identifiers,
    pasted_terms,
    term_globs,
    term_text,
)
from infraledger.records import globs
from infraledger.records.runs import Phase, Status
from infraledger.reports.history import RunFlag
from ledger.accounts.permissions import Permission
from ledger.accounts.principals import Principal
from ledger.accounts.scope import glob_to_like, matches_any_glob, scope_globs, within_scope
from ledger.db.columns import array_literal, hash64, storable
from ledger.db.expressions import exists_per_row, in_array, in_subquery
from ledger.incidents.models import IncidentRun
from ledger.runs.models import HAS_NON_ASCII, TERM_PREFIX_LENGTH, ResourceAddress, RunResource, RunRow, SearchTerm
from ledger.runs.queries import completed_rollbacks
from ledger.values.search import matching_values

# A glob that matches up to this many terms is replaced by their ids, from which PostgreSQL can estimate its rarity.
_MAX_IDS = 300
# Up to this many times more ids are passed as a hashed list. Past that, the glob is tested against each run's terms.
_HASHED_IDS_FACTOR = 10

# PostgreSQL assumes that terms are independent, and has no statistics for a glob. Where it wrongly expects many
# matches, it scans the whole history. So such predicates are first tried on a sample of the newest runs. Those that
# prove rare get their operands from a subquery, which makes the planner expect few matches and use the GIN indexes.
_SAMPLE_SIZE = 1000
_MIN_COMMON_MATCHES = 30

# The trigram index is slow for a long word made of common parts, such as an address. So its end is searched first.
_WORD_END_LENGTH = 16


@dataclass(frozen=True, eq=False)
class _Predicate:
    default: Q
    if_rare: Q | None = None  # the same condition, written so that the planner uses an index
    lacks_statistics: bool = False


def search_runs(query: Query, reader: Principal) -> QuerySet[RunRow]:
    """The runs that match and that the reader may see, newest first."""
    reader.require(Permission.READ)
    runs, terms, scopes = newest_first(), list(query.terms), scope_globs(reader)
    if len(scopes) == 1:  # as search terms, a scope can use their index
        terms += [
            QueryTerm(key, tuple(scopes[0][column])) for key, column in TARGET_KEYS.items() if column in scopes[0]
        ]
    else:
        runs = within_scope(runs, reader)
    predicates = [_predicate(term) for term in terms]
    return runs.filter(*_choose_predicates(predicates)).filter(in_periods("began_at", query.periods))


def query_condition(query: Query) -> Q:
    """The query's terms as a condition on runs, without its periods and without regard to indexes."""
    return Q(*(_predicate(term).default for term in query.terms))


def in_periods(column: str, periods: Iterable[Period]) -> Q:
    return Q(
        *((f"{column}__gte", period.since) if period.since else (f"{column}__lt", period.until) for period in periods)
    )


def newest_first() -> QuerySet[RunRow]:
    return RunRow.objects.defer("terms", "words").order_by("-began_at", "-first_index")


def identifier_term_id(identifier: str) -> int:
    """The term id of a hash, id or link. It has no SearchTerm row, or that table would grow with every run."""
    return hash64("pasted", identifier)


def _predicate(term: QueryTerm) -> _Predicate:
    values = [storable(value) for value in term.values]
    if term.negated and (inverse := _inverse(term.key, values)):
        return inverse
    predicate = _SPECIAL_KEYS[term.key](values) if term.key in _SPECIAL_KEYS else _has_term(term.key, values)
    return _Predicate(~predicate.default) if term.negated else predicate


def _inverse(key: str, values: Sequence[str]) -> _Predicate | None:
    """A negation as the terms that the other runs have, which the index can find. None if there are too many."""
    if key == "label" and not any("=" in name or "*" in name for name in values):
        names = {name.lower() for name in values}
        ids = _other_ids(LABEL_NAMES_KEY, lambda text: not names.isdisjoint(text.partition(":")[2].split("=")))
    elif key in OPTIONAL_KEYS or (key != FREE_TEXT and KEYS[key].is_single_valued):
        unwanted = term_globs(key, values)
        ids = _other_ids(key, lambda text: any(globs.matches(glob, text) for glob in unwanted))
        if ids is not None and key in OPTIONAL_KEYS:
            ids.append(hash64(term_text(LACKS_KEY, key)))
    else:
        return None
    return None if ids is None else _has_id(ids)


def _other_ids(key: str, is_unwanted: Callable[[str], bool]) -> list[int] | None:
    limit = _MAX_IDS * _HASHED_IDS_FACTOR
    known = list(_terms_like(term_text(key, "*")).values_list("id", "text")[: limit + 1])
    others = [term_id for term_id, text in known if not is_unwanted(text)] if len(known) <= limit else None
    return others if others is not None and len(others) <= _MAX_IDS else None


def _choose_predicates(predicates: Sequence[_Predicate]) -> list[Q]:
    """Samples each predicate that lacks statistics alone, and the plain terms together if there are several."""
    groups = [[predicate] for predicate in predicates if predicate.lacks_statistics]
    plain = [predicate for predicate in predicates if predicate.if_rare and not predicate.lacks_statistics]
    if len(plain) > 1:
        groups.append(plain)
    rare = [predicate for group in groups if _is_rare(group) for predicate in group]
    return [
        predicate.if_rare if predicate.if_rare and predicate in rare else predicate.default for predicate in predicates
    ]


def _is_rare(predicates: Sequence[_Predicate]) -> bool:
    sample = RunRow.objects.filter(in_subquery("first_index", newest_first().values("first_index")[:_SAMPLE_SIZE]))
    matches = sample.filter(*(predicate.default for predicate in predicates)).values("first_index")
    return matches[:_MIN_COMMON_MATCHES].count() < _MIN_COMMON_MATCHES


def _has_term(key: str, values: Sequence[str]) -> _Predicate:
    patterns = term_globs(key, values)
    ids = [hash64(pattern) for pattern in patterns if "*" not in pattern]
    common = []
    for glob in (pattern for pattern in patterns if "*" in pattern):
        found = list(_terms_like(glob).values_list("id", flat=True)[: _MAX_IDS * _HASHED_IDS_FACTOR + 1])
        if len(found) <= _MAX_IDS * _HASHED_IDS_FACTOR:
            ids += found
        else:
            sql = "EXISTS (SELECT FROM ledger_term t WHERE t.id = ANY(terms) AND text LIKE %s)"
            common.append(_sql(sql, glob_to_like(glob)))
    return _Predicate(_any([_has_id(ids).default, *common])) if common else _has_id(ids)


def _terms_like(glob: str) -> QuerySet[SearchTerm]:
    prefix = glob_to_like(glob.partition("*")[0][:TERM_PREFIX_LENGTH] + "*")
    sql = f"left(text, {TERM_PREFIX_LENGTH}) LIKE %s AND text LIKE %s"
    return SearchTerm.objects.filter(_sql(sql, prefix, glob_to_like(glob)))


def _has_id(ids: list[int]) -> _Predicate:
    if_rare = _sql("terms && (SELECT %s::bigint[])", array_literal(ids)) if ids else None
    if len(ids) > _MAX_IDS:  # && compares every pair, whereas a list of constants is hashed
        sql = "EXISTS (SELECT FROM unnest(terms) AS term WHERE term = ANY(%s::bigint[]))"
        return _Predicate(_sql(sql, array_literal(ids)), if_rare, lacks_statistics=True)
    return _Predicate(Q(terms__overlap=ids), if_rare)


def _has_words(values: Sequence[str]) -> _Predicate:
    """A word that looks like a hash, an id, a link or `#412` also finds the runs that have it."""
    pasted = [_has_term(term.key, term.values).default for term in pasted_terms(values)]
    if identifiers := pasted_identifiers(values):
        pasted.append(Q(terms__overlap=list(map(identifier_term_id, identifiers))))
    found = {value: ids for value in values if (ids := _runs_with_long_word(value)) is not None}
    others = [value for value in values if value not in found]
    pasted += [in_array("first_index", ids) for ids in found.values()]
    default = _any([*map(_has_word, others), *pasted])
    indexed = _any([*map(_has_word_by_index, others), *pasted])
    return _Predicate(default) if indexed == default else _Predicate(default, indexed, lacks_statistics=True)


def _runs_with_long_word(value: str) -> list[int] | None:
    """None if the word is short, or too many runs have its end."""
    end = value[-_WORD_END_LENGTH:]
    if len(value) < 2 * _WORD_END_LENGTH or "*" in end or not re.search("[a-z0-9]{3}", end):
        return None
    has_all = ExpressionWrapper(_has_word(value), BooleanField())
    found = RunRow.objects.filter(_has_word(end)).values_list("first_index", has_all)[: _MAX_IDS + 1]
    return [index for index, matches in found if matches] if len(found) <= _MAX_IDS else None


def _has_word(value: str) -> Q:
    return _sql("words LIKE %s", glob_to_like(f"*{value}*"))


def _has_word_by_index(value: str) -> Q:
    """Two letters have no trigram, but they make one with whatever ASCII follows them, or with the end of the text."""
    word, in_non_ascii_text = value.strip("*"), HAS_NON_ASCII & _has_word(value)
    if len(word) <= 2 and not word.isascii():
        return in_non_ascii_text
    if len(word) == 2 and word.isalnum():
        return _sql("words ~ %s", word + r"[\x01-\x7f]") | _sql("words LIKE %s", f"%{word}") | in_non_ascii_text
    return _has_word(value)


def _has_flag(values: Sequence[str]) -> _Predicate:
    stored, flags = _has_term("is", values), computed_flags_in(values)
    if not flags:
        return stored
    run_ids: dict[str, QuerySet[Any, Any]] = {
        RunFlag.ROLLED_BACK: completed_rollbacks().values("rollback_of"),
        RunFlag.CAUSE: IncidentRun.objects.filter(is_cause=True).values("run"),
    }
    conditions = RunConditions(
        is_apply=Q(phase=Phase.APPLY),
        has_failed=Q(status=Status.FAILED),
        is_empty=Q(changes_something=False),
        is_rolled_back=Q(id__in=run_ids[RunFlag.ROLLED_BACK]),
        is_planned=Q(first_planned_at__isnull=False, first_planned_at__lte=Coalesce("finished_at", "began_at")),
        is_cause=Q(id__in=run_ids[RunFlag.CAUSE]),
    )
    default = _any([stored.default, *(COMPUTED_FLAGS[flag](conditions) for flag in flags)])
    if not run_ids.keys() >= set(flags):
        return _Predicate(default)
    by_id = _any([stored.default, *(in_subquery("id", run_ids[flag]) for flag in flags)])
    return _Predicate(default, by_id, lacks_statistics=True)


def _has_resource(values: Sequence[str]) -> _Predicate:
    anywhere, moved = _has_address(values), list(_runs_with_addresses_in_stacks(values))
    if not moved:
        return anywhere
    in_stacks = _any([in_subquery("first_index", indexes) for indexes in moved])
    return _Predicate(
        anywhere.default | in_stacks, (anywhere.if_rare or anywhere.default) | in_stacks, lacks_statistics=True
    )


def _runs_with_addresses_in_stacks(values: Sequence[str]) -> Iterator[QuerySet[RunRow, int]]:
    for stack, patterns in addresses_in_stacks(values).items():
        addresses = ResourceAddress.objects.filter(matches_any_glob("address", patterns))
        touches = RunResource.objects.filter(in_subquery("resource", addresses.values("id")))
        runs = RunRow.objects.filter(terms__contains=[hash64(term_text("stack", stack))])
        yield runs.filter(first_index__in=touches.values("run")).values_list("first_index", flat=True)


def _has_address(values: Sequence[str]) -> _Predicate:
    # One search of the trigram index for each value, whose results the exact patterns then filter.
    like = [_sql("lower(address) LIKE lower(%s)", glob_to_like(f"*{value}*")) & _is_address(value) for value in values]
    resources = ResourceAddress.objects.filter(_any(like)).values_list("id", flat=True)
    ids = list(resources[: _MAX_IDS + 1])
    of_run = RunResource.objects.filter(run=OuterRef("first_index"))
    if len(ids) <= _MAX_IDS:
        of_resources = RunResource.objects.filter(resource__in=ids)
        default = Q(Exists(of_run.filter(resource__in=ids)))
    else:
        of_resources = RunResource.objects.filter(in_subquery("resource", resources))
        named = ResourceAddress.objects.filter(_any([_is_address(value) for value in values]), id=OuterRef("resource"))
        # A run's words hold its addresses and rule most runs out. An exact match then saves reading each address.
        exact = RunResource.objects.filter(run=OuterRef("run"), resource__in=list(map(hash64, values)))
        may_match = of_run.filter(_any([_has_word(value) for value in values]))
        default = exists_per_row(may_match.filter(exists_per_row(exact) | Exists(named)))
    if not ids:
        return _Predicate(default)
    return _Predicate(default, in_subquery("first_index", of_resources.values("run")), lacks_statistics=True)


def _is_address(value: str) -> Q:
    """Appending an empty text keeps PostgreSQL from searching the index once for each pattern."""
    patterns = map(glob_to_like, value_globs("resource", [value]))
    return _any([_sql("lower(address) || '' LIKE lower(%s)", pattern) for pattern in patterns])


def _has_value(values: Sequence[str]) -> _Predicate:
    """A run has its own values, or those that another run sent with the same plan."""
    matching = matching_values(values)
    limit = _MAX_IDS * _HASHED_IDS_FACTOR
    found = list(matching.values_list("run", "plan_hash")[: limit + 1])
    if not found:
        return _has_id([])
    of_target = matching.filter(stack=OuterRef("stack"), environment=OuterRef("environment"))
    of_plan = of_target.filter(Q(run=OuterRef("id")) | ~Q(plan_hash=""), plan_hash=OuterRef("plan_hash"))
    default = exists_per_row(of_plan)
    if len(found) > limit:
        return _Predicate(default)
    # Runs are indexed by the start of their id and of their plan's hash, which narrows them down.
    identifiers = set(pasted_identifiers([plan_hash or str(run) for run, plan_hash in found]))
    candidates = _has_id(list(map(identifier_term_id, identifiers)))
    assert candidates.if_rare
    return _Predicate(candidates.if_rare & default)


# Every other key is looked up among the run's search terms.
_SPECIAL_KEYS: Mapping[str, Callable[[Sequence[str]], _Predicate]] = {
    FREE_TEXT: _has_words,
    "is": _has_flag,
    "resource": _has_resource,
    VALUE_KEY: _has_value,
}


def _sql(condition: str, *parameters: str) -> Q:
    return Q(RawSQL(condition, parameters, output_field=BooleanField()))


def _any(conditions: Sequence[Q]) -> Q:
    return reduce(operator.or_, conditions)
