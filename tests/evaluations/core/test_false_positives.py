"""Tests of the false-positive rate where conventional intervals are anti-conservative. See `benchmarks/verdicts/`."""

import math
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from benchmarks.verdicts.enumeration import compute_worst_rate
from benchmarks.verdicts.simulation import is_met
from benchmarks.verdicts.tasks import build_template_table, declare_tasks
from evaluations.core.inference.executor import run_estimate_tasks
from evaluations.core.stats.reliability import ExactIntraclassInterval, IntraclassCorrelation
from registry.core.specs.estimate_key import EstimateFilter, EstimateKey
from tests.support.input_factories import evaluate_frame, make_hypothesis, simulate_frame

NOMINAL_RATE = 0.025
POOLED_FILTER = {"pooled": "site"}


def compute_result(columns, key, resamples=0, **plan):
    tasks = declare_tasks(build_template_table(columns, **plan))
    sources = tasks[key].compute().sources if key.where.pooled else []
    return run_estimate_tasks([tasks[key] for key in (*sources, key)], resamples).results.get(key)


def simulate_small_sites(seed, risk, is_time_to_event=False):
    rng = np.random.default_rng(seed)
    event = rng.random(600) < risk
    outcome = {"time": np.where(event, 1.0, 9.0), "status": event} if is_time_to_event else {"y": event}
    sites = np.repeat([f"s{index}" for index in range(40)], 15).astype(object)
    return pd.DataFrame({"score": rng.normal(size=600), "site": sites, **outcome})


@pytest.mark.parametrize("is_time_to_event", [False, True])
def test_pooled_risk_over_small_sites_is_unbiased(is_time_to_event):
    key = EstimateKey("risk", EstimateFilter(**POOLED_FILTER))
    for seed in range(5):
        frame = simulate_small_sites(seed, 0.02, is_time_to_event)
        result = compute_result(frame, key)
        assert result.estimate == pytest.approx(frame["status" if is_time_to_event else "y"].mean())
        assert result.details["inverse_variance"]["lower"] > 0.02
        assert not is_met(key, result, above=0.02)
        assert is_met(key, result, below=0.06)


def test_pooled_risk_with_no_events_has_exact_limit():
    result = compute_result(simulate_small_sites(0, 0.0), EstimateKey("risk", EstimateFilter(**POOLED_FILTER)))
    assert result.estimate == 0
    assert result.interval.compute_limits(0.05) == pytest.approx((0, 1 - NOMINAL_RATE ** (1 / 600)))


def test_pooled_risk_interval_widens_when_sites_differ():
    key, frame = EstimateKey("risk", EstimateFilter(**POOLED_FILTER)), simulate_small_sites(0, 0.0)
    clustered_result, dispersed_result = (
        compute_result(frame.assign(y=has_event), key) for has_event in (frame.index < 60, frame.index % 10 == 0)
    )
    assert clustered_result.estimate == pytest.approx(dispersed_result.estimate)
    assert np.ptp(clustered_result.interval.compute_limits(0.05)) > 3 * np.ptp(
        dispersed_result.interval.compute_limits(0.05)
    )


@pytest.mark.parametrize(
    ("metric", "trial_count", "true_value"), [("ppv", 17, 0.01), ("ppv", 25, 0.02), ("sensitivity", 4, 0.5)]
)
def test_proportion_keeps_exact_error_rate(metric, trial_count, true_value):
    assert compute_worst_rate(metric, trial_count, [true_value]) <= NOMINAL_RATE


def test_proportion_reports_wilson_and_decides_by_clopper_pearson():
    frame = pd.DataFrame({"score": range(40), "group": [1] * 17 + [0] * 23, "y": [1] + [0] * 39})
    evaluation, test = evaluate_frame(frame, hypotheses=[make_hypothesis("ppv", above=0.01)]), stats.binomtest(1, 17)
    [verdict], estimate = evaluation.hypotheses, evaluation.find_estimate("ppv")
    assert (estimate.lower, estimate.upper) == pytest.approx(test.proportion_ci(method="wilson"))
    assert (verdict.decision_lower, verdict.decision_upper) == pytest.approx(test.proportion_ci(method="exact"))
    assert (verdict.verdict, verdict.decision_method) == ("not-met", "Clopper-Pearson")


def test_harrell_c_with_six_events_keeps_error_rate():
    # Six early events whose scores are shifted by 1.2, among 100 patients who are censored later.
    key, event = EstimateKey("harrell_c"), np.arange(106) < 6
    true_value = (600 * stats.norm.cdf(1.2 / np.sqrt(2)) + 15 * 0.5) / 615
    rng, time = np.random.default_rng(0), np.where(event, np.arange(106) / 10 + 1, 9)
    studies = ({"score": rng.normal(size=106) + 1.2 * event, "time": time, "status": event} for _ in range(200))
    results = [compute_result(columns, key) for columns in studies]
    assert sum(result.interval.compute_limits(0.05)[0] > true_value for result in results) > 200 * NOMINAL_RATE
    assert sum(is_met(key, result, above=true_value) for result in results) <= 200 * NOMINAL_RATE


