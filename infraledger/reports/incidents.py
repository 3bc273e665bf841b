"""An incident, merged from its entries, with its runs, outside changes and break-glass on one timeline."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from typing import NamedTuple

from infraledger.engine.break_glass import BreakGlassState
from infraledger.engine.entry_store import EntryStore
from infraledger.engine.index_keys import subject_key
from infraledger.records.entries import Entry, of_kind
from infraledger.records.field_types import StrEnum
from infraledger.records.incidents import CORRECTABLE_FIELDS, LINK_EVENTS, IncidentChange, IncidentEvent
from infraledger.records.runs import Phase, Status
from infraledger.reports.history import HistoryRow

_STATE_CHANGES = (IncidentEvent.OPENED, IncidentEvent.CLOSED, IncidentEvent.REOPENED)
_EVENT_LABELS = {
    IncidentEvent.OPENED: "The incident began",
    IncidentEvent.NOTED: "Note",
    IncidentEvent.CORRECTED: "The incident was corrected",
    IncidentEvent.CLOSED: "The incident was closed",
    IncidentEvent.REOPENED: "The incident was reopened",
}
_FIELD_LABELS = {"title": "Title", "at": "Start", "environment": "Environment", "stack": "Stack"}
_PHASE_LABELS = {Phase.DRIFT.value: "Drift check", Phase.STATE.value: "State operation"}


class Description(NamedTuple):
    """What can be corrected."""

    title: str
    at: datetime
    environment: str | None
    stack: str | None

    def corrected(self, correction: IncidentChange) -> Description:
        environment, stack = correction.environment or self.environment, correction.stack or self.stack
        title, at = correction.title or self.title, correction.at or self.at
        return Description(title, at, None if environment == "*" else environment, None if stack == "*" else stack)


class CorrectedField(NamedTuple):
    name: str  # one of CORRECTABLE_FIELDS
    before: str | datetime | None
    after: str | datetime | None

    @property
    def label(self) -> str:
        return _FIELD_LABELS[self.name]


def corrected_fields(before: Description, after: Description) -> list[CorrectedField]:
    fields = (CorrectedField(name, getattr(before, name), getattr(after, name)) for name in CORRECTABLE_FIELDS)
    return [field for field in fields if field.before != field.after]


@dataclass(frozen=True)
class Incident:
    id: str
    entries: tuple[Entry[IncidentChange], ...]  # the first opened it

    @cached_property
    def descriptions(self) -> list[Description]:
        """As of each entry."""
        title, opening = self.entries[0].record.title or "", self.entries[0].envelope
        current = Description(title, opening.occurred_at, opening.environment, opening.stack)
        current, found = current.corrected(IncidentChange(IncidentEvent.CORRECTED)), []  # reads "*" as none
        for entry in self.entries:
            if entry.record.event is IncidentEvent.CORRECTED:
                current = current.corrected(entry.record)
            found.append(current)
        return found

    @property
    def title(self) -> str:
        return self.descriptions[-1].title

    @property
    def stack(self) -> str | None:
        return self.descriptions[-1].stack

    @property
    def environment(self) -> str | None:
        return self.descriptions[-1].environment

    @property
    def began_at(self) -> datetime:
        return self.descriptions[-1].at

    @property
    def break_glass(self) -> str | None:
        """The id of the break-glass whose authorization opened the incident."""
        return self.entries[0].record.break_glass

    @property
    def state_changes(self) -> list[Entry[IncidentChange]]:
        """Its opening, and each closing and reopening."""
        return [entry for entry in self.entries if entry.record.event in _STATE_CHANGES]

    @property
    def closing(self) -> Entry[IncidentChange] | None:
        """None while it is open."""
        last = self.state_changes[-1]
        return last if last.record.event is IncidentEvent.CLOSED else None

    @property
    def closed_at(self) -> datetime | None:
        return max(self.began_at, self.closing.envelope.occurred_at) if self.closing else None

    @property
    def links(self) -> Mapping[str, Entry[IncidentChange]]:
        """Each linked run's id, with the entry that last linked it, marked it or ruled it out."""
        return {identity: entry for identity, entry in self.all_links.items() if entry.record.run}

    @property
    def outside_links(self) -> Mapping[str, Entry[IncidentChange]]:
        """The same for changes outside the pipeline."""
        return {identity: entry for identity, entry in self.all_links.items() if entry.record.outside_change}

    @cached_property
    def all_links(self) -> Mapping[str, Entry[IncidentChange]]:
        last = {entry.record.linked_id or "": entry for entry in self.entries if entry.record.event in LINK_EVENTS}
        return {identity: entry for identity, entry in last.items() if entry.record.event is not IncidentEvent.UNLINKED}

    @property
    def cause_ids(self) -> list[str]:
        """Of runs and of outside changes."""
        return [identity for identity, link in self.all_links.items() if marked_role(link) is RunRole.CAUSE]


