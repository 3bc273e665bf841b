"""The targets that should report, as a pipeline found them in a repository."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime

from infraledger.records.field_types import COMMIT, ENVIRONMENT, NAME, REPOSITORY, TEXT, TIME, WHOLE_NUMBER
from infraledger.records.fields import ListOf, Record, optional, required, unknown_fields
from infraledger.records.json_documents import Json

MAX_EXPECTED_TARGETS = 10_000


@dataclass(frozen=True)
class ExpectedTarget(Record):
    """A stack in an environment, named as its runs will name it."""

    stack: str = required(NAME)
    environment: str = required(ENVIRONMENT)
    directory: str | None = optional(TEXT, "From the top of the repository.")
    unknown: Mapping[str, Json] = unknown_fields()


@dataclass(frozen=True)
class ExpectedTargets(Record):
    """With `commit`, the targets whose sources it changes. Without, all those on the repository's default branch."""

    repository: str = required(REPOSITORY, "Any clone URL; kept as host/path.")
    targets: tuple[ExpectedTarget, ...] = optional(ListOf(ExpectedTarget, MAX_EXPECTED_TARGETS), default=())
    commit: str | None = optional(COMMIT, "A pull request's head, or a commit on the default branch.")
    pull_request: int | None = optional(WHOLE_NUMBER, "The open pull request whose head is `commit`.")
    group: str | None = optional(TEXT, "Without `commit`: it replaces only the earlier list of the same group.")
    committed_at: datetime | None = optional(TIME, "Without `commit`: of the code searched. The latest list stands.")
    removed: tuple[ExpectedTarget, ...] = optional(
        ListOf(ExpectedTarget, MAX_EXPECTED_TARGETS), "With `pull_request`: those whose code it deletes.", default=()
    )
    unknown: Mapping[str, Json] = unknown_fields()

    def validation_errors(self) -> Iterator[tuple[str, str]]:
        if self.pull_request is not None and not self.commit:
            yield "commit", "Give the pull request's head commit."
