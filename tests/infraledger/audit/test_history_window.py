"""An export reads only the bodies near its period, and must still give the rows of the whole history."""

import json
import random
from datetime import timedelta

import pytest

from infraledger.audit.bundle import BODIES, WINDOW
from tests.infraledger.audit.test_needed_entries import random_history
from tests.support.bundles import Key, SignedHistory, failures, relisted, verified
from tests.support.memory_ledger import START, edit, serials
from tests.support.records import commit

DAY = timedelta(days=1)


def rows(log, **parameters):
    with log.audit("env:prod", sample_size=3, seed="x", **parameters) as audit:
        return {name: list(table.rows) for name, table in audit.tables.items()}, audit.evidence, audit.counts


def body_indexes(bundle):
    return [json.loads(line)["index"] for line in bundle[BODIES].splitlines()]


def without_bodies(bundle, indexes):
    lines = (line for line in bundle[BODIES].splitlines(keepends=True) if json.loads(line)["index"] not in indexes)
    return bundle | {BODIES: b"".join(lines)}


def monthly(log, months):
    for _ in range(months):
        number, head = len(log.stored), commit(str(len(log.stored)))
        log.review(pull_request=number, commit=head)
        log.apply(environment="staging", author="alice", pull_request=number, head_commit=head)
        log.apply(
            author="alice", pull_request=number, head_commit=head, state=serials(len(log.runs), len(log.runs) + 1)
        )
        log.wait("30d")


def history(months):
    log = SignedHistory()
    log.rules('approvals = 1\npromote_from = "staging"')
    monthly(log, months)
    return log, {"since": log.now - 31 * DAY, "until": log.now}


@pytest.mark.parametrize("seed", range(12))
def test_rows_are_those_of_the_whole_history(seed, monkeypatch):
    monkeypatch.setattr("infraledger.audit.history_window.WINDOW", timedelta(hours=1))
    monkeypatch.setattr("infraledger.audit.history_window._LAST_BEFORE", 1)
    chance = random.Random(seed)
    log = random_history(chance)
    since = START + (log.now - START) * chance.random()
    period = {"since": since, "until": since + DAY}
    assert rows(log, **period) == rows(log, **period, whole_history=True)
    assert failures(log.bundle("env:prod", **period)) == []


def test_a_months_bodies_do_not_grow_with_the_history_before_or_after_it():
    (short, period), (long, later_period) = history(30), history(60)
    bundles = [short.bundle(**period), long.bundle(**later_period)]
    assert len({len(body_indexes(bundle)) for bundle in bundles}) == 1
    assert len(body_indexes(long.bundle(**period))) < len(body_indexes(bundles[0])) + 12
    outcome = verified(bundles[1])
    assert (outcome.failures, outcome.changes, outcome.bodies + outcome.omitted) == ([], 2, len(long.stored))
    assert bundles[1]["manifest"].startswith(b"infraledger bundle v2\n")
    assert b"Only the ledger says that" in bundles[1]["cover.txt"]


def test_the_keys_holder_can_withhold_no_body_of_the_window():
    log, period = history(20)
    bundle = log.bundle(**period)
    for index in body_indexes(bundle)[::4]:
        assert failures(relisted(without_bodies(bundle, [index]), Key()))[0].startswith(f"{BODIES}, entry {index}: ")


def test_an_old_review_is_read_and_cannot_be_had_without_those_after_it():
    log = SignedHistory()
    log.rules("approvals = 1")
    monthly(log, 3)
    old = len(log.stored)
    log.review(by="carol", pull_request=9999, decision="rejected")
    monthly(log, 30)
    since = log.now
    log.review(pull_request=9999)
    log.apply(author="alice", pull_request=9999)
    assert [row["findings"] for row in log.report("population", since=since)] == [["rejected"]]
    bundle = log.bundle(since=since)
    assert (failures(bundle), json.loads(bundle[WINDOW])["extended_to"]) == ([], [old])
    assert failures(relisted(without_bodies(bundle, [old + 1]), Key()))[0].startswith(f"{BODIES}, entry {old + 1}: ")


def test_drift_that_began_years_before_keeps_its_first_check():
    log = SignedHistory()
    for drift in [[edit()], [], [], *[[edit()]] * 60]:
        log.check(*drift)
        log.wait("20d")
    (row,) = log.report("outside-and-drift", since=log.now - 30 * DAY)
    assert row["seen_at"] < START + 61 * DAY
    assert "recurring" in row["detail"]


def test_a_run_whose_clock_is_years_out_is_in_the_window_of_its_arrival():
    log, _ = history(20)
    since = log.now
    log.apply(started_at=START, finished_at=START)
    late = len(log.stored) - 1
    monthly(log, 20)
    assert late in body_indexes(log.bundle(since=since, until=since + DAY))


def test_with_the_whole_history_no_window_is_accepted():
    log, period = history(20)
    whole, windowed = log.bundle(**period, whole_history=True), log.bundle(**period)
    assert (WINDOW in whole, verified(whole).omitted, len(body_indexes(whole))) == (False, 0, len(log.stored))
    forged = relisted(windowed | {"parameters.json": whole["parameters.json"]}, Key())
    assert "is missing" in failures(forged)[0]


def test_a_bundle_whose_query_names_a_value_does_not_verify():
    log, period = history(2)
    bundle = log.bundle(**period)
    parameters = json.loads(bundle["parameters.json"]) | {"query": "value:0.0.0.0/0"}
    [failure] = failures(relisted(bundle | {"parameters.json": json.dumps(parameters).encode()}, Key()))
    assert "a bundle holds no values" in failure


@pytest.mark.parametrize(
    "text", [b"", b"[]", b'{"extended_to": [-1]}', b'{"extended_to": [9999]}', b'{"extended_to": 1}']
)
def test_a_damaged_list_of_extensions_is_named(text):
    log, period = history(18)
    assert failures(relisted(log.bundle(**period) | {WINDOW: text}, Key())) == [
        f"{WINDOW}: It is not a list of entries."
    ]
