"""The commits behind a run, the files that decide its plan, and the look-ups that a pipeline makes to list them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta

from infraledger.records.descriptions import DESCRIPTION
from infraledger.records.field_types import (
    BOOLEAN,
    COMMIT,
    DURATION,
    ENVIRONMENT,
    HASH,
    NAME,
    REPOSITORY,
    TEXT,
    TIME,
    URL,
    WHOLE_NUMBER,
)
from infraledger.records.fields import ListOf, Record, optional, required, unknown_fields
from infraledger.records.json_documents import Json

LOCK_FILE = ".terraform.lock.hcl"

_MARKDOWN = (".md", ".markdown")
_VARIABLE_FILES = (".tfvars", ".tfvars.json")


@dataclass(frozen=True)
class PullRequest(Record):
    """A pull or merge request."""

    number: int = required(WHOLE_NUMBER)
    title: str | None = optional(TEXT)
    author: str | None = optional(TEXT)
    committers: tuple[str, ...] = optional(ListOf(TEXT), default=())
    head_commit: str | None = optional(COMMIT)
    url: str | None = optional(URL)
    merged_at: datetime | None = optional(TIME, "Absent while it is open or queued.")
    committers_unknown: bool | None = optional(BOOLEAN, "`committers` may leave somebody out.")
    description: str | None = optional(DESCRIPTION, "Kept without code blocks and comments, up to 3,000 characters.")
    branch: str | None = optional(TEXT, "The one that it comes from.")
    unknown: Mapping[str, Json] = unknown_fields()


@dataclass(frozen=True)
class Sources(Record):
    """The tracked files that decide a target's plan. Paths are from the top of the repository, which is `.`."""

    paths: tuple[str, ...] = optional(ListOf(TEXT), "Files and folders.", default=())
    excluded: tuple[str, ...] = optional(
        ListOf(TEXT), "Nested root modules and other targets' variable files, inside those folders.", default=()
    )
    hash: str | None = optional(HASH, "Of their names and contents in the run's commit.")
    edited: tuple[str, ...] = optional(ListOf(TEXT), "Those that differ from the commit.", default=())
    untracked: tuple[str, ...] = optional(ListOf(TEXT), "Files among them that git does not track.", default=())
    unknown: Mapping[str, Json] = unknown_fields()

    def includes(self, path: str) -> bool:
        """The longest matching entry decides. A Markdown file is a source only if it is listed by name."""
        if path in self.paths:
            return True
        if path.lower().endswith(_MARKDOWN):
            return False
        return _longest_match(self.paths, path) > _longest_match(self.excluded, path)

    @property
    def uncommitted_code(self) -> list[str]:
        """Edited and untracked files, other than the variable files and the lock file that pipelines write."""
        return [path for path in (*self.edited, *self.untracked) if not path.endswith((*_VARIABLE_FILES, LOCK_FILE))]


def _longest_match(entries: tuple[str, ...], path: str) -> int:
    """The length of the longest entry that is the path or one of its folders, or -1."""
    held_by = (entry for entry in entries if entry in (".", path) or path.startswith(entry + "/"))
    return max((0 if entry == "." else len(entry) for entry in held_by), default=-1)


@dataclass(frozen=True)
class Commit(Record):
    """One commit. What it changed is measured against its first parent."""

    id: str = required(COMMIT)
    parents: tuple[str, ...] = optional(
        ListOf(COMMIT), "In git's order. One may skip ancestors that did not touch the sources.", default=()
    )
    touches: bool | None = optional(BOOLEAN, "It changed the sources. Absent counts as true.")
    at: datetime | None = optional(TIME, "When it was committed.")
    author: str | None = optional(TEXT, "An account or, without one, an address.")
    committer: str | None = optional(TEXT, "Absent when it is the forge itself.")
    subject: str | None = optional(TEXT)
    pull_requests: tuple[int, ...] = optional(
        ListOf(WHOLE_NUMBER),
        "The merged ones that held or made it, and the open or queued ones that are run.",
        default=(),
    )
    paths: tuple[str, ...] | None = optional(ListOf(TEXT), "Every file that it changed. Absent when there are many.")
    sources_hash: str | None = optional(HASH, "What `sources.hash` is at this commit.")
    patch: str | None = optional(HASH, "Of its change to the sources.")
    reverse_patch: str | None = optional(HASH, "The `patch` that its exact revert has.")
    edits_in_merge: bool | None = optional(BOOLEAN, "A merge that changed the sources beyond joining its parents.")
    description: str | None = optional(DESCRIPTION, "The rest of its message, if it is in no pull request.")
    reverts: tuple[str, ...] = optional(
        ListOf(COMMIT), "The commits that it, or a commit that it merges, reverts, and the merges of those.", default=()
    )
    unknown: Mapping[str, Json] = unknown_fields()


