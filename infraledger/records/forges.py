"""Records of what a forge reported, by webhook or API look-up. Each is a snapshot, and the engine merges them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime

from infraledger.records.descriptions import DESCRIPTION
from infraledger.records.field_types import BOOLEAN, COMMIT, ENVIRONMENT, REPOSITORY, TEXT, TIME, WHOLE_NUMBER, one_of
from infraledger.records.fields import ListOf, Record, optional, required, unknown_fields
from infraledger.records.json_documents import Json
from infraledger.records.run_review import DECISION, Access, Decision


@dataclass(frozen=True)
class ForgeAccount(Record):
    """Somebody on a forge."""

    name: str | None = optional(TEXT, "Their login at the time or, with no account, their address.")
    id: str | None = optional(TEXT, "Such as github:1234. No rename changes it, and nobody inherits it.")
    bot: bool = optional(BOOLEAN, default=False)
    unknown: Mapping[str, Json] = unknown_fields()

    @property
    def key(self) -> str:
        return self.id or self.name or ""

    @property
    def label(self) -> str:
        return self.name or self.key


@dataclass(frozen=True)
class ForgeDecision(Record):
    """A review, or a decision on a deployment."""

    by: ForgeAccount = required(ForgeAccount)
    decision: Decision = required(DECISION)
    at: datetime | None = optional(TIME, "Absent means when the ledger first heard of it.")
    estimated: bool = optional(BOOLEAN, "The forge gave no time, and `at` is the nearest that it has.", default=False)
    commit: str | None = optional(COMMIT)
    review: int | None = optional(WHOLE_NUMBER, "The review's id, which grows with time. A dismissal has its review's.")
    access: Access | None = optional(one_of(Access), "What the reviewer may do to the repository.")
    unknown: Mapping[str, Json] = unknown_fields()


@dataclass(frozen=True)
class PullRequestCommit(Record):
    """A commit that holds a pull request's work: its head, a trial merge, or what its merge left."""

    commit: str = required(COMMIT)
    head_commit: str = required(COMMIT, "The pull request's head in that commit.")
    landed: bool = optional(BOOLEAN, "Merging the pull request made it.", default=False)
    unknown: Mapping[str, Json] = unknown_fields()


@dataclass(frozen=True)
class ForgePullRequest(Record):
    """A pull request as the forge showed it once."""

    repository: str = required(REPOSITORY)
    number: int = required(WHOLE_NUMBER)
    head_commit: str = required(COMMIT)
    author: ForgeAccount | None = optional(ForgeAccount)
    updated_at: datetime | None = optional(TIME, "When it last changed, as a webhook says.")
    merged_at: datetime | None = optional(TIME)
    closed: bool = optional(BOOLEAN, "It was closed without being merged.", default=False)
    looked_up_at: datetime | None = optional(TIME, "Then `committers` is whole, and `decisions` has everybody's last.")
    look_up_follows: bool = optional(BOOLEAN, "Its sender has a token, and will ask for the committers.", default=False)
    committers: tuple[ForgeAccount, ...] = optional(ListOf(ForgeAccount), default=())
    committers_unknown: bool = optional(BOOLEAN, "It has more commits than the forge lists.", default=False)
    carriers: tuple[PullRequestCommit, ...] = optional(ListOf(PullRequestCommit), default=())
    decisions: tuple[ForgeDecision, ...] = optional(ListOf(ForgeDecision), default=())
    title: str | None = optional(TEXT)
    description: str | None = optional(DESCRIPTION)
    branch: str | None = optional(TEXT, "The one that it comes from.")
    unknown: Mapping[str, Json] = unknown_fields()


@dataclass(frozen=True)
class ForgeDeployment(Record):
    """Decisions on a pipeline run's deployment to one environment."""

    repository: str = required(REPOSITORY)
    pipeline_run_id: str = required(TEXT)
    environment: str = required(ENVIRONMENT)
    commit: str | None = optional(COMMIT, "The one that the pipeline ran for.")
    started_by: tuple[ForgeAccount, ...] = optional(ListOf(ForgeAccount), default=())
    decisions: tuple[ForgeDecision, ...] = optional(ListOf(ForgeDecision), default=())
    unknown: Mapping[str, Json] = unknown_fields()
