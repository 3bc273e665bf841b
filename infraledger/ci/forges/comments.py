"""Keeps one comment and one commit status on a pull request. The client and the server both use it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import ClassVar

from infraledger.ci.forges.api import ForgeApi, ForgeDeniedError, ForgeError, ForgeNotFoundError, ForgeRefusedError
from infraledger.ci.forges.forge import PullRequestInfo, url_segment
from infraledger.ci.forges.github import parse_pull_request_info
from infraledger.ci.forges.gitlab import parse_merge_request
from infraledger.ci.json_fields import number_at, text_at, value_at
from infraledger.records.json_documents import Json, JsonObject
from infraledger.records.pull_request_comments import COMMENT_MARKER, CheckState, CommentResponse

STATUS_NAME = "infraledger"
_MAX_ROUNDS = 4


@dataclass(frozen=True)
class _ForgeComment:
    id: int
    author: str
    body: str


class PullRequestWriter(ABC):
    """Writes to one pull request. Call `refresh` first."""

    comment_permission: ClassVar[str]
    info: PullRequestInfo
    is_fork = False
    queue_commit: str | None = None  # GitHub's merge queue requires the status on its own commit

    def __init__(self, api: ForgeApi, number: int) -> None:
        self.api, self.number = api, number
        self._login: str | None = None

    @abstractmethod
    def refresh(self) -> None:
        """Reads the pull request, whose head may have moved."""

    @abstractmethod
    def set_status(self, status: CommentResponse) -> bool:
        """False if the forge already shows it."""

    @abstractmethod
    def _own_login(self) -> str | None: ...

    @abstractmethod
    def _list_comments(self) -> list[Json]: ...

    @abstractmethod
    def _create_comment(self, body: str) -> Json: ...

    @abstractmethod
    def _edit_comment(self, comment: int, body: str) -> None: ...

    @abstractmethod
    def _delete_comment(self, comment: int) -> None: ...

    @property
    def head(self) -> str:
        if not self.info.pull_request.head_commit:
            raise ForgeError("it named no head commit for the pull request")
        return self.info.pull_request.head_commit.lower()

    def set_comment(self, body: str, *, creates: bool) -> bool:
        """False if nothing had to change. Jobs that race may each create a comment, and all agree on the oldest."""
        own, is_new = self._own_comments(), False
        if not own and creates:
            self._login, is_new = _author(self._create_comment(body)), True
            own = self._own_comments()
        for duplicate in own[1:]:
            with suppress(ForgeNotFoundError):  # another job has deleted it
                self._delete_comment(duplicate.id)
        if own and own[0].body != body:
            self._edit_comment(own[0].id, body)
            return True
        return is_new

    def _own_comments(self) -> list[_ForgeComment]:
        """Oldest first. Anybody can write the marker, and a token may be able to edit what they wrote."""
        marked = [
            _ForgeComment(identity, _author(comment), body)
            for comment in self._list_comments()
            if (identity := number_at(comment, "id")) and (body := text_at(comment, "body") or "")
            if body.startswith(COMMENT_MARKER)
        ]
        if marked and not self._login:
            self._login = self._own_login()
        return sorted((comment for comment in marked if comment.author == self._login), key=lambda comment: comment.id)


def publish(
    writer: PullRequestWriter, ask: Callable[[], CommentResponse], response: CommentResponse
) -> CommentResponse:
    """Writes the response, and then whatever `ask` returns for the head commit until that stays the same.

    Neither forge has a conditional write, so a slow job could overwrite a newer result with an older one. Each writer
    therefore asks again after it writes, and whichever writes last leaves the current result.
    """
    for _ in range(_MAX_ROUNDS):
        if not _write(writer, response):
            return response
        written = writer.head, response
        writer.api.renew_budget()
        writer.refresh()
        response = ask()
        if (writer.head, response) == written:
            return response
    if response.state is CheckState.SUCCESS:  # this write is not checked afterwards
        response = replace(response, state=CheckState.PENDING, description="Results are still arriving")
    _write(writer, response)
    return response


def _write(writer: PullRequestWriter, response: CommentResponse) -> bool:
    """The status comes first, since it guards the merge."""
    writer.api.renew_budget()
    has_new_status = writer.info.is_open and writer.set_status(response)
    return writer.set_comment(response.body, creates=not response.is_empty) or has_new_status


def _author(comment: Json) -> str:
    return text_at(comment, "user", "login") or text_at(comment, "author", "username") or ""


class GitHubWriter(PullRequestWriter):
    comment_permission = "pull-requests: write"
    _STATUSES = "statuses: write"

    def refresh(self) -> None:
        described = self.api.get(f"pulls/{self.number}", self.comment_permission)
        self.info = parse_pull_request_info(described)
        self.is_fork = value_at(described, "head", "repo", "id") != value_at(described, "base", "repo", "id")

    def set_status(self, status: CommentResponse) -> bool:
        """GitHub takes 1,000 statuses of one name on a commit, so a repeat is not sent."""
        commit = url_segment(self.queue_commit or self.head)
        fields: JsonObject = {
            "context": STATUS_NAME,
            "state": str(status.state),
            "description": status.description,
            "target_url": status.url,
        }
        with suppress(ForgeNotFoundError):
            for shown in self.api.pages(f"commits/{commit}/status", self._STATUSES, "statuses"):
                if all(value_at(shown, name) == value for name, value in fields.items()):
                    return False
        self.api.send("POST", f"statuses/{commit}", self._STATUSES, fields)
        return True

    def _own_login(self) -> str | None:
        """An app's token, which a workflow's is, may not read /user."""
        root = self.api.address.rpartition("/repos/")[0]
        with suppress(ForgeDeniedError):
            return text_at(self.api.at(root).get("user", ""), "login")
        with suppress(ForgeDeniedError):
            viewer = self.api.at(root.removesuffix("/v3")).send("POST", "graphql", "", {"query": "{viewer{login}}"})
            if login := text_at(viewer, "data", "viewer", "login"):
                return f"{login.removesuffix('[bot]')}[bot]"
        return "github-actions[bot]"

    def _list_comments(self) -> list[Json]:
        return self.api.pages(f"issues/{self.number}/comments", self.comment_permission)

    def _create_comment(self, body: str) -> Json:
        return self.api.send("POST", f"issues/{self.number}/comments", self.comment_permission, {"body": body})

    def _edit_comment(self, comment: int, body: str) -> None:
        self.api.send("PATCH", f"issues/comments/{comment}", self.comment_permission, {"body": body})

    def _delete_comment(self, comment: int) -> None:
        self.api.send("DELETE", f"issues/comments/{comment}", self.comment_permission)


class GitLabWriter(PullRequestWriter):
    comment_permission = "the `api` scope and the Developer role"
    _STATES: ClassVar = {CheckState.PENDING: "pending", CheckState.SUCCESS: "success", CheckState.FAILURE: "failed"}
    _MAX_URL_LENGTH = 255
    _described: Json = None

    def refresh(self) -> None:
        self._described = self.api.get(f"merge_requests/{self.number}", self.comment_permission)
        self.info = parse_merge_request(self._described)
        self.is_fork = value_at(self._described, "source_project_id") != value_at(self._described, "target_project_id")

    def set_status(self, status: CommentResponse) -> bool:
        project, commit, placement = self._status_placement()
        api = self.api.at(f"{self._root}/projects/{project}") if project else self.api
        # GitLab refuses to change a pending status's description.
        is_pending = status.state is CheckState.PENDING
        description = "Waiting for plans or approvals" if is_pending else status.description
        state, needs = self._STATES[status.state], self.comment_permission
        with suppress(ForgeNotFoundError):
            listed = api.pages(f"repository/commits/{commit}/statuses", needs, name=STATUS_NAME, **placement)
            last = max(listed, key=lambda shown: number_at(shown, "id") or 0, default=None)
            if (text_at(last, "status"), text_at(last, "description")) == (state, description):
                return False
        fields: JsonObject = {"name": STATUS_NAME, "state": state, "description": description, **placement}
        if status.url and len(status.url) <= self._MAX_URL_LENGTH:
            fields["target_url"] = status.url
        try:
            api.send("POST", f"statuses/{commit}", needs, fields)
        except ForgeRefusedError as error:
            if not (is_pending and error.mentions(b"Cannot transition status")):  # another job has just set it
                raise
        return True

    def _status_placement(self) -> tuple[int | None, str, dict[str, str | int]]:
        """The project, the commit, and the pipeline or branch.

        A status is a job of a pipeline, and only the head pipeline guards the merge. That of merged results runs on a
        trial merge: a status on the head commit would start another pipeline, which would then stand in for it.
        """
        pipeline = value_at(self._described, "head_pipeline")
        identity, commit = number_at(pipeline, "id"), text_at(pipeline, "sha")
        is_trial_merge = (text_at(pipeline, "ref") or "").endswith((f"/{self.number}/merge", f"/{self.number}/train"))
        if identity and commit and (is_trial_merge or commit == self.head):
            project = number_at(pipeline, "project_id") if self.is_fork else None
            return project, url_segment(commit), {"pipeline_id": identity}
        project = number_at(self._described, "source_project_id") if self.is_fork else None
        # With no `ref`, GitLab uses the commit's newest pipeline, which may not be the head pipeline yet.
        has_pipelines = identity and text_at(pipeline, "source") != "external"
        branch = None if has_pipelines else self.info.branch
        return project, url_segment(self.head), {"ref": branch} if branch else {}

    @property
    def _root(self) -> str:
        return self.api.address.rpartition("/projects/")[0]

    def _own_login(self) -> str | None:
        return text_at(self.api.at(self._root).get("user", self.comment_permission), "username")

    def _list_comments(self) -> list[Json]:
        return self.api.pages(f"merge_requests/{self.number}/notes", self.comment_permission, sort="asc")

    def _create_comment(self, body: str) -> Json:
        return self.api.send("POST", f"merge_requests/{self.number}/notes", self.comment_permission, {"body": body})

    def _edit_comment(self, comment: int, body: str) -> None:
        self.api.send("PUT", f"merge_requests/{self.number}/notes/{comment}", self.comment_permission, {"body": body})

    def _delete_comment(self, comment: int) -> None:
        self.api.send("DELETE", f"merge_requests/{self.number}/notes/{comment}", self.comment_permission)


WRITERS: dict[str, type[PullRequestWriter]] = {"github": GitHubWriter, "gitlab": GitLabWriter}
