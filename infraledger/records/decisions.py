"""Records of what people and the gate decide: approvals, waivers, break-glass, resolutions and state ownership."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta

from infraledger.records.field_types import (
    BOOLEAN,
    COMMIT,
    DURATION,
    ENVIRONMENT,
    HASH,
    LOWER_CASE,
    NAME,
    REPOSITORY,
    TEXT,
    TIME,
    WHOLE_NUMBER,
    StrEnum,
    one_of,
)
from infraledger.records.fields import ListOf, Record, optional, required, unknown_fields
from infraledger.records.json_documents import Json
from infraledger.records.run_review import DECISION, Access, Decision
from infraledger.records.runs import Run
from infraledger.records.verdicts import Finding, Verdict


class BreakGlassEvent(StrEnum):
    AUTHORIZED = "authorized"
    CLOSED = "closed"
    REVIEWED = "reviewed"


@dataclass(frozen=True)
class BreakGlassRequest(Record):
    """A person asks to go round the controls, in one environment and for a time."""

    environment: str = required(ENVIRONMENT)
    reason: str = required(TEXT)
    duration: timedelta = required(DURATION, "Such as `1h`. It runs from the authorization.")
    stack: str | None = optional(NAME, "A glob. Absent means every stack.")
    unknown: Mapping[str, Json] = unknown_fields()


@dataclass(frozen=True)
class Comment(Record):
    """What a person says with a step."""

    comment: str | None = optional(TEXT)
    unknown: Mapping[str, Json] = unknown_fields()


@dataclass(frozen=True)
class BreakGlassStep(Record):
    """A step of the break-glass that is the entry's subject: a request, or a run that declared one."""

    step: BreakGlassEvent = required(one_of(BreakGlassEvent))
    comment: str | None = optional(TEXT)
    until: datetime | None = optional(TIME, "When an authorized request runs out.")
    incident: str | None = optional(TEXT, "The id of the incident that an authorization opened.")
    unknown: Mapping[str, Json] = unknown_fields()


# The field that says what an approval is of, and the fields that must come with it.
_APPROVAL_FORMS = {
    "plan_hash": ("stack", "environment"),
    "pull_request": ("repository", "commit"),
    "pipeline_run_id": ("repository", "environment"),
}


class DriftResolution(StrEnum):
    IMPORTED = "imported"
    REVERTED = "reverted"
    OWNERSHIP_REMOVED = "ownership-removed"
    ACCEPTED = "accepted"


class StackEvent(StrEnum):
    RETIRED = "retired"
    RENAMED = "renamed"
    UNDONE = "undone"  # an earlier retirement or rename was a mistake


@dataclass(frozen=True)
class PostedApproval(Record):
    """A decision on a plan, on a pull request's commit, or at a pipeline's manual step."""

    stack: str | None = optional(NAME)
    environment: str | None = optional(ENVIRONMENT)
    plan_hash: str | None = optional(HASH, "For a plan. Needs `stack` and `environment`.")
    repository: str | None = optional(REPOSITORY)
    pull_request: int | None = optional(WHOLE_NUMBER, "For a code review. Needs `repository` and `commit`.")
    commit: str | None = optional(COMMIT, "The commit that was reviewed.")
    pipeline_run_id: str | None = optional(TEXT, "For a manual step. Needs `repository` and `environment`.")
    decision: Decision = optional(DECISION, default=Decision.APPROVED)
    comment: str | None = optional(TEXT)
    approver: str | None = optional(TEXT, "A pipeline says who. A person is always the approver.")
    at: datetime | None = optional(TIME, "A pipeline says when. For a person it is now.")
    access: Access | None = optional(one_of(Access), "A pipeline says what the reviewer may do to the repository.")
    bot: bool | None = optional(BOOLEAN, "A pipeline says that the account is an app's or an access token's.")
    not_me: tuple[str, ...] = optional(
        ListOf(TEXT), "A person declares that these authors, who match no account, are somebody else.", default=()
    )
    unknown: Mapping[str, Json] = unknown_fields()

    def validation_errors(self) -> Iterator[tuple[str, str]]:
        forms = [name for name in _APPROVAL_FORMS if getattr(self, name) is not None]
        if len(forms) != 1:
            yield "plan_hash", "Say what was approved by one of “plan_hash”, “pull_request” and “pipeline_run_id”."
            return
        for name in _APPROVAL_FORMS[forms[0]]:
            if getattr(self, name) is None:
                yield name, f"“{name}” is required with “{forms[0]}”."


