"""A sample that an auditor can draw again with sha256sum, and the evidence sheet for each sampled change."""

from __future__ import annotations

from bisect import insort
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from hashlib import sha256

from infraledger.audit.reports.changes import (
    ApprovalRow,
    JudgedRun,
    PopulationRow,
    approval_rows,
    violation_rows,
)
from infraledger.audit.tables import NOT_RECORDED, AuditSheet, ReportRow, Section, cells_of
from infraledger.controls.policies import suppressions, used_waivers
from infraledger.controls.remarks import remarks_on
from infraledger.engine.cases import RunCase
from infraledger.engine.evidence import Evidence
from infraledger.engine.message_formatting import format_utc, join_names, short_commit
from infraledger.engine.plan_comparison import PlanComparison
from infraledger.records.entries import EntrySource
from infraledger.records.exports import ExportParameters
from infraledger.records.forges import ForgeAccount
from infraledger.records.quantities import pluralize
from infraledger.records.run_review import PolicyOutcome
from infraledger.records.runs import Pipeline, State, Tool
from infraledger.reports.resource_changes import resource_activity
from infraledger.reports.spreadsheets import Cell

_MAX_ROWS = 200  # a plan can list 50,000 changes

_SOURCES: Mapping[str, str] = {
    EntrySource.CLAIMED: "Reported by a pipeline",
    EntrySource.FORGE: "Reported by GitHub or GitLab",
    EntrySource.PERSON: "From a person signed in to the ledger",
    EntrySource.IMPORTED: "Imported from another system",
}
_BY_ARGUMENTS = "A state operation has no plan. An approval of it is for its exact arguments, and counts once."
_CODE_ALONE = "approved the code; its plan was made afterwards"
_NO_MATCH = "No approval that counts was for a plan, so there is nothing to set beside what was applied."

SAMPLING_METHOD = (
    "For each change's id, take the SHA-256 of the seed, a colon and the id, in UTF-8 and with no line end. "
    "The sample is the changes with the lowest hashes. A larger sample from the same seed includes a smaller one."
)


def evidence_sheet(change: JudgedRun, row: PopulationRow) -> AuditSheet:
    case = change.case
    unmatched = _BY_ARGUMENTS if row.phase == "state" else _NO_MATCH
    sections = [
        _change_section(change, row),
        _people_section(case, row),
        *_forge_sections(case),
        _approvals_section(change),
        Section(
            "Match with what was approved",
            [_plan_match_sentence(case, comparison) for comparison in case.comparisons] or [unmatched],
        ),
        _policies_section(case),
        _waivers_section(case),
        *_break_glass_sections(case),
        _applied_section(change, row),
        _outcome_section(change, row),
        _entries_section(change),
    ]
    return AuditSheet(f"{row.stack} in {row.environment}, {format_utc(row.began_at)}", f"Change {row.id}", sections)


def _change_section(change: JudgedRun, row: PopulationRow) -> Section:
    record = change.case.evidence.merged_record
    pipeline, tool = record.pipeline or Pipeline(), record.tool or Tool()
    pulls = [
        (f"Pull request #{pull_request.number}", _joined(pull_request.title, pull_request.url))
        for pull_request in record.pull_requests
    ]
    facts = _with_missing_marked(
        ("Purpose", row.intent),
        ("Ticket", row.ticket),
        ("Verdict", row.verdict or "none, because it reported no end"),
        ("Began", row.began_at),
        ("Finished", row.finished_at),
        ("Recorded", row.received_at),
        ("Repository", row.repository),
        ("Commit", row.commit),
        *pulls,
        *_carried_commit_facts(change.case.evidence),
        ("Pipeline", _joined(pipeline.system, pipeline.run_id, pipeline.job, pipeline.url)),
        ("Tool", _joined(tool.name, tool.version)),
        *([("State operation", " ".join(tool.arguments))] if row.phase == "state" else []),
        ("How the ledger knows", f"{_SOURCES.get(row.source, row.source)} ({row.sender})"),
    )
    redactions = join_names(map(str, change.redacted_by))
    return Section("The change", [f"Part of its text was redacted: see entry {redactions}."] * bool(redactions), facts)


