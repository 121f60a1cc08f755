import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evaluations.core.analyses.calibration import clip_risk
from evaluations.core.metrics import METRICS
from registry.core.specs.duration import Duration
from tests.support.input_factories import evaluate_frame, make_hypothesis, simulate_frame


def list_verdicts(evaluation):
    return [verdict.verdict for verdict in evaluation.hypotheses]


def test_six_patient_estimates_match_manual_calculation():
    frame = pd.DataFrame({"time": [1, 2, 2, 3, 4, 5], "status": [1, 1, 0, 0, 1, 0]})
    frame["score"] = frame["risk"] = [0.9, 0.3, 0.5, 0.6, 0.2, 0.1]
    evaluation = evaluate_frame(frame, horizons=["2.5 years"], censor_at="never")
    actual = [evaluation.find_estimate(metric).estimate for metric in ("auc", "brier", "uno_c")]
    assert actual == pytest.approx([0.833333, 0.174444, 0.846154], abs=1e-6)


def test_reversed_score_meets_no_hypothesis():
    hypotheses = [
        make_hypothesis(metric, id=metric, significant=True)
        for metric in ("auc", "logrank", "hazard_ratio_per_sd", "likelihood_ratio")
    ]
    evaluation = evaluate_frame(simulate_frame(400, 1, slope=-1.5), hypotheses=hypotheses, covariates=["age"])
    assert evaluation.find_estimate("auc").upper < 0.4
    assert evaluation.find_estimate("logrank").p < 1e-6
    assert evaluation.find_estimate("likelihood_ratio").p < 1e-6
    assert set(list_verdicts(evaluation)) == {"not-met"}
    assert not evaluation.success


@pytest.mark.parametrize("kind", ["binary", "survival", "competing"])
@pytest.mark.parametrize(("slope", "verdict"), [(1.5, "met"), (-1.5, "not-met")])
def test_reversed_score_has_no_added_value_after_refitting(kind, slope, verdict):
    against_established = {"where": {"against": "established"}}
    hypotheses = [
        make_hypothesis("delta_auc", id="auc", significant=True, **against_established),
        make_hypothesis("delta_brier", id="brier", below=0, **against_established),
        make_hypothesis("nri_continuous", id="nri", role="secondary", above=0.05, **against_established),
        make_hypothesis("delta_auc", id="small", role="secondary", below=0.5, **against_established),
    ]
    frame = simulate_frame(500, 1, kind=kind, slope=slope).drop(columns=["old", "old_risk", "risk", "group"])
    evaluation = evaluate_frame(frame, hypotheses=hypotheses, covariates=["age"])
    assert evaluation.find_estimate("delta_auc", against="established").lower > 0
    assert list_verdicts(evaluation) == [verdict] * 3 + ["met"]


def test_survival_without_events_uses_exact_lower_limit():
    frame = pd.DataFrame(
        {"time": [6, 7, 8, 9, 10, 1, 1, 2, 3, 8], "status": [0] * 6 + [1] * 3 + [0], "group": [0] * 6 + [1] * 4}
    )
    hypothesis = make_hypothesis("survival", where={"group": "g0"}, above=0.9)
    evaluation = evaluate_frame(frame.assign(score=frame.group), hypotheses=[hypothesis])
    survival = evaluation.find_estimate("survival", group="g0")
    assert (survival.estimate, survival.lower, survival.upper) == pytest.approx((1, 0.025 ** (1 / 5), 1))
    assert list_verdicts(evaluation) == ["not-met"]
    assert "Firth" in evaluation.find_estimate("hazard_ratio", group="g1").method


@pytest.mark.parametrize(("class_size", "verdict"), [(3, "not-met"), (12, "met")])
def test_perfect_auc_has_conservative_lower_limit(class_size, verdict):
    evaluation = evaluate_frame(
        pd.DataFrame({"score": range(2 * class_size), "y": [0] * class_size + [1] * class_size})
    )
    auc = evaluation.find_estimate("auc")
    assert (auc.estimate, auc.lower) == pytest.approx((1, 0.025 ** (1 / class_size)))
    assert list_verdicts(evaluation) == [verdict]
    assert 1 < evaluation.find_estimate("odds_ratio_per_sd").estimate < math.inf


