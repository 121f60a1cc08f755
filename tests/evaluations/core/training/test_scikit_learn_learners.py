"""Tests that a developed signature scores new specimens as a separately fitted scikit-learn pipeline does."""

import numpy as np
import pytest
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from benchmarks.synthetic_cohorts import simulate_noise_cohort
from evaluations.core.endpoints.binary.training import BinaryTraining
from evaluations.core.training.develop import develop_model
from evaluations.core.training.learners import fit_learner
from evaluations.core.training.recipe_validation import prepare_dataset
from evaluations.core.training.training_set import TrainingSet
from registry.core.base.errors import InputError
from registry.core.scoring import compute_prediction, run_steps
from tests.evaluations.core.training.recipes import make_recipe
from tests.evaluations.core.training.test_signature_export import develop_and_reload_signature

ESTIMATORS_BY_KIND = {
    "random_forest": [RandomForestClassifier(10, max_depth=8, min_samples_leaf=5, random_state=1)],
    "gradient_boosting": [
        GradientBoostingClassifier(n_estimators=10, learning_rate=0.05, max_depth=2, min_samples_leaf=5, random_state=1)
    ],
    "linear_svm": [StandardScaler(), SVC(C=0.1, kernel="linear", class_weight="balanced")],
}


@pytest.mark.parametrize("kind", ESTIMATORS_BY_KIND)
def test_signature_matches_pipeline_with_missing_values(kind, tmp_path):
    cohorts = [simulate_noise_cohort(80, 12, seed=seed, shift=0.7, prevalence=0.3) for seed in (1, 2)]
    for cohort in cohorts:
        cohort.matrix.values[np.arange(12), np.arange(12)] = np.nan
        cohort.covariates["age"] += 10 * cohort.outcomes["response"].status
    training_inputs, test_inputs = (
        np.column_stack([cohort.matrix.values, cohort.covariates["age"]]) for cohort in cohorts
    )
    pipeline = make_pipeline(SimpleImputer(), *ESTIMATORS_BY_KIND[kind])
    pipeline.fit(training_inputs, cohorts[0].outcomes["response"].status)
    expected = (
        pipeline.predict_proba(test_inputs)[:, 1]
        if kind == "random_forest"
        else pipeline.decision_function(test_inputs)
    )
    recipe = make_recipe(learner={"kind": kind} | ({} if kind == "linear_svm" else {"trees": 10}), covariates="age")
    _, signature = develop_and_reload_signature(recipe, cohorts[0], "response", tmp_path)
    assert "age" in signature.inputs
    assert signature.risk is None
    scores = compute_prediction(signature, run_steps(signature, cohorts[1]).values, None).score
    assert scores == pytest.approx(expected, abs=1e-9)


def test_tuned_tree_count_equals_a_separate_fit():
    def compute_first_scores(tree_counts):
        recipe = make_recipe(learner={"kind": "gradient_boosting", "trees": tree_counts})
        dataset = prepare_dataset(recipe, simulate_noise_cohort(60, 20, seed=1, shift=1), "response")
        models = fit_learner(recipe.learner, TrainingSet.from_dataset(dataset, dataset.all_rows, dataset.candidates))
        return models[0].compute_scores(dataset, dataset.all_rows).tolist()

    assert compute_first_scores([3, 9]) == compute_first_scores(3) != compute_first_scores(9)


def test_forest_without_a_split_is_rejected():
    recipe = make_recipe(learner={"kind": "random_forest", "trees": 2, "min_leaf_size": 100})
    with pytest.raises(InputError, match="Lower `min_leaf_size`"):
        develop_model(recipe, simulate_noise_cohort(60, 20, seed=1), "response")


def test_learner_that_does_not_support_the_endpoint_type_is_rejected(monkeypatch):
    monkeypatch.setattr(BinaryTraining, "supported_kinds", frozenset({"ridge", "lasso"}))
    with pytest.raises(InputError, match=r"`linear_svm` does not support .* 'response'\. Use `ridge` or `lasso`"):
        develop_model(make_recipe(learner={"kind": "linear_svm"}), simulate_noise_cohort(60, 20, seed=1), "response")
