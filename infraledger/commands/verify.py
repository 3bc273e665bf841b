"""`infraledger verify`: checks an evidence bundle or a receipt, with no server."""

from __future__ import annotations

import io
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO
from zipfile import ZipFile

from infraledger.audit.bundle import MANIFEST
from infraledger.audit.cover import exact_period_text, window_text
from infraledger.audit.log import describe_entry
from infraledger.audit.verify.bundles import verify_bundle
from infraledger.audit.verify.receipts import ConsistencyProof, verify_receipt
from infraledger.audit.verify.results import UnverifiableInputError, VerificationResult
from infraledger.audit.verify.trusted_keys import TrustedKeys, read_handovers
from infraledger.cli import common_flags, verify_inputs
from infraledger.cli.downloads import progress_bar
from infraledger.cli.errors import EXIT_CHECK_FAILED, EXIT_OK, BadInputError
from infraledger.cli.gc_tuning import tune_gc
from infraledger.cli.output import print_info, print_result
from infraledger.client.connection import Connection, base_url
from infraledger.client.remote_log import RemoteLog
from infraledger.controls.assessment import CONTROLS_VERSION
from infraledger.protocol import VerificationError
from infraledger.protocol.checkpoints import Checkpoint
from infraledger.protocol.notes import to_base64
from infraledger.records.exports import ExportParameters
from infraledger.records.field_types import StrEnum
from infraledger.records.json_documents import JsonObject
from infraledger.records.parser import dump
from infraledger.records.quantities import pluralize
from infraledger.records.times import format_time

_TIMEOUT_SECONDS = 30
_NO_CHECKPOINT = "none was given, so whoever holds the signing key could have rewritten history. Use --checkpoint"


_ABOUT = """\
Checks an evidence bundle or a receipt, with no server. For a bundle it shows that nothing in the period
and scope was altered or left out, and derives the reports again. It exits 1, and names the place, if not.
It exits 2 if it cannot check, and says what it lacks."""
_EXAMPLES = """\
  infraledger verify q1.zip --key ledger.key --checkpoint kept-in-january.txt
  infraledger verify apply.tlog-proof --key 'infraledger/5f3a...+0a1b2c3d+AW9...'"""


class _Result(StrEnum):
    VERIFIED = "verified"
    ALTERED = "altered"
    CANNOT_CHECK = "cannot-check"


_EXIT_CODES = {
    _Result.VERIFIED: EXIT_OK,
    _Result.ALTERED: EXIT_CHECK_FAILED,
    _Result.CANNOT_CHECK: BadInputError.exit_code,
}


def _result_of(outcome: VerificationResult, log_only: bool) -> _Result:
    """Reports that were not compared do not pass, or a ledger could pass any reports by claiming another version."""
    if any(failure.altered for failure in outcome.failures):
        return _Result.ALTERED
    is_unchecked = outcome.failures or (_lacks_comparison(outcome) and not log_only)
    return _Result.CANNOT_CHECK if is_unchecked else _Result.VERIFIED


def _report_lines(outcome: VerificationResult, name: str, log_only: bool) -> Iterator[str]:
    if outcome.failures:
        if _result_of(outcome, log_only) is _Result.ALTERED:
            yield f"FAILED: {name} does not verify."
        else:
            yield f"CANNOT CHECK {name}. This does not show that it was altered, but do not rely on it yet."
        yield from (f"  {failure}" for failure in outcome.failures)
        yield from ["  There may be more."] if outcome.is_at_failure_limit else []
        return
    yield _headline(outcome, name, log_only)
    yield from (f"  {label:16}{text}" for label, text in _facts(outcome))
    if outcome.redacted:
        yield "Note: What a redaction replaced is gone, and cannot be checked. The reports say who redacted, and why."
    yield from (f"Note: {note}" for note in outcome.notes)


def _report_json(outcome: VerificationResult, log_only: bool) -> JsonObject:
    return {
        "verified": _result_of(outcome, log_only) is _Result.VERIFIED,
        "result": str(_result_of(outcome, log_only)),
        "failures": [dict(vars(failure)) for failure in outcome.failures],
        **({} if outcome.failures else _verified_fields(outcome)),
        "notes": list(outcome.notes),
    }


