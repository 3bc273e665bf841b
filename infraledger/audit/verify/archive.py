"""Reads an untrusted zip file, and the log inside it."""

from __future__ import annotations

import json
import stat
import struct
import zipfile
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import islice
from posixpath import basename
from typing import IO, Any

from infraledger.audit import bundle
from infraledger.audit.bundle import BODIES, CHECKSUMS, ENVELOPES, checksum_line
from infraledger.audit.log import InvalidEntryError, RawEntry, describe_entry, read_envelope_at
from infraledger.audit.progress import PROGRESS_EVERY, Progress
from infraledger.audit.verify.results import UnverifiableInputError, VerificationResult
from infraledger.protocol import VerificationError
from infraledger.protocol.checkpoints import Checkpoint
from infraledger.protocol.envelopes import Envelope
from infraledger.protocol.tree import TreeHasher
from infraledger.records.json_documents import count_json_values

_CHUNK = 1 << 16
_LOCAL_HEADER = 30  # bytes, before the name. Less than this between two files cannot hide a third
_MAX_UNPACKED_LINE = 80 << 20  # a longer line is allowed only if the compressed file is large too
_UNICODE_PATH = 0x7075
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, struct.error, EOFError, OSError, ValueError, RuntimeError, OverflowError)

_MAX_ENVELOPE_LINE = 1 << 16
_MAX_BODY_LINE = 1 << 28  # a request of 32 MiB, with every character escaped


class BundleFileError(Exception):
    def __init__(self, name: str, why: object, line: int | None = None) -> None:
        super().__init__(str(why))
        self.name, self.line = name, line


class BundleArchive:
    def __init__(self, file: IO[bytes], result: VerificationResult) -> None:
        try:
            self._zip = zipfile.ZipFile(file)
        except _ZIP_ERRORS:
            raise UnverifiableInputError(
                "this zip does not open. It may have been cut short: download it again."
            ) from None
        self._file, self._result = file, result
        self._folder = self._find_folder()
        self.members: dict[str, zipfile.ZipInfo] = {}
        for member in self._zip.infolist():
            self._add(member)
        self._check_no_hidden_data()

    def read(self, name: str, limit: int) -> bytes:
        with self.open(name) as stream:
            data = stream.read(limit + 1)
        if len(data) > limit:
            raise BundleFileError(name, f"It is over {limit:,} bytes long, which it cannot be.")
        return data

    def chunks(self, name: str) -> Iterator[bytes]:
        with self.open(name) as stream:
            yield from iter(partial(stream.read, _CHUNK), b"")

    def lines(self, name: str, limit: int) -> Iterator[bytes]:
        with self.open(name) as stream:
            credible = min(limit, max(_MAX_UNPACKED_LINE, 4 * self.members[name].compress_size))
            for number, line in enumerate(iter(partial(stream.readline, credible + 1), b""), 1):
                if credible < len(line) <= limit:
                    why = f"The line unpacks to over {credible >> 20} MiB, as in a zip bomb. If you trust the bundle"
                    raise BundleFileError(name, f"{why}, zip it again without compression.", number)
                if len(line) > limit:
                    raise BundleFileError(name, f"The line is over {limit:,} bytes long, which none can be.", number)
                yield line.removesuffix(b"\n")

    @contextmanager
    def open(self, name: str) -> Iterator[IO[bytes]]:
        if name not in self.members:
            raise BundleFileError(name, "It is missing.")
        member = self.members[name]
        # zipfile decompresses the other methods without a limit, whatever size is requested.
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) or member.flag_bits & 1:
            raise BundleFileError(
                name, "It is encrypted, or compressed by a method other than deflate. Zip it again plainly."
            )
        try:
            with self._zip.open(member) as stream:
                yield stream
        except _ZIP_ERRORS as error:
            raise BundleFileError(name, f"It does not unpack: {error or type(error).__name__}.") from None

    def _find_folder(self) -> str:
        """A bundle that was unpacked and zipped again has a top-level folder."""
        names = [_member_path(member) for member in self._zip.infolist()]
        for mark in (bundle.MANIFEST, bundle.ENVELOPES):
            if folders := [name.removesuffix(mark) for name in names if f"/{name}".endswith(f"/{mark}")]:
                return min(folders, key=len)
        raise UnverifiableInputError(
            "this zip is not an evidence bundle. Make one with: infraledger export --format bundle"
        )

    def _add(self, member: zipfile.ZipInfo) -> None:
        path = _member_path(member)
        name = path.removeprefix(self._folder)
        if path.endswith("/") and not member.file_size:
            return
        if basename(path) == ".DS_Store" or (path.startswith("__MACOSX/") and basename(path).startswith("._")):
            if not self._result.notes:
                self._result.notes.append("Files that macOS adds (.DS_Store, ._*) were passed over. Trust none.")
        elif not path.startswith(self._folder):
            self._result.fail(path, "It was added: it lies outside the bundle's folder.")
        elif name in self.members:
            self._result.fail(name, "It is in the zip twice, and tools differ on which one they unpack.")
        elif stat.S_ISLNK(member.external_attr >> 16) or _is_renamed(member, name):
            self._result.fail(name, "Other tools would unpack it as a link, or under another name.")
        else:
            self.members[name] = member

    def _check_no_hidden_data(self) -> None:
        members = sorted(self._zip.infolist(), key=lambda member: member.header_offset)
        if self._zip.comment or any(member.comment for member in members):
            self._result.fail("the zip", "It has a comment, which nothing vouches for.")
        starts = [*(member.header_offset for member in members), self._zip.start_dir]
        if not all(0 <= start - end < _LOCAL_HEADER for start, end in zip(starts, [0, *map(self._end_of, members)])):
            self._result.fail("the zip", "It holds data that its index does not list, which some tools would unpack.")

    def _end_of(self, member: zipfile.ZipInfo) -> int:
        try:
            self._file.seek(member.header_offset + _LOCAL_HEADER - 4)
            lengths: tuple[int, int] = struct.unpack("<HH", self._file.read(4))
        except _ZIP_ERRORS:
            raise UnverifiableInputError("this zip's index is damaged. Download it again.") from None
        return member.header_offset + _LOCAL_HEADER + sum(lengths) + member.compress_size


