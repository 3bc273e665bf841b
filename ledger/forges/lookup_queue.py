"""Enqueues forge look-ups for new entries. The SQL selects the senders, so this costs no extra round trip."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from itertools import islice

from infraledger.records.decisions import GateDecision
from infraledger.records.entries import Entry
from infraledger.records.fields import Record
from infraledger.records.history import History
from infraledger.records.runs import Phase, Run
from ledger.db.bulk import Statement, bulk_upsert
from ledger.db.columns import storable
from ledger.db.unreplicated import unreplicated_transaction
from ledger.outbox.jobs import notify_worker_on_commit

TOPIC = "look-up"
_MAX_COMMITS = 500  # of one run
# The minimum interval between identical look-ups, by cause. A whole job matrix then causes at most two.
_MIN_INTERVAL_SECONDS = {"plan": 600, "apply": 120, "gate": 15, "webhook": 120}

# A look-up is skipped if an identical job has not started. One that has started may have missed the latest review.
# A job's lane is its sender, so a slow forge delays nothing else.
# LIKE matches more than the glob does, so the worker checks again. The id range limits the scan of finished jobs.
_ENQUEUE_SQL = f"""
    INSERT INTO ledger_outbox (topic, payload, due_at)
    SELECT '{TOPIC}', owed.payload, greatest(now(), (
        SELECT max(coalesce(other.done_at, now())) + apart * interval '1 second' FROM ledger_outbox AS other
        WHERE other.id > (SELECT max(id) - 1000 FROM ledger_outbox) AND other.topic = '{TOPIC}'
            AND other.payload @> owed.payload
    ))
    FROM ledger_sender AS sender, jsonb_to_recordset(%s::jsonb) AS asked (question jsonb, apart int),
        LATERAL (SELECT question || jsonb_build_object('lane', sender.id) AS payload) AS owed
    WHERE sender.kind IN ('github', 'gitlab') AND sender.sealed_credential <> '' AND sender.options ? 'api'
        AND question ->> 'repository' LIKE translate(sender.options ->> 'repositories', '*', '%%')
        AND NOT EXISTS (
            SELECT FROM ledger_outbox AS other
            WHERE other.done_at IS NULL AND other.attempts = 0 AND other.topic = '{TOPIC}'
                AND other.payload @> owed.payload
        )
"""


@dataclass(frozen=True)
class QueuedLookup:
    """An outbox job's payload. It has no stack, so that all jobs of a matrix share one look-up."""

    cause: str
    repository: str
    pull_requests: tuple[int, ...] = ()
    commit: str = ""
    pipeline_run_id: str = ""
    deployment: int | None = None
    event: str = ""  # identifies the webhook, since each needs a look-up that starts after it


def lookups_for_entries(entries: Iterable[Entry[Record]]) -> Iterator[QueuedLookup]:
    for entry in entries:
        record = entry.record
        if isinstance(record, GateDecision):
            yield from lookups_for_run(record.run, "apply" if record.allowed else "gate")
        elif isinstance(record, Run) and record.phase in (Phase.PLAN, Phase.APPLY) and not entry.is_imported:
            yield from lookups_for_run(record, str(record.phase))


def lookups_for_run(run: Run, cause: str) -> Iterator[QueuedLookup]:
    numbers = tuple(sorted({pull_request.number for pull_request in run.pull_requests}))
    run_id = run.pipeline.run_id if run.pipeline and run.phase is Phase.APPLY else None
    if run.repository and (numbers or run.commit or run_id):
        repository, commit, run_id = (storable(text or "")[:500] for text in (run.repository, run.commit, run_id))
        yield QueuedLookup(cause, repository, numbers, commit, run_id)
        yield from _lookups_for_history(run, cause, repository)


def _lookups_for_history(run: Run, cause: str, repository: str) -> Iterator[QueuedLookup]:
    """One look-up for each commit that the run may carry, so that stacks with a commit in common share it."""
    history = run.history or History()
    carried = (commit for commit in history.commits if commit.touches is not False or commit.pull_requests)
    asked = {pull_request.number for pull_request in run.pull_requests}
    for commit in islice(carried, _MAX_COMMITS):
        if commit.id != run.commit or not asked.issuperset(commit.pull_requests):
            yield QueuedLookup(cause, repository, tuple(sorted(commit.pull_requests)), storable(commit.id)[:500])
            asked.update(commit.pull_requests)
    if rest := {pull_request.number for pull_request in history.pull_requests} - asked:
        yield QueuedLookup(cause, repository, tuple(sorted(rest)))


def enqueue_lookups(lookups: Iterable[QueuedLookup]) -> None:
    if statement := enqueue_statement(lookups):
        with unreplicated_transaction("off"):
            if bulk_upsert(statements=[statement]):
                notify_worker_on_commit()


def enqueue_statement(lookups: Iterable[QueuedLookup]) -> Statement | None:
    requests = [
        {"question": asdict(lookup), "apart": _MIN_INTERVAL_SECONDS[lookup.cause]} for lookup in dict.fromkeys(lookups)
    ]
    return Statement(_ENQUEUE_SQL, json.dumps(requests)) if requests else None
