"""The one parser of times that people type, in a query, a form or a flag. It reads every time that the pages print."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta, timezone, tzinfo

from infraledger.records.errors import InvalidValueError, quoted
from infraledger.records.times import DURATION_PATTERN, duration_seconds, parse_time

_MONTH_NAMES = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
_MONTHS = {name[:length]: number for number, name in enumerate(_MONTH_NAMES, 1) for length in (None, 3)} | {"sept": 9}
_MONTH = "|".join(_MONTHS)
_DAYS_FROM_TODAY = {"yesterday": -1, "today": 0, "tomorrow": 1}
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")

_NOW = ("now", "just now")
_DISTANCE = rf"(?P<before>in |last |past )?(?P<duration>{DURATION_PATTERN})(?P<ago>ago)?"
_DAY = (
    rf"(?P<relative_day>{'|'.join(_DAYS_FROM_TODAY)})|(?P<iso_day>\d{{4}}[-/]\d\d?[-/]\d\d?)"
    rf"|(?P<weekday>{'|'.join(_WEEKDAYS)})"
    rf"|(?P<named_day>\d\d? (?:{_MONTH})|(?:{_MONTH}) \d\d?(?![\d:]))(?:,? (?P<year>\d{{4}}))?"
)
_CLOCK = (
    r"(?P<hour>\d\d?)(?=:| ?[ap]m)(?::(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?)?"
    r"(?: ?(?P<half>[ap]m))?"
)
# An abbreviation must be in capitals, so that the word after a time in a query is not taken for one.
_ZONE = (
    r"(?P<utc>z|utc|gmt)|(?:utc|gmt)?(?P<sign>[+-])(?P<hours>\d\d?)(?::?(?P<minutes>[0-5]\d))?(?: utc)?"
    r"|(?P<abbreviation>(?-i:[A-Z]{2,3}T|MSK|WIB|WITA|ChST))"
)
_CALENDAR_TIME = rf"(?:{_DAY})?(?:(?:^|t|,? (?:at )?){_CLOCK})?(?:(?<=.) ?(?:{_ZONE}))?"
# In a URL, the unescaped plus sign of an offset arrives as a space.
_UNESCAPED_PLUS = r"(?<=[tT])(\d\d:\d\d:\d\d(?:\.\d+)?) (?=\d\d:\d\d$)"
_FLAGS = re.ASCII | re.IGNORECASE


@dataclass(frozen=True)
class TypedTime:
    at: datetime  # in UTC. For an ambiguous local time, by the offset from before the clocks changed
    ambiguous: datetime | None = None  # the local time, if a change of the clocks skipped or repeated it
    repeated_at: datetime | None = None  # its second occurrence, if it was repeated


def parse_typed_time(
    typed: str, now: datetime, zone: tzinfo | None, *, time_of_day: timedelta = timedelta(), ahead: bool = False
) -> TypedTime:
    """`now`, `2 hours ago`, `yesterday 15:30`, `03:10`, `2 Mar 2026, 03:10 CET`, RFC 3339 or epoch seconds.

    A time that names no zone is in `zone`, and is refused if that is None. A date alone is at `time_of_day`.
    `2h`, `03:10`, `monday` and `2 Mar` are in the past or, with `ahead`, in the future.
    """
    text = _normalize(typed)
    try:
        if text.lower() in _NOW:
            return TypedTime(now)
        if distance := re.fullmatch(_DISTANCE, text, _FLAGS):
            return TypedTime(_at_distance(distance, now, ahead))
        if text and (parts := re.fullmatch(_CALENDAR_TIME, text, _FLAGS)):
            return _calendar_time(parts, now, zone, time_of_day, ahead)
    except InvalidValueError:
        raise
    except (ValueError, OverflowError):
        raise InvalidValueError(f"{quoted(typed)} is not a time in the calendar.") from None
    if re.fullmatch(r"\d{9,}(\.\d+)?", text, _FLAGS):
        return TypedTime(parse_time(text))
    raise InvalidValueError(f"{quoted(typed)} is not a time. {_hint(text, ahead)}")


def parse_unambiguous_time(typed: str, now: datetime, zone: tzinfo | None, *, ahead: bool = False) -> datetime:
    """For a time that is recorded. One that the clocks skip or repeat needs its offset."""
    parsed = parse_typed_time(typed, now, zone, ahead=ahead)
    if parsed.ambiguous:
        raise InvalidValueError(f"The clocks change at {quoted(typed)}. Add an offset, such as +01:00.")
    return parsed.at


def looks_like_time(typed: str) -> bool:
    """Whether it has the form of a time, valid or not."""
    text = _normalize(typed)
    return text.lower() in _NOW or any(re.fullmatch(form, text, _FLAGS) for form in (_DISTANCE, _CALENDAR_TIME))


def depends_on_zone(typed: str) -> bool:
    """A date or a time of day does, and an age does not."""
    return bool(re.fullmatch(_CALENDAR_TIME, _normalize(typed), _FLAGS))


def format_typed_time(at: datetime, zone: tzinfo, timespec: str = "seconds") -> str:
    """Local time that parses back to `at`. It has an offset only in the hour that the clocks repeat."""
    local = at.astimezone(zone)
    clock = local.replace(tzinfo=None)
    return (local if len(instants_at(clock, zone)) > 1 else clock).isoformat(" ", timespec)


def instants_at(clock: datetime, zone: tzinfo) -> list[datetime]:
    """When the zone's clocks showed this local time, earliest first. Twice or never, when the clocks change."""
    instants = {clock.replace(tzinfo=zone, fold=fold).astimezone(timezone.utc) for fold in (0, 1)}
    return sorted(instant for instant in instants if instant.astimezone(zone).replace(tzinfo=None) == clock)


