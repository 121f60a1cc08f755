"""Selection of the candidates with the strongest univariate association with an endpoint."""

from collections.abc import Sequence

import numpy as np

from evaluations.core.training.association import compute_associations, get_default_test, select_strongest
from evaluations.core.training.dataset import Dataset
from registry.core.base.array_types import FloatArray, IntArray
from registry.core.specs.recipe import TestKind, Univariate


def select_by_univariate_test(
    step: Univariate,
    dataset: Dataset,
    training_rows_by_split: Sequence[IntArray],
    column_sets_by_split: list[list[IntArray]],
) -> list[list[IntArray]]:
    strengths = compute_test_strength(dataset, training_rows_by_split, step.test, step.endpoint, step.p)
    return [
        [
            selected_columns
            for columns in column_sets
            for selected_columns in _select_in_groups(step, dataset, feature_strength, columns)
        ]
        for feature_strength, column_sets in zip(strengths, column_sets_by_split, strict=True)
    ]


def _select_in_groups(
    step: Univariate, dataset: Dataset, feature_strength: FloatArray, columns: IntArray
) -> list[IntArray]:
    """Return the strongest of `columns` at each size in `step.top`, overall or within each data type of `dataset`."""
    groups = [np.intersect1d(columns, group) for group in dataset.pool.data_types.values()] if step.per else [columns]
    selections_by_group = [select_for_each_size(feature_strength, group, step.top) for group in groups]
    return [np.concatenate(selections) for selections in zip(*selections_by_group, strict=True)]


def compute_test_strength(
    dataset: Dataset,
    training_rows_by_split: Sequence[IntArray],
    kind: TestKind | None,
    endpoint: str | None,
    p: float | None,
) -> FloatArray:
    """Return the absolute score statistics (training sets by features), or 0 where the p-value is not below `p`.

    `kind` defaults to the endpoint type's test, and `endpoint` to that of `dataset`. `training_rows_by_split` holds
    each training set's rows.
    """
    outcome = dataset.outcomes[endpoint or dataset.endpoint]
    associations = compute_associations(
        dataset.values, outcome, training_rows_by_split, kind or get_default_test(outcome), dataset.horizon
    )
    magnitudes = np.abs(associations.z, out=associations.z)
    if p is not None:
        magnitudes *= magnitudes > associations.compute_critical_z(p)[:, None]
    return magnitudes


def select_for_each_size(
    feature_strength: FloatArray, columns: IntArray, sizes: Sequence[int] | None
) -> list[IntArray]:
    ranked_columns = select_strongest(feature_strength, columns, max(sizes) if sizes else None)
    return [ranked_columns[:size] for size in sizes] if sizes else [ranked_columns]
