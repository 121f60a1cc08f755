import csv
import io
import re
import typing

import pytest

from audits.core.disclosure_control import allowlist, apply_disclosure_control
from audits.core.engine import assess
from audits.core.report.build import build_report
from audits.core.report.estimates_csv import format_estimates_csv
from audits.core.results import Results
from audits.core.supported_precision import get_estimate_decimals, get_p_decimals
from evaluations.core.data.patient_table import build_patient_table
from evaluations.core.precision import infer_decimals
from evaluations.core.results import Estimate
from evaluations.core.simulation import Scenario, simulate
from tests.audits.core.disclosure_control.releases import compute_exact_and_released
from tests.support.unbalanced_studies import AUC_HYPOTHESIS, make_unbalanced_inputs, simulate_patient_frame


@pytest.fixture(scope="module")
def simulated_study():
    flaws = dict.fromkeys(["batch-confounding", "site-heterogeneity", "miscalibration", "input-shift"])
    patient_table = build_patient_table(
        simulate(Scenario(patients=400, features=200, development=60, resamples=100, flaws=flaws))
    )
    exact_results = assess(patient_table.inputs, patient_table=patient_table)
    return exact_results, apply_disclosure_control(exact_results, patient_table, min_cell_size=5), patient_table


def iterate_floats(value, path=()):
    if isinstance(value, dict | list):
        for key, nested_value in value.items() if isinstance(value, dict) else enumerate(value):
            yield from iterate_floats(nested_value, (*path, key))
    elif isinstance(value, float):
        yield path, value


@pytest.mark.parametrize(
    ("metric", "fields", "expected"),
    [
        ("auc", {"estimate": 0.734, "lower": 0.65, "upper": 0.81}, 2),
        ("auc", {"estimate": 0.734, "lower": 0.72, "upper": 0.748}, 3),
        ("sensitivity", {"estimate": 0.7, "lower": 0.35, "upper": 0.93}, 1),
        ("calibration_slope", {"estimate": 3.2, "lower": 0.1, "upper": 6.3}, 0),
        ("hazard_ratio", {"estimate": 1.44, "lower": 0.2, "upper": 10.4}, 1),
        ("hazard_ratio", {"estimate": 55.0, "lower": 3.0, "upper": 1000.0}, -1),
        ("oe_ratio", {"estimate": 0.0, "lower": 0.0, "upper": 0.8}, 1),
        ("logrank", {"estimate": 12.34}, 0),
        ("median_follow_up", {"estimate": 7.312, "n": 150}, 1),
    ],
)
def test_decimals_follow_standard_error(metric, fields, expected):
    assert get_estimate_decimals(Estimate(metric=metric, **fields), fields["estimate"]) == expected


@pytest.mark.parametrize(("p", "expected"), [(0.634, 0.6), (0.0312, 0.03), (0.0462, 0.046), (0.05004, 0.05004), (0, 0)])
def test_p_keeps_one_digit_and_its_side_of_alpha(p, expected):
    assert round(p, get_p_decimals(p)) == expected


def test_every_released_float_has_few_digits(simulated_study):
    document = simulated_study[1].model_dump(mode="json", exclude={"plan", "signature", "cohorts"})
    floats = [(path, value) for path, value in iterate_floats(document) if not (path[0] == "curves" and "x" in path)]
    assert len(floats) > 1000
    assert [(path, value) for path, value in floats if float(f"{value:.4g}") != value] == []


def test_released_text_has_no_unrounded_number(simulated_study):
    exact_results, released_results, _ = simulated_study
    texts = [verdict.explanation for verdict in released_results.hypotheses]
    texts += [finding.summary for finding in released_results.findings]
    texts += [f"{estimate.method} {estimate.reason}" for estimate in released_results.estimates]
    # A p-value with one significant digit is rounded, though it can equal some estimate's three decimals.
    text_without_p_values = re.sub(r"p [<=] 0\.0*\d\b", "", " ".join(texts))
    quoted_numbers = set(re.findall(r"\d\.\d{3,}", text_without_p_values))
    unrounded_numbers = {
        f"{value:.3f}"
        for estimate in released_results.estimates
        for name in estimate.decimals.keys() & {"estimate", "lower", "upper"}
        if estimate.decimals[name] < 3 and (value := getattr(exact_results.find_estimate(*estimate.key), name))
    }
    assert len(unrounded_numbers) > 100
    assert re.search(r"\d\.\d\d", " ".join(texts))
    assert quoted_numbers & unrounded_numbers == set()


def test_rounding_error_is_within_half_a_standard_error(simulated_study):
    exact_results, released_results, _ = simulated_study
    rounded_estimates = [estimate for estimate in released_results.estimates if estimate.lower is not None]
    assert len(rounded_estimates) > 100
    for estimate in rounded_estimates:
        original_estimate = exact_results.find_estimate(*estimate.key)
        assert all(
            estimate.is_consistent_with(name, getattr(original_estimate, name))
            for name in ("estimate", "lower", "upper")
        )
        assert (
            abs(estimate.estimate - original_estimate.estimate)
            <= (original_estimate.upper - original_estimate.lower) / 3.92 / 2
        )
        assert estimate.lower <= estimate.estimate <= estimate.upper


