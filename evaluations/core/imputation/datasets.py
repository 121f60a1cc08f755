"""The imputed datasets of a patient table, and the predictors of their imputation model."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from evaluations.core.data.errors import NotEstimableError
from evaluations.core.data.patient_table import IncompleteData, PatientTable, Scores
from evaluations.core.data.plan_validation import SITE_VARIABLE
from evaluations.core.endpoints import get_outcome_type
from evaluations.core.imputation.completion import MIN_OBSERVED_COUNT, replace_scores, score_with_inputs
from evaluations.core.imputation.input_columns import read_input
from registry.core.base.array_types import FloatArray
from registry.core.base.errors import InputError
from registry.core.cohorts.cohort import COMPETING, EVENT, MISSING, NO_EVENT
from registry.core.scoring.input_resolution import list_read_columns

MAX_INPUT_PREDICTORS = 25
"""A model with more inputs predicts a missing one only through the score of the others."""
MAX_PREDICTOR_LEVELS = 50


def iter_imputed_tables(patient_table: PatientTable) -> Iterator[PatientTable]:
    """Yield the imputed datasets of `patient_table`, which must have `incomplete` data and outcomes.

    Each has its own seed for resampling. Raise NotEstimableError if a model rejects the imputed inputs.
    """
    from evaluations.core.imputation.chained_equations import iter_imputations  # scikit-learn is slow to import.

    inputs, incomplete, is_usable = patient_table.inputs, patient_table.incomplete, patient_table.usable
    assert incomplete is not None
    assert inputs.plan.imputation is not None
    targets = incomplete.variables[is_usable]
    predictors = [
        predictor[is_usable]
        for predictor in _iter_predictors(patient_table, incomplete)
        if _is_usable_predictor(predictor[is_usable], targets)
    ]
    # A patient who is not usable takes any usable patient's values, and stays unscored.
    source_rows = np.maximum(np.cumsum(is_usable) - 1, 0)
    for index, imputed_values in enumerate(
        iter_imputations(targets, predictors, inputs.plan.imputation.datasets, inputs.plan.seed), 1
    ):
        values = {name: variable.iloc[source_rows].reset_index(drop=True) for name, variable in imputed_values.items()}
        try:
            signature, comparator = score_with_inputs(patient_table, values, incomplete.missing_inputs)
        except InputError:
            raise NotEstimableError("A model gives an invalid risk for some imputed inputs.") from None
        yield replace(
            patient_table,
            inputs=replace(inputs, plan=inputs.plan.model_copy(update={"seed": inputs.plan.seed + index})),
            signature=_keep_scored_patients(signature, patient_table.signature),
            comparator=comparator
            and patient_table.comparator
            and _keep_scored_patients(comparator, patient_table.comparator),
            imputed_covariates={name: values[name] for name in patient_table.imputed_covariates},
        )


def _keep_scored_patients(scores: Scores, placeholder_scores: Scores) -> Scores:
    """Return `scores` for exactly the patients who have `placeholder_scores`, so that all datasets have the same ones.

    They differ only if a formula is undefined for some observed values, as after a division by zero.
    """
    return replace_scores(scores, np.isnan(scores.score) != np.isnan(placeholder_scores.score), placeholder_scores)


def _is_usable_predictor(predictor: "pd.Series[Any]", targets: pd.DataFrame) -> bool:
    """Return whether `predictor` can help to impute `targets`.

    A copy of a target, or an incomplete number such as a score that depends on one, would feed each cycle's imputed
    values back into the next.
    """
    if any(predictor.equals(targets[name]) for name in targets):
        return False
    if isinstance(predictor.dtype, pd.CategoricalDtype):
        return 1 < predictor.nunique() <= MAX_PREDICTOR_LEVELS and predictor.count() >= MIN_OBSERVED_COUNT
    return bool(np.isfinite(predictor).all()) and predictor.nunique() > 1


def _iter_predictors(patient_table: PatientTable, incomplete: IncompleteData) -> Iterator["pd.Series[Any]"]:
    """Yield every variable of the analyses of `patient_table`: one that is omitted is biased towards no association."""
    plan = patient_table.inputs.plan
    design_factors = [pd.Series(codes, dtype="category") for codes in (patient_table.cohort, patient_table.arm)]
    yield from (patient_table.variables[name] for name in patient_table.variables)
    yield from design_factors
    if SITE_VARIABLE not in patient_table.variables:
        yield patient_table.provenance[SITE_VARIABLE]
    yield from _iter_model_predictors(patient_table, incomplete)
    outcome_terms = [list(_iter_outcome_terms(patient_table, endpoint)) for endpoint in plan.endpoints]
    yield from (pd.Series(term) for terms in outcome_terms for term in terms)
    if incomplete.missing_inputs:
        # The score's association with the outcome is also estimated within each of these levels.
        for factor in (*design_factors, *(patient_table.variables[name] for name in plan.subgroups)):
            for level in factor.cat.categories[1:] if len(factor.cat.categories) <= MAX_PREDICTOR_LEVELS else ():
                yield from ((factor == level) * term for term in outcome_terms[0])


def _iter_model_predictors(patient_table: PatientTable, incomplete: IncompleteData) -> Iterator["pd.Series[Any]"]:
    """Yield the scores and inputs of the models of `patient_table`, without the contribution of the imputed inputs."""
    inputs, is_every_patient = patient_table.inputs, np.ones(len(patient_table), dtype=bool)
    constants = {
        name: _get_typical_value(incomplete.variables[name]).repeat(len(patient_table))
        for name in incomplete.missing_inputs
    }
    with suppress(InputError):
        for scores in filter(
            None, score_with_inputs(patient_table, constants, dict.fromkeys(constants, is_every_patient))
        ):
            yield pd.Series(scores.score)
            if scores.group is not None and not constants:
                yield pd.Series(scores.group, dtype="category")
    models = [
        model for model in (inputs.signature, inputs.comparator) if model and len(model.inputs) <= MAX_INPUT_PREDICTORS
    ]
    for name in (
        dict.fromkeys(name for model in models for name in list_read_columns(model, inputs.cohorts[0]))
        if constants
        else ()
    ):
        with suppress(InputError):
            if name not in patient_table.variables:
                yield read_input(name, patient_table)


def _get_typical_value(variable: "pd.Series[Any]") -> "pd.Series[Any]":
    """Return a series of one observed value of `variable`: the median, or for a category the middle one by code."""
    return variable.dropna().sort_values().iloc[variable.count() // 2 :].head(1)


def _iter_outcome_terms(patient_table: PatientTable, endpoint: str) -> Iterator[FloatArray]:
    """Yield the status and the Nelson–Aalen estimate of each cause of `endpoint` (White and Royston 2009).

    Each is 0 for a patient of `patient_table` whose outcome is unknown, and the first term marks those patients.
    """
    outcome = patient_table.outcomes[endpoint]
    is_known = patient_table.usable & (outcome.status != MISSING)
    known_outcome = outcome.select_rows(is_known)
    yield 1.0 * (outcome.status == MISSING)
    for cause in (EVENT, COMPETING):
        cause_outcome = replace(known_outcome, status=np.where(known_outcome.status == cause, EVENT, NO_EVENT))
        cumulative_hazard = np.zeros(len(patient_table))
        cumulative_hazard[is_known] = get_outcome_type(outcome).outcomes.compute_exposure_adjustment(cause_outcome)
        yield from (1.0 * (outcome.status == cause), cumulative_hazard)
