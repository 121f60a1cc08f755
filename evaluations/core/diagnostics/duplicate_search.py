"""Duplicate search, using the most sensitive method that the shared features support."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from evaluations.core.diagnostics import profile_matching
from evaluations.core.diagnostics.exact_duplicates import find_exact_duplicates
from evaluations.core.diagnostics.profile_normalization import (
    Measurements,
    compute_tie_fraction,
    select_evenly_spaced,
    select_most_informative,
)
from evaluations.core.diagnostics.schemas import SearchMethod
from registry.core.base.array_types import FloatArray, IntArray

MAX_TIE_FRACTION = 0.2
"""Unrelated specimens appear similar on a small panel of features that are often 0 or at a detection limit."""
MIN_EFFECTIVE_FEATURES = 60
SUFFICIENT_FEATURE_COUNT = 400
"""This many usable features always reach MIN_EFFECTIVE_FEATURES, however sparse they are."""


class SearchResult(NamedTuple):
    method: SearchMethod
    features: int
    matches: list[profile_matching.Match]
    """Pairs of indices into the concatenated assayed specimens of all the data sets."""


def search_duplicates(
    measurement_sets: Sequence[Measurements], columns: Sequence[IntArray], patient_codes: IntArray
) -> SearchResult:
    """Search `measurement_sets` for duplicates, using the shared feature `columns` of each.

    Specimens with the same value in `patient_codes` are declared replicates.
    """
    if not len(columns[0]) or not all(len(measurements.rows) for measurements in measurement_sets):
        return SearchResult("none", 0, [])
    max_features = profile_matching.get_feature_limit(len(patient_codes))
    selected_indices = select_most_informative(
        [
            measurements.informativeness[set_columns]
            for measurements, set_columns in zip(measurement_sets, columns, strict=True)
        ],
        max_features,
    )
    is_wide = (
        len(selected_indices) >= profile_matching.MIN_FEATURES
        and _count_effective_features(
            _extract_values(measurement_sets, columns, selected_indices[:SUFFICIENT_FEATURE_COUNT])
        )
        >= MIN_EFFECTIVE_FEATURES
    )
    if not is_wide:
        selected_indices = np.arange(len(columns[0]))[select_evenly_spaced(len(columns[0]), max_features)]
    feature_values = _extract_values(measurement_sets, columns, selected_indices)
    exact_matches = find_exact_duplicates(feature_values, patient_codes)
    profiles = feature_values if is_wide else _select_continuous_features(feature_values)
    if (
        profiles[0].shape[1] < profile_matching.MIN_PANEL_FEATURES
        or len(patient_codes) < profile_matching.MIN_SPECIMENS
    ):
        return SearchResult(
            "none" if exact_matches is None else "exact", len(selected_indices), sorted(exact_matches or ())
        )
    by_pair = {
        match[:2]: match for match in [*profile_matching.find_matches(profiles, patient_codes), *(exact_matches or ())]
    }
    method: SearchMethod = "nearby" if len(patient_codes) > profile_matching.WINDOW_SIZE else "fingerprint"
    return SearchResult(method if is_wide else "close", profiles[0].shape[1], sorted(by_pair.values()))


def _extract_values(
    measurement_sets: Sequence[Measurements], columns: Sequence[IntArray], selected_indices: IntArray
) -> list[FloatArray]:
    return [
        measurements.values[np.ix_(measurements.rows, set_columns[selected_indices])]
        for measurements, set_columns in zip(measurement_sets, columns, strict=True)
    ]


def _count_effective_features(data_sets: Sequence[FloatArray]) -> float:
    """Return the minimum over `data_sets` of the feature count, weighting each feature by 1 − its tie fraction."""
    return min(float(np.sum(1 - compute_tie_fraction(feature_values))) for feature_values in data_sets)


def _select_continuous_features(data_sets: Sequence[FloatArray]) -> list[FloatArray]:
    is_continuous = np.all(
        [compute_tie_fraction(feature_values) <= MAX_TIE_FRACTION for feature_values in data_sets], axis=0
    )
    return [feature_values[:, is_continuous] for feature_values in data_sets]
