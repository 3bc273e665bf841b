"""Which commits lie between a run's commit and its target's base, and what each did to the sources."""

from __future__ import annotations

import hashlib
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime, timezone
from itertools import islice

from infraledger.ci.history.repository import FileChange, ScratchRepository
from infraledger.records.history import Commit, HistoryResponse, Sources

# When the base is not known or cannot be fetched: commits along first parents, and those that touch the sources.
_RECENT_LIMIT, _RECENT_TOUCHING_LIMIT = 500, 20
_TOUCHING_LIMIT = 500  # with a base. The forge could not be asked about more within its rate limit
_MAX_UNFILTERED = 100  # a longer range leaves out the commits that did not touch the sources
_PATHS_LIMIT = 200
_REVERT_FETCHES = 2  # to find a reverted commit in a shallow checkout. Each fetches eight times as many
_OLD_IN_A_ROW = 20  # commits that must all be too old to approve, for the list to end at them
_EARLIEST = datetime(1980, 1, 1, tzinfo=timezone.utc)


@dataclass
class CommitRange:
    commits: dict[str, Commit]  # the run's own first, and children before their parents
    shared_with_base: set[str] = field(default_factory=set)
    applied: set[str] = field(default_factory=set)  # listed only to show where the range ends
    is_complete: bool = True
    may_be_base: set[str] = field(default_factory=set)  # never skipped, so that the ledger can find its base

    @property
    def tip(self) -> Commit:
        return next(iter(self.commits.values()))

    @property
    def new(self) -> list[Commit]:
        return [commit for commit in self.commits.values() if commit.id not in self.applied]

    def ancestors(self, starts: Iterable[str | None], without_side: Collection[str] = ()) -> set[str]:
        """With the starts themselves, as far as the range goes."""
        waiting, found = list(starts), set()
        while waiting:
            if (commit := self.commits.get(waiting.pop() or "")) and commit.id not in found:
                found.add(commit.id)
                waiting += commit.parents[:1] if commit.id in without_side else commit.parents
        return found


