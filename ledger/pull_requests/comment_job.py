"""Runs a queued update of a pull request's comment and commit status, with a forge sender's token."""

from dataclasses import fields
from datetime import datetime, timedelta
from typing import Any

from django.conf import settings
from django.db.models import QuerySet
from django.db.models.functions import Now
from django.utils import timezone

from infraledger.ci.forges.api import ForgeDeniedError, ForgeError, ForgeNotFoundError, ForgeRateLimitError
from infraledger.ci.forges.comments import WRITERS, PullRequestWriter, publish
from infraledger.records.pull_request_comments import CommentRequest, CommentResponse
from infraledger.reports.pull_request_check import PullRequestCheck
from infraledger.reports.pull_request_comment import render_comment
from ledger.forges.lookup_job import LOOKUP_CLASSES
from ledger.forges.sender_options import can_look_up, covers_repository
from ledger.log.masks import masked_note
from ledger.outbox.models import OutboxJob
from ledger.pull_requests.comment_queue import CommentUpdate, enqueue_updates, stack_hash
from ledger.pull_requests.models import CommentedPullRequest
from ledger.pull_requests.queries import check_pull_request
from ledger.rollouts.models import RolloutRunRow
from ledger.senders.actions import principal_for_sender
from ledger.senders.models import Sender

# GitHub allows 500 writes an hour, and a matrix of plans would otherwise cause two for each plan.
_PAUSE_WHILE_PLANNING = timedelta(seconds=15)
_MIN_RETRY_DELAY, _MAX_RETRY_DELAY = timedelta(seconds=10), timedelta(minutes=5)
_MAX_RATE_LIMIT_DELAY = timedelta(hours=1)
_GIVE_UP_AFTER = timedelta(days=3)


def commenting_sender(repository: str) -> Sender | None:
    """The oldest that covers the repository, so that two never write a comment each."""
    senders = Sender.objects.filter(revoked_at=None, options__comment="true").order_by("created_at", "id")
    return next((sender for sender in senders if can_look_up(sender) and covers_repository(sender, repository)), None)


def run_update(job: OutboxJob) -> datetime | None:
    """Returns when to retry, or None if the job is finished."""
    update = CommentUpdate(**{field.name: job.payload[field.name] for field in fields(CommentUpdate)})
    commented = CommentedPullRequest.objects.filter(sender=job.payload["sender"])
    if update.repository is None or update.number is None or update.includes_carriers:
        enqueue_updates(CommentUpdate(*pull_request) for pull_request in _affected_pull_requests(update, commented))
        return None
    row = commented.filter(repository=update.repository, number=update.number)
    sender = commenting_sender(update.repository)
    if sender is None or str(sender.id) != job.payload["sender"]:
        row.delete()
        tokenless = Sender.objects.filter(id=job.payload["sender"], sealed_credential="")
        tokenless.update(last_error_at=Now(), last_error="It cannot comment, because it has no token.")
        return None
    if paused := row.filter(paused_until__gt=timezone.now()).first():
        return paused.paused_until
    try:
        _update_comment(sender, update.repository, update.number)
    except ForgeError as error:
        cause = f"the token has expired, or lacks {error.permission}" if isinstance(error, ForgeDeniedError) else error
        sentence = f"The comment on #{update.number} in {update.repository} was not updated: {cause}."
        Sender.objects.filter(id=sender.id).update(last_error_at=Now(), last_error=masked_note(sentence))
        return _next_attempt_at(job, error)
    return None


def _affected_pull_requests(update: CommentUpdate, commented: QuerySet[CommentedPullRequest]) -> list[tuple[str, int]]:
    found = []
    if update.repository is not None and update.number is not None:
        found.append((update.repository, update.number))
        commented = commented.filter(repository=update.repository, carries__contains=[update.number])
    if update.stack is not None:
        commented = commented.filter(stacks__contains=[update.stack])
    if update.apply:
        shipped = RolloutRunRow.objects.filter(owner=update.apply).values_list("repository", "number")
        found += [(repository, number) for repository, number in shipped if number is not None]
    return [*found, *commented.values_list("repository", "number")]


def _update_comment(sender: Sender, repository: str, number: int) -> None:
    reader = principal_for_sender(sender)
    writer = WRITERS[sender.kind](LOOKUP_CLASSES[sender.kind](sender, repository).api, number)

    def ask() -> CommentResponse:
        check = check_pull_request(reader, CommentRequest(repository, number, writer.head), timezone.now())
        _track(sender, writer, check)
        return render_comment(check, reader.reaches, settings.INFRALEDGER_PUBLIC_URL)

    writer.refresh()
    response = ask()
    # Most pull requests that a sender hears of have no infrastructure in them, and a pending status would block them.
    if not response.is_empty:
        publish(writer, ask, response)


def _track(sender: Sender, writer: PullRequestWriter, check: PullRequestCheck) -> None:
    """Runs before each write. `publish` asks again afterwards, so an entry that found no row here is still seen."""
    key: dict[str, Any] = {"sender": sender.id, "repository": check.repository, "number": check.number}
    if check.is_empty or not writer.info.is_open:
        CommentedPullRequest.objects.filter(**key).delete()
        return
    columns = {
        "stacks": sorted({stack_hash(target.target.stack) for target in check.targets}),
        "carries": check.carries,
        "paused_until": timezone.now() + _PAUSE_WHILE_PLANNING if check.unreported > 1 else None,
    }
    CommentedPullRequest.objects.update_or_create(defaults=columns, **key)
    if check.expires_at:  # no entry marks the end of an approval or a waiver
        enqueue_updates([CommentUpdate(check.repository, check.number, at=check.expires_at.isoformat())])


def _next_attempt_at(job: OutboxJob, error: ForgeError) -> datetime | None:
    now = timezone.now()
    failing_for = now - max(job.created_at, datetime.fromisoformat(job.payload["at"] or job.created_at.isoformat()))
    if isinstance(error, ForgeRateLimitError):
        return now + min(timedelta(seconds=max(error.seconds, 1)), _MAX_RATE_LIMIT_DELAY)
    if isinstance(error, ForgeNotFoundError) or failing_for > _GIVE_UP_AFTER:
        return None
    return now + min(max(failing_for / 2, _MIN_RETRY_DELAY), _MAX_RETRY_DELAY)
