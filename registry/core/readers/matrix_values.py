"""Block-wise parsing of a matrix's values into a preallocated array."""

from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import compress, islice
from typing import NamedTuple

import numpy as np

from registry.core.base.allocator import configure_allocator
from registry.core.base.array_types import FloatArray, IntArray
from registry.core.base.errors import InputError, Problem
from registry.core.readers import limits
from registry.core.readers.excel_formulas import UNCALCULATED_CELL, make_uncalculated_error
from registry.core.readers.header_detection import MAX_EXAMPLES
from registry.core.readers.matrix_layout import MatrixLayout
from registry.core.readers.number_parsing import (
    NOT_A_MEASUREMENT_HINT,
    DecimalSeparators,
    describe_ambiguous_separator,
    find_unparsable_cells,
    parse_numbers,
)
from registry.core.readers.rows import Row
from registry.core.readers.substitutions import CellSubstitutions
from registry.core.readers.tables import quote_cell

BLOCK_CHARACTERS = 2**20
PARSER_THREAD_COUNT = 2
MAX_PENDING_BLOCKS = 2 * PARSER_THREAD_COUNT


class _ParsedBlock(NamedTuple):
    rows: Sequence[Row]
    separators: DecimalSeparators
    problems: list[Problem]


def read_values(
    layout: MatrixLayout,
    specimen_indices: IntArray,
    feature_indices: IntArray,
    substitutions: CellSubstitutions,
    *,
    specimens_in_rows: bool,
) -> FloatArray:
    """Return the values of `layout` as an array of specimens by features. Other cells are not validated.

    `specimen_indices` has each specimen's index in the file, or -1 if it is absent, in which case its row is NaN.
    `feature_indices` has each feature's, in ascending order. `specimens_in_rows` gives the file's orientation.
    """
    if len(specimen_indices) * len(feature_indices) > limits.MAX_VALUES:
        raise limits.make_size_error(layout.grid.source.name, limits.MAX_VALUES, "values")
    feature_values = np.empty((len(specimen_indices), len(feature_indices)))
    feature_values[specimen_indices < 0] = np.nan
    target_indices = np.flatnonzero(specimen_indices >= 0)
    target_indices = target_indices[np.argsort(specimen_indices[target_indices])]
    source_indices = specimen_indices[target_indices]
    row_indices, column_indices = (
        (source_indices, feature_indices) if specimens_in_rows else (feature_indices, source_indices)
    )
    parser = _BlockParser(layout, column_indices, substitutions)

    def store_block(start: int, rows: Sequence[Row]) -> _ParsedBlock:
        numbers, separators = parser.parse_rows(rows)
        if numbers is None:
            return _ParsedBlock(rows, separators, list(islice(parser.iter_non_numeric_problems(rows), MAX_EXAMPLES)))
        if specimens_in_rows:
            feature_values[target_indices[start : start + len(rows)]] = numbers
        else:
            feature_values[target_indices, start : start + len(rows)] = numbers.T
        return _ParsedBlock(rows, separators, [])

    configure_allocator()
    problems: list[Problem] = []
    separators, first_rows_by_separator = DecimalSeparators(), dict[str, Sequence[Row]]()
    with ThreadPoolExecutor(PARSER_THREAD_COUNT) as executor:
        # Arrow and NumPy release the GIL, so worker threads parse blocks while this thread reads the next one.
        futures = (executor.submit(store_block, *block) for block in _iter_blocks(layout, row_indices))
        for rows, block_separators, block_problems in _iter_results(futures):
            separators.decimal |= block_separators.decimal
            separators.observed |= block_separators.observed
            first_rows_by_separator = dict.fromkeys(block_separators.observed, rows) | first_rows_by_separator
            if len(problems := problems + block_problems) >= MAX_EXAMPLES:
                break
    if problems:
        raise InputError(*problems[:MAX_EXAMPLES])
    if separator := separators.find_ambiguous_separator(layout.grid.source.separator):
        raise InputError(parser.make_separator_problem(first_rows_by_separator[separator], separator))
    return feature_values


