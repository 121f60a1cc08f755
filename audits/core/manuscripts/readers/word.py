"""The reader of DOCX files. Tracked changes are read as if accepted, and hidden text is omitted."""

import io
from collections.abc import Iterator
from itertools import groupby
from typing import Any

import docx
from docx.opc.constants import RELATIONSHIP_TYPE
from docx.oxml import parse_xml
from docx.oxml.ns import qn

from audits.core.manuscripts.document import (
    Block,
    Document,
    Heading,
    Paragraph,
    Table,
    attach_captions,
    convert_superscript,
)
from audits.core.manuscripts.readers.text import is_heading

_MAX_SPAN = 100
_PARAGRAPH, _TABLE, _RUN, _TEXT, _TEXT_BOX, _VALUE = map(qn, ("w:p", "w:tbl", "w:r", "w:t", "w:txbxContent", "w:val"))
_OMITTED_TAGS = (qn("w:del"), qn("w:moveFrom"), "{http://schemas.openxmlformats.org/markup-compatibility/2006}Fallback")
_TEXT_BY_TAG = {qn("w:tab"): " ", qn("w:br"): " ", qn("w:cr"): " ", qn("w:noBreakHyphen"): "-"}
_SYMBOL_FONT_CHARACTERS = {"2D": "−", "3C": "<", "3D": "=", "3E": ">", "A3": "≤", "B3": "≥", "B4": "×", "44": "Δ"}
_NOTE_RELATIONSHIPS = (RELATIONSHIP_TYPE.FOOTNOTES, RELATIONSHIP_TYPE.ENDNOTES)


def read_docx(content: bytes) -> Document:
    document = docx.Document(io.BytesIO(content))
    style_names = {style.style_id: style.name or "" for style in document.styles}
    body = document.element.body
    for element in list(body.iter(*_OMITTED_TAGS)):
        element.getparent().remove(element)
    blocks = attach_captions(list(_iter_blocks(body, style_names)))
    other_texts = []
    for relationship in document.part.rels.values():
        if relationship.is_external:
            other_texts.append(relationship.target_ref)
        elif relationship.reltype in _NOTE_RELATIONSHIPS:
            blocks += [Heading("Notes"), *_iter_blocks(parse_xml(relationship.target_part.blob), style_names)]
        elif relationship.reltype in (RELATIONSHIP_TYPE.HEADER, RELATIONSHIP_TYPE.FOOTER):
            other_texts += map(_get_text, relationship.target_part.element.iter(_PARAGRAPH))
    return Document(blocks, " ".join(other_texts))


def _iter_blocks(parent: Any, style_names: dict[str, str]) -> Iterator[Block]:
    for element in parent:
        if element.tag == _TABLE:
            yield Table([_read_row(row) for row in _fill_merged_cells(element)])
        elif element.tag == _PARAGRAPH:
            text, style_name = _get_text(element), style_names.get(element.style, "").lower()
            if style_name.startswith("heading") or is_heading(text):
                yield Heading(text)
            elif text:
                yield Paragraph(text)
            for text_box in element.iter(_TEXT_BOX):
                yield from _iter_blocks(text_box, style_names)
        else:
            yield from _iter_blocks(element, style_names)


def _fill_merged_cells(table: Any) -> Iterator[list[Any]]:
    """Yield the cell element at each grid column of each row of `table`, or None where a row starts late."""
    previous_cells: list[Any] = []
    for row in table.tr_lst:
        cells: list[Any] = [None] * min(row.grid_before, _MAX_SPAN)
        for cell in row.xpath("w:tc | w:sdt/w:sdtContent/w:tc"):
            is_continuation = cell.vMerge == "continue" and len(cells) < len(previous_cells)
            cells += [previous_cells[len(cells)] if is_continuation else cell] * min(cell.grid_span, _MAX_SPAN)
        yield (previous_cells := cells)


def _read_row(cells: list[Any]) -> list[str]:
    return ["" if cell is None else " ".join(map(_get_text, cell.iter(_PARAGRAPH))).strip() for cell in cells]


def _get_text(paragraph: Any) -> str:
    runs = (
        run
        for run in paragraph.iter(_RUN, qn("m:r"))
        if next(run.iterancestors(_PARAGRAPH)) is paragraph and _get_property(run, "w:vanish") not in ("true", "1")
    )
    texts = []
    for alignment, aligned_runs in groupby(runs, lambda run: _get_property(run, "w:vertAlign")):
        text = "".join(_get_child_text(child) for run in aligned_runs for child in run)
        texts.append(convert_superscript(text) if alignment == "superscript" else text)
    return "".join(texts).strip()


def _get_property(run: Any, name: str) -> str | None:
    element = run.find(f"{qn('w:rPr')}/{qn(name)}")
    return None if element is None else element.get(_VALUE, "true")


def _get_child_text(child: Any) -> str:
    if child.tag in (_TEXT, qn("m:t")):
        return child.text or ""
    if child.tag == qn("w:sym"):
        return _SYMBOL_FONT_CHARACTERS.get(child.get(qn("w:char"), "")[-2:].upper(), " ")
    return _TEXT_BY_TAG.get(child.tag, "")
