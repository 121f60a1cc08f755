"""Tests of the release of covariate effects and of characteristics by group."""

import numpy as np

from tests.audits.core.disclosure_control.releases import compute_released
from tests.support.unbalanced_studies import simulate_patient_frame

GRADE_COUNTS = {"I": 300, "II": 300, "III": 300}


def list_covariates(results):
    return {effect.where.subgroup.partition("=")[0] for effect in results.covariate_effects}


def test_ratios_are_rounded_and_a_small_cell_is_withheld_in_every_group():
    frame = simulate_patient_frame(900, grade=GRADE_COUNTS)
    is_low = frame["x"] < 0.5
    # Grade IV is common overall, and has two patients in the low group.
    frame.loc[[*np.flatnonzero(is_low)[:2], *np.flatnonzero(~is_low)[:80]], "grade"] = "IV"
    results = compute_released(frame, covariates=["age", "grade"])

    assert list_covariates(results) == {"age", "grade"}
    for effect in results.covariate_effects:
        assert effect.estimate == round(effect.estimate, effect.decimals["estimate"]) == round(effect.estimate, 2)
    assert len(results.group_characteristics) == 2
    for group in results.group_characteristics:
        grade = group.characteristics[1]
        labels = {value.label for value in grade.values}
        assert (len(labels), "IV" in labels, grade.missing) == (2, False, None)


def test_ratios_of_a_level_without_events_are_omitted():
    frame = simulate_patient_frame(900, grade=GRADE_COUNTS)
    frame.loc[np.flatnonzero(~frame["event"])[:30], "grade"] = "IV"
    assert list_covariates(compute_released(frame, covariates=["age", "grade"])) == {"age"}


def test_ratios_that_an_outlier_dominates_are_omitted():
    frame = simulate_patient_frame(900, grade=GRADE_COUNTS)
    frame.loc[0, "age"] = 999
    assert list_covariates(compute_released(frame, covariates=["age", "grade"])) == {"grade"}


def test_small_cohort_releases_no_covariate_effect():
    assert compute_released(simulate_patient_frame(70), covariates=["age"]).covariate_effects == []
