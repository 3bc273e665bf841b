from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from infraledger.records.times import format_time
from ledger.accounts.principals import SERVER
from ledger.investigation.parameters import ParameterError, parse_parameters

NOW = datetime(2026, 11, 2, 9, tzinfo=UTC)


def ask(at="", window="", query=""):
    return parse_parameters(SERVER, at, window, query, NOW, ZoneInfo("Europe/Berlin"))


def test_with_nothing_given_it_is_the_last_day():
    assert (ask().at, ask().window) == (NOW, timedelta(hours=24))


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        (" Now ", "2026-11-02T09:00:00Z"),
        ("1h 30m ago", "2026-11-02T07:30:00Z"),
        ("3:10", "2026-11-02T02:10:00Z"),
        ("23:50", "2026-11-01T22:50:00Z"),
        ("2026-07-01 03:00", "2026-07-01T01:00:00Z"),
        ("2026-07-01", "2026-07-01T21:59:59Z"),
        ("2026-07-01T03:00:00.5Z", "2026-07-01T03:00:00.500000Z"),
        ("2026-07-01T03:00:00 05:00", "2026-06-30T22:00:00Z"),
        ("2026-07-01 03:00:00 UTC", "2026-07-01T03:00:00Z"),
        ("1782874800", "2026-07-01T03:00:00Z"),
    ],
)
def test_a_time_reads_as_people_and_alerts_write_it(typed, meant):
    assert (format_time(ask(typed).at), ask(typed).parsed_time.remark) == (meant, "")


def test_a_time_that_came_twice_is_the_second_and_offers_the_first():
    reading = ask("2026-10-25 02:30").parsed_time
    assert (format_time(reading.at), format_time(reading.alternative)) == (
        "2026-10-25T01:30:00Z",
        "2026-10-25T00:30:00Z",
    )
    assert "came twice in Europe/Berlin" in reading.remark


def test_a_time_that_was_skipped_moves_forward_and_says_so():
    reading = ask("2026-03-29 02:30").parsed_time
    assert format_time(reading.at) == "2026-03-29T01:30:00Z"
    assert reading.remark.endswith("no 02:30 on 2026-03-29 in Europe/Berlin. This is 03:30 CEST.")


@pytest.mark.parametrize(
    ("parameter", "typed"),
    [
        *(("at", text) for text in ("soon", "25:00", "2026-02-30", "0001-01-01 00:00", "9999-12-31T23:59Z", "\x00")),
        *(("window", text) for text in ("6", "0h", "-1h", "400d")),
        ("query", "stak:x"),
    ],
)
def test_what_does_not_read_is_refused_by_name(parameter, typed):
    with pytest.raises(ParameterError) as refusal:
        ask(**{parameter: typed})
    assert parameter.startswith(refusal.value.parameter)


def test_the_api_refuses_it_with_the_sentence(auditor):
    response = auditor.get("/investigation", window="6")
    assert (response.status_code, response.json()["detail"].partition(".")[0]) == (400, "window: “6” is not a duration")
