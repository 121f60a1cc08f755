from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from lifelines import CoxPHFitter
from scipy.stats import binom

from audits.core.engine import assess, run_preflight_checks
from benchmarks.case_control import Design, measure_rates
from evaluations.core.data.cohort_totals import count_totals
from evaluations.core.data.patient_table import build_patient_table
from evaluations.core.evaluate import evaluate_plan
from evaluations.core.metrics import METRICS
from evaluations.core.stats.cox_residuals import compute_score_residuals
from evaluations.core.stats.likelihoods import Cox
from registry.core.base.errors import InputError
from registry.core.cohorts.cohort import Outcome
from registry.core.specs.cohort import CohortSpec
from tests.support.input_factories import evaluate_frame, make_hypothesis, make_inputs, simulate_frame


def simulate_parent_cohort(patient_count=12_000, seed=0):
    """Simulate a cohort of `patient_count` patients in two risk groups whose hazard ratio is 4.

    `seed` seeds the random generator.
    """
    rng = np.random.default_rng(seed)
    score, censoring_time = rng.normal(size=patient_count), rng.uniform(2, 8, patient_count)
    time = rng.exponential(1 / (0.02 * np.where(score > 0, 4, 1)))
    frame = pd.DataFrame({"score": score, "group": 1 * (score > 0), "age": rng.normal(60, 8, patient_count)})
    return frame.assign(time=np.minimum(time, censoring_time), status=1 * (time <= censoring_time))


def sample_controls(parent_cohort, column="status", fraction=0.1):
    """Return the cases in `parent_cohort` with `fraction` of the controls, and the plan's design fields.

    A case has 1 in `column`.
    """
    is_sampled = (parent_cohort[column] == 1) | (np.random.default_rng(1).random(len(parent_cohort)) < fraction)
    return parent_cohort[is_sampled], {"design": "case-control", "prevalence": (parent_cohort[column] == 1).mean()}


def add_secondary_endpoint(inputs, status):
    [cohort] = inputs.cohorts
    document = cohort.spec.to_document()
    document["endpoints"]["second"] = {"column": "second", "positive": 1, "negative": 0}
    outcomes = {**cohort.outcomes, "second": Outcome(np.asarray(status, dtype=np.int64))}
    return replace(inputs, cohorts=(replace(cohort, spec=CohortSpec.model_validate(document), outcomes=outcomes),))


def test_weighted_estimates_match_parent_cohort():
    parent_cohort = simulate_parent_cohort()
    sample, design = sample_controls(parent_cohort)
    expected, actual = (
        evaluate_frame(parent_cohort, covariates=["age"]),
        evaluate_frame(sample, covariates=["age"], **design),
    )

    assert actual.find_estimate("hazard_ratio", group="g1").estimate == pytest.approx(4, rel=0.15)
    for metric, where in [
        ("hazard_ratio", {"group": "g1"}),
        ("adjusted_hazard_ratio", {"group": "g1"}),
        ("hazard_ratio_per_sd", {}),
        ("adjusted_hazard_ratio_per_sd", {}),
        ("harrell_c", {}),
    ]:
        estimate = actual.find_estimate(metric, **where)
        assert estimate.lower < expected.find_estimate(metric, **where).estimate < estimate.upper, metric
    assert actual.find_estimate("median_follow_up").estimate == pytest.approx(
        expected.find_estimate("median_follow_up").estimate, rel=0.04
    )
    assert "Wald test" in actual.find_estimate("logrank").method
    assert "Wald test" in actual.find_estimate("likelihood_ratio").method


def test_weighted_hazard_ratio_and_its_error_match_lifelines():
    sample, design = sample_controls(simulate_parent_cohort(3000))
    weight = np.where(
        sample.status, 1, (1 / design["prevalence"] - 1) * sample.status.sum() / (1 - sample.status).sum()
    )
    table = sample[["group", "time", "status"]].assign(weight=weight)
    fitter = CoxPHFitter().fit(table, "time", "status", weights_col="weight", robust=True)

    estimate = evaluate_frame(sample, censor_at="never", **design).find_estimate("hazard_ratio", group="g1")

    assert estimate.estimate == pytest.approx(fitter.hazard_ratios_["group"], rel=1e-4)
    assert estimate.se == pytest.approx(fitter.standard_errors_["group"], rel=0.01)


