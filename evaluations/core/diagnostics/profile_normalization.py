"""Normalization of molecular profiles, so that specimens measured on different scales are comparable."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from registry.core.base.array_types import Float32Array, FloatArray, IntArray

MAX_Z_SCORE = 3
MAX_SAMPLED_ROWS = 200
MAX_SAMPLED_COLUMNS = 200


@dataclass(frozen=True)
class Measurements:
    """A cohort's measurement matrix. `rows` is sorted by specimen id, so results do not depend on file order."""

    values: FloatArray
    rows: IntArray
    """Row indices of the assayed specimens."""
    columns: Mapping[str, int]

    @cached_property
    def informativeness(self) -> FloatArray:
        return compute_informativeness(self.values, self.rows)


def select_evenly_spaced(count: int, max_count: int) -> slice:
    """Return a slice of at most `max_count` evenly spaced indices out of `count`."""
    return slice(None, None, max(1, -(-count // max_count)))


def center_values(feature_values: FloatArray, axis: int = 0) -> tuple[FloatArray, FloatArray]:
    """Return the deviations of `feature_values` from their mean along `axis` (0 if missing), and their SDs."""
    is_missing = np.isnan(feature_values)
    observed_counts = np.maximum(
        feature_values.shape[axis] - is_missing.sum(axis=axis, keepdims=True, dtype=np.int32), 1
    )
    deviations = feature_values.astype(float)
    deviations[is_missing] = 0
    deviations -= deviations.sum(axis=axis, keepdims=True) / observed_counts
    deviations[is_missing] = 0
    squares = np.einsum("i...,i...->...", *[deviations.swapaxes(0, axis)] * 2)
    return deviations, np.sqrt(np.expand_dims(squares, axis) / observed_counts)


def standardize_values(feature_values: FloatArray) -> FloatArray:
    """Return clipped z-scores for each feature of `feature_values`. A constant feature or a missing value gives 0."""
    deviations, sds = center_values(feature_values)
    deviations /= np.where(sds > 1e-9 * np.abs(np.nan_to_num(feature_values[:1])), sds, np.inf)
    return deviations.clip(-MAX_Z_SCORE, MAX_Z_SCORE, out=deviations)


def log_transform_if_skewed(feature_values: FloatArray) -> FloatArray:
    """Return log(`feature_values`) if that at least halves the skewness, as for intensities and counts; otherwise
    `feature_values`.
    """
    sample = feature_values[
        select_evenly_spaced(len(feature_values), MAX_SAMPLED_ROWS),
        select_evenly_spaced(feature_values.shape[1], MAX_SAMPLED_COLUMNS),
    ]
    positive_values = sample[sample > 0]
    # Background subtraction makes a few intensities negative. Many negative values indicate ratios or logarithms.
    if not positive_values.size or np.mean(sample < 0) > 0.2:
        return feature_values
    offset = np.quantile(positive_values, 0.01)
    if _compute_skewness(np.log(sample.clip(min=0) + offset)) > _compute_skewness(sample) / 2:
        return feature_values
    return np.log(feature_values.clip(min=0) + offset)


def _compute_skewness(measurements: FloatArray) -> float:
    deviations, sds = center_values(measurements)
    return float(np.abs(np.mean((deviations / np.where(sds > 0, sds, np.inf)) ** 3)))


def compute_informativeness(feature_values: FloatArray, rows: IntArray) -> FloatArray:
    """Return each feature's SD over `rows` of `feature_values`, or 0 if it is nearly constant (a rare mutation)."""
    sample = feature_values[rows[select_evenly_spaced(len(rows), MAX_SAMPLED_ROWS // 4)]]
    return center_values(sample)[1][0] * (compute_tie_fraction(sample) < 0.8)


def compute_tie_fraction(feature_values: FloatArray) -> FloatArray:
    """Return, for each feature of `feature_values`, the fraction of the other specimens that equal the mode or are
    missing.
    """
    sorted_values = np.sort(feature_values[select_evenly_spaced(len(feature_values), MAX_SAMPLED_ROWS)], axis=0)
    is_tied = (sorted_values[1:] == sorted_values[:-1]) | np.isnan(sorted_values[1:])
    longest_run, run_length = np.zeros((2, feature_values.shape[1]))
    for is_tied_row in is_tied:
        run_length = (run_length + 1) * is_tied_row
        np.maximum(longest_run, run_length, out=longest_run)
    return longest_run / max(len(is_tied), 1)


def select_most_informative(scores: Sequence[FloatArray], max_count: int) -> IntArray:
    """Return the ascending indices of up to `max_count` features with the highest rank sum over `scores`."""
    varying_indices = np.flatnonzero(np.all([score > 0 for score in scores], axis=0))
    ranks = np.sum([score[varying_indices].argsort(kind="stable").argsort() for score in scores], axis=0)
    return np.sort(varying_indices[np.argsort(-ranks, kind="stable")[:max_count]])


def normalize_profiles(feature_values: FloatArray) -> Float32Array:
    """Return `feature_values` standardized. Rows of failed assays are 0, so that they do not match each other."""
    nonzero_fractions = (np.isfinite(feature_values) & (feature_values != 0)).mean(axis=1)
    feature_values = log_transform_if_skewed(feature_values)
    row_sds = center_values(feature_values, axis=1)[1][:, 0]
    is_valid = (row_sds > 0.25 * np.median(row_sds)) & (nonzero_fractions > 0.3 * np.median(nonzero_fractions))
    profiles = np.zeros(feature_values.shape, dtype=np.float32)
    profiles[is_valid] = standardize_values(feature_values[is_valid])
    # A failed assay is sometimes imputed with the feature means.
    norms = np.linalg.norm(profiles, axis=1)
    profiles[norms < 0.2 * np.median(norms)] = 0
    return profiles
