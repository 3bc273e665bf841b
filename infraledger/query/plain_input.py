"""Rewrites a query as people type it into the grammar: bare names, `OR`, `NOT`, times with spaces, and periods.

The result depends on the date, and on which names the ledger knows. So whatever is stored or signed holds the
result, which `parse_query` reads the same way at any later time.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import date

from infraledger.query.calendar_periods import CALENDAR_PERIODS, period_days
from infraledger.query.grammar import MAX_VALUES, QueryError, QueryTerm, format_term, split_query
from infraledger.query.query_keys import FREE_TEXT, PERIOD_KEYS, TARGET_KEYS
from infraledger.records.errors import quoted
from infraledger.records.typed_times import depends_on_zone, looks_like_time

# Given lower-case words, the key of each that is a name: env, stack or person.
NameLookup = Callable[[Collection[str]], Mapping[str, str]]

_MAX_TIME_WORDS = 8
_QUOTED_OR_BRACKETED = re.compile(r'"(?:\\.|[^"\\])*"?|(?<!\S)\(([^()]*)\)(?!\S)')


def rewrite_plain_input(text: str, lookup: NameLookup, today: date | None = None) -> list[QueryTerm]:
    """Without `today`, words such as `last week` stay text."""
    typed = list(split_query(without_brackets(text)))
    if sum(len(term.values) for term in typed) > 2 * MAX_VALUES:  # operators are not values
        raise QueryError(f"A query holds at most {MAX_VALUES} values. A glob such as stack:net* stands for many.")
    terms = list(_apply_not(_join_times(typed)))
    words = {value.lower() for term in terms if _is_bare(term) for value in term.values}
    names = lookup(words) if words else {}
    named = [_as_name(term, names) for term in terms]
    dated = list(_apply_periods(named, today)) if today else named
    return _join_targets(_apply_or(dated), from_words=[term for term in named if term not in terms])


def has_local_time(terms: Iterable[QueryTerm]) -> bool:
    """Whether a link to this query must name its time zone."""
    return any(depends_on_zone(value) for term in terms if term.key in PERIOD_KEYS for value in term.values)


def without_brackets(text: str) -> str:
    """`OR` already binds more tightly than a space, so brackets round it change nothing."""
    return _QUOTED_OR_BRACKETED.sub(lambda found: found[1] if " or " in (found[1] or "").lower() else found[0], text)


def _is_bare(term: QueryTerm) -> bool:
    return term.key == FREE_TEXT and not term.is_quoted


def _word(term: QueryTerm) -> str:
    """Empty unless the term is one bare word."""
    return term.values[0] if _is_bare(term) and len(term.values) == 1 and not term.negated else ""


def _join_times(terms: Sequence[QueryTerm]) -> Iterator[QueryTerm]:
    """A `since` or `until` takes as many of the following words as make a time."""
    position = 0
    while position < len(terms):
        term, taken = terms[position], 0
        if term.key in PERIOD_KEYS:
            term, taken = _longest_time(term, terms[position + 1 : position + _MAX_TIME_WORDS])
        yield term
        position += 1 + taken


def _longest_time(term: QueryTerm, following: Sequence[QueryTerm]) -> tuple[QueryTerm, int]:
    longest, text = (term, 0), term.values[-1]
    for count, word in enumerate(following, 1):
        if not _is_bare(word) or len(word.values) > 1:
            break
        text += f" {'-' if word.negated else ''}{word.values[0]}"  # an offset can begin with a minus sign
        if looks_like_time(text):
            longest = replace(term, values=(*term.values[:-1], text)), count
    return longest


def _apply_periods(terms: Sequence[QueryTerm], today: date) -> Iterator[QueryTerm]:
    position = 0
    while position < len(terms):
        term = terms[position]
        words = [_word(following).lower() for following in terms[position + 1 : position + 4]]
        if term.key in PERIOD_KEYS and len(term.values) == 1:  # since:last week
            typed = term.values[0].lower().split()
            bounds, length = _period_bounds([*typed, *words], today)
            if term.key in bounds and length > 1 and length >= len(typed):
                term, position = replace(term, values=(bounds[term.key],)), position + length - len(typed)
            yield term
        elif (key := _word(term).lower()) in PERIOD_KEYS:  # since last week
            bounds, length = _period_bounds(words, today)
            yield QueryTerm(key, (bounds[key],)) if key in bounds else term
            position += length if key in bounds else 0
        else:
            bounds, length = _period_bounds([_word(term).lower(), *words], today)
            yield from [QueryTerm(key, (value,)) for key, value in bounds.items()] or [term]
            position += max(length - 1, 0)
        position += 1


def _period_bounds(words: Sequence[str], today: date) -> tuple[dict[str, str], int]:
    """The `since` and `until` of the period that the first words name, and how many words that takes."""
    first, name, age = "".join(words[:1]), "-".join(words[:2]), " ".join(words[:3])
    if first in ("today", "yesterday"):
        return {"since": first, "until": first}, 1
    if name in CALENDAR_PERIODS:
        since, until = period_days(name, today)
        return {"since": since.isoformat(), "until": until.isoformat()}, 2
    if first in ("last", "past") and len(age.split()) == 3 and looks_like_time(age):
        return {"since": age}, 3
    return {}, 0


def _apply_not(terms: Iterable[QueryTerm]) -> Iterator[QueryTerm]:
    """Also drops `AND`, which a space already means."""
    negates = False
    for term in terms:
        if _word(term) == "NOT":
            negates = not negates
        elif _word(term) != "AND":
            yield replace(term, negated=term.negated != negates)
            negates = False
    if negates:
        raise QueryError("“NOT” needs a term after it. To search for the word, put it in quotes.")


def _as_name(term: QueryTerm, names: Mapping[str, str]) -> QueryTerm:
    keys = {names.get(value.lower()) for value in term.values}
    if not _is_bare(term) or _word(term) == "OR" or len(keys) > 1:
        return term
    return replace(term, key=keys.pop() or FREE_TEXT)


def _apply_or(terms: Sequence[QueryTerm]) -> list[QueryTerm]:
    """In lower case, `or` and `and` are operators only between two terms with keys. Elsewhere they are text."""
    joined: list[QueryTerm] = []
    position = 0
    while position < len(terms):
        word, after = _word(terms[position]), terms[position + 1] if position + 1 < len(terms) else None
        is_between_keys = bool(joined and joined[-1].key and after and after.key)
        if word == "OR" or (word.lower() == "or" and is_between_keys):
            if not joined or not after:
                raise QueryError("“OR” needs a term on each side. To search for the word, put it in quotes.")
            joined[-1] = _either(joined[-1], after)
            position += 1
        elif not (word.lower() == "and" and is_between_keys):
            joined.append(terms[position])
        position += 1
    return joined


def _either(left: QueryTerm, right: QueryTerm) -> QueryTerm:
    if left.key and _is_bare(right):  # env:prod OR staging
        right = replace(right, key=left.key)
    if left.key != right.key or left.negated or right.negated:
        raise QueryError(
            f"“OR” joins values of one key, as in env:prod OR env:staging. It cannot join {quoted(format_term(left))} "
            f"and {quoted(format_term(right))}: search for each in turn."
        )
    return replace(left, values=(*left.values, *right.values), is_quoted=left.is_quoted or right.is_quoted)


def _join_targets(terms: Iterable[QueryTerm], from_words: Sequence[QueryTerm]) -> list[QueryTerm]:
    """A run has one environment and one stack, so `prod staging` means either."""
    word_keys = {term.key for term in from_words if term.key in TARGET_KEYS and not term.negated}
    joined: list[QueryTerm] = []
    positions: dict[str, int] = {}
    for term in terms:
        if term.key in word_keys and not term.negated:
            position = positions.setdefault(term.key, len(joined))
            if position < len(joined):
                joined[position] = replace(term, values=tuple(dict.fromkeys((*joined[position].values, *term.values))))
                continue
        joined.append(term)
    return joined
