"""Runs pending export jobs. Each attempt holds a lease, so a job whose worker died is retried."""

import hashlib
import logging
import math
import shutil
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from datetime import timedelta
from pathlib import Path

from celery import current_app
from django.core.files import File
from django.core.files.storage import default_storage
from django.db import DatabaseError, InterfaceError, connection, transaction
from django.db.models import F, QuerySet
from django.db.models.functions import Now

from ledger.accounts.errors import RequestRefusedError
from ledger.db.expressions import is_due
from ledger.exports.file_writer import WrittenExport, write_export
from ledger.exports.models import ExportJob
from ledger.exports.storage import RETENTION, scratch_folder, stored_name
from ledger.log.errors import LogCorruptError

logger = logging.getLogger(__name__)

LEASE = timedelta(seconds=30)
MAX_ATTEMPTS = 5
SMALL_LOG = 5000  # entries. Every export reads all envelopes, so the log's size predicts its duration
INLINE_TIMEOUT_SECONDS = 10

stopping = threading.Event()  # set when the worker is asked to stop

_State = ExportJob.State
_worker_slots = threading.BoundedSemaphore(2)  # fewer than a worker's threads, so that other tasks always get one


class _AttemptInterruptedError(Exception):
    """The attempt timed out, lost its lease or was stopped. It does not count as a failure."""


def start_export(index: int) -> None:
    """Takes the index of an export's entry. A small one is made before this returns, and any other by a worker."""
    jobs = ExportJob.objects.filter(index=index)
    if index <= SMALL_LOG and (job := _lease_next_job(jobs)):
        _ExportAttempt(job, seconds=INLINE_TIMEOUT_SECONDS).run()
    if jobs.filter(state__in=ExportJob.PENDING_STATES).exists():
        _notify_worker()


def run_pending_exports() -> None:
    if not _worker_slots.acquire(blocking=False):
        return  # the threads that hold the slots check for more jobs when they finish
    try:
        while not stopping.is_set() and (job := _lease_next_job(ExportJob.objects.all())):
            _ExportAttempt(job).run()
    finally:
        _worker_slots.release()


def _notify_worker() -> None:
    """Sends from a thread, so that the request does not wait for a broker that is down."""

    def send() -> None:
        try:
            current_app.send_task("ledger.tasks.sweep_exports", retry=False)
        except Exception as error:
            logger.warning("The broker is away, so the export waits for the next sweep: %s", error)

    threading.Thread(target=send, daemon=True).start()


def _lease_next_job(jobs: QuerySet[ExportJob]) -> ExportJob | None:
    due = jobs.filter(is_due("due_at", LEASE), state__in=ExportJob.PENDING_STATES)
    with transaction.atomic():
        job = due.order_by("index").select_for_update(skip_locked=True).first()
        if job is None:
            return None
        job.lease, job.attempts = uuid.uuid4(), job.attempts + 1
        jobs.filter(pk=job.pk).update(
            state=_State.WORKING, lease=job.lease, attempts=job.attempts, percent=0, due_at=Now() + LEASE
        )
    return job


class _ExportAttempt:
    def __init__(self, job: ExportJob, seconds: float = math.inf) -> None:
        assert job.lease
        self._job, self._folder = job, scratch_folder(job.lease)
        self._deadline, self._next_report = time.monotonic() + seconds, 0.0

    @property
    def _leased_job(self) -> QuerySet[ExportJob]:
        """Empty once a redaction or another worker has taken the lease away."""
        return ExportJob.objects.filter(pk=self._job.pk, lease=self._job.lease, state=_State.WORKING)

    def run(self) -> None:
        try:
            self._make()
        except _AttemptInterruptedError:
            self._leased_job.update(
                state=_State.WAITING, lease=None, due_at=Now(), attempts=F("attempts") - 1, percent=0
            )
        except (DatabaseError, InterfaceError):
            logger.exception("Export %s lost the database, and will be tried again.", self._job.pk)
            connection.close_if_unusable_or_obsolete()
        except Exception as error:
            logger.exception("Export %s failed.", self._job.pk, exc_info=not isinstance(error, RequestRefusedError))
            self._leased_job.update(state=_State.FAILED, lease=None, reason=_failure_reason(error))
        finally:
            shutil.rmtree(self._folder, ignore_errors=True)

    def _make(self) -> None:
        if self._job.attempts > MAX_ATTEMPTS:
            raise RequestRefusedError(
                f"Its worker died {MAX_ATTEMPTS} times while making it, perhaps for lack of memory."
            )
        self._folder.mkdir(mode=0o700, parents=True)
        with self._renewing_lease():
            self._store(write_export(self._job, self._folder, self._progress))

    def _store(self, written: WrittenExport) -> None:
        files = {key: self._store_file(key, path) for key, path in written.paths.items()}
        fields = {**files.pop(""), "other_files": files, "summary": asdict(written.summary)}
        if not self._leased_job.update(state=_State.READY, percent=100, expires_at=Now() + RETENTION, **fields):
            for key in written.paths:
                default_storage.delete(stored_name(self._job.lease, key))

    def _store_file(self, key: str, path: Path) -> dict[str, int | str]:
        with path.open("rb") as file:
            sha256 = hashlib.file_digest(file, "sha256").hexdigest()
            self._save_progress(0.99)
            default_storage.save(stored_name(self._job.lease, key), File(file))
        return {"size": path.stat().st_size, "sha256": sha256}

    def _progress(self, fraction: float) -> None:
        now = time.monotonic()
        if now >= self._deadline or stopping.is_set():
            raise _AttemptInterruptedError
        if now >= self._next_report:
            self._next_report = now + 0.5
            self._save_progress(fraction)

    def _save_progress(self, fraction: float) -> None:
        if not self._leased_job.update(percent=min(int(fraction * 100), 99)):
            raise _AttemptInterruptedError

    @contextmanager
    def _renewing_lease(self) -> Iterator[None]:
        """Renews from a thread, because compressing or uploading a large file reports no progress for minutes."""
        done = threading.Event()
        threading.Thread(target=self._renew_until, args=[done], daemon=True).start()
        try:
            yield
        finally:
            done.set()

    def _renew_until(self, done: threading.Event) -> None:
        while not done.wait(LEASE.total_seconds() / 4):
            with suppress(DatabaseError, InterfaceError):
                self._leased_job.update(due_at=Now() + LEASE)
            connection.close()


def _failure_reason(error: Exception) -> str:
    """Never an unexpected error's own text, which could quote a record that is redacted later."""
    if isinstance(error, RequestRefusedError):
        return str(error)
    if isinstance(error, LogCorruptError):
        return "The log is damaged. To see where, run “infraledger-server check” on the server."
    if isinstance(error, OSError):
        return f"The server could not write its file: {error.strerror or type(error).__name__}."
    return "This is a fault in infraledger, and the server's log has the details."
