"""Entries: the registry of their kinds, and reading a stored body, or the replacement that a redaction left for it."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Generic, TypeVar, cast

from infraledger.protocol import VerificationError
from infraledger.protocol.envelopes import Envelope
from infraledger.records import globs
from infraledger.records.administration import (
    AlertRuleChange,
    ChannelChange,
    ClockConfirmation,
    ControlsUpgrade,
    KeyChange,
    Opening,
    Proven,
    SenderChange,
    SignInChange,
    TokenChange,
    TrustChange,
    UncheckedRestore,
    UserChange,
)
from infraledger.records.audit_log_events import OutsideCall
from infraledger.records.decisions import (
    BreakGlassRequest,
    BreakGlassStep,
    GateDecision,
    PostedApproval,
    Resolution,
    Revocation,
    StackChange,
    StateAssignment,
    StateClaim,
    WaiverGrant,
)
from infraledger.records.errors import quoted
from infraledger.records.expected_targets import ExpectedTargets
from infraledger.records.exports import Export
from infraledger.records.field_types import BOOLEAN, TEXT, TIME, StrEnum
from infraledger.records.fields import ListOf, Record, optional, required, unknown_fields
from infraledger.records.forges import ForgeDeployment, ForgePullRequest
from infraledger.records.incidents import IncidentChange
from infraledger.records.json_documents import Json, canonical_json
from infraledger.records.monitoring_alerts import MonitoringAlert
from infraledger.records.notes import Note
from infraledger.records.parser import dump, load
from infraledger.records.redactions import Redaction
from infraledger.records.rules import Rules
from infraledger.records.runs import Attachment, Run
from infraledger.records.values import RecordedValues, ValuesDeletion

R = TypeVar("R", bound=Record)
R_co = TypeVar("R_co", bound=Record, covariant=True)

# The registry of entry kinds: an envelope's `kind`, and the record in its body. Stored names must never change.
KINDS: Mapping[str, type[Record]] = {
    "opening": Opening,
    "key": KeyChange,
    "clock": ClockConfirmation,
    "restore": UncheckedRestore,
    "upgrade": ControlsUpgrade,
    "run": Run,
    "attachment": Attachment,
    "values": RecordedValues,
    "values-deletion": ValuesDeletion,
    "user": UserChange,
    "token": TokenChange,
    "rules": Rules,
    "approval": PostedApproval,
    "forge-pull-request": ForgePullRequest,
    "forge-deployment": ForgeDeployment,
    "gate": GateDecision,
    "waiver": WaiverGrant,
    "revocation": Revocation,
    "break-glass": BreakGlassRequest,
    "break-glass-step": BreakGlassStep,
    "incident": IncidentChange,
    "note": Note,
    "resolution": Resolution,
    "stack": StackChange,
    "state-claim": StateClaim,
    "state-assignment": StateAssignment,
    "expected-targets": ExpectedTargets,
    "sender": SenderChange,
    "trust": TrustChange,
    "sign-in": SignInChange,
    "redaction": Redaction,
    "outside-call": OutsideCall,
    "export": Export,
    "symptom": MonitoringAlert,
    "channel": ChannelChange,
    "alert-rule": AlertRuleChange,
}
KIND_OF = {record: kind for kind, record in KINDS.items()}


class EntrySource(StrEnum):
    """How the ledger knows a fact."""

    CLAIMED = "claimed"
    FORGE = "forge"
    PERSON = "person"
    IMPORTED = "imported"
    SERVER = "server"


@dataclass(frozen=True)
class SenderScope(Record):
    """The targets that a sender may send records for."""

    environments: str = required(TEXT, "Globs, with commas between them.")
    stacks: str = required(TEXT, "Globs, with commas between them.")
    unknown: Mapping[str, Json] = unknown_fields()

    def includes(self, stack: str, environment: str) -> bool:
        has_stack = globs.matches_list(self.stacks.lower(), stack.lower())
        return has_stack and globs.matches_list(self.environments, environment)


@dataclass(frozen=True)
class SenderContext(Record):
    """Who sent an entry. Names are copied as text, so that a later rename does not change history."""

    name: str = required(TEXT, "The person's name, or the pipeline token's.")
    role: str | None = optional(TEXT, "A person's role at the time.")
    token: str | None = optional(TEXT, "The name of the token used.")
    environments: str = optional(TEXT, "The sender's scope, a glob.", default="*")
    stacks: str = optional(TEXT, "The sender's scope, a glob.", default="*")
    also: tuple[SenderScope, ...] = optional(
        ListOf(SenderScope), "Further scopes, from further trust rules.", default=()
    )
    proven: Proven | None = optional(Proven, "What the sender's OIDC token proved.")
    relayed: bool | None = optional(BOOLEAN, "A person sent it from a spool that is not known to be their own.")
    sent_at: datetime | None = optional(TIME, "The sender's clock when it sent a run's record.")
    unknown: Mapping[str, Json] = unknown_fields()

    @property
    def acting_person(self) -> str | None:
        """The person who sent it with their own token, unless they only passed it on."""
        return self.name if self.role and not self.relayed else None

    @property
    def scopes(self) -> tuple[SenderScope, ...]:
        return (SenderScope(self.environments, self.stacks), *self.also)

    def in_scope(self, stack: str, environment: str) -> bool:
        return any(scope.includes(stack, environment) for scope in self.scopes)


@dataclass(frozen=True)
class Entry(Generic[R_co]):
    envelope: Envelope
    record: R_co
    context: SenderContext
    redacted_by: int | None = None  # the index of the redaction that replaced its body
    # Some ids are hashes of content. When a redaction changes one, the entries about it get the new id.
    new_subject: str | None = None
    body_size: int = field(default=0, compare=False)  # in bytes

    @property
    def index(self) -> int:
        return self.envelope.index

    @property
    def subject(self) -> str:
        return self.new_subject or self.envelope.subject or ""

    @property
    def received_at(self) -> datetime:
        return self.envelope.received_at

    @property
    def is_imported(self) -> bool:
        return self.envelope.source == EntrySource.IMPORTED


def serialize_body(record: Record, context: SenderContext, new_subject: str | None = None) -> bytes:
    subject = {"subject": new_subject} if new_subject else {}
    return canonical_json({"record": dump(record), "context": dump(context), **subject}).encode("ascii")


def read_entry(envelope: Envelope, salt: bytes, body: bytes) -> Entry[Record]:
    envelope.verify_body(salt, body)
    return _parse_body(envelope, body, None)


def read_replacement(envelope: Envelope, redaction: int, body: bytes) -> Entry[Record]:
    """The envelope's hash does not cover this body; the hash of the redaction at that index does."""
    return _parse_body(envelope, body, redaction)


