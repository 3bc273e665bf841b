"""Verifies Ed25519 signatures (RFC 8032), so that an auditor needs nothing but Python.

It handles only public data, so it need not run in constant time. The server signs with `cryptography`.
"""

from __future__ import annotations

from hashlib import sha512
from typing import NamedTuple

_PRIME = 2**255 - 19
_ORDER = 2**252 + 27742317777372353535851937790883648493  # of the base point
_D = -121665 * pow(121666, -1, _PRIME) % _PRIME
_BASE_POINT = b"\x58" + b"\x66" * 31


class _Point(NamedTuple):
    """In projective coordinates: the affine point is (x/z, y/z)."""

    x: int
    y: int
    z: int = 1


def is_valid_signature(public_key: bytes, message: bytes, signature: bytes) -> bool:
    key, base = _decode(public_key), _decode(_BASE_POINT)
    commitment, scalar = signature[:32], int.from_bytes(signature[32:], "little")
    if key is None or base is None or len(signature) != 64 or scalar >= _ORDER:
        return False
    challenge = int.from_bytes(sha512(commitment + public_key + message).digest(), "little") % _ORDER
    # scalar * base - challenge * key, with one doubling for each bit of both.
    total, negated_key = _Point(0, 1), key._replace(x=-key.x)
    for bit in reversed(range(_ORDER.bit_length())):
        total = _add(total, total)
        if scalar >> bit & 1:
            total = _add(total, base)
        if challenge >> bit & 1:
            total = _add(total, negated_key)
    return _encode(total) == commitment


def _add(first: _Point, second: _Point) -> _Point:
    """The curve's addition law, which also holds for doubling and for the neutral point."""
    z = first.z * second.z % _PRIME
    xx, yy = first.x * second.x % _PRIME, first.y * second.y % _PRIME
    xy = (first.x * second.y + first.y * second.x) % _PRIME
    product = _D * xx * yy % _PRIME
    x_divisor, y_divisor = (z * z + product) % _PRIME, (z * z - product) % _PRIME
    return _Point(z * xy * y_divisor % _PRIME, z * (yy + xx) * x_divisor % _PRIME, x_divisor * y_divisor % _PRIME)


def _encode(point: _Point) -> bytes:
    inverse = pow(point.z, -1, _PRIME)
    x, y = point.x * inverse % _PRIME, point.y * inverse % _PRIME
    return (y | (x & 1) << 255).to_bytes(32, "little")


def _decode(data: bytes) -> _Point | None:
    """None unless `data` is the one encoding of a point on the curve."""
    is_odd, y = divmod(int.from_bytes(data, "little"), 1 << 255)
    if len(data) != 32 or y >= _PRIME:
        return None
    square = (y * y - 1) * pow(_D * y * y + 1, -1, _PRIME) % _PRIME
    x = pow(square, (_PRIME + 3) // 8, _PRIME)
    if x * x % _PRIME != square:
        x = x * pow(2, (_PRIME - 1) // 4, _PRIME) % _PRIME
    if x * x % _PRIME != square or (is_odd and not x):
        return None
    return _Point(x if x & 1 == is_odd else _PRIME - x, y)
