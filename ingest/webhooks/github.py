"""GitHub's pull_request, pull_request_review and deployment_review events."""

from collections.abc import Iterator
from dataclasses import replace

from infraledger.ci.forges.github import parse_pull_request_info, parse_review
from infraledger.ci.json_fields import list_at, number_at, text_at, time_at, value_at
from infraledger.records.forges import ForgeDecision, ForgeDeployment, ForgePullRequest
from infraledger.records.json_documents import Json
from infraledger.records.run_review import Access, Decision
from ingest.webhooks.adapters import HmacSignature, WebhookAdapter, WebhookRequest, WebhookResult
from ingest.webhooks.forges import (
    IGNORED_EVENT,
    OTHER_REPOSITORY,
    covered_repository,
    forge_options,
    handle_pull_request,
)
from ledger.accounts.errors import InvalidRequestError
from ledger.forges.lookup import github_deployment, merge_commits, parse_account, parse_commit, review_decision
from ledger.forges.lookup_backlog import lookup_backlog
from ledger.forges.lookup_job import check_token, record_forge_events
from ledger.forges.sender_options import environment_of
from ledger.senders.models import Sender

_STATE_ACTIONS = ("opened", "reopened", "synchronize", "closed")
_DEPLOYMENT_DECISIONS = {"approved": Decision.APPROVED, "rejected": Decision.REJECTED}


def handle(webhook: WebhookRequest) -> WebhookResult:
    if webhook.data.startswith(b"payload="):
        raise InvalidRequestError("It came as a form. In GitHub, set the webhook's content type to application/json.")
    event, sender = webhook.document, webhook.sender
    if not value_at(event, "pull_request") and not value_at(event, "approver"):
        return IGNORED_EVENT
    if not (repository := covered_repository(sender, text_at(event, "repository", "html_url"))):
        return OTHER_REPOSITORY
    if deployments := list(_deployments(sender, repository, event)):
        added = record_forge_events(sender, deployments)
        return WebhookResult(f"A decision on a deployment was {'recorded' if added else 'already known'}.", added)
    pull_request = _pull_request(repository, event)
    if pull_request is None or not (pull_request.decisions or text_at(event, "action") in _STATE_ACTIONS):
        return IGNORED_EVENT
    return handle_pull_request(
        sender, pull_request, needs_lookup=bool(pull_request.decisions) or text_at(event, "action") == "closed"
    )


def _pull_request(repository: str, event: Json) -> ForgePullRequest | None:
    described = value_at(event, "pull_request")
    number, head = number_at(described, "number"), parse_commit(text_at(described, "head", "sha"))
    if number is None or head is None:
        return None
    info = parse_pull_request_info(described)
    return ForgePullRequest(
        repository,
        number,
        head,
        author=parse_account("github", value_at(described, "user")),
        updated_at=time_at(described, "updated_at"),
        merged_at=time_at(described, "merged_at"),
        closed=text_at(described, "state") == "closed" and not info.is_merged,
        # At a push, the trial merge is still that of the head before.
        carriers=() if text_at(event, "action") == "synchronize" else tuple(merge_commits(info, head)),
        decisions=tuple(_decisions(event)),
        title=info.pull_request.title,
        description=info.pull_request.description,
        branch=info.branch,
    )


def _decisions(event: Json) -> Iterator[ForgeDecision]:
    action = text_at(event, "action")
    review, by = (
        parse_review(value_at(event, "review"), "body"),
        parse_account("github", value_at(event, "review", "user")),
    )
    review = review and replace(review, access=Access.UNKNOWN)  # not in webhooks; the look-up fills it in
    if review and by and action == "dismissed":  # its timestamp is still that of the original review
        at = max(filter(None, (review.at, time_at(event, "pull_request", "updated_at"))), default=None)
        yield replace(review_decision(review, by, at), decision=Decision.DISMISSED, estimated=True)
    elif review and by and action == "submitted":
        yield review_decision(review, by)


def _deployments(sender: Sender, repository: str, event: Json) -> Iterator[ForgeDeployment]:
    """The event has no decision time, so the job's creation time is used. That is when it began to wait."""
    decision, by = (
        _DEPLOYMENT_DECISIONS.get(text_at(event, "action") or ""),
        parse_account("github", value_at(event, "approver")),
    )
    run = value_at(event, "workflow_run")
    if not decision or not by or not (run_id := number_at(run, "id")):
        return
    for job in list_at(event, "workflow_job_runs") or [value_at(event, "workflow_job_run")]:
        if name := text_at(job, "environment"):
            decided = ForgeDecision(by, decision, time_at(job, "created_at") or time_at(event, "since"))
            yield github_deployment(repository, str(run_id), run, environment_of(sender, name), [decided])


GITHUB = WebhookAdapter(
    "GitHub",
    "Reviews, deployment reviews and authors, as verified facts.",
    HmacSignature("X-Hub-Signature-256", prefix="sha256="),
    handle,
    options=forge_options("github.com/acme/*", "https://api.github.com"),
    credential="A token that can read pull requests, contents and actions.",
    check_credential=check_token,
    lookup_backlog=lookup_backlog,
)
