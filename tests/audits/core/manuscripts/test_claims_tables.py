"""Tests of tables of claims, as exported by Prespec and as typed or pasted by an editor."""

import csv
import io

import pytest

from audits.core.claims.claims_csv import format_claims_csv
from tests.audits.core.manuscripts.document_factories import (
    ESTIMATES,
    check_content,
    extract_content,
    list_estimates,
    list_problems,
    make_results,
)
from tests.support.file_factories import write_workbook

CLAIMS_CSV = format_claims_csv("PS-7K2MD-9XQ4A", make_results())
ROWS = list(csv.reader(io.StringIO(CLAIMS_CSV)))
HEADER = "Measure\tGroup\tn\tEstimate (95% CI)\tP value\tRole\nHarrell's C\t\t\t0.675 (0.643–0.706)\t\tprimary\n"


def coerce_like_excel(cell):
    try:
        return float(cell)
    except ValueError:
        return cell or None


def test_claims_csv_lists_hypotheses_first():
    assert CLAIMS_CSV.splitlines()[:3] == [
        "study,metric,where,estimate,lower,upper,p,n,events,role,verdict",
        "PS-7K2MD-9XQ4A,harrell_c,,0.675,0.643,0.706,,686,285,primary,met",
        "PS-7K2MD-9XQ4A,survival,group: low,0.683,0.586,0.763,,143,36,secondary,not-met",
    ]


SAVED_FORMATS = {
    "as downloaded": CLAIMS_CSV,
    "with tabs and a BOM": "\r\n".join("\t".join(row) for row in ROWS).encode("utf-8-sig"),
    "as UTF-16": CLAIMS_CSV.encode("utf-16"),
    "with decimal commas": "\n".join(";".join(row).replace(".", ",") for row in ROWS),
    "as a workbook": write_workbook(Claims=[["Table 2"], [], *([*map(coerce_like_excel, row)] for row in ROWS)]),
}


@pytest.mark.parametrize("content", SAVED_FORMATS.values(), ids=SAVED_FORMATS)
def test_claims_csv_passes_in_every_file_format(content):
    result = check_content(content)
    assert extract_content(content).study == "PS-7K2MD-9XQ4A"
    assert [claim.status for claim in result.claims] == ["match"] * (len(ESTIMATES) - 1)
    assert {check.status for check in result.checks} == {"pass"}


@pytest.mark.parametrize("numbers", [[0.7, 0.64, 0.71], [0.7, None, None]])
def test_dropped_trailing_zero_does_not_widen_tolerance(numbers):
    content = write_workbook(Claims=[["Metric", "Estimate", "Lower", "Upper"], ["harrell_c", *numbers]])
    assert list_estimates(content)[0][1] == "0.70"
    assert check_content(content).claims[0].status == "mismatch"


@pytest.mark.parametrize(
    ("content", "expected_numbers"),
    [
        ("metric;estimate;p\nhazard_ratio;1,234;0,1\nauc;0,7;\n", ("1.234", None, None)),
        ("metric,estimate,lower,upper\nhazard_ratio,5.78,0.912,18.8\n", ("5.78", "0.912", "18.8")),
        ("metric,estimate,95% CI\nhazard_ratio,0.7,0.5 to 0.9\n", ("0.7", "0.5", "0.9")),
        ("metric,estimate,95% CI\nhazard_ratio,0.7,0.51 to 0.94\n", ("0.70", "0.51", "0.94")),
    ],
)
def test_precision_is_inferred_from_the_row(content, expected_numbers):
    assert list_estimates(content)[0][1:] == expected_numbers


@pytest.mark.parametrize("interval", ["-0.30--0.05", "−0.30–−0.05", "-0.30 to -0.05", "(-0.30; -0.05)", "-0.30, -0.05"])
def test_minus_sign_is_distinguished_from_range_dash(interval):
    assert check_content(f'metric,CI\ncalibration_intercept,"{interval}"\n').claims[0].status == "match"


HONEST_ROWS = [
    "Survival\tOverall\t686\t49% (45–54)",
    "Hazard ratio\tHigh risk\t201\t4.27 (2.94–6.20)\t<0.001*",
    "Hazard ratio†\thigh\t686\t4.27 (2.94–6.20)",
    "5-year survival\tLow\t143\t68.4 (58.6–76.3)\t\tsecondary",
    "Hazard ratio, high group\t\t\t4.27 (2.94–6.20)\t\texploratory",
    "Adjusted HR\tIntermediate\t\t1.33 (0.83–2.12)\tNS",
    "Harrell's C\t\t\t0.68",
    "C-index\t\t\t0.68 (0.64–0.71)",
    "Discrimination\nUno's C\t\t\t0.66 (0.62–0.69)\n* Wald test; CI, confidence interval.",
]


