"""Recursive feature elimination (Guyon et al. 2002), ranked by the standardized weights of a ridge model."""

from collections.abc import Sequence

import numpy as np

from evaluations.core.training.association import select_strongest
from evaluations.core.training.dataset import Dataset
from evaluations.core.training.penalized_regression import fit_penalized
from evaluations.core.training.training_set import TrainingSet
from registry.core.base.array_types import IntArray
from registry.core.specs.recipe import Elimination


def select_by_elimination(
    step: Elimination,
    dataset: Dataset,
    training_rows_by_split: Sequence[IntArray],
    column_sets_by_split: list[list[IntArray]],
) -> list[list[IntArray]]:
    return [
        [
            selected_columns
            for columns in column_sets
            for selected_columns in _eliminate_features(step, TrainingSet.from_dataset(dataset, training_rows, columns))
        ]
        for training_rows, column_sets in zip(training_rows_by_split, column_sets_by_split, strict=True)
    ]


def _eliminate_features(step: Elimination, training_set: TrainingSet) -> list[IntArray]:
    """Return the columns of `training_set` retained at each size in `step.top`, from a single elimination sequence."""
    retained_indices = np.flatnonzero(training_set.features.values.any(axis=0))
    by_size = []
    for size in reversed(step.top):
        while len(retained_indices) > size:
            features = training_set.features.values[:, retained_indices]
            [weights] = fit_penalized(
                training_set.unpenalized_columns, features, training_set.likelihood, (step.penalty,), l1_ratio=0
            )
            remaining_count = max(size, len(retained_indices) - max(1, int(step.drop * len(retained_indices))))
            retained_indices = retained_indices[
                np.sort(
                    select_strongest(
                        np.abs(weights[-len(retained_indices) :]), np.arange(len(retained_indices)), remaining_count
                    )
                )
            ]
        by_size.append(training_set.columns[retained_indices])
    return by_size[::-1]
