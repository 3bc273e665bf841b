"""A redaction's part in values: masked values take the place of those that hold the text, under a new hash."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from itertools import islice

from django.db.models import Q

from infraledger.engine.index_keys import Target
from infraledger.records.masking import TextMatch, unescape_body
from infraledger.records.values import ValueChange
from ledger.accounts.errors import InvalidRequestError
from ledger.accounts.principals import Principal
from ledger.append import Draft
from ledger.log.masks import Mask, Masks
from ledger.values.models import STORED, ResourceValues, RunValues
from ledger.values.queries import Values, ValuesState, read_values
from ledger.values.storage import SerializedValues, delete_rows, masked_changes, parse_documents, write_values

_BATCH = 500


def values_containing(mask: Mask, since: int = 0, among: Collection[int] = ()) -> list[int]:
    """The entries, from `since` on or among those, whose values hold the text. It takes no lock."""
    rows = ResourceValues.objects.filter(Q(entry__gte=since) | Q(entry__in=among)).values_list("entry", "document")
    found: set[int] = set()
    documents = rows.iterator(chunk_size=_BATCH)
    while batch := list(islice(documents, _BATCH)):
        if mask.is_in(unescape_body(b"".join(document for _, document in batch))):
            found.update(entry for entry, document in batch if _holds_text(bytes(document), mask))
    return sorted(found)


def _holds_text(document: bytes, mask: Mask) -> bool:
    """In a value, and not only in the JSON around it."""
    changes = parse_documents([document]) if mask.is_in(unescape_body(document)) else []
    return masked_changes(changes, mask) != changes


def replace_with_masked(by: Principal, entries: Collection[int], mask: Mask, next_index: int) -> list[Draft]:
    """Call it under the log's lock, and append the drafts at `next_index`."""
    drafts: list[Draft] = []
    for row in RunValues.objects.filter(STORED, entry__in=entries).defer("terms", "words").order_by("entry"):
        stored = read_values(row)
        if stored.state is not ValuesState.STORED or stored.entry is None:  # a new hash would vouch for the edit
            raise InvalidRequestError(f"The values of the run {row.run} do not match the log. Purge them first.")
        values = SerializedValues.of(stored.changes).masked(Masks([mask]))
        record, envelope = replace(stored.entry.record, hash=values.hash, replaces=row.entry), stored.entry.envelope
        target = Target(envelope.stack or "", envelope.environment or "")
        write_values(next_index + len(drafts), record, target, values, row.received_at)
        delete_rows([row.entry])
        drafts.append(Draft(by, record, stored.entry.subject, *target))
    return drafts


def places_of_pseudonym(entry: int, mask: Callable[[str], str], pseudonym: str) -> Iterator[TextMatch]:
    """Where the entry's values have the pseudonym, or would have it."""
    row = RunValues.objects.filter(entry=entry).defer("terms", "words").first()
    values = read_values(row) if row else Values(ValuesState.NOT_RECORDED)
    for change in masked_changes(values.changes, mask):
        for field, value in zip(ValueChange._fields, change, strict=True):
            if pseudonym in str(value).lower():
                yield TextMatch(f"{change.address} {change.path}, {field}", str(value))
