"""Firth's penalty, for a coefficient whose likelihood has no maximum (Heinze and Schemper 2001, 2002)."""

import math
from dataclasses import dataclass

import numpy as np

from evaluations.core.stats.intervals import Interval, Scale, WaldInterval, compute_chi_squared_p, compute_critical_z
from evaluations.core.stats.likelihoods import Derivatives
from evaluations.core.stats.newton import Maximum, Objective, invert_information, maximize_likelihood
from registry.core.base.array_types import FloatArray, IntArray

_DIFFERENCE_STEP = 1e-4
"""The finite-difference step. It is scaled up for large coefficients, where rounding error would dominate."""
_MAX_SEARCH_DISTANCE = 1e6
"""The search distance in standard errors. A limit that is not found within it is infinite."""


def add_firth_penalty(derivatives: Objective) -> Objective:
    """Return the objective `derivatives`, for one sample, plus half the log determinant of its information.

    The penalty's gradient is computed by batched central differences, so that any likelihood is supported.
    """

    def compute_penalized(coefficients: FloatArray, rows: IntArray) -> Derivatives:
        column_count = coefficients.shape[1]
        step = _DIFFERENCE_STEP * np.maximum(np.abs(coefficients[0]) / 10, 1)
        perturbed_coefficients = coefficients + step * np.concatenate(
            [np.zeros((1, column_count)), np.eye(column_count), -np.eye(column_count)]
        )
        loglik, score, information = derivatives(perturbed_coefficients, rows)
        penalty = np.linalg.slogdet(information).logabsdet / 2
        gradient = (penalty[1 : column_count + 1] - penalty[column_count + 1 :]) / (2 * step)
        return Derivatives(loglik[:1] + penalty[0], score[:1] + gradient, information[:1])

    return compute_penalized


def fit_constrained(derivatives: Objective, start: FloatArray, column: int, value: float) -> Maximum:
    """Maximise over all coefficients but `column`, which is fixed at `value`. The result omits that column.

    `derivatives` is the objective, and `start` holds the initial coefficients.
    """
    free_indices = np.delete(np.arange(start.shape[1]), column)

    def compute_derivatives(free_coefficients: FloatArray, rows: IntArray) -> Derivatives:
        loglik, score, information = derivatives(np.insert(free_coefficients, column, value, axis=1), rows)
        return Derivatives(loglik, score[:, free_indices], information[:, free_indices][:, :, free_indices])

    return maximize_likelihood(compute_derivatives, start[:, free_indices], 1e-8)


@dataclass(frozen=True)
class ProfileInterval(Interval):
    """The profile penalized-likelihood interval of one coefficient."""

    derivatives: Objective
    maximum: Maximum
    column: int
    scale: Scale

    @property
    def _wald(self) -> WaldInterval:
        variance = invert_information(self.maximum.information)[0, self.column, self.column]
        return WaldInterval(self.scale, float(self.maximum.coefficients[0, self.column]), math.sqrt(variance))

    def get_center(self) -> float:
        return float(self.scale.inverse(self.maximum.coefficients[0, self.column]))

    def _fit_constrained(self, value: float) -> Maximum:
        """Maximise over the other coefficients, with this one fixed at `value`."""
        covariance = invert_information(self.maximum.information)[0, self.column]
        start = self.maximum.coefficients + covariance * (value - self._wald.center) / covariance[self.column]
        return fit_constrained(self.derivatives, start, self.column, value)

    def _compute_deviance(self, constrained_fit: Maximum) -> float:
        deviance = 2 * float(self.maximum.loglik[0] - constrained_fit.loglik[0])
        return max(deviance, 0.0) if math.isfinite(deviance) else 1e6

    def _compute_deviance_at(self, value: float) -> float:
        """Return the χ² statistic of the hypothesis that the coefficient equals `value`."""
        return self._compute_deviance(self._fit_constrained(value))

    def _find_limit(self, critical_z: float, side: int) -> float:
        from scipy.optimize import brentq  # slow to import, and seldom needed

        center, inner_distance, outer_distance = self._wald.center, 0.0, critical_z * self._wald.se

        def compute_excess_z(distance: float) -> float:
            return math.sqrt(self._compute_deviance_at(center + side * distance)) - critical_z

        while compute_excess_z(outer_distance) < 0:
            if outer_distance > _MAX_SEARCH_DISTANCE * self._wald.se:
                return math.inf if side > 0 else float(self.scale.inverse(-math.inf))
            inner_distance, outer_distance = outer_distance, outer_distance * 1.6
        return float(
            self.scale.inverse(center + side * brentq(compute_excess_z, inner_distance, outer_distance, xtol=1e-7))
        )

    def compute_limits(self, alpha: float) -> tuple[float, float]:
        return self._find_limit(compute_critical_z(alpha), -1), self._find_limit(compute_critical_z(alpha), 1)

    def compute_p_value(self, bound: float) -> float:
        value = self.scale.forward(bound)
        return compute_chi_squared_p(self._compute_deviance_at(value), 1) if math.isfinite(value) else 0.0

    def approximate_normal(self, estimate: float, scale: Scale) -> WaldInterval | None:
        return self._wald.approximate_normal(estimate, scale)
