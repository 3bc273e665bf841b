"""The outbox handlers that call a forge: look-ups, and updates of comments."""

from datetime import timedelta

from ledger.forges.lookup_job import run_lookup
from ledger.forges.lookup_queue import TOPIC
from ledger.outbox.jobs import RetryLaterError, job_handler
from ledger.outbox.models import OutboxJob
from ledger.pull_requests import comment_job, comment_queue


@job_handler(TOPIC, lease=timedelta(minutes=2))  # short, since a gate may be waiting and a second look-up does no harm
def run_forge_lookup(row: OutboxJob) -> None:
    if until := run_lookup(row):
        raise RetryLaterError(until)


@job_handler(comment_queue.TOPIC)
def update_comment(job: OutboxJob) -> None:
    if until := comment_job.run_update(job):
        raise RetryLaterError(until)
