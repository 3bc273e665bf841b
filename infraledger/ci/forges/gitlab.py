"""GitLab's REST API, on gitlab.com and self-managed."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime

from infraledger.ci.forges.api import ForgeError, ForgeNotFoundError, UnknownCommitError
from infraledger.ci.forges.forge import (
    Forge,
    ForgeCommit,
    ForgeReview,
    PullRequestInfo,
    QueuedPullRequest,
    find_token,
    is_commit,
    is_gitlab_bot,
    url_segment,
)
from infraledger.ci.json_fields import list_at, number_at, text_at, time_at, value_at, whole_number
from infraledger.records.descriptions import clean_description
from infraledger.records.history import PullRequest
from infraledger.records.json_documents import Json
from infraledger.records.run_review import Access, Decision
from infraledger.records.times import EPOCH

_SYSTEM_NOTES = {
    "approved this merge request": Decision.APPROVED,
    "unapproved this merge request": Decision.DISMISSED,
    "requested changes": Decision.REJECTED,
}
_STATUSES = {"approved": Decision.APPROVED, "rejected": Decision.REJECTED}


SCOPE = "read_api"
_DEVELOPER = 30  # the lowest access level that may push
_PRIVATE_ADDRESS = re.compile(r"\d+-([^@]+)@users\.noreply\..+")
_MERGE_TITLE = re.compile(r"Merge (remote-tracking )?branch '.+' into ")


@dataclass(frozen=True, order=True)
class _Version:
    """GitLab makes one for each push."""

    pushed_at: datetime
    head: str


def reviews_in_notes(notes: Sequence[Json]) -> list[ForgeReview]:
    """The reviews among a merge request's system notes, oldest first. Ordinary comments can have the same text."""
    found = [
        _review(person, value_at(note, "author"), decision, time_at(note, "created_at"))
        for note in notes
        if value_at(note, "system") is True
        if (person := text_at(note, "author", "username"))
        and (decision := _SYSTEM_NOTES.get(text_at(note, "body") or ""))
    ]
    return sorted(found, key=lambda review: review.at or EPOCH)


def merge_request_reviews(
    standing: Sequence[Json], notes: Sequence[Json], listed_versions: Sequence[Json]
) -> list[ForgeReview]:
    """Each person's last decision, on the commit that was the head at the time."""
    versions = sorted(_versions(listed_versions))
    if not versions:
        raise ForgeError("it does not say which commit was approved")
    history = reviews_in_notes(notes)
    last = {review.person: _withdrawn(review, history, versions) for review in history}
    approved_at = {review.person: review.at for review in history if review.decision is Decision.APPROVED}
    for approval in standing:
        if person := text_at(approval, "user", "username"):
            # The note comes first, so that an upgrade of GitLab does not turn an old approval into a new one.
            at = approved_at.get(person) or time_at(approval, "approved_at")
            last[person] = _review(person, value_at(approval, "user"), Decision.APPROVED, at)
    return [replace(review, commit=_head_at(review.at, versions)) for review in last.values()]


def deployment_reviews(deployment: Json) -> list[ForgeReview]:
    by_rule = (
        approval
        for rule in list_at(deployment, "approval_summary", "rules")
        for approval in list_at(rule, "deployment_approvals")
    )
    return [
        _review(
            person, value_at(approval, "user"), decision, time_at(approval, "created_at"), text_at(approval, "comment")
        )
        for approval in (*list_at(deployment, "approvals"), *by_rule)
        if (person := text_at(approval, "user", "username"))
        and (decision := _STATUSES.get(text_at(approval, "status") or ""))
    ]


def _review(
    person: str, user: Json, decision: Decision, at: datetime | None, comment: str | None = None
) -> ForgeReview:
    is_bot = is_gitlab_bot(person) or value_at(user, "bot") is True
    return ForgeReview(person, decision, at, comment=comment, account_id=number_at(user, "id"), is_bot=is_bot)


def _versions(listed: Sequence[Json]) -> Iterator[_Version]:
    for version in listed:
        if (pushed_at := time_at(version, "created_at")) and (head := text_at(version, "head_commit_sha")):
            yield _Version(pushed_at, head)


