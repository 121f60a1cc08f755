"""Confidence intervals as objects that compute their limits at any level, and so can be inverted to a p-value."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from registry.core.base.array_types import FloatArray


@dataclass(frozen=True)
class Scale:
    """An increasing transformation under which an estimate is approximately normal."""

    forward: Callable[[float], float]
    inverse: Callable[[float], float]
    derivative: Callable[[float], float]


MAX_LOG_VALUE = 700
"""`exp` overflows shortly beyond this value."""

IDENTITY_SCALE = Scale(float, float, lambda x: 1.0)
LOG_SCALE = Scale(
    lambda x: math.log(x) if x > 0 else -math.inf, lambda y: math.exp(min(y, MAX_LOG_VALUE)), lambda x: 1 / x
)
LOGIT_SCALE = Scale(lambda x: special.logit(min(max(x, 0), 1)), special.expit, lambda x: 1 / (x * (1 - x)))
FISHER_SCALE = Scale(
    lambda x: np.arctanh(np.clip(x, -1 + 1e-12, 1 - 1e-12)), np.tanh, lambda x: 1 / max(1 - x**2, 1e-12)
)
LOG_LOG_SCALE = Scale(
    lambda x: -LOG_SCALE.forward(-LOG_SCALE.forward(x)),
    lambda y: math.exp(-LOG_SCALE.inverse(-y)),
    lambda x: -1 / (x * math.log(x)),
)
COMPLEMENTARY_LOG_LOG_SCALE = Scale(
    lambda x: -LOG_LOG_SCALE.forward(1 - x),
    lambda y: 1 - LOG_LOG_SCALE.inverse(-y),
    lambda x: LOG_LOG_SCALE.derivative(1 - x),
)


def compute_critical_z(alpha: float) -> float:
    return -float(special.ndtri(alpha / 2))


def compute_chi_squared_p(statistic: float, df: float) -> float:
    return float(special.chdtrc(df, max(statistic, 0.0)))


def bisect_condition(predicate: Callable[[float], bool], low: float, high: float, steps: int = 45) -> float:
    """Return the point at which `predicate`, false at `low` and true at `high`, becomes true.

    The search takes `steps` bisection steps.
    """
    for _ in range(steps):
        midpoint = (low + high) / 2
        low, high = (low, midpoint) if predicate(midpoint) else (midpoint, high)
    return high


class Interval(ABC):
    @abstractmethod
    def compute_limits(self, alpha: float) -> tuple[float, float]:
        """Return the two-sided limits at confidence level 1 − `alpha`."""

    def get_center(self) -> float:
        """Return a value that the interval contains at every confidence level."""
        return sum(self.compute_limits(0.999)) / 2

    def compute_p_value(self, bound: float) -> float:
        """Return the smallest alpha at which the interval excludes `bound`."""

        def contains_bound(critical_z: float) -> bool:
            lower_limit, upper_limit = self.compute_limits(2 * special.ndtr(-critical_z))
            return not (lower_limit > bound or upper_limit < bound)

        return float(2 * special.ndtr(-bisect_condition(contains_bound, 0.0, 12.0)))

    @abstractmethod
    def approximate_normal(self, estimate: float, scale: Scale) -> "WaldInterval | None":
        """Return the normal approximation of `estimate` on `scale`, or None if there is none.

        It is used to pool and compare estimates.
        """


@dataclass(frozen=True)
class WaldInterval(Interval):
    """A Wald interval on `scale`, or a Student's t interval if `df` is finite."""

    scale: Scale
    center: float
    se: float
    df: float = math.inf

    @classmethod
    def from_estimate(cls, estimate: float, se: float, scale: Scale) -> "WaldInterval | None":
        """Return the delta-method interval of an untransformed `estimate`; None at the boundary of `scale` or if `se`
        is degenerate.
        """
        center = scale.forward(estimate)
        if not math.isfinite(center) or not 1e-12 < se < math.inf:
            return None
        return cls(scale, center, se * scale.derivative(estimate))

    def compute_limits(self, alpha: float) -> tuple[float, float]:
        margin = -special.stdtrit(self.df, alpha / 2) * self.se
        return float(self.scale.inverse(self.center - margin)), float(self.scale.inverse(self.center + margin))

    def compute_p_value(self, bound: float) -> float:
        return float(2 * special.stdtr(self.df, -abs(self.center - self.scale.forward(bound)) / self.se))

    def approximate_normal(self, estimate: float, scale: Scale) -> "WaldInterval | None":
        if scale is self.scale:
            return self
        midpoint = self.scale.inverse(self.center)
        is_in_domain = math.isfinite(self.scale.forward(midpoint))
        return (
            WaldInterval.from_estimate(midpoint, self.se / self.scale.derivative(midpoint), scale)
            if is_in_domain
            else None
        )


