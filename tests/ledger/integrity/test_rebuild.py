import pytest

from ledger import append
from ledger.db.columns import hash64
from ledger.integrity import rebuild as rebuilding
from ledger.integrity.actions import open_ledger
from ledger.integrity.check import check_integrity
from ledger.integrity.rebuild import RebuildSteps, rebuild
from ledger.projections import cursor, registry, replay
from ledger.projections.models import EntryIndex, ProjectionState
from ledger.runs.models import RunRow, SearchTerm
from tests.support.records import failure, run, sha
from tests.support.tampering import projected_rows, sql

PLAN = {"hash": sha("plan")}


@pytest.fixture
def history(ledger, ci, monkeypatch):
    """Four runs, in a log that is rebuilt two entries at a time, and in the background."""
    monkeypatch.setattr(replay, "_BATCH_ENTRIES", 2)
    monkeypatch.setattr(rebuilding, "_INDEX_STEP_ENTRIES", 2)
    monkeypatch.setattr(rebuilding, "_SMALL_LOG", 0)
    ledger.rules("[environments.prod]\napprovals = 0")
    ci.record(phase="plan", plan=PLAN, policy_results=[failure()])
    return [ci.record(stack=stack) for stack in ("dns", "network", "dns")]


def begin():
    with cursor.locked_projections() as state:
        rebuilding._begin(state)


def test_runs_are_recorded_and_found_between_any_two_steps(history, ci, auditor):
    begin()
    steps, count = RebuildSteps(), len(history) + 1
    while steps.take_step():
        ci.record(actor=f"actor-{count}")
        count += 1
        assert len(auditor.search("")) == count
    assert count > 10
    assert check_integrity().runs == count


def test_each_step_can_be_taken_by_a_new_process(history):
    before = projected_rows()
    sql("UPDATE ledger_runrow SET verdict = 'violation'")
    begin()
    while RebuildSteps().take_step():
        pass
    assert projected_rows() == before


def test_rows_that_no_entry_accounts_for_are_deleted_unless_a_new_run_needs_them(history, ci):
    for actor in ("stays", "goes"):
        sql("INSERT INTO ledger_term VALUES (%s, %s)", hash64(f"actor:{actor}"), f"actor:{actor}")
    sql("UPDATE ledger_runrow SET first_index = 900 WHERE id = %s", history[0]["id"])
    begin()
    ci.record(actor="stays")
    steps = RebuildSteps()
    while steps.take_step():
        pass
    assert list(SearchTerm.objects.filter(text__startswith="actor:").values_list("text", flat=True)) == ["actor:stays"]
    assert check_integrity().runs == 5


def test_a_copy_of_the_database_starts_its_rebuild_again_and_loses_no_row(history):
    before, steps = projected_rows(), RebuildSteps()
    begin()
    while ProjectionState.objects.get().rebuild_step < cursor.position().size + 4:
        steps.take_step()
    with cursor.locked_projections():  # a restore writes this table after the others
        sql("UPDATE ledger_rebuild SET size = size")
    while steps.take_step():
        pass
    assert projected_rows() == before


def test_a_long_upgrade_serves_at_once_and_pages_say_that_it_is_catching_up(ledger, history, ci, monkeypatch):
    browser = ledger.browser("bea", "viewer")
    RunRow.objects.update(intent="as the last version had it")
    monkeypatch.setattr(registry, "VERSION", registry.VERSION + 1)
    open_ledger()
    assert not ci.gate(plan=PLAN)["allowed"]
    ci.record(intent="after the upgrade")
    page = browser.get("/").text
    assert [text in page for text in ("Catching up", "after the upgrade", "as the last version")] == [True] * 3
    assert (ci.client.get("/readyz").status_code, check_integrity().runs) == (200, None)
    steps = RebuildSteps()
    while steps.take_step():
        pass
    assert "Catching up" not in browser.get("/").text
    assert check_integrity().runs == 5


def test_an_upgrade_with_new_index_keys_has_them_all_before_the_gate_answers(history, ci, monkeypatch):
    EntryIndex.objects.all().delete()
    monkeypatch.setattr(registry, "INDEX_VERSION", registry.INDEX_VERSION + 1)
    open_ledger()
    assert cursor.position().is_upgrading
    assert [finding["control"] for finding in ci.gate(plan=PLAN)["findings"]] == ["policy-failed"]


def test_a_server_with_other_index_keys_appends_nothing(history, ci):
    ProjectionState.objects.update(index_version=registry.INDEX_VERSION + 1)
    assert ci.refusal("/runs", run()) == (
        503,
        "Another version has indexed the log. Upgrade this server, or restart it.",
    )


def test_a_repaired_index_is_not_hidden_by_a_cache(history, ci):
    EntryIndex.objects.filter(index=history[0]["index"] - 1).delete()
    cursor.caches.clear()
    append.caches.clear()
    assert ci.gate(plan=PLAN)["allowed"]
    rebuild()
    assert not ci.gate(plan=PLAN)["allowed"]