def _lacks_comparison(outcome: VerificationResult) -> bool:
    return outcome.parameters is not None and outcome.rows is None


def _headline(outcome: VerificationResult, name: str, log_only: bool) -> str:
    if outcome.parameters is None:
        return f"Verified: {name} is a receipt for an entry that is in the log."
    if not _lacks_comparison(outcome):
        return f"Verified: nothing in the period and scope of {name} was altered or left out."
    partly = f"The log in {name} is verified, but its REPORTS WERE NOT COMPARED with it."
    advice = "Use the version of infraledger that made it, export it again, or accept this with --log-only."
    return partly if log_only else f"CANNOT CHECK all of it. {partly} {advice}"


def _facts(outcome: VerificationResult) -> Iterator[tuple[str, str]]:
    checkpoint, envelope = outcome.checkpoint, outcome.envelope
    assert checkpoint and envelope  # noqa: PT018
    if outcome.parameters:
        yield from _facts_of_bundle(outcome, outcome.parameters)
    else:
        yield "Entry", f"{envelope.index}, a {describe_entry(envelope)}"
        yield "About", envelope.subject or "nothing"
    yield "Last entry" if outcome.parameters else "Received", format_time(envelope.received_at)
    yield "Log", checkpoint.origin
    yield "Checkpoint", f"{checkpoint.size:,} entries, root {to_base64(checkpoint.root)}"
    agreed = [f"agrees with {name}, of {size:,} entries" for name, size in outcome.agrees_with]
    yield from (("Kept elsewhere", text) for text in agreed or [_NO_CHECKPOINT])


def _facts_of_bundle(outcome: VerificationResult, parameters: ExportParameters) -> Iterator[tuple[str, str]]:
    yield "Period", f"{exact_period_text(parameters)} ({parameters.zone})"
    yield "Scope", outcome.scope or ""
    yield "Query", parameters.query or "none"
    if outcome.rows is None:
        yield (
            "Reports",
            f"made under version {outcome.controls} of the controls, and this is version {CONTROLS_VERSION}",
        )
    else:
        blocked = pluralize(outcome.rows["population"] - (outcome.changes or 0), "blocked attempt")
        yield "Population", f"{pluralize(outcome.changes or 0, 'change')}, and {blocked}"
        yield (
            "Reports",
            f"all {len(outcome.rows)} are as the log gives them, under version {CONTROLS_VERSION} of the controls",
        )
    if parameters.sample_size:
        yield "Sample", f"up to {parameters.sample_size:,}, from the seed “{parameters.seed}”"
    yield "Bodies", f"{outcome.bodies:,} checked, and {outcome.redacted:,} replaced by redactions"
    yield "Other evidence", window_text(outcome.omitted)


def _verified_fields(outcome: VerificationResult) -> JsonObject:
    checkpoint, envelope = outcome.checkpoint, outcome.envelope
    assert checkpoint and envelope  # noqa: PT018
    both: JsonObject = {
        "checkpoint": {"origin": checkpoint.origin, "size": checkpoint.size, "root": to_base64(checkpoint.root)},
        "agrees_with": [{"file": name, "size": size} for name, size in outcome.agrees_with],
    }
    if outcome.parameters is None:
        entry = {name: format_time(value) if name.endswith("_at") else value for name, value in vars(envelope).items()}
        return {**both, "entry": entry}
    return {
        **both,
        "parameters": dump(outcome.parameters),
        "scope": outcome.scope,
        "last_received_at": format_time(envelope.received_at),
        "bodies": outcome.bodies,
        "redacted": outcome.redacted,
        "omitted": outcome.omitted,
        "controls": outcome.controls,
        "reports_compared": outcome.rows is not None,
        "changes": outcome.changes,
        "rows": None if outcome.rows is None else dict(outcome.rows),
    }


def main(arguments: list[str]) -> int:
    flags = _parser().parse_args(arguments)
    try:
        with _open_input(Path(flags.file)) as file:
            outcome = _check(file, flags)
    except UnverifiableInputError as error:
        raise BadInputError(f"{flags.file}: {error}") from None
    except OSError as error:
        raise BadInputError(f"{flags.file}: cannot be checked: {(error.strerror or str(error)).lower()}.") from None
    lines = _report_lines(outcome, flags.file, flags.log_only)
    print_result(_report_json(outcome, flags.log_only), lines, is_json=flags.json)
    return _EXIT_CODES[_result_of(outcome, flags.log_only)]


