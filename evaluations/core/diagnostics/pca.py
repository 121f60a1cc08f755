"""A cohort's leading principal components, aggregated so that no individual patient is disclosed."""

import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd

from evaluations.core.diagnostics.cohort_inputs import DiagnosticCohort
from evaluations.core.diagnostics.profile_normalization import (
    log_transform_if_skewed,
    select_evenly_spaced,
    select_most_informative,
    standardize_values,
)
from evaluations.core.diagnostics.schemas import PcaEllipse
from registry.core.base.array_types import BoolArray, FloatArray, IntArray

COMPONENT_COUNT = 5
MAX_FEATURES = 2000
MAX_FIT_SPECIMENS = 500
"""The maximum number of specimens used to fit the axes. All specimens are then projected onto them."""
MAX_MATRIX_CELLS = 20_000_000
MAX_CLUSTERS = 6
MIN_ELLIPSE_PATIENTS = 3


@dataclass(frozen=True)
class PrincipalComponents:
    positions: FloatArray
    """Component scores (patients by components)."""
    variance_explained: list[float]

    def summarize_positions(self, is_member: BoolArray) -> PcaEllipse | None:
        coordinates = self.positions[is_member, :2]
        if len(coordinates) < MIN_ELLIPSE_PATIENTS:
            return None
        (mean_x, mean_y), (sd_x, sd_y) = coordinates.mean(axis=0), coordinates.std(axis=0, ddof=1)
        correlation = np.cov(coordinates.T)[0, 1] / (sd_x * sd_y) if sd_x * sd_y > 0 else 0
        return PcaEllipse(
            patients=len(coordinates), x=mean_x, y=mean_y, sd_x=sd_x, sd_y=sd_y, correlation=np.clip(correlation, -1, 1)
        )

    def assign_clusters(self, cluster_count: int, seed: int) -> IntArray:
        from scipy.cluster.vq import kmeans2  # Slow to import, and only a cohort with a matrix needs it.

        with warnings.catch_warnings(action="ignore", category=UserWarning):  # Empty clusters are harmless.
            return kmeans2(
                self.positions, min(cluster_count, MAX_CLUSTERS), 20, minit="points", check_finite=False, seed=seed
            )[1]


def compute_principal_components(cohort_input: DiagnosticCohort) -> PrincipalComponents | None:
    """Return the PCA of the most variable features of the analyzed patients in `cohort_input`, standardized.

    Return None if the cohort has no matrix, or too few patients or non-constant features.
    """
    rows, measurements = cohort_input.rows, cohort_input.measurements
    if cohort_input.cohort.matrix is None or len(rows) <= COMPONENT_COUNT:
        return None
    columns = np.array([measurements.columns[name] for name in sorted(measurements.columns)])
    columns = columns[
        select_most_informative(
            [measurements.informativeness[columns]], min(MAX_FEATURES, MAX_MATRIX_CELLS // len(rows))
        )
    ]
    if len(columns) < COMPONENT_COUNT:
        return None
    profiles = standardize_values(log_transform_if_skewed(measurements.values[np.ix_(rows, columns)]))
    sample = profiles[select_evenly_spaced(len(profiles), MAX_FIT_SPECIMENS)]
    axes = sample.T @ np.linalg.eigh(sample @ sample.T)[1][:, : -COMPONENT_COUNT - 1 : -1]
    # The sign of an eigenvector is arbitrary, so fix it for reproducibility.
    axes *= np.where(axes.sum(axis=0) < 0, -1, 1) / (np.linalg.norm(axes, axis=0) + 1e-12)
    positions = profiles @ axes
    total_sum_of_squares = np.vdot(profiles, profiles)
    return (
        PrincipalComponents(positions, (np.square(positions).sum(axis=0) / total_sum_of_squares).tolist())
        if total_sum_of_squares
        else None
    )


def compute_adjusted_rand(first_codes: IntArray, second_codes: IntArray) -> float:
    """Return the adjusted Rand index of `first_codes` and `second_codes`: 0 for chance agreement, 1 if identical."""

    def count_pairs_within_groups(codes: IntArray) -> float:
        sizes = pd.Series(codes).value_counts().to_numpy(float)
        return float(sizes @ (sizes - 1) / 2)

    joint_pairs, first_pairs, second_pairs = (
        count_pairs_within_groups(first_codes * (second_codes.max() + 1) + second_codes),
        count_pairs_within_groups(first_codes),
        count_pairs_within_groups(second_codes),
    )
    expected = first_pairs * second_pairs / count_pairs_within_groups(np.zeros_like(first_codes))
    max_index = (first_pairs + second_pairs) / 2
    return (joint_pairs - expected) / (max_index - expected) if max_index > expected else 0
