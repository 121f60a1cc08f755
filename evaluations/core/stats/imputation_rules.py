"""Rules that combine estimates, tests and intervals over imputed datasets."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from evaluations.core.stats.intervals import IDENTITY_SCALE, Interval, Scale, WaldInterval
from registry.core.base.array_types import FloatArray

MAX_Z = 12.0
MAX_BRACKET_STEPS = 8
"""A limit that is more than 2 to this power of standard errors from the estimate is unbounded."""


def _compute_between_variance(values: FloatArray) -> float:
    """Return the variance of `values` between datasets, plus the variance of their mean."""
    return float((1 + 1 / len(values)) * values.var(ddof=1))


def apply_rubins_rules(intervals: Sequence[WaldInterval]) -> WaldInterval:
    """Return the t interval that pools `intervals`, one per dataset and all on one scale (Rubin 1987).

    The degrees of freedom are Rubin's, combined by Satterthwaite's rule with those of `intervals` if they are finite.
    """
    centers = np.array([interval.center for interval in intervals])
    within_variance = float(np.mean([interval.se**2 for interval in intervals]))
    between_variance = _compute_between_variance(centers)
    missing_fraction = between_variance / (within_variance + between_variance)
    inverse_df = missing_fraction**2 / (len(intervals) - 1)
    inverse_df += (1 - missing_fraction) ** 2 / min(interval.df for interval in intervals)
    return WaldInterval(
        intervals[0].scale,
        float(centers.mean()),
        math.sqrt(within_variance + between_variance),
        1 / inverse_df if inverse_df > 1e-12 else math.inf,
    )


class PooledTest(NamedTuple):
    statistic: float
    """The χ² statistic that would have the same p-value without missing data."""
    p: float


def pool_chi_squared(statistics: FloatArray, df: float) -> PooledTest:
    """Return the D2 test of the χ² `statistics` on `df` degrees of freedom (Li, Meng, Raghunathan and Rubin 1991)."""
    dataset_count, variance_increase = len(statistics), _compute_between_variance(np.sqrt(statistics))
    f_statistic = statistics.mean() / df - variance_increase * (dataset_count + 1) / (dataset_count - 1)
    f_statistic = max(float(f_statistic) / (1 + variance_increase), 0.0)
    denominator_df = df ** (-3 / dataset_count) * (dataset_count - 1) * (1 + 1 / max(variance_increase, 1e-4)) ** 2
    p_value = float(special.fdtrc(df, denominator_df, f_statistic))
    return PooledTest(min(float(special.chdtri(df, p_value)), df * f_statistic), p_value)


def pool_one_sided_p(z_statistics: FloatArray) -> float:
    """Return the upper-tail p-value of `z_statistics`, by Rubin's rules with a variance of 1 (Licht 2010)."""
    pooled_interval = apply_rubins_rules(
        [WaldInterval(IDENTITY_SCALE, z, 1.0) for z in np.clip(np.nan_to_num(z_statistics), -MAX_Z, MAX_Z)]
    )
    return float(special.stdtr(pooled_interval.df, -pooled_interval.center / pooled_interval.se))


@dataclass(frozen=True)
class PooledInterval(Interval):
    """The values that the pooled one-sided p-values of `intervals`, one per dataset, do not reject.

    Unlike Rubin's interval, it keeps their small-sample corrections: if all of `intervals` are equal, so is it.
    """

    intervals: tuple[Interval, ...]
    rubin_interval: WaldInterval

    def get_center(self) -> float:
        return float(self.rubin_interval.scale.inverse(self.rubin_interval.center))

    def compute_p_value(self, bound: float) -> float:
        is_estimate_above = self.get_center() > bound
        z_statistics = [
            -special.ndtri(interval.compute_p_value(bound) / 2)
            * (1 if (interval.get_center() > bound) == is_estimate_above else -1)
            for interval in self.intervals
        ]
        return min(2 * pool_one_sided_p(np.array(z_statistics)), 1.0)

    def compute_limits(self, alpha: float) -> tuple[float, float]:
        return self._find_limit(alpha, -1), self._find_limit(alpha, 1)

    def _find_limit(self, alpha: float, side: int) -> float:
        from scipy import optimize  # It is slow to import, and only an imputed study needs it.

        def get_bound(distance: float) -> float:
            normal_interval = self.rubin_interval
            return float(normal_interval.scale.inverse(normal_interval.center + side * distance * normal_interval.se))

        def compute_excess_p(distance: float) -> float:
            return self.compute_p_value(get_bound(distance)) - alpha if distance else 1 - alpha

        previous_distance = 0.0
        for distance in 2.0 ** np.arange(1, MAX_BRACKET_STEPS + 1):
            if compute_excess_p(distance) < 0:
                return get_bound(optimize.brentq(compute_excess_p, previous_distance, distance, xtol=1e-6))
            previous_distance = distance
        return side * math.inf

    def approximate_normal(self, estimate: float, scale: Scale) -> WaldInterval | None:
        return self.rubin_interval.approximate_normal(estimate, scale)
