"""Format and header detection: converts a file in any supported format to a header and rows of equal width."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import Literal

from registry.core.base.errors import InputError, Problem
from registry.core.base.files import File
from registry.core.readers import gct, geo, instrument_exports, limits
from registry.core.readers.data_frames import FrameRequest, read_frame
from registry.core.readers.delimited import find_separator, split_rows
from registry.core.readers.excel import XLS_MAGIC, XLSX_MAGIC, open_workbook_rows
from registry.core.readers.excel_formulas import UNCALCULATED_CELL, make_uncalculated_error
from registry.core.readers.name_matching import ExpectedNames
from registry.core.readers.number_parsing import is_non_numeric_text, is_number
from registry.core.readers.parquet import PARQUET_MAGIC, iter_parquet_rows
from registry.core.readers.rows import Row, RowFactory, read_preview_rows
from registry.core.readers.streams import LineReader, open_bytes, starts_with

ContentKind = Literal["table", "matrix"]
"""Selects the sample table or the matrix from a file that contains both, such as a GEO, GCT or AnnData file."""
MAX_EXAMPLES = 5


@dataclass(frozen=True)
class RowSource:
    """All non-empty rows of a file, including any titles and comments above the header."""

    name: str
    rows: RowFactory
    separator: str = ""
    starts_with_header: bool = False
    label_column_count: int | None = None
    """The number of row label columns in a matrix, or None if the format does not specify it."""
    missing_code: float | None = None
    """The negative number that some of the format's tools write for a missing measurement."""
    value_labels: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """The label of each code, by column name."""
    delimited_lines: LineReader | None = None
    """The lines from which `rows` are split, if the file is plain delimited text."""


@contextmanager
def open_source(
    file: File,
    expected: ExpectedNames,
    content_kind: ContentKind = "table",
    sheet: str | None = None,
    encoding: str | None = None,
) -> Iterator[RowSource]:
    """Open `file` as a `RowSource`, using the `expected` names to detect the sheet or separator.

    The format is detected from the content, because extensions are unreliable: many `.xls` files are delimited text.
    `content_kind` is "table" or "matrix". `sheet` selects a workbook's sheet, an R object or an AnnData layer instead
    of detecting it. `encoding` is that of a text file, if it is not UTF-8.
    """
    with open_bytes(file) as stream:
        if starts_with(stream, XLSX_MAGIC) or starts_with(stream, XLS_MAGIC):
            yield RowSource(file.name, open_workbook_rows(file.name, stream, expected, sheet))
        elif starts_with(stream, PARQUET_MAGIC):
            yield RowSource(file.name, partial(iter_parquet_rows, file.name, stream), starts_with_header=True)
        elif frame := read_frame(stream, FrameRequest(file.name, expected, content_kind == "matrix", sheet, encoding)):
            yield RowSource(
                file.name,
                frame.iter_rows,
                starts_with_header=True,
                label_column_count=frame.label_column_count,
                value_labels=frame.value_labels,
            )
        else:
            with closing(LineReader(file.name, stream, encoding)) as lines:
                yield _create_text_source(lines, expected, content_kind)