def load_incident(store: EntryStore, identity: str) -> Incident | None:
    entries = of_kind(IncidentChange, store.find(subject_key(identity)))
    return Incident(identity, tuple(entries)) if entries else None


class RunRole(StrEnum):
    """Why a run or an outside change is part of an incident. If several roles apply, the first is used."""

    CAUSE = "cause"
    RULED_OUT = "ruled-out"
    ROLLBACK = "rollback"  # marked as one, or of a run that is linked
    BREAK_GLASS = "break-glass"  # made under the break-glass that opened the incident
    LINKED = "linked"


def marked_role(link: Entry[IncidentChange] | None) -> RunRole | None:
    roles = {
        IncidentEvent.CAUSE_MARKED: RunRole.CAUSE,
        IncidentEvent.RULED_OUT: RunRole.RULED_OUT,
        IncidentEvent.ROLLBACK_MARKED: RunRole.ROLLBACK,
    }
    return roles.get(link.record.event) if link else None


@dataclass(frozen=True)
class InvolvedRun:
    row: HistoryRow
    role: RunRole
    link: Entry[IncidentChange] | None  # None for a rollback or break-glass run that was included automatically
    rollback_of: str | None

    @property
    def reason(self) -> str | None:
        return self.link.record.text if self.link else None

    @property
    def id(self) -> str:
        return self.row.id

    @property
    def began_at(self) -> datetime:
        return self.row.began_at

    @property
    def may_be_rollback(self) -> bool:
        return self.row.phase in (Phase.APPLY, Phase.STATE) and self.role in (RunRole.LINKED, RunRole.BREAK_GLASS)

    @property
    def what(self) -> str:
        row = self.row
        return f"{_PHASE_LABELS.get(row.phase, row.phase.capitalize())} of {row.stack} in {row.environment}"

    @property
    def ended_at(self) -> datetime:
        return max(self.row.began_at, self.row.finished_at or self.row.began_at)


@dataclass(frozen=True)
class InvolvedOutsideChange:
    id: str
    link: Entry[IncidentChange]
    what: str
    began_at: datetime
    person: str | None = None  # None, like the message, when it is no longer listed under this id
    message: str | None = None

    @property
    def role(self) -> RunRole:
        return marked_role(self.link) or RunRole.LINKED

    @property
    def reason(self) -> str | None:
        return self.link.record.text


@dataclass(frozen=True)
class TimelineEvent:
    at: datetime
    kind: str  # an IncidentEvent, "run", "outside-change" or "break-glass"
    what: str
    by: str | None = None
    text: str | None = None
    written_at: datetime | None = None  # when it was recorded, if it was backdated
    run: InvolvedRun | None = None
    outside_change: InvolvedOutsideChange | None = None
    corrections: Sequence[CorrectedField] = ()

    @property
    def involved(self) -> InvolvedRun | InvolvedOutsideChange | None:
        return self.run or self.outside_change