def _carried_commit_facts(evidence: Evidence) -> Iterator[tuple[str, str]]:
    if evidence.carried:
        yield "Last applied commit", evidence.carried.base.commit or "none is recorded"
    for commit in evidence.direct_pushes[:_MAX_ROWS]:
        yield f"Direct push {short_commit(commit.id)}", _joined(commit.subject, commit.author)
    if why := evidence.why_plan_needs_approval:
        yield "The plan itself needs approval", why


def _people_section(case: RunCase, row: PopulationRow) -> Section:
    gate = case.evidence.run.gate
    facts = _with_missing_marked(
        ("Authors", [_name_with_person(case, name) for name in row.authors]),
        ("Approvers who count", [_name_with_person(case, name) for name in row.approvers] or "none"),
        ("Run by", row.actor and _name_with_person(case, row.actor)),
        ("Separation of duties", row.separation),
        ("Approvals needed", None if case.evidence.run.is_imported else case.required_approvals),
        ("Rules", _rules_text(case)),
        ("The gate's answer", f"{row.gate} at {format_utc(gate.received_at)}" if gate else row.gate),
    )
    return Section("People and rules", facts=facts)


def _rules_text(case: RunCase) -> str:
    if case.evidence.run.is_imported:
        return "none apply to an imported change"
    return f"as in entry {case.rules.index}" if case.rules.names_environment else "none named this environment"


def _forge_sections(case: RunCase) -> Iterator[Section]:
    rows: list[ReportRow] = [
        (
            f"#{pull_request.number}",
            _account_with_id(pull_request.author) if pull_request.author else NOT_RECORDED,
            "not looked up"
            if pull_request.committers is None
            else list(map(_account_with_id, pull_request.committers)),
            pull_request.head,
            "yes" if pull_request.carried_head else "not shown",
        )
        for pull_request in case.evidence.forge.pull_requests
    ]
    if rows:
        header = ("Pull request", "Opened by", "Commits by", "Last commit", "Part of this change")
        yield _table_section("What GitHub or GitLab reports", header, rows, "")


def _account_with_id(account: ForgeAccount) -> str:
    return f"{account.name} ({account.id})" if account.name and account.id else account.label


def _approvals_section(change: JudgedRun) -> Section:
    rows: list[ReportRow] = [
        (
            row.approver,
            f"{row.decision} ({row.timing})",
            row.decided_at or NOT_RECORDED,
            _what_was_approved(row),
            f"{_SOURCES.get(row.source, row.source)} ({row.made_in})",
            _counted_text(row),
        )
        for row in approval_rows(change)
        if row.approver
    ]
    header = ("Who", "Decision", "When", "Of what", "How the ledger knows", "Counts")
    return _table_section("Approvals", header, rows, "No decision is recorded.")


def _counted_text(row: ApprovalRow) -> str:
    declaration = f"; declared not to be {join_names(row.declared_not_to_be)}" if row.declared_not_to_be else ""
    return ("yes" if row.counted == "yes" else f"no: {row.why_not}") + declaration


def _what_was_approved(row: ApprovalRow) -> str:
    named = {"pull request": row.pull_request, "commit": row.reviewed_commit, "plan": row.reviewed_plan_hash}
    what = ", ".join(f"{name} {value}" for name, value in named.items() if value) or NOT_RECORDED
    return f"{what} ({_CODE_ALONE})" if row.plan_made_afterwards == "yes" and row.decision == "approved" else what


