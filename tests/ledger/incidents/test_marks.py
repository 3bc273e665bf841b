"""Marking causes and rollbacks, ruling changes out, and correcting an incident."""

import pytest

from ledger.integrity.check import check_integrity
from tests.support.audit_logs import RULES, aws_call
from tests.support.pages import path_of
from tests.support.records import change, plan, pull_request
from tests.support.senders import Hook

BEGAN = "2026-03-02T11:00:00Z"


@pytest.fixture
def olga(ledger):
    return ledger.person("olga", "operator")


@pytest.fixture
def incident(olga):
    return "/incidents/" + olga.make("/incidents", {"title": "Down", "environment": "prod", "at": BEGAN})["id"]


@pytest.fixture
def outside_change(ledger, olga):
    ledger.rules(RULES)
    Hook("cloudtrail").deliver(aws_call(at="2026-03-02T10:00:00Z"))
    return olga.findings("actor:alice")[0]["id"]


def event(person, incident, name, **fields):
    return person.make(f"{incident}/events", {"event": name} | fields)


def refusal(person, incident, name, **fields):
    return person.refusal(f"{incident}/events", {"event": name} | fields)[1]


def apply_at(ci, time, **fields):
    return ci.record(started_at=f"2026-03-02T{time}:00Z", **fields)["id"]


def section(person, incident, heading):
    return person.get(f"{incident}/export").text.partition(f"\n## {heading}\n")[2].partition("\n## ")[0]


def test_a_run_that_is_ruled_out_is_no_fix_and_every_comment_is_exported(ci, olga, incident, viewer):
    innocent, fix = apply_at(ci, "11:05"), apply_at(ci, "11:30")
    undone = apply_at(ci, "11:10", rollback_of=innocent)
    event(olga, incident, "linked", run=fix, text="This raised the limit")
    event(olga, incident, "ruled-out", run=innocent, text="It only changed tags")
    fixes = section(olga, incident, "Fix")
    assert [words in fixes for words in (fix, "This raised the limit", innocent, undone)] == [True, True, False, False]
    assert "It only changed tags" in section(olga, incident, "Ruled out")
    assert "This raised the limit" in section(olga, incident, "Timeline")
    assert "From the start to the first fix 30 min" in viewer.open(incident).part("times")
    assert "It was ruled out of the incident Down" in viewer.open(f"/runs/{innocent}").part("aftermath")


def test_linking_a_cause_again_is_refused_and_ruling_it_out_takes_the_mark_off(ci, olga, incident):
    run = apply_at(ci, "10:00")
    event(olga, incident, "cause-marked", run=run, text="A guess")
    assert "already marked as the cause" in refusal(olga, incident, "linked", run=run)
    assert olga.get(incident).json()["causes"] == [run]
    event(olga, incident, "ruled-out", run=run)
    assert (olga.get(incident).json()["causes"], olga.search("is:cause")) == ([], [])


def test_a_rollback_marked_on_the_incident_counts_everywhere(ci, olga, incident):
    earlier, cause, rollback = (apply_at(ci, time) for time in ("09:00", "10:00", "11:20"))
    assert "Mark the cause first" in refusal(olga, incident, "rollback-marked", run=rollback)
    event(olga, incident, "cause-marked", run=cause, text="It broke")
    assert "began before" in refusal(olga, incident, "rollback-marked", run=earlier)
    assert "is a plan" in refusal(olga, incident, "rollback-marked", run=apply_at(ci, "11:15", phase="plan"))
    first = event(olga, incident, "rollback-marked", run=rollback)
    assert event(olga, incident, "rollback-marked", run=rollback)["index"] == first["index"]
    found = [[run["id"] for run in olga.search(query)] for query in ("is:rollback", "is:rolled-back")]
    assert found == [[rollback], [cause]]
    assert f"Rollback of [`{cause[:8]}`]" in section(olga, incident, "Fix")
    event(olga, incident, "cause-marked", run=earlier, text="This too")
    assert "several causes" in refusal(olga, incident, "rollback-marked", run=rollback)
    assert check_integrity().runs == 4


def test_an_outside_change_is_a_cause_by_its_pasted_address(ledger, ci, olga, incident, outside_change, viewer):
    address = f" https://ledger.example/outside-changes/{outside_change}?tz=Asia/Tokyo#calls "
    event(olga, incident, "cause-marked", run=address, text="It closed the port")
    event(olga, incident, "rollback-marked", run=f"https://ledger.example/runs/{apply_at(ci, '11:20')}/")
    read = olga.get(incident).json()
    assert (read["causes"], read["outside_causes"]) == ([], [outside_change])
    assert [(run["role"], run["rollback_of"]) for run in read["runs"]] == [("rollback", None)]
    assert all(words in section(olga, incident, "Cause") for words in ("It closed the port", "alice"))
    assert "From the cause to the start 1 h" in viewer.open(incident).part("times")
    assert "alice" in viewer.open("/incidents").rows()[0]
    event(olga, incident, "corrected", environment="dev")
    assert "alice" not in ledger.person("dana", "operator", environment="dev").get(incident).text
    event(olga, incident, "unlinked", outside_change=outside_change)
    assert olga.get(incident).json()["outside_changes"] == []


