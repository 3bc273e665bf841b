"""Writes the evidence bundle and its signed manifest. bundle_readme.py specifies the format."""

from __future__ import annotations

import json
import re
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from hashlib import sha256
from typing import IO, NamedTuple

from infraledger.audit.bundle_readme import README
from infraledger.audit.compiler import Audit
from infraledger.audit.cover import CONTROL_MAPPING, NEW_ORIGINS_README, new_origins
from infraledger.audit.file_names import export_file_name
from infraledger.audit.glossary import GLOSSARY
from infraledger.audit.log import CHECKSUM_BYTES, PinnedLog
from infraledger.audit.progress import PROGRESS_EVERY, Progress, scale_progress
from infraledger.audit.tables import AuditSheet, Table, sheet_to_text
from infraledger.audit.verify_instructions import VerifierDetails, instructions_text
from infraledger.controls.assessment import CONTROLS_VERSION
from infraledger.protocol import VerificationError
from infraledger.protocol.handovers import open_handover
from infraledger.protocol.tree import leaf_hash
from infraledger.records.administration import KeyChange
from infraledger.records.entries import of_kind
from infraledger.records.exports import ExportFormat
from infraledger.records.parser import dump
from infraledger.records.runs import Status

MANIFEST = "manifest"
PARAMETERS = "parameters.json"
CHECKPOINT = "log/checkpoint"
KEYS = "log/keys.json"
ENVELOPES = "log/envelopes.jsonl"
BODIES = "log/bodies.jsonl"
CHECKSUMS = "log/envelope-checksums.txt"
WINDOW = "log/window.json"  # only in format 2
VERIFIER = "verifier.json"

# A checkpoint's second line is a number, so a manifest and a checkpoint cannot be mistaken for each other.
_HEADERS = ("infraledger bundle v1", "infraledger bundle v2")
_VERSION_LINE = re.compile(r"controls ([1-9][0-9]{0,8})")
_FILE_LINE = re.compile(r"([0-9a-f]{64}) (0|[1-9][0-9]{0,17}) ([A-Za-z0-9][A-Za-z0-9./-]*)")

BundleFile = tuple[str, Iterable[bytes]]

# Some tools read ZIP64 badly, so it is used only where a file could pass the plain format's 2 GiB.
_ZIP64_THRESHOLD = 256 * 1024 * 1024


class FileDigest(NamedTuple):
    sha256: str
    size: int


@dataclass(frozen=True)
class Manifest:
    controls: int  # the version of the controls that made the reports
    files: Mapping[str, FileDigest]

    @classmethod
    def read(cls, text: str) -> Manifest:
        header, second, *lines = [*text.split("\n"), ""]
        version, files = _VERSION_LINE.fullmatch(second), [_FILE_LINE.fullmatch(line) for line in lines if line]
        if header not in _HEADERS:
            raise VerificationError(f"It opens with none of “{'”, “'.join(_HEADERS)}”, which this version reads.")
        if not version or not all(files):
            raise VerificationError("It is malformed.")
        return cls(int(version[1]), {match[3]: FileDigest(match[1], int(match[2])) for match in files if match})

    @property
    def text(self) -> str:
        files = (f"{digest.sha256} {digest.size} {name}" for name, digest in self.files.items())
        return "\n".join([_HEADERS[WINDOW in self.files], f"controls {self.controls}", *files, ""])


def write_bundle(
    file: IO[bytes],
    audit: Audit,
    sign: Callable[[str], str],
    verifier: VerifierDetails,
    handovers: Sequence[str] = (),
    progress: Progress = lambda _: None,
) -> None:
    """`sign` signs the manifest's text with the log's current key, and returns the signed note.

    `handovers` are the notes of every key change so far, those after the checkpoint too.
    """
    is_large = audit.log.size_in_bytes > _ZIP64_THRESHOLD
    with zipfile.ZipFile(file, "w") as archive:
        files = [*derived_files(audit, verifier), *_log_members(audit.log, handovers, progress)]
        digests = {name: _write_member(archive, name, chunks, is_large) for name, chunks in files}
        _write_member(archive, MANIFEST, [sign(Manifest(CONTROLS_VERSION, digests).text).encode()], is_large=False)