def test_perfect_concordance_has_conservative_lower_limit():
    evaluation = evaluate_frame(pd.DataFrame({"score": -np.arange(20), "time": np.arange(20) / 2, "status": 1}))
    for metric in ("auc", "harrell_c", "uno_c"):
        assert evaluation.find_estimate(metric).estimate == 1
        assert 0.5 < evaluation.find_estimate(metric).lower < 0.75


def test_auc_hypothesis_is_not_met_with_one_case():
    evaluation = evaluate_frame(pd.DataFrame({"score": range(300), "y": np.arange(300) == 290}))
    assert list_verdicts(evaluation) == ["not-met"]


@pytest.mark.parametrize("event_count", [1, 2, 4])
def test_bootstrap_hypotheses_are_not_met_under_five_events(event_count):
    status = np.isin(np.arange(200), 130 + np.arange(event_count))
    frame = pd.DataFrame({"score": range(200), "old": np.arange(200) % 20, "time": 9 - 8 * status, "status": status})
    hypotheses = [make_hypothesis(metric, id=metric, above=0.5) for metric in ("auc", "uno_c")]
    hypotheses.append(make_hypothesis("delta_auc", where={"against": "comparator"}, above=0))
    evaluation = evaluate_frame(frame, hypotheses=hypotheses, multiplicity="co-primary")
    assert list_verdicts(evaluation) == ["not-met", "not-met", "not-estimable"]


