"""Writes the job's Markdown summary, and prints the warnings about a break-glass."""

from __future__ import annotations

from argparse import Namespace
from dataclasses import replace
from pathlib import Path

from infraledger.cli.common_flags import env_variable
from infraledger.cli.errors import CommandError
from infraledger.cli.output import warn
from infraledger.client.record_delivery import DeliveryResult
from infraledger.client.responses import RecordResponse
from infraledger.engine.drift.differences import without_ignored
from infraledger.records.ids import run_id
from infraledger.records.plans import Plan
from infraledger.records.quantities import pluralize
from infraledger.records.runs import Phase, Run, Status
from infraledger.records.verdicts import Verdict
from infraledger.reports.job_summary import JobSummary
from infraledger.runner.gate_poller import GateResponse
from infraledger.runner.inputs import scrub_secrets

# GitHub drops a step's whole summary past 1 MiB, and GitLab refuses a note past 1,000,000 characters.
_MAX_FILE_BYTES = 1_000_000


def announce_break_glass(run: Run) -> None:
    run = scrub_secrets(run)
    if run.break_glass:
        warn(f"BREAK-GLASS: going ahead with {run.stack} in {run.environment}. The reason: {run.break_glass.reason}")


def recorded_message(run: Run, flags: Namespace) -> str:
    unit = "" if run.stack == flags.stack else f" of {run.stack}"
    if run.phase is not Phase.DRIFT:
        return f"Recorded the {run.phase}{unit} as {run.status}"
    if run.status is not Status.SUCCEEDED:
        return f"Recorded the drift check{unit} as {run.status}"
    return f"Recorded the drift check{unit}, {_drift_found(run.plan or Plan())}"


def _drift_found(plan: Plan) -> str:
    """Differences, since only the ledger knows which of them its rules ignore or a merged commit explains."""
    plan = without_ignored(plan, ())
    if not plan.has_results:
        return "whose result was not read"
    if plan.has_no_differences:
        return "which found no drift"
    resources = {change.address for change in plan.differences if not change.is_output}
    is_counted = resources and plan.complete_changes is not None
    return "which found differences" + (f" in {pluralize(len(resources), 'resource')}" if is_counted else "")


def write_run_summary(run: Run, delivery: DeliveryResult, flags: Namespace) -> None:
    response = RecordResponse.read(delivery.response) if delivery.response else None
    summary = JobSummary(run, str(run.status), remarks=[f"The ledger does not have this run. {delivery.failure}"])
    if response:
        summary = JobSummary(
            run, str(run.status), response.verdict, response.findings, run_url=response.url, memories=response.memories
        )
    if reminder := _authorization_reminder(run, response):
        sentence, command = reminder
        warn(f"BREAK-GLASS: {sentence} {command}")
        summary = replace(summary, remarks=[*summary.remarks, sentence], command=command)
    if run.status is not Status.STARTED:
        _write(summary, flags)


def write_gate_summary(run: Run, response: GateResponse | None, denial: CommandError | None, flags: Namespace) -> None:
    outcome = "blocked at the gate" if denial else "allowed by the gate"
    summary = JobSummary(run, outcome, remarks=[str(denial)] if denial else [])
    if response:
        approval_url = response.approval_url if response.violations else None
        summary = replace(
            summary,
            verdict=response.details.verdict,
            findings=response.details.findings,
            approval_url=approval_url,
            memories=response.details.memories,
        )
    _write(summary, flags)


def _authorization_reminder(run: Run, response: RecordResponse | None) -> tuple[str, str] | None:
    """For an unauthorized break-glass: a message, and the command that authorizes it. Works without the ledger."""
    if not run.break_glass or run.phase is not Phase.APPLY or run.status is Status.BLOCKED:
        return None
    if response and response.verdict and response.verdict != Verdict.VIOLATION:
        return None
    as_stored = replace(run, environment=run.environment.lower(), key=run.key and run.key.strip())
    named = not response and run.break_glass.authorized_by
    doubt = f", unless the rules take the record's word that {named} did" if named else ""
    first = "They run:" if response else "Send the spool, and then they run:"
    sentence = f"This apply is a violation until an approver authorizes it{doubt}. {first}"
    return sentence, f"infraledger break-glass authorize {run_id(as_stored)}"


def _write(summary: JobSummary, flags: Namespace) -> None:
    """Appends, since one step may run many stacks."""
    for name in dict.fromkeys(filter(None, (env_variable("GITHUB_STEP_SUMMARY"), flags.summary))):
        try:
            with Path(name).open("ab") as file:
                markdown = summary.markdown(_MAX_FILE_BYTES - (file.tell() if file.seekable() else 0))
                file.write(markdown.encode())
            if not markdown:
                warn(f"The summary was left out, because {name} is as large as a forge takes.")
        except OSError as error:
            warn(f"The summary was not written to {name}: {error.strerror}.")
