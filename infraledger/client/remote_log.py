"""A ledger's public routes for its log. Nothing that they return is trusted until it is verified."""

from __future__ import annotations

import json
from collections.abc import Callable
from dataclasses import dataclass

from infraledger.cli.errors import LedgerRefusedError, LedgerUnreachableError
from infraledger.client.connection import Connection
from infraledger.protocol import VerificationError
from infraledger.protocol.checkpoints import Checkpoint
from infraledger.protocol.notes import VerifierKey, from_base64


@dataclass(frozen=True)
class RemoteLog:
    connection: Connection

    def key(self) -> VerifierKey:
        return VerifierKey.read(self._text("log/key", VerifierKey.read))

    def checkpoint(self) -> str:
        return self._text("log/checkpoint", Checkpoint.read)

    def key_changes(self) -> str:
        try:
            return json.dumps(self.connection.get("log/keys"), indent=2)
        except LedgerRefusedError:  # a version that cannot change its key, or a proxy that blocks this route
            return json.dumps({"changes": []})

    def proof(self, old_size: int, new_size: int) -> list[bytes]:
        hashes = self.connection.get("log/consistency", **{"from": old_size, "to": new_size}).get("proof")
        if not isinstance(hashes, list):
            raise LedgerUnreachableError(f"{self.connection.url} answered, but with no proof.")
        return [from_base64(str(encoded), "A hash in the proof") for encoded in hashes]

    def _text(self, route: str, read: Callable[[str], object]) -> str:
        text = self.connection.get_text("text/plain", route)
        try:
            read(text)
        except VerificationError as error:  # a maintenance page is an outage, not a forgery
            raise LedgerUnreachableError(f"{self.connection.url} answered, but not as a ledger does. {error}") from None
        return text