def _iter_results(futures: Iterator[Future[_ParsedBlock]]) -> Iterator[_ParsedBlock]:
    """Yield the results of the lazily submitted `futures` in order, with at most `MAX_PENDING_BLOCKS` pending."""
    pending_futures = deque(islice(futures, MAX_PENDING_BLOCKS - 1))
    while pending_futures:
        pending_futures.extend(islice(futures, 1))
        yield pending_futures.popleft().result()


def _iter_blocks(layout: MatrixLayout, row_indices: IntArray) -> Iterator[tuple[int, list[Row]]]:
    """Yield the rows of `layout` at the ascending `row_indices` in blocks, each with its offset in `row_indices`."""
    is_selected = np.bincount(row_indices).tolist()
    start = character_count = 0
    block: list[Row] = []
    for row in map(layout.trim_margins, compress(layout.grid.iter_body_rows(is_validated=True), is_selected)):
        if character_count > BLOCK_CHARACTERS:
            yield start, block
            start, character_count, block = start + len(block), 0, []
        block.append(row)
        character_count += len(row.text) + 1
    if block:
        yield start, block


class _BlockParser:
    """Parser of the numeric columns of `layout` at `column_indices`, in rows whose margins are trimmed."""

    def __init__(self, layout: MatrixLayout, column_indices: IntArray, substitutions: CellSubstitutions) -> None:
        self._layout, self._column_indices, self._substitutions = layout, column_indices, substitutions
        self._width = layout.value_indices[-1] - layout.value_indices[0] + 1
        self._offsets = np.asarray(layout.value_indices)[column_indices] - layout.value_indices[0]

    def parse_rows(self, rows: Sequence[Row]) -> tuple[FloatArray | None, DecimalSeparators]:
        """Return the numbers in `rows`, or None if a cell is not a number, and the separators that they contain."""
        packed_cells = self._substitutions.encode_words("\n".join([row.packed for row in rows]))
        # Parsing the unused cells too is faster than removing them, unless they may contain text or commas.
        numbers, separators = parse_numbers(packed_cells), DecimalSeparators().record_cells(packed_cells)
        if len(self._offsets) < self._width:
            if numbers is not None and "," not in separators.observed:
                numbers = numbers.reshape(len(rows), self._width).take(self._offsets, axis=1)
            else:
                packed_cells = self._select_cells(packed_cells)
                numbers, separators = parse_numbers(packed_cells), DecimalSeparators().record_cells(packed_cells)
        if numbers is None:
            return None, separators
        return self._substitutions.replace_codes(numbers).reshape(len(rows), len(self._offsets)), separators

    def iter_non_numeric_problems(self, rows: Sequence[Row]) -> Iterator[Problem]:
        for row in rows:
            packed_cells = self._select_cells(self._substitutions.encode_words(row.packed))
            if parse_numbers(packed_cells) is None:
                index = next(find_unparsable_cells(cells := packed_cells.split("\n")), 0)
                if cells[index] == UNCALCULATED_CELL:
                    yield from make_uncalculated_error(self._layout.grid.source.name, row.line).problems
                else:
                    message = "A cell is not a number."
                    yield self._make_cell_problem(row, index, "not-a-number", message, NOT_A_MEASUREMENT_HINT)

    def make_separator_problem(self, rows: Sequence[Row], separator: str) -> Problem:
        """Return the problem for the first cell of `rows` that contains the ambiguous `separator`."""
        cells = (
            (row, index, cell) for row in rows for index, cell in enumerate(self._select_cells(row.packed).split("\n"))
        )
        row, index = next(
            ((row, index) for row, index, cell in cells if separator in cell and cell != "."), (rows[0], 0)
        )
        return self._make_cell_problem(row, index, "ambiguous-number", *describe_ambiguous_separator(separator))

    def _select_cells(self, packed_cells: str) -> str:
        cells = np.array(packed_cells.split("\n"), dtype=object).reshape(-1, self._width)
        return "\n".join(cells.take(self._offsets, axis=1).ravel().tolist())

    def _make_cell_problem(self, row: Row, index: int, code: str, message: str, hint: str) -> Problem:
        cell, column_name = row.cells[self._offsets[index]], self._layout.column_names[self._column_indices[index]]
        detail = f"Found {quote_cell(cell)} under {quote_cell(column_name)}."
        return Problem(code, message, hint, self._layout.grid.source.name, row.line, detail=detail)
