"""Tests of inputs that a cohort has under another name: gene aliases, data types and model terms."""

from dataclasses import replace

import numpy as np
import pytest

from registry.core.base.files import DiskFile
from registry.core.scoring import run_steps
from registry.core.scoring.input_resolution import list_read_columns
from registry.core.scoring.standalone import read_specimens
from tests.support.signature_factories import (
    NAN,
    compute_scores,
    get_error_message,
    load_signature_files,
    make_cohort,
    make_formula_step,
    make_signature,
    predict_cohort,
)

HGNC_ROWS = """\
ERBB2\tApproved\t"HER2|NEU"\tNGL\tENSG00000141736
CTSV\tApproved\t"CTSU|SHARED"\tCTSL2\t
NEU1\tApproved\t"SHARED|CTSV"\tNEU\t
RENBP\tApproved\tAGE\t\t
OLD1\tEntry Withdrawn\tHER2\t\t
"""
HGNC_TABLES = [
    "symbol\tstatus\talias_symbol\tprev_symbol\tensembl_gene_id\n" + HGNC_ROWS,
    "Approved symbol\tStatus\tAlias symbols\tPrevious symbols\tEnsembl gene ID\n" + HGNC_ROWS.replace("|", ", "),
]
CLINICAL_COHORT = make_cohort(
    {"ESR1": [2, 3, 4]},
    grade=["1", "3", None],
    meno=["post menopause", "pre", "pre"],
    nodes=[1, 4, 2],
    ER=["0", "1", "1"],
)


def load_with_aliases(directory, formula, table=HGNC_TABLES[0]):
    return load_signature_files(
        directory, make_formula_step(formula), files={"hgnc.txt": table}, gene_aliases="hgnc.txt"
    )


def make_linear_step(*terms):
    return {"kind": "linear", "weights": dict.fromkeys(terms, 1)}


@pytest.mark.parametrize("table", HGNC_TABLES, ids=["complete-set", "custom-download"])
def test_only_unambiguous_aliases_of_inputs_are_locked(tmp_path, table):
    signature = load_with_aliases(tmp_path, "HER2 + CTSL2 + NEU + SHARED + age", table)
    assert signature.to_document()["gene_aliases"] == {
        "HER2": ["ERBB2", "ENSG00000141736", "NGL"],
        "CTSL2": ["CTSV", "CTSU"],
        "NEU": ["NEU1"],
    }


@pytest.mark.parametrize(
    ("name", "features", "expected"),
    [
        ("HER2", ["HERC2", "ERBB2"], "ERBB2"),
        ("HER2", ["ERBB2", "HER2"], "HER2"),
        ("HER2", ["NGL", "ERBB2"], "ERBB2"),
        ("ERBB2", ["NEU", "Her2"], "Her2"),
        ("HER2", ["HERC2", "ENSG00000141736.14"], "ENSG00000141736.14"),
    ],
)
def test_alias_resolves_to_same_gene(tmp_path, name, features, expected):
    signature, cohort = load_with_aliases(tmp_path, name), make_cohort({features[0]: [1], features[1]: [2]})
    result = run_steps(signature, cohort)
    assert result.values["score"].tolist() == [2]
    assert list_read_columns(signature, cohort) == [expected]
    assert (f"'{name}' as '{expected}'" in "".join(result.notes)) == (name != expected)


@pytest.mark.parametrize(("formula", "features"), [("HER2 + ERBB2", ["ERBB2"]), ("ERBB2", ["NGL", "HER2"])])
def test_alias_match_must_be_one_to_one(tmp_path, formula, features):
    cohort = make_cohort({name: [1] for name in features})
    assert "More than one" in get_error_message(run_steps, load_with_aliases(tmp_path, formula), cohort)


def test_table_without_hgnc_columns_is_rejected(tmp_path):
    assert "HGNC's complete set" in get_error_message(load_with_aliases, tmp_path, "HER2", "gene,weight\nA,1\n")


def test_data_type_is_optional_if_unique_and_limits_ranks():
    cohort = make_cohort({"cn:A": [9], "cn:B": [8], "rna:A": [1], "rna:C": [2]})
    cohort = replace(cohort, matrix=replace(cohort.matrix, data_types=("cn", "rna")))
    assert compute_scores(make_formula_step("B + C + `rna:A`"), cohort).tolist() == [11]
    assert "'cn:A' or 'rna:A'" in get_error_message(compute_scores, make_formula_step("A"), cohort)
    step = {"kind": "gene_set", "genes": ["C"], "method": "rank"}
    assert compute_scores(step, cohort).tolist() == [1]
    assert "several data types" in get_error_message(compute_scores, step | {"genes": ["B", "C"]}, cohort)


@pytest.mark.parametrize(
    ("term", "expected", "columns"),
    [
        *((term, [0, 1, NAN], ["grade"]) for term in ("grade3", "factor(grade)3", "grade_3", "C(grade)[T.3]")),
        ("menopost menopause", [1, 0, 0], ["meno"]),
        ("menopost.menopause", [1, 0, 0], ["meno"]),
        ("ER1", [0, 1, 1], ["ER"]),
        ("as.factor(nodes)4", [0, 1, 0], ["nodes"]),
        ("grade3:nodes", [0, 4, NAN], ["grade", "nodes"]),
        ("ESR1:I(nodes^2)", [2, 48, 16], ["ESR1", "nodes"]),
        ("log(nodes + 1)", np.log([2, 5, 3]), ["nodes"]),
    ],
)
def test_model_term_is_computed_from_covariates(term, expected, columns):
    assert compute_scores(make_linear_step(term), CLINICAL_COHORT) == pytest.approx(expected, nan_ok=True)
    assert list_read_columns(make_signature(make_linear_step(term)), CLINICAL_COHORT) == columns


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("gradeIII", "'III', which never occurs"),
        ("nodes2", "is not among"),
        ("ERBB2", "is not among"),
        ("1:100:A:G", "is not among"),
        ("grade:nodes", "used as a number"),
    ],
)
def test_term_that_cohort_cannot_supply_is_rejected(term, message):
    assert message in get_error_message(compute_scores, make_linear_step(term), CLINICAL_COHORT)


def test_level_may_occur_only_in_another_cohort():
    other_cohort = make_cohort(grade=["1", "2", "3"])
    result = run_steps(make_signature(make_linear_step("grade2")), CLINICAL_COHORT, other_cohorts=[other_cohort])
    assert result.values["score"] == pytest.approx([0, 0, NAN], nan_ok=True)


def test_table_is_scored_through_terms_aliases_and_absent_genes(tmp_path):
    step = make_linear_step("grade3", "grade3:age", "HER2", "ABSENT") | {"max_missing": 0.25, "missing": "skip"}
    signature = make_signature(step, gene_aliases={"HER2": ["ERBB2"]})
    (tmp_path / "table.csv").write_text("id,grade,age,ERBB2,site\na,2,50,1,north\nb,3,60,2,south\n")
    result = read_specimens(DiskFile(tmp_path / "table.csv"), signature).run_steps(signature)
    assert result.values["score"].tolist() == [1, 63]
    cohort = make_cohort({"ERBB2": [1, 2]}, grade=["2", "3"], age=[50, 60])
    assert predict_cohort(signature, cohort).score.tolist() == [1, 63]
