"""What a run ships: the commits since the base that touched its sources, and when its plan needs approval instead."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import takewhile
from typing import NamedTuple

from infraledger.engine.base_commits import TargetBase, as_fully_applied, ended_before, find_base
from infraledger.engine.entry_store import MIN_TIME, EntryStore
from infraledger.engine.index_keys import SHORT_COMMIT_LENGTH, pull_request_key
from infraledger.engine.merged_runs import LOOK_BACK_LIMIT, MergedRun, find_other_runs
from infraledger.engine.message_formatting import short_commit
from infraledger.engine.plan_matching import same_commit, same_variables
from infraledger.engine.pull_request_plans import introduced_a_change
from infraledger.records.history import Commit, History, PullRequest, Sources
from infraledger.records.plans import Action, Change, Plan
from infraledger.records.rules import Requirements
from infraledger.records.runs import Phase, Run

_MAX_SAME_CODE_COMMITS = 20  # commits
_MAX_MERGE_DEPTH = 50

_UNREVIEWABLE_FLAGS = ("-destroy", "-replace")


class CommitGraph:
    def __init__(self, histories: Iterable[History | None]) -> None:
        self._parents: defaultdict[str, list[str]] = defaultdict(list)
        for history in filter(None, histories):
            for commit in history.commits:
                self._parents[commit.id] += commit.parents
            if history.base:
                self._parents[history.base] += history.shared_with_base
        known = {*self._parents, *(parent for parents in self._parents.values() for parent in parents)}
        self._by_prefix: defaultdict[str, list[str]] = defaultdict(list)
        for commit_id in sorted(known):
            self._by_prefix[commit_id[:SHORT_COMMIT_LENGTH]].append(commit_id)

    def reachable(self, commits: Iterable[str | None], stop_at: Collection[str] = ()) -> set[str]:
        """These commits and their ancestors. A record may abbreviate its commit; a history never does."""
        waiting = [full_id for commit in commits if commit for full_id in self._full_ids(commit)]
        found: set[str] = set()
        while waiting:
            commit = waiting.pop()
            if commit not in found and commit not in stop_at:
                found.add(commit)
                waiting += self._parents.get(commit, ())
        return found

    def _full_ids(self, commit: str) -> list[str]:
        return [
            commit,
            *(
                full_id
                for full_id in self._by_prefix.get(commit[:SHORT_COMMIT_LENGTH], ())
                if full_id.startswith(commit)
            ),
        ]


class CarriedCommit(NamedTuple):
    commit: Commit
    pull_requests: tuple[int, ...]  # any of them can approve it; innermost first. Empty for a direct push


@dataclass(frozen=True)
class CarriedCommits:
    base: TargetBase
    commits: tuple[CarriedCommit, ...]  # newest first
    pull_requests: tuple[PullRequest, ...]  # those that the commits name
    same_code: tuple[str, ...]  # the run's commit, and those just before it that differ by nothing that is carried
    gap: str | None  # why the commits are not all known, as the end of a sentence

    @property
    def direct_pushes(self) -> list[Commit]:
        return [carried.commit for carried in self.commits if not carried.pull_requests]

    def commits_of(self, number: int) -> list[Commit]:
        return [carried.commit for carried in self.commits if number in carried.pull_requests]


def find_carried_commits(store: EntryStore, run: MergedRun, record: Run, requirements: Requirements) -> CarriedCommits:
    """`record` is the run's, completed by its plan's and corrected by the forge. It has a history."""
    assert record.history
    base = find_base(store, record, run)
    named = {
        pull_request.number: pull_request for pull_request in (*record.history.pull_requests, *record.pull_requests)
    }
    too_old = MIN_TIME if base.runs else run.began_at - min(requirements.approval_life, run.began_at - MIN_TIME)
    walk = _HistoryWalk(record, base, named, too_old)
    found = [*walk.carried, *_carried_outside_sources(store, run, record, requirements, walk)]
    numbers = dict.fromkeys(number for carried in found for number in carried.pull_requests)
    known = {number: named.get(number) or PullRequest(number) for number in numbers}
    applied = {number for number, pull_request in known.items() if _was_applied(store, run, record, pull_request)}
    commits = tuple(carried for carried in found if applied.isdisjoint(carried.pull_requests))
    kept = dict.fromkeys(number for carried in commits for number in carried.pull_requests)
    changed = {carried.commit.id for carried in found}
    unchanged = list(takewhile(lambda commit: commit.touches is False and commit.id not in changed, walk.line))
    same_code = tuple(commit.id for commit in walk.line[: min(len(unchanged) + 1, _MAX_SAME_CODE_COMMITS)])
    gap = walk.gap if base.is_known else "no full apply is among the stack's recent applies, so its base is not known"
    return CarriedCommits(base, commits, tuple(known[number] for number in kept), same_code, gap)


def listed_commits(record: Run) -> list[CarriedCommit]:
    """Newest first: what the record's history would carry, by its own list alone. It reads no entry."""
    listed = record.history.pull_requests if record.history else ()
    named = {pull_request.number: pull_request for pull_request in (*listed, *record.pull_requests)}
    return _HistoryWalk(record, TargetBase(), named, MIN_TIME).carried


