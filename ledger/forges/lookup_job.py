"""Runs a queued look-up, and appends its results to the log unless they are already there."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import fields, replace
from datetime import datetime, timedelta

from django.db.models.functions import Now
from django.utils import timezone

from infraledger.ci.forges.api import ForgeApi, ForgeDeniedError, ForgeError, ForgeNotFoundError, ForgeRateLimitError
from infraledger.engine.index_keys import reviews_key
from infraledger.records.decisions import PostedApproval
from infraledger.records.entries import of_kind
from infraledger.records.forges import ForgeDeployment, ForgePullRequest
from infraledger.records.ids import content_id
from infraledger.records.parser import dump, parse
from ledger.accounts.errors import InvalidRequestError
from ledger.append import AppendContext, Draft, append_under_lock
from ledger.forges.lookup import GitHubLookup, GitLabLookup, RepositoryLookup
from ledger.forges.lookup_backlog import rate_limited_until
from ledger.forges.lookup_queue import QueuedLookup, enqueue_lookups
from ledger.forges.sender_options import can_look_up, covers_repository
from ledger.log.masks import masked_note
from ledger.outbox.models import OutboxJob
from ledger.senders.actions import principal_for_sender
from ledger.senders.models import Sender

ForgeEvent = ForgePullRequest | ForgeDeployment

LOOKUP_CLASSES: Mapping[str, type[RepositoryLookup]] = {"github": GitHubLookup, "gitlab": GitLabLookup}
_MIN_RETRY_DELAY, _MAX_RETRY_DELAY = timedelta(seconds=10), timedelta(hours=1)
_GIVE_UP_AFTER = timedelta(days=3)


def record_forge_events(sender: Sender, events: Sequence[ForgeEvent], lookups: Sequence[QueuedLookup] = ()) -> int:
    """Returns the number of new entries. `lookups` are enqueued in the same transaction."""
    by, records = principal_for_sender(sender), [parse(type(event), dump(event)).record for event in events]

    def decide(context: AppendContext) -> list[Draft]:
        enqueue_lookups(replace(lookup, repository=context.masks(lookup.repository)) for lookup in lookups)
        changed = (record for record in records if not _repeats_last_lookup(sender, record, context))
        return [Draft(by, record, content_id("forge", by.id, dump(record)), deduplicate=True) for record in changed]

    return sum(entry.is_new for entry in append_under_lock(decide).entries) if records or lookups else 0


def _repeats_last_lookup(sender: Sender, event: object, context: AppendContext) -> bool:
    """True if it finds what the last look-up did, and no approval that it could refute was claimed in between."""
    if not isinstance(event, ForgePullRequest) or not event.looked_up_at:
        return False
    masked = context.masks.record(event)
    entries = context.store.find(reviews_key(masked.repository, masked.number))
    own = [entry.record for entry in of_kind(ForgePullRequest, entries) if entry.envelope.sender == str(sender.id)]
    last = next((record for record in reversed(own) if record.looked_up_at), None)
    if last is None or last.looked_up_at is None:
        return False
    known = {carrier for record in own for carrier in record.carriers}
    claimed_since = any(entry.envelope.occurred_at > last.looked_up_at for entry in of_kind(PostedApproval, entries))
    is_same = replace(masked, looked_up_at=last.looked_up_at, carriers=last.carriers) == last
    return is_same and known.issuperset(masked.carriers) and not claimed_since


def run_lookup(row: OutboxJob) -> datetime | None:
    """Returns when to retry, or None if the job is finished."""
    lookup = QueuedLookup(**{field.name: row.payload[field.name] for field in fields(QueuedLookup)})
    sender = Sender.objects.filter(id=row.payload["lane"], revoked_at=None).first()
    if sender is None or not can_look_up(sender) or not covers_repository(sender, lookup.repository):
        return None
    if until := rate_limited_until(sender):
        return until
    errors = _fetch_and_record(sender, lookup)
    if not errors:
        return None
    worst = max(
        errors, key=lambda error: (isinstance(error, ForgeRateLimitError), not isinstance(error, ForgeNotFoundError))
    )
    sentence = f"A look-up in {lookup.repository} failed: {_describe_error(worst)}."
    Sender.objects.filter(id=sender.id).update(last_error_at=Now(), last_error=masked_note(sentence))
    return _next_attempt_at(row, worst)


def check_token(sender: Sender) -> str:
    if not (address := sender.options.get("api")):
        raise InvalidRequestError("It has a token, but no API address to use it at.")
    client = LOOKUP_CLASSES[sender.kind]
    try:
        ForgeApi(address, {**client.forge_type.headers, **client.credentials(sender)}, waits=False).get(
            client.token_check_route, ""
        )
    except ForgeNotFoundError:
        raise InvalidRequestError(f"{address} does not answer as the API does. Check its path.") from None
    except ForgeDeniedError:
        raise InvalidRequestError(f"{address} refused the token. It may have expired.") from None
    except ForgeError as error:
        raise InvalidRequestError(f"The token could not be tried at {address}: {error}.") from None
    return f"{address} accepts the token."


def _fetch_and_record(sender: Sender, lookup: QueuedLookup) -> list[ForgeError]:
    """Records partial results too, so that a token that cannot read deployments still yields the reviews."""
    client = LOOKUP_CLASSES[sender.kind](sender, lookup.repository)
    parts: tuple[Callable[[QueuedLookup], Iterable[ForgeEvent]], ...] = (client.pull_requests, client.deployments)
    found: list[ForgeEvent] = []
    errors = []
    for part in parts:
        try:
            for event in part(lookup):
                found.append(event)
        except ForgeError as error:
            errors.append(error)
    record_forge_events(sender, found)
    return [*errors, *client.errors]


def _describe_error(error: ForgeError) -> str:
    if isinstance(error, ForgeNotFoundError):
        return f"what a run names is not there, or {error}"
    return f"the token has expired, or lacks {error.permission}" if isinstance(error, ForgeDeniedError) else str(error)


def _next_attempt_at(row: OutboxJob, error: ForgeError) -> datetime | None:
    now = timezone.now()
    if isinstance(error, ForgeRateLimitError):
        until = now + timedelta(seconds=min(max(error.seconds, 1), _MAX_RETRY_DELAY.total_seconds()))
        OutboxJob.objects.filter(pk=row.pk).update(payload=row.payload | {"limited_until": until.isoformat()})
        return until
    if isinstance(error, ForgeNotFoundError) or now - row.created_at > _GIVE_UP_AFTER:
        return None
    return now + min(max((now - row.created_at) / 2, _MIN_RETRY_DELAY), _MAX_RETRY_DELAY)
