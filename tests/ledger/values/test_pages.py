"""The diff, on each page that shows it."""

import re
from datetime import timedelta

import pytest
from django.utils import timezone

from infraledger.records.values import ValueChange
from ledger.values.expiry import expire_values
from ledger.values.models import ResourceValues
from tests.support.pages import MARKUP, path_of, queries_for
from tests.support.records import change, plan, pull_request, sha
from tests.support.values import OPENED, VALUES_ON, purge, record_with_values, send_values

SHOWN = "ingress[0].cidr_blocks: 10.0.0.0/8 → 0.0.0.0/0"
GROUP = change(OPENED.address, attributes=["ingress"])


@pytest.fixture(autouse=True)
def rules(clock, ledger):
    ledger.rules(VALUES_ON + "approvals = 1\n[environments.dev]\n")
    clock.set()


def test_the_approval_page_shows_the_values_of_a_plan_that_waits_at_the_gate(ci, viewer):
    waiting = ci.gate(plan=plan("plan", GROUP))
    assert "The rules ask for values, and none arrived" in viewer.open(waiting["approval_url"]).part("changes")
    send_values(ci, waiting, [OPENED])
    assert f"{SHOWN} with from_port = 5432" in viewer.open(waiting["approval_url"]).part("changes")


def test_the_approval_page_says_how_to_turn_values_on(ci, viewer):
    planned = ci.record(phase="plan", environment="dev", plan=plan("plan", GROUP))
    assert "set record_values = true for dev" in viewer.open(f"/plans/{planned['id']}").part("changes")


def test_an_apply_shows_the_values_of_its_plan_everywhere(ledger, ci, admin):
    record_with_values(ci, [OPENED], phase="plan", plan=plan("plan", GROUP))
    applied = ci.record(plan=plan("plan", GROUP))
    incident = path_of(admin.submit("/incidents/new", title="Scanned", environment="prod", stack="network"))
    admin.submit(incident, event="cause-marked", run=applied["id"], text="It opened the database")
    assert SHOWN in admin.open_run(applied).part("changes")
    assert SHOWN in admin.open("/investigate").part("suspects")
    assert SHOWN in admin.open(incident).part("causes")
    assert f"```diff\n# update {OPENED.address}\n~ {SHOWN}\n" in admin.open(f"{incident}/export").html
    assert admin.open("/resources", address=OPENED.address).part("history").count(SHOWN) == 2
    assert "Its values" not in admin.open(f"{incident}/export").html

    purge(ledger.person("pat", "admin"), applied)
    assert "Its values were purged by an admin." in admin.open(f"{incident}/export").html


def test_drift_is_shown_apart_from_the_plan_that_would_undo_it(ci, viewer, auditor):
    undo = OPENED._replace(before=OPENED.after, after=OPENED.before)
    found = {"changes": [GROUP], "drift": [GROUP]}
    check = record_with_values(ci, [undo, OPENED._replace(drift=True)], phase="drift", plan=found)
    run = viewer.open_run(check)
    assert (SHOWN in run.part("drift"), SHOWN in run.part("changes")) == (True, False)
    assert "0.0.0.0/0 → 10.0.0.0/8" in run.part("changes")
    [finding] = auditor.findings("finding:drift")
    for path in ("/drift", "/stacks/network", "/investigate", f"/findings/{finding['id']}"):
        text = viewer.open(path).text
        assert (SHOWN in text, "0.0.0.0/0 → 10.0.0.0/8" in text) == (True, False), path


def test_a_mismatch_shows_the_reviewed_value_against_the_applied_one(ledger, ci, viewer):
    same = ValueChange(OPENED.address, "description", "old", "new")
    reviewed = plan("reviewed", GROUP | {"digest": sha("narrow")})
    record_with_values(
        ci, [same, OPENED._replace(after=["10.1.0.0/16"])], phase="plan", plan=reviewed, **pull_request()
    )
    approval = {"stack": "network", "environment": "prod", "plan_hash": reviewed["hash"]}
    ledger.person("bob", "operator").make("/approvals", approval)
    applied = plan("applied", GROUP | {"digest": sha("wide")})
    shown = viewer.open_run(record_with_values(ci, [same, OPENED], plan=applied, **pull_request())).part("compared-1")
    assert "Reviewed ~ ingress[0].cidr_blocks: 10.0.0.0/8 → 10.1.0.0/16" in shown
    assert f"Applied ~ {SHOWN}" in shown
    assert ("description" in shown, "compare the two jobs' logs" in shown) == (False, False)


