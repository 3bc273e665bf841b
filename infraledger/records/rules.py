"""The rules, as an entry holds them: parsed, with defaults filled in. docs/rules.md describes the file."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta

from infraledger.records.field_types import (
    AMOUNT,
    BOOLEAN,
    DURATION,
    ENVIRONMENT,
    LOWER_CASE,
    TEXT,
    TIME,
    VERBATIM,
    WHOLE_NUMBER,
    StrEnum,
    one_of,
)
from infraledger.records.fields import ListOf, MapOf, Record, optional, required, unknown_fields
from infraledger.records.json_documents import Json

DEFAULT_KEEP_VALUES = timedelta(days=400)

_NAMES = ListOf(TEXT)
_GLOBS = ListOf(LOWER_CASE)
_ESCAPE_OR_CLASS = re.compile(r"\\.|\[\^?\]?(?:\\.|[^\]\\])*\]")

TICKET_PLACEHOLDER = "{ticket}"


class PlanReview(StrEnum):
    CHANGES = "changes"
    FILE = "file"
    NONE = "none"


class TrustLevel(StrEnum):
    CLAIMED = "claimed"
    VERIFIED = "verified"


@dataclass(frozen=True)
class People(Record):
    """Who is a bot, who is the same person, and who is in which team."""

    bots: tuple[str, ...] = optional(_GLOBS, default=("*[bot]",))
    aliases: Mapping[str, tuple[str, ...]] | None = optional(MapOf(_NAMES))
    teams: Mapping[str, tuple[str, ...]] | None = optional(MapOf(_NAMES))
    unknown: Mapping[str, Json] = unknown_fields()


@dataclass(frozen=True)
class TicketRules(Record):
    """How tickets are named, and where they are."""

    pattern: str | None = optional(TEXT, "A regular expression. Absent means names like OPS-123.")
    link: str | None = optional(TEXT, "An address with {ticket}: the name, or the pattern's group if it has one.")
    unknown: Mapping[str, Json] = unknown_fields()

    def validation_errors(self) -> Iterator[tuple[str, str]]:
        if self.link and not (self.link.startswith(("https://", "http://")) and TICKET_PLACEHOLDER in self.link):
            yield "link", f"Give an address like https://acme.atlassian.net/browse/{TICKET_PLACEHOLDER}."
        if self.pattern and (problem := _pattern_problem(self.pattern)):
            yield "pattern", problem


def _pattern_problem(pattern: str) -> str | None:
    try:
        if re.compile(pattern).fullmatch(""):
            return "This matches an empty text."
    except (re.error, OverflowError, RecursionError) as error:
        return f"This is not a regular expression: {error}."
    # Whoever writes a pull request chooses the text, and a repeated group can take exponential time.
    is_slow = re.search(r"\)[*+{]", _ESCAPE_OR_CLASS.sub("x", pattern))
    return "A group may be optional, but not repeated. Repeat a class instead, as in [A-Z-]+." if is_slow else None


@dataclass(frozen=True)
class Freeze(Record):
    """A period in which no apply may begin."""

    from_: datetime = required(TIME)
    until: datetime = required(TIME)
    reason: str | None = optional(TEXT)
    unknown: Mapping[str, Json] = unknown_fields()

    def validation_errors(self) -> Iterator[tuple[str, str]]:
        if self.until <= self.from_:
            yield "until", "A freeze must end after it starts."


@dataclass(frozen=True)
class FullReview(Record):
    """Any one condition raises the number of approvals."""

    approvals: int = optional(WHOLE_NUMBER, default=2)
    destroys: tuple[str, ...] = optional(_GLOBS, "Resource types. A replacement destroys too.", default=())
    touches: tuple[str, ...] = optional(_GLOBS, "Resource types.", default=())
    more_destroys_than: int | None = optional(WHOLE_NUMBER)
    monthly_cost_rise_above: str | None = optional(AMOUNT)
    unknown: Mapping[str, Json] = unknown_fields()


@dataclass(frozen=True)
class BreakGlassRules(Record):
    """Who may authorize a break-glass, for how long, and how soon it must be reviewed."""

    approvers: tuple[str, ...] | None = optional(_NAMES, "Absent means the environment's.")
    max_duration: timedelta = optional(DURATION, default=timedelta(days=1))
    review_within: timedelta = optional(DURATION, default=timedelta(hours=72))
    unknown: Mapping[str, Json] = unknown_fields()


@dataclass(frozen=True)
class OutsideChangeRules(Record):
    """How cloud and cluster audit logs map to the environment."""

    accounts: tuple[str, ...] = optional(_NAMES, default=())
    clusters: tuple[str, ...] = optional(_NAMES, default=())
    pipeline_identities: tuple[str, ...] = optional(_NAMES, default=())
    unknown: Mapping[str, Json] = unknown_fields()


@dataclass(frozen=True)
class Requirements(Record):
    """What an apply to a target must meet."""

    approvals: int = optional(WHOLE_NUMBER, default=0)
    approvers: tuple[str, ...] | None = optional(_NAMES, "Names and @teams. Absent means anybody.")
    approval_life: timedelta = optional(DURATION, default=timedelta(days=30))
    plan_review: PlanReview = optional(one_of(PlanReview), default=PlanReview.CHANGES)
    trust: TrustLevel = optional(one_of(TrustLevel), default=TrustLevel.CLAIMED)
    commit_variables: tuple[str, ...] = optional(_NAMES, "Variables that hold the commit's id.", default=())
    require_gate: bool = optional(BOOLEAN, default=False)
    policy_engines: tuple[str, ...] = optional(_GLOBS, default=())
    max_waiver: timedelta | None = optional(DURATION)
    promote_from: str | None = optional(ENVIRONMENT)
    drift_check_every: timedelta | None = optional(DURATION)
    ignore_drift: tuple[str, ...] = optional(_NAMES, "Globs of ADDRESS.ATTRIBUTE.", default=())
    # None when unset: a default would be dumped into the reports of older bundles, which would then not verify.
    record_values: bool | None = optional(BOOLEAN)
    hide_values: tuple[str, ...] = optional(_NAMES, "Globs of ADDRESS.PATH.", default=())
    keep_values: timedelta | None = optional(DURATION, "Absent means 400 days.")
    freezes: tuple[Freeze, ...] = optional(ListOf(Freeze), default=())
    full_review: FullReview | None = optional(FullReview)
    break_glass: BreakGlassRules = optional(BreakGlassRules, default=BreakGlassRules())
    outside: OutsideChangeRules | None = optional(OutsideChangeRules)
    unknown: Mapping[str, Json] = unknown_fields()


@dataclass(frozen=True)
class StackRules(Record):
    """Other requirements for some of an environment's stacks."""

    glob: str = required(LOWER_CASE)
    requirements: Requirements = required(Requirements)
    overrides: tuple[str, ...] = optional(_NAMES, "The keys that it sets; the others are inherited.", default=())
    unknown: Mapping[str, Json] = unknown_fields()


@dataclass(frozen=True)
class EnvironmentRules(Record):
    """One environment's part of the rules."""

    name: str = required(ENVIRONMENT)
    requirements: Requirements = required(Requirements)
    also: tuple[str, ...] = optional(_GLOBS, "Other environments under these rules.", default=())
    stacks: tuple[StackRules, ...] = optional(ListOf(StackRules), default=())
    unknown: Mapping[str, Json] = unknown_fields()


@dataclass(frozen=True)
class Rules(Record):
    """One version of the rules."""

    text: str = optional(VERBATIM, "The file, as it was pushed.", default="")
    people: People = optional(People, default=People())
    environments: tuple[EnvironmentRules, ...] = optional(ListOf(EnvironmentRules), default=())
    tickets: TicketRules | None = optional(TicketRules)
    unknown: Mapping[str, Json] = unknown_fields()
