"""Quantiles of resampled values."""

import numpy as np

from evaluations.core.stats.jit import compile_kernel
from registry.core.base.array_types import FloatArray, IntArray


def compute_weighted_quantiles(values: FloatArray, weights: FloatArray, probabilities: list[float]) -> FloatArray:
    """Return the quantiles of each row of `values` at `probabilities`, indexed (probability, row).

    `weights` are frequencies. The definition is R's default, type 7.
    """
    return _scan_quantiles(values, np.argsort(values, axis=1), weights, np.array(probabilities))


@compile_kernel
def _scan_quantiles(values: FloatArray, order: IntArray, weights: FloatArray, probabilities: FloatArray) -> FloatArray:
    """Return the quantiles of `values` at `probabilities`, by accumulating the frequencies `weights` in sorted order.

    `order` holds the indices that sort each row of `values`. A single row of `weights` is broadcast.
    """
    quantiles = np.zeros((len(probabilities), len(values)))
    for row in range(len(values)):
        weight = weights[row % len(weights)]
        total = weight.sum()
        for probability_index in range(len(probabilities)):
            # Linear interpolation equals averaging over a window of unit weight.
            start, cumulative_weight = (total - 1) * probabilities[probability_index], 0.0
            for i in order[row]:
                if cumulative_weight + weight[i] > start:
                    quantiles[probability_index, row] += values[row, i] * (
                        min(cumulative_weight + weight[i], start + 1) - max(cumulative_weight, start)
                    )
                cumulative_weight += weight[i]
                if cumulative_weight >= start + 1:
                    break
    return quantiles
