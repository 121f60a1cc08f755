import numpy as np
import pandas as pd
import pytest
from scipy import stats

from audits.core.engine import run_preflight_checks
from evaluations.core.data.cohort_totals import count_totals
from evaluations.core.data.patient_table import build_patient_table
from evaluations.core.evaluate import evaluate_plan
from evaluations.core.inference.hypotheses import adjust_p_values
from evaluations.core.stats.intervals import Percentile
from registry.core.base.errors import InputError
from tests.support.input_factories import evaluate_frame, make_hypothesis, make_inputs, simulate_frame


def run_preflight(frame, **plan):
    inputs = make_inputs(frame, **plan)
    return run_preflight_checks(inputs, [count_totals(cohort) for cohort in inputs.cohorts])


@pytest.mark.parametrize(
    ("procedure", "expected"),
    [
        ("holm", [0.06, 0.03, 0.06]),
        ("bonferroni", [0.09, 0.03, 0.12]),
        ("fixed-sequence", [0.03, 0.03, 0.04]),
        ("co-primary", [0.03, 0.01, 0.04]),
    ],
)
def test_adjust_p_values_applies_each_procedure(procedure, expected):
    assert adjust_p_values([0.03, 0.01, 0.04], procedure) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("metric", "where"),
    [("harrell_c", {}), ("uno_c", {}), ("survival", {"group": "g0"}), ("sensitivity", {}), ("oe_ratio", {})],
)
def test_verdict_changes_at_decision_limit(metric, where):
    frame = simulate_frame(200, 1)
    [verdict] = evaluate_frame(frame, hypotheses=[make_hypothesis(metric, where=where, above=0.5)]).hypotheses
    bounds = [("above", verdict.decision_lower - 1e-6), ("above", verdict.decision_lower + 1e-6)]
    bounds += [("below", verdict.decision_upper + 1e-6), ("below", verdict.decision_upper - 1e-6)]
    hypotheses = [
        make_hypothesis(metric, id=f"H{index}", where=where, **{side: bound})
        for index, (side, bound) in enumerate(bounds)
    ]
    evaluation = evaluate_frame(frame, hypotheses=hypotheses, multiplicity="co-primary")
    assert [result.verdict for result in evaluation.hypotheses] == ["met", "not-met", "met", "not-met"]
    assert [result.p for result in evaluation.hypotheses] == pytest.approx([0.05] * 4, abs=1e-3)
    assert not evaluation.success


@pytest.mark.parametrize(
    ("procedure", "expected_verdicts"),
    [
        ("holm", ["not-estimable", "not-met", "met", "met"]),
        ("fixed-sequence", ["not-estimable", "not-met", "not-met", "met"]),
        ("co-primary", ["not-estimable", "met", "met", "met"]),
    ],
)
def test_non_estimable_hypothesis_counts_in_multiplicity_adjustment(procedure, expected_verdicts):
    frame = simulate_frame(200, 1)
    marginal_bound = (
        evaluate_frame(frame, hypotheses=[make_hypothesis("harrell_c", above=0.5)]).hypotheses[0].decision_lower - 1e-4
    )
    hypotheses = [
        make_hypothesis("auc", id="late", where={"horizon": "360 months"}, above=0.5),
        make_hypothesis("harrell_c", id="marginal", above=marginal_bound),
        make_hypothesis("logrank", id="significant", significant=True),
        make_hypothesis("harrell_c", id="secondary", role="secondary", above=marginal_bound),
    ]
    evaluation = evaluate_frame(frame, hypotheses=hypotheses, multiplicity=procedure, horizons=["5 years", "30 years"])
    assert [result.verdict for result in evaluation.hypotheses] == expected_verdicts
    assert evaluation.success == (procedure == "holm")


