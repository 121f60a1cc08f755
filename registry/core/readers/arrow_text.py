"""Conversions between Arrow arrays and the packed text of rows and columns."""

from collections.abc import Mapping, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from registry.core.readers.rows import trim_cells


def cast_to_text(column: pa.Array) -> pa.Array:
    """Return `column` as single-line strings. A float has the fewest digits that identify it."""
    text = column.cast(pa.string())
    if pa.types.is_floating(column.type) or pa.types.is_integer(column.type):
        return text
    return pc.replace_substring_regex(text, r"\r?\n|\r", " ")


def pack_columns(columns: Sequence[pa.Array]) -> list[str]:
    """Return the packed text of each row of `columns`, with an empty cell for a null."""
    rows = pc.binary_join_element_wise(*map(cast_to_text, columns), "\n", null_handling="replace")
    return list(map(trim_cells, rows.to_pylist()))


def join_cells(cells: pa.Array) -> str:
    """Return the strings in `cells`, of which none is null, joined by newlines."""
    return pc.binary_join(pa.LargeListArray.from_arrays([0, len(cells)], cells), pa.scalar("\n", cells.type))[0].as_py()


def replace_cells(cells: pa.Array, replacements: Mapping[str, str]) -> pa.Array:
    if not replacements:
        return cells
    indices = pc.index_in(cells, pa.array(replacements, cells.type))
    return pc.coalesce(pa.array(replacements.values(), cells.type).take(indices), cells)
