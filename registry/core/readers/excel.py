"""Reader for Excel workbooks (.xlsx and .xls)."""

import datetime
import re
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from string import ascii_letters, digits
from typing import Any, BinaryIO

from python_calamine import CalamineSheet, CalamineWorkbook, CellError

from registry.core.base.errors import InputError, Problem
from registry.core.readers import limits
from registry.core.readers.excel_formulas import UNCALCULATED_CELL, find_uncalculated_cells, make_uncalculated_error
from registry.core.readers.name_matching import ExpectedNames
from registry.core.readers.rows import Row, RowFactory, pack_cells, read_preview_rows, skip_empty_rows
from registry.core.readers.streams import get_stream_size, starts_with
from registry.core.readers.table_selection import resolve_table_name, select_best_table

XLSX_MAGIC, XLS_MAGIC = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_CELL_REFERENCE = re.compile(rb"""\sr\s*=\s*["']([A-Za-z]{0,9})(\d{1,12})""")


def open_workbook_rows(file_name: str, stream: BinaryIO, expected: ExpectedNames, sheet: str | None) -> RowFactory:
    """Return the rows of `sheet`, or if it is None, of the sheet with the most `expected` names.

    `stream` holds the workbook, and `file_name` is used in error messages. If no sheet has an expected name, use the
    largest. Raise InputError if several tie for the most.
    """
    try:
        if starts_with(stream, XLSX_MAGIC):
            _check_size(file_name, stream)
        workbook = CalamineWorkbook.from_filelike(stream)
        titles = (
            [resolve_table_name(file_name, sheet, workbook.sheet_names, "sheet")] if sheet else workbook.sheet_names
        )
        scores = {
            title: _score_sheet(workbook.get_sheet_by_name(title, load_merged_cells=False), expected)
            for title in titles
        }
        title = select_best_table(file_name, scores, "sheet")
        rows = _read_sheet_rows(
            file_name,
            workbook.get_sheet_by_name(title, load_merged_cells=True),
            _list_uncalculated_cells(file_name, stream, title),
        )
    except (InputError, KeyboardInterrupt, SystemExit):
        raise
    except BaseException:  # noqa: BLE001 - a panic in the Rust library is not an Exception
        message = "The file is not a readable Excel workbook. It may be corrupt, password-protected or a zip archive."
        hint = "Extract the archive, or save the file again as .xlsx or CSV."
        raise InputError(Problem("damaged-file", message, hint, file_name)) from None
    return partial(iter, rows)


def _list_uncalculated_cells(file_name: str, stream: BinaryIO, title: str) -> list[tuple[int, int]]:
    """Return the zero-based (row, column) of each formula without a result in the sheet `title` of `stream`."""
    stream.seek(0)
    if not starts_with(stream, XLSX_MAGIC):
        return []
    with zipfile.ZipFile(stream) as archive:
        references = find_uncalculated_cells(archive, title)
    if not all(references):
        raise make_uncalculated_error(file_name)
    return [
        (int(reference.lstrip(ascii_letters)) - 1, _parse_column_letters(reference.rstrip(digits).encode()) - 1)
        for reference in references
    ]


def _read_sheet_rows(file_name: str, sheet: CalamineSheet, uncalculated_cells: Sequence[tuple[int, int]]) -> list[Row]:
    """Return the rows of `sheet`, with merged ranges filled and `uncalculated_cells` marked."""
    cells = [list(map(_format_cell, row)) for row in sheet.to_python(skip_empty_area=False, preserve_errors=True)]
    height = max([len(cells), *(row + 1 for row, _ in uncalculated_cells)])
    width = max([*map(len, cells), *(column + 1 for _, column in uncalculated_cells)], default=0)
    cells = [row + [""] * (width - len(row)) for row in cells] + [[""] * width for _ in range(height - len(cells))]
    for row, column in uncalculated_cells:
        cells[row][column] = UNCALCULATED_CELL
    _fill_merged_ranges(file_name, cells, sheet.merged_cell_ranges)
    first_column = min([sheet.start[1] if sheet.start else width, *(column for _, column in uncalculated_cells)])
    return list(skip_empty_rows(Row(line, pack_cells(row[first_column:])) for line, row in enumerate(cells, 1)))


