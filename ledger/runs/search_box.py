"""What the search box offers: counts of the matching runs, and completions of the term being typed."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from django.db.models import QuerySet
from django.db.models.functions import Left

from infraledger.query.grammar import QueryTerm, format_term
from infraledger.query.query_keys import FREE_TEXT, KEYS, PERIOD_KEYS
from ledger.accounts.scope import matches_glob
from ledger.db.columns import storable
from ledger.runs.models import TERM_PREFIX_LENGTH, ResourceAddress, RunRow, SearchTerm

MAX_COUNTED = 1000
MAX_COMPLETIONS = 12
_MAX_FACET_VALUES = 6
_MIN_ADDRESS_LENGTH = 3  # anything shorter cannot use the trigram index

_FACET_COLUMNS = {key.name: key.facet_column for key in KEYS.values() if key.facet_column}
_AGES = ("1h", "24h", "7d", "30d")
_LAST_TERM = re.compile(
    r"(?P<before>(?:.*\s)?-?)(?:(?P<key>[a-z]+):(?P<others>(?:[^\s,]*,)*))?(?P<prefix>[^\s,]*)", re.I | re.S
)


@dataclass(frozen=True)
class Facets:
    count: int
    is_capped: bool  # only the newest MAX_COUNTED runs were counted
    by_key: dict[str, list[tuple[str, int]]]  # the most common values, for the keys that would narrow the search
    newest: list[int]  # the runs' primary keys, so that the first page needs no second search


def facets_of(runs: QuerySet[RunRow]) -> Facets:
    found = list(runs.values_list(*_FACET_COLUMNS.values(), "first_index")[: MAX_COUNTED + 1])
    rows = found[:MAX_COUNTED]
    counts = {key: Counter([row[column].lower() for row in rows]) for column, key in enumerate(_FACET_COLUMNS)}
    by_key = {key: _most_common(values) for key, values in counts.items() if len(values) > 1}
    return Facets(len(rows), len(found) > len(rows), by_key, [row[-1] for row in found])


def _most_common(counts: Counter[str]) -> list[tuple[str, int]]:
    values = sorted(filter(None, counts), key=lambda value: (-counts[value], value))
    return [(value, counts[value]) for value in values[:_MAX_FACET_VALUES]]


def completions(text: str) -> list[str]:
    """Whole queries, each `text` with its last term completed. Not limited by scope: only for signed-in people."""
    typed = _LAST_TERM.fullmatch(storable(text))
    if typed is None:
        return []
    key, prefix = (typed["key"] or "").lower(), typed["prefix"].lstrip('"').lower()
    if not key:
        return [f"{typed['before']}{name}:" for name in KEYS if name.startswith(prefix)]
    head = f"{typed['before']}{key}:{typed['others']}"
    values = _value_completions(key, prefix)[:MAX_COMPLETIONS] if key in KEYS else []
    return [head + format_term(QueryTerm(FREE_TEXT, (value,))) for value in values]


def _value_completions(key: str, prefix: str) -> Sequence[str]:
    if choices := _AGES if key in PERIOD_KEYS else KEYS[key].choices:
        return [value for value in choices if value.startswith(prefix)]
    if key == "resource":
        if len(prefix) < _MIN_ADDRESS_LENGTH:
            return []
        resources = ResourceAddress.objects.filter(matches_glob("address", f"*{prefix}*"))
        return sorted(resources.values_list("address", flat=True)[:MAX_COMPLETIONS])
    return sorted({value for name in KEYS[key].any_of or [key] for value in _stored_values(name, prefix)})


def _stored_values(key: str, prefix: str) -> list[str]:
    terms = SearchTerm.objects.alias(head=Left("text", TERM_PREFIX_LENGTH)).order_by("head")
    terms = terms.filter(head__startswith=f"{key}:{prefix}"[:TERM_PREFIX_LENGTH])
    return [text.partition(":")[2] for text in terms.values_list("text", flat=True)[:MAX_COMPLETIONS]]
