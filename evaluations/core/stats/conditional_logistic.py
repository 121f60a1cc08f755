"""The exact conditional likelihood of matched sets, as in `survival::clogit`."""

from dataclasses import dataclass

import numpy as np

from evaluations.core.stats.jit import compile_kernel
from evaluations.core.stats.likelihoods import Derivatives
from registry.core.base.array_types import BoolArray, FloatArray, IntArray


@dataclass(frozen=True)
class ConditionalLogistic:
    """The likelihood of each set's cases, given their number. A set may have any number of cases and controls.

    Resamples draw whole sets, so all members of a set must have the same count.
    """

    members: IntArray
    """The patient indices of the sets that have both a case and a control, set by set."""
    set_starts: IntArray
    """The start of each set in `members`. The last entry is the length of `members`."""
    case: BoolArray

    @classmethod
    def from_sets(cls, case: BoolArray, control: BoolArray, matched_set: IntArray) -> "ConditionalLogistic":
        """Build the likelihood from the masks `case` and `control`, and each patient's code in `matched_set`."""
        is_informative = np.isin(matched_set, np.intersect1d(matched_set[case], matched_set[control]))
        members = np.flatnonzero(is_informative & (case | control))
        members = members[np.argsort(matched_set[members], kind="stable")]
        set_starts = np.append(np.unique(matched_set[members], return_index=True)[1], len(members))
        return cls(members, set_starts, case)

    @property
    def set_count(self) -> int:
        return len(self.set_starts) - 1

    def compute_derivatives(self, design: FloatArray, predictor: FloatArray, counts: FloatArray) -> Derivatives:
        arrays = (np.ascontiguousarray(array, dtype=np.float64) for array in (design, predictor, counts))
        return Derivatives(*_sum_over_sets(self.members, self.set_starts, self.case, *arrays))

    def compute_risk(
        self, predictor: FloatArray, counts: FloatArray, new_predictor: FloatArray | None = None
    ) -> FloatArray:
        """Return NaN for each value of `predictor` or `new_predictor`, for any `counts`: no intercept is estimated."""
        return np.full_like(predictor if new_predictor is None else new_predictor, np.nan)


@compile_kernel
def _compute_subset_moments(
    members: IntArray,
    case_count: int,
    columns: FloatArray,
    predictor: FloatArray,
    log_total: FloatArray,
    mean: FloatArray,
    covariance: FloatArray,
) -> None:
    """Write the moments of the subsets of `members`, for each size up to `case_count`, to the last three arrays.

    A subset's odds are the exponential of its sum of `predictor`. `log_total` is the log of their total, and `mean` and
    `covariance` are those of the subsets' sums of `columns` under these odds. This is the recursion of Gail, Lubin and
    Rubinstein (1981), normalized so that nothing overflows. The entries for size 0 must be 0.
    """
    log_total[1 : case_count + 1] = -np.inf
    for position, i in enumerate(members):
        for size in range(min(position + 1, case_count), 0, -1):
            log_with, log_without = log_total[size - 1] + predictor[i], log_total[size]
            log_total[size] = max(log_with, log_without) + np.log1p(np.exp(-abs(log_with - log_without)))
            # The probabilities that a subset of this size does and does not contain patient i.
            p_with, p_without = np.exp(log_with - log_total[size]), np.exp(log_without - log_total[size])
            for j in range(len(columns)):
                for k in range(len(columns)):
                    spread = (mean[size - 1, j] + columns[j, i] - mean[size, j]) * (
                        mean[size - 1, k] + columns[k, i] - mean[size, k]
                    )
                    covariance[size, j, k] = p_with * covariance[size - 1, j, k] + p_without * (
                        covariance[size, j, k] + p_with * spread
                    )
            for j in range(len(columns)):
                mean[size, j] = p_with * (mean[size - 1, j] + columns[j, i]) + p_without * mean[size, j]


@compile_kernel
def _sum_over_sets(
    members: IntArray,
    set_starts: IntArray,
    case: BoolArray,
    design: FloatArray,
    predictor: FloatArray,
    counts: FloatArray,
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return the log-likelihood, score and information for each row of the linear predictor `predictor`.

    `members`, `set_starts` and `case` are the fields of `ConditionalLogistic`. `design` is indexed (resample, column,
    patient) and `counts` (resample, patient).
    """
    row_count, column_count, size_count = len(predictor), design.shape[1], case.sum() + 1
    loglik, score = np.zeros(row_count), np.zeros((row_count, column_count))
    information = np.zeros((row_count, column_count, column_count))
    log_total, mean = np.zeros(size_count), np.zeros((size_count, column_count))
    covariance = np.zeros((size_count, column_count, column_count))
    for row in range(row_count):
        columns, count = design[row % len(design)], counts[row % len(counts)]
        for set_index in range(len(set_starts) - 1):
            set_members = members[set_starts[set_index] : set_starts[set_index + 1]]
            set_weight, case_count = count[set_members[0]], 0
            if set_weight == 0:
                continue
            for i in set_members:
                case_count += case[i]
                loglik[row] += set_weight * case[i] * predictor[row, i]
                for j in range(column_count):
                    score[row, j] += set_weight * case[i] * columns[j, i]
            _compute_subset_moments(set_members, case_count, columns, predictor[row], log_total, mean, covariance)
            loglik[row] -= set_weight * log_total[case_count]
            for j in range(column_count):
                score[row, j] -= set_weight * mean[case_count, j]
                for k in range(column_count):
                    information[row, j, k] += set_weight * covariance[case_count, j, k]
    return loglik, score, information