class _HistoryWalk:
    """Follows first parents from the run's commit back to the base, then the other side of each merge."""

    def __init__(self, record: Run, base: TargetBase, named: Mapping[int, PullRequest], too_old: datetime) -> None:
        history = record.history or History()
        self.gap: str | None = None
        self._listed = {commit.id: commit for commit in history.commits}
        self._named = named
        self._walked: set[str] = set()  # guards against a cycle of parents
        self._ancestry = CommitGraph([history, *(applied.record.history for applied in base.runs)])
        self._seen = self._ancestry.reachable(applied.record.commit for applied in base.runs)
        head = next((commit_id for commit_id in self._listed if same_commit(commit_id, record.commit)), record.commit)
        line, is_whole = self._first_parents(head, ends_at_root=not base.runs)
        # A commit is no older than its parent, whatever its date says.
        recent = (count for count, commit in enumerate(line, 1) if commit.at is None or commit.at > too_old)
        self.line = line[: max(recent, default=0)]  # newest first
        # A commit whose sources equal the base's is already applied in effect, and so is everything before it.
        at_base = self._base_source_hashes(base)
        like_base = {commit.id for commit in history.commits if commit.sources_hash in at_base}
        new = list(takewhile(lambda commit: commit.id not in like_base, self.line))
        if len(new) < len(line):
            self._seen |= self._ancestry.reachable([line[len(new)].id])
        elif not is_whole:
            self.gap = _incomplete_history_reason(line, base)
        elif (reverted := self._reverted_only_in(base, head)) and head not in like_base:
            self.gap = f"the last apply had reverted commit {short_commit(reverted)}, and this one has it again"
        found = list(self._expand(new, (), 0))
        cancelled = _exact_reverts([carried.commit for carried in found])
        self.carried = [carried for carried in reversed(found) if carried.commit.id not in cancelled]

    def _base_source_hashes(self, base: TargetBase) -> set[str]:
        """Leaves out the sources at a commit that the base has moved on from: going back to them is a change."""
        commits = {applied.record.commit for applied in base.runs}
        passed = {older for commit in commits for older in self._ancestry.reachable([commit]) if older != commit}
        hashes = (applied.record.sources.hash for applied in base.runs if applied.record.commit not in passed)
        return set(filter(None, hashes))

    def _first_parents(self, start: str | None, *, ends_at_root: bool) -> tuple[list[Commit], bool]:
        """The first-parent chain, newest first, and whether it reaches a commit that has been seen."""
        line: list[Commit] = []
        while start not in self._seen:
            commit = self._listed.get(start or "")
            if commit is None or commit.id in self._walked:
                return line, False
            line.append(commit)
            self._walked.add(commit.id)
            if not commit.parents:
                return line, ends_at_root
            start = commit.parents[0]
        return line, True

    def _expand(self, line: Sequence[Commit], outer: tuple[int, ...], depth: int) -> Iterator[CarriedCommit]:
        """Oldest first. `outer` are the pull requests whose merge brought this line in."""
        cancelled = _exact_reverts(line[::-1])
        for commit in reversed(line):
            if commit.touches is not False and commit.id not in cancelled:
                holders = tuple(dict.fromkeys((*commit.pull_requests, *outer)))
                is_merge = len(commit.parents) > 1
                yield from (
                    self._expand_merge(commit, holders, outer, depth) if is_merge else [CarriedCommit(commit, holders)]
                )
            self._seen |= self._ancestry.reachable([commit.id], stop_at=self._seen)

    def _expand_merge(
        self, merge: Commit, holders: tuple[int, ...], outer: tuple[int, ...], depth: int
    ) -> Iterator[CarriedCommit]:
        """A pull request contains what its own merge brings in, but not what it took from its target branch."""
        bringers = tuple(dict.fromkeys((*(n for n in merge.pull_requests if self._is_merge_of(merge, n)), *outer)))
        inside: list[CarriedCommit] = []
        is_whole, is_new = depth < _MAX_MERGE_DEPTH, not self._seen.issuperset(merge.parents[1:])
        for parent in merge.parents[1:] if is_whole else ():
            side, is_side_whole = self._first_parents(parent, ends_at_root=True)
            inside += self._expand(side, bringers, depth + 1)
            is_whole &= is_side_whole
        yield from inside
        if not is_whole and not bringers:
            self.gap = self.gap or f"the record does not list what the merge {short_commit(merge.id)} brought in"
        elif not is_whole:
            yield CarriedCommit(merge, bringers)
        elif merge.edits_in_merge or (is_new and not inside):
            yield CarriedCommit(merge, holders)

    def _is_merge_of(self, merge: Commit, number: int) -> bool:
        pull_request = self._named.get(number) or PullRequest(number)
        if any(same_commit(parent, pull_request.head_commit) for parent in merge.parents[1:]):
            return True
        contained = self._ancestry.reachable([pull_request.head_commit], stop_at=self._seen)
        return bool(pull_request.merged_at) and merge.id not in contained

    def _reverted_only_in(self, base: TargetBase, head: str | None) -> str | None:
        """A commit that was applied from a branch together with its revert. It was never judged, nor really applied."""
        own = self._ancestry.reachable([head])
        for applied in base.runs:
            commits = applied.record.history.commits if applied.record.history else ()
            undone = {commit.reverse_patch for commit in commits if commit.reverse_patch and commit.id not in own}
            if found := [commit.id for commit in commits if commit.id in own and commit.patch in undone]:
                return found[0]
        return None