@pytest.mark.parametrize(("top_size", "event_count"), [(4, 14), (10, 8)])
def test_logrank_with_small_top_group_keeps_permutation_error_rate(top_size, event_count):
    # Under the null hypothesis every choice of the top group is equally likely. Those with three or more of the
    # events are counted as met, so both rates are upper bounds.
    key, index = EstimateKey("logrank"), np.arange(200)
    outcomes = {"time": np.where(index < event_count, 1 + index / 100, 9), "status": index < event_count}
    rate = chi_squared_rate = stats.hypergeom.sf(2, 200, event_count, top_size)
    for top_event_count in (1, 2):
        probability = math.comb(200 - event_count, top_size - top_event_count) / math.comb(200, top_size)
        for top_events in combinations(range(event_count), top_event_count):
            group = (np.isin(index, top_events) | (index >= 200 - top_size + top_event_count)).astype(int)
            result = compute_result(outcomes | {"score": group, "group": group}, key)
            rate += probability * is_met(key, result, significant=True)
            chi_squared_rate += probability * (result.favourable and result.p < 0.05)
    assert rate <= NOMINAL_RATE < chi_squared_rate


def test_logrank_is_not_met_by_a_middle_group_alone():
    group = np.repeat([0, 1, 2], 100)
    event = np.arange(300) % 100 < np.array([20, 70, 21])[group]
    frame = pd.DataFrame({"score": group, "group": group, "status": event, "time": np.where(event, 1.0, 9.0)})
    evaluation = evaluate_frame(frame, hypotheses=[make_hypothesis("logrank", significant=True)])
    assert evaluation.find_estimate("logrank").p < 1e-6
    assert evaluation.hypotheses[0].verdict == "not-met"


@pytest.mark.parametrize("up_probability", [0.5, 0.7, 0.85])
def test_nri_keeps_exact_error_rate(up_probability):
    # Each of 20 events moves up or down, so the number that move up is binomial.
    key, rates = EstimateKey("nri_continuous", EstimateFilter(against="comparator")), {"above": 0.0, "below": 0.0}
    for up_count in range(21):
        risk = np.append(np.where(np.arange(20) < up_count, 0.3, 0.1), np.full(100, 0.2))
        columns = {"score": risk, "risk": risk, "old": 0.2, "old_risk": 0.2, "y": np.arange(120) < 20}
        result = compute_result(columns, key, resamples=1000)
        for side in rates:
            probability = stats.binom.pmf(up_count, 20, up_probability)
            rates[side] += probability * is_met(key, result, **{side: 2 * up_probability - 1})
    assert 0 < max(rates.values()) <= NOMINAL_RATE


def test_infinite_odds_ratio_has_one_sided_decision_interval():
    frame = pd.DataFrame({"group": [1] * 2 + [0] * 100, "y": [1] * 22 + [0] * 80})
    hypothesis = make_hypothesis("odds_ratio", where={"group": "g1"}, above=1)
    evaluation = evaluate_frame(frame.assign(score=frame.group), hypotheses=[hypothesis])
    [verdict] = evaluation.hypotheses
    assert evaluation.find_estimate("odds_ratio", group="g1").lower > 1
    assert (verdict.verdict, verdict.decision_upper) == ("not-met", None)
    assert verdict.p == pytest.approx(2 * stats.fisher_exact([[2, 0], [20, 80]], "greater").pvalue, rel=0.05)


def test_nondirectional_test_is_decided_at_half_of_alpha():
    hypotheses = [
        make_hypothesis("auc", above=0.5),
        make_hypothesis("proportional_hazards", "H2", "secondary", significant=True),
    ]
    evaluation = evaluate_frame(simulate_frame(200, 1), hypotheses=hypotheses)
    estimate = evaluation.find_estimate("proportional_hazards")
    corrected_p = stats.chi2.sf(estimate.estimate * (estimate.events - 1) / estimate.events, 1)
    assert corrected_p < 0.5
    assert evaluation.hypotheses[1].p == pytest.approx(2 * corrected_p)


def test_treatment_pattern_agrees_with_interaction_verdict():
    # In the top group, 0 of 4 treated patients and 3 of 4 controls have the event. In the other, half of each arm do.
    frame = pd.DataFrame(
        {"group": [1] * 8 + [0] * 80, "arm": [0, 1] * 44, "y": [1, 0] * 3 + [0, 0] + [1, 1, 0, 0] * 20}
    )
    hypothesis = make_hypothesis("interaction", significant=True)
    evaluation = evaluate_frame(frame.assign(score=frame.group), hypotheses=[hypothesis])
    assert evaluation.find_estimate("interaction").p < 0.05
    assert (evaluation.hypotheses[0].verdict, evaluation.pattern) == ("not-met", "prognostic-only")


