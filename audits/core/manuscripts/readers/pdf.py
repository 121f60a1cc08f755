"""The reader of PDF files. PDFium gives each character's position, from which lines and table cells are rebuilt."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import pypdfium2
from pypdfium2 import raw as pdfium

from audits.core.manuscripts.document import Document, convert_superscript
from audits.core.manuscripts.readers.pdf_layout import TextBox, format_page
from audits.core.manuscripts.readers.text import PAGE_BREAK, read_text
from registry.core.base.errors import InputError, Problem

MAX_PAGE_COUNT = 400

_MIN_PAGE_CHARACTERS = 100
_CELL_GAP, _WORD_GAP = 0.65, 0.12
"""The smallest horizontal gaps between cells and between words, as fractions of the line height."""
_MARGIN_LINE_COUNT = 2
_LINE_END_HYPHENS = "\x02\ufffe"
_QUARTER_TURN = 1.5708


def read_pdf(content: bytes) -> Document:
    with _open_pdf(content) as document:
        if len(document) > MAX_PAGE_COUNT:
            message = f"The PDF has {len(document):,} pages, and the limit is {MAX_PAGE_COUNT}."
            raise InputError(Problem("too-large", message, "Send the manuscript without its supplements."))
        pages = [list(_iter_text_boxes(page.get_textpage())) for page in document]
        scanned_page_count = sum(
            sum(len(box.text) for box in boxes) < _MIN_PAGE_CHARACTERS and _has_image(page)
            for boxes, page in zip(pages, document, strict=True)
        )
    if not any(pages) or scanned_page_count == len(pages):
        message = "The PDF has no text: it is probably a scan."
        raise InputError(Problem("scanned-document", message, "Ask the authors for the DOCX file or a PDF with text."))
    margin_texts = _remove_running_text(pages)
    text = PAGE_BREAK.join(format_page(_remove_line_numbers(boxes)) for boxes in pages)
    return replace(read_text(text), other_text=" ".join(margin_texts))


def _open_pdf(content: bytes) -> Any:
    try:
        return pypdfium2.PdfDocument(content)
    except pypdfium2.PdfiumError as error:
        if error.err_code != pdfium.FPDF_ERR_PASSWORD:
            raise
    raise InputError(Problem("encrypted-document", "The PDF is password-protected.", "Save a copy without a password."))


def _has_image(page: Any) -> bool:
    return any(True for _ in page.get_objects([pdfium.FPDF_PAGEOBJ_IMAGE]))


def _iter_characters(text_page: Any) -> Iterator[tuple[str, float, float, float, float]]:
    """Yield each visible character of `text_page`, with any space before it, and its left, right, top and bottom.

    Coordinates follow the direction of the text, so a rotated table is read like any other. y increases downwards.
    """
    handle, rectangle, prefix, quarter_turns = text_page.raw, pdfium.FS_RECTF(), "\n", 0
    for index in range(text_page.count_chars()):
        character = chr(min(pdfium.FPDFText_GetUnicode(handle, index), 0x10FFFF))
        if character.isspace() or character == "\0":
            prefix = " "
            continue
        if prefix:
            quarter_turns = round(pdfium.FPDFText_GetCharAngle(handle, index) / _QUARTER_TURN) % 4
        pdfium.FPDFText_GetLooseCharBox(handle, index, rectangle)
        left, right, top, bottom = rectangle.left, rectangle.right, -rectangle.top, -rectangle.bottom
        for _ in range(quarter_turns):
            left, right, top, bottom = top, bottom, -right, -left
        character = "-" if character in _LINE_END_HYPHENS else character if character.isprintable() else "�"
        yield prefix.strip("\n") + character, left, right, top, bottom
        prefix = ""


def _iter_text_boxes(text_page: Any) -> Iterator[TextBox]:
    """Yield each run of characters of `text_page` that is on one line and has no wide gap, in reading order."""
    box: TextBox | None = None
    superscript = ""
    for text, left, right, top, bottom in _iter_characters(text_page):
        if box is not None:
            height, gap = box.line_height, left - box.right
            is_on_line = min(bottom, box.bottom) - max(top, box.top) > 0.4 * min(height, bottom - top)
            if is_on_line and -2 * height < gap < _CELL_GAP * height:
                box.right = max(box.right, right)
                if bottom < box.bottom - 0.25 * height and bottom - top < 0.9 * height:
                    superscript += text.strip()
                else:
                    box.text += convert_superscript(superscript) + (text if gap > _WORD_GAP * height else text.strip())
                    superscript = ""
                continue
            yield replace(box, text=box.text + convert_superscript(superscript))
        box, superscript = TextBox(text.strip(), left, right, top, bottom, max(bottom - top, 1)), ""
    if box is not None:
        yield replace(box, text=box.text + convert_superscript(superscript))


def _remove_running_text(pages: list[list[TextBox]]) -> list[str]:
    """Remove the running headers, footers and page numbers from `pages`, and return their text."""

    def get_key(box: TextBox) -> tuple[str, int]:
        return re.sub(r"\d+", "0", box.text), round(box.top / 4)

    margin_boxes = []
    for boxes in pages:
        tops = sorted({round(box.top) for box in boxes})
        margin_tops = {*tops[:_MARGIN_LINE_COUNT], *tops[-_MARGIN_LINE_COUNT:]}
        margin_boxes.append(
            [box for box in boxes if round(box.top) in margin_tops and not re.match(r"\d\.\d", box.text)]
        )
    counts = Counter(key for boxes in margin_boxes for key in set(map(get_key, boxes)))
    removed_texts = []
    for boxes, candidates in zip(pages, margin_boxes, strict=True):
        for box in candidates:
            if counts[get_key(box)] >= max(2, len(pages) * 0.4):
                boxes.remove(box)
                removed_texts.append(box.text)
    return removed_texts


def _remove_line_numbers(boxes: list[TextBox]) -> list[TextBox]:
    """Return `boxes` without the consecutive integers that number the lines in the left margin."""
    text_left = min((box.left for box in boxes if not box.text.isdecimal()), default=0)
    numbers = [box for box in boxes if box.text.isdecimal() and box.right <= text_left]
    return [box for box in boxes if box not in numbers] if len(numbers) > 1 else boxes
