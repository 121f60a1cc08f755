"""Detection of identical measurement rows that are too informative to match by chance."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations

import numpy as np

from evaluations.core.diagnostics.profile_matching import MAX_COPIES, Match
from evaluations.core.diagnostics.profile_normalization import normalize_profiles, select_evenly_spaced
from registry.core.base.array_types import FloatArray, IntArray

FALSE_POSITIVE_RATE = 0.001
INFORMATION_SAFETY_FACTOR = 1.5
"""Safety factor on the information that a row must contain, because features are not independent."""
MAX_SAMPLED_FEATURES = 100


def find_exact_duplicates(data_sets: Sequence[FloatArray], patient_codes: IntArray) -> list[Match] | None:
    """Return the pairs of identical rows in `data_sets` that have different `patient_codes`.

    Return None if the rows contain so little information that unrelated specimens could be identical.
    """
    min_information = INFORMATION_SAFETY_FACTOR * np.log(len(patient_codes) ** 2 / 2 / FALSE_POSITIVE_RATE)
    value_counts = _count_equal_values(
        np.vstack(
            [
                feature_values[:, select_evenly_spaced(feature_values.shape[1], MAX_SAMPLED_FEATURES)]
                for feature_values in data_sets
            ]
        )
    )
    if np.median(np.log(len(patient_codes) / value_counts).sum(axis=1)) < min_information:
        return None
    rows = [row for feature_values in data_sets for row in feature_values]
    indices_by_row = defaultdict(list)
    for index in np.flatnonzero((value_counts > 1).all(axis=1)).tolist():
        indices_by_row[np.nan_to_num(rows[index] + 0, nan=np.inf).tobytes()].append(index)
    duplicate_groups = [group for group in indices_by_row.values() if len(set(patient_codes[group])) > 1]
    if not duplicate_groups:
        return []
    is_blank = np.linalg.norm(normalize_profiles(np.vstack(data_sets)), axis=1) == 0
    return [
        Match(first_index, second_index, 1)
        for group in duplicate_groups
        if not is_blank[group[0]]
        and np.log(len(patient_codes) / (value_counts[group[0]] - len(group) + 1)).sum() >= min_information
        for first_index, second_index in (
            combinations(group, 2) if len(group) <= MAX_COPIES else ((group[0], index) for index in group[1:])
        )
        if patient_codes[first_index] != patient_codes[second_index]
    ]


def _count_equal_values(measurements: FloatArray) -> IntArray:
    """Return, for each cell of `measurements`, the number of specimens with the same value of that feature.

    For a missing value, it is the number of all specimens.
    """
    value_counts = np.empty(measurements.shape, dtype=np.int64)
    for index, column in enumerate(measurements.T):
        _, value_codes, counts = np.unique(column, return_inverse=True, return_counts=True)
        value_counts[:, index] = np.where(np.isnan(column), len(column), counts[value_codes])
    return value_counts
