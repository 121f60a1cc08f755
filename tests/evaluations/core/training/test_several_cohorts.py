from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score

from benchmarks.synthetic_cohorts import simulate_cohort_series
from evaluations.core.training.cross_validation import run_complete_cross_validation
from evaluations.core.training.develop import develop_model
from evaluations.core.training.folds import build_repeated_splits, draw_permutation
from evaluations.core.training.recipe_validation import prepare_dataset
from evaluations.core.training.replay import replay_recipe
from evaluations.core.training.signature_export import build_signature
from registry.core.base.errors import InputError
from registry.core.cohorts.cohort import Matrix
from registry.core.cohorts.pooling import pool_cohorts
from registry.core.scoring import compute_prediction, run_steps
from registry.core.specs.sampling import Sampling
from tests.evaluations.core.training.recipes import UNIVARIATE_SELECTOR, make_recipe


@pytest.fixture
def cohorts():
    return simulate_cohort_series(40, 60, seed=1, shift=1)


def replace_spec(cohort, **changes):
    return replace(cohort, spec=cohort.spec.model_copy(update=changes))


def test_each_cohort_is_one_fold_by_default(cohorts):
    recipe = make_recipe({"folds": 2, "repeats": 5}, select=UNIVARIATE_SELECTOR)
    development = develop_model(recipe, pool_cohorts(cohorts), "response")
    results, dataset = development.results, development.dataset
    assert (results.scheme, results.patients) == ("leave-one-cohort-out cross-validation", 120)
    [splits] = build_repeated_splits(dataset, results.recipe.validation)
    assert sorted(np.unique(dataset.cohorts[split.held_out]).tolist() for split in splits) == [[0], [1], [2]]
    assert develop_model(recipe, pool_cohorts(cohorts[::-1]), "response").results == results


def test_cohort_estimate_equals_external_validation_of_the_other_cohorts(cohorts):
    recipe = make_recipe(select=UNIVARIATE_SELECTOR, standardize="z-score")
    results = develop_model(recipe, pool_cohorts(cohorts), "response").results
    training_cohort = pool_cohorts(cohorts[:2])
    signature = build_signature(develop_model(recipe, training_cohort, "response"), training_cohort, {}, {})
    scores = compute_prediction(signature, run_steps(signature, cohorts[2]).values, None).score
    assert signature.standardize == "z-score"
    assert results.by_cohort[2].estimate == pytest.approx(roc_auc_score(cohorts[2].outcomes["response"].status, scores))
    pair_counts = [cohort.events * (cohort.patients - cohort.events) for cohort in results.by_cohort]
    expected = np.average([cohort.estimate for cohort in results.by_cohort], weights=pair_counts)
    assert results.estimates[2].estimate == pytest.approx(expected)


def test_features_are_standardized_within_each_cohort(cohorts):
    dataset = prepare_dataset(make_recipe(standardize="z-score"), pool_cohorts(cohorts), "response")
    assert dataset.values[dataset.cohorts == 1] == pytest.approx(stats.zscore(cohorts[1].matrix.values, ddof=1))


def test_detecting_the_cohort_does_not_count_as_discrimination():
    cohort = pool_cohorts(simulate_cohort_series(200, 60, seed=1, shift=0))
    recipe = make_recipe({"by": "patient"}, select=UNIVARIATE_SELECTOR)
    development = develop_model(recipe, cohort, "response")
    dataset = development.dataset
    [repeat] = run_complete_cross_validation(recipe, dataset)
    assert roc_auc_score(dataset.outcome.status[repeat.rows], repeat.margins) > 0.65
    assert development.results.estimates[2].estimate == pytest.approx(0.5, abs=0.07)
    assert dataset.cohorts[draw_permutation(dataset, 1, 0)].tolist() == dataset.cohorts.tolist()


def test_only_shared_features_are_used_and_they_are_matched_by_name(cohorts):
    matrix = cohorts[1].matrix
    reversed_matrix = Matrix(tuple(name.lower() for name in matrix.features[:9:-1]), matrix.values[:, :9:-1])
    pooled_cohort = pool_cohorts([cohorts[0], replace(cohorts[1], matrix=reversed_matrix)])
    assert pooled_cohort.matrix.features == matrix.features[10:]
    assert pooled_cohort.matrix.values[40:].tolist() == matrix.values[:, 10:].tolist()
    assert pooled_cohort.notes[0].startswith("Only the 50 features")


def test_patients_in_two_cohorts_are_excluded_from_one():
    cohorts = simulate_cohort_series(40, 400, seed=1, shift=1)
    for index, cohort in enumerate(cohorts):
        cohort.ids[:] = [f"GSM{index * 38 + number + 1000}" for number in range(40)]
    cohorts[2].matrix.values[20] = cohorts[0].matrix.values[20]
    results = develop_model(make_recipe(), pool_cohorts(cohorts), "response").results
    assert results.excluded == {"duplicate": 5}
    assert [cohort.patients for cohort in results.by_cohort] == [40, 38, 37]


def test_replay_holds_out_the_same_cohorts(cohorts):
    cohort = pool_cohorts(cohorts)
    development = develop_model(make_recipe(select=UNIVARIATE_SELECTOR), cohort, "relapse")
    signature = build_signature(development, cohort, {}, {})
    [claim] = replay_recipe(signature, cohort).claims
    assert claim.complete == pytest.approx(development.results.estimates[2].estimate)
    assert "only one development cohort" in replay_recipe(signature, cohorts[0]).reason


def test_one_case_control_cohort_removes_the_risk(cohorts):
    cohort = pool_cohorts([*cohorts[:2], replace_spec(cohorts[2], design="case-control")])
    assert build_signature(develop_model(make_recipe(), cohort, "response"), cohort, {}, {}).risk is None


def test_removing_outcomes_also_removes_those_of_the_members(cohorts):
    assert not any(member.outcomes for member in pool_cohorts(cohorts).remove_outcomes().members)


def test_incompatible_cohorts_are_rejected(cohorts):
    first_cohort, second_cohort, _ = cohorts
    endpoints = second_cohort.spec.endpoints
    delayed_entry = endpoints["relapse"].model_copy(update={"entry": "entry"})
    for message, other_cohort in {
        "2 development cohorts have the name": first_cohort,
        "no feature in common": replace(second_cohort, matrix=Matrix(("TP53",), np.ones((40, 1)))),
        "same kind of endpoint 'relapse'": replace_spec(second_cohort, endpoints={"relapse": endpoints["response"]}),
        "does not support delayed entry": replace_spec(second_cohort, endpoints={"relapse": delayed_entry}),
        "does not support sampling weights": replace_spec(second_cohort, sampling=Sampling(weight="weight")),
    }.items():
        with pytest.raises(InputError, match=message):
            develop_model(make_recipe(), pool_cohorts([first_cohort, other_cohort]), "relapse")
