"""Fetches pull requests and deployments from GitHub and GitLab, using the client's forge code."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from functools import lru_cache
from urllib.parse import quote

from django.utils import timezone

from infraledger.ci.forges.api import ForgeApi, ForgeError, ForgeNotFoundError, ForgeResponse
from infraledger.ci.forges.cache import CachedForge
from infraledger.ci.forges.forge import Forge, ForgeReview, PullRequestInfo, is_gitlab_bot, url_segment
from infraledger.ci.forges.github import ACTIONS, CONTENTS, GitHub, parse_review
from infraledger.ci.forges.gitlab import SCOPE, GitLab, deployment_reviews
from infraledger.ci.forges.pull_request_lookup import pull_requests_that_introduced, with_committers
from infraledger.ci.json_fields import list_at, number_at, text_at, time_at, value_at, whole_number
from infraledger.records.forges import ForgeAccount, ForgeDecision, ForgeDeployment, ForgePullRequest, PullRequestCommit
from infraledger.records.json_documents import Json
from infraledger.records.run_review import Decision
from ledger.accounts.encryption import decrypt_secret
from ledger.forges.lookup_queue import QueuedLookup
from ledger.forges.sender_options import environment_of
from ledger.senders.models import Sender

_COMMIT = re.compile(r"[0-9a-f]{7,64}")

_MAX_PULL_REQUESTS = 100
_MAX_CACHED_RESPONSES = 300  # for one repository
_NOREPLY_ADDRESS = re.compile(r"(\d{1,18})[+-]([^@]+)@users\.noreply\..+")


def parse_account(kind: str, user: Json) -> ForgeAccount | None:
    name, identity = text_at(user, "login" if kind == "github" else "username"), number_at(user, "id")
    if not name or identity is None:
        return None
    by_name = kind == "gitlab" and is_gitlab_bot(name)
    return ForgeAccount(
        name, f"{kind}:{identity}", by_name or text_at(user, "type") == "Bot" or value_at(user, "bot") is True
    )


def parse_accounts(kind: str, users: Iterable[Json]) -> tuple[ForgeAccount, ...]:
    return tuple(dict.fromkeys(filter(None, (parse_account(kind, user) for user in users))))


def parse_commit(name: str | None) -> str | None:
    return name.lower() if name and _COMMIT.fullmatch(name.lower()) else None


def review_decision(review: ForgeReview, by: ForgeAccount, at: datetime | None = None) -> ForgeDecision:
    """The review's comment is not recorded, since anybody who can read the repository can write one."""
    commit = parse_commit(review.commit)
    return ForgeDecision(by, review.decision, at or review.at, commit=commit, review=review.id, access=review.access)


def merge_commits(pull_request: PullRequestInfo, head: str) -> Iterator[PullRequestCommit]:
    """A merged pull request's final commits, or an open one's trial merge. A closed one's merge commit is stale."""
    commits = list(filter(None, map(parse_commit, pull_request.landed_as)))
    if pull_request.is_merged:
        yield from (PullRequestCommit(commit, head, landed=True) for commit in commits or [head])
    elif pull_request.is_open:
        yield from (PullRequestCommit(commit, head) for commit in commits)


@lru_cache(maxsize=8)
def _response_cache(address: str, credentials: tuple[tuple[str, str], ...]) -> dict[str, ForgeResponse]:
    """Responses are cached between look-ups for their ETags, since a waiting gate repeats the same requests."""
    return {}


class AccountTrackingApi(ForgeApi):
    """Remembers every account seen in a response, so that the logins from the client's code can be mapped to ids."""

    def __init__(self, kind: str, address: str, credentials: Mapping[str, str]) -> None:
        replies = _response_cache(address, tuple(credentials.items()))
        if len(replies) > _MAX_CACHED_RESPONSES:
            replies.clear()
        super().__init__(address, credentials, waits=False, replies=replies)
        self._kind = kind
        self._accounts: dict[str, ForgeAccount] = {}

    def account(self, name: str) -> ForgeAccount:
        return self._accounts.get(name.casefold()) or ForgeAccount(name)

    def get(self, route: str, needs: str, **parameters: str | int) -> Json:
        self._collect_accounts(document := super().get(route, needs, **parameters))
        return document

    def pages(self, route: str, needs: str, *inside: str, **parameters: str | int) -> list[Json]:
        self._collect_accounts(listed := super().pages(route, needs, *inside, **parameters))
        return listed

    def _collect_accounts(self, document: Json) -> None:
        left = [document]
        while left:
            if isinstance(value := left.pop(), list):
                left += value
            elif isinstance(value, dict):
                if account := parse_account(self._kind, value):
                    self._accounts[account.label.casefold()] = account
                left += value.values()
            elif isinstance(value, str) and (private := _NOREPLY_ADDRESS.fullmatch(value)):
                self._accounts.setdefault(private[2].casefold(), ForgeAccount(private[2], f"{self._kind}:{private[1]}"))