def _fill_merged_ranges(
    file_name: str, cells: list[list[str]], ranges: Sequence[tuple[tuple[int, int], tuple[int, int]]]
) -> None:
    """Copy the value of each of the merged `ranges` from its first cell to its other `cells`.

    A title or footnote, which is the only value in its row, is not copied sideways. A row with no value of its own
    stays empty, since it is only the lower part of the row above.
    """
    value_counts = [len(row) - row.count("") for row in cells]
    cell_count = character_count = 0
    for (top, left), (bottom, right) in ranges:
        if top >= len(cells) or left >= len(cells[top]) or not (value := cells[top][left]):
            continue
        rows = range(top, min(bottom + 1, len(cells)))
        width = 1 if value_counts[top] == 1 else min(right + 1, len(cells[top])) - left
        cell_count += len(rows) * width
        character_count += len(rows) * width * len(value)
        if cell_count > limits.MAX_SHEET_CELLS or character_count > limits.RATIO_EXEMPT_BYTES:
            raise limits.make_size_error(file_name, limits.MAX_SHEET_CELLS, "cells in a sheet", "Unmerge the cells.")
        for row in rows:
            if value_counts[row]:
                cells[row][left : left + width] = [value] * width


def _score_sheet(sheet: CalamineSheet, expected: ExpectedNames) -> tuple[int, int]:
    return expected.count_margin_matches(read_preview_rows(_iter_sheet_rows(sheet))), sheet.height * sheet.width


def _iter_sheet_rows(sheet: CalamineSheet) -> Iterator[Row]:
    if sheet.start is None:
        return iter(())
    numbered_rows: Iterator[tuple[int, Any]] = enumerate(sheet.iter_rows(preserve_errors=True), 1)
    return skip_empty_rows(Row(line, pack_cells(map(_format_cell, cells))) for line, cells in numbered_rows)


def _format_cell(cell: object) -> str:
    if isinstance(cell, bool):
        return str(cell).upper()
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    if isinstance(cell, datetime.datetime):
        return cell.isoformat(" ", "seconds")
    return cell.value if isinstance(cell, CellError) else str(cell)


def _check_size(file_name: str, stream: BinaryIO) -> None:
    """Raise InputError, naming `file_name`, if the .xlsx file in `stream` exceeds the size limits.

    The calamine reader allocates each sheet's full bounding rectangle, copies shared strings into every cell, and
    aborts the process if allocation fails.
    """
    max_uncompressed_bytes = limits.compute_uncompressed_limit(get_stream_size(stream))
    with zipfile.ZipFile(stream) as archive:
        archive.getinfo("xl/workbook.xml")
        if sum(member.file_size for member in archive.infolist()) > max_uncompressed_bytes:
            raise limits.make_size_error(
                file_name, max_uncompressed_bytes, "uncompressed bytes", "Save the sheet as CSV."
            )
        sizes = [_measure_member(archive, member) for member in archive.infolist()]
    if max(size.height * size.width for size in sizes) > limits.MAX_SHEET_CELLS:
        hint = "Clear any stray cell far from the table, or save the sheet as CSV."
        raise limits.make_size_error(file_name, limits.MAX_SHEET_CELLS, "cells in a sheet", hint)
    if (
        max(size.text_cell_count for size in sizes) * max(size.max_text_length for size in sizes)
        > limits.MAX_UNCOMPRESSED_BYTES
    ):
        raise limits.make_size_error(
            file_name, limits.MAX_UNCOMPRESSED_BYTES, "bytes of text", "Save the sheet as CSV."
        )
    stream.seek(0)


@dataclass
class _SheetSize:
    height: int = 0
    width: int = 0
    text_cell_count: int = 0
    max_text_length: int = 0


def _measure_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> _SheetSize:
    size, overlap = _SheetSize(), b""
    with archive.open(member) as member_stream:
        while size.height * size.width <= limits.MAX_SHEET_CELLS and (chunk := member_stream.read(2**22)):
            references = _CELL_REFERENCE.findall(overlap + chunk)
            size.height = max([size.height, *map(int, {row for _, row in references})])
            size.width = max([size.width, *map(_parse_column_letters, {column for column, _ in references})])
            size.text_cell_count += chunk.count(b't="s"')
            if member.filename.lower().endswith("sharedstrings.xml"):
                size.max_text_length = max(size.max_text_length, *map(len, chunk.split(b"</si>")))
            overlap = chunk[-100:]
    return size


def _parse_column_letters(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**power for power, letter in enumerate(reversed(letters.upper())))
