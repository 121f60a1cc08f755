"""The empty DOCX document from which every other is built: A4 pages, and only the styles that Prespec uses."""

import io
from functools import cache

import docx
from docx.document import Document
from docx.enum.style import WD_STYLE_TYPE
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from docx.shared import Mm, Pt, RGBColor
from reportlab.lib.colors import Color

from audits.core.report.render.styles import (
    ACCENT_COLOUR,
    BORDER_COLOUR,
    CONTENT_WIDTH,
    GREY_COLOUR,
    TEXT_COLOUR,
    TONE_COLOURS,
    TextStyle,
)

TABLE_STYLE = "Report Table"

_PARAGRAPH_STYLES: dict[str, tuple[TextStyle, float, float]] = {
    "Title": (TextStyle(20, bold=True), 0, 6),
    "Heading 1": (TextStyle(15, bold=True), 18, 6),
    "Heading 2": (TextStyle(12, bold=True, colour=ACCENT_COLOUR), 12, 4),
    "Caption": (TextStyle(10, bold=True), 8, 4),
    "Body Text": (TextStyle(10), 0, 8),
    "Note": (TextStyle(8.5, colour=GREY_COLOUR), 4, 10),
    "Notice": (TextStyle(9, bold=True, colour=TONE_COLOURS["warn"][0]), 0, 2),
    "Listing": (TextStyle(8.5), 0, 8),
    "Header": (TextStyle(8.5, colour=GREY_COLOUR), 0, 2),
    "Footer": (TextStyle(8.5, colour=GREY_COLOUR), 0, 0),
}
"""The text style, and the space before and after in points, of each paragraph style by name."""
_HEADING_STYLES = ("Heading 1", "Heading 2")
_DEFAULT_STYLES = ("Normal", "Default Paragraph Font", "Normal Table", "No List")
_UNUSED_RELATIONSHIPS = ("stylesWithEffects", "thumbnail", "numbering", "customXml", "webSettings")


def create_document() -> Document:
    return docx.Document(io.BytesIO(_build_template()))


def convert_colour(colour: Color) -> RGBColor:
    return RGBColor(*colour.bitmap_rgb())


@cache
def _build_template() -> bytes:
    """Return python-docx's template, restyled. Its 800 kB of unused styles would take most of each file's time."""
    document = docx.Document()
    for relationships in (document.part.rels, document.part.package.rels):
        for key, relationship in list(relationships.items()):
            if relationship.reltype.endswith(_UNUSED_RELATIONSHIPS):
                del relationships[key]
    styles = document.styles
    for element in styles.element.xpath("w:latentStyles | w:docDefaults/w:pPrDefault/w:pPr"):
        element.getparent().remove(element)
    for style in list(styles):
        if style.name not in _DEFAULT_STYLES:
            style.delete()
    styles["Normal"].font.name, styles["Normal"].font.size = "Calibri", Pt(9)
    for name in _PARAGRAPH_STYLES:
        _add_paragraph_style(document, name)
    styles["Listing"].font.name = "Courier New"
    _add_table_style(document)
    section = document.sections[0]
    section.page_width, section.page_height = Mm(210), Mm(297)
    section.left_margin = section.right_margin = Pt((Mm(210).pt - CONTENT_WIDTH) / 2)
    section.top_margin = section.bottom_margin = Mm(22)
    document.core_properties.author = document.core_properties.comments = ""
    buffer = io.BytesIO()
    document.save(buffer)
    return buffer.getvalue()


def _add_paragraph_style(document: Document, name: str) -> None:
    text_style, space_before, space_after = _PARAGRAPH_STYLES[name]
    style = document.styles.add_style(name, WD_STYLE_TYPE.PARAGRAPH, builtin=name not in ("Note", "Notice", "Listing"))
    style.base_style, style.quick_style = document.styles["Normal"], True
    style.font.size, style.font.bold = Pt(text_style.size), text_style.bold
    style.font.color.rgb = convert_colour(text_style.colour)
    style.paragraph_format.space_before, style.paragraph_format.space_after = Pt(space_before), Pt(space_after)
    style.paragraph_format.keep_with_next = name in (*_HEADING_STYLES, "Caption")
    if name in _HEADING_STYLES:
        outline_level = f'<w:outlineLvl {nsdecls("w")} w:val="{_HEADING_STYLES.index(name)}"/>'
        style.element.pPr.append(parse_xml(outline_level))


def _add_table_style(document: Document) -> None:
    style = document.styles.add_style(TABLE_STYLE, WD_STYLE_TYPE.TABLE)
    borders = "".join(
        f'<w:{edge} w:val="single" w:sz="4" w:color="{convert_colour(colour)}"/>'
        for edge, colour in (("top", TEXT_COLOUR), ("bottom", TEXT_COLOUR), ("insideH", BORDER_COLOUR))
    )
    margins = "".join(
        f'<w:{edge} w:w="{twips}" w:type="dxa"/>'
        for edge, twips in (("top", 40), ("left", 70), ("bottom", 40), ("right", 70))
    )
    properties = f"<w:tblBorders>{borders}</w:tblBorders><w:tblCellMar>{margins}</w:tblCellMar>"
    style.element.append(parse_xml(f"<w:tblPr {nsdecls('w')}>{properties}</w:tblPr>"))
