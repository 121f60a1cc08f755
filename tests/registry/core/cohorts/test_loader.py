import datetime

import numpy as np
import pytest

from registry.core.cohorts.cohort import COMPETING, EVENT, MISSING, NO_EVENT
from registry.core.cohorts.loader import load_cohort
from registry.core.studies.directory import load_plan, load_study
from tests.registry.core.specs.test_loader import PLAN_YAML, SIGNATURE_YAML
from tests.support.file_factories import (
    collect_problems,
    get_only_problem,
    make_upload,
    parametrize_formats,
    write_delimited,
    write_workbook,
)

COHORT_YAML = """\
name: A trial
design: randomised-trial
samples: samples.csv
id: id
patient: patient
features: matrix.csv
covariates: {age: number, grade: category}
provenance: {run_date: scanned}
treatment: {column: arm, control: [None], treated: [no]}
endpoints:
  death: {time: days, unit: days, status: status, event: [1:DECEASED], censored: [0:LIVING], competing: [2]}
"""
SAMPLE_ROWS = [
    ["id", "patient", "age", "grade", "scanned", "arm", "days", "status"],
    ["001", "p1", 61.5, "2", "2024-03-01", "None", 730.5, "1:DECEASED"],
    ["01", "p1", 61.5, "2", "1 Mar 2024", "None", 730.5, "1:deceased"],
    ["1E5", "p2", None, "10", "03/01/24 10:15", "No", 0.0, "0:LIVING"],
    ["NA", "p3", 47.0, None, "2024-03-15", "third", None, "0:LIVING"],
    ["x", "p4", 50.0, "10", None, "no", 365.25, "2"],
    ["y", "p5", 50.0, "10", None, None, 365.25, None],
]
EXPRESSION_CSV = "gene,y,NA,1E5,01,001\nESR1,6,4,3,2,1\nPGR,1,1,1,NA,NA\nPGR,3,0,NA,5,NA\n"


def load_test_cohort(samples=SAMPLE_ROWS, spec=COHORT_YAML, **extra_files):
    data = write_delimited(samples) if isinstance(samples, list) else samples
    return load_cohort(
        make_upload({"cohort.yaml": spec, "samples.csv": data, "matrix.csv": EXPRESSION_CSV, **extra_files})
    )


def edit_samples(*edits):
    rows = [list(row) for row in SAMPLE_ROWS]
    for line, column, cell in edits:
        rows[line - 1][SAMPLE_ROWS[0].index(column)] = cell
    return rows


@parametrize_formats
def test_every_format_produces_same_cohort(serialize):
    cohort = load_test_cohort(serialize(SAMPLE_ROWS))
    assert list(cohort.ids) == ["001", "01", "1E5", "NA", "x", "y"]
    assert list(cohort.patients) == ["p1", "p1", "p2", "p3", "p4", "p5"]
    assert cohort.arm.tolist() == [0, 0, 1, MISSING, 1, MISSING]
    assert cohort.outcomes["death"].status.tolist() == [EVENT, EVENT, NO_EVENT, MISSING, COMPETING, MISSING]
    np.testing.assert_array_equal(cohort.outcomes["death"].years, [2, 2, 0, np.nan, 1, 1])
    np.testing.assert_array_equal(cohort.covariates["age"], [61.5, 61.5, np.nan, 47, 50, 50])
    assert list(cohort.covariates["grade"].cat.categories) == ["2", "10"]
    assert cohort.covariates["grade"].cat.codes.tolist() == [0, 0, 1, -1, 1, 1]
    assert cohort.provenance["run_date"].cat.codes.tolist() == [0, 0, 0, 1, -1, -1]
    np.testing.assert_array_equal(cohort.matrix.values[:, 0], [1, 2, 3, 4, np.nan, 6])
    assert cohort.assayed.tolist() == [True, True, True, True, False, True]


def test_excel_dates_and_text_dates_share_batches():
    rows = edit_samples(
        (2, "scanned", datetime.date(2024, 3, 1)), (3, "scanned", datetime.datetime.fromisoformat("2024-03-01 09:30"))
    )
    assert list(load_test_cohort(write_workbook(Data=rows)).provenance["run_date"][:3]) == ["2024-03-01"] * 3


