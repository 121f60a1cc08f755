"""Tests of paired sensitivity and specificity, the continuous NRI's components, and the cost of testing."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from audits.core.disclosure_control import apply_disclosure_control
from audits.core.engine import assess
from evaluations.core.data.patient_table import build_patient_table
from evaluations.core.stats.paired_proportions import CorrectedTango, Tango
from registry.core.base.errors import InputError
from registry.core.specs.groups import Groups
from tests.evaluations.core.r_reference.paired_and_imputed import THRESHOLD, load_answers, simulate_miscalibrated_frame
from tests.support.input_factories import evaluate_frame, make_hypothesis, make_inputs, simulate_frame

AT_THRESHOLD = {"against": "comparator", "threshold": THRESHOLD}
NON_INFERIORITY = make_hypothesis("delta_sensitivity", where={"against": "comparator"}, above=-0.2, assume=0)


def make_paired_inputs(cells, **plan):
    """Return a study of two tests. `cells` maps (signature's call, comparator's call) to (events, non-events)."""
    rows = [
        (*calls, y)
        for calls, counts in cells.items()
        for y, count in zip((1, 0), counts, strict=True)
        for _ in range(count)
    ]
    frame = pd.DataFrame(rows, columns=["group", "old", "y"])
    inputs = make_inputs(frame.assign(score=frame["group"]), **{"hypotheses": [NON_INFERIORITY]} | plan)
    return replace(
        inputs, comparator=inputs.comparator.model_copy(update={"groups": Groups(cuts=[1], labels=["n", "p"])})
    )


BALANCED_CELLS = {(1, 1): (60, 20), (1, 0): (10, 12), (0, 1): (9, 14), (0, 0): (15, 110)}


def get_status(results, rule):
    return next(finding.status for finding in results.findings if finding.rule == rule)


def test_paired_estimates_match_r():
    evaluation = evaluate_frame(simulate_miscalibrated_frame("binary"), thresholds=[THRESHOLD])
    for metric, expected in load_answers()["paired"].items():
        threshold = THRESHOLD if metric.startswith("delta") else None
        estimate = evaluation.find_estimate(metric, against="comparator", threshold=threshold)
        assert {field: getattr(estimate, field) for field in expected} == pytest.approx(expected, abs=1e-6)


def test_censored_difference_in_sensitivity_is_that_of_the_two_models():
    evaluation = evaluate_frame(simulate_frame(200, 1), thresholds=[THRESHOLD])
    for metric in ("sensitivity", "specificity"):
        signature, comparator = (
            evaluation.find_estimate(metric, threshold=THRESHOLD, model=model) for model in (None, "comparator")
        )
        difference = evaluation.find_estimate(f"delta_{metric}", **AT_THRESHOLD)
        assert difference.estimate == pytest.approx(signature.estimate - comparator.estimate)
        assert difference.lower < difference.estimate < difference.upper


@pytest.mark.parametrize("patient_count", [5, 20, 40])
def test_decision_interval_keeps_false_claims_within_alpha_where_tango_does_not(patient_count):
    tables = np.array(
        [(gains, losses) for gains in range(patient_count + 1) for losses in range(patient_count + 1 - gains)]
    )
    counts = np.column_stack([tables, patient_count - tables.sum(axis=1)])
    worst_rates = {}
    for interval_type in (Tango, CorrectedTango):
        limits = np.array([interval_type(*table, patient_count).find_limit(0.05, -1) for table in tables.tolist()])
        worst_rates[interval_type] = max(
            stats.multinomial.pmf(counts, patient_count, [gain / 32, loss / 32, (32 - gain - loss) / 32])[
                limits > (gain - loss) / 32
            ].sum()
            for gain in (0, 1, 2, 4, 8, 16)
            for loss in (0, 1, 2, 4, 8, 16)
        )
    assert worst_rates[CorrectedTango] <= 0.025 < worst_rates[Tango]


def test_identical_tests_have_an_interval_around_zero():
    lower_limit, upper_limit = Tango(0, 0, 50).compute_limits(0.05)
    assert upper_limit == pytest.approx(-lower_limit) == pytest.approx(1.96**2 / (50 + 1.96**2), abs=1e-4)
    assert Tango(0, 0, 50).compute_p_value(0) == 1


def test_non_inferiority_is_met_confirmed_and_not_flagged():
    results = assess(make_paired_inputs(BALANCED_CELLS), confirm=True)
    assert results.find_estimate("delta_sensitivity", against="comparator").estimate == pytest.approx(1 / 94)
    assert [results.hypotheses[0].verdict, results.confirmations[0].status] == ["met", "confirmed"]
    assert results.find_estimate("sensitivity", model="comparator").estimate == pytest.approx(69 / 94)
    assert results.power[0].power > 0.8
    assert get_status(results, "no-added-value") == "not-applicable"


def test_superiority_claim_is_flagged_despite_a_margin():
    superiority = make_hypothesis("delta_auc", id="H2", where={"against": "comparator"}, above=0)
    results = assess(make_paired_inputs(BALANCED_CELLS, hypotheses=[NON_INFERIORITY, superiority]))
    assert get_status(results, "no-added-value") == "flagged"


@pytest.mark.parametrize(("discordant_cell", "is_released"), [((10, 12), True), ((2, 2), False), ((12, 0), False)])
def test_paired_difference_is_withheld_if_a_discordant_cell_would_disclose_outcomes(discordant_cell, is_released):
    inputs = make_paired_inputs(BALANCED_CELLS | {(1, 0): discordant_cell})
    released_results = apply_disclosure_control(assess(inputs), build_patient_table(inputs), min_cell_size=5)
    for metric in ("delta_sensitivity", "delta_specificity"):
        assert (released_results.find_estimate(metric, against="comparator").estimate is not None) == is_released
    assert (released_results.find_estimate("sensitivity", model="comparator").estimate is not None) == is_released
    assert released_results.hypotheses[0].verdict == "met"


def test_harm_is_subtracted_only_from_models_that_use_the_signature():
    frame, plan = simulate_frame(300, 2, kind="binary"), {"thresholds": [THRESHOLD], "covariates": ["age"]}
    gross, net = evaluate_frame(frame, **plan), evaluate_frame(frame, test_harm=0.01, **plan)
    for metric, where, harm in (
        *(("net_benefit", {"model": model}, 0.01) for model in (None, "extended")),
        *(("net_benefit", {"model": model}, 0) for model in ("comparator", "established")),
        *(("delta_net_benefit", {"against": model}, 0.01) for model in ("comparator", "established")),
        ("test_tradeoff", {"against": "comparator"}, 0),
    ):
        before, after = (results.find_estimate(metric, threshold=THRESHOLD, **where) for results in (gross, net))
        assert [after.estimate, after.lower] == pytest.approx([before.estimate - harm, before.lower - harm])
    gross_curves, net_curves = (
        [curve for curve in results.curves if curve.kind == "decision"] for results in (gross, net)
    )
    shifts = [before.y[0] - after.y[0] for before, after in zip(gross_curves, net_curves, strict=True)]
    assert shifts == pytest.approx([0.01, 0, 0], abs=2e-4)


def test_harm_without_thresholds_is_rejected():
    with pytest.raises(InputError, match="test_harm"):
        evaluate_frame(simulate_frame(50, 1), test_harm=0.01)


def test_tradeoff_has_the_verdict_and_power_of_the_equivalent_net_benefit_claim():
    hypotheses = [
        make_hypothesis("test_tradeoff", where=AT_THRESHOLD, below=100, assume=20),
        make_hypothesis("delta_net_benefit", id="H2", where=AT_THRESHOLD, above=0, assume=0.04),
    ]
    frame = simulate_frame(900, 2, kind="binary")
    plan = {"thresholds": [THRESHOLD], "test_harm": 0.01, "multiplicity": "co-primary"}
    results = assess(make_inputs(frame, hypotheses=hypotheses, **plan), confirm=True)
    tradeoff, gain = (results.find_estimate(hypothesis["metric"], **AT_THRESHOLD) for hypothesis in hypotheses)
    expected = [1 / (value + 0.01) for value in (gain.estimate, gain.upper, gain.lower)]
    assert [tradeoff.estimate, tradeoff.lower, tradeoff.upper] == pytest.approx(expected)
    assert results.hypotheses[0].p == pytest.approx(results.hypotheses[1].p)
    assert results.power[0].power == results.power[1].power > 0
    assert [confirmation.status for confirmation in results.confirmations] == ["confirmed"] * 2


def test_tradeoff_is_unbounded_or_null_without_a_proven_gain():
    frame = simulate_frame(60, 4, kind="binary")
    swapped_frame = frame.assign(risk=frame["old_risk"], old_risk=frame["risk"])
    tradeoffs = [
        evaluate_frame(patients, thresholds=[THRESHOLD]).find_estimate("test_tradeoff", **AT_THRESHOLD)
        for patients in (frame, swapped_frame)
    ]
    null, unbounded = sorted(tradeoffs, key=lambda tradeoff: tradeoff.estimate or 0)
    assert (null.estimate, null.reason[:16]) == (None, "There is no gain")
    assert unbounded.lower < unbounded.estimate
    assert unbounded.upper is None
