"""`infraledger watch`: checks from another machine that what a ledger signs now extends what it signed before."""

from __future__ import annotations

import os
import re
import sys
import time
from argparse import Namespace
from collections.abc import Mapping
from dataclasses import dataclass, replace
from hashlib import sha256
from pathlib import Path

from infraledger.audit.verify.trusted_keys import TrustedKeys, read_handovers
from infraledger.cli import common_flags
from infraledger.cli.errors import EXIT_OK, BadInputError, CommandError, LedgerRefusedError, LedgerUnreachableError
from infraledger.cli.output import as_json, print_info, print_line, warn
from infraledger.cli.verify_inputs import read_key, read_saved
from infraledger.client.connection import Connection
from infraledger.client.remote_log import RemoteLog
from infraledger.client.spool import default_folder
from infraledger.protocol import VerificationError
from infraledger.protocol.checkpoints import Checkpoint
from infraledger.protocol.handovers import Handover
from infraledger.protocol.notes import VerifierKey, to_base64
from infraledger.protocol.tree import verify_consistency

_ABOUT = """\
Fetches the ledger's checkpoint, proves that it extends the last one seen, and keeps it. Exits 1
if the log was rewritten or rolled back, and 4 if the ledger is unreachable. It needs no token.
Run it where the ledger's administrators cannot write."""
_EXAMPLES = """\
  infraledger watch --url https://ledger.example.com --key ledger.key --folder checkpoints
  infraledger watch --url https://ledger.example.com --key ledger.key --every 5m"""


@dataclass(frozen=True)
class SignedNote:
    checkpoint: Checkpoint
    note: str


@dataclass(frozen=True)
class WatchFolder:
    folder: Path

    @property
    def latest_path(self) -> Path:
        return self.folder / "latest.checkpoint"

    def keys(self) -> TrustedKeys | None:
        path, changes = self.folder / "key", self.folder / "keys.json"
        if not path.exists():
            if self._newest():
                raise BadInputError(f"{self.folder} holds checkpoints but no key. Put the log's key back in {path}.")
            return None
        keys = TrustedKeys(read_saved(path, VerifierKey.read))
        return read_saved(changes, lambda text: keys.with_handovers(read_handovers(text))) if changes.exists() else keys

    def latest(self, keys: TrustedKeys) -> SignedNote | None:
        path = self._newest()
        return read_saved(path, lambda note: SignedNote(keys.open(note), note)) if path else None

    def save_key(self, key: VerifierKey) -> None:
        _write_atomically(self.folder / "key", f"{key}\n")

    def save_key_changes(self, response: str) -> None:
        _write_atomically(self.folder / "keys.json", response)

    def save(self, signed: SignedNote) -> None:
        _write_atomically(self.folder / "checkpoints" / f"{signed.checkpoint.size:012}.checkpoint", signed.note)
        _write_atomically(self.latest_path, signed.note)

    def save_alarm(self, reason: str, evidence: Mapping[str, str]) -> Path:
        """The folder is named by a hash of the evidence, so a repeated alarm is saved once."""
        name = sha256("".join(evidence.values()).encode()).hexdigest()[:12]
        for file, text in {**evidence, "reason.txt": f"{reason}\n"}.items():
            _write_atomically(self.folder / "alarms" / name / file, text)
        return self.folder / "alarms" / name

    def alarms(self) -> list[Path]:
        return sorted(path.parent for path in self.folder.glob("alarms/*/reason.txt"))

    def _newest(self) -> Path | None:
        if self.latest_path.exists():
            return self.latest_path
        return max(self.folder.glob("checkpoints/[0-9]*.checkpoint"), default=None)


