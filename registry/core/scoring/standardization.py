"""Standardisation over the cohort, which makes a specimen's score depend on the other specimens."""

from dataclasses import replace

import numpy as np

from registry.core.base import rowwise
from registry.core.base.array_types import FloatArray
from registry.core.formula.namespace import BLOCK_CELLS, Column, Namespace
from registry.core.specs.signature import Signature, Standardization
from registry.core.steps.dependencies import find_numeric_inputs

TAIL_FRACTIONS = {"min-max": 0.0, "robust-min-max": 0.025}
"""The quantile that each range method maps to 0. It maps the complementary quantile to 1."""


def standardize_inputs(signature: Signature, namespace: Namespace) -> Namespace:
    """Return `namespace` with its features standardised, or its numeric covariates if `signature` reads no features."""
    if not (method := signature.standardize):
        return namespace
    if not namespace.features:
        return namespace.replace_columns(
            {
                name: Column(standardize_columns(namespace[name].values[:, None].copy(), method)[:, 0])
                for name in find_numeric_inputs(signature.steps)
            }
        )
    if not any(step.ranks_all_features for step in signature.steps):
        namespace = namespace.drop_unread_features()
    return replace(namespace, matrix=standardize_columns(namespace.matrix.copy(), method))


def standardize_columns(matrix: FloatArray, method: Standardization) -> FloatArray:
    """Standardise each column of `matrix` in place by `method`, ignoring values that are not finite, and return it.

    The SD has denominator n − 1, and quantiles are R's type 7. A constant column becomes 0.
    """
    for block in np.array_split(matrix, 1 + matrix.size // BLOCK_CELLS, axis=1) if matrix.size else ():
        block[np.isinf(block)] = np.nan
        # Sorting makes the floating-point sum independent of specimen order. NaN sorts last.
        sorted_rows = np.sort(np.ascontiguousarray(block.T), axis=1)
        counts = np.count_nonzero(~np.isnan(sorted_rows), axis=1)
        if method == "median-center":
            middle_indices = np.column_stack([(counts - 1) // 2, counts // 2])
            block -= np.take_along_axis(sorted_rows, middle_indices, axis=1).mean(axis=1)
            continue
        if method == "z-score":
            center = sorted_rows[:, 0] + rowwise.average_rows(sorted_rows - sorted_rows[:, :1])
            scale = np.sqrt(rowwise.sum_rows(np.square(rowwise.center_rows(sorted_rows))) / np.maximum(counts - 1, 1))
        else:
            center = _interpolate_rows(sorted_rows, TAIL_FRACTIONS[method] * (counts - 1))
            scale = _interpolate_rows(sorted_rows, (1 - TAIL_FRACTIONS[method]) * (counts - 1)) - center
        block -= center
        block /= np.where(scale > 0, scale, 1)
    return matrix


def _interpolate_rows(rows: FloatArray, positions: FloatArray) -> FloatArray:
    """Return the value of each of `rows` at its fractional index in `positions`."""
    indices = np.column_stack([np.floor(positions), np.ceil(positions)]).astype(np.int64)
    lower, upper = np.take_along_axis(rows, indices, axis=1).T
    return lower + (upper - lower) * (positions - indices[:, 0])