def _incomplete_history_reason(line: Sequence[Commit], base: TargetBase) -> str:
    if not line:
        return "the record lists no commits"
    goal = (
        f"the last applied commit, {short_commit(base.commit)}"
        if base.commit
        else "a commit that is too old to approve"
    )
    return f"the record's commits end at {short_commit(line[-1].id)}, before they reach {goal}"


def _exact_reverts(oldest_first: Sequence[Commit]) -> set[str]:
    """The ids of each commit and its exact revert."""
    revertible: dict[str, list[str]] = {}
    cancelled: set[str] = set()
    for commit in oldest_first:
        if commit.touches is not False and (undone := revertible.get(commit.patch or "")):
            cancelled |= {undone.pop(), commit.id}
        elif commit.touches is not False and commit.reverse_patch:
            revertible.setdefault(commit.reverse_patch, []).append(commit.id)
    return cancelled


def _carried_outside_sources(
    store: EntryStore, run: MergedRun, record: Run, requirements: Requirements, walk: _HistoryWalk
) -> Iterator[CarriedCommit]:
    """What is carried although git shows no change to the sources."""
    plan, history = record.plan, record.history or History()
    named = {number for carried in walk.carried for number in carried.pull_requests}
    head = next((commit for commit in history.commits if same_commit(commit.id, record.commit)), None)
    is_tagged = plan is not None and not set(plan.commit_variables).isdisjoint(requirements.commit_variables)
    if is_tagged and head and walk.line and not any(carried.commit is head for carried in walk.carried):
        if named.isdisjoint(head.pull_requests):
            yield CarriedCommit(head, head.pull_requests)
        named.update(head.pull_requests)
    untouched = {n: commit for commit in reversed(walk.line) if commit.touches is False for n in commit.pull_requests}
    for pull_request in record.pull_requests:
        number = pull_request.number
        is_ahead_in_queue = number in untouched and head is not None and number not in head.pull_requests
        if not pull_request.merged_at and number not in named and not is_ahead_in_queue:
            yield CarriedCommit(
                untouched.get(number) or Commit(pull_request.head_commit or record.commit or ""), (number,)
            )
            named.add(number)
    addresses = {change.address for change in plan.changes or ()} if plan else set()
    listed = (*history.pull_requests, *record.pull_requests)
    shipped = {pull_request.number for pull_request in listed}
    for pull_request in listed if addresses else ():
        if (number := pull_request.number) in untouched and number not in named:
            named.add(number)
            if introduced_a_change(store, run, pull_request, addresses, shipped):
                yield CarriedCommit(untouched[number], (number,))