def simulate_trial(low, high):
    """Simulate a trial in which treatment changes the log odds by `low` in the lower risk group and `high` in the
    upper.
    """
    frame, rng = simulate_frame(3000, 2, kind="binary")[["score", "group"]], np.random.default_rng(2)
    arm = rng.integers(2, size=len(frame))
    log_odds = frame.score / 2 + arm * np.where(frame.group, high, low)
    return frame.assign(arm=arm, y=rng.random(len(frame)) < 1 / (1 + np.exp(-log_odds)))


@pytest.mark.parametrize(
    ("benefit", "desirable", "verdict"),
    [("high", False, "met"), ("low", False, "not-met"), ("high", True, "not-met"), ("low", True, "met")],
)
def test_interaction_must_have_declared_direction(benefit, desirable, verdict):
    metrics = ("interaction", "interaction_per_sd", "qualitative_interaction")
    hypotheses = [make_hypothesis(metric, id=metric, significant=True) for metric in metrics]
    evaluation = evaluate_frame(
        simulate_trial(0.8, -1), hypotheses=hypotheses, signature={"benefit": benefit}, desirable=desirable
    )
    assert {result.verdict for result in evaluation.hypotheses} == {verdict}


@pytest.mark.parametrize(
    ("low", "high", "pattern"),
    [
        (-0.7, -0.7, "prognostic-only"),
        (-0.6, -1.8, "benefit-differs-in-size"),
        (0, -1, "benefit-confined"),
        (0, 1, "no-benefit"),
    ],
)
def test_treatment_effect_pattern_is_classified(low, high, pattern):
    assert evaluate_frame(simulate_trial(low, high)).pattern == pattern


@pytest.mark.parametrize(("slope", "verdict"), [(1.5, "met"), (-1.5, "not-met")])
def test_significant_difference_must_favour_signature(slope, verdict):
    hypotheses = [
        make_hypothesis(metric, id=metric, where={"against": "comparator"}, significant=True)
        for metric in ("delta_auc", "delta_brier")
    ]
    evaluation = evaluate_frame(simulate_frame(600, 3, kind="binary", slope=slope), hypotheses=hypotheses)
    assert {result.verdict for result in evaluation.hypotheses} == {verdict}


@pytest.mark.parametrize(
    ("hypothesis", "expected_text"),
    [
        (make_hypothesis("harrel_c", above=0.6), "Did you mean 'harrell_c'"),
        (make_hypothesis("survival", where={"group": "g9"}, above=0.6), "it produces is `survival` (group: g"),
        (make_hypothesis("odds_ratio_per_sd", above=1), "it produces is `hazard_ratio_per_sd`"),
        (make_hypothesis("likelihood_ratio", significant=True), "does not produce `likelihood_ratio`"),
        (make_hypothesis("ici", below=0.1), "no interval that could decide a verdict"),
        (make_hypothesis("idi", where={"against": "comparator"}, above=0), "cannot be a primary"),
        (make_hypothesis("logrank", above=3), "Set its criterion to significant"),
        (make_hypothesis("sensitivity", significant=True), "above or below"),
        (make_hypothesis("sensitivity", above=85), "Write 85% as 0.85"),
    ],
)
def test_preflight_rejects_untestable_hypothesis(hypothesis, expected_text):
    with pytest.raises(InputError) as exc_info:
        run_preflight(simulate_frame(50, 4), hypotheses=[hypothesis])
    assert expected_text in str(exc_info.value)


def test_redacted_suggestion_omits_cohort_labels():
    hypothesis = make_hypothesis("auc", where={"site": "Oslo"}, above=0.6)
    with pytest.raises(InputError) as exc_info:
        run_preflight(simulate_frame(50, 4).assign(site=["Olso", "Bergen"] * 25), hypotheses=[hypothesis])
    [problem] = exc_info.value.problems
    assert "Olso" in str(problem)
    assert "Olso" not in str(problem.redact_row_details())


