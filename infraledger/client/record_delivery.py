"""Sends a record, or a forge's approvals, by way of the spool, and reports the result."""

from __future__ import annotations

import shlex
import threading
from argparse import Namespace
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from infraledger.cli.common_flags import env_variable
from infraledger.cli.errors import EXIT_OK, CommandError, LedgerRefusedError, LedgerUnreachableError
from infraledger.cli.output import as_json, print_info, warn
from infraledger.client.connection import Connection
from infraledger.client.record_limits import InvalidRecordError, spoolable_document, truncate_to_limits
from infraledger.client.responses import RecordResponse
from infraledger.client.spool import ROUTES, RecordSpool, discard
from infraledger.records import limits
from infraledger.records.decisions import PostedApproval
from infraledger.records.json_documents import JsonObject, canonical_json
from infraledger.records.parser import dump
from infraledger.records.run_review import Decision
from infraledger.records.runs import Attachment, Run


@dataclass(frozen=True)
class DeliveryResult:
    """The ledger's response, or else the error and the spool file that holds the record."""

    response: JsonObject | None = None
    failure: CommandError | None = None
    spool_path: Path | None = None

    @property
    def is_stored(self) -> bool:
        return bool(self.response or self.spool_path)

    def as_json(self) -> str:
        return as_json(
            self.response or {"error": str(self.failure), "spooled": self.spool_path and str(self.spool_path)}
        )

    def report(self, done: str) -> None:
        if self.response:
            RecordResponse.read(self.response).report(done)
            return
        warn(str(self.failure))
        if not self.spool_path:
            warn("The record is lost: no folder could be written. Name one in INFRALEDGER_SPOOL.")
            return
        flush = f"infraledger flush --spool {shlex.quote(str(self.spool_path.parent))}"
        advice = "Correct it there, and send it" if isinstance(self.failure, InvalidRecordError) else "Send it later"
        warn(f"The record is kept in the spool, as {self.spool_path.name}. {advice} with: {flush}")
        warn(_artifact_advice(self.spool_path.parent))


def deliver(record: Run | Attachment, flags: Namespace) -> DeliveryResult:
    """Spools first and sends second, so that a job killed while it waits for the ledger loses nothing."""
    route = "runs" if isinstance(record, Run) else "attachments"
    body, to_spool, invalid = _encode(record)
    path = _try_spool(lambda: RecordSpool.from_flags(flags), route, to_spool)
    try:
        if invalid:
            raise invalid
        response = Connection.from_flags(flags).post(route, body)
    except (InvalidRecordError, LedgerRefusedError, LedgerUnreachableError) as failure:
        return DeliveryResult(failure=failure, spool_path=path or _try_spool(RecordSpool.temporary, route, to_spool))
    if path:
        discard(path)
    if isinstance(record, Run):
        send_values_if_asked(record, response, Connection.from_flags(flags))
    return DeliveryResult(response)


def send_values_if_asked(run: Run, response: JsonObject, connection: Connection) -> None:
    if "send_values" in response:
        from infraledger.client.value_delivery import send_values  # slow to import, and most pipelines send none

        send_values(run, response, connection)


def spool_only(record: Run, flags: Namespace, reason: CommandError) -> DeliveryResult:
    return DeliveryResult(
        failure=reason, spool_path=_try_spool(lambda: RecordSpool.from_flags(flags), "runs", _encode(record)[1])
    )


def submit(
    record: Run | Attachment, flags: Namespace, done: str, then: Callable[[DeliveryResult], None] = lambda _: None
) -> int:
    """The last step of `record` and `attach`. Honours --dry-run, --json and --strict, and returns the exit code."""
    if flags.dry_run:
        print(as_json(spoolable_document(truncate_to_limits(record))))
        return EXIT_OK
    delivery = deliver(record, flags)
    delivery.report(done)
    then(delivery)
    if flags.json:
        print(delivery.as_json())
    if delivery.failure and (flags.strict or not isinstance(delivery.failure, LedgerUnreachableError)):
        if flags.strict and isinstance(delivery.failure, LedgerUnreachableError):
            print_info("Failing, because of --strict.")
        return delivery.failure.exit_code
    return EXIT_OK


def _encode(record: Run | Attachment) -> tuple[bytes, bytes, InvalidRecordError | None]:
    """The request's body, the spool file's content, and the error if the record is invalid."""
    try:
        document = truncate_to_limits(record)
    except InvalidRecordError as invalid:
        return b"", canonical_json(invalid.document).encode(), invalid
    body, kept = canonical_json(document).encode(), spoolable_document(document)
    return body, body if kept is document else canonical_json(kept).encode(), None


def _try_spool(spool: Callable[[], RecordSpool], route: str, body: bytes) -> Path | None:
    try:
        return spool().put(route, body)
    except OSError:
        return None


def _artifact_advice(folder: Path) -> str:
    if env_variable("GITHUB_ACTIONS"):
        how = f": add an actions/upload-artifact step with `if: always()` and `path: {folder}`"
    elif env_variable("GITLAB_CI"):
        how = f": add `artifacts: {{when: always, paths: [{folder}]}}` to the job"
    else:
        how = ""
    return f"A CI runner is thrown away, so keep {folder} as a job artifact{how}."


@dataclass
class _ApprovalBatch:
    approvals: list[PostedApproval]
    body: bytes
    spool_path: Path | None


class ApprovalSender:
    def __init__(self, flags: Namespace) -> None:
        self._flags = flags
        self._seen: set[PostedApproval] = set()
        self._unsent: list[_ApprovalBatch] = []
        self._failure: CommandError | None = None
        self._lock = threading.RLock()

    @property
    def has_unsent_objection(self) -> bool:
        return any(approval.decision is not Decision.APPROVED for batch in self._unsent for approval in batch.approvals)

    def add(self, approvals: Iterable[PostedApproval]) -> None:
        with self._lock:
            new = [approval for approval in approvals if approval not in self._seen]
            self._seen.update(new)
            for start in range(0, len(new), limits.BATCH_RECORDS):
                self._unsent.append(self._spool_batch(new[start : start + limits.BATCH_RECORDS]))
            self.send()

    def send(self) -> CommandError | None:
        """Returns the error if any batch remains unsent."""
        with self._lock:
            try:
                while self._unsent:
                    Connection.from_flags(self._flags).post(ROUTES["approvals"], self._unsent[0].body)
                    if path := self._unsent.pop(0).spool_path:
                        discard(path)
            except (LedgerRefusedError, LedgerUnreachableError) as failure:
                self._failure = failure
            return self._failure if self._unsent else None

    def report(self) -> None:
        for batch in list(self._unsent):
            where = (
                f"They wait in {batch.spool_path} for `infraledger flush`." if batch.spool_path else "They are lost."
            )
            warn(f"The forge's approvals were not delivered. {self._failure or 'There was no time.'} {where}")

    def _spool_batch(self, approvals: list[PostedApproval]) -> _ApprovalBatch:
        body = canonical_json([dump(approval) for approval in approvals]).encode()
        for spool in (partial(RecordSpool.from_flags, self._flags), RecordSpool.temporary):
            with suppress(OSError):
                return _ApprovalBatch(approvals, body, spool().put("approvals", body))
        return _ApprovalBatch(approvals, body, None)
