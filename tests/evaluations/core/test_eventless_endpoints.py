"""Tests of the estimates, plan validation and power of continuous and multi-class endpoints."""

import itertools
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from audits.core.engine import assess
from evaluations.core.confirmation.comparison import confirm_hypotheses
from evaluations.core.data.patient_table import build_patient_table
from evaluations.core.evaluate import evaluate_plan
from evaluations.core.metrics import METRICS
from evaluations.core.simulation import Scenario, simulate
from evaluations.core.stats.polytomous_discrimination import PolytomousIndex
from evaluations.core.stats.rank_correlation import compute_spearman
from evaluations.core.training.develop import develop_model
from registry.core.base.errors import InputError
from tests.evaluations.core.training.recipes import make_recipe
from tests.support.confirmation_studies import confirm_estimate, list_hypothesis_estimates
from tests.support.eventless_inputs import draw_class_columns, draw_continuous_columns, make_eventless_inputs
from tests.support.input_factories import make_hypothesis

DRAW_FUNCTIONS = {"continuous": draw_continuous_columns, "multi-class": draw_class_columns}


def draw_frame(endpoint, patient_count=90):
    return pd.DataFrame(DRAW_FUNCTIONS[endpoint](patient_count, np.random.default_rng(4)))


def evaluate_frame(frame, **options):
    return evaluate_plan(build_patient_table(make_eventless_inputs(frame, **options)))


def test_resampled_spearman_equals_scipy_with_ties():
    rng = np.random.default_rng(0)
    first, second, counts = rng.integers(6, size=30), rng.integers(9, size=30), rng.integers(3, size=(5, 30))
    expected = [stats.spearmanr(np.repeat(first, row), np.repeat(second, row)).statistic for row in counts]
    ranks = (np.unique(column, return_inverse=True)[1] for column in (first, second))
    assert compute_spearman(*ranks, counts.astype(float)) == pytest.approx(expected)


def test_resampled_pdi_equals_enumeration_with_ties():
    rng = np.random.default_rng(0)
    observed, probabilities = np.arange(12) % 3, rng.integers(1, 4, size=(12, 3)) / 10
    counts = rng.integers(1, 3, size=12)
    classes = [np.repeat(np.arange(12), counts * (observed == index)) for index in range(3)]
    is_highest = [probabilities[rows,] == probabilities[rows,].max(axis=0) for rows in itertools.product(*classes)]
    expected = np.mean([matrix.diagonal() / matrix.sum(axis=0) for matrix in is_highest])
    index = PolytomousIndex.from_probabilities(observed, probabilities)
    assert index.compute_values(counts[None].astype(float)) == pytest.approx([expected])


def test_f_test_equals_t_test_of_partial_correlation():
    frame = draw_frame("continuous")
    residuals = [
        frame[name] - np.polyval(np.polyfit(frame.age, frame[name], 1), frame.age) for name in ("score", "value")
    ]
    correlation, df = np.corrcoef(residuals)[0, 1], len(frame) - 3
    estimate = evaluate_frame(frame, covariates=["age"], linear=["age"]).find_estimate("f_test")
    assert estimate.estimate == pytest.approx(df * correlation**2 / (1 - correlation**2))
    assert estimate.p == pytest.approx(stats.f.sf(estimate.estimate, 1, df))


@pytest.mark.parametrize("endpoint", DRAW_FUNCTIONS)
def test_second_implementation_confirms_estimates(endpoint):
    frame = draw_frame(endpoint).assign(site=["a", "b"] * 45)
    patient_table = build_patient_table(make_eventless_inputs(frame, covariates=["age"]))
    evaluation = evaluate_plan(patient_table)
    assert [confirmation.status for confirmation in confirm_hypotheses(patient_table, evaluation)] == ["confirmed"]
    unconfirmed_metrics = {
        estimate.metric
        for estimate in list_hypothesis_estimates(evaluation)
        if not estimate.where.pooled and confirm_estimate(patient_table, evaluation, estimate).status != "confirmed"
    }
    assert unconfirmed_metrics == ({"pdi", "likelihood_ratio"} if endpoint == "multi-class" else set())


@pytest.mark.parametrize("endpoint", DRAW_FUNCTIONS)
def test_estimates_are_null_with_reason_under_sampling_by_outcome(endpoint):
    evaluation = evaluate_frame(draw_frame(endpoint), design="case-control")
    estimates = [estimate for estimate in evaluation.estimates if METRICS[estimate.metric].family != "controls"]
    assert estimates
    assert all(estimate.estimate is None and "sampled by outcome" in estimate.reason for estimate in estimates)


def test_hypothesis_on_one_class_is_decided_on_that_class():
    frame = draw_frame("multi-class")
    evaluation = evaluate_frame(frame, hypotheses=[make_hypothesis("sensitivity", above=0.3, where={"class": "c1"})])
    expected = np.mean(frame[["p0", "p1", "p2"]].to_numpy().argmax(axis=1)[frame.observed == 1] == 1)
    [verdict] = evaluation.hypotheses
    assert evaluation.find_estimate("sensitivity", verdict.where).estimate == pytest.approx(expected)
    assert verdict.verdict == "met"


@pytest.mark.parametrize("endpoint", DRAW_FUNCTIONS)
@pytest.mark.parametrize("flaw", [None, "outcome-proxy", "batch-confounding"])
def test_audit_flags_only_the_flawed_study(endpoint, flaw):
    flaws = {flaw: None} if flaw else {}
    scenario = Scenario(endpoint=endpoint, patients=200, features=20, development=0, resamples=100, flaws=flaws)
    results = assess(simulate(scenario))
    flagged_rules = {
        finding.rule for finding in results.findings if finding.status == "flagged" and finding.severity != "minor"
    }
    assert flaw in flagged_rules if flaw else not flagged_rules


def test_signature_with_other_classes_is_rejected():
    inputs = make_eventless_inputs(draw_frame("multi-class"))
    two_class_inputs = make_eventless_inputs(draw_class_columns(9, np.random.default_rng(0), prevalences=(0.5, 0.5)))
    with pytest.raises(InputError, match="has the classes c0, c1, c2, but 'classifier' predicts c0, c1"):
        build_patient_table(replace(inputs, signature=two_class_inputs.signature))


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [({}, {"thresholds": [0.3]}, "applies to the risk of an event"), ({"arm": [0, 1] * 45}, {}, "treatment effects")],
)
def test_analysis_of_events_is_rejected(columns, options, message):
    with pytest.raises(InputError, match=message):
        build_patient_table(make_eventless_inputs(draw_frame("continuous").assign(**columns), **options))


@pytest.mark.parametrize(("endpoint", "name"), [("continuous", "burden"), ("multi-class", "subtype")])
def test_cross_validation_is_at_chance_only_without_signal(endpoint, name):
    [cohort] = simulate(Scenario(endpoint=endpoint, patients=150, features=40, development=0, replicates=0)).cohorts
    outcome = cohort.outcomes[name]
    shuffled_outcome = outcome.select_rows(np.random.default_rng(0).permutation(len(outcome.status)))
    recipe = make_recipe(select={"kind": "univariate", "top": 10}, learner={"kind": "ridge", "penalty": [0.1]})
    signal_estimate, noise_estimate = (
        develop_model(recipe, replace(cohort, outcomes={name: candidate}), name).results.estimates[2].estimate
        for candidate in (outcome, shuffled_outcome)
    )
    assert signal_estimate > 0.25
    assert noise_estimate < 0.15
