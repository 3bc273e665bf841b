"""What a redaction would do, for the admins who decide on it. Nothing here shows the text itself."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from infraledger.engine.message_formatting import join_names
from infraledger.protocol.envelopes import Envelope
from infraledger.records.masking import RecordMasker, TextMatch
from infraledger.records.notes import Note
from infraledger.records.redactions import Redaction
from infraledger.records.rules import Rules
from infraledger.records.runs import Run
from infraledger.records.values import RecordedValues
from ledger.accounts.errors import InvalidRequestError
from ledger.accounts.models import User
from ledger.alerts.models import AlertRule
from ledger.log.entries import entries_at
from ledger.log.masks import Mask
from ledger.log.models import RedactionRequest
from ledger.redaction.cleanup import operational_changes
from ledger.redaction.replacements import MaskedEntry, mask_entry
from ledger.senders.models import Issuer, Sender, TrustRule
from ledger.values.masking import places_of_pseudonym

MAX_EXCERPTS = 5
_EXCERPT_CONTEXT = 60


class SearchSummary:
    """Summarizes a search, and refuses one that cannot become a redaction."""

    def __init__(self, mask: Mask, found: Iterable[MaskedEntry], values: Iterable[int]) -> None:
        """`values` are the entries whose values hold the text."""
        self._mask = mask
        self.entries: list[int] = []
        self._targets: set[str] = set()
        self._others: set[str] = set()
        for entry in found:
            self._add(entry)
        self.entries = sorted({*self.entries, *values})
        if not self.entries:
            nowhere = "No entry holds this text. It is matched whole and in any letter case, and is not a glob."
            raise InvalidRequestError(
                " ".join(["Nothing can be masked.", *kept]) if (kept := [*self._unmaskable_warnings()]) else nowhere
            )

    def warnings(self) -> list[str]:
        return [*self._unmaskable_warnings(), *self._rename_warnings()]

    def _add(self, masked_entry: MaskedEntry) -> None:
        if masked_entry.masked:
            self.entries.append(masked_entry.old.index)
        targets = {f"“{place.masked_value}”" for place in masked_entry.kept if place.names_a_target}
        if targets and isinstance(masked_entry.old.record, Rules):
            raise InvalidRequestError(
                f"The text is in a stack's or an environment's name in the rules, {join_names(sorted(targets))}. "
                "Envelopes hold those names and cannot change, so the rules must keep them. Give a longer text."
            )
        self._targets |= targets
        self._others |= {_field(place) for place in masked_entry.kept if not place.names_a_target}

    def _unmaskable_warnings(self) -> Iterator[str]:
        if self._targets:
            yield (
                f"The text is in a stack's or an environment's name, masked here: {join_names(sorted(self._targets))}. "
                "It stays there, because envelopes hold those names and cannot change."
            )
        if self._others:
            fields = join_names(sorted(self._others))
            yield f"The text stays in {fields}: only free text, names and addresses are masked."

    def _rename_warnings(self) -> Iterator[str]:
        for _, changes in operational_changes(self._mask, User):
            yield f"A user's name holds the text. From the redaction on, they sign in as “{changes['username']}”."
        for _, changes in operational_changes(self._mask, Sender):
            if "name" in changes:
                yield f"A sender's name holds the text. From the redaction on, it posts to /hooks/{changes['name']}."
        if any(changes.keys() - {"name"} for _, changes in operational_changes(self._mask, Sender, Issuer, TrustRule)):
            yield "The settings of a sender, an issuer or a trust rule hold the text. Once masked, they may not work."
        if any("query" in changes for _, changes in operational_changes(self._mask, AlertRule)):
            yield "An alert rule's query holds the text. Once masked, it may match other runs than it does now."


@dataclass(frozen=True)
class Excerpt:
    pointer: str
    before: str
    pseudonym: str
    after: str

    def __str__(self) -> str:
        return f"{self.before}{self.pseudonym}{self.after}"


@dataclass(frozen=True)
class EntryPreview:
    envelope: Envelope
    run: str | None  # the id of the run that it is part of
    excerpts: list[Excerpt]  # none for an entry that is replaced only because another is
    more: int


def preview(request: RedactionRequest, indexes: Sequence[int]) -> list[EntryPreview]:
    entries = sorted((entry.read() for entry in entries_at(indexes)), key=lambda entry: entry.index)
    mask = Mask.of(request) if entries else None
    return [_preview_entry(mask_entry(entry, mask), mask) for entry in entries if mask]


def _preview_entry(masked_entry: MaskedEntry, mask: Mask) -> EntryPreview:
    """Looks for the pseudonym in the masked entry, which works as well after the redaction as before."""
    pseudonym = mask.pseudonym
    entry, finder = masked_entry.new, RecordMasker(lambda text: f"{text} " if pseudonym in text.lower() else text)
    finder.record(replace(entry.record, replacements=()) if isinstance(entry.record, Redaction) else entry.record)
    finder.context(entry.context)
    places, run = finder.masked, entry.subject if isinstance(entry.record, (Run, Note)) else None
    if isinstance(entry.record, RecordedValues):
        places, run = [*places, *places_of_pseudonym(entry.index, mask, pseudonym)], entry.record.run
    excerpts = [_excerpt(place, pseudonym) for place in places[:MAX_EXCERPTS]]
    return EntryPreview(entry.envelope, run, excerpts, len(places) - len(excerpts))


def _excerpt(place: TextMatch, pseudonym: str) -> Excerpt:
    text = place.masked_value.rstrip()
    found = re.search(re.escape(pseudonym), text, re.IGNORECASE)
    assert found
    before, after = text[: found.start()], text[found.end() :]
    before = before if len(before) <= _EXCERPT_CONTEXT else f"…{before[-_EXCERPT_CONTEXT:]}"
    return Excerpt(
        place.pointer or "/",
        before,
        found[0],
        after if len(after) <= _EXCERPT_CONTEXT else f"{after[:_EXCERPT_CONTEXT]}…",
    )


def _field(place: TextMatch) -> str:
    return f"“{next(part for part in reversed(place.pointer.split('/')) if not part.isdecimal())}”"