class RepositoryLookup(ABC):
    """Fetches pull requests and deployments for one repository. Each forge has a subclass."""

    forge_type: type[Forge]
    token_check_route: str  # a route that any valid token can read

    def __init__(self, sender: Sender, repository: str) -> None:
        self.sender, self.repository = sender, repository
        address = f"{sender.options['api']}/{self.repository_route(repository.partition('/')[2])}"
        self.forge = self.forge_type({}, address, {})
        self.forge.api = self.api = AccountTrackingApi(
            sender.kind, address, {**self.forge.headers, **self.credentials(sender)}
        )
        self._cached = CachedForge(self.forge)
        self.errors: list[ForgeError] = []  # errors that left a pull request only partly read

    @staticmethod
    def credentials(sender: Sender) -> dict[str, str]:
        token = decrypt_secret(sender.sealed_credential)
        return {"Authorization": f"Bearer {token}"} if sender.kind == "github" else {"PRIVATE-TOKEN": token}

    @abstractmethod
    def repository_route(self, path: str) -> str: ...

    @abstractmethod
    def head_of_trial_merge(self, pull_request: PullRequestInfo, commit: str, heads: list[str]) -> str | None:
        """If `commit` is the pull request's trial merge or merge queue commit, returns the head that it contains."""

    @abstractmethod
    def deployments(self, lookup: QueuedLookup) -> Iterator[ForgeDeployment]: ...

    def pull_requests(self, lookup: QueuedLookup) -> Iterator[ForgePullRequest]:
        commit, began_at = parse_commit(lookup.commit), timezone.now()
        of_commit = {found.pull_request.number: found for found in self._pull_requests_of_commit(commit)}
        for wanted in list(dict.fromkeys([*of_commit, *lookup.pull_requests]))[:_MAX_PULL_REQUESTS]:
            self.api.renew_budget()
            yield self._pull_request_record(
                of_commit.get(wanted) or self.forge.pull_request(wanted), commit, wanted in of_commit, began_at
            )

    def _pull_requests_of_commit(self, commit: str | None) -> list[PullRequestInfo]:
        with suppress(ForgeNotFoundError):  # a commit that was never pushed
            return pull_requests_that_introduced(commit, None, self.forge.pull_requests_with(commit)) if commit else []
        return []

    def _pull_request_record(
        self, pull_request: PullRequestInfo, commit: str | None, introduced_commit: bool, at: datetime
    ) -> ForgePullRequest:
        described, account = pull_request.pull_request, self.api.account
        if not (head := parse_commit(described.head_commit)):
            raise ForgeError("it described a pull request without its head commit")
        commits, reviews = self._cached.commits(described), self._cached.reviews(described, self.errors.append)
        described = with_committers(self._cached, described)
        carriers = list(merge_commits(pull_request, head))
        if commit and not any(sha.startswith(commit) for sha in (head, *(link.commit for link in carriers))):
            carriers += self._link_commit(
                pull_request,
                commit,
                head,
                [own_commit.sha for own_commit in commits if own_commit.sha],
                introduced_commit,
            )
        return ForgePullRequest(
            self.repository,
            described.number,
            head,
            author=account(described.author) if described.author else None,
            looked_up_at=at,
            merged_at=described.merged_at,
            closed=not pull_request.is_open and not pull_request.is_merged,
            committers=tuple(map(account, described.committers)),
            committers_unknown=bool(described.committers_unknown),
            carriers=tuple(carriers),
            decisions=tuple(review_decision(review, account(review.person)) for review in reviews),
            title=described.title,
            description=described.description,
            branch=described.branch,
        )

    def _link_commit(
        self, pull_request: PullRequestInfo, commit: str, head: str, own: list[str], introduced_commit: bool
    ) -> list[PullRequestCommit]:
        """Links `commit` to the pull request head that it contains. An earlier commit of the branch is its own head."""
        if earlier := next((sha for sha in own if sha.startswith(commit)), None):
            return [PullRequestCommit(earlier, earlier)]
        if introduced_commit and pull_request.is_merged:
            return [PullRequestCommit(commit, head, landed=True)]
        with suppress(ForgeNotFoundError):
            if contained_head := self.head_of_trial_merge(pull_request, commit, own):
                return [PullRequestCommit(commit, contained_head)]
        return []


