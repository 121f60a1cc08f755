"""Meta-analysis of independent estimates."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from evaluations.core.stats.intervals import compute_chi_squared_p
from registry.core.base.array_types import FloatArray

_MAX_ITERATIONS = 8
_CONVERGENCE_TOLERANCE = 0.05
"""The tolerance in standard errors. The last step is still taken, so the remaining error is much smaller."""


@dataclass(frozen=True)
class PooledEstimate:
    mean: float
    se: float
    """The Hartung-Knapp standard error, bounded below by the conventional one."""
    tau2: float
    i2: float
    """I² as a proportion, from 0 to 1."""
    q: float


def _compute_restricted_loglik(effects: FloatArray, variances: FloatArray, tau2: FloatArray) -> FloatArray:
    weights = 1 / (variances + tau2[:, None])
    total_weight = weights.sum(axis=1)
    residuals = effects - (weights @ effects / total_weight)[:, None]
    return np.log(weights).sum(axis=1) - np.log(total_weight) - np.vecdot(weights, residuals**2)


def _estimate_tau2(effects: FloatArray, variances: FloatArray) -> float:
    """Return the REML τ² of `effects` with `variances`, by grid refinement since the likelihood can be bimodal."""
    grid = np.append(0, np.geomspace(1e-6 * variances.min(), 10 * (np.ptp(effects) ** 2 + variances.max()), 200))
    for _ in range(5):
        best_index = int(np.argmax(_compute_restricted_loglik(effects, variances, grid)))
        tau2 = float(grid[best_index])
        grid = np.linspace(grid[max(best_index - 1, 0)], grid[min(best_index + 1, len(grid) - 1)], 41)
    return tau2 if tau2 > 1e-6 * variances.min() else 0.0


def _compute_weighted_mean(effects: FloatArray, weights: FloatArray) -> tuple[float, float]:
    """Return the mean of `effects` with `weights`, and the weighted sum of squared deviations from it."""
    mean = float(np.average(effects, weights=weights))
    return mean, float(weights @ (effects - mean) ** 2)


def fit_random_effects(effects: FloatArray, variances: FloatArray) -> PooledEstimate:
    """Pool two or more `effects` with `variances`, as `metafor::rma(method = "REML", test = "adhoc")` does."""
    df = len(effects) - 1
    tau2 = _estimate_tau2(effects, variances)
    weights, precisions = 1 / (variances + tau2), 1 / variances
    mean, sum_of_squares = _compute_weighted_mean(effects, weights)
    typical_variance = df * precisions.sum() / (precisions.sum() ** 2 - precisions @ precisions)
    se = math.sqrt(max(sum_of_squares / df, 1) / weights.sum())
    return PooledEstimate(
        mean, se, tau2, float(tau2 / (tau2 + typical_variance)), _compute_weighted_mean(effects, precisions)[1]
    )


class Term(NamedTuple):
    """One site's estimate, linearized at the pooled value. Its variance is `dispersion / weight`."""

    value: float
    weight: float
    dispersion: float = 1.0
    """The variance multiplier, or NaN if this site cannot estimate it. Pooling uses the weighted mean over sites."""


Linearization = Callable[[float], Term]
"""Maps a pooled value to a site's term."""


@dataclass(frozen=True)
class Counts:
    """The linearization of `proportion / divisor`, for a binomial `proportion` of `trials`."""

    proportion: float
    trials: float
    divisor: float = 1.0
    dispersion: float = 1.0
    """The variance of `proportion` relative to the binomial variance, which censoring increases."""

    def __call__(self, pooled_value: float) -> Term:
        weight = self.trials * self.divisor**2 / self.compute_unit_variance(pooled_value * self.divisor)
        return Term(self.proportion / self.divisor, weight, self.dispersion)

    def get_smaller_count(self) -> float:
        return min(self.proportion, 1 - self.proportion) * self.trials

    @staticmethod
    def compute_unit_variance(proportion: float) -> float:
        """Return the variance of one trial, kept positive so that a `proportion` of 0 or 1 still has a weight."""
        proportion = min(max(proportion, 1e-9), 1 - 1e-9)
        return proportion * (1 - proportion)


def linearize_concordance(estimate: float, se: float, weight: float) -> Linearization:
    """Return the linearization of the concordance `estimate`, whose standard error is `se`.

    `weight` is proportional to its precision, and is independent of the scores.
    """
    return lambda pooled_value: Term(estimate, weight, se**2 * weight if se > 0 else math.nan)


def pool_linearized(sites: Sequence[Linearization], start: float) -> tuple[float, float]:
    """Return the random-effects mean and its standard error by quasi-likelihood, iterating from `start`.

    `sites` holds each site's linearization, a function of the pooled value. Each site's variance is evaluated at the
    pooled value. Evaluated at the site's own estimate, it would be correlated with that estimate, which biases the mean
    by an amount that does not shrink with the number of sites.
    """
    mean = start
    for _ in range(_MAX_ITERATIONS):
        site_values, weights, dispersions = np.array([linearize(mean) for linearize in sites]).T
        is_informative = np.isfinite(site_values) & (weights > 1e-9 * weights.max())
        has_dispersion = is_informative & (dispersions > 0)
        if is_informative.sum() < 2:
            return mean, math.inf
        dispersion = (
            np.average(dispersions[has_dispersion], weights=weights[has_dispersion]) if has_dispersion.any() else 1.0
        )
        pooled_fit = fit_random_effects(site_values[is_informative], dispersion / weights[is_informative])
        step, mean = pooled_fit.mean - mean, pooled_fit.mean
        if abs(step) < _CONVERGENCE_TOLERANCE * pooled_fit.se:
            break
    return mean, pooled_fit.se


def compute_gail_simon(z: FloatArray) -> tuple[float, float]:
    """Return the statistic and p-value of Gail and Simon's (1985) test that the standardized effects `z` differ in
    sign.
    """
    statistic = float(min(np.sum(z[z > 0] ** 2), np.sum(z[z < 0] ** 2)))
    max_df = len(z) - 1
    p_value = (
        sum(math.comb(max_df, df) * compute_chi_squared_p(statistic, df) for df in range(1, max_df + 1)) / 2**max_df
    )
    return statistic, p_value
