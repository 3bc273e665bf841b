"""Builds the gate's request, and polls until the gate allows the apply or --wait runs out."""

from __future__ import annotations

import random
import time
from argparse import Namespace
from collections.abc import Callable
from concurrent.futures import wait
from dataclasses import dataclass, replace
from datetime import timedelta
from pathlib import Path
from typing import TypeVar

from infraledger.cli.background import run_in_thread
from infraledger.cli.errors import BadInputError, CommandError, LedgerUnreachableError
from infraledger.cli.output import print_info, warn
from infraledger.client.connection import Connection
from infraledger.client.record_delivery import send_values_if_asked
from infraledger.client.record_limits import truncate_to_limits
from infraledger.client.responses import RecordResponse, get_objects, get_text
from infraledger.readers.parsed_output import ParsedOutput
from infraledger.records.json_documents import JsonObject, canonical_json
from infraledger.records.runs import Phase, Run, State, Status
from infraledger.records.times import format_duration
from infraledger.records.verdicts import Control, Verdict
from infraledger.runner.forge_lookup import ForgeLookup
from infraledger.runner.inputs import read_cost_flag, read_policy_reports, scrub_secrets, unreadable_as_input_error
from infraledger.runner.plan_file import PlanFile, file_hash
from infraledger.runner.signals import SignalForwarder

_NO_PLAN = (
    "No plan is given, so the gate cannot see what will change, and the apply may still turn out a violation. "
    "Save the plan first. Behind a wrapper, name its file with --plan."
)


_FINAL_DENIALS = {
    Control.WRONG_TARGET: "this state belongs to another target",
    Control.PLAN_UNSAVED: "there is no saved plan",
    Control.REJECTED: "the change was rejected",
}

T = TypeVar("T")

_TICK_SECONDS = 0.05
_MAX_OUTAGE_SECONDS = 120
# The first pause and the longest, in seconds. All of a repository's jobs share one rate limit at the forge.
_LEDGER_PAUSES = (1, 15)
_FORGE_PAUSES = (3, 120)


@dataclass(frozen=True)
class GateRequest:
    run: Run
    plan_file: PlanFile | None

    @classmethod
    def build(
        cls, run: Run, plan_file: PlanFile | None, flags: Namespace, read: Callable[[PlanFile], ParsedOutput]
    ) -> GateRequest:
        """Raises BadInputError if any file cannot be read in full: the gate must not judge partial evidence."""
        with unreadable_as_input_error():
            parsed = _require_complete_plan(plan_file.path, read(plan_file)) if plan_file else ParsedOutput()
            results, estimate = read_policy_reports(flags, parsed.secrets), read_cost_flag(flags)
        if run.phase is Phase.STATE:
            return cls(replace(run, started_at=None), None)
        for warning in parsed.warnings if plan_file else (_NO_PLAN,):
            warn(warning)
        run = replace(
            run,
            phase=Phase.APPLY,
            status=Status.STARTED,
            started_at=None,
            tool=run.tool or parsed.tool,
            state=_merge_state(run.state, parsed.state),
            plan=parsed.plan,
            policy_results=results,
            cost=estimate,
        )
        return cls(scrub_secrets(run), plan_file)

    def check_plan_unchanged(self) -> None:
        file = self.plan_file
        if file and file.hash and file_hash(file.path) != file.hash:
            raise CommandError(
                f"{file.path} changed while the gate was being asked about it. Ask again with the new plan."
            )


def _require_complete_plan(path: Path, parsed: ParsedOutput) -> ParsedOutput:
    if parsed.status not in (None, Status.SUCCEEDED):
        raise BadInputError(f"{path}: this plan did not succeed, so there is nothing to allow.")
    if not parsed.plan or parsed.plan.changes is None:
        raise BadInputError(next(iter(parsed.warnings), f"{path}: this does not list the plan's changes."))
    return parsed


def _merge_state(location: State | None, in_plan: State | None) -> State | None:
    if not location or not in_plan:
        return location or in_plan
    # The tool applies a saved plan to the backend that it was made for, whichever the folder has now.
    stored_in = in_plan.location if in_plan.workspace == location.workspace else None
    return replace(
        location, location=stored_in or location.location, lineage=in_plan.lineage, serial_before=in_plan.serial_before
    )


@dataclass(frozen=True)
class GateResponse:
    allowed: bool
    details: RecordResponse
    approval_url: str
    violations: frozenset[str]  # the controls of the findings that are not excepted
    document: JsonObject

    @classmethod
    def read(cls, document: JsonObject) -> GateResponse:
        """Parsed strictly, unlike other responses: `allowed` must agree with the verdict and the findings."""
        allowed, response = document.get("allowed"), RecordResponse.read(document)
        standing = frozenset(
            get_text(finding, "control") for finding in get_objects(document, "findings") if not finding.get("excepted")
        )
        is_clean = response.verdict in (Verdict.COMPLIANT, Verdict.EXCEPTED) and not standing
        if not isinstance(allowed, bool) or (allowed and not is_clean):
            raise LedgerUnreachableError("The answer is not one that a ledger's gate gives. Check INFRALEDGER_URL.")
        return cls(allowed, response, get_text(document, "approval_url"), standing, document)

    @property
    def final_reason(self) -> str | None:
        """Set when waiting cannot change the denial."""
        if self.details.verdict == Verdict.UNJUDGED:
            return "no rules name this environment"
        return next((reason for control, reason in _FINAL_DENIALS.items() if control in self.violations), None)


