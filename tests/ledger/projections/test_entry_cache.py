from contextlib import contextmanager
from itertools import islice

from django.db import connection, transaction
from django.test.utils import CaptureQueriesContext

from bench import workload
from infraledger.records.parser import parse
from infraledger.records.runs import Run
from ledger import append as appending
from ledger.accounts.principals import SERVER
from ledger.append import Draft, append
from ledger.integrity.check import check_integrity
from ledger.log.checkpoint_signer import current_checkpoint
from ledger.projections import cursor
from tests.support.records import failure, run, sha
from tests.support.tampering import tables_holding

PLAN = {"hash": sha("plan")}


@contextmanager
def in_another_process():
    pools = (appending.caches, cursor.caches)
    ours = [pool._idle[:] for pool in pools]
    for pool in pools:
        pool.clear()
    yield
    for pool, idle in zip(pools, ours, strict=True):
        pool._idle[:] = idle


def test_a_post_reads_no_entry_again_and_takes_few_trips(ledger, ci, no_projector):
    ledger.rules(workload.RULES)
    records = workload.typical_runs(0)
    ci.make("/runs/batch", list(islice(records, 119)))
    with CaptureQueriesContext(connection) as made:
        assert ci.make("/runs", next(records))["verdict"]
    asked = [query["sql"] for query in made if "SAVEPOINT" not in query["sql"]]
    assert not [sql for sql in asked if "JOIN log_body" in sql]
    assert len(asked) <= 8


def test_what_another_process_appended_counts(ci):
    ci.record(phase="plan", plan=PLAN)
    with in_another_process():
        ci.attach(plan_hash=PLAN["hash"], policy_results=[failure()])
    assert ci.record(plan=PLAN)["verdict"] == "violation"
    check_integrity()


def test_an_append_that_was_lost_after_its_commit_is_forgotten(ci, settings):
    signed = current_checkpoint()
    failed = parse(Run, run(phase="plan", plan=PLAN, policy_results=[failure()])).record
    before = transaction.savepoint()
    append([Draft(SERVER, failed, "00000000-0000-8000-8000-000000000001", "network", "prod", "plan")])
    transaction.savepoint_rollback(before)  # as when a backup is restored
    (settings.INFRALEDGER_KEY_DIR / "checkpoint").write_text(signed)
    with in_another_process():
        ci.record(stack="other")  # takes the lost entry's index
    assert ci.record(plan=PLAN)["findings"] == []
    check_integrity()


def test_a_text_that_another_process_redacted_does_not_come_back(ledger, ci):
    first, second = ledger.person("uma", "admin"), ledger.person("vik", "admin")
    proposed_after = ci.record(phase="plan", plan=PLAN, intent="uses hunter2-secret")
    proposed = first.make("/redactions", {"text": "hunter2-secret", "reason": "It leaked"})
    with in_another_process():
        second.make(f"/redactions/{proposed['id']}/confirm")
    assert ci.record(plan=PLAN)["index"] > proposed_after["index"]
    assert not tables_holding("hunter2-secret")
