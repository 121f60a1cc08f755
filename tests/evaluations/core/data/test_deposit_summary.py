from types import SimpleNamespace

import numpy as np

from evaluations.core.data.deposit_summary import select_example_features
from registry.core.cohorts.cohort import Matrix


def select_examples(columns, patients=range(12)):
    matrix = Matrix(tuple(columns), np.column_stack(list(columns.values())).astype(float))
    return select_example_features(SimpleNamespace(matrix=matrix, patients=list(patients)), min_cell_size=5)


def test_example_features_exclude_those_below_minimum_cell_size():
    columns = {
        "ESR1": np.arange(12),
        "TP53": [1] * 5 + [0] * 7,
        "carried by four": [1] * 4 + [0] * 8,
        "measured in four": [1, 2, 3, 4] + [np.nan] * 8,
        "never measured": [np.nan] * 12,
    }
    assert select_examples(columns) == ["ESR1", "TP53"]
    assert select_examples(columns, patients=[0, 0, *range(1, 11)]) == ["ESR1"]


def test_example_features_are_evenly_spaced_regardless_of_column_order():
    columns = {f"G{number:04}": np.arange(12) for number in range(1000)}
    selected_features = select_examples(columns)
    assert (
        selected_features
        == select_examples(dict(reversed(columns.items())))
        == [f"G{number:04}" for number in range(0, 1000, 125)]
    )
