"""Tests that a slope is suppressed if, together with the AUC, it would determine the outcomes at extreme scores."""

from dataclasses import replace

import pytest

from audits.core.disclosure_control import apply_disclosure_control, event_counts
from audits.core.engine import assess
from evaluations.core.data.patient_table import build_patient_table
from registry.core.specs.plan import Plan
from tests.audits.core.disclosure_control.releases import is_suppressed
from tests.support.reconstruction.measurement import count_reconstructed
from tests.support.reconstruction.studies import simulate_study

SLOPE_HYPOTHESIS = {"id": "H3", "role": "secondary", "metric": "calibration_slope", "above": 0.2}


def compute_released(inputs):
    patient_table = build_patient_table(inputs)
    return apply_disclosure_control(assess(inputs), patient_table, min_cell_size=5), patient_table


@pytest.mark.parametrize(("seed", "patient_count", "group_count"), [(303, 100, 3), (304, 60, 2)])
def test_audit_prevents_reconstruction_of_extreme_scores(seed, patient_count, group_count, monkeypatch):
    inputs = simulate_study(seed, "binary", patient_count, group_count=group_count)
    released_results, patient_table = compute_released(inputs)
    assert is_suppressed(released_results.find_estimate("calibration_slope"))
    assert not is_suppressed(released_results.find_estimate("brier"))
    assert count_reconstructed(released_results, patient_table)["determined"] == 0

    monkeypatch.setattr(event_counts, "has_determined_tails", lambda *_, **__: False)
    assert count_reconstructed(*compute_released(inputs))["determined"] >= 2


def test_slope_is_released_if_no_outcome_is_determined():
    released_results, patient_table = compute_released(simulate_study(306, "binary", 60))
    assert released_results.find_estimate("calibration_slope").estimate is not None
    assert count_reconstructed(released_results, patient_table)["determined"] == 0


def test_slope_of_a_hypothesis_is_released():
    inputs = simulate_study(304, "binary", 60)
    plan = inputs.plan.to_document()
    plan["hypotheses"].append(SLOPE_HYPOTHESIS)
    released_results, _ = compute_released(replace(inputs, plan=Plan.model_validate(plan)))
    assert released_results.find_estimate("calibration_slope").estimate is not None
    assert is_suppressed(released_results.find_estimate("odds_ratio_per_sd"))
