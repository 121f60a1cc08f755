"""Synthetic specimens that resemble the development data."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from prespec.model_export.model_adapter import ModelAdapter

MAX_DISCRETE_VALUES = 5


def get_numeric_inputs(adapter: ModelAdapter) -> pd.DataFrame:
    return adapter.data.drop(columns=list(adapter.categories)).astype(float)


def join_inputs(numbers: pd.DataFrame, labels: Mapping[str, Sequence[Any]], data: pd.DataFrame) -> pd.DataFrame:
    """Return the numeric inputs `numbers` and categorical inputs `labels` as one frame with the columns of `data`."""
    columns = {name: _build_label_column(input_labels, data[name]) for name, input_labels in labels.items()}
    return pd.concat([numbers, pd.DataFrame(columns)], axis=1)[data.columns]


def _build_label_column(labels: Sequence[Any], original_column: "pd.Series[Any]") -> "pd.Series[Any]":
    dtype = original_column.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        dtype = pd.CategoricalDtype(list(dict.fromkeys([*dtype.categories, *labels])), dtype.ordered)
    return pd.Series(labels, dtype=dtype)


def simulate_inputs(adapter: ModelAdapter, row_count: int, *, sd_factor: float) -> pd.DataFrame:
    """Return `row_count` simulated rows of the inputs of `adapter`.

    A numeric input is normally distributed, with its observed mean and `sd_factor` times its observed SD. If it has at
    most MAX_DISCRETE_VALUES distinct values, it is sampled from those instead. A categorical input takes its labels
    equally often, in random order.
    """
    rng, numeric_inputs = np.random.default_rng(0), get_numeric_inputs(adapter)
    draws = rng.normal(
        numeric_inputs.mean().fillna(0),
        sd_factor * numeric_inputs.std().fillna(0),
        (row_count, numeric_inputs.shape[1]),
    )
    for index in np.flatnonzero(numeric_inputs.nunique().between(1, MAX_DISCRETE_VALUES)).tolist():
        draws[:, index] = rng.choice(numeric_inputs.iloc[:, index].dropna().unique(), row_count)
    labels = {
        name: [
            known_labels[index % len(known_labels)] if known_labels else np.nan for index in rng.permutation(row_count)
        ]
        for name, known_labels in adapter.categories.items()
    }
    return join_inputs(pd.DataFrame(draws, columns=numeric_inputs.columns), labels, adapter.data)


def mask_inputs(rows: pd.DataFrame, names: Sequence[str], is_missing: Any = True) -> pd.DataFrame:
    """Return `rows` with the columns `names` missing where `is_missing`, which broadcasts to their shape."""
    mask = np.broadcast_to(is_missing, (len(rows), len(names)))
    return pd.concat([rows.drop(columns=list(names)), rows[list(names)].mask(mask)], axis=1)[rows.columns]
