import gc

import pytest
from django.db import connection

from infraledger.records.entries import Entry
from ledger import append
from ledger.integrity import rebuild as rebuilding
from ledger.integrity.check import check_integrity
from ledger.integrity.rebuild import rebuild
from ledger.projections import cursor as projection_cursor
from ledger.projections import replay
from ledger.projections.entry_store import _TAILS
from tests.support.tampering import projected_rows, sql


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(replay, "_BATCH_BYTES", 1)
    for module in (replay, rebuilding):
        monkeypatch.setattr(module, "CACHE_BYTES", 0)


def test_rows_are_the_same_when_nothing_is_cached_from_one_entry_to_the_next(ci, small_batches):
    for status in ("started", "succeeded"):
        for key in "abc":
            ci.record(key=key, status=status)
    before = projected_rows()
    rebuild()
    assert projected_rows() == before
    assert check_integrity().runs == 3


def test_entries_are_let_go_as_a_rebuild_moves_on(ci, small_batches):
    for number in range(12):
        ci.record(stack=f"let-go-{number}")
    held = []
    append.caches.clear(), projection_cursor.caches.clear()

    def count(stage, done, size):
        if done == size:
            gc.collect()
            entries = (instance for instance in gc.get_objects() if type(instance) is Entry)
            held.append(sum((entry.envelope.stack or "").startswith("let-go") for entry in entries))

    rebuild(count)
    assert len(held) == 2
    assert held[-1] <= 2


def test_a_key_s_newest_index_rows_are_found_without_reading_them_all(ci):
    sql("SET LOCAL random_page_cost = 4")  # PostgreSQL's own default
    sql("INSERT INTO ledger_entryindex SELECT n % 5000, now(), n FROM generate_series(1, 20000) AS n")
    sql("ANALYZE ledger_entryindex")
    with connection.cursor() as cursor:
        cursor.execute(f"EXPLAIN {_TAILS}", ["{1,2,3}", 20000])
        assert "Index Only Scan Backward" in str(cursor.fetchall())
