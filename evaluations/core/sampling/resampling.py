"""Resampling and variance estimation for a cohort that declares `sampling`.

Both describe two phases: the cohort is a random sample of the population, and the deposit is a sample of the cohort.
A stratum's size in the cohort is therefore random even where the design fixed its sampling fraction. Holding the
number of cases constant would omit nearly all the variance of an absolute risk.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from registry.core.base.array_types import FloatArray, IntArray


class SamplingStratum(NamedTuple):
    """Exchangeable sampling units, which are patients or matched sets."""

    rows: IntArray
    """The indices of the stratum's analysed patients, among all those of their endpoint."""
    units: IntArray
    """The index of each of those patients' unit."""
    unit_count: int
    """The number of units that were sampled, whether or not they are analysed."""
    unit_weight: float = 1.0
    """The number of units in the cohort for each one sampled, if the design fixed `unit_count`. Otherwise 1."""


def draw_two_phase_resamples(
    cohorts: Sequence[Sequence[SamplingStratum]], resamples: int, rng: np.random.Generator
) -> FloatArray:
    """Return `resamples` bootstrap resamples, as counts indexed (resample, patient). `cohorts` lists each one's strata.

    Each cohort's strata get new sizes, as if the whole cohort were resampled. Their units are then drawn with
    replacement, at the original sampling fractions.
    """
    counts = np.zeros((resamples, sum(len(stratum.rows) for strata in cohorts for stratum in strata)))
    for strata in filter(None, cohorts):
        sizes = np.array([stratum.unit_count * stratum.unit_weight for stratum in strata])
        resampled_sizes = rng.multinomial(round(sizes.sum()), sizes / sizes.sum(), resamples)
        for stratum, stratum_sizes in zip(strata, resampled_sizes.T, strict=True):
            draw_counts = np.floor(stratum_sizes / stratum.unit_weight + rng.random(resamples)).astype(np.int64)
            offsets = np.repeat(stratum.unit_count * np.arange(resamples), draw_counts)
            drawn_units = offsets + rng.integers(stratum.unit_count, size=len(offsets))
            unit_counts = np.bincount(drawn_units, minlength=resamples * stratum.unit_count).reshape(resamples, -1)
            counts[:, stratum.rows] = unit_counts[:, stratum.units]
    return counts


def compute_two_phase_variance(cohorts: Sequence[Sequence[SamplingStratum]], influence: FloatArray) -> float:
    """Return the variance of a statistic under the patient-level strata that `cohorts` lists for each cohort.

    `influence` holds each analysed patient's weight times the statistic's derivative with respect to that weight.
    """
    fixed_variance = sum(
        (1 - 1 / stratum.unit_weight) * influence[stratum.rows].sum() ** 2 / stratum.unit_count
        for strata in cohorts
        for stratum in strata
    )
    return max(float(influence @ influence - fixed_variance), 0.0)
