"""Selection of the candidates that pass several univariate tests, each of which can use a different endpoint."""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from evaluations.core.training.association import select_strongest
from evaluations.core.training.dataset import Dataset
from evaluations.core.training.selection.univariate import compute_test_strength, select_for_each_size
from registry.core.base.array_types import FloatArray, IntArray
from registry.core.specs.recipe import Intersection


def select_by_intersection(
    step: Intersection,
    dataset: Dataset,
    training_rows_by_split: Sequence[IntArray],
    column_sets_by_split: list[list[IntArray]],
) -> list[list[IntArray]]:
    strengths_by_split = np.stack(
        [
            compute_test_strength(dataset, training_rows_by_split, test.kind, test.endpoint, test.p)
            for test in step.tests
        ],
        axis=1,
    )
    return [
        [
            selected_columns
            for columns in column_sets
            for selected_columns in _intersect_selections(step, strengths, columns)
        ]
        for strengths, column_sets in zip(strengths_by_split, column_sets_by_split, strict=True)
    ]


def _intersect_selections(step: Intersection, strengths: FloatArray, columns: IntArray) -> list[IntArray]:
    columns_by_test = (
        select_strongest(test_strength, columns, test.top)
        for test_strength, test in zip(strengths, step.tests, strict=True)
    )
    return select_for_each_size(strengths.min(axis=0), reduce(np.intersect1d, columns_by_test), step.top)
