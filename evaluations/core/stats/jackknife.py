"""Jackknife inference for a regression with sampling weights, whose model-based variance is invalid."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from evaluations.core.stats.intervals import Interval, Scale, WaldInterval, compute_critical_z
from evaluations.core.stats.newton import build_objective, maximize_likelihood
from evaluations.core.stats.regression import Regression
from registry.core.base.array_types import FloatArray

REFIT_COUNT = 20
"""The number of most influential patients who are deleted exactly. The linear approximation suffices for the rest."""
REFIT_TOLERANCE = 1e-4


def compute_dfbeta(fit: Regression, score_residuals: FloatArray) -> FloatArray:
    """Return each coefficient of `fit` minus its value without each patient, indexed (patient, retained column).

    Values are one-step approximations from `score_residuals`. The `REFIT_COUNT` most influential patients are refitted
    exactly.
    """
    dfbeta = score_residuals @ fit.covariance
    variance_fractions = dfbeta**2 / np.maximum(np.sum(dfbeta**2, axis=0), np.finfo(float).tiny)
    rows = np.argsort(-variance_fractions.max(axis=1), kind="stable")[:REFIT_COUNT]
    counts = np.ones((len(rows), len(dfbeta)))
    counts[np.arange(len(rows)), rows] = 0
    start = np.repeat(fit.maximum.coefficients, len(rows), axis=0)
    dfbeta[rows] = (
        start
        - maximize_likelihood(build_objective(fit.likelihood, fit.design, counts), start, REFIT_TOLERANCE).coefficients
    )
    return dfbeta


def compute_effective_count(dfbeta: FloatArray) -> FloatArray:
    """Return, for each column of `dfbeta`, Kish's effective number of the patients who contribute its variance."""
    return np.sum(dfbeta**2, axis=0) ** 2 / np.sum(dfbeta**4, axis=0)


@dataclass(frozen=True, eq=False)
class JackknifeInterval(Interval):
    """Student's interval, with one limit extended by the Cornish-Fisher term for bias and skewness.

    A sample tends to miss the rare controls with high scores, who carry large weights. Its coefficient is then too
    high and its variance too low together, so a symmetric sandwich interval meets about 7% of false claims.
    """

    scale: Scale
    center: float
    dfbeta: FloatArray

    @property
    def t_interval(self) -> WaldInterval:
        se = float(np.linalg.norm(self.dfbeta))
        return WaldInterval(self.scale, self.center, se, float(compute_effective_count(self.dfbeta)))

    def compute_limits(self, alpha: float) -> tuple[float, float]:
        t_interval = self.t_interval
        margin = -special.stdtrit(t_interval.df, alpha / 2) * t_interval.se
        shift = (
            self.dfbeta.sum() + np.sum(self.dfbeta**3) / t_interval.se**2 * (2 * compute_critical_z(alpha) ** 2 + 1) / 6
        )
        lower_limit, upper_limit = self.center - margin + min(shift, 0), self.center + margin + max(shift, 0)
        return float(self.scale.inverse(lower_limit)), float(self.scale.inverse(upper_limit))

    def approximate_normal(self, estimate: float, scale: Scale) -> WaldInterval | None:
        return WaldInterval(self.scale, self.center, self.t_interval.se, math.inf).approximate_normal(estimate, scale)


def compute_wald_test(coefficients: FloatArray, dfbeta: FloatArray) -> tuple[float, float]:
    """Return the Wald statistic for all `coefficients` being 0, and its p-value from the F distribution.

    The covariance and the denominator degrees of freedom are estimated from `dfbeta`.
    """
    statistic = float(coefficients @ np.linalg.solve(dfbeta.T @ dfbeta, coefficients))
    df = len(coefficients)
    return statistic, float(special.fdtrc(df, compute_effective_count(dfbeta).min(), statistic / df))