def _plan_match_sentence(case: RunCase, comparison: PlanComparison) -> str:
    counted = (decided for tally in case.tallies for decided in tally.counted)
    for_it = [decided for decided in counted if decided.reviewed == comparison.reviewed]
    plan = f"The plan that {join_names(comparison.approvers)} approved"
    if all(decided.plan_came_later for decided in for_it):
        plan = f"{join_names(comparison.approvers)} {_CODE_ALONE}. That plan"
    if comparison.covers_nothing:
        return f"{plan} cannot be shown to be what was applied: {comparison.covers_nothing}."
    if comparison.uncovered:
        addresses = join_names(change.address for change in comparison.uncovered)
        return f"{plan} does not have these applied changes: {addresses}."
    return f"{plan} is the very plan that was applied." if comparison.reviewed.is_own else f"{plan} has every change."


def _policies_section(case: RunCase) -> Section:
    results = sorted((sourced.value for sourced in case.evidence.policy_results), key=lambda result: not result.failed)
    rows: list[ReportRow] = [
        (
            result.engine,
            result.policy or "not named",
            str(result.outcome),
            result.count,
            result.resource or "",
            result.message or "",
        )
        for result in sorted(results, key=lambda result: result.outcome is PolicyOutcome.PASS)
    ]
    header = ("Tool", "Policy", "Outcome", "Count", "Resource", "Message")
    return _table_section("Automatic checks (policies)", header, rows, "No policy result is recorded.")


def _waivers_section(case: RunCase) -> Section:
    used = {waiver.id: "used" for waiver in used_waivers(case)}
    rows: list[ReportRow] = []
    for known in case.waivers:
        waiver, standing = known.waiver, f"void: {known.void}" if known.void else used.get(known.id, "not needed")
        policy = f"{waiver.policy}: “{waiver.message}”" if waiver.message else waiver.policy
        rows.append((policy, waiver.resource or "*", waiver.reason, waiver.granted_by, known.ends_at, standing))
    for waiver in (suppression.waiver for suppression in suppressions(case.evidence)):
        rows.append((waiver.policy, waiver.resource, waiver.reason, None, None, "written in the code"))
    header = ("Policy", "Resource", "Reason", "Granted by", "Ends", "Status")
    return _table_section("Waivers, as they stood then", header, rows, "No waiver applies to it.")


def _break_glass_sections(case: RunCase) -> Iterator[Section]:
    if break_glass := case.requested_break_glass or case.declared_break_glass:
        afterwards = (
            ", afterwards"
            if break_glass.authorized_afterwards
            else ", as claimed" * bool(break_glass.claimed_authorizer)
        )
        facts = _with_missing_marked(
            ("Id", break_glass.id),
            ("Reason", break_glass.reason),
            ("Requested by", break_glass.requester),
            ("Authorized by", break_glass.authorizer + afterwards if break_glass.authorizer else "nobody"),
        )
        rows: list[ReportRow] = [
            (str(step.record.step), step.context.name, step.received_at, step.record.comment)
            for step in break_glass.steps
        ]
        yield Section("Emergency (break-glass)", (), facts, ("Step", "Who", "When", "Comment") if rows else (), rows)


def _applied_section(change: JudgedRun, row: PopulationRow) -> Section:
    evidence = change.case.evidence
    state, touches = evidence.merged_record.state or State(), resource_activity(evidence)
    serials = (NOT_RECORDED if serial is None else str(serial) for serial in (state.serial_before, state.serial_after))
    facts = _with_missing_marked(
        ("Plan hash", row.plan_hash),
        ("Resources added", row.add),
        ("Resources changed", row.change),
        ("Resources destroyed", row.destroy),
        ("State serial", None if state.serial_before is state.serial_after is None else " → ".join(serials)),
    )
    rows: list[ReportRow] = [
        (address, touch.action, list(touch.attributes), touch.outcome or NOT_RECORDED)
        for address, touch in touches.items()
        if touch.action or touch.outcome
    ]
    if_none = "Its plan changes nothing." if evidence.changes_nothing else "Its changes are not listed."
    table = _table_section("What was applied", ("Resource", "Action", "Settings", "Outcome"), rows, if_none)
    cut = ["The sender cut this list short."] if evidence.plan and evidence.plan.cut else []
    return Section(table.title, [*table.sentences, *cut], facts, table.header, table.rows)


