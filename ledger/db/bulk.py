"""Writes, deletes and compares many rows in one round trip.

Rows are plain tuples and not model instances: a run has about sixty, and Django's constructor is ten times slower.
They are sent as JSON in one statement for all tables, where `bulk_create` or COPY would take a round trip for each.
"""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, lru_cache
from operator import itemgetter
from typing import Any, NamedTuple

import psycopg
from django.db import connection
from django.db.backends.utils import CursorWrapper
from django.db.models import Model
from psycopg.pq import Format

from ledger.db.columns import storable

# `default` serializes times and UUIDs. It is cached because that is slow, and most rows of an append share a few.
_ENCODER = json.JSONEncoder(default=lru_cache(maxsize=1024)(str), check_circular=False, separators=(",", ":"))
_RETURNING = "RETURNING 1"
# More than this is sent in several statements, since the driver holds a few copies of each.
_MAX_STATEMENT_ROWS, _MAX_STATEMENT_BYTES = 5000, 4 << 20
_MAX_BUFFER_BYTES = 8 << 20


class TableRow(NamedTuple):
    table: type[Model]
    values: dict[str, Any]  # for every column, by name


class Statement(NamedTuple):
    sql: str
    parameter: str


def storable_row(table: type[Model], /, **values: object) -> TableRow:
    """Replaces the characters that PostgreSQL rejects in text, such as NUL."""
    for name, value in values.items():
        if isinstance(value, str):
            values[name] = storable(value)
        elif value and type(value) is list:
            values[name] = [storable(item) if isinstance(item, str) else item for item in value]
    return _checked_row(table, values)


def raw_row(table: type[Model], /, **values: object) -> TableRow:
    """For values that are known to be storable."""
    return _checked_row(table, values)


def _checked_row(table: type[Model], values: dict[str, object]) -> TableRow:
    if values.keys() != _columns(table):
        raise TypeError(f"{table.__name__} lacks, or has no, {sorted(values.keys() ^ _columns(table))}.")
    return TableRow(table, values)


def bulk_upsert(
    *, insert: Iterable[TableRow] = (), upsert: Iterable[TableRow] = (), statements: Sequence[Statement] = ()
) -> int:
    """On a primary key conflict, a row in `insert` is skipped and a row in `upsert` replaces the stored one.

    `statements` are other INSERTs to run in the same round trip. Returns the number of rows that those wrote.
    """
    waiting, written = [Statement(f"{sql} {_RETURNING}", parameter) for sql, parameter in statements], 0
    for make_sql, given in ((_insert_sql, insert), (_upsert_sql, upsert)):
        for table, rows in _by_table(given):
            waiting.append(Statement(make_sql(table), _to_json(rows)))
            if sum(len(step.parameter) for step in waiting) > _MAX_STATEMENT_BYTES:
                written += _execute_together(waiting)
                waiting = []
    return written + _execute_together(waiting)


def _execute_together(steps: Sequence[Statement]) -> int:
    """Returns the number of rows that they return."""
    if not steps:
        return 0
    reconnect_if_large(len(steps[-1].parameter))
    expressions = ", ".join(f"step{number} AS ({step.sql})" for number, step in enumerate(steps))
    returning = (number for number, step in enumerate(steps) if step.sql.endswith(_RETURNING))
    count = " + ".join(f"(SELECT count(*) FROM step{number})" for number in returning) or "0"
    return int(fetch(f"WITH {expressions} SELECT {count}", *(step.parameter for step in steps))[0][0])


def bulk_rewrite(rows: Iterable[TableRow]) -> None:
    """Writes every row, even one that is stored with the same values. Of several with one key, the first is written."""
    for table, given in reversed(_by_table(rows)):
        key_of = itemgetter(*(key.attname for key in table._meta.pk_fields))
        distinct = {key_of(row.values): row for row in reversed(given)}
        with binding_cursor() as cursor:
            cursor.execute(_rewrite_sql(table), [_to_json(list(distinct.values()))])