def test_score_residuals_sum_to_score_with_ties_and_strata():
    rng = np.random.default_rng(0)
    years, event, stratum = (
        np.sort(rng.integers(1, 6, 60)).astype(float),
        rng.random(60) < 0.6,
        rng.integers(3, size=60),
    )
    weights, design = rng.uniform(0.5, 9, 60), rng.normal(size=(2, 60))
    linear_predictor = np.array([0.5, -1]) @ design

    residuals = compute_score_residuals(years, event, stratum, weights, design, linear_predictor)

    expected = (
        Cox.from_outcomes(years, event, stratum, weights)
        .compute_derivatives(design[None], linear_predictor[None], np.ones((1, 60)))
        .score
    )
    assert residuals.sum(axis=0) == pytest.approx(expected[0])


def test_secondary_binary_endpoint_is_weighted():
    """Test a score that is unrelated to the second endpoint, where both raise the risk of being a case."""
    rng = np.random.default_rng(0)
    score, has_second_event = rng.normal(size=20_000), rng.random(20_000) < 0.4
    parent_cohort = pd.DataFrame(
        {"score": score, "y": 1 * (rng.logistic(size=20_000) < 1.5 * score + 2.5 * has_second_event - 5)}
    )
    sample, design = sample_controls(parent_cohort, "y")
    inputs = add_secondary_endpoint(
        make_inputs(sample, endpoints=["outcome", "second"], **design), has_second_event[sample.index]
    )

    evaluation = evaluate_plan(build_patient_table(inputs))

    assert np.corrcoef(sample.score, has_second_event[sample.index])[0, 1] > 0.1
    for metric, expected in [("odds_ratio_per_sd", 1), ("auc", 0.5)]:
        estimate = evaluation.find_estimate(metric, endpoint="second")
        assert estimate.lower < expected < estimate.upper


def test_calibration_over_case_control_and_full_cohorts_is_weighted_by_cohort():
    parent_cohort = simulate_frame(8000, 0, kind="binary")[["score", "risk", "y"]]
    parent_cohort = parent_cohort.assign(
        cohort=np.where(parent_cohort.score + np.random.default_rng(5).normal(size=8000) > 0, "a", "b")
    )
    sample, design = sample_controls(parent_cohort[parent_cohort.cohort == "a"], "y")
    inputs = make_inputs(pd.concat([sample, parent_cohort[parent_cohort.cohort == "b"]]), **design)
    full_cohort = replace(
        inputs.cohorts[1], spec=inputs.cohorts[1].spec.model_copy(update={"design": "prospective-cohort"})
    )

    results = assess(replace(inputs, cohorts=(inputs.cohorts[0], full_cohort)))

    assert results.find_estimate("calibration_slope").lower < 1 < results.find_estimate("calibration_slope").upper
    assert results.find_estimate("hosmer_lemeshow").p > 0.01


def test_time_to_event_estimates_are_null_without_prevalence():
    evaluation = evaluate_frame(simulate_frame(200, 0), design="case-control", covariates=["age"], thresholds=[0.3])

    assert [estimate.metric for estimate in evaluation.estimates if estimate.estimate is not None] == []
    assert "prevalence" in evaluation.find_estimate("hazard_ratio", group="g1").reason
    assert {curve.kind for curve in evaluation.curves} == {"scores"}


