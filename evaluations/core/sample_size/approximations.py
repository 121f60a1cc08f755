"""Large-sample approximations of an estimator: its interval width and power, as functions of the patient count."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy import special

from evaluations.core.stats.intervals import (
    IDENTITY_SCALE,
    ClopperPearson,
    Scale,
    WaldInterval,
    Wilson,
    bisect_condition,
    compute_critical_z,
)
from registry.core.base.array_types import FloatArray

SMALLER_EFFECT_FRACTION = 0.7
"""An estimate at its critical value is about this fraction of the effect that a study has 80% power to detect."""
MAX_LOG_SD_CHANGE = 0.5
"""The limit to which the trend of a standard deviation is extrapolated from the assumed value."""


@dataclass(frozen=True, kw_only=True)
class Approximation(ABC):
    value: float
    """The assumed true value."""
    event_proportion: float | None = None
    """The expected number of observed events per usable patient, or None if the endpoint has no events."""

    @abstractmethod
    def compute_width(self, alpha: float, patient_count: float) -> float:
        """Return the expected width of the reported interval at level 1 − `alpha`, with `patient_count` patients."""

    @abstractmethod
    def compute_power(self, bound: float, side: int, alpha: float, patient_count: float) -> float:
        """Return the probability that the decision interval lies above (`side` 1) or below (`side` −1) `bound`."""


@dataclass(frozen=True)
class InfluenceDistribution:
    """The distribution of an estimator's influence function over the assayed patients. Its mean is 0."""

    masses: FloatArray
    values: FloatArray
    is_discrete: bool = False
    scale: Scale = IDENTITY_SCALE
    """The scale of `values`."""
    compute_unobserved_values: Callable[[float], FloatArray] | None = None
    """Maps the patient count to the influence of possible patients whom the interval allows for, although no sample
    has them. Each row is one of several equally likely sets."""
    _roots_by_margin: dict[float, tuple[float, float]] = field(default_factory=dict)

    @cached_property
    def variance(self) -> float:
        return float(self.masses @ self.values**2)

    @cached_property
    def _skewness(self) -> float:
        return float(self.masses @ self.values**3) / self.variance**1.5

    def find_median_maximum(self, values: FloatArray, patient_count: float) -> float:
        """Return the median of the largest of `values`, which has one for each mass, in `patient_count` patients."""
        return float(np.quantile(values, 0.5 ** (1 / patient_count), weights=self.masses, method="inverted_cdf"))

    def compute_power(self, value: float, bound: float, alpha: float, patient_count: float) -> float:
        """Return the power of the empirical likelihood test of `bound`, if the true value is `value`."""
        margin, root_count = self.scale.forward(bound) - self.scale.forward(value), math.sqrt(patient_count)
        if not math.isfinite(margin):
            return 1.0
        critical_z = compute_critical_z(alpha) + self.is_discrete * min(abs(self._skewness) / root_count, 1) / 2
        powers = [
            special.ndtr((unit_root * root_count - critical_z) / root_sd)
            for unit_root, root_sd in self._list_signed_roots(margin, patient_count)
        ]
        if self.compute_unobserved_values is not None:
            # The limit is at least the exact Poisson limit for a count of 0 unobserved patients.
            largest_values = (math.copysign(1, margin) * self.compute_unobserved_values(patient_count)).max(axis=1)
            min_margins = -math.log(alpha / 2) * largest_values / patient_count
            poisson_powers = special.ndtr((abs(margin) - min_margins) * root_count / math.sqrt(self.variance))
            powers = list(np.minimum(powers, poisson_powers))
        return float(np.mean(powers))

    def _list_signed_roots(self, margin: float, patient_count: float) -> list[tuple[float, float]]:
        side = math.copysign(1, margin)
        values = side * self.values
        if self.compute_unobserved_values is None:
            if margin not in self._roots_by_margin:
                self._roots_by_margin[margin] = self._compute_signed_root(values, abs(margin), float(values.max()))
            return [self._roots_by_margin[margin]]
        sample_maximum = self.find_median_maximum(values, patient_count)
        largest_values = np.maximum((side * self.compute_unobserved_values(patient_count)).max(axis=1), sample_maximum)
        return [self._compute_signed_root(np.minimum(values, limit), abs(margin), limit) for limit in largest_values]

    def _compute_signed_root(self, values: FloatArray, margin: float, largest_value: float) -> tuple[float, float]:
        """Return the mean for one patient of the signed root at `margin` above the mean of `values`, and its SD.

        `largest_value` is the influence of the least favourable possible patient.
        """
        residuals = margin - (values - self.masses @ values)
        # Every weight, 1 / (1 + multiplier × residual), must stay positive.
        max_multiplier = 0.999 / max(largest_value - float(self.masses @ values) - margin, 1e-3 * margin)
        log_multiplier = bisect_condition(
            lambda candidate: float(self.masses @ (residuals / (1 + math.exp(candidate) * residuals))) < 0,
            math.log(max_multiplier) - 16,
            math.log(max_multiplier),
            steps=12,
        )
        log_weights = np.log1p(math.exp(log_multiplier) * residuals)
        divergence = max(float(self.masses @ log_weights), 1e-18)
        variance = max(float(self.masses @ log_weights**2) - divergence**2, 1e-18)
        return math.sqrt(2 * divergence), math.sqrt(variance / (2 * divergence))


