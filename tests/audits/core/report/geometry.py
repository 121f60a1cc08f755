"""Automated checks of a rendered PDF's text and layout, in place of visual inspection."""

import io
from itertools import combinations
from typing import NamedTuple

import pypdfium2
from pypdf import PdfReader

from audits.core.report.pdf import BODY_BOTTOM, PAGE_HEIGHT, PAGE_MARGIN, PAGE_WIDTH, render_pdf

FOOTER_TOP = 40
HEADER_BOTTOM = PAGE_HEIGHT - 49
TOLERANCE = 1


class TextBox(NamedTuple):
    left: float
    bottom: float
    right: float
    top: float

    def overlaps(self, other_box):
        horizontal_overlap = min(self.right, other_box.right) - max(self.left, other_box.left)
        vertical_overlap = min(self.top, other_box.top) - max(self.bottom, other_box.bottom)
        return min(horizontal_overlap, vertical_overlap) > TOLERANCE


def extract_page_texts(pdf):
    return [" ".join(page.extract_text().split()) for page in PdfReader(io.BytesIO(pdf)).pages]


def list_body_text_boxes(page):
    """Return the bounds of each text object of the PDFium `page`, except in the page header and footer."""
    text_objects = page.get_objects([pypdfium2.raw.FPDF_PAGEOBJ_TEXT], max_depth=1)
    boxes = (TextBox(*text_object.get_bounds()) for text_object in text_objects)
    return [box for box in boxes if box.right > box.left and box.top > FOOTER_TOP and box.bottom < HEADER_BOTTOM]


def find_pdf_layout_errors(pdf):
    """Return a message for each empty page of `pdf`, each text outside the margins, and each pair of overlapping
    texts.
    """
    errors = []
    with pypdfium2.PdfDocument(pdf) as document:
        for page_number, page in enumerate(document, 1):
            boxes = list_body_text_boxes(page)
            if not boxes:
                errors.append(f"page {page_number} is empty")
            errors += [
                f"page {page_number}: {box} is outside the margins"
                for box in boxes
                if min(box.left - PAGE_MARGIN, PAGE_WIDTH - PAGE_MARGIN - box.right, box.bottom - BODY_BOTTOM)
                < -TOLERANCE
            ]
            errors += [
                f"page {page_number}: {first_box} overlaps {second_box}"
                for first_box, second_box in combinations(boxes, 2)
                if first_box.bottom < second_box.top and first_box.overlaps(second_box)
            ]
    return errors


def find_layout_errors(report):
    return find_pdf_layout_errors(render_pdf(report))
