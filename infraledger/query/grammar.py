"""Parses queries. docs/query.md explains the language. What a person typed goes through `plain_input` first."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta, timezone, tzinfo

from infraledger.query.query_keys import FREE_TEXT, KEYS, PERIOD_KEYS, VALUE_KEY
from infraledger.records import globs
from infraledger.records.addresses import short_pulumi_name
from infraledger.records.errors import InvalidValueError, did_you_mean, quoted
from infraledger.records.typed_times import parse_typed_time

MAX_VALUES = 200

_KEY_ALIASES = {key.alias: key.name for key in KEYS.values() if key.alias}

# A pasted hash or link has a colon, and no key.
_KEY = re.compile(r"(-(?=\S))?(?:(?!(?i:sha256:|urn:pulumi:|https?://))([A-Za-z][\w-]*):)?")
# A quote ends only before a space, a comma or the end, so that it can hold an address with quotes of its own.
_QUOTED = re.compile(r'([^\s,"=]+=)?["“]((?:\\.|[^\\])*?)["”](?=[\s,]|$)', re.DOTALL)
_BARE = re.compile(r'(?:\["(?:[^"\\]|\\.)*"\]|[^\s,])*', re.DOTALL)


class QueryError(ValueError):
    """A query is invalid. The message is for whoever typed it."""


@dataclass(frozen=True)
class QueryTerm:
    """Matches when any of its values does or, if negated, when none does. Values are lower-case globs."""

    key: str
    values: tuple[str, ...]
    negated: bool = False
    is_quoted: bool = field(default=False, compare=False)  # free text in quotes, which is never read as a name

    def matches(self, text: str) -> bool:
        """For something that has exactly one value for this key."""
        return any(globs.matches(glob, text.lower()) for glob in self.values) != self.negated

    def may_match(self, glob: str) -> bool:
        """Whether it matches some text that this lower-case glob does."""
        return self.matches(glob) if self.negated else any(globs.overlap(value, glob) for value in self.values)


@dataclass(frozen=True)
class Period:
    """From `since`, inclusive, to `until`, exclusive."""

    since: datetime | None = None
    until: datetime | None = None

    def contains(self, moment: datetime) -> bool:
        return (not self.since or self.since <= moment) and (not self.until or moment < self.until)


@dataclass(frozen=True)
class Query:
    terms: tuple[QueryTerm, ...] = ()
    periods: tuple[Period, ...] = ()


def parse_query(text: str, now: datetime, zone: tzinfo = timezone.utc) -> Query:
    terms, periods = [], []
    for term in split_query(text):
        try:
            if term.key in PERIOD_KEYS:
                periods.append(_parse_period(term, now, zone))
            else:
                values = tuple(_parse_value(term.key, value) for value in term.values)
                terms.append(QueryTerm(term.key, values, term.negated))
        except InvalidValueError as error:
            raise QueryError(f"{term.key}: {error}") from None
    if sum(len(term.values) for term in terms) + len(periods) > MAX_VALUES:
        raise QueryError(f"A query holds at most {MAX_VALUES} values. A glob such as stack:net* stands for many.")
    return Query(tuple(terms), tuple(periods))


def refuse_value_terms(query: Query, why: str) -> None:
    """For a query that is stored or sent on. It would keep the value that it names, beyond the reach of a purge."""
    if any(term.key == VALUE_KEY for term in query.terms):
        raise QueryError(f"“{VALUE_KEY}:” cannot be used here, because {why}. Use “attribute:” or “policy:”.")


def split_query(text: str) -> Iterator[QueryTerm]:
    """The terms as they were typed, with their keys checked and their values not."""
    rest = text.strip()
    while rest:
        opening = _KEY.match(rest)
        assert opening  # every part of the pattern is optional
        key = _parse_key(opening[2]) if opening[2] else FREE_TEXT
        is_quoted = key == FREE_TEXT and rest.startswith(('"', "“"), opening.end())
        values, rest = _split_values(rest[opening.end() :])
        if key and not values:
            raise QueryError(f"{quoted(key + ':')} needs a value, straight after the colon.")
        if values:
            yield QueryTerm(key, values, negated=bool(opening[1]), is_quoted=is_quoted)


def format_term(term: QueryTerm) -> str:
    """Query text that parses back to this term, whatever its values contain."""
    values = ",".join(map(_quote if term.is_quoted else _format_value, term.values))
    return f"{'-' if term.negated else ''}{term.key and term.key + ':'}{values}"


def format_query(terms: Iterable[QueryTerm]) -> str:
    return " ".join(map(format_term, terms))


def _format_value(value: str) -> str:
    if re.fullmatch(r'[\w*][\w*./@=#+-]*(\[(\d+|"[\w./-]*")\][\w.-]*)*', value):
        return value
    return _quote(value)


def _quote(value: str) -> str:
    return '"' + re.sub(r'(["”\\])', r"\\\1", value) + '"'


def _parse_key(typed: str) -> str:
    key = _KEY_ALIASES.get(typed.lower(), typed.lower())
    if key not in KEYS:
        hint = did_you_mean(typed, KEYS) or f" The keys are {', '.join(KEYS)}."
        raise QueryError(
            f"{quoted(typed)} is not a search key.{hint} To search for text with a colon, put it in quotes."
        )
    return key


def _split_values(text: str) -> tuple[tuple[str, ...], str]:
    values = []
    while True:
        match = _QUOTED.match(text)
        if match:
            values.append((match[1] or "") + re.sub(r'\\(["”\\])', r"\1", match[2]))
        elif text.startswith(('"', "“")):
            raise QueryError(f"The quote that opens {quoted(text)} is never closed.")
        else:
            match = _BARE.match(text)
            assert match  # the pattern matches the empty string
            values.append(match[0])
        text = text[match.end() :]
        if not text.startswith(","):
            return tuple(filter(None, map(str.strip, values))), text.lstrip()
        text = text[1:]


def _parse_value(name: str, typed: str) -> str:
    value = typed.lower()
    if name == FREE_TEXT:
        return short_pulumi_name(value)
    key = KEYS[name]
    if key.normalize:
        value = key.normalize(value)
    if "*" in value:
        return value
    if key.parse:
        return str(key.parse(value))
    if key.choices and value.replace("_", "-") not in key.choices:
        hint = did_you_mean(value, key.choices)
        raise InvalidValueError(f"{quoted(typed)} is not one of {', '.join(key.choices)}.{hint}")
    return value.replace("_", "-") if key.choices else value


def _parse_period(term: QueryTerm, now: datetime, zone: tzinfo) -> Period:
    """Of several times, uses the one that gives the longest period, because a comma means OR."""
    is_until = term.key == "until"
    time_of_day = timedelta(days=1 if is_until else 0)  # `until` includes the whole of a date
    moments = [parse_typed_time(value, now, zone, time_of_day=time_of_day).at for value in term.values]
    moment = max(moments) if is_until else min(moments)
    return Period(until=moment) if is_until != term.negated else Period(since=moment)
