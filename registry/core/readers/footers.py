"""Detection of totals and footnotes below a table, which would otherwise be read as a specimen or feature."""

import re
from collections.abc import Iterator
from itertools import islice

from registry.core.base.errors import InputError, Problem
from registry.core.readers.rows import Row

_TOTAL_LABEL_PATTERN = re.compile(r"(grand |column )?(totals?|sum)( ?\(.*\))?:?", re.IGNORECASE)
_SENTENCE_PATTERN = re.compile(r"\n*+(?=[^\n]*[,;:.=*†])(?:\S++ ++){3}[^\n]++\n++")
"""Matches a row whose only non-empty cell has at least 4 words and punctuation, unlike any id or feature name."""


def is_footnote(row: Row) -> bool:
    return row.text.endswith(row.delimiter) and _SENTENCE_PATTERN.fullmatch(row.packed) is not None


def skip_footnotes(rows: Iterator[Row]) -> Iterator[Row]:
    """Yield `rows` without any trailing footnote rows. The first row is always yielded."""
    yield from islice(rows, 1)
    pending_rows: list[Row] = []
    for row in rows:
        if is_footnote(row):
            pending_rows.append(row)
            continue
        if pending_rows:
            yield from pending_rows
            pending_rows = []
        yield row


def reject_total_row(file_name: str, last_row: Row) -> None:
    if _TOTAL_LABEL_PATTERN.fullmatch(last_row.packed.lstrip("\n").partition("\n")[0]):
        message = "The last row is labelled as a total or sum."
        raise InputError(
            Problem("footer", message, "Remove the row, or rename it if it is data.", file_name, last_row.line or None)
        )


def reject_note_row(file_name: str, first_row: Row, last_row: Row) -> None:
    """Raise InputError, naming `file_name`, if `last_row` is a short footnote.

    A short footnote is a single non-empty cell with several words, and more than the same column has in `first_row`. A
    single word is accepted, because it may be the id of a patient with no other data.
    """
    non_empty_cells = [
        (cell, first_row_cell) for cell, first_row_cell in zip(last_row.cells, first_row.cells, strict=False) if cell
    ]
    if len(non_empty_cells) == 1 < last_row.width and len(non_empty_cells[0][0].split()) > max(
        1, len(non_empty_cells[0][1].split())
    ):
        message = "The last row contains a single text cell, so it appears to be a footnote rather than a specimen."
        raise InputError(Problem("footer", message, "Remove the row.", file_name, last_row.line or None))