@pytest.mark.parametrize("kind", ["binary", "survival", "competing"])
def test_preflight_estimate_count_matches_evaluation(kind):
    frame = simulate_frame(90, 5, kind=kind).assign(
        site=["a", "b", "c"] * 30, arm=[0, 1] * 45, sex=["f"] * 50 + ["m"] * 40
    )
    plan = {"covariates": ["age"], "subgroups": ["sex"], "thresholds": [0.2]}
    estimate_keys = [
        estimate.key for estimate in evaluate_plan(build_patient_table(make_inputs(frame, **plan))).estimates
    ]
    assert run_preflight(frame, **plan).estimates == len(estimate_keys) == len(set(estimate_keys))


@pytest.mark.parametrize(
    ("plan", "code"),
    [
        ({"endpoints": ["outcom"]}, "unknown-endpoint"),
        ({"covariates": ["stage"]}, "absent-input"),
        ({"subgroups": ["age"]}, "number-as-category"),
        ({"strata": ["site"]}, "no-site"),
        ({"prevalence": 0.1}, "needless-prevalence"),
        ({"alpha": 0.001}, "too-few-resamples"),
        ({"include": "age > 200"}, "nobody-usable"),
    ],
)
def test_preflight_rejects_plan_incompatible_with_cohort(plan, code):
    with pytest.raises(InputError) as exc_info:
        run_preflight(simulate_frame(50, 4), **plan)
    assert [problem.code for problem in exc_info.value.problems] == [code]


@pytest.mark.parametrize("procedure", ["holm", "bonferroni"])
def test_strong_effect_meets_hypotheses_with_100_resamples(procedure):
    hypotheses = [make_hypothesis(metric, id=metric, above=0.5) for metric in ("auc", "uno_c")]
    hypotheses += [
        make_hypothesis("brier", id="brier", below=0.3),
        make_hypothesis("scaled_brier", id="scaled", above=0),
    ]
    evaluation = evaluate_frame(simulate_frame(1000, 6), hypotheses=hypotheses, multiplicity=procedure, resamples=100)
    assert {result.verdict for result in evaluation.hypotheses} == {"met"}


def test_percentile_interval_extrapolates_with_normal_tails():
    interval = Percentile(stats.norm.ppf(np.arange(1, 200) / 200))
    assert interval.compute_limits(0.05) == pytest.approx((-1.96, 1.96), abs=1e-3)
    assert interval.compute_limits(1e-4) == pytest.approx((-3.89, 3.89), abs=0.05)


def test_overfitted_noise_model_has_low_false_positive_rate():
    def is_met(seed):
        rng = np.random.default_rng(seed)
        frame = pd.DataFrame(rng.normal(size=(100, 9)), columns=[*"abcdefgh", "score"])
        hypothesis = make_hypothesis("auc", where={"model": "extended"}, above=0.5)
        plan = {"covariates": [*"abcdefgh"], "linear": [*"abcdefgh"], "hypotheses": [hypothesis]}
        return evaluate_frame(frame.assign(y=rng.random(100) < 0.3), **plan).success

    assert sum(map(is_met, range(30))) <= 2


def test_hypothesis_is_not_met_when_interval_crosses_bound():
    frame = pd.DataFrame({"y": [1] * 40 + [0] * 50, "group": [1] * 32 + [0] * 58})
    plan = {"design": "case-control", "prevalence": 0.005, "hypotheses": [make_hypothesis("ppv", above=0.95)]}
    evaluation = evaluate_frame(frame.assign(score=frame.group), **plan)
    assert evaluation.find_estimate("ppv").estimate == 1
    assert evaluation.find_estimate("ppv").lower < 0.1
    assert evaluation.hypotheses[0].verdict == "not-met"


def test_signature_equal_to_comparator_is_not_superior():
    frame, hypothesis = simulate_frame(100, 7), make_hypothesis("delta_auc", where={"against": "comparator"}, above=0)
    assert evaluate_frame(frame.assign(old=frame.score), hypotheses=[hypothesis]).hypotheses[0].verdict == "not-met"


