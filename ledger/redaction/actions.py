"""One admin proposes a redaction, a different one confirms it, and either can withdraw it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from django.db import connection
from django.db.models import QuerySet
from django.utils import timezone

from infraledger.engine.rulebook import latest_rules
from infraledger.records import globs
from infraledger.records.errors import FieldError, RecordError
from infraledger.records.masking import RecordMasker
from infraledger.records.redactions import Redaction, RedactionProposal
from infraledger.records.rules import Rules
from ledger.accounts.errors import ForbiddenError, InvalidRequestError
from ledger.accounts.models import Role
from ledger.accounts.permissions import Permission
from ledger.accounts.principals import Principal
from ledger.accounts.scope import get_by_id_prefix
from ledger.append import AppendContext, AppendedEntry, Draft, append_under_lock
from ledger.db.columns import storable
from ledger.db.unreplicated import unreplicated_transaction
from ledger.exports.storage import discard_stored_exports
from ledger.log.clock import time_override
from ledger.log.head import current_frontier
from ledger.log.masks import PSEUDONYM_PREFIX, Mask, Masks, fold_case
from ledger.log.models import RedactionRequest
from ledger.projections.dependencies import Subject
from ledger.projections.entry_store import DatabaseEntryStore
from ledger.projections.update import subjects_that_read
from ledger.redaction import cleanup
from ledger.redaction.preview import SearchSummary
from ledger.redaction.replacements import (
    MaskedEntry,
    replacement_of,
    search,
    search_among,
    with_dependent_entries,
    within_limit,
)
from ledger.runs.projection import RunSubject
from ledger.values.masking import replace_with_masked, values_containing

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
        request = _lock_pending(request_by_id(by, request_id))
        request.state, request.trace, request.entries, request.warnings = _State.WITHDRAWN, b"", [], []
        request.settler_id, request.settled_at = by.id, timezone.now()
        request.save()
    return request


def confirm(by: Principal, request_id: str) -> AppendedEntry:
    by.require(Permission.ADMINISTER)
    request = request_by_id(by, request_id)
    _require_pending(request)
    if str(request.proposer_id) == by.id:
        raise ForbiddenError("You proposed this redaction, so a different admin must confirm it.")
    if not request.proposer.is_active or request.proposer.role != Role.ADMIN:
        raise InvalidRequestError(
            f"{request.proposer.username} proposed this, and is no longer an admin. Propose it again."
        )
    confirmation = _Confirmation(by, request)
    *_, appended = append_under_lock(confirmation.make_drafts, after_write=confirmation.apply).entries
    return replace(appended, warnings=tuple(confirmation.warnings))


class _Confirmation:
    """All of it is one transaction, so a refusal at any point leaves everything as it was."""

    def __init__(self, by: Principal, request: RedactionRequest) -> None:
        self._by, self._request, self._mask = by, request, Mask.of(request)
        # What has arrived since the proposal is read before the lock is taken, which leaves little to read under it.
        self._searched = current_frontier().size
        since = search(self._mask, request.searched, self._searched)
        self._indexes = {*request.entries, *(entry.old.index for entry in since)}
        self._values = values_containing(self._mask, request.searched, among=request.entries)
        self._changed: Sequence[MaskedEntry] = ()
        self._dependents: set[Subject] = set()
        self.warnings: list[str] = []

    def make_drafts(self, context: AppendContext) -> list[Draft]:
        request, mask = _lock_pending(self._request), self._mask
        self._indexes.update(entry.old.index for entry in search(mask, self._searched, context.next_index))
        found = list(within_limit(search_among(mask, self._indexes)))
        values = values_containing(mask, self._searched, among=self._values)
        self.warnings = SearchSummary(mask, found, values).warnings()
        masked = [entry for entry in found if entry.masked]
        subjects = subjects_that_read([entry.old for entry in masked])
        runs = [subject.id for subject in subjects if subject.type_code == RunSubject.code]
        self._changed = with_dependent_entries(masked, runs, mask)
        self._dependents = subjects_that_read([entry.old for entry in self._changed])
        self._outcomes_before = cleanup.assessment_outcomes(self._dependents)
        replacements = tuple(map(replacement_of, self._changed))
        reason, proposer = mask(request.reason), mask(request.proposer.username)
        record = Redaction(reason, proposer, request.proposed_at, mask.pseudonym, replacements, mask.encrypted_trace)
        sender = replace(self._by, context=RecordMasker(mask).context(self._by.context))
        masked_values = replace_with_masked(sender, values, mask, context.next_index)
        self._mark_confirmed(request, context, context.next_index + len(masked_values))
        return [*masked_values, Draft(sender, record, str(request.id))]  # log_redact() reads the last entry

    def apply(self) -> None:
        if self._changed:  # else only values hold the text
            connection.cursor().execute("SELECT log_redact()")
        cleanup.drop_recorded_waivers(self._mask)
        cleanup.reindex(self._changed)
        cleanup.reassess_unchanged(self._dependents, self._outcomes_before)
        cleanup.drop_unused_terms(self._mask)
        cleanup.mask_operational_rows(self._mask)
        discard_stored_exports()

    def _mark_confirmed(self, request: RedactionRequest, context: AppendContext, index: int) -> None:
        request.state, request.index = _State.CONFIRMED, index
        request.settler_id, request.settled_at = self._by.id, context.now
        request.entries = [*(entry.old.index for entry in self._changed), *range(context.next_index, index)]
        request.warnings = [storable(warning) for warning in self.warnings]
        request.save()


def _lock_pending(request: RedactionRequest) -> RedactionRequest:
    """Reloads and locks it, and refuses if it is no longer pending."""
    request = RedactionRequest.objects.select_for_update().get(pk=request.pk)
    _require_pending(request)
    return request


def _require_pending(request: RedactionRequest) -> None:
    if request.settler:
        raise InvalidRequestError(f"{request.settler.username} has already {request.state} this redaction.")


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
