"""Builds the PDF's content from an audit."""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path

from django.utils.text import Truncator

from infraledger.audit.compiler import Audit
from infraledger.audit.cover import BLOCKED_ATTEMPTS, CONTROL_MAPPING, CoverCounts, data_loss_sections
from infraledger.audit.glossary import CONTROL_MEANINGS, GLOSSARY, labelled_verdicts
from infraledger.audit.progress import Progress
from infraledger.audit.tables import NOT_RECORDED, AuditSheet, Section, Table
from infraledger.engine.message_formatting import format_utc
from infraledger.protocol.checkpoints import Checkpoint
from infraledger.records.entries import Entry
from infraledger.records.exports import MAX_PDF_SHEETS
from infraledger.records.fields import Record
from infraledger.records.quantities import pluralize
from infraledger.records.verdicts import Control
from infraledger.reports.spreadsheets import Cell
from ledger.accounts.errors import RequestRefusedError
from ledger.exports.pdf import blocks
from ledger.exports.pdf.blocks import Block, StyledText, TextStyle
from ledger.exports.pdf.typesetting import TypesetterKilledError, typeset
from ledger.exports.queries import period_in_words, scope_in_words

# Typst keeps the whole document in memory, at about 75 kB a row. Whatever these limits truncate is marked as such.
MAX_ROWS = 8000
MAX_CHARACTERS = 20_000
_ELSEWHERE = "in the evidence bundle"

STYLES: Mapping[str, TextStyle] = {
    **dict.fromkeys(("compliant", "pass"), "good"),
    **dict.fromkeys(("excepted", "warn", "unjudged"), "warn"),
    **dict.fromkeys(("violation", "fail", "failed", "rejected"), "bad"),
}
_CODE = re.compile(r"(sha256:)?[0-9a-f-]{32,}|[A-Za-z0-9+/]{43}=")
_CODE_COLUMNS = ("resource", "file")
_LINE_CHARACTERS = 104

TITLE = "Infrastructure change report"

_STATES = ("open", "resolved", "excepted")
_ABOUT = (
    "This report is made from a signed, append-only log, as it stood at the checkpoint below. It is evidence for "
    "controls, and not an opinion on them. “Basis and limits” says what the log cannot know, and the glossary "
    "explains the words used."
)
_HOW_TO_READ = (
    "Times are in UTC. A character that cannot be printed is shown by its code point, such as [U+0007]. The rows "
    "of these reports are in the workbook and the evidence bundle of this export. The bundle's HOW-TO-VERIFY.txt says "
    "how to check that nothing was altered or left out."
)


def max_rows_per_table(sections: Sequence[Section]) -> int:
    """The largest row limit for each table that keeps all of them together within MAX_ROWS."""
    return _largest_cap([len(section.rows) for section in sections], MAX_ROWS)


def section_blocks(section: Section, max_rows: int = MAX_ROWS, *, titled: bool = True) -> Iterator[Block]:
    if titled:
        yield blocks.heading(section.title, 3)
    yield from (blocks.paragraph(_truncate(sentence)) for sentence in section.sentences)
    if section.facts:
        yield blocks.facts([(label, _styled_cell(value)) for label, value in section.facts])
    if section.rows:
        yield _table_block(section, max_rows)
    if len(section.rows) > max_rows:
        cut = f"These are the first {max_rows:,} of {len(section.rows):,}. All are {_ELSEWHERE}."
        yield blocks.paragraph(StyledText(cut, "warn"))


def _table_block(section: Section, max_rows: int) -> Block:
    is_code = [name.lower() in _CODE_COLUMNS for name in section.header]
    rows = [list(map(_styled_cell, row, is_code)) for row in islice(section.rows, max_rows)]
    wanted = {name: max(len(name), *(len(row[at].text) for row in rows)) + 3 for at, name in enumerate(section.header)}
    widest = _largest_cap(list(wanted.values()), _LINE_CHARACTERS)  # only the widest columns wrap
    return blocks.table({name: min(width, widest) for name, width in wanted.items()}, rows)


def _largest_cap(sizes: Sequence[int], total: int) -> int:
    """The largest cap on each size that keeps their sum within `total`."""
    return bisect_right(range(total + 1), total, key=lambda cap: sum(min(size, cap) for size in sizes)) - 1


def _styled_cell(value: Cell, is_code: bool = False) -> StyledText:
    if value is None or value == NOT_RECORDED:
        return StyledText(NOT_RECORDED, "muted")
    if isinstance(value, datetime):
        return StyledText(f"{value.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC")
    if not isinstance(value, (str, int)):
        return StyledText(_truncate(", ".join(map(str, value)))) if value else StyledText("none listed", "muted")
    words = _truncate(str(value))
    return StyledText(words, "code" if is_code or _CODE.fullmatch(words) else STYLES.get(words, "plain"))


def _truncate(text: str) -> str:
    if len(text) <= MAX_CHARACTERS:
        return text
    return f"{text[:MAX_CHARACTERS]} […and {len(text) - MAX_CHARACTERS:,} more characters, {_ELSEWHERE}]"


def write_pdf(path: Path, audit: Audit, export: Entry[Record], progress: Progress) -> None:
    checkpoint = Checkpoint.read(audit.checkpoint)
    footer = f"{checkpoint.origin} · checkpoint {checkpoint.size}"
    document = [
        *_title_page(audit, checkpoint, export),
        *_body_blocks(audit),
        *_glossary_blocks(),
        *_evidence_blocks(audit),
    ]
    try:
        typeset(path, TITLE, footer, document, export.received_at, on_wait=lambda: progress(0.5))
    except TypesetterKilledError:
        raise RequestRefusedError(
            "The PDF was stopped, perhaps for lack of memory. Ask for a smaller sample."
        ) from None


