"""Parses times and durations in the forms that scripts write, and formats them for storage."""

from __future__ import annotations

import re
from datetime import datetime, timedelta, timezone

from infraledger.records.errors import InvalidValueError, quoted

EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)

UNIT_SECONDS = {"w": 604800, "d": 86400, "h": 3600, "m": 60, "s": 1}
_DURATION_PART = r"([0-9]{1,10} *|an? +)(weeks?|days?|hours?|hrs?|minutes?|mins?|seconds?|secs?|[wdhms])"
DURATION_PATTERN = rf"(?:{_DURATION_PART} *){{1,5}}"  # in lower case
_MAX_DURATION_SECONDS = 36525 * 86400
_EXAMPLE = "2026-03-02T10:04:11Z"
_EPOCH_SECONDS = re.compile(r"\d+(\.\d+)?", re.ASCII)
# As the client writes a time and the ledger stores it. It is read five times as fast as the other forms.
_USUAL_TIME = re.compile(r"(\d{4}-\d\d-\d\dT(?:[01]\d|2[0-3]):\d\d:[0-5]\d(?:\.\d{6})?)(?:Z|\+00:00)", re.ASCII)
_TIME = re.compile(
    r"(\d{4})-(\d\d)-(\d\d)(?:(?:T| +)(\d\d):(\d\d)(?::(\d\d)(?:[.,](\d+))?)?)?"
    r" *(Z|UTC|GMT|([+-])(\d\d)(?::?([0-5]\d))?(?: UTC)?)?",
    re.ASCII | re.IGNORECASE,
)


def parse_time(text: str) -> datetime:
    """RFC 3339 (also with a space for the T, or ` UTC` for the Z) or epoch seconds, as a time in UTC."""
    try:
        moment = _from_epoch(text) if _EPOCH_SECONDS.fullmatch(text) else _from_calendar(text)
    except InvalidValueError:
        raise
    except (ValueError, OverflowError):
        raise InvalidValueError(f"{quoted(text)} is not a time in the calendar.") from None
    if moment < EPOCH:
        raise InvalidValueError(f"{quoted(text)} is before 1970. Leave out a time that is not known.")
    return moment


def format_time(moment: datetime) -> str:
    return moment.astimezone(timezone.utc).isoformat().replace("+00:00", "Z")


def _from_epoch(text: str) -> datetime:
    seconds, _, fraction = text.partition(".")
    if len(seconds) > 11:
        raise InvalidValueError(
            f"{quoted(text)} is too large for epoch seconds. Give seconds, or a time like {_EXAMPLE}."
        )
    if len(seconds) == 8:
        raise InvalidValueError(f"{quoted(text)} could be a date or epoch seconds. Give a time like {_EXAMPLE}.")
    return EPOCH + timedelta(seconds=int(seconds), microseconds=_microseconds(fraction))


def _from_calendar(text: str) -> datetime:
    if usual := _USUAL_TIME.fullmatch(text):
        return datetime.fromisoformat(f"{usual[1]}+00:00")
    match = _TIME.fullmatch(text)
    if not match:
        raise InvalidValueError(f"{quoted(text)} is not a time. Write it like {_EXAMPLE}, or as epoch seconds.")
    year, month, day, hour, minute, second, fraction, zone, sign, zone_hours, zone_minutes = match.groups("")
    if not zone:
        raise InvalidValueError(f"{quoted(text)} has no time zone, so it is ambiguous. Write it like {_EXAMPLE}.")
    offset = timedelta(hours=int(zone_hours or 0), minutes=int(zone_minutes or 0))
    seconds = 59 if second == "60" else int(second or 0)  # Python has no leap seconds
    clock = (int(hour or 0), int(minute or 0), seconds, _microseconds(fraction))
    local = datetime(int(year), int(month), int(day), *clock, tzinfo=timezone(-offset if sign == "-" else offset))
    return local.astimezone(timezone.utc)


def _microseconds(fraction: str) -> int:
    return int(fraction[:6].ljust(6, "0"))


def parse_duration(text: str) -> timedelta:
    """`90m`, `1h30m`, `30d`, `24 hours`. A bare number could be in any unit, and is refused."""
    if not re.fullmatch(DURATION_PATTERN, text.lower().strip()):
        raise InvalidValueError(f"{quoted(text)} is not a duration. Write it like 30m, 4h or 90d.")
    seconds = duration_seconds(text)
    if not 0 < seconds <= _MAX_DURATION_SECONDS:
        raise InvalidValueError(f"{quoted(text)} must be more than nothing, and at most 100 years.")
    return timedelta(seconds=seconds)


def duration_seconds(text: str) -> int:
    """For a text that matches DURATION_PATTERN."""
    parts = re.findall(_DURATION_PART, text.lower())
    return sum((1 if count.startswith("a") else int(count)) * UNIT_SECONDS[unit[0]] for count, unit in parts)


def format_duration(duration: timedelta) -> str:
    seconds = int(duration.total_seconds())
    unit = next(unit for unit in "dhms" if seconds % UNIT_SECONDS[unit] == 0)
    return f"{seconds // UNIT_SECONDS[unit]}{unit}"
