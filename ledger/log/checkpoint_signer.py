"""Signs checkpoints and receipts.

Whatever it signs must extend the last checkpoint, so two histories are never signed.
"""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from django.conf import settings
from django.db import connection

from infraledger.controls import assessment
from infraledger.protocol import VerificationError
from infraledger.protocol.checkpoints import Checkpoint, Receipt
from infraledger.protocol.notes import VerifierKey, has_signature_line, signed_note
from infraledger.protocol.tree import Frontier, verify_consistency
from infraledger.records.administration import KeyChange, Opening
from infraledger.records.fields import Record
from ledger.log.durability import UnreplicatedError, locked_head
from ledger.log.entries import entries_at
from ledger.log.errors import LogCorruptError
from ledger.log.head import current_frontier
from ledger.log.key_folder import KeyFolder
from ledger.log.keyring import keyring
from ledger.log.signing_keys import KeyringSnapshot, SigningKey
from ledger.log.tree import StoredTree

# Quotes inside a JSON string are escaped, so no stack's name can look like this.
NAMES_A_KEY = """(index = 0 OR position('"kind":"key"'::bytea IN envelope) > 0)"""
_NEWEST_KEY_ENTRY = f"SELECT max(index) FROM log_entry WHERE index >= %s AND index < %s AND {NAMES_A_KEY}"

logger = logging.getLogger(__name__)


def newest_key(start: int, end: int) -> tuple[int, str] | None:
    """The index of the last entry in that range that names a signing key, and that key."""
    if start >= end:
        return None
    with connection.cursor() as cursor:
        cursor.execute(_NEWEST_KEY_ENTRY, [start, end])
        (index,) = cursor.fetchone()
    if index is None:
        return None
    record = entries_at([index])[0].read().record
    if not isinstance(record, (Opening, KeyChange)):
        raise LogCorruptError(index, "It names no key.")
    return index, record.key


class RecentEntries(NamedTuple):
    """The last entries of the log, where the caller has read them anyway. They save `verify_head` two queries."""

    before: Frontier
    hashes: Sequence[bytes]
    names_a_key: bool


class LogDivergedError(Exception):
    """The database and the keyring do not belong together, so the ledger appends and signs nothing."""

    def __init__(self, cause: str, advice: str | None = None) -> None:
        partners = ", the keys and the storage" if settings.INFRALEDGER_SIGNING_KEYS else " and the key folder"
        advice = advice or f"Put back the database{partners} that belong together."
        super().__init__(f"The ledger appends nothing, so as not to sign two histories. {cause} {advice}")


def key_folder() -> KeyFolder:
    return KeyFolder(settings.INFRALEDGER_KEY_DIR)


def read_keyring() -> KeyringSnapshot:
    with _keyring_errors():
        return keyring().read()


def save_verified_checkpoint(note: str) -> None:
    """Saves a checkpoint that was kept elsewhere, if it is larger than the last one or the last one is lost.

    It needs no database. The caller must have verified the note's signature.
    """
    offered, keys = Checkpoint.read(note), keyring()

    def check_consistent(stored: Sequence[Checkpoint]) -> None:
        if any(saved.size == offered.size and saved != offered for saved in stored):
            raise LogDivergedError(f"That checkpoint and the last one differ over the first {offered.size:,} entries.")

    with _keyring_errors():
        if offered.origin != (origin := keys.signer().verifier.name):
            raise LogDivergedError(f"That checkpoint is of the log {offered.origin}, and the key of {origin}.")
        if isinstance(keys, KeyFolder):
            keys.restore_missing_checkpoint(note)
        keys.save_checkpoint(note, offered, check_consistent)


