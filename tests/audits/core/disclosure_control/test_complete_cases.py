"""Tests that a complete-case result beside an imputed one discloses no patient's outcome."""

import numpy as np
import pytest

from audits.core.claims.checks import check_manuscript
from audits.core.claims.manuscript import Manuscript
from audits.core.claims.registered_results import RegisteredResults, VerifiedResults
from audits.core.disclosure_control import apply_disclosure_control, release_preflight
from audits.core.dry_run import perform_dry_run
from audits.core.engine import assess, run_preflight_checks
from audits.core.overlap.released_sets import iter_released_sets
from audits.core.overlap.summaries import ReleaseSummary, summarize_release
from audits.core.reproduction import find_differing_sections
from evaluations.core.data.cohort_totals import count_totals
from evaluations.core.data.patient_table import build_patient_table
from tests.support.input_factories import make_inputs, simulate_frame

FRAME = simulate_frame(400, 3, kind="binary")[["score", "age", "y"]]
SIGNATURE = {"risk": {"kind": "logistic"}, "groups": {"cuts": [0], "labels": ["low", "high"]}}


def make_incomplete_inputs(name, is_missing):
    frame = FRAME.assign(**{name: FRAME[name].mask(is_missing)})
    return make_inputs(frame, signature=SIGNATURE, covariates=["age"], imputation={"datasets": 2, "inputs": ["score"]})


def compute_exact_and_released(inputs):
    results = assess(inputs)
    return results, apply_disclosure_control(results, build_patient_table(inputs), min_cell_size=5)


@pytest.mark.parametrize("name", ["score", "age"])
@pytest.mark.parametrize(
    "is_missing",
    [FRAME.index < 1, FRAME.index < 12, (FRAME.index < 150) & (FRAME["y"] == 0)],
    ids=["one patient", "a small set", "one outcome"],
)
def test_complete_cases_are_withheld_if_subtraction_would_disclose_the_incomplete_patients(name, is_missing):
    exact_results, released_results = compute_exact_and_released(make_incomplete_inputs(name, is_missing))
    assert exact_results.find_estimate("likelihood_ratio", analysis="complete-case").estimate
    assert {(result.estimate, result.n, result.events) for result in released_results.complete_cases} == {(None,) * 3}
    assert released_results.find_estimate("adjusted_odds_ratio_per_sd").n == 400
    assert bool(released_results.curves) == (name == "age")
    assert [count.patients for count in released_results.flow.missing_values] == [
        None if is_missing.sum() < 5 else is_missing.sum()
    ]


def test_complete_cases_of_a_large_set_are_rounded_reproduced_and_recorded():
    inputs = make_incomplete_inputs("score", FRAME.index < 150)
    exact_results, released_results = compute_exact_and_released(inputs)
    exact_auc, released_auc = (
        results.find_estimate("auc", analysis="complete-case") for results in (exact_results, released_results)
    )
    assert (released_auc.estimate, released_auc.n) == (round(exact_auc.estimate, 2), 250)
    assert {curve.n for curve in released_results.curves if curve.kind == "roc"} == {250}
    assert "dataset_values" not in released_results.model_dump_json()
    document = released_results.model_dump(mode="json")
    assert find_differing_sections(document, exact_results) == []
    summary = ReleaseSummary.model_validate(summarize_release(document, ["C"], None, 5))
    released_sets = [patient_set.members for patient_set in iter_released_sets(summary, {"C": inputs.cohorts[0]}, {})]
    assert any(np.array_equal(members, FRAME.index >= 150) for members in released_sets)
    document["complete_cases"][0]["estimate"] += 0.1
    assert find_differing_sections(document, exact_results) == ["complete_cases"]


def test_preflight_rounds_the_count_of_imputed_values_and_passes_its_dry_run():
    inputs = make_incomplete_inputs("score", FRAME.index < 12)
    preflight = run_preflight_checks(inputs, [count_totals(inputs.cohorts[0])])
    released_preflight = release_preflight(preflight, build_patient_table(inputs.remove_outcomes()), min_cell_size=5)
    assert (released_preflight.flow.missing_values[0].patients, released_preflight.power[0].patients) == (15, 385)
    perform_dry_run(inputs, min_cell_size=5)


def test_journal_check_does_not_accept_a_complete_case_value_as_the_imputed_one():
    results = assess(make_incomplete_inputs("score", (FRAME["score"] > 0.5) & (FRAME["y"] == 1)))
    value = f"{results.find_estimate('auc', analysis='complete-case').estimate:.3f}"
    claims = [{"metric": "auc", "estimate": value, "where": where} for where in ({"analysis": "complete-case"}, {})]
    verified_results = VerifiedResults(RegisteredResults(results), "", "", 12, ())
    check_result = check_manuscript(Manuscript.model_validate({"study": "PS-1", "claims": claims}), verified_results)
    assert [claim.status for claim in check_result.claims] == ["match", "mismatch"]
