"""The head of the log: reading it, locking it, and writing entries after it."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from django.db import connection

from infraledger.protocol.tree import HASH_BYTES, Frontier
from ledger.db.bulk import binding_cursor, fetch, reconnect_if_large
from ledger.log.clock import ClockSample, time_override
from ledger.log.entries import StoredEntry
from ledger.log.models import LogHead

_HEAD_COLUMNS = """
    SELECT size, frontier, received_at, least(%s::timestamptz, clock_timestamp()),
        current_setting('synchronous_standby_names') <> ''
"""

# synchronous_commit: a receipt promises durability, whatever the database's own setting.
# lock_timeout: a writer that cannot get the lock soon, as during a recovery, responds 503 and its client spools.
# The clock is read outside the subquery so that it is read after the wait for the lock.
_LOCK_HEAD = f"""
    SET LOCAL lock_timeout = '15s';
    SET LOCAL client_min_messages = warning;
    SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') <> 'remote_apply';
    {_HEAD_COLUMNS} FROM (SELECT * FROM log_head FOR UPDATE) AS head
"""

_WRITE_ENTRIES = """
    WITH new AS (
        SELECT * FROM unnest(%s::bigint[], %b::bytea[], %b::bytea[], %b::bytea[], %b::bytea[])
            AS new (index, envelope, hashes, salt, body)
    ),
    entries AS (INSERT INTO log_entry (index, envelope, hashes) SELECT index, envelope, hashes FROM new),
    bodies AS (INSERT INTO log_body (index, salt, body) SELECT index, salt, body FROM new),
    keys AS (
        INSERT INTO ledger_entryindex (key, at, index)
        SELECT * FROM unnest(%s::bigint[], %s::timestamptz[], %s::bigint[])
    )
    UPDATE log_head SET size = %s, frontier = %s, received_at = %s
"""


@dataclass(frozen=True)
class Head:
    frontier: Frontier
    clock: ClockSample
    has_replica: bool = False  # a synchronous one, which commits wait for

    @property
    def now(self) -> datetime:
        """The database's clock, but never before the last entry."""
        return self.clock.now


def current_frontier() -> Frontier:
    return _frontier(*LogHead.objects.values_list("size", "frontier").get())


def read_head() -> Head:
    """Without the lock, so it may be out of date at once."""
    return _head(*fetch(f"{_HEAD_COLUMNS} FROM log_head", time_override.get())[0])


def lock_head() -> Head:
    """Locks the head until the transaction ends. This lock keeps indexes gapless across any number of servers."""
    with connection.cursor() as cursor:
        cursor.execute(_LOCK_HEAD, [time_override.get()])
        while cursor.nextset():
            pass
        return _head(*cursor.fetchone())


def _head(size: int, hashes: bytes, last: datetime, clock: datetime, has_replica: bool) -> Head:
    return Head(_frontier(size, hashes), ClockSample(clock, last if size else None), has_replica)


def write_entries(head: Head, entries: Sequence[StoredEntry], index_columns: Sequence[str]) -> None:
    """Stores the entries, their rows in the index, and `head` as the new head."""
    columns = zip(
        *((entry.index, entry.envelope, entry.hashes, entry.salt, entry.body) for entry in entries), strict=True
    )
    new_head = head.frontier.size, b"".join(head.frontier.hashes), head.now
    with binding_cursor() as cursor:
        cursor.execute(_WRITE_ENTRIES, [*map(list, columns), *index_columns, *new_head])
    reconnect_if_large(sum(len(entry.body) for entry in entries))


def _frontier(size: int, joined: bytes | memoryview) -> Frontier:
    return Frontier(size, tuple(bytes(joined[at : at + HASH_BYTES]) for at in range(0, len(joined), HASH_BYTES)))
