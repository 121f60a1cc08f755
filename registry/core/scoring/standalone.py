"""Scoring outside a study, for specimens from a cohort file, a matrix, a table or a DataFrame."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
import pandas as pd

from registry.core.base.array_types import BoolArray, FloatArray
from registry.core.base.errors import InputError
from registry.core.base.files import File
from registry.core.cohorts.cohort import Matrix
from registry.core.cohorts.loader import load_cohort
from registry.core.formula.parser import parse_formula
from registry.core.readers.matrices import read_matrix
from registry.core.readers.name_matching import is_id_header
from registry.core.readers.orientation import AMBIGUOUS_ORIENTATION_CODE
from registry.core.readers.tables import Table, read_table
from registry.core.scoring.input_matching import match_inputs, match_signature_inputs
from registry.core.scoring.input_validation import find_possible_labels
from registry.core.scoring.prediction import compute_prediction
from registry.core.scoring.step_execution import StepValues, run_steps_on_arrays
from registry.core.specs.signature import Signature
from registry.core.specs.table_inlining import read_input_cells
from registry.core.steps.dependencies import find_categorical_inputs, find_optional_inputs

MAX_TABLE_INPUTS = 2000
"""Tables are read one column at a time, so a signature with more inputs requires a matrix."""
MAX_FACTOR_LEVELS = 20
_DATA_TYPE_PREFIX = re.compile(r"(?!chr)([A-Za-z]\w*):[^:]+$")


@dataclass(frozen=True)
class Specimens:
    ids: list[str]
    matrix: Matrix | None
    covariates: pd.DataFrame
    assayed: BoolArray
    cohort_name: str | None = None
    notes: tuple[str, ...] = ()
    """Messages on how the file was interpreted, such as the columns that were skipped."""

    def run_steps(self, signature: Signature) -> StepValues:
        return run_steps_on_arrays(
            signature, self.matrix, self.covariates, self.assayed, find_possible_labels, cohort_name=self.cohort_name
        )


def read_specimens(file: File, signature: Signature) -> Specimens:
    """Read the inputs of `signature` from `file`.

    `file` is a cohort.yaml, a matrix in either orientation, or a table with one row per specimen, which may have text
    columns.
    """
    if file.name.lower().endswith((".yaml", ".yml")):
        cohort = load_cohort(file)
        return Specimens(
            cohort.ids.tolist(), cohort.matrix, cohort.covariates, cohort.assayed, cohort.spec.name, cohort.notes
        )
    try:
        matrix = read_matrix(file, features=[*signature.inputs, *chain(*(signature.gene_aliases or {}).values())])
    except InputError as error:
        if error.problems[0].code != AMBIGUOUS_ORIENTATION_CODE and (
            specimens := _read_specimen_table(file, signature)
        ):
            return specimens
        raise
    features = _infer_data_types(Matrix(matrix.features, matrix.values), signature)
    if match_inputs(signature.inputs, features, (), signature.gene_aliases).absent_names and (
        specimens := _read_specimen_table(file, signature)
    ):
        return specimens
    covariates = pd.DataFrame(index=range(len(matrix.specimens)))
    return Specimens(list(matrix.specimens), features, covariates, matrix.assayed, notes=matrix.notes)


def _infer_data_types(matrix: Matrix, signature: Signature) -> Matrix:
    """Return `matrix` with the data types in its names, as in `rna:ESR1`, if a step of `signature` depends on them."""
    if not signature.normalization_steps and not any(step.reads_all_features for step in signature.steps):
        return matrix
    prefixes = {match[1] for name in matrix.features if (match := _DATA_TYPE_PREFIX.match(name))}
    return replace(matrix, data_types=tuple(sorted(prefixes)))


def _read_specimen_table(file: File, signature: Signature) -> Specimens | None:
    """Read `file` as a table. Return None unless it has unique ids and each required input of `signature`."""
    table = None
    if len(signature.inputs) <= MAX_TABLE_INPUTS and not any(step.reads_all_features for step in signature.steps):
        with suppress(InputError):
            table = read_table(file, signature.inputs)
    if table is None:
        return None
    is_categorical_by_column = _find_input_columns(table, signature)
    if not is_categorical_by_column or not (ids := _read_specimen_ids(table, list(is_categorical_by_column))):
        return None
    table.reject_footer()
    frame = pd.DataFrame(
        {
            name: read_input_cells(table, name, as_labels=as_labels)
            for name, as_labels in is_categorical_by_column.items()
        }
    )
    categorical_columns = {name for name, is_categorical in is_categorical_by_column.items() if is_categorical}
    return Specimens(ids, *_split_by_type(frame, categorical_columns), np.ones(len(ids), dtype=bool))


def _find_input_columns(table: Table, signature: Signature) -> dict[str, bool]:
    """Map each column of `table` that `signature` reads to whether it is categorical. Return {} if one is absent."""
    header = Matrix(table.columns, np.empty((0, len(table.columns))))
    direct_matches = match_inputs(signature.inputs, header, (), signature.gene_aliases)
    # A table declares no types, so a column with few values is a factor if an absent input starts with its name.
    absent_text = ":".join(direct_matches.absent_names).casefold()
    candidates = {name: set(table.get_cells(name)) for name in table.columns if name.casefold() in absent_text}
    labels = {name: cells - {""} if len(cells) <= MAX_FACTOR_LEVELS else set() for name, cells in candidates.items()}
    other_columns = [name for name in table.columns if name not in labels]
    matches, formulas = match_signature_inputs(
        signature, Matrix(tuple(other_columns), np.empty((0, len(other_columns)))), labels
    )
    if set(matches.absent_names) - find_optional_inputs(signature.steps):
        return {}
    term_uses = (use for formula in formulas.values() for use in parse_formula(formula).iter_input_uses())
    categorical_names = find_categorical_inputs(signature.steps) | {use.name for use in term_uses if use.labels}
    columns = {matches.available_names[index]: name in categorical_names for name, index in matches.indices.items()}
    # Reading a repeated column raises an error that names it.
    return columns | dict.fromkeys(matches.ambiguous_names, False)


def _read_specimen_ids(table: Table, inputs: Sequence[str]) -> list[str]:
    """Return the specimen ids of `table`: its row names, else the first column with an id header, else its first.

    Return an empty list if that column is one of the signature's `inputs`, or has empty or duplicate values.
    """
    input_columns = table.resolve_column_names(inputs)
    id_columns = (column for column in table.columns if is_id_header(column) and column not in input_columns)
    column = table.row_names or next(id_columns, table.columns[0])
    ids = [] if column in input_columns else table.get_cells(column)
    return ids if len(set(filter(None, ids))) == len(ids) else []


def _split_by_type(frame: pd.DataFrame, categorical_inputs: set[str]) -> tuple[Matrix, pd.DataFrame]:
    numeric_frame = frame.drop(columns=list(categorical_inputs))
    categories = {
        name: pd.Categorical(frame[name].astype(object).map(str, na_action="ignore")) for name in categorical_inputs
    }
    matrix = Matrix(tuple(numeric_frame.columns), numeric_frame.to_numpy(dtype=float))
    return matrix, pd.DataFrame(categories, index=range(len(frame)))


def score_frame(signature: Signature, frame: pd.DataFrame) -> FloatArray:
    """Return the score that `signature` gives each row of `frame`.

    An input without a column is missing. A label that `signature` compares with need not occur in `frame`.
    """
    frame = frame.reindex(columns=list(dict.fromkeys((*frame.columns, *signature.inputs))))
    matrix, covariates = _split_by_type(frame, find_categorical_inputs(signature.steps))
    step_values = run_steps_on_arrays(
        signature,
        _infer_data_types(matrix, signature),
        covariates,
        np.ones(len(frame), dtype=bool),
        lambda name, observed, expected: expected,
    )
    return compute_prediction(signature, step_values.values, None).score