def test_labels_differing_in_case_or_zero_decimals_are_merged():
    cohort = load_test_cohort(
        edit_samples((2, "grade", "High"), (3, "grade", "high"), (5, "grade", "High"), (4, "grade", "10.0"))
    )
    assert list(cohort.covariates["grade"]) == ["High", "High", "10", "High", "10", "10"]
    assert "'grade'" in cohort.notes[0]
    assert load_test_cohort(edit_samples((6, "status", "2.0"))).outcomes["death"].status[4] == COMPETING


def test_ids_fall_back_to_row_names():
    header, *rows = SAMPLE_ROWS
    assert load_test_cohort([header[1:], *rows]).ids[0] == "001"
    numbered_rows = [[row_number, *row[1:]] for row_number, row in enumerate(rows, 1)]
    assert get_only_problem(load_test_cohort, [header[1:], *numbered_rows]).code == "missing-column"


def test_series_matrix_ids_fall_back_to_accessions():
    series = '!Sample_geo_accession\t"GSM1"\t"GSM2"\n!series_matrix_table_begin\n'
    spec = "{name: x, design: convenience, samples: samples.csv, id: ID_REF}"
    assert list(load_test_cohort(series, spec).ids) == ["GSM1", "GSM2"]


@pytest.mark.parametrize("label", ["Total", "Source: biobank"])
def test_total_or_note_row_is_rejected(label):
    spec, empty_cells = COHORT_YAML.replace("patient: patient", "patient: id"), [None] * 7
    problem = get_only_problem(load_test_cohort, [*SAMPLE_ROWS, [label, *empty_cells]], spec)
    assert (problem.code, problem.line) == ("footer", 8)
    assert load_test_cohort([*SAMPLE_ROWS, ["z", *empty_cells]], spec).ids[-1] == "z"


@pytest.mark.parametrize(
    ("edits", "code", "line", "cell"),
    [
        ([(4, "status", "secret")], "unlisted-status", 4, "secret"),
        ([(4, "age", "<0.5")], "not-a-number", 4, "<0.5"),
        ([(4, "days", -3.5)], "negative-time", 4, "-3.5"),
        ([(6, "id", "1E5")], "repeated-id", 6, "1E5"),
        ([(6, "id", None)], "missing-id", 6, "''"),
        ([(6, "patient", "N/A"), (7, "patient", "N/A"), (7, "arm", "no"), (7, "status", "2")], "missing-id", 6, "N/A"),
        ([(3, "status", "0:LIVING")], "replicates-disagree", 3, "0:LIVING"),
        ([(3, "days", 731.5)], "replicates-disagree", 3, "731.5"),
        ([(3, "arm", "third")], "replicates-disagree", 3, "third"),
        ([(6, "arm", "no.")], "unlisted-arm", 6, "'no.'"),
        ([(4, "arm", "chemo"), (6, "arm", "chemo")], "unlisted-arm", 4, "chemo"),
        ([(4, "grade", "Aa"), (5, "grade", "aa")], "ambiguous-label", None, "'Aa'"),
    ],
)
def test_invalid_cell_is_quoted_only_in_problem_detail(edits, code, line, cell):
    problem = get_only_problem(load_test_cohort, edit_samples(*edits))
    assert (problem.code, problem.file, problem.line) == (code, "samples.csv", line)
    assert cell in problem.detail
    assert cell not in str(problem.redact_row_details())


def test_problems_in_all_columns_and_files_are_reported_together():
    rows = edit_samples((4, "age", "old"), (5, "status", "?"), (1, "grade", "stage"))
    problems = collect_problems(load_test_cohort, rows, **{"matrix.csv": "gene,x\nESR1,low\n"})
    assert [problem.code for problem in problems] == [
        "not-a-number",
        "missing-column",
        "unlisted-status",
        "not-a-number",
    ]


def test_outcome_cannot_be_covariate():
    assert (
        get_only_problem(load_test_cohort, spec=COHORT_YAML.replace("{age:", "{Days: number, age:")).code
        == "outcome-as-covariate"
    )


def test_outcome_column_in_matrix_is_not_a_feature():
    matrix = load_test_cohort(**{"matrix.csv": "id,Days,ESR1,,PGR\nx,365,1,2,3\ny,365,4,5,6\n"}).matrix
    assert (matrix.features, matrix.values[4].tolist()) == (("ESR1", "PGR"), [1, 3])