def derived_files(audit: Audit, verifier: VerifierDetails) -> Iterator[BundleFile]:
    """The files that follow from the log. The verifier makes each again and compares the bytes."""
    file_name = export_file_name(audit.parameters, audit.log.checkpoint, ExportFormat.BUNDLE)
    yield "HOW-TO-VERIFY.txt", [instructions_text(verifier, file_name).encode()]
    yield VERIFIER, [_pretty_json(verifier._asdict())]
    yield "README.md", [README.encode(), *([NEW_ORIGINS_README.encode()] if new_origins(audit.log) else [])]
    yield PARAMETERS, [_pretty_json(dump(audit.parameters))]
    yield from ((report_path(name), table.csv()) for name, table in audit.tables.items())
    yield "population-ids.txt", _change_id_lines(audit.tables["population"])
    yield from ((f"evidence/{rank:04}.txt", [sheet_to_text(sheet)]) for rank, sheet in enumerate(audit.evidence, 1))
    yield "cover.txt", [sheet_to_text(audit.cover)]
    yield "control-mapping.txt", [sheet_to_text(AuditSheet(audit.cover.title, audit.cover.subtitle, [CONTROL_MAPPING]))]
    yield "glossary.txt", [sheet_to_text(AuditSheet("Glossary", "The words of these reports", GLOSSARY))]
    yield CHECKSUMS, [audit.log.checksums.hex("\n", -CHECKSUM_BYTES).encode() + b"\n"]
    if audit.log.window and audit.log.omitted:
        yield WINDOW, [_pretty_json({"extended_to": audit.log.window.extensions})]


def checksum_line(envelope: bytes) -> bytes:
    return leaf_hash(envelope)[:CHECKSUM_BYTES].hex().encode() + b"\n"


def _change_id_lines(population: Table) -> Iterator[bytes]:
    status = population.report.header.index("status")
    return (f"{row[0]}\n".encode(errors="replace") for row in population.rows if row[status] != Status.BLOCKED)


def report_path(name: str) -> str:
    return f"reports/{name}.csv"


def _log_members(log: PinnedLog, handovers: Sequence[str], progress: Progress) -> Iterator[BundleFile]:
    own = (entry.record.handover for entry in of_kind(KeyChange, log.entries_of("key")))
    by_index = {open_handover(note).index: note for note in (*own, *handovers)}
    yield CHECKPOINT, [log.note.encode()]
    yield KEYS, [_pretty_json({"changes": [{"handover": by_index[index]} for index in sorted(by_index)]})]
    yield (
        ENVELOPES,
        (log.raw(index).envelope + b"\n" for index in _indexes_with_progress(log, scale_progress(progress, 0, 0.3))),
    )
    yield BODIES, _body_lines(log, scale_progress(progress, 0.3, 1))


def _body_lines(log: PinnedLog, progress: Progress) -> Iterator[bytes]:
    for index in _indexes_with_progress(log, progress):
        if log.is_needed[index] and index not in log.replacements:
            raw = log.raw(index)
            line = {"index": index, "salt": raw.salt.hex(), "body": raw.body.decode("ascii")}
            yield json.dumps(line, separators=(",", ":")).encode("ascii") + b"\n"


def _indexes_with_progress(log: PinnedLog, progress: Progress) -> Iterator[int]:
    for index in range(log.checkpoint.size):
        if index % PROGRESS_EVERY == 0:
            progress(index / log.checkpoint.size)
        yield index


def _write_member(archive: zipfile.ZipFile, name: str, chunks: Iterable[bytes], is_large: bool) -> FileDigest:
    member = zipfile.ZipInfo(name)  # with no date, so that one export always gives the same bytes
    digest, size = sha256(), 0
    member.compress_type, member.external_attr = zipfile.ZIP_DEFLATED, 0o100644 << 16
    with archive.open(member, "w", force_zip64=is_large) as stream:
        for chunk in chunks:
            size += stream.write(chunk)
            digest.update(chunk)
    return FileDigest(digest.hexdigest(), size)


def _pretty_json(value: object) -> bytes:
    return json.dumps(value, indent=2, sort_keys=True).encode("ascii") + b"\n"
