import gzip

import pytest

from ledger.log.head import current_frontier
from tests.support.records import failure

ONE = "# Why: audit finding 12\n[environments.prod]\napprovals = 1\n"
NONE = "[environments.prod]\n"


@pytest.fixture
def admin(ledger):
    return ledger.person("root", "admin")


def push(caller, text):
    return caller.client.put("/api/v1/rules", text, content_type="application/toml")


def test_the_file_comes_back_as_it_was_pushed_and_so_does_each_earlier_version(admin):
    assert admin.get("/rules").status_code == 404
    first = push(admin, ONE).json()
    assert first["environments"] == ["prod"]
    push(admin, NONE)
    assert (admin.get("/rules").text, admin.get("/rules", index=first["index"]).text) == (NONE, ONE)
    assert admin.get("/rules")["Content-Type"].startswith("application/toml")
    assert admin.get("/rules", index=0).status_code == 404


@pytest.mark.parametrize(
    "saved", [ONE.encode("utf-8-sig"), ONE.encode("utf-16"), ONE.replace("\n", "\r\n"), gzip.compress(ONE.encode())]
)
def test_the_file_in_force_saved_another_way_adds_nothing(admin, saved):
    first = push(admin, ONE).json()["index"]
    assert push(admin, saved).json()["index"] == first


def test_going_back_to_an_earlier_file_is_a_new_version(admin):
    assert len({push(admin, text).json()["index"] for text in (ONE, NONE, ONE)}) == 3


def test_a_wrong_file_is_refused_with_its_line_and_the_rules_in_force_stay(admin, ci):
    push(admin, ONE)
    refused = push(admin, "[environments.prod]\n\naprovals = 0\n")
    assert refused.status_code == 400
    assert (
        refused.json()["errors"][0]["detail"] == "line 3: The key “aprovals” is unknown here. Did you mean “approvals”?"
    )
    assert (admin.get("/rules").text, ci.record(actor="alice")["verdict"]) == (ONE, "violation")


def test_an_apply_is_judged_by_the_version_in_force_when_it_began(clock, ledger, ci, auditor):
    for days, text in ((-3, ONE), (-1, NONE)):
        clock.set(days=days)
        ledger.rules(text)
    clock.set()
    runs = [ci.record(started_at=clock.at(hours=hours)) for hours in (-96, -48, -12)]
    ledger.rules(ONE + "require_gate = true\n")
    assert [auditor.run(posted)["verdict"] for posted in runs] == ["unjudged", "violation", "compliant"]


def test_a_preview_names_last_months_applies_that_would_have_been_stopped_and_stores_nothing(
    clock, ledger, ci, auditor
):
    clock.set()
    ci.record(actor="alice", started_at=clock.at(days=-31))
    ci.record(actor="alice", status="blocked")
    ci.record(actor="alice", approvals=[{"approver": "bob"}])
    ci.record(environment="dev")
    stopped = ci.record(actor="alice")
    size = current_frontier().size
    preview = auditor.make("/rules/preview", ONE)["preview"]
    assert [
        (stopped["id"], stopped["verdict"], stopped["findings"][0]["control"]) for stopped in preview["stopped"]
    ] == [(stopped["id"], "unjudged", "unapproved")]
    assert (preview["applies"], preview["complete"], preview["unjudged"]) == (3, True, ["dev"])
    assert (current_frontier().size, auditor.run(stopped)["verdict"]) == (size, "unjudged")


def test_a_pipeline_can_check_a_file_but_sees_no_history_and_cannot_push(ci):
    ci.record(policy_results=[failure()])
    assert ci.make("/rules/preview", ONE) == {"environments": ["prod"], "preview": None}
    assert push(ci, NONE).status_code == 403


def test_a_preview_finds_the_applies_that_did_not_ask_a_required_gate(ledger, ci, auditor):
    ledger.rules("[environments.prod]")
    ci.gate(key="gated"), ci.record(key="gated"), ci.record(plan={"changes": []})
    ungated = ci.record()

    def stopped(text):
        return auditor.post("/rules/preview", text, "application/toml").json()["preview"]["stopped"]

    [found] = stopped("[environments.prod]\nrequire_gate = true")
    assert (found["id"], [finding["control"] for finding in found["findings"]]) == (ungated["id"], ["gate-bypassed"])
    assert stopped("[environments.prod]") == []
