"""Feature selection steps. There is one module per kind.

Each module has a function of `(step, dataset, training_rows_by_split, column_sets_by_split)`. For each training set,
`column_sets_by_split` holds the column sets retained by the previous steps, and the result holds the subset of each at
every size in `step.top`, in ascending order of size. A `subnetwork` step, which is always the last, returns
subnetworks instead of columns.
"""

from collections.abc import Callable, Sequence
from typing import Any

from evaluations.core.training.dataset import Dataset
from evaluations.core.training.selection import intersection, rfe, subnetwork, univariate
from evaluations.core.training.subnetworks import Subnetwork
from registry.core.base.array_types import IntArray
from registry.core.specs.recipe import Selection

SelectedInputs = IntArray | tuple[Subnetwork, ...]
"""The inputs of a learner: candidate indices, or subnetworks."""

SELECTORS: dict[str, Callable[[Any, Dataset, Sequence[IntArray], Any], Sequence[Sequence[SelectedInputs]]]] = {
    "univariate": univariate.select_by_univariate_test,
    "intersection": intersection.select_by_intersection,
    "rfe": rfe.select_by_elimination,
    "subnetwork": subnetwork.select_subnetworks,
}


def select_features(
    steps: Sequence[Selection], dataset: Dataset, training_rows_by_split: Sequence[IntArray]
) -> Sequence[Sequence[SelectedInputs]]:
    """Return, for each training set, the inputs retained by all `steps`: one selection per size in the recipe.

    `training_rows_by_split` holds each training set's rows of `dataset`.
    """
    selections_by_split: Sequence[Sequence[SelectedInputs]] = [[dataset.candidates] for _ in training_rows_by_split]
    for step in steps:
        selections_by_split = SELECTORS[step.kind](step, dataset, training_rows_by_split, selections_by_split)
    return selections_by_split
