import numpy as np
import pandas as pd
import pytest

from evaluations.core.diagnostics import profile_matching
from evaluations.core.diagnostics.exact_duplicates import find_exact_duplicates
from evaluations.core.diagnostics.profile_matching import WhitenedProfiles, find_matches
from tests.support.reference_data import REFERENCE_DIRECTORY, needs_reference

EXPECTED_PAIRS = {(row, 60 + row) for row in range(4)}


def simulate_overlapping_sets(rng, feature_count=300):
    """Simulate two matrices of `feature_count` features, for tumors of three distinct subtypes.

    The first 4 rows of the second matrix are repeat assays of specimens in the first.
    """
    subtypes = 1.5 * rng.standard_normal((3, feature_count))
    feature_values = rng.normal(8, 2, feature_count) + 0.5 * (
        subtypes[rng.integers(3, size=120)] + rng.normal(size=(120, feature_count))
    )
    feature_values[60:64] = feature_values[:4] + rng.normal(0, 0.15, (4, feature_count))
    return feature_values[:60], feature_values[60:]


def find_pairs(*data_sets, patient_codes=None):
    patient_codes = np.arange(sum(map(len, data_sets))) if patient_codes is None else patient_codes
    return {match[:2] for match in find_matches(data_sets, patient_codes)}


TRANSFORMS = {
    "identity": lambda values, rng: values,
    "a batch shift and a new scale": lambda values, rng: values * 0.3 + rng.normal(0, 3, values.shape[1]),
    "linear scale": lambda values, rng: 2**values,
    "linear scale with background subtraction": lambda values, rng: 8**values - np.quantile(8**values, 0.05),
    "counts": lambda values, rng: rng.poisson(2**values * rng.uniform(0.5, 2, (len(values), 1))).astype(float),
    "ranks in each specimen": lambda values, rng: values.argsort(axis=1).argsort(axis=1).astype(float),
    "missing values": lambda values, rng: np.where(rng.random(values.shape) < 0.1, np.nan, values),
    "constant features": lambda values, rng: np.where(np.arange(values.shape[1]) < 10, 0.1, values),
}


@pytest.mark.parametrize("transform", TRANSFORMS)
def test_only_duplicates_match_after_transform(transform):
    rng = np.random.default_rng(1)
    first_matrix, second_matrix = simulate_overlapping_sets(rng)

    assert find_pairs(first_matrix, TRANSFORMS[transform](second_matrix, rng)) == EXPECTED_PAIRS


@pytest.mark.parametrize("fill_kind", ["zero", "missing", "background", "means"])
def test_blank_specimens_are_not_duplicates(fill_kind):
    rng = np.random.default_rng(2)
    first_matrix, second_matrix = simulate_overlapping_sets(rng)
    fill_values = {
        "zero": 0,
        "missing": np.nan,
        "background": rng.normal(3, 0.2, (2, 300)),
        "means": second_matrix[:-2].mean(axis=0),
    }
    second_matrix[-2:] = fill_values[fill_kind]

    assert find_pairs(first_matrix, second_matrix) == EXPECTED_PAIRS
    assert find_exact_duplicates([second_matrix], np.arange(60)) == []


def test_sparse_libraries_with_shared_contaminants_are_not_duplicates():
    rng = np.random.default_rng(8)
    counts = rng.poisson(30, (60, 300)) * (rng.random((60, 300)) < 0.4)
    counts[:2] = rng.poisson(30, (2, 300)) * (np.arange(300) < 15)

    assert not find_pairs(np.log1p(counts))


def test_declared_replicates_are_not_duplicates():
    patient_codes = np.arange(120)
    patient_codes[60:62] = 0, 1

    assert find_pairs(*simulate_overlapping_sets(np.random.default_rng(3)), patient_codes=patient_codes) == {
        (2, 62),
        (3, 63),
    }


def test_fully_duplicated_cohort_is_detected():
    rng = np.random.default_rng(4)
    first_matrix, _ = simulate_overlapping_sets(rng)

    assert find_pairs(first_matrix, first_matrix + rng.normal(0, 0.15, first_matrix.shape)) == {
        (row, 60 + row) for row in range(60)
    }


def test_windowed_search_finds_duplicates(monkeypatch):
    monkeypatch.setattr(profile_matching, "WINDOW_SIZE", 96)
    monkeypatch.setattr(profile_matching, "BLOCK_SIZE", 8)

    assert find_pairs(*simulate_overlapping_sets(np.random.default_rng(5))) == EXPECTED_PAIRS


@pytest.mark.parametrize("shape", [(12, 40), (40, 12)])
def test_similarity_equals_leave_pair_out_whitened_correlation(shape):
    profiles = np.random.default_rng(6).standard_normal(shape)
    profiles /= np.linalg.norm(profiles, axis=1, keepdims=True)
    neighbors, similarity = WhitenedProfiles.from_profiles(profiles).find_neighbors(np.arange(len(profiles)))
    pair = [0, neighbors[0, 0]]
    other_profiles = np.delete(profiles, pair, axis=0)
    scatter = other_profiles.T @ other_profiles + max(1, shape[0] / shape[1]) * np.eye(shape[1])
    products = profiles[pair] @ np.linalg.solve(scatter, profiles[pair].T)

    assert similarity[0, 0] == pytest.approx(products[0, 1] / np.sqrt(products[0, 0] * products[1, 1]), abs=2e-3)


def test_identical_rows_match_only_with_sufficient_information():
    rng = np.random.default_rng(7)
    continuous_values, discrete_values = (
        rng.normal(size=(200, 12)).round(3),
        rng.integers(3, size=(200, 12)).astype(float),
    )
    continuous_values[9], discrete_values[9] = continuous_values[3], discrete_values[3]

    assert [match[:2] for match in find_exact_duplicates([continuous_values], np.arange(200))] == [(3, 9)]
    assert find_exact_duplicates([discrete_values], np.arange(200)) is None


@needs_reference
def test_real_replicates_are_detected_in_linear_scale_proteomics():
    actual_pairs = find_pairs(
        pd.read_csv(REFERENCE_DIRECTORY / "matrices/guo_rcc_proteomics.csv.gz", index_col=0).to_numpy(float)
    )

    assert actual_pairs <= {(row, row + 1) for row in range(0, 36, 2)}
    assert len(actual_pairs) >= 15


@needs_reference
def test_real_normal_tissues_are_not_duplicates():
    assert not find_pairs(pd.read_csv(REFERENCE_DIRECTORY / "matrices/GSE51088_expr.csv.gz", index_col=0).to_numpy())
