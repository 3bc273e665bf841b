"""Pages of a list, by keyset: the thousandth page costs what the first does, and none shifts as rows arrive."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Generic, TypeVar

from django.core.exceptions import ValidationError
from django.db.models import BooleanField, Model, Q, QuerySet
from django.db.models.expressions import RawSQL

from infraledger.records.times import EPOCH
from ledger.accounts.errors import InvalidRequestError

M = TypeVar("M", bound=Model)

_MICROSECOND = timedelta(microseconds=1)


@dataclass(frozen=True)
class KeysetPage(Generic[M]):
    rows: list[M]
    next_cursor: str | None


def keyset_page(rows: QuerySet[M], cursor: str | None, limit: int) -> KeysetPage[M]:
    """`rows` must be ordered by a time and then by their primary key, both descending."""
    found = list(rows_after_cursor(rows, cursor)[: limit + 1])
    if len(found) <= limit:
        return KeysetPage(found, None)
    last = found[limit - 1]
    return KeysetPage(found[:limit], cursor_of(getattr(last, _time_column(rows)), last.pk))


def cursor_of(time: datetime, key: object) -> str:
    return f"{(time - EPOCH) // _MICROSECOND}-{key}"


def iterate_rows(rows: QuerySet[M]) -> Iterator[M]:
    """Streams without a server-side cursor, which a connection pooler would break."""
    page = keyset_page(rows, None, 1000)
    yield from page.rows
    while page.next_cursor:
        page = keyset_page(rows, page.next_cursor, 1000)
        yield from page.rows


def rows_after_cursor(rows: QuerySet[M], cursor: str | None) -> QuerySet[M]:
    return rows.filter(is_after_cursor(rows, cursor)) if cursor else rows


def _time_column(rows: QuerySet[M]) -> str:
    return str(rows.query.order_by[0]).lstrip("-")


def is_after_cursor(rows: QuerySet[M], cursor: str) -> Q:
    table, time, key = rows.model._meta.db_table, _time_column(rows), rows.model._meta.pk
    if key.column is None:  # a composite key is paged by the column that follows the time
        key = next(field for field in rows.model._meta.fields if field.name == str(rows.query.order_by[1]).lstrip("-"))
    match = re.fullmatch(r"([0-9]{1,18})-([0-9]{1,18}|[0-9a-f-]{36})", cursor)
    try:
        position = match and (EPOCH + int(match[1]) * _MICROSECOND, key.to_python(match[2]))
    except (OverflowError, ValidationError):
        position = None
    if not position:
        raise InvalidRequestError("The cursor is not one that the ledger gave out. Start again from the first page.")
    # A row comparison is one index descent. The same condition written with OR scans.
    return Q(RawSQL(f'({table}."{time}", {table}."{key.attname}") < (%s, %s)', position, BooleanField()))
