"""Removal of values from simulated cohorts, for plans with multiple imputation."""

from dataclasses import replace

import numpy as np
import pandas as pd

from evaluations.core.imputation.completion import MIN_OBSERVED_COUNT
from evaluations.core.imputation.input_columns import match_columns
from registry.core.cohorts.cohort import EVENT, Cohort
from registry.core.specs.plan import Imputation
from registry.core.studies.inputs import StudyInputs

DUMMY_MISSING_FRACTION = 0.2
EVENT_ODDS_RATIO = 2.0
"""The odds ratio of a missing value for a patient with the event, which biases the complete cases."""


def add_imputation(inputs: StudyInputs, fraction: float, rng: np.random.Generator) -> StudyInputs:
    """Return the simulated study `inputs` with `fraction` missing, and a plan that imputes its first feature."""
    plan = inputs.plan.model_copy(update={"imputation": Imputation(inputs=inputs.signature.inputs[:1])})
    return remove_imputed_values(replace(inputs, plan=plan), fraction, rng)


def remove_dummy_values(inputs: StudyInputs, seed: int) -> StudyInputs:
    """Return the dummy study `inputs` with values removed by `seed`, if its plan imputes and enough would remain."""
    if sum(map(len, inputs.cohorts)) < 4 * MIN_OBSERVED_COUNT:
        return inputs
    return remove_imputed_values(inputs, DUMMY_MISSING_FRACTION, np.random.default_rng([seed, 1]))


def remove_imputed_values(inputs: StudyInputs, fraction: float, rng: np.random.Generator) -> StudyInputs:
    """Return `inputs` with missing values in the inputs that its plan imputes, and in its first covariate.

    Each is missing for `fraction` of the patients without the event. `inputs` is unchanged if its plan imputes nothing.
    """
    plan = inputs.plan
    if plan.imputation is None:
        return inputs
    names = list(dict.fromkeys([*plan.imputation.inputs, *plan.covariates[:1]]))
    return replace(
        inputs, cohorts=tuple(_remove_values(cohort, names, inputs, fraction, rng) for cohort in inputs.cohorts)
    )


def _remove_values(
    cohort: Cohort, names: list[str], inputs: StudyInputs, fraction: float, rng: np.random.Generator
) -> Cohort:
    odds = fraction / (1 - fraction) * EVENT_ODDS_RATIO ** (cohort.outcomes[inputs.plan.endpoints[0]].status == EVENT)
    patient_index = pd.factorize(cohort.patients, sort=True)[0]
    matrix = cohort.matrix and replace(cohort.matrix, values=cohort.matrix.values.copy())
    covariates, feature_count = cohort.covariates.copy(), len(matrix.features) if matrix else 0
    for index in match_columns(names, cohort, inputs).indices.values():
        rows = np.flatnonzero(rng.random(len(cohort))[patient_index] < odds / (1 + odds))
        if matrix and index < feature_count:
            matrix.values[rows, index] = np.nan
        else:
            covariates.iloc[rows, index - feature_count] = np.nan
    return replace(cohort, matrix=matrix, covariates=covariates)
