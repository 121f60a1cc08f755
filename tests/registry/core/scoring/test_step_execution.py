from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from registry.core.scoring import evaluate_include_formula, get_input_values, run_steps
from tests.support.signature_factories import (
    NAN,
    compute_scores,
    get_error_message,
    make_cohort,
    make_formula_step,
    make_signature,
    predict_cohort,
    simulate_genes,
)

CLINICAL_COHORT = make_cohort({"ESR1": [1, 2, 3]}, age=[40, 75, NAN], grade=["1", "3", None])


def test_mangled_name_is_matched_with_note():
    result = run_steps(
        make_signature(make_formula_step("`HLA-A` + `219340_s_at`")), make_cohort({"HLA.A": [1], "X219340_s_at": [2]})
    )
    assert result.values["score"].tolist() == [3]
    assert "'HLA-A' as 'HLA.A'" in result.notes[0]


def test_date_or_duplicate_name_fails_only_if_feature_is_read():
    specimens = make_cohort(pd.DataFrame([[1, 2, 3, 4]], columns=["A", "B", "B", "2-Sep"]))
    assert compute_scores(make_formula_step("A"), specimens).tolist() == [1]
    assert "duplicate_features" in get_error_message(compute_scores, make_formula_step("B"), specimens)
    assert "Excel" in get_error_message(compute_scores, make_formula_step("SEPT2"), specimens)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("grade == 'III'", "never occurs"),
        ("grade in ['1', '2']", "'2', which never occurs"),
        ("0.4 * grade", "used as a number"),
        ("grade >= 2", "used as a number"),
        ("age == 'old'", "is a number"),
    ],
)
def test_covariate_type_or_label_mismatch_is_rejected(text, message):
    assert message in get_error_message(compute_scores, make_formula_step(text), CLINICAL_COHORT)
    assert message in get_error_message(evaluate_include_formula, text, CLINICAL_COHORT)


def test_absent_label_is_accepted_if_another_cohort_has_superset():
    spec, full_cohort = make_signature(make_formula_step("grade == '2'")), make_cohort(grade=["1", "2", "3"])
    assert run_steps(spec, CLINICAL_COHORT, other_cohorts=[CLINICAL_COHORT, full_cohort]).values["score"][
        :2
    ].tolist() == [0, 0]
    assert "never occurs" in get_error_message(
        run_steps, spec, make_cohort(grade=["I", "II"]), other_cohorts=[full_cohort]
    )


def test_failed_assay_has_no_score_despite_imputation():
    failed_assay_cohort = replace(make_cohort({"A": [NAN, NAN]}, age=[1, 2]), assayed=np.array([True, False]))
    assert compute_scores(make_formula_step("A", max_missing=1, missing=5), failed_assay_cohort) == pytest.approx(
        [5, NAN], nan_ok=True
    )
    assert compute_scores(make_formula_step("age"), failed_assay_cohort).tolist() == [1, 2]


def test_include_excludes_specimens_with_missing_result():
    assert evaluate_include_formula("age < 70 or grade == '3'", CLINICAL_COHORT).tolist() == [True, True, False]
    assert evaluate_include_formula("not age >= 70", CLINICAL_COHORT).tolist() == [True, False, False]
    assert get_error_message(evaluate_include_formula, "age <", CLINICAL_COHORT).startswith("include: At character 6")


def test_input_values_are_not_standardized():
    input_values = get_input_values(
        make_signature(make_formula_step("esr1 + age * (grade == '3')"), standardize="z-score"), CLINICAL_COHORT
    )
    assert input_values.iloc[1].to_dict() == {"esr1": 2, "age": 75, "grade": "3"}


@pytest.mark.parametrize(
    ("method", "standardize_column"),
    [
        ("z-score", lambda feature_values: (feature_values - feature_values.mean()) / feature_values.std(ddof=1)),
        ("median-center", lambda feature_values: feature_values - feature_values.median()),
        ("min-max", lambda column: (column - column.min()) / (column.max() - column.min())),
        ("robust-min-max", lambda column: (column - column.quantile(0.025)) / np.ptp(column.quantile([0.025, 0.975]))),
    ],
)
def test_standardization_matches_reference_in_any_row_order(method, standardize_column):
    data = simulate_genes(31, 3).assign(flat=0.1)
    data.loc[0, "G1"] = NAN
    spec, age = make_signature(make_formula_step("G0 - G1 + flat + age"), standardize=method), np.arange(31)
    score = predict_cohort(spec, make_cohort(data, age=age)).score
    assert score == pytest.approx(standardize_column(data.G0) - standardize_column(data.G1) + age, nan_ok=True)
    np.testing.assert_array_equal(predict_cohort(spec, make_cohort(data[::-1], age=age[::-1])).score[::-1], score)


def test_standardize_uses_covariates_if_no_feature_is_read():
    assert predict_cohort(
        make_signature(make_formula_step("x"), standardize="z-score"), make_cohort(x=[1, 2, 3])
    ).score.tolist() == [-1, 0, 1]


def test_ranks_are_computed_after_standardizing_all_features():
    data, step = simulate_genes(9, 20) * np.arange(1, 21), {"kind": "gene_set", "genes": ["G3"], "method": "rank"}
    expected = ((data - data.mean()) / data.std()).rank(axis=1, pct=True).G3
    assert predict_cohort(make_signature(step, standardize="z-score"), make_cohort(data)).score == pytest.approx(
        expected
    )


def test_absent_input_error_lists_example_names():
    assert "Names in the cohort include '1001_at'" in get_error_message(
        compute_scores, make_formula_step("ESR1"), make_cohort({"1001_at": [1]})
    )
