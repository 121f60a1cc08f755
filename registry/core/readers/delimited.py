"""Parsing of delimited text (CSV, TSV and similar), and separator detection."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain

from registry.core.base.errors import InputError, Problem
from registry.core.readers.name_matching import ExpectedNames
from registry.core.readers.rows import Row, is_trimmed, pack_cells, read_preview_rows, skip_empty_rows, trim_cells
from registry.core.readers.streams import LineReader

SEPARATORS = ("\t", ";", ",", "|", " ")
"""In order of preference: tab- and semicolon-delimited files may contain decimal commas, and any file spaces."""
_SPACES_AFTER_QUOTE = re.compile(r'" +(?=[\t;,|]|$)')
_ESCAPED_QUOTE = re.compile(r'\\"(?!\t|$)')
_QUOTED_WORD = {
    separator: re.compile(f'"(?<![^{separator}]")([^"{separator}]+)"([^"{separator}]+)(?![^{separator}])')
    for separator in SEPARATORS
}
"""Matches an unquoted cell that starts with a quoted word, such as `"big" one`."""
_REDUNDANT_QUOTE_PATTERNS = {
    separator: re.compile(rf'"([^\s"\\{separator}]+)"(?=[{separator}])') for separator in SEPARATORS
}
"""Matches a first cell whose quotes are redundant, such as most row names written by R."""


def split_rows(file_name: str, numbered_lines: Iterable[tuple[int, str]], separator: str) -> Iterator[Row]:
    """Yield the non-empty rows of `numbered_lines`, split at `separator`. `file_name` is used in error messages."""
    lines = iter(numbered_lines)
    remaining_lines = (f"{line}\n" for _, line in lines)
    try:
        for line_number, line in lines:
            row = _split_line(line_number, line.strip() if separator == " " else line, separator, remaining_lines)
            if row.text.strip(row.delimiter):
                yield row
    except csv.Error:
        message = 'A quoted cell has no closing quotation mark (").'
        hint = "Add the closing quotation mark or remove the opening one. Inside a quoted cell, escape it by doubling."
        raise InputError(Problem("bad-quotes", message, hint, file_name, line_number)) from None


def _split_line(line_number: int, line: str, separator: str, remaining_lines: Iterator[str]) -> Row:
    if match := _REDUNDANT_QUOTE_PATTERNS[separator].match(line):
        line = match[1] + line[match.end() :]
    last_quote_index = line.rfind('"')
    if last_quote_index < 0:
        return (
            Row(line_number, line, separator)
            if is_trimmed(line, separator)
            else Row(line_number, _split_unquoted(line, separator))
        )
    # Matrix rows quote their labels but not their numbers, so pass only the quoted prefix to the slower csv module.
    prefix_end = line.find(separator, last_quote_index) if line.count('"', 0, last_quote_index) % 2 else -1
    quoted_prefix = _normalize_quotes(line if prefix_end < 0 else line[:prefix_end], separator) + "\n"
    source = chain([quoted_prefix], remaining_lines if prefix_end < 0 else ())
    prefix = pack_cells(next(csv.reader(source, delimiter=separator, skipinitialspace=True, strict=True)))
    return Row(
        line_number, prefix if prefix_end < 0 else f"{prefix}\n{_split_unquoted(line[prefix_end + 1 :], separator)}"
    )


def _normalize_quotes(text: str, separator: str) -> str:
    """Convert nonstandard quoting in `text` (from R's `write.table` or manual editing) to standard CSV quoting.

    `separator` is the file's cell separator.
    """
    text = _SPACES_AFTER_QUOTE.sub('"', text)
    if separator in "\t ":
        text = _ESCAPED_QUOTE.sub('""', text)
    return _QUOTED_WORD[separator].sub(r'"""\1""\2"', text)


def _split_unquoted(text: str, separator: str) -> str:
    return trim_cells("\n".join(text.split()) if separator == " " else text.replace(separator, "\n"))


def find_separator(lines: LineReader, expected: ExpectedNames) -> str:
    """Return the cell separator that splits the first `lines` into the most `expected` names.

    Ties are broken by the number of rows of equal width.
    """
    preview_lines = [(row.line, row.text) for row in read_preview_rows(skip_empty_rows(Row(*line) for line in lines))]
    # Ignore comment lines, which contain spaces regardless of the table's separator.
    data_lines = [
        (line_number, line) for line_number, line in preview_lines if not line.startswith("#")
    ] or preview_lines
    scores: dict[str, tuple[int, int]] = {}
    for separator in SEPARATORS:
        # Names may contain spaces, so try the space only if no other separator splits most lines consistently.
        if separator == " " and any(
            2 * equal_width_count > len(data_lines) for _, equal_width_count in scores.values()
        ):
            break
        rows: list[Row] = []
        with suppress(InputError):
            rows.extend(split_rows(lines.name, data_lines, separator))
        if width_counts := Counter(row.width for row in rows if row.width > 1):
            scores[separator] = expected.count_margin_matches(rows), max(width_counts.values())
    if list(scores) == [" "] and 2 * scores[" "][1] <= len(data_lines):
        return ","
    return max(scores, key=scores.__getitem__, default=",")
