"""The projections follow the log behind a cursor. Whoever holds their lock moves it, in batches.

The background worker does that all the time. A reader that finds the cursor behind does it too, or waits its turn.
So no result depends on the background worker, and no append waits for a projection.
"""

import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import NamedTuple, TypeGuard

from django.db import connection, transaction
from psycopg.errors import DiskFull, LockNotAvailable, ReadOnlySqlTransaction

from infraledger.records.entries import KIND_OF
from infraledger.records.rules import Rules
from ledger.accounts.errors import NotReadyError
from ledger.db.columns import hash64
from ledger.db.unreplicated import unreplicated_transaction
from ledger.log.entries import StoredEntry, page_of_log
from ledger.log.errors import OUTAGE_ERRORS, is_outage, record_outage
from ledger.projections import registry
from ledger.projections.entry_cache import CachePool
from ledger.projections.models import ProjectionState
from ledger.projections.update import update_projections

logger = logging.getLogger(__name__)

WAIT_SECONDS = 10.0
_BATCH_ENTRIES, _BATCH_BYTES = 250, 1 << 20
_RULES_KIND = f'"kind":"{KIND_OF[Rules]}"'.encode()

# An advisory lock, so that the transaction gets its id only once it holds it. A rebuild relies on that order.
_LOCK = f"""
    SET LOCAL lock_timeout = %s; SET LOCAL random_page_cost = 1.1;
    SELECT pg_advisory_xact_lock({hash64("projections")}); SET LOCAL lock_timeout = '15s'
"""
_POSITION = """
    SELECT log_head.size, coalesce(state.size, 0), rebuild_step IS NOT NULL, is_upgrading IS TRUE
    FROM log_head LEFT JOIN ledger_projectionversion AS state ON true
"""

caches = CachePool(max_bytes=8 << 20, keep=1)
_is_deferred: ContextVar[bool] = ContextVar("projection_is_deferred", default=False)


class CursorPosition(NamedTuple):
    size: int  # of the log
    projected: int
    is_rebuilding: bool
    is_upgrading: bool


class ProjectionsBusyError(Exception):
    """Another process has held the projections' lock for too long."""


def lock_projections(timeout: float = 0) -> ProjectionState | None:
    """Until the transaction ends, nobody else writes a projection. Take this lock before the log's, never after."""
    with connection.cursor() as cursor:
        try:
            cursor.execute(_LOCK, [f"{timeout * 1000:.0f}ms"])
        except OUTAGE_ERRORS as error:
            if isinstance(error.__cause__, LockNotAvailable):
                raise ProjectionsBusyError from None
            raise
    return ProjectionState.objects.defer("findings_added").first()


@contextmanager
def locked_projections(timeout: float = 0) -> Iterator[ProjectionState | None]:
    """Its commit waits for neither the disk nor a replica. A crash may lose it, with its move of the cursor."""
    with unreplicated_transaction("off"):
        yield lock_projections(timeout)


def can_project(state: ProjectionState | None) -> TypeGuard[ProjectionState]:
    return state is not None and state.version == registry.VERSION and not state.is_indexing


def project_batch(state: ProjectionState, *, skip_errors: bool = False) -> None:
    """Call with the lock held. Does nothing if the cursor is at the log's end."""
    if not (batch := _next_batch(state.size)):
        return
    is_rebuilding, end = state.rebuild_step is not None, batch[-1].index + 1
    with caches.borrow() as cached:
        cached.advance(end)
        if skip_errors:
            _project_what_can_be(batch, is_rebuilding)
        else:
            entries = cached.store.read(batch)
            del batch  # a body can take 32 MiB
            update_projections(entries, cached.store, rewrite=is_rebuilding)
        ProjectionState.objects.update(size=end)
    state.size = end


def _project_what_can_be(batch: Sequence[StoredEntry], is_rebuilding: bool) -> None:
    """An entry that cannot be projected must not hide all later ones. `check` names it."""
    for stored in batch:
        try:
            with transaction.atomic(), caches.borrow() as cached:
                cached.advance(stored.index + 1)
                update_projections(cached.store.read([stored]), cached.store, rewrite=is_rebuilding)
        except Exception as error:
            if is_outage(error):
                raise
            logger.exception("Entry %d could not be projected, and is left out of lists and search.", stored.index)


def _next_batch(start: int) -> list[StoredEntry]:
    """A push of rules is projected alone, so that alert rules can tell which verdicts it changed."""
    waiting = position().size - start
    batch = page_of_log(start, min(waiting, _BATCH_ENTRIES), _BATCH_BYTES) if waiting > 0 else []
    for place, stored in enumerate(batch):
        if _RULES_KIND in stored.envelope:  # quotes inside a JSON string are escaped, so no name can look like this
            return batch[: place or 1]
    return batch


def catch_up(seconds: float | None = None) -> bool:
    """Returns whether the projections now show every entry that was in the log when it was called."""
    deadline = None if seconds is None else time.monotonic() + seconds
    wanted, projected, *_ = position()
    with suppress(ProjectionsBusyError):
        while projected < wanted and (deadline is None or time.monotonic() < deadline):
            with locked_projections(max(deadline - time.monotonic(), 0.001) if deadline else 0) as state:
                if not can_project(state):
                    return False
                if state.size < wanted:
                    project_batch(state)
                projected, wanted = state.size, min(wanted, position().size)  # a promoted replica may hold fewer
    return projected >= wanted


def await_projections(seconds: float = WAIT_SECONDS) -> bool:
    """For a request or a job that is about to read projections. False if they are still behind after that long.

    An entry that is missing or cannot be projected leaves them behind too. That must not stop a token from being
    revoked, or the alert about a damaged log from being sent.
    """
    try:
        return catch_up(seconds)
    except Exception as error:
        if not is_outage(error):
            logger.exception("The projections could not be brought up to date.")
        elif isinstance(error.__cause__, (ReadOnlySqlTransaction, DiskFull)):  # such a database still serves reads
            record_outage(error)
        else:
            raise
        return False


def require_projections() -> CursorPosition:
    """Returns the position from before the wait."""
    before = position()
    if before.projected < before.size and not await_projections():
        raise NotReadyError("The ledger is catching up with its latest entries, and this could miss some. Try again.")
    return before


def position() -> CursorPosition:
    with connection.cursor() as cursor:
        cursor.execute(_POSITION)
        return CursorPosition(*cursor.fetchone())


@contextmanager
def deferring_projection() -> Iterator[None]:
    """Appends in this block leave their projection to the background worker, or to the next reader."""
    reset = _is_deferred.set(True)
    try:
        yield
    finally:
        _is_deferred.reset(reset)


def project_unless_deferred() -> None:
    """After an append. A command or a job may go on to read what it wrote, and there may be no background worker."""
    if not _is_deferred.get():
        with suppress(*OUTAGE_ERRORS):  # the append has committed, and must not seem to have failed
            await_projections()
