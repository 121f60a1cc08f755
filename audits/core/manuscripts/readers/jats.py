"""The reader of JATS XML, the format in which publishers and PubMed Central store articles."""

import html
import re
from collections.abc import Iterator
from typing import Any

from lxml import etree

from audits.core.manuscripts.document import Block, Document, Heading, Paragraph, Table, convert_superscript
from registry.core.base.errors import InputError, Problem

_MAX_SPAN = 100
_BLOCK_TAGS = frozenset(
    ("p", "list", "fig", "fig-group", "table-wrap", "table-wrap-group", "boxed-text", "supplementary-material")
)
_SKIPPED_TAGS = frozenset(("ref-list", "object-id", "tex-math", "annotation", "sub-article", "permissions"))


def read_jats(content: bytes) -> Document:
    # No DTD or entity is loaded, so the file cannot make the parser open another file or a URL.
    parser = etree.XMLParser(resolve_entities=False, no_network=True, remove_comments=True, remove_pis=True)
    root = etree.fromstring(content.lstrip(), parser)
    for element in root.iter(etree.Element):
        element.tag = etree.QName(element).localname
    article = next(root.iter("article"), None)
    if article is None or root.tag == "html":
        message = "The XML file is not a JATS article."
        raise InputError(Problem("unsupported-format", message, "Send the article as JATS, DOCX or PDF."))
    blocks: list[Block] = []
    for abstract in article.iterfind("front//abstract"):
        blocks += [Heading("Abstract", is_top_level=True), *_iter_blocks(abstract)]
    for part in article.iterchildren("body", "back", "floats-group"):
        blocks += [Heading("", is_top_level=True), *_iter_blocks(part)]
    return Document(
        blocks, " ".join(text for part in article.iterchildren("front", "back") for text in part.itertext())
    )


def _iter_blocks(parent: Any) -> Iterator[Block]:
    for element in parent.iterchildren(etree.Element):
        yield from _convert_element(element)


def _convert_element(element: Any) -> Iterator[Block]:
    if element.tag == "title":
        yield Heading(_get_text(element), is_top_level=element.getparent().getparent().tag == "body")
    elif element.tag == "p":
        yield Paragraph(_get_text(element))
        for child in element.iterchildren(*_BLOCK_TAGS):
            yield from _convert_element(child)
    elif element.tag == "table-wrap":
        notes = [_get_text(note) for note in element.iterfind("table-wrap-foot//p")]
        yield from (Table(_read_rows(table), _get_caption(element), notes) for table in element.iter("table"))
        yield from map(Paragraph, notes)
    elif element.tag in ("fig", "supplementary-material"):
        yield Paragraph(_get_caption(element))
    elif element.tag not in _SKIPPED_TAGS:
        yield from _iter_blocks(element)


def _get_caption(element: Any) -> str:
    label = " ".join(map(_get_text, element.iterchildren("label"))).rstrip(".")
    return " ".join([f"{label}." if label else "", *map(_get_text, element.iterfind("caption/*"))]).strip()


def _get_text(element: Any) -> str:
    """Return the text of `element`, without the paragraphs, figures and tables nested in it unless it is a cell."""
    return re.sub(r"\s+", " ", "".join(_iter_text(element, element.tag in ("td", "th")))).strip()


def _iter_text(element: Any, includes_blocks: bool) -> Iterator[str]:
    yield element.text or ""
    for child in element:
        if child.tag is etree.Entity:
            yield html.unescape(child.text)
        elif child.tag == "sup" or (child.tag == "xref" and child.get("ref-type") in ("bibr", "table-fn", "fn")):
            yield convert_superscript("".join(_iter_text(child, includes_blocks)))
        elif child.tag == "break" or child.tag in _BLOCK_TAGS:
            yield from (" ", *(_iter_text(child, True) if includes_blocks else ()), " ")
        elif child.tag not in _SKIPPED_TAGS:
            yield from _iter_text(child, includes_blocks)
        yield child.tail or ""


def _read_rows(table: Any) -> list[list[str]]:
    row_elements = list(table.iter("tr"))
    rows: list[dict[int, str]] = [{} for _ in row_elements]
    for row_index, row_element in enumerate(row_elements):
        column_index = 0
        for cell in row_element.iterchildren("td", "th"):
            while column_index in rows[row_index]:
                column_index += 1
            columns = range(column_index, column_index + _get_span(cell, "colspan"))
            for row in rows[row_index : row_index + _get_span(cell, "rowspan")]:
                row.update(dict.fromkeys(columns, _get_text(cell)))
    return [[row.get(index, "") for index in range(max(row) + 1)] for row in rows if row]


def _get_span(cell: Any, attribute: str) -> int:
    text = cell.get(attribute, "")
    return min(max(int(text), 1), _MAX_SPAN) if text.isdecimal() else 1
