import pytest

from evaluations.core.precision import infer_decimals, is_consistent, round_to_decimals
from evaluations.core.results import Estimate


@pytest.mark.parametrize(
    ("exact", "released", "decimals", "expected"),
    [
        (0.7349, 0.73, 2, True),
        (0.735, 0.73, 2, True),
        (0.7351, 0.73, 2, False),
        (0.7249, 0.73, 2, False),
        (124.0, 120.0, -1, True),
        (0.73 + 1e-12, 0.73, None, True),
        (0.7301, 0.73, None, False),
        (None, None, 2, True),
        (0.73, None, 2, False),
    ],
)
def test_is_consistent_uses_released_precision(exact, released, decimals, expected):
    assert is_consistent(exact, released, decimals) is expected


def test_estimate_without_decimals_is_exact():
    estimate = Estimate.model_validate({"metric": "auc", "estimate": 0.73})
    assert not estimate.is_consistent_with("estimate", 0.731)
    assert estimate.model_copy(update={"decimals": {"estimate": 2}}).is_consistent_with("estimate", 0.731)


def test_round_to_decimals_drops_sign_of_zero():
    assert repr(round_to_decimals(-0.001, 2)) == "0.0"


def test_infer_decimals_finds_last_nonzero_digit():
    assert [infer_decimals(value) for value in (0.25, 120.0, 0.0, 3e-7)] == [2, -1, 0, 7]
