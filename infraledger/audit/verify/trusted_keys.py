"""Which keys to trust, and for which trees, starting from the one key that somebody supplies.

The supplied key may be any that the log has had, because both keys sign a handover and so it can be followed either
way. Handovers come from the log's `key` entries, or from a saved response of `GET /log/keys`, which is how a lone
receipt, or a bundle older than the supplied key, is checked.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from infraledger.audit.verify.results import CannotCheckError
from infraledger.protocol import VerificationError
from infraledger.protocol.checkpoints import Checkpoint, Receipt, open_checkpoint
from infraledger.protocol.envelopes import Envelope
from infraledger.protocol.handovers import Handover, open_handover
from infraledger.protocol.notes import VerifierKey, has_signature_line
from infraledger.records.administration import KeyChange, Opening
from infraledger.records.entries import Entry
from infraledger.records.fields import Record

_KEY_CHANGE_HINT = (
    "If the ledger has changed its key, add --url and the ledger's address, or give --keys. "
    "If that does not help, the key or the file is not that ledger's."
)


@dataclass(frozen=True)
class TrustedKeys:
    """An unbroken chain of keys, linked by handovers."""

    first: VerifierKey
    handovers: tuple[Handover, ...] = ()

    @property
    def all(self) -> tuple[VerifierKey, ...]:
        return (self.first, *(handover.new for handover in self.handovers))

    @property
    def current(self) -> VerifierKey:
        return self.all[-1]

    @property
    def data_loss_messages(self) -> list[str]:
        return [handover.data_loss_message for handover in self.handovers if handover.abandoned]

    def signer_of(self, size: int) -> VerifierKey:
        return next((handover.old for handover in self.handovers if size <= handover.index), self.current)

    def open(self, note: str) -> Checkpoint:
        """Verifies that the checkpoint is signed by the key that was current at its size, and returns it."""
        stated = Checkpoint.read(note)
        size = stated.size
        self.check_not_abandoned(stated)
        if not any(has_signature_line(note, key) for key in self.all):
            raise CannotCheckError(f"It is not signed by the key that you gave. {_KEY_CHANGE_HINT}")
        try:
            checkpoint = open_checkpoint(note, self.signer_of(size))
        except VerificationError:
            self._raise_if_signer_retired(note, size)
            raise
        if any(handover.index == size and handover.last != checkpoint for handover in self.handovers):
            raise VerificationError(f"The tree of {size} entries is not the one at which its key was retired.")
        return checkpoint

    def check_not_abandoned(self, checkpoint: Checkpoint) -> None:
        for handover in self.handovers:
            if handover.abandons(checkpoint):
                raise VerificationError(
                    f"The ledger has abandoned the tree of {checkpoint.size:,} entries. {handover.data_loss_message}"
                )

    def verify(self, receipt: Receipt) -> tuple[Envelope, Checkpoint]:
        for handover in self.handovers:
            # The entry survived the restore, though the receipt's checkpoint also covers lost entries.
            if receipt.index < handover.index and handover.abandons(Checkpoint.read(receipt.checkpoint)):
                return receipt.verify(handover.old)
        return receipt.verify(self.signer_of(self.open(receipt.checkpoint).size))

    def with_handovers(self, handovers: Iterable[Handover]) -> TrustedKeys:
        """These keys and those that the handovers lead to, earlier or later. All must form one chain."""
        chain = sorted({*self.handovers, *handovers}, key=lambda handover: handover.index)
        for before, after in zip(chain, chain[1:]):
            if before.index == after.index or before.new != after.old:
                raise VerificationError(
                    f"The key change at entry {after.index} does not follow that at {before.index}."
                )
        keys = TrustedKeys(chain[0].old, tuple(chain)) if chain else self
        if self.first not in keys.all:
            raise CannotCheckError(f"The key {self.first} is not one of this log's keys. {_KEY_CHANGE_HINT}")
        if len(set(keys.all)) < len(keys.all):
            raise VerificationError("A key change brings back a retired key.")
        for handover in chain[keys.all.index(self.first) :]:
            if not handover.is_endorsed and handover not in self.handovers:  # anybody could forge it
                raise CannotCheckError(
                    f"{handover.data_loss_message} The key given has not signed that. "
                    "Ask the operators for the new key."
                )
        return keys

    def _raise_if_signer_retired(self, note: str, size: int) -> None:
        for handover in self.handovers:
            if handover.index < size and _has_signed(handover.old, note):
                raise VerificationError(
                    f"The tree of {size} entries is signed by the key {handover.old.id.hex()}, "
                    f"which was retired at entry {handover.index}."
                )


def verify_key_entries(
    trusted: TrustedKeys, entries: Iterable[Entry[Record]], root_at: Callable[[int], bytes]
) -> TrustedKeys:
    """Verifies a log's `opening` and `key` entries, ignoring others, and returns the chain of keys that they give.

    `root_at(index)` is the root of the tree before an entry. It is called only for `key` entries.
    """
    opened_with, handovers = None, []
    for entry in entries:
        if entry.index == 0 and isinstance(entry.record, Opening):
            opened_with = VerifierKey.read(entry.record.key)
        elif isinstance(entry.record, KeyChange):
            handovers.append(verify_key_change(entry.record, entry.index, root_at(entry.index)))
    keys = trusted.with_handovers(handovers)
    if keys.first != opened_with:
        raise VerificationError(
            f"Entry 0: The log was opened under another key, and no key change leads to {trusted.first}."
        )
    return keys


def verify_key_change(change: KeyChange, index: int, root_before: bytes) -> Handover:
    try:
        handover = open_handover(change.handover)
    except VerificationError as error:
        raise VerificationError(f"Entry {index}: {error}") from None
    if (handover.index, handover.last.root) != (index, root_before):
        raise VerificationError(f"Entry {index}: The key change was signed for another place, or another history.")
    stated = Checkpoint.read(change.abandoned) if change.abandoned else None
    lost = (index, stated.size) if stated else (None, None)
    if (stated, (change.lost_from, change.lost_until)) != (handover.abandoned, lost):
        raise VerificationError(f"Entry {index}: What it says was lost is not what the keys signed.")
    if str(handover.new) != change.key:
        raise VerificationError(f"Entry {index}: The new key is not the one that was handed over to.")
    return handover


def read_handovers(text: str) -> list[Handover]:
    """Reads a response of `GET /log/keys`. It need not be trusted: `TrustedKeys.with_handovers` checks the chain."""
    try:
        notes = [change["handover"] for change in json.loads(text.lstrip("\ufeff"))["changes"]]
    except (ValueError, KeyError, TypeError, RecursionError):
        notes = [None]
    if not all(isinstance(note, str) for note in notes):
        raise VerificationError("This is not a list of key changes, as /api/v1/log/keys gives.")
    return [open_handover(note) for note in notes]


def _has_signed(key: VerifierKey, note: str) -> bool:
    try:
        open_checkpoint(note, key)
    except VerificationError:
        return False
    return True
