from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from audits.core.engine import assess
from registry.core.cohorts.cohort import Outcome
from registry.core.scoring import compute_prediction, run_steps
from tests.audits.core.rules.rule_factories import (
    audit_planted_flaws,
    index_findings,
    make_inputs,
    replace_cohort,
    replace_cohort_spec,
    replace_plan,
    replace_signature,
    replace_values,
    run_audit,
    run_preflight,
)


def test_confounding_is_critical_when_performance_vanishes_within_batches():
    finding = audit_planted_flaws("batch-confounding", effect=0.01, endpoint="binary")["batch-confounding"]

    assert finding.severity == "critical"
    assert abs(finding.evidence["variables"][0]["concordance_within"] - 0.5) < 0.1


def test_confounding_is_critical_when_no_batch_contains_both_outcomes():
    findings = run_audit(make_inputs(flaws={"batch-confounding": 1}, endpoint="binary", patients=100))

    assert findings["batch-confounding"].severity == "critical"
    assert "cannot be separated" in findings["batch-confounding"].summary


def test_confounding_in_the_development_cohort_is_flagged_too():
    confounded_cohort = make_inputs("batch-confounding", patients=150).cohorts[0]
    development_cohort = replace(confounded_cohort, spec=confounded_cohort.spec.model_copy(update={"name": "Earlier"}))

    finding = run_audit(replace(make_inputs(patients=100), development=development_cohort))["batch-confounding"]

    assert (finding.severity, finding.evidence["variables"][0]["cohort"]) == ("major", "Earlier")


def test_later_batch_with_shorter_follow_up_is_not_confounded():
    inputs = make_inputs("batch-effect", replicates=0, effect=0.01)
    cohort = inputs.cohorts[0]
    relapse = cohort.outcomes["relapse"]
    censoring_years = np.where(cohort.provenance["reagent_lot"] == "Lot 2", 1.0, 99.0)
    censored_outcome = Outcome(
        relapse.status * (relapse.years <= censoring_years), np.minimum(relapse.years, censoring_years)
    )

    findings = run_audit(replace_cohort(inputs, outcomes={"relapse": censored_outcome}))

    assert (findings["batch-confounding"].status, findings["batch-effect"].status) == ("passed", "flagged")


def test_confounding_is_detected_with_unique_run_dates():
    inputs = make_inputs("batch-confounding", replicates=0, patients=150)
    run_order = inputs.cohorts[0].provenance["run_date"].astype(str).rank(method="first").to_numpy(int)
    provenance = pd.DataFrame({"run_date": pd.Categorical((np.datetime64("2020-01-01") + run_order).astype(str))})

    assert run_audit(replace_cohort(inputs, provenance=provenance))["batch-confounding"].status == "flagged"


def audit_with_run_dates(inputs, day_offsets, shift):
    """Return the batch-confounding finding for `inputs` with run dates added and scores shifted.

    `day_offsets` gives each patient's run date in days from 2020-01-01, and `shift` is added to their scores.
    """
    provenance = pd.DataFrame({"run_date": pd.Categorical((np.datetime64("2020-01-01") + day_offsets).astype(str))})
    weights = np.array([inputs.signature.steps[0].weights[name] for name in inputs.cohorts[0].matrix.features])
    shifted_inputs = replace_values(
        inputs, lambda feature_values: feature_values + np.outer(shift, weights) / (weights @ weights)
    )
    return run_audit(replace_cohort(shifted_inputs, provenance=provenance))["batch-confounding"]


def test_drift_over_months_is_detected():
    inputs = make_inputs(patients=300, features=20, endpoint="binary", replicates=0, development=0, effect=0.01)
    event = inputs.cohorts[0].outcomes["relapse"].status
    day_offsets = (np.random.default_rng(1).normal(size=300) + 0.8 * event).argsort().argsort() // 3

    assert audit_with_run_dates(inputs, day_offsets, day_offsets / 30).status == "flagged"


