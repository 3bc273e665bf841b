"""The request for a pull request's comment and commit status, and its response. Neither is logged."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from infraledger.records.decisions import PostedApproval
from infraledger.records.field_types import BOOLEAN, COMMIT, REPOSITORY, TEXT, WHOLE_NUMBER, StrEnum, one_of
from infraledger.records.fields import ListOf, Record, optional, required, unknown_fields
from infraledger.records.json_documents import Json

COMMENT_MARKER = "<!-- infraledger comment"  # how every comment begins
MAX_REVIEWS = 1000


class CheckState(StrEnum):
    PENDING = "pending"
    SUCCESS = "success"
    FAILURE = "failure"


@dataclass(frozen=True)
class CommentRequest(Record):
    """A pull request at its head commit."""

    repository: str = required(REPOSITORY, "Any clone URL; kept as host/path.")
    pull_request: int = required(WHOLE_NUMBER)
    commit: str = required(COMMIT, "Its head.")
    reviews: tuple[PostedApproval, ...] = optional(
        ListOf(PostedApproval, MAX_REVIEWS), "Judged as if a pipeline had claimed them, and not recorded.", default=()
    )
    unknown: Mapping[str, Json] = unknown_fields()


@dataclass(frozen=True)
class CommentResponse(Record):
    """What to show on the pull request."""

    state: CheckState = required(one_of(CheckState), "Of all its targets, including those outside the caller's scope.")
    description: str = required(TEXT, "For the commit status. It fits GitHub's 140 characters.")
    body: str = required(TEXT, "The comment, in Markdown.")
    url: str | None = optional(TEXT, "For the commit status.")
    is_empty: bool = optional(BOOLEAN, "No target has reported, and none is expected.", default=False)
    carries: tuple[int, ...] = optional(
        ListOf(WHOLE_NUMBER), "Other pull requests that its plans would ship, whose reviews count too.", default=()
    )
    is_kept_by_server: bool = optional(BOOLEAN, "A forge sender comments in this repository.", default=False)
    unknown: Mapping[str, Json] = unknown_fields()
