from dataclasses import replace

import numpy as np
import pytest

from registry.core.scoring import check_test_vectors, get_input_values
from tests.support.signature_factories import (
    NAN,
    get_error_message,
    load_signature_files,
    make_cohort,
    make_formula_step,
    make_signature,
    predict_cohort,
)

COUNTS = make_cohort({"A": [10, 0], "B": [30, 50], "C": [60, 150]}, age=[40, 50])
LENGTHS = {"A": 1000, "B": 3000, "C": 2000}
COUNTS_STEP = {"name": "total", "kind": "counts", "to": "cpm"}
REFERENCE_STEP = {"name": "reference", "kind": "reference_genes", "genes": ["B", "C"], "values": "log"}
SCORE_STEP = make_formula_step("A")


def score_cohort(cohort, *steps, **fields):
    return predict_cohort(make_signature(*steps, **fields), cohort).score


@pytest.mark.parametrize(
    ("step", "expected"),
    [
        (COUNTS_STEP, [100_000, 0]),
        (COUNTS_STEP | {"to": "log-cpm"}, np.log2([100_001, 1])),
        (COUNTS_STEP | {"to": "voom"}, np.log2([10.5e6 / 101, 0.5e6 / 201])),
        (COUNTS_STEP | {"to": "tpm", "lengths": LENGTHS}, [200_000, 0]),
        (COUNTS_STEP | {"to": "tpm", "lengths": {"A": 1000, "B": 3000}}, [500_000, 0]),
        (COUNTS_STEP | {"to": "log-tpm", "lengths": LENGTHS, "pseudocount": 0.5}, np.log2([200_000.5, 0.5])),
        (REFERENCE_STEP, [-35, -100]),
        (REFERENCE_STEP | {"values": "ct", "offset": 10}, [45, 110]),
        (REFERENCE_STEP | {"values": "linear"}, [np.log2(10 / np.sqrt(30 * 60)), NAN]),
        (REFERENCE_STEP | {"values": "linear", "pseudocount": 1}, np.log2([11, 1] / np.sqrt([31 * 61, 51 * 151]))),
    ],
)
def test_later_steps_read_normalized_features(step, expected):
    assert score_cohort(COUNTS, step, SCORE_STEP) == pytest.approx(expected, nan_ok=True)
    assert get_input_values(make_signature(step, SCORE_STEP), COUNTS).A.tolist() == pytest.approx(expected, nan_ok=True)


def test_normalization_steps_are_chained_before_standardization():
    assert score_cohort(COUNTS, COUNTS_STEP, REFERENCE_STEP, SCORE_STEP) == pytest.approx([-350_000, -500_000])
    assert score_cohort(COUNTS, COUNTS_STEP, make_formula_step("B"), standardize="min-max").tolist() == [1, 0]


def test_excluded_input_is_neither_normalized_nor_counted(tmp_path):
    score_step = make_formula_step("A / 1000 + age")
    assert "`exclude`" in get_error_message(score_cohort, COUNTS, COUNTS_STEP, score_step)
    files = {"vectors.csv": "id,A,other,age,expected_score\nv1,25,75,40,290\n"}
    signature = load_signature_files(
        tmp_path, COUNTS_STEP | {"exclude": "age"}, score_step, files=files, test_vectors="vectors.csv"
    )
    check_test_vectors(signature)
    assert predict_cohort(signature, COUNTS).score == pytest.approx([140, 50])


def test_total_covers_one_data_type():
    cohort = make_cohort({"cn:A": [-1], "rna:A": [25], "rna:B": [75]})
    cohort = replace(cohort, matrix=replace(cohort.matrix, data_types=("cn", "rna")))
    score_step = make_formula_step("`rna:A` + `cn:A`")
    assert score_cohort(cohort, COUNTS_STEP | {"exclude": "cn:A"}, score_step).tolist() == [249_999]
    assert "several data types" in get_error_message(score_cohort, cohort, COUNTS_STEP, score_step)


def test_specimen_without_reference_genes_is_not_imputed():
    cohort = make_cohort({"A": [5, 5, 5], "B": [1, NAN, NAN], "C": [3, 3, NAN]})
    step = REFERENCE_STEP | {"max_missing": 0.5, "missing": "skip"}
    scores = score_cohort(cohort, step, SCORE_STEP | {"max_missing": 1, "missing": 0})
    assert scores == pytest.approx([3, 2, NAN], nan_ok=True)


def test_weights_table_supplies_its_reference_genes(tmp_path):
    files = {"weights.csv": "symbol,group,weight\nA,target,2\nB,reference,\nC,reference,\n"}
    steps = (REFERENCE_STEP | {"genes": "weights.csv"}, {"kind": "linear", "weights": "weights.csv"})
    assert predict_cohort(load_signature_files(tmp_path, *steps, files=files), COUNTS).score.tolist() == [-70, -200]
    files = {"weights.csv": "symbol,weight\nA,2\n"}
    assert "marks no feature" in get_error_message(load_signature_files, tmp_path, *steps, files=files)


@pytest.mark.parametrize(
    ("features", "steps", "message"),
    [
        ({"A": [7.5], "B": [12.25]}, [COUNTS_STEP, SCORE_STEP], "as logarithms are"),
        ({"A": [-1], "B": [500]}, [COUNTS_STEP, SCORE_STEP], "negative values"),
        ({"A": [1], "B": [5]}, [COUNTS_STEP | {"to": "tpm", "lengths": {"B": 1}}, SCORE_STEP], "matches 'A'"),
        ({"A": [1]}, [COUNTS_STEP | {"to": "tpm"}, SCORE_STEP], "`lengths` is required"),
        ({"A": [1]}, [COUNTS_STEP], "Add a step after it"),
        ({"A": [1]}, [REFERENCE_STEP, COUNTS_STEP, SCORE_STEP], "Move 'total' up"),
        ({"A": [1]}, [COUNTS_STEP | {"exclude": "age"}, SCORE_STEP], "is not one of the signature's inputs"),
    ],
)
def test_invalid_normalization_is_rejected(features, steps, message):
    assert message in get_error_message(score_cohort, make_cohort(features), *steps)