def _parse_body(envelope: Envelope, body: bytes, redacted_by: int | None) -> Entry[Record]:
    if envelope.kind not in KINDS:
        raise VerificationError(f"The kind {quoted(envelope.kind)} is unknown to this version of infraledger.")
    try:
        parts = json.loads(body)
        record, context = load(KINDS[envelope.kind], parts["record"]), load(SenderContext, parts["context"])
        new_subject = None if redacted_by is None else parts.get("subject")
        return Entry(envelope, record, context, redacted_by, new_subject, len(body))
    except (ValueError, KeyError, TypeError) as error:
        raise VerificationError(f"The body does not read: {error}") from None


def of_kind(kind: type[R], entries: Iterable[Entry[Record]]) -> list[Entry[R]]:
    return cast("list[Entry[R]]", [entry for entry in entries if isinstance(entry.record, kind)])


class Replacements:
    """The newest redaction that names an entry gives its body. That holds for an entry that is itself a redaction."""

    def __init__(self, redactions: Iterable[tuple[Envelope, Entry[Record] | None]] = ()) -> None:
        """Takes every redaction's envelope, each with its entry, or with None where its own body was dropped."""
        self._bodies: dict[int, tuple[int, str | None]] = {}
        for envelope, entry in sorted(redactions, key=lambda pair: -pair[0].index):
            self._add(self.entry(envelope) if entry is None or envelope.index in self else entry)

    def __contains__(self, index: int) -> bool:
        return index in self._bodies

    def body(self, index: int) -> tuple[int, bytes]:
        """The index of the redaction that replaced the entry's body, and the replacement."""
        if index not in self._bodies:
            raise VerificationError("Its body is gone, and no redaction names it.")
        redaction, body = self._bodies[index]
        if body is None:
            raise VerificationError(f"The redaction in entry {redaction} names it, but has no replacement for it.")
        return redaction, body.encode("ascii", errors="replace")

    def entry(self, envelope: Envelope) -> Entry[Record]:
        return read_replacement(envelope, *self.body(envelope.index))

    def _add(self, entry: Entry[Record]) -> None:
        if not isinstance(entry.record, Redaction):
            raise VerificationError(f"Entry {entry.index} is not a redaction.")
        for replacement in entry.record.replacements:
            if not 0 < replacement.index < entry.index:
                raise VerificationError(
                    f"The redaction in entry {entry.index} names entry {replacement.index}, which it cannot."
                )
            self._bodies.setdefault(replacement.index, (entry.index, replacement.body))