@dataclass(frozen=True)
class Proportion(Interval):
    """An interval for a `proportion` of `trials`, which may be fractional, divided by `divisor`."""

    proportion: float
    trials: float
    divisor: float = 1.0

    def approximate_normal(self, estimate: float, scale: Scale) -> WaldInterval | None:
        proportion, trials = self.proportion, self.trials
        if proportion in (0, 1):
            # A continuity correction of 0.5 lets a site with no successes or no failures be pooled.
            proportion, trials = (proportion * trials + 0.5) / (trials + 1), trials + 1
        return WaldInterval.from_estimate(
            proportion / self.divisor, math.sqrt(proportion * (1 - proportion) / trials) / self.divisor, scale
        )


class Wilson(Proportion):
    def compute_limits(self, alpha: float) -> tuple[float, float]:
        correction = compute_critical_z(alpha) ** 2 / self.trials
        center = self.proportion + correction / 2
        margin = math.sqrt(correction * (self.proportion * (1 - self.proportion) + correction / 4))
        return max(center - margin, 0) / (1 + correction) / self.divisor, min(
            (center + margin) / (1 + correction), 1
        ) / self.divisor


@dataclass(frozen=True)
class ClopperPearson(Proportion):
    extra_success: float = 1.0
    extra_failure: float = 1.0
    """The weight of the additional trial in each exact limit. Censoring can make it greater than 1."""
    count_step: float = 1.0
    """The spacing, in trials, of the possible success counts. The continuity correction is half of it."""

    def scale_trials(self, factor: float) -> "ClopperPearson":
        """Return the interval for the same counts with their variance divided by `factor`."""
        return replace(
            self,
            trials=self.trials * factor,
            extra_success=1 + (self.extra_success - 1) * factor,
            extra_failure=1 + (self.extra_failure - 1) * factor,
            count_step=self.count_step * factor,
        )

    def _compute_beta_shapes(self, proportion: float, extra_weight: float) -> tuple[float, float]:
        """Return the shapes of the beta distribution whose quantile is the lower limit of `proportion`.

        `extra_weight` is the weight of one additional failure.
        """
        shift = (1 - self.count_step) / 2
        return proportion * self.trials + shift, (1 - proportion) * self.trials + extra_weight - shift

    def compute_limits(self, alpha: float) -> tuple[float, float]:
        success_limit, failure_limit = (
            float(special.betaincinv(*self._compute_beta_shapes(proportion, extra_weight), alpha / 2))
            if proportion
            else 0.0
            for proportion, extra_weight in (
                (self.proportion, self.extra_failure),
                (1 - self.proportion, self.extra_success),
            )
        )
        return success_limit / self.divisor, (1 - failure_limit) / self.divisor

    def compute_p_value(self, bound: float) -> float:
        null_proportion = min(max(bound * self.divisor, 0), 1)
        tails = (
            special.betainc(*self._compute_beta_shapes(proportion, extra_weight), null_value) if proportion else 1.0
            for proportion, extra_weight, null_value in (
                (self.proportion, self.extra_failure, null_proportion),
                (1 - self.proportion, self.extra_success, 1 - null_proportion),
            )
        )
        return float(min(2 * min(tails), 1))


