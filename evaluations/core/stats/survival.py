"""Kaplan-Meier, Aalen-Johansen and censoring weights, all from one product.

Patients must be sorted by time, with events before censorings at the same time. In that order the per-patient
products telescope, so ties need no special handling.
"""

import numpy as np

from evaluations.core.stats.jit import compile_kernel
from registry.core.base.array_types import BoolArray, FloatArray, IndexArray, IntArray

TIE_TOLERANCE = 1.5e-8
"""Times closer than this, relative to the mean time, differ only by rounding. It is the tolerance of R's survival."""


def merge_near_ties(years: FloatArray, landmarks: list[float]) -> FloatArray:
    """Return `years` with times within `TIE_TOLERANCE` of each other, or of one of `landmarks`, made equal."""
    if not len(years):
        return years
    tolerance = TIE_TOLERANCE * years.mean()
    for landmark in landmarks:
        years = np.where(np.abs(years - landmark) <= tolerance, landmark, years)
    distinct_times, time_index = np.unique(years, return_inverse=True)
    is_new = np.diff(distinct_times, prepend=-np.inf) > tolerance
    return distinct_times[is_new][np.cumsum(is_new) - 1][time_index]


def compute_inverse_censoring(censored: BoolArray, weights: FloatArray, stratum: IntArray) -> FloatArray:
    """Return 1/G(T−) for each patient, where G is the reverse Kaplan-Meier curve of their `stratum`.

    `censored` is the mask of censored patients. `weights` and the result are indexed (resample, patient).
    """
    return _scan_inverse_censoring(censored, weights, stratum, np.argsort(stratum, kind="stable").view(np.uint64))


@compile_kernel
def _scan_inverse_censoring(
    censored: BoolArray, weights: FloatArray, stratum: IntArray, by_stratum: IndexArray
) -> FloatArray:
    """Return the result of `compute_inverse_censoring` for `censored`, `weights` and `stratum`.

    `by_stratum` is the stable argsort of `stratum`.
    """
    inverse = np.empty(weights.shape)
    for row in range(len(weights)):
        weight, out = weights[row], inverse[row]
        # Sum in reverse, so that the weight remaining after the last patient is exactly 0.
        current_stratum, remaining_weight = -1, 0.0
        for i in by_stratum[::-1]:
            if stratum[i] != current_stratum:
                current_stratum, remaining_weight = stratum[i], 0.0
            out[i], remaining_weight = remaining_weight, remaining_weight + weight[i]
        for k in range(len(out)):
            out[k] = 1 + weight[k] * censored[k] / out[k] if out[k] > 0 else 1.0
        current_stratum, product = -1, 1.0
        for i in by_stratum:
            if stratum[i] != current_stratum:
                current_stratum, product = stratum[i], 1.0
            out[i], product = product, product * out[i]
    return inverse


def compute_ipcw_weights(censored: BoolArray, weights: FloatArray) -> FloatArray:
    """Return `weights` multiplied by the inverse probability of remaining uncensored, given the mask `censored`."""
    return weights * compute_inverse_censoring(censored, weights, np.zeros(len(censored), dtype=np.int64))


def compute_incidence_influence(case: BoolArray, any_event: BoolArray, weights: FloatArray) -> FloatArray:
    """Return the derivative of the cumulative incidence with respect to each patient's entry of `weights`.

    `case` marks the events of interest up to the horizon, and `any_event` events of any type. Without competing events,
    the sum of squares is Greenwood's variance.
    """
    at_risk = np.cumsum(weights[::-1])[::-1]
    at_risk_after = np.append(at_risk[1:], 0.0)
    lagged_survival = np.cumprod(np.concatenate([[1.0], np.where(any_event, at_risk_after / at_risk, 1.0)[:-1]]))
    jump = case * lagged_survival / at_risk
    remaining_incidence = np.append(np.cumsum((weights * jump)[::-1])[::-1][1:], 0.0)
    direct_effect = jump - any_event * np.divide(
        remaining_incidence, at_risk_after, out=np.zeros_like(at_risk_after), where=at_risk_after > 0
    )
    return direct_effect - np.cumsum(weights * direct_effect / at_risk)


def compute_incidence_errors(case: BoolArray, any_event: BoolArray) -> FloatArray:
    """Return the standard error of the cumulative incidence at time 0 and after each patient.

    `case` marks the events of interest, and `any_event` events of any type. The standard error is the norm of
    `compute_incidence_influence` with unit weights, whose components for each event are orthogonal.
    """
    at_risk_after = np.arange(len(case) - 1, -1, -1.0)
    survival_factor = at_risk_after / (at_risk_after + 1)
    jump = case * np.cumprod(np.append(1.0, np.where(any_event, survival_factor, 1.0)[:-1])) / (at_risk_after + 1)
    risk, slope = np.cumsum(jump), any_event / np.maximum(at_risk_after, 1)
    direct_effect = jump + slope * risk
    squares, products, slopes = np.cumsum(
        survival_factor * [direct_effect * direct_effect, direct_effect * slope, slope * slope], axis=1
    )
    return np.sqrt(np.append(0, np.maximum(squares - 2 * risk * products + risk**2 * slopes, 0)))


def compute_follow_up_quantiles(
    years: FloatArray, censored: BoolArray, probabilities: list[float], weights: FloatArray | None = None
) -> list[float | None]:
    """Return the reverse Kaplan-Meier quantiles at `probabilities`; None for one that the curve never reaches.

    `years` holds the follow-up times, `censored` is the mask of censored patients, and `weights` default to 1. As in R,
    where the curve is constant at a quantile's level, the quantile is the midpoint of that interval.
    """
    weights = np.ones(len(years)) if weights is None else weights
    order = np.argsort(years)
    times, time_index = np.unique(years[censored], return_inverse=True)
    at_risk = np.cumsum(weights[order][::-1])[::-1][np.searchsorted(years[order], times)]
    censoring_survival = np.cumprod(1 - np.bincount(time_index, weights[censored]) / at_risk)
    quantiles: list[float | None] = []
    for probability in probabilities:
        at_or_below, below = (
            np.flatnonzero(censoring_survival <= 1 - probability + tolerance)
            for tolerance in (TIE_TOLERANCE, -TIE_TOLERANCE)
        )
        end = times[below[0]] if len(below) else years.max(initial=0)
        quantiles.append(float(times[at_or_below[0]] + end) / 2 if len(at_or_below) else None)
    return quantiles
