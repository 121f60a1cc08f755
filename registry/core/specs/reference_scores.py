"""Test vectors: example inputs with the scores computed by the signature's authors."""

import math
from collections.abc import Sequence
from typing import Any

from registry.core.base.files import File
from registry.core.formula.namespace import parse_label_as_number
from registry.core.readers.name_matching import is_id_header, match_names
from registry.core.specs.base import Name, Spec
from registry.core.specs.table_inlining import CompleteTable, read_input_cells
from registry.core.steps.base import Step
from registry.core.steps.dependencies import find_categorical_inputs, list_external_inputs

EXPECTED_SCORE_COLUMN = "expected_score"


class Vector(Spec):
    """One specimen's inputs and their expected score."""

    inputs: dict[Name, float | str]
    """A number or a label for each input. An omitted input is treated as missing."""
    expected_score: float
    """The score computed by the authors' software."""


def parse_inline_vectors(rows: Sequence[Any], steps: Sequence[Step]) -> list[Any]:
    """Return inline test vectors in canonical form, with numeric inputs parsed. `rows` may be flat or canonical.

    An input is numeric unless `steps` only compare it with labels.
    """
    categorical_inputs = find_categorical_inputs(steps)
    return [_parse_vector(row, categorical_inputs) for row in rows]


def _parse_vector(row: Any, categorical_inputs: set[str]) -> Any:
    if not isinstance(row, dict):
        return row
    if not isinstance(row.get("inputs"), dict):
        inputs = {name: cell for name, cell in row.items() if name != EXPECTED_SCORE_COLUMN}
        row = {"inputs": inputs} | {key: row[key] for key in row.keys() & {EXPECTED_SCORE_COLUMN}}
    cells = {name: str(cell) for name, cell in row["inputs"].items() if cell not in (None, "")}
    inputs = {name: cell if name in categorical_inputs else parse_label_as_number(cell) for name, cell in cells.items()}
    if invalid_names := [
        name for name, value in inputs.items() if isinstance(value, float) and not math.isfinite(value)
    ]:
        raise ValueError(f"The test vector input '{invalid_names[0]}' is not a number. Omit it if it is missing.")
    return row | {"inputs": inputs}


def read_vector_table(file: File, steps: Sequence[Step]) -> list[dict[str, Any]]:
    """Read one test vector per row of `file`, with the inputs of `steps`.

    Other columns are included only if one of `steps` reads all features.
    """
    vector_table = CompleteTable(file, [EXPECTED_SCORE_COLUMN])
    expected_scores, inputs, categorical_inputs = (
        vector_table.read_numbers(EXPECTED_SCORE_COLUMN),
        list_external_inputs(steps),
        find_categorical_inputs(steps),
    )
    column_indices = match_names(inputs, vector_table.table.columns).indices
    columns = {name: vector_table.table.columns[index] for name, index in column_indices.items()}
    if absent_inputs := [name for name in inputs if name not in columns]:
        raise ValueError(f"{file.name} has no column '{absent_inputs[0]}'. Test vectors must include every input.")
    if any(step.reads_all_features for step in steps):
        input_columns = set(columns.values())
        columns |= {
            name: name
            for name in vector_table.list_other_columns(EXPECTED_SCORE_COLUMN)
            if name not in input_columns and not is_id_header(name)
        }
    cells = {
        name: read_input_cells(vector_table.table, column, as_labels=name in categorical_inputs)
        for name, column in columns.items()
    }
    return [
        {
            "inputs": {name: column[row] for name, column in cells.items() if column[row] is not None},
            EXPECTED_SCORE_COLUMN: score,
        }
        for row, score in enumerate(expected_scores)
    ]
