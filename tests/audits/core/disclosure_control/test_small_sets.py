from dataclasses import replace

import numpy as np
import pytest

from audits.core.disclosure_control import apply_disclosure_control
from audits.core.engine import assess
from evaluations.core.data.patient_table import build_patient_table
from tests.audits.core.disclosure_control.releases import compute_released, is_suppressed
from tests.support.unbalanced_studies import AUC_HYPOTHESIS, make_unbalanced_inputs, simulate_patient_frame

SENSITIVITY_HYPOTHESIS = AUC_HYPOTHESIS | {"metric": "sensitivity", "where": {"threshold": 0.31}}


def list_released_metrics(results, site):
    return {
        estimate.metric
        for estimate in results.estimates
        if estimate.where.site == site and estimate.estimate is not None
    }


def test_site_detail_grows_with_site_size():
    results = compute_released(simulate_patient_frame(600, site={"P": 340, "Q": 200, "R": 36, "S": 24}))
    assert list_released_metrics(results, "S") == {"risk", "oe_ratio"}
    assert "auc" in list_released_metrics(results, "R")
    assert "calibration_slope" not in list_released_metrics(results, "R")
    assert {"auc", "calibration_slope", "odds_ratio_per_sd", "sensitivity"} <= list_released_metrics(results, "P")


@pytest.mark.parametrize("hypothesis_site", [None, "R"])
def test_nearly_separated_site_loses_its_score_statistics(hypothesis_site):
    table = simulate_patient_frame(600, site={"P": 340, "Q": 200, "R": 60})
    table["event"] = np.where(table.site == "R", table.x > 0.5, table.event)
    results = compute_released(table, hypotheses=[AUC_HYPOTHESIS | {"where": {"site": hypothesis_site}}])
    score_metrics = {"auc", "calibration_slope", "odds_ratio_per_sd"}
    assert score_metrics <= list_released_metrics(results, "P")
    assert (score_metrics | {"risk"}) & list_released_metrics(results, "R") == {"risk"}
    assert results.hypotheses[0].verdict == "met"


def test_nearly_separated_study_keeps_only_its_primary_score_statistic():
    table = simulate_patient_frame(100)
    results = compute_released(table.assign(event=table.x > 0.4))
    assert results.find_estimate("auc").estimate == 1
    assert all(
        is_suppressed(results.find_estimate(metric)) for metric in ("brier", "calibration_slope", "odds_ratio_per_sd")
    )


def test_subgroup_auc_is_released_only_within_information_budget():
    def is_subgroup_auc_released(patient_count):
        table = simulate_patient_frame(patient_count, grade={"1": patient_count // 2, "2": patient_count // 2})
        results = compute_released(table, subgroups="grade", thresholds=0.2, covariates="age")
        assert results.find_estimate("calibration_slope").estimate is not None
        return results.find_estimate("auc", subgroup="grade=1").estimate is not None

    assert [is_subgroup_auc_released(count) for count in (64, 200)] == [False, True]


def test_primary_threshold_takes_priority_over_nearby_group_boundary():
    results = compute_released(
        simulate_patient_frame(150),
        cuts=[0.3, 0.7],
        thresholds=0.31,
        is_time_to_event=True,
        hypotheses=[SENSITIVITY_HYPOTHESIS],
    )
    assert results.find_estimate("sensitivity", threshold=0.31).estimate is not None
    assert [is_suppressed(results.find_estimate("risk", group=group)) for group in ("g0", "g1", "g2")] == [
        True,
        True,
        False,
    ]
    assert results.find_estimate("logrank").p is not None


def test_threshold_is_suppressed_if_its_band_has_one_outcome():
    table = simulate_patient_frame(200)
    in_band = table.x.between(0.45, 0.5)
    assert not is_suppressed(
        compute_released(table.assign(event=table.event.mask(in_band, table.x > 0.475)), thresholds=0.45).find_estimate(
            "ppv", threshold=0.45
        )
    )
    assert is_suppressed(
        compute_released(table.assign(event=table.event & ~in_band), thresholds=0.45).find_estimate(
            "ppv", threshold=0.45
        )
    )


def test_curve_cuts_enclose_both_outcomes():
    table = simulate_patient_frame(500).sort_values("x", ascending=False)
    [roc] = [curve for curve in compute_released(table).curves if curve.kind == "roc"]
    sizes, events = np.diff(roc.counts), np.add.reduceat(table.event.to_numpy(int), roc.counts[:-1])
    assert len(sizes) > 10
    assert sizes.min() >= 10
    assert min(events.min(), (sizes - events).min()) >= 2


def test_admit_set_can_reject_a_site():
    table = simulate_patient_frame(300, site={"P": 150, "Q": 90, "R": 60})
    inputs = make_unbalanced_inputs(table)
    patient_table = build_patient_table(inputs)
    rejected_mask = (patient_table.provenance["site"] == "Q").to_numpy()
    results = apply_disclosure_control(
        assess(inputs),
        patient_table,
        min_cell_size=5,
        admit_set=lambda _, mask: not np.array_equal(mask, rejected_mask),
    )
    assert is_suppressed(results.find_estimate("risk", site="Q"))
    assert not is_suppressed(results.find_estimate("risk", site="P"))


def test_one_sequestered_cohort_causes_rounding_of_all_results():
    inputs = make_unbalanced_inputs(simulate_patient_frame(200, cohort={"A": 100, "B": 100}))
    first_cohort, second_cohort = inputs.cohorts
    inputs = replace(
        inputs,
        cohorts=(replace(first_cohort, spec=first_cohort.spec.model_copy(update={"public": True})), second_cohort),
    )
    assert (
        apply_disclosure_control(assess(inputs), build_patient_table(inputs), min_cell_size=5)
        .find_estimate("auc")
        .decimals["estimate"]
        == 2
    )
