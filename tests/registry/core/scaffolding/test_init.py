import json
import re
import shutil

import pytest
import yaml
from click.testing import CliRunner

from prespec.cli import main
from registry.core.studies.directory import load_study
from tests.support.file_factories import FILE_FORMATS, collect_problems, write_delimited
from tests.support.reference_data import REFERENCE_DIRECTORY, needs_reference

SAMPLE_ROWS = [
    ["barcode", "chip", "age", "weight", "Centre", "OS_MONTHS", "OS_STATUS", "note: #1"],
    *(
        [
            f"P{index}",
            f"00{index}",
            40 + index,
            60.5 + index,
            "AB"[index % 2],
            3.5 * index,
            ["0:LIVING", "1:DECEASED"][index % 2],
            "a\u2028b" * index,
        ]
        for index in range(8)
    ),
]
MATRIX_ROWS = [
    ["gene", *(row[1] for row in SAMPLE_ROWS[1:])],
    *([gene, *(index + 0.25 for index in range(8))] for gene in "ABC"),
]
PLACEHOLDER_VALUES = {
    "name": "A score",
    "purpose": "prognostic",
    "population": "Anyone",
    "design": "convenience",
    "unit": "months",
    "event": "1:DECEASED",
    "censored": "0:LIVING",
    "horizons": "[1 year]",
    "above": "0.5",
    "funding": "None",
    "conflicts": "None",
    "prior_outcome_access": "false",
}


def run_init(study_directory):
    return CliRunner().invoke(main, ["init", str(study_directory)], catch_exceptions=False)


def fill_placeholders(study_directory, replacements):
    for path in study_directory.glob("*.yaml"):
        placeholder = re.compile(r"(\w+): +# FILL IN.*")
        path.write_text(
            placeholder.sub(lambda match: f"{match[1]}: {replacements[match[1]]}", path.read_text("utf-8")), "utf-8"
        )


def load_generated_yaml(study_directory, name):
    return yaml.safe_load((study_directory / f"{name}.yaml").read_text("utf-8"))


@pytest.fixture
def study_directory(tmp_path):
    (tmp_path / "b.csv").write_text(write_delimited(SAMPLE_ROWS), "utf-8")
    (tmp_path / "a.tsv.gz").write_bytes(FILE_FORMATS["gzip"](MATRIX_ROWS))
    (tmp_path / "Table 2.xlsx").write_bytes(FILE_FORMATS["excel"]([["Gene", "Coefficient"], ["A", 0.5], ["age", 0.01]]))
    return tmp_path


def test_generated_files_load_after_placeholders_are_filled(study_directory):
    assert run_init(study_directory).exit_code == 0
    fill_placeholders(study_directory, PLACEHOLDER_VALUES)
    inputs = load_study(study_directory)
    (cohort,) = inputs.cohorts
    assert inputs.signature.inputs == ("A", "age")
    assert (cohort.spec.id, cohort.spec.covariates, cohort.matrix.values.shape) == ("chip", {"age": "number"}, (8, 3))
    assert cohort.outcomes["os"].status.tolist() == [0, 1] * 4


def test_event_and_time_unit_are_left_as_placeholders(study_directory):
    run_init(study_directory)
    placeholders = dict.fromkeys(("unit", "event", "censored"))
    assert load_generated_yaml(study_directory, "cohort")["endpoints"] == {
        "os": {"time": "OS_MONTHS", "status": "OS_STATUS", **placeholders}
    }
    assert {f"endpoints.os.{key}" for key in placeholders} <= {
        problem.key for problem in collect_problems(load_study, study_directory)
    }


def test_comments_show_columns_and_values_but_no_ids(study_directory):
    run_init(study_directory)
    text = (study_directory / "cohort.yaml").read_text("utf-8")
    assert '"0:LIVING", "1:DECEASED"' in text
    assert re.search(r"# weight: number +# numbers from 60.5 to 67.5", text)
    assert "# site: Centre" in text
    assert "P3" not in text


def test_generated_files_reference_their_schemas(study_directory):
    run_init(study_directory)
    for name, key in {"signature": "steps", "cohort": "design", "plan": "hypotheses"}.items():
        path = (study_directory / f"{name}.yaml").read_text("utf-8").splitlines()[0].partition("$schema=")[2]
        assert key in json.loads((study_directory / path).read_text("utf-8"))["required"]


def test_existing_file_is_not_overwritten(study_directory):
    (study_directory / "plan.yaml").write_text("title: Mine\n")
    assert "Kept" in run_init(study_directory).output
    assert load_generated_yaml(study_directory, "plan") == {"title": "Mine"}


def test_unreadable_table_is_reported_and_skipped(study_directory):
    (study_directory / "old.csv").write_bytes("id,site\n1,Köln\n".encode("cp1252"))
    result = run_init(study_directory)
    assert (result.exit_code, load_generated_yaml(study_directory, "cohort")["samples"]) == (0, "b.csv")
    assert "old.csv: The file is not valid UTF-8 text." in result.stderr


PLATFORM_TEXT = (
    "^Annotation\n#ID = probe\n!platform_table_begin\nID\tGene title\tGene symbol\n"
    "A\tan oestrogen receptor\tESR1\nB\tthe same\tESR1\nC\ta marker\tMKI67\n!platform_table_end\n"
)


