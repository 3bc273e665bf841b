"""Where the signing keys and the last checkpoint are: in the key folder, or in settings that several servers share."""

import hmac
from collections.abc import Sequence
from functools import lru_cache
from typing import Protocol

from django.conf import settings
from django.core.files.storage import Storage, storages

from infraledger.protocol.checkpoints import Checkpoint
from infraledger.protocol.notes import VerifierKey
from infraledger.protocol.tree import Frontier
from ledger.log.key_folder import KeyFolder
from ledger.log.signing_keys import (
    CheckpointValidator,
    KeyringSnapshot,
    KeyRotationError,
    SigningKey,
    parse_signing_key,
)
from ledger.log.stored_checkpoints import StoredCheckpoints


class SettingsKeyring:
    """Keys from the settings. The operator manages them, so the server neither creates nor destroys one."""

    is_remote = True
    place = "INFRALEDGER_SIGNING_KEY"

    def __init__(self, signing_keys: Sequence[str], masking_key: str, storage: Storage) -> None:
        """A second signing key is the successor of the first."""
        self._signer, *others = map(parse_signing_key, signing_keys)
        self._successor = others[0] if others else None
        self._masking_key = masking_key
        self._checkpoints = StoredCheckpoints(storage, self._signer.verifier.name)

    def signer(self) -> SigningKey:
        return self._signer

    def verifiers(self) -> set[VerifierKey]:
        return {key.verifier for key in (self._signer, self._successor) if key}

    def masking_key(self, *, create: bool = False) -> bytes | None:
        return self._masking_key.encode()

    def create_if_missing(self) -> None:
        empty = self._signer.checkpoint(Frontier())
        self.save_checkpoint(self._signer.sign(empty), empty, check_consistent=lambda _: None)

    def read(self) -> KeyringSnapshot:
        note, (*earlier, last) = self._checkpoints.read()
        return KeyringSnapshot(self._signer, self._successor, note, last, tuple(earlier))

    def save_checkpoint(self, note: str, checkpoint: Checkpoint, check_consistent: CheckpointValidator) -> None:
        self._checkpoints.save(note, checkpoint, check_consistent)

    def new_successor(self, origin: str) -> SigningKey:
        if self._successor is None:
            raise KeyRotationError(
                f"{self.place} holds no next key. Make one with “infraledger-server key next”, "
                "and give it to every server first."
            )
        return self._successor

    def promote(self, successor: SigningKey) -> None:
        """Does nothing: the successor is used as it is, until the operator removes the retired key from the secret."""


class Keyring(Protocol):
    is_remote: bool  # whether `read` goes over the network
    place: str  # where the keys are, for messages

    def signer(self) -> SigningKey:
        """Needs no checkpoint."""

    def verifiers(self) -> set[VerifierKey]:
        """Of the signer, and of any successor."""

    def masking_key(self, *, create: bool = False) -> bytes | None: ...

    def create_if_missing(self) -> None:
        """Only for an empty log."""

    def read(self) -> KeyringSnapshot:
        """Raises FileNotFoundError for a key or a checkpoint that is missing, and Unverified for a damaged one."""

    def save_checkpoint(self, note: str, checkpoint: Checkpoint, check_consistent: CheckpointValidator) -> None:
        """On return, this checkpoint or a greater one is durable. It never lowers the last one."""

    def new_successor(self, origin: str) -> SigningKey: ...

    def promote(self, successor: SigningKey) -> None: ...


def keyring() -> Keyring:
    if given := settings.INFRALEDGER_SIGNING_KEYS:
        return SettingsKeyring(given, settings.INFRALEDGER_MASKING_KEY, storages["default"])
    return KeyFolder(settings.INFRALEDGER_KEY_DIR)


class DigestKey:
    """The secret that stored digests are keyed with, so that a reader of the log cannot test a guess at a value.

    It is derived from the masking key, which all servers share, backups include, and no rotation changes.
    """

    def __init__(self) -> None:
        keys = keyring()
        secret = keys.masking_key() or keys.masking_key(create=True)
        assert secret
        self._hmac, self.name = _derive_digest_key(secret)

    def keyed(self, target: str, about: str, digest: str) -> str:
        """The same digest looks different in each target, and for each thing that it is about."""
        keyed = self._hmac.copy()  # which takes a third of the time of starting again from the key
        keyed.update(f"{target}\n{len(about)}\n{about}\n{digest}".encode(errors="surrogatepass"))
        return f"sha256:{keyed.hexdigest()}"


@lru_cache(maxsize=1)
def _derive_digest_key(secret: bytes) -> tuple[hmac.HMAC, str]:
    key = hmac.digest(secret, b"infraledger stored digests", "sha256")
    return hmac.new(key, digestmod="sha256"), "keyed-" + hmac.digest(key, b"name", "sha256").hex()[:16]
