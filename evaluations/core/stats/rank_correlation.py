"""Spearman's correlation on bootstrap resamples, from one sort of each variable."""

import numpy as np

from evaluations.core.stats.jit import compile_kernel
from registry.core.base.array_types import FloatArray, IntArray


@compile_kernel
def compute_spearman(first_ranks: IntArray, second_ranks: IntArray, counts: FloatArray) -> FloatArray:
    """Return Spearman's correlation for each row of `counts`, which is indexed (resample, patient).

    `first_ranks` and `second_ranks` are the patients' dense, 0-based ranks on two variables. Tied patients, and the
    copies of one patient, get their mid-rank. The result is NaN where a variable is constant.
    """
    patient_count = len(first_ranks)
    correlations, mid_ranks, variances = np.empty(len(counts)), np.empty((2, patient_count)), np.empty(2)
    for row in range(len(counts)):
        mid_ranks[:] = 0
        total = 0.0
        for i in range(patient_count):
            mid_ranks[0, first_ranks[i]] += counts[row, i]
            mid_ranks[1, second_ranks[i]] += counts[row, i]
            total += counts[row, i]
        for variable in range(2):
            lower_count, variance = -total / 2, 0.0
            for rank in range(patient_count):
                tied_count = mid_ranks[variable, rank]
                mid_rank = lower_count + tied_count / 2
                mid_ranks[variable, rank] = mid_rank
                variance += tied_count * mid_rank * mid_rank
                lower_count += tied_count
            variances[variable] = variance
        covariance = 0.0
        for i in range(patient_count):
            covariance += counts[row, i] * mid_ranks[0, first_ranks[i]] * mid_ranks[1, second_ranks[i]]
        correlations[row] = covariance / np.sqrt(variances[0] * variances[1])
    return correlations


def compute_spearman_influence(first_ranks: IntArray, second_ranks: IntArray) -> FloatArray:
    """Return each patient's influence on the correlation of the dense ranks `first_ranks` and `second_ranks`.

    The values' sum of squares is its variance. It allows for the ranks being estimated (Borkowf 2002).
    """

    def sum_higher(ranks: IntArray, patient_values: FloatArray) -> FloatArray:
        """Return the sum of `patient_values` over the patients with higher `ranks`, counting ties half."""
        totals = np.bincount(ranks, patient_values)
        return np.asarray(totals.sum() - np.cumsum(totals) + totals / 2)[ranks]

    patient_count = len(first_ranks)
    first, second = (
        0.5 - sum_higher(ranks, np.ones(patient_count)) / patient_count for ranks in (first_ranks, second_ranks)
    )
    first_variance, second_variance = np.mean(first**2), np.mean(second**2)
    covariance_influence = (
        first * second + (sum_higher(first_ranks, second) + sum_higher(second_ranks, first)) / patient_count
    )
    log_variance_influence = sum(
        (values**2 + 2 * sum_higher(ranks, values) / patient_count) / variance
        for ranks, values, variance in ((first_ranks, first, first_variance), (second_ranks, second, second_variance))
    )
    influence = (covariance_influence - np.mean(first * second) * log_variance_influence / 2) / np.sqrt(
        first_variance * second_variance
    )
    return np.asarray(influence - influence.mean()) / patient_count
