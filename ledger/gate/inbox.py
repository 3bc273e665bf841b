"""What awaits a person besides plans, and the count of it all that the navigation shows."""

from datetime import datetime
from uuid import UUID

from infraledger.engine.break_glass import BreakGlassState, stage_of
from infraledger.engine.rulebook import current_rulebook
from ledger.accounts.models import Role
from ledger.accounts.permissions import Permission
from ledger.accounts.principals import Principal
from ledger.break_glass.actions import why_not_authorize
from ledger.break_glass.queries import awaits_authorization, break_glass_rows, load_break_glasses
from ledger.gate.awaiting import plans_open_to
from ledger.gate.plan_status import STALE_AFTER
from ledger.gate.summary_cache import plan_summaries
from ledger.log.head import current_frontier
from ledger.log.models import RedactionRequest
from ledger.projections.cursor import position
from ledger.projections.entry_store import DatabaseEntryStore
from ledger.redaction.actions import visible_requests

_plans_by_person: dict[str, tuple[object, list[str]]] = {}  # each list with what it was computed from


def break_glasses_awaiting(person: Principal, now: datetime) -> list[BreakGlassState]:
    """The recent ones, requested or declared, that this person can authorize. Newest first."""
    if not person.may(Permission.DECIDE):
        return []
    recent = break_glass_rows(person).filter(requested_at__gte=now - STALE_AFTER)
    store = DatabaseEntryStore()
    return [
        break_glass
        for break_glass in load_break_glasses(list(recent.values_list("owner", flat=True)))
        if awaits_authorization(break_glass, stage_of(break_glass, now))
        and not why_not_authorize(person, break_glass, current_rulebook(store, break_glass))
    ]


def redactions_awaiting(person: Principal) -> list[RedactionRequest]:
    """Those that this person can confirm. Newest first."""
    if not person.may(Permission.ADMINISTER):
        return []
    pending = visible_requests(person).filter(state=RedactionRequest.State.PENDING).exclude(proposer_id=UUID(person.id))
    return list(pending.filter(proposer__is_active=True, proposer__role=Role.ADMIN))


def count_awaiting(person: Principal, now: datetime) -> int:
    """The decisions on Awaiting you. All the plans of one change are one decision."""
    summaries = plan_summaries(_cached_plans_open_to(person, now), person, now).values()
    changes = {summary.change for summary in summaries if summary.awaits[person.name]}
    return len(changes) + len(break_glasses_awaiting(person, now)) + len(redactions_awaiting(person))


def _cached_plans_open_to(person: Principal, now: datetime) -> list[str]:
    """Finding them reads two weeks of plans. They change only with the log, or when one grows too old."""
    version = (person, current_frontier().hashes, position(), now.replace(second=0, microsecond=0))
    cached = _plans_by_person.get(person.id)
    if cached is None or cached[0] != version:
        cached = _plans_by_person[person.id] = version, plans_open_to(person, now)
    return cached[1]
