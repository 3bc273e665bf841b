import re
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from django.db import connection
from django.test.utils import CaptureQueriesContext

from ledger.investigation.timeline import Axis
from tests.support import records

BROKE = "2026-03-02T03:00:00Z"


def record(ci, clock="02:00", **fields):
    times = {"started_at": f"2026-03-02T{clock}:00Z", "finished_at": f"2026-03-02T{clock}:30Z"}
    return ci.record(**records.complete_run() | {"key": None, "state": None} | times | fields)


def test_a_suspect_shows_its_intent_people_reasons_and_exceptions(ci, viewer):
    run = record(ci)
    shown = viewer.open("/investigate", at=BROKE)
    for words in ("Pods ran out of addresses", "alice run by bob", "Ended 59 minutes before", "Until the NAT move"):
        assert words in shown.part("suspects")
    assert f"/runs/{run['id']}" in shown.links("Widen the app subnet")
    for words in ("Replica lag", "no-public-ip", "Checkout is down", records.commit("merged")[:7]):
        assert words in shown.part("meanwhile")


def test_the_timeline_has_a_lane_for_each_target_a_link_for_each_change_and_the_same_as_a_table(ci, viewer):
    runs = [record(ci, "01:00"), record(ci, "02:30", stack="shop"), record(ci, "03:10", intent="Undo it")]
    shown = viewer.open("/investigate", at=BROKE, window="8h")
    marks = dict(re.findall(r'<a href="/runs/([^"]+)"[^>]*>\s*<title>.*?<svg x="([\d.]+)%"', shown.html, re.DOTALL))
    assert [marks[run["id"]] for run in runs] == ["66.67", "83.33", "90.74"]
    assert shown.html.count('class="track"') == 2
    assert shown.rows("timeline")[-1] == "2026-03-02 03:10:00 UTC network prod Undo it no, afterwards"


def test_a_local_time_is_read_in_the_readers_zone_and_links_keep_the_moment(ci, viewer):
    record(ci)
    shown = viewer.open("/investigate", at="2026-03-02 04:00", tz="Europe/Berlin", q="env:prod")
    assert "2026-03-02 04:00:00 CET" in shown.text
    assert shown.links("2026-03-02 04:00:00 CET") == [f"/investigate?at={BROKE}&q=env:prod&tz=Europe%2FBerlin"]


def test_the_hour_that_came_twice_is_said_and_survives_the_form(viewer):
    shown = viewer.open("/investigate", at="2026-10-25 02:30", tz="Europe/Berlin")
    [first] = shown.links("Use the first, 2026-10-25 02:30:00 CEST")
    typed = re.search(r'name="at" value="([^"]*)"', viewer.client.get(first).content.decode())[1]
    assert "to 2026-10-25 02:30:00 CEST" in viewer.open("/investigate", at=typed, tz="Europe/Berlin").text


def test_the_axis_follows_the_clocks_through_their_change():
    axis = Axis(datetime(2026, 10, 24, 22, 30, tzinfo=UTC), datetime(2026, 10, 25, 4, 30, tzinfo=UTC))
    labels = [tick.label for tick in axis.ticks(ZoneInfo("Europe/Berlin"))]
    assert labels == ["01:00 CEST", "02:00 CEST", "02:00 CET", "03:00 CET", "04:00 CET", "05:00 CET"]


def test_an_operator_is_offered_an_incident_at_that_time_and_place(ci, admin, viewer):
    record(ci)
    asked = {"at": BROKE, "q": "stack:net*"}
    [link] = admin.open("/investigate", **asked).links("Open an incident from this")
    assert link == "/incidents/new?at=2026-03-02T03%3A00%3A00Z&environment=prod&stack=network"
    assert admin.client.get(link).status_code == 200
    assert viewer.open("/investigate", **asked).links("Open an incident from this") == []


def test_each_empty_answer_says_what_to_try(ci, viewer):
    assert "Nothing has been recorded yet" in viewer.open("/investigate").text
    record(ci)
    assert "No stack matches" in viewer.open("/investigate", q="stack:netwrok").text
    assert 'name="window" value="3 days">Look back 3 days' in viewer.open("/investigate").html


def test_a_mistake_is_named_and_what_was_typed_is_kept(viewer):
    shown = viewer.open("/investigate", at="last night", q="env:prod")
    assert shown.status == 400
    assert "“last night” is not a time" in shown.text
    assert 'value="env:prod"' in shown.html


def test_text_from_records_stays_text(ci, viewer):
    text = '<img src=x>"\x00'
    code = [{"number": 1, "title": text, "author": text, "url": "javascript:alert(1)"}]
    people = {"actor": text, "approvals": [{"approver": text}], "waivers": [records.waiver(reason=text)]}
    more = {"break_glass": {"reason": text}, "dependencies": [{"name": text, "status": text}]}
    record(ci, stack='<img src=x>"', intent=text, pull_requests=code, **people, **more)
    shown = viewer.open("/investigate", at=BROKE)
    assert "<img src=x>" in shown.part("suspects")
    assert not re.search("<img src=x|javascript:| style=", shown.html)


def test_the_number_of_queries_does_not_grow_with_the_changes(ci, viewer):
    def queries(stacks):
        for stack in stacks:
            first = record(ci, "01:00", stack=stack)
            record(ci, stack=stack, rollback_of=first["id"])
            record(ci, "02:10", stack=stack, phase="drift")
        with CaptureQueriesContext(connection) as asked:
            assert viewer.open("/investigate", at=BROKE, q="resource:aws_subnet.app").status == 200
        return len(asked)

    assert queries("a") == queries("bcdefg")


def test_the_history_and_a_run_lead_to_what_changed(ci, viewer):
    record(ci, intent="The earlier one")
    [from_run] = viewer.open_run(record(ci, "02:30", intent="The run itself")).links("What changed before this?")
    shown = viewer.open(from_run)
    assert ("The earlier one" in shown.part("suspects"), "The run itself" in shown.part("suspects")) == (True, False)
    assert viewer.open("/", q="env:prod phase:plan").links("What changed?") == ["/investigate?q=env%3Aprod"]
