"""Tests of transformations that must not change any estimate, including bootstrap intervals."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evaluations.core.inference import bootstrap
from tests.support.input_factories import evaluate_frame, simulate_frame

RANK_BASED_METRICS = {
    "auc",
    "harrell_c",
    "uno_c",
    "logrank",
    "gray",
    "risk",
    "survival",
    "hazard_ratio",
    "odds_ratio",
    "brier",
}
PLAN = {"covariates": ["age"], "thresholds": [0.3]}
KINDS = st.sampled_from(["binary", "survival", "competing"])
SEEDS = st.integers(0, 1000)
limit_examples = settings(max_examples=6)


def simulate_cohort(kind, seed):
    frame = simulate_frame(150, seed, kind=kind, decimals=1).assign(site=["a", "b", "c"] * 50)
    return frame.assign(time=np.ceil(frame.time * 4) / 4) if "time" in frame else frame


def collect_values(evaluation, predicate=lambda estimate: True):
    return {
        (str(estimate.key), field): getattr(estimate, field)
        for estimate in evaluation.estimates
        for field in ("estimate", "lower", "upper", "p")
        if predicate(estimate)
    }


@limit_examples
@given(KINDS, SEEDS)
def test_evaluation_is_invariant_to_row_order(kind, seed):
    frame = simulate_cohort(kind, seed)
    assert evaluate_frame(frame.sample(frac=1, random_state=seed), **PLAN) == evaluate_frame(frame, **PLAN)


@limit_examples
@given(st.sampled_from(["survival", "competing"]), SEEDS, st.sampled_from([("days", 365.25), ("weeks", 365.25 / 7)]))
def test_estimates_are_invariant_to_time_unit(kind, seed, unit):
    frame = simulate_cohort(kind, seed)
    converted_evaluation = evaluate_frame(
        frame.assign(time=frame.time * unit[1]), unit=unit[0], horizons=["60 months"], **PLAN
    )
    assert collect_values(converted_evaluation) == pytest.approx(
        collect_values(evaluate_frame(frame, **PLAN)), abs=1e-9
    )


@limit_examples
@given(KINDS, SEEDS)
def test_rank_based_metrics_are_invariant_to_increasing_transform(kind, seed):
    frame = simulate_cohort(kind, seed)
    original_evaluation, transformed_evaluation = (
        evaluate_frame(variant) for variant in (frame, frame.assign(score=np.exp(3 * frame.score)))
    )
    assert collect_values(
        transformed_evaluation, lambda estimate: estimate.metric in RANK_BASED_METRICS
    ) == collect_values(original_evaluation, lambda estimate: estimate.metric in RANK_BASED_METRICS)
    assert collect_values(transformed_evaluation) != collect_values(original_evaluation)


@pytest.mark.parametrize("kind", ["binary", "survival", "competing"])
def test_evaluation_is_invariant_to_thread_count(kind, monkeypatch):
    monkeypatch.setattr(bootstrap, "CELLS_PER_BATCH", 1500)
    evaluations = []
    for thread_count in ("1", "3"):
        monkeypatch.setenv("PRESPEC_THREADS", thread_count)
        evaluations.append(evaluate_frame(simulate_cohort(kind, 1), **PLAN))
    assert evaluations[0] == evaluations[1]


def test_seed_changes_only_bootstrap_intervals():
    first_evaluation, second_evaluation = (evaluate_frame(simulate_cohort("survival", 1), seed=seed) for seed in (1, 2))
    assert first_evaluation.find_estimate("harrell_c") == second_evaluation.find_estimate("harrell_c")
    assert first_evaluation.find_estimate("uno_c").estimate == second_evaluation.find_estimate("uno_c").estimate
    assert first_evaluation.find_estimate("uno_c").lower != second_evaluation.find_estimate("uno_c").lower
