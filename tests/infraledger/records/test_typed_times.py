from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from infraledger.records.errors import InvalidValueError
from infraledger.records.times import format_time
from infraledger.records.typed_times import parse_typed_time, parse_unambiguous_time

NOW = datetime(2026, 11, 2, 9, tzinfo=UTC)
BERLIN = ZoneInfo("Europe/Berlin")


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("yesterday", "2026-10-31T23:00:00Z"),
        ("Yesterday 15:30", "2026-11-01T14:30:00Z"),
        ("yesterday at 3:30 pm", "2026-11-01T14:30:00Z"),
        ("12am", "2026-11-01T23:00:00Z"),
        ("00:00", "2026-11-01T23:00:00Z"),
        ("2 hours ago", "2026-11-02T07:00:00Z"),
        ("an hour ago", "2026-11-02T08:00:00Z"),
        ("24\N{NO-BREAK SPACE}hours", "2026-11-01T09:00:00Z"),
        ("last 7 days", "2026-10-26T09:00:00Z"),
        ("1 h 5 min", "2026-11-02T07:55:00Z"),
        ("in 40 minutes", "2026-11-02T09:40:00Z"),
        ("just now", "2026-11-02T09:00:00Z"),
        ("2026/3/1", "2026-02-28T23:00:00Z"),
        ("1 March 2026", "2026-02-28T23:00:00Z"),
        ("Mar 1, 2026 10:00", "2026-03-01T09:00:00Z"),
        ("20 Dec 14:05 UTC", "2025-12-20T14:05:00Z"),
        ("2 Nov 2026, 08:00 CET", "2026-11-02T07:00:00Z"),
        ("2026-10-25 02:30:00 CEST", "2026-10-25T00:30:00Z"),
        ("2026-10-25 02:30:00 CET", "2026-10-25T01:30:00Z"),
        ("2026-07-01 12:00 JST", "2026-07-01T03:00:00Z"),
        ("2026-07-01 12:00:00 UTC+0545", "2026-07-01T06:15:00Z"),
        ("2026-07-01 12:00:00 UTC-03", "2026-07-01T15:00:00Z"),
        ("2026-07-01 12:00:00.5 +0000 UTC", "2026-07-01T12:00:00.500000Z"),
    ],
)
def test_a_time_reads_as_people_type_it_and_pages_print_it(typed, meant):
    assert format_time(parse_unambiguous_time(typed, NOW, BERLIN)) == meant


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("30 days", "2026-12-02T09:00:00Z"),
        ("09:00", "2026-11-03T08:00:00Z"),
        ("1 Mar", "2027-02-28T23:00:00Z"),
        ("2 days ago", "2026-10-31T09:00:00Z"),
    ],
)
def test_an_expiry_looks_ahead(typed, meant):
    assert format_time(parse_unambiguous_time(typed, NOW, BERLIN, ahead=True)) == meant


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("1405", "Write it like 14:05"),
        ("20260301", "is not a time"),
        ("01/02/2026", "The day or the month could be first"),
        ("1.2.2026 10:00", "The day or the month could be first"),
        ("3 months", "is not a time"),
        ("", "is not a time"),
        ("UTC", "is not a time"),
        ("31 Feb", "calendar"),
        ("13:00 am", "calendar"),
        ("2026-07-01 12:00 IST", "more than one time zone"),
        ("2026-01-01 12:00 CEST", "no time zone on that day"),
        ("2026-10-25 02:30", "The clocks change"),
    ],
)
def test_nothing_is_guessed(typed, cause):
    with pytest.raises(InvalidValueError, match=cause):
        parse_unambiguous_time(typed, NOW, BERLIN)


def test_with_no_zone_to_assume_a_clock_time_must_name_one():
    assert format_time(parse_typed_time("yesterday 15:30 UTC", NOW, None).at) == "2026-11-01T15:30:00Z"
    with pytest.raises(InvalidValueError, match="has no time zone"):
        parse_typed_time("yesterday 15:30", NOW, None)


@pytest.mark.parametrize(
    ("typed", "past", "future"),
    [("Friday 12:00", "10-30", "11-06"), ("monday 9am", "11-02", "11-09"), ("monday 12:00", "10-26", "11-02")],
)
def test_a_weekday_is_the_latest_or_in_an_expiry_the_next(typed, past, future):
    assert [f"{parse_typed_time(typed, NOW, BERLIN, ahead=ahead).at:%m-%d}" for ahead in (False, True)] == [
        past,
        future,
    ]