@pytest.mark.parametrize(("event_count", "verdict"), [(2, "not-met"), (5, "not-met"), (25, "met")])
def test_discrimination_verdict_depends_on_event_count_with_similar_scores(event_count, verdict):
    status = np.isin(np.arange(200), 130 + 2 * np.arange(event_count))
    frame = pd.DataFrame({"score": range(200), "old": np.arange(200) // 60 % 2})
    hypotheses = [
        make_hypothesis("auc", above=0.5),
        make_hypothesis("delta_auc", "H2", where={"against": "comparator"}, above=0),
    ]
    binary_evaluation = evaluate_frame(frame.assign(y=status), hypotheses=hypotheses)
    time_to_event = evaluate_frame(
        frame.assign(time=9 - 8 * status, status=status), hypotheses=[make_hypothesis("harrell_c", above=0.5)]
    )
    assert min(binary_evaluation.find_estimate("auc").lower, time_to_event.find_estimate("harrell_c").lower) > 0.5
    assert list_verdicts(binary_evaluation) + list_verdicts(time_to_event) == [verdict] * 3


@pytest.mark.parametrize("event_count", [5, 14])
def test_decision_interval_is_wider_than_reported_interval_with_few_events(event_count):
    status = np.isin(np.arange(200), 100 + 6 * np.arange(event_count))
    frame = pd.DataFrame({"score": range(200), "time": 9 - 8 * status, "status": status})
    limits = {metric: evaluate_frame(frame).find_estimate(metric).lower for metric in ("auc", "harrell_c")}
    hypotheses = [make_hypothesis(metric, id=metric, above=lower - 0.002) for metric, lower in limits.items()]
    assert list_verdicts(evaluate_frame(frame, hypotheses=hypotheses, multiplicity="co-primary")) == ["not-met"] * 2


def test_predictive_value_requires_follow_up_in_its_group():
    frame = pd.DataFrame({"group": [1] * 60 + [0] * 40, "time": [1] * 60 + [9] * 40, "status": [1] * 20 + [0] * 80})
    evaluation = evaluate_frame(frame.assign(score=frame.group), hypotheses=[make_hypothesis("ppv", above=0.7)])
    assert list_verdicts(evaluation) == ["not-estimable"]
    assert evaluation.find_estimate("npv").estimate == 1


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_estimates_are_invariant_to_score_and_covariate_scale(scale):
    frame = simulate_frame(150, 12)
    unscaled_evaluation = evaluate_frame(frame, covariates=["age"])
    scaled_evaluation = evaluate_frame(
        frame.assign(score=scale * frame.score, age=scale * frame.age), covariates=["age"]
    )
    for metric in ("hazard_ratio_per_sd", "likelihood_ratio"):
        assert scaled_evaluation.find_estimate(metric).estimate == pytest.approx(
            unscaled_evaluation.find_estimate(metric).estimate
        )


def test_extreme_outlier_is_not_treated_as_separation():
    frame = simulate_frame(200, 1, kind="binary")
    ratio, overflowing_ratio = (
        evaluate_frame(
            frame.assign(score=frame.score.mask(frame.index == frame.y.idxmax(), outlier_score))
        ).find_estimate("odds_ratio_per_sd")
        for outlier_score in (5e3, 1e6)
    )
    assert "outliers" in overflowing_ratio.reason
    assert "Wald" in ratio.method
    assert ratio.p == pytest.approx(
        evaluate_frame(frame.drop(frame.y.idxmax())).find_estimate("odds_ratio_per_sd").p, rel=0.01
    )


def test_interaction_is_estimable_with_single_patient_subgroup():
    frame = simulate_frame(201, 13).assign(sex=["f", "m"] * 100 + ["unknown"])
    interaction = evaluate_frame(frame, subgroups=["sex"]).find_estimate("subgroup_interaction", subgroup="sex")
    assert interaction.details["df"] == 1
    assert interaction.lower < 1 < interaction.upper


def test_clip_risk_preserves_order():
    risks = np.array([0, 1e-12, 0.5, 1 - 1e-12, 1])
    assert clip_risk(risks).tolist() == [1e-12, 1e-12, 0.5, 1 - 1e-12, 1 - 1e-12]


def test_gray_test_is_reported_at_every_horizon():
    evaluation = evaluate_frame(simulate_frame(100, 14, kind="competing"), horizons=["5 years", "3 years"])
    assert evaluation.find_estimate("gray", horizon="3 years").estimate == evaluation.find_estimate("gray").estimate


@pytest.mark.parametrize(("horizon", "years"), [("5 years", 5), ("7 years", 7), ("96 months", 8), ("42 months", 3)])
def test_survival_curve_has_point_at_each_whole_year(horizon, years):
    curve = next(
        curve for curve in evaluate_frame(simulate_frame(60, 15), horizons=[horizon]).curves if curve.kind == "survival"
    )
    assert set(range(years + 1)) <= set(curve.x)
    assert curve.x[-1] == Duration(horizon).years


def test_horizon_beyond_follow_up_is_not_estimable():
    evaluation = evaluate_frame(simulate_frame(100, 2), horizons=["30 years"])
    assert evaluation.find_estimate("survival", group="g0").estimate is None
    assert "30 years" in evaluation.find_estimate("auc").reason
    assert list_verdicts(evaluation) == ["not-estimable"]
    assert evaluation.find_estimate("harrell_c").estimate is not None


def test_censoring_at_horizon_does_not_change_estimates():
    frame = simulate_frame(300, 3)
    truncated_frame = frame.assign(time=frame.time.clip(upper=5), status=frame.status * (frame.time <= 5))
    for metric in ("auc", "brier", "oe_ratio"):
        assert evaluate_frame(truncated_frame).find_estimate(metric).estimate == pytest.approx(
            evaluate_frame(frame).find_estimate(metric).estimate
        )


def test_event_at_horizon_is_counted_after_unit_conversion():
    frame = pd.DataFrame({"time": [0, 0.1 * 3 * 12, 3.6, 9, 9], "status": [1, 1, 1, 0, 0], "score": [5, 4, 3, 2, 1]})
    assert evaluate_frame(frame, unit="months", horizons=["0.3 years"]).find_estimate("risk").estimate == pytest.approx(
        0.6
    )


def test_risks_of_zero_and_one_are_included():
    frame = simulate_frame(200, 4, kind="binary")
    frame["risk"] = frame.risk.where(frame.score.abs() < 1.8, frame.group)
    evaluation = evaluate_frame(frame)
    assert evaluation.find_estimate("brier").estimate == pytest.approx(np.mean((frame.y - frame.risk) ** 2))
    assert evaluation.find_estimate("calibration_slope").n == 200
    assert evaluation.find_estimate("calibration_slope").estimate > 0


def test_patient_with_replicate_specimens_is_counted_once():
    frame = simulate_frame(80, 5).assign(patient=[f"p{k}" for k in range(80)])
    repeated_frame = pd.concat([frame, frame.iloc[:30], frame.iloc[:10]], ignore_index=True)
    original_evaluation, replicated_evaluation = evaluate_frame(frame), evaluate_frame(repeated_frame)
    assert (replicated_evaluation.flow.analysed, replicated_evaluation.flow.replicates) == (80, 40)
    assert [
        estimate for estimate in replicated_evaluation.estimates if not estimate.metric.startswith("replicate")
    ] == original_evaluation.estimates
    assert replicated_evaluation.find_estimate("replicate_agreement").estimate == 1


def test_case_control_absolute_risk_requires_prevalence():
    evaluation = evaluate_frame(simulate_frame(200, 6, kind="binary"), design="case-control", thresholds=[0.3])
    for metric in ("ppv", "npv", "accuracy", "brier", "oe_ratio", "calibration_intercept", "risk"):
        assert "prevalence" in evaluation.find_estimate(metric).reason
    assert evaluation.find_estimate("net_benefit", threshold=0.3).estimate is None
    assert None not in [
        evaluation.find_estimate(metric).estimate for metric in ("auc", "sensitivity", "odds_ratio_per_sd")
    ]


def test_competing_risks_do_not_use_kaplan_meier():
    evaluation = evaluate_frame(simulate_frame(200, 7, kind="competing"), covariates=["age"])
    assert "survival" not in {estimate.metric for estimate in evaluation.estimates} | {
        curve.kind for curve in evaluation.curves
    }
    assert "Cause-specific" in evaluation.find_estimate("hazard_ratio_per_sd").method
    assert evaluation.find_estimate("oe_ratio", model="extended").estimate == pytest.approx(1, abs=0.05)


def test_score_shift_between_cohorts_does_not_inflate_discrimination():
    frame = simulate_frame(1200, 8, slope=0).assign(cohort=["a", "b"] * 600)
    frame = frame.assign(score=frame.score + 5 * (frame.cohort == "b"), time=frame.time / (1 + (frame.cohort == "b")))
    evaluation = evaluate_frame(frame.assign(status=frame.status | (frame.cohort == "b")), horizons=["2 years"])
    for metric in ("auc", "harrell_c", "uno_c"):
        assert evaluation.find_estimate(metric).lower < 0.5 < evaluation.find_estimate(metric).upper


def test_nonlinear_transform_of_covariate_adds_value_only_under_linear_adjustment():
    rng = np.random.default_rng(9)
    nodes = rng.integers(1, 40, 1500)
    frame = pd.DataFrame({"nodes": nodes, "score": np.log(nodes) + rng.normal(0, 0.4, 1500)})
    frame["y"] = rng.random(1500) < 1 / (1 + np.exp(5 - 2 * np.log(nodes)))
    spline_fit, linear_fit = (
        evaluate_frame(frame, covariates=["nodes"], linear=linear_covariates) for linear_covariates in ([], ["nodes"])
    )
    assert (
        linear_fit.find_estimate("likelihood_ratio").p < 0.001 < 0.05 < spline_fit.find_estimate("likelihood_ratio").p
    )


def test_missing_covariate_excludes_patient_only_from_adjusted_models():
    frame = simulate_frame(150, 10)
    frame.loc[:19, "age"] = np.nan
    evaluation = evaluate_frame(frame, covariates=["age"])
    assert (evaluation.find_estimate("harrell_c").n, evaluation.flow.missing_covariates) == (150, 20)
    assert {evaluation.find_estimate("harrell_c", model=model).n for model in ("established", "extended")} == {130}


def test_target_mix_risk_is_weighted_mean_of_subgroup_risks():
    frame = simulate_frame(400, 11, kind="binary").assign(stage=["early", "early", "early", "late"] * 100)
    evaluation = evaluate_frame(frame, target_mix={"stage": {"early": 0.25, "late": 0.75}})
    means = frame[frame.group == 0].groupby("stage").y.mean()
    standardised_estimate = evaluation.find_estimate("risk", group="g0", mix="target")
    assert standardised_estimate.estimate == pytest.approx(0.25 * means["early"] + 0.75 * means["late"])


@st.composite
def draw_tiny_study(draw):
    patient_count, kind = draw(st.integers(1, 14)), draw(st.sampled_from(["binary", "survival", "competing"]))

    def draw_column(*choices):
        return draw(st.lists(st.sampled_from(choices), min_size=patient_count, max_size=patient_count))

    frame = pd.DataFrame(
        {"score": draw_column(-1, 0, 0.5, 1e6), "risk": draw_column(0, 0.2, 0.7, 1), "group": draw_column(0, 1, 2)}
    )
    frame = frame.assign(
        old=draw_column(0, 1, np.nan), old_risk=draw_column(0.1, 0.6), age=draw_column(1, 2, 70, np.nan)
    )
    frame = frame.assign(sex=draw_column("f", "m"), site=draw_column("a", "b", "c", None), batch=draw_column("x", "y"))
    frame = frame.astype({"site": object}).assign(**({"arm": draw_column(0, 1)} if draw(st.booleans()) else {}))
    if kind == "binary":
        frame["y"] = draw_column(-1, 0, 0, 1, 1)
    else:
        frame = frame.assign(
            time=draw_column(0, 1, 5, 6), status=draw_column(-1, 0, 1, 1, 2 if kind == "competing" else 0)
        )
    plan = {"covariates": ["age", "sex"], "subgroups": ["sex"], "thresholds": [0.2, 0.5]}
    plan["target_mix"] = {"sex": {frame.sex[0]: 1}}
    plan["strata"] = ["site"] if frame.site.notna().any() and draw(st.booleans()) else []
    return frame, plan | draw(st.sampled_from([{}, {}, {"design": "case-control", "prevalence": 0.1}]))


@settings(max_examples=15)
@given(draw_tiny_study())
def test_degenerate_study_has_valid_estimates_or_reasons(study):
    frame, plan = study
    estimates = evaluate_frame(frame, **plan).estimates
    assert estimates
    for estimate in estimates:
        assert (estimate.estimate is not None) or estimate.reason
        if estimate.lower is not None:
            assert estimate.lower <= estimate.estimate <= estimate.upper
            assert estimate.lower < estimate.upper
            assert estimate.upper <= 1 or METRICS[estimate.metric].scale != "probability"


def test_pooled_risk_includes_site_with_only_events():
    frame = simulate_frame(120, 1, kind="survival").assign(site=np.repeat(list("ABCDEF"), 20))
    frame.loc[:39, ["time", "status"]] = 0.1, 1
    frame.loc[40:59, ["time", "status"]] = 0.1, 0
    evaluation = evaluate_frame(frame)
    assert [evaluation.find_estimate("risk", site=site).estimate for site in "ABC"] == [None] * 3
    risk, survival, ratio = (
        evaluation.find_estimate(metric, pooled="site") for metric in ("risk", "survival", "oe_ratio")
    )
    assert [estimate.details["k"] for estimate in (risk, survival, ratio)] == [5, 5, 5]
    assert risk.estimate > max(evaluation.find_estimate("risk", site=site).estimate for site in "DEF")
    assert survival.estimate == pytest.approx(1 - risk.estimate)