class CheckpointSigner:
    """Lives for one append or one request. Create it before reading the head, unless the head is locked."""

    def __init__(self) -> None:
        self._keyring = keyring()
        self.tree = StoredTree()
        with _keyring_errors():
            self._snapshot = self._keyring.read()
            signers = self._snapshot.signers.values()
            self._last_signer = next(
                (key for key in signers if has_signature_line(self._snapshot.note, key.verifier)), None
            )
        self._signer, self._last = self._last_signer or self._snapshot.signer, self._snapshot.checkpoint
        self._replicated = self._last.size  # entries known to have reached the replica
        if self._last.origin != self.key.name:
            raise LogDivergedError(
                f"The last checkpoint is of the log {self._last.origin}, and the key of {self.key.name}."
            )

    @property
    def key(self) -> VerifierKey:
        return self._signer.verifier

    @property
    def is_stale(self) -> bool:
        """Whether the key was rotated after the keyring was read."""
        with _keyring_errors():
            return self._keyring.verifiers() != self._snapshot.signers.keys()

    def verify_head(self, frontier: Frontier, recent: RecentEntries | None = None) -> None:
        """Raises LogDivergedError unless the tree extends the last checkpoint, and the keyring has the log's key."""
        if frontier.size < self._last.size:
            raise LogDivergedError(
                f"The database holds {frontier.size:,} entries, but {self._last.size:,} have been signed: "
                "it is an older copy, or has lost entries.",
                "Restore a newer backup, or see “infraledger-server recover --help”.",
            )
        if recent:
            self.tree.cache_frontier(recent.before)
            for index, hashes in enumerate(recent.hashes, recent.before.size):
                self.tree.cache_entry(index, hashes)
        self.tree.cache_frontier(frontier)
        self._require_consistent(self._signer.checkpoint(frontier), [*self._snapshot.earlier, self._last])
        # A checkpoint shows that its signer was in force at its size, so only later entries can name another.
        try:
            end = recent.before.size if recent and not recent.names_a_key else frontier.size
            if named := newest_key(self._last.size if self._last_signer else 0, end):
                self._snapshot = self._keyring.read()  # the key may be newer than the snapshot
                self._signer = self._signer_for(*named)
        except LogCorruptError as error:
            raise LogDivergedError(f"The log's key cannot be told. {error}") from None

    def follow_key_change(self, index: int, record: Record) -> None:
        """Call for each entry as it is written, since the tree that holds a key change is the new key's to sign."""
        if isinstance(record, KeyChange):
            self._snapshot = self._keyring.read()
            self._signer = self._signer_for(index, record.key)

    def mark_replicated(self, frontier: Frontier) -> None:
        """Call with the head that a `locked_head` block has just committed, to spare `sign` a commit of its own."""
        self._replicated = frontier.size

    def sign(self, frontier: Frontier) -> str:
        """Call outside any transaction, and only for a committed tree that is consistent with a verified head."""
        checkpoint, confirmed = self._signer.checkpoint(frontier), {self._last, *self._snapshot.earlier}
        if checkpoint.size > self._replicated:
            self._await_replica(checkpoint)
        note = self._signer.sign(checkpoint)

        def check_consistent(stored: Sequence[Checkpoint]) -> None:
            self._require_consistent(checkpoint, [saved for saved in stored if saved not in confirmed])

        with _keyring_errors():
            self._keyring.save_checkpoint(note, checkpoint, check_consistent)
        if self._signer is self._snapshot.successor:
            self._retire_predecessor()
        return note

    def sign_manifest(self, text: str) -> str:
        """Signs a bundle's list of files. Its first line is not a log's origin, so it cannot pass for a checkpoint."""
        return signed_note(text, self.key, self._signer.private_key.sign(text.encode()))

    def receipts(self, frontier: Frontier, envelopes: Sequence[tuple[int, bytes]]) -> list[Receipt]:
        """A receipt for each (index, envelope), all under one checkpoint."""
        note = self.sign(frontier)
        proofs = self.tree.inclusion_proofs([index for index, _ in envelopes], frontier.size)
        return [
            Receipt(envelope, index, proof, note) for (index, envelope), proof in zip(envelopes, proofs, strict=True)
        ]

    def _signer_for(self, index: int, key: str) -> SigningKey:
        for verifier, signer in self._snapshot.signers.items():
            if str(verifier) == key:
                return signer
        if index == 0:
            raise LogDivergedError("The database's log was opened under another key.")
        raise LogDivergedError(
            f"Entry {index} changed the log's key to one that {self._keyring.place} does not hold.",
            "Put that key back or, if it is lost, see “infraledger-server recover --help”.",
        )

    def _await_replica(self, checkpoint: Checkpoint) -> None:
        with locked_head() as head:
            if head.frontier.size < checkpoint.size:  # behind a pooler, a promotion does not end the connection
                raise UnreplicatedError
            self.tree = StoredTree()
            self._require_consistent(checkpoint, [self._signer.checkpoint(head.frontier)])
        self._replicated = checkpoint.size

    def _retire_predecessor(self) -> None:
        """Call only once the new key's checkpoint is on disk: after that, the old key is never needed."""
        try:
            self._keyring.promote(self._signer)
        except OSError as error:  # the new key still works from its own file
            logger.warning("The retired signing key could not be destroyed: %s", error)

    def _require_consistent(self, ours: Checkpoint, others: Sequence[Checkpoint]) -> None:
        ordered = (sorted((other, ours), key=lambda checkpoint: checkpoint.size) for other in others)
        pairs = [(old, new) for old, new in ordered if old.size]
        try:
            proofs = self.tree.consistency_proofs([(old.size, new.size) for old, new in pairs])
            for (old, new), proof in zip(pairs, proofs, strict=True):
                verify_consistency(old.size, old.root, new.size, new.root, proof)
        except (VerificationError, LogCorruptError):
            size = max(old.size for old, _ in pairs)
            raise LogDivergedError(
                f"The database's first {size:,} entries are not the ones that were signed."
            ) from None


