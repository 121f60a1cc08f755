"""Merging of sample table rows that repeat an id because of content that the study does not use."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from registry.core.base.array_types import BoolArray, IntArray
from registry.core.readers.number_parsing import MISSING_VALUE_TOKENS
from registry.core.readers.tables import Table

REDCAP_HEADER = re.compile(r"(redcap_)?(event[ _.]name|repeat[ _.]inst(rument|ance))", re.IGNORECASE)


def merge_repeated_rows(table: Table, id_column: str, declared_columns: Sequence[str]) -> Table:
    """Return `table` with one row for each id in `id_column` whose rows do not conflict in `declared_columns`.

    The rows of a REDCap record may each supply some of these columns. In any other table, such as the GDC's with a row
    per treatment, an extra row must be empty in all of them or equal in all of them. Rows that cannot be merged stay,
    and are rejected as duplicate ids. So do exact duplicates, which suggest a mistake in assembling the file.
    """
    groups = table.encode_column(id_column)
    if groups.max() + 1 == len(table):
        return table
    names = sorted(table.resolve_column_names(declared_columns) - table.resolve_column_names([id_column]))
    first_rows = np.unique(groups, return_index=True)[1]
    is_redcap = any(map(REDCAP_HEADER.fullmatch, table.columns))
    has_value = {name: ~flag_missing_cells(table.get_column(name)) for name in names}
    is_empty = ~np.any([np.zeros(len(table), dtype=bool), *has_value.values()], axis=0)
    has_conflict = pc.equal(table.get_column(id_column), "").to_numpy(zero_copy_only=False)
    has_conflict |= table.flag_duplicate_rows() & ~is_empty
    source_rows = {}
    for name, is_present in has_value.items():
        source_rows[name] = _find_source_rows(groups, first_rows, is_present)
        codes, row_sources = table.encode_column(name), source_rows[name][groups]
        conflicts = (codes != codes[row_sources]) & is_present
        if is_redcap and conflicts.any():
            message = "The events or repeat instances of a REDCap record have different values in a declared column."
            hint = "Keep one event or instance with `filter`, as in `filter: {redcap_event_name: [baseline_arm_1]}`."
            raise table.make_error("repeated-id", message, hint, name, np.flatnonzero(conflicts))
        has_conflict |= conflicts | (~is_present & is_present[row_sources] & ~is_empty & (not is_redcap))
    is_kept = np.isin(groups, groups[has_conflict])
    is_kept[_find_source_rows(groups, first_rows, ~is_empty)] = True
    kept_rows = np.flatnonzero(is_kept)
    merged_table = table.select_rows(kept_rows)
    for name, rows in source_rows.items() if is_redcap else ():
        cells = table.get_column(name, with_labels=False)
        merged_table = merged_table.assign_column(name, cells.take(rows[groups[kept_rows]]))
    return merged_table


def flag_missing_cells(cells: pa.Array) -> BoolArray:
    return pc.is_in(cells, pa.array(MISSING_VALUE_TOKENS)).to_numpy(zero_copy_only=False)


def _find_source_rows(groups: IntArray, first_rows: IntArray, is_present: BoolArray) -> IntArray:
    """Return, for each of the `groups`, its first row that `is_present`, or else its entry in `first_rows`."""
    present_rows, source_rows = np.flatnonzero(is_present), first_rows.copy()
    present_groups, offsets = np.unique(groups[present_rows], return_index=True)
    source_rows[present_groups] = present_rows[offsets]
    return source_rows
