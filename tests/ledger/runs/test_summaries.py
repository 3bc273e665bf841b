"""A listed run is the same whether its summary comes from the log's body or is stored."""

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from infraledger.records.json_documents import canonical_json
from ledger.runs.models import RunSummary
from tests.support import records

MANY = {"changes": [records.change(f"aws_route53_record.host[{number}]") for number in range(400)]}


def listed(auditor):
    [run] = auditor.get("/runs").json()["results"]
    return run


def brief(full, names):
    """What the list should show of the run's own document."""
    long = {"plan": ("changes", "drift", "ignored_drift"), "result": ("changes", "errors")}
    parts = {
        part: {name: value for name, value in full[part].items() if name not in long[part]}
        for part in long.keys() & full.keys()
    }
    return {name: full[name] for name in names} | parts


@pytest.mark.parametrize(
    ("fields", "is_stored"),
    [({}, False), ({"plan": MANY}, True), ({"from_a_later_client": 1}, True)],
    ids=["small", "large", "unknown field"],
)
def test_a_listed_run_is_its_document_without_the_long_lists(ci, auditor, fields, is_stored):
    sent = records.complete_run(**fields)
    full, shown = auditor.run(ci.make("/runs", sent)), listed(auditor)

    assert shown == brief(full, shown)
    assert sent.keys() - shown.keys() == sent.keys() & {"history", "policy_results", "from_a_later_client"}
    assert shown.keys() >= {"id", "began_at", "late", "proven", "originals", "index", "sender", "verdict", "findings"}
    assert ("network" in RunSummary.objects.get().document.partition('"stack":')[2]) == is_stored


def test_a_listed_run_has_what_only_its_start_said_and_its_corrections(ledger, ci, auditor):
    ci.record(key="one", status="started", actor="alice", intent="Resize")
    run = ci.record(key="one")
    ledger.person("olga", "operator").make(f"/runs/{run['id']}/notes", {"corrects": "intent", "text": "Shrink"})
    shown = listed(auditor)
    assert (shown["actor"], shown["intent"], shown["originals"]) == ("alice", "Shrink", {"intent": "Resize"})


def test_an_ordinary_run_stores_an_empty_summary(ci):
    ci.record(phase="plan", ticket="OPS-1", plan=records.plan())
    assert RunSummary.objects.get().document == "{}"


def test_a_list_reads_no_large_body(ci, auditor):
    ci.record(plan=MANY)
    with CaptureQueriesContext(connection) as queries:
        listed(auditor)
    assert ["'{}'" in query["sql"] for query in queries if "log_body" in query["sql"]] == [True]


def test_a_whole_summary_from_before_an_upgrade_is_listed_until_it_is_rebuilt(ci, auditor):
    ci.record(plan=records.plan())
    shown = listed(auditor)
    RunSummary.objects.update(document=canonical_json({name: shown[name] for name in shown.keys() - {"url"}}))
    assert listed(auditor) == shown
