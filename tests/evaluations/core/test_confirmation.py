"""Tests of double programming: it confirms correct estimates, rejects wrong ones, and handles library failures."""

from unittest import mock

import numpy as np
import pandas as pd
import pytest

from evaluations.core.confirmation import comparison, regression
from evaluations.core.confirmation.dispatch import COMPUTATIONS_BY_METRIC
from evaluations.core.confirmation.schemas import ConfirmationError
from evaluations.core.data.patient_table import build_patient_table
from evaluations.core.endpoints import ENDPOINT_TYPES
from evaluations.core.evaluate import evaluate_plan
from evaluations.core.metrics import METRICS
from evaluations.core.results import Evaluation
from evaluations.core.stats import likelihoods
from registry.core.studies.directory import load_study
from tests.support.confirmation_studies import confirm_estimate, list_hypothesis_estimates, simulate_irregular_study
from tests.support.input_factories import make_hypothesis, make_inputs, simulate_frame
from tests.support.reference_data import REFERENCE_DIRECTORY, needs_reference


def confirm_study(inputs):
    patient_table = build_patient_table(inputs)
    return comparison.confirm_hypotheses(patient_table, evaluate_plan(patient_table))


def select_representative_estimates(evaluation):
    """Return one estimate of `evaluation` for each combination of metric, `where` keys and models."""
    return {
        (estimate.metric, *estimate.where.get_set_fields(), estimate.where.model, estimate.where.against): estimate
        for estimate in list_hypothesis_estimates(evaluation)
    }.values()


def test_each_hypothesis_metric_has_computation_or_reason():
    expected = sorted(name for name, metric in METRICS.items() if metric.claim != "none")
    computed_metrics = {name for type_ in ENDPOINT_TYPES.values() for name in type_.estimation.load_computations()}
    assert sorted([*computed_metrics, *comparison.UNSUPPORTED_METRICS]) == expected


@pytest.mark.parametrize("kind", ["binary", "survival", "competing"])
def test_correct_estimates_are_confirmed_and_perturbed_ones_are_not(kind):
    frame, rng = simulate_frame(160, 3, kind=kind, decimals=1), np.random.default_rng(0)
    frame = frame.assign(arm=rng.integers(2, size=160), patient=[f"P{index % 150}" for index in range(160)])
    frame = frame.assign(**{name: rng.choice(["a", "b"], 160) for name in ("grade", "site", "batch")})
    frame.iloc[150:, frame.columns.get_loc("group")] = frame["group"].to_numpy()[:10]
    options = {"target_mix": {"grade": {"a": 0.3, "b": 0.7}}, "covariates": ["age"], "thresholds": [0.35]}
    patient_table = build_patient_table(
        make_inputs(frame if kind == "binary" else frame.assign(time=np.ceil(frame["time"])), **options)
    )
    evaluation, confirmed_metrics = evaluate_plan(patient_table), set()
    for estimate in select_representative_estimates(evaluation):
        confirmation = confirm_estimate(patient_table, evaluation, estimate)
        assert confirmation.reason not in (comparison.LIBRARY_FAILED_REASON, comparison.ILL_CONDITIONED_REASON), (
            estimate.key
        )
        if confirmation.status == "confirmed" and estimate.metric not in confirmed_metrics:
            confirmed_metrics.add(estimate.metric)
            perturbed_estimate = estimate.model_copy(update={"estimate": estimate.estimate * 1.001 + 0.001})
            with pytest.raises(ConfirmationError):
                confirm_estimate(
                    patient_table, Evaluation.model_construct(estimates=[perturbed_estimate]), perturbed_estimate
                )
    expected = COMPUTATIONS_BY_METRIC.keys() & {candidate.metric for candidate in list_hypothesis_estimates(evaluation)}
    # The arms stratify the log-rank test.
    assert confirmed_metrics == expected - {"logrank", *(["calibration_slope"] if kind == "competing" else [])}


