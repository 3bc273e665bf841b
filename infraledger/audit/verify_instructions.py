"""Says where to get the verifier and how to run it, on an export's page and in its bundle."""

from __future__ import annotations

import json
import re
import shlex
from typing import NamedTuple

from infraledger.protocol import VerificationError
from infraledger.protocol.notes import VerifierKey

VERIFIER_FILE = "infraledger.pyz"

_LEDGER_URL = re.compile(r"(https?://[^\s/]+(/[\w./~-]*)?)?")

_INSTRUCTIONS = """\
How to check this bundle
========================

The check shows that nothing in the period and scope was altered or left out.
It needs Python 3.9 or later (python.org), and nothing else.

1. Download the verifier into the folder that holds the bundle's zip:

       {ledger}/{verifier}

   Keep it with the bundle. After an upgrade the ledger offers a newer one.
   The one for this bundle has the SHA-256

       {sha256}

   and this command prints that of yours:

       {hash_command}

2. Open a terminal in that folder, and run this. On Windows, type py for python3.

       {command}

   If the zip was renamed, or unpacked into a folder, give that name instead.

3. Read the first word of the result.

       Verified      Nothing was altered or left out. Check that the period and
                     the scope that it prints are those that you asked for.
       FAILED        Something was altered. It names the file and the place.
       CANNOT CHECK  It lacks something, and says what. Do not rely on the bundle yet.

Whoever forged a bundle could forge this page too. So compare the address, the
SHA-256 and the key above with those on the ledger's Integrity page, or with
those that you were given another way.
"""


class VerifierDetails(NamedTuple):
    ledger: str  # its URL, or empty if the server does not know it
    sha256: str  # of the verifier that it served when the bundle was made
    key: str  # the one that signed the bundle's manifest

    @classmethod
    def read(cls, text: str) -> VerifierDetails:
        try:
            details = cls(**json.loads(text))
            if _LEDGER_URL.fullmatch(details.ledger) and re.fullmatch("[0-9a-f]{64}", details.sha256):
                return details._replace(key=str(VerifierKey.read(details.key)))
        except (ValueError, TypeError, AttributeError, RecursionError):
            pass
        raise VerificationError("It is not a ledger's address, a hash and a key.")


def client_command(*arguments: str) -> str:
    return shlex.join(["python3", VERIFIER_FILE, *arguments])


def hash_command() -> str:
    """Windows has no sha256sum, and each of its shells takes these quotes."""
    code = f"import hashlib; print(hashlib.sha256(open('{VERIFIER_FILE}', 'rb').read()).hexdigest())"
    return f'python3 -c "{code}"'


def instructions_text(details: VerifierDetails, file_name: str) -> str:
    return _INSTRUCTIONS.format(
        ledger=details.ledger or "The ledger's address, followed by ",
        verifier=VERIFIER_FILE,
        sha256=details.sha256,
        hash_command=hash_command(),
        command=client_command("verify", file_name, "--key", details.key),
    )
