"""Which targets should report: for one commit, and on a repository's default branch."""

from __future__ import annotations

from datetime import datetime, timedelta

from infraledger.engine.entry_store import MAX_TIME, EntryStore, Window
from infraledger.engine.index_keys import Target, expected_targets_key, subject_key
from infraledger.records.entries import Entry, SenderContext, of_kind
from infraledger.records.expected_targets import ExpectedTargets
from infraledger.records.ids import content_id

# How long a target has to begin a run after a commit that changes it. It may be waiting for earlier environments.
GRACE_PERIOD = timedelta(hours=1)


def expected_for_commit(
    store: EntryStore, repository: str, commit: str, pull_request: int | None = None
) -> frozenset[Target] | None:
    """The targets that a pull request's head changes or, with no pull request, a commit on the default branch.

    None if no pipeline has said. Lists add up, so that no job can take away a target that another expects.
    """
    lists = [
        entry.record
        for entry in of_kind(ExpectedTargets, store.find(expected_targets_key(repository, commit)))
        if entry.record.pull_request == pull_request and _is_same_commit(entry.record.commit or "", commit)
    ]
    return frozenset(Target.of(target) for record in lists for target in record.targets) if lists else None


def expected_targets_id(record: ExpectedTargets, sender: SenderContext) -> str:
    """The entry's subject. A default branch's list replaces only one that was sent with the same scope."""
    if record.commit:
        return content_id("expected targets", record.repository, record.commit, record.pull_request)
    scopes = [[scope.stacks, scope.environments] for scope in sender.scopes]
    return content_id("default branch targets", record.repository, record.group, scopes)


def latest_list(store: EntryStore, subject: str, until: datetime = MAX_TIME) -> Entry[ExpectedTargets] | None:
    found = of_kind(ExpectedTargets, store.find(subject_key(subject), window=Window(until=until, limit=1)))
    return found[0] if found else None


def _is_same_commit(one: str, other: str) -> bool:
    return one.startswith(other) or other.startswith(one)
