from urllib.parse import parse_qs, urlsplit

import pytest

from tests.support import records
from tests.support.pages import MARKUP, buttons, path_of, queries_for

CHANGES = {"changes": [records.change()]}


@pytest.fixture
def incident(admin):
    return path_of(admin.submit("/incidents/new", title="Checkout is down", environment="prod", at="2026-03-02 03:00"))


def test_an_operator_takes_an_incident_from_its_opening_to_its_export(ci, admin, incident):
    run = ci.record(started_at="2026-03-02T02:40:00Z", intent="Shrink the subnet")
    admin.submit(incident, event="cause-marked", run=run["id"][:8], text="No addresses were left")
    admin.submit(incident, event="noted", text="Paged", at="2026-03-02 03:05")
    shown = admin.submit(incident, event="closed", at="2026-03-02 04:00")
    assert "No addresses were left" in shown.part("causes")
    assert "From the start to the close 1 h" in shown.part("times")
    told = ("Shrink the subnet", "The incident began", "Paged", "The incident was closed")
    assert sorted(told, key=shown.part("timeline").index) == list(told)
    assert parse_qs(urlsplit(shown.links("Investigate")[-1]).query) == {
        "at": ["2026-03-02T03:00:00Z"],
        "window": ["1d"],
        "q": ["env:prod"],
    }
    assert admin.open(shown.links("Investigate")[-1]).status == 200
    assert admin.open(shown.links("Post-mortem (Markdown)")[0]).html.startswith("# Checkout is down\n")
    assert "It caused the incident Checkout is down" in admin.open_run(run).part("aftermath")
    assert "lasted 1 h Shrink the subnet" in admin.open("/incidents").rows()[0]
    assert "No incident is open" in admin.open("/incidents", state="open").text


def test_a_refusal_keeps_what_was_typed(admin, incident):
    shown = admin.submit(incident, event="cause-marked", run="00000000", text="A long explanation")
    assert shown.status == 400
    assert 'id="cause-marked" open' in shown.html
    assert all(words in shown.text for words in ("No run has the id", "A long explanation"))
    assert "Write it like" in admin.submit(incident, event="noted", text="Paged", at="teatime").text


def test_a_viewer_reads_and_changes_nothing(ci, viewer, incident):
    run = f"/runs/{ci.record()['id']}"
    assert buttons(viewer.open(incident)) == []
    assert [viewer.submit(path, event="noted", text="Hello").status for path in (incident, run)] == [403, 403]


@pytest.mark.parametrize(
    ("at", "typed", "label"),
    [
        ("2025-07-01T00:30:00Z", "2025-07-01 02:30:00", "CEST"),
        ("2025-10-26T01:30:00Z", "2025-10-26 02:30:00+01:00", "CET"),
    ],
)
def test_a_link_fills_in_the_form_on_the_readers_clock(ci, admin, at, typed, label):
    run = ci.record()["id"]
    form = admin.open("/incidents/new", at=at, tz="Europe/Berlin", stack="network", run=run)
    assert all(f'value="{value}"' in form.html for value in (typed, "network", run))
    shown = admin.submit("/incidents/new?tz=Europe/Berlin", title="Down", at=typed, run=run)
    assert f"{typed[:19]} {label}" in shown.part("times")
    assert "Apply of network in prod" in shown.part("timeline")


def test_an_hour_that_comes_twice_needs_an_offset(admin):
    assert "Add an offset" in admin.submit("/incidents/new?tz=Europe/Berlin", title="Down", at="2025-10-26 02:30").text


def test_a_break_glass_and_its_incident_link_to_each_other(ledger, admin):
    request = {"environment": "prod", "reason": "Out of disk", "duration": "1h"}
    glass = "/break-glass/" + ledger.person("olga", "operator").make("/break-glass", request)["id"]
    [incident] = admin.submit(f"{glass}/authorize").links("an incident")
    assert admin.open(incident).links("a break-glass") == [glass]


def test_a_correction_shows_on_the_run_beside_its_original(ci, admin):
    undone, run = ci.record(), f"/runs/{ci.record(intent='wip')['id']}"
    admin.submit(run, corrects="rollback_of", text=undone["id"][:8])
    shown = admin.submit(run, corrects="intent", text="It broke checkout")
    assert "Intent It broke checkout Corrected. Originally: wip" in shown.part("findings")
    assert f"Rolls back apply {undone['id'][:8]}" in shown.part("findings")
    assert "It broke checkout" in admin.open_run(undone).part("aftermath")
    assert "not a run's id" in admin.submit(run, corrects="rollback_of", text="that one").part("notes")


def test_a_plan_and_its_approval_page_remember_a_rollback(ci, viewer):
    rollback = ci.record(rollback_of=ci.record(plan=CHANGES)["id"], intent="It broke checkout")
    plan = CHANGES | {"hash": records.sha("plan")}
    run = ci.record(phase="plan", environment="staging", plan=plan)
    approval = urlsplit(ci.gate(environment="staging", plan=plan)["approval_url"]).path
    for shown in (viewer.open_run(run), viewer.open(approval)):
        assert "The reason given then: It broke checkout" in shown.part("memories")
        assert shown.links("See the rollback") == [f"/runs/{rollback['id']}"]


def test_text_stays_text(ci, admin):
    run = ci.record(intent=MARKUP, actor=MARKUP, ticket="javascript:alert(1)", plan=CHANGES)
    incident = path_of(admin.submit("/incidents/new", title=MARKUP, stack=MARKUP, text=MARKUP))
    admin.submit(incident, event="cause-marked", run=run["id"], text=MARKUP)
    admin.submit(f"/runs/{run['id']}", text=MARKUP)
    for path in ("/incidents", incident, f"/runs/{run['id']}", f"/runs/{ci.record(phase='plan', plan=CHANGES)['id']}"):
        shown = admin.open(path)
        assert (MARKUP in shown.text, MARKUP in shown.html, 'href="javascript' in shown.html) == (True, False, False)


def test_the_pages_make_as_many_queries_for_many_rows_as_for_one(ci, admin, incident):
    def grow():
        run = ci.record()["id"]
        ci.record(rollback_of=run)
        admin.submit("/incidents/new", title="Another", run=run)
        admin.submit(incident, event="cause-marked", run=run, text="This too")
        return [queries_for(admin, path) for path in ("/incidents", incident)]

    counts = [grow() for _ in range(4)]
    assert counts[0] == counts[-1]
