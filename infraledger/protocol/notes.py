"""C2SP signed notes under Ed25519 (https://c2sp.org/signed-note), and how their text encodes bytes and numbers."""

from __future__ import annotations

import base64
import re
from hashlib import sha256
from typing import NamedTuple

from infraledger.protocol import VerificationError
from infraledger.protocol.ed25519 import is_valid_signature


class BadSignatureError(VerificationError):
    pass


def to_base64(data: bytes) -> str:
    return base64.b64encode(data).decode()


def from_base64(text: str, what: str) -> bytes:
    try:
        return base64.b64decode(text, validate=True)
    except ValueError:
        raise VerificationError(f"{what} is not base64.") from None


def from_decimal(text: str, what: str) -> int:
    if not re.fullmatch(r"0|[1-9][0-9]{0,18}", text):
        raise VerificationError(f"{what} is not a decimal number.")
    return int(text)


_ED25519 = b"\x01"
_SIGNATURE_MARK = "\u2014 "


class VerifierKey(NamedTuple):
    name: str
    public_key: bytes

    @classmethod
    def read(cls, text: str) -> VerifierKey:
        parts = text.strip().split("+", 2)  # base64 has plus signs of its own
        if len(parts) != 3:
            raise VerificationError("This is not a verifier key, which reads NAME+ID+BASE64.")
        data = from_base64(parts[2], "The verifier key")
        if len(data) != 33 or not data.startswith(_ED25519):
            raise VerificationError("The verifier key is not an Ed25519 key.")
        key = cls(parts[0], data[1:])
        if key.id.hex() != parts[1].lower():
            raise VerificationError("The verifier key's id does not match its name and key.")
        return key

    @property
    def id(self) -> bytes:
        return sha256(self.name.encode() + b"\n" + _ED25519 + self.public_key).digest()[:4]

    def __str__(self) -> str:
        return f"{self.name}+{self.id.hex()}+{to_base64(_ED25519 + self.public_key)}"


def signed_note(text: str, key: VerifierKey, signature: bytes) -> str:
    return f"{text}\n{_SIGNATURE_MARK}{key.name} {to_base64(key.id + signature)}\n"


def note_text(note: str) -> str:
    """The note's text, without verifying any signature."""
    return _split_note(note)[0]


def has_signature_line(note: str, key: VerifierKey) -> bool:
    """Whether a signature line names the key. The signature is not verified."""
    return any((name, signature[:4]) == (key.name, key.id) for name, signature in _split_note(note)[1])


def open_note(note: str, key: VerifierKey) -> str:
    """Verifies that `key` signed the note, and returns its text. Other signers are ignored."""
    text, signatures = _split_note(note)
    ours = [signature[4:] for name, signature in signatures if (name, signature[:4]) == (key.name, key.id)]
    if not ours:
        raise VerificationError(f"The note is not signed by the key {key.name}+{key.id.hex()}.")
    for signature in ours:
        if not is_valid_signature(key.public_key, text.encode(errors="surrogatepass"), signature):
            raise BadSignatureError(f"The signature of {key.name} does not match the note's text.")
    return text


def _split_note(note: str) -> tuple[str, list[tuple[str, bytes]]]:
    text, gap, lines = note.rpartition("\n\n")
    if not gap or not lines.endswith("\n"):
        raise VerificationError("This is not a signed note: text, an empty line, then signature lines.")
    return text + "\n", [_parse_signature_line(line) for line in lines[:-1].split("\n")]


def _parse_signature_line(line: str) -> tuple[str, bytes]:
    if not line.startswith(_SIGNATURE_MARK):
        raise VerificationError("A signature line does not start with a dash and a space.")
    name, _, encoded = line[len(_SIGNATURE_MARK) :].partition(" ")
    return name, from_base64(encoded, "A signature")
