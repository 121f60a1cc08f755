import pytest

from tests.support.signature_factories import (
    NAN,
    compute_scores,
    get_error_message,
    load_signature_files,
    make_cohort,
    make_signature,
    predict_cohort,
)

SPECIMENS = make_cohort({"A": [1, 3, NAN], "B": [10, 20, 30]}, age=[50, 60, 70])
LINEAR_STEP = {"kind": "linear", "weights": {"A": 2, "B": -0.1, "age": 0.01}, "intercept": 1}


def test_reads_features_and_covariates():
    assert compute_scores(LINEAR_STEP, SPECIMENS) == pytest.approx([2.5, 5.6, NAN], nan_ok=True)


def test_table_provides_centers_scales_and_intercept(tmp_path):
    table = "feature,weight,center,scale\n(Intercept),5,,\nA,2,1,4\nB,1,20,10\n"
    spec = load_signature_files(tmp_path, {"kind": "linear", "weights": "w.csv"}, files={"w.csv": table})
    assert predict_cohort(spec, SPECIMENS).score[:2] == pytest.approx([4, 6])


def test_duplicate_intercept_is_rejected(tmp_path):
    step = {"kind": "linear", "weights": "w.csv", "intercept": 5}
    assert "Remove one of them" in get_error_message(
        load_signature_files, tmp_path, step, files={"w.csv": "feature,weight\n(Intercept),5\nA,2\n"}
    )


@pytest.mark.parametrize(
    ("missing_options", "expected"),
    [
        ({"max_missing": 0.34, "missing": "skip"}, -1.3),
        ({"max_missing": 0.34, "missing": 4}, 6.7),
        ({"max_missing": 0.34, "missing": {"A": 4, "B": 9}}, 6.7),
        ({"max_missing": 1, "missing": {"B": 9}}, NAN),
        ({"max_missing": 0.33, "missing": {"A": 4}}, NAN),
        ({"max_missing": 0.33, "missing": "skip"}, NAN),
    ],
)
def test_missing_inputs_are_skipped_or_imputed_up_to_limit(missing_options, expected):
    assert compute_scores(LINEAR_STEP | missing_options, SPECIMENS)[2] == pytest.approx(expected, nan_ok=True)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"max_missing": 0.1}, "must be set together"),
        ({"missing": "skip"}, "must be set together"),
        ({"max_missing": 0.1, "missing": "mean"}, "`skip`, or a number"),
        ({"max_missing": 0.1, "missing": {"C": 1}}, "'C' is in `missing`, but is not an input"),
        ({"max_missing": 0.1, "missing": {"A": "low"}}, "for 'A' must be a number"),
        ({"center": {"C": 1}}, "no weight"),
        ({"scale": {"A": 0}}, "above 0"),
        ({"weights": {"A": "nan"}}, "finite"),
        ({"wieghts": {}}, "Did you mean 'weights'"),
    ],
)
def test_invalid_linear_step_is_rejected(change, message):
    assert message in get_error_message(make_signature, LINEAR_STEP | change)
