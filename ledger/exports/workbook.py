"""Writes the XLSX workbook: a cover and a sheet for each report. Data past Excel's limits continues on more sheets."""

import json
import re
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from itertools import chain, count, islice
from pathlib import Path
from typing import IO, Any

from xlsxwriter import Workbook
from xlsxwriter.exceptions import FileCreateError
from xlsxwriter.utility import xl_rowcol_to_cell

from infraledger.audit.compiler import Audit
from infraledger.audit.cover import CONTROL_MAPPING
from infraledger.audit.glossary import GLOSSARY
from infraledger.audit.progress import Progress, scale_progress, table_with_progress
from infraledger.audit.tables import NOT_RECORDED, Column, ColumnType, ReportDefinition, Section, Table
from infraledger.reports.spreadsheets import Cell
from ledger.exports.columns import column_text
from ledger.exports.queries import period_in_words, scope_in_words

SHEET_ROWS = 1_048_576
LONG_CELLS = "Long cells"

_CELL_UNITS = 32_767  # of UTF-16
_PART_CHARACTERS = 16_000  # so that a part fits even if each character takes two units
# LibreOffice does not fit a row to its text. A height stays in memory, so only so many rows are given one.
_FITTED_ROWS, _MAX_LINES, _LINE_POINTS = 20_000, 10, 15
_EXACT_NUMBERS = 10**15
_SURROGATE = re.compile("[\ud800-\udfff]")
_STYLES: dict[str, dict[str, object]] = {
    "plain": {},
    "wrapped": {"text_wrap": True, "align": "left"},
    "time": {"num_format": "yyyy-mm-dd hh:mm:ss", "align": "left"},
    "label": {"font_color": "#596273"},
    "title": {"bold": True, "font_size": 12},
    "section": {"bold": True, "font_color": "#1F2A44"},
    "heading": {"bold": True, "font_color": "#FFFFFF", "bg_color": "#1F2A44"},
}

_COVER_WIDTHS = (48, 76, 74)
_GLOSSARY_WIDTHS = (28, 110)
_COLUMNS_WIDTHS = {"Sheet": 26, "Column": 32, "What it holds": 96, "Name in CSV files": 24}
_WIDTHS = {ColumnType.TEXT: 18, ColumnType.NUMBER: 10, ColumnType.TIME: 20, ColumnType.LIST: 28}
_LONG_TEXTS = ("id", "run", "intent", "message", "reason", "detail", "comment", "repository", "commit", "hash")
_HOW_TO_READ = (
    "Times are in UTC. An empty cell in a report means that nothing was recorded, and never zero.",
    "A report that is longer than a worksheet continues on the next, numbered, sheet.",
    "The proof that these rows are complete is in the export's evidence bundle. Its HOW-TO-VERIFY.txt has the steps.",
)


Styled = tuple[Cell, str]


class WorkbookWriter:
    def __init__(self, workbook: Any, overflow: IO[str]) -> None:
        self._workbook, self._overflow = workbook, overflow
        self._styles = {name: workbook.add_format({"valign": "top", **style}) for name, style in _STYLES.items()}

    def page(self, name: str, widths: Sequence[int], lines: Iterable[Sequence[Styled]]) -> None:
        """Writes a sheet of styled lines, with no header or filter."""
        sheet = self._sheet(name, widths)
        sheet.hide_gridlines(2)
        sheet.fit_to_pages(1, 0)
        for row, cells in enumerate(lines):
            self._write_row(sheet, row, cells, widths)

    def table(self, name: str, widths: Mapping[str, int], rows: Iterable[Sequence[Cell]]) -> None:
        """`widths` are by heading. Rows past a worksheet's last continue on the next, under the same headings."""
        rest, columns = iter(rows), list(widths.values())
        first = list(islice(rest, 1))
        for number in count(1):
            sheet, last = self._headed_sheet(name if number == 1 else f"{name} ({number})", widths), 0
            for last, row in enumerate(chain(first, islice(rest, SHEET_ROWS - 2)), 1):
                self._write_row(sheet, last, [(value, _style_of(value)) for value in row], columns)
            sheet.autofilter(0, 0, last, len(widths) - 1)
            if not (first := list(islice(rest, 1))):
                return

    def add_long_cells(self) -> None:
        if self._overflow.tell():
            self._overflow.seek(0)
            self.table(LONG_CELLS, {"sheet": 28, "cell": 12, "part": 8, "text": 120}, map(json.loads, self._overflow))

    def _sheet(self, name: str, widths: Iterable[int]) -> Any:
        sheet = self._workbook.add_worksheet(name)
        for column, width in enumerate(widths):
            sheet.set_column(column, column, width)
        sheet.set_landscape()
        sheet.set_footer("&L&A&RPage &P of &N")
        return sheet

    def _headed_sheet(self, name: str, widths: Mapping[str, int]) -> Any:
        sheet = self._sheet(name, widths.values())
        self._write_row(sheet, 0, [(heading, "heading") for heading in widths], list(widths.values()))
        sheet.freeze_panes(1, 0)
        sheet.repeat_rows(0)
        return sheet

    def _write_row(self, sheet: Any, row: int, cells: Sequence[Styled], widths: Sequence[int]) -> None:
        wrapped = (
            _wrapped_line_count(_cell_text(value), width)
            for (value, style), width in zip(cells, widths, strict=False)
            if style == "wrapped"
        )
        if row < _FITTED_ROWS and (lines := max(wrapped, default=1)) > 1:
            sheet.set_row(row, min(lines, _MAX_LINES) * _LINE_POINTS)
        for column, (value, style) in enumerate(cells):
            self._write(sheet, row, column, value, self._styles[style])

    def _write(self, sheet: Any, row: int, column: int, value: Cell, style: object) -> None:
        if isinstance(value, datetime):
            sheet.write_datetime(row, column, value.astimezone(UTC).replace(tzinfo=None), self._styles["time"])
        elif isinstance(value, int) and abs(value) < _EXACT_NUMBERS:
            sheet.write_number(row, column, value, style)
        elif text := _cell_text(value):
            if len(text) > _PART_CHARACTERS and len(text.encode("utf-16-le")) > 2 * _CELL_UNITS:
                text = self._move_to_long_cells(sheet.name, xl_rowcol_to_cell(row, column), text)
            sheet.write_string(row, column, text, style)

    def _move_to_long_cells(self, sheet: str, cell: str, text: str) -> str:
        parts = [text[at : at + _PART_CHARACTERS] for at in range(0, len(text), _PART_CHARACTERS)]
        self._overflow.writelines(json.dumps([sheet, cell, *part]) + "\n" for part in enumerate(parts, 1))
        notice = f"[Too long for a cell. All {len(text):,} characters are on the sheet “{LONG_CELLS}”, as {cell}.]"
        return f"{notice} {parts[0]}"


