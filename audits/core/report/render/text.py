"""Flowables of plain text. `Paragraph` parses markup, so only this module creates one, through `escape_markup`."""

import re
from functools import lru_cache
from html import escape
from typing import Any

from reportlab.lib.enums import TA_LEFT, TA_RIGHT
from reportlab.lib.styles import ParagraphStyle
from reportlab.pdfgen.canvas import Canvas
from reportlab.platypus import Flowable, Paragraph

from audits.core.report.document_model import Badge
from audits.core.report.render.fonts import get_main_font_name, split_font_runs
from audits.core.report.render.styles import ALIGN_LEFT, ALIGN_RIGHT, CONTENT_WIDTH, TONE_COLOURS, TextStyle

_ROUND_LINE_CAP = 1
_NON_BREAKING_SPACE_PATTERN = re.compile(r"(?<=\bp) (?=[<=] )|(?<=\bp [<=]) |(?<= ) ")
"""Matches the spaces within `p < 0.05`, and repeated spaces, which `Paragraph` would collapse."""


def escape_markup(text: str, bold: bool) -> str:
    """Return `Paragraph` markup that prints `text` verbatim. Unescaped, `<img src=…>` would embed a local file.

    `bold` selects the bold weight of each font.
    """
    main_font_name = get_main_font_name(bold)
    return "".join(
        escape(_NON_BREAKING_SPACE_PATTERN.sub("\xa0", run), quote=False)
        if font_name == main_font_name
        else f'<font name="{font_name}">{escape(run, quote=False)}</font>'
        for font_name, run in split_font_runs(text, bold)
    )


def draw_text(canvas: Canvas, text: str, x: float, y: float, style: TextStyle, align: float = ALIGN_LEFT) -> None:
    """Draw one line of `text` in `style` on `canvas`, with its baseline anchored at (`x`, `y`).

    `align` is the fraction of the text's width that is left of `x`.
    """
    text_object = canvas.beginText(x - align * style.measure_width(text) if align else x, y)
    text_object.setFillColor(style.colour.rgb())
    for font_name, run in split_font_runs(text, style.bold):
        text_object.setFont(font_name, style.size)
        text_object.textOut(run)
    canvas.drawText(text_object)


class _TextLine(Flowable):
    """Text that fits on one line. Most table cells do, and a `Paragraph` is several times slower."""

    def __init__(self, text: str, style: TextStyle, width: float, align: float, indent: float) -> None:
        super().__init__()
        self.text, self.text_style, self.align, self.indent = text, style, align, indent
        self.width, self.height = width, style.leading

    def drawOn(self, canvas: Canvas, x: float, y: float, _sW: float = 0) -> None:  # noqa: N802, N803
        # The inherited method saves, translates and restores the graphics state, which costs more than the text.
        anchor, baseline = x + self.indent + self.align * self.width, y + self.height - self.text_style.size
        draw_text(canvas, self.text, anchor, baseline, self.text_style, self.align)


class _FixedWidthParagraph(Paragraph):
    """A paragraph that is wrapped once, to its style's `width`.

    Platypus would otherwise wrap it again for every measurement, and `Table` splits a cell at the wrong width: that of
    the column, including its padding.
    """

    is_wrapped = False

    def wrap(self, available_width: float, available_height: float) -> tuple[float, float]:
        if not self.is_wrapped:
            super().wrap(self.style.width, available_height)
            self.is_wrapped = True
        return self.width, self.height

    def split(self, available_width: float, available_height: float) -> list[Any]:
        self.wrap(available_width, available_height)
        # `Paragraph.split` can discard the wrapped lines.
        self.is_wrapped = False
        return super().split(self.style.width, available_height)


@lru_cache(maxsize=1024)
def _get_paragraph_style(style: TextStyle, width: float, align: float, indent: float) -> ParagraphStyle:
    return ParagraphStyle(
        "text",
        width=width,
        fontName=get_main_font_name(style.bold),
        fontSize=style.size,
        leading=style.leading,
        textColor=style.colour,
        alignment=TA_RIGHT if align == ALIGN_RIGHT else TA_LEFT,
        leftIndent=indent,
        spaceShrinkage=0,
    )


def build_text(
    text: str, style: TextStyle, width: float = CONTENT_WIDTH, align: float = ALIGN_LEFT, indent: float = 0
) -> list[Flowable]:
    """Return one flowable in `style` for each line of `text`, wrapped to `width` points including a left `indent`.

    `align` is the horizontal alignment, such as `ALIGN_LEFT`.
    """
    return [
        _TextLine(line, style, width, align, indent)
        if indent + style.measure_width(line) <= width
        else _FixedWidthParagraph(escape_markup(line, style.bold), _get_paragraph_style(style, width, align, indent))
        for line in text.splitlines()
    ]


class BadgeFlowable(Flowable):
    """The text of `badge` on a rounded background, truncated to `max_width` points."""

    def __init__(self, badge: Badge, max_width: float) -> None:
        super().__init__()
        text_colour, self.background_colour = TONE_COLOURS[badge.tone]
        self.text_style = TextStyle(7.5, bold=True, colour=text_colour)
        self.text = self.text_style.truncate_text(badge.text, max_width - 9)
        self.width, self.height = self.text_style.measure_width(self.text) + 9, 11.6

    def draw(self) -> None:
        self.canv.setStrokeColor(self.background_colour.rgb())
        self.canv.setLineWidth(10.6)
        self.canv.setLineCap(_ROUND_LINE_CAP)
        self.canv.line(5.3, 5.7, self.width - 5.3, 5.7)
        draw_text(self.canv, self.text, 4.5, 3.2, self.text_style)