def _title_page(audit: Audit, checkpoint: Checkpoint, export: Entry[Record]) -> Iterator[Block]:
    parameters, counts = audit.parameters, audit.counts
    yield blocks.cover(TITLE, period_in_words(parameters))
    yield blocks.paragraph(_ABOUT)
    yield blocks.facts(
        [
            ("Scope", scope_in_words(parameters)),
            (
                "Population",
                f"{pluralize(counts.changes, 'change')}, and {pluralize(counts.blocked, 'blocked attempt')}",
            ),
            ("Sample", f"{len(audit.evidence):,}, from the seed “{parameters.seed}”" if audit.evidence else "None"),
            ("Log", StyledText(checkpoint.origin, "code")),
            ("Checkpoint", f"Its first {checkpoint.size:,} entries"),
            *(
                (section.title, StyledText("In a restore: see “Basis and limits”", "bad"))
                for section in data_loss_sections(audit.log)
            ),
            ("Requested", f"By {export.context.name}, {format_utc(export.received_at)}, in entry {export.index}"),
        ]
    )
    yield blocks.contents()


def _body_blocks(audit: Audit) -> Iterator[Block]:
    yield blocks.heading("Summary", new_page=True)
    yield from _verdict_blocks(audit.counts)
    yield from _finding_blocks(audit.tables["violations"])
    yield blocks.heading("Reports", 3)
    reports = [
        (StyledText(table.report.title, "strong"), f"{table.count:,}", table.report.description)
        for table in audit.tables.values()
    ]
    yield blocks.table({"Report": 3, "Rows": 1, "What it holds": 8}, reports)
    yield blocks.paragraph(StyledText(_HOW_TO_READ, "muted"))
    yield blocks.heading(CONTROL_MAPPING.title, new_page=True)
    yield from section_blocks(CONTROL_MAPPING, titled=False)
    yield blocks.heading("Basis and limits", new_page=True)
    for section in audit.cover.sections:
        yield from section_blocks(section)


def _verdict_blocks(counts: CoverCounts) -> Iterator[Block]:
    judged = {
        label: StyledText(f"{count:,}", STYLES.get(verdict, "warn") if count else "muted")
        for verdict, label, count in labelled_verdicts(counts.verdicts)
    }
    yield blocks.figures({"Changes": StyledText(f"{counts.changes:,}", "strong"), **judged})
    if counts.blocked:
        yield blocks.paragraph(f"Besides these: {pluralize(counts.blocked, 'blocked attempt')}. {BLOCKED_ATTEMPTS}")


def _finding_blocks(violations: Table) -> Iterator[Block]:
    counts = Counter(_column_values(violations, "control", "state"))
    controls = sorted({control for control, _ in counts})
    yield blocks.heading("Findings", 3)
    if controls:
        yield blocks.paragraph(f"{pluralize(violations.count, 'finding')} in all. One change can have several.")
        rows = (
            [control, CONTROL_MEANINGS.get(Control(control), ""), *(f"{counts[control, state]:,}" for state in _STATES)]
            for control in controls
        )
        yield blocks.table({"Finding": 5, "Meaning": 10, **{state.capitalize(): 2 for state in _STATES}}, rows)
    else:
        yield blocks.paragraph("No change has a finding.")


def _glossary_blocks() -> Iterator[Block]:
    yield blocks.heading("Glossary", new_page=True)
    for section in GLOSSARY:
        yield from section_blocks(section)


def _evidence_blocks(audit: Audit) -> Iterator[Block]:
    yield blocks.heading("Sampled changes", new_page=bool(audit.evidence))
    if not audit.evidence:
        yield blocks.paragraph("No change was sampled.")
        return
    sheets = audit.evidence[:MAX_PDF_SHEETS]
    if len(sheets) < len(audit.evidence):
        cut = f"These are the first {len(sheets):,} of {len(audit.evidence):,}. All are {_ELSEWHERE}."
        yield blocks.paragraph(StyledText(cut, "warn"))
    titles = [f"{number}. {sheet.title}" for number, sheet in enumerate(sheets, 1)]
    drawn = zip(titles, _column_values(audit.tables["sample"], "intent", "verdict"), strict=False)
    rows = (
        (title, Truncator(" ".join(intent.split())).chars(90), StyledText(verdict, STYLES.get(verdict, "plain")))
        for title, (intent, verdict) in drawn
    )
    yield blocks.sheet_index({"Change": 6, "Purpose": 7, "Verdict": 2}, rows)
    max_rows = max_rows_per_table([section for sheet in sheets for section in sheet.sections])
    for title, sheet in zip(titles, sheets, strict=True):
        yield from _sheet_blocks(title, sheet, max_rows)


def _sheet_blocks(title: str, sheet: AuditSheet, max_rows: int) -> Iterator[Block]:
    yield blocks.heading(title, 2, new_page=True)
    yield blocks.paragraph(StyledText(sheet.subtitle, "muted"))
    for section in sheet.sections:
        yield from section_blocks(section, max_rows)


def _column_values(table: Table, *names: str) -> Iterator[tuple[str, ...]]:
    places = [table.report.header.index(name) for name in names]
    return (tuple(str(row[at] or "") for at in places) for row in table.rows)
