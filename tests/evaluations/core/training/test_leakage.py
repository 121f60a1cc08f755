"""Tests that a held-out patient's data cannot affect the model that predicts them."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks.synthetic_cohorts import simulate_noise_cohort
from evaluations.core.training.cross_validation import compute_mean_discrimination, run_complete_cross_validation
from evaluations.core.training.develop import develop_model
from evaluations.core.training.fitting import fit_recipe
from evaluations.core.training.folds import build_repeated_splits
from evaluations.core.training.learners import LEARNERS
from evaluations.core.training.recipe_validation import prepare_dataset
from evaluations.core.training.selection import SELECTORS as SELECTIONS
from registry.core.cohorts.cohort import Outcome
from tests.evaluations.core.training.recipes import (
    ENDPOINTS,
    RECIPE_FIELDS_BY_KIND,
    make_recipe,
    replace_values,
    simulate_irregular_cohort,
)

parametrize_recipes = pytest.mark.parametrize(
    ("kind", "endpoint"), [(kind, endpoint) for kind in RECIPE_FIELDS_BY_KIND for endpoint in ENDPOINTS]
)


def perturb_outcomes(cohort, rows):
    outcomes = {}
    for name, outcome in cohort.outcomes.items():
        status, years = outcome.status.copy(), None if outcome.years is None else outcome.years.copy()
        status[rows] = 1 - status[rows]
        if years is not None:
            years[rows] = 12 - years[rows]
        outcomes[name] = Outcome(status, years)
    return replace(cohort, outcomes=outcomes)


def perturb_inputs(cohort, rows):
    rng = np.random.default_rng(0)
    feature_values, covariates = cohort.matrix.values.copy(), cohort.covariates.copy()
    outliers = rng.normal(1e6, 1e6, feature_values[rows].shape)
    feature_values[rows] = np.where(rng.random(outliers.shape) < 0.2, np.nan, outliers)
    covariates.loc[rows, "age"] = 1e4
    covariates.loc[rows, "grade"] = "3"
    return replace(replace_values(cohort, feature_values), covariates=covariates)


def get_model_parameters(recipe_fit):
    """Return all parameters of `recipe_fit` at each model size, for exact comparison."""
    return recipe_fit.best_size_index, [
        (
            model.feature_model
            and model.feature_model.build_step_drafts(
                [*map(str, model.feature_model.columns), *(f"term {index}" for index in model.input_terms)]
            ),
            [subnetwork.build_step(subnetwork.columns.tolist()) for subnetwork in model.subnetworks],
            model.covariates.tolist(),
            (model.slope, model.intercept, model.threshold),
        )
        for model in recipe_fit.by_size
    ]


def test_recipes_cover_every_learner_and_selector():
    recipes = [make_recipe(**recipe_fields) for recipe_fields in RECIPE_FIELDS_BY_KIND.values()]
    assert {recipe_spec.learner.kind for recipe_spec in recipes} == LEARNERS.keys()
    assert {step.kind for recipe_spec in recipes for step in recipe_spec.select} == SELECTIONS.keys()
    assert {recipe_spec.candidates.method for recipe_spec in recipes if recipe_spec.candidates.gmt} == {
        "mean",
        "rank",
        "ssgsea",
    }


@parametrize_recipes
def test_fold_model_depends_only_on_training_patients(kind, endpoint):
    recipe_spec, cohort = make_recipe(**RECIPE_FIELDS_BY_KIND[kind]), simulate_irregular_cohort()
    [splits] = build_repeated_splits(prepare_dataset(recipe_spec, cohort, endpoint), recipe_spec.validation)
    training_rows, held_out_rows = splits[1]

    def fit_second_fold(input_cohort):
        # The other folds in this batch do train on the held-out patients, so this also tests batch isolation.
        fits = fit_recipe(
            recipe_spec, prepare_dataset(recipe_spec, input_cohort, endpoint), [split.training for split in splits]
        )
        next(fits)
        return get_model_parameters(next(fits))

    model = fit_second_fold(cohort)
    assert model[1][model[0]][0], "the model uses no feature, so the test would be vacuous"
    assert fit_second_fold(perturb_inputs(perturb_outcomes(cohort, held_out_rows), held_out_rows)) == model
    assert fit_second_fold(perturb_outcomes(cohort, training_rows[::2])) != model
    assert fit_second_fold(perturb_inputs(cohort, training_rows[::2])) != model


@parametrize_recipes
def test_site_predictions_are_independent_of_site_outcomes_and_other_site_patients(kind, endpoint):
    recipe_spec, cohort = (
        make_recipe({"by": "site", "folds": 4}, **RECIPE_FIELDS_BY_KIND[kind]),
        simulate_irregular_cohort(),
    )
    site_rows = np.flatnonzero(cohort.provenance["site"] == "B")
    unperturbed_rows, perturbed_rows = site_rows[:5], site_rows[5:]

    def predict_margins(input_cohort):
        [repeat] = run_complete_cross_validation(recipe_spec, prepare_dataset(recipe_spec, input_cohort, endpoint))
        return repeat.margins[np.argsort(repeat.rows)]

    margins_before, margins_after = (
        predict_margins(cohort),
        predict_margins(perturb_inputs(perturb_outcomes(cohort, site_rows), perturbed_rows)),
    )
    assert margins_after[unperturbed_rows].tolist() == margins_before[unperturbed_rows].tolist()
    assert np.delete(margins_after, site_rows).tolist() != np.delete(margins_before, site_rows).tolist()


def test_duplicate_specimens_are_excluded_before_cross_validation():
    cohort = simulate_noise_cohort(120, 400, seed=1)
    feature_values, status = cohort.matrix.values, cohort.outcomes["response"].status
    feature_values[60:], status[60:] = (
        feature_values[:60] + np.random.default_rng(1).normal(0, 0.2, (60, 400)),
        status[:60],
    )
    recipe_spec = make_recipe(validation={"folds": 5, "repeats": 3})
    leaky_dataset = prepare_dataset(recipe_spec, cohort, "response")
    assert compute_mean_discrimination(leaky_dataset, run_complete_cross_validation(recipe_spec, leaky_dataset)) > 0.9
    results = develop_model(recipe_spec, cohort, "response").results
    assert (results.patients, results.excluded) == (60, {"duplicate": 60})
    assert results.estimates[2].estimate < 0.7
    assert f"{cohort.ids[0]} = {cohort.ids[60]}" in results.notes[0]
