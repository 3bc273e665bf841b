"""Finds the earlier apply that an apply undoes, because it ships a git revert of what that one shipped."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from infraledger.engine.carried_commits import CommitGraph
from infraledger.engine.entry_store import EntryStore, Window
from infraledger.engine.evidence import Evidence, load_evidence
from infraledger.engine.index_keys import (
    IndexKey,
    RunTimeline,
    commit_key,
    includes_commit_key,
    pull_request_key,
    reviews_key,
    timeline_key,
)
from infraledger.engine.merged_runs import MergedRun, find_other_runs
from infraledger.engine.plan_matching import same_commit
from infraledger.records.entries import of_kind
from infraledger.records.forges import ForgePullRequest
from infraledger.records.history import Commit, PullRequest
from infraledger.records.revert_messages import (
    plain_subject,
    reverted_commits,
    reverted_pull_requests,
    reverted_subject,
)
from infraledger.records.runs import Phase, Run, Status

_RECENT_ENTRIES = 40  # of the target's applies. An older apply is found only by the commit or pull request named
_ENTRIES_PER_NAME = 10
_MAX_NAMES = 50


class RevertedApply(NamedTuple):
    run: MergedRun
    changes: tuple[int | str, ...]  # those of its pull requests, by number, and of its other commits that are reverted


@dataclass(frozen=True)
class _Shipment:
    """What an apply ships."""

    commits: Sequence[Commit]
    pull_requests: Sequence[PullRequest]

    @property
    def commit_ids(self) -> list[str]:
        heads = (pull_request.head_commit for pull_request in self.pull_requests)
        return list(filter(None, [*(commit.id for commit in self.commits), *heads]))

    @property
    def subjects(self) -> list[str | None]:
        return [*(commit.subject for commit in self.commits), *(request.title for request in self.pull_requests)]

    def by_change(self) -> Iterator[tuple[int | str, _Shipment]]:
        """Each pull request with its commits, and each commit that is in none."""
        for request in self.pull_requests:
            own = [commit for commit in self.commits if request.number in commit.pull_requests]
            yield request.number, _Shipment(own, [request])
        yield from ((commit.id, _Shipment([commit], [])) for commit in self.commits if not commit.pull_requests)


@dataclass(frozen=True)
class _Reverts:
    """What a shipment says that it reverts."""

    commits: set[str]
    pull_requests: set[int]
    subjects: set[str]
    patches: set[str]  # of its reverting commits. Going back to an earlier value, without saying so, is no revert

    @classmethod
    def of(cls, shipment: _Shipment, repository: str | None) -> _Reverts:
        described: list[Commit | PullRequest] = [*shipment.commits, *shipment.pull_requests]
        messages = [item.description for item in described]
        reverting = (commit for commit in shipment.commits if commit.reverts or reverted_subject(commit.subject))
        return cls(
            commits={named for commit in shipment.commits for named in commit.reverts}.union(
                *map(reverted_commits, messages)
            ),
            pull_requests={number for message in messages for number in reverted_pull_requests(message, repository)},
            subjects=set(filter(None, map(reverted_subject, shipment.subjects))),
            patches={commit.patch for commit in reverting if commit.patch},
        )

    def __bool__(self) -> bool:
        return bool(self.commits or self.pull_requests or self.subjects)

    def names(self, shipment: _Shipment) -> bool:
        return any(request.number in self.pull_requests for request in shipment.pull_requests) or any(
            same_commit(named, shipped) for named in self.commits for shipped in shipment.commit_ids
        )

    def undoes_exactly(self, shipment: _Shipment) -> bool:
        """Finds a commit whose id a rebase has changed."""
        return any(commit.reverse_patch in self.patches for commit in shipment.commits)

    def quotes(self, shipment: _Shipment) -> bool:
        """Subjects repeat, so they count only when there is no id to compare."""
        can_compare = self.commits or (self.pull_requests and shipment.pull_requests)
        return not can_compare and not self.subjects.isdisjoint(map(plain_subject, shipment.subjects))


def find_reverted_apply(store: EntryStore, evidence: Evidence) -> RevertedApply | None:
    """The newest one, if it reverts the work of several. It reads nothing unless the apply ships a revert."""
    run, repository = evidence.run, evidence.merged_record.repository
    if run.record.phase is not Phase.APPLY or run.is_imported or evidence.changes_nothing:
        return None
    shipment, since_base = _shipment(evidence), _shipment_since_base(evidence)
    of_applied, of_failed = _Reverts.of(shipment, repository), _Reverts.of(since_base, repository)
    if not of_failed:
        return None
    candidates = []
    for earlier in _earlier_applies(store, evidence, of_failed):
        reverts = of_applied if earlier.run.record.status is Status.SUCCEEDED else of_failed
        shipped = _shipment(earlier)
        if not _is_same_revert(shipped, since_base, repository):
            candidates.append((earlier.run, reverts, shipped))
    for test in (_Reverts.names, _Reverts.undoes_exactly, _Reverts.quotes):
        for earlier_run, reverts, shipped in candidates:
            if changes := tuple(change for change, part in shipped.by_change() if test(reverts, part)):
                return RevertedApply(earlier_run, changes)
    return None


def changes_reverted_in(record: Run) -> set[int | str]:
    """The pull requests, by number, and the commits that the run's code reverts, whether or not they were applied."""
    commits, listed = (record.history.commits, record.history.pull_requests) if record.history else ((), ())
    requests = {request.number: request for request in (*listed, *record.pull_requests)}
    if not _Reverts.of(_Shipment(commits, [*requests.values()]), record.repository):
        return set()
    reverted: set[int | str] = set()
    unlisted = requests.keys() - {number for commit in commits for number in commit.pull_requests}
    for commit in (*(Commit("", pull_requests=(number,)) for number in sorted(unlisted, reverse=True)), *commits):
        if reverted.isdisjoint([commit.id, *commit.pull_requests]):  # newest first, since a revert can be reverted
            own = [requests[number] for number in commit.pull_requests if number in requests]
            reverts = _Reverts.of(_Shipment([commit], own), record.repository)
            named = (other for other in commits if any(same_commit(other.id, name) for name in reverts.commits))
            changes: set[int | str] = {*reverts.pull_requests}
            for other in named:
                changes.update([other.id], other.pull_requests)
            reverted |= changes.difference(commit.pull_requests)  # a pull request may revert one of its own commits
    return reverted


