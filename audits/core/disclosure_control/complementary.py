"""Complementary suppression in a table whose row and column totals are released."""

from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from typing import TypeVar

import numpy as np

from registry.core.base.array_types import IntArray

K = TypeVar("K", bound=Hashable)


def select_suppressed_columns(
    row_totals: Sequence[int],
    columns: Mapping[K, Sequence[int]],
    min_cell_size: int,
    suppressed_keys: Iterable[K] = (),
    preferred_keys: Collection[K] = (),
) -> set[K]:
    """Return the keys of `columns` to suppress, so that subtraction gives no set of fewer than `min_cell_size`
    patients.

    These are the `suppressed_keys` ones, those with a small cell, and as many more as needed, smallest first and
    `preferred_keys` last. Patients in `row_totals` who are in no column count as one more suppressed column.
    """
    selected_keys = (set(suppressed_keys) & columns.keys()) | {
        key for key in columns if _has_small_cell(columns[key], min_cell_size)
    }
    unassigned_counts = np.array(row_totals) - sum(np.array(cells) for cells in columns.values())
    candidates = [key for key in columns if key not in selected_keys and any(columns[key])]
    for key in sorted(
        candidates, key=lambda key: (key in preferred_keys, -np.count_nonzero(columns[key]), sum(columns[key]))
    ):
        if _is_block_protected(
            np.array([unassigned_counts, *(columns[selected_key] for selected_key in selected_keys)]), min_cell_size
        ):
            break
        selected_keys.add(key)
    return selected_keys


def _has_small_cell(cells: Iterable[int], min_cell_size: int) -> bool:
    return any(0 < abs(cell) < min_cell_size for cell in cells)


def _is_block_protected(block: IntArray, min_cell_size: int) -> bool:
    """Return whether the margins of the suppressed columns `block` disclose no set of fewer than `min_cell_size`
    patients.

    The empty cells are assumed to be known. A set that the margins disclose is a union of whole columns, or contains
    one row's cell of every column with no empty cell.
    """
    non_empty_columns = block[:, block.any(axis=0)]
    complete_rows = non_empty_columns[non_empty_columns.all(axis=1)]
    return not _has_small_cell(block.ravel().tolist(), min_cell_size) or bool(
        (np.abs(complete_rows.sum(axis=0)) >= min_cell_size).all()
    )
