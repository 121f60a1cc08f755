"""Design matrices for regressions on an analysis set."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from evaluations.core.data.analysis_sets import AnalysisSet
from evaluations.core.data.errors import NotEstimableError
from evaluations.core.data.variables import get_category_codes
from evaluations.core.inference.resampled_predictions import memoize_on_instance
from evaluations.core.stats.splines import compute_spline_knots, compute_spline_term
from registry.core.base.array_types import FloatArray, IntArray

MIN_SPLINE_VALUES = 10
SPARSE_STRATA_THRESHOLD = 20
MIN_PATIENTS_PER_STRATUM = 4


def build_indicators(codes: IntArray) -> list[FloatArray]:
    """Return an indicator column for each distinct value in `codes` except the lowest."""
    return [(codes == code).astype(float) for code in np.unique(codes)[1:]]


def prepend_strata_columns(stratum: IntArray, columns: Sequence[FloatArray]) -> FloatArray:
    """Prepend an intercept and `stratum` indicators to `columns`, for an unstratified likelihood."""
    # On matched pairs, a term for each pair squares the odds ratio.
    if stratum.max() >= max(SPARSE_STRATA_THRESHOLD, len(stratum) / MIN_PATIENTS_PER_STRATUM):
        raise NotEstimableError("The strata are too sparse: adjusting for them would inflate the effect.")
    return np.array([np.ones(len(stratum)), *build_indicators(stratum), *columns])


@memoize_on_instance
def build_covariate_columns(analysis_set: AnalysisSet) -> list[FloatArray]:
    return [column for columns in build_covariate_terms(analysis_set).values() for column in columns]


@memoize_on_instance
def build_covariate_terms(analysis_set: AnalysisSet) -> dict[str, list[FloatArray]]:
    """Return the design columns of each of the plan's covariates for `analysis_set`, by name.

    Numeric covariates get a spline term, so that a score that is a nonlinear function of one shows no added value.
    """
    plan, columns = analysis_set.patient_table.inputs.plan, {}
    for name in plan.covariates:
        variable = analysis_set.patient_table.get_covariate(name)
        if isinstance(variable.dtype, pd.CategoricalDtype):
            columns[name] = build_indicators(get_category_codes(variable)[analysis_set.rows])
            continue
        covariate_values = variable.to_numpy()[analysis_set.rows]
        covariate_values = covariate_values / (np.abs(covariate_values).max() or 1)
        terms = [covariate_values]
        if name not in plan.linear and len(np.unique(covariate_values)) >= MIN_SPLINE_VALUES:
            terms.append(compute_spline_term(covariate_values, compute_spline_knots(covariate_values)))
        columns[name] = [(term - term.mean()) / term.std() for term in terms if np.ptp(term) > 0]
    return columns
