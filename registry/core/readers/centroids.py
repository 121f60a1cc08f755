"""Reader for a table of class centroids, which may also have annotation columns."""

import re
from collections.abc import Collection
from typing import Any

import numpy as np

from registry.core.base.errors import InputError, Problem
from registry.core.base.files import File
from registry.core.readers.number_parsing import MISSING_VALUE_TOKENS, is_non_numeric_text
from registry.core.readers.ratio_detection import split_header
from registry.core.readers.weights import is_identifier_header
from registry.core.specs.table_inlining import CompleteTable, require_distinct

MAX_MAGNITUDE_RATIO = 20
"""A column of integers that is this much larger than every other column is an id or a position."""
_ANNOTATION_HEADER = re.compile(
    r"chr(om(osome)?)?( name)?|(chr |gene )?(start|end|stop|pos|position|length)|strand|rank|order|index|row|no"
    r"|(adj )?[pq] ?(val(ue)?|adj)|fdr"
)
_PARAMETER_HEADER = re.compile(r"scales?|sd|std|stdev|weights?|mean|median|cent(er|re)s")


def read_centroids(file: File, class_names: Collection[str]) -> dict[str, Any]:
    """Return the step's `centroids`, and its `center` if `file` has that column.

    Columns of ids, positions and text are skipped, unless they are among the step's declared `class_names`. Raise
    InputError for any other column that is not plausibly a class.
    """
    complete_table = CompleteTable(file, ["feature", "gene"])
    table = complete_table.table
    feature_column = next(filter(table.has_column, ("feature", "gene")), table.columns[0])
    features = complete_table.read_names(feature_column)
    require_distinct(features, "feature")
    declared_columns = table.resolve_column_names(class_names)
    columns = {
        name: complete_table.read_numbers(name)
        for name in complete_table.list_other_columns(feature_column.casefold(), "center", "centre")
        if name in declared_columns or not _is_annotation(name, table.get_cells(name))
    }
    for name in [name for name in columns if name not in declared_columns]:
        if _PARAMETER_HEADER.fullmatch(split_header(name)) or _is_numbering(name, columns):
            message = f"The column '{name}' does not look like the centroid of a class."
            hint = "Remove it, name it 'center' to subtract it from each specimen, or declare it a class in the step."
            raise InputError(Problem("ambiguous-column", message, hint, table.name))
    fields: dict[str, Any] = {
        "centroids": {name: dict(zip(features, values, strict=True)) for name, values in columns.items()}
    }
    if center_column := next(filter(table.has_column, ("center", "centre")), None):
        fields["center"] = dict(zip(features, complete_table.read_numbers(center_column), strict=True))
    return fields


def _is_annotation(header: str, cells: list[str]) -> bool:
    if is_identifier_header(header) or _ANNOTATION_HEADER.fullmatch(split_header(header)):
        return True
    filled_cells = [cell for cell in cells if cell not in MISSING_VALUE_TOKENS]
    return bool(filled_cells) and all(map(is_non_numeric_text, filled_cells))


def _is_numbering(name: str, columns: dict[str, list[float]]) -> bool:
    """Return whether the column `name` has only integers, and is far larger or less precise than other `columns`."""
    column = np.array(columns[name])
    other_values = np.abs([values for other_name, values in columns.items() if other_name != name])
    if not other_values.size or (column % 1).any() or (column < 0).any():
        return False
    is_only_integer_column = bool((other_values % 1).any()) and len(np.unique(column)) > 3
    return is_only_integer_column or bool(column.max() > MAX_MAGNITUDE_RATIO * other_values.max())
