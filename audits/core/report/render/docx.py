"""The DOCX renderer. Text and tables stay editable, charts are pictures, and the bytes are reproducible."""

import io
import zipfile
from collections.abc import Sequence

from docx.document import Document
from docx.enum.text import WD_ALIGN_PARAGRAPH
from docx.oxml import OxmlElement, parse_xml
from docx.oxml.ns import qn
from docx.shared import Pt
from docx.text.paragraph import Paragraph
from docx.text.run import Run
from reportlab.graphics.shapes import Drawing

from audits.core.report import document_model
from audits.core.report.document_model import Badge, Cell, Column, Report, Row
from audits.core.report.render.charts import draw_strip
from audits.core.report.render.docx_tables import build_table_xml, compute_column_widths, replace_invalid_characters
from audits.core.report.render.docx_template import convert_colour, create_document
from audits.core.report.render.drawings import draw_figure, render_drawing_png
from audits.core.report.render.styles import GUTTER_WIDTH, TONE_COLOURS

DOCX_CONTENT_TYPE = "application/vnd.openxmlformats-officedocument.wordprocessingml.document"

_MAX_PROPERTY_LENGTH = 255
_MAX_PICTURE_HEIGHT = 620
_FACT_COLUMNS = (Column(title=""), Column(title="", width=3.5))


def render_docx(report: Report) -> bytes:
    """Return `report` as a DOCX file. An empty title, of the report or of a section, is omitted."""
    document = create_document()
    document.core_properties.title = replace_invalid_characters(report.title)[:_MAX_PROPERTY_LENGTH]
    document.core_properties.subject = report.kind
    _add_header_and_footer(document, report)
    _add_paragraph(document, report.title, "Title")
    _add_paragraph(document, report.byline, "Body Text")
    for block in report.summary:
        _add_block(document, block)
    for section in report.sections:
        _add_paragraph(document, section.title, "Heading 1")
        for block in section.blocks:
            _add_block(document, block)
    return _serialize_document(document)


def _serialize_document(document: Document) -> bytes:
    """Return the bytes of `document`, with a constant modification time on each member of the archive."""
    saved_buffer, output_buffer = io.BytesIO(), io.BytesIO()
    document.save(saved_buffer)
    with zipfile.ZipFile(saved_buffer) as source, zipfile.ZipFile(output_buffer, "w") as target:
        for name in source.namelist():
            target.writestr(zipfile.ZipInfo(name), source.read(name), zipfile.ZIP_DEFLATED, compresslevel=1)
    return output_buffer.getvalue()


def _add_run(paragraph: Paragraph, text: str, is_bold: bool = False) -> Run:
    run = paragraph.add_run(replace_invalid_characters(text))
    if is_bold:
        run.bold = True
    return run


def _add_paragraph(document: Document, text: str, style: str) -> None:
    if text:
        document.add_paragraph(replace_invalid_characters(text), style)


def _add_header_and_footer(document: Document, report: Report) -> None:
    header, footer = document.sections[0].header, document.sections[0].footer
    _add_run(header.paragraphs[0], " · ".join(filter(None, ("Prespec", report.kind, report.reference))))
    for warning in report.warnings:
        _add_run(header.add_paragraph(style="Notice"), warning)
    page_number = OxmlElement("w:fldSimple", {qn("w:instr"): "PAGE"})
    footer.paragraphs[0].alignment = WD_ALIGN_PARAGRAPH.RIGHT
    footer.paragraphs[0].paragraph_format.element.append(page_number)


def _add_block(document: Document, block: document_model.Block) -> None:
    match block:
        case document_model.Heading():
            _add_paragraph(document, block.text, "Heading 2")
        case document_model.Paragraph():
            _add_paragraph(document, block.text, "Note" if block.small else "Body Text")
        case document_model.Listing():
            _add_paragraph(document, block.text, "Listing")
        case document_model.Facts():
            _add_facts(document, block.facts)
        case document_model.Tiles():
            cells = [Cell(text=tile.value, note=tile.note, strong=True) for tile in block.tiles]
            _add_table(document, [Column(title=tile.label) for tile in block.tiles], [Row(cells=cells)])
        case document_model.Entry():
            title = document.add_paragraph(style="Caption")
            if block.badge:
                _add_badge(title, block.badge, ": ")
            _add_run(title, block.title)
            _add_paragraph(document, block.text, "Body Text")
            _add_facts(document, block.facts)
        case document_model.Table():
            _add_paragraph(document, block.title, "Caption")
            _add_table(document, block.columns, block.rows, block.note)
        case document_model.Figure():
            _add_paragraph(document, block.title, "Caption")
            description = " ".join(chart.description for chart in block.charts)
            _add_picture(document.add_paragraph(), draw_figure(block), description)
            _add_paragraph(document, block.note, "Note")


def _add_badge(paragraph: Paragraph, badge: Badge, suffix: str) -> None:
    _add_run(paragraph, badge.text + suffix, is_bold=True).font.color.rgb = convert_colour(TONE_COLOURS[badge.tone][0])


def _add_picture(paragraph: Paragraph, drawing: Drawing, description: str) -> None:
    """Add `drawing` to `paragraph`, scaled down to fit on a page, with `description` as its alternative text."""
    run = paragraph.add_run()
    run.add_picture(io.BytesIO(render_drawing_png(drawing)), height=Pt(min(drawing.height, _MAX_PICTURE_HEIGHT)))
    run.element.xpath(".//wp:docPr")[0].set("descr", replace_invalid_characters(description))


def _add_facts(document: Document, facts: Sequence[document_model.Fact]) -> None:
    if facts:
        rows = [Row(cells=[Cell(text=fact.label, strong=True), Cell(text=fact.text)]) for fact in facts]
        _add_table(document, _FACT_COLUMNS, rows)


def _add_table(document: Document, columns: Sequence[Column], rows: Sequence[Row], note: str = "") -> None:
    """Add a table of `rows`, followed by `note`."""
    table_element = parse_xml(build_table_xml(columns, rows))
    # Word joins two tables that no paragraph separates, so this one is added even if `note` is empty.
    note_paragraph = document.add_paragraph(replace_invalid_characters(note), "Note")
    note_paragraph.paragraph_format.element.addprevious(table_element)
    widths = compute_column_widths(columns)
    for row, row_element in zip(reversed(rows), reversed(table_element.tr_lst), strict=False):
        for index, cell in enumerate(row.cells):
            if cell.strip:
                paragraph = Paragraph(row_element.tc_lst[index].p_lst[0], document)
                drawing = draw_strip(cell.strip, widths[index] - GUTTER_WIDTH)
                _add_picture(paragraph, drawing, "Estimate and confidence interval")