def _shipment(evidence: Evidence) -> _Shipment:
    record = evidence.merged_record
    if evidence.carried and record.history and record.history.commits:
        return _Shipment(
            [replace(commit, pull_requests=numbers) for commit, numbers in evidence.carried.commits],
            record.pull_requests,
        )
    intent = next(filter(None, (run.record.intent for run in (evidence.run, *evidence.plan_runs))), None) or ""
    numbers = tuple(request.number for request in record.pull_requests)
    commit = Commit(record.commit or "", subject=intent.partition("\n")[0], pull_requests=numbers, description=intent)
    return _Shipment([commit], record.pull_requests)


def _shipment_since_base(evidence: Evidence) -> _Shipment:
    """Also a commit and its revert that cancel out, as they do when the commit's own apply failed."""
    shipment, history = _shipment(evidence), evidence.merged_record.history
    if not (evidence.carried and history):
        return shipment
    bases = [applied.record for applied in evidence.carried.base.runs]
    applied = CommitGraph([history, *(base.history for base in bases)]).reachable(base.commit for base in bases)
    commits = [commit for commit in history.commits if commit.touches is not False and commit.id not in applied]
    numbers = {number for commit in commits for number in commit.pull_requests}
    listed = (*history.pull_requests, *evidence.run.record.pull_requests)
    pull_requests = [request for request in listed if request.number in numbers]
    return _Shipment([*shipment.commits, *commits], [*shipment.pull_requests, *pull_requests])


def _is_same_revert(earlier: _Shipment, own: _Shipment, repository: str | None) -> bool:
    """An earlier attempt to apply this very revert, which ships the reverted commit too if that had failed."""
    shared = _Shipment(
        [commit for commit in earlier.commits if commit.id and commit.id in own.commit_ids],
        [
            request
            for request in earlier.pull_requests
            if any(request.number == its.number for its in own.pull_requests)
        ],
    )
    return bool(_Reverts.of(shared, repository))


def _earlier_applies(store: EntryStore, evidence: Evidence, reverts: _Reverts) -> Iterator[Evidence]:
    """Those that ran and changed something, newest first."""
    run = evidence.run
    recent = find_other_runs(
        store, run, [timeline_key(run.record, RunTimeline.WRITES)], *run.windows_before(_RECENT_ENTRIES)
    )
    first = Window(until=run.began_at, limit=_ENTRIES_PER_NAME, keep_oldest=True)
    named = find_other_runs(store, run, _keys(store, evidence, reverts), first)
    found = {other.id: other for other in (*recent, *named)}
    for other in sorted(found.values(), key=lambda other: other.sort_key, reverse=True):
        if other.is_apply_that_ran and other.time_order < run.time_order:
            earlier = load_evidence(store, other)
            repositories = {earlier.merged_record.repository, evidence.merged_record.repository} - {None}
            if not earlier.changes_nothing and len(repositories) < 2:
                yield earlier


def _keys(store: EntryStore, evidence: Evidence, reverts: _Reverts) -> Iterator[IndexKey]:
    record, numbers = evidence.merged_record, sorted(reverts.pull_requests)[:_MAX_NAMES]
    yield from (pull_request_key(Phase.APPLY, record, number) for number in numbers)
    reported = of_kind(ForgePullRequest, store.find(*(reviews_key(record.repository or "", n) for n in numbers)))
    merges = {carrier.commit for entry in reported for carrier in entry.record.carriers if carrier.landed}
    for commit in sorted(reverts.commits | merges)[:_MAX_NAMES]:
        yield from (commit_key(Phase.APPLY, record, commit), includes_commit_key(record, commit))
