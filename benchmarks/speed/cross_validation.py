"""Complete cross-validation, compared with a scikit-learn pipeline on the same folds."""

import sys
from collections.abc import Iterator

import numpy as np
from scipy.special import logit
from threadpoolctl import threadpool_limits

from benchmarks.synthetic_cohorts import simulate_noise_cohort
from benchmarks.timing import BenchmarkResult, time_call, time_command
from evaluations.core.training import folds
from evaluations.core.training.cross_validation import (
    compute_mean_discrimination,
    run_complete_cross_validation,
    run_permutations,
)
from evaluations.core.training.dataset import Dataset
from evaluations.core.training.develop import develop_model
from evaluations.core.training.recipe_validation import prepare_dataset
from registry.core.specs.recipe import Recipe

PATIENT_COUNT, FEATURE_COUNT, SELECTED_FEATURE_COUNT, PENALTY, PERMUTATION_COUNT = 200, 20_000, 50, 0.1, 10
RECIPE = Recipe.model_validate(
    {
        "select": {"kind": "univariate", "top": SELECTED_FEATURE_COUNT},
        "learner": {"kind": "ridge", "penalty": PENALTY},
        "validation": {"folds": 5, "repeats": 10, "permutations": PERMUTATION_COUNT},
    }
)
BASELINE_LABEL = "scikit-learn pipeline"


def compute_pipeline_auc(dataset: Dataset) -> float:
    """Return the mean AUC on `dataset` of the fastest equivalent pipeline, which scales after selection and skips NaN
    checks.
    """
    from sklearn import config_context
    from sklearn.feature_selection import SelectKBest
    from sklearn.linear_model import LogisticRegression
    from sklearn.metrics import roc_auc_score
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    feature_values, outcome_status, aucs = dataset.values, dataset.outcome.status, []
    with config_context(assume_finite=True, skip_parameter_validation=True):
        for splits in folds.build_repeated_splits(dataset, RECIPE.validation):
            margins = np.empty(len(outcome_status))
            for training_rows, held_out_rows in splits:
                ridge = LogisticRegression(C=1 / (PENALTY * len(training_rows)), tol=1e-6)
                pipeline = make_pipeline(SelectKBest(k=SELECTED_FEATURE_COUNT), StandardScaler(), ridge).fit(
                    feature_values[training_rows], outcome_status[training_rows]
                )
                margins[held_out_rows] = pipeline.decision_function(feature_values[held_out_rows]) - logit(
                    outcome_status[training_rows].mean()
                )
            aucs.append(roc_auc_score(outcome_status, margins))
    return float(np.mean(aucs))


def run_benchmarks() -> Iterator[BenchmarkResult]:
    cohort = simulate_noise_cohort(PATIENT_COUNT, FEATURE_COUNT, seed=1, shift=0.5)
    dataset = prepare_dataset(RECIPE, cohort, "response")
    permuted_datasets = [
        dataset.permute_outcomes(folds.draw_permutation(dataset, 1, index)) for index in range(PERMUTATION_COUNT)
    ]
    _, megabytes = time_command(sys.executable, "-m", __spec__.name)
    description = f"complete 10 × 5-fold cross-validation, {PATIENT_COUNT} × {FEATURE_COUNT:,}"
    with threadpool_limits(1):
        actual, seconds = time_call(
            lambda: compute_mean_discrimination(dataset, run_complete_cross_validation(RECIPE, dataset))
        )
        expected, baseline_seconds = time_call(lambda: compute_pipeline_auc(dataset))
        np.testing.assert_allclose(actual, expected, atol=1e-4)
        yield BenchmarkResult(
            description, seconds, BASELINE_LABEL, baseline_seconds, target_ratio=20, megabytes=megabytes
        )
        actual, seconds = time_call(
            lambda: [
                compute_mean_discrimination(dataset, run_complete_cross_validation(RECIPE, dataset)),
                *run_permutations(RECIPE, dataset),
            ]
        )
        expected, baseline_seconds = time_call(
            lambda: [compute_pipeline_auc(variant) for variant in (dataset, *permuted_datasets)], repeats=1
        )
        np.testing.assert_allclose(actual, expected, atol=1e-4)
        yield BenchmarkResult(
            f"the same with {PERMUTATION_COUNT} permutations",
            seconds,
            BASELINE_LABEL,
            baseline_seconds,
            target_ratio=20,
            megabytes=megabytes,
        )


if __name__ == "__main__":
    # Run as a separate process, so that its peak memory can be measured.
    develop_model(RECIPE, simulate_noise_cohort(PATIENT_COUNT, FEATURE_COUNT, seed=1, shift=0.5), "response")