@dataclass(frozen=True)
class WaiverGrant(Record):
    """A person lets a policy fail, for a reason and until a time."""

    policy: str = required(TEXT, "A glob.")
    environment: str = required(ENVIRONMENT, "A glob.")
    reason: str = required(TEXT)
    expires_at: datetime = required(TIME)
    stack: str | None = optional(NAME, "A glob. Absent means every stack.")
    resource: str | None = optional(TEXT, "A glob. Absent means every resource.")
    message: str | None = optional(TEXT, "A glob for the failure's message, where many rules share one name.")
    unknown: Mapping[str, Json] = unknown_fields()


@dataclass(frozen=True)
class Revocation(Record):
    """Ends the waiver that is the entry's subject. Earlier verdicts stay."""

    reason: str = required(TEXT)
    unknown: Mapping[str, Json] = unknown_fields()


@dataclass(frozen=True)
class Resolution(Record):
    """Takes the finding that is the entry's subject off the open list. No verdict changes."""

    reason: str = required(TEXT)
    how: DriftResolution | None = optional(one_of(DriftResolution), "For drift.")
    check: str | None = optional(LOWER_CASE, "For drift: the id of the check that was looked at. Absent: the latest.")
    finding: Finding | None = optional(Finding, "Set by the ledger: the finding as it read then.")
    unknown: Mapping[str, Json] = unknown_fields()


@dataclass(frozen=True)
class StackChange(Record):
    """A stack is no longer expected to be applied or checked under this name, or that is undone."""

    event: StackEvent = required(one_of(StackEvent))
    stack: str = required(NAME)
    reason: str = required(TEXT)
    environment: str | None = optional(ENVIRONMENT, "Absent means every environment.")
    to: str | None = optional(NAME, "The new name.")
    undoes: int | None = optional(WHOLE_NUMBER, "Set by the ledger: the index of the entry that is undone.")
    unknown: Mapping[str, Json] = unknown_fields()

    def validation_errors(self) -> Iterator[tuple[str, str]]:
        if self.event is StackEvent.RENAMED and self.to in (None, self.stack):
            yield "to", "Give the stack's new name."
        if self.event is StackEvent.RETIRED and self.to:
            yield "to", "A retired stack has no new name. Rename it instead."
        if self.event is StackEvent.UNDONE and self.to:
            yield "to", "Undoing gives no new name. Undo the rename, and then rename the stack again."
        if self.event is not StackEvent.UNDONE and self.undoes is not None:
            yield "undoes", "“undoes” has no place in a retirement or a rename."


@dataclass(frozen=True)
class GateDecision(Record):
    """What the gate was asked, and what it answered from what the ledger knew then."""

    run: Run = required(Run)
    allowed: bool = required(BOOLEAN)
    verdict: Verdict = required(one_of(Verdict))
    findings: tuple[Finding, ...] = optional(ListOf(Finding), default=())
    unknown: Mapping[str, Json] = unknown_fields()


@dataclass(frozen=True)
class StateClaim(Record):
    """The ledger's note that no apply of the state, which is the entry's subject, is known before this one."""

    stack: str = required(NAME)
    environment: str = required(ENVIRONMENT)
    run: str = required(LOWER_CASE, "The apply's id.")
    unknown: Mapping[str, Json] = unknown_fields()


@dataclass(frozen=True)
class StateAssignment(Record):
    """From now on, a state belongs to this target."""

    stack: str = required(NAME)
    environment: str = required(ENVIRONMENT)
    reason: str = required(TEXT)
    state: str | None = optional(LOWER_CASE, "Set by the ledger: the state's id.")
    unknown: Mapping[str, Json] = unknown_fields()
