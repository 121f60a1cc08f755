"""Conversion of an exported sample table to one row per specimen, using `missing_values` and `filter`."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from registry.core.base.array_types import BoolArray
from registry.core.base.errors import InputError, Problem, ProblemCollector
from registry.core.base.label_normalization import normalize_label
from registry.core.cohorts.loader.barcodes import add_barcode_columns
from registry.core.cohorts.loader.repeated_rows import flag_missing_cells, merge_repeated_rows
from registry.core.cohorts.loader.sample_table import SampleTable, find_id_column, list_declared_columns
from registry.core.cohorts.loader.selection_bias import find_selected_endpoint
from registry.core.readers.number_parsing import MISSING_VALUE_TOKENS, is_number
from registry.core.readers.tables import Table, quote_cell
from registry.core.specs.cohort import CohortSpec

MAX_LISTED_LABELS = 10


def select_specimen_rows(spec: CohortSpec, table: Table, *, is_accepted: bool) -> tuple[Table, list[str]]:
    """Return the rows of `table` that are the specimens of `spec`, with its missing codes emptied, and notes.

    Unless the cohort `is_accepted`, raise InputError if its filter selects on an outcome.
    """
    id_column, declared_columns, notes = find_id_column(spec, table), list_declared_columns(spec), []
    if not table.resolve_column_names([id_column]):
        return table, []
    table = add_barcode_columns(table, id_column, [*declared_columns, *(spec.filter or ())])
    for name, codes in (spec.missing_values or {}).items():
        # A name that is not a column may be a feature.
        if table.has_column(name) or not spec.features:
            cells = table.get_column(name, with_labels=False)
            empty_cell = pa.scalar("", cells.type)
            table = table.assign_column(name, pc.if_else(_match_cells(table, name, codes), empty_cell, cells))
    if spec.filter:
        is_kept = np.all(
            [_match_filter(table, name, labels, id_column) for name, labels in spec.filter.items()], axis=0
        )
        if not is_kept.any():
            message = "No row of the sample table meets every condition in `filter`."
            raise InputError(Problem("empty-filter", message, "Remove a condition.", table.name, key="filter"))
        if not is_accepted:
            _reject_outcome_filter(spec, table, id_column, is_kept)
        notes.append(f"`filter` kept {is_kept.sum():,} of the sample table's {len(table):,} rows.")
        table = table.select_rows(np.flatnonzero(is_kept))
    merged_table = merge_repeated_rows(table, id_column, declared_columns)
    if len(merged_table) < len(table):
        # The number of extra rows, such as visits or treatments, could depend on the outcome.
        notes.append("Rows that repeat an id, and do not conflict in any declared column, were merged.")
    return merged_table, notes


def _match_cells(table: Table, column: str, values: Sequence[str]) -> BoolArray:
    """Return whether each cell of `column` is one of `values`, as a label, a number or a code for a value label."""
    keys = set(map(_get_comparison_key, table.add_value_labels(column, values)))
    codes, labels = table.factorize_column(column)
    return np.array([_get_comparison_key(label) in keys for label in labels])[codes]


def _get_comparison_key(cell: str) -> str | float:
    if cell in MISSING_VALUE_TOKENS:
        return ""
    label = normalize_label(cell)
    return float(label.replace(",", ".")) if is_number(label) else label


def _match_filter(table: Table, column: str, labels: Sequence[str], id_column: str) -> BoolArray:
    """Return whether each row has one of `labels` in `column`. An empty cell matches if another row of its id does."""
    is_match = _match_cells(table, column, labels)
    if not is_match.any():
        found_labels = ", ".join(map(quote_cell, table.factorize_column(column)[1][:MAX_LISTED_LABELS]))
        message = f"No row has any of the values that `filter` lists for '{column}'."
        raise InputError(
            Problem(
                "empty-filter",
                message,
                "Correct the values.",
                table.name,
                key="filter",
                detail=f"Found {found_labels}.",
            )
        )
    ids = table.encode_column(id_column)
    return is_match | (flag_missing_cells(table.get_column(column)) & np.isin(ids, ids[is_match]))


def _reject_outcome_filter(spec: CohortSpec, table: Table, id_column: str, is_kept: BoolArray) -> None:
    """Raise InputError if the filter of `spec`, which keeps the rows `is_kept`, reads an outcome or a copy of one."""
    filter_columns = table.resolve_column_names(spec.filter or ())
    hidden_columns = table.resolve_column_names([*spec.outcome_columns, id_column, spec.patient or id_column])
    if shared_columns := filter_columns & hidden_columns:
        message = f"`filter` cannot name '{min(shared_columns)}', which is an outcome or id column."
        raise InputError(Problem("outcome-filter", message, "Filter on a baseline column.", table.name, key="filter"))
    # The kept rows are validated later, and the others need not be valid.
    outcomes = SampleTable(spec, table, ProblemCollector()).read_outcomes(np.arange(len(table)).astype(object))
    ids = table.encode_column(id_column)
    if endpoint := find_selected_endpoint(outcomes, is_kept, ~np.isin(ids, ids[is_kept])):
        message = (
            f"Whether `filter` keeps a patient determines the endpoint '{endpoint}', so it selects on the outcome."
        )
        hint = "Filter on a baseline column. For an eligibility criterion, use a covariate in the plan's `include`."
        raise InputError(Problem("outcome-filter", message, hint, table.name, key="filter"))