def test_a_correction_is_a_new_entry_and_the_timeline_keeps_what_it_replaced(olga, incident):
    event(olga, incident, "closed", at="2026-03-02T12:00:00Z")
    event(olga, incident, "corrected", title="Down", at="2026-03-02T10:30:00Z", environment="*", stack="dns")
    read = olga.get(incident).json()
    assert [read[name] for name in ("began_at", "environment", "stack")] == ["2026-03-02T10:30:00Z", None, "dns"]
    assert [(event["kind"], event["at"][11:16]) for event in read["timeline"][:2]] == [
        ("opened", "10:30"),
        ("closed", "12:00"),
    ]
    assert [tuple(field.values()) for field in read["timeline"][2]["corrections"]] == [
        ("at", BEGAN, "2026-03-02T10:30:00Z"),
        ("environment", "prod", None),
        ("stack", None, "dns"),
    ]
    assert "Environment: from “prod” to none" in section(olga, incident, "Timeline")
    assert "changes nothing" in refusal(olga, incident, "corrected", title="Down")
    assert "closed before that" in refusal(olga, incident, "corrected", at="2026-03-02T12:01:00Z")
    check_integrity()


def test_a_correction_neither_leaves_a_tokens_scope_nor_shows_it_a_break_glass(ledger, olga):
    glass = olga.make("/break-glass", {"environment": "prod", "reason": "Hush", "duration": "1h"})["id"]
    ledger.person("dana", "operator").make(f"/break-glass/{glass}/authorize")
    incident = f"/incidents/{olga.get(f'/break-glass/{glass}').json()['incident']}"
    in_prod, in_dev = (ledger.person(name, "operator", environment=name) for name in ("prod", "dev"))
    assert in_prod.refusal(f"{incident}/events", {"event": "corrected", "environment": "dev"})[0] == 403
    event(olga, incident, "corrected", environment="dev")
    assert in_prod.get(incident).status_code == 404
    assert [event["kind"] for event in in_dev.get(incident).json()["timeline"]] == ["opened", "corrected"]


def test_the_form_corrects_only_what_was_edited(admin):
    incident = path_of(admin.submit("/incidents/new", title="Dwon", environment="prod"))
    typed = admin.open(incident).response.context["forms"]["corrected"].initial
    shown = admin.submit(incident, event="corrected", title="Down", at=typed["at"], environment="prod", stack="")
    assert "Title: from “Dwon” to “Down”" in shown.part("timeline")
    assert shown.part("timeline").count(": from") == 1


def test_a_suspect_is_marked_in_the_incident_that_was_investigated_or_in_a_new_one(ci, admin, incident, outside_change):
    apply_at(ci, "10:59", intent="Shrink the subnet")
    admin.submit("/incidents/new", title="A later one")
    outside, run = admin.open(admin.open(incident).links("Investigate")[-1]).links("Mark as the cause")
    assert admin.open(outside).response.context["form"].initial == {"incident": incident.rpartition("/")[2]}
    shown = admin.submit(outside, incident=incident.rpartition("/")[2], text="It closed the port")
    assert (path_of(shown), "It closed the port" in shown.part("causes")) == (incident, True)
    assert "needs a title" in admin.submit(run, incident="new", text="Too small").text
    shown = admin.submit(run, incident="new", title="Pods pending", text="Too small")
    assert "Too small" in shown.part("causes")
    assert "From the cause to the start 1 min" in shown.part("times")


def test_the_rollback_is_chosen_from_the_applies_after_the_cause(ci, olga, incident, admin):
    apply_at(ci, "09:00", intent="Earlier")
    event(olga, incident, "cause-marked", run=apply_at(ci, "10:00"), text="It was")
    apply_at(ci, "11:10", stack="dns", intent="Elsewhere")
    assert "No later apply" in admin.open(incident).text
    rollback = apply_at(ci, "11:20", intent="Put it back")
    shown = admin.open(incident)
    assert shown.links("Earlier") == shown.links("Elsewhere") == []
    [link] = shown.links("Put it back")
    assert f'value="{rollback}"' in admin.open(incident + link.partition("#")[0]).html


@pytest.mark.parametrize("applied", ["a.reviewed", "a.other"])
def test_an_approver_is_not_named_for_a_plan_that_they_did_not_see(ledger, ci, olga, incident, viewer, applied):
    ledger.rules("[environments.prod]\napprovals = 1\n")
    reviewed = plan("a.reviewed", change("a.reviewed"))
    ci.record(phase="plan", plan=reviewed, **pull_request())
    olga.make("/approvals", {"plan_hash": reviewed["hash"], "stack": "network", "environment": "prod"})
    run = ci.record(plan=plan(applied, change(applied)), **pull_request())["id"]
    event(olga, incident, "cause-marked", run=run, text="It was")
    for text in (viewer.open(incident).text, viewer.open("/investigate").text, section(olga, incident, "Cause")):
        assert "olga" in text.partition("Approved by")[2][:10]
        assert ("but it cannot be shown to be the plan that they approved" in text) == (applied == "a.other")