def compute_binomial_tail(proportion: float, trials: float, critical_value: float, side: int) -> float:
    """Return the probability that an estimate of `proportion` from `trials` is on `side` of `critical_value`.

    It is the binomial tail, averaged over the position of the critical value between two counts.
    """
    upper_tail = special.betainc(trials * critical_value + 0.5, trials * (1 - critical_value) + 0.5, proportion)
    return float(upper_tail if side > 0 else 1 - upper_tail)


@dataclass(frozen=True, kw_only=True)
class NormalApproximation(Approximation):
    """An estimator that is normal on `scale`, with a Wald interval."""

    sd: float
    """The standard error on `scale`, multiplied by the square root of the patient count."""
    scale: Scale = IDENTITY_SCALE
    log_sd_slope: float = 0.0
    """The derivative of log `sd` with respect to the true value on `scale`."""
    parameter_count: int = 0
    """The number of patients that a small-sample variance formula subtracts."""
    has_t_interval: bool = False
    has_likelihood_root: bool = False
    """Whether the modified signed likelihood root must also exclude the bound."""
    is_discrete: bool = False
    """Whether that root has a continuity correction."""
    influence: InfluenceDistribution | None = None
    """If set, an empirical likelihood interval must also exclude the bound."""
    joint_test: tuple[int, float] | None = None
    """The degrees of freedom, and the noncentrality per patient, of a χ² test that must also be significant."""
    second_interval: Approximation | None = None
    """If set, that estimator's interval must also exclude the bound."""

    def compute_width(self, alpha: float, patient_count: float) -> float:
        lower_limit, upper_limit = self._build_interval(patient_count).compute_limits(alpha)
        return upper_limit - lower_limit

    def compute_power(self, bound: float, side: int, alpha: float, patient_count: float) -> float:
        interval = self._build_interval(patient_count)
        distance = side * (interval.center - self.scale.forward(bound))
        if not distance > 0:
            return 0.0
        if math.isinf(distance):
            return 1.0
        critical_z = -float(special.stdtrit(interval.df, alpha / 2))
        powers = [self._compute_test_power(distance, side, interval.se, critical_z, anchor=1)]
        if self.has_likelihood_root:
            critical_z += self.is_discrete * abs(self.log_sd_slope) * interval.se
            powers.append(self._compute_test_power(distance, side, interval.se, critical_z, anchor=2 / 3))
        if self.influence:
            powers.append(self.influence.compute_power(self.value, bound, alpha, patient_count))
        if self.joint_test:
            df, noncentrality = self.joint_test
            powers.append(1 - float(special.chndtr(special.chdtri(df, alpha), df, noncentrality * patient_count)))
        if self.second_interval:
            powers.append(self.second_interval.compute_power(bound, side, alpha, patient_count))
        return min(powers)

    def _build_interval(self, patient_count: float) -> WaldInterval:
        residual_count = max(patient_count - self.parameter_count, 1)
        df = residual_count if self.has_t_interval else math.inf
        return WaldInterval(self.scale, self.scale.forward(self.value), self.sd / math.sqrt(residual_count), df)

    def _compute_test_power(self, distance: float, side: int, se: float, critical_z: float, *, anchor: float) -> float:
        """Return the power of a test of a bound that is `distance` from the true value, whose standard error is `se`.

        The test evaluates the standard error at the fraction `anchor` of the way from the bound to the estimate: 1 for
        Wald's, and about 2/3 for a likelihood ratio.
        """

        def compute_se(offset: float) -> float:
            log_change = self.log_sd_slope * side * (offset - distance)
            return se * math.exp(min(max(log_change, -MAX_LOG_SD_CHANGE), MAX_LOG_SD_CHANGE))

        critical_offset = critical_z * se
        for _ in range(8):
            critical_offset = critical_z * compute_se(anchor * critical_offset)
        return float(special.ndtr((distance - critical_offset) / compute_se((distance + critical_offset) / 2)))


