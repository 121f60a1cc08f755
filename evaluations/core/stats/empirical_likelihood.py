"""Empirical likelihood interval for a statistic that is approximately a sum over patients (Owen 2001)."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from evaluations.core.stats.intervals import Interval, Scale, WaldInterval, bisect_condition, compute_critical_z
from evaluations.core.stats.signed_root import compute_root_adjustment
from registry.core.base.array_types import FloatArray

EMPIRICAL_LIKELIHOOD_METHOD = "Empirical likelihood"
BISECTION_STEPS = 36
MAX_TILT = 1 - 1e-9


@dataclass(frozen=True)
class Influence:
    """The change in a statistic that one additional patient causes."""

    observed: FloatArray
    """The influence of a copy of each patient. The values sum to 0."""
    unobserved: FloatArray
    """The influence of a patient with the same predictions and either outcome, indexed (outcome, patient)."""
    is_discrete: bool = False
    """Whether the statistic counts patients, and so needs a continuity correction."""

    def __sub__(self, other: "Influence") -> "Influence":
        return Influence(self.observed - other.observed, self.unobserved - other.unobserved, self.is_discrete)


@dataclass(frozen=True)
class EmpiricalLikelihood(Interval):
    """The empirical likelihood interval: the values that reweighting reaches without a significant likelihood loss.

    The support includes the least favourable possible patient, even if the sample has none. The bootstrap omits that
    patient, which is why its intervals are too narrow when events are few.
    """

    estimate: float
    influence: Influence
    multiplicity: float = 1.0
    """The number of patients that each value of `influence.observed` represents."""

    @classmethod
    def from_standard_error(cls, estimate: float, se: float, influence: Influence) -> "EmpiricalLikelihood":
        """Return the interval around `estimate` with standard error `se`, and the distribution shape of `influence`."""
        centered_values = influence.observed - influence.observed.mean()
        norm = float(np.linalg.norm(centered_values))
        return cls(estimate, replace(influence, observed=centered_values * (se / norm if norm > 1e-12 else 0.0)))

    def scale_sample_size(self, factor: float) -> "EmpiricalLikelihood":
        """Return the interval for a sample with the same distribution and `factor` times as many patients."""
        scaled_influence = replace(
            self.influence, observed=self.influence.observed / factor, unobserved=self.influence.unobserved / factor
        )
        return EmpiricalLikelihood(self.estimate, scaled_influence, self.multiplicity * factor)

    def get_center(self) -> float:
        return self.estimate

    def compute_limits(self, alpha: float) -> tuple[float, float]:
        return self.find_limit(alpha, -1), self.find_limit(alpha, 1)

    def find_limit(self, alpha: float, side: int) -> float:
        """Return the lower 1 − `alpha` confidence limit if `side` is −1, and the upper limit if it is 1."""
        return self.estimate + side * self._build_tail(side).find_margin(alpha)

    def compute_p_value(self, bound: float) -> float:
        return self._build_tail(1 if bound > self.estimate else -1).compute_p(abs(bound - self.estimate))

    def approximate_normal(self, estimate: float, scale: Scale) -> WaldInterval | None:
        return WaldInterval.from_estimate(
            estimate, math.sqrt(self.multiplicity) * float(np.linalg.norm(self.influence.observed)), scale
        )

    def _build_tail(self, side: int) -> "_Tail":
        signed_influences = side * self.influence.observed
        unobserved_step = float(np.max(side * self.influence.unobserved, initial=0))
        variance = self.multiplicity * float(signed_influences @ signed_influences)
        skewness = -self.multiplicity * float(np.sum(signed_influences**3)) / variance**1.5 if variance > 1e-24 else 0.0
        adjustment = compute_root_adjustment(min(max(skewness, -1), 1), is_discrete=self.influence.is_discrete)
        largest_step = max(unobserved_step, float(signed_influences.max()), 1e-12)
        return _Tail(
            signed_influences / largest_step,
            self.multiplicity,
            largest_step,
            unobserved_step,
            adjustment,
            self.influence.is_discrete,
        )


@dataclass(frozen=True)
class _Tail:
    """One side of the interval. A `tilt` from 0 to 1 gives each patient the weight 1 / (1 − tilt × value).

    Past a tilt of 1, further weight goes to the least favourable patient: each unit moves the statistic by
    `largest_step` and adds 2 to the deviance.
    """

    values: FloatArray
    """Influence towards this side, in units of `largest_step`."""
    multiplicity: float
    largest_step: float
    unobserved_step: float
    """No limit is nearer than the exact Poisson limit for a type of patient with this influence and a count of 0."""
    adjustment: float
    is_discrete: bool
    """If true and the tilt reaches 1, the sample is a boundary outcome whose probability is its likelihood ratio."""

    def _compute_shift(self, tilt: float) -> float:
        return self.multiplicity * tilt * float(np.sum(self.values**2 / (1 - tilt * self.values)))

    def _compute_deviance(self, tilt: float) -> float:
        inverse_weights = 1 - tilt * self.values
        return 2 * self.multiplicity * float(np.sum(np.log(inverse_weights) + 1 / inverse_weights - 1))

    def find_margin(self, alpha: float) -> float:
        deviance, boundary_deviance = max(compute_critical_z(alpha) - self.adjustment, 0) ** 2, -2 * math.log(alpha / 2)
        tilt = bisect_condition(lambda tilt: self._compute_deviance(tilt) > deviance, 0, MAX_TILT, BISECTION_STEPS)
        if self.is_discrete and tilt == MAX_TILT:
            deviance = max(deviance, boundary_deviance)
        shift = self._compute_shift(tilt) + (deviance - self._compute_deviance(tilt)) / 2
        return max(shift * self.largest_step, boundary_deviance / 2 * self.unobserved_step)

    def compute_p(self, margin: float) -> float:
        shift = margin / self.largest_step
        tilt = bisect_condition(lambda tilt: self._compute_shift(tilt) > shift, 0, MAX_TILT, BISECTION_STEPS)
        tilt_deviance = self._compute_deviance(tilt)
        deviance = tilt_deviance + 2 * (shift - self._compute_shift(tilt))
        tails = [self._compute_tail(deviance), math.exp(-margin / self.unobserved_step) if self.unobserved_step else 0]
        if self.is_discrete and tilt == MAX_TILT:
            tails.append(min(self._compute_tail(tilt_deviance), math.exp(-deviance / 2)))
        return min(2 * max(tails), 1.0)

    def _compute_tail(self, deviance: float) -> float:
        return float(special.ndtr(-math.sqrt(max(deviance, 0)) - self.adjustment))
