"""A table whose columns are accessed by name, as text or as numbers."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import copy
from functools import cached_property
from itertools import islice
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from registry.core.base.array_types import BoolArray, FloatArray, IntArray, StringArray
from registry.core.base.errors import InputError, Problem, suggest_closest_match
from registry.core.base.files import File
from registry.core.readers.arrow_text import join_cells, replace_cells
from registry.core.readers.excel_formulas import UNCALCULATED_CELL, make_uncalculated_error
from registry.core.readers.footers import reject_note_row, reject_total_row
from registry.core.readers.header_detection import MAX_EXAMPLES, Grid, find_grid, open_source
from registry.core.readers.name_matching import ExpectedNames, match_names
from registry.core.readers.number_parsing import (
    NOT_A_MEASUREMENT_HINT,
    NOT_A_NUMBER_HINT,
    DecimalSeparators,
    describe_ambiguous_separator,
    find_unparsable_cells,
    parse_numbers,
)
from registry.core.readers.substitutions import CellSubstitutions
from registry.core.readers.table_body import TableBody

ROW_NAMES_HEADER = "row.names"
"""The name assigned to an unnamed first column."""
_MISSING_LABEL = re.compile(
    r"\W*(missing|unknown|refused|do(n.?t| not) know|no (answer|data)|n/?a\b"
    r"|not (known|available|applicable|done|measured|recorded|reported|asked|assessed|evaluated))",
    re.IGNORECASE,
)
_ROW_NUMBER = re.compile("0|[1-9][0-9]*")


def read_table(
    file: File, expected_columns: Sequence[str] = (), sheet: str | None = None, encoding: str | None = None
) -> "Table":
    """Read `file` as a table. `expected_columns` guide header detection, and need not all be present.

    `sheet` and `encoding` are passed to `open_source`.
    """
    expected = ExpectedNames(expected_columns)
    with open_source(file, expected, "table", sheet, encoding) as source:
        return Table(find_grid(source, expected))


def quote_cell(cell: str) -> str:
    """Return `cell` quoted for an error message, truncated to 60 characters."""
    return repr(cell if len(cell) <= 60 else f"{cell[:57]}...")


class Table:
    def __init__(self, grid: Grid) -> None:
        self.name = grid.source.name
        first_name, *other_names = grid.header.cells
        self._header = (first_name or ROW_NAMES_HEADER, *other_names)
        self.columns = tuple(name for name in self._header if name)
        self._unique_column_indices = match_names(self.columns, self._header).indices
        self._grid = grid
        body = TableBody(grid)
        self._last_row = body.last_row
        self._load_column: Callable[[int], pa.Array] = body.extract_column
        self._loaded_columns: dict[int, pa.Array] = {}
        self._encoded_columns: dict[str, pa.DictionaryArray] = {}
        self.lines: IntArray = body.lines
        """The line number of each row, or 0 if the file stores samples in columns."""

    def __len__(self) -> int:
        return len(self.lines)

    @property
    def row_names(self) -> str | None:
        """Return the name of the format's implicit id column (GEO accessions, GCT ids or R row names), or None."""
        first_column = self.columns[0]
        if first_column == ROW_NAMES_HEADER:
            # R numbers unnamed rows and retains the numbers after filtering, so row numbers need not be consecutive.
            return None if all(map(_ROW_NUMBER.fullmatch, self.get_cells(first_column))) else first_column
        return first_column if self._grid.source.label_column_count else None

    def has_column(self, name: str) -> bool:
        return name in self._unique_column_indices or not match_names([name], self._header).absent_names

    def resolve_column_names(self, names: Iterable[str]) -> set[str]:
        """Return the header's spelling of each of `names` that matches exactly one column."""
        return {self._header[index] for index in match_names(names, self._header).indices.values()}

    def select_rows(self, rows: IntArray) -> Self:
        """Return a table of the `rows` at these indices. Errors still give their lines in the file."""
        table = copy(self)
        table._load_column = lambda index: self._get_stored_column(index).take(rows)
        table._loaded_columns, table._encoded_columns, table.lines = {}, {}, self.lines[rows]
        return table

    def assign_column(self, name: str, cells: pa.Array) -> Self:
        """Return a table in which column `name`, which is appended if it is absent, has the unlabelled `cells`."""
        table = copy(self)
        if not self.has_column(name):
            table._header, table.columns = (*self._header, name), (*self.columns, name)
        table._loaded_columns = self._loaded_columns | {table._find_column_index(name): cells}
        table._encoded_columns = {}
        return table

    def clear_uncalculated_cells(self) -> Self:
        """Return a table in which a spreadsheet formula without a stored result is an empty cell, and not an error."""
        table = copy(self)
        table._load_column = lambda index: replace_cells(self._get_stored_column(index), {UNCALCULATED_CELL: ""})
        table._loaded_columns, table._encoded_columns = {}, {}
        return table

    def get_column(self, name: str, *, with_labels: bool = True) -> pa.Array:
        """Return the cells of column `name`. If `with_labels`, each code that has a value label is replaced by it."""
        cells = self._get_stored_column(self._find_column_index(name))
        if (row := pc.index(cells, UNCALCULATED_CELL).as_py()) >= 0:
            raise make_uncalculated_error(self.name, int(self.lines[row]))
        return replace_cells(cells, self.get_value_labels(name)) if with_labels else cells

    def get_value_labels(self, name: str) -> Mapping[str, str]:
        """Return the label of each code in column `name`, if the file is from Stata, SPSS or R's haven."""
        return self._grid.source.value_labels.get(self._header[self._find_column_index(name)], {})

    def get_cells(self, name: str) -> list[str]:
        return self.get_column(name).to_numpy(zero_copy_only=False).tolist()

    def encode_column(self, name: str) -> IntArray:
        """Return integer codes for the cells of column `name`, numbered in order of first appearance."""
        if name not in self._encoded_columns:
            self._encoded_columns[name] = self.get_column(name).dictionary_encode()
        return self._encoded_columns[name].indices.to_numpy().astype(np.int64)

    def factorize_column(self, name: str) -> tuple[IntArray, list[str]]:
        """Return column `name` as (integer codes, distinct values in order of appearance)."""
        return self.encode_column(name), self._encoded_columns[name].dictionary.to_pylist()

    def flag_duplicate_rows(self) -> BoolArray:
        """Return whether each row equals an earlier row in every column."""
        codes = np.zeros(len(self), dtype=np.int64)
        for index in range(len(self._header)):
            column_codes = self._get_stored_column(index).dictionary_encode().indices.to_numpy()
            _, first_rows, codes = np.unique(codes * len(self) + column_codes, return_index=True, return_inverse=True)
            if len(first_rows) == len(self):
                break
        return first_rows[codes] != np.arange(len(self))

    def add_value_labels(self, name: str, values: Iterable[str]) -> list[str]:
        """Return `values`, and the label of each that is a code in column `name`, so that a spec can give either."""
        labels = self.get_value_labels(name)
        return [spelling for value in values for spelling in dict.fromkeys((value, labels.get(value, value)))]

    def read_text(self, name: str) -> StringArray:
        """Return column `name` as strings, with None for empty cells."""
        return np.array([cell or None for cell in self.get_cells(name)], dtype=object)

    def read_numbers(self, name: str, substitutions: CellSubstitutions | None = None) -> FloatArray:
        """Return column `name` as floats, with NaN for missing values. A column of measurements has `substitutions`.

        A labelled value is read as its code, unless the label describes a missing value.
        """
        missing_codes = {code: "" for code, label in self.get_value_labels(name).items() if _MISSING_LABEL.match(label)}
        packed_cells = join_cells(replace_cells(self.get_column(name, with_labels=False), missing_codes))
        packed_cells = substitutions.encode_words(packed_cells) if substitutions else packed_cells
        parsed_numbers = parse_numbers(packed_cells)
        if parsed_numbers is None:
            hint = NOT_A_MEASUREMENT_HINT if substitutions else NOT_A_NUMBER_HINT
            invalid_rows = find_unparsable_cells(packed_cells.split("\n"))
            raise self.make_error("not-a-number", "A cell is not a number.", hint, name, invalid_rows)
        separators = DecimalSeparators().record_cells(packed_cells)
        if separators.observed and (
            separator := separators.find_ambiguous_separator(self._grid.source.separator, self._decimal_separator)
        ):
            rows = (index for index, cell in enumerate(self.get_cells(name)) if separator in cell and cell != ".")
            raise self.make_error("ambiguous-number", *describe_ambiguous_separator(separator), name, islice(rows, 1))
        return substitutions.replace_codes(parsed_numbers) if substitutions else parsed_numbers

    def reject_footer(self) -> None:
        reject_total_row(self.name, self._last_row)
        reject_note_row(self.name, self._grid.preview_rows[0], self._last_row)

    def make_error(self, code: str, message: str, hint: str, column: str, rows: Iterable[int]) -> InputError:
        """Return an InputError with one problem, whose detail quotes `column` for up to `MAX_EXAMPLES` of `rows`.

        `code`, `message` and `hint` are the problem's other fields.
        """
        cells = self.get_cells(column)
        first_row, *other_rows = list(islice(rows, MAX_EXAMPLES + 1)) or [0]
        examples = [
            f"{quote_cell(cells[index])}{self.describe_row_location(index)}" for index in other_rows[: MAX_EXAMPLES - 1]
        ]
        suffix = " and more" if len(other_rows) == MAX_EXAMPLES else ""
        detail = f"Found {quote_cell(cells[first_row])}" + (
            f"; also {', '.join(examples)}{suffix}." if examples else "."
        )
        line = int(self.lines[first_row]) or None
        return InputError(Problem(code, message, hint, self.name, line, f"column '{column}'", detail))

    def describe_row_location(self, row: int) -> str:
        return f" on line {self.lines[row]}" if self.lines[row] else f" for sample {row + 1}"

    @cached_property
    def _decimal_separator(self) -> str:
        return (
            DecimalSeparators()
            .record_cells("\n".join(row.packed for row in self._grid.preview_rows))
            .confirmed_separator
        )

    def _get_stored_column(self, index: int) -> pa.Array:
        if index not in self._loaded_columns:
            self._loaded_columns[index] = self._load_column(index)
        return self._loaded_columns[index]

    def _find_column_index(self, name: str) -> int:
        if name in self._unique_column_indices:
            return self._unique_column_indices[name]
        matches = match_names([name], self._header)
        if matches.indices:
            return matches.indices[name]
        line = self._grid.header.line
        if matches.ambiguous_names:
            message = f"The table has more than one column '{name}'."
            raise InputError(Problem("repeated-column", message, "Rename or remove all but one.", self.name, line))
        column_list = ", ".join(map(quote_cell, self.columns[:15])) + (" and more" if len(self.columns) > 15 else "")
        detail = suggest_closest_match(name, self.columns[:5000]) or f"Available columns: {column_list}."
        hint = "Correct the name, or add the column."
        raise InputError(
            Problem("missing-column", f"The table has no column '{name}'.", hint, self.name, line, detail=detail)
        )
