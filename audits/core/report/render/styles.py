"""The colours, text styles and dimensions that pages and charts share. Lengths are in points."""

from typing import NamedTuple

from reportlab.lib.colors import Color, HexColor

from audits.core.report.document_model import Tone
from audits.core.report.render.fonts import make_printable, measure_em_width

CONTENT_WIDTH = 503.0
GUTTER_WIDTH = 8.0

TEXT_COLOUR = HexColor("#17242b")
GREY_COLOUR = HexColor("#52616a")
BORDER_COLOUR = HexColor("#d3d9e0")
BACKGROUND_COLOUR = HexColor("#f3f5f8")
ACCENT_COLOUR = HexColor("#0b5c6b")
TONE_COLOURS: dict[Tone, tuple[Color, Color]] = {
    "good": (HexColor("#12603f"), HexColor("#e1f2e9")),
    "warn": (HexColor("#7d4a00"), HexColor("#fcefd5")),
    "bad": (HexColor("#a3221b"), HexColor("#fbe6e3")),
    "info": (ACCENT_COLOUR, HexColor("#e2f1f4")),
    "muted": (GREY_COLOUR, HexColor("#eceff3")),
}
"""The text and background colour of each tone. Colour never carries information that the text lacks."""

ALIGN_LEFT, ALIGN_CENTRE, ALIGN_RIGHT = 0.0, 0.5, 1.0
"""Horizontal alignments, as the fraction of the text's width that lies to the left of its anchor."""


class TextStyle(NamedTuple):
    size: float
    bold: bool = False
    colour: Color = TEXT_COLOUR

    @property
    def leading(self) -> float:
        return self.size * 1.26

    def measure_width(self, text: str) -> float:
        return measure_em_width(text, self.bold) * self.size

    def truncate_text(self, text: str, width: float) -> str:
        """Return `text` truncated to one line of `width` points.

        The middle is removed, because long names usually differ at the start or the end.
        """
        text = make_printable(text, self.bold)
        if self.measure_width(text) <= width:
            return text
        affix_length = min(len(text) // 2, int(width / self.size * 2))
        while affix_length > 1 and self.measure_width(f"{text[:affix_length]}…{text[-affix_length:]}") > width:
            affix_length -= 1
        return f"{text[:affix_length]}…{text[-affix_length:]}"


BODY_STYLE = TextStyle(9.7)
CAPTION_STYLE = TextStyle(9.7, bold=True)
CELL_STYLE = TextStyle(8.6)
COLUMN_TITLE_STYLE = TextStyle(8, bold=True, colour=GREY_COLOUR)
SMALL_STYLE = TextStyle(8, colour=GREY_COLOUR)
