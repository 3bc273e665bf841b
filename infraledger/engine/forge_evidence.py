"""What the forge reports about an apply's pull requests and pipeline run. It overrides what the pipeline reports."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import TypeVar

from infraledger.engine.entry_store import MIN_TIME, UNTRACKED, EntryStore
from infraledger.engine.index_keys import manual_steps_key, merge_commit_key, reviews_key
from infraledger.engine.message_formatting import join_names, short_commit
from infraledger.engine.plan_matching import same_commit
from infraledger.records.entries import Entry, of_kind
from infraledger.records.fields import Record
from infraledger.records.forges import ForgeAccount, ForgeDeployment, ForgePullRequest
from infraledger.records.history import Commit, PullRequest
from infraledger.records.json_documents import canonical_json
from infraledger.records.parser import dump
from infraledger.records.runs import Phase, Run

S = TypeVar("S", ForgePullRequest, ForgeDeployment)


@dataclass(frozen=True)
class PullRequestEvidence:
    """The forge's entries about one pull request, matched to the commit that is applied."""

    entries: tuple[Entry[ForgePullRequest], ...]  # oldest first
    claimed: PullRequest | None  # None when the pipeline did not name it
    commit: str | None  # the commit that is said to contain it: the run's own, or one in its history

    @property
    def snapshots(self) -> list[ForgePullRequest]:
        return [entry.record for entry in self.entries]

    @property
    def number(self) -> int:
        return self.entries[0].record.number

    @property
    def carried_head(self) -> str | None:
        """The head of this pull request that the commit contains. None when the forge shows none."""
        own = (head for head in self._heads if same_commit(head, self.commit))
        carriers = (
            carrier
            for snapshot in self.snapshots
            for carrier in snapshot.carriers
            if same_commit(carrier.commit, self.commit)
        )
        # Just after a push, GitHub still names the previous head's trial merge. So the first report wins.
        by_landing = sorted(carriers, key=lambda carrier: not carrier.landed)
        return next(own, None) or next((carrier.head_commit for carrier in by_landing), None)

    def was_merged_as(self, commit: str) -> bool:
        carriers = (carrier for snapshot in self.snapshots for carrier in snapshot.carriers)
        return any(carrier.landed and same_commit(carrier.commit, commit) for carrier in carriers)

    @property
    def head(self) -> str:
        """A pipeline may have been started for any head that the pull request has had."""
        stated = self.claimed.head_commit if self.claimed else None
        known = (head for head in self._heads if same_commit(head, stated))
        return self.carried_head or next(known, None) or self.snapshots[-1].head_commit

    @property
    def author(self) -> ForgeAccount | None:
        known = [snapshot.author for snapshot in self.snapshots if snapshot.author]
        return next((author for author in known if author.name), known[0] if known else None)

    @property
    def committers(self) -> list[ForgeAccount] | None:
        """The committers up to its head, leaving out anyone who pushed later. None when no look-up has covered that
        head.
        """
        head, looked_up = self.head, [snapshot for snapshot in self.snapshots if snapshot.looked_up_at]
        at_head = [snapshot for snapshot in looked_up if same_commit(snapshot.head_commit, head)]
        seen_at = next(
            (_observed_at(snapshot) for snapshot in self.snapshots if same_commit(snapshot.head_commit, head)), MIN_TIME
        )
        chosen = at_head or [snapshot for snapshot in looked_up if _observed_at(snapshot) >= seen_at][:1]
        return (
            list(dict.fromkeys(account for snapshot in chosen for account in snapshot.committers)) if chosen else None
        )

    @property
    def awaits_committers(self) -> bool:
        """Whether a look-up of the committers is pending. The last webhook decides, since the token may have been
        removed.
        """
        promised = [snapshot.look_up_follows for snapshot in self.snapshots if not snapshot.looked_up_at]
        return self.committers is None and any(promised[-1:])

    @property
    def corrected(self) -> PullRequest:
        claimed, author, known = self.claimed or PullRequest(self.number), self.author, self.committers
        committers = claimed.committers if known is None else tuple(account.label for account in known)
        name = (author.name if author else None) or claimed.author or (author.id if author else None)
        is_truncated = any(snapshot.committers_unknown for snapshot in self.snapshots)
        latest = next((snapshot for snapshot in reversed(self.snapshots) if snapshot.title), self.snapshots[-1])
        return replace(
            claimed,
            title=claimed.title or latest.title,
            description=claimed.description or latest.description,
            branch=claimed.branch or latest.branch,
            author=name,
            committers=tuple(dict.fromkeys(committers)),
            committers_unknown=claimed.committers_unknown if known is None else is_truncated or None,
            head_commit=self.head,
            merged_at=next(
                (snapshot.merged_at for snapshot in self.snapshots if snapshot.merged_at), claimed.merged_at
            ),
        )

    def differences(self) -> Iterator[str]:
        claimed, known, its = self.claimed, self.corrected, f"pull request #{self.number}"
        if claimed is None:
            commit = short_commit(self.commit or "")
            yield f"The forge says that {its} brought in commit {commit}. The pipeline did not name it."
            return
        if claimed.author and claimed.author.casefold() != (known.author or "").casefold():
            yield f"The pipeline named {claimed.author} as the author of {its}. The forge says {known.author}."
        if claimed.head_commit and not same_commit(claimed.head_commit, self.head):
            stated = short_commit(claimed.head_commit)
            yield f"The pipeline named {stated} as the head of {its}. The forge says {short_commit(self.head)}."
        if left_out := _names_missing_from(known.committers, claimed):
            yield f"The forge has commits by {join_names(left_out)} in {its}, which the pipeline did not say."
        if added := _names_missing_from(claimed.committers, known):
            yield f"The pipeline said that {its} has commits by {join_names(added)}. The forge has none."

    @property
    def _heads(self) -> list[str]:
        reviewed = (
            decision.commit for snapshot in self.snapshots for decision in snapshot.decisions if decision.commit
        )
        return [*(snapshot.head_commit for snapshot in self.snapshots), *reviewed]