def opening_record(key: VerifierKey) -> Opening:
    return Opening(origin=key.name, key=str(key), controls=assessment.CONTROLS_VERSION)


def verified_head() -> tuple[CheckpointSigner, Frontier]:
    checkpoint_signer, frontier = CheckpointSigner(), current_frontier()
    while checkpoint_signer.is_stale:  # the head is not locked, so it may include a key change after the keys were read
        checkpoint_signer, frontier = CheckpointSigner(), current_frontier()
    checkpoint_signer.verify_head(frontier)
    return checkpoint_signer, frontier


def current_checkpoint() -> str:
    checkpoint_signer, frontier = verified_head()
    return checkpoint_signer.sign(frontier)


def current_receipt(index: int) -> Receipt:
    checkpoint_signer, frontier = verified_head()
    return checkpoint_signer.receipts(frontier, [(entry.index, entry.envelope) for entry in entries_at([index])])[0]


@contextmanager
def _keyring_errors() -> Iterator[None]:
    try:
        yield
    except FileNotFoundError as error:
        if keyring().is_remote:
            advice = "Give it the newest one with “infraledger-server key keep-checkpoint FILE”."
            raise LogDivergedError(f"The storage has no checkpoint under “{error.filename}”.", advice) from None
        raise LogDivergedError(f"The key folder has no file “{str(error.filename).rpartition('/')[2]}”.") from None
    except VerificationError as error:
        damaged = "stored checkpoint" if keyring().is_remote else "key folder"
        raise LogDivergedError(f"The {damaged} is damaged. {error}") from None


class CheckpointSizeError(Exception):
    """No checkpoint of that size can be signed. The message is shown to the caller."""


def checkpoint_at(size: int | None) -> str:
    """With no size, the current checkpoint."""
    checkpoint_signer, frontier = verified_head()
    if size is None:
        return checkpoint_signer.sign(frontier)
    if not 0 < size <= frontier.size:
        raise CheckpointSizeError(
            f"A checkpoint is a number of entries, from 1 to the {frontier.size} that the log holds."
        )
    if change := newest_key(size, frontier.size):
        raise CheckpointSizeError(
            f"The key that signed the log at that size was retired in entry {change[0]}. "
            f"Name a checkpoint of {change[0] + 1} or more, or that of an earlier export."
        )
    return checkpoint_signer.sign(checkpoint_signer.tree.frontier_at(size))