def _write_atomically(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{os.urandom(4).hex()}.draft")
    with temporary.open("wb") as file:
        file.write(text.encode())
        file.flush()
        os.fsync(file.fileno())
    temporary.replace(path)


class TamperingError(CommandError):
    """The ledger's checkpoint contradicts what it signed before."""

    def __init__(self, status: str, sentence: str) -> None:
        super().__init__(sentence)
        self.status = status
        self.evidence: Path | None = None


@dataclass(frozen=True)
class CheckResult:
    checkpoint: Checkpoint
    before: Checkpoint | None
    key: VerifierKey
    handovers: tuple[Handover, ...]  # those not known before
    took_key_on_trust: bool


class CheckpointCheck:
    def __init__(self, log: RemoteLog, archive: WatchFolder, key: VerifierKey | None) -> None:
        self._log, self._archive, self._given = log, archive, key
        # Read before the ledger is asked, or another watcher's newer checkpoint would make this one a rollback.
        self._known = archive.keys()
        self._saved = archive.latest(self._known) if self._known else None
        self._note = self._changes = ""

    def run(self) -> CheckResult:
        try:
            return self._check()
        except TamperingError as alarm:
            kept = {"kept.checkpoint": self._saved.note} if self._saved else {}
            evidence = {**kept, "offered.checkpoint": self._note, "keys.json": self._changes}
            try:
                alarm.evidence = self._archive.save_alarm(str(alarm), evidence)
            except OSError as error:
                raise TamperingError(alarm.status, f"{alarm} The proof could not be kept: {error.strerror}.") from None
            raise

    def _check(self) -> CheckResult:
        trusted = self._known or TrustedKeys(self._given or self._log.key())
        keys, checkpoint = self._fetch(trusted)
        if any(
            handover.index >= checkpoint.size for handover in keys.handovers
        ):  # the key changed between the two requests
            keys, checkpoint = self._fetch(trusted)
        new = tuple(handover for handover in keys.handovers if handover not in trusted.handovers)
        if self._saved:
            self._verify_extends(self._saved.checkpoint, checkpoint)
        for handover in new:
            self._verify_extends(handover.last, checkpoint, at_least=handover.index + 1)
        self._save(trusted, keys, checkpoint)
        before = self._saved.checkpoint if self._saved else None
        return CheckResult(checkpoint, before, keys.current, new, took_key_on_trust=not (self._known or self._given))

    def _fetch(self, trusted: TrustedKeys) -> tuple[TrustedKeys, Checkpoint]:
        self._note = self._log.checkpoint()
        self._changes = self._log.key_changes()
        try:
            handovers = read_handovers(self._changes)
            _refuse_a_new_origin(trusted, handovers)
            keys = trusted.with_handovers(handovers)
            if keys.handovers != trusted.handovers and len(handovers) < len(keys.handovers):
                raise VerificationError("It tells of a new key change, and leaves out an earlier one.")
            if self._given and self._given not in keys.all:
                raise VerificationError(f"The key given is not one of the log that {self._archive.folder} follows.")
            return keys, keys.open(self._note)
        except VerificationError as error:
            raise TamperingError("untrusted", f"The ledger's checkpoint is not under a trusted key. {error}") from None

    def _verify_extends(self, old: Checkpoint, new: Checkpoint, at_least: int = 0) -> None:
        signed = max(old.size, at_least)
        if new.size < signed:
            raise TamperingError(
                "rolled-back", f"The log was rolled back: it signed {signed:,} entries, and now {new.size:,}."
            )
        try:
            if old.size:
                proof = self._log.proof(old.size, new.size) if old.size < new.size else []
                verify_consistency(old.size, old.root, new.size, new.root, proof)
        except VerificationError:
            sentence = f"The log was rewritten: its first {old.size:,} entries are not the ones that it signed before."
            raise TamperingError("rewritten", sentence) from None

    def _save(self, trusted: TrustedKeys, keys: TrustedKeys, checkpoint: Checkpoint) -> None:
        """The keys first, so that whatever checkpoint the folder holds can be opened."""
        if not self._known:
            self._archive.save_key(trusted.first)
        if keys.handovers != trusted.handovers:
            self._archive.save_key_changes(self._changes)
        if not self._saved or checkpoint != self._saved.checkpoint:
            self._archive.save(SignedNote(checkpoint, self._note))


def _refuse_a_new_origin(trusted: TrustedKeys, handovers: list[Handover]) -> None:
    """Only a person can accept the loss of signed entries."""
    for handover in handovers:
        if handover.abandoned and handover.old.name == trusted.current.name:
            signed = "has signed" if handover.is_endorsed and handover.old == trusted.current else "has NOT signed"
            raise TamperingError(
                "new-origin",
                f"{handover.data_loss_message} The trusted key {signed} that. Keep this folder as evidence. "
                "To accept the loss, get the new key from the ledger's operators, and begin a new folder with it.",
            )


def main(arguments: list[str]) -> int:
    flags = _parse(arguments)
    connection = replace(Connection.from_flags(flags), anonymous=True)
    if not connection.url:
        raise BadInputError("Name the ledger with --url or INFRALEDGER_URL.")
    folder = flags.folder or default_folder("watch") / re.sub(r"[^\w.]+", "-", connection.url.partition("://")[2])
    key = None if flags.key is None else read_key(flags.key)  # an unset variable must not turn into trust on first use
    try:
        watcher = _Watcher(RemoteLog(connection), WatchFolder(Path(folder)), key, flags.json)
        return watcher.check_repeatedly(flags.every, flags.patience) if flags.every else watcher.check_once()
    except BrokenPipeError:
        raise
    except OSError as error:
        raise BadInputError(f"{error.filename or folder}: {error.strerror}.") from None


def _parse(arguments: list[str]) -> Namespace:
    parser = common_flags.new_parser("watch", _ABOUT, _EXAMPLES)
    common_flags.add_watch(parser)
    parser.set_defaults(token=None)
    return parser.parse_args(arguments)


@dataclass
class _Watcher:
    log: RemoteLog
    archive: WatchFolder
    key: VerifierKey | None
    json: bool

    def check_repeatedly(self, interval: float, timeout: float) -> int:
        """Tolerates an outage only for a while, since an unreachable ledger may be hiding a rewrite."""
        answered_at = time.monotonic()
        while (code := self.check_once()) != TamperingError.exit_code:
            if code == EXIT_OK:
                answered_at = time.monotonic()
            elif time.monotonic() - answered_at >= timeout:
                break
            sys.stdout.flush()
            time.sleep(interval)
        return code

    def check_once(self) -> int:
        try:
            self._report(CheckpointCheck(self.log, self.archive, self.key).run())
        except (TamperingError, LedgerUnreachableError, LedgerRefusedError) as failure:
            self._report_failure(failure)
            return failure.exit_code
        return EXIT_OK

    def _report(self, result: CheckResult) -> None:
        if result.took_key_on_trust:
            warn(
                f"No --key was given, so the ledger's own is trusted from now on. Confirm it another way: {result.key}"
            )
        for handover in result.handovers:
            changed = f"The key changed at entry {handover.index:,}, signed by the old and the new: {handover.new}"
            print_info(handover.data_loss_message if handover.abandoned else changed)
        for alarm in (alarms := self.archive.alarms()):
            warn(f"An earlier look raised an alarm. Its proof is in {alarm}.")
        if self.json:
            print(as_json(self._document(result, alarms)))
        else:
            print_line(self._sentence(result))

    def _sentence(self, result: CheckResult) -> str:
        size = result.checkpoint.size
        if not result.before:
            return f"Kept the first checkpoint, of size {size:,}, as {self.archive.latest_path}"
        if result.before.size == size:
            return f"The log is unchanged, at size {size:,}."
        return f"The log grew from {result.before.size:,} to {size:,} entries, and nothing earlier changed."

    def _document(self, result: CheckResult, alarms: list[Path]) -> dict[str, object]:
        return {
            "status": "consistent" if result.before else "first",
            "origin": result.checkpoint.origin,
            "size": result.checkpoint.size,
            "previous_size": result.before.size if result.before else None,
            "root": to_base64(result.checkpoint.root),
            "key": str(result.key),
            "key_changes": [handover.index for handover in result.handovers],
            "checkpoint": str(self.archive.latest_path),
            "alarms": list(map(str, alarms)),
        }

    def _report_failure(self, failure: CommandError) -> None:
        status, evidence = (
            (failure.status, failure.evidence) if isinstance(failure, TamperingError) else ("unreachable", None)
        )
        print_info(f"{failure} The signed notes are kept in {evidence}." if evidence else str(failure))
        if self.json:
            print(as_json({"status": status, "error": str(failure), "evidence": evidence and str(evidence)}))