def test_findings_quote_no_more_digits_than_their_estimates(simulated_study):
    _, released_results, _ = simulated_study
    finding = next(finding for finding in released_results.findings if finding.rule == "miscalibration")
    estimates = [released_results.find_estimate(metric) for metric in finding.evidence]
    expected = [getattr(estimate, name) for estimate in estimates for name in ("estimate", "lower", "upper")]
    assert [value for _, value in iterate_floats(finding.evidence)] == expected
    assert expected
    assert list(map(float, re.findall(r"-?\d+(?:\.\d+)?", finding.summary))) == expected


def test_no_evidence_is_dropped_for_lack_of_a_rule(simulated_study):
    exact_results, released_results, _ = simulated_study
    pairs = zip(exact_results.findings, released_results.findings, strict=True)
    evidence_pairs = [
        (exact_finding.evidence, released_finding.evidence)
        for exact_finding, released_finding in pairs
        if released_finding.summary == exact_finding.summary
    ]
    exact_paths, released_paths = (
        dict(iterate_floats(list(side))).keys() for side in zip(*evidence_pairs, strict=True)
    )
    assert len(exact_paths) > 10
    assert released_paths == exact_paths


def test_every_float_field_has_a_rounding_rule():
    def contains_float(annotation):
        return annotation is float or any(map(contains_float, typing.get_args(annotation)))

    fields = {
        f"{record.__name__}.{name}"
        for record in allowlist.iter_record_types(Results, allowlist.ALLOWED_FIELDS)
        for name, field in record.model_fields.items()
        if contains_float(field.annotation)
    }
    with_recorded_decimals = {
        *(f"Estimate.{name}" for name in ("estimate", "lower", "upper", "p", "se")),
        *(f"Verdict.{name}" for name in ("p", "adjusted_p", "decision_lower", "decision_upper")),
        *(f"Curve.{name}" for name in ("y", "lower", "upper")),
    }
    assert set() < fields - with_recorded_decimals <= allowlist.ROUNDING_RULES.keys()


def test_float_without_rule_is_not_released(simulated_study, monkeypatch):
    exact_results, _, patient_table = simulated_study
    for name in ("BatchVariableSummary.concordance", "evidence.concordance", "details.q"):
        monkeypatch.delitem(allowlist.ROUNDING_RULES, name)
    released_results = apply_disclosure_control(exact_results, patient_table, min_cell_size=5)
    for results, is_expected in ((exact_results, True), (released_results, False)):
        paths = [path for path, _ in iterate_floats(results.model_dump())]
        assert any(path[-1] == "q" for path in paths) == is_expected
        assert any(path[0] == "findings" and "concordance" in path for path in paths) == is_expected
        assert (
            any(path[0] == "probes" and path[-1] == "concordance" and "batches" in path for path in paths)
            == is_expected
        )
    monkeypatch.delitem(allowlist.ROUNDING_RULES, "Association.p")
    with pytest.raises(LookupError, match=r"Association\.p"):
        apply_disclosure_control(exact_results, patient_table, min_cell_size=5)


@pytest.mark.parametrize(("offset", "expected_verdict"), [(-2e-5, "met"), (2e-5, "not-met")])
def test_interval_near_its_bound_does_not_contradict_verdict(offset, expected_verdict):
    table = simulate_patient_frame(200)
    reference = assess(make_unbalanced_inputs(table))
    limit = reference.hypotheses[0].decision_lower or reference.find_estimate("auc").lower
    bound = limit + offset
    for results in compute_exact_and_released(table, hypotheses=[AUC_HYPOTHESIS | {"above": bound}]):
        [verdict], report = results.hypotheses, build_report(results).model_dump_json()
        printed_lower = re.search(r'"text":"H1".*?"note":"(0\.\d+) to', report).group(1)
        assert verdict.verdict == expected_verdict
        assert (float(printed_lower) > bound) == (verdict.p < 0.05) == (expected_verdict == "met")


def test_report_and_csv_print_only_released_digits(simulated_study):
    _, released_results, _ = simulated_study
    rows = list(csv.DictReader(io.StringIO(format_estimates_csv(released_results))))
    assert {"estimate", "lower", "upper"} <= rows[0].keys() & released_results.find_estimate("auc").decimals.keys()
    for row, estimate in zip(rows, released_results.estimates, strict=True):
        for name in estimate.decimals.keys() & row.keys():
            assert float(row[name]) == getattr(estimate, name)
            assert "e" in row[name] or len(row[name].partition(".")[2]) <= max(estimate.decimals[name], 0)
    report, auc = build_report(released_results).model_dump_json(), released_results.find_estimate("auc")
    assert f'"{auc.lower:.2f} to {auc.upper:.2f}"' in report
    padded_values = {
        f'"{estimate.estimate:.3f}"'
        for estimate in released_results.estimates
        if estimate.decimals.get("estimate", 3) < 3
    }
    three_decimal_values = {
        f'"{value:.3f}"' for _, value in iterate_floats(released_results.model_dump()) if infer_decimals(value) == 3
    }
    three_decimal_values |= {
        f'"{estimate.estimate:.3f}"'
        for estimate in released_results.estimates
        if estimate.decimals.get("estimate") == 3
    }
    assert len(padded_values - three_decimal_values) > 10
    assert [text for text in padded_values - three_decimal_values if text in report] == []
    assert {bool(curve.decimals) for curve in released_results.curves} == {True}