def test_confounding_is_critical_with_small_single_outcome_batches():
    inputs = make_inputs(patients=120, features=20, endpoint="binary", replicates=0, development=0, effect=0.01)
    rng = np.random.default_rng(1)
    day_offsets = rng.permutation(60)[inputs.cohorts[0].outcomes["relapse"].status.argsort().argsort() // 2]

    assert audit_with_run_dates(inputs, day_offsets, rng.normal(0, 2, 60)[day_offsets]).severity == "critical"


@pytest.mark.parametrize("block_count", [1, 2])
def test_cases_assayed_after_controls_are_critical_with_unique_run_dates(block_count):
    inputs = make_inputs(patients=130, features=20, endpoint="binary", replicates=0, development=0, effect=0.01)
    event = inputs.cohorts[0].outcomes["relapse"].status
    day_offsets = np.lexsort((event, np.arange(130) % block_count)).argsort()

    finding = audit_with_run_dates(inputs, day_offsets, 3 * event)

    assert finding.severity == "critical"
    assert "cannot be separated" in finding.summary


def test_rare_event_confined_to_one_batch_is_confounded():
    inputs = make_inputs(patients=2000, features=20, endpoint="binary", replicates=0, development=0, effect=0.01)
    rare_event_inputs = replace_cohort(inputs, outcomes={"relapse": Outcome((np.arange(2000) < 25).astype(int))})
    day_offsets = np.arange(2000) // 1000

    assert audit_with_run_dates(rare_event_inputs, day_offsets, day_offsets).status == "flagged"


@pytest.mark.parametrize("development", [80, 0], ids=["by the development cohort", "by the declared assay"])
def test_preflight_detects_missing_log_transform(development):
    inputs = replace_values(make_inputs(patients=60, features=20, development=development), np.exp2)

    assert "linear intensities" in run_preflight(inputs)["input-shift"].summary


@pytest.mark.parametrize("transform", [np.exp2, lambda values: values * 0.3 - 2], ids=["unlogged", "rescaled"])
def test_input_shift_ignores_scale_for_rank_based_signature(transform):
    inputs = make_inputs(patients=60, features=20)
    pairs = np.reshape(inputs.signature.inputs, (-1, 2)).tolist()
    rank_inputs = replace_signature(inputs, steps=[{"name": "score", "kind": "pairs", "pairs": pairs}])

    assert run_preflight(replace_values(rank_inputs, transform))["input-shift"].status != "flagged"


def test_covariate_unit_change_is_flagged_as_input_shift():
    inputs = make_inputs(patients=60, features=20)
    steps = [
        inputs.signature.steps[0].to_document(),
        {"name": "all", "kind": "formula", "formula": "genes + size_mm / 50"},
    ]
    in_centimetres = inputs.cohorts[0].covariates.assign(size_mm=lambda table: table["size_mm"] / 10)

    finding = run_preflight(replace_cohort(replace_signature(inputs, steps=steps), covariates=in_centimetres))[
        "input-shift"
    ]

    assert finding.status == "flagged"
    assert "size_mm" in finding.summary


def test_missing_value_code_is_flagged_as_input_shift():
    inputs = make_inputs(patients=60, features=20)
    coded_inputs = replace_values(inputs, lambda values: np.where(np.arange(len(values))[:, None] < 2, -999, values))

    finding = run_preflight(coded_inputs)["input-shift"]

    assert (finding.status, "far outliers" in finding.summary) == ("flagged", True)


def test_small_input_shifts_accumulate_to_score_shift():
    inputs = make_inputs(patients=60, features=20)
    weights = np.array([inputs.signature.steps[0].weights[name] for name in inputs.cohorts[0].matrix.features])
    shifted_inputs = replace_values(
        inputs, lambda feature_values: feature_values + 1.7 * np.sign(weights) * np.nanstd(feature_values, axis=0)
    )

    assert "median score" in run_preflight(shifted_inputs)["input-shift"].summary


def test_replicate_agreement_threshold_allows_for_group_count():
    inputs = make_inputs(
        patients=100, features=20, development=0, replicates=100, flaws={"assay-reproducibility": 0.25}
    )
    quintile_groups = {"cuts": [-0.8, -0.25, 0.25, 0.8], "labels": list("abcde")}

    finding = run_audit(replace_signature(inputs, groups=quintile_groups))["assay-reproducibility"]

    assert finding.evidence["replicate_agreement"]["estimate"] < 0.75
    assert finding.status == "passed"


def test_input_shift_passes_extreme_risks_from_in_range_inputs():
    assert (
        run_preflight(make_inputs(patients=60, features=20, endpoint="binary", effect=200))["input-shift"].status
        == "passed"
    )


def test_score_collinear_with_covariates_has_no_added_value():
    steps = [{"name": "score", "kind": "formula", "formula": "(grade == '3') + 0.01 * age"}]
    finding = run_audit(replace_signature(make_inputs(patients=100, features=20), steps=steps))["no-added-value"]

    assert finding.status == "flagged"
    assert "is collinear with" in finding.summary


def test_calibration_does_not_pass_on_its_slope_alone():
    inputs = replace_cohort_spec(make_inputs(patients=100, features=20, endpoint="binary"), design="case-control")

    assert run_audit(inputs)["miscalibration"].status == "not-checked"


@pytest.mark.parametrize(("prevalence", "status"), [(None, "flagged"), (0.05, "passed")])
def test_case_control_sample_requires_prevalence(prevalence, status):
    inputs = replace_cohort_spec(make_inputs(patients=60, features=20, endpoint="binary"), design="case-control")

    assert run_preflight(replace_plan(inputs, prevalence=prevalence))["sampled-prevalence"].status == status


def test_benefit_in_the_opposite_direction_does_not_support_the_claim():
    finding = run_audit(replace_signature(make_inputs(trial=True, features=20), benefit="low"))["no-interaction"]

    assert finding.status == "flagged"
    assert "opposite direction" in finding.summary


@pytest.mark.parametrize(("patient_count", "is_too_small"), [(60, True), (2000, False)])
def test_nonsignificant_interaction_reports_whether_study_was_too_small(patient_count, is_too_small):
    finding = audit_planted_flaws("no-interaction", trial=True, patients=patient_count, features=20)["no-interaction"]

    assert finding.evidence["too_small_to_tell"] is is_too_small


def test_non_randomised_arms_are_critical():
    inputs = make_inputs(trial=True, patients=60, features=20)
    treatment = inputs.cohorts[0].spec.treatment.to_document() | {"randomised": False}

    assert run_preflight(replace_cohort_spec(inputs, treatment=treatment))["no-control-arm"].severity == "critical"


def test_primary_hypothesis_on_empty_group_has_no_power():
    inputs = replace_signature(make_inputs(patients=60, features=20), groups={"cuts": [-50], "labels": ["low", "high"]})
    hypothesis = {"id": "H1", "role": "primary", "metric": "hazard_ratio", "where": {"group": "high"}, "above": 1}

    assert run_preflight(replace_plan(inputs, hypotheses=[hypothesis]))["underpowered"].status == "flagged"


def test_cohorts_that_are_miscalibrated_in_opposite_directions_do_not_cancel():
    inputs = make_inputs(cohorts=2, patients=600, features=20, development=0, replicates=0, endpoint="binary")
    assert run_audit(inputs)["miscalibration"].status == "passed"
    cohorts, rng = [], np.random.default_rng(1)
    for cohort, shift in zip(inputs.cohorts, (-0.7, 0.7), strict=True):
        log_odds = compute_prediction(inputs.signature, run_steps(inputs.signature, cohort).values, None).score + shift
        has_relapsed = rng.logistic(size=len(log_odds)) < log_odds
        cohorts.append(replace(cohort, outcomes={"relapse": Outcome(has_relapsed.astype(int))}))

    results = assess(replace(inputs, cohorts=tuple(cohorts)))

    assert 1 / 1.2 < results.find_estimate("oe_ratio").estimate < 1.2
    assert index_findings(results)["miscalibration"].status == "flagged"
    assert "in the cohort 'Simulated cohort 1'" in index_findings(results)["miscalibration"].summary
