"""Checks a receipt, or a checkpoint that somebody saved earlier."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from infraledger.audit.verify.results import CannotCheckError, VerificationResult
from infraledger.audit.verify.trusted_keys import TrustedKeys
from infraledger.protocol import VerificationError
from infraledger.protocol.checkpoints import Checkpoint, Receipt
from infraledger.protocol.notes import BadSignatureError
from infraledger.protocol.tree import Span, inclusion_spans, leaf_hash, verify_consistency

ConsistencyProof = Sequence[bytes]  # that one tree extends another
ProofSource = Callable[[int, int], Sequence[ConsistencyProof]]  # gives the proofs to try between two sizes


def no_proofs(old_size: int, new_size: int) -> Sequence[ConsistencyProof]:
    return ()


@dataclass(frozen=True)
class SavedCheckpoint:
    name: str
    note: str
    receipt: Receipt | None = None

    @classmethod
    def read(cls, name: str, text: str) -> SavedCheckpoint:
        receipt = Receipt.read(text) if text.startswith("c2sp.org/") else None
        saved = cls(name, receipt.checkpoint if receipt else text, receipt)
        Checkpoint.read(saved.note)
        return saved

    @property
    def stated_size(self) -> int:
        return Checkpoint.read(self.note).size

    def open(self, keys: TrustedKeys) -> Checkpoint:
        try:
            return keys.verify(self.receipt)[1] if self.receipt else keys.open(self.note)
        except BadSignatureError as error:
            raise CannotCheckError(f"This copy is damaged, so nothing can be compared with it. {error}") from None


def require_proof(old: Checkpoint, new: Checkpoint, source: ProofSource) -> None:
    if not (proofs := source(old.size, new.size)):
        raise CannotCheckError(
            f"Only a proof can show that the log of {new.size:,} entries extends that of {old.size:,}. Add --url and "
            f"the ledger's address. Or save /api/v1/log/consistency?from={old.size}&to={new.size}, and give it with "
            "--proof."
        )
    for proof in proofs:
        with suppress(VerificationError):
            verify_consistency(old.size, old.root, new.size, new.root, proof)
            return
    raise VerificationError(
        f"No proof that was given leads from the tree of {old.size:,} entries to that of {new.size:,}. If one is the "
        f"answer of /api/v1/log/consistency?from={old.size}&to={new.size}, the key has signed two histories."
    )


def verify_receipt(
    name: str,
    receipt: Receipt,
    keys: TrustedKeys,
    saved: Sequence[SavedCheckpoint] = (),
    proofs: ProofSource = no_proofs,
) -> VerificationResult:
    """`proofs` are needed to compare the receipt's checkpoint with saved ones of other sizes."""
    outcome = VerificationResult()
    try:
        outcome.envelope, outcome.checkpoint = keys.verify(receipt)
    except VerificationError as error:
        outcome.fail(name, error, entry=receipt.index)
        return outcome
    outcome.notes += keys.data_loss_messages
    for other_saved in saved:
        try:
            other = other_saved.open(keys)
            sides = sorted([(other, other_saved.receipt), (outcome.checkpoint, receipt)], key=lambda side: side[0].size)
            _check_consistent(sides[0][0], *sides[1], proofs)
            outcome.agrees_with.append((other_saved.name, other.size))
        except VerificationError as error:
            outcome.fail(other_saved.name, error)
    return outcome


def _check_consistent(old: Checkpoint, new: Checkpoint, receipt: Receipt | None, proofs: ProofSource) -> None:
    if (root := _root_from_receipt(old.size, new, receipt)) is not None:
        if root != old.root:
            raise VerificationError(
                f"The key has signed two histories: they differ within the first {old.size:,} entries."
            )
    else:
        require_proof(old, new, proofs)


def _root_from_receipt(size: int, checkpoint: Checkpoint, receipt: Receipt | None) -> bytes | None:
    """A receipt's own hashes give the roots of a few earlier trees, such as the one just before its entry."""
    if size == checkpoint.size:
        return checkpoint.root
    known = {}
    if receipt:
        known = dict(zip(inclusion_spans(receipt.index, checkpoint.size), receipt.proof))
        known[Span(receipt.index, receipt.index + 1)] = leaf_hash(receipt.envelope)
    earlier = Span(0, size)
    return earlier.hash(known) if all(part in known for part in earlier.perfect_parts()) else None
