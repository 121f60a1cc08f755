import json
from pathlib import Path

import numpy as np
import pytest

from evaluations.core.training.learners import fit_learner
from evaluations.core.training.likelihood import Cox
from evaluations.core.training.training_set import TrainingSet
from registry.core.cohorts.cohort import Outcome
from registry.core.specs.recipe import ElasticNet, Lasso, Ridge

R_RESULTS = json.loads(Path(__file__).with_name("glmnet_answers.json").read_text())
FIT_CASES = [
    pytest.param(cohort, fit, id=f"{shape}-{fit['family']}-{fit['alpha']}-{fit['penalty']}-{fit['adjusted']}")
    for shape, cohort in R_RESULTS.items()
    for fit in cohort["fits"]
]


def build_training_set(cohort, *, is_time_to_event, adjusted=False):
    feature_values = np.array(cohort["x"])
    covariates = np.array(cohort["age"], dtype=float)[:, None][:, : int(adjusted)]
    outcome = (
        Outcome(np.array(cohort["status"]), np.array(cohort["years"]))
        if is_time_to_event
        else Outcome(np.array(cohort["response"]))
    )
    return TrainingSet(feature_values, np.arange(feature_values.shape[1]), covariates, outcome, None, [])


@pytest.mark.parametrize(("cohort", "fit"), FIT_CASES)
def test_penalized_fits_match_glmnet(cohort, fit):
    training_set = build_training_set(cohort, is_time_to_event=fit["family"] == "cox", adjusted=fit["adjusted"])
    learner = {
        0: Ridge(kind="ridge", penalty=fit["penalty"]),
        0.5: ElasticNet(kind="elastic_net", penalty=fit["penalty"]),
        1: Lasso(kind="lasso", penalty=fit["penalty"]),
    }[fit["alpha"]]
    [model] = fit_learner(learner, training_set)
    weights = np.zeros(len(training_set.columns))
    if model.feature_model:
        weights[model.columns] = model.feature_model.weights / model.feature_model.scale
    intercept = [model.intercept - weights @ training_set.features.center] if fit["family"] == "binomial" else []
    coefficients = [*intercept, *model.covariates, *weights]
    assert coefficients == pytest.approx(fit["coefficients"], rel=1e-4, abs=1e-4)
    assert np.flatnonzero(coefficients).tolist() == np.flatnonzero(fit["coefficients"]).tolist()


@pytest.mark.parametrize("cohort", R_RESULTS.values(), ids=R_RESULTS)
def test_univariate_statistics_match_r(cohort):
    binary_set, survival_set = (
        build_training_set(cohort, is_time_to_event=False),
        build_training_set(cohort, is_time_to_event=True),
    )
    assert binary_set.compute_statistics("t") == pytest.approx(cohort["t"], abs=1e-6)
    assert binary_set.compute_statistics("logistic") ** 2 == pytest.approx(cohort["logistic_score"], abs=1e-6)
    assert survival_set.compute_statistics("cox") ** 2 == pytest.approx(cohort["cox_score"], abs=1e-6)
    assert survival_set.compute_statistics("cox")[0] > 0


@pytest.mark.parametrize("cohort", R_RESULTS.values(), ids=R_RESULTS)
def test_baseline_hazard_matches_survfit(cohort):
    training_set = build_training_set(cohort, is_time_to_event=True)
    hazard = Cox(training_set.outcome).compute_baseline_hazard(
        training_set.values[:, 0] / 4, training_set.outcome.years <= 2
    )
    assert np.exp(-hazard) == pytest.approx(cohort["survival_at_2"], abs=1e-6)
