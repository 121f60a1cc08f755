"""Goodness-of-fit tests of predicted risks against binary outcomes."""

import math

import numpy as np

from evaluations.core.stats.jit import compile_kernel
from registry.core.base.array_types import BoolArray, FloatArray, IntArray

SIMULATION_COUNT = 1000


def assign_quantile_groups(risk: FloatArray, group_count: int) -> IntArray:
    """Return the index of each `risk` among `group_count` quantile groups, closed on the right as in R's `cut`."""
    return np.searchsorted(np.quantile(risk, np.arange(1, group_count) / group_count), risk)


def compute_hosmer_lemeshow(case: BoolArray, risk: FloatArray, group: IntArray) -> tuple[float, int]:
    """Return the Hosmer-Lemeshow χ² statistic and the number of non-empty groups.

    `case` holds each patient's binary outcome, `risk` the predicted risk, and `group` the group index.
    """
    return float(_compute_hosmer_lemeshow(case[None], risk, group)[0]), len(np.unique(group))


def _compute_hosmer_lemeshow(cases: BoolArray, risk: FloatArray, group: IntArray) -> FloatArray:
    """Return the Hosmer-Lemeshow statistic of each row of `cases` against the predicted `risk`, by `group`."""
    is_nonempty = np.bincount(group) > 0
    patient_counts, expected = (np.bincount(group, weights)[is_nonempty] for weights in (None, risk))
    observed = np.array([np.bincount(group, case)[is_nonempty] for case in cases])
    return np.sum((observed - expected) ** 2 / (expected * (1 - expected / patient_counts)), axis=1)


def simulate_hosmer_lemeshow_p(statistic: float, risk: FloatArray, group: IntArray, rng: np.random.Generator) -> float:
    """Return the Monte Carlo p-value of `statistic`, among outcomes that `rng` draws from the predicted `risk`.

    `group` holds each patient's group index. The asymptotic χ² p-value is too small when events are rare.
    """
    simulated_statistics = np.concatenate(
        [
            _compute_hosmer_lemeshow(rng.random((10, len(risk))) < risk, risk, group)
            for _ in range(SIMULATION_COUNT // 10)
        ]
    )
    return float(np.sum(simulated_statistics >= statistic * (1 - 1e-12)) + 1) / (SIMULATION_COUNT + 1)


def compute_le_cessie(case: BoolArray, risk: FloatArray, rng: np.random.Generator) -> tuple[float, float]:
    """Return the mean square of smoothed standardized residuals, and its Monte Carlo p-value.

    The residuals are the binary outcomes `case` minus the predicted `risk`. `rng` draws the simulated outcomes from
    `risk`.
    """
    order = np.argsort(risk)
    case, risk = case[order], risk[order]
    indices, half_width = np.arange(len(risk)), round(math.sqrt(len(risk)) / 2)
    # A window includes all or none of a set of tied risks, so the result is independent of their order.
    starts = np.searchsorted(risk, risk[np.maximum(np.searchsorted(risk, risk) - half_width, 0)])
    last_indices = np.minimum(np.searchsorted(risk, risk, side="right") - 1 + half_width, indices[-1])
    window = starts, np.searchsorted(risk, risk[last_indices], side="right")
    statistic = _compute_smoothed_squares(case[None], risk, *window)[0]
    exceedance_count = sum(
        np.sum(_compute_smoothed_squares(rng.random((10, len(risk))) < risk, risk, *window) >= statistic * (1 - 1e-12))
        for _ in range(SIMULATION_COUNT // 10)
    )
    return float(statistic), float(exceedance_count + 1) / (SIMULATION_COUNT + 1)


@compile_kernel
def _compute_smoothed_squares(cases: BoolArray, risk: FloatArray, starts: IntArray, ends: IntArray) -> FloatArray:
    """Return the le Cessie statistic of each row of `cases` against the predicted `risk`.

    Patients are sorted by `risk`. The smoothing window of patient i is the slice from `starts[i]` to `ends[i]`.
    """
    statistics, prefix_sums = np.zeros(len(cases)), np.zeros(len(risk) + 1)
    inverse_sd = 1 / np.sqrt(risk * (1 - risk))
    for row in range(len(cases)):
        for i in range(len(risk)):
            prefix_sums[i + 1] = prefix_sums[i] + (cases[row, i] - risk[i]) * inverse_sd[i]
        for i in range(len(risk)):
            statistics[row] += (prefix_sums[ends[i]] - prefix_sums[starts[i]]) ** 2 / (ends[i] - starts[i])
    return statistics / len(risk)
