"""Detection of duplicate specimens from molecular profiles.

Two tumors of one subtype correlate through expression programs that many specimens share. Two assays of one specimen
also share its specimen-specific signal. The profiles are therefore whitened to remove the shared programs, and each
pair's correlation is computed with that pair left out of the whitening. A duplicate then has a much higher similarity
than the specimen's next nearest neighbor, whereas a similar but distinct specimen does not.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import cholesky, lapack, solve_triangular

from evaluations.core.diagnostics.profile_normalization import normalize_profiles, select_evenly_spaced
from registry.core.base.array_types import Float32Array, FloatArray, IntArray
from registry.core.base.concurrency import map_in_threads

MIN_FEATURES = 70
MIN_PANEL_FEATURES = 20
"""The minimum number of continuous features with which a near-exact duplicate can be detected."""
SMALL_PANEL_THRESHOLD = 0.9
MIN_SPECIMENS = 8
MIN_SIMILARITY = 0.55
"""The lower bound of the similarity threshold, which is relaxed when confident matches show that the assay is noisy."""
MIN_GAP_SDS = 4
"""The minimum similarity gap between a specimen's duplicates and its next neighbor, in SDs of unrelated pairs."""
MAX_COPIES = 5
"""The maximum number of duplicates of one specimen that can be distinguished from a cluster of similar specimens."""
WINDOW_SIZE = 16_384
"""In larger data sets, each specimen is compared only with this many neighbors along the first principal axis."""
BLOCK_SIZE = 512


class Match(NamedTuple):
    first: int
    second: int
    similarity: float


