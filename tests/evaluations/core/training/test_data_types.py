from dataclasses import replace

import numpy as np
import pytest

from benchmarks.synthetic_cohorts import simulate_noise_cohort
from evaluations.core.training.develop import develop_model
from registry.core.base.errors import InputError
from registry.core.cohorts.cohort import Matrix
from tests.evaluations.core.training.recipes import PATHWAYS, SUBNETWORK_SELECTOR, UNIVARIATE_SELECTOR, make_recipe
from tests.evaluations.core.training.test_signature_export import (
    assert_scores_match_model,
    develop_and_reload_signature,
)


@pytest.fixture
def cohort():
    """Return a simulated cohort whose `rna` has a signal, and whose `cn` is noise on another scale."""
    rna_cohort = simulate_noise_cohort(60, 70, seed=1, shift=2)
    features = tuple(f"{data_type}:{name}" for data_type in ("cn", "rna") for name in rna_cohort.matrix.features)
    values = np.hstack([np.random.default_rng(2).normal(200, 100, (60, 70)), rna_cohort.matrix.values])
    return replace(rna_cohort, matrix=Matrix(features, values, ("cn", "rna")))


def develop_results(cohort, **recipe_fields):
    return develop_model(make_recipe(**recipe_fields), cohort, "response").results


def count_by_data_type(results):
    return {counts.name: (counts.in_signature, counts.candidates) for counts in results.data_types}


def test_selection_is_overall_or_per_data_type(cohort):
    assert count_by_data_type(develop_results(cohort, select=UNIVARIATE_SELECTOR)) == {"cn": (0, 70), "rna": (8, 70)}
    results = develop_results(cohort, select=UNIVARIATE_SELECTOR | {"per": "data_type"})
    assert count_by_data_type(results) == {"cn": (8, 70), "rna": (8, 70)}


def test_one_data_type_gives_the_estimates_of_its_matrix_alone(cohort):
    expected = develop_results(simulate_noise_cohort(60, 70, seed=1, shift=2)).estimates
    assert develop_results(cohort, candidates={"data_types": "rna"}).estimates == expected


def test_gene_matches_every_data_type_unless_it_has_a_prefix(cohort):
    results = develop_results(cohort, candidates={"genes": ["G1", "rna:G2"]})
    assert {feature.name for feature in results.features} == {"cn:G1", "rna:G1", "rna:G2"}
    assert not results.notes


def test_patient_without_a_used_data_type_is_excluded(cohort):
    cohort.matrix.values[:4, :70] = np.nan
    assert develop_results(cohort).excluded == {"missing_data_type": 4}
    assert develop_results(cohort, candidates={"data_types": "rna"}).excluded == {}


@pytest.mark.parametrize(
    "recipe_fields",
    [
        {"select": UNIVARIATE_SELECTOR | {"per": "data_type"}},
        {"candidates": {"gmt": PATHWAYS}},
        {"candidates": {"gmt": PATHWAYS, "method": "ssgsea"}},
        {"select": UNIVARIATE_SELECTOR | {"per": "data_type"}, "standardize": "z-score"},
        {"select": SUBNETWORK_SELECTOR | {"top": 30}},
    ],
)
def test_signature_reads_both_data_types_and_scores_as_the_model(recipe_fields, cohort, tmp_path):
    development, signature = develop_and_reload_signature(make_recipe(**recipe_fields), cohort, "response", tmp_path)
    assert_scores_match_model(signature, development, cohort)
    assert {name.partition(":")[0] for name in signature.inputs} == {"cn", "rna"}


@pytest.mark.parametrize(
    ("message", "recipe_fields"),
    [
        ("no data type 'protein'", {"candidates": {"data_types": "protein"}}),
        ("data types differ in scale", {"learner": {"kind": "pairs"}}),
    ],
)
def test_invalid_use_of_data_types_is_rejected(message, recipe_fields, cohort):
    with pytest.raises(InputError, match=message):
        develop_results(cohort, **recipe_fields)
