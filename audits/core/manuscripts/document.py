"""A manuscript as a sequence of headings, paragraphs and tables, independent of its file format."""

import re
from dataclasses import dataclass, field

_SUPERSCRIPT_TRANSLATION = str.maketrans("0123456789-−–+abcdefgh", "⁰¹²³⁴⁵⁶⁷⁸⁹⁻⁻⁻⁺ᵃᵇᶜᵈᵉᶠᵍʰ")
_MARK_PATTERN = re.compile(r"[\d\s,+−–-]+|[a-h](, ?[a-h])*")

CAPTION_PATTERN = re.compile(
    r"(?P<label>(?:(?:Supplementa\w+|Extended Data|Appendix) )?e?(?P<kind>Table|TABLE|Figure|FIGURE|Fig\.?|FIG\.?)"
    r" ?[SA]?(?:\d+|[IVX]+\b))(?:\s*$|\s*[.:|–—-]|\s+(?=[A-Z]))"
)
"""The start of a caption. `Table 2 shows` starts a sentence, and does not match."""


@dataclass
class Heading:
    text: str
    is_top_level: bool = False


@dataclass
class Paragraph:
    text: str
    page: int | None = None


@dataclass
class Table:
    rows: list[list[str]]
    """The text of each cell. A merged cell is repeated in each row and column that it spans."""
    caption: str = ""
    notes: list[str] = field(default_factory=list)
    is_aligned: bool = True
    """False if the columns were separated only by spaces. Each row is then one cell, with the whole line."""
    page: int | None = None


Block = Heading | Paragraph | Table


@dataclass
class Document:
    blocks: list[Block]
    other_text: str = ""
    """Page headers, metadata and references, which are searched only for study ids."""


def convert_superscript(text: str) -> str:
    """Return the superscript `text` in Unicode superscript characters, if it is a citation, footnote mark or exponent.

    As plain characters, the citation 12 after 0.68 would be read as 0.6812.
    """
    return text.translate(_SUPERSCRIPT_TRANSLATION) if _MARK_PATTERN.fullmatch(text) else text


def attach_captions(blocks: list[Block]) -> list[Block]:
    """Return `blocks` with the caption and the notes that adjoin each table moved into that table."""
    output_blocks: list[Block] = []
    for block in blocks:
        previous_block = output_blocks[-1] if output_blocks else None
        if isinstance(block, Table) and not block.caption:
            block.caption = _pop_caption(output_blocks)
        elif isinstance(block, Paragraph) and isinstance(previous_block, Table) and _is_table_note(block.text):
            previous_block.notes.append(block.text)
        output_blocks.append(block)
    return output_blocks


def _pop_caption(blocks: list[Block]) -> str:
    """Remove and return the table caption that ends `blocks`. Its label and its title may be separate blocks."""
    texts: list[str] = []
    for block in reversed(blocks[-3:]):
        if isinstance(block, Table):
            break
        texts.insert(0, block.text)
        if (match := CAPTION_PATTERN.match(block.text)) and match["kind"].lower() == "table":
            del blocks[-len(texts) :]
            return " ".join(texts)
    return ""


def _is_table_note(text: str) -> bool:
    return re.match(r"[*†‡§ᵃᵇᶜ]|(?i:notes?|abbreviations?|data are|values are)\b|[A-Z]{2,5} ?[,=:]", text) is not None
