"""Tests that each design's estimates honour it or are null, and that the preflight rejects the null ones."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from audits.core.disclosure_control import apply_disclosure_control
from audits.core.engine import assess, run_preflight_checks
from evaluations.core.analyses import declare_all_estimates
from evaluations.core.analyses.design_support import WEIGHTED_METRICS, restrict_to_design
from evaluations.core.data.analysis_sets import iter_analysis_sets
from evaluations.core.data.cohort_totals import count_totals
from evaluations.core.data.errors import SamplingDesignError
from evaluations.core.data.patient_table import build_patient_table
from evaluations.core.evaluate import evaluate_plan
from evaluations.core.inference.bootstrap import compute_apparent_value
from evaluations.core.inference.estimate_tasks import BootstrapStatistic, EstimateResult, declare_estimate
from evaluations.core.metrics import METRICS
from evaluations.core.sampling.resampling import compute_two_phase_variance, draw_two_phase_resamples
from registry.core.base.errors import InputError
from registry.core.cohorts.cohort import Outcome
from tests.support.eventless_inputs import draw_class_columns, draw_continuous_columns, make_eventless_inputs
from tests.support.input_factories import evaluate_frame, make_hypothesis, make_inputs, simulate_frame
from tests.support.sampled_frames import draw_case_cohort, draw_matched_sets, truncate_at_entry

PLAN = {"covariates": ["age"], "linear": ["age"], "thresholds": [0.3]}


def draw_frame(design, kind="survival", patient_count=300):
    frame, rng = simulate_frame(patient_count, 3, kind=kind), np.random.default_rng(3)
    if design == "delayed entry":
        return truncate_at_entry(frame, 4, rng)
    if design == "case-cohort":
        return draw_case_cohort(frame, 0.3, rng)
    return draw_matched_sets(frame, 1, rng, has_weights=design == "weighted sets")


def get_main_set(frame, **options):
    return next(iter_analysis_sets(build_patient_table(make_inputs(frame, **options))))


def run_preflight(inputs):
    return run_preflight_checks(inputs, [count_totals(cohort) for cohort in inputs.cohorts])


def compute_point_estimates(frame):
    estimates = {}
    for task in declare_all_estimates(get_main_set(frame, **PLAN)):
        if task.key.metric in WEIGHTED_METRICS and METRICS[task.key.metric].scale != "test":
            output = task.compute()
            if isinstance(output, EstimateResult | BootstrapStatistic):
                estimates[task.key] = (
                    output.estimate if isinstance(output, EstimateResult) else compute_apparent_value(output)
                )
    return estimates


def test_allowlist_names_existing_metrics():
    assert METRICS.keys() >= WEIGHTED_METRICS


def test_integer_weights_give_the_estimates_of_repeated_rows():
    frame = simulate_frame(200, 1, kind="binary")
    weights = np.random.default_rng(1).integers(1, 4, len(frame)) * (3 - 2 * frame["y"])
    actual = compute_point_estimates(frame.assign(weight=weights))
    expected = compute_point_estimates(frame.loc[frame.index.repeat(weights)].reset_index(drop=True))
    # The spline's knots are quantiles of the sample, and the SD's denominator is its size minus 1.
    keys = [key for key in expected if key.metric not in ("ici", "e50", "e90")]
    assert len(keys) > 80
    for key in keys:
        assert actual[key] == pytest.approx(
            expected[key], rel=0.005 if key.metric.endswith("_sd") else 1e-6, abs=1e-8
        ), key


@pytest.mark.parametrize(
    ("design", "kind", "expected_metrics"),
    [
        (
            "delayed entry",
            "competing",
            "risk hazard_ratio hazard_ratio_per_sd logrank proportional_hazards likelihood_ratio "
            "adjusted_hazard_ratio adjusted_hazard_ratio_per_sd",
        ),
        (
            "matched",
            "binary",
            "auc delta_auc within_set_concordance odds_ratio odds_ratio_per_sd likelihood_ratio "
            "adjusted_odds_ratio adjusted_odds_ratio_per_sd",
        ),
    ],
)
def test_only_the_design_supported_metrics_have_values(design, kind, expected_metrics):
    evaluation = evaluate_frame(draw_frame(design, kind), **PLAN)
    assert {estimate.metric for estimate in evaluation.estimates if estimate.estimate is not None} == set(
        expected_metrics.split()
    )
    assert all(estimate.reason for estimate in evaluation.estimates if estimate.estimate is None)
    assert {curve.kind for curve in evaluation.curves} <= (
        {"incidence", "calibration-groups"} if design == "delayed entry" else set()
    )


@pytest.mark.parametrize("design", ["delayed entry", "case-cohort", "matched"])
def test_unlisted_metric_is_denied_by_default(design):
    task = declare_estimate("new_metric", get_main_set(draw_frame(design)), lambda _: EstimateResult(1.0, "Unweighted"))
    with pytest.raises(SamplingDesignError):
        restrict_to_design(task).compute()


@pytest.mark.parametrize(
    ("design", "hypothesis"),
    [
        ("delayed entry", make_hypothesis("auc", above=0.5)),
        ("delayed entry", make_hypothesis("oe_ratio", above=0.8)),
        ("delayed entry", make_hypothesis("uno_c", above=0.5, where={"pooled": "site"})),
        ("case-cohort", make_hypothesis("proportional_hazards", role="secondary", significant=True)),
        ("matched", make_hypothesis("risk", below=0.5, where={"group": "g0"})),
        ("matched", make_hypothesis("calibration_slope", above=0.5)),
    ],
)
def test_preflight_rejects_unsupported_hypothesis(design, hypothesis):
    frame = draw_frame(design)
    frame["site"] = np.resize(["a", "b"], len(frame)).astype(object)
    hypotheses = [make_hypothesis("harrell_c", id="H0", above=0.5), hypothesis]
    with pytest.raises(InputError) as error:
        run_preflight(make_inputs(frame, hypotheses=hypotheses))
    assert [(problem.code, problem.key) for problem in error.value.problems] == [
        ("unsupported-sampling", "hypotheses, H1")
    ]


def test_preflight_rejects_horizon_before_every_entry():
    frame = draw_frame("delayed entry")
    with pytest.raises(InputError, match="No patient entered before 5 years"):
        run_preflight(
            make_inputs(
                frame.assign(entry=frame["entry"] + 60, time=frame["time"] + 60),
                hypotheses=[make_hypothesis("harrell_c", above=0.5)],
            )
        )


def test_preflight_rejects_main_endpoint_on_which_sets_were_not_matched():
    inputs = make_inputs(draw_frame("matched", "binary"))
    [cohort] = inputs.cohorts
    matched_outcome = cohort.outcomes["outcome"]
    status = np.random.default_rng(0).integers(2, size=len(cohort))
    cohort.spec.endpoints["matched"] = cohort.spec.endpoints["outcome"]
    cohort.outcomes.update(matched=matched_outcome, outcome=Outcome(status, matched_set=matched_outcome.matched_set))
    with pytest.raises(InputError, match="was matched on 'matched'"):
        run_preflight(inputs)


def test_preflight_does_not_depend_on_who_has_which_weight_or_set():
    frame = draw_frame("weighted sets")
    shuffled_frame = frame.copy()
    hidden_columns = ["time", "status", "weight", "matched_set"]
    shuffled_frame[hidden_columns] = frame[hidden_columns].sample(frac=1, random_state=0).to_numpy()
    hypotheses = [make_hypothesis("harrell_c", above=0.55, assume=0.65)]
    first, second = (run_preflight(make_inputs(rows, hypotheses=hypotheses)) for rows in (frame, shuffled_frame))
    assert first == second
    assert 0.2 < first.power[0].power < 1


def test_matched_cohort_is_neither_pooled_nor_merged_with_a_complete_one():
    frames = [
        draw_frame("matched", "binary").assign(cohort="a"),
        simulate_frame(200, 4, kind="binary").assign(cohort="b"),
    ]
    evaluation = evaluate_frame(pd.concat(frames, ignore_index=True))
    assert evaluation.find_estimate("odds_ratio_per_sd").estimate is None
    assert "Conditional" in evaluation.find_estimate("odds_ratio_per_sd", cohort="a").method
    assert evaluation.find_estimate("odds_ratio_per_sd", pooled="cohort").estimate is None
    assert evaluation.find_estimate("risk", cohort="b").estimate == pytest.approx(frames[1]["y"].mean())


def test_risk_is_null_if_an_early_risk_set_is_exhausted():
    frame = draw_frame("delayed entry")
    frame = frame.assign(entry=frame["entry"] + 1, time=frame["time"] + 1)
    frame.loc[frame.index[0], ["entry", "time", "status"]] = 0.1, 0.5, 1
    estimate = evaluate_frame(frame).find_estimate("risk")
    assert (estimate.estimate, "early risk set" in estimate.reason) == (None, True)


def test_weighted_risk_of_zero_has_an_interval():
    frame = draw_frame("case-cohort", "binary")
    frame = frame[(frame["group"] == 1) | (frame["y"] == 0)]
    evaluation = evaluate_frame(frame, hypotheses=[make_hypothesis("risk", where={"group": "g0"}, below=0.1)])
    represented_count = frame["weight"][frame["group"] == 0].sum()
    assert evaluation.find_estimate("risk", group="g0").estimate == 0
    assert evaluation.hypotheses[0].decision_upper == pytest.approx(3.69 / represented_count, rel=0.1)


@pytest.mark.parametrize("include", [None, "age > 60"])
def test_two_phase_bootstrap_has_the_analytic_variance(include):
    frame = draw_frame("case-cohort", "binary", 3000)
    analysis_set = get_main_set(frame, cohort_size=3000, include=include)
    strata, weights = analysis_set.endpoint.two_phase_strata, analysis_set.weights
    resampled_weights = weights * draw_two_phase_resamples(strata, 2000, np.random.default_rng(0))
    risk = np.average(analysis_set.case, weights=weights)
    variance = compute_two_phase_variance(strata, weights * (analysis_set.case - risk) / weights.sum())
    assert np.var(resampled_weights @ analysis_set.case / resampled_weights.sum(axis=1)) == pytest.approx(
        variance, rel=0.1
    )
    # Every case was sampled, so the whole cohort's risk is as precise as without sampling.
    assert (variance == pytest.approx(risk * (1 - risk) / weights.sum())) == (include is None)


def test_estimates_do_not_depend_on_row_order_or_set_ids():
    frame = draw_frame("matched", "binary")
    relabelled_frame = frame.assign(matched_set=1000 - frame["matched_set"]).sample(frac=1, random_state=0)
    first, second = (
        evaluate_frame(rows).find_estimate("delta_auc", against="comparator") for rows in (frame, relabelled_frame)
    )
    assert first == second


@pytest.mark.parametrize("draw_columns", [draw_continuous_columns, draw_class_columns])
def test_endpoint_without_events_has_no_estimate_or_curve_under_weights(draw_columns):
    weights = np.tile([1.0, 3.0], 40)
    inputs = make_eventless_inputs(draw_columns(80, np.random.default_rng(0)) | {"weight": weights})
    [cohort] = inputs.cohorts
    outcomes = {"outcome": replace(cohort.outcomes["outcome"], weight=weights)}
    evaluation = evaluate_plan(build_patient_table(replace(inputs, cohorts=(replace(cohort, outcomes=outcomes),))))
    assert evaluation.estimates
    assert all(estimate.estimate is None and estimate.reason for estimate in evaluation.estimates)
    assert not evaluation.curves


@pytest.mark.parametrize(("earliest_entry", "expected_verdict"), [(0, "met"), (4, "not-met")])
def test_low_risk_is_not_shown_by_a_group_that_enters_late(earliest_entry, expected_verdict):
    frame = simulate_frame(600, 3, kind="survival")
    frame = frame.assign(entry=np.where(frame["group"] == 0, earliest_entry + 1e-3, 0.0))
    hypothesis = make_hypothesis("risk", below=0.9, where={"group": "g0"})
    evaluation = evaluate_frame(frame[frame["entry"] < frame["time"]], hypotheses=[hypothesis])
    assert evaluation.hypotheses[0].verdict == expected_verdict


@pytest.mark.parametrize("has_early_event", [False, True])
def test_risk_is_withheld_if_one_of_two_early_entrants_had_an_event(has_early_event):
    frame = simulate_frame(400, 3, kind="survival").assign(entry=1.0)
    frame["time"] += 1
    frame.loc[:1, ["entry", "status"]] = 0
    if has_early_event:
        frame.loc[0, ["time", "status"]] = [0.5, 1]
    inputs = make_inputs(frame)
    results = apply_disclosure_control(assess(inputs), build_patient_table(inputs), min_cell_size=5)
    assert (results.find_estimate("risk").estimate is None) == has_early_event


@pytest.mark.parametrize(("kind", "is_estimated"), [("binary", True), ("survival", False)])
def test_weighted_sets_have_a_concordance_only_if_no_control_can_become_a_case(kind, is_estimated):
    frame = simulate_frame(600, 4, kind=kind)
    sample = draw_matched_sets(frame, 2, np.random.default_rng(0), has_weights=True)
    metrics = {estimate.metric for estimate in evaluate_frame(sample).estimates}
    assert ("within_set_concordance" in metrics) == is_estimated
    if not is_estimated:
        with pytest.raises(InputError, match="within_set_concordance"):
            run_preflight(make_inputs(sample, hypotheses=[make_hypothesis("within_set_concordance", above=0.5)]))
