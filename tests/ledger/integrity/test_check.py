import pytest

from infraledger.protocol.tree import Frontier, leaf_hash
from ledger.accounts.models import Token
from ledger.integrity.actions import open_ledger
from ledger.integrity.check import IntegrityCheckResult, check_integrity
from ledger.integrity.rebuild import rebuild
from ledger.log.entries import entries_from
from ledger.log.errors import LogCorruptError
from ledger.outbox.models import OutboxJob
from ledger.projections import registry as projected
from ledger.runs.models import RunRow
from tests.support.records import complete_run, failure, sha
from tests.support.tampering import behind_the_triggers, projected_rows, replacing, sql

PLAN, STARTED, APPLY, ATTACHMENT = 2, 3, 4, 5


@pytest.fixture(autouse=True)
def history(ci, monkeypatch):
    monkeypatch.setattr("ledger.log.entries.PAGE_ENTRIES", 2)  # so that one run's entries fall on two pages
    monkeypatch.setattr("ledger.projections.replay._BATCH_ENTRIES", 2)
    ci.record(**complete_run(key="plan", phase="plan"))
    ci.record(key="apply", status="started", intent="nul \x00")
    apply = ci.record(key="apply", plan={"hash": sha("plan")})
    assert ci.attach(plan_hash=sha("plan"), policy_results=[failure("late")])["index"] == ATTACHMENT
    return apply


def assert_first_bad_entry(index, cause):
    with pytest.raises(LogCorruptError, match=f"^Entry {index}: .*{cause}"):
        check_integrity()


def test_a_sound_ledger_passes():
    assert check_integrity() == IntegrityCheckResult(entries=6, runs=2)


@pytest.mark.parametrize(
    ("statement", "index", "cause"),
    [
        (f"UPDATE log_body SET body = body || ' ' WHERE index >= {APPLY}", APPLY, "body is not the one"),
        (f"UPDATE log_body SET salt = sha256('') WHERE index = {PLAN}", PLAN, "body is not the one"),
        (f"DELETE FROM log_body WHERE index = {PLAN}", PLAN, "body is not the one"),
        (
            f"UPDATE log_entry SET envelope = envelope || ' ' WHERE index = {STARTED}",
            STARTED,
            "envelope is not the one",
        ),
        (f"UPDATE log_entry SET hashes = '' WHERE index = {STARTED}", STARTED, "envelope is not the one"),
        *((f"DELETE FROM log_entry WHERE index = {index}", index, "missing") for index in (0, STARTED, ATTACHMENT)),
        ("INSERT INTO log_entry VALUES (9, '', '')", 6, "head of the log"),
        ("UPDATE log_head SET frontier = sha256('')", 6, "head of the log"),
        (f"UPDATE ledger_runrow SET verdict = 'compliant' WHERE index = {APPLY}", STARTED, "ledger_runrow"),
        ("UPDATE ledger_runrow SET terms = '{}'", PLAN, "ledger_runrow"),
        ("DELETE FROM ledger_runrow", PLAN, "ledger_runrow"),
        ("UPDATE ledger_runsummary SET document = '[]'", PLAN, "ledger_runsummary"),
        ("UPDATE ledger_resource SET address = 'hidden'", PLAN, "ledger_resource"),
        ("DELETE FROM ledger_runresource", PLAN, "ledger_runresource"),
        ("DELETE FROM ledger_term", PLAN, "ledger_term"),
        ("DELETE FROM ledger_watch", PLAN, "ledger_watch"),
        (f"DELETE FROM ledger_entryindex WHERE index = {ATTACHMENT}", ATTACHMENT, "ledger_entryindex"),
        ("DELETE FROM ledger_findingrow", PLAN, "ledger_findingrow"),
        ("INSERT INTO ledger_runresource VALUES (2, 1)", 6, "no entry accounts for"),
    ],
)
def test_check_names_the_first_bad_entry(statement, index, cause):
    behind_the_triggers(statement)
    assert_first_bad_entry(index, cause)


def test_a_rewrite_with_the_whole_tree_hashed_again_is_caught_by_the_checkpoint():
    replacing("log_entry", "envelope", PLAN, '"prod"', '"test"')
    frontier = Frontier()
    for entry in entries_from(0):
        frontier, completed = frontier.extended(leaf_hash(entry.envelope))
        sql("UPDATE log_entry SET hashes = %s WHERE index = %s", b"".join(completed), entry.index)
    sql("UPDATE log_head SET frontier = %s", b"".join(frontier.hashes))
    assert_first_bad_entry(ATTACHMENT, "or an earlier entry, was rewritten")


def test_an_edited_body_is_neither_shown_nor_rebuilt_from(auditor, history):
    replacing("log_body", "body", ATTACHMENT, '"fail"', '"pass"')
    assert auditor.get(f"/runs/{history['id']}").json()["detail"].startswith(f"Entry {ATTACHMENT}: ")
    with pytest.raises(LogCorruptError):
        rebuild()
    assert [found["id"] for found in auditor.search("verdict:violation")] == [history["id"]]


def test_rebuild_gives_the_same_rows_and_leaves_operational_ones(auditor):
    listed, rows, operational = auditor.search(""), projected_rows(), (OutboxJob.objects.count(), Token.objects.count())
    sql("UPDATE ledger_runrow SET verdict = 'compliant'; DELETE FROM ledger_entryindex; DELETE FROM ledger_runsummary")
    assert rebuild() == check_integrity().entries
    assert (auditor.search(""), projected_rows()) == (listed, rows)
    assert (OutboxJob.objects.count(), Token.objects.count()) == operational


def test_a_start_rebuilds_only_when_the_projections_version_has_changed(monkeypatch):
    sql("DELETE FROM ledger_runrow")
    open_ledger()
    assert RunRow.objects.count() == 0
    monkeypatch.setattr(projected, "VERSION", projected.VERSION + 1)
    open_ledger()
    assert check_integrity() == IntegrityCheckResult(entries=6, runs=2)
