import io
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from PIL import Image
from pypdf import PdfReader
from reportlab.pdfgen.canvas import Canvas

from audits.core.report.axes import build_unit_axis
from audits.core.report.document_model import (
    Cell,
    Chart,
    Column,
    Entry,
    Fact,
    Facts,
    Figure,
    Heading,
    IntervalPlot,
    Listing,
    Paragraph,
    Report,
    Row,
    Section,
    Series,
    Table,
    Tile,
    Tiles,
)
from audits.core.report.pdf import render_pdf
from tests.audits.core.report.geometry import extract_page_texts, find_layout_errors, find_pdf_layout_errors


def make_report(*blocks, title="A title", **fields):
    return Report(kind="Test", title=title, sections=[Section(key="s", title="Section", blocks=list(blocks))], **fields)


def make_table(texts):
    rows = [Row(cells=[Cell(text=text), Cell(text="adjacent")]) for text in texts]
    return Table(columns=[Column(title="First column"), Column(title="Second")], rows=rows)


def make_figure(text):
    series = [Series(label=text, x=[0, 1], y=[0, 1])]
    chart = Chart(title=text, description=text, x=build_unit_axis(text), y=build_unit_axis("y"), series=series)
    return Figure(title="Figure", charts=[chart])


@pytest.mark.parametrize(
    "text",
    [
        '<img src="/logo.png"/>',
        "age<median and x>1",
        "R&D &amp; <b>",
        "(a) \\ %s {0}",
        "Αθήνα",
        "Łódź",
        "Москва",
        "北京大学 2",
        "國立臺灣大學",
        "髙﨑 さくら クリニック",
        "김민준, 서울대학교병원",
        "Nguyễn",
    ],
)
def test_text_is_rendered_verbatim(text):
    (page,) = extract_page_texts(
        render_pdf(make_report(Paragraph(text=text), make_table([text]), make_figure(text), title=text))
    )

    # The title, the footer, the paragraph, the cell, and the chart's title, axis and legend.
    assert page.count(text) == 7


def test_markup_in_wrapped_text_is_not_interpreted(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # With a relative path, the page count does not depend on the length of tmp_path.
    Image.new("RGB", (8, 8)).save("private.png")
    markup = '<img src="private.png"/> <a href="file:x">김</a> <font size="90">&lt; &#65; <br/> <'
    text = " ".join([markup] * 3)
    blocks = [
        Heading(text=text),
        Paragraph(text=text),
        Listing(text=text),
        Facts(facts=[Fact(label="Label", text=text)]),
        Tiles(tiles=[Tile(label="Label", value="1", note=text)]),
        Entry(title="Title", text=text),
        make_table([text]),
    ]
    pdf = render_pdf(make_report(*blocks, warnings=[text]))
    (page,) = extract_page_texts(pdf)

    assert page.replace(" ", "").count(text.replace(" ", "")) == len(blocks) + 1
    assert b"/Subtype /Image" not in pdf
    assert b"/Annots" not in pdf


def test_p_value_is_not_split_across_lines():
    paragraphs = [Paragraph(text=f"{'i ' * word_count}p < 0.001 {'i ' * 20}") for word_count in range(105, 120)]
    (page,) = PdfReader(io.BytesIO(render_pdf(make_report(*paragraphs)))).pages

    assert page.extract_text().count("p < 0.001") == len(paragraphs)


def test_missing_glyph_is_printed_as_code_point():
    (page,) = extract_page_texts(render_pdf(make_report(Paragraph(text="a\x00b\u202ec 🧬 א"))))

    assert "a[U+0000]b[U+202E]c [U+1F9EC] [U+05D0]" in page


def test_every_font_is_embedded():
    report = make_report(Paragraph(text="中文 한글"), make_table(["cell"]), make_figure("label"))
    (page,) = PdfReader(io.BytesIO(render_pdf(report))).pages
    fonts = [font.get_object() for font in page["/Resources"]["/Font"].values()]

    assert {"KurintoSansSC-Rg", "KurintoSansKR-Rg"} < {font["/BaseFont"].split("+")[-1] for font in fonts}
    assert all("/FontFile2" in font["/FontDescriptor"] for font in fonts)


def test_concurrent_rendering_is_deterministic():
    reports = [make_report(Paragraph(text=text)) for text in ("北京", "上海", "Łódź")]
    serial_pdfs = [render_pdf(report) for report in reports]

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(render_pdf, reports[::-1] * 2)) == serial_pdfs[::-1] * 2


def test_latin_report_does_not_import_slow_libraries():
    program = """
import sys
from audits.core.report import build, document_model, estimates_csv, pdf
pdf.render_pdf(document_model.Report(kind="Test", title="Łódź – χ² ≥ 1", sections=[]))
print(*{"numba", "pandas", "scipy", "matplotlib", "django"} & set(sys.modules))
"""
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout == "\n"


def test_metadata_omits_author():
    metadata = PdfReader(io.BytesIO(render_pdf(make_report(byline="The investigator")))).metadata

    assert metadata.title == "A title"
    assert "investigator" not in str(metadata)