@pytest.mark.parametrize(
    ("columns", "plan", "hypothesis", "expected_text"),
    [
        ({"group": 0}, {}, make_hypothesis("odds_ratio", where={"group": "g1"}, above=1), "No patient is in the group"),
        (
            {"age": lambda frame: 3 * frame.score},
            {"covariates": ["age"]},
            make_hypothesis("likelihood_ratio", significant=True),
            "collinear",
        ),
        (
            {"pair": [f"p{index // 2}" for index in range(100)]},
            {"strata": ["pair"]},
            make_hypothesis("odds_ratio_per_sd", above=1, assume=2),
            "strata",
        ),
    ],
    ids=["empty group", "aliased score", "matched pairs"],
)
def test_preflight_warns_of_structurally_non_estimable_hypothesis(columns, plan, hypothesis, expected_text):
    frame = simulate_frame(100, 8, kind="binary").assign(**columns)
    [power] = run_preflight(frame, hypotheses=[hypothesis], **plan).power
    assert "unlikely to be estimable" in power.reason
    assert expected_text in power.reason
    assert evaluate_frame(frame, hypotheses=[hypothesis], **plan).hypotheses[0].verdict == "not-estimable"


def test_preflight_notes_horizon_without_predicted_risk():
    frame = simulate_frame(50, 4).drop(columns=["old", "old_risk"])
    assert run_preflight(frame).notes == []
    [note] = run_preflight(frame, horizons=["5 years", "3 years"]).notes
    assert "gives no risk at 3 years" in note


def test_between_is_met_only_if_the_decision_interval_is_inside_both_bounds():
    frame = simulate_frame(200, 1)
    [verdict] = evaluate_frame(frame, hypotheses=[make_hypothesis("oe_ratio", above=0.5)]).hypotheses
    lower, upper = verdict.decision_lower, verdict.decision_upper
    ranges = [(lower - 1e-6, upper + 1e-6), (lower + 1e-6, 9), (0.01, upper - 1e-6), (upper + 1, upper + 2)]
    hypotheses = [make_hypothesis("oe_ratio", id=f"H{index}", between=bounds) for index, bounds in enumerate(ranges)]
    verdicts = evaluate_frame(frame, hypotheses=hypotheses, multiplicity="co-primary").hypotheses
    assert [result.verdict for result in verdicts] == ["met", "not-met", "not-met", "not-met"]
    assert [result.p for result in verdicts] == pytest.approx([0.05, 0.05, 0.05, 1], abs=1e-3)
    assert verdicts[0].explanation.startswith("The whole interval is between ")
    assert verdicts[0].list_bounds() == list(ranges[0])


@pytest.mark.parametrize(
    ("metric", "bounds", "code"),
    [("auc", [0.7, 90], "out-of-range"), ("oe_ratio", [0, 2], "out-of-range"), ("logrank", [1, 2], "wrong-criterion")],
)
def test_preflight_rejects_invalid_between(metric, bounds, code):
    with pytest.raises(InputError) as error:
        run_preflight(simulate_frame(100, 1), hypotheses=[make_hypothesis(metric, between=bounds)])
    assert [problem.code for problem in error.value.problems] == [code]


def test_power_of_between_subtracts_the_failure_rate_of_each_bound():
    criteria = [{"above": 0.7}, {"below": 1.3}, {"between": [0.7, 1.3]}, {"between": [1.1, 1.3]}]
    hypotheses = [
        make_hypothesis("calibration_slope", id=f"H{index}", assume=1.0, **criterion)
        for index, criterion in enumerate(criteria)
    ]
    preflight = run_preflight(simulate_frame(800, 1), hypotheses=hypotheses, multiplicity="co-primary")
    above, below, between, outside = (power.power for power in preflight.power)
    assert 0.1 < between < min(above, below)
    assert between == pytest.approx(above + below - 1, abs=0.002)
    assert outside == 0
