"""Agreement between specimens of one patient."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from evaluations.core.stats.intervals import Interval, Scale, WaldInterval, bisect_condition
from registry.core.base.array_types import FloatArray, IntArray


@dataclass(frozen=True)
class IntraclassCorrelation(Interval):
    """The one-way random-effects ICC, which allows unequal numbers of specimens, with its F interval."""

    between: float
    within: float
    patients: int
    specimens: int
    typical_size: float

    @classmethod
    def from_replicates(cls, measurements: FloatArray, patient_index: IntArray) -> "IntraclassCorrelation":
        """Compute the ICC of `measurements`. `patient_index` is 0-based, with at least two patients, each with
        replicates.
        """
        sizes = np.bincount(patient_index)
        means = np.bincount(patient_index, measurements) / sizes
        patient_count, specimen_count = len(sizes), len(measurements)
        between_mean_square = float(sizes @ (means - measurements.mean()) ** 2) / (patient_count - 1)
        within_mean_square = float(np.sum((measurements - means[patient_index]) ** 2)) / (
            specimen_count - patient_count
        )
        return cls(
            between_mean_square,
            within_mean_square,
            patient_count,
            specimen_count,
            float(specimen_count - sizes @ sizes / specimen_count) / (patient_count - 1),
        )

    def convert_f_to_icc(self, f: float = 1.0) -> float:
        return (self.between - f * self.within) / (self.between + (self.typical_size - 1) * f * self.within)

    def compute_limits(self, alpha: float) -> tuple[float, float]:
        df = self.patients - 1, self.specimens - self.patients
        lower_limit_f, upper_limit_f = 1 / special.fdtri(*df[::-1], alpha / 2), special.fdtri(*df, alpha / 2)
        return self.convert_f_to_icc(float(lower_limit_f)), self.convert_f_to_icc(float(upper_limit_f))

    def approximate_normal(self, estimate: float, scale: Scale) -> WaldInterval | None:
        return None


@dataclass(frozen=True)
class ExactIntraclassInterval(Interval):
    """Wald's (1940) interval for the one-way ICC, which is exact with unequal numbers of specimens per patient."""

    specimen_counts: IntArray
    patient_means: FloatArray
    within_mean_square: float

    def _compute_f_statistic(self, icc: float) -> float:
        """Return a statistic that decreases with `icc`, and has an F distribution if `icc` is the true value."""
        weights = self.specimen_counts * (1 - icc) / (1 + (self.specimen_counts - 1) * icc)
        deviations = self.patient_means - np.average(self.patient_means, weights=weights)
        return float(weights @ deviations**2) / (len(weights) - 1) / self.within_mean_square

    def _solve_for_icc(self, f_statistic: float) -> float:
        min_icc = -1 / (int(self.specimen_counts.max()) - 1)
        return bisect_condition(lambda icc: self._compute_f_statistic(icc) < f_statistic, min_icc, 1.0)

    def compute_limits(self, alpha: float) -> tuple[float, float]:
        patient_count = len(self.specimen_counts)
        df = patient_count - 1, int(self.specimen_counts.sum()) - patient_count
        upper_quantile, lower_quantile = 1 / special.fdtri(*df[::-1], alpha / 2), special.fdtri(*df, alpha / 2)
        return self._solve_for_icc(float(upper_quantile)), self._solve_for_icc(float(lower_quantile))

    def approximate_normal(self, estimate: float, scale: Scale) -> WaldInterval | None:
        return None
