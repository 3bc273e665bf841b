import pytest

from infraledger.records.values import HIDDEN, ValueChange
from tests.support.records import change, plan
from tests.support.values import OPENED, VALUES_ON, record_with_values


@pytest.fixture
def runs(ledger, ci):
    ledger.rules(VALUES_ON)
    shared = plan("plan", change(OPENED.address))
    record_with_values(ci, [OPENED], phase="plan", plan=shared, intent="planned")
    ci.record(plan=shared, intent="applied")
    ci.record(plan=shared, stack="dns", intent="elsewhere")
    policy = ValueChange("a.b", "policy.Action", HIDDEN, ["s3:GetObject", "s3:PutObject"])
    record_with_values(ci, [policy, ValueChange("a.b", "script", 14, "set -e\nrm old.log")], intent="policy")
    ci.record(intent="none")


@pytest.mark.parametrize("limit", [300, 0])
def test_a_value_finds_the_runs_that_show_it(runs, auditor, monkeypatch, limit):
    monkeypatch.setattr("ledger.runs.search._HASHED_IDS_FACTOR", limit)
    expected = {
        "value:0.0.0.0/0": {"planned", "applied"},
        "value:10.0.0.0/8 phase:apply": {"applied"},
        "value:0.0.0.0": set(),
        "value:S3:PutObject": {"policy"},
        "value:s3:*": {"policy"},
        "value:s3:get*putobject": set(),
        "value:14,*/8": {"planned", "applied", "policy"},
        "value:old.log": {"policy"},
        "value:(hidden)": set(),
        "value:[(*\\": set(),
        "value:*": {"planned", "applied", "policy"},
        "-value:0.0.0.0/0": {"elsewhere", "policy", "none"},
        "-value:nothing": {"planned", "applied", "elsewhere", "policy", "none"},
        f"value:{'a*' * 1000}": set(),
    }
    assert {query: {run["intent"] for run in auditor.search(query)} for query in expected} == expected


def test_a_limited_token_finds_no_value_of_another_stack(runs, ledger):
    assert ledger.person("lee", "viewer", stack="dns").search("value:0.0.0.0/0") == []


def test_a_value_is_never_suggested(runs, viewer):
    assert viewer.open("/suggestions", q="value:0.").response.json() == {"queries": []}


def test_an_export_refuses_it(auditor):
    status, detail = auditor.refusal("/exports", {"format": "csv", "query": "value:0.0.0.0/0"})
    assert (status, "“value:” cannot be used here" in detail) == (400, True)
