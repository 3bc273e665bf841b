"""The daily integrity check: enqueueing one, running it, and the status of recent ones."""

import logging
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import datetime, timedelta

from django.db import DEFAULT_DB_ALIAS, InterfaceError, OperationalError, connections, transaction
from django.db.models.functions import Now

from ledger.accounts.permissions import Permission
from ledger.accounts.principals import Principal
from ledger.db.columns import storable
from ledger.db.unreplicated import unreplicated_transaction
from ledger.integrity.check import check_integrity
from ledger.integrity.models import IntegrityCheck
from ledger.log.errors import LogCorruptError
from ledger.outbox.jobs import report_on_commit
from ledger.projections import registry
from ledger.projections.models import ProjectionState

CHECK_INTERVAL = timedelta(days=1)
_GRACE = timedelta(hours=6)  # a large log takes hours
_CHECKS_SHOWN = 14

logger = logging.getLogger(__name__)
_CHECK_LOCK = int.from_bytes(b"check")


@dataclass(frozen=True)
class IntegrityStatus:
    checks: list[IntegrityCheck]  # finished ones, newest first
    pending: IntegrityCheck | None
    is_overdue: bool

    @property
    def last(self) -> IntegrityCheck | None:
        return self.checks[0] if self.checks else None


def integrity_status(now: datetime) -> IntegrityStatus:
    rows = list(IntegrityCheck.objects.order_by("-pk")[:_CHECKS_SHOWN])
    checks = [row for row in rows if row.finished_at]
    pending = next((row for row in rows if not row.finished_at), None)
    ended = checks[0].finished_at if checks else None
    due = ended + CHECK_INTERVAL if ended else pending.requested_at if pending else now
    return IntegrityStatus(checks, pending, is_overdue=now > due + _GRACE)


def request_check(by: Principal) -> None:
    by.require(Permission.ADMINISTER)
    _enqueue_check(by.name)


def restart_check(by: Principal) -> None:
    """After a restore or a recovery. A check that is under way began on the log as it was, so its result is dropped."""
    IntegrityCheck.objects.filter(finished_at=None).delete()
    request_check(by)


def check_if_due(now: datetime) -> None:
    """Safe to call at any time, from any number of servers. An interrupted check is run again."""
    if _has_recent(now) and not IntegrityCheck.objects.filter(finished_at=None).exists():
        return  # the usual case, which saves the new connection that the lock needs
    with _try_check_lock() as is_ours:
        # During an upgrade, an older server would judge a newer one's projections to be wrong.
        if not is_ours or ProjectionState.objects.filter(version__gt=registry.VERSION).exists():
            return
        if not _has_recent(now):
            _enqueue_check("")
        if pending := IntegrityCheck.objects.filter(finished_at=None).first():
            _run_check(pending.pk)


def _has_recent(now: datetime) -> bool:
    return IntegrityCheck.objects.filter(
        started_at__gt=now - CHECK_INTERVAL, started_at__lt=now + CHECK_INTERVAL
    ).exists()


@unreplicated_transaction()
def _enqueue_check(name: str) -> None:
    IntegrityCheck.objects.bulk_create([IntegrityCheck(requested_by=name)], ignore_conflicts=True)


def _run_check(id: int) -> None:
    row = IntegrityCheck.objects.filter(pk=id)
    row.update(started_at=Now())
    try:
        checked = check_integrity()
    except (OperationalError, InterfaceError):
        raise  # an outage says nothing about the log
    except LogCorruptError as error:
        _record_failure(id, str(error))
    except Exception as error:  # altered rows can break a reader in any way, and must not be retried in silence
        logger.exception("The check of the log could not be completed.")
        _record_failure(
            id, f"The check could not be completed ({type(error).__name__}). The server's log has the cause."
        )
    else:
        row.update(finished_at=Now(), entries=checked.entries, runs=checked.runs)


def _record_failure(id: int, problem: str) -> None:
    with transaction.atomic():
        if IntegrityCheck.objects.filter(pk=id).update(finished_at=Now(), problem=storable(problem)):
            report_on_commit(f"The ledger failed its own check. {storable(problem)}", logging.ERROR)


@contextmanager
def _try_check_lock() -> Iterator[bool]:
    """A lock that is released when its holder dies, unlike a lease.

    It is a transaction-level lock on a separate connection, because poolers do not support session-level locks.
    """
    with closing(connections.create_connection(DEFAULT_DB_ALIAS)) as guard, guard.cursor() as cursor:
        cursor.execute("BEGIN; SET LOCAL idle_in_transaction_session_timeout = 0")
        cursor.execute("SELECT pg_try_advisory_xact_lock(%s)", [_CHECK_LOCK])
        try:
            yield cursor.fetchone()[0]
        finally:
            cursor.execute("ROLLBACK")  # closing alone would free the lock only a moment later
