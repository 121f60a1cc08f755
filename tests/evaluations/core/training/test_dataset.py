"""Tests of patient inclusion, fold assignment and recipe validation."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from benchmarks.synthetic_cohorts import simulate_noise_cohort
from evaluations.core.endpoints import get_outcome_type
from evaluations.core.training.develop import develop_model
from evaluations.core.training.folds import build_repeated_splits, build_tuning_folds, draw_permutation
from evaluations.core.training.recipe_validation import prepare_dataset
from registry.core.base.errors import InputError
from registry.core.cohorts.cohort import COMPETING, EVENT, MISSING, NO_EVENT, Matrix, Outcome
from registry.core.specs.duration import Duration
from tests.evaluations.core.training.recipes import PATHWAYS, UNIVARIATE_SELECTOR, make_recipe, replace_values

COHORT = simulate_noise_cohort(60, 400, seed=1, prevalence=0.3)


def select_specimens(cohort, rows):
    return replace(
        replace_values(cohort, cohort.matrix.values[rows]),
        ids=np.array([f"{name}-{index}" for index, name in enumerate(cohort.ids[rows])], dtype=object),
        patients=cohort.patients[rows],
        covariates=cohort.covariates.iloc[rows].reset_index(drop=True),
        provenance=cohort.provenance.iloc[rows].reset_index(drop=True),
        outcomes={name: outcome.select_rows(rows) for name, outcome in cohort.outcomes.items()},
        assayed=cohort.assayed[rows],
    )


def test_estimates_are_invariant_to_replicates_and_row_order():
    recipe_spec = make_recipe(select=UNIVARIATE_SELECTOR, covariates="grade")
    replicated_cohort = select_specimens(COHORT, np.random.default_rng(1).permutation(np.tile(np.arange(60), 2)))
    results = develop_model(recipe_spec, replicated_cohort, "response").results
    assert results.estimates == develop_model(recipe_spec, COHORT, "response").results.estimates
    assert "60 replicates were averaged" in results.notes[0]


def test_replicate_mean_ignores_missing_values():
    cohort = select_specimens(COHORT, np.append(np.arange(60), 0))
    cohort.matrix.values[[0, 60], :2] = [[1, np.nan], [3, 5]]
    assert prepare_dataset(make_recipe(), cohort, "response").values[0, :2].tolist() == [2, 5]


def test_site_validation_excludes_replicate_from_another_site():
    cohort = select_specimens(COHORT, np.append(np.arange(60), 0))
    cohort.provenance.loc[[0, 60], "site"] = ["A", "D"]
    dataset = prepare_dataset(make_recipe({"by": "site"}), cohort, "response")
    assert sorted(dataset.specimens) == list(range(60))
    assert "is assigned to another site" in dataset.notes[0]


def test_each_excluded_patient_is_counted_once():
    cohort = select_specimens(COHORT, np.arange(60))
    cohort.assayed[:2] = False
    cohort.matrix.values[:3] = np.nan
    cohort.outcomes["response"].status[1:7] = MISSING
    cohort.covariates.loc[6:8, "grade"] = np.nan
    cohort = replace(cohort, arm=np.where(np.arange(60) < 55, 0, 1))
    dataset = prepare_dataset(make_recipe(covariates="Grade"), cohort, "response", "control")
    expected_exclusions = {
        "other_arm": 5,
        "assay_failed": 2,
        "missing_input": 1,
        "missing_outcome": 4,
        "missing_covariates": 2,
    }
    assert (len(dataset), dataset.excluded) == (46, expected_exclusions)


def test_folds_partition_patients_and_are_stratified():
    recipe_spec = make_recipe({"folds": 6, "repeats": 2})
    dataset = prepare_dataset(recipe_spec, COHORT, "response")
    first_splits, second_splits = build_repeated_splits(dataset, recipe_spec.validation)
    assert sorted(np.concatenate([split.held_out for split in first_splits])) == list(range(60))
    assert {dataset.outcome.status[split.held_out].sum() for split in first_splits} == {3}
    assert first_splits[0].held_out.tolist() != second_splits[0].held_out.tolist()


def test_holdout_split_is_stratified_by_outcome():
    recipe_spec = make_recipe({"holdout": 1 / 3})
    dataset = prepare_dataset(recipe_spec, COHORT, "response")
    [[split]] = build_repeated_splits(dataset, recipe_spec.validation)
    assert np.bincount(dataset.outcome.status[split.held_out]).tolist() == [14, 6]


@pytest.mark.parametrize("validation", [{"folds": 2}, {"folds": 5}, {"holdout": 0.3}])
def test_training_and_test_sites_are_disjoint_in_outer_and_inner_folds(validation):
    recipe_spec = make_recipe({"by": "site", "repeats": 3} | validation)
    dataset, site = prepare_dataset(recipe_spec, COHORT, "response"), COHORT.provenance["site"].to_numpy()
    splits = [split for repeat in build_repeated_splits(dataset, recipe_spec.validation) for split in repeat]
    for training_rows, held_out_rows in [
        *splits,
        *build_tuning_folds(dataset, splits[0].training, recipe_spec.validation),
    ]:
        assert len(held_out_rows)
        assert not set(site[training_rows]) & set(site[held_out_rows])
    permutation = draw_permutation(dataset, 1, 0)
    assert sorted(permutation) == list(range(60)) != permutation.tolist()
    assert site[permutation].tolist() == site.tolist()


def test_outcome_is_dichotomized_at_horizon():
    status = np.array([EVENT, EVENT, EVENT, NO_EVENT, NO_EVENT, COMPETING, MISSING])
    outcome = Outcome(status, np.array([1, 3 + 1e-15, 4, 2.9, 3 - 1e-15, 1, np.nan]))
    assert get_outcome_type(outcome).training.assign_classes(outcome, Duration("36 months")).tolist() == [
        1,
        1,
        0,
        MISSING,
        0,
        0,
        MISSING,
    ]


def test_duplicate_feature_names_are_excluded_with_note():
    cohort = replace(COHORT, matrix=Matrix(("G1", *COHORT.matrix.features[1:-1], "age"), COHORT.matrix.values))
    dataset = prepare_dataset(make_recipe(), cohort, "response")
    assert dataset.pool.names == list(COHORT.matrix.features[2:-1])
    assert dataset.notes[0].startswith("3 rows of the matrix were excluded")


def make_cohort_with_response(status):
    return replace(COHORT, outcomes={"response": Outcome(np.asarray(status, dtype=np.int64))})


UNSATISFIABLE_TESTS = [{"kind": "t", "p": 1e-9}, {"kind": "cox", "endpoint": "relapse", "p": 0.5}]
DUPLICATE_FEATURE_COHORT = replace(COHORT, matrix=Matrix(("G1", *COHORT.matrix.features[1:]), COHORT.matrix.values))
HIGH_CARDINALITY_COHORT = replace(COHORT, covariates=pd.DataFrame({"ward": pd.Categorical(COHORT.ids)}))
INVALID_CASES = {
    "too few events for the folds": (make_cohort_with_response(np.arange(60) < 4), {"validation": {"folds": 5}}),
    "patients without the event": (make_cohort_with_response(np.ones(60)), {}),
    "'response' is missing for every patient": (make_cohort_with_response(np.full(60, MISSING)), {}),
    r"Step 2 of the selection \(intersection\)": (
        COHORT,
        {"select": [UNIVARIATE_SELECTOR, {"kind": "intersection", "tests": UNSATISFIABLE_TESTS}]},
    ),
    r"\(lasso\) selected no features. Lower the `penalty`": (COHORT, {"learner": {"kind": "lasso", "penalty": 5}}),
    "requires 3 non-constant features": (
        COHORT,
        {"select": UNIVARIATE_SELECTOR | {"top": 2}, "learner": {"kind": "centroid"}},
    ),
    "requires a non-constant feature or covariate": (replace_values(COHORT, np.full((60, 400), 0.1)), {}),
    "`cox` test does not apply": (COHORT, {"select": UNIVARIATE_SELECTOR | {"test": "cox"}}),
    "no endpoint 'relaps'. Did you mean 'relapse'": (COHORT, {"select": UNIVARIATE_SELECTOR | {"endpoint": "relaps"}}),
    "no covariate 'stage'": (COHORT, {"covariates": "stage"}),
    "more than 50 levels": (HIGH_CARDINALITY_COHORT, {"covariates": "ward"}),
    "has no batch column": (COHORT, {"validation": {"by": "batch"}}),
    "confounded with the site": (
        make_cohort_with_response(COHORT.provenance["site"] == "A"),
        {"validation": {"by": "site"}},
    ),
    "belong to one site": (
        select_specimens(COHORT, np.flatnonzero(COHORT.provenance["site"] == "A")),
        {"validation": {"by": "site"}},
    ),
    "Change `holdout`": (COHORT, {"validation": {"holdout": 0.01}}),
    "None of the genes": (COHORT, {"candidates": {"genes": ["TP53"]}}),
    "No pathway has": (COHORT, {"candidates": {"gmt": {"LONE": ["G1", "TP53"]}}}),
    "is named 'G1'": (DUPLICATE_FEATURE_COHORT, {"candidates": {"gmt": PATHWAYS}}),
    "accepts at most 300": (COHORT, {"learner": {"kind": "dirac"}}),
    "no feature matrix": (replace(COHORT, matrix=None), {}),
}


@pytest.mark.parametrize("message", INVALID_CASES)
def test_invalid_recipe_raises_input_error(message):
    cohort, recipe_fields = INVALID_CASES[message]
    with pytest.raises(InputError, match=message):
        develop_model(make_recipe(**recipe_fields), cohort, "response")
