"""Notes on a run, and the corrections that they make to its fields."""

from __future__ import annotations

import re
import uuid
from collections.abc import Sequence

from infraledger.engine.cases import RunCase
from infraledger.engine.entry_store import EntryStore
from infraledger.engine.evidence import Evidence
from infraledger.engine.index_keys import id_prefix_key, subject_key
from infraledger.engine.plan_matching import same_changes
from infraledger.engine.tickets import Ticket, stated_ticket
from infraledger.records.entries import Entry, of_kind
from infraledger.records.notes import CorrectableField, Note

Notes = Sequence[Entry[Note]]


def notes_of(store: EntryStore, run_id: str) -> Notes:
    """Oldest first."""
    return of_kind(Note, store.find(subject_key(run_id)))


def latest_correction(notes: Notes, field: CorrectableField) -> str | None:
    return next((note.record.text for note in reversed(notes) if note.record.corrects is field), None)


def corrections(notes: Notes) -> dict[str, str]:
    """The current value of each corrected field, by the field's name in the record."""
    return {str(note.record.corrects): note.record.text for note in notes if note.record.corrects}


def corrected_tickets(case: RunCase, notes: Notes) -> list[Ticket]:
    corrected = latest_correction(notes, CorrectableField.TICKET)
    return [stated_ticket(corrected, case.rules.tickets)] if corrected else case.tickets


def declared_rollback(evidence: Evidence, notes: Notes) -> str | None:
    """What a correction says that the run rolls back, else what its record says, else what its plan's record says."""
    if own := latest_correction(notes, CorrectableField.ROLLBACK_OF) or evidence.run.record.rollback_of:
        return own
    # An earlier plan of the same code counts unless its changes differ, as they do once the rollback is applied.
    plan, declaring = evidence.plan, (run for run in reversed(evidence.earlier_plans) if run.record.rollback_of)
    alike = (run for run in declaring if plan is None or same_changes(plan, run.record.plan))
    return next(filter(None, (run.record.rollback_of for run in (*evidence.plan_runs, *alike))), None)


def rollback_of(case: RunCase, notes: Notes) -> str | None:
    """What was declared, else the apply whose work it reverts in git."""
    return declared_rollback(case.evidence, notes) or (case.reverted.run.id if case.reverted else None)


def rolled_back_run_id(case: RunCase, notes: Notes) -> str | None:
    """The id of the run that this one rolls back. A prefix of eight or more digits is resolved within the stack."""
    store, run, digits = case.store, case.evidence.run.record, (rollback_of(case, notes) or "").replace("-", "")
    if not re.fullmatch(r"[0-9a-f]{8,32}", digits):
        return None
    if len(digits) == 32:
        return str(uuid.UUID(digits))
    ids = {entry.subject for entry in store.find(id_prefix_key(run.stack, digits))}
    named = [run_id for run_id in ids if run_id.replace("-", "").startswith(digits)]
    return named[0] if len(named) == 1 else None
