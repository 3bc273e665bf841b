"""`infraledger show`: one run."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from urllib.parse import quote

from infraledger.cli import common_flags
from infraledger.cli.errors import EXIT_OK, BadInputError
from infraledger.cli.formatting import NOT_RECORDED, TableRow, format_counts, format_section
from infraledger.cli.output import print_result
from infraledger.client.api_calls import RunResponse
from infraledger.client.connection import Connection
from infraledger.client.responses import Document, get_minute, get_objects, get_text
from infraledger.records.json_documents import Json
from infraledger.records.parser import load
from infraledger.records.plans import Change, Plan
from infraledger.records.run_review import Decision, PolicyResult
from infraledger.records.runs import Attachment, Run, State, Tool

_ABOUT = "Shows one run: what changed, why, who approved it, and its verdict. It needs a person's token."
_EXAMPLES = """\
  infraledger show 6f1c0c1e
  infraledger show 6f1c0c1e --json | jq .plan.changes"""


def main(arguments: list[str]) -> int:
    parser = common_flags.new_parser("show", _ABOUT, _EXAMPLES)
    parser.add_argument("id", metavar="ID", help="the run's id, its first 8 or more digits, or its page's address")
    common_flags.add_server(parser, timeout=30)
    flags = parser.parse_args(arguments)
    name = flags.id.strip().rstrip("/").rpartition("/")[2]
    if not name.strip("."):
        raise BadInputError("Give a run's id. `infraledger log` lists them.")
    document = Connection.from_flags(flags).get(f"runs/{quote(name, safe='', errors='replace')}")
    print_result(document, _lines(document), is_json=flags.json)
    return EXIT_OK


def _lines(document: Document) -> Iterator[str]:
    recorded = RunResponse.read(document)
    run, plan = recorded.run, recorded.run.plan or Plan()
    attachments = list(_attachments(document, run))
    policy_results = [
        *run.policy_results,
        *(result for attachment in attachments for result in attachment.policy_results),
    ]
    waivers = [*run.waivers, *(waiver for attachment in attachments for waiver in attachment.waivers)]
    yield f"{run.phase.capitalize()} of {run.stack} in {run.environment}: {run.status}"
    yield from format_section("", [row for row in (*_overview_rows(recorded), *_execution_rows(run)) if row[1]])
    yield from _finding_sections(document, recorded)
    yield from _history_sections(document, recorded)
    yield from format_section("Changes (cut short)" if plan.cut else "Changes", _changes(plan.changes or (), run))
    yield from _drift(document, plan)
    errors = run.result.errors or () if run.result else ()
    yield from format_section("Errors", [[line] for error in errors for line in error.split("\n")])
    yield from format_section("Policy results", map(_policy_result, policy_results))
    yield from format_section("Approvals", map(_decision, get_objects(document, "decisions")))
    yield from format_section(
        "Waivers",
        [
            _cells(waiver.policy, waiver.resource, waiver.granted_by, waiver.expires_at, waiver.reason)
            for waiver in waivers
        ],
    )
    linked = get_objects(document, "linked")
    yield from format_section(
        "Linked runs", [[get_text(link, name) for name in ("phase", "status", "url")] for link in linked]
    )
    yield from format_section("Not read in full", [[warning] for warning in run.reader_warnings])


def _finding_sections(document: Document, recorded: RunResponse) -> Iterator[str]:
    on_target, remarks = get_objects(document, "target_findings"), document.get("remarks")
    yield from format_section("Findings", [[finding] for finding in recorded.response.findings])
    yield from format_section(
        "Findings on its target",
        [[f"{get_text(finding, 'control')}: {get_text(finding, 'message')}"] for finding in on_target],
    )
    yield from format_section("Remarks", [[str(remark)] for remark in remarks] if isinstance(remarks, list) else [])


def _history_sections(document: Document, recorded: RunResponse) -> Iterator[str]:
    incidents, rollbacks = get_objects(document, "incidents"), get_objects(document, "rolled_back_by")
    yield from format_section("Incidents", map(_incident, incidents))
    fields = ("phase", "status", "url", "reason")
    yield from format_section(
        "Rolled back by", [[get_text(rollback, name) for name in fields] for rollback in rollbacks]
    )
    yield from format_section(
        "These resources have a history", [[" ".join(memory)] for memory in recorded.response.memories]
    )
    yield from format_section(
        "Notes", [_note(note, document.get("originals")) for note in get_objects(document, "notes")]
    )


def _decision(decision: Document) -> TableRow:
    number, at = get_text(decision, "pull_request"), get_minute(decision, "at")
    why_not = get_text(decision, "why_not") if decision.get("decision") == Decision.APPROVED else ""
    return (
        get_text(decision, "approver"),
        get_text(decision, "decision") + (number and f" #{number}"),
        at and f"{at} UTC",
        get_text(decision, "source"),
        _joined(why_not and f"does not count, because {why_not}", decision.get("comment")),
    )


def _incident(part: Document) -> TableRow:
    return (
        "cause" if part.get("is_cause") else "linked",
        get_text(part, "title"),
        get_text(part, "url"),
        get_text(part, "reason"),
    )


def _note(note: Document, originals: Json) -> TableRow:
    words = get_text(note, "text")
    if field := get_text(note, "corrects"):
        original = get_text(originals, field) if isinstance(originals, dict) else ""
        words = f"corrected {field}: {words} (originally: {original or NOT_RECORDED})"
    return f"{get_minute(note, 'received_at')} UTC", get_text(note, "sender"), words


def _overview_rows(recorded: RunResponse) -> Iterator[TableRow]:
    run, break_glass = recorded.run, recorded.run.break_glass
    yield "Id", recorded.response.id
    yield "Page", recorded.response.url
    yield "Verdict", recorded.response.verdict
    yield (
        "Break-glass",
        _joined(break_glass.reason or "declared", break_glass.authorized_by, break_glass.incident)
        if break_glass
        else "",
    )
    yield "Began", f"{recorded.began_at:%Y-%m-%d %H:%M:%S} UTC"
    yield "Finished", f"{run.finished_at:%Y-%m-%d %H:%M:%S} UTC" if run.finished_at else NOT_RECORDED
    yield "Late", "The record arrived over an hour after the run ended." if recorded.is_late else ""
    yield "Intent", run.intent or NOT_RECORDED
    yield "Ticket", run.ticket or ""
    yield "Actor", run.actor or NOT_RECORDED
    yield "Commit", _joined(run.commit, run.ref, run.repository) or NOT_RECORDED
    for request in run.pull_requests:
        yield "Pull request", _joined(f"#{request.number}", request.title, request.author, request.url)
    yield "Pipeline", _joined(run.pipeline.system, run.pipeline.job, run.pipeline.url) if run.pipeline else ""
    yield "Rollback of", run.rollback_of or ""
    yield "Promotes", run.promotes or ""
    yield "Labels", _joined(*(f"{name}={value}" for name, value in (run.labels or {}).items()))
    for dependency in run.dependencies:
        yield "Dependency", _joined(dependency.name, dependency.status, dependency.detail)


def _execution_rows(run: Run) -> Iterator[TableRow]:
    tool, state, plan, cost = run.tool or Tool(), run.state or State(), run.plan or Plan(), run.cost
    yield "Tool", " ".join(filter(None, (tool.name, tool.version))) or NOT_RECORDED
    yield "Arguments", " ".join(tool.arguments)
    yield "Exit code", _joined(tool.exit_code)
    yield "Provider lock", tool.lock_hash or ""
    yield "State", _joined(state.key, state.workspace, state.lineage)
    serials = ["?" if serial is None else str(serial) for serial in (state.serial_before, state.serial_after)]
    yield "Serial", " to ".join(serials) if serials != ["?", "?"] else NOT_RECORDED
    yield "Plan", plan.hash or ""
    yield "Planned", format_counts(plan.known_counts)
    yield "Applied", format_counts(run.result.counts) if run.result and run.result.counts else ""
    yield "Not compared", _joined(*plan.volatile)
    if cost and cost.failed_projects:
        yield "Monthly cost", f"Unknown: the estimate failed for {', '.join(cost.failed_projects)}"
    elif cost:
        yield "Monthly cost", f"{cost.monthly_before or '?'} to {cost.monthly_after or '?'} {cost.currency or ''}"


def _drift(document: Document, plan: Plan) -> Iterator[str]:
    """As the ledger classifies it under its rules. An older ledger returns only the record's own list."""
    if "drift" in document:
        plan = load(Plan, {name: document.get(name) for name in ("drift", "ignored_drift")})
    yield from format_section("Drift", _changes(plan.drift or (), None))
    ignored = (
        _cells(ignored.action, ignored.address, _joined(*ignored.attributes or ()), ignored.reason)
        for ignored in plan.ignored_drift
    )
    yield from format_section("Ignored differences", ignored)


def _changes(changes: Iterable[Change], run: Run | None) -> Iterator[TableRow]:
    outcomes = {change.address: change.outcome for change in run.result.changes or ()} if run and run.result else {}
    for change in changes:
        forcing = change.forces_replacement
        names = [f"{name} (forces replacement)" if name in forcing else name for name in change.attributes or ()]
        moved = f"from {change.previous_address}" if change.previous_address else None
        yield _cells(change.action, change.address, outcomes.get(change.address), _joined(moved, *names))


def _policy_result(result: PolicyResult) -> TableRow:
    what = result.policy or {0: "nothing evaluated", 1: "1 result"}.get(result.count, f"{result.count} results")
    return _cells(result.outcome, result.engine, what, result.resource, result.message)


def _attachments(document: Document, run: Run) -> Iterator[Attachment]:
    for attached in get_objects(document, "attachments"):
        yield load(Attachment, {**attached, "stack": run.stack, "environment": run.environment})


def _cells(*values: object) -> TableRow:
    return ["" if value is None else str(value) for value in values]


def _joined(*values: object) -> str:
    return ", ".join(filter(None, _cells(*values)))