def _create_text_source(lines: LineReader, expected: ExpectedNames, content_kind: ContentKind) -> RowSource:
    first_line = lines.read_first_line()
    rows: RowFactory
    if geo.is_series_matrix(first_line):
        rows = (
            partial(geo.iter_matrix_rows, lines) if content_kind == "matrix" else geo.read_sample_rows(lines).__iter__
        )
        return RowSource(lines.name, rows, starts_with_header=True, label_column_count=1)
    if geo.is_platform(first_line):
        return RowSource(lines.name, partial(geo.iter_platform_rows, lines), starts_with_header=True)
    if gct.is_gct(first_line):
        shape = gct.read_shape(lines)
        rows = (
            partial(gct.iter_matrix_rows, lines, shape)
            if content_kind == "matrix"
            else gct.read_sample_rows(lines, shape).__iter__
        )
        return RowSource(
            lines.name,
            rows,
            starts_with_header=True,
            label_column_count=1 + shape.feature_annotation_count,
            missing_code=float(gct.MISSING_CODES[0]),
        )
    if re.match("<(!doctype|html|\\?xml)|version https://git-lfs", first_line, re.IGNORECASE):
        message = "The file is an HTML or XML document or a Git LFS pointer, not a table."
        raise InputError(Problem("not-a-table", message, "Download the raw data file.", lines.name))
    if instrument_exports.has_qpcr_sections(lines, first_line):
        return RowSource(lines.name, partial(instrument_exports.iter_qpcr_result_rows, lines), starts_with_header=True)
    separator = find_separator(lines, expected)
    return RowSource(lines.name, partial(split_rows, lines.name, lines, separator), separator, delimited_lines=lines)


@dataclass(frozen=True)
class Grid:
    """A row source with its detected header."""

    source: RowSource
    header: Row
    """Has an empty first cell if the body has R row names. Trailing empty columns are removed."""
    body_offset: int
    """The number of source rows that precede the body."""
    preview_rows: Sequence[Row]
    """The first rows of the body, not yet validated or trimmed to the header's width."""

    def iter_body_rows(self, *, is_validated: bool = False) -> Iterator[Row]:
        """Yield each body row at the header's width, then raise InputError if any rows have a different width.

        `is_validated` means that an earlier pass checked the widths, so only rows that end in empty cells need
        checking.
        """
        return self.align_rows(islice(self.source.rows(), self.body_offset, None), is_validated=is_validated)

    def align_rows(self, rows: Iterable[Row], *, is_validated: bool = False) -> Iterator[Row]:
        """Yield `rows`, which are part of the body, as `iter_body_rows` does."""
        width = self.header.width
        problems: list[Problem] = []
        for row_count, row in enumerate(rows, 1):
            if row_count > limits.MAX_ROWS:
                raise limits.make_size_error(self.source.name, limits.MAX_ROWS, "rows")
            extra_cell_count = 0 if is_validated and not row.text.endswith(row.delimiter) else row.width - width
            if extra_cell_count == 0:
                yield row
            elif extra_cell_count > 0 and row.trimmed_width <= width:
                yield row._replace(text=row.text[:-extra_cell_count])
            else:
                problems.append(self._make_ragged_row_problem(row))
                if len(problems) == MAX_EXAMPLES:
                    break
        if problems:
            raise InputError(*problems)

    def _make_ragged_row_problem(self, row: Row) -> Problem:
        if row.width > self.header.width:
            hint = "Name every column, and quote any cell that contains the separator."
        else:
            hint = "Add the missing cells, or remove the row if it is a note. Check that the file is not truncated."
        detail = f"The row has {row.width:,} cells; the header on line {self.header.line} has {self.header.width:,}."
        message = "A row has a different number of cells from the header."
        return Problem("ragged-row", message, hint, self.source.name, row.line or None, detail=detail)


def find_grid(source: RowSource, expected: ExpectedNames | None = None, content_kind: ContentKind = "table") -> Grid:
    """Return `source` as a `Grid`, detecting its header row below any titles and comments.

    The header is the row with the most `expected` names. `content_kind` is "table" or "matrix".
    """
    preview_rows = read_preview_rows(source.rows())
    if content_kind == "matrix" and instrument_exports.is_olink_wide(preview_rows):
        rows = partial(instrument_exports.iter_olink_rows, source.rows)
        source = RowSource(source.name, rows, source.separator, starts_with_header=True, label_column_count=1)
        preview_rows = read_preview_rows(source.rows())
    if not preview_rows:
        raise InputError(
            Problem("empty-table", "The file is empty.", "Check that this is the correct file.", source.name)
        )
    if max(row.trimmed_width for row in preview_rows) > limits.MAX_COLUMNS + 1:
        raise limits.make_size_error(source.name, limits.MAX_COLUMNS, "columns")
    header_index = (
        0
        if source.starts_with_header
        else _find_header_index(preview_rows, expected or ExpectedNames(()), content_kind)
    )
    if UNCALCULATED_CELL in preview_rows[header_index].text:
        raise make_uncalculated_error(source.name, preview_rows[header_index].line)
    body = preview_rows[header_index + 1 :]
    if not body:
        message = "The table has a header but no data rows."
        raise InputError(
            Problem(
                "empty-table", message, "Check that the file is complete.", source.name, preview_rows[header_index].line
            )
        )
    return Grid(source, _align_header(source, preview_rows[header_index], body), header_index + 1, body)


