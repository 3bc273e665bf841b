"""The days that "last week" or "this quarter" stands for."""

from __future__ import annotations

from datetime import date, timedelta

_MONTHS_IN = {"month": 1, "quarter": 3, "year": 12}
CALENDAR_PERIODS = frozenset(f"{which}-{unit}" for which in ("this", "last") for unit in ("week", *_MONTHS_IN))


def period_days(name: str, today: date) -> tuple[date, date]:
    """The first and last day of one of CALENDAR_PERIODS, or of such as `30-days`. None goes past today."""
    which, unit = name.split("-")
    if unit == "days":
        return today - timedelta(days=int(which) - 1), today
    start = _period_start(today, unit)
    if which == "this":
        return start, today
    last = start - timedelta(days=1)
    return _period_start(last, unit), last


def _period_start(day: date, unit: str) -> date:
    if unit == "week":
        return day - timedelta(days=day.weekday())
    return day.replace(month=day.month - (day.month - 1) % _MONTHS_IN[unit], day=1)
