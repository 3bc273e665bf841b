"""Resolving a finding: it leaves the open list, and no verdict changes."""

from dataclasses import replace

from infraledger.controls.drift import find_drift_finding
from infraledger.engine.drift.findings import EpisodeFindings, first_check_of_episode
from infraledger.engine.index_keys import subject_key
from infraledger.engine.message_formatting import format_utc
from infraledger.records.decisions import Resolution
from infraledger.records.entries import of_kind
from infraledger.records.verdicts import Control, Finding
from ledger.accounts.errors import InvalidRequestError
from ledger.accounts.permissions import Permission
from ledger.accounts.principals import Principal
from ledger.accounts.scope import get_by_id_prefix, readable
from ledger.append import AppendContext, AppendedEntry, Draft, append_under_lock
from ledger.findings.models import FindingRow
from ledger.projections.entry_store import DatabaseEntryStore


def resolve_finding(by: Principal, identity: str, resolution: Resolution) -> AppendedEntry:
    by.require(Permission.DECIDE)

    def decide(context: AppendContext) -> list[Draft]:
        row = get_by_id_prefix(
            readable(FindingRow.objects.filter(opens_at__lte=context.now), by), "id", identity, "finding"
        )
        for earlier in of_kind(Resolution, context.store.find(subject_key(str(row.id)))):
            raise InvalidRequestError(
                f"{earlier.context.name} resolved this finding at {format_utc(earlier.received_at)}."
            )
        if row.control == Control.BREAK_GLASS_UNREVIEWED:
            raise InvalidRequestError("Only a review of the break-glass takes this finding off the list.")
        if resolution.how and row.control != Control.DRIFT:
            raise InvalidRequestError("“how” is for drift alone. Say it in the reason.")
        if resolution.check and row.control != Control.DRIFT:
            raise InvalidRequestError("“check” is for drift alone.")
        record = replace(resolution, finding=Finding(Control(row.control), row.message))
        if row.control == Control.DRIFT:
            record = _resolution_for_shown_check(record, row)
        if row.control == Control.OUTSIDE_CHANGE:  # its stack is only a guess, so every stack's bundle needs it
            return [Draft(by, record, str(row.id), environment=row.environment)]
        return [Draft(by, record, str(row.id), row.stack, row.environment)]

    return append_under_lock(decide).entries[0]


def _resolution_for_shown_check(resolution: Resolution, row: FindingRow) -> Resolution:
    """Resolves only the drift of the check that the person saw. What a later check found stays open."""
    store = DatabaseEntryStore()
    if (shown := find_drift_finding(store, row, str(row.id), resolution.check)) is None:
        raise InvalidRequestError("That check is not one of this finding's. Look at the finding again.")
    finding = EpisodeFindings(store, first_check_of_episode(store, shown.check)).finding(shown)
    return replace(resolution, check=shown.check.id, finding=finding)
