"""In-memory storage of a table's cells, without a Python object per cell.

Arrow parses delimited text for as long as it is standard CSV with one full row per line. The row reader, which handles
every irregularity and reports every error, reads the rest, and always the last row.
"""

from collections.abc import Iterator
from itertools import chain, dropwhile, islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from registry.core.base.array_types import IntArray
from registry.core.readers import limits
from registry.core.readers.arrow_text import join_cells
from registry.core.readers.delimited import split_rows
from registry.core.readers.footers import is_footnote, skip_footnotes
from registry.core.readers.header_detection import Grid
from registry.core.readers.rows import Row, pack_cells, trim_cells
from registry.core.readers.streams import LineReader, TextBlock

CHUNK_ROWS = 500
"""Small enough that each chunk's rows are freed before they trigger a garbage collection."""
MAX_BLOCK_COLUMNS = 300
"""Above this width, Arrow's overhead for each column of a block exceeds the time that it saves."""


class TableBody:
    def __init__(self, grid: Grid) -> None:
        self._grid = grid
        self._first_line = next(islice(grid.source.rows(), grid.body_offset, None)).line
        self._blocks: list[pa.Table] = []
        lines = grid.source.delimited_lines
        if lines and grid.source.separator != " " and grid.header.width <= MAX_BLOCK_COLUMNS:
            remaining_rows = grid.align_rows(self._read_regular_blocks(lines))
        else:
            remaining_rows = grid.iter_body_rows()
        line_chunks = [self._first_line + np.arange(sum(map(len, self._blocks)))]
        row_chunks = []
        body = skip_footnotes(remaining_rows)
        while rows := list(islice(body, CHUNK_ROWS)):
            line_chunks.append(np.array([row.line for row in rows], dtype=np.int64))
            self.last_row = rows[-1]
            row_chunks.append(pc.split_pattern(pa.array([row.packed for row in rows], pa.large_string()), "\n"))
        self._remaining_rows = pa.concat_arrays(row_chunks)
        self.lines: IntArray = np.concatenate(line_chunks)
        if len(self.lines) > limits.MAX_ROWS:
            raise limits.make_size_error(grid.source.name, limits.MAX_ROWS, "rows")

    def extract_column(self, index: int) -> pa.Array:
        """Return the trimmed cells of the column at `index`."""
        block_chunks = [chunk for block in self._blocks for chunk in block.column(index).chunks]
        cells = pa.concat_arrays([*block_chunks, pc.list_element(self._remaining_rows, index)])
        return _trim_column(cells) if block_chunks else cells

    def _read_regular_blocks(self, lines: LineReader) -> Iterator[Row]:
        """Store the body's leading regular blocks from `lines`, except for their last row. Return the other rows."""
        separator = self._grid.source.separator
        blocks = _skip_lines(lines.iter_blocks(), self._first_line)
        unread_blocks: list[TextBlock] = []
        for block in blocks:
            if (cells := _parse_regular_block(block.text, separator, self._grid.header.width)) is None:
                unread_blocks.append(block)
                break
            self._blocks.append(cells)
            last_line = block.text[block.text.rfind("\n", 0, -1) + 1 :]
            unread_blocks = [TextBlock(block.first_line + len(cells) - 1, last_line)]
        if self._blocks:
            self._blocks[-1] = self._blocks[-1][:-1]
        remaining_lines = chain.from_iterable(map(TextBlock.iter_lines, chain(unread_blocks, blocks)))
        return split_rows(lines.name, remaining_lines, separator)


def _skip_lines(blocks: Iterator[TextBlock], first_line: int) -> Iterator[TextBlock]:
    """Return `blocks` from the line numbered `first_line` onwards."""
    blocks = dropwhile(lambda block: block.first_line + block.text.count("\n") <= first_line, blocks)
    first_block = next(blocks)
    return chain([TextBlock(first_line, first_block.text.split("\n", first_line - first_block.first_line)[-1])], blocks)


def _parse_regular_block(text: str, separator: str, width: int) -> pa.Table | None:
    """Return the untrimmed cells of `text`, or None unless each line is a standard CSV row of `width` cells.

    A block is also irregular if a row may be empty, or if the last row may be a footnote.
    """
    cell = f'(?:"(?:[^"\\\\\\n]|"")*"|[^"{separator}\\n]*)'
    if '"' in text and not pc.match_substring_regex(text, f"^(?:{cell}[{separator}\\n])*$").as_py():
        return None
    data, names = text.encode(), list(map(str, range(width)))
    try:
        cells = csv.read_csv(
            pa.BufferReader(data),
            csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
            csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
            csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string()), check_utf8=False),
        )
    except pa.ArrowInvalid:
        return None
    if not len(cells) or pc.index(_trim_column(cells.column(0).combine_chunks()), "").as_py() >= 0:
        return None
    return None if is_footnote(Row(0, pack_cells(column[-1].as_py() for column in cells.columns))) else cells


def _trim_column(cells: pa.Array) -> pa.Array:
    packed_cells = join_cells(cells)
    trimmed_cells = trim_cells(packed_cells)
    return cells if trimmed_cells == packed_cells else pa.array(trimmed_cells.split("\n"), cells.type)