def test_a_long_diff_links_to_the_whole(ci, viewer):
    run = record_with_values(ci, [ValueChange("a.b", f"tags.t{number}", None, "x") for number in range(60)])
    assert "tags.t59" not in viewer.open_run(run).text
    for page, base in ((viewer.open_run(run), f"/runs/{run['id']}"), (viewer.open("/investigate"), "")):
        [link] = page.links("Show all 60 lines")
        assert "tags.t59" in viewer.open(base + link.partition("#")[0]).text


def test_values_stay_text(ci, viewer):
    long = MARKUP * 3
    values = [
        ValueChange("a.b", MARKUP, MARKUP, [MARKUP, "x"], {MARKUP: MARKUP}),
        ValueChange("a.b", "long", f"{long}1{long}", f"{long}{MARKUP}{long}"),
        ValueChange("a.b", "text", "\x00\ud800", f"{MARKUP}\n(hidden)"),
    ]
    run = record_with_values(ci, values)
    for page in (viewer.open_run(run), viewer.open("/resources", address="a.b", attribute="long")):
        assert (MARKUP in page.text, MARKUP in page.html) == (True, False)


def test_altered_values_are_not_shown(ci, viewer):
    run = record_with_values(ci, [OPENED])
    stored = ResourceValues.objects.get()
    ResourceValues.objects.update(document=bytes(stored.document).replace(b"0.0.0.0/0", b"10.1.0.0/16"))
    for page in (viewer.open_run(run), viewer.open("/investigate"), viewer.open("/resources", address=OPENED.address)):
        assert ("Its stored values were altered" in page.text, "10.1.0.0/16" in page.text) == (True, False)


def test_more_runs_with_values_take_no_more_queries(ci, viewer):
    def counts_after(runs):
        for _ in range(runs):
            record_with_values(ci, [OPENED])
        return queries_for(viewer, "/investigate"), queries_for(viewer, "/resources", address=OPENED.address)

    counts_after(1)
    assert counts_after(1) == counts_after(4)


def test_an_admin_purges_the_values_from_the_page_of_the_run(ci, admin, viewer, auditor):
    run = record_with_values(ci, [OPENED])
    route = f"/runs/{run['id']}/purge-values"
    assert (route in admin.open_run(run).html, route in viewer.open_run(run).html) == (True, False)
    assert admin.submit(route, reason=" ").status == 400
    assert SHOWN in viewer.open_run(run).text
    assert route not in admin.submit(route, reason="It held a key").html
    for page in (viewer.open_run(run), viewer.open("/investigate"), viewer.open("/resources", address=OPENED.address)):
        assert re.search("Its values were purged by root, .*: It held a key", page.text)
        assert "0.0.0.0/0" not in page.text
    assert auditor.search("value:0.0.0.0/0") == []


def test_values_that_wait_at_the_gate_are_purged_from_the_approval_page(ci, admin):
    waiting = ci.gate(plan=plan("plan", GROUP))
    send_values(ci, waiting, [OPENED])
    form = admin.open(waiting["approval_url"]).html.partition('id="purge"')[2]
    action, plan_id = re.search(r'action="(.*?)".*?name="plan" value="(.*?)"', form, re.DOTALL).groups()
    assert "Its values were purged" in admin.submit(action, reason="It held a key", plan=plan_id).part("changes")


def test_a_page_says_when_values_have_expired(ci, viewer):
    run = record_with_values(ci, [OPENED])
    expire_values(timezone.now() + timedelta(days=401))
    assert "Its values expired" in viewer.open_run(run).part("changes")