def _find_header_index(preview_rows: Sequence[Row], expected: ExpectedNames, content_kind: ContentKind) -> int:
    """Return the index of the row in `preview_rows` with the most `expected` names.

    Ties go to the first row that has enough non-empty cells for a header and is not a comment. If `content_kind` is
    "matrix", a row followed by numbers is preferred to one followed by another header.
    """
    modal_width = _compute_mode(row.trimmed_width for row in preview_rows)

    def score_row(index: int) -> tuple[int, bool, bool, bool]:
        row, cells = preview_rows[index], preview_rows[index].cells
        has_enough_cells = (
            row.trimmed_width >= max(modal_width - 1, min(modal_width, 2))
            and 2 * sum(map(bool, cells)) >= row.trimmed_width
        )
        next_cells = preview_rows[index + 1].cells[1:] if index + 1 < len(preview_rows) else []
        precedes_numbers = content_kind == "matrix" and not all(map(is_non_numeric_text, next_cells))
        return (
            _count_header_matches(cells, expected, content_kind),
            has_enough_cells,
            not row.packed.startswith("#"),
            precedes_numbers,
        )

    scores = list(map(score_row, range(len(preview_rows))))
    index = scores.index(max(scores))
    # Header cells that are merged over two rows repeat the names, and the body starts below the second row.
    while index + 1 < len(scores) and scores[index + 1][0] == scores[index][0] > 1 and content_kind == "table":
        index += 1
    return index


def _count_header_matches(cells: Sequence[str], expected: ExpectedNames, content_kind: ContentKind) -> int:
    """Return the number of `expected` names in `cells`, or 0 if the row is more likely to be data than a header.

    If `content_kind` is "matrix", only non-numeric cells count, and most cells must match.
    """
    if content_kind == "matrix":
        # Integer counts can equal numeric ids, and a data row starts with an id, so require a majority of text cells.
        match_count = expected.count_matches(filter(is_non_numeric_text, cells[:200]))
        return match_count if 2 * match_count > len(cells[:200]) else 0
    # One match beside a number is a data row, such as a model term named `weight`.
    match_count = expected.count_matches(cells)
    return 0 if match_count == 1 and any(map(is_number, cells)) else match_count


def _compute_mode(numbers: Iterable[int]) -> int:
    counts = Counter(numbers)
    return max(counts, key=lambda value: (counts[value], value))


def _align_header(source: RowSource, header: Row, body: Sequence[Row]) -> Row:
    trimmed_header = header.packed.rstrip("\n")
    if not all(row.width > header.trimmed_width for row in body) or not any(
        row.trimmed_width > header.trimmed_width for row in body
    ):
        return Row(header.line, trimmed_header)
    if header.width == header.trimmed_width and all(row.width == header.width + 1 for row in body):
        return Row(header.line, f"\n{trimmed_header}")
    if header.cells[0] and all(row.trimmed_width == header.trimmed_width + 1 for row in body):
        message = "The last column has no name, so the header may be shifted one cell to the left, as in R's output."
        hint = "Move the header one cell to the right, or name the last column."
        raise InputError(Problem("ambiguous-header", message, hint, source.name, header.line))
    return header
