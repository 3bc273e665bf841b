"""Rehashes the whole log, follows its keys, and compares the index, the projections and the values with it."""

from collections.abc import Callable
from dataclasses import dataclass

from django.db import connection, transaction

from infraledger.audit.verify.trusted_keys import TrustedKeys, verify_key_change
from infraledger.protocol import VerificationError
from infraledger.protocol.checkpoints import Checkpoint
from infraledger.protocol.notes import VerifierKey
from infraledger.protocol.tree import Frontier, leaf_hash
from infraledger.records.administration import KeyChange, Opening
from infraledger.records.entries import Entry
from infraledger.records.fields import Record
from infraledger.records.times import EPOCH
from ledger.log.checkpoint_signer import LogDivergedError, read_keyring
from ledger.log.entries import pages_of_log
from ledger.log.errors import LogCorruptError
from ledger.log.head import current_frontier
from ledger.log.masks import ReplacementChecker
from ledger.log.models import LogEntry
from ledger.log.signing_keys import KeyringSnapshot
from ledger.projections import registry
from ledger.projections.cursor import await_projections
from ledger.projections.models import ProjectionState
from ledger.projections.replay import REBUILD_ADVICE, IndexChecker, ProgressCallback, check_projections, no_progress
from ledger.runs.models import RunRow
from ledger.values.integrity import ValuesChecker

_EntryCallback = Callable[[Entry[Record]], None]


@dataclass(frozen=True)
class IntegrityCheckResult:
    entries: int
    runs: int | None  # None if the projections were not checked, because an upgrade has yet to rebuild them


def check_integrity(progress: ProgressCallback = no_progress) -> IntegrityCheckResult:
    """Raises LogCorruptError for the first bad entry. Reads one snapshot, so it does not block appends."""
    await_projections()
    snapshot = _read_keyring()  # before the snapshot, so that the snapshot has every entry that was signed
    outermost = not connection.in_atomic_block
    with transaction.atomic():
        if outermost:
            connection.cursor().execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
        head, state = current_frontier(), ProjectionState.objects.first()
        values, index = ValuesChecker(), IndexChecker()

        def check_entry(entry: Entry[Record]) -> None:
            values.add(entry)
            index.add(entry)

        check_signed_log(head, snapshot, progress, check_entry)
        values.finish(head.size)
        # The errors from here on say that the log itself is sound.
        if state is None or state.size > head.size:
            raise LogCorruptError(head.size, f"The projections' cursor is missing, or past it. {REBUILD_ADVICE}")
        if state.is_upgrading or state.version != registry.VERSION:
            return IntegrityCheckResult(head.size, None)
        index.check(head.size)
        return IntegrityCheckResult(head.size, check_projections(state.size, progress)[RunRow])


def check_signed_log(
    head: Frontier, snapshot: KeyringSnapshot, progress: ProgressCallback, on_entry: _EntryCallback | None = None
) -> TrustedKeys:
    """Checks the entries and the keys, without the projections."""
    if head.size < (signed := snapshot.checkpoint.size) and not LogEntry.objects.filter(index=head.size).exists():
        advice = "Restore a newer backup, or see “infraledger-server recover --help”."
        raise LogCorruptError(
            head.size, f"It is missing: the log ends before it, and {signed:,} entries were signed. {advice}"
        )
    keys = check_log(head, snapshot.checkpoint, progress, on_entry) or TrustedKeys(snapshot.signer.verifier)
    _check_signature(snapshot, keys)
    return keys


def _read_keyring() -> KeyringSnapshot:
    try:
        return read_keyring()
    except LogDivergedError as error:
        raise LogCorruptError(0, f"There is no sound checkpoint to check it against. {error}") from None


def _check_signature(snapshot: KeyringSnapshot, keys: TrustedKeys) -> None:
    try:
        keys.open(snapshot.note)
    except VerificationError as error:
        raise LogCorruptError(0, f"There is no sound checkpoint to check it against. {error}") from None
    if (
        keys.current not in snapshot.signers.keys() | _read_keyring().signers.keys()
    ):  # it may have been rotated meanwhile
        index = keys.handovers[-1].index if keys.handovers else 0
        raise LogCorruptError(index, "It names the log's key, and the key folder does not hold that key.")


def _keys_after(entry: Entry[Record], keys: TrustedKeys | None, before: Frontier) -> TrustedKeys | None:
    try:
        if isinstance(entry.record, Opening) and entry.index == 0:
            return TrustedKeys(VerifierKey.read(entry.record.key))
        if isinstance(entry.record, KeyChange) and keys:
            handover = verify_key_change(entry.record, entry.index, before.root)
            if handover.old != keys.current:
                raise VerificationError("The key that hands over was not the log's key.")
            # The key folder, rather than the old key, is what vouches for a new origin here.
            return TrustedKeys(keys.first, (*keys.handovers, handover)).with_handovers([])
    except VerificationError as error:
        raise LogCorruptError(entry.index, str(error).removeprefix(f"Entry {entry.index}: ")) from None
    return keys


def check_log(
    head: Frontier, signed: Checkpoint, progress: ProgressCallback, on_entry: _EntryCallback | None = None
) -> TrustedKeys | None:
    """Checks the entries alone. Returns the keys that they name, or None for an empty log."""
    frontier, received_at, keys, replaced = Frontier(), EPOCH, None, ReplacementChecker()
    progress("Hashing entries", 0, head.size)
    for page in pages_of_log(max(head.size, signed.size)):
        for stored in page:
            before = frontier
            frontier, completed = before.extended(leaf_hash(stored.envelope))
            if b"".join(completed) != stored.hashes:
                raise LogCorruptError(stored.index, "Its envelope is not the one that was hashed into the tree.")
            entry = stored.read()
            replaced.add(stored, entry)
            if on_entry:
                on_entry(entry)
            envelope, keys = entry.envelope, _keys_after(entry, keys, before)
            if envelope.received_at < received_at:
                raise LogCorruptError(stored.index, "It was received before the entry that precedes it.")
            received_at = envelope.received_at
            if frontier.size == signed.size and frontier.root != signed.root:
                raise LogCorruptError(
                    stored.index, "It, or an earlier entry, was rewritten: the root is not the signed one."
                )
        progress("Hashing entries", frontier.size, head.size)
    if frontier != head or LogEntry.objects.filter(index__gte=head.size).exists():
        raise LogCorruptError(head.size, "The head of the log does not match its entries.")
    replaced.check()
    return keys
