"""Reads entries as they are stored."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from infraledger.protocol import VerificationError
from infraledger.protocol.envelopes import Envelope
from infraledger.records.entries import Entry, read_entry, read_replacement
from infraledger.records.fields import Record
from ledger.db.bulk import binding_cursor, reconnect_if_large
from ledger.db.columns import array_literal
from ledger.log.errors import LogCorruptError

PAGE_ENTRIES = 1000
_PAGE_BYTES = 8 * 1024 * 1024

# A missing body is read as an empty one, which then fails its hash and is reported under its index.
_COLUMNS = "index, envelope, hashes, coalesce(salt, '') AS salt, coalesce(body, '') AS body, redacted_by"
_PAGE = f"""
    SELECT index, envelope, hashes, salt, body, redacted_by FROM (
        SELECT {_COLUMNS}, sum(octet_length(body)) OVER (ORDER BY index) - octet_length(body) AS bytes_before
        FROM log_entry LEFT JOIN (SELECT * FROM log_body WHERE index >= %(start)s AND index < %(end)s) b USING (index)
        WHERE index >= %(start)s AND index < %(end)s
    ) AS page WHERE coalesce(bytes_before, 0) < %(bytes)s ORDER BY index
"""
_AMONG = f"""
    SELECT index, envelope, hashes, salt, body, redacted_by FROM (
        SELECT {_COLUMNS}, place, sum(octet_length(body)) OVER (ORDER BY place) - octet_length(body) AS bytes_before
        FROM unnest(%s::bigint[]) WITH ORDINALITY AS wanted (index, place)
            JOIN log_entry USING (index) LEFT JOIN log_body USING (index)
    ) AS page WHERE coalesce(bytes_before, 0) < %s ORDER BY place
"""
_BY_INDEX = f"SELECT {_COLUMNS} FROM log_entry LEFT JOIN log_body USING (index) WHERE index = ANY(%s::bigint[])"


@dataclass(frozen=True)
class StoredEntry:
    index: int
    envelope: bytes
    hashes: bytes
    salt: bytes
    body: bytes
    redacted_by: int | None = None  # if so, the salt is empty and `body` is that redaction's replacement

    def read(self) -> Entry[Record]:
        try:
            envelope = Envelope.read(self.envelope)
            if envelope.index != self.index:
                raise VerificationError(f"The envelope stored here is that of entry {envelope.index}.")
            if self.redacted_by is not None:
                return read_replacement(envelope, self.redacted_by, self.body)
            return read_entry(envelope, self.salt, self.body)
        except VerificationError as error:
            raise LogCorruptError(self.index, error) from None


def entries_from(start: int, count: int = PAGE_ENTRIES, max_bytes: int = _PAGE_BYTES) -> list[StoredEntry]:
    """Up to `count` entries: fewer when their bodies are large, so that a page always fits in memory."""
    return _fetch_entries(_PAGE, {"start": start, "end": start + count, "bytes": max_bytes})


def entries_at(indexes: Collection[int]) -> list[StoredEntry]:
    return _fetch_entries(_BY_INDEX, [array_literal(indexes)]) if indexes else []


def entries_among(indexes: Sequence[int], max_bytes: int) -> list[StoredEntry]:
    """The first of these entries, in the order given, until their bodies pass that size."""
    return _fetch_entries(_AMONG, [array_literal(indexes), max_bytes])


def _fetch_entries(sql: str, parameters: Sequence[Any] | dict[str, int]) -> list[StoredEntry]:
    with binding_cursor() as cursor:
        cursor.execute(sql, parameters)
        entries = [StoredEntry(*row) for row in cursor.fetchall()]
    reconnect_if_large(max((len(entry.body) for entry in entries), default=0))
    return entries


def page_of_log(start: int, count: int, max_bytes: int = _PAGE_BYTES) -> list[StoredEntry]:
    """At least the entry at `start`, and none that comes after a gap."""
    found = entries_from(start, count, max_bytes)
    if not (page := [entry for expected, entry in enumerate(found, start) if entry.index == expected]):
        raise LogCorruptError(start, "It is missing.")
    return page


def pages_of_log(size: int) -> Iterator[list[StoredEntry]]:
    """The first `size` entries, in order and with none missing."""
    start = 0
    while start < size:
        yield (page := page_of_log(start, min(PAGE_ENTRIES, size - start)))
        start += len(page)
