import pytest

from tests.support.signature_factories import (
    NAN,
    compute_scores,
    get_error_message,
    make_cohort,
    make_signature,
    predict_cohort,
)

CALL_STEP = {"kind": "call", "column": "result", "levels": ["Low", "Intermediate", "High"]}


def test_levels_define_score_and_groups():
    call = make_signature(CALL_STEP)
    prediction = predict_cohort(call, make_cohort(result=["high", "LOW", None]))
    assert call.is_declared
    assert call.group_labels == ("Low", "Intermediate", "High")
    assert prediction.score == pytest.approx([2, 0, NAN], nan_ok=True)
    assert prediction.group.tolist() == [2, 0, -1]


def test_levels_match_numeric_column():
    assert compute_scores(CALL_STEP | {"levels": [2, 1]}, make_cohort(result=[1.0, 2.0])).tolist() == [1, 0]


def test_unlisted_value_is_shown_only_to_data_owner():
    with pytest.raises(ValueError, match="Unlisted values: 'Failed'") as error_info:
        compute_scores(CALL_STEP, make_cohort(result=["Low", "Failed"]))
    assert "Failed" not in str(error_info.value.problems[0].redact_row_details())


def test_duplicate_levels_are_rejected():
    assert "twice" in get_error_message(make_signature, CALL_STEP | {"levels": ["low", "Low"]})
