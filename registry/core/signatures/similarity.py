"""Similarity of two signatures, measured by their inputs and scores and never by their names."""

from collections.abc import Collection
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from registry.core.base.array_types import FloatArray

MIN_RANK_CORRELATION = 0.95
"""Independently developed signatures of one biological process, such as proliferation, can correlate at 0.9."""
MIN_SPECIMEN_COUNT = 20


def have_similar_inputs(first_names: Collection[str], second_names: Collection[str]) -> bool:
    """Return whether the Jaccard index of the input names `first_names` and `second_names` exceeds 0.5."""
    return 2 * len({*first_names} & {*second_names}) > len({*first_names, *second_names})


def are_rank_correlated(first_scores: "FloatArray", second_scores: "FloatArray") -> bool:
    """Return whether the absolute Spearman correlation of `first_scores` and `second_scores` is at least
    MIN_RANK_CORRELATION.

    Return False if either is constant, or fewer than MIN_SPECIMEN_COUNT specimens have both scores.
    """
    import pandas as pd  # The web process needs only the function above.

    scores = pd.DataFrame({"first": first_scores, "second": second_scores}).dropna()
    if len(scores) < MIN_SPECIMEN_COUNT or scores.nunique().min() < 2:
        return False
    return bool(scores.corr("spearman").abs().to_numpy()[0, 1] >= MIN_RANK_CORRELATION)
