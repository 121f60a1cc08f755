"""Measurement of how a pipeline's preprocessing maps raw inputs to the matrix that its trees read.

Only the pipeline's output is observed, so any scaler, encoder, selector or imputer is handled in the same way.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from prespec.model_export.model_adapter import ModelAdapter
from prespec.model_export.synthetic_inputs import get_numeric_inputs, join_inputs, mask_inputs, simulate_inputs
from registry.core.base.array_types import FloatArray, IntArray

PROBE_ROW_COUNT = 200
SEARCH_RANGE_FACTOR = 100
"""Thresholds are searched for within this multiple of an input's observed range, on each side of it."""
_MAGNITUDE_BITS = np.iinfo(np.int64).max


class PreprocessingProbe:
    """Observations of `transform`, which maps rows of the inputs of `adapter` to a dense matrix."""

    def __init__(self, adapter: ModelAdapter, transform: Callable[[pd.DataFrame], FloatArray]) -> None:
        self.adapter, self._transform = adapter, transform
        row_count = max([PROBE_ROW_COUNT, *(4 * len(labels) for labels in adapter.categories.values())])
        self._rows = simulate_inputs(adapter, row_count, sd_factor=1)
        self._outputs = self.transform_rows(self._rows)
        self._numeric_inputs = get_numeric_inputs(adapter)

    def transform_rows(self, rows: pd.DataFrame) -> FloatArray:
        """Return the matrix for `rows`. A column that the model was fitted on in single precision is cast to it."""
        single_columns = self.adapter.data.select_dtypes(np.float32).columns
        return self._transform(rows.astype(dict.fromkeys(single_columns, np.float32)) if len(single_columns) else rows)

    def find_sources(self) -> list[str | None]:
        """Return the one input on which each column of the matrix depends, or None if it depends on several.

        For each bit of the inputs' indices, the inputs that have it are changed, and then the others. A column with
        one source changes in exactly one of the two. A constant column is attributed to the first input.
        """
        names, imputed_inputs = self.adapter.data.columns, self.adapter.imputed_inputs
        is_missing = np.random.default_rng(0).random((len(self._rows), len(imputed_inputs))) < 0.2
        rows = pd.concat([self._rows, mask_inputs(self._rows, imputed_inputs, is_missing)], ignore_index=True)
        other_rows, outputs = rows.iloc[::-1].reset_index(drop=True), self.transform_rows(rows)

        def find_changed_columns(is_changed: Any) -> Any:
            mixed_rows = pd.concat([rows.loc[:, ~is_changed], other_rows.loc[:, is_changed]], axis=1)[names]
            return ~np.isclose(self.transform_rows(mixed_rows), outputs, rtol=1e-12, atol=0, equal_nan=True).all(axis=0)

        indices, has_several_sources = np.zeros(outputs.shape[1], dtype=int), np.zeros(outputs.shape[1], dtype=bool)
        for bit in range((len(names) - 1).bit_length()):
            has_bit = (np.arange(len(names)) >> bit) & 1 == 1
            is_changed = find_changed_columns(has_bit)
            has_several_sources |= is_changed & find_changed_columns(~has_bit)
            indices += is_changed << bit
        return [
            None if is_mixed else names[index] for index, is_mixed in zip(indices, has_several_sources, strict=True)
        ]

    def is_identity(self, name: str, column: int) -> bool:
        """Return whether `column` of the matrix is the numeric input `name` unchanged."""
        return np.array_equal(self._outputs[:, column], self._rows[name].to_numpy().astype(self._get_float_type(name)))

    def _get_float_type(self, name: str) -> Any:
        return np.float32 if self.adapter.data[name].dtype == np.float32 else np.float64

    def transform_labels(self) -> FloatArray:
        """Return the matrix whose row k has the k-th label of each categorical input."""
        row_count = max(map(len, self.adapter.categories.values()), default=1)
        return self.transform_rows(self._build_rows(np.tile(self._get_first_numbers(), (row_count, 1))))

    def transform_missing(self) -> FloatArray:
        """Return the matrix row for a specimen that lacks every imputed input."""
        return self.transform_rows(mask_inputs(self._rows.head(2), self.adapter.imputed_inputs))[0]

    def transform_numbers(self, names: Sequence[str], columns: IntArray, numbers: FloatArray) -> FloatArray:
        """Return, for each index, the matrix's value in `columns` when the input in `names` has the value in `numbers`.

        Different inputs share a row, because each of `columns` depends on its own input alone.
        """
        row_indices = pd.Series(names).groupby(list(names)).cumcount().to_numpy()
        grid = np.tile(self._get_first_numbers(), (row_indices.max() + 1, 1))
        grid[row_indices, self._numeric_inputs.columns.get_indexer(pd.Index(names))] = numbers
        return self.transform_rows(self._build_rows(grid))[row_indices, columns]

    def get_search_bounds(self, names: Sequence[str]) -> tuple[FloatArray, FloatArray]:
        minima, maxima = (
            bounds.fillna(0)[list(names)].to_numpy()
            for bounds in (self._numeric_inputs.min(), self._numeric_inputs.max())
        )
        margins = SEARCH_RANGE_FACTOR * np.where(maxima > minima, maxima - minima, 1)
        return minima - margins, maxima + margins

    def invert_thresholds(self, names: Sequence[str], columns: IntArray, thresholds: FloatArray) -> FloatArray:
        """Return the largest value of each of `names` that is on the same side of its threshold as the lowest values.

        Each of `columns` is compared with its entry in `thresholds`, and must be monotonic in its input. The search
        bisects the doubles in their integer order, so the result is exact.
        """
        lower, upper = self.get_search_bounds(names)
        is_lowest_left = self.transform_numbers(names, columns, lower) <= thresholds
        lower_keys, upper_keys = (_flip_negative_bits(bounds.view(np.int64)) for bounds in (lower, upper))
        while (lower_keys + 1 < upper_keys).any():
            keys = (lower_keys >> 1) + (upper_keys >> 1) + (lower_keys & upper_keys & 1)
            outputs = self.transform_numbers(names, columns, _flip_negative_bits(keys).view(np.float64))
            is_lower_side = (outputs <= thresholds) == is_lowest_left
            lower_keys, upper_keys = (
                np.where(is_lower_side, keys, lower_keys),
                np.where(is_lower_side, upper_keys, keys),
            )
        return _flip_negative_bits(lower_keys).view(np.float64)

    def _get_first_numbers(self) -> FloatArray:
        return self._rows[self._numeric_inputs.columns].to_numpy()[0]

    def _build_rows(self, numbers: FloatArray) -> pd.DataFrame:
        labels = {
            name: [known_labels[index % len(known_labels)] if known_labels else np.nan for index in range(len(numbers))]
            for name, known_labels in self.adapter.categories.items()
        }
        return join_inputs(pd.DataFrame(numbers, columns=self._numeric_inputs.columns), labels, self.adapter.data)


def _flip_negative_bits(bits: IntArray) -> IntArray:
    """Convert the bit patterns of doubles to integers that have the doubles' order, or convert those back."""
    return np.where(bits < 0, bits ^ _MAGNITUDE_BITS, bits)