class CommitLister:
    def __init__(self, repository: ScratchRepository, sources: Sources, tip: str) -> None:
        self._repository, self._sources, self._tip = repository, sources, tip
        self._changes: dict[str, list[FileChange]] = {}
        self._hashes: dict[str, str] = {}

    def range(self, bounds: HistoryResponse | None, now: datetime) -> CommitRange:
        """`bounds` is None when the ledger is unreachable."""
        return self._truncate(self._find(bounds, now), _TOUCHING_LIMIT)

    def _find(self, bounds: HistoryResponse | None, now: datetime) -> CommitRange:
        if bounds and not bounds.base:
            return self._since(now - min(bounds.approval_life, now - _EARLIEST))
        if bounds and bounds.base:
            if not self._repository.has(bounds.base):  # it is nearly always a recent ancestor
                self._repository.deepen([self._tip])
            base = self._repository.find(bounds.base)
            if ends := [base] if base else list(filter(None, map(self._repository.find, bounds.base_parents))):
                return self._back_to(ends)
        return self._recent(bounds.base_sources_hash if bounds else None)

    def detailed(
        self, found: CommitRange, named: Mapping[str, Collection[int]], whole_merges: Collection[str]
    ) -> list[Commit]:
        """The commits for the record. Side branches of `whole_merges` are omitted: the merge represents them."""
        reached = found.ancestors([self._tip], {*whole_merges, *_untouched(found.commits), *found.applied})
        commits = {commit.id: commit for commit in found.commits.values() if commit.id in reached}
        with_paths = [
            commit
            for commit in commits.values()
            if (commit.id in self._changes or (commit.touches is False and commit.id in named))
            and commit.id not in found.applied
        ]
        everything = self._repository.changes(with_paths) if with_paths else {}
        hashes: dict[str, str] = {}
        for commit in reversed(commits.values()):
            inherited = hashes.get(commit.parents[0]) if commit.parents and commit.touches is False else None
            hashes[commit.id] = inherited or self.sources_hash(commit.id)
        ends = {commit.id for commit in commits.values() if not commit.parents or commit.parents[0] not in commits}
        first_applied = next((commit_id for commit_id in commits if commit_id in found.applied), self._tip)
        kept = _without_skipped(commits, {self._tip, first_applied, *ends, *named, *found.may_be_base})
        return [
            replace(
                self._with_changes(commit, everything[commit.id]) if commit.id in everything else commit,
                sources_hash=hashes[commit.id],
                pull_requests=tuple(named.get(commit.id, ())),
                description=None if commit.id in named or commit.touches is False else commit.description,
                reverts=self._reverts(found, commit, is_whole_merge=commit.id in whole_merges),
            )
            for commit in kept
        ]

    def _reverts(self, found: CommitRange, commit: Commit, *, is_whole_merge: bool) -> tuple[str, ...]:
        """A record lists a pull request's merge in place of its commits, so merges stand for both ends of a revert."""
        if commit.touches is False or commit.id in found.applied:
            return ()
        side: set[str] = set()
        if is_whole_merge and any(other.reverts for other in found.commits.values()):
            side = found.ancestors(commit.parents[1:]) - found.ancestors(commit.parents[:1])
        reverting = [
            commit,
            *(found.commits[name] for name in sorted(side) if found.commits[name].touches is not False),
        ]
        names = [name for one in reverting for name in one.reverts if name not in side]
        for _ in range(_REVERT_FETCHES):
            if not all(map(self._repository.has, names)):
                self._repository.deepen([self._tip])
        merges = (self._repository.merge_of(name, self._tip) for name in names)
        return tuple(dict.fromkeys([*names, *filter(None, merges)]))

    def sources_hash(self, tree: str) -> str:
        if tree not in self._hashes:
            files = self._repository.files(tree, self._sources.paths)
            self._hashes[tree] = _hash(file for file in files if self._sources.includes(file[0]))
        return self._hashes[tree]

    def _back_to(self, ends: list[str]) -> CommitRange:
        repository, excluded = self._repository, [f"^{end}" for end in ends]
        while True:
            commits, shallow = repository.log(self._tip, *excluded), repository.shallow
            is_truncated = any(
                commit.id in shallow and not set(commit.parents) <= set(ends) for commit in commits.values()
            )
            # Listing a root means that the base's own history may not yet reach the commit where the two part.
            is_unrelated = any(not commit.parents for commit in commits.values())
            if not (
                commits
                and (is_truncated or is_unrelated or self._tip in shallow)
                and repository.deepen([self._tip, *ends])
            ):
                break
        if not commits:
            return CommitRange(self._with_touches(repository.log("-1", self._tip)), {self._tip}, {self._tip})
        parents = {parent for commit in commits.values() if commit.id not in shallow for parent in commit.parents}
        parents |= {parent for commit in commits.values() for parent in commit.parents if parent in ends}
        found = CommitRange(self._with_touches(commits), parents - commits.keys(), is_complete=not is_truncated)
        if self._first_parents(commits)[-1].parents[:1] != tuple(ends[:1]):
            self._mark_dropped_work(found, excluded[0])
        return found

    def _mark_dropped_work(self, found: CommitRange, not_base: str) -> None:
        """A merge that takes in the base but keeps its first parent's sources undoes what the target has."""
        for commit_id in self._repository.ids("--merges", "--ancestry-path", self._tip, not_base):
            commit = found.commits.get(commit_id)
            if commit and commit.touches is False and self._edits_in_merge(commit):
                found.commits[commit_id] = replace(commit, touches=True, edits_in_merge=True)

    def _since(self, horizon: datetime) -> CommitRange:
        """Back to the first older commit, and on to where the branches that were merged since then began."""
        repository, old = self._repository, self._first_older(horizon)
        if not old:
            commits = repository.log(self._tip)
            return CommitRange(self._with_touches(commits), is_complete=not repository.shallow.intersection(commits))
        found = self._back_to(old)
        end = repository.common_ancestor([*old, *found.shared_with_base]) or old[0]
        older = {**repository.log("--first-parent", *old, f"^{end}"), **repository.log("-1", end)}
        return CommitRange(
            {**found.commits, **self._with_touches(older)}, applied=set(older), is_complete=found.is_complete
        )

    def _first_older(self, horizon: datetime) -> list[str]:
        """One commit or none. An old date does not count on a commit that follows a newer one."""
        repository, start, until = self._repository, self._tip, f"--until=@{int(horizon.timestamp()) - 1} +0000"
        while True:
            old = repository.ids("--first-parent", "-1", until, start)
            line = repository.log("--first-parent", f"-{_OLD_IN_A_ROW}", *old) if old else {}
            if newer := [commit.id for commit in line.values() if commit.at and commit.at >= horizon]:
                start = newer[-1]
            elif len(line) == _OLD_IN_A_ROW or not repository.deepen([self._tip]):
                return old

    def _recent(self, base_hash: str | None) -> CommitRange:
        repository, skip = self._repository, f"--skip={_RECENT_LIMIT}"
        while not (end := repository.ids("--first-parent", "-1", skip, self._tip)) and repository.deepen([self._tip]):
            pass
        found = CommitRange(self._with_touches(repository.log(self._tip, *(f"^{commit}" for commit in end))))
        line = self._first_parents(found.commits)
        found.may_be_base = {commit.id for commit in line[:_MAX_UNFILTERED]}
        touching = (commit for commit in line if commit.touches is not False)
        for commit in islice(touching, _RECENT_TOUCHING_LIMIT) if base_hash else ():
            if self.sources_hash(commit.id) == base_hash:
                return replace(found, applied=found.ancestors([commit.id]))
        found = self._truncate(found, _RECENT_TOUCHING_LIMIT)
        return replace(found, is_complete=not repository.shallow.intersection(found.commits))

    def _truncate(self, found: CommitRange, limit: int) -> CommitRange:
        """Truncates after `limit` first parents that touch the sources. The ledger sees that the list ends early."""
        line = (commit for commit in self._first_parents(found.commits) if commit.id not in found.applied)
        last = next(islice((commit for commit in line if commit.touches is not False), limit - 1, None), None)
        older = found.ancestors(last.parents[:1]) if last else set()
        return replace(found, commits={key: commit for key, commit in found.commits.items() if key not in older})

    def _first_parents(self, commits: Mapping[str, Commit]) -> list[Commit]:
        line = [commits[self._tip]]
        while line[-1].parents and line[-1].parents[0] in commits:
            line.append(commits[line[-1].parents[0]])
        return line

    def _with_touches(self, commits: Mapping[str, Commit]) -> dict[str, Commit]:
        """Sets `touches` on each commit whose parent has been fetched."""
        shallow = self._repository.shallow
        known = {commit.id: commit for commit in commits.values() if commit.id not in shallow or not commit.parents}
        for commit_id, changes in self._repository.changes(known.values(), self._sources.paths).items():
            if own := [change for change in changes if self._sources.includes(change.path)]:
                self._changes[commit_id] = own
        return {
            commit.id: replace(commit, touches=commit.id in self._changes) if commit.id in known else commit
            for commit in commits.values()
        }

    def _with_changes(self, commit: Commit, everything: list[FileChange]) -> Commit:
        paths = tuple(change.path for change in everything) if len(everything) <= _PATHS_LIMIT else None
        if not (changes := self._changes.get(commit.id)):
            return replace(commit, paths=paths)
        return replace(
            commit,
            paths=paths,
            patch=_hash(changes),
            reverse_patch=_hash((path, after, before) for path, before, after in changes),
            edits_in_merge=self._edits_in_merge(commit) if len(commit.parents) > 1 else None,
        )

    def _edits_in_merge(self, merge: Commit) -> bool:
        """Where git cannot repeat the merge, a file that is like that of no parent counts as edited."""
        if tree := self._repository.merged_tree(merge.parents):
            return self.sources_hash(tree) != self.sources_hash(merge.id)
        own, *parents = (
            set(self._repository.files(commit_id, self._sources.paths)) for commit_id in (merge.id, *merge.parents)
        )
        return any(self._sources.includes(name) for name, _ in own.difference(*parents))


def _untouched(commits: Mapping[str, Commit]) -> set[str]:
    return {commit.id for commit in commits.values() if commit.touches is False}


def _without_skipped(commits: Mapping[str, Commit], kept: set[str]) -> list[Commit]:
    """Drops a long range's irrelevant commits, and replaces each dropped parent with its nearest ancestor left."""
    if len(commits) <= _MAX_UNFILTERED:
        return list(commits.values())
    sides = {parent for commit in commits.values() if commit.touches is not False for parent in commit.parents[1:]}
    skipped = _untouched(commits) - kept - sides
    nearest: dict[str, str] = {}
    for commit in reversed(list(commits.values())):
        if commit.id in skipped:
            nearest[commit.id] = nearest.get(commit.parents[0], commit.parents[0])
    return [
        replace(commit, parents=tuple(nearest.get(parent, parent) for parent in commit.parents))
        for commit in commits.values()
        if commit.id not in skipped
    ]


def _hash(rows: Iterable[tuple[str, ...]]) -> str:
    return "sha256:" + hashlib.sha256("".join("\0".join(row) + "\0" for row in sorted(rows)).encode()).hexdigest()
