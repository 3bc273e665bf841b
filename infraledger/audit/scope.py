"""Resolves an export's parameters to absolute times, and matches targets against its query."""

from __future__ import annotations

from datetime import datetime, timezone, tzinfo

from infraledger.engine.index_keys import HasTarget, Target
from infraledger.engine.message_formatting import join_names
from infraledger.query.grammar import Query, QueryTerm, format_term, parse_query, refuse_value_terms, split_query
from infraledger.query.query_keys import PERIOD_KEYS, TARGET_KEYS
from infraledger.records.errors import FieldError, RecordError, storable
from infraledger.records.exports import ExportParameters


def normalize_target(target: HasTarget) -> Target:
    """In lower case and with unstorable characters replaced, which is how queries and waivers compare names."""
    return Target(storable(target.stack).lower(), storable(target.environment).lower())


class ExportScope:
    def __init__(self, query: Query) -> None:
        terms = (term for term in query.terms if term.key in TARGET_KEYS)
        self._terms = [QueryTerm(term.key, tuple(map(storable, term.values)), term.negated) for term in terms]
        self.other_terms = Query(tuple(term for term in query.terms if term.key not in TARGET_KEYS), query.periods)

    def includes(self, target: HasTarget) -> bool:
        names = normalize_target(target)
        return all(term.matches(getattr(names, TARGET_KEYS[term.key])) for term in self._terms)

    def may_overlap(self, stacks: str | None, environments: str | None) -> bool:
        """Whether some target in this scope could match both globs."""
        names = normalize_target(Target(stacks or "*", environments or "*"))
        return all(term.may_match(getattr(names, TARGET_KEYS[term.key])) for term in self._terms)

    def __str__(self) -> str:
        return f"{self._describe('stack')} in {self._describe('env')}"

    def _describe(self, key: str) -> str:
        terms = [term for term in self._terms if term.key == key]
        wanted = [
            join_names(term.values, limit=len(term.values), conjunction="or") for term in terms if not term.negated
        ]
        unwanted = [value for term in terms if term.negated for value in term.values]
        words = f"the {TARGET_KEYS[key]} {' that is also '.join(wanted)}" if wanted else f"every {TARGET_KEYS[key]}"
        return f"{words} but {join_names(unwanted, limit=len(unwanted))}" if unwanted else words


def resolve_parameters(
    query: str,
    now: datetime,
    zone: tzinfo = timezone.utc,
    *,
    since: datetime | None = None,
    until: datetime | None = None,
    sample_size: int = 0,
    seed: str | None = None,
    whole_history: bool = False,
) -> ExportParameters:
    """Moves the query's `since` and `until` terms into the period. Raises for an invalid query or parameter."""
    parsed = parse_query(query, now, zone)
    refuse_value_terms(parsed, "an export is made from the log, which holds no values")
    periods = parsed.periods
    since = max(filter(None, [since, *(period.since for period in periods)]), default=None)
    until = min(filter(None, [until, *(period.until for period in periods)]), default=None)
    parameters = ExportParameters(
        since=since and since.astimezone(timezone.utc),
        until=until and until.astimezone(timezone.utc),
        zone=str(zone),
        local_since=_local_time_text(since, zone),
        local_until=_local_time_text(until, zone),
        query=" ".join(format_term(term) for term in split_query(query) if term.key not in PERIOD_KEYS),
        sample_size=sample_size,
        seed=(seed or "").strip() or None,
        whole_history=whole_history or None,
    )
    if errors := [FieldError(f"/{name}", detail) for name, detail in parameters.validation_errors()]:
        raise RecordError(errors)
    return parameters


def _local_time_text(time: datetime | None, zone: tzinfo) -> str | None:
    try:
        return time.astimezone(zone).isoformat() if time else None
    except OverflowError:  # the year 9999 has no next day
        return None
