import pytest

from ledger.integrity.check import check_integrity
from tests.support import records

BEGAN = "2026-03-02T03:00:00Z"


@pytest.fixture
def olga(ledger):
    return ledger.person("olga", "operator")


@pytest.fixture
def incident(olga):
    return (
        "/incidents/" + olga.make("/incidents", {"title": "Checkout is down", "environment": "prod", "at": BEGAN})["id"]
    )


def event(person, incident, name, **fields):
    return person.make(f"{incident}/events", {"event": name} | fields)


def test_a_timeline_is_in_the_order_of_what_happened(ci, olga, incident):
    cause = ci.record(started_at="2026-03-02T02:40:00Z", intent="Shrink the subnet")
    event(olga, incident, "closed", at="2026-03-02T04:00:00Z")
    event(olga, incident, "noted", text="Paged", at="2026-03-02T03:05:00Z")
    event(olga, incident[:19], "cause-marked", run=cause["id"][:8], text="No addresses were left")
    rollback = ci.record(started_at="2026-03-02T03:30:00Z", rollback_of=cause["id"], intent="Widen it again")
    read = olga.get(incident).json()
    assert (read["state"], read["closed_at"], read["causes"]) == ("closed", "2026-03-02T04:00:00Z", [cause["id"]])
    assert [(event["kind"], event["text"]) for event in read["timeline"]] == [
        ("run", "Shrink the subnet"),
        ("opened", None),
        ("noted", "Paged"),
        ("run", "Widen it again"),
        ("closed", None),
    ]
    assert [(run["id"], run["role"]) for run in read["runs"]] == [(cause["id"], "cause"), (rollback["id"], "rollback")]
    assert [(incident["is_cause"], incident["reason"]) for incident in olga.run(cause)["incidents"]] == [
        (True, "No addresses were left")
    ]
    assert check_integrity().runs == 2


def test_linking_twice_adds_one_entry_and_unlinking_takes_the_run_out(ci, olga, incident):
    run = ci.record()["id"]
    first = event(olga, incident, "linked", run=run)
    assert event(olga, incident, "linked", run=run)["index"] == first["index"]
    assert [run["role"] for run in olga.get(incident).json()["runs"]] == ["linked"]
    event(olga, incident, "unlinked", run=run)
    assert olga.get(incident).json()["runs"] == []


def test_the_list_holds_the_open_ones_unless_all_are_asked_for(olga, incident):
    event(olga, incident, "closed")
    assert [len(olga.get("/incidents", state=state).json()["results"]) for state in ("open", "all")] == [0, 1]
    assert "olga already closed" in olga.refusal(f"{incident}/events", {"event": "closed"})[1]
    event(olga, incident, "reopened")
    assert [incident["state"] for incident in olga.get("/incidents").json()["results"]] == ["open"]


def test_what_makes_no_sense_is_refused_with_its_cause(ci, olga, incident):
    run = ci.record()["id"]
    refused = {
        "is open": {"event": "reopened"},
        "opened once": {"event": "opened", "title": "Again"},
        "not linked": {"event": "unlinked", "run": run},
        "Say why": {"event": "cause-marked", "run": run},
        "No run has the id": {"event": "linked", "run": "0" * 8},
        "in the future": {"event": "noted", "text": "Soon", "at": "2999-01-01T00:00:00Z"},
        "opened later": {"event": "closed", "at": "2026-03-01T00:00:00Z"},
        "“text” is required": {"event": "noted", "text": " "},
        "“title” has no place": {"event": "noted", "text": "Renamed", "title": "Other"},
    }
    for words, body in refused.items():
        status, sentence = olga.refusal(f"{incident}/events", body)
        assert (status, words in sentence) == (400, True), sentence
    assert "“break_glass” has no place" in olga.refusal("/incidents", {"title": "Forged", "break_glass": "x"})[1]
    assert olga.refusal("/incidents", {"title": "With a run that is not there", "run": "0" * 8})[0] == 400
    assert len(olga.get("/incidents").json()["results"]) == len(olga.get(incident).json()["timeline"]) == 1


