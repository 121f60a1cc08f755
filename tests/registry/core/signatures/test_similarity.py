import numpy as np
import pytest

from registry.core.signatures.similarity import are_rank_correlated, have_similar_inputs

SCORES, NOISE = np.random.default_rng(1).normal(size=(2, 200))


@pytest.mark.parametrize(
    ("second", "expected"),
    [
        (np.exp(SCORES), True),
        (-SCORES, True),
        (SCORES + 0.1 * NOISE, True),
        (SCORES + NOISE, False),
        (np.ones(200), False),
        (np.where(np.arange(200) < 5, SCORES, np.nan), False),
    ],
    ids=["rescaled", "reversed", "small noise", "moderately correlated", "constant", "too few scored"],
)
def test_rank_correlation_detects_equivalent_scores(second, expected):
    assert are_rank_correlated(SCORES, second) is expected


@pytest.mark.parametrize(
    ("first", "second", "expected"), [("abcde", "abcdf", True), ("a", "ab", False), ("", "", False)]
)
def test_input_overlap_must_exceed_half(first, second, expected):
    assert have_similar_inputs(first, second) is expected
