import pytest

from registry.core.scoring import run_steps
from tests.support.signature_factories import (
    NAN,
    compute_scores,
    make_cohort,
    make_formula_step,
    make_signature,
    predict_cohort,
)

SPECIMENS = make_cohort({"a": [1, NAN, NAN], "b": [3, 3, NAN], "c": [8, 5, 5]})


def test_non_finite_score_is_missing():
    assert compute_scores(make_formula_step("log(x) + 1 / (x - 2)"), make_cohort(x=[1, 0, -1, 2])) == pytest.approx(
        [-1, NAN, NAN, NAN], nan_ok=True
    )


def test_later_step_can_clamp_log_of_zero():
    spec = make_signature(make_formula_step("log2(x)", name="logged"), make_formula_step("max(logged, -5)"))
    assert predict_cohort(spec, make_cohort(x=[0, 4])).score.tolist() == [-5, 2]


def test_step_shadows_input_only_in_later_steps():
    spec = make_signature(make_formula_step("a + 1", name="a"), make_formula_step("10 * a"))
    assert spec.inputs == ("a",)
    assert predict_cohort(spec, SPECIMENS).score[0] == 20


@pytest.mark.parametrize(("missing", "expected"), [("skip", [4, 4, NAN]), (1, [4, 3, NAN])])
def test_missing_inputs_are_skipped_or_imputed(missing, expected):
    step = make_formula_step("mean(a, b, c)", max_missing=0.5, missing=missing)
    assert compute_scores(step, SPECIMENS) == pytest.approx(expected, nan_ok=True)


@pytest.mark.parametrize("label", [3, "3"])
def test_each_input_is_imputed_with_its_own_number_or_label(label):
    missing = {"a": 5, "b": 7, "grade": label}
    signature = make_signature(make_formula_step("a + 10 * b + 100 * (grade == '3')", max_missing=1, missing=missing))
    result = run_steps(signature, make_cohort({"a": [1, NAN, NAN], "b": [3, 3, NAN]}, grade=[None, "2", "3"]))
    assert result.values["score"].tolist() == [131, 35, 175]
    assert {name: mask.tolist() for name, mask in result.imputed_inputs.items()} == {
        "a": [False, True, True],
        "b": [False, False, True],
        "grade": [True, False, False],
    }
