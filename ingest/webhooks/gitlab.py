"""GitLab's merge request and deployment events."""

from collections.abc import Iterator, Mapping
from datetime import datetime

from infraledger.ci.forges.forge import PullRequestInfo
from infraledger.ci.json_fields import number_at, text_at, time_at, value_at
from infraledger.records.descriptions import clean_description
from infraledger.records.forges import ForgeAccount, ForgeDecision, ForgePullRequest
from infraledger.records.history import PullRequest
from infraledger.records.ids import content_id
from infraledger.records.json_documents import Json
from infraledger.records.run_review import Access, Decision
from ingest.webhooks.adapters import WebhookAdapter, WebhookAuth, WebhookRequest, WebhookResult, constant_time_equal
from ingest.webhooks.forges import (
    IGNORED_EVENT,
    OTHER_REPOSITORY,
    covered_repository,
    forge_options,
    handle_pull_request,
)
from ledger.accounts import encryption
from ledger.forges.lookup import merge_commits, parse_account, parse_commit
from ledger.forges.lookup_backlog import lookup_backlog
from ledger.forges.lookup_job import check_token, record_forge_events
from ledger.forges.lookup_queue import QueuedLookup
from ledger.forges.sender_options import can_look_up
from ledger.senders.models import Sender

_DECISIONS = {
    "approval": Decision.APPROVED,
    "approved": Decision.APPROVED,
    "unapproval": Decision.DISMISSED,
    "unapproved": Decision.DISMISSED,
}


class TokenOrSignature(WebhookAuth):
    """The secret is formatted as a signing token, and also works as GitLab's older plain token."""

    def new_secret(self) -> str:
        return encryption.new_webhook_secret()

    def headers(self, secret: str, body: bytes) -> dict[str, str]:
        return {"X-Gitlab-Token": secret}

    def verify(self, secret: str, headers: Mapping[str, str], body: bytes) -> str | None:
        """Its timestamp is not checked: a replay adds nothing, and GitLab can send an old event again."""
        if signatures := headers.get("webhook-signature", "").split():
            identity, sent_at = headers.get("webhook-id", ""), headers.get("webhook-timestamp", "")
            expected = encryption.webhook_signature(secret, identity, sent_at, body)
            is_sound = any(constant_time_equal(signature, expected) for signature in signatures)
            return None if is_sound else "Its webhook-signature does not match. GitLab has another signing token."
        if not (token := headers.get("X-Gitlab-Token", "").strip()):
            return "It has neither a signature nor a token. Give GitLab the sender's secret."
        return None if constant_time_equal(token, secret) else "Its X-Gitlab-Token is not this sender's secret."


def handle(webhook: WebhookRequest) -> WebhookResult:
    event, sender = webhook.document, webhook.sender
    kind = text_at(event, "object_kind")
    if kind not in ("merge_request", "deployment"):
        return IGNORED_EVENT
    if not (repository := covered_repository(sender, text_at(event, "project", "web_url"))):
        return OTHER_REPOSITORY
    if kind == "deployment":
        return _handle_deployment(sender, repository, event)
    merge_request, action = _merge_request(repository, event), text_at(event, "object_attributes", "action")
    was_pushed = action == "update" and text_at(event, "object_attributes", "oldrev")
    if merge_request is None or not (was_pushed or action in (*_DECISIONS, "open", "reopen", "close", "merge")):
        return IGNORED_EVENT
    return handle_pull_request(sender, merge_request, needs_lookup=action in (*_DECISIONS, "merge"))


def _merge_request(repository: str, event: Json) -> ForgePullRequest | None:
    described, user = value_at(event, "object_attributes"), parse_account("gitlab", value_at(event, "user"))
    iid, head = number_at(described, "iid"), parse_commit(text_at(described, "last_commit", "id"))
    if iid is None or head is None:
        return None
    author = ForgeAccount(id=f"gitlab:{identity}") if (identity := number_at(described, "author_id")) else None
    landed_as = tuple(filter(None, (text_at(described, "merge_commit_sha"), text_at(described, "squash_commit_sha"))))
    pull_request = PullRequestInfo(PullRequest(iid), None, False, text_at(described, "state") == "merged", landed_as)
    return ForgePullRequest(
        repository,
        iid,
        head,
        author=user if user and author and user.id == author.id else author,
        updated_at=time_at(described, "updated_at"),
        merged_at=_merged_at(described),
        closed=text_at(described, "state") == "closed",
        carriers=tuple(merge_commits(pull_request, head)),
        decisions=tuple(_decisions(described, user, head)),
        title=text_at(described, "title"),
        description=clean_description(text_at(described, "description")),
        branch=text_at(described, "source_branch"),
    )


def _merged_at(described: Json) -> datetime | None:
    """Not every version sends `merged_at`, and then only the event of the merge tells when it was."""
    of_merge = time_at(described, "actioned_at") or time_at(described, "updated_at")
    return time_at(described, "merged_at") or (of_merge if text_at(described, "action") == "merge" else None)


def _decisions(described: Json, user: ForgeAccount | None, head: str) -> Iterator[ForgeDecision]:
    """When a push resets approvals, the event's user is whoever pushed. The look-up finds whose they were."""
    decision = _DECISIONS.get(text_at(described, "action") or "")
    if decision and user and value_at(described, "system") is not True:
        yield ForgeDecision(user, decision, time_at(described, "actioned_at"), commit=head, access=Access.UNKNOWN)


def _handle_deployment(sender: Sender, repository: str, event: Json) -> WebhookResult:
    """The event does not name its pipeline, so its approvals are looked up."""
    deployment, status = number_at(event, "deployment_id"), text_at(event, "status")
    if not deployment or status not in ("approved", "rejected", "running"):
        return IGNORED_EVENT
    if not can_look_up(sender):
        return WebhookResult("A deployment's approvals must be looked up. Give the sender an API address and a token.")
    which = content_id(status, number_at(event, "approver", "id"))
    record_forge_events(sender, [], [QueuedLookup("webhook", repository, deployment=deployment, event=which)])
    return WebhookResult(f"The approvals of deployment {deployment} will be looked up.")


GITLAB = WebhookAdapter(
    "GitLab",
    "Merge request approvals, deployment approvals and authors, as verified facts.",
    TokenOrSignature(),
    handle,
    options=forge_options("gitlab.com/acme/*", "https://gitlab.com/api/v4"),
    credential="A token with the read_api scope.",
    check_credential=check_token,
    lookup_backlog=lookup_backlog,
)
