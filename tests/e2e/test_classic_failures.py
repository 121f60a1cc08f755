"""Tests that each documented failure mode of published signatures is flagged by the expected rule."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from registry.core.cohorts.cohort import EVENT, NO_EVENT, Outcome
from tests.audits.core.rules.rule_factories import (
    assess,
    copy_rows,
    index_findings,
    list_flagged,
    make_inputs,
    replace_cohort,
    replace_plan,
    replace_signature,
    replace_values,
    run_preflight,
)


def test_reversed_outcome_labels_are_flagged():
    inputs = make_inputs(endpoint="binary")
    results = assess(
        replace_cohort(inputs, outcomes={"relapse": Outcome(1 - inputs.cohorts[0].outcomes["relapse"].status)})
    )

    assert results.find_estimate("auc").upper < 0.5
    assert results.hypotheses[0].verdict == "not-met"
    assert list_flagged(index_findings(results)) >= {"reversed-direction", "no-added-value", "miscalibration"}


def test_off_by_one_gene_list_is_flagged():
    shifted_inputs = replace_values(make_inputs(), lambda feature_values: np.roll(feature_values, 1, axis=1))

    assert "input-shift" in list_flagged(run_preflight(shifted_inputs))
    assert list_flagged(index_findings(assess(shifted_inputs))) >= {
        "input-shift",
        "no-added-value",
        "random-signatures",
    }


def test_duplicate_specimens_with_conflicting_outcomes_are_critical():
    inputs = make_inputs(endpoint="binary", patients=120, replicates=0)
    cohort = inputs.cohorts[0]
    cases, controls = (
        np.flatnonzero(cohort.assayed & (cohort.outcomes["relapse"].status == status)) for status in (EVENT, NO_EVENT)
    )

    finding = index_findings(assess(copy_rows(inputs, cases[[0, 1, 2, 2]], controls[:4])))["duplicate-samples"]

    assert finding.severity == "critical"
    assert finding.evidence["outcomes_conflict"] == 4
    assert {frozenset(pair) for pair in finding.evidence["pairs"]} == {
        frozenset(cohort.ids[list(rows)]) for rows in [*zip(cases[[0, 1, 2, 2]], controls, strict=False), controls[2:4]]
    }


def test_prognostic_marker_claimed_as_predictive_is_flagged():
    trial_results = assess(make_inputs("no-interaction", trial=True, patients=800))
    treated_only = run_preflight(make_inputs("no-control-arm", trial=True))

    assert trial_results.find_estimate("hazard_ratio_per_sd").lower > 2
    assert list_flagged(index_findings(trial_results)) == {"no-interaction"}
    assert treated_only["no-control-arm"].severity == "critical"


def test_training_on_control_arm_of_validation_trial_is_critical():
    """Test a signature of noise features that declares no overlap, in a trial with a uniform treatment effect."""
    inputs = make_inputs("no-interaction", trial=True, effect=0.01, endpoint="binary", replicates=0)
    trial = inputs.cohorts[0]
    rows = np.flatnonzero((trial.arm == 0) & trial.assayed)
    feature_values, status = trial.matrix.values[rows], trial.outcomes["relapse"].status[rows]
    centered_values = feature_values - feature_values.mean(axis=0)
    weights = np.linalg.solve(centered_values.T @ centered_values + 100 * np.eye(200), centered_values.T @ status)
    step = {"name": "score", "kind": "linear", "weights": dict(zip(trial.matrix.features, weights, strict=True))}
    training_ids = np.array([f"training {row}" for row in rows], dtype=object)
    development_cohort = replace(
        inputs.development,
        ids=training_ids,
        patients=training_ids,
        covariates=pd.DataFrame(index=range(len(rows))),
        provenance=pd.DataFrame(index=range(len(rows))),
        outcomes={"relapse": Outcome(status)},
        matrix=replace(trial.matrix, values=feature_values),
        assayed=trial.assayed[rows],
    )
    trained_inputs = replace_signature(
        inputs, steps=[step | {"intercept": -weights @ feature_values.mean(axis=0) - 0.5}]
    )

    results = assess(replace(trained_inputs, development=development_cohort))

    assert results.hypotheses[0].verdict == "met"
    finding = index_findings(results)["trained-on-trial-arm"]
    assert (finding.severity, finding.basis, finding.evidence["arm"]) == ("critical", "verified", "control")


def test_absolute_risk_shift_is_flagged_despite_equal_hazard_ratios():
    results = assess(make_inputs("absolute-risk-shift", patients=800, sites=2))
    first_estimate, second_estimate = (
        results.find_estimate("hazard_ratio_per_sd", site=f"SIM-1 site {site}") for site in (1, 2)
    )

    assert first_estimate.lower < second_estimate.upper
    assert second_estimate.lower < first_estimate.upper
    assert index_findings(results)["absolute-risk-shift"].status == "flagged"
    assert index_findings(results)["site-heterogeneity"].status == "passed"


@pytest.mark.parametrize(("negative_fraction", "is_reversed"), [(0.25, False), (0.75, True)])
def test_conclusion_that_depends_on_case_mix_is_flagged(negative_fraction, is_reversed):
    """Test a cohort with a 75:25 case mix, whose low-risk group's risk exceeds its bound under a 25:75 mix."""
    inputs = make_inputs("case-mix", patients=800)
    results = assess(
        replace_plan(
            inputs, target_mix={"receptor": {"positive": 1 - negative_fraction, "negative": negative_fraction}}
        )
    )
    failures = index_findings(results)["case-mix"].evidence["failures"]

    assert results.hypotheses[1].verdict == "met"
    assert (results.find_estimate("risk", group="low", mix="target").estimate > 0.45) == is_reversed
    assert ({"group": "low", "mix": "target"} in [failure["where"] for failure in failures]) == is_reversed