@pytest.mark.parametrize("seed", [0, 2, 3, 4, 5])
def test_irregular_study_has_no_disagreement(seed):
    patient_table = build_patient_table(simulate_irregular_study(seed))
    evaluation = evaluate_plan(patient_table)
    estimates = list_hypothesis_estimates(evaluation)
    assert "confirmed" in {
        confirm_estimate(patient_table, evaluation, estimate).status for estimate in estimates[seed::6]
    }


@needs_reference
@pytest.mark.parametrize("name", ["gbsg-prognostic", "breast-competing", "adnex-diagnostic"])
def test_reference_study_is_confirmed(name):
    assert "confirmed" in {
        confirmation.status for confirmation in confirm_study(load_study(REFERENCE_DIRECTORY / "studies" / name))
    }


def test_bug_in_cox_ties_is_detected_in_pooled_hypothesis():
    frame = simulate_frame(120, 1)[["score", "time", "status"]].assign(site=["a", "b", "c"] * 40)
    hypothesis = make_hypothesis("hazard_ratio_per_sd", where={"pooled": "site"}, above=1)
    inputs = make_inputs(frame.assign(time=np.ceil(frame["time"])), hypotheses=[hypothesis])
    assert confirm_study(inputs)[0].status == "partly-confirmed"
    build_order = likelihoods.build_risk_set_order

    def build_untied_order(years, *arguments):
        return build_order(years + 1e-9 * np.arange(len(years)), *arguments)

    with (
        mock.patch.object(likelihoods, "build_risk_set_order", build_untied_order),
        pytest.raises(ConfirmationError, match="H1"),
    ):
        confirm_study(inputs)


def test_weighted_curve_that_reaches_zero_is_confirmed():
    frame = pd.DataFrame({"score": range(13), "time": [1, 2, 3] * 3 + [4, 5, 5, 5], "status": [0, 1] * 5 + [1] * 3})
    for prevalence in (0.1, 0.2, 0.3, 0.4):
        inputs = make_inputs(
            frame, design="case-control", prevalence=prevalence, hypotheses=[make_hypothesis("risk", above=0.1)]
        )
        assert confirm_study(inputs)[0].status == "confirmed"


def test_separation_is_not_confirmed():
    frame = pd.DataFrame({"score": range(20), "y": [0] * 10 + [1] * 10})
    [confirmation] = confirm_study(make_inputs(frame, hypotheses=[make_hypothesis("odds_ratio_per_sd", above=1)]))
    assert (confirmation.status, confirmation.reason) == ("not-confirmed", comparison.FIRTH_PENALTY_REASON)


def test_library_that_does_not_converge_is_not_a_disagreement():
    inputs = make_inputs(
        simulate_frame(80, 1)[["score", "time", "status"]], hypotheses=[make_hypothesis("hazard_ratio_per_sd", above=1)]
    )
    with mock.patch.dict(regression.COX_OPTIONS, max_steps=2):
        assert confirm_study(inputs)[0].reason == comparison.ILL_CONDITIONED_REASON


def test_logrank_is_confirmed_only_without_strata():
    frame = simulate_frame(90, 1, groups=3)[["score", "group", "time", "status"]].assign(site=["a", "b"] * 45)
    options = {"hypotheses": [make_hypothesis("logrank", significant=True)]}
    statuses = [confirm_study(make_inputs(frame, strata=strata, **options))[0].status for strata in ([], ["site"])]
    assert statuses == ["confirmed", "not-confirmed"]


def test_weighted_subgroup_interaction_is_confirmed():
    frame = simulate_frame(120, 1)[["score", "time", "status"]].assign(grade=["a", "b"] * 60)
    hypothesis = make_hypothesis("subgroup_interaction", where={"subgroup": "grade"}, significant=True)
    inputs = make_inputs(frame, design="case-control", prevalence=0.1, subgroups=["grade"], hypotheses=[hypothesis])
    assert confirm_study(inputs)[0].status == "confirmed"
