"""An entry before it is appended."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime

from infraledger.engine.entry_store import MICROSECOND
from infraledger.engine.index_keys import IndexKey, index_keys_of
from infraledger.engine.merged_runs import clock_offset_from_times, shift_time
from infraledger.protocol.envelopes import SALT_BYTES, Envelope, body_hash
from infraledger.records.credentials import without_credentials
from infraledger.records.entries import KIND_OF, Entry, serialize_body
from infraledger.records.fields import Record
from infraledger.records.masking import RecordMasker, may_be_masked, unescape_body
from infraledger.records.rules import Rules
from infraledger.records.runs import Run
from infraledger.records.times import EPOCH
from ledger.accounts.principals import Principal
from ledger.db.columns import hash64
from ledger.log.masks import Masks
from ledger.projections.entry_index import index_rows
from ledger.projections.entry_store import IndexRow, weight_of


@dataclass
class Draft:
    """An entry that is not in the log yet.

    Creating one serializes, hashes and indexes it, so that this is not done under the lock.
    """

    sender: Principal
    record: Record
    subject: str
    stack: str | None = None
    environment: str | None = None
    phase: str | None = None
    occurred_at: datetime | None = None
    deduplicate: bool = False  # if an equal record has the same subject, return that entry and append nothing
    duplicate_of: Entry[Record] | None = None  # set by a caller that has found the duplicate itself
    salt: bytes = field(init=False, default_factory=lambda: secrets.token_bytes(SALT_BYTES))

    def __post_init__(self) -> None:
        self.body = serialize_body(self.record, self.sender.context)
        # The parser removes credentials, but webhooks and commands create records without it.
        if may_be_masked(self.record) and not isinstance(self.record, (Run, Rules)):
            text = unescape_body(self.body)
            if without_credentials(text) != text:
                self.record = RecordMasker(without_credentials).record(self.record)
                self.body = serialize_body(self.record, self.sender.context)
        self.body_hash, self.weight = body_hash(self.salt, self.body), weight_of(self.body)
        self._masks: Masks | None = None
        # Most entries are indexed under all their keys at the time when they occurred, which is not known yet.
        keys = index_keys_of(self.to_entry(0, EPOCH + MICROSECOND, occurred_at=EPOCH))
        self._key_hashes = {key: hash64(*key) for key in keys} if set(keys.values()) == {EPOCH} else None

    def masked(self, masks: Masks) -> "Draft":
        """Keeps redacted texts out of the log. It also makes a resent record equal to its redacted entry."""
        is_needed = masks and masks is not self._masks and may_be_masked(self.record)
        draft = self
        if is_needed and (applicable := masks.applicable_to(unescape_body(self.body))):
            sender = replace(self.sender, context=RecordMasker(applicable).context(self.sender.context))
            draft = replace(self, sender=sender, record=applicable.record(self.record))
        draft._masks = masks
        return draft

    def time_of(self, now: datetime, earlier: Sequence[Entry[Record]]) -> datetime:
        """When it occurred by the ledger's clock. `earlier` are its subject's entries.

        A run's start can give its runner's clock offset when its ending cannot.
        """
        if not self.occurred_at:
            return now
        clocks = [(entry.context.sent_at, entry.received_at) for entry in earlier if isinstance(entry.record, Run)]
        offset = clock_offset_from_times([(self.sender.context.sent_at, now), *clocks])
        return min(shift_time(self.occurred_at, offset), now)

    def to_entry(self, index: int, now: datetime, occurred_at: datetime) -> Entry[Record]:
        envelope = Envelope(
            index=index,
            kind=KIND_OF[type(self.record)],
            received_at=now,
            occurred_at=occurred_at,
            sender=self.sender.id,
            source=str(self.sender.source),
            body_hash=self.body_hash,
            stack=self.stack,
            environment=self.environment,
            phase=self.phase,
            subject=self.subject,
        )
        return Entry(envelope, self.record, self.sender.context, body_size=len(self.body))

    def index_keys(self, entry: Entry[Record]) -> tuple[dict[IndexKey, datetime], list[IndexRow]]:
        """The keys of the entry that it became, and their rows."""
        if self._key_hashes is None:
            keys = index_keys_of(entry)
            return keys, index_rows(entry.index, keys)
        at, index = entry.envelope.occurred_at, entry.index
        return dict.fromkeys(self._key_hashes, at), [(number, at, index) for number in self._key_hashes.values()]