def _member_path(member: zipfile.ZipInfo) -> str:
    return member.orig_filename.replace("\\", "/")  # PowerShell writes backslashes


def _is_renamed(member: zipfile.ZipInfo, name: str) -> bool:
    extra = member.extra
    while len(extra) >= 4:
        kind, length = struct.unpack("<HH", extra[:4])
        if kind == _UNICODE_PATH and not (b"/" + extra[9 : 4 + length]).endswith(f"/{name}".encode(errors="replace")):
            return True
        extra = extra[4 + length :]
    return False


def verify_envelopes(
    archive: BundleArchive, checkpoint: Checkpoint, sizes: Collection[int], progress: Progress
) -> dict[int, bytes]:
    """Checks the envelopes against the checkpoint. Returns the roots at `sizes`."""
    tree = TreeHasher()
    roots = {0: tree.root}
    with suppress(BundleFileError):  # it is raised again below, unless an earlier line is wrong
        for line in islice(archive.lines(ENVELOPES, _MAX_ENVELOPE_LINE), checkpoint.size + 1):
            tree.add(line)
            if tree.size in sizes:
                roots[tree.size] = tree.root
            if tree.size % PROGRESS_EVERY == 0:
                progress(min(1.0, tree.size / checkpoint.size))
        if tree.size and (tree.size, tree.root) == checkpoint[1:]:
            return roots
    _raise_at_misplaced_envelope(archive, checkpoint.size)
    _raise_at_altered_envelope(archive)
    raise BundleFileError(ENVELOPES, "An envelope was altered: together they do not hash to the checkpoint's root.")


def _raise_at_misplaced_envelope(archive: BundleArchive, size: int) -> None:
    index = -1
    for index, line in enumerate(archive.lines(ENVELOPES, _MAX_ENVELOPE_LINE)):
        if index >= size:
            raise InvalidEntryError(index, f"It was added: the checkpoint has {size:,} entries.")
        read_envelope_at(index, line)
    if index + 1 < max(size, 1):
        raise InvalidEntryError(index + 1, f"It is missing: the checkpoint has {size:,} entries.")


def _raise_at_altered_envelope(archive: BundleArchive) -> None:
    """The root shows only that some envelope changed. The checksums show which, unless they were changed too."""
    checksums = archive.lines(CHECKSUMS, _MAX_ENVELOPE_LINE) if CHECKSUMS in archive.members else ()
    for index, (line, checksum) in enumerate(zip(archive.lines(ENVELOPES, _MAX_ENVELOPE_LINE), checksums)):
        if checksum_line(line).strip() != checksum:
            what = describe_entry(Envelope.read(line))
            raise InvalidEntryError(
                index, f"The envelope of this {what} was altered: it is not the one that was signed."
            )


def read_entries(archive: BundleArchive, size: int, result: VerificationResult) -> Iterator[RawEntry]:
    """A body that fails its hash is reported, and left out."""
    bodies = _read_bodies(archive, size)
    upcoming = next(bodies, None)
    for index, line in enumerate(archive.lines(ENVELOPES, _MAX_ENVELOPE_LINE)):
        if upcoming is None or upcoming[0] != index:
            yield RawEntry(line)
            continue
        yield _verify_body(RawEntry(line, *upcoming[1:]), result)
        upcoming = next(bodies, None)


def _verify_body(raw: RawEntry, result: VerificationResult) -> RawEntry:
    envelope = Envelope.read(raw.envelope)
    try:
        envelope.verify_body(raw.salt, raw.body)
    except VerificationError:
        message = f"The body of this {describe_entry(envelope)} was altered: it is not the one that its envelope names."
        result.fail(BODIES, message, entry=envelope.index)
        if result.is_at_failure_limit:
            raise BundleFileError(BODIES, "Too many bodies were altered to go on.") from None
        return RawEntry(raw.envelope)
    result.bodies += 1
    return raw


def _read_bodies(archive: BundleArchive, size: int) -> Iterator[tuple[int, bytes, bytes]]:
    last = -1
    for number, line in enumerate(archive.lines(BODIES, _MAX_BODY_LINE), 1):
        try:
            fields = _parse_body_line(line)
            index, salt, body = fields["index"], bytes.fromhex(fields["salt"]), fields["body"].encode(errors="replace")
            is_plain = len(fields) == 3 and type(index) is int
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
            is_plain = False
        if not is_plain:
            raise BundleFileError(BODIES, "It is not an object of index, salt and body.", number)
        if not last < index < size:
            raise BundleFileError(
                BODIES, f"The body of entry {index} is out of order, repeated, or past the end.", number
            )
        last = index
        yield index, salt, body


def _parse_body_line(line: bytes) -> Any:
    """Counts a long line's values before decoding it: millions of tiny values would take gigabytes."""
    text = line.decode()
    if len(text) > _MAX_ENVELOPE_LINE and count_json_values(text) > 4:
        raise ValueError
    return json.loads(text)
