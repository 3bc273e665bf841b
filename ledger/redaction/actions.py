"""One admin proposes a redaction, a different one confirms it, and either can withdraw it."""

from collections.abc import Iterator

from django.db.models import QuerySet
from django.utils import timezone

from infraledger.engine.rulebook import latest_rules
from infraledger.records import globs
from infraledger.records.errors import FieldError, RecordError
from infraledger.records.redactions import RedactionProposal
from infraledger.records.rules import Rules
from ledger.accounts.errors import ForbiddenError, InvalidRequestError
from ledger.accounts.models import Role
from ledger.accounts.permissions import Permission
from ledger.accounts.principals import Principal
from ledger.accounts.scope import get_by_id_prefix
from ledger.append import AppendedEntry
from ledger.db.columns import storable
from ledger.db.unreplicated import unreplicated_transaction
from ledger.log.clock import time_override
from ledger.log.head import current_frontier
from ledger.log.masks import PSEUDONYM_PREFIX, Mask, Masks, fold_case
from ledger.log.models import RedactionRequest
from ledger.projections.entry_store import DatabaseEntryStore
from ledger.redaction.confirmation import carry_out, lock_pending, require_pending
from ledger.redaction.preview import SearchSummary
from ledger.redaction.replacements import (
    search,
    within_limit,
)
from ledger.values.masking import values_containing

MIN_TEXT_LENGTH, MAX_TEXT_LENGTH = 3, 20_000

_State = RedactionRequest.State


def visible_requests(reader: Principal) -> QuerySet[RedactionRequest]:
    """An auditor sees only confirmed ones, since a pending one would point at the secret."""
    reader.require(Permission.AUDIT)
    rows = RedactionRequest.objects.select_related("proposer", "settler").order_by("-proposed_at", "-id")
    return rows if reader.may(Permission.ADMINISTER) else rows.filter(state=_State.CONFIRMED)


def request_by_id(reader: Principal, request_id: str) -> RedactionRequest:
    return get_by_id_prefix(visible_requests(reader), "id", request_id, "redaction")


def propose(by: Principal, proposal: RedactionProposal) -> RedactionRequest:
    """Reads the whole log and all values, without the append lock. Only a trace of the text is stored."""
    by.require(Permission.ADMINISTER)
    if errors := list(_proposal_errors(proposal)):
        raise RecordError(errors)
    mask, size = Mask.new(proposal.text), current_frontier().size
    summary = SearchSummary(mask, within_limit(search(mask, 0, size)), values_containing(mask))
    request = RedactionRequest(
        reason=storable(Masks.in_force()(proposal.reason)),
        proposer_id=by.id,
        proposed_at=time_override.get() or timezone.now(),
        trace=mask.trace,
        pseudonym=mask.pseudonym,
        entries=summary.entries,
        searched=size,
        warnings=[storable(warning) for warning in summary.warnings()],
    )
    with unreplicated_transaction():
        request.save(force_insert=True)
    return request


def withdraw(by: Principal, request_id: str) -> RedactionRequest:
    by.require(Permission.ADMINISTER)
    with unreplicated_transaction():
        request = lock_pending(request_by_id(by, request_id))
        request.state, request.trace, request.entries, request.warnings = _State.WITHDRAWN, b"", [], []
        request.settler_id, request.settled_at = by.id, timezone.now()
        request.save()
    return request


def confirm(by: Principal, request_id: str) -> AppendedEntry:
    by.require(Permission.ADMINISTER)
    request = request_by_id(by, request_id)
    require_pending(request)
    if str(request.proposer_id) == by.id:
        raise ForbiddenError("You proposed this redaction, so a different admin must confirm it.")
    if not request.proposer.is_active or request.proposer.role != Role.ADMIN:
        raise InvalidRequestError(
            f"{request.proposer.username} proposed this, and is no longer an admin. Propose it again."
        )
    return carry_out(by, request)


def _proposal_errors(proposal: RedactionProposal) -> Iterator[FieldError]:
    """No message quotes the text."""
    text = fold_case(proposal.text)
    if not MIN_TEXT_LENGTH <= len(text) <= MAX_TEXT_LENGTH:
        yield FieldError("/text", f"The text must be from {MIN_TEXT_LENGTH} to {MAX_TEXT_LENGTH:,} characters long.")
    elif text in PSEUDONYM_PREFIX or PSEUDONYM_PREFIX in text:
        yield FieldError(
            "/text", f"Pseudonyms begin with “{PSEUDONYM_PREFIX}”, so the text can neither hold that nor be part of it."
        )
    rules = latest_rules(DatabaseEntryStore())
    for glob in (rules.record if rules else Rules()).people.bots:
        if glob != "*" and globs.matches(glob, text) and text not in glob:
            detail = (
                "The rules know a bot by a part of this text, and its later approvals would count under a pseudonym"
            )
            yield FieldError("/text", f"{detail}. Leave out the part that “bots” matches.")
    if text in fold_case(proposal.reason):
        yield FieldError("/reason", "The reason holds the text, and stays in the log for ever. Say why in other words.")
