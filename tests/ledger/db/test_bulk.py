"""Rows that do not fit one statement are written as if they did."""

import pytest
from django.db import connection

from ledger.db import bulk
from ledger.db.bulk import Statement, bulk_rewrite, bulk_upsert, missing_or_different, raw_row
from ledger.runs.models import SearchTerm


@pytest.fixture(autouse=True)
def small_statements(db, monkeypatch):
    monkeypatch.setattr(bulk, "_MAX_STATEMENT_ROWS", 2)
    monkeypatch.setattr(bulk, "_MAX_STATEMENT_BYTES", 50)


def terms(*numbers, text="term"):
    return [raw_row(SearchTerm, id=number, text=f"{text} {number}") for number in numbers]


def test_every_row_is_written_and_only_the_other_statements_are_counted():
    other = Statement("INSERT INTO ledger_term (id, text) VALUES (9, %s)", "other")
    assert bulk_upsert(insert=terms(1, 2, 3, 4, 5), upsert=terms(6, 7, 8), statements=[other]) == 1
    assert list(missing_or_different(terms(*range(1, 11)))) == terms(9, 10)


def test_a_rewrite_keeps_the_first_of_the_rows_with_one_key():
    bulk_rewrite([*terms(1, 2, 3), *terms(3, 1, text="later")])
    assert sorted(SearchTerm.objects.values_list("text", flat=True)) == ["term 1", "term 2", "term 3"]


def test_only_a_large_statement_has_the_connection_replaced(monkeypatch):
    monkeypatch.setattr(bulk, "_MAX_BUFFER_BYTES", 100)
    monkeypatch.setattr(connection, "close_at", None)
    bulk_upsert(insert=terms(1))
    assert connection.close_at is None
    bulk_upsert(insert=terms(2, text="long" * 30))
    assert connection.close_at == 0
