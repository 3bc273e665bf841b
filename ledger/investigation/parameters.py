"""Parses an investigation's parameters: a moment, a window and a query."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta, tzinfo

from infraledger.query.grammar import Query, QueryError
from infraledger.records.errors import InvalidValueError, quoted
from infraledger.records.times import EPOCH, parse_duration
from infraledger.records.typed_times import parse_typed_time
from ledger.accounts.errors import InvalidRequestError
from ledger.accounts.principals import Principal
from ledger.runs.typed_queries import TypedQuery, read_query

DEFAULT_WINDOW = timedelta(hours=24)
MAX_WINDOW = timedelta(days=366)

_END_OF_DAY = timedelta(days=1, seconds=-1)
_PERIOD_IN_QUERY = "A time in the query does not move the window. Change when it broke, or how far to look back."


class ParameterError(InvalidRequestError):
    def __init__(self, parameter: str, sentence: str) -> None:
        super().__init__(f"{parameter}: {sentence}")
        self.parameter, self.sentence = parameter, sentence


@dataclass(frozen=True)
class ParsedTime:
    """A moment. If a change of the clocks made it ambiguous, `remark` says which time was chosen."""

    at: datetime
    remark: str = ""
    alternative: datetime | None = None


@dataclass(frozen=True)
class InvestigationParameters:
    parsed_time: ParsedTime
    window: timedelta
    typed_query: TypedQuery
    now: datetime

    @property
    def query(self) -> Query:
        return self.typed_query.query

    @property
    def at(self) -> datetime:
        return self.parsed_time.at

    @property
    def latest(self) -> datetime:
        """The end of the moment's second. People type whole seconds, but arrival times have microseconds."""
        return self.at.replace(microsecond=999_999)

    @property
    def since(self) -> datetime:
        return self.at - self.window

    @property
    def until(self) -> datetime:
        """The end of the short period after the moment that is also shown."""
        return self.at + self.window / 8


def parse_parameters(
    reader: Principal, at: str, window: str, query: str, now: datetime, zone: tzinfo = UTC
) -> InvestigationParameters:
    """Each may be empty. A time that names no zone is in `zone`."""
    parameter = "at"
    try:
        parsed_time = _parse_moment(at.strip() or "now", now, zone)
        parameter = "window"
        duration = _parse_window(window.strip())
        parameter = "q"
        read = read_query(query, reader, now, zone)
        if read.query.periods:
            read = replace(read, limits=(*read.limits, _PERIOD_IN_QUERY))
        return InvestigationParameters(parsed_time, duration, read, now)
    except (InvalidValueError, QueryError) as error:
        raise ParameterError(parameter, str(error)) from None


def _parse_window(text: str) -> timedelta:
    window = parse_duration(text) if text else DEFAULT_WINDOW
    if window > MAX_WINDOW:
        raise InvalidValueError(f"{quoted(text)} is too long. A window is at most {MAX_WINDOW.days} days.")
    return window


def _parse_moment(typed: str, now: datetime, zone: tzinfo) -> ParsedTime:
    """Of a time that came twice, uses the second, so that changes before either are included."""
    time = parse_typed_time(typed, now, zone, time_of_day=_END_OF_DAY)
    if not EPOCH <= time.at <= now + MAX_WINDOW:
        raise InvalidValueError(f"{quoted(typed)} is before 1970, or more than a year from now.")
    if typed.lower() == "today":  # the end of the day is still to come
        return ParsedTime(now)
    if not time.ambiguous:
        return ParsedTime(time.at)
    local = f"{time.ambiguous:%H:%M on %Y-%m-%d}"
    if time.repeated_at:
        remark = f"The clocks went back, so {local} came twice in {zone}. This is the second time."
        return ParsedTime(time.repeated_at, remark, alternative=time.at)
    used = f"{time.at.astimezone(zone):%H:%M %Z}"
    return ParsedTime(time.at, f"The clocks went forward, so there was no {local} in {zone}. This is {used}.")
