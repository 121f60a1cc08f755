"""Reader for measurements with one row per specimen and feature, as Olink and qPCR software export them."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from registry.core.base.array_types import BoolArray
from registry.core.base.errors import InputError, Problem
from registry.core.readers import limits
from registry.core.readers.matrices import Measurements, iter_summary_notes
from registry.core.readers.specimen_join import check_join, iter_join_notes, match_specimens
from registry.core.readers.substitutions import CellSubstitutions
from registry.core.readers.tables import Table, quote_cell
from registry.core.readers.tool_layouts import is_summary_feature

OMIT_COLUMN = "Omit"
"""The column in which qPCR software marks the wells that the operator excluded from the analysis."""


def pivot_long_table(
    table: Table, columns: Sequence[str], ids: Sequence[str], substitutions: Mapping[str, float | str] | None = None
) -> Measurements:
    """Return `table` as a matrix with one row for each of `ids`. The rows of other specimens are not validated.

    `columns` names the specimen, feature and value columns. A feature that is measured twice in one specimen becomes
    two features with the same name, like a gene in two rows of a matrix.
    """
    specimen_column, feature_column, value_column = columns
    specimen_codes, specimen_names = table.factorize_column(specimen_column)
    specimens = match_specimens(ids, specimen_names)
    check_join(table.name, specimens)
    if not specimens.indices:
        message = f"The column '{specimen_column}' contains none of the expected specimens."
        expected, found = (", ".join(map(quote_cell, names[:3])) for names in (ids, specimen_names))
        detail = f"Expected names such as {expected}; found {found}."
        hint = "Use the same names in both files."
        raise InputError(Problem("no-shared-specimens", message, hint, table.name, detail=detail))
    source_indices = np.array([specimens.indices.get(name, -1) for name in ids], dtype=np.int64)
    target_by_code = np.full(len(specimen_names), -1)
    target_by_code[source_indices[source_indices >= 0]] = np.flatnonzero(source_indices >= 0)
    feature_codes, feature_names = table.factorize_column(feature_column)
    is_summary = np.array(list(map(is_summary_feature, feature_names)))
    is_omitted = _flag_omitted_wells(table)
    rows = np.flatnonzero((target_by_code[specimen_codes] >= 0) & ~is_summary[feature_codes] & ~is_omitted)
    if not len(rows):
        message = "Every row of the expected specimens is omitted or is a summary."
        raise InputError(Problem("empty-table", message, "Check that this is the correct file.", table.name))
    target_rows, feature_codes = target_by_code[specimen_codes[rows]], feature_codes[rows]
    cell_keys = pd.Series(target_rows * len(feature_names) + feature_codes)
    repeat_numbers = cell_keys.groupby(cell_keys).cumcount().to_numpy()
    column_keys, target_columns = np.unique(feature_codes * len(rows) + repeat_numbers, return_inverse=True)
    if len(ids) * len(column_keys) > limits.MAX_VALUES:
        raise limits.make_size_error(table.name, limits.MAX_VALUES, "values")
    feature_values = np.full((len(ids), len(column_keys)), np.nan)
    feature_values[target_rows, target_columns] = table.select_rows(rows).read_numbers(
        value_column, CellSubstitutions(substitutions)
    )
    notes = (
        *iter_join_notes(specimens, len(specimen_names) - len(specimens.indices)),
        *iter_summary_notes(int(is_summary.sum())),
        *(
            [f"Wells that were excluded because '{OMIT_COLUMN}' is true: {is_omitted.sum():,}."]
            if is_omitted.any()
            else []
        ),
    )
    features = tuple(feature_names[key // len(rows)] for key in column_keys.tolist())
    return Measurements(tuple(ids), features, feature_values, source_indices >= 0, notes)


def _flag_omitted_wells(table: Table) -> BoolArray:
    if not table.has_column(OMIT_COLUMN):
        return np.zeros(len(table), dtype=bool)
    codes, labels = table.factorize_column(OMIT_COLUMN)
    return np.array([label.lower() == "true" for label in labels])[codes]
