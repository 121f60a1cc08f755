"""Detection of a model's categorical inputs and of their known labels."""

from collections.abc import Iterable, Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

Encoding = tuple[str | None, Sequence[Any]]
"""An encoder's input name, if it has one, and its labels."""


def format_label(label: Any) -> str:
    """Return `label` as a signature spells it. A Boolean is 0 or 1."""
    return f"{float(label):.15g}" if isinstance(label, Real | np.bool_) else str(label)


def list_text_columns(data: pd.DataFrame) -> list[str]:
    return list(data.select_dtypes(exclude=["number", "bool"]).columns)


def find_categories(
    data: pd.DataFrame, encodings: Iterable[Encoding], placeholders: Sequence[Any] = ()
) -> dict[str, list[Any]]:
    """Return the labels of each column of `data` that is text or is encoded, including labels that `data` lacks.

    `encodings` are (column name, labels) pairs from the model's encoders. `placeholders` are an imputer's fill values,
    which count as labels only in the columns of `data` that contain them.
    """
    categories = {name: set(data[name].dropna()) for name in list_text_columns(data)}
    for name, encoded_labels in encodings:
        labels = {label for label in encoded_labels if not pd.isna(label)}
        for column in _match_columns(data[[name]] if name in data.columns else data, labels):
            categories[column] = (
                categories.get(column, set()) | set(data[column].dropna()) | labels.difference(placeholders)
            )
    return {name: sorted(labels, key=str) for name, labels in categories.items()}


def _match_columns(data: pd.DataFrame, labels: set[Any]) -> list[str]:
    """Return the columns of `data` that contain the most of `labels` and no other value.

    Columns are matched by value, because an encoder in a pipeline may have no column names.
    """
    counts = {
        name: len(column_labels) for name in data.columns if (column_labels := set(data[name].dropna())) <= labels
    }
    return [name for name, count in counts.items() if count == max(counts.values()) > 0]