def test_long_table_repeats_header_and_warning():
    pages = extract_page_texts(
        render_pdf(make_report(make_table(f"row {index}." for index in range(150)), warnings=["Warning"]))
    )

    assert len(pages) > 2
    assert all(page.count("First column") == 1 and "Warning" in page for page in pages)
    assert all(f"row {index}." in " ".join(pages) for index in range(150))


@pytest.mark.parametrize("text", ["ж " * 9000, "ж" * 9000, "字" * 4000], ids=["words", "one word", "Chinese"])
def test_cell_taller_than_page_is_not_truncated(text):
    pdf = render_pdf(make_report(make_table([text])))

    assert "".join(extract_page_texts(pdf)).count(text[0]) == text.count(text[0])
    assert find_pdf_layout_errors(pdf) == []


def test_long_table_starts_under_its_heading_and_repeats_its_title():
    table = make_table(["row"] * 100).model_copy(update={"title": "Sites"})
    pages = extract_page_texts(render_pdf(make_report(make_table(["first"] * 10), Heading(text="Heading"), table)))

    assert "first adjacent Heading Sites First column Second row" in pages[0]
    assert ["Sites, continued First column" in page for page in pages] == [False, True, True]
    assert all(f"Page {page_number} of 3" in page for page_number, page in enumerate(pages, 1))


def test_heading_is_on_same_page_as_its_table():
    page_numbers = set()
    for row_count in range(34, 44):
        report = make_report(make_table(["filler"] * row_count), Heading(text="Heading"), make_table(["content"] * 9))
        pages = extract_page_texts(render_pdf(report))
        (page_number,) = (number for number, page in enumerate(pages, 1) if "Heading" in page)
        page_numbers.add(page_number)

        assert pages[page_number - 1].count("content") >= 2
    assert page_numbers == {1, 2}


def test_bookmarks_point_to_section_pages():
    sections = [Section(key=key, title=key, blocks=[make_table(["row"] * 50)]) for key in ("First", "둘째")]
    reader = PdfReader(io.BytesIO(render_pdf(Report(kind="Test", title="A title", sections=sections))))

    assert [(bookmark.title, reader.get_destination_page_number(bookmark)) for bookmark in reader.outline] == [
        ("First", 0),
        ("둘째", 1),
    ]


def make_random_block(generator):
    """Return a block drawn with `generator` whose texts are either short or about a page tall. Each word is `ж`."""

    def make_text():
        return generator.choice(["ж ", "ж\n"]) * generator.choice([1, 1, 2, generator.randint(10, 80)])

    def make_row():
        if generator.random() < 0.2:
            return Row(cells=[Cell(text=make_text())])
        strip = IntervalPlot(axis=build_unit_axis(""), estimate=0.5)
        return Row(cells=[Cell(text=make_text(), note="ж " * generator.choice([0, 0, 3000])), Cell(strip=strip)])

    match generator.randrange(6):
        case 0:
            return Heading(text=make_text())
        case 1:
            return Paragraph(text=make_text() + "ж " * generator.choice([0, 5000]))
        case 2:
            return Listing(text=make_text())
        case 3:
            return Entry(title=make_text(), facts=[Fact(label=make_text(), text=make_text())])
    rows = [make_row() for _ in range(generator.randint(0, 8))]
    return Table(
        columns=[Column(title="x\n" * generator.choice([1, 70])), Column(title="")], rows=rows, note=make_text()
    )


@pytest.mark.parametrize("seed", range(5))
def test_random_blocks_are_paginated_without_loss(seed):
    generator = random.Random(seed)
    report = make_report(*(make_random_block(generator) for _ in range(8)))
    pdf = render_pdf(report)

    assert "".join(extract_page_texts(pdf)).count("ж") == report.model_dump_json().count("ж")
    assert find_pdf_layout_errors(pdf) == []


def test_layout_check_detects_each_kind_of_error():
    canvas = Canvas(None)
    for point_x, point_y in [(100, 500), (110, 502), (540, 300)]:
        canvas.drawString(point_x, point_y, "Some text")
    canvas.showPage()
    canvas.showPage()
    margin_error, overlap, empty_page_error = find_pdf_layout_errors(canvas.getpdfdata())

    assert "outside the margins" in margin_error
    assert "overlaps" in overlap
    assert empty_page_error == "page 2 is empty"


def test_page_one_omits_figure_that_does_not_fit():
    def render_pages(row_count):
        summary = [make_table(["row"] * row_count), make_figure("Chart title"), Paragraph(text="The end")]
        report = make_report(Paragraph(text="Body"), summary=summary)
        assert find_layout_errors(report) == []
        return extract_page_texts(render_pdf(report))

    short_summary, _ = render_pages(3)
    long_summary, second_page = render_pages(60)

    assert "Chart title" in short_summary
    assert "Chart title" not in long_summary
    assert "The end" in long_summary
    assert "Body" in second_page
