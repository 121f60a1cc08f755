"""Score intervals for the difference between two proportions in the same patients."""

import math
from dataclasses import dataclass, replace

from scipy import special

from evaluations.core.stats.intervals import Interval, Scale, WaldInterval, bisect_condition, compute_critical_z


@dataclass(frozen=True)
class Tango(Interval):
    """Tango's (1998) score interval for (`gain_count` − `loss_count`) / `patient_count`.

    A gain is a patient whom only the first test classifies correctly, and a loss one whom only the second does.
    """

    gain_count: float
    loss_count: float
    patient_count: float

    def get_center(self) -> float:
        return (self.gain_count - self.loss_count) / self.patient_count

    def scale_sample_size(self, factor: float) -> "Tango":
        """Return the interval for the same proportions in `factor` times as many patients."""
        return replace(self, **{name: count * factor for name, count in vars(self).items()})

    def compute_limits(self, alpha: float) -> tuple[float, float]:
        return self.find_limit(alpha, -1), self.find_limit(alpha, 1)

    def find_limit(self, alpha: float, side: int) -> float:
        """Return the lower 1 − `alpha` confidence limit if `side` is −1, and the upper limit if it is 1."""
        critical_z = compute_critical_z(alpha)
        return bisect_condition(lambda difference: self._compute_z(difference) > critical_z, self.get_center(), side)

    def compute_p_value(self, bound: float) -> float:
        return min(float(2 * special.ndtr(-self._compute_z(bound))), 1.0)

    def approximate_normal(self, estimate: float, scale: Scale) -> WaldInterval | None:
        # Adding 0.5 to each cell keeps the variance positive without discordant patients (Agresti and Min 2005).
        patient_count = self.patient_count + 2
        discordant_count, net_count = self.gain_count + self.loss_count + 1, self.gain_count - self.loss_count
        se = math.sqrt(discordant_count - net_count**2 / patient_count) / patient_count
        return WaldInterval.from_estimate(estimate, se, scale)

    def _compute_z(self, difference: float) -> float:
        """Return the absolute z statistic of the null hypothesis that the true difference is `difference`."""
        if abs(difference) >= 1:
            return 0.0 if difference == self.get_center() else math.inf
        patient_count, net_count = self.patient_count, self.gain_count - self.loss_count
        linear_term = (2 * patient_count - net_count) * difference - self.gain_count - self.loss_count
        discriminant = linear_term**2 + 8 * patient_count * self.loss_count * difference * (1 - difference)
        # The maximum-likelihood estimate of the probability of a discordant patient, given `difference`.
        discordance = (math.sqrt(max(discriminant, 0)) - linear_term) / (2 * patient_count) + difference
        variance, residual = patient_count * (discordance - difference**2), net_count - patient_count * difference
        if variance <= 0:
            return 0.0
        skewness = patient_count * difference * (1 - 3 * discordance + 2 * difference**2) / variance**1.5
        tail_skewness = skewness if residual > 0 else -skewness
        return self._standardize_residual(abs(residual), math.sqrt(variance), tail_skewness, discordance)

    def _standardize_residual(self, residual: float, sd: float, skewness: float, discordance: float) -> float:
        return residual / sd


class CorrectedTango(Tango):
    """Tango's interval with a continuity correction, and a Cornish–Fisher correction where the tail is the long one.

    It contains Tango's interval, whose one-sided error rate exceeds alpha / 2 when few patients are discordant.
    """

    def _standardize_residual(self, residual: float, sd: float, skewness: float, discordance: float) -> float:
        # The net count changes in steps of 1, but of 2 if every patient is discordant.
        half_step = (1 + discordance**2) / 2
        uncorrected_z, curvature = max(residual - half_step, 0) / sd, max(skewness, 0) / 6
        # The root z of `uncorrected_z` = z + `curvature` × (z² − 1), in a form that is stable as `curvature` nears 0.
        constant_term = uncorrected_z + curvature
        return min(2 * constant_term / (1 + math.sqrt(1 + 4 * curvature * constant_term)), uncorrected_z)