@dataclass(frozen=True)
class History(Record):
    """The run's commit and its ancestors, back to what the target already has."""

    sources: Sources | None = optional(Sources)
    commits: tuple[Commit, ...] = optional(ListOf(Commit, named_by="id"), "The run's commit first.", default=())
    pull_requests: tuple[PullRequest, ...] = optional(
        ListOf(PullRequest, named_by="number"), "Those that the commits name.", default=()
    )
    base: str | None = optional(COMMIT, "The commit that the ledger said to list back to.")
    shared_with_base: tuple[str, ...] = optional(
        ListOf(COMMIT), "Where the list ends: commits that are `base` or its ancestors.", default=()
    )
    unknown: Mapping[str, Json] = unknown_fields()


@dataclass(frozen=True)
class HistoryRequest(Record):
    """The run that is about to list its commits."""

    stack: str = required(NAME)
    environment: str = required(ENVIRONMENT)
    commit: str | None = optional(COMMIT, "The one that is checked out.")
    key: str | None = optional(NAME, "The run's key, if it may have been recorded before.")
    plan_hash: str | None = optional(HASH, "The saved plan that it applies.")
    unknown: Mapping[str, Json] = unknown_fields()


@dataclass(frozen=True)
class RecordedCode(Record):
    """What an earlier record said of its code."""

    commit: str = required(COMMIT)
    history: History = required(History)
    repository: str | None = optional(REPOSITORY)
    pull_requests: tuple[PullRequest, ...] = optional(ListOf(PullRequest), default=())
    intent: str | None = optional(TEXT)
    unknown: Mapping[str, Json] = unknown_fields()


@dataclass(frozen=True)
class HistoryResponse(Record):
    """How far back a run must list its commits."""

    approval_life: timedelta = required(DURATION, "With no base, list until a commit that is older.")
    base: str | None = optional(COMMIT, "The commit that the target has.")
    base_parents: tuple[str, ...] = optional(ListOf(COMMIT), "For a base that cannot be fetched.", default=())
    base_sources_hash: str | None = optional(HASH, "Likewise: a commit with these sources ends the list.")
    planned: tuple[int, ...] = optional(
        ListOf(WHOLE_NUMBER), "Pull requests outside the sources whose plan on this target showed a change.", default=()
    )
    plan_run: RecordedCode | None = optional(RecordedCode, "Of the run that made the saved plan.")
    ending: RecordedCode | None = optional(RecordedCode, "Of the ending that is recorded under this key.")
    unknown: Mapping[str, Json] = unknown_fields()


@dataclass(frozen=True)
class LookUpRequest(Record):
    """Asks for the result of a look-up in the forge that another job has made, or stores one."""

    stack: str = required(NAME)
    environment: str = required(ENVIRONMENT)
    name: str = required(HASH, "Of the pipeline run and what was asked.")
    result: str | None = optional(TEXT, "To store. The ledger does not read it.")
    seconds: int = optional(WHOLE_NUMBER, "How long the result holds, up to an hour. 0 gives up the turn.", default=0)
    is_storing: bool = optional(BOOLEAN, default=False)
    unknown: Mapping[str, Json] = unknown_fields()


@dataclass(frozen=True)
class LookUpResponse(Record):
    """With no result and none pending, it is the caller's turn to ask the forge."""

    result: str | None = optional(TEXT)
    is_pending: bool = optional(BOOLEAN, "Another job is asking the forge. Ask again shortly.", default=False)
    unknown: Mapping[str, Json] = unknown_fields()