@dataclass(frozen=True, kw_only=True)
class JackknifeApproximation(Approximation):
    """A weighted coefficient, whose Student's t interval has one limit extended for skewness.

    A few heavily weighted controls give most of its variance, so the interval depends on the tails of `influence`.
    """

    influence: InfluenceDistribution
    scale: Scale
    reports_extended_limit: bool

    def _compute_terms(self, alpha: float, patient_count: float) -> tuple[float, float, float, float]:
        """Return the standard error, its degrees of freedom, the skewness, and the shift in standard errors."""
        masses, values = self.influence.masses, self.influence.values
        limit = self.influence.find_median_maximum(np.abs(values), patient_count)
        second, third, fourth = (float(masses @ values.clip(-limit, limit) ** power) for power in (2, 3, 4))
        skewness = third / second**1.5 / math.sqrt(patient_count)
        shift = skewness * (2 * compute_critical_z(alpha) ** 2 + 1) / 6
        se = math.sqrt(self.influence.variance / patient_count)
        return se, patient_count * second**2 / fourth, skewness, shift

    def compute_width(self, alpha: float, patient_count: float) -> float:
        se, df, _, shift = self._compute_terms(alpha, patient_count)
        center, margin = self.scale.forward(self.value), -float(special.stdtrit(df, alpha / 2))
        shift *= self.reports_extended_limit
        upper_limit, lower_limit = center + se * (margin + max(shift, 0)), center - se * (margin - min(shift, 0))
        return self.scale.inverse(upper_limit) - self.scale.inverse(lower_limit)

    def compute_power(self, bound: float, side: int, alpha: float, patient_count: float) -> float:
        se, df, skewness, shift = self._compute_terms(alpha, patient_count)
        margin = -float(special.stdtrit(df, alpha / 2)) + max(-side * shift, 0)
        distance = side * (self.scale.forward(self.value) - self.scale.forward(bound)) / se
        # The estimated standard error varies, and is correlated with the estimate.
        variance = max(1 + margin**2 / (4 * df) - margin * side * skewness, 0.25)
        return float(special.ndtr((distance - margin) / math.sqrt(variance))) if distance > 0 else 0.0


@dataclass(frozen=True, kw_only=True)
class ProportionApproximation(Approximation):
    """A proportion divided by `divisor`, which is decided by a Clopper-Pearson interval.

    The trial counts are per patient. They are equal for a binomial proportion, and differ under censoring.
    """

    trials: float
    """The number of trials that gives the estimator's true variance."""
    reported_trials: float | None = None
    decision_trials: float | None = None
    scale: Scale | None = None
    """The scale of the reported Wald interval, or None for Wilson's interval."""
    divisor: float = 1.0
    extra_success: float = 1.0
    extra_failure: float = 1.0
    count_variance: float = 0.0
    """The variance per patient that unequal censoring weights add to the count, which makes it less discrete."""
    variance_ratio: float = 1.0
    """The variance of the proportion, divided by that of the difference on which the decision is based."""

    def compute_width(self, alpha: float, patient_count: float) -> float:
        proportion, trials = self.value * self.divisor, (self.reported_trials or self.trials) * patient_count
        se = math.sqrt(proportion * (1 - proportion) / trials) / self.divisor
        wald_interval = WaldInterval.from_estimate(self.value, se, self.scale) if self.scale else None
        lower_limit, upper_limit = (wald_interval or Wilson(proportion, trials)).compute_limits(alpha)
        return upper_limit - lower_limit

    def compute_power(self, bound: float, side: int, alpha: float, patient_count: float) -> float:
        null_proportion, proportion = bound * self.divisor, self.value * self.divisor
        if not (side * (self.value - bound) > 0 and 0 < null_proportion < 1):
            return float(side * (self.value - bound) > 0)
        interval = ClopperPearson(
            proportion,
            (self.decision_trials or self.trials) * patient_count,
            extra_success=self.extra_success,
            extra_failure=self.extra_failure,
            count_step=(1 + math.exp(-2 * math.pi**2 * self.count_variance * patient_count)) / 2,
        ).scale_trials(self.variance_ratio)

        def excludes_bound(estimate: float) -> bool:
            return replace(interval, proportion=estimate).compute_p_value(null_proportion) < alpha

        if not excludes_bound(float(side > 0)):
            return 0.0
        critical_value = bisect_condition(excludes_bound, null_proportion, float(side > 0), steps=20)
        return compute_binomial_tail(
            proportion, self.trials * self.variance_ratio * patient_count, critical_value, side
        )