def get_feature_limit(specimen_count: int) -> int:
    """Return the maximum number of features to compare for `specimen_count` specimens.

    Features beyond a few thousand add little, and a large cohort is whitened adequately with fewer.
    """
    return int(np.clip(6_000_000 // specimen_count, 256, 3000))


def get_similarity_threshold(feature_count: int) -> float:
    """Return the similarity threshold for a duplicate, given `feature_count` features.

    Distinct specimens reach 0.63, or more with few features.
    """
    return SMALL_PANEL_THRESHOLD if feature_count < MIN_FEATURES else min(0.7, 0.64 + 1.2 / feature_count**0.5)


def find_matches(data_sets: Sequence[FloatArray], patient_codes: IntArray) -> list[Match]:
    """Return the duplicate pairs in `data_sets`, which have the same features, as indices into their stacked rows.

    Specimens with the same value in `patient_codes` are declared replicates, and never match each other.
    """
    profiles = np.vstack([normalize_profiles(feature_values) for feature_values in data_sets])
    profiles -= profiles.mean(axis=1, keepdims=True)
    retained_rows = np.flatnonzero(profiles.any(axis=1))
    if len(retained_rows) < MIN_SPECIMENS:
        return []
    retained_rows = retained_rows[np.argsort(_project_on_first_axis(profiles)[retained_rows], kind="stable")]
    profiles = profiles[retained_rows]
    profiles /= np.linalg.norm(profiles, axis=1, keepdims=True) + 1e-12
    whitened_profiles = WhitenedProfiles.from_profiles(profiles)
    matches = _find_mutual_matches(
        *whitened_profiles.find_neighbors(patient_codes[retained_rows]),
        MIN_GAP_SDS * whitened_profiles.estimate_null_sd(),
    )
    matches = _filter_matches(matches, get_similarity_threshold(profiles.shape[1]))
    indexed_matches = [
        (int(retained_rows[first_row]), int(retained_rows[second_row]), similarity)
        for first_row, second_row, similarity in matches
    ]
    return sorted(
        Match(min(first_row, second_row), max(first_row, second_row), similarity)
        for first_row, second_row, similarity in indexed_matches
    )


def _project_on_first_axis(profiles: Float32Array) -> Float32Array:
    sample = profiles[select_evenly_spaced(len(profiles), 200)]
    return profiles @ (np.linalg.eigh(sample @ sample.T)[1][:, -1] @ sample)


@dataclass(frozen=True)
class WhitenedProfiles:
    """The ridge hat matrix H = Z (ZᵀZ + λI)⁻¹ Zᵀ of the profiles Z, which holds their whitened inner products."""

    hat: Callable[[slice, slice], Float32Array]
    """Returns a block of H, because the full matrix may not fit in memory."""
    leverage: FloatArray

    @classmethod
    def from_profiles(cls, profiles: Float32Array) -> "WhitenedProfiles":
        """Whiten `profiles` using the smaller of the specimen and feature Gram matrices."""
        specimen_count, feature_count = profiles.shape
        float32_profiles = profiles.astype(np.float32, copy=False)
        if specimen_count < feature_count:
            # Here λ is 1, and H = I − (ZZᵀ + I)⁻¹. LAPACK fills in one triangle of the inverse.
            inverse_triangle = lapack.spotri(
                _compute_ridge_cholesky(float32_profiles @ float32_profiles.T, 1), lower=True, overwrite_c=True
            )[0]
            hat_matrix, leverage = -inverse_triangle - inverse_triangle.T, 1 - inverse_triangle.diagonal().astype(float)
            np.fill_diagonal(hat_matrix, leverage)
            return cls(lambda row_slice, column_slice: hat_matrix[row_slice, column_slice], leverage)
        rows = solve_triangular(
            _compute_ridge_cholesky(float32_profiles.T @ float32_profiles, specimen_count / feature_count),
            float32_profiles.T,
            lower=True,
        ).T
        return cls(
            lambda row_slice, column_slice: rows[row_slice] @ rows[column_slice].T,
            np.square(rows).sum(axis=1, dtype=float),
        )

    def _compute_similarity(self, hat_entries: Float32Array, first_rows: IntArray, second_rows: IntArray) -> FloatArray:
        """Return the correlation of the profiles `first_rows` and `second_rows`, whitened with both left out.

        `hat_entries` holds the hat matrix entries of those pairs.
        """
        first_residual_variance, second_residual_variance = (
            1 - self.leverage[first_rows],
            1 - self.leverage[second_rows],
        )
        determinant = first_residual_variance * second_residual_variance - np.square(hat_entries)
        return (
            hat_entries / np.sqrt((first_residual_variance - determinant) * (second_residual_variance - determinant))
        ).clip(-0.9999, 0.9999)

    def estimate_null_sd(self) -> float:
        """Return the robust SD of Fisher's z between unrelated specimens."""
        row_slice = select_evenly_spaced(len(self.leverage), 300)
        sample = np.arange(len(self.leverage))[row_slice]
        first_index, second_index = np.triu_indices(len(sample), 1)
        fisher_z = np.arctanh(
            self._compute_similarity(
                self.hat(row_slice, row_slice)[first_index, second_index], sample[first_index], sample[second_index]
            )
        )
        return float(1.4826 * np.median(np.abs(fisher_z - np.median(fisher_z))))

    def find_neighbors(self, patient_codes: IntArray) -> tuple[IntArray, FloatArray]:
        """Return the ordered indices and similarities of each specimen's nearest neighbors of other `patient_codes`."""
        specimen_count = len(self.leverage)
        norms = np.sqrt(self.leverage).astype(np.float32)

        def search_block(start: int) -> tuple[IntArray, Float32Array]:
            block = slice(start, start + BLOCK_SIZE)
            offset = max(0, min(start - (WINDOW_SIZE - BLOCK_SIZE) // 2, specimen_count - WINDOW_SIZE))
            window = slice(offset, offset + WINDOW_SIZE)
            scaled_products = self.hat(block, window) / norms[window]
            scaled_products[patient_codes[block, None] == patient_codes[window]] = -1
            columns, largest_values = _find_largest(scaled_products)
            return offset + columns, largest_values

        nearest_indices, largest_products = map(
            np.vstack, zip(*map_in_threads(search_block, range(0, specimen_count, BLOCK_SIZE)), strict=True)
        )
        row_indices = np.arange(specimen_count)[:, None]
        similarity = self._compute_similarity(
            largest_products.clip(min=0) * norms[nearest_indices], row_indices, nearest_indices
        )
        order = np.argsort(-similarity, axis=1, kind="stable")
        return np.take_along_axis(nearest_indices, order, axis=1), np.take_along_axis(similarity, order, axis=1)


def _compute_ridge_cholesky(gram_matrix: Float32Array, ridge: float) -> Float32Array:
    """Return the lower Cholesky factor of `gram_matrix` + `ridge` × I, overwriting `gram_matrix`."""
    np.fill_diagonal(gram_matrix, gram_matrix.diagonal() + np.float32(ridge))
    return cholesky(gram_matrix.T, lower=True, overwrite_a=True, check_finite=False)


def _find_largest(similarities: Float32Array) -> tuple[IntArray, Float32Array]:
    """Return the column indices and values of the largest entries in each row, overwriting them in `similarities`.

    For so few entries, repeated argmax is faster than a partition.
    """
    rows = np.arange(len(similarities))
    columns, largest_values = [], []
    for _ in range(MAX_COPIES + 1):
        columns.append(similarities.argmax(axis=1))
        largest_values.append(similarities[rows, columns[-1]])
        similarities[rows, columns[-1]] = -1
    return np.column_stack(columns), np.column_stack(largest_values)


def _find_mutual_matches(neighbors: IntArray, similarity: FloatArray, min_gap: float) -> list[Match]:
    """Return the pairs in which each specimen is a candidate of the other.

    A specimen's candidates are its `neighbors` that precede a drop of at least `min_gap` in Fisher's z of `similarity`.
    """
    has_gap = -np.diff(np.arctanh(similarity), axis=1) >= min_gap
    has_gap &= similarity[:, :-1] >= MIN_SIMILARITY
    is_candidate = np.logical_or.accumulate(has_gap[:, ::-1], axis=1)[:, ::-1]
    candidates = {
        (int(specimen), int(neighbors[specimen, rank])): float(similarity[specimen, rank])
        for specimen, rank in np.argwhere(is_candidate)
    }
    return [
        Match(first_index, second_index, value)
        for (first_index, second_index), value in candidates.items()
        if first_index < second_index and (second_index, first_index) in candidates
    ]


def _filter_matches(matches: list[Match], default_threshold: float) -> list[Match]:
    """Return the `matches` that reach the similarity threshold, which is lowered if any reaches `default_threshold`.

    The relaxation finds more pairs without flagging any additional study.
    """
    confident_similarities = [match.similarity for match in matches if match.similarity >= default_threshold]
    threshold = (
        np.clip(np.median(confident_similarities) - 0.2, MIN_SIMILARITY, default_threshold)
        if confident_similarities
        else default_threshold
    )
    return [match for match in matches if match.similarity >= threshold]
