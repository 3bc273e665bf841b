import logging

import psycopg
import pytest
from django.db import connection

from infraledger_server import environment
from ledger import tasks
from ledger.db.columns import hash64
from ledger.integrity import projector
from ledger.integrity.check import check_integrity
from ledger.integrity.rebuild import RebuildSteps
from ledger.log.errors import LogCorruptError
from ledger.projections import cursor
from ledger.projections.models import ProjectionState
from ledger.runs import projection
from ledger.runs.models import RunRow
from tests.support.records import change, failure, sha

pytestmark = pytest.mark.usefixtures("no_projector")


@pytest.fixture
def busy_projections(ledger, monkeypatch):
    """As if another process were projecting a very large run."""

    def busy(_timeout):
        raise cursor.ProjectionsBusyError

    return lambda: monkeypatch.setattr(cursor, "lock_projections", busy)


def run_the_projector():
    while projector.work(RebuildSteps()) < projector._IDLE_PAUSE:
        pass


def test_a_post_gives_its_verdict_and_writes_no_projection(ci):
    assert ci.record(policy_results=[failure()])["verdict"] == "violation"
    assert not RunRow.objects.exists()
    run_the_projector()
    assert RunRow.objects.get().verdict == "violation"


def test_a_run_is_in_every_query_after_its_receipt_with_no_background_worker(ledger, ci, auditor):
    browser = ledger.browser("bea", "viewer")
    first = ci.record(intent="the first")
    assert [run["id"] for run in auditor.search("first")] == [first["id"]]
    ci.record(intent="the second")
    assert "the second" in browser.get("/").text


def test_pipelines_do_not_wait_for_the_projections_and_readers_are_told(ledger, ci, auditor, busy_projections):
    browser = ledger.browser("bea", "viewer")
    ledger.rules("[environments.prod]\napprovals = 0")
    busy_projections()
    assert ci.gate(key="k")["allowed"]
    assert ci.record(key="k")["verdict"] == "compliant"
    response = auditor.get("/runs")
    assert (response.status_code, response["Retry-After"]) == (503, "5")
    assert "catching up" in response.json()["detail"]
    assert "The latest records may be missing" in browser.get("/").text


def test_a_reader_gives_up_on_a_lock_that_another_process_holds(db, data_folder):
    with psycopg.connect(environment.connection_string(data_folder)) as other:
        other.execute("SELECT pg_advisory_xact_lock(%s)", [hash64("projections")])
        with pytest.raises(cursor.ProjectionsBusyError), cursor.locked_projections(0.01):
            pass


def test_the_next_plan_recalls_a_rollback_at_once(ci):
    plan = {"hash": sha("plan"), "changes": [change("aws_db.main")]}
    ci.record(rollback_of=ci.record(plan=plan)["id"], plan=plan | {"hash": sha("back")})
    memories = ci.record(phase="plan", plan=plan | {"hash": sha("next")})["memories"]
    assert [memory["kind"] for memory in memories] == ["rollback"]


def test_a_finding_is_resolved_once_while_the_projections_are_behind(ledger, ci, busy_projections):
    ci.record(policy_results=[failure()])
    olga = ledger.person("olga", "operator")
    [finding] = olga.findings()
    busy_projections()
    olga.make(f"/findings/{finding['id']}/resolve", {"reason": "Fixed"})
    assert "olga resolved this" in olga.refusal(f"/findings/{finding['id']}/resolve", {"reason": "Again"})[1]


def test_a_break_glass_is_authorized_while_they_are_behind_and_reviewed_only_after(ledger, ci, busy_projections):
    alice, bob, dana = (ledger.person(name, "operator") for name in ("alice", "bob", "dana"))
    outsider = ledger.person("olga", "operator", environment="dev")
    busy_projections()
    request = {"environment": "prod", "reason": "Checkout is down", "duration": "1h"}
    route = f"/break-glass/{alice.make('/break-glass', request)['id']}"
    assert outsider.refusal(f"{route}/authorize", {})[0] == 404
    dana.make(f"{route}/authorize")
    ci.record(actor="bob")
    alice.make(f"{route}/close")
    assert bob.refusal(f"{route}/review", {})[0] == 503  # he used it, which no projection shows yet


def test_nothing_that_could_miss_a_run_is_answered_while_they_are_behind(ledger, ci, busy_projections):
    olga, browser = ledger.person("olga", "operator"), ledger.browser("bea", "viewer")
    grant = {"policy": failure()["policy"], "environment": "prod", "reason": "Soon", "expires_at": "2099-01-01T00:00Z"}
    ci.record(policy_results=[failure()])
    busy_projections()
    responses = [
        olga.post("/waivers", grant),
        olga.post("/rules/preview", b"[environments.prod]"),
        browser.get("/runs.csv"),
    ]
    assert [response.status_code for response in responses] == [503] * 3
    assert "The ledger is not ready" in responses[-1].text


def test_approvals_and_the_raw_log_do_not_wait_for_them(ci, auditor):
    ci.record()
    ci.make("/approvals", {"stack": "dns", "environment": "prod", "plan_hash": sha("plan"), "approver": "bob"})
    assert auditor.get("/log/entries", start=0).status_code == 200
    assert not RunRow.objects.exists()


def test_during_an_upgrade_the_api_warns_and_a_csv_is_refused(ledger, ci, auditor):
    browser = ledger.browser("bea", "viewer")
    ci.record()
    assert (auditor.get("/runs").json().get("warnings"), browser.get("/runs.csv").status_code) == (None, 200)
    ProjectionState.objects.update(is_upgrading=True)
    assert "After an upgrade" in auditor.get("/runs").json()["warnings"][0]
    assert browser.get("/runs.csv").status_code == 503


def divide_by_zero():
    return 1 / 0


def pass_a_database_limit():
    connection.cursor().execute("SELECT array_fill(0, ARRAY[1, 1, 1, 1, 1, 1, 1])")


@pytest.mark.parametrize("fail", [divide_by_zero, pass_a_database_limit])
def test_an_entry_that_cannot_be_projected_hides_no_other(ci, monkeypatch, caplog, fail):
    def fails_on_one(store, run):
        return fail() if run.record.stack == "bad" else assess(store, run)

    _, bad, _ = (ci.record(stack=stack) for stack in ("before", "bad", "after"))
    assess = projection.assess
    with monkeypatch.context() as patched, caplog.at_level(logging.ERROR):
        patched.setattr(projection, "assess", fails_on_one)
        run_the_projector()
    assert sorted(RunRow.objects.values_list("stack", flat=True)) == ["after", "before"]
    assert f"Entry {bad['index']} could not be projected" in caplog.text
    with pytest.raises(LogCorruptError, match=f"Entry {bad['index']}: A row of"):
        check_integrity()


def test_a_damaged_entry_past_the_cursor_stops_neither_jobs_nor_people(ledger, ci, monkeypatch):
    def missing(start, *_):
        raise LogCorruptError(start, "It is missing.")

    admin, ran = ledger.person("ada", "admin"), []
    first = ci.record()
    monkeypatch.setattr(cursor, "page_of_log", missing)
    monkeypatch.setattr(tasks.worker, "run_alert_rules", ran.append)
    tasks.sweep_outbox()
    assert len(ran) == 1
    ci.record(rollback_of=first["id"])
    admin.make("/break-glass", {"environment": "prod", "reason": "Checkout is down", "duration": "1h"})
    assert admin.get("/runs").status_code == 503
