from dataclasses import replace

import numpy as np
import pytest
from lifelines.utils import concordance_index
from scipy import stats
from threadpoolctl import threadpool_limits

from benchmarks.synthetic_cohorts import simulate_noise_cohort
from evaluations.core.training.develop import develop_model
from evaluations.core.training.performance import compute_metrics
from evaluations.core.training.recipe_validation import prepare_dataset
from registry.core.cohorts.cohort import COMPETING, EVENT, NO_EVENT, Outcome
from tests.evaluations.core.training.recipes import ENDPOINTS, UNIVARIATE_SELECTOR, make_recipe

SELECT_TOP_20 = {"kind": "univariate", "top": 20}


def test_complete_estimate_is_unbiased_with_uniform_p_under_null():
    recipe_spec = make_recipe({"folds": 5, "permutations": 9}, select=SELECT_TOP_20)
    runs = [
        develop_model(recipe_spec, simulate_noise_cohort(80, 4000, seed=seed), "response").results.estimates[:3]
        for seed in range(40)
    ]
    resubstitution, selection_outside_auc, complete_estimate = np.mean(
        [[estimate.estimate for estimate in run] for run in runs], axis=0
    )
    assert resubstitution > selection_outside_auc > 0.85
    assert complete_estimate == pytest.approx(0.5, abs=0.04)
    assert stats.chisquare(np.bincount([round(run[2].p * 10) - 1 for run in runs], minlength=10)).pvalue > 0.01


@pytest.mark.parametrize("endpoint", ENDPOINTS)
def test_complete_estimate_matches_independent_test_set(endpoint):
    recipe_spec, errors = make_recipe({"folds": 10}, select=SELECT_TOP_20), []
    test_dataset = prepare_dataset(recipe_spec, simulate_noise_cohort(2000, 500, seed=100, shift=0.7), endpoint)
    for seed in range(12):
        development_result = develop_model(recipe_spec, simulate_noise_cohort(120, 500, seed=seed, shift=0.7), endpoint)
        complete_estimate = development_result.results.estimates[2]
        test_performance = compute_metrics(
            test_dataset,
            test_dataset.all_rows,
            development_result.model.compute_margins(test_dataset, test_dataset.all_rows),
        )[complete_estimate.metric]
        errors.append(complete_estimate.estimate - test_performance)
    assert np.mean(errors) == pytest.approx(0, abs=0.03)


def test_strong_signal_gives_minimum_p_and_stable_selection():
    recipe_spec = make_recipe({"permutations": 19}, select=UNIVARIATE_SELECTOR | {"top": 10})
    results = develop_model(recipe_spec, simulate_noise_cohort(60, 100, seed=1, shift=3), "response").results
    assert [(row.metric, row.where.model, row.p) for row in results.estimates if row.p] == [("auc", "complete", 0.05)]
    assert {(row.name, row.share) for row in results.features} == {(f"G{gene}", 1) for gene in range(10)}


def test_results_depend_on_seed_but_not_thread_count():
    cohort, runs = simulate_noise_cohort(100, 1500, seed=1), []
    for thread_count, seed in ((1, 1), (4, 1), (1, 2)):
        with threadpool_limits(thread_count):
            runs.append(develop_model(make_recipe({"seed": seed, "permutations": 1}), cohort, "relapse"))
    assert runs[0].results == runs[1].results
    assert runs[0].model.feature_model.weights.tolist() == runs[1].model.feature_model.weights.tolist()
    assert runs[0].results.estimates != runs[2].results.estimates


def test_folds_with_empty_selection_are_reported():
    cohort = simulate_noise_cohort(60, 1, seed=2, shift=0.5)
    feature_values, response = cohort.matrix.values[:, 0], cohort.outcomes["response"].status == 1
    borderline_p = 1.01 * stats.ttest_ind(feature_values[response], feature_values[~response]).pvalue
    recipe_spec = make_recipe({"repeats": 4}, select={"kind": "univariate", "p": borderline_p})
    assert "of 12 folds no feature was selected" in develop_model(recipe_spec, cohort, "response").results.notes[0]


def test_case_control_sample_has_no_predictive_values():
    cohort = simulate_noise_cohort(40, 20, seed=1)
    cohort = replace(cohort, spec=cohort.spec.model_copy(update={"design": "case-control"}))
    null_estimates = [
        estimate
        for estimate in develop_model(make_recipe(), cohort, "response").results.estimates
        if estimate.estimate is None
    ]
    assert {estimate.metric for estimate in null_estimates} == {"ppv", "npv"}
    assert all("case-control" in estimate.reason for estimate in null_estimates)


def test_horizon_beyond_follow_up_yields_only_harrell_c():
    results = develop_model(make_recipe(horizon="50 years"), simulate_noise_cohort(40, 20, seed=1), "relapse").results
    estimated_metrics = {estimate.metric for estimate in results.estimates if estimate.estimate is not None}
    assert estimated_metrics == {"harrell_c"}
    assert not results.curves


def make_survival_dataset(status, years, horizon):
    dataset = prepare_dataset(make_recipe(horizon=horizon), simulate_noise_cohort(40, 2, seed=1), "relapse")
    return replace(dataset, outcomes={"relapse": Outcome(np.array(status), np.array(years, dtype=float))})


def test_horizon_metrics_use_censoring_weights():
    status, years, margins = [1, 1, 0, 0, 1, 0], [1, 2, 2, 3, 4, 5], np.array([0.9, 0.3, 0.5, 0.6, 0.2, 0.1]) - 0.4
    metrics = compute_metrics(make_survival_dataset(status, years, "2.5 years"), np.arange(6), margins)
    # Each of the three patients followed beyond the horizon has weight 4/3.
    expected = {
        "auc": 5 / 6,
        "sensitivity": 1 / 2,
        "specificity": 2 / 3,
        "ppv": 3 / 7,
        "npv": 8 / 11,
        "accuracy": 11 / 18,
    }
    assert metrics == pytest.approx(expected | {"harrell_c": concordance_index(years, -margins, status)})


def test_competing_event_counts_as_non_event():
    metrics = compute_metrics(
        make_survival_dataset([COMPETING, EVENT, NO_EVENT], [1, 2, 5], "3 years"), np.arange(3), np.array([2.0, 1, -1])
    )
    assert (metrics["harrell_c"], metrics["specificity"]) == (0.5, 0.5)