@dataclass(frozen=True)
class IncidentReport:
    incident: Incident
    runs: Sequence[InvolvedRun]  # those that the reader may see, oldest first
    break_glass: BreakGlassState | None
    outside_changes: Sequence[InvolvedOutsideChange] = ()  # likewise

    @property
    def outside_causes(self) -> list[InvolvedOutsideChange]:
        return [change for change in self.outside_changes if change.role is RunRole.CAUSE]

    @property
    def cause_times(self) -> list[datetime]:
        return [cause.began_at for cause in self.causes] + [cause.began_at for cause in self.outside_causes]

    @property
    def causes(self) -> list[InvolvedRun]:
        return [run for run in self.runs if run.role is RunRole.CAUSE]

    @property
    def fixes(self) -> list[InvolvedRun]:
        """The rollbacks, and every other apply or state operation that began after the incident did.

        A run that is ruled out is no fix, and neither is its rollback unless somebody marked it.
        """
        ruled_out = {run.row.id for run in self.runs if run.role is RunRole.RULED_OUT}
        writes = [
            run
            for run in self.runs
            if run.row.phase in (Phase.APPLY, Phase.STATE)
            and run.role not in (RunRole.CAUSE, RunRole.RULED_OUT)
            and (run.rollback_of not in ruled_out or marked_role(run.link) is RunRole.ROLLBACK)
        ]
        return [run for run in writes if run.role is RunRole.ROLLBACK or run.began_at >= self.incident.began_at]

    @property
    def timeline(self) -> list[TimelineEvent]:
        changes = [*map(_run_event, self.runs), *map(_outside_event, self.outside_changes)]
        events = [*_break_glass_events(self.break_glass), *changes, *_incident_events(self.incident)]
        return sorted(events, key=lambda event: event.at)

    @property
    def durations(self) -> list[tuple[str, timedelta]]:
        """The labelled durations whose start and end are both known, and in that order."""
        began_at, closed_at = self.incident.began_at, self.incident.closed_at
        caused_at = max((at for at in self.cause_times if at <= began_at), default=None)
        fixed_at = min((run.ended_at for run in self.fixes if run.row.status == Status.SUCCEEDED), default=None)
        spans = {
            "From the cause to the start": (caused_at, began_at),
            "From the start to the first fix": (began_at, fixed_at),
            "From the start to the close": (began_at, closed_at),
        }
        return [(name, end - start) for name, (start, end) in spans.items() if start and end and start <= end]


def _incident_events(incident: Incident) -> Iterator[TimelineEvent]:
    descriptions = incident.descriptions
    for entry, before, after in zip(incident.entries, [descriptions[0], *descriptions], descriptions):
        if (event := entry.record.event) in _EVENT_LABELS:
            at = incident.began_at if event is IncidentEvent.OPENED else entry.envelope.occurred_at
            written_at = entry.received_at if entry.received_at - at >= timedelta(minutes=1) else None
            about = (str(event), _EVENT_LABELS[event], entry.context.name, entry.record.text)
            yield TimelineEvent(at, *about, written_at, corrections=corrected_fields(before, after))


def _run_event(run: InvolvedRun) -> TimelineEvent:
    return TimelineEvent(run.began_at, "run", run.what, run.row.actor or None, run.row.intent or None, run=run)


def _outside_event(change: InvolvedOutsideChange) -> TimelineEvent:
    about = ("outside-change", change.what, change.person, change.message)
    return TimelineEvent(change.began_at, *about, outside_change=change)


def _break_glass_events(break_glass: BreakGlassState | None) -> Iterator[TimelineEvent]:
    if break_glass:
        how = "declared" if break_glass.run else "requested"
        yield TimelineEvent(
            break_glass.requested_at, "break-glass", f"Break-glass {how}", break_glass.requester, break_glass.reason
        )
        for step in break_glass.steps:
            what = f"Break-glass {step.record.step}"
            yield TimelineEvent(step.received_at, "break-glass", what, step.context.name, step.record.comment)