def bulk_delete(rows: Iterable[TableRow]) -> None:
    """Deletes the stored rows that have the same primary keys."""
    for table, given in _by_table(rows):
        name = table._meta.db_table
        with binding_cursor() as cursor:
            cursor.execute(
                f"""DELETE FROM {name} AS stored USING json_populate_recordset(NULL::{name}, %s) AS given
                    WHERE {_same_key_sql(table)}""",
                [_to_json(given)],
            )


def missing_or_different(expected: Iterable[TableRow]) -> Iterator[TableRow]:
    """The rows that are not stored, or are stored with other values."""
    for table, rows in _by_table(expected):
        name = table._meta.db_table
        with binding_cursor() as cursor:
            cursor.execute(
                f"""SELECT ordinal - 1 FROM json_array_elements(%s) WITH ORDINALITY AS listed (fields, ordinal),
                    json_populate_record(NULL::{name}, fields) AS given
                    WHERE (SELECT stored FROM {name} AS stored WHERE {_same_key_sql(table)}) IS DISTINCT FROM given""",
                [_to_json(rows)],
            )
            yield from [rows[position] for (position,) in cursor.fetchall()]


def fetch(sql: str, *parameters: Any) -> list[tuple[Any, ...]]:
    """For a short query that most requests make. Where statements are prepared, it is planned only once."""
    with binding_cursor() as cursor:
        cursor.execute(sql, parameters)
        rows: list[tuple[Any, ...]] = cursor.fetchall()
        return rows


def reconnect_if_large(size: int) -> None:
    """After sending or receiving that many bytes, since the driver never shrinks a connection's buffers.

    Django closes the connection when the request or the job ends.
    """
    if size > _MAX_BUFFER_BYTES:
        connection.close_at = 0


def binding_cursor() -> CursorWrapper:
    """Binds parameters on the server. Django's cursor escapes them into the SQL, which copies each several times.

    Results come in binary. As text, bytes take twice the space, and Django parses times in Python.
    """
    wrapper = connection.cursor()
    wrapper.cursor = psycopg.Cursor(connection.connection)
    wrapper.cursor.format = Format.BINARY
    return wrapper


def _by_table(rows: Iterable[TableRow]) -> list[tuple[type[Model], Sequence[TableRow]]]:
    """In groups that fit one statement. A row object that is given more than once is listed once."""
    tables = defaultdict(list)
    for row in {id(row): row for row in rows}.values():
        tables[row.table].append(row)
    return [
        (table, given[start : start + _MAX_STATEMENT_ROWS])
        for table, given in tables.items()
        for start in range(0, len(given), _MAX_STATEMENT_ROWS)
    ]


def _to_json(rows: Sequence[TableRow]) -> str:
    return _ENCODER.encode([row.values for row in rows])


@cache
def _columns(table: type[Model]) -> frozenset[str]:
    return frozenset(field.attname for field in table._meta.concrete_fields)


def _same_key_sql(table: type[Model]) -> str:
    return " AND ".join(f'stored."{key.attname}" = given."{key.attname}"' for key in table._meta.pk_fields)


def _insert_sql(table: type[Model], on_conflict: str = "DO NOTHING") -> str:
    name = table._meta.db_table
    rows = f"SELECT * FROM json_populate_recordset(NULL::{name}, %s)"
    return f"INSERT INTO {name} AS stored {rows} ON CONFLICT {on_conflict}"


@cache
def _rewrite_sql(table: type[Model]) -> str:
    keys = ", ".join(f'"{key.attname}"' for key in table._meta.pk_fields)
    columns = ", ".join(f'"{name}" = EXCLUDED."{name}"' for name in sorted(_columns(table)))
    return _insert_sql(table, f"({keys}) DO UPDATE SET {columns}")


def _upsert_sql(table: type[Model]) -> str:
    return f"{_rewrite_sql(table)} WHERE stored IS DISTINCT FROM EXCLUDED"
