"""The PDF renderer. Its output is byte-for-byte reproducible for a given report."""

import io
import math
from collections.abc import Iterator
from itertools import chain

from reportlab.lib.pagesizes import A4
from reportlab.pdfgen.canvas import Canvas
from reportlab.platypus import BaseDocTemplate, Flowable, Frame, KeepInFrame, PageBreak, PageTemplate

from audits.core.report.document_model import Report
from audits.core.report.render.blocks import build_block, build_section, build_title
from audits.core.report.render.fonts import RENDER_LOCK, get_main_font_name
from audits.core.report.render.page_breaks import KeepWithStartOfNext, measure_height
from audits.core.report.render.styles import (
    ACCENT_COLOUR,
    ALIGN_RIGHT,
    BORDER_COLOUR,
    CONTENT_WIDTH,
    GREY_COLOUR,
    GUTTER_WIDTH,
    SMALL_STYLE,
    TONE_COLOURS,
    TextStyle,
)
from audits.core.report.render.text import build_text, draw_text

PAGE_WIDTH, PAGE_HEIGHT = A4
PAGE_MARGIN = (PAGE_WIDTH - CONTENT_WIDTH) / 2
BODY_BOTTOM = 50
_HEADER_BASELINE, _BANNER_TOP, _FOOTER_BASELINE = PAGE_HEIGHT - 40, PAGE_HEIGHT - 49, 28
_BANNER_PADDING = 3.5
_MIN_PLOT_HEIGHT, _MAX_PLOT_HEIGHT = 80, 150


def render_pdf(report: Report) -> bytes:
    buffer = io.BytesIO()
    with RENDER_LOCK:
        template = _ReportTemplate(buffer, report)
        opening_flowables = _build_first_page(report, template.body_height) if report.summary else build_title(report)
        template.build(
            [*opening_flowables, *chain.from_iterable(map(build_section, report.sections))], canvasmaker=_NumberedCanvas
        )
    return buffer.getvalue()


def _build_first_page(report: Report, available_height: float) -> Iterator[Flowable]:
    """Yield the title and summary of `report` as exactly one page, with the tallest plots that fit.

    If `available_height` leaves less than `_MIN_PLOT_HEIGHT`, the figures are omitted and the text is scaled to fit.
    """
    title = build_title(report)
    text_blocks = [[] if block.kind == "figure" else build_block(block) for block in report.summary]

    def build_content(plot_height: float) -> list[Flowable]:
        blocks = (
            build_block(block, plot_height) if block.kind == "figure" else flowables
            for block, flowables in zip(report.summary, text_blocks, strict=True)
        )
        return [*title, *chain.from_iterable(blocks)]

    content = build_content(_MAX_PLOT_HEIGHT)
    if (overflow := measure_height(content) - available_height) > 0:
        plot_height = _MAX_PLOT_HEIGHT - math.ceil(overflow)
        content = build_content(plot_height) if plot_height >= _MIN_PLOT_HEIGHT else [*title, *chain(*text_blocks)]
    yield KeepInFrame(CONTENT_WIDTH, available_height, content, mode="shrink", hAlign="CENTER", fakeWidth=False)
    if report.sections:
        yield PageBreak()


class _NumberedCanvas(Canvas):
    """A canvas that prints `Page 1 of N`. Each page refers to a form, which is defined once N is known."""

    def showPage(self) -> None:  # noqa: N802
        self.doForm(f"footer{self.getPageNumber()}")
        super().showPage()

    def save(self) -> None:
        page_count = self.getPageNumber() - 1
        for page_number in range(1, page_count + 1):
            self.beginForm(f"footer{page_number}")
            label = f"Page {page_number} of {page_count}"
            draw_text(self, label, PAGE_MARGIN + CONTENT_WIDTH, _FOOTER_BASELINE, SMALL_STYLE, ALIGN_RIGHT)
            self.endForm()
        super().save()


class _ReportTemplate(BaseDocTemplate):
    """A4 pages with the header, warning banner and footer of `report`."""

    def __init__(self, buffer: io.BytesIO, report: Report) -> None:
        super().__init__(
            buffer,
            pagesize=A4,
            invariant=True,
            lang="en",
            title=report.title,
            subject=report.kind,
            author="",
            creator="Prespec",
            # The default font is Helvetica, which reportlab does not embed.
            initialFontName=get_main_font_name(),
            keepTogetherClass=KeepWithStartOfNext,
        )
        self.report = report
        self.footer_title = SMALL_STYLE.truncate_text(report.title, CONTENT_WIDTH - 80)
        warning_style = TextStyle(8.6, bold=True, colour=TONE_COLOURS["warn"][0])
        self.warning_lines = build_text("\n".join(report.warnings), warning_style, CONTENT_WIDTH - 2 * GUTTER_WIDTH)
        self.banner_height = measure_height(self.warning_lines) + 2 * _BANNER_PADDING if report.warnings else 0
        self.body_height = _BANNER_TOP - self.banner_height - 12 - BODY_BOTTOM
        frame = Frame(PAGE_MARGIN, BODY_BOTTOM, CONTENT_WIDTH, self.body_height, 0, 0, 0, 0)
        self.addPageTemplates(PageTemplate(frames=[frame], onPage=self._draw_page_decoration))

    def _draw_page_decoration(self, canvas: Canvas, _template: BaseDocTemplate) -> None:
        canvas.saveState()
        self._draw_header(canvas)
        if self.warning_lines:
            self._draw_banner(canvas)
        canvas.setStrokeColor(BORDER_COLOUR)
        canvas.setLineWidth(0.5)
        canvas.line(PAGE_MARGIN, _FOOTER_BASELINE + 12, PAGE_MARGIN + CONTENT_WIDTH, _FOOTER_BASELINE + 12)
        draw_text(canvas, self.footer_title, PAGE_MARGIN, _FOOTER_BASELINE, SMALL_STYLE)
        canvas.restoreState()

    def _draw_header(self, canvas: Canvas) -> None:
        canvas.setFillColor(ACCENT_COLOUR)
        canvas.rect(0, PAGE_HEIGHT - 7, PAGE_WIDTH, 7, stroke=0, fill=1)
        brand_style, reference_style = TextStyle(12, bold=True, colour=ACCENT_COLOUR), TextStyle(9.7, bold=True)
        draw_text(canvas, "Prespec", PAGE_MARGIN, _HEADER_BASELINE, brand_style)
        kind_x = PAGE_MARGIN + brand_style.measure_width("Prespec") + 7
        draw_text(canvas, self.report.kind, kind_x, _HEADER_BASELINE, TextStyle(9.7, colour=GREY_COLOUR))
        reference = reference_style.truncate_text(self.report.reference, CONTENT_WIDTH / 2)
        draw_text(canvas, reference, PAGE_MARGIN + CONTENT_WIDTH, _HEADER_BASELINE, reference_style, ALIGN_RIGHT)

    def _draw_banner(self, canvas: Canvas) -> None:
        canvas.setFillColor(TONE_COLOURS["warn"][1])
        canvas.roundRect(PAGE_MARGIN, _BANNER_TOP - self.banner_height, CONTENT_WIDTH, self.banner_height, 3, 0, 1)
        cursor_y = _BANNER_TOP - _BANNER_PADDING
        for line in self.warning_lines:
            cursor_y -= line.height
            line.drawOn(canvas, PAGE_MARGIN + GUTTER_WIDTH, cursor_y)
