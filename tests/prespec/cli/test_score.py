import pytest
from click.testing import CliRunner

from prespec.cli import main
from tests.support.signature_factories import make_formula_step, write_signature_files

SIGNATURE_FIELDS = {
    "risk": {"kind": "cox", "baseline_survival": {"5 years": 0.5, "1 year": 0.75}},
    "groups": {"cuts": [0], "labels": ["low", "high"]},
}
COHORT_YAML = "{name: Simulated, design: convenience, samples: s.csv, id: id, covariates: {A: number, grade: category}}"


@pytest.fixture
def score_command(tmp_path):
    def run_score(text, table, *options, name="t.csv", files=None, **fields):
        signature = write_signature_files(
            tmp_path, make_formula_step(text), files={name: table, **(files or {})}, **fields
        )
        return CliRunner().invoke(
            main, ["score", str(signature), str(tmp_path / name), *options], catch_exceptions=False
        )

    return run_score


@pytest.mark.parametrize(
    "table",
    [
        "gene,001,01\nA,2,NA\nB,2,1\nC,5,5\n",
        "id;B;A\n001;2,0;2\n01;1;\n",
        "id,A,note,B\n001,2,fine,2\n01,,haemolysed,1\n",
        '"","id","A","note","B"\n"1","001",2,"fine",2\n"2","01",NA,"haemolysed",1\n',
        "site,Sample ID,A,B\nNorth,001,2,2\nNorth,01,,1\n",
    ],
)
def test_score_reads_table_or_matrix_in_either_orientation(score_command, table):
    result = score_command("A - B", table, **SIGNATURE_FIELDS)
    assert result.stdout == "id,score,risk,group\n001,0.0,0.5,high\n01,,,\n"
    assert "1 of 2 specimens have no score" in result.stderr


def test_horizon_option_selects_risk(score_command):
    row = score_command("A", "id,A\ns,0\n", "--horizon", "12 months", **SIGNATURE_FIELDS).stdout.split()[1].split(",")
    assert (float(row[2]), row[3]) == (pytest.approx(0.25), "high")
    assert score_command("A", "id,A\ns,0\n", "--horizon", "3 years", **SIGNATURE_FIELDS).exit_code == 2


def test_single_specimen_cohort_is_scored_without_other_category_levels(score_command):
    result = score_command(
        "A + (grade == 'high')", COHORT_YAML, name="c.yaml", files={"s.csv": "id,A,grade\ns,1,low\n"}
    )
    assert result.stdout == "id,score,risk,group\ns,1.0,,\n"


def test_labels_with_different_coding_are_rejected(score_command):
    table = "id,grade,A\ns,I,1\nt,III,1\n"
    assert score_command("A + (grade == 'III')", table).stdout.endswith("s,1.0,,\nt,2.0,,\n")
    result = score_command("A + (grade == '3')", table)
    assert (result.exit_code, result.stdout) == (2, "")
    assert "never occurs" in result.stderr


def test_ids_are_escaped_against_formula_injection(score_command):
    assert score_command("-A", "id,A\n=SUM(1),1\n").stdout.endswith("'=SUM(1),-1.0,,\n")


@pytest.mark.parametrize(
    ("table", "fields", "message"),
    [
        ("id,A\ns,1\n", {}, "'B' is not among"),
        ("id,A,B\ns,1,1\ns,2,2\n", {}, "'s'"),
        ("gene,a,b\nA,1,2\nB,3,4\n", {}, "orientation is ambiguous"),
        ("id,A,B\ns,1,<1\nt,1,2\n", {}, "line 2"),
        ("id,A,B\ns,1,1\n", {"test_vectors": [{"A": 1, "B": 1, "expected_score": 3}]}, "fails 1 of its 1"),
    ],
)
def test_score_rejects_invalid_input(score_command, table, fields, message):
    result = score_command("A + B", table, **fields)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr
