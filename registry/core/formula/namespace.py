"""The namespace in which a step looks up features, covariates and earlier steps."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from registry.core.base.array_types import BoolArray, FloatArray
from registry.core.base.label_normalization import normalize_label
from registry.core.base.rowwise import rank_rows

BLOCK_CELLS = 1 << 20


@dataclass(frozen=True)
class Column:
    """One value per specimen, NaN if missing. If `labels` is set, each value is an index into it."""

    values: FloatArray
    labels: tuple[str, ...] | None = None

    def find_indices(self, candidates: Iterable[str]) -> FloatArray:
        """Return the index of each specimen's label or number in `candidates`: -1 if unlisted, NaN if missing."""
        index_by_label = {normalize_label(label): index for index, label in enumerate(candidates)}
        indices = np.full(self.values.shape, -1.0)
        is_observed = ~np.isnan(self.values)
        if self.labels is None:
            for key, index in index_by_label.items():
                indices[self.values == parse_label_as_number(key)] = index
        else:
            index_by_code = np.array([index_by_label.get(normalize_label(label), -1) for label in self.labels])
            indices[is_observed] = index_by_code[self.values[is_observed].astype(int)]
        return np.where(is_observed, indices, np.nan)

    def is_in(self, candidates: Iterable[str]) -> FloatArray:
        indices = self.find_indices(candidates)
        return np.where(np.isnan(indices), np.nan, indices >= 0)


def parse_label_as_number(label: str) -> float:
    """Parse `label` as a float. Return NaN if it is not a number."""
    try:
        return float(label)
    except ValueError:
        return np.nan


@dataclass
class Namespace:
    matrix: FloatArray
    """Specimens by features."""
    features: dict[str, int]
    """The column index in `matrix` of each feature that is read."""
    columns: dict[str, Column]
    """Covariates and the steps evaluated so far. A step shadows a feature of the same name in later steps."""
    feature_names: tuple[str, ...] = ()
    """The cohort's name of each column of `matrix`, without its data type."""
    feature_types: tuple[str, ...] = ()
    """The data type of each column of `matrix`, which is "" in a cohort with one matrix."""

    def __len__(self) -> int:
        return len(self.matrix)

    def __getitem__(self, name: str) -> Column:
        if name in self.columns:
            return self.columns[name]
        return Column(np.ascontiguousarray(self.matrix[:, self.features[name]]))

    def replace_columns(self, columns: dict[str, Column]) -> "Namespace":
        """Return a copy in which `columns` replace the inputs that have the same names."""
        return replace(self, columns=self.columns | columns)

    def mask_inputs(self, names: Sequence[str]) -> "Namespace":
        """Return a copy in which the inputs `names` are columns that are missing for every specimen."""
        columns = dict.fromkeys(names, Column(np.full(len(self), np.nan)))
        features = {name: index for name, index in self.features.items() if name not in columns}
        return replace(self, features=features, columns=self.columns | columns)

    def drop_unread_features(self) -> "Namespace":
        """Return a copy whose matrix has only the columns in `features`."""
        indices = list(self.features.values())
        return Namespace(
            self.matrix.take(indices, axis=1),
            {name: index for index, name in enumerate(self.features)},
            dict(self.columns),
            tuple(self.feature_names[index] for index in indices),
            tuple(self.feature_types[index] for index in indices),
        )

    def list_data_types(self, names: Iterable[str]) -> list[str]:
        """Return the distinct data types of those of `names` that are features."""
        return sorted({self.feature_types[self.features[name]] for name in names if name in self.features})

    def iter_blocks(self, names: Sequence[str]) -> Iterator[FloatArray]:
        """Yield copies of the inputs `names` in blocks of rows, to limit a step's memory use."""
        values_by_index = {index: self.columns[name].values for index, name in enumerate(names) if name in self.columns}
        feature_indices = np.array(
            [index for index in range(len(names)) if index not in values_by_index], dtype=np.int64
        )
        matrix_columns = np.array([self.features[names[index]] for index in feature_indices.tolist()], dtype=np.int64)
        block_row_count = max(1, BLOCK_CELLS // len(names))
        for start in range(0, len(self), block_row_count):
            rows = self.matrix[start : start + block_row_count]
            block = np.empty((len(rows), len(names)))
            block[:, feature_indices] = rows.take(matrix_columns, axis=1)
            for index, column_values in values_by_index.items():
                block[:, index] = column_values[start : start + block_row_count]
            yield block

    @cached_property
    def ranks(self) -> FloatArray:
        """Return each feature's rank among the features of its data type that were measured in its specimen."""
        if len(self._columns_by_type) == 1:
            return rank_rows(self.matrix)
        ranks = np.empty(self.matrix.shape)
        for is_of_type in self._columns_by_type.values():
            ranks[:, is_of_type] = rank_rows(self.matrix[:, is_of_type])
        return ranks

    @cached_property
    def measured_feature_counts(self) -> dict[str, FloatArray]:
        """Return, by data type, the number of non-missing features of each specimen."""
        is_measured = ~np.isnan(self.matrix)
        return {
            data_type: np.count_nonzero(is_measured & is_of_type, axis=1).astype(float)
            for data_type, is_of_type in self._columns_by_type.items()
        }

    @cached_property
    def _columns_by_type(self) -> dict[str, BoolArray]:
        return {data_type: np.array(self.feature_types) == data_type for data_type in set(self.feature_types)}