def enumerate_oe_rates(patient_counts, predicted_risks, true_risks):
    """Return the exact probabilities that the hypotheses "above" and "below" the true `oe_ratio` are met.

    `patient_counts`, `predicted_risks` and `true_risks` each have one element for each of two risk groups.
    """
    key, risk = EstimateKey("oe_ratio"), np.repeat(predicted_risks, patient_counts)
    true_value, rates = np.dot(true_risks, patient_counts) / risk.sum(), np.zeros(2)
    for event_counts in np.ndindex(*np.add(patient_counts, 1)):
        probability = stats.binom.pmf(event_counts, patient_counts, true_risks).prod()
        if probability < 1e-4:
            rates += probability  # Counted as met, so the rates are upper bounds.
            continue
        has_event = np.concatenate(
            [np.arange(size) < count for size, count in zip(patient_counts, event_counts, strict=True)]
        )
        result = compute_result({"score": risk, "risk": risk, "y": has_event}, key)
        rates += [probability * is_met(key, result, **{side: true_value}) for side in ("above", "below")]
    return rates


@pytest.mark.parametrize(
    ("patient_counts", "predicted_risks", "true_risks"),
    [((20, 4), (0.05, 0.95), (0.01, 0.35)), ((10, 10), (0.1, 0.8), (0.1, 0.8))],
)
def test_oe_ratio_keeps_exact_error_rate(patient_counts, predicted_risks, true_risks):
    assert 0.001 < enumerate_oe_rates(patient_counts, predicted_risks, true_risks).max() <= NOMINAL_RATE


@pytest.mark.parametrize("is_informative", [True, False])
def test_oe_ratio_interval_follows_variance_of_observed_minus_expected(is_informative):
    risk = np.repeat([0.1, 0.9], 1000)
    has_event = np.arange(2000) % 10 < (10 * risk if is_informative else 5)
    result = compute_result({"score": risk, "risk": risk, "y": has_event}, EstimateKey("oe_ratio"))
    expected_margin = 1.96 * np.std(has_event - risk) / np.sqrt(2000) / 0.5
    assert np.ptp(result.decision.build_interval().compute_limits(0.05)) / 2 == pytest.approx(expected_margin, rel=0.05)


@pytest.mark.parametrize("metric", ["risk", "sensitivity", "ppv"])
def test_continuity_correction_shrinks_only_with_censoring(metric):
    censored_frame = simulate_frame(400, 0)
    complete_frame = censored_frame.assign(time=np.where(censored_frame.status == 0, 9.0, censored_frame.time))
    censored_step, complete_step = (
        compute_result(frame, EstimateKey(metric)).decision.build_interval().count_step
        for frame in (censored_frame, complete_frame)
    )
    assert 0.5 <= censored_step < 0.6
    assert complete_step == pytest.approx(1)


@pytest.mark.parametrize(("event_count", "followed_count"), [(80, 5), (10, 20)])
def test_ppv_decision_uses_variance_of_unequal_class_weights(event_count, followed_count):
    # The events weigh 1. Three in four of the others are then censored, so those followed to the horizon weigh 4.
    counts = [event_count, 3 * followed_count, followed_count]
    columns = {"time": np.repeat([1.0, 2.0, 9.0], counts), "status": np.repeat([1, 0, 0], counts)}
    result = compute_result(columns | {"score": np.arange(sum(counts)), "group": 1}, EstimateKey("ppv"))
    ppv = event_count / sum(counts)
    variance = (event_count * (1 - ppv) ** 2 + followed_count * (4 * ppv) ** 2) / sum(counts) ** 2
    assert result.estimate == pytest.approx(ppv)
    assert result.decision.build_interval().trials == pytest.approx(ppv * (1 - ppv) / variance)


def test_exact_icc_interval_equals_f_interval_for_equal_replicate_counts():
    patient_index = np.repeat(np.arange(12), 3)
    score = np.random.default_rng(1).normal(size=36) + patient_index / 3
    icc = IntraclassCorrelation.from_replicates(score, patient_index)
    exact_interval = ExactIntraclassInterval(np.full(12, 3), np.bincount(patient_index, score) / 3, icc.within)
    assert exact_interval.compute_limits(0.05) == pytest.approx(icc.compute_limits(0.05))


def test_icc_decision_inverts_exact_pivot_for_unequal_replicate_counts():
    patient_index = np.repeat(np.arange(15), [8] + [2] * 14)
    rng = np.random.default_rng(2)
    score = 2 * rng.normal(size=15)[patient_index] + rng.normal(size=len(patient_index))
    columns = {"patient": patient_index.astype(str), "score": score, "y": patient_index % 2}
    result = compute_result(columns, EstimateKey("replicate_icc", EstimateFilter()))

    def compute_upper_tail(icc):
        """Return the F test's p-value from generalized least squares, assuming the intraclass correlation `icc`."""
        precision = np.linalg.inv(np.eye(len(score)) + icc / (1 - icc) * np.equal.outer(patient_index, patient_index))
        residuals = score - precision.sum(axis=0) @ score / precision.sum()
        within_sum_of_squares = np.sum((score - pd.Series(score).groupby(patient_index).transform("mean")) ** 2)
        return stats.f.sf(
            (residuals @ precision @ residuals - within_sum_of_squares) / 14 / (within_sum_of_squares / 21), 14, 21
        )

    limits = result.decision.build_interval().compute_limits(0.05)
    assert [compute_upper_tail(limit) for limit in limits] == pytest.approx([0.025, 0.975])