def _withdrawn(review: ForgeReview, history: Sequence[ForgeReview], versions: Sequence[_Version]) -> ForgeReview:
    """The effective review of somebody who is no longer among the approvers."""
    if review.decision is Decision.APPROVED:  # a push has reset it
        later = (version.pushed_at for version in versions if review.at and version.pushed_at > review.at)
        return replace(review, decision=Decision.DISMISSED, at=next(later, None))
    # Requesting changes also takes back an approval, and GitLab may note that second.
    own = [other for other in history if other.person == review.person and other.decision is not Decision.DISMISSED]
    return own[-1] if own and own[-1].decision is Decision.REJECTED else review


def _head_at(at: datetime | None, versions: Sequence[_Version]) -> str:
    """With no time, the first version: the reviewer saw at least that one."""
    return max((version for version in versions if at and version.pushed_at <= at), default=versions[0]).head


def connect(variables: Mapping[str, str]) -> Forge | None:
    address = variables.get("CI_API_V4_URL")
    # A fork's pipeline runs in the fork, but its merge request belongs to the target project.
    names = ("CI_MERGE_REQUEST_PROJECT_ID", "CI_PROJECT_ID", "CI_PROJECT_PATH")
    project = next(filter(None, map(variables.get, names)), None)
    if variables.get("GITLAB_CI") != "true" or not address or not project:
        return None
    token, job_token = find_token(variables, "GITLAB_TOKEN"), variables.get("CI_JOB_TOKEN")
    credentials = {"PRIVATE-TOKEN": token} if token else {"JOB-TOKEN": job_token} if job_token else {}
    return GitLab(variables, f"{address.rstrip('/')}/projects/{url_segment(project)}", credentials)


