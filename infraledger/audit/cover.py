"""The cover sheet: the export's parameters, its counts, and what the ledger cannot know."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from hashlib import sha256

from infraledger.audit.evidence_sheets import SAMPLING_METHOD, sampling_command
from infraledger.audit.file_names import local_bound
from infraledger.audit.glossary import VERDICT_LABELS
from infraledger.audit.history_window import WINDOW
from infraledger.audit.log import PinnedLog
from infraledger.audit.missing_runs import MissingRuns
from infraledger.audit.reports.changes import JudgedRun, PopulationRow, Separation
from infraledger.audit.reports.outside_changes import OutsideRowKind
from infraledger.audit.tables import AuditSheet, ReportRow, Section, Table
from infraledger.controls.assessment import CONTROLS_VERSION
from infraledger.controls.state_serials import state_serial_of
from infraledger.engine.message_formatting import format_utc
from infraledger.protocol.handovers import open_handover
from infraledger.protocol.notes import to_base64
from infraledger.records.administration import KeyChange, UncheckedRestore
from infraledger.records.entries import Entry, EntrySource, of_kind
from infraledger.records.exports import ExportParameters
from infraledger.records.runs import Status
from infraledger.records.verdicts import Control, Verdict
from infraledger.reports.spreadsheets import Cell

BLOCKED_ATTEMPTS = (
    "A blocked attempt was stopped before it began, and changed nothing. Each has a row in the population, and is in "
    "no count of changes and not in the sample."
)
_OUTCOMES = {
    Status.SUCCEEDED: "succeeded",
    Status.FAILED: "failed",
    Status.CANCELLED: "were cancelled",
    Status.STARTED: "reported no end",
}
_SEPARATIONS = {
    Separation.SEPARATED: "Approved by somebody other than an author",
    Separation.NOT_APPROVED: "Had no approval that counts",
    Separation.SELF_APPROVED: "Approved by an author, and nobody who counts",
    Separation.UNKNOWN: "Separation of duties unknown",
}
_GATE_ANSWERS = {
    "allowed": "Ran after the gate allowed them",
    "refused": "Ran although the gate refused them",
    "skipped": "Ran without the gate, which was required",
    "not asked": "Ran without the gate, which was optional",
}

_CLAIMED_APPROVALS = "They count, but only a pipeline says that they were given."
_UNTIMED_APPROVALS = "They count, and are taken to have come before the change."
_UNCONFIRMED_START = "No yes from the gate came first, so only the pipeline's own clock says when they began."
_RECEIVED_AFTER = "They are included. More may come after the checkpoint."
_UNCHECKED = (
    "A change made outside the pipeline could have gone unseen. The report “Outside changes and drift” names them."
)


# Appended to the bundle's README if the log has a new origin. `verify` compares it byte for byte.
NEW_ORIGINS_README = """
## New origins

