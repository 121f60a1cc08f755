"""Font selection: Source Sans 3 for Latin, Greek and Cyrillic, and Kurinto Sans for other scripts, including CJK."""

import threading
import unicodedata
from functools import cache, lru_cache
from importlib.resources import files
from itertools import groupby

from reportlab.pdfbase import pdfmetrics
from reportlab.pdfbase.ttfonts import TTFont

_FONT_DIRECTORY = files("weblate_fonts") / "static" / "weblate_fonts"
_FONT_FILES = (
    ("source-sans/ttf/SourceSans3-Regular.ttf", "source-sans/ttf/SourceSans3-Semibold.ttf"),
    *(
        (f"kurinto/ttf/KurintoSans{region}-Rg.ttf", f"kurinto/ttf/KurintoSans{region}-Bd.ttf")
        for region in ("SC", "KR", "JP", "", "TC")
    ),
)
"""The regular and bold file of each family, in fallback order. A file is loaded only when a lookup reaches it."""
_RIGHT_TO_LEFT_CLASSES = ("R", "AL")

RENDER_LOCK = threading.Lock()
"""Held while a PDF is written. reportlab's fonts are global and hold a file offset during embedding."""


@cache
def _load_font(relative_path: str) -> TTFont:
    path = _FONT_DIRECTORY / relative_path
    font = TTFont(path.name.removesuffix(".ttf"), str(path))
    pdfmetrics.registerFont(font)
    return font


@cache
def get_main_font_name(bold: bool = False) -> str:
    """Return the reportlab font name of Source Sans 3, in its bold weight if `bold` is true."""
    return _load_font(_FONT_FILES[0][bold]).fontName


@lru_cache(maxsize=8192)
def _find_font_name(character: str, is_bold: bool) -> str | None:
    """Return the name of the first font that has a glyph for `character`, or None if it cannot be printed.

    `is_bold` selects the bold weight.
    """
    # reportlab lays out text from left to right, so Arabic and Hebrew words would be printed reversed.
    if not character.isprintable() or unicodedata.bidirectional(character) in _RIGHT_TO_LEFT_CLASSES:
        return None
    fonts = (_load_font(family[is_bold]) for family in _FONT_FILES)
    return next((font.fontName for font in fonts if ord(character) in font.face.charToGlyph), None)


def make_printable(text: str, bold: bool) -> str:
    """Return `text` in NFC form, with each whitespace character replaced by a space.

    A character that cannot be printed is replaced by its code point, such as `[U+1F9EC]`, so no information is lost.
    `bold` selects the font weight whose glyphs are checked.
    """
    if text.isascii() and text.isprintable():
        return text
    return "".join(
        " " if character.isspace() else character if _find_font_name(character, bold) else f"[U+{ord(character):04X}]"
        for character in unicodedata.normalize("NFC", text)
    )


def split_font_runs(text: str, bold: bool) -> list[tuple[str, str]]:
    """Return `text`, made printable, as a (font name, substring) pair for each run of characters in one font.

    `bold` selects the bold weight of each font.
    """
    text, main_font_name = make_printable(text, bold), get_main_font_name(bold)
    if text.isascii():
        return [(main_font_name, text)]
    runs = groupby(text, lambda character: _find_font_name(character, bold) or main_font_name)
    return [(font_name, "".join(characters)) for font_name, characters in runs]


@lru_cache(maxsize=16384)
def measure_em_width(text: str, bold: bool) -> float:
    """Return the width of `text` at a font size of 1, in the bold weight if `bold` is true."""
    return sum(pdfmetrics.stringWidth(run, font_name, 1) for font_name, run in split_font_runs(text, bold))
