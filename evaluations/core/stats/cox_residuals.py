"""Per-patient contributions to the score and information of a weighted Cox model with Efron's ties."""

import numpy as np

from registry.core.base.array_types import BoolArray, FloatArray, IntArray


def compute_score_residuals(
    years: FloatArray,
    event: BoolArray,
    stratum: IntArray,
    weights: FloatArray,
    design: FloatArray,
    linear_predictor: FloatArray,
) -> FloatArray:
    """Return the weighted score residuals, indexed (patient, column), at the linear predictor `linear_predictor`.

    `event` marks the follow-up times in `years` that end in an event. The model is stratified by `stratum` and has case
    `weights`. `years` must be ascending and `design` is indexed (column, patient). The result equals
    `residuals(coxph(...), "score", weighted = TRUE)` in R's survival package.
    """
    residuals = np.zeros(design.T.shape)
    for value in np.unique(stratum[event]):
        rows = np.flatnonzero(stratum == value)
        residuals[rows] = _compute_stratum_residuals(
            years[rows], event[rows], weights[rows], design.T[rows], linear_predictor[rows]
        )
    return residuals


def _compute_stratum_residuals(
    years: FloatArray, event: BoolArray, weights: FloatArray, covariate_values: FloatArray, linear_predictor: FloatArray
) -> FloatArray:
    # Column 0 holds each patient's weighted relative hazard, and the others its products with `covariate_values`.
    terms = (weights * np.exp(linear_predictor - linear_predictor.max()))[:, None] * np.column_stack(
        [np.ones(len(years)), covariate_values]
    )
    event_times, start_indices, time_index, tie_counts = np.unique(
        years[event], return_index=True, return_inverse=True, return_counts=True
    )

    def sum_by_time(event_values: FloatArray) -> FloatArray:
        return np.add.reduceat(event_values, start_indices, axis=0)

    at_risk = np.cumsum(terms[::-1], axis=0)[::-1][np.searchsorted(years, event_times)]
    removed_fraction = ((np.arange(len(time_index)) - start_indices[time_index]) / tie_counts[time_index])[:, None]
    sums = at_risk[time_index] - removed_fraction * sum_by_time(terms[event])[time_index]
    means = sums / sums[:, :1]
    hazard_terms = means * (sum_by_time(weights[event]) / tie_counts)[time_index, None] / sums[:, :1]

    cumulative_hazards = np.vstack([np.zeros(terms.shape[1]), np.cumsum(sum_by_time(hazard_terms), axis=0)])
    exposure = cumulative_hazards[np.searchsorted(event_times, years, side="right")]
    exposure[event] -= sum_by_time(removed_fraction * hazard_terms)[time_index]
    residuals = terms[:, :1] * (exposure[:, 1:] - covariate_values * exposure[:, :1])
    event_means = (sum_by_time(means[:, 1:]) / tie_counts[:, None])[time_index]
    residuals[event] += weights[event, None] * (covariate_values[event] - event_means)
    return residuals