@dataclass(frozen=True)
class ExactOdds(Interval):
    """An interval for a / (a + b), from intervals for independent `a` and `b` (Donner and Zou's MOVER-R)."""

    a: Proportion
    b: Proportion

    def compute_limits(self, alpha: float) -> tuple[float, float]:
        return self._find_lower_limit(self.a, self.b, alpha), 1 - self._find_lower_limit(self.b, self.a, alpha)

    @staticmethod
    def _find_lower_limit(numerator: Proportion, denominator: Proportion, alpha: float) -> float:
        numerator_estimate, denominator_estimate = (
            numerator.proportion / numerator.divisor,
            denominator.proportion / denominator.divisor,
        )
        lower_a, upper_b = numerator.compute_limits(alpha)[0], denominator.compute_limits(alpha)[1]
        constant_term, quadratic_term = (
            lower_a * (2 * numerator_estimate - lower_a),
            upper_b * (2 * denominator_estimate - upper_b),
        )
        root = math.sqrt(max((numerator_estimate * denominator_estimate) ** 2 - constant_term * quadratic_term, 0))
        return (
            constant_term / (constant_term + numerator_estimate * denominator_estimate + root) if constant_term else 0.0
        )

    def approximate_normal(self, estimate: float, scale: Scale) -> WaldInterval | None:
        return None


@dataclass(frozen=True)
class Envelope(Interval):
    """The smallest interval that contains all of `intervals`. Its normal approximation is that of the first."""

    intervals: tuple[Interval, ...]

    def compute_limits(self, alpha: float) -> tuple[float, float]:
        lower_limits, upper_limits = zip(*(interval.compute_limits(alpha) for interval in self.intervals), strict=True)
        return min(lower_limits), max(upper_limits)

    def get_center(self) -> float:
        return self.intervals[0].get_center()

    def compute_p_value(self, bound: float) -> float:
        if len({interval.get_center() > bound for interval in self.intervals}) > 1:
            return 1.0
        return max(interval.compute_p_value(bound) for interval in self.intervals)

    def approximate_normal(self, estimate: float, scale: Scale) -> WaldInterval | None:
        return self.intervals[0].approximate_normal(estimate, scale)


@dataclass(frozen=True)
class Percentile(Interval):
    """A bootstrap percentile interval from the sorted `values`.

    Beyond the extreme values, limits are extrapolated with normal tails. Otherwise no p-value could be below 2 /
    resamples, and a multiplicity procedure could fail a hypothesis regardless of the evidence.
    """

    values: FloatArray

    def compute_limits(self, alpha: float) -> tuple[float, float]:
        resample_count = len(self.values)
        rank = (resample_count + 1) * alpha / 2
        lower_limit, upper_limit = np.interp(
            [rank, resample_count + 1 - rank], np.arange(1, resample_count + 1), self.values
        )
        excess_z = compute_critical_z(alpha) - compute_critical_z(2 / (resample_count + 1))
        extrapolation = excess_z * self.values.std(ddof=1) if excess_z > 0 else 0.0
        return float(lower_limit - extrapolation), float(upper_limit + extrapolation)

    def approximate_normal(self, estimate: float, scale: Scale) -> WaldInterval | None:
        return WaldInterval.from_estimate(estimate, float(self.values.std(ddof=1)), scale)


@dataclass(frozen=True)
class Combination(Interval):
    """An interval for a weighted sum of independent estimates, with margins added in quadrature (Zou and Donner's
    MOVER).
    """

    terms: tuple[tuple[float, float, Interval], ...]
    """Each term's weight, estimate and interval."""

    def compute_limits(self, alpha: float) -> tuple[float, float]:
        weighted_sum = sum(weight * estimate for weight, estimate, _ in self.terms)
        margins = [
            [0, *(weight * (limit - estimate) for limit in interval.compute_limits(alpha))]
            for weight, estimate, interval in self.terms
        ]
        return weighted_sum - math.hypot(*map(min, margins)), weighted_sum + math.hypot(*map(max, margins))

    def approximate_normal(self, estimate: float, scale: Scale) -> WaldInterval | None:
        lower_limit, upper_limit = self.compute_limits(0.05)
        return WaldInterval.from_estimate(estimate, (upper_limit - lower_limit) / (2 * compute_critical_z(0.05)), scale)
