"""The rows of the index of entries. An append writes them with its entries, and a rebuild repairs them."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime

from django.db import connection

from infraledger.engine.index_keys import IndexKey, index_keys_of
from infraledger.records.entries import Entry
from infraledger.records.fields import Record
from ledger.db.bulk import fetch
from ledger.db.columns import array_literal, hash64
from ledger.projections.entry_store import IndexRow

_GIVEN = "unnest(%s::bigint[], %s::timestamptz[], %s::bigint[])"
_INSERT = f"INSERT INTO ledger_entryindex (key, at, index) SELECT * FROM {_GIVEN}"
_DELETE = f"DELETE FROM ledger_entryindex WHERE (key, at, index) IN (SELECT * FROM {_GIVEN})"
_STORED = "SELECT key, at, index FROM ledger_entryindex WHERE index = ANY(%s::bigint[])"
_OUTSIDE_THE_LOG = "FROM ledger_entryindex WHERE index < 0 OR index >= (SELECT size FROM log_head)"


def index_rows(index: int, keys: Mapping[IndexKey, datetime]) -> list[IndexRow]:
    return [(hash64(*key), at, index) for key, at in keys.items()]


def as_parameters(rows: Iterable[IndexRow]) -> list[str]:
    """As three arrays. Most rows share a few times, and formatting one is slow."""
    keys, times, indexes = list(zip(*rows, strict=True)) or ((), (), ())
    texts = {at: str(at) for at in set(times)}
    return [array_literal(keys), array_literal(map(texts.__getitem__, times)), array_literal(indexes)]


def rows_of(entry: Entry[Record]) -> list[IndexRow]:
    return index_rows(entry.index, index_keys_of(entry))


def differences(by_entry: Mapping[int, Iterable[IndexRow]]) -> tuple[set[IndexRow], set[IndexRow]]:
    """The rows that these entries lack, and the rows that they should not have."""
    expected = {row for rows in by_entry.values() for row in rows}
    stored = set(fetch(_STORED, array_literal(by_entry)))
    return expected - stored, stored - expected


def repair(entries: Sequence[Entry[Record]]) -> bool:
    """Returns whether it changed anything."""
    missing, extra = differences({entry.index: rows_of(entry) for entry in entries})
    with connection.cursor() as cursor:
        if extra:
            cursor.execute(_DELETE, as_parameters(extra))
        if missing:
            cursor.execute(_INSERT, as_parameters(missing))
    return bool(missing or extra)


def count_rows_outside_the_log() -> int:
    [(count,)] = fetch(f"SELECT count(*) {_OUTSIDE_THE_LOG}")
    return int(count)


def delete_rows_outside_the_log() -> None:
    with connection.cursor() as cursor:
        cursor.execute(f"DELETE {_OUTSIDE_THE_LOG}")
