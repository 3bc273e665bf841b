"""Opening an incident, adding events to it, and recording that a monitoring alert fired or was resolved."""

import uuid
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any

from infraledger.engine.index_keys import subject_key
from infraledger.engine.message_formatting import format_utc
from infraledger.records.entries import of_kind
from infraledger.records.errors import FieldError, RecordError
from infraledger.records.ids import pasted_id
from infraledger.records.incidents import CORRECTABLE_FIELDS, IncidentChange, IncidentEvent
from infraledger.records.monitoring_alerts import MonitoringAlert
from infraledger.records.notes import CorrectableField, Note
from infraledger.records.runs import Phase
from infraledger.reports.incidents import Incident, corrected_fields, load_incident
from ledger.accounts.errors import InvalidRequestError, NotFoundError
from ledger.accounts.permissions import Permission
from ledger.accounts.principals import Principal
from ledger.accounts.scope import get_by_id_prefix, readable
from ledger.append import AppendContext, AppendedEntry, Draft, append_under_lock
from ledger.incidents.models import IncidentRow
from ledger.outside_changes.models import ManualSessionRow
from ledger.runs.actions import await_memories
from ledger.runs.models import RunRow

# A laptop's clock may run ahead of the server's, so times this far in the future are accepted.
_MAX_CLOCK_SKEW = timedelta(minutes=5)


def open_incident(by: Principal, opening: IncidentChange, links: Sequence[IncidentChange] = ()) -> AppendedEntry:
    """Also links `opening.run`, and adds `links`. The incident's id is the subject of the returned entry."""
    by.require(Permission.DECIDE)
    if opening.event is not IncidentEvent.OPENED:
        raise RecordError(
            [FieldError("/event", "A new incident can only be “opened”. Post later events to the incident.")]
        )
    by.require_scope(opening.stack or "*", opening.environment or "*")
    identity = str(uuid.uuid4())
    linked = [IncidentChange(IncidentEvent.LINKED, run=opening.run)] if opening.run else []

    def decide(context: AppendContext) -> list[Draft]:
        for change in (opening, *links):
            _check_fields(change, context.now)
        changes = [replace(opening, run=None), *(_with_full_id(by, link) for link in (*linked, *links))]
        return [
            Draft(by, change, identity, opening.stack, opening.environment, occurred_at=change.at) for change in changes
        ]

    return append_under_lock(decide).entries[0]


def change_incident(by: Principal, identity: str, change: IncidentChange) -> AppendedEntry:
    """A closed incident still takes notes, links and causes: most are found while writing the post-mortem."""
    by.require(Permission.DECIDE)

    def decide(context: AppendContext) -> Iterator[Draft]:
        incident = load_incident(context.store, str(row.owner))
        assert incident  # it has a row
        _check_fields(change, context.now)
        record = _with_full_id(by, change, incident)
        if objection := next(_transition_errors(incident, record), None):
            raise InvalidRequestError(objection)
        if record.event is IncidentEvent.CORRECTED:
            record = _only_differences(by, incident, record)
        if record.event is IncidentEvent.ROLLBACK_MARKED:
            record = replace(record, rollback_of=_rolled_back_run_id(by, incident, record))
        # Every entry keeps the opening's target, so that a bundle holds all of an incident's entries or none.
        opening, last = incident.entries[0].envelope, incident.all_links.get(record.linked_id or "")
        same = last if last and last.record == record else None
        at = None if record.event is IncidentEvent.CORRECTED else record.at
        yield Draft(by, record, incident.id, opening.stack, opening.environment, occurred_at=at, duplicate_of=same)
        if (
            record.run
            and record.rollback_of
            and str((run := _find_run(by, record.run)).rollback_of) != record.rollback_of
        ):
            # The run's own correction makes it a rollback in searches, memories and the time to restore.
            note = Note(record.rollback_of, CorrectableField.ROLLBACK_OF)
            yield Draft(by, note, record.run, run.stack, run.environment)

    row = get_by_id_prefix(readable(IncidentRow.objects.all(), by), "owner", identity, "incident")
    appended = append_under_lock(lambda context: list(decide(context))).entries[0]
    await_memories()
    return appended


def _only_differences(by: Principal, incident: Incident, correction: IncidentChange) -> IncidentChange:
    before = incident.descriptions[-1]
    if correction.at == before.at.replace(microsecond=0):  # as a form shows it
        correction = replace(correction, at=None)
    after = before.corrected(correction)
    by.require_scope(after.stack or "*", after.environment or "*")
    if not (differing := {field.name for field in corrected_fields(before, after)}):
        raise InvalidRequestError("That changes nothing. Give another title, start, environment or stack.")
    closings = (entry for entry in incident.state_changes if entry.record.event is IncidentEvent.CLOSED)
    if "at" in differing and (first := next(closings, None)) and after.at > first.envelope.occurred_at:
        raise _field_error("at", f"It was closed before that, at {format_utc(first.envelope.occurred_at)}.")
    unchanged: dict[str, Any] = {name: None for name in CORRECTABLE_FIELDS if name not in differing}
    return replace(correction, **unchanged)


