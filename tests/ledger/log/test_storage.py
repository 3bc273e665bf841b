import json

import pytest
from django.db import IntegrityError, transaction

from ledger import append
from ledger.log.entries import entries_from
from ledger.log.head import current_frontier, write_entries
from ledger.log.models import LogBody
from ledger.runs.models import RunRow
from tests.support.records import failure, run
from tests.support.tampering import behind_the_triggers, sql


@pytest.mark.parametrize("replication_role", ["origin", "replica"])
@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE log_entry SET envelope = ''",
        "UPDATE log_body SET body = ''",
        "UPDATE log_head SET size = size - 1",
        "UPDATE log_head SET frontier = ''",
        "INSERT INTO log_body VALUES (0, '', '') ON CONFLICT (index) DO UPDATE SET body = ''",
        *(f"{verb} {table}" for verb in ("DELETE FROM", "TRUNCATE") for table in ("log_entry", "log_body", "log_head")),
    ],
)
def test_postgresql_itself_refuses_to_change_the_log(ledger, statement, replication_role):
    sql(f"SET LOCAL session_replication_role = {replication_role}")
    with pytest.raises(IntegrityError, match="The log only grows"), transaction.atomic():
        sql(statement)


def test_received_at_does_not_follow_a_clock_that_goes_back(ci, auditor):
    behind_the_triggers("UPDATE log_head SET received_at = '2100-01-01Z'")
    assert auditor.run(ci.record())["received_at"] == "2100-01-01T00:00:00Z"


def test_a_failure_late_in_an_append_leaves_nothing_behind_and_no_gap(ci, monkeypatch):
    size, checkpoint = current_frontier().size, ci.get("/log/checkpoint").text
    with monkeypatch.context() as patch:
        patch.setattr(append, "write_entries", lambda *rows: (write_entries(*rows), sql("SELECT 1 / 0")))
        with pytest.raises(Exception, match="division by zero"):
            ci.post("/runs", run(policy_results=[failure()]))
    assert (LogBody.objects.count(), RunRow.objects.count(), ci.get("/log/checkpoint").text) == (size, 0, checkpoint)
    assert ci.record()["index"] == size


def test_large_bodies_make_a_page_shorter_and_lose_nothing(ci):
    first = ci.record(intent="x" * 5_000_000)["index"]
    for _ in range(2):
        ci.record(intent="y" * 5_000_000)
    assert [[entry.index - first for entry in entries_from(first + at)] for at in (0, 2)] == [[0, 1], [2]]
    assert len(json.loads(entries_from(first)[0].body)["record"]["intent"]) == 5_000_000
