"""Controls, verdicts and findings."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from infraledger.records.field_types import BOOLEAN, TEXT, StrEnum, one_of
from infraledger.records.fields import Record, optional, required, unknown_fields
from infraledger.records.json_documents import Json


class Control(StrEnum):
    UNAPPROVED = "unapproved"
    REJECTED = "rejected"
    PLAN_UNREVIEWED = "plan-unreviewed"
    PLAN_MISMATCH = "plan-mismatch"
    FULL_REVIEW_MISSING = "full-review-missing"
    POLICY_FAILED = "policy-failed"
    POLICY_MISSING = "policy-missing"
    PROMOTION_SKIPPED = "promotion-skipped"
    FREEZE = "freeze"
    GATE_BYPASSED = "gate-bypassed"
    BREAK_GLASS_UNAUTHORIZED = "break-glass-unauthorized"
    WRONG_TARGET = "wrong-target"
    PLAN_UNSAVED = "plan-unsaved"
    STATE_GAP = "state-gap"
    OUTSIDE_CHANGE = "outside-change"
    OVERLAPPING_APPLIES = "overlapping-applies"
    PARTIAL_APPLY = "partial-apply"
    UNFINISHED = "unfinished"
    DRIFT = "drift"
    DRIFT_UNCHECKED = "drift-unchecked"
    BREAK_GLASS_UNREVIEWED = "break-glass-unreviewed"
    PROOF_CONTRADICTED = "proof-contradicted"


class Verdict(StrEnum):
    COMPLIANT = "compliant"
    EXCEPTED = "excepted"
    VIOLATION = "violation"
    UNJUDGED = "unjudged"


@dataclass(frozen=True)
class Finding(Record):
    """One thing that a person should look at."""

    control: Control = required(one_of(Control))
    message: str = required(TEXT, "What happened, and what would put it right.")
    excepted: bool = optional(BOOLEAN, "A waiver or an authorized break-glass covers it.", default=False)
    # Distinguishes findings of one control on one run or target. Ids come from this rather than from the message,
    # so that rewording a message reopens nothing that was resolved.
    about: str = field(default="", compare=False)
    # The part of the message that tells an engineer what to do.
    advice: str = field(default="", compare=False)
    unknown: Mapping[str, Json] = unknown_fields()

    @classmethod
    def advised(cls, control: Control, fact: str, advice: str, *, excepted: bool = False, about: str = "") -> Finding:
        return cls(control, f"{fact} {advice}" if advice else fact, excepted, about, advice)

    @property
    def fact(self) -> str:
        """The message without its advice, as audit reports give it."""
        before, _, after = self.message.rpartition(f" {self.advice}") if self.advice else (self.message, "", "")
        return before + after
