"""Which targets should report: for one commit, and on a repository's default branch."""

from __future__ import annotations

from datetime import datetime, timedelta

from infraledger.engine.entry_store import MAX_TIME, EntryStore, Window
from infraledger.engine.index_keys import RunTimeline, Target, expected_targets_key, subject_key, timeline_key
from infraledger.engine.plan_matching import same_commit
from infraledger.engine.stacks import find_retirement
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
    lists = _lists_of_commit(store, repository, commit, pull_request)
    return frozenset(Target.of(target) for record in lists for target in record.targets) if lists else None


def removed_by_commit(store: EntryStore, repository: str, commit: str, pull_request: int) -> list[Target]:
    """The targets whose code a pull request's head deletes, if they have been applied and are not retired."""
    lists = _lists_of_commit(store, repository, commit, pull_request)
    return [
        target
        for target in sorted({Target.of(target) for record in lists for target in record.removed})
        if store.find(timeline_key(target, RunTimeline.WRITES), window=Window(limit=1))
        and not find_retirement(store, target)
    ]


def _lists_of_commit(store: EntryStore, repository: str, commit: str, number: int | None) -> list[ExpectedTargets]:
    return [
        entry.record
        for entry in of_kind(ExpectedTargets, store.find(expected_targets_key(repository, commit)))
        if entry.record.pull_request == number and same_commit(entry.record.commit, commit)
    ]


def expected_targets_id(record: ExpectedTargets, sender: SenderContext) -> str:
    """The entry's subject. A default branch's list replaces only one that was sent with the same scope."""
    if record.commit:
        return content_id("expected targets", record.repository, record.commit, record.pull_request)
    scopes = [[scope.stacks, scope.environments] for scope in sender.scopes]
    return content_id("default branch targets", record.repository, record.group, scopes)


def latest_list(store: EntryStore, subject: str, until: datetime = MAX_TIME) -> Entry[ExpectedTargets] | None:
    found = of_kind(ExpectedTargets, store.find(subject_key(subject), window=Window(until=until, limit=1)))
    return found[0] if found else None
