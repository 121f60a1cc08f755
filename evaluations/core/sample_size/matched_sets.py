"""The estimator of conditional logistic regression, in sets of one case and several matched controls."""

import math

import numpy as np

from evaluations.core.data.errors import NotEstimableError
from evaluations.core.sample_size.approximations import SMALLER_EFFECT_FRACTION, NormalApproximation
from evaluations.core.stats.intervals import LOG_SCALE
from registry.core.base.array_types import FloatArray

DRAW_COUNT = 120_000
"""The number of patients in the sets over which the information is averaged. Their seed is fixed."""


def approximate_conditional_ratio(
    exposure: FloatArray, ratio: float, controls_per_case: float, *, is_per_sample_sd: bool
) -> NormalApproximation:
    """Return the approximation of `ratio` per unit of `exposure`, which has a value for each score point.

    If `is_per_sample_sd` is true, the unit is the SD of `exposure` in the assayed patients.
    """
    if not float(controls_per_case).is_integer():
        raise NotEstimableError(
            f"With matched sets, `controls_per_case` must be an integer, got {controls_per_case:g}."
        )
    set_size, log_ratio = int(controls_per_case) + 1, math.log(ratio)

    def compute_case_masses(effect: FloatArray) -> FloatArray:
        return np.exp(effect - effect.max()) / np.exp(effect - effect.max()).sum()

    for _ in range(4 * is_per_sample_sd):
        masses = compute_case_masses(log_ratio * exposure) + controls_per_case / len(exposure)
        exposure = exposure / math.sqrt(np.cov(exposure, aweights=masses, ddof=0))
    rng, set_count = np.random.default_rng(1), DRAW_COUNT // set_size
    controls = rng.permutation(np.resize(exposure, set_count * (set_size - 1))).reshape(set_count, -1)

    def compute_sd(coefficient: float) -> float:
        case_quantiles = np.cumsum(compute_case_masses(coefficient * exposure))
        cases = exposure[np.searchsorted(case_quantiles, (np.arange(set_count) + 0.5) / set_count)]
        members = np.column_stack([cases, controls])
        weights = np.exp(coefficient * (members - members.mean()))
        weights /= weights.sum(axis=1, keepdims=True)
        information = np.mean(np.vecdot(weights, members**2) - np.vecdot(weights, members) ** 2)
        return math.sqrt(set_size / information)

    sd, change = compute_sd(log_ratio), (1 - SMALLER_EFFECT_FRACTION) * log_ratio
    return NormalApproximation(
        value=ratio,
        event_proportion=1 / set_size,
        sd=sd,
        scale=LOG_SCALE,
        log_sd_slope=math.log(sd / compute_sd(log_ratio - change)) / change if change else 0.0,
        has_likelihood_root=True,
        is_discrete=len(np.unique(exposure)) == 2,
    )
