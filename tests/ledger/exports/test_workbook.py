from datetime import UTC, datetime
from io import BytesIO

import pytest
from openpyxl import load_workbook
from openpyxl.utils.escape import unescape

from infraledger.audit.report_registry import REPORTS
from ledger.exports import workbook
from ledger.exports.workbook import open_workbook

AS_TYPED = [
    "=HYPERLINK(A1)",
    "{=SUM(A1)}",
    "+1",
    "-2",
    "@user",
    "007",
    "2026-03-01",
    "https://ci.example/8812",
    "Café Ελληνικά Привет 変更 مرحبا שלום 🚀",
    "two\nlines\r\nand\ta tab",
    " spaces ",
    "\x00\x07\x1b[31m\uffff",
    "_x0041_",
    "<r>&amp;</r>",
]


@pytest.fixture
def written(tmp_path):
    def write(values):
        with open_workbook(tmp_path / "book.xlsx", "Title", datetime.now(UTC)) as book:
            book.table("Population", {"value": 10}, ([value] for value in values))
        return load_workbook(tmp_path / "book.xlsx")

    return write


def column(sheet, letter="A"):
    return [cell.value for cell in sheet[letter][1:]]


def test_the_workbook_has_a_cover_and_a_sheet_for_each_report(ci, exporter):
    run = ci.record(started_at="2026-03-02T11:04:11+01:00", intent="=1+1")
    book = load_workbook(BytesIO(exporter.file(exporter.ask(format="xlsx", query="env:prod"))))
    runs, *others = (report.title for report in REPORTS.values())
    assert book.sheetnames == ["Cover", "Glossary", *others, runs, "Columns"]
    for report in REPORTS.values():
        headings = next(book[report.title].values)
        assert (len(headings), [heading for heading in headings if "_" in heading]) == (len(report.columns), [])
    assert "env:prod" in column(book["Cover"], "B")
    sheet = book["Population"]
    row = dict(zip(*sheet.values, strict=True))
    assert (row["ID"], row["Purpose"]) == (run["id"], "=1+1")
    assert row["Began (UTC)"].replace(tzinfo=UTC) == datetime(2026, 3, 2, 10, 4, 11, tzinfo=UTC)
    assert (sheet.freeze_panes, sheet.auto_filter.ref) == ("A2", sheet.dimensions)


def test_text_arrives_as_typed_and_never_as_a_formula(written):
    sheet = written(AS_TYPED)["Population"]
    assert [unescape(value) for value in column(sheet)] == AS_TYPED
    assert {cell.data_type for cell in sheet["A"]} == {"s"}


def test_what_a_cell_cannot_hold_exactly_is_written_as_text(written):
    assert column(written(["a\ud800", 10**17 + 1, 7])["Population"]) == ["a\\ud800", "100000000000000001", 7]


@pytest.mark.parametrize(("rows", "lengths"), [(0, [0]), (3, [3]), (4, [3, 1]), (7, [3, 3, 1])])
def test_rows_past_a_worksheets_limit_continue_on_the_next(written, monkeypatch, rows, lengths):
    monkeypatch.setattr(workbook, "SHEET_ROWS", 4)
    book = written(range(rows))
    assert book.sheetnames == ["Population", "Population (2)", "Population (3)"][: len(lengths)]
    assert [len(column(sheet)) for sheet in book] == lengths
    assert [value for sheet in book for value in column(sheet)] == list(range(rows))
    assert {sheet["A1"].value for sheet in book} == {"value"}


@pytest.mark.parametrize("text", ["x" * 32_767 + "!", "🚀" * 16_384], ids=["letters", "pairs"])
def test_a_text_too_long_for_a_cell_is_whole_on_another_sheet(written, text):
    book = written(["y" * 32_767, text])
    fits, too_long = column(book["Population"])
    assert (len(fits), "“Long cells”, as A3" in too_long) == (32_767, True)
    assert "".join(column(book["Long cells"], "D")) == text
