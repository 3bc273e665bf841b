from types import SimpleNamespace

import pypdfium2
import pytest
import typst

from infraledger.audit.tables import Section
from ledger.exports.pdf import document as pdf_document
from ledger.exports.pdf.fonts import EMBEDDED_CHARACTERS, replace_invisible_characters, replace_missing_characters
from tests.support.records import change

SCRIPTS = ("Café naïve", "Ελληνικά", "Привет", "変更管理", "简体", "한국어")
MARKUP = '#panic("x") *bold* $x$ "quoted" -- <label>'
ADDRESS = "module.platform." * 20 + "aws_subnet." + "x" * 150
FONTS = typst.Fonts()
EMBEDDED_FONTS = typst.Fonts(include_system_fonts=False)

needs_noto = pytest.mark.skipif(
    not {"Noto Sans", "Noto Sans CJK JP", "Noto Color Emoji"} <= set(FONTS.families()),
    reason="Install fonts-noto-core, fonts-noto-cjk and fonts-noto-color-emoji.",
)


@needs_noto
def test_a_pdf_has_its_parts_and_every_text_is_on_the_page_as_typed(ci, exporter):
    intent = "\n".join([*SCRIPTS, "שלום", MARKUP, "\U0003fffd\x07"])
    run = ci.record(intent=intent, plan={"changes": [change(ADDRESS)]})
    ci.record(stack="other")
    document = pypdfium2.PdfDocument(exporter.file(exporter.ask(format="pdf", seed="Q1")))
    pages = [page.get_textpage() for page in document]
    text = "\n".join(page.get_text_range() for page in pages)
    outline = [(item.level, item.get_title()) for item in document.get_toc()]
    parts = [title for level, title in outline if level == 0]
    assert parts == ["Summary", "Control mapping", "Basis and limits", "Glossary", "Sampled changes"]
    assert [expected for expected in (*SCRIPTS, MARKUP, "[U+3FFFD][U+0007]", run["id"]) if expected not in text] == []
    assert set("שלום") <= set(text)
    assert ADDRESS in "".join(text.split())
    right_edges = [page.get_rect(at)[2] for page in pages for at in range(page.count_rects())]
    assert max(right_edges) < document[0].get_width() - 50


@needs_noto
def test_the_fonts_cover_other_scripts():
    text = "مرحبا بالعالم می\u200cخواهم हिन्दी ไทย e\u0301 🚀"
    assert replace_missing_characters(replace_invisible_characters(text), FONTS.fonts()) == text


def test_with_no_installed_font_other_scripts_are_shown_by_code_point():
    text = replace_missing_characters("Café Ελληνικά Привет “→” 変更", EMBEDDED_FONTS.fonts())
    assert text == "Café Ελληνικά Привет “→” [U+5909][U+66F4]"


def test_typst_embeds_every_character_that_is_assumed_to_need_no_font():
    def compile_strictly(text):  # PDF/A forbids the box for a missing glyph
        source = b"#set document(date: datetime(year: 2026, month: 1, day: 1))\n#sys.inputs.text"
        return typst.compile(source, font_paths=EMBEDDED_FONTS, sys_inputs={"text": text}, pdf_standards="a-2b")

    assert compile_strictly(" ".join(EMBEDDED_CHARACTERS.findall("".join(map(chr, range(0x3000))))))
    with pytest.raises(typst.TypstError, match="could not be displayed"):
        compile_strictly("変")


def test_a_damaged_font_is_ignored(tmp_path):
    (tmp_path / "font.ttf").write_bytes(b"not a font")
    font = SimpleNamespace(path=str(tmp_path / "font.ttf"), index=0, family="Damaged", style="normal", weight=400)
    assert replace_missing_characters("変", [font]) == "[U+5909]"


def test_what_has_no_shape_or_would_reorder_the_page_is_shown_by_its_code_point():
    assert replace_invisible_characters("a\x00\u202e\ud800\ue000b") == "a[U+0000][U+202E][U+D800][U+E000]b"


def test_only_the_longest_tables_are_cut_and_each_says_so(monkeypatch):
    monkeypatch.setattr(pdf_document, "MAX_ROWS", 10)
    short, long = (Section("Changes", header=["Address"], rows=[("a",)] * count) for count in (2, 50))
    most = pdf_document.max_rows_per_table([short, long, long])
    assert most == 4
    assert "first 4 of 50" in str(list(pdf_document.section_blocks(long, most))[-1])
    assert list(pdf_document.section_blocks(short, most))[-1]["kind"] == "table"
