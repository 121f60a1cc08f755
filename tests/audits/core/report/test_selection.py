from dataclasses import replace

import numpy as np
import pytest

from audits.core.disclosure_control import apply_disclosure_control, release_preflight
from audits.core.engine import assess, run_preflight_checks
from audits.core.report.build import build_report
from audits.core.report.checklists import answers
from audits.core.report.context import ReportContext
from audits.core.report.sections.methods import build_methods_paragraph
from audits.core.report.sections.patients import build_patients_section
from evaluations.core.data.cohort_totals import count_totals
from evaluations.core.data.patient_table import build_patient_table
from registry.core.specs.signature import Signature
from tests.support.input_factories import make_inputs, simulate_frame

POPULATION_DESCRIPTION = "Women with node-negative disease"
LINEAR_STEP = {"name": "sum", "kind": "linear", "weights": {"score": 1, "nodes": 0.1}}
IMPUTING_STEP = LINEAR_STEP | {"max_missing": 0.5, "missing": 2}


def build_inputs(missing_count, step=IMPUTING_STEP, **plan):
    """Return inputs in which the first `missing_count` of 200 patients lack `nodes`.

    `step` is the signature's only step, and `plan` overrides fields of the plan.
    """
    frame = simulate_frame(200, 0, kind="binary")[["score", "age", "y"]]
    frame["nodes"] = np.where(frame.index < missing_count, np.nan, frame.index % 4)
    return make_inputs(frame, signature={"steps": [step], "population": POPULATION_DESCRIPTION}, **plan)


def get_finding(results, rule):
    return next(finding for finding in results.findings if finding.rule == rule)


def get_flow_rows(results):
    return {
        row.cells[0].text: row.cells[2].text
        for row in build_patients_section(ReportContext(results, None)).blocks[0].rows
    }


def test_imputed_patients_are_in_flow_methods_checklist_and_findings():
    results = assess(build_inputs(92))
    context = ReportContext(results, None)

    assert (results.flow.analysed, results.flow.imputed) == (200, 92)
    assert get_flow_rows(results)["Of these, lacking an input of the signature"] == "92"
    assert "replaced by 2 (patients affected: 92)" in build_methods_paragraph(context)
    assert answers.describe_missing_data(context).status == "for the reviewer"
    assert "92" in answers.describe_missing_data(context).text
    assert get_finding(results, "imputed-inputs").severity == "major"
    assert "92 of 200 patients (46%)" in get_finding(results, "imputed-inputs").summary


@pytest.mark.parametrize(
    "step",
    [
        LINEAR_STEP | {"max_missing": 0.5, "missing": "skip"},
        {"name": "sum", "kind": "formula", "formula": "score + nodes", "max_missing": 0.5, "missing": 0},
    ],
)
def test_imputation_is_counted_for_analysed_patients_and_for_comparator(step):
    inputs = build_inputs(92, step, include="age > 58")
    comparator = Signature.model_validate(inputs.signature.to_document() | {"name": "old"})
    expected = int((inputs.cohorts[0].covariates.age[:92] > 58).sum())

    patient_flow = build_patient_table(replace(inputs, comparator=comparator)).build_flow()

    assert 0 < expected < 92
    assert (patient_flow.imputed, patient_flow.comparator_imputed) == (expected, expected)


def test_complete_inputs_report_no_imputation():
    results = assess(build_inputs(0))

    assert results.flow.imputed == 0
    assert "Missing inputs" not in build_methods_paragraph(ReportContext(results, None))
    assert answers.describe_missing_data(ReportContext(results, None)).status == "verified"
    assert get_finding(results, "imputed-inputs").status == "passed"


@pytest.mark.parametrize(("step", "expected"), [(IMPUTING_STEP, "not recorded"), (LINEAR_STEP, None)])
def test_uncounted_imputation_in_stored_results_is_not_reported_as_zero(step, expected):
    results = assess(build_inputs(20, step))
    findings = [finding for finding in results.findings if finding.rule != "imputed-inputs"]
    stored_results = results.model_copy(
        update={"flow": results.flow.model_copy(update={"imputed": None}), "findings": findings}
    )

    assert get_flow_rows(stored_results).get("Of these, lacking an input of the signature") == expected


@pytest.mark.parametrize(
    ("missing_count", "released_count", "preflight_count"), [(2, None, 5), (92, 92, 95), (197, None, 200)]
)
def test_imputation_counts_respect_minimum_cell_size(missing_count, released_count, preflight_count):
    inputs = build_inputs(missing_count)
    patient_table = build_patient_table(inputs)

    released_results = apply_disclosure_control(assess(inputs), patient_table, min_cell_size=5)
    preflight = release_preflight(
        run_preflight_checks(inputs, [count_totals(inputs.cohorts[0])]), patient_table, min_cell_size=5
    )

    assert (released_results.flow.imputed, preflight.flow.imputed) == (released_count, preflight_count)
    assert str(missing_count) not in get_finding(preflight, "imputed-inputs").model_dump_json()
    if released_count is None:
        assert str(missing_count) not in get_finding(released_results, "imputed-inputs").model_dump_json()
        assert get_flow_rows(released_results)["Of these, lacking an input of the signature"] == "withheld"


@pytest.mark.parametrize(
    ("missing_count", "options", "expected"),
    [
        (92, {"step": LINEAR_STEP}, "major"),
        (20, {"step": LINEAR_STEP}, None),
        (92, {"include": "nodes >= 0"}, "major"),
        (60, {"include": "nodes >= 0"}, "minor"),
        (92, {"covariates": ["nodes"]}, "major"),
    ],
)
def test_large_fraction_of_excluded_patients_is_flagged(missing_count, options, expected):
    finding = get_finding(assess(build_inputs(missing_count, **options)), "excluded-patients")

    assert finding.severity == expected
    assert (f"({missing_count} of 200)" in finding.summary) == bool(expected)


@pytest.mark.parametrize(
    ("include", "expected"), [(None, "all deposited patients"), ("age > 50", "deposited patients with age > 50")]
)
def test_eligibility_is_reported_separately_from_intended_population(include, expected):
    results = assess(build_inputs(0, include=include))
    context = ReportContext(results, None)
    facts = {fact.label: fact.text for fact in build_report(results).summary[0].facts}

    assert expected in answers.check_eligibility(context).text
    assert POPULATION_DESCRIPTION not in answers.check_eligibility(context).text
    assert expected in build_methods_paragraph(context)
    assert (facts["Intended population"], facts["Eligible"].lower()) == (POPULATION_DESCRIPTION, expected)


def test_large_fraction_without_comparator_score_is_flagged():
    frame = simulate_frame(200, 0, kind="binary")[["score", "old", "y"]]
    results = assess(make_inputs(frame.assign(old=frame.old.where(frame.index >= 92))))

    assert get_finding(results, "excluded-patients").severity == "major"
