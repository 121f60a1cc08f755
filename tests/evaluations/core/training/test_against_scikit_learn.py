"""Tests that each fold's predictions match those of the equivalent scikit-learn pipeline."""

import numpy as np
import pytest
from scipy.special import logit
from sklearn.base import clone
from sklearn.feature_selection import RFE, SelectFpr, SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, precision_score, recall_score, roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.synthetic_cohorts import simulate_noise_cohort
from evaluations.core.training.cross_validation import run_complete_cross_validation
from evaluations.core.training.develop import develop_model
from evaluations.core.training.folds import build_repeated_splits, build_tuning_folds
from evaluations.core.training.recipe_validation import prepare_dataset
from tests.evaluations.core.training.recipes import make_recipe

SELECT_TOP_12 = {"kind": "univariate", "top": 12}


def simulate_cohort_with_missing_values():
    cohort = simulate_noise_cohort(61, 120, seed=2, shift=0.7, prevalence=0.35)
    cohort.matrix.values[np.random.default_rng(0).random((61, 120)) < 0.03] = np.nan
    return cohort


def make_logistic_regression(patient_count, penalty=0.1, l1_ratio=0):
    solver = "saga" if l1_ratio else "newton-cholesky"
    return LogisticRegression(
        C=1 / (penalty * patient_count), l1_ratio=l1_ratio, solver=solver, tol=1e-10, max_iter=10**5
    )


def compute_pipeline_margins(steps, dataset, training_rows, held_out_rows):
    feature_values, outcome_status = dataset.values, dataset.outcome.status
    pipeline = make_pipeline(SimpleImputer(), StandardScaler(), *map(clone, steps)).fit(
        feature_values[training_rows], outcome_status[training_rows]
    )
    return pipeline.decision_function(feature_values[held_out_rows]) - logit(outcome_status[training_rows].mean())


def assert_fold_margins_match(recipe_spec, predict_fold):
    dataset = prepare_dataset(recipe_spec, simulate_cohort_with_missing_values(), "response")
    for splits, repeat in zip(
        build_repeated_splits(dataset, recipe_spec.validation),
        run_complete_cross_validation(recipe_spec, dataset),
        strict=True,
    ):
        assert repeat.margins == pytest.approx(
            np.concatenate([predict_fold(dataset, *split) for split in splits]), abs=1e-4
        )


CASES = {
    "top and ridge": ({"select": SELECT_TOP_12}, lambda n: [SelectKBest(k=12), make_logistic_regression(n)]),
    "p and ridge": (
        {"select": {"kind": "univariate", "p": 0.03}},
        lambda n: [SelectFpr(alpha=0.03), make_logistic_regression(n)],
    ),
    "more features than patients": ({}, lambda n: [make_logistic_regression(n)]),
    "lasso": (
        {"select": SELECT_TOP_12, "learner": {"kind": "lasso"}},
        lambda n: [SelectKBest(k=12), make_logistic_regression(n, 0.05, 1)],
    ),
    "elastic net": (
        {"select": SELECT_TOP_12, "learner": {"kind": "elastic_net", "l1_ratio": 0.3}},
        lambda n: [SelectKBest(k=12), make_logistic_regression(n, 0.1, 0.3)],
    ),
    "rfe": (
        {"select": [SELECT_TOP_12, {"kind": "rfe", "top": 4, "drop": 0.01}]},
        lambda n: [
            SelectKBest(k=12),
            RFE(make_logistic_regression(n), n_features_to_select=4),
            make_logistic_regression(n),
        ],
    ),
}


@pytest.mark.parametrize(("recipe_fields", "make_steps"), CASES.values(), ids=CASES)
def test_fold_margins_match_pipeline(recipe_fields, make_steps):
    def predict_fold(dataset, training_rows, held_out_rows):
        return compute_pipeline_margins(make_steps(len(training_rows)), dataset, training_rows, held_out_rows)

    assert_fold_margins_match(make_recipe({"repeats": 2, "folds": 4}, **recipe_fields), predict_fold)


def test_tuning_matches_nested_grid_search():
    recipe_spec = make_recipe(
        {"repeats": 2}, select={"kind": "univariate", "top": [6, 12]}, learner={"kind": "ridge", "penalty": [0.01, 1]}
    )
    selected_settings = set()

    def predict_fold(dataset, training_rows, held_out_rows):
        def predict_with_setting(setting, rows, test_rows):
            return compute_pipeline_margins(
                [SelectKBest(k=setting[0]), make_logistic_regression(len(rows), setting[1])], dataset, rows, test_rows
            )

        def compute_inner_auc(setting):
            inner_splits = build_tuning_folds(dataset, training_rows, recipe_spec.validation)
            held_out_status = np.concatenate([dataset.outcome.status[split.held_out] for split in inner_splits])
            return roc_auc_score(
                held_out_status, np.concatenate([predict_with_setting(setting, *split) for split in inner_splits])
            )

        selected_settings.add(best_setting := max([(6, 1), (6, 0.01), (12, 1), (12, 0.01)], key=compute_inner_auc))
        return predict_with_setting(best_setting, training_rows, held_out_rows)

    assert_fold_margins_match(recipe_spec, predict_fold)
    assert len(selected_settings) > 1


def test_metrics_are_averaged_over_repeats():
    recipe_spec = make_recipe({"repeats": 3}, select=SELECT_TOP_12)
    development_result = develop_model(recipe_spec, simulate_cohort_with_missing_values(), "response")
    runs = [
        (development_result.dataset.outcome.status[run.rows], run.margins)
        for run in run_complete_cross_validation(recipe_spec, development_result.dataset)
    ]
    reference_metrics = {
        "auc": roc_auc_score,
        "sensitivity": lambda true_status, margin: recall_score(true_status, margin >= 0),
        "specificity": lambda true_status, margin: recall_score(true_status, margin >= 0, pos_label=0),
        "ppv": lambda true_status, margin: precision_score(true_status, margin >= 0),
        "npv": lambda true_status, margin: precision_score(true_status, margin >= 0, pos_label=0),
        "accuracy": lambda true_status, margin: accuracy_score(true_status, margin >= 0),
    }
    actual = {row.metric: row.estimate for row in development_result.results.estimates if row.where.model == "complete"}
    assert actual == pytest.approx(
        {
            name: np.mean([reference_metric(*run) for run in runs])
            for name, reference_metric in reference_metrics.items()
        }
    )
