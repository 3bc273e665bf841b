"""Shared by the GitHub and GitLab senders."""

from collections.abc import Sequence
from dataclasses import replace

from infraledger.records.credentials import repository_name
from infraledger.records.field_types import TEXT
from infraledger.records.forges import ForgePullRequest
from infraledger.records.ids import content_id
from infraledger.records.parser import dump
from ingest.webhooks.adapters import SenderOption, WebhookResult
from ledger.forges import sender_options
from ledger.forges.lookup_job import record_forge_events
from ledger.forges.lookup_queue import QueuedLookup
from ledger.senders.models import Sender

IGNORED_EVENT = WebhookResult("The ledger has no use for this event.")
OTHER_REPOSITORY = WebhookResult("This event is not of one of the sender's repositories, so it was left out.")


def forge_options(repositories: str, api: str) -> tuple[SenderOption, ...]:
    return (
        SenderOption(
            "repositories",
            "Repositories",
            f"Those that it speaks for, such as {repositories}.",
            replace(TEXT, read=sender_options.read_repositories),
            required=True,
        ),
        SenderOption(
            "api", "API address", f"For look-ups, such as {api}.", replace(TEXT, read=sender_options.read_api_url)
        ),
        SenderOption(
            "environments",
            "Environment names",
            "Where the forge's differ from the ledger's, such as production=prod.",
            replace(TEXT, read=sender_options.read_environments),
        ),
        SenderOption(
            "comment",
            "Comment",
            "true keeps a comment and a commit status on each pull request. The token must be able to write both.",
            replace(TEXT, read=sender_options.read_switch),
            needs="api",
        ),
    )


def covered_repository(sender: Sender, url: str | None) -> str | None:
    repository = repository_name(url or "")
    return repository if sender_options.covers_repository(sender, repository) else None


def handle_pull_request(sender: Sender, pull_request: ForgePullRequest, *, needs_lookup: bool) -> WebhookResult:
    """Webhooks do not list committers, so a review or a merge also enqueues a look-up to fetch them."""
    pull_request = replace(pull_request, look_up_follows=sender_options.can_look_up(sender))
    ask: Sequence[QueuedLookup] = ()
    if needs_lookup:
        ask = [
            QueuedLookup(
                "webhook", pull_request.repository, (pull_request.number,), event=content_id(dump(pull_request))
            )
        ]
    added = record_forge_events(sender, [pull_request], ask)
    what = "A decision on" if pull_request.decisions else "The state of"
    return WebhookResult(f"{what} #{pull_request.number} was {'recorded' if added else 'already known'}.", added)
