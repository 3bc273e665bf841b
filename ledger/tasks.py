"""Celery tasks and job handlers. Jobs are rows in the database, so a task only tells a worker to look for them."""

import logging

from celery import shared_task, signals
from django.utils import timezone

from ledger.accounts.rate_limits import delete_expired_attempts
from ledger.accounts.sessions import clear_expired_sessions
from ledger.alerts import delivery, worker
from ledger.exports import jobs
from ledger.exports.storage import remove_expired_exports
from ledger.forges import lookup_cache
from ledger.integrity import projector
from ledger.integrity.daily_check import check_if_due
from ledger.outbox import jobs as outbox_jobs
from ledger.outbox.models import OutboxJob
from ledger.projections.cursor import await_projections
from ledger.values.expiry import expire_values
from ledger.web.submissions import delete_expired_submissions
from ledger.web.unsent_forms import delete_expired_forms

logger = logging.getLogger(__name__)


@outbox_jobs.job_handler(OutboxJob.Topic.VERDICT)
def log_verdict_change(job: OutboxJob) -> None:
    """The row itself is what alert rules read, to find verdicts that changed after their runs were recorded."""
    before, after = job.payload["before"] or "none", job.payload["after"] or "none"
    logger.info("Run %s: the verdict is %s (was %s).", job.payload["run"], after, before)


@outbox_jobs.job_handler(OutboxJob.Topic.BREAK_GLASS)
@outbox_jobs.job_handler(OutboxJob.Topic.INTEGRITY)
@outbox_jobs.job_handler(OutboxJob.Topic.OUTSIDE_CHANGE)
def log_job_of_earlier_release(job: OutboxJob) -> None:
    logger.warning("A %s event was queued before the upgrade: %s", job.topic, job.payload)


@outbox_jobs.job_handler(delivery.TOPIC, lease=delivery.LEASE)
def deliver_alert(job: OutboxJob) -> None:
    delivery.deliver(job.payload["alert"], job.created_at, timezone.now())


@shared_task  # type: ignore[untyped-decorator]
def sweep_outbox() -> None:
    await_projections()
    outbox_jobs.sweep()
    worker.run_alert_rules(timezone.now())


@shared_task  # type: ignore[untyped-decorator]
def tidy_outbox() -> None:
    outbox_jobs.delete_finished_jobs()
    lookup_cache.delete_expired()
    worker.clear_old_alerts(timezone.now())


@shared_task  # type: ignore[untyped-decorator]
def check_the_log() -> None:
    """Occupies at most one of the worker's threads: a concurrent call returns at once."""
    check_if_due(timezone.now())


@shared_task  # type: ignore[untyped-decorator]
def sweep_exports() -> None:
    remove_expired_exports()
    jobs.run_pending_exports()


@shared_task  # type: ignore[untyped-decorator]
def sweep_sign_ins() -> None:
    clear_expired_sessions(now := timezone.now())
    delete_expired_attempts(now)
    delete_expired_submissions(now)
    delete_expired_forms(now)


@shared_task  # type: ignore[untyped-decorator]
def sweep_values() -> None:
    expire_values(timezone.now())


@signals.worker_init.connect  # type: ignore[untyped-decorator]
def _start_projector(**_: object) -> None:
    """Before the worker connects to its broker, which may be down."""
    projector.start()


@signals.worker_shutting_down.connect  # type: ignore[untyped-decorator]
def _stop_long_work(**_: object) -> None:
    """A worker waits for its tasks before it stops, and an export could keep it for an hour."""
    jobs.stopping.set()
    projector.stopping.set()
