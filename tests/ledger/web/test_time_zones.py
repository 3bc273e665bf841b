import re
from datetime import UTC, datetime

import pytest

from ledger.waivers.models import WaiverRow
from ledger.web.time_zones import COOKIE
from tests.support.pages import MARKUP, fault_beside

BERLIN = "Europe/Berlin"
GRANT = {"policy": "no-public-ip", "environment": "prod", "reason": "Until the NAT move"}


def test_the_hour_that_comes_twice_in_autumn_is_told_apart(ci, viewer):
    first, second = (ci.record(started_at=f"2025-10-26T0{hour}:30:00Z") for hour in (0, 1))
    assert [row.partition(" network")[0] for row in viewer.open("/", tz=BERLIN).rows()] == [
        "26 Oct 2025 02:30:00 CET",
        "26 Oct 2025 02:30:00 CEST",
    ]
    assert "2025-10-26 02:30:00 CEST" in viewer.open_run(first, tz=BERLIN).text
    assert "2025-10-26 02:30:00 CET" in viewer.open_run(second, tz=BERLIN).text


def test_a_zone_with_no_short_name_is_labelled_by_its_offset(ci, viewer):
    ci.record(started_at="2025-07-01T12:00:00Z")
    assert "09:00:00 UTC-03" in viewer.open("/", tz="America/Sao_Paulo").text


def test_choosing_a_zone_returns_to_the_same_view_and_is_remembered(ci, viewer):
    ci.record(started_at="2025-07-01T12:00:00Z")
    [chooser] = viewer.open("/", q="env:prod", tz="Asia/Tokyo").links("Time zone: Asia/Tokyo")
    assert viewer.client.post(chooser, {"zone": BERLIN}).url == "/?q=env%3Aprod&tz=Europe%2FBerlin"
    assert "14:00:00 CEST" in viewer.open("/").text


def test_an_investigation_keeps_its_moment_when_the_zone_changes(ci, viewer):
    ci.record(started_at="2025-10-26T00:10:00Z")
    [chooser] = viewer.open("/investigate", at="2025-10-26 00:30").links("Time zone: UTC")
    shown = viewer.submit(chooser, zone=BERLIN)
    assert "to 2025-10-26 02:30:00 CEST" in shown.text
    assert "02:30 CEST ▾" in shown.text


@pytest.mark.parametrize("elsewhere", ["https://example.org/", "//example.org", "/\\example.org", "javascript:1", ""])
def test_choosing_a_zone_never_leaves_the_ledger(viewer, elsewhere):
    assert viewer.client.post("/time-zone", {"zone": "UTC"}, query_params={"next": elsewhere}).url == "/?tz=UTC"


def test_an_unknown_zone_is_said(viewer):
    shown = viewer.open("/findings", tz=MARKUP)
    assert f"“{MARKUP}” is not a time zone, so times are in UTC." in shown.text
    assert MARKUP not in shown.html
    assert fault_beside(viewer.submit("/time-zone", zone="Mars"), "zone") == "“Mars” is not a time zone."


@pytest.mark.parametrize("zone", [BERLIN, "UTC"])
def test_a_links_zone_overrules_the_chosen_one_through_searches_pages_and_the_csv(ci, viewer, monkeypatch, zone):
    monkeypatch.setattr("ledger.runs.history_views.PAGE_SIZE", 1)
    ci.record(), ci.record()
    viewer.client.cookies[COOKIE] = "Asia/Tokyo"
    shown = viewer.open("/", q="env:prod", tz=zone)
    for label in ("Older", "Download CSV", "Applies", "Clear", "Stacks"):
        assert f"tz={zone.replace('/', '%2F')}" in shown.links(label)[0], label
    for path in ("/", "/overview", "/findings", "/stacks", "/drift", "/promotion", "/resources"):
        assert f'name="tz" value="{zone}"' in viewer.open(path, tz=zone).html, path


def test_lists_and_facts_have_no_time_in_utc_for_a_reader_in_another_zone(ledger, ci, admin):
    ledger.rules('[environments.dev]\nfreezes = [{ from = "2036-12-20T00:00:00Z", until = "2037-01-04T00:00:00Z" }]')
    admin.submit("/waivers/new", **GRANT, expires_at="7d")
    run = ci.record(actor="alice", started_at="2025-07-01T12:00:00Z")
    for path in ("/", f"/runs/{run['id']}", "/waivers", f"/waivers/{WaiverRow.objects.get().id}", "/rules", "/stacks"):
        html = admin.open(path, tz="Asia/Tokyo").html
        assert ("JST" in html, re.findall(r".{20}UTC", html)) == (True, []), path


def test_a_waivers_expiry_is_typed_on_the_readers_clock(admin):
    form = f"/waivers/new?tz={BERLIN}"
    twice = admin.submit(form, **GRANT, expires_at="2036-10-26 02:30")
    assert "The clocks change" in fault_beside(twice, "expires_at")
    assert f"18:00, in {BERLIN}." in twice.text
    admin.submit(form, **GRANT, expires_at="2036-07-01 18:00")
    assert WaiverRow.objects.get().expires_at == datetime(2036, 7, 1, 16, tzinfo=UTC)


def test_the_times_inside_a_finding_are_in_the_pages_zone(ci, viewer):
    drift = {"changes": [], "drift": [{"address": "aws_lb.web", "action": "update"}]}
    check = ci.record(phase="drift", plan=drift, started_at="2026-03-02T03:00:00Z")
    for shown in (viewer.open("/findings", tz="Asia/Tokyo"), viewer.open_run(check, tz="Asia/Tokyo")):
        assert ("The check at 2026-03-02 12:00 JST" in shown.text, "03:00 UTC" in shown.text) == (True, False)


def test_a_zone_that_only_the_link_names_is_kept_by_every_link_and_redirect(admin):
    assert admin.open("/incidents", tz="Asia/Tokyo").links("Open an incident")[0] == "/incidents/new?tz=Asia%2FTokyo"
    made = admin.client.post("/incidents/new?tz=Asia/Tokyo", {"title": "Down"})
    assert made["Location"].endswith("?tz=Asia%2FTokyo")
