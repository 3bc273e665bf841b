"""Carries out a redaction in one transaction, so that a refusal at any point leaves everything as it was.

Most of the work is done first, under the projections' lock alone. The log's lock is held only to append the entry and
to replace the bodies.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from django.db import connection
from django.db.models import F

from infraledger.protocol.envelopes import Envelope
from infraledger.records.decisions import Resolution, Revocation
from infraledger.records.entries import KIND_OF
from infraledger.records.masking import RecordMasker
from infraledger.records.redactions import Redaction, Replacement
from ledger.accounts.errors import InvalidRequestError, NotReadyError
from ledger.accounts.principals import Principal
from ledger.append import AppendContext, AppendedEntry, Draft, append_under_lock
from ledger.db.columns import storable
from ledger.exports.storage import discard_stored_exports
from ledger.log.head import current_frontier
from ledger.log.masks import Mask
from ledger.log.models import LogEntry, RedactionRequest
from ledger.projections import entry_index
from ledger.projections.cursor import can_project, lock_projections, project_batch
from ledger.projections.models import ProjectionState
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

_MAX_TRIES = 3
# These name a finding or a waiver by an id that the redaction may change.
_KINDS_THAT_NAME_IDS = (KIND_OF[Resolution], KIND_OF[Revocation])


class _StartAgainError(Exception):
    pass


def carry_out(by: Principal, request: RedactionRequest) -> AppendedEntry:
    for _ in range(_MAX_TRIES):
        steps = _Confirmation(by, request)
        with suppress(_StartAgainError):
            *_, appended = append_under_lock(steps.make_drafts, steps.replace_bodies, before_lock=steps.prepare).entries
            return replace(appended, warnings=tuple(steps.warnings))
    raise NotReadyError("Nothing was redacted, because findings were resolved or waivers revoked meanwhile. Try again.")


def lock_pending(request: RedactionRequest) -> RedactionRequest:
    """Reloads and locks it, and refuses if it is no longer pending."""
    request = RedactionRequest.objects.select_for_update().get(pk=request.pk)
    require_pending(request)
    return request


def require_pending(request: RedactionRequest) -> None:
    if request.settler:
        raise InvalidRequestError(f"{request.settler.username} has already {request.state} this redaction.")


class _Confirmation:
    def __init__(self, by: Principal, request: RedactionRequest) -> None:
        self._by, self._request, self._mask = by, request, Mask.of(request)
        # What has arrived since the proposal is read before any lock is taken, which leaves little to read under one.
        self._searched = current_frontier().size
        since = search(self._mask, request.searched, self._searched)
        self._indexes = {*request.entries, *(entry.old.index for entry in since)}
        self._values = values_containing(self._mask, request.searched, among=request.entries)
        self._found: list[MaskedEntry] = []
        self._replacements: list[Replacement] = []
        self.warnings: list[str] = []

    def prepare(self) -> None:
        """Rewrites the index and the projections as they will be once the bodies are replaced."""
        size, mask = _project_everything(), self._mask
        self._request = lock_pending(self._request)
        self._indexes.update(entry.old.index for entry in search(mask, self._searched, size))
        self._values = values_containing(mask, self._searched, among=self._values)
        self._found, self._searched = list(within_limit(search_among(mask, self._indexes))), size
        self.warnings = SearchSummary(mask, self._found, self._values).warnings()
        masked = [entry for entry in self._found if entry.masked]
        subjects = subjects_that_read([entry.old for entry in masked], size)
        runs = [subject.id for subject in subjects if subject.type_code == RunSubject.code]
        changed = with_dependent_entries(masked, runs, mask)
        if len(changed) > len(masked):
            subjects = subjects_that_read([entry.old for entry in changed], size)
        self._replacements = list(map(replacement_of, changed))
        cleanup.rewrite_projections(mask, changed, subjects, size)
        self._add_later_entries(current_frontier().size)
        self._draft = self._make_draft()

    def make_drafts(self, context: AppendContext) -> Sequence[Draft]:
        if self._add_later_entries(context.next_index):
            self._draft = self._make_draft()
        request, start = self._request, context.next_index
        masked_values = replace_with_masked(self._draft.sender, self._values, self._mask, start)
        request.state, request.index = RedactionRequest.State.CONFIRMED, start + len(masked_values)
        request.settler_id, request.settled_at = self._by.id, context.now
        request.entries = [*(replacement.index for replacement in self._replacements), *range(start, request.index)]
        request.warnings = [storable(warning) for warning in self.warnings]
        request.save()
        return [*masked_values, self._draft]  # log_redact() reads the last entry

    def replace_bodies(self) -> None:
        if self._replacements:  # else only values hold the text
            connection.cursor().execute("SELECT log_redact()")
        ProjectionState.objects.update(rewrites=F("rewrites") + 1)
        cleanup.mask_operational_rows(self._mask)
        discard_stored_exports()

    def _add_later_entries(self, size: int) -> bool:
        """Those that have arrived since `prepare` began. They are projected afterwards, as if they had come masked."""
        envelopes = LogEntry.objects.filter(index__gte=self._searched, index__lt=size).values_list("envelope")
        if any(Envelope.read(bytes(envelope)).kind in _KINDS_THAT_NAME_IDS for (envelope,) in envelopes):
            raise _StartAgainError
        self._values = sorted({*self._values, *values_containing(self._mask, self._searched)})
        later, self._searched = list(search(self._mask, self._searched, size)), size
        if later:
            self._found += later
            self.warnings = SearchSummary(self._mask, self._found, self._values).warnings()
            self._replacements += (replacement_of(entry) for entry in later if entry.masked)
            entry_index.repair([entry.new for entry in later])
        return any(entry.masked for entry in later)

    def _make_draft(self) -> Draft:
        request, mask = self._request, self._mask
        reason, proposer = mask(request.reason), mask(request.proposer.username)
        replacements = tuple(self._replacements)
        record = Redaction(reason, proposer, request.proposed_at, mask.pseudonym, replacements, mask.encrypted_trace)
        sender = replace(self._by, context=RecordMasker(mask).context(self._by.context))
        return Draft(sender, record, str(request.id))


def _project_everything() -> int:
    """Takes the projections' lock, and returns their cursor."""
    state, size = lock_projections(), current_frontier().size
    if not can_project(state) or state.is_upgrading:
        raise NotReadyError("Nothing was redacted: the ledger is catching up after an upgrade. Confirm it afterwards.")
    while state.size < size:
        project_batch(state)
    return state.size
