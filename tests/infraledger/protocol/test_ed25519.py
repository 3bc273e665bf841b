import random

import pytest
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from infraledger.protocol.ed25519 import is_valid_signature

ORDER = 2**252 + 27742317777372353535851937790883648493


def openssl_accepts(key, message, signature):
    try:
        Ed25519PublicKey.from_public_bytes(key).verify(signature, message)
    except InvalidSignature:
        return False
    return True


def flipped(data, chance):
    return (int.from_bytes(data, "little") ^ 1 << chance.randrange(len(data) * 8)).to_bytes(len(data), "little")


@pytest.mark.parametrize("seed", range(12))
def test_it_agrees_with_openssl_on_true_and_altered_signatures(seed):
    chance = random.Random(seed)
    private, message = Ed25519PrivateKey.from_private_bytes(chance.randbytes(32)), chance.randbytes(1 + seed * 20)
    key, signature = private.public_key().public_bytes_raw(), private.sign(message)
    unreduced = (int.from_bytes(signature[32:], "little") + ORDER).to_bytes(32, "little")
    cases = [
        (key, message, signature),
        (flipped(key, chance), message, signature),
        (key, flipped(message, chance), signature),
        (key, message, flipped(signature, chance)),
        (key, message, signature[:32] + unreduced),
        (key, message, signature + b"\0"),
        (key, message, signature[:32]),
        (key, message, bytes(64)),
    ]
    expected = [True] + [False] * 7
    assert [is_valid_signature(*case) for case in cases] == [openssl_accepts(*case) for case in cases] == expected