def _rolled_back_run_id(by: Principal, incident: Incident, mark: IncidentChange) -> str | None:
    """None if it undid a change outside the pipeline."""
    rollback, causes = _find_run(by, mark.run or ""), incident.cause_ids
    if rollback.phase not in (Phase.APPLY, Phase.STATE):
        raise _field_error("run", f"That run is a {rollback.phase}, which changed nothing. Give the apply.")
    if not mark.rollback_of and len(causes) != 1:
        advice = "There are several causes, so name" if causes else "Mark the cause first, or name"
        raise _field_error("rollback_of", f"{advice} the run that it rolled back.")
    undone_id = pasted_id(mark.rollback_of or causes[0])
    if undone_id in incident.outside_links:
        return None
    undone = _find_run(by, undone_id, "rollback_of")
    if undone.id == rollback.id:
        raise _field_error("run", "A run cannot roll itself back.")
    if undone.began_at > rollback.began_at:
        raise _field_error("run", f"It began before the run that it would undo, at {format_utc(rollback.began_at)}.")
    return str(undone.id)


def _check_fields(change: IncidentChange, now: datetime) -> None:
    errors = [
        FieldError(f"/{name}", f"“{name}” has no place in the event “{change.event}”.")
        for name in change.disallowed_fields
    ]
    if change.at and change.at > now + _MAX_CLOCK_SKEW:
        errors.append(FieldError("/at", f"{format_utc(change.at)} is in the future."))
    if change.event is IncidentEvent.CAUSE_MARKED and not change.text:
        errors.append(FieldError("/text", "Say why it was the cause. Whoever changes the same resources will read it."))
    if errors:
        raise RecordError(errors)


def _transition_errors(incident: Incident, change: IncidentChange) -> Iterator[str]:
    event, closing, last_change = change.event, incident.closing, incident.state_changes[-1]
    if event is IncidentEvent.OPENED:
        yield "An incident is opened once. To open a closed one again, the event is “reopened”."
    if event is IncidentEvent.UNLINKED and change.linked_id not in incident.all_links:
        yield "That is not linked to this incident."
    if event in (IncidentEvent.LINKED, IncidentEvent.ROLLBACK_MARKED) and change.linked_id in incident.cause_ids:
        yield "That is already marked as the cause. If it was not the cause, rule it out or unlink it."
    if event is IncidentEvent.CLOSED and closing:
        yield f"{closing.context.name} already closed this incident, as of {format_utc(closing.envelope.occurred_at)}."
    if event is IncidentEvent.REOPENED and not closing:
        yield "This incident is open."
    # To the minute, since that is how people give times.
    is_opening = last_change is incident.entries[0]
    since = (incident.began_at if is_opening else last_change.envelope.occurred_at).replace(second=0, microsecond=0)
    if event in (IncidentEvent.CLOSED, IncidentEvent.REOPENED) and change.at and change.at < since:
        later = f"it was {last_change.record.event} later, at {format_utc(since)}"
        yield f"It cannot be {event} at {format_utc(change.at)}: {later}."


def _with_full_id(by: Principal, change: IncidentChange, incident: Incident | None = None) -> IncidentChange:
    """People paste an outside change's id where a run's goes, so `run` takes either."""
    if not (text := change.linked_id):
        return change
    if change.event is not IncidentEvent.ROLLBACK_MARKED:
        if incident and not by.is_scoped and text in incident.outside_links:  # it may no longer be listed
            return replace(change, run=None, outside_change=text)
        try:
            sessions = readable(ManualSessionRow.objects.only("id"), by)
            return replace(change, run=None, outside_change=str(get_by_id_prefix(sessions, "id", text, "change").id))
        except NotFoundError as missing:
            if change.outside_change:
                raise _field_error("outside_change", str(missing)) from None
    return replace(change, run=str(_find_run(by, text).id))


def _find_run(by: Principal, text: str, field: str = "run") -> RunRow:
    runs = readable(RunRow.objects.only("id", "stack", "environment", "phase", "began_at", "rollback_of"), by)
    try:
        return get_by_id_prefix(runs, "id", text, "run")
    except NotFoundError as missing:
        raise _field_error(field, str(missing)) from None


def _field_error(field: str, sentence: str) -> RecordError:
    return RecordError([FieldError(f"/{field}", sentence)])


def record_symptoms(by: Principal, symptoms: Sequence[tuple[str, MonitoringAlert]]) -> int:
    """Takes (subject, symptom) pairs, and returns how many were new. A repeat with a changed summary is not new."""
    by.require(Permission.RECORD)

    def new_drafts(context: AppendContext) -> Iterator[Draft]:
        stored = of_kind(MonitoringAlert, context.store.find(*(subject_key(subject) for subject, _ in symptoms)))
        seen = {(entry.subject, bool(entry.record.ended_at)) for entry in stored}
        for subject, symptom in symptoms:
            if seen.isdisjoint({(subject, True), (subject, bool(symptom.ended_at))}):
                seen.add((subject, bool(symptom.ended_at)))
                yield Draft(by, symptom, subject, occurred_at=symptom.ended_at or symptom.began_at)

    return len(append_under_lock(lambda context: list(new_drafts(context))).entries) if symptoms else 0
