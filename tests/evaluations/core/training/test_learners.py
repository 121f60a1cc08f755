"""Tests of the learners that have no reference library, against their mathematical definitions."""

from dataclasses import replace
from itertools import combinations, permutations

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit, logit

from benchmarks.synthetic_cohorts import simulate_noise_cohort
from evaluations.core.training.cross_validation import compute_mean_discrimination, run_resubstitution
from evaluations.core.training.develop import develop_model
from evaluations.core.training.fitting import fit_recipe
from evaluations.core.training.recipe_validation import fit_all_patients, prepare_dataset
from registry.core.cohorts.cohort import Outcome
from tests.evaluations.core.training.recipes import ENDPOINTS, PATHWAYS, make_recipe, replace_values

COHORT = simulate_noise_cohort(51, 14, seed=3, shift=0.6, prevalence=0.4)
FEATURE_VALUES, IS_RESPONDER = COHORT.matrix.values, COHORT.outcomes["response"].status == 1


def fit_model(cohort=COHORT, endpoint="response", **recipe_fields):
    recipe_spec = make_recipe(**recipe_fields)
    dataset = prepare_dataset(recipe_spec, cohort, endpoint)
    model = fit_all_patients(recipe_spec, dataset).model
    return model, model.compute_margins(dataset, dataset.all_rows)


def test_compound_covariate_uses_t_weights_and_midpoint_threshold():
    scores = FEATURE_VALUES @ stats.ttest_ind(FEATURE_VALUES[IS_RESPONDER], FEATURE_VALUES[~IS_RESPONDER]).statistic
    expected = (scores - (scores[IS_RESPONDER].mean() + scores[~IS_RESPONDER].mean()) / 2) / scores.std()
    assert fit_model(learner={"kind": "compound_covariate"})[1] == pytest.approx(expected)


def test_centroid_score_is_difference_of_correlations():
    centered_features = FEATURE_VALUES - FEATURE_VALUES.mean(axis=0)
    event_correlations, non_event_correlations = (
        [stats.pearsonr(row, centered_features[class_mask].mean(axis=0))[0] for row in centered_features]
        for class_mask in (IS_RESPONDER, ~IS_RESPONDER)
    )
    assert fit_model(learner={"kind": "centroid"})[1] == pytest.approx(
        np.subtract(event_correlations, non_event_correlations)
    )


def test_pairs_learner_selects_top_disjoint_pairs():
    def compute_pair_score(pair):
        is_greater = FEATURE_VALUES[:, pair[0]] > FEATURE_VALUES[:, pair[1]]
        return is_greater[IS_RESPONDER].mean() - is_greater[~IS_RESPONDER].mean()

    expected = []
    for pair in sorted(permutations(range(14), 2), key=compute_pair_score, reverse=True):
        if not set(pair) & set(np.ravel(expected)):
            expected.append(list(pair))
    model, _ = fit_model(learner={"kind": "pairs", "pairs": 3})
    assert model.columns[model.feature_model.pairs].tolist() == expected[:3]


def test_pairs_learner_ignores_feature_observed_in_two_patients():
    feature_values = FEATURE_VALUES.copy()
    feature_values[:, 13] = np.nan
    feature_values[[np.argmax(IS_RESPONDER), np.argmin(IS_RESPONDER)], 13] = 100, -100
    model, _ = fit_model(replace_values(COHORT, feature_values), learner={"kind": "pairs", "pairs": 1})
    assert len(model.columns) == 2
    assert 13 not in model.columns


def test_feature_with_differential_missingness_is_not_paired_with_itself():
    feature_values = np.full(FEATURE_VALUES.shape, np.nan)
    feature_values[:, :2], feature_values[~IS_RESPONDER, 2] = FEATURE_VALUES[:, :2], 8
    model, _ = fit_model(replace_values(COHORT, feature_values), learner={"kind": "pairs", "pairs": 2})
    selected_pairs = model.columns[model.feature_model.pairs]
    assert len(selected_pairs) > 0
    assert all(first_index != second_index for first_index, second_index in selected_pairs)