class GitLab(Forge):
    name = "GitLab"

    @property
    def job_group(self) -> str:
        return self.variables.get("CI_JOB_ID", "")

    def permission_hint(self, permissions: Sequence[str]) -> str:
        return f"Put a token with the `{SCOPE}` scope in GITLAB_TOKEN: the job's own token cannot read approvals."

    def pull_request(self, number: int) -> PullRequestInfo:
        return parse_merge_request(self.api.get(f"merge_requests/{number}", SCOPE))

    def pull_requests_with(self, commit: str) -> list[PullRequestInfo]:
        route = f"repository/commits/{url_segment(commit)}/merge_requests"
        with suppress(UnknownCommitError):
            return [parse_merge_request(described) for described in self.api.pages(route, SCOPE)]
        return []

    def queued(self) -> Iterator[QueuedPullRequest]:
        if self.variables.get("CI_MERGE_REQUEST_EVENT_TYPE") != "merge_train":
            return
        branch = url_segment(self.variables.get("CI_MERGE_REQUEST_TARGET_BRANCH_NAME", ""))
        cars = self.api.pages(f"merge_trains/{branch}", SCOPE, scope="active", sort="asc")
        train = {
            iid: text_at(car, "pipeline", "sha") for car in cars if (iid := number_at(car, "merge_request", "iid"))
        }
        own = whole_number(self.variables.get("CI_MERGE_REQUEST_IID"))
        if own:
            yield QueuedPullRequest(own, self.variables.get("CI_COMMIT_SHA"))
        if own and own in train:
            yield from (QueuedPullRequest(iid, train[iid]) for iid in list(train)[: list(train).index(own)])

    def pushed(self) -> list[str]:
        before = self.variables.get("CI_COMMIT_BEFORE_SHA")
        if not is_commit(before):
            return []
        span = f"{before}..{self.variables.get('CI_COMMIT_SHA')}"
        return [
            sha
            for commit in self.api.pages("repository/commits", SCOPE, ref_name=span)
            if (sha := text_at(commit, "id"))
        ]

    def commits(self, number: int) -> list[ForgeCommit]:
        listed = self.api.pages(f"merge_requests/{number}/commits", SCOPE)
        accounts = self._accounts(number)
        return [
            ForgeCommit(
                text_at(commit, "id"),
                _person(commit, "author", accounts),
                _person(commit, "committer", accounts),
                _is_merge(commit),
            )
            for commit in listed
        ]

    def has_merges_into(self, branch: str) -> bool:
        return bool(self.api.get("merge_requests", SCOPE, state="merged", target_branch=branch, per_page=1))

    def access(self, review: ForgeReview) -> Access:
        """`all` takes in the members of the project's groups. 404 means that the person is no member."""
        if review.account_id is None:
            return Access.UNKNOWN
        try:
            level = number_at(self.api.get(f"members/all/{review.account_id}", SCOPE), "access_level")
        except ForgeNotFoundError:
            return Access.READ
        return Access.UNKNOWN if level is None else Access.WRITE if level >= _DEVELOPER else Access.READ

    def reviews(self, pull_request: PullRequest) -> list[ForgeReview]:
        route = f"merge_requests/{pull_request.number}"
        standing = list_at(self.api.get(f"{route}/approvals", SCOPE), "approved_by")
        notes = self._notes(pull_request.number)
        if not standing and not reviews_in_notes(notes):
            return []
        return merge_request_reviews(standing, notes, self.api.pages(f"{route}/versions", SCOPE))

    def manual_approvals(self, environment: str) -> list[ForgeReview]:
        name = self.variables.get("CI_ENVIRONMENT_NAME", "")
        if name.lower() != environment:
            return []
        latest = self.api.get("deployments", SCOPE, environment=name, order_by="id", sort="desc", per_page=100)
        job = whole_number(self.variables.get("CI_JOB_ID"))
        own = next(
            (
                number_at(deployment, "id")
                for deployment in list_at(latest)
                if job and number_at(deployment, "deployable", "id") == job
            ),
            None,
        )
        return deployment_reviews(self.api.get(f"deployments/{own}", SCOPE)) if own else []

    def _notes(self, iid: int) -> list[Json]:
        with suppress(ForgeNotFoundError):
            return self.api.pages(f"merge_requests/{iid}/notes", SCOPE, sort="asc")
        return []

    def _accounts(self, iid: int) -> dict[str, str]:
        """A commit names no account. Whoever pushed or approved left a note, which has both their names."""
        people = ((text_at(note, "author", "name"), text_at(note, "author", "username")) for note in self._notes(iid))
        return {
            known.casefold(): account for name, account in people if account for known in (name or account, account)
        }


def parse_merge_request(described: Json) -> PullRequestInfo:
    iid, state = number_at(described, "iid"), text_at(described, "state")
    if iid is None:
        raise ForgeError("it described a merge request without its number")
    pull_request = PullRequest(
        number=iid,
        title=text_at(described, "title"),
        author=text_at(described, "author", "username"),
        head_commit=text_at(described, "sha"),
        url=text_at(described, "web_url"),
        merged_at=(time_at(described, "merged_at") or time_at(described, "updated_at")) if state == "merged" else None,
        description=clean_description(text_at(described, "description")),
        branch=text_at(described, "source_branch"),
    )
    return PullRequestInfo(
        pull_request,
        base=text_at(described, "target_branch"),
        is_open=state in ("opened", "locked"),
        is_merged=state == "merged",
        landed_as=tuple(
            filter(None, (text_at(described, "merge_commit_sha"), text_at(described, "squash_commit_sha")))
        ),
        branch=text_at(described, "source_branch"),
    )


def _person(commit: Json, role: str, accounts: Mapping[str, str]) -> str | None:
    name, address = text_at(commit, f"{role}_name") or "", text_at(commit, f"{role}_email") or ""
    if private := _PRIVATE_ADDRESS.fullmatch(address):
        return private[1]
    if address.startswith("noreply@"):  # GitLab itself, which commits what it signs
        return None
    account = accounts.get(name.casefold()) or accounts.get(address.partition("@")[0].casefold())
    return account or address or name or None


def _is_merge(commit: Json) -> bool:
    """Older versions list a merge request's commits without their parents."""
    parents = list_at(commit, "parent_ids")
    return len(parents) > 1 if parents else bool(_MERGE_TITLE.match(text_at(commit, "title") or ""))