@pytest.mark.parametrize(
    ("kind", "plan", "hypothesis", "expected_text"),
    [
        ("survival", {}, make_hypothesis("hazard_ratio_per_sd", above=1), "prevalence"),
        ("survival", {}, make_hypothesis("harrell_c", above=0.5, where={"pooled": "site"}), "prevalence"),
        ("binary", {}, make_hypothesis("ppv", above=0.5), "prevalence"),
        ("competing", {"prevalence": 0.1}, make_hypothesis("gray", significant=True), "Gray's test has no valid form"),
    ],
)
def test_preflight_rejects_hypothesis_unsupported_by_design(kind, plan, hypothesis, expected_text):
    frame = simulate_frame(120, 0, kind=kind).assign(site=["a", "b"] * 60)
    inputs = make_inputs(frame, design="case-control", hypotheses=[hypothesis], **plan)

    with pytest.raises(InputError, match=expected_text) as exc_info:
        run_preflight_checks(inputs, [count_totals(inputs.cohorts[0])])

    assert [(problem.code, problem.key) for problem in exc_info.value.problems] == [
        ("unsupported-sampling", "hypotheses, H1")
    ]


def test_weighted_hypotheses_have_power_and_are_confirmed():
    sample, design = sample_controls(simulate_parent_cohort(2000))
    hypotheses = [
        make_hypothesis("hazard_ratio", where={"group": "g1"}, above=2.5, assume=4),
        make_hypothesis("adjusted_hazard_ratio_per_sd", id="H2", above=1, assume=1.7),
        make_hypothesis("logrank", id="H3", significant=True, assume=4),
    ]
    sample = sample.assign(time=np.ceil(sample.time * 12) / 12)

    results = assess(make_inputs(sample, covariates=["age"], hypotheses=hypotheses, **design), confirm=True)

    assert [verdict.verdict for verdict in results.hypotheses] == ["met"] * 3
    assert [confirmation.status for confirmation in results.confirmations] == [
        "confirmed",
        "confirmed",
        "not-confirmed",
    ]
    assert [power.power > 0.3 for power in results.power] == [True] * 3


def test_weighted_hazard_ratio_false_positive_rate_is_nominal():
    """Test the rate against its binomial 97.5th percentile. The sandwich interval's rate is about 7%."""
    study_count = 300
    [rates] = measure_rates(Design("survival", 100, 100, 1), study_count, ["hazard_ratio_per_sd"]).values()

    assert max(rates) <= binom.ppf(0.975, study_count, 0.025) / study_count


def test_risk_difference_interval_allows_for_correlated_arms():
    frame = pd.DataFrame({"score": np.arange(400.0), "arm": [0, 1] * 200, "y": [1] * 200 + [0] * 200})
    difference = evaluate_frame(frame, design="case-control", prevalence=0.1).find_estimate("risk_difference")

    # Each cell of the 2 × 2 table has 100 patients, so the log odds ratio has a standard error of 0.2.
    assert difference.upper == pytest.approx(1.96 * 0.1 * 0.9 * 0.2, rel=0.05)


@pytest.mark.parametrize(
    ("kind", "patient_count"), [("survival", 25), ("survival", 200), ("competing", 60), ("binary", 60)]
)
def test_every_weighted_estimate_gets_a_verdict(kind, patient_count):
    frame = simulate_frame(patient_count, 3, kind=kind, groups=3)
    rng = np.random.default_rng(0)
    frame = frame.assign(
        arm=rng.integers(2, size=patient_count),
        site=rng.choice(["a", "b"], patient_count),
        sex=rng.choice(["f", "m"], patient_count),
        cohort=rng.choice(["A", "B"], patient_count),
    )
    plan = {"design": "case-control", "prevalence": 0.1, "covariates": ["age"], "subgroups": ["sex"]}
    hypotheses = [
        make_hypothesis(
            estimate.metric, f"H{index}", "secondary", where=estimate.where.get_set_fields(), significant=True
        )
        for index, estimate in enumerate(evaluate_frame(frame, **plan).estimates)
        if METRICS[estimate.metric].scale == "test" or METRICS[estimate.metric].null is not None
    ]

    evaluation = evaluate_frame(frame, hypotheses=[make_hypothesis("auc", "main", above=0.5), *hypotheses], **plan)

    assert {verdict.verdict for verdict in evaluation.hypotheses} >= {"not-met"}
    assert all(estimate.reason for estimate in evaluation.estimates if estimate.estimate is None)