class GitHubLookup(RepositoryLookup):
    forge_type = GitHub
    token_check_route = "rate_limit"

    def repository_route(self, path: str) -> str:
        return f"repos/{path}"

    def head_of_trial_merge(self, pull_request: PullRequestInfo, commit: str, heads: list[str]) -> str | None:
        queue = f"heads/gh-readonly-queue/{pull_request.base}/pr-{pull_request.pull_request.number}-"
        branches = list_at(self.api.get(f"git/matching-refs/{quote(queue, errors='replace')}", CONTENTS))
        if any((text_at(branch, "object", "sha") or "").startswith(commit) for branch in branches):
            return pull_request.pull_request.head_commit
        parents = [text_at(parent, "sha") for parent in list_at(self.api.get(f"commits/{commit}", CONTENTS), "parents")]
        return parents[1] if len(parents) == 2 and parents[1] in heads else None

    def deployments(self, lookup: QueuedLookup) -> Iterator[ForgeDeployment]:
        if (run_id := whole_number(lookup.pipeline_run_id)) is None:
            return
        route = f"actions/runs/{run_id}"
        if not (listed := list_at(self.api.get(f"{route}/approvals", ACTIONS))):
            return
        run, at = self.api.get(route, ACTIONS), _jobs_waiting_since(self.api.pages(f"{route}/jobs", ACTIONS, "jobs"))
        for name in sorted(
            {
                text_at(environment, "name") or ""
                for approval in listed
                for environment in list_at(approval, "environments")
            }
            - {""}
        ):
            environment = environment_of(self.sender, name)
            yield github_deployment(self.repository, str(run_id), run, environment, self._decisions(listed, name, at))

    def _decisions(self, listed: Sequence[Json], environment: str, at: datetime | None) -> list[ForgeDecision]:
        """A rejection fails the job, so if one person both rejected and approved, the approval came last."""
        own = (
            approval
            for approval in listed
            if any(text_at(target, "name") == environment for target in list_at(approval, "environments"))
        )
        reviews = [review for approval in own if (review := parse_review(approval, "comment"))]
        last = {
            review.person: review for review in sorted(reviews, key=lambda review: review.decision is Decision.APPROVED)
        }
        return [
            ForgeDecision(self.api.account(name), review.decision, at, estimated=True) for name, review in last.items()
        ]


def github_deployment(
    repository: str, run_id: str, run: Json, environment: str, decisions: Sequence[ForgeDecision]
) -> ForgeDeployment:
    started_by = parse_accounts("github", (value_at(run, "actor"), value_at(run, "triggering_actor")))
    commit = parse_commit(text_at(run, "head_sha"))
    return ForgeDeployment(repository, run_id, environment, commit, started_by, tuple(decisions))


def _jobs_waiting_since(jobs: Sequence[Json]) -> datetime | None:
    """The API gives an approval no time. This is when the running jobs, or else the last, began to wait."""
    times = [(text_at(job, "status"), at) for job in jobs if (at := time_at(job, "created_at"))]
    running = [at for status, at in times if status == "in_progress"]
    return min(running) if running else max((at for _, at in times), default=None)


class GitLabLookup(RepositoryLookup):
    forge_type = GitLab
    token_check_route = "user"

    def repository_route(self, path: str) -> str:
        return f"projects/{url_segment(path)}"

    def head_of_trial_merge(self, pull_request: PullRequestInfo, commit: str, heads: list[str]) -> str | None:
        """A train may squash, and then its commit has no head among its parents."""
        parents = list_at(self.api.get(f"repository/commits/{commit}", SCOPE), "parent_ids")
        if len(parents) == 2 and parents[1] in heads:
            return str(parents[1])
        iid = pull_request.pull_request.number
        pipelines = self.api.pages(f"merge_requests/{iid}/pipelines", SCOPE)
        trains = (
            text_at(pipeline, "sha")
            for pipeline in pipelines
            if text_at(pipeline, "ref") == f"refs/merge-requests/{iid}/train"
        )
        return pull_request.pull_request.head_commit if (next(trains, None) or "").startswith(commit) else None

    def deployments(self, lookup: QueuedLookup) -> Iterator[ForgeDeployment]:
        for identity in [lookup.deployment] if lookup.deployment else self._deployment_ids(lookup.pipeline_run_id):
            self.api.renew_budget()
            yield from self._approved(self.api.get(f"deployments/{identity}", SCOPE))

    def _deployment_ids(self, run_id: str) -> list[int]:
        if (pipeline := whole_number(run_id)) is None:
            return []
        latest = list_at(self.api.get("deployments", SCOPE, order_by="id", sort="desc", per_page=100))
        own = (
            number_at(deployment, "id")
            for deployment in latest
            if number_at(deployment, "deployable", "pipeline", "id") == pipeline
        )
        return list(filter(None, own))

    def _approved(self, deployment: Json) -> Iterator[ForgeDeployment]:
        pipeline, name = (
            number_at(deployment, "deployable", "pipeline", "id"),
            text_at(deployment, "environment", "name"),
        )
        decisions = dict.fromkeys(
            review_decision(review, self.api.account(review.person)) for review in deployment_reviews(deployment)
        )
        if pipeline and name and decisions:
            yield ForgeDeployment(
                self.repository,
                str(pipeline),
                environment_of(self.sender, name),
                parse_commit(text_at(deployment, "sha")),
                parse_accounts("gitlab", [value_at(deployment, "user")]),
                tuple(decisions),
            )
