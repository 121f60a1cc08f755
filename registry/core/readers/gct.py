"""Readers for GCT 1.2 and 1.3 matrices, and for the CLS files that contain their class labels."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from registry.core.base.errors import InputError, Problem
from registry.core.readers.delimited import split_rows
from registry.core.readers.rows import Row, pack_cells
from registry.core.readers.streams import LineReader

MISSING_CODES = ("-666", "-666.0")
"""The code that the Connectivity Map tools write for a missing annotation or value."""


class GctShape(NamedTuple):
    feature_count: int
    specimen_count: int
    feature_annotation_count: int = 1
    specimen_annotation_count: int = 0


def is_gct(first_line: str) -> bool:
    return first_line in ("#1.2", "#1.3")


def is_cls(name: str) -> bool:
    return name.lower().endswith(".cls")


def read_shape(lines: LineReader) -> GctShape:
    first_rows = [row.packed.split() for row in islice(split_rows(lines.name, lines, "\t"), 2)]
    if len(first_rows[-1]) not in (2, 4) or not all(re.fullmatch("[0-9]{1,9}", count) for count in first_rows[-1]):
        raise _make_corrupt_file_error(lines, "Line 2 of a GCT file must contain the row and column counts.")
    return GctShape(*map(int, first_rows[-1]))


def iter_matrix_rows(lines: LineReader, shape: GctShape) -> Iterator[Row]:
    rows = islice(split_rows(lines.name, lines, "\t"), 2, None)
    yield _validate_header(lines, shape, next(rows, None))
    row_count = 0
    for row in islice(rows, shape.specimen_annotation_count, None):
        row_count += 1
        yield row
    if row_count != shape.feature_count:
        raise _make_corrupt_file_error(
            lines, f"The GCT file declares {shape.feature_count:,} rows, but contains {row_count:,}."
        )


def read_sample_rows(lines: LineReader, shape: GctShape) -> list[Row]:
    """Return a header row, then one row per specimen in the GCT file `lines`, with its id and annotations.

    `shape` holds the counts that the file declares.
    """
    rows = list(islice(split_rows(lines.name, lines, "\t"), 2, 3 + shape.specimen_annotation_count))
    header = _validate_header(lines, shape, rows[0] if rows else None)
    if any(row.width < header.trimmed_width for row in rows):
        message = f"An annotation line in the GCT file has fewer cells than the header's {header.trimmed_width:,}."
        raise _make_corrupt_file_error(lines, message)
    columns = [row.cells[1 + shape.feature_annotation_count : header.trimmed_width] for row in rows]
    body = (pack_cells("" if cell in MISSING_CODES else cell for cell in cells) for cells in zip(*columns, strict=True))
    return [
        Row(header.line, pack_cells(["id", *(row.cells[0] for row in rows[1:])])),
        *(Row(0, packed_row) for packed_row in body),
    ]


def read_class_rows(lines: LineReader, specimens: Sequence[str]) -> list[Row]:
    """Return `id, class` rows for the CLS file in `lines`.

    CLS has no ids, so `specimens` must hold them in the column order of the GCT file.
    """
    tokens = [line.replace("#", " ").split() for _, line in lines if line.strip()]
    if (
        len(tokens) != 3
        or tokens[0][:2] != [str(len(specimens)), str(len(tokens[1]))]
        or len(tokens[2]) != len(specimens)
    ):
        raise _make_corrupt_file_error(lines, f"Expected a CLS file with 3 lines and {len(specimens):,} class labels.")
    _, class_names, labels = tokens
    if not set(labels) <= set(class_names):
        # GSEA maps labels to names in order of appearance and GenePattern by index, so require both to agree.
        class_indices = [str(index) for index in range(len(class_names))]
        if list(dict.fromkeys(labels)) != class_indices:
            message = "The class labels are ambiguous: GSEA and GenePattern would map them to different class names."
            raise InputError(Problem("ambiguous-classes", message, "Use the class names on line 3.", lines.name))
        labels = [class_names[int(label)] for label in labels]
    return [Row(1, "id\nclass"), *(Row(0, pack_cells(cells)) for cells in zip(specimens, labels, strict=True))]


def _validate_header(lines: LineReader, shape: GctShape, row: Row | None) -> Row:
    if row is None or row.trimmed_width != 1 + shape.feature_annotation_count + shape.specimen_count:
        raise _make_corrupt_file_error(
            lines, f"The GCT file declares {shape.specimen_count:,} specimens, which does not match its header."
        )
    return row


def _make_corrupt_file_error(lines: LineReader, message: str) -> InputError:
    return InputError(
        Problem(
            "damaged-file", message, "Copy the file again, or correct the counts at the top of the file.", lines.name
        )
    )
