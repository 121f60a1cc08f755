"""CSV output that is protected against spreadsheet formula injection."""

import csv
from collections.abc import Iterable
from typing import TextIO

_FORMULA_PREFIXES = ("=", "+", "-", "@")


def write_csv(file: TextIO, rows: Iterable[Iterable[str | float | None]]) -> None:
    """Write `rows` to `file`, with numbers at full precision and None as an empty cell.

    Text that a spreadsheet could evaluate as a formula is prefixed with an apostrophe.
    """
    csv.writer(file, lineterminator="\n").writerows(map(_escape_cell, row) for row in rows)


def _escape_cell(cell: str | float | None) -> str | float | None:
    if not isinstance(cell, str):
        return cell
    # The writer would leave a carriage return unquoted, and what follows it would start a row.
    text = cell.replace("\r", "\n")
    return f"'{text}" if text.lstrip().startswith(_FORMULA_PREFIXES) else text
