"""Small-sample likelihood inference by the modified signed root r* (Barndorff-Nielsen 1986; Pierce and Peters 1992)."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from evaluations.core.stats.firth import ProfileInterval
from evaluations.core.stats.intervals import compute_critical_z
from registry.core.base.array_types import FloatArray

MIN_ADJUSTED_ROOT = 0.2
"""Below this signed root, the r* adjustment is a ratio of rounding errors, and no significance level depends on it."""


def compute_root_adjustment(skewness: float, *, is_discrete: bool) -> float:
    """Return r* − r, the modified minus the plain signed root, for a score with this `skewness`.

    `skewness` is positive if the estimate lies in the score's long tail. If `is_discrete` is true, a continuity
    correction is subtracted. It is half a count when one small count dominates the score, where r* then matches the
    exact Poisson test. It vanishes with the skewness, because several comparable counts smooth the distribution.
    """
    return skewness / 6 - is_discrete * abs(skewness) / 2


def _modify_root(root: float, wald_z: float, *, is_discrete: bool) -> float:
    """Return the modified signed root r* from the absolute signed `root` and the Wald statistic `wald_z`.

    Their ratio measures the skewness. If `is_discrete` is true, a continuity correction is applied.
    """
    if root < MIN_ADJUSTED_ROOT:
        return root
    return root + compute_root_adjustment(6 * math.log(wald_z / root) / root, is_discrete=is_discrete)


def compute_excess_p(observed: float, expected: float, total_weight: float, variance: float) -> float:
    """Return the two-sided p-value of a group's `observed` event count, where a rank test expects `expected`.

    The count is treated as binomial out of `total_weight` events in all groups, with its dispersion set by the rank
    test's `variance`.
    """
    if not 0 < expected < total_weight or variance <= 0:
        return 1.0
    counts, means = np.array([observed, total_weight - observed]), np.array([expected, total_weight - expected])
    precision = means.prod() / total_weight / variance
    deviance = 2 * precision * float(special.xlogy(counts, counts / means).sum())
    if not counts.all():
        return _compute_boundary_p(deviance)
    wald_z = abs(np.diff(np.log(counts / means)).item()) * math.sqrt(precision * counts.prod() / total_weight)
    return min(2 * float(special.ndtr(-_modify_root(math.sqrt(max(deviance, 0)), wald_z, is_discrete=True))), 1.0)


def _compute_boundary_p(deviance: float) -> float:
    """Return the two-sided p-value of the most extreme possible outcome, from its `deviance`.

    The probability of that outcome is its likelihood ratio.
    """
    return min(2 * math.exp(-deviance / 2), 1.0)


@dataclass(frozen=True)
class ModifiedProfile(ProfileInterval):
    """The values of a finite coefficient that r* does not reject. `derivatives` are those of the plain likelihood."""

    is_discrete: bool
    finite_nuisance: list[int]
    """Indexes of the finite coefficients among the other coefficients."""

    def _compute_log_determinant(self, nuisance_information: FloatArray) -> float:
        return float(np.linalg.slogdet(nuisance_information[np.ix_(self.finite_nuisance, self.finite_nuisance)])[1])

    def _compute_deviance_at(self, value: float) -> float:
        constrained_fit = self._fit_constrained(value)
        root = math.sqrt(self._compute_deviance(constrained_fit))
        if root < MIN_ADJUSTED_ROOT:
            return root**2
        nuisance = np.delete(np.delete(self.maximum.information[0], self.column, axis=0), self.column, axis=1)
        log_ratio = self._compute_log_determinant(nuisance) - self._compute_log_determinant(
            constrained_fit.information[0]
        )
        modified_root = _modify_root(root, abs(self._wald.center - value) / self._wald.se, is_discrete=self.is_discrete)
        return max(modified_root + (log_ratio / (2 * root) if math.isfinite(log_ratio) else 0), 0) ** 2


@dataclass(frozen=True)
class SeparatedProfile(ProfileInterval):
    """The one-sided interval of an infinite coefficient.

    `derivatives` are those of the plain likelihood. `maximum` has Firth's coefficients, from which searches start, and
    the supremum of the plain log likelihood.
    """

    direction: int
    """The sign of the infinite coefficient."""

    def _compute_deviance_at(self, value: float) -> float:
        return compute_critical_z(max(_compute_boundary_p(super()._compute_deviance_at(value)), 1e-300)) ** 2

    def _find_limit(self, critical_z: float, side: int) -> float:
        if side == self.direction:
            return float(self.scale.inverse(side * math.inf)) if side < 0 else math.inf
        return (
            self.get_center()
            if self._compute_deviance_at(self._wald.center) >= critical_z**2
            else super()._find_limit(critical_z, side)
        )

    def compute_p_value(self, bound: float) -> float:
        return super().compute_p_value(bound) if self.direction * (self.get_center() - bound) > 0 else 1.0