This log lost entries in a restore, and went on under another name. The `key` entry that says so has a handover whose
text opens with `infraledger new origin v1`, and ends with the three lines of the abandoned checkpoint. Its new key has
another name, and signs it. The old key signs it too, unless it was lost; then the old key does not lead to the new.
The tree goes on from the entries that were kept. A larger checkpoint under the old name covers entries that are gone.
"""


@dataclass
class CoverCounts:
    blocked: int = 0  # attempts, which are rows of the population but not changes
    # Of the changes.
    gates: Counter[str] = field(default_factory=Counter)
    statuses: Counter[str] = field(default_factory=Counter)
    verdicts: Counter[str] = field(default_factory=Counter)
    separations: Counter[str] = field(default_factory=Counter)
    claimed: int = 0
    imported: int = 0
    without_author: int = 0
    late: int = 0
    received_after: int = 0  # the period's end
    without_serials: int = 0
    redacted: int = 0
    approvals: int = 0  # that count
    claimed_approvals: int = 0
    untimed_approvals: int = 0
    # Of the period and scope, whatever the query's other terms.
    outside_rows: Counter[str] = field(default_factory=Counter)  # the outside report's rows, by kind
    targets: int = 0
    gates_without_apply: int = 0

    @property
    def changes(self) -> int:
        return sum(self.statuses.values())

    def add_change(self, change: JudgedRun, row: PopulationRow, parameters: ExportParameters) -> None:
        reading = state_serial_of(change.run)
        approvals = {review.identity: review for tally in change.case.tallies for review in tally.counted}.values()
        self.statuses[row.status] += 1
        self.verdicts[row.verdict] += 1
        self.separations[row.separation] += 1
        self.claimed += row.source == EntrySource.CLAIMED
        self.imported += row.source == EntrySource.IMPORTED
        self.without_author += not row.authors
        self.gates["skipped" if not change.run.gate and Control.GATE_BYPASSED in row.findings else row.gate] += 1
        self.late += change.run.is_late
        self.received_after += not parameters.period_contains(row.received_at)
        self.without_serials += change.run.ran and None in (reading.lineage, reading.before, reading.after)
        self.redacted += bool(change.redacted_by)
        self.approvals += len(approvals)
        self.claimed_approvals += sum(approval.source == EntrySource.CLAIMED for approval in approvals)
        self.untimed_approvals += sum(approval.untimed is not None for approval in approvals)


def new_origins(log: PinnedLog) -> list[Entry[KeyChange]]:
    return [entry for entry in of_kind(KeyChange, log.entries_of("key")) if entry.record.abandoned]


def unchecked_restores(log: PinnedLog) -> list[Entry[UncheckedRestore]]:
    return of_kind(UncheckedRestore, log.entries_of("restore"))


def unchecked_restore_warning(restore: Entry[UncheckedRestore]) -> str:
    return (
        f"On {format_utc(restore.received_at)} the ledger was restored, at {restore.record.entries:,} entries, with no "
        "checkpoint from outside the backup. Compare it with one that you kept from before then."
    )


def data_loss_sections(log: PinnedLog) -> Iterator[Section]:
    """Shown for every period, because a lost entry may have been a late record of any of them."""
    for entry in new_origins(log):
        handover, kept_until = open_handover(entry.record.handover), log.envelope(entry.index - 1).received_at
        abandoned = handover.abandoned or handover.last
        sentence = (
            f"Whatever the ledger received between {format_utc(kept_until)} and {format_utc(entry.received_at)} "
            "is in no report, unless it was sent again."
        )
        facts: list[tuple[str, Cell]] = [
            ("Reason", entry.record.reason),
            ("Abandoned checkpoint", f"{abandoned.size} entries, root {to_base64(abandoned.root)}"),
            ("Signed by the old key", "yes" if handover.is_endorsed else "no"),
        ]
        yield Section("Entries were lost", [handover.data_loss_message, sentence], facts)
    for restore in unchecked_restores(log):
        yield Section(
            "Entries may have been lost", [unchecked_restore_warning(restore)], [("Reason", restore.record.reason)]
        )


def cover_sheet(log: PinnedLog, tables: Mapping[str, Table], counts: CoverCounts, missing: MissingRuns) -> AuditSheet:
    parameters, changes = log.parameters, counts.changes
    sections = [
        *data_loss_sections(log),
        _parameters_section(log),
        _counts_section(counts, tables["violations"].count),
        _unknowns_section(log, counts, changes),
        *missing.sections(),
        _sample_section(parameters, tables["sample"].count, changes),
        _checkpoint_section(log),
        _files_section(tables),
    ]
    return AuditSheet("Infrastructure changes", f"Of {log.selector.scope}, {exact_period_text(parameters)}", sections)


def exact_period_text(parameters: ExportParameters) -> str:
    since = _format_bound(parameters.since, parameters.local_since) or "the start of the log"
    until = _format_bound(parameters.until, parameters.local_until)
    return f"from {since} up to {f'but not including {until}' if until else 'the checkpoint'}"


def unfinished_period_warnings(parameters: ExportParameters, last_received_at: datetime) -> Iterator[str]:
    if parameters.until and last_received_at < parameters.until:
        yield f"The checkpoint's last entry, of {format_utc(last_received_at)}, is from before the period's end."


def _format_bound(time: datetime | None, local: str | None) -> str | None:
    bound = local_bound(time, local)
    return bound.isoformat().replace("+00:00", "Z") if bound else None


def _parameters_section(log: PinnedLog) -> Section:
    parameters = log.parameters
    facts: list[tuple[str, Cell]] = [
        ("Period", exact_period_text(parameters)),
        ("Time zone", parameters.zone),
        ("From, in UTC", parameters.since or "the start of the log"),
        ("Until, in UTC", parameters.until or "the checkpoint"),
        ("Scope", str(log.selector.scope)),
        ("Search", parameters.query or "none"),
        ("Version of the controls", CONTROLS_VERSION),
    ]
    sentences = ["A change is in the period if it began in it, whenever its record came. Times in rows are in UTC."]
    if log.selector.scope.other_terms.terms:
        sentences.append(
            "This is not every change in the scope. The search leaves some out of the population, and so out of the "
            "approvals, the findings and the sample."
        )
    return Section("What was asked for", sentences, facts)


def _counts_section(counts: CoverCounts, findings: int) -> Section:
    facts: list[tuple[str, Cell]] = [("Changes", counts.changes)]
    facts += [(f"Changes that {label}", counts.statuses[status]) for status, label in _OUTCOMES.items()]
    facts += [(f"{label} ({verdict})", counts.verdicts[verdict]) for verdict, label in VERDICT_LABELS.items()]
    facts += [("Findings on those changes", findings)]
    facts += [(label, counts.separations[separation]) for separation, label in _SEPARATIONS.items()]
    facts += [(label, counts.gates[answer]) for answer, label in _GATE_ANSWERS.items()]
    facts += [("Blocked attempts, which are not changes", counts.blocked)]
    return Section("Counts", [BLOCKED_ATTEMPTS], facts)


def _unknowns_section(log: PinnedLog, counts: CoverCounts, changes: int) -> Section:
    def of_changes(number: int) -> str:
        return f"{number:,} of {changes:,}"

    rows: list[ReportRow] = [
        ("Runs never sent to it", "unknown", "Only the signs below can point to them."),
        (
            "Applies allowed by the gate, and never recorded",
            f"{counts.gates_without_apply:,}",
            "They may have run unrecorded.",
        ),
        ("Changes with no end", of_changes(counts.statuses[Status.STARTED]), "Their outcome is unknown."),
        ("Changes reported only by a pipeline", of_changes(counts.claimed), "The ledger did not see them happen."),
        ("Changes imported", of_changes(counts.imported), "They were copied from another system's history."),
        (
            "Approvals reported only by a pipeline",
            f"{counts.claimed_approvals:,} of {counts.approvals:,}",
            _CLAIMED_APPROVALS,
        ),
        ("Approvals with no time", f"{counts.untimed_approvals:,} of {counts.approvals:,}", _UNTIMED_APPROVALS),
        ("Changes with an unconfirmed start time", of_changes(changes - counts.gates["allowed"]), _UNCONFIRMED_START),
        ("Changes with no author", of_changes(counts.without_author), "Separation cannot be shown."),
        ("Changes not judged", of_changes(counts.verdicts[Verdict.UNJUDGED]), _why_unjudged(counts)),
        ("Late records", of_changes(counts.late), "They came over an hour after the change ended."),
        ("Records that came after the period", of_changes(counts.received_after), _RECEIVED_AFTER),
        (
            "Gaps in state serials",
            f"{counts.outside_rows[OutsideRowKind.STATE_GAP]:,}",
            "A stack's inventory was changed outside any recorded run.",
        ),
        *_manual_session_rows(counts),
        ("Changes with no state serials", of_changes(counts.without_serials), "A gap beside them cannot be seen."),
        (
            "Stacks with no drift check",
            f"{counts.outside_rows[OutsideRowKind.NO_DRIFT_CHECK]:,} of {counts.targets:,}",
            _UNCHECKED,
        ),
        (
            "Changes with redacted text",
            of_changes(counts.redacted),
            "What was replaced is gone, and cannot be checked.",
        ),
    ]
    last = log.envelope(log.checkpoint.size - 1).received_at
    sentences = ["The log proves what the ledger was told, and when. It does not prove that this was true, or all."]
    sentences += unfinished_period_warnings(log.parameters, last)
    if log.parameters.since and log.parameters.since < (first := log.envelope(0).received_at):
        sentences.append(f"The ledger was started on {format_utc(first)}, after the period began.")
    return Section("What the ledger cannot know", sentences, header=("What", "How many", "Meaning"), rows=rows)


def _why_unjudged(counts: CoverCounts) -> str:
    return f"{'They were imported, or no' if counts.imported else 'No'} rules named their environment."


def _manual_session_rows(counts: CoverCounts) -> Iterator[ReportRow]:
    """No row when there are none: a zero would mislead if no audit logs are sent."""
    if number := counts.outside_rows[OutsideRowKind.OUTSIDE_CHANGE]:
        yield (
            "Manual sessions outside the pipeline",
            f"{number:,}",
            "Audit logs show them. Logs that were not sent may hold more.",
        )


def _sample_section(parameters: ExportParameters, drawn: int, changes: int) -> Section:
    if not parameters.sample_size:
        return Section("Sample", ["None was asked for."])
    facts: list[tuple[str, Cell]] = [
        ("Seed", parameters.seed),
        ("Size", f"{drawn:,} of {changes:,} changes ({parameters.sample_size:,} asked for)"),
        ("A command that draws it again", sampling_command(parameters)),
    ]
    return Section(
        "Sample", [SAMPLING_METHOD, "population-ids.txt, in the evidence bundle, lists the changes' ids."], facts
    )


def _checkpoint_section(log: PinnedLog) -> Section:
    checkpoint = log.checkpoint
    facts: list[tuple[str, Cell]] = [
        ("Log", checkpoint.origin),
        ("Entries", checkpoint.size),
        ("Root", to_base64(checkpoint.root)),
        ("First entry received", log.envelope(0).received_at),
        ("Last entry received", log.envelope(checkpoint.size - 1).received_at),
        ("Entries that the reports rest on", sum(log.is_needed)),
        ("Evidence from outside the period", window_text(log.omitted)),
    ]
    sentence = "The reports come from these entries alone. The same parameters at this checkpoint give the same rows."
    return Section("Checkpoint", [sentence], facts)


def window_text(omitted: int) -> str:
    if not omitted:
        return "all that could bear on it is included"
    return (
        f"all within {WINDOW.days} days of the period is included, and each stack's last runs before that. "
        f"Only the ledger says that {omitted:,} more distant entries do not bear on it. An export with the whole "
        "history includes them"
    )


def _files_section(tables: Mapping[str, Table]) -> Section:
    rows: list[ReportRow] = [(f"{name}.csv", table.count, _csv_sha256(table)) for name, table in tables.items()]
    sentence = "Each report's rows, and the hash of its CSV file, in the bundle or exported alone."
    return Section("Files", [sentence], header=("File", "Rows", "SHA-256"), rows=rows)


def _csv_sha256(table: Table) -> str:
    digest = sha256()
    for chunk in table.csv():
        digest.update(chunk)
    return digest.hexdigest()


CONTROL_MAPPING = Section(
    "Control mapping",
    sentences=["These reports are evidence for the controls below. They do not say that an organisation complies."],
    header=("Controls", "Evidence", "Where"),
    rows=(
        (
            "SOC 2 CC8.1; ISO 27001:2022 A.8.32; NIST 800-53 CM-3; PCI DSS 4 6.5.1",
            "Every change; each sampled change's reason, tests, prior approval and match with what was applied; "
            "exceptions; emergencies and their reviews",
            "Population, Sample, Findings, Waivers, Emergencies",
        ),
        ("ISO 27001:2022 A.5.3; NIST 800-53 AC-5", "Authors, approvers and actors, side by side", "Approvals"),
        (
            "NIST 800-53 CM-5",
            "Who could apply and who did; changes made outside the pipeline",
            "Administration, Population, Outside changes and drift",
        ),
        (
            "ISO 27001:2022 A.8.15; NIST 800-53 AU-9, AU-10; PCI DSS 4 10.3",
            "The signed log, which can be checked offline, and who exported from it",
            "The evidence bundle, Administration",
        ),
        (
            "PCI DSS 4 10.5.1",
            "The log's first and last entries. The ledger has no retention limit",
            "The checkpoint, on the cover",
        ),
    ),
)