class GateCancelledError(CommandError):
    def __init__(self, signal_number: int) -> None:
        super().__init__("It was cancelled at the gate.")
        self.exit_code = -signal_number  # negative, like the return code of a process that a signal ended


class _Backoff:
    """Exponential backoff with jitter, so that the jobs of a matrix do not poll together."""

    def __init__(self, first: float, longest: float) -> None:
        self._pause, self._longest = first, longest
        self.due = time.monotonic() + first

    def postpone(self) -> None:
        self._pause = min(self._pause * 1.5, self._longest)
        self.due = time.monotonic() + self._pause * random.uniform(0.8, 1)


class GatePoller:
    def __init__(self, flags: Namespace, lookup: ForgeLookup, signals: SignalForwarder) -> None:
        self.request: GateRequest | None = None
        self.response: GateResponse | None = None  # the latest
        self._connection = Connection.from_flags(flags)
        self._wait_seconds = 0.0
        self._lookup, self._signals = lookup, signals
        self._outage_began: float | None = None
        self._printed: set[str] = set()

    def wait_until_allowed(self, prepare: Callable[[], GateRequest], wait_seconds: float) -> None:
        """Returns only when the ledger allows the apply."""
        self._wait_seconds = wait_seconds
        request = self.request = self._unless_cancelled(prepare)
        deadline = time.monotonic() + self._wait_seconds
        ledger, forge = _Backoff(*_LEDGER_PAUSES), _Backoff(*_FORGE_PAUSES)
        while not self._poll(request, is_last=time.monotonic() >= deadline):
            self._sleep_until(min(ledger.due, deadline))
            ledger.postpone()
            if time.monotonic() >= min(forge.due, deadline):
                self._lookup.repeat()
                forge.postpone()

    def requested_run(self, default: Run) -> Run:
        """The run with its plan and policy results, or `default` if those could not be read."""
        return self.request.run if self.request else default

    def _poll(self, request: GateRequest, *, is_last: bool) -> bool:
        try:
            response = self.response = self._unless_cancelled(lambda: self._send(request))
        except LedgerUnreachableError as failure:
            self._tolerate_outage(failure, is_last=is_last)
            return False
        self._outage_began = None
        request.check_plan_unchanged()
        self._report(request, response)
        if not response.allowed and (is_last or response.final_reason):
            waited = f", after a wait of {self._wait_text}" if self._wait_seconds and is_last else ""
            raise CommandError(
                f"The gate said no{waited}: {response.final_reason or 'this change would be a violation'}."
            )
        if not response.allowed:
            self._print_once(print_info, f"Waiting up to {self._wait_text} for the gate to open.")
        return response.allowed

    def _send(self, request: GateRequest) -> GateResponse:
        run = self._lookup.with_results(request.run)
        self._lookup.send_approvals()
        response = GateResponse.read(self._connection.post("gate", canonical_json(truncate_to_limits(run)).encode()))
        if not response.allowed:  # for its approver. An apply that may begin is not kept waiting.
            send_values_if_asked(run, response.document, self._connection)
        return response

    def _tolerate_outage(self, failure: LedgerUnreachableError, *, is_last: bool) -> None:
        self._outage_began = self._outage_began or time.monotonic()
        if is_last or not self._connection.url or time.monotonic() - self._outage_began > _MAX_OUTAGE_SECONDS:
            raise failure
        self._print_once(warn, f"{failure} Trying again.")

    def _report(self, request: GateRequest, response: GateResponse) -> None:
        if response.allowed:
            print_info(f"The gate is open: {response.details.verdict}.")
        for finding in response.details.findings:
            # Only this finding's message has line breaks of its own, between the commands that it suggests.
            for line in finding.split("\n") if finding.startswith(Control.PLAN_UNSAVED) else [finding]:
                self._print_once(print_info, f"  {line}")
        for line in response.details.memory_lines:
            self._print_once(print_info, line)
        for warning in response.details.warnings:
            self._print_once(warn, warning)
        if response.approval_url and response.violations:
            self._print_once(
                print_info,
                f"Review {'it' if request.run.phase is Phase.STATE else 'the plan'} at {response.approval_url}",
            )

    def _print_once(self, tell: Callable[[str], None], sentence: str) -> None:
        if sentence not in self._printed:
            self._printed.add(sentence)
            tell(sentence)

    @property
    def _wait_text(self) -> str:
        return format_duration(timedelta(seconds=self._wait_seconds))

    def _sleep_until(self, moment: float) -> None:
        while time.monotonic() < moment:
            self._stop_if_cancelled()
            time.sleep(_TICK_SECONDS)

    def _unless_cancelled(self, work: Callable[[], T]) -> T:
        future = run_in_thread(work)
        while wait([future], _TICK_SECONDS).not_done:
            self._stop_if_cancelled()
        self._stop_if_cancelled()
        return future.result()

    def _stop_if_cancelled(self) -> None:
        if self._signals.cancelled:
            raise GateCancelledError(self._signals.received[-1])
