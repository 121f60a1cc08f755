"""Readers for GEO series matrix files (a sample table and a matrix) and GEO platform annotation files."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import chain, dropwhile, islice

from registry.core.base.errors import InputError, Problem
from registry.core.readers import limits
from registry.core.readers.delimited import split_rows
from registry.core.readers.rows import Row, pack_cells
from registry.core.readers.streams import LineReader

MATRIX_BEGIN, MATRIX_END = "!series_matrix_table_begin", "!series_matrix_table_end"
PLATFORM_BEGIN, PLATFORM_END = "!platform_table_begin", "!platform_table_end"
ID_COLUMN = "geo_accession"


def is_series_matrix(first_line: str) -> bool:
    return first_line.startswith(("!Series_", "!Sample_", MATRIX_BEGIN))


def is_platform(first_line: str) -> bool:
    return first_line.startswith(("^Annotation", "^PLATFORM", "^DATABASE"))


def iter_platform_rows(lines: LineReader) -> Iterator[Row]:
    return _iter_rows_between(lines, PLATFORM_BEGIN, PLATFORM_END)


def iter_matrix_rows(lines: LineReader) -> Iterator[Row]:
    rows = _iter_rows_between(lines, MATRIX_BEGIN, MATRIX_END)
    if len(first_rows := list(islice(rows, 2))) < 2:
        hint = "Use this file as `samples` only, and take `features` from the series' supplementary files."
        raise InputError(Problem("empty-table", "The series matrix contains no measurements.", hint, lines.name))
    return chain(first_rows, rows)


def _iter_rows_between(lines: LineReader, begin_marker: str, end_marker: str) -> Iterator[Row]:
    table_lines = dropwhile(lambda line: not line[1].startswith(begin_marker), lines)
    next(table_lines, None)
    for row in split_rows(lines.name, table_lines, "\t"):
        if row.text.startswith(end_marker):
            return
        yield row
    raise InputError(
        Problem(
            "damaged-file",
            "The file is truncated: the end-of-table marker is missing.",
            "Download the file again.",
            lines.name,
        )
    )


def iter_metadata_fields(lines: LineReader) -> Iterator[tuple[int, str, list[str]]]:
    """Yield (line number, field, cells) for each metadata line above the matrix in `lines`.

    GEO quotes each cell but does not escape embedded quotes, so the lines cannot be parsed as CSV.
    """
    for line_number, line in lines:
        if line.startswith(MATRIX_BEGIN):
            return
        field, *cells = line.split("\t")
        yield line_number, field, [cell.strip().removeprefix('"').removesuffix('"').strip() for cell in cells]


def read_sample_rows(lines: LineReader) -> list[Row]:
    """Return a header row, then one row per sample in `lines`.

    Characteristics are grouped by key rather than by line, because GEO shifts a sample's later characteristics up when
    one is missing.
    """
    sample_fields = [
        (line_number, field.removeprefix("!Sample_"), cells)
        for line_number, field, cells in iter_metadata_fields(lines)
        if field.startswith("!Sample_")
    ]
    line, sample_count = next(
        ((line_number, len(cells)) for line_number, field, cells in sample_fields if field == ID_COLUMN), (0, 0)
    )
    if not sample_count or any(len(cells) != sample_count for _, _, cells in sample_fields):
        message = "The !Sample_ lines of the series matrix must each have one cell per accession."
        raise InputError(Problem("damaged-file", message, "Download the file again.", lines.name))
    standard_columns: dict[str, dict[int, list[str]]] = defaultdict(lambda: defaultdict(list))
    characteristic_columns: dict[str, dict[int, list[str]]] = defaultdict(lambda: defaultdict(list))
    spellings: dict[str, str] = {}
    for _, field, cells in sample_fields:
        for sample_index, cell in enumerate(cells):
            if key_and_value := _parse_characteristic(field, cell):
                key, value = key_and_value
                characteristic_columns[spellings.setdefault(key.casefold(), key)][sample_index].append(value)
            elif cell:
                standard_columns[field][sample_index].append(cell)
    # GEO's `status` field is the record's release date. Keep its prefix so that it is not read as a patient status.
    reserved_names = {*spellings, "status"} - {ID_COLUMN}
    columns = {
        f"Sample_{field}" if field in reserved_names else field: cells for field, cells in standard_columns.items()
    } | characteristic_columns
    if len(columns) * sample_count > limits.MAX_SHEET_CELLS:
        raise limits.make_size_error(lines.name, limits.MAX_SHEET_CELLS, "cells in the sample table")
    names = sorted(columns, key=lambda name: (name != ID_COLUMN, name not in characteristic_columns))
    body = (
        pack_cells("; ".join(dict.fromkeys(columns[name].get(sample_index, ()))) for name in names)
        for sample_index in range(sample_count)
    )
    return [Row(line, pack_cells(names)), *(Row(0, packed_row) for packed_row in body)]


def _parse_characteristic(field: str, cell: str) -> tuple[str, str] | None:
    key, colon, value = cell.partition(": " if ": " in cell else ":")
    if not (field.startswith("characteristics") and colon and key.strip()):
        return None
    return key.strip() + (" (ch2)" if field.endswith("ch2") else ""), value.strip()
