"""WordprocessingML for tables. It is built as text, because python-docx's cell-by-cell API is ten times slower."""

import re
from collections.abc import Sequence
from xml.sax.saxutils import escape

from docx.oxml.ns import nsdecls

from audits.core.report.document_model import Cell, Column, Row
from audits.core.report.render.docx_template import TABLE_STYLE, convert_colour
from audits.core.report.render.styles import CONTENT_WIDTH, GREY_COLOUR, TONE_COLOURS

_TWIPS_PER_POINT = 20
_INVALID_XML_PATTERN = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_NOTE_PROPERTIES = f'<w:color w:val="{convert_colour(GREY_COLOUR)}"/><w:sz w:val="16"/>'


def replace_invalid_characters(text: str) -> str:
    """Return `text` with each character that XML forbids replaced by its code point, as in the PDF."""
    return _INVALID_XML_PATTERN.sub(lambda match: f"[U+{ord(match[0]):04X}]", text)


def compute_column_widths(columns: Sequence[Column]) -> list[float]:
    """Return the width of each of `columns` in points."""
    scale = CONTENT_WIDTH / sum(column.width for column in columns)
    return [column.width * scale for column in columns]


def build_table_xml(columns: Sequence[Column], rows: Sequence[Row]) -> str:
    """Return a table of `rows`, without their plots. It has a header row if any of `columns` has a title."""
    widths = [round(width * _TWIPS_PER_POINT) for width in compute_column_widths(columns)]
    header = Row(cells=[Cell(text=column.title, strong=True) for column in columns])
    row_elements = []
    for row in [header, *rows] if any(column.title for column in columns) else rows:
        if len(row.cells) < len(columns):
            subheading = Cell(text=row.cells[0].text, strong=True)
            cells = _build_cell_xml(subheading, sum(widths), "<w:keepNext/>", f'<w:gridSpan w:val="{len(columns)}"/>')
        else:
            cells = "".join(
                _build_cell_xml(cell, width, '<w:jc w:val="right"/>' * column.numeric)
                for cell, column, width in zip(row.cells, columns, widths, strict=True)
            )
        row_elements.append(f"<w:tr><w:trPr><w:cantSplit/>{'<w:tblHeader/>' * (row is header)}</w:trPr>{cells}</w:tr>")
    grid = "".join(f'<w:gridCol w:w="{width}"/>' for width in widths)
    return (
        f'<w:tbl {nsdecls("w")}><w:tblPr><w:tblStyle w:val="{TABLE_STYLE.replace(" ", "")}"/>'
        f'<w:tblW w:w="{sum(widths)}" w:type="dxa"/><w:tblLayout w:type="fixed"/></w:tblPr>'
        f"<w:tblGrid>{grid}</w:tblGrid>{''.join(row_elements)}</w:tbl>"
    )


def _build_cell_xml(cell: Cell, width: int, paragraph_properties: str, cell_properties: str = "") -> str:
    lines = []
    if cell.badge:
        colour = convert_colour(TONE_COLOURS[cell.badge.tone][0])
        lines.append(_build_run_xml(cell.badge.text, f'<w:b/><w:color w:val="{colour}"/>'))
    if cell.text:
        lines.append(_build_run_xml(cell.text, "<w:b/>" * cell.strong))
    if cell.note:
        lines.append(_build_run_xml(cell.note, _NOTE_PROPERTIES))
    return (
        f'<w:tc><w:tcPr><w:tcW w:w="{width}" w:type="dxa"/>{cell_properties}</w:tcPr>'
        f"<w:p><w:pPr>{paragraph_properties}</w:pPr>{'<w:r><w:br/></w:r>'.join(lines)}</w:p></w:tc>"
    )


def _build_run_xml(text: str, properties: str) -> str:
    lines = (f'<w:t xml:space="preserve">{escape(line)}</w:t>' for line in replace_invalid_characters(text).split("\n"))
    return f"<w:r><w:rPr>{properties}</w:rPr>{'<w:br/>'.join(lines)}</w:r>"