@contextmanager
def open_workbook(path: Path, title: str, created: datetime) -> Iterator[WorkbookWriter]:
    """Rows are buffered in files beside `path`, so that memory does not grow with them."""
    workbook = Workbook(path, {"constant_memory": True, "tmpdir": str(path.parent), "use_zip64": True})
    workbook.set_properties({"title": title, "author": "infraledger", "created": created})
    with tempfile.TemporaryFile("w+", encoding="ascii", dir=path.parent) as overflow:
        book = WorkbookWriter(workbook, overflow)
        yield book
        book.add_long_cells()
    try:
        workbook.close()
    except FileCreateError as error:
        raise error.args[0] from None  # the OSError, which names the cause


def _style_of(value: Cell) -> str:
    """A spreadsheet shows a line break only in a cell that wraps."""
    return "wrapped" if isinstance(value, str) and "\n" in value else "plain"


def _wrapped_line_count(text: str, width: int) -> int:
    return sum(len(line) * 11 // (width * 10) + 1 for line in text.split("\n"))  # a tenth more, for breaks at words


def _cell_text(value: Cell) -> str:
    """XML cannot contain a lone surrogate, so it is written as an escape."""
    if value is None or isinstance(value, (str, int, datetime)):
        text = "" if value is None else str(value)
    else:
        text = ", ".join(map(str, value))
    return _SURROGATE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def write_workbook(path: Path, audit: Audit, created: datetime, progress: Progress) -> None:
    total, done = sum(table.count for table in audit.tables.values()) or 1, 0
    with open_workbook(path, audit.cover.title, created) as book:
        subtitle = f"{scope_in_words(audit.parameters)}. {period_in_words(audit.parameters)}"
        cover = (*audit.cover.sections, _sheet_guide(audit), CONTROL_MAPPING)
        book.page("Cover", _COVER_WIDTHS, _sheet_lines(audit.cover.title, subtitle, cover))
        book.page("Glossary", _GLOSSARY_WIDTHS, _sheet_lines("Glossary", "The words of these reports", GLOSSARY))
        for table in _tables_in_order(audit):
            rows = table_with_progress(table, scale_progress(progress, done / total, (done + table.count) / total)).rows
            book.table(
                table.report.title, dict(_heading(table.report, column) for column in table.report.columns), rows
            )
            done += table.count
        book.table("Columns", _COLUMNS_WIDTHS, _column_rows(audit))


def _tables_in_order(audit: Audit) -> list[Table]:
    """An auditor starts from the population, and could take the runs, which include plans, for it."""
    return sorted(audit.tables.values(), key=lambda table: table.report.name == "runs")


def _sheet_guide(audit: Audit) -> Section:
    reports = [(table.report.title, table.report.description) for table in _tables_in_order(audit)]
    helps = [("Glossary", "What the reports' words mean."), ("Columns", "What each column of each sheet holds.")]
    return Section("The sheets", _HOW_TO_READ, [*reports, *helps])


def _heading(report: ReportDefinition, column: Column) -> tuple[str, int]:
    text = column_text(report.name, column.name).heading + " (UTC)" * (column.type is ColumnType.TIME)
    is_long = column.type is ColumnType.TEXT and column.name.rpartition("_")[2] in _LONG_TEXTS
    return text, max(42 if is_long else _WIDTHS[column.type], len(text) + 4)  # the filter's button needs 4


def _column_rows(audit: Audit) -> Iterator[Sequence[Cell]]:
    for report in (table.report for table in _tables_in_order(audit)):
        for column in report.columns:
            yield report.title, _heading(report, column)[0], column_text(report.name, column.name).meaning, column.name


def _sheet_lines(title: str, subtitle: str, sections: Iterable[Section]) -> Iterator[Sequence[Styled]]:
    yield [(title, "title")]
    yield [(subtitle, "label")]
    for section in sections:
        yield []
        yield [(section.title, "section")]
        yield from ([(None, "plain"), (sentence, "wrapped")] for sentence in section.sentences)
        yield from ([(label, "label"), (_or_not_recorded(value), "wrapped")] for label, value in section.facts)
        if section.rows:
            yield [(heading, "heading") for heading in section.header]
            yield from ([(cell, "wrapped") for cell in row] for row in section.rows)


def _or_not_recorded(value: Cell) -> Cell:
    return NOT_RECORDED if value is None else "none" if value == [] else value