def _was_applied(store: EntryStore, run: MergedRun, record: Run, pull_request: PullRequest) -> bool:
    """Whether it was fully applied at this head while open, as Atlantis does. Its merge then ships nothing more."""
    key = pull_request_key(Phase.APPLY, record, pull_request.number)
    for earlier in find_other_runs(store, run, [key], *run.windows_before(LOOK_BACK_LIMIT)):
        applied = as_fully_applied(store, earlier) if ended_before(earlier, run) else None
        if applied and not applied.record.plan_is_empty and applied.record.repository in (None, record.repository):
            then = [other for other in applied.record.pull_requests if other.number == pull_request.number]
            if any(not other.merged_at and same_commit(other.head_commit, pull_request.head_commit) for other in then):
                return True
    return False


def why_plan_needs_approval(record: Run, flags: set[str], carried: CarriedCommits | None) -> str | None:
    """As the end of a sentence. A direct push needs approval too, but is named by its commit."""
    if flag := next((flag for flag in _UNREVIEWABLE_FLAGS if flag in flags), None):
        return f"it was planned with {flag}, which no code review covers"
    if carried is None or carried.gap:
        return carried.gap if carried else None
    if not carried.commits and not only_reverses_drift(record, carried):
        return "it carries no new commit that would explain its changes"
    return None


def only_reverses_drift(record: Run, carried: CarriedCommits) -> bool:
    """It has the base's sources and variables, and each change undoes something that its plan lists as drift."""
    plan = record.plan
    if plan is None or plan.complete_changes is None or not plan.drift:
        return False
    same_source_plans = (
        applied.record.plan for applied in carried.base.runs if _same_sources(record.sources, applied.record.sources)
    )
    if not any(before and same_variables(plan, before) for before in same_source_plans):
        return False
    drifted = {change.address: change for change in plan.drift}
    changes = [change for change in plan.complete_changes if change.is_modifying and not change.is_output]
    return all(change.address in drifted and _reverses_drift(change, drifted[change.address]) for change in changes)


def has_other_variables(plan: Plan | None, carried: CarriedCommits, ignored: tuple[str, ...]) -> bool:
    """Whether the plan's variables differ from the base's. False unless both recorded theirs."""
    before = carried.base.last.record.plan if carried.base.last else None
    if plan is None or before is None or plan.variables is None or before.variables is None:
        return False
    return not same_variables(plan, before, ignored)


def _same_sources(one: Sources, other: Sources) -> bool:
    is_edited = any(path in one.edited for path in one.uncommitted_code)
    return (
        one.hash is not None
        and one.hash == other.hash
        and not is_edited
        and one.uncommitted_code == other.uncommitted_code
    )


def _reverses_drift(change: Change, drift: Change) -> bool:
    if drift.action == Action.DELETE:
        return change.action == Action.CREATE
    if change.attributes is None or change.action not in (Action.UPDATE, Action.REPLACE):
        return False
    # What is unknown until apply follows from the rest. A replacement recomputes everything, so its cause decides.
    causes = set(change.forces_replacement) if change.action == Action.REPLACE else set(change.attributes)
    drifted = set(drift.attributes or ())
    return not causes.isdisjoint(drifted) and causes - set(change.not_compared) <= drifted
