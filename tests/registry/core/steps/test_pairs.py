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

SPECIMENS = make_cohort({"a": [3, 1, NAN], "b": [2, 1, 2], "c": [5, 0, 1]})
PAIRS_STEP = {"kind": "pairs", "pairs": [["a", "b"], ["b", "c"], ["a", "c"]]}


def test_score_is_fraction_of_strictly_greater_pairs(tmp_path):
    spec = load_signature_files(
        tmp_path, PAIRS_STEP | {"pairs": "p.csv"}, files={"p.csv": "first,second\na,b\nb,c\na,c\n"}
    )
    assert spec == make_signature(PAIRS_STEP)
    assert predict_cohort(spec, SPECIMENS).score == pytest.approx([1 / 3, 2 / 3, NAN], nan_ok=True)


def test_pairs_with_missing_feature_are_skipped():
    assert compute_scores(PAIRS_STEP | {"max_missing": 0.5, "missing": "skip"}, SPECIMENS)[2] == 1


@pytest.mark.parametrize(("pairs", "message"), [([["a", "a"]], "with itself"), ([["a", "b"]] * 2, "twice")])
def test_invalid_pairs_are_rejected(pairs, message):
    assert message in get_error_message(make_signature, PAIRS_STEP | {"pairs": pairs})
