"""Commits that are known to have reached the synchronous replica, where there is one.

PostgreSQL commits first and waits for its replica second. If that wait is cancelled it reports success, with a mere
warning, and after a restart it does not wait at all. Either way others see entries that a promotion would lose. But
its log is replicated in order, so one commit that was waited for vouches for all that came before.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

import psycopg
from django.db import Error, OperationalError, connection, transaction

from ledger import metrics
from ledger.log.errors import LastFailure
from ledger.log.head import Head, lock_head
from ledger.projections.models import ProjectionState

REPLICA_TIMEOUT_SECONDS = 3.0
# A commit that times out holds the head's lock that long, so after one this server fails appends at once. After the
# cooldown it probes the replica without the lock, until a commit is confirmed or the failure expires.
REPLICA_COOLDOWN_SECONDS = 3.0
REPLICA_FAILURE_TTL_SECONDS = 60.0

# Locking a row is a write. Any number can share this lock, and it changes nothing.
_PROBE_WRITE = f"SELECT FROM {ProjectionState._meta.db_table} FOR KEY SHARE SKIP LOCKED"

_replica_failure = LastFailure()
_probe_lock = threading.Lock()


class UnreplicatedError(OperationalError):
    def __init__(self) -> None:
        super().__init__("The database's synchronous replica has not confirmed the commit, so nothing is signed.")


@contextmanager
def locked_head(before_lock: Callable[[], object] = lambda: None) -> Iterator[Head]:
    """An outermost transaction, under the head's lock. Once it has ended without an error, its head may be signed.

    That holds even if it added nothing, since taking the lock is itself a write that the commit waits for.
    """
    check_replica()
    with ExitStack() as around_the_commit, transaction.atomic(durable=True):
        before_lock()
        with metrics.LOCK_WAIT.time():
            head = lock_head()
        around_the_commit.enter_context(metrics.LOCK_HELD.time())
        if head.has_replica and _replica_failure.is_within(
            REPLICA_FAILURE_TTL_SECONDS
        ):  # it failed while this one waited for the lock
            raise UnreplicatedError
        with _report_lost_connection():
            yield head
        if head.has_replica:
            around_the_commit.enter_context(_replica_timeout(connection.connection))


def check_replica() -> None:
    """Raises UnreplicatedError if the replica failed recently, unless it confirms a commit now."""
    if not _replica_failure.is_within(REPLICA_FAILURE_TTL_SECONDS):
        return
    if _replica_failure.is_within(REPLICA_COOLDOWN_SECONDS) or not _probe_lock.acquire(blocking=False):
        raise UnreplicatedError
    try:
        with ExitStack() as around_the_commit, transaction.atomic(durable=True), connection.cursor() as cursor:
            cursor.execute(
                f"SET LOCAL synchronous_commit = on; SET LOCAL client_min_messages = warning; {_PROBE_WRITE}"
            )
            around_the_commit.enter_context(_replica_timeout(connection.connection))
    finally:
        _probe_lock.release()


@contextmanager
def _report_lost_connection() -> Iterator[None]:
    """Reports a lost connection as the cause of an error.

    The lock is lost with the connection. Others may then sign past this head, which would look like lost entries.
    """
    try:
        yield
    except Error:
        raise
    except Exception:
        with connection.wrap_database_errors:
            connection.connection.execute("")  # fails only on a dead connection
        raise


@contextmanager
def _replica_timeout(database: psycopg.Connection) -> Iterator[None]:
    severities: list[str | None] = []

    def notice(diagnostic: psycopg.errors.Diagnostic) -> None:
        severities.append(diagnostic.severity_nonlocalized)  # its text is translated, and it has no code of its own

    ended = threading.Event()
    database.add_notice_handler(notice)
    threading.Thread(target=_cancel_until, args=[ended, database], daemon=True).start()
    try:
        yield
    finally:
        ended.set()
        database.remove_notice_handler(notice)
    if "WARNING" in severities:
        _replica_failure.record()
        raise UnreplicatedError
    _replica_failure.clear()


def _cancel_until(ended: threading.Event, database: psycopg.Connection) -> None:
    """More than once, since a request to cancel is lost if it times out, or arrives before the commit does."""
    while not ended.wait(REPLICA_TIMEOUT_SECONDS):
        _replica_failure.record()  # before the lock passes to the next writer, which may be in this server
        with suppress(psycopg.Error):
            database.cancel_safe(timeout=REPLICA_TIMEOUT_SECONDS)