@pytest.mark.parametrize(("feature", "feature_map"), [("MKI67", "GPL1.annot"), ("C", None)])
def test_feature_map_is_set_only_if_weights_require_it(study_directory, feature, feature_map):
    (study_directory / "GPL1.annot").write_text(PLATFORM_TEXT)
    (study_directory / "Table 2.xlsx").write_bytes(FILE_FORMATS["excel"]([["Gene", "Coefficient"], [feature, 0.5]]))
    run_init(study_directory)
    assert load_generated_yaml(study_directory, "cohort").get("feature_map") == feature_map
    assert "1 of them in the cohort" in (study_directory / "signature.yaml").read_text("utf-8")


@pytest.mark.parametrize(
    ("name", "rows", "reason"),
    [
        ("Table 2.xlsx", [["Gene", "HR", "95% CI"], ["A", 1.5, "1.1 to 2"]], "take their natural logarithms"),
        ("S2.xlsx", [["Probe set ID", "Gene symbol", "HR", "P"], ["A", "B", 2, "<0.1"]], "their natural logarithms"),
        ("S2.xlsx", [["Probe set ID", "Gene symbol", "Coefficient"], ["A", "B", 1]], "correct column to 'feature'"),
        ("a.tsv.gz", [["gene", *"STUVWXYZ"], *MATRIX_ROWS[1:]], "use the same ids in both"),
    ],
)
def test_unused_file_is_reported_with_reason(study_directory, name, rows, reason):
    (study_directory / name).write_bytes(FILE_FORMATS["excel" if name.endswith("xlsx") else "gzip"](rows))
    result = run_init(study_directory)
    assert f"Not used: {name}" in result.stdout
    assert reason in result.stderr


def test_mostly_numeric_column_is_inferred_as_number(study_directory):
    rows = [[*row] for row in SAMPLE_ROWS]
    rows[1][3] = rows[2][5] = "ND"
    (study_directory / "b.csv").write_text(write_delimited(rows), "utf-8")
    run_init(study_directory)
    assert load_generated_yaml(study_directory, "cohort")["endpoints"]["os"]["time"] == "OS_MONTHS"
    assert re.search(
        r"# weight: number .* to 67.5; non-numeric cells: 1\b", (study_directory / "cohort.yaml").read_text("utf-8")
    )


def test_column_that_may_reveal_outcome_has_warning(study_directory):
    (study_directory / "b.csv").write_text(write_delimited(SAMPLE_ROWS).replace("Centre", "Cause of death"), "utf-8")
    run_init(study_directory)
    (warning_line,) = (
        line for line in (study_directory / "cohort.yaml").read_text("utf-8").splitlines() if "CAUTION" in line
    )
    assert "Cause of death" in warning_line


def test_check_accepts_cohort_without_plan(study_directory):
    run_init(study_directory)
    fill_placeholders(study_directory, PLACEHOLDER_VALUES)
    (study_directory / "plan.yaml").unlink()
    arguments = ["check", str(study_directory / "cohort.yaml")]
    assert "os: 4 events in 8 patients" in CliRunner().invoke(main, arguments).stdout
    assert json.loads(CliRunner().invoke(main, [*arguments, "--json"]).stdout)["features"] == 3
    (study_directory / "b.csv").write_text(write_delimited(SAMPLE_ROWS).replace("0:LIVING", "lost", 1), "utf-8")
    assert CliRunner().invoke(main, arguments).exit_code == 2


def test_directory_without_tables_is_not_modified(tmp_path):
    assert run_init(tmp_path).exit_code == 2
    assert not list(tmp_path.iterdir())


@needs_reference
@pytest.mark.parametrize(
    ("files", "id_column", "matrix", "outcome"),
    [
        ("formats/es0_*", "PATIENT_ID", "es0_data_expression_median.txt", "OS_STATUS"),
        ("formats/Leukemia*", "id", "Leukemia_hgu95av2.trim.gct", "class"),
        ("formats/GSE51280*", "geo_accession", "GSE51280_series_matrix.txt.gz", "bestresponse"),
        ("studies/transbig-76-genes/*.csv", "samplename", "expression.csv", "e.tdm"),
        ("studies/prostate-trial/*.csv", "id", None, "cens"),
    ],
)
def test_roles_of_real_files_are_detected(tmp_path, files, id_column, matrix, outcome):
    for path in REFERENCE_DIRECTORY.glob(files):
        shutil.copy(path, tmp_path)
    run_init(tmp_path)
    cohort = load_generated_yaml(tmp_path, "cohort")
    (endpoint,) = cohort["endpoints"].values()
    assert (cohort["id"], cohort.get("features")) == (id_column, matrix)
    assert outcome in (endpoint.get("status"), endpoint.get("column"))


@pytest.mark.parametrize("header", ["Array date", "Date of sequencing"])
def test_run_date_is_inferred_from_common_headers(tmp_path, header):
    (tmp_path / "samples.csv").write_text(f"id,{header}\na,2024-03-01\nb,2024-03-01\nc,2024-03-08\n")
    run_init(tmp_path)
    assert f"run_date: {header}" in (tmp_path / "cohort.yaml").read_text("utf-8")