def test_one_file_can_be_both_samples_and_features():
    spec = (
        "{name: x, design: convenience, samples: samples.csv, features: samples.csv, id: id, covariates: {age: number}}"
    )
    cohort = load_test_cohort("id,age,ESR1\n1,50,7.5\n2,60,8.5\n", spec)
    assert (cohort.matrix.features, cohort.matrix.values.tolist()) == (("ESR1",), [[7.5], [8.5]])


def test_enrolled_below_patient_count_is_rejected():
    assert get_only_problem(load_test_cohort, spec=COHORT_YAML + "enrolled: 4\n").key == "enrolled"


@pytest.mark.parametrize(
    ("method", "expected"),
    [("mean", [np.nan, 5, 1, 0.5]), ("max", [np.nan, 5, 1, 1]), ("most-variable", [np.nan, 5, np.nan, 0])],
)
def test_duplicate_features_are_combined_only_if_declared(method, expected):
    assert load_test_cohort().matrix.features == ("ESR1", "PGR", "PGR")
    matrix = load_test_cohort(spec=f"{COHORT_YAML}duplicate_features: {method}\n").matrix
    assert matrix.features == ("ESR1", "PGR")
    np.testing.assert_array_equal(matrix.values[:4, 1], expected)


def test_feature_map_is_applied_before_duplicates_are_combined():
    files = {
        "matrix.csv": "id,X1_at,X2_at,X3_at,X4_at\nx,1,3,5,7\ny,2,4,6,8\n",
        "map.csv": "feature,name\n1_at,A\n2_at,A\n3_at,---\n9_at,B\n",
    }
    matrix = load_test_cohort(spec=COHORT_YAML + "feature_map: map.csv\nduplicate_features: mean\n", **files).matrix
    assert (matrix.features, matrix.values[4].tolist()) == (("A", "X3_at", "X4_at"), [2, 5, 7])


PLATFORM_TSV = "ID\tName\tGene symbol\n1_at\tfirst probe\tA\n2_at\tsecond probe\tA /// B\n3_at\tcontrol\t\n"


@pytest.mark.parametrize(
    "text",
    [
        f"^Annotation\n#ID = probe\n!platform_table_begin\n{PLATFORM_TSV}!platform_table_end\n",
        "#ID = the id of a probe\n" * 5 + PLATFORM_TSV,
        "symbol,probe_id\nA,1_at\nA /// B,2_at\n",
    ],
    ids=["annotation", "full table", "two columns"],
)
def test_platform_table_is_accepted_as_feature_map(text):
    files = {"matrix.csv": "id,1_at,2_at,3_at\nx,1,3,5\n", "map.csv": text}
    assert load_test_cohort(spec=COHORT_YAML + "feature_map: map.csv\n", **files).matrix.features == (
        "A",
        "A /// B",
        "3_at",
    )


@pytest.mark.parametrize(
    ("text", "code"),
    [("feature,name\nPGR,A\nPGR,B\n", "repeated-feature"), ("feature,name\nA,PGR\n", "unused-feature-map")],
)
def test_invalid_feature_map_is_rejected(text, code):
    assert (
        get_only_problem(load_test_cohort, spec=COHORT_YAML + "feature_map: map.csv\n", **{"map.csv": text}).code
        == code
    )


@pytest.mark.parametrize("path", ["../samples.csv", "/etc/passwd"])
def test_path_outside_upload_is_rejected(path):
    assert get_only_problem(load_test_cohort, spec=COHORT_YAML.replace("samples.csv", path)).code == "unreadable-file"


def test_errors_in_plan_and_referenced_files_are_all_reported():
    files = {
        "plan.yaml": PLAN_YAML + "sed: 1\n",
        "signature.yaml": SIGNATURE_YAML + "asay: x\n",
        "cohort.yaml": COHORT_YAML,
    }
    assert [problem.file for problem in collect_problems(load_plan, make_upload(files))] == [
        *list(files)[:2],
        "samples.csv",
    ]


def test_directory_without_plan_suggests_init(tmp_path):
    assert "prespec init" in get_only_problem(load_study, tmp_path).mend