def _in_zone(clock: datetime, zone: tzinfo) -> TypedTime:
    at, instants = clock.replace(tzinfo=zone).astimezone(timezone.utc), instants_at(clock, zone)
    return TypedTime(at) if len(instants) == 1 else TypedTime(at, clock, instants[1] if instants else None)


def _normalize(typed: str) -> str:
    return re.sub(_UNESCAPED_PLUS, r"\1+", " ".join(typed.split()), flags=re.ASCII)


def _hint(text: str, ahead: bool) -> str:
    if re.match(r"\d\d?[-/.]\d\d?[-/.]\d", text):
        return "The day or the month could be first. Write it like 2026-03-31 or 31 Mar 2026."
    if ahead:
        return "Write it like 30d, tomorrow 18:00 or 2027-03-31."
    return "Write it like 14:05, 2 hours ago, yesterday 15:30 or 2026-03-31 14:05."


def _at_distance(parts: re.Match[str], now: datetime, ahead: bool) -> datetime:
    distance, before = timedelta(seconds=duration_seconds(parts["duration"])), (parts["before"] or "").lower()
    is_future = not parts["ago"] and (before == "in " if before else ahead)
    return now.replace(microsecond=0) + distance if is_future else now - distance


def _calendar_time(
    parts: re.Match[str], now: datetime, zone: tzinfo | None, time_of_day: timedelta, ahead: bool
) -> TypedTime:
    def clock_in(named: tzinfo) -> datetime:
        clock = _clock(parts)
        day = _day(parts, clock, now.astimezone(named), ahead)
        return datetime.combine(day, clock) if clock else datetime.combine(day, time()) + time_of_day

    if abbreviation := parts["abbreviation"]:
        return TypedTime(_in_abbreviated_zone(abbreviation, clock_in, zone))
    if parts["utc"] or parts["sign"]:
        offset = timedelta(hours=int(parts["hours"] or 0), minutes=int(parts["minutes"] or 0))
        zone = timezone(-offset if parts["sign"] == "-" else offset)
    if zone is None:
        raise InvalidValueError(f"{quoted(parts[0])} has no time zone. Add UTC, or an offset such as +01:00.")
    return _in_zone(clock_in(zone), zone)


def _clock(parts: re.Match[str]) -> time | None:
    if not parts["hour"]:
        return None
    hour, half = int(parts["hour"]), (parts["half"] or "").lower()
    if half == "am" and hour > 12:
        raise ValueError(hour)
    if half and hour <= 12:
        hour = hour % 12 + (12 if half == "pm" else 0)
    second = 59 if parts["second"] == "60" else int(parts["second"] or 0)  # Python has no leap seconds
    return time(hour, int(parts["minute"] or 0), second, int((parts["fraction"] or "")[:6].ljust(6, "0")))


def _day(parts: re.Match[str], clock: time | None, now: datetime, ahead: bool) -> date:
    today = now.date()
    if parts["relative_day"]:
        return today + timedelta(days=_DAYS_FROM_TODAY[parts["relative_day"].lower()])
    if parts["weekday"]:
        days = (_WEEKDAYS.index(parts["weekday"].lower()) - today.weekday()) % 7
        is_to_come = days > 0 or (clock or time()) > now.time()
        return today + timedelta(days=days + 7 * (ahead - is_to_come))
    if parts["iso_day"]:
        return date(*map(int, re.split("[-/]", parts["iso_day"])))
    if parts["named_day"]:
        number, name = sorted(parts["named_day"].lower().split())
        month, day = _MONTHS[name], int(number)
        this_year = (today.month, today.day)
        years = ((month, day) < this_year) if ahead else -((month, day) > this_year)
        return date(int(parts["year"] or today.year + years), month, day)
    assert clock is not None  # the pattern matches nothing without a day or a clock
    return today + timedelta(days=(clock <= now.time()) if ahead else -(clock > now.time()))


def _in_abbreviated_zone(abbreviation: str, clock_in: Callable[[tzinfo], datetime], zone: tzinfo | None) -> datetime:
    """By `zone` if that uses the abbreviation at that time. Otherwise all the zones that use it must agree."""
    from zoneinfo import ZoneInfo, available_timezones  # slow to import, and few times need it

    def instants_in(zones: Iterable[tzinfo]) -> set[datetime]:
        found = ((instant, other) for other in zones for instant in instants_at(clock_in(other), other))
        return {instant for instant, other in found if instant.astimezone(other).tzname() == abbreviation}

    instants = instants_in([zone] if zone else []) or instants_in(map(ZoneInfo, available_timezones()))
    if len(instants) != 1:
        why = "stands for more than one time zone" if instants else "is no time zone on that day"
        raise InvalidValueError(f"{quoted(abbreviation)} {why}. Give an offset instead, such as +01:00.")
    return instants.pop()
