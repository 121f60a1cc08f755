"""The row representation shared by all file formats."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

PREVIEW_ROWS = 100
PREVIEW_CHARACTERS = 300_000
MIN_PREVIEW_ROWS = 3
_INVISIBLE_CHARACTER_PATTERN = re.compile("[\u00ad\u200b\u200e\u200f\u2060\ufeff]")


class Row(NamedTuple):
    """A row of trimmed cells stored as one string, so that a matrix needs no Python object per value."""

    line: int
    text: str
    delimiter: str = "\n"
    """The delimiter between cells. It never occurs inside a cell."""

    @property
    def packed(self) -> str:
        """Return the cells joined by newlines (the packed representation)."""
        return self.text.replace(self.delimiter, "\n")

    @property
    def cells(self) -> list[str]:
        return self.text.split(self.delimiter)

    @property
    def width(self) -> int:
        return self.text.count(self.delimiter) + 1

    @property
    def trimmed_width(self) -> int:
        """Return the cell count, excluding trailing empty cells."""
        return self.text.rstrip(self.delimiter).count(self.delimiter) + 1


RowFactory = Callable[[], Iterator[Row]]
"""Each call returns a new iterator over the non-empty rows, starting at the first."""


def pack_cells(cells: Iterable[str]) -> str:
    return trim_cells("\n".join([cell.replace("\n", " ").replace("\r", "") for cell in cells]))


def trim_cells(packed_row: str) -> str:
    """Strip whitespace and zero-width characters from each cell in `packed_row`, and normalise it to NFC."""
    if is_trimmed(packed_row, "\n"):
        return packed_row
    if not packed_row.isascii():
        packed_row = _INVISIBLE_CHARACTER_PATTERN.sub("", unicodedata.normalize("NFC", packed_row))
    return "\n".join(map(str.strip, packed_row.split("\n")))


def is_trimmed(text: str, delimiter: str) -> bool:
    """Return True if a fast check shows that no cell in `text` needs trimming. False is inconclusive.

    `delimiter` separates the cells.
    """
    return text.isascii() and " " not in text and (delimiter == "\t" or "\t" not in text)


def skip_empty_rows(rows: Iterable[Row]) -> Iterator[Row]:
    return (row for row in rows if row.text.strip(row.delimiter))


def read_preview_rows(all_rows: Iterable[Row]) -> list[Row]:
    """Return enough of the first rows of `all_rows` to detect the file's layout."""
    rows: list[Row] = []
    long_row_count = character_count = 0
    for row in all_rows:
        rows.append(row)
        character_count += len(row.text)
        long_row_count += len(row.text) > PREVIEW_CHARACTERS // PREVIEW_ROWS
        if len(rows) == PREVIEW_ROWS or (character_count > PREVIEW_CHARACTERS and long_row_count >= MIN_PREVIEW_ROWS):
            break
    return rows
