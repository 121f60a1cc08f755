"""Patient tables in which missing covariates and inputs have been replaced. Nothing here reads an outcome."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from evaluations.core.data.patient_table import IncompleteData, PatientTable, Scores, score_patients
from evaluations.core.imputation.input_columns import is_model_input, match_columns, read_input
from evaluations.core.imputation.validation import find_imputation_problems
from registry.core.base.array_types import BoolArray, IntArray
from registry.core.base.errors import InputError, Problem
from registry.core.base.label_normalization import normalize_label
from registry.core.cohorts.cohort import MISSING, Cohort
from registry.core.specs.plan import PLAN_FILE_NAME
from registry.core.specs.signature import Signature
from registry.core.studies.inputs import StudyInputs

MIN_OBSERVED_COUNT = 20
"""The fewest observed values from which a variable is imputed."""

PatientValues = Mapping[str, "pd.Series[Any]"]
"""A value for each row of the patient table, by variable name."""


def add_placeholders(observed_table: PatientTable) -> PatientTable:
    """Return `observed_table` with a placeholder for each value that its plan imputes.

    A placeholder is the value of a random patient of the same cohort. The result has the patients and estimate keys of
    the imputed datasets without depending on outcomes, so the preflight and the overlap check can build it. No estimate
    uses a placeholder. Raise InputError if the plan cannot be imputed.
    """
    inputs, plan = observed_table.inputs, observed_table.inputs.plan
    assert plan.imputation is not None
    if problems := list(find_imputation_problems(inputs)):
        raise InputError(*problems)
    input_values = {name: read_input(name, observed_table) for name in plan.imputation.inputs}
    variables = {name: observed_table.variables[name] for name in plan.covariates} | input_values
    is_eligible, rng = observed_table.eligible, np.random.default_rng(plan.seed)
    variables = {name: variable for name, variable in variables.items() if variable[is_eligible].isna().any()}
    _require_observed_values(variables, is_eligible)
    placeholders = {name: _draw_placeholders(variable, observed_table, rng) for name, variable in variables.items()}
    missing_inputs = {name: variable.isna().to_numpy() for name, variable in variables.items() if name in input_values}
    signature, comparator = score_with_inputs(observed_table, placeholders, missing_inputs)
    is_usable = ~np.isnan(signature.score)
    variables = {name: variable for name, variable in variables.items() if variable[is_usable].isna().any()}
    _require_observed_values(variables, is_usable)
    if not variables:
        return observed_table
    return replace(
        observed_table,
        signature=signature,
        comparator=comparator,
        excluded={reason: mask & ~is_usable for reason, mask in observed_table.excluded.items()},
        imputed_covariates={name: placeholders[name] for name in plan.covariates if name in variables},
        incomplete=IncompleteData(
            variables=pd.DataFrame(variables),
            missing_inputs={name: mask for name, mask in missing_inputs.items() if name in variables},
            signature=_select_complete_cases(observed_table.signature, inputs.signature, inputs, missing_inputs),
            comparator=_select_complete_cases(observed_table.comparator, inputs.comparator, inputs, missing_inputs)
            if observed_table.comparator and inputs.comparator
            else None,
        ),
    )


def _require_observed_values(variables: PatientValues, mask: BoolArray) -> None:
    if problems := [
        Problem(
            "too-few-observed",
            f"'{name}' is observed in fewer than {MIN_OBSERVED_COUNT} usable patients, so it cannot be imputed.",
            "Remove it from the plan, or add a cohort that measures it.",
            PLAN_FILE_NAME,
            key="imputation",
        )
        for name, variable in variables.items()
        if variable[mask].count() < MIN_OBSERVED_COUNT
    ]:
        raise InputError(*problems)


def _draw_placeholders(
    variable: "pd.Series[Any]", patient_table: PatientTable, rng: np.random.Generator
) -> "pd.Series[Any]":
    """Return `variable` with each missing value drawn from an eligible patient of `patient_table`, by `rng`."""
    is_missing, source_rows = variable.isna().to_numpy(), np.arange(len(variable))
    is_donor = patient_table.eligible & ~is_missing
    for index in np.unique(patient_table.cohort):
        in_cohort = patient_table.cohort == index
        donor_rows = np.flatnonzero(is_donor & in_cohort if np.any(is_donor & in_cohort) else is_donor)
        source_rows[is_missing & in_cohort] = rng.choice(donor_rows, np.sum(is_missing & in_cohort))
    return variable.iloc[source_rows].reset_index(drop=True)


def _select_complete_cases(
    scores: Scores, model: Signature, inputs: StudyInputs, missing_inputs: Mapping[str, BoolArray]
) -> Scores:
    """Return `scores` without the patients who lack an input of `model` in `missing_inputs`.

    A step's own `missing` option may have given them a score.
    """
    is_incomplete = np.zeros(len(scores.score), dtype=bool)
    for name, is_missing in missing_inputs.items():
        is_incomplete |= is_missing & is_model_input(name, model, inputs)
    no_values = np.full(len(is_incomplete), np.nan)
    empty_scores = Scores(no_values, np.full(len(is_incomplete), MISSING), dict.fromkeys(scores.risks, no_values))
    return replace_scores(scores, is_incomplete, empty_scores)


def replace_scores(scores: Scores, mask: BoolArray, replacement: Scores) -> Scores:
    """Return `scores` with the patients in `mask` taken from `replacement`."""
    return replace(
        scores,
        score=np.where(mask, replacement.score, scores.score),
        group=None
        if scores.group is None or replacement.group is None
        else np.where(mask, replacement.group, scores.group),
        risks={horizon: np.where(mask, replacement.risks[horizon], risk) for horizon, risk in scores.risks.items()},
    )


def score_with_inputs(
    patient_table: PatientTable, values: PatientValues, masks: Mapping[str, BoolArray]
) -> tuple[Scores, Scores | None]:
    """Return the signature's and the comparator's scores of `patient_table` with some inputs replaced.

    `masks` marks, by input name, the patients whose specimens take their value in `values`. Raise InputError if a model
    rejects those values.
    """
    if not masks:
        return patient_table.signature, patient_table.comparator
    return score_patients(patient_table.inputs, tuple(_iter_modified_cohorts(patient_table, values, masks)))


def _iter_modified_cohorts(
    patient_table: PatientTable, values: PatientValues, masks: Mapping[str, BoolArray]
) -> Iterator[Cohort]:
    for cohort, mapping in zip(patient_table.inputs.cohorts, patient_table.specimens, strict=True):
        features = cohort.matrix.features if cohort.matrix else ()
        indices = match_columns(list(masks), cohort, patient_table.inputs).indices
        matrix, covariates = cohort.matrix, cohort.covariates.copy()
        if matrix and min(indices.values()) < len(features):
            matrix = replace(matrix, values=matrix.values.copy())
        for name, index in indices.items():
            rows = np.flatnonzero(masks[name][mapping.patient])
            new_values = values[name].to_numpy()[mapping.patient[rows]]
            if matrix and index < len(features):
                matrix.values[rows, index] = new_values
            else:
                column_name = covariates.columns[index - len(features)]
                covariates[column_name] = _replace_cells(covariates[column_name], rows, new_values)
        yield replace(cohort, matrix=matrix, covariates=covariates)


def _replace_cells(column: "pd.Series[Any]", rows: IntArray, new_values: np.ndarray) -> "pd.Series[Any]":
    """Return `column` with `new_values` at `rows`. A label takes the spelling that `column` has for it, if any."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        spellings = {normalize_label(label): label for label in column.cat.categories}
        new_values = np.array([spellings.get(normalize_label(label), label) for label in new_values], dtype=object)
        column = column.cat.add_categories(sorted(set(new_values) - set(column.cat.categories)))
    column = column.copy()
    column.iloc[rows] = new_values
    return column