@dataclass(frozen=True)
class ForgeEvidence:
    pull_requests: tuple[PullRequestEvidence, ...] = ()
    deployments: tuple[Entry[ForgeDeployment], ...] = ()

    def for_pull_request(self, pull_request: PullRequest | None) -> PullRequestEvidence | None:
        return next(
            (evidence for evidence in self.pull_requests if pull_request and evidence.number == pull_request.number),
            None,
        )

    @property
    def explains_commit(self) -> bool:
        """One pull request is enough. A merge queue lands several at once, and each extra one only needs more
        approvals.
        """
        return any(evidence.carried_head for evidence in self.pull_requests)

    @property
    def started_by(self) -> list[ForgeAccount]:
        return list(dict.fromkeys(account for entry in self.deployments for account in entry.record.started_by))

    @property
    def entries(self) -> list[Entry[Record]]:
        return [*(entry for evidence in self.pull_requests for entry in evidence.entries), *self.deployments]

    @property
    def accounts(self) -> list[ForgeAccount]:
        """Every account in the evidence, once for each name that it has had."""
        snapshots = [snapshot for evidence in self.pull_requests for snapshot in evidence.snapshots]
        authors = (account for snapshot in snapshots for account in (snapshot.author, *snapshot.committers) if account)
        decisions = [
            *(snapshot.decisions for snapshot in snapshots),
            *(entry.record.decisions for entry in self.deployments),
        ]
        return list(
            dict.fromkeys([*authors, *self.started_by, *(decision.by for some in decisions for decision in some)])
        )

    def correct_run(self, run: Run) -> Run:
        if not self.pull_requests:
            return run
        known = {reported.number: reported.corrected for reported in self.pull_requests}
        own = {pull_request.number: known.get(pull_request.number, pull_request) for pull_request in run.pull_requests}
        if run.history is None:
            return replace(run, pull_requests=tuple((own | known).values()))
        listed = {pull_request.number: pull_request for pull_request in run.history.pull_requests} | known
        commits = tuple(self._with_pull_requests(commit) for commit in run.history.commits)
        history = replace(run.history, commits=commits, pull_requests=tuple(listed.values()))
        return replace(run, pull_requests=tuple(own.values()), history=history)

    def _with_pull_requests(self, commit: Commit) -> Commit:
        made_it = [reported.number for reported in self.pull_requests if reported.was_merged_as(commit.id)]
        return (
            replace(commit, pull_requests=tuple(dict.fromkeys([*commit.pull_requests, *made_it])))
            if made_it
            else commit
        )

    def differences(self) -> Iterator[str]:
        for evidence in self.pull_requests:
            yield from evidence.differences()
        if self.pull_requests and not self.explains_commit:
            yield f"{self.unexplained_commit_reason[0].upper()}{self.unexplained_commit_reason[1:]}."

    @property
    def unexplained_commit_reason(self) -> str:
        numbers = join_names((f"#{evidence.number}" for evidence in self.pull_requests), conjunction="or")
        if commit := self.pull_requests[0].commit:
            return f"the forge does not show that pull request {numbers} brought in commit {short_commit(commit)}"
        return f"the apply names no commit, so the forge cannot show that it applies pull request {numbers}"


