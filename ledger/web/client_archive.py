"""Packs the client as one file, so that a CI runner or an auditor needs nothing but Python."""

import hashlib
import io
import zipfile
from functools import cache
from pathlib import Path

import infraledger
from infraledger.audit.verify_instructions import hash_command


@cache
def zipapp_sha256() -> str:
    return hashlib.sha256(zipapp()).hexdigest()


@cache
def zipapp() -> bytes:
    """Contains no timestamps, so that a pipeline can pin the file by its hash."""
    package = Path(infraledger.__file__).parent
    files = {file.relative_to(package.parent).as_posix(): file for file in sorted(package.rglob("*.py"))}
    archive = io.BytesIO()
    archive.write(b"#!/usr/bin/env python3\n")
    with zipfile.ZipFile(archive, "w") as contents:
        for name, file in {"__main__.py": package / "pyz_main.py", **files}.items():
            contents.writestr(zipfile.ZipInfo(name), file.read_bytes(), zipfile.ZIP_DEFLATED)
    return archive.getvalue()


def verifier_context() -> dict[str, str]:
    """For templates/integrity/verifier.html."""
    return {"sha256": zipapp_sha256(), "hash_command": hash_command()}
