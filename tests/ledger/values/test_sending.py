"""When the ledger asks for values, and what it does with those that arrive."""

import pytest

from infraledger.records import limits
from infraledger.records.values import HIDDEN, HIDDEN_CHANGED, ValueChange
from tests.support import records
from tests.support.tampering import tables_holding
from tests.support.values import OPENED, VALUES_ON, read_values, record_with_values, send_values

PLAN = records.plan("plan", records.change(OPENED.address))


def test_with_the_setting_off_none_are_asked_for_or_stored(ledger, ci, auditor):
    ledger.rules(VALUES_ON + "[environments.prod.stacks.vault]\nrecord_values = false\n[environments.dev]\n")
    for target in ({"environment": "dev"}, {"stack": "vault"}, {"environment": "unnamed"}):
        run = ci.record(plan=PLAN, **target)
        assert "send_values" not in run
        status, detail = ci.refusal(f"/runs/{run['id']}/values", {"values": [OPENED.document()]})
        assert (status, "record_values" in detail) == (400, True)
        assert read_values(auditor, run) == {"results": [], "state": "not-recorded", "cut": False}
    assert not tables_holding("10.0.0.0/8")


def test_a_run_that_began_before_the_setting_was_turned_off_is_not_asked(ledger, ci):
    ledger.rules(VALUES_ON)
    assert "send_values" not in ci.record(key="a", status="started")
    ledger.rules("[environments.prod]\n")
    assert "send_values" not in ci.record(key="a", plan=PLAN)


def test_a_repeated_record_is_the_same_entry_and_the_first_values_stand(ledger, ci, auditor):
    ledger.rules(VALUES_ON + 'hide_values = ["owner"]')
    record = records.run(plan=PLAN)
    run = ci.make("/runs", record)
    assert run["send_values"] == {"hide_values": ["owner"]}
    first = send_values(ci, run, [OPENED])
    repeat = ci.make("/runs", record)
    assert (repeat["index"], "send_values" in repeat) == (run["index"], False)
    assert send_values(ci, run, [OPENED._replace(after=[])])["index"] == first["index"]
    assert read_values(auditor, run)["results"] == [OPENED.document()]


def test_the_server_hides_what_a_sender_did_not_and_keeps_values_out_of_the_log(ledger, ci, auditor):
    ledger.rules(VALUES_ON + 'hide_values = ["owner"]')
    sent = {"password": "canary-1", "tags.owner": "canary-2", "url": "https://a:canary-3@b"}
    run = record_with_values(ci, [OPENED, *(ValueChange("a.b", path, "old", after) for path, after in sent.items())])
    afters = [value["after"] for value in read_values(auditor, run)["results"]]
    assert afters == [["0.0.0.0/0"], HIDDEN_CHANGED, HIDDEN_CHANGED, f"https://{HIDDEN}@b"]
    assert not tables_holding("canary-")
    assert tables_holding("10.0.0.0/8") == {"ledger_runvalues", "ledger_resourcevalues"}


def test_only_a_runs_sender_sends_its_values_and_only_readers_in_scope_read_them(ledger, ci):
    ledger.rules(VALUES_ON)
    run = ci.record(plan=PLAN)
    assert ledger.pipeline("other").refusal(f"/runs/{run['id']}/values", {"values": []})[0] == 404
    send_values(ci, run, [OPENED])
    assert ledger.person("val", "viewer", environment="dev").get(f"/runs/{run['id']}/values").status_code == 404


def test_an_apply_has_the_values_that_the_gate_or_its_plan_was_sent(ledger, ci, auditor):
    ledger.rules(VALUES_ON + "approvals = 1")
    refused = ci.gate(plan=PLAN)
    assert "send_values" in refused
    send_values(ci, refused, [OPENED])
    assert read_values(auditor, ci.record(plan=PLAN))["results"] == [OPENED.document()]
    assert read_values(auditor, ci.record(plan=records.plan("another")))["state"] == "not-recorded"


def test_any_text_is_stored_as_it_was_sent(ledger, ci, auditor):
    ledger.rules(VALUES_ON)
    odd = ValueChange("a.b", 'tags["\\u0000é"]', "\0\ud800", {"\n": [1.5, None, "<b>\\"]})
    run = ci.record(plan=PLAN)
    send_values(ci, run, [odd])
    assert read_values(auditor, run)["results"] == [odd.document()]


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        ([1], 400, "Expected an object"),
        ({}, 400, "“values” is required"),
        ({"values": [{"address": "a", "after": "canary"}]}, 400, "/values/0: “path” is required"),
        ({"values": [{"address": "a", "path": "b", "afer": "canary"}]}, 400, "Did you mean “after”?"),
        ({"values": [{"address": "a", "path": "b", "context": "canary"}]}, 400, "must be an object"),
        ({"values": [{"address": "a" * 5000, "path": "b"}]}, 413, "4,096"),
        ({"values": [0] * (limits.VALUE_CHANGES + 1)}, 413, "100,000"),
    ],
)
def test_a_bad_request_names_its_cause_and_quotes_no_value(ci, body, status, cause):
    refused, detail = ci.refusal("/runs/any/values", body)
    assert (refused, cause in detail, "canary" in detail) == (status, True, False)
