"""Validation of a signature against the expected scores in its test vectors."""

from decimal import Decimal

import numpy as np
import pandas as pd

from registry.core.base.array_types import BoolArray, FloatArray
from registry.core.base.errors import InputError, Problem
from registry.core.scoring.standalone import score_frame
from registry.core.specs.signature import Signature

FLOAT32_TOLERANCE = 1e-5
MIN_DECIMALS = 2
MAX_LISTED_FAILURES = 5


def compare_scores(scores: FloatArray, expected: FloatArray, rounding: float = 0) -> BoolArray:
    """Return a mask of the `scores` that equal `expected` within `rounding` plus single-precision error."""
    return np.abs(scores - expected) <= rounding + FLOAT32_TOLERANCE * np.maximum(
        np.abs(expected), np.abs(expected).mean()
    )


def check_test_vectors(signature: Signature) -> None:
    """Raise InputError unless `signature` reproduces the expected score of every test vector.

    Scores must match to the printed number of decimals (at least MIN_DECIMALS), or to 5 significant figures.
    """
    if not signature.test_vectors:
        return
    expected = np.array([vector.expected_score for vector in signature.test_vectors])
    scores = score_frame(signature, pd.DataFrame([vector.inputs for vector in signature.test_vectors]))
    decimals = max(MIN_DECIMALS, *(-int(Decimal(repr(value)).as_tuple().exponent) for value in expected.tolist()))
    if len(failed_rows := np.flatnonzero(~compare_scores(scores, expected, 0.5 * 10.0**-decimals))):
        examples = "; ".join(
            f"vector {row + 1} gives {'no score' if np.isnan(scores[row]) else format(scores[row], '.8g')}, "
            f"not {expected[row]:.8g}"
            for row in failed_rows[:MAX_LISTED_FAILURES]
        )
        raise InputError(
            Problem(
                "test-vectors-differ",
                f"The signature fails {len(failed_rows)} of its {len(expected)} test vectors: {examples}.",
                "Check the weights, the intercept and any centring against the original software, "
                f"and provide the expected scores to {MIN_DECIMALS} decimals or more.",
                key="test_vectors",
            )
        )