def _outcome_section(change: JudgedRun, row: PopulationRow) -> Section:
    result = change.run.record.result
    facts: list[tuple[str, Cell]] = [("Status", row.status)]
    facts += [("Error", error) for error in (result and result.errors) or ()][:_MAX_ROWS]
    facts += [("Remark", remark) for remark in remarks_on(change.store, change.case)]
    for note in change.notes:
        what = f"Correction of {note.record.corrects}" if note.record.corrects else "Note"
        facts.append((what, f"{note.record.text} ({note.context.name}, {format_utc(note.received_at)})"))
    rows: list[ReportRow] = [
        (
            violation.control,
            violation.message,
            f"{violation.resolved_by}: {violation.resolution}" if violation.resolved_at else violation.state,
        )
        for violation in violation_rows(change)
    ]
    return Section("Outcome", (), facts, ("Finding", "What happened", "Follow-up") if rows else (), rows)


def _entries_section(change: JudgedRun) -> Section:
    rows: list[ReportRow] = [
        (entry.index, entry.envelope.kind, entry.received_at, entry.context.name, entry.envelope.source)
        for entry in change.entries
    ]
    return _table_section("Where this is in the log", ("Entry", "Kind", "Received", "Sender", "Source"), rows, "")


def _table_section(title: str, header: Sequence[str], rows: Sequence[ReportRow], if_none: str) -> Section:
    if not rows:
        return Section(title, [if_none])
    more = len(rows) - _MAX_ROWS
    sentences = [f"The bundle's log has {pluralize(more, 'further row')}."] if more > 0 else []
    return Section(title, sentences, header=header, rows=rows[:_MAX_ROWS])


def _with_missing_marked(*facts: tuple[str, Cell]) -> list[tuple[str, Cell]]:
    return [(label, NOT_RECORDED if value in (None, "", []) else value) for label, value in facts]


def _name_with_person(case: RunCase, name: str) -> str:
    person = case.rules.canonical_name(name)
    return name if person == name.casefold() else f"{name} ({person})"


def _joined(*parts: str | None) -> str:
    return ", ".join(filter(None, parts))


@dataclass(frozen=True)
class SampleRank:
    """The columns that the sample has after the population's."""

    rank: int
    hash: str


def sampling_command(parameters: ExportParameters) -> str:
    seed = (parameters.seed or "").replace("'", "'\\''")
    return (
        f"""while read -r id; do echo "$(printf '%s:%s' '{seed}' "$id" | sha256sum) $id"; done < population-ids.txt"""
        f" | LC_ALL=C sort | head -n {parameters.sample_size}"
    )


class Sampler:
    def __init__(self, parameters: ExportParameters) -> None:
        self._size, self._seed = parameters.sample_size, parameters.seed
        self._lowest: list[str] = []
        self._drawn: dict[str, tuple[PopulationRow, AuditSheet]] = {}

    def consider(self, change: JudgedRun, row: PopulationRow) -> None:
        if not self._size:
            return
        drawn = sha256(f"{self._seed}:{row.id}".encode(errors="replace")).hexdigest()
        if drawn not in self._drawn and (len(self._lowest) < self._size or drawn < self._lowest[-1]):
            insort(self._lowest, drawn)
            self._drawn[drawn] = row, evidence_sheet(change, row)
            if len(self._lowest) > self._size:
                del self._drawn[self._lowest.pop()]

    def rows(self) -> Iterator[tuple[int, ReportRow]]:
        for rank, drawn in enumerate(self._lowest, 1):
            yield rank, (*cells_of(self._drawn[drawn][0]), *cells_of(SampleRank(rank, drawn)))

    @property
    def sheets(self) -> list[AuditSheet]:
        return [self._drawn[drawn][1] for drawn in self._lowest]
