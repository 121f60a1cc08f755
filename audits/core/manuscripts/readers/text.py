"""The reader of plain text: Markdown, CSV, and text that was pasted from a word processor, spreadsheet or PDF."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby, pairwise
from typing import Literal

from audits.core.manuscripts.document import (
    CAPTION_PATTERN,
    Block,
    Document,
    Heading,
    Paragraph,
    Table,
    attach_captions,
)
from audits.core.manuscripts.extraction.sections import classify_heading
from audits.core.manuscripts.extraction.table_cells import is_column_heading, split_row_text

PAGE_BREAK = "\f"

_MAX_HEADING_WORDS = 12
_MAX_HEADER_LINES = 6
_MIN_WRAPPED_LENGTH = 55
_RULE_PATTERN = re.compile(r"[\s|:+]*[-=_─]{3,}[-=_─\s|:+]*")
_EMPHASIS_PATTERN = re.compile(r"(?<![\w*])(\*{1,3}|_{1,2})(?=[^\s*])([^*_\n]{1,200}?)(?<=\S)\1(?![\w*])")
_VERB_PATTERN = re.compile(r"\b(was|were|is|are|had|has|have|we|showed|gave)\b|[a-z]{3}\. [A-Z]")
_PRINTED_RESULT_PATTERN = re.compile(r"\d[.·]\d.*\d[.·]\d|\d[.·]\d+%? ?[(\[)]|\b(?:of|and|to) [−-]?\d+[.·]\d+ [a-z]")
_SENTENCE_END_PATTERN = re.compile(r"[.?!:][)\]\"”⁰¹²³⁴-⁹,⁻]*$")
_COMPOUND_ENDING_PATTERN = re.compile(
    r"[^a-z]|(?:and|or|risk|free|years?|months?|rank|ratio|dependent|to|in|the|large|up|profile|cause|hoc|cases?)\b"
)
_DELIMITED_HEADING_PATTERN = re.compile(r"(?i)\W*(metric|measure|statistic|estimate|value)\b.{0,20}|.{0,30}\bCI\W*")


@dataclass
class _Line:
    text: str
    page: int | None
    kind: Literal["blank", "text", "cells", "spaced"]
    """`cells` is a table row with delimiters, and `spaced` one whose cells are separated only by spaces."""
    cells: list[str]


def read_text(text: str) -> Document:
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    if rows := _parse_delimited_rows(text):
        return Document([Table(rows)])
    lines = list(_iter_lines(text))
    _mark_spaced_rows(lines)
    _mark_inner_rows(lines)
    blocks: list[Block] = []
    for kind, grouped_lines in groupby(lines, lambda line: line.kind):
        group = list(grouped_lines)
        if kind == "text":
            blocks += _iter_text_blocks(group)
        elif kind != "blank":
            blocks.append(Table([line.cells for line in group], is_aligned=kind == "cells", page=group[0].page))
    return Document(attach_captions(blocks))


def is_heading(text: str) -> bool:
    """Return whether `text`, which is a paragraph of its own, is a heading."""
    return classify_heading(text) is not None or (
        0 < len(text.split()) <= _MAX_HEADING_WORDS
        and not (_SENTENCE_END_PATTERN.search(text) or re.search(r"\d[.·,%]|\d\d|=", text))
        and not (text[0].islower() or _VERB_PATTERN.search(text))
    )


def _parse_delimited_rows(text: str) -> list[list[str]]:
    """Return the rows of `text` if it is a CSV table with a recognised heading, and otherwise an empty list."""
    for line in text.split("\n", 10)[:10]:
        delimiter = max(",;", key=line.count)
        headings = line.split(delimiter)
        if (
            len(headings) > 1
            and not re.search(r"[\t|]|\d\.\d|\.$", line)
            and not _VERB_PATTERN.search(line)
            and any(map(_DELIMITED_HEADING_PATTERN.fullmatch, headings))
        ):
            return list(csv.reader(io.StringIO(text), delimiter=delimiter))
        if len(line) > 200 or classify_heading(line):
            break
    return []


def _iter_lines(text: str) -> Iterator[_Line]:
    pages = text.split(PAGE_BREAK)
    for page_number, page_text in enumerate(pages, 1):
        for raw_line in page_text.strip("\n").split("\n"):
            if _RULE_PATTERN.fullmatch(raw_line):
                continue
            line = _EMPHASIS_PATTERN.sub(r"\2", raw_line)
            cells = _split_cells(line)
            kind: Literal["blank", "text", "cells"] = "cells" if cells else "text" if line.strip() else "blank"
            yield _Line(" ".join(line.split()), page_number if len(pages) > 1 else None, kind, cells)


def _split_cells(line: str) -> list[str]:
    if line.count("|") > 1 or (" | " in line and not CAPTION_PATTERN.match(line)):
        return [cell.strip() for cell in line.strip().removeprefix("|").removesuffix("|").split("|")]
    cells = [cell.strip() for cell in line.split("\t")]
    filled_cells = list(filter(None, cells))
    # A tab also indents a paragraph, and follows a line number, list marker or caption label.
    is_paragraph = len(filled_cells) <= 2 and (
        CAPTION_PATTERN.match(line) or (filled_cells and _VERB_PATTERN.search(filled_cells[-1]))
    )
    return cells if len(cells) > 1 and filled_cells and not is_paragraph else []


def _mark_spaced_rows(lines: list[_Line]) -> None:
    """Set the kind `spaced` on each line in `lines` that is a row or header of a table without delimiters."""
    is_row = [line.kind == "text" and _is_spaced_row(line.text) for line in lines]
    for index, line in enumerate(lines):
        if not is_row[index]:
            continue
        header_lines = _list_header_lines(lines, index)
        is_continuation = any(earlier.kind == "spaced" for earlier in lines[max(index - 3, 0) : index])
        has_header = any(is_column_heading(header.text) for header in header_lines)
        is_repeated = is_row[index + 1 : index + 2] == [True] and not line.text[0].islower()
        if is_continuation or has_header or is_repeated:
            for table_line in (*header_lines, line):
                table_line.kind, table_line.cells = "spaced", [table_line.text]


def _is_spaced_row(text: str) -> bool:
    label, cells = split_row_text(text)
    return bool(cells) and not (
        _VERB_PATTERN.search(label)
        or CAPTION_PATTERN.match(text)
        or text.endswith((".", ",", ";"))
        or label.count("(") != label.count(")")
        or _PRINTED_RESULT_PATTERN.search(label)
        or re.search(r"\b(of|and|to|from|the|in)$", label)
    )


def _list_header_lines(lines: list[_Line], row_index: int) -> list[_Line]:
    """Return the lines directly above `lines[row_index]` that are neither sentences nor a caption."""
    header_lines: list[_Line] = []
    for line in reversed(lines[max(row_index - _MAX_HEADER_LINES, 0) : row_index]):
        is_prose = _SENTENCE_END_PATTERN.search(line.text) or _VERB_PATTERN.search(line.text)
        is_prose = is_prose or _PRINTED_RESULT_PATTERN.search(line.text)
        if line.kind != "text" or is_prose or CAPTION_PATTERN.match(line.text) or classify_heading(line.text):
            break
        header_lines.insert(0, line)
    return header_lines


def _mark_inner_rows(lines: list[_Line]) -> None:
    """Make the one or two short lines between two delimited rows of `lines`, such as a subheading, rows too."""
    row_indices = [index for index, line in enumerate(lines) if line.kind == "cells"]
    for start, end in pairwise(row_indices):
        inner_lines = lines[start + 1 : end]
        if len(inner_lines) <= 2 and all(
            line.kind != "blank" and not (line.text.endswith(".") or CAPTION_PATTERN.match(line.text))
            for line in inner_lines
        ):
            for line in inner_lines:
                line.kind, line.cells = "cells", [line.text]


def _iter_text_blocks(lines: list[_Line]) -> Iterator[Block]:
    """Yield the headings and paragraphs of the consecutive `lines`, whose paragraphs may be hard-wrapped."""
    paragraph: Paragraph | None = None
    for line, next_line in zip(lines, [*lines[1:], None], strict=True):
        text = line.text.lstrip("#").strip()
        is_at_boundary = paragraph is None or _SENTENCE_END_PATTERN.search(paragraph.text)
        is_complete = next_line is None or (len(text) < _MIN_WRAPPED_LENGTH and not next_line.text[0].islower())
        is_named_heading = line.text.startswith("#") or (text[:1].isupper() and classify_heading(text))
        if is_named_heading or (is_at_boundary and is_complete and is_heading(text)):
            yield from filter(None, [paragraph, Heading(text)])
            paragraph = None
        elif paragraph is None or (is_at_boundary and CAPTION_PATTERN.match(text)) or re.match(r"[-•*] ", text):
            yield from filter(None, [paragraph])
            paragraph = Paragraph(text, line.page)
        else:
            paragraph.text = join_wrapped_lines(paragraph.text, text)
    yield from filter(None, [paragraph])


def join_wrapped_lines(first_line: str, second_line: str) -> str:
    """Join `first_line` and `second_line`, with no space after a dash, and no hyphen within a word."""
    if re.search(r"[a-zA-Z][a-z]-$", first_line) and not _COMPOUND_ENDING_PATTERN.match(second_line):
        return first_line[:-1] + second_line
    is_broken_at_dash = first_line.endswith(("-", "–", "−", "\xad")) and not re.match(r"(and|or)\b", second_line)
    return first_line + second_line if is_broken_at_dash else f"{first_line} {second_line}"
