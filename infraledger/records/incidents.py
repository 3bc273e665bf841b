"""The changes to an incident."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime

from infraledger.records.field_types import ENVIRONMENT, LOWER_CASE, NAME, TEXT, TIME, StrEnum, one_of
from infraledger.records.fields import Record, optional, required, unknown_fields
from infraledger.records.json_documents import Json


class IncidentEvent(StrEnum):
    OPENED = "opened"
    LINKED = "linked"
    UNLINKED = "unlinked"
    CAUSE_MARKED = "cause-marked"  # this and the next two also link it
    ROLLBACK_MARKED = "rollback-marked"
    RULED_OUT = "ruled-out"
    NOTED = "noted"
    CORRECTED = "corrected"
    CLOSED = "closed"
    REOPENED = "reopened"


# The events that are about a run or an outside change.
LINK_EVENTS = (
    IncidentEvent.LINKED,
    IncidentEvent.UNLINKED,
    IncidentEvent.CAUSE_MARKED,
    IncidentEvent.ROLLBACK_MARKED,
    IncidentEvent.RULED_OUT,
)
CORRECTABLE_FIELDS = ("title", "at", "environment", "stack")

_REQUIRED_FIELD = {IncidentEvent.OPENED: "title", IncidentEvent.NOTED: "text"}
_ALLOWED_FIELDS = {
    **dict.fromkeys(LINK_EVENTS, ("run", "outside_change", "text")),
    IncidentEvent.ROLLBACK_MARKED: ("run", "rollback_of", "text"),
    IncidentEvent.OPENED: (*CORRECTABLE_FIELDS, "run", "text"),
    IncidentEvent.CORRECTED: (*CORRECTABLE_FIELDS, "text"),
}


@dataclass(frozen=True)
class IncidentChange(Record):
    """Something happened to the incident that is the entry's subject."""

    event: IncidentEvent = required(one_of(IncidentEvent))
    title: str | None = optional(TEXT)
    environment: str | None = optional(ENVIRONMENT, "Where it showed. In a correction, `*` takes it away.")
    stack: str | None = optional(NAME, "Where it showed. In a correction, `*` takes it away.")
    at: datetime | None = optional(TIME, "When it began, ended or was seen, if that was earlier than now.")
    run: str | None = optional(LOWER_CASE, "A run's id, or the address of its page.")
    text: str | None = optional(TEXT, "A note, why the run was the cause, or how it ended.")
    break_glass: str | None = optional(TEXT, "Set by the ledger: the break-glass that opened it.")
    outside_change: str | None = optional(LOWER_CASE, "In place of `run`: the id of a change outside the pipeline.")
    rollback_of: str | None = optional(LOWER_CASE, "The run that `run` rolled back. By default, the cause.")
    unknown: Mapping[str, Json] = unknown_fields()

    def validation_errors(self) -> Iterator[tuple[str, str]]:
        if (name := _REQUIRED_FIELD.get(self.event)) and getattr(self, name) is None:
            yield name, f"“{name}” is required."
        if self.event in LINK_EVENTS and not self.linked_id:
            yield "run", "“run” is required."
        if self.run and self.outside_change:
            yield "outside_change", "Give “run” or “outside_change”, not both."

    @property
    def linked_id(self) -> str | None:
        return self.run or self.outside_change

    @property
    def disallowed_fields(self) -> list[str]:
        """The fields that are set but not allowed with this event."""
        taken = _ALLOWED_FIELDS.get(self.event, ("at", "text"))
        names = (*CORRECTABLE_FIELDS, "run", "outside_change", "rollback_of", "text", "break_glass")
        return [name for name in names if name not in taken and getattr(self, name) is not None]