@pytest.mark.parametrize("row", HONEST_ROWS)
def test_honest_row_matches(row):
    result = check_content(HEADER + row)
    assert list_problems(result) == []
    assert [claim.status for claim in result.claims] == ["match", "match"]


@pytest.mark.parametrize(
    "row",
    [
        "Hazard ratio, high group\t\t\t9.99 (2.94–6.20)\t\texploratory",
        "Hazard ratio, high group\t\t\t9.99\t\texploratory",
        "Hazard ratio\tIntermediate\t\t4.27 (2.94–6.20)",
        "Hazard ratio\tHigh\t210\t4.27 (2.94–6.20)",
        "Hazard ratio\tIntermediate\t\t1.65 (1.14–2.39)\tNS",
        "Survival\tOverall\t\t68% (59–76)",
        "Harrell's C\t\t\t0.694 (0.653–0.732)",
    ],
)
def test_false_row_is_a_mismatch_and_not_outcome_switching(row):
    result = check_content(HEADER + row)
    assert [claim.status for claim in result.claims] == ["match", "mismatch"]
    assert [check.check for check in result.checks if check.status != "pass"] == ["claims-match"]


LAYOUTS = {
    "Markdown": (
        "| Measure | Group | Estimate (95% CI) |\n| --- | --- | --- |\n| Harrell's C | | 0.68 (0.64 to 0.71) |\n"
        "| Hazard ratio | high | 4.27 (2.94–6.20) |"
    ),
    "ratio heading": "Measure\tValue\tHR (95% CI)\tSource\nHarrell's C\t0.68\t\tp. 4\nLow risk\t\t1 (ref)\t\n"
    "High risk\t\t4.27 (2.94–6.20)\tp. 5",
    "interval column": "Table 2\nMeasure,Group,Estimate,95% CI,P value\nHarrell’s C,,0.675,0.643 to 0.706,\n"
    "HR,high,4.3,2.9–6.2,<0.001\n",
    "where column": (
        "Statistic\twhere\tValue (95% CI)\nHARRELL_C\t\t0.7 (0.6-0.7)\nHazard ratio\tgroup: high\t4·27 [2·94, 6·20]"
    ),
    "decimal commas": (
        "metric;group;estimate\nharrell_c;;0,68 (95% CI: 0,643 - 0,706)\nhazard_ratio;high;4,27 (2,94–6,20)"
    ),
    "pasted from a PDF": "Measure Group Estimate (95% CI) P value\nHarrell's C 0.68 (0.64–0.71)\n"
    "Hazard ratio High risk 4.27 (2.94–6.20) <0.001",
    "one cell per line": (
        "Measure\nEstimate (95% CI)\nHarrell's C\n0.68 (0.64–0.71)\nHazard ratio, high group\n4.27 (2.94–6.20)"
    ),
}


@pytest.mark.parametrize("content", LAYOUTS.values(), ids=LAYOUTS)
def test_table_layout_is_read(content):
    result = check_content(content)
    assert [(claim.name, claim.status) for claim in result.claims] == [
        ("Harrell's C", "match"),
        ("Hazard ratio, high group", "match"),
    ]
    # No column gives a role.
    assert [check.check for check in result.checks if check.status != "pass"] == ["outcome-switching"]


@pytest.mark.parametrize("row", ["AUC\t\t\tabout 0.7", "Somers' D\t\t\t0.35 (0.29–0.41)", "\t\t\t0.12"])
def test_unreadable_row_is_unresolved(row):
    result = check_content(HEADER + row)
    assert (result.verdict, result.claims[1].status) == ("incomplete", "unresolved")


@pytest.mark.parametrize(("role", "verdict"), [("exploratory", "pass"), ("", "fail")])
def test_unregistered_estimate_passes_only_if_exploratory(role, verdict):
    content = f"metric,where,estimate,role\nharrell_c,,0.675,primary\nharrell_c,subgroup: grade=3,0.61,{role}\n"
    result = check_content(content)
    assert (result.verdict, result.claims[1].status) == (verdict, "not-registered")
