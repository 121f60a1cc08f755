import math

import numpy as np
import pytest
from scipy import stats

from evaluations.core.data.cohort_totals import count_totals
from evaluations.core.data.patient_table import build_patient_table
from evaluations.core.power import compute_blind_power
from tests.support.input_factories import make_hypothesis, make_inputs, simulate_frame


def compute_power(frame, *hypotheses, **plan):
    inputs = make_inputs(frame, hypotheses=hypotheses, **plan)
    return compute_blind_power(build_patient_table(inputs), [count_totals(cohort) for cohort in inputs.cohorts])


def test_hazard_ratio_power_matches_schoenfeld_formula():
    frame = simulate_frame(300, 1, slope=0.3)
    [result] = compute_power(frame, make_hypothesis("hazard_ratio_per_sd", above=1, assume=1.25), censor_at="never")
    noncentrality = math.sqrt(frame.status.sum()) * math.log(1.25)
    assert result.power == pytest.approx(stats.norm.cdf(noncentrality - 1.96), abs=0.03)
    assert result.patients_needed == pytest.approx(300 * (2.8016 / noncentrality) ** 2, rel=0.08)


def test_sensitivity_power_matches_binomial_power():
    frame = simulate_frame(900, 2, kind="binary")
    [result] = compute_power(frame, make_hypothesis("sensitivity", above=0.7, assume=0.77))
    case_count = frame.y.sum()
    critical_value = 0.7 + 1.96 * math.sqrt(0.21 / case_count)
    assert result.power == pytest.approx(stats.binom.sf(critical_value * case_count, case_count, 0.77), abs=0.04)


def test_power_is_invariant_to_outcome_permutation():
    frame, hypothesis = simulate_frame(200, 3), make_hypothesis("logrank", significant=True, assume=1.8)
    shuffled_frame = frame.assign(**frame[["time", "status"]].sample(frac=1, random_state=1).reset_index(drop=True))
    assert compute_power(frame, hypothesis) == compute_power(shuffled_frame, hypothesis)


def test_power_counts_only_usable_patients():
    frame, hypothesis = simulate_frame(400, 4), make_hypothesis("harrell_c", above=0.6, assume=0.66)
    [all_usable], [half_usable] = (
        compute_power(frame, hypothesis),
        compute_power(frame.assign(score=frame.score[::2]), hypothesis),
    )
    assert (all_usable.patients, half_usable.patients) == (400, 200)
    assert half_usable.power < all_usable.power - 0.15


def test_multiplicity_adjustment_reduces_power():
    hypotheses = [make_hypothesis(metric, id=metric, above=0.6, assume=0.66) for metric in ("harrell_c", "auc")]
    procedures = ("bonferroni", "holm", "co-primary")
    powers = [
        compute_power(simulate_frame(300, 5), *hypotheses, multiplicity=procedure)[0].power for procedure in procedures
    ]
    assert np.all(np.diff(powers) > 0)


def test_power_is_zero_for_null_assumption_and_none_without_assumption():
    contradicted_hypothesis, without_assumption = (
        make_hypothesis("auc", above=0.7, assume=0.65),
        make_hypothesis("auc", id="H2", above=0.7),
    )
    first_power, second_power = compute_power(simulate_frame(200, 6), contradicted_hypothesis, without_assumption)
    assert (first_power.power, first_power.patients_needed) == (0, None)
    assert second_power.power is None
    assert "assume" in second_power.reason


@pytest.mark.parametrize(
    "hypothesis",
    [
        make_hypothesis("likelihood_ratio", significant=True, assume=1.5),
        make_hypothesis("interaction", significant=True, assume=0.5),
        make_hypothesis("gray", significant=True, assume=1.6),
        make_hypothesis("risk", where={"group": "g0"}, below=0.3, assume=0.22),
        make_hypothesis("risk_difference", where={"group": "g1"}, significant=True, assume=-0.15),
        make_hypothesis("harrell_c", where={"pooled": "site"}, above=0.55, assume=0.65),
        make_hypothesis("delta_auc", where={"against": "comparator"}, above=0, assume=0.05),
        make_hypothesis("oe_ratio", below=1.25, assume=1),
    ],
    ids=lambda hypothesis: hypothesis["metric"],
)
def test_power_is_computed_for_every_hypothesis_kind(hypothesis):
    frame = simulate_frame(300, 7, kind="competing").assign(arm=[0, 1] * 150, site=["a", "b", "c", "d", "e"] * 60)
    [result] = compute_power(frame, hypothesis, covariates=["age"])
    assert 0.2 < result.power < 0.95
    assert (result.patients_needed > 300) == (result.power < 0.8)


def test_bootstrap_metric_has_no_power_under_five_events():
    frame = simulate_frame(300, 7, kind="binary").assign(y=np.arange(300) < 4)
    [result] = compute_power(frame, make_hypothesis("scaled_brier", above=0, assume=0.2))
    assert result.power == 0
    assert result.patients_needed > 300


def test_nri_power_matches_sign_test_power():
    # Events are only reclassified upward. The interval needs 4 of the 60; the verdict needs 6, like a sign test.
    frame = simulate_frame(300, 8, kind="binary").assign(y=np.arange(300) < 60)
    frame = frame.assign(old_risk=frame.risk.where(~frame.risk.between(0.3, 0.35), 0.2))
    hypothesis = make_hypothesis("nri_events", "H2", "secondary", where={"against": "comparator"}, above=0, assume=0.1)
    result = compute_power(frame, make_hypothesis("auc", above=0.5), hypothesis, thresholds=[0.3])[1]
    assert result.power == pytest.approx(stats.binom.sf(5, 60, 0.1), abs=0.05)
