"""Enqueues updates of comments for new entries. The SQL selects the senders, so this costs no extra round trip."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass

from infraledger.records.administration import UserChange, UserEvent
from infraledger.records.decisions import (
    BreakGlassStep,
    PostedApproval,
    Revocation,
    StackChange,
    StateAssignment,
    WaiverGrant,
)
from infraledger.records.entries import Entry
from infraledger.records.expected_targets import ExpectedTargets
from infraledger.records.fields import Record
from infraledger.records.forges import ForgePullRequest
from infraledger.records.redactions import Redaction
from infraledger.records.rules import Rules
from infraledger.records.runs import Attachment, Phase, Run, Status
from ledger.db.bulk import Statement, bulk_upsert
from ledger.db.columns import hash64, storable
from ledger.outbox.jobs import notify_worker_on_commit

TOPIC = "comment"
_MAX_PULL_REQUESTS = 100  # of one run
# Rare, and not limited to one stack by name.
_AFFECT_ANY_STACK = (Rules, WaiverGrant, Revocation, BreakGlassStep, StackChange, StateAssignment, Redaction)

# An update is skipped if an identical job has not started. The lock keeps that job from starting before this
# transaction commits, and so from missing its entries. Comments have a lane of their own, so that no gate's look-up
# waits for one. LIKE matches more than the glob does, so the worker checks again.
_ENQUEUE_SQL = f"""
    INSERT INTO ledger_outbox (topic, payload, due_at)
    SELECT '{TOPIC}', job.payload, greatest(now(), (wanted ->> 'at')::timestamptz)
    FROM ledger_sender AS sender, jsonb_array_elements(%s::jsonb) AS wanted,
        LATERAL (
            SELECT wanted || jsonb_build_object('sender', sender.id, 'lane', 'comments of ' || sender.id) AS payload
        ) AS job
    WHERE sender.options ->> 'comment' = 'true' AND sender.revoked_at IS NULL
        AND coalesce(wanted ->> 'repository' LIKE translate(sender.options ->> 'repositories', '*', '%%'), true)
        AND NOT EXISTS (
            SELECT FROM ledger_outbox AS other
            WHERE other.done_at IS NULL AND other.attempts = 0 AND other.topic = '{TOPIC}'
                AND other.payload = job.payload
            FOR SHARE SKIP LOCKED
        )
"""


@dataclass(frozen=True)
class CommentUpdate:
    """An outbox job's payload. It names one pull request, or else those of a stack, or else every open one."""

    repository: str | None = None
    number: int | None = None
    includes_carriers: bool = False  # also the pull requests whose plans would ship this one
    stack: int | None = None  # a hash of its name
    apply: str | None = None  # the id of a run. Also the pull requests that it shipped
    at: str | None = None  # not before this time


def updates_for_entries(entries: Sequence[Entry[Record]]) -> Iterator[CommentUpdate]:
    for entry in entries:
        match record := entry.record:
            case _ if entry.is_imported:
                pass
            case Run(phase=Phase.PLAN, repository=str(repository)):
                numbers = (pull_request.number for pull_request in record.pull_requests[:_MAX_PULL_REQUESTS])
                yield from (CommentUpdate(storable(repository), number) for number in numbers)
            case Run(phase=Phase.APPLY) if record.status not in (Status.STARTED, Status.BLOCKED):
                yield CommentUpdate(stack=stack_hash(record.stack), apply=entry.subject)
            case ExpectedTargets(pull_request=int(number)):
                yield CommentUpdate(storable(record.repository), number)
            case ForgePullRequest(number=number) | PostedApproval(pull_request=int(number)):
                yield CommentUpdate(storable(record.repository or ""), number, includes_carriers=True)
            case Attachment(stack=stack) | PostedApproval(stack=str(stack)):
                yield CommentUpdate(stack=stack_hash(stack))
            case UserChange(event=UserEvent.CREATED | UserEvent.ALIASES_CHANGED):
                yield CommentUpdate()
            case _ if isinstance(record, _AFFECT_ANY_STACK):
                yield CommentUpdate()


def stack_hash(stack: str) -> int:
    return hash64(storable(stack))


def enqueue_updates(updates: Iterable[CommentUpdate]) -> None:
    if (statement := enqueue_statement(updates)) and bulk_upsert(statements=[statement]):
        notify_worker_on_commit()


def enqueue_statement(updates: Iterable[CommentUpdate]) -> Statement | None:
    payloads = [asdict(update) for update in dict.fromkeys(updates)]
    return Statement(_ENQUEUE_SQL, json.dumps(payloads)) if payloads else None
