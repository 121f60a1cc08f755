"""Typed tables and matrices from binary files, and their conversion to the rows that all formats share."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from registry.core.readers import limits
from registry.core.readers.arrow_text import cast_to_text, join_cells, pack_columns, replace_cells
from registry.core.readers.name_matching import ExpectedNames
from registry.core.readers.number_parsing import is_number
from registry.core.readers.rows import Row, pack_cells, skip_empty_rows

BATCH_VALUES = 1_000_000


class FrameRequest(NamedTuple):
    file_name: str
    expected: ExpectedNames
    is_matrix: bool
    """Whether to read measurements rather than a sample table."""
    object_name: str | None
    """The R object or AnnData layer to read, or None to detect it."""
    encoding: str | None
    """The encoding of text for which the file records none."""


class Column(NamedTuple):
    name: str
    values: pa.Array
    value_labels: Mapping[Any, str] = {}


@dataclass(frozen=True)
class Frame:
    header: Sequence[str]
    iter_packed_rows: Callable[[], Iterator[str]]
    label_column_count: int | None = None
    value_labels: Mapping[str, Mapping[str, str]] = field(default_factory=dict)

    def iter_rows(self) -> Iterator[Row]:
        """Yield the header and the non-empty rows, with the line numbers that they would have in a CSV file."""
        yield Row(1, pack_cells(self.header))
        yield from skip_empty_rows(Row(line, text) for line, text in enumerate(self.iter_packed_rows(), 2))


def check_shape(file_name: str, row_count: int, column_count: int) -> None:
    """Raise InputError, naming `file_name`, if a table of this shape exceeds the size limits."""
    for count, limit, unit in (
        (row_count, limits.MAX_ROWS, "rows"),
        (column_count, limits.MAX_COLUMNS, "columns"),
        (row_count * column_count, limits.MAX_VALUES, "values"),
    ):
        if count > limit:
            raise limits.make_size_error(file_name, limit, unit)


def convert_numbers(numbers: Any) -> pa.Array:
    """Return the possibly masked array `numbers`, with nulls for NaN. Whole floats become integers, as ids may be."""
    values = pa.array(np.ma.getdata(numbers), mask=np.ma.getmaskarray(numbers) | np.isnan(np.ma.getdata(numbers)))
    if values.type == pa.bool_():
        return pc.utf8_upper(values.cast(pa.string()))
    try:
        return values.cast(pa.int64())
    except pa.ArrowInvalid:
        return values


def decode_categories(file_name: str, codes: pa.Array, categories: pa.Array) -> pa.Array:
    """Return the `categories` at the zero-based `codes`. Raise InputError if the text would exceed the size limit."""
    labels = cast_to_text(categories)
    if (pc.sum(pc.binary_length(labels).take(codes)).as_py() or 0) > limits.RATIO_EXEMPT_BYTES:
        raise limits.make_size_error(file_name, limits.RATIO_EXEMPT_BYTES, "bytes of category labels in a column")
    return labels.take(codes)


def build_table_frame(columns: Sequence[Column], request: FrameRequest, label_column_count: int | None = None) -> Frame:
    """Return a frame of `columns`, whose labelled cells keep their codes.

    The labels replace the codes if they are all numbers, or if they are the row names of a matrix.
    """
    if len({len(column.values) for column in columns}) != 1:
        raise ValueError("The columns must have equal lengths.")
    arrays, value_labels = [], {}
    for index, (name, values, labels) in enumerate(columns):
        text_labels = {_format_code(code): pack_cells([label]) for code, label in labels.items() if label.strip()}
        if text_labels and (all(map(is_number, text_labels.values())) or (request.is_matrix and index == 0)):
            arrays.append(replace_cells(cast_to_text(values), text_labels))
        else:
            arrays.append(values)
            value_labels[pack_cells([name])] = text_labels
    header = [column.name for column in columns]
    return Frame(header, partial(_iter_table_rows, arrays), label_column_count, value_labels)


def build_matrix_frame(row_names: pa.Array, column_names: pa.Array, get_row: Callable[[int], Any]) -> Frame:
    """Return a frame of a numeric matrix. `get_row` returns the row at an index as a NumPy array."""

    def iter_packed_rows() -> Iterator[str]:
        for index, name in enumerate(pack_columns([row_names])):
            yield f"{name}\n{join_cells(cast_to_text(convert_numbers(get_row(index))).fill_null(''))}"

    return Frame(["", *pack_columns([column_names])], iter_packed_rows, label_column_count=1)


def _format_code(code: Any) -> str:
    return repr(float(code)).removesuffix(".0") if isinstance(code, float | np.floating) else str(code).strip()


def _iter_table_rows(arrays: Sequence[pa.Array]) -> Iterator[str]:
    batch_size = max(100, min(10_000, BATCH_VALUES // len(arrays)))
    for start in range(0, len(arrays[0]), batch_size):
        yield from pack_columns([array[start : start + batch_size] for array in arrays])
