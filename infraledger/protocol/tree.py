"""RFC 6962's Merkle tree: hashing, the shape of proofs, and checking them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from hashlib import sha256
from typing import NamedTuple

from infraledger.protocol import VerificationError

HASH_BYTES = 32


class Span(NamedTuple):
    """The leaves under one node: from `start`, up to but not including `end`."""

    start: int
    end: int

    def halves(self) -> tuple[Span, Span]:
        middle = self.start + (1 << ((self.end - self.start - 1).bit_length() - 1))
        return Span(self.start, middle), Span(middle, self.end)

    def perfect_parts(self) -> Iterator[Span]:
        """Its subtrees whose sizes are powers of two, left to right. Only these never change, so they are stored."""
        start = self.start
        while start < self.end:
            end = start + (1 << ((self.end - start).bit_length() - 1))
            yield Span(start, end)
            start = end

    def hash(self, perfect: Mapping[Span, bytes]) -> bytes:
        return _fold_hashes([perfect[part] for part in self.perfect_parts()])


class Frontier(NamedTuple):
    """The state needed to append to a tree: the hashes of its perfect subtrees, left to right."""

    size: int = 0
    hashes: tuple[bytes, ...] = ()

    @property
    def root(self) -> bytes:
        return _fold_hashes(self.hashes)

    def extended(self, leaf: bytes) -> tuple[Frontier, list[bytes]]:
        """The tree with one more leaf, and the hashes of the subtrees of 1, 2, 4… leaves that end with it."""
        hashes, completed = list(self.hashes), [leaf]
        while self.size >> (len(completed) - 1) & 1:
            completed.append(node_hash(hashes.pop(), completed[-1]))
        return Frontier(self.size + 1, (*hashes, completed[-1])), completed


class TreeHasher:
    """Hashes a whole log. It changes in place, and so makes no new Frontier for each leaf."""

    def __init__(self) -> None:
        self.size = 0
        self._hashes: list[bytes] = []

    @property
    def root(self) -> bytes:
        return _fold_hashes(self._hashes)

    def add(self, data: bytes) -> bytes:
        """Returns the leaf's hash."""
        leaf = node = leaf_hash(data)
        carry, self.size = self.size, self.size + 1
        while carry & 1:
            node, carry = node_hash(self._hashes.pop(), node), carry >> 1
        self._hashes.append(node)
        return leaf


def leaf_hash(data: bytes) -> bytes:
    return sha256(b"\x00" + data).digest()


def node_hash(left: bytes, right: bytes) -> bytes:
    return sha256(b"\x01" + left + right).digest()


def inclusion_spans(index: int, size: int) -> list[Span]:
    """The nodes that prove a leaf, from its sibling upward."""
    if not 0 <= index < size:
        raise VerificationError(f"A tree of {size} entries has no entry {index}.")
    span, siblings = Span(0, size), []
    while span.end - span.start > 1:
        left, right = span.halves()
        span, sibling = (left, right) if index < left.end else (right, left)
        siblings.append(sibling)
    return siblings[::-1]


def consistency_spans(old_size: int, new_size: int) -> list[Span]:
    """The nodes that prove that one tree extends another, from the old tree's last subtree upward."""
    if not 0 < old_size <= new_size:
        raise VerificationError(f"There is no proof from a tree of {old_size} entries to one of {new_size}.")
    span, siblings = Span(0, new_size), []
    while span.end != old_size:
        left, right = span.halves()
        span, sibling = (left, right) if old_size <= left.end else (right, left)
        siblings.append(sibling)
    if span.start > 0:  # otherwise this is the old root, which the verifier has
        siblings.append(span)
    return siblings[::-1]


def verify_inclusion(leaf: bytes, index: int, size: int, proof: Sequence[bytes], root: bytes) -> None:
    reached = _check_hash_size(leaf)
    for span, sibling in _pair_with_spans(inclusion_spans(index, size), proof):
        reached = node_hash(sibling, reached) if span.end <= index else node_hash(reached, sibling)
    if reached != root:
        raise VerificationError(
            f"The proof does not lead from entry {index} to the root of the tree of {size} entries."
        )


def verify_consistency(old_size: int, old_root: bytes, new_size: int, new_root: bytes, proof: Sequence[bytes]) -> None:
    old = new = old_root
    for span, sibling in _pair_with_spans(consistency_spans(old_size, new_size), proof):
        if span.end == old_size:
            old = new = sibling
        elif span.end < old_size:
            old, new = node_hash(sibling, old), node_hash(sibling, new)
        else:
            new = node_hash(new, sibling)
    if (old, new) != (old_root, new_root):
        raise VerificationError(f"The tree of {new_size} entries does not extend the tree of {old_size}.")


def _fold_hashes(hashes: Sequence[bytes]) -> bytes:
    if not hashes:
        return sha256().digest()
    joined = hashes[-1]
    for left in reversed(hashes[:-1]):
        joined = node_hash(left, joined)
    return joined


def _pair_with_spans(spans: Sequence[Span], proof: Sequence[bytes]) -> Iterator[tuple[Span, bytes]]:
    if len(proof) != len(spans):
        raise VerificationError(f"The proof has {len(proof)} hashes where {len(spans)} are needed.")
    return zip(spans, map(_check_hash_size, proof))


def _check_hash_size(digest: bytes) -> bytes:
    if len(digest) != HASH_BYTES:
        raise VerificationError(f"A hash has {len(digest)} bytes, not {HASH_BYTES}.")
    return digest