@contextmanager
def _open_input(path: Path) -> Iterator[IO[bytes]]:
    """Safari unpacks a zip that it downloads and keeps only the folder, which is zipped again here."""
    if not path.exists() and path.suffix == ".zip" and (path.with_suffix("") / MANIFEST).is_file():
        path = path.with_suffix("")
        print_info(f"There is no such zip, so this checks the folder {path}.")
    if not path.is_dir():
        with path.open("rb") as file:
            yield file if file.seekable() else io.BytesIO(file.read())
        return
    if not (path / MANIFEST).is_file():
        raise UnverifiableInputError(f"this folder is not an unpacked bundle: it has no file “{MANIFEST}”.")
    with TemporaryFile() as zipped:
        with ZipFile(zipped, "w", strict_timestamps=False) as archive:
            for member in sorted(path.rglob("*")):
                archive.write(member, member.relative_to(path))
        zipped.seek(0)
        yield zipped


def _parser() -> ArgumentParser:
    parser = common_flags.new_parser("verify", _ABOUT, _EXAMPLES)
    parser.add_argument("file", metavar="FILE", help="a bundle, zipped or unpacked, or a receipt")
    parser.add_argument("--key", required=True, help="the log's verifier key: its text, or a file that holds it")
    kept = "a checkpoint or a receipt kept from earlier, which the log must extend; repeatable"
    parser.add_argument("--checkpoint", metavar="FILE", action="append", default=[], help=kept)
    url = "the ledger's address, to fetch what --keys and --proof would give; what it sends is verified, not trusted"
    parser.add_argument("--url", help=url)
    keys = "a saved /api/v1/log/keys, when the key was changed and FILE does not lead to yours"
    parser.add_argument("--keys", metavar="FILE", help=keys)
    proof = (
        "a saved /api/v1/log/consistency, for a --checkpoint that is newer than the bundle, or a receipt; repeatable"
    )
    parser.add_argument("--proof", metavar="FILE", action="append", default=[], help=proof)
    log_only = "exit 0 for a bundle whose reports cannot be compared, being of another version of the controls"
    parser.add_argument("--log-only", action="store_true", help=log_only)
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    return parser


def _check(file: IO[bytes], flags: Namespace) -> VerificationResult:
    keys = verify_inputs.read_keys(flags.key, flags.keys)
    kept = [verify_inputs.read_checkpoint(name) for name in flags.checkpoint]
    saved_proofs = [verify_inputs.read_proof(name) for name in flags.proof]
    remote = RemoteLog(Connection(base_url(flags.url), None, _TIMEOUT_SECONDS, anonymous=True)) if flags.url else None
    if remote:
        keys = _with_key_changes(keys, remote)

    def proofs(old_size: int, new_size: int) -> Sequence[ConsistencyProof]:
        return [*saved_proofs, _fetch_proof(remote, old_size, new_size)] if remote else saved_proofs

    start = file.read(verify_inputs.MAX_FILE_BYTES)
    if not start.startswith(b"PK"):
        return verify_receipt(flags.file, verify_inputs.read_receipt(flags.file, start), keys, kept, proofs)
    tune_gc()
    with progress_bar("Checking") as progress:
        return verify_bundle(file, keys, kept, proofs, progress)


def _with_key_changes(keys: TrustedKeys, remote: RemoteLog) -> TrustedKeys:
    try:
        return keys.with_handovers(read_handovers(remote.key_changes()))
    except VerificationError as error:
        raise BadInputError(f"{remote.connection.url}: {error}") from None


def _fetch_proof(remote: RemoteLog, old_size: int, new_size: int) -> ConsistencyProof:
    if (size := Checkpoint.read(remote.checkpoint()).size) < new_size:
        raise VerificationError(
            f"The log at {remote.connection.url} was rolled back: it has {size:,} of {new_size:,} signed entries."
        )
    return remote.proof(old_size, new_size)