def load_forge_evidence(store: EntryStore, run: Run) -> ForgeEvidence:
    if run.phase is not Phase.APPLY or not (repository := run.repository):
        return ForgeEvidence()
    commits = [commit for commit in (run.history.commits if run.history else ()) if _may_be_carried(commit, run)]
    claims = {claimed.number: claimed for claimed in (run.history.pull_requests if run.history else ())}
    claims.update((claimed.number, claimed) for claimed in run.pull_requests)
    store.find(*(reviews_key(repository, number) for number in claims), window=UNTRACKED)  # prefetch in one query
    holding = _commits_by_pull_request(run)
    named = [
        found
        for number, claimed in claims.items()
        for found in _pull_request_evidence(store, run, claimed, [*holding[number], run.commit])
    ]
    unexplained = [commit.id for commit in commits if not commit.pull_requests]
    if run.commit and not any(reported.carried_head and same_commit(reported.commit, run.commit) for reported in named):
        unexplained.append(run.commit)
    merged = _entries_in_scope(
        ForgePullRequest, store.find(*(merge_commit_key(repository, commit) for commit in unexplained)), run
    )
    for number in sorted({entry.record.number for entry in merged} - claims.keys()):
        found = _pull_request_evidence(store, run, PullRequest(number), unexplained)
        named += [replace(reported, claimed=None) for reported in found if reported.carried_head]
    run_id = run.pipeline.run_id if run.pipeline else None
    steps = store.find(manual_steps_key(repository, run_id, run.environment)) if run_id else ()
    return ForgeEvidence(tuple(named), tuple(_entries_in_scope(ForgeDeployment, steps, run)))


def _may_be_carried(commit: Commit, run: Run) -> bool:
    return commit.touches is not False or same_commit(commit.id, run.commit)


def _commits_by_pull_request(run: Run) -> defaultdict[int, list[str]]:
    """For each pull request, the commits that the record attributes to it, and the unattributed ones that follow them.

    The forge names only the last commit of a rebase merge, and the client only those that touch the sources.
    """
    holding: defaultdict[int, list[str]] = defaultdict(list)
    following: list[str] = []
    for commit in run.history.commits if run.history else ():
        for number in commit.pull_requests:
            holding[number] += [commit.id, *following]
        if commit.touches is False and not commit.pull_requests:
            following.append(commit.id)
        else:
            following = []
    return holding


def _pull_request_evidence(
    store: EntryStore, run: Run, claimed: PullRequest, commits: Sequence[str | None]
) -> Iterator[PullRequestEvidence]:
    """Matched to the first of these commits that the forge shows it in, else to the first commit."""
    if entries := _entries_in_scope(
        ForgePullRequest, store.find(reviews_key(run.repository or "", claimed.number)), run
    ):
        in_order = tuple(sorted(entries, key=lambda entry: _observed_at(entry.record)))
        candidates = [PullRequestEvidence(in_order, claimed, commit) for commit in commits]
        yield next((reported for reported in candidates if reported.carried_head), candidates[0])


def _entries_in_scope(kind: type[S], entries: Iterable[Entry[Record]], run: Run) -> list[Entry[S]]:
    """The entries whose sender's scope covers the run, sorted so that the order of arrival does not matter."""
    in_scope = (entry for entry in of_kind(kind, entries) if entry.context.in_scope(run.stack, run.environment))
    return sorted(in_scope, key=lambda entry: (canonical_json(dump(entry.record)), entry.context.name))


def _observed_at(snapshot: ForgePullRequest) -> datetime:
    return snapshot.looked_up_at or snapshot.updated_at or MIN_TIME


def _names_missing_from(names: Sequence[str], pull_request: PullRequest) -> list[str]:
    named = {name.casefold() for name in (pull_request.author or "", *pull_request.committers)}
    return [name for name in names if name.casefold() not in named]