def test_dirac_selects_differentially_ranked_pathway():
    cohort = simulate_noise_cohort(51, 40, seed=3, prevalence=0.4)
    feature_values, is_event = cohort.matrix.values, cohort.outcomes["response"].status == 1
    feature_values[:, 20:26] += np.outer(np.where(is_event, 1, -1), [0.6, -0.6, 1.2, -1.2, 0, 0.3])
    model, margins = fit_model(cohort, candidates={"gmt": PATHWAYS}, learner={"kind": "dirac"})
    is_greater = np.column_stack(
        [
            feature_values[:, first_index] > feature_values[:, second_index]
            for first_index, second_index in combinations(range(20, 26), 2)
        ]
    )
    template_agreements = [
        (is_greater == (is_greater[class_mask].mean(axis=0) > 0.5)).mean(axis=1) for class_mask in (is_event, ~is_event)
    ]
    assert model.columns.tolist() == list(range(20, 26))
    assert margins == pytest.approx(template_agreements[0] - template_agreements[1])


@pytest.mark.parametrize("threshold", [0, 0.7, 1])
def test_threshold_gradient_descent_updates_only_weights_above_threshold(threshold):
    scaled_features, weights, intercept = stats.zscore(FEATURE_VALUES), np.zeros(14), logit(IS_RESPONDER.mean())
    for _ in range(30):
        residuals = IS_RESPONDER - expit(intercept + scaled_features @ weights)
        gradient = residuals @ scaled_features / len(IS_RESPONDER)
        weights += 0.1 * gradient * (np.abs(gradient) >= threshold * np.abs(gradient).max())
        intercept += 0.1 * residuals.mean()
    model, margins = fit_model(learner={"kind": "tgd", "threshold": threshold, "steps": 30})
    assert margins - margins.mean() == pytest.approx(scaled_features @ weights, abs=1e-6)
    assert expit(margins + model.threshold).mean() == pytest.approx(IS_RESPONDER.mean())
    assert len(model.columns) == np.count_nonzero(weights)


def test_intersection_selects_features_significant_for_every_endpoint():
    cohort = simulate_noise_cohort(80, 60, seed=1, shift=1.5)
    feature_values = cohort.matrix.values
    labels = {
        "response": cohort.outcomes["response"].status,
        "other": (feature_values[:, 20] + feature_values[:, 1] > 16).astype(int),
    }
    cohort = replace(cohort, outcomes={name: Outcome(status) for name, status in labels.items()})
    significance_masks = [
        stats.ttest_ind(feature_values[status == 1], feature_values[status == 0]).pvalue < 0.01
        for status in labels.values()
    ]
    tests = [{"kind": "t", "p": 0.01}, {"kind": "t", "p": 0.01, "endpoint": "other"}]
    model, _ = fit_model(cohort, select={"kind": "intersection", "tests": tests})
    assert model.columns.tolist() == np.flatnonzero(significance_masks[0] & significance_masks[1]).tolist()
    assert 0 < len(model.columns) < min(map(sum, significance_masks))


def test_tuning_tie_selects_smallest_size():
    results = develop_model(
        make_recipe(select={"kind": "univariate", "top": [8, 1, 4]}),
        simulate_noise_cohort(30, 20, seed=1, shift=20),
        "response",
    ).results
    assert [(row.size, row.estimate, row.chosen) for row in results.by_size] == [
        (1, 1, True),
        (4, 1, False),
        (8, 1, False),
    ]
    assert sum(feature.in_signature for feature in results.features) == 1


@pytest.mark.parametrize("endpoint", ENDPOINTS)
@pytest.mark.parametrize("kind", ["ridge", "lasso"])
def test_separation_and_collinear_covariates_give_finite_scores(kind, endpoint):
    cohort = simulate_noise_cohort(40, 60, seed=1, shift=5)
    grade = np.where(cohort.outcomes[endpoint].status == 1, 1.0, 0.0)
    cohort = replace(cohort, covariates=cohort.covariates.assign(grade=grade, grade_copy=grade))
    recipe_spec = make_recipe(learner={"kind": kind, "penalty": 1e-6}, covariates=["grade", "grade_copy"])
    dataset = prepare_dataset(recipe_spec, cohort, endpoint)
    [final_fit] = fit_recipe(recipe_spec, dataset, [dataset.all_rows])
    assert np.isfinite(final_fit.model.compute_scores(dataset, dataset.all_rows)).all()
    assert compute_mean_discrimination(dataset, run_resubstitution(dataset, final_fit.model)) > 0.99
