"""Looks up a run's pull requests, their authors and their reviews. A failure costs a warning, never the run."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace

from infraledger.ci.discovery import origin_from_ci
from infraledger.ci.forges import github, gitlab
from infraledger.ci.forges.api import ForgeDeniedError, ForgeError, ForgeNotFoundError
from infraledger.ci.forges.cache import CachedForge
from infraledger.ci.forges.forge import Forge, ForgeCommit, ForgeReview, PullRequestInfo, QueuedPullRequest
from infraledger.records.credentials import repository_name
from infraledger.records.decisions import PostedApproval
from infraledger.records.history import PullRequest
from infraledger.records.run_review import Decision
from infraledger.records.runs import Run

_FORGES = (github.connect, gitlab.connect)
_MAX_COMMENT_LENGTH = 500


class PullRequestLookup:
    """The pull requests behind a run. Keeps its partial results when the forge fails."""

    def __init__(self, forge: CachedForge) -> None:
        self.pull_requests: dict[int, PullRequestInfo] = {}
        self.queue: tuple[QueuedPullRequest, ...] = ()
        self._forge = forge
        self._explained: set[str | None] = set()

    def follow(self, run: Run, *, is_pipelines_commit: bool) -> None:
        for named in run.pull_requests:
            self.add(self.fetch_details(named))
        self.queue = self._forge.queued() if is_pipelines_commit else ()
        for queued in self.queue:
            if queued.number not in self.pull_requests:
                self.add(self._forge.pull_request(queued.number))
        if run.commit and not self.pull_requests:
            tip = self._add_for_commit(run.commit, run.ref)
            if is_pipelines_commit and all(info.is_merged for info in tip):
                self._add_rest_of_push({run.ref, *(info.base for info in tip)})

    def fetch_details(self, named: PullRequest) -> PullRequestInfo:
        """The head commit that the pipeline was started for stays, whatever has been pushed since."""
        info = self._forge.pull_request(named.number)
        described = info.pull_request
        head, url = named.head_commit or described.head_commit, described.url or named.url
        return replace(info, pull_request=replace(described, head_commit=head, url=url))

    def add(self, info: PullRequestInfo) -> None:
        pull_request = info.pull_request
        if pull_request.number in self.pull_requests:
            return
        self.pull_requests[pull_request.number] = replace(
            info, pull_request=replace(pull_request, committers_unknown=True)
        )
        self.pull_requests[pull_request.number] = replace(info, pull_request=with_committers(self._forge, pull_request))
        self._explained.update(commit.sha for commit in self._forge.commits(pull_request))

    def _add_for_commit(self, commit: str, branch: str | None) -> list[PullRequestInfo]:
        self._explained.add(commit)
        chosen = pull_requests_that_introduced(commit, branch, self._forge.pull_requests_with(commit, is_newest=True))
        for info in chosen:
            self.add(info)
        return chosen

    def _add_rest_of_push(self, branches: set[str | None]) -> None:
        """A merge queue moves the branch past several pull requests at once."""
        pushed: list[str] = []
        with suppress(ForgeNotFoundError):  # after a forced push the commit before it may be gone
            pushed = self._forge.pushed()
        for commit in pushed:
            for info in self._forge.pull_requests_with(commit) if commit not in self._explained else ():
                if info.is_merged and info.base in branches:
                    self.add(info)


def with_committers(forge: CachedForge, pull_request: PullRequest) -> PullRequest:
    commits, limit = forge.commits(pull_request), forge.forge.commits_limit
    is_truncated = limit is not None and len(commits) >= limit
    return replace(pull_request, committers=_committers(commits), committers_unknown=is_truncated or None)


def _committers(commits: Sequence[ForgeCommit]) -> tuple[str, ...]:
    """Who wrote or amended a commit. Updating a branch by a merge or a rebase does not count."""
    written = [commit for commit in commits if not commit.is_merge]
    # A rebase makes one person the committer of every commit. With a single commit, so does amending it.
    rebased = len(written) > 1 and len({commit.committer for commit in written}) == 1
    names = (name for commit in written for name in (commit.author, None if rebased else commit.committer))
    return tuple(sorted(set(filter(None, names))))


def pull_requests_that_introduced(
    commit: str, branch: str | None, infos: Sequence[PullRequestInfo]
) -> list[PullRequestInfo]:
    """A forge lists every pull request that holds the commit, abandoned ones and those built on top of it too."""
    merged = [info for info in infos if info.is_merged]
    return (
        [info for info in merged if commit in info.landed_as]
        or [info for info in merged if info.base == branch]
        or merged
        or [info for info in infos if info.is_open and info.pull_request.head_commit == commit]
    )


def detect_forge(variables: Mapping[str, str]) -> Forge | None:
    return next(filter(None, (connect(variables) for connect in _FORGES)), None)


@dataclass(frozen=True)
class ForgeReader:
    """Reads the forge for one run. Each step collects its errors, and keeps its partial results."""

    forge: CachedForge
    run: Run
    errors: list[ForgeError]

    @property
    def is_of_this_repository(self) -> bool:
        """A pipeline may deploy another repository's code, which this one's pull requests say nothing about."""
        pipeline = origin_from_ci(self.forge.forge.variables)
        return _owner_and_name(self.run.repository) == _owner_and_name(pipeline.repository)

    def trace(self) -> PullRequestLookup:
        trace, commit = PullRequestLookup(self.forge), self.run.commit and self.run.commit.lower()
        is_pipelines_commit = commit == origin_from_ci(self.forge.forge.variables).commit
        with self.collecting_errors():
            trace.follow(replace(self.run, commit=commit), is_pipelines_commit=is_pipelines_commit)
        return trace

    def reviews(self, pull_request: PullRequest) -> Iterator[PostedApproval]:
        self.forge.forge.api.extend_budget()
        with self.collecting_errors():
            yield from posted_reviews(self.forge, self.run.repository, pull_request, self.errors.append)

    def manual_approvals(self) -> Iterator[PostedApproval]:
        run = self.run
        if run.pipeline and run.pipeline.run_id:
            name = self.forge.forge.variables.get("INFRALEDGER_FORGE_ENV", "").strip() or run.environment
            with self.collecting_errors():
                for review in self.forge.manual_approvals(name.lower()):
                    posted = _posted(review, run.repository)
                    yield replace(posted, pipeline_run_id=run.pipeline.run_id, environment=run.environment)

    @contextmanager
    def collecting_errors(self) -> Iterator[None]:
        try:
            yield
        except ForgeError as error:
            self.errors.append(error)


def posted_reviews(
    forge: CachedForge, repository: str | None, pull_request: PullRequest, on_error: Callable[[ForgeError], object]
) -> Iterator[PostedApproval]:
    for review in forge.reviews(pull_request, on_error):
        # An objection stands whatever commit it was to. An approval of no known commit approves nothing.
        unplaced = None if review.decision is Decision.APPROVED else pull_request.head_commit
        if commit := review.commit or unplaced:
            yield replace(_posted(review, repository), pull_request=pull_request.number, commit=commit)


def _posted(review: ForgeReview, repository: str | None) -> PostedApproval:
    return PostedApproval(
        repository=repository_name(repository or ""),
        approver=review.person,
        decision=review.decision,
        at=review.at,
        comment=review.comment and review.comment.strip()[:_MAX_COMMENT_LENGTH],
        access=review.access,
        bot=review.is_bot or None,
    )


def summarize_errors(forge: Forge, errors: Sequence[ForgeError]) -> str | None:
    unread = f"Pull requests and approvals were not all read from {forge.name}"
    if not forge.has_token:
        return f"{unread}: there is no token. {forge.permission_hint(())}"
    if lacking := list(dict.fromkeys(error.permission for error in errors if isinstance(error, ForgeDeniedError))):
        return f"{unread}: the token was denied. {forge.permission_hint(lacking)}"
    return f"{unread}: {errors[0]}." if errors else None


def _owner_and_name(repository: str | None) -> list[str]:
    """One repository is often reached under several hosts."""
    return repository_name(repository or "").split("/")[-2:]