def test_a_scoped_token_sees_and_links_only_what_it_reaches(ledger, ci, olga, incident):
    hidden = ci.record(environment="staging", intent="Hush")["id"]
    event(olga, incident, "cause-marked", run=hidden, text="Hush")
    in_prod, in_dev = (ledger.person(name, "operator", environment=name) for name in ("prod", "dev"))
    for route in ("/incidents", incident, f"{incident}/export"):
        seen = in_prod.get(route).content.decode()
        assert [words in seen for words in ("Checkout", "Hush", hidden[:8])] == [True, False, False]
    assert in_prod.refusal(f"{incident}/events", {"event": "unlinked", "run": hidden})[0] == 400
    assert in_dev.get(incident).status_code == in_dev.refusal(f"{incident}/events", {"event": "closed"})[0] == 404
    assert in_dev.refusal("/incidents", {"title": "Everywhere"})[0] == 403


def test_a_break_glass_brings_its_steps_and_its_runs_into_its_incident(ledger, ci, olga):
    glass = olga.make("/break-glass", {"environment": "prod", "reason": "Out of disk", "duration": "1h"})["id"]
    ledger.person("dana", "operator").make(f"/break-glass/{glass}/authorize")
    run = ci.record(actor="olga")
    ci.record(environment="dev")
    read = olga.get(f"/incidents/{olga.get(f'/break-glass/{glass}').json()['incident']}").json()
    assert (read["break_glass"], [(run["id"], run["role"]) for run in read["runs"]]) == (
        glass,
        [(run["id"], "break-glass")],
    )
    assert [event["what"] for event in read["timeline"]][:2] == ["Break-glass requested", "Break-glass authorized"]


def test_the_export_tells_the_cause_the_fix_and_how_long_each_took(ci, olga, incident):
    cause = ci.record(
        started_at="2026-03-02T02:40:00Z",
        intent="Shrink the subnet",
        actor="alice",
        plan={"changes": [records.change(action="replace")]},
        approvals=[{"approver": "bob", "decision": "approved", "at": "2026-03-02T02:00:00Z"}],
        policy_results=[records.failure()],
        waivers=[records.waiver(expires_at="9999-12-31T23:59:59Z")],
    )
    ci.record(
        started_at="2026-03-02T03:30:00Z", finished_at="2026-03-02T03:32:00Z", rollback_of=cause["id"], intent="Undo"
    )
    event(olga, incident, "cause-marked", run=cause["id"], text="No addresses were left")
    event(olga, incident, "closed", at="2026-03-03T05:00:00Z")
    response = olga.get(f"{incident}/export", tz="Europe/Berlin")
    assert response["Content-Type"] == "text/markdown; charset=utf-8"
    for line in (
        "# Checkout is down",
        "- **Began:** 2026-03-02 04:00:00 CET",
        "- **From the cause to the start:** 20 min",
        "- **From the start to the first fix:** 32 min",
        "- **From the start to the close:** 1 d 2 h",
        "> No addresses were left",
        "- **Intent:** Shrink the subnet",
        "- **Approved by:** bob",
        "  - `no-public-ip`, granted by carol",
        "  - replace `aws_subnet.app`",
        "- **2026-03-02 04:30:00 CET** Rollback of [",
    ):
        assert f"\n{line}" in f"\n{response.content.decode()}"
    assert "not a time zone" in olga.get(f"{incident}/export", tz="../Berlin").json()["detail"]


def test_exported_times_are_labelled_across_a_change_of_the_clocks(olga, incident):
    for hour in (0, 1):
        event(olga, incident, "noted", text="Still down", at=f"2025-10-26T0{hour}:30Z")
    markdown = olga.get(f"{incident}/export", tz="Europe/Berlin").content.decode()
    assert markdown.index("2025-10-26 02:30:00 CEST") < markdown.index("2025-10-26 02:30:00 CET")


def test_text_stays_text_in_the_export_and_none_is_lost(ci, olga):
    words = "<img src=x> [a](javascript:b) @all \ud800\x00\n# Heading\n/close\n" + "word " * 1000 + "end"
    run = ci.record(intent=words, actor=words, stack="`<b>")["id"]
    incident = "/incidents/" + olga.make("/incidents", {"title": words, "text": words})["id"]
    event(olga, incident, "cause-marked", run=run, text=words)
    markdown = olga.get(f"{incident}/export").content.decode()
    assert not [active for active in ("<", "[a](", "@all", "> # ", "\n# H", "> /close", "\x00") if active in markdown]
    assert markdown.count("word end\n") == 3


def test_the_export_names_the_findings_on_the_cause(ledger, ci, olga, incident):
    ledger.rules("[environments.prod]\napprovals = 2\n")
    event(olga, incident, "cause-marked", run=ci.record()["id"], text="Nobody looked")
    markdown = olga.get(f"{incident}/export").content.decode()
    assert "- **Verdict:** violation\n- **Findings:**\n  - `unapproved`: " in markdown
