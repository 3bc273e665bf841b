"""Reads a query that a person typed. Every page, route, export and alert rule starts here."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, tzinfo
from functools import cached_property

from django.utils import timezone

from infraledger.engine.message_formatting import join_names
from infraledger.query.grammar import (
    MAX_VALUES,
    Query,
    QueryError,
    QueryTerm,
    format_query,
    format_term,
    parse_query,
    split_query,
)
from infraledger.query.plain_input import rewrite_plain_input, without_brackets
from infraledger.query.query_keys import FREE_TEXT, KEYS, TARGET_KEYS
from infraledger.query.search_terms import term_globs
from infraledger.records.errors import quoted
from infraledger.records.json_documents import JsonObject
from ledger.accounts.principals import Principal
from ledger.db.columns import hash64
from ledger.resources.moves import with_moved_addresses
from ledger.runs.models import SearchTerm
from ledger.runs.search import search_runs
from ledger.stacks.known_names import KnownNames

_NAME_KEYS = ("env", "stack", "person")  # a word that is more than one of these is the first
_MAX_MOVED_ADDRESSES = 50
_TOO_MANY_MOVES = "Too many of these resources were moved to follow them all. Name a stack, or fewer resources."


@dataclass(frozen=True)
class TypedQuery:
    typed: str
    terms: tuple[QueryTerm, ...]  # as they were read, with `since` and `until` among them
    query: Query
    reader: Principal
    limits: tuple[str, ...] = ()  # what of it could not be searched for

    @property
    def text(self) -> str:
        """The query as it was read. Store, sign and link to this, and never to `typed`."""
        return format_query(self.terms) if self.is_rewritten else self.typed

    @cached_property
    def is_rewritten(self) -> bool:
        return without_brackets(self.typed) != self.typed or self.terms != tuple(split_query(self.typed))

    @property
    def as_text_search(self) -> str:
        """The query with its bare names in quotes. Empty if it has none, or anything else was rewritten."""
        typed = tuple(split_query(without_brackets(self.typed)))
        if not self.is_rewritten or [term.values for term in typed] != [term.values for term in self.terms]:
            return ""
        return format_query(
            QueryTerm(term.key, term.values, term.negated, is_quoted=term.key == FREE_TEXT) for term in typed
        )

    @cached_property
    def warnings(self) -> list[str]:
        """Why it may match less than was meant."""
        return [*contradictions(self.query), *self._unknown_names(), *self.limits]

    @property
    def response_fields(self) -> JsonObject:
        """For the API's response to a request with a query."""
        return {"query": self.text, "warnings": [*self.warnings]} if self.typed else {}

    def _unknown_names(self) -> Iterator[str]:
        named = [(term.key, value) for term in self.query.terms if term.key in TARGET_KEYS for value in term.values]
        exact = {(key, value) for key, value in named if "*" not in value}
        found = _stored_names(exact) if exact and not self.reader.is_scoped else set()
        known = KnownNames(self.reader)
        for key, value in dict.fromkeys(named):
            if (key, value) not in found and (warning := known.warning(TARGET_KEYS[key], value)):
                yield warning


def read_query(typed: str, reader: Principal, now: datetime | None = None, zone: tzinfo | None = None) -> TypedQuery:
    """Raises QueryError. Times are in the page's zone unless `zone` is given, and the API's is UTC."""
    now, zone = now or timezone.now(), zone or timezone.get_current_timezone()
    today = now.astimezone(zone).date()
    plain = rewrite_plain_input(typed, lambda words: _keys_of_names(words, reader, _NAME_KEYS), today)
    room = min(_MAX_MOVED_ADDRESSES, MAX_VALUES - sum(len(term.values) for term in plain))
    terms, omits_moves = with_moved_addresses(plain, reader, max(room, 0))
    query = parse_query(format_query(terms), now, zone)
    return TypedQuery(typed.strip(), tuple(terms), query, reader, (_TOO_MANY_MOVES,) if omits_moves else ())


def read_list_filter(typed: str, reader: Principal, keys: Sequence[str] = tuple(TARGET_KEYS)) -> TypedQuery:
    """For a list of something other than runs, which takes words and these keys. Anything else is searched as text."""
    name_keys = [key for key in _NAME_KEYS if key in keys]
    try:
        terms = tuple(rewrite_plain_input(typed, lambda words: _keys_of_names(words, reader, name_keys)))
        if any(term.key not in (FREE_TEXT, *keys) for term in terms):
            raise QueryError(f"This list takes words, and the keys {join_names(keys, limit=len(keys))}.")
        return TypedQuery(typed.strip(), terms, parse_query(format_query(terms), timezone.now()), reader)
    except QueryError as error:
        return TypedQuery("", (), Query((QueryTerm(FREE_TEXT, (typed.strip().lower(),)),)), reader, (str(error),))


def contradictions(query: Query) -> Iterator[str]:
    """Terms that no run can match together."""
    for key in dict.fromkeys(term.key for term in query.terms if term.key and KEYS[term.key].is_single_valued):
        terms = [term for term in query.terms if term.key == key]
        listed = (term.values for term in terms if not term.negated and "*" not in "".join(term.values))
        values = next(listed, ())
        if values and not any(all(term.matches(value) for term in terms) for value in values):
            either = QueryTerm(key, tuple(value for term in terms for value in term.values))
            advice = "" if any(term.negated for term in terms) else f" For either, write {format_term(either)}."
            yield f"No run can match {quoted(format_query(terms))}.{advice}"


def _keys_of_names(words: Collection[str], reader: Principal, keys: Sequence[str]) -> dict[str, str]:
    found = _stored_names([(key, word) for key in keys for word in words])
    if reader.is_scoped:  # it must not learn of a name outside its scope
        found = {(key, word) for key, word in found if search_runs(Query((QueryTerm(key, (word,)),)), reader).exists()}
    return {word: key for key in reversed(keys) for word in words if (key, word) in found}


def _stored_names(names: Collection[tuple[str, str]]) -> set[tuple[str, str]]:
    """Those of these keys and values that some run has. One lookup by primary key."""
    by_id = [(hash64(text), (key, value)) for key, value in names for text in term_globs(key, [value])]
    stored = set(SearchTerm.objects.filter(id__in=[term_id for term_id, _ in by_id]).values_list("id", flat=True))
    return {name for term_id, name in by_id if term_id in stored}
