"""Mapping of a matrix's feature names to the names that signatures use."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import compress

import numpy as np
import pandas as pd

from registry.core.base.array_types import FloatArray
from registry.core.base.errors import InputError, Problem
from registry.core.base.files import File
from registry.core.cohorts.cohort import Matrix
from registry.core.readers.name_matching import match_names, normalize_name
from registry.core.readers.number_parsing import MISSING_VALUE_TOKENS
from registry.core.readers.tables import read_table

UNMAPPED_TOKENS = MISSING_VALUE_TOKENS | {"---"}
"""Affymetrix writes three dashes for a probe that has no gene."""
PROBE_HEADERS = ("Protein IDs", "ID", "probe", "probe set id", "gene_id")
GENE_HEADERS = ("gene symbol", "gene_symbol", "symbol", "gene_name", "Gene names", "gene")
"""The headers used in platform tables, Xena's probe maps, count tables and MaxQuant's output."""


def exclude_non_features(matrix: Matrix, excluded_names: Sequence[str], file: File) -> tuple[Matrix, list[str]]:
    """Return `matrix` without its unnamed features and those in `excluded_names`, with a note on their number.

    No signature can then read an outcome column. `file` is the cohort.yaml, which an error names.
    """
    excluded_keys = {"", *map(normalize_name, excluded_names)}
    is_feature = [normalize_name(name) not in excluded_keys for name in matrix.features]
    if all(is_feature):
        return matrix, []
    if not any(is_feature):
        hint = "Put the feature names in the matrix's first column, or in its header."
        raise InputError(Problem("not-a-matrix", "No feature has a name.", hint, file.name, key="features"))
    note = f"Features excluded because they are unnamed or match a sample table column: {is_feature.count(False):,}."
    return Matrix(tuple(compress(matrix.features, is_feature)), matrix.values.compress(is_feature, axis=1)), [note]


def apply_feature_map(
    matrix: Matrix, name_map: Mapping[str, str] | None, duplicate_method: str | None
) -> tuple[Matrix, list[str]]:
    """Rename the features of `matrix` by `name_map`, and then combine duplicates by `duplicate_method`.

    Return the matrix with notes on the changes.
    """
    notes = []
    if name_map:
        renamed_count = sum(feature in name_map for feature in matrix.features)
        notes.append(
            f"The feature map renamed {renamed_count:,} of {len(matrix.features):,} features; others keep their names."
        )
        matrix = Matrix(tuple(name_map.get(feature, feature) for feature in matrix.features), matrix.values)
    if duplicate_method and len(set(matrix.features)) < len(matrix.features):
        indices_by_feature = defaultdict(list)
        for index, feature in enumerate(matrix.features):
            indices_by_feature[feature].append(index)
        duplicate_count = sum(len(indices) > 1 for indices in indices_by_feature.values())
        description = (
            "keeping the most variable" if duplicate_method == "most-variable" else f"per-specimen {duplicate_method}"
        )
        notes.append(f"Duplicate features combined by {description}: {duplicate_count:,}.")
        matrix = Matrix(
            tuple(indices_by_feature),
            _combine_duplicates(matrix.values, list(indices_by_feature.values()), duplicate_method),
        )
    return matrix, notes


def read_feature_map(file: File, features: Sequence[str], encoding: str | None = None) -> dict[str, str]:
    table = read_table(file, ("feature", "name", *PROBE_HEADERS, *GENE_HEADERS), encoding=encoding)
    # A platform's `Name` column may not be the gene symbol, so prefer `name` only if the source column is `feature`.
    source_column = next(filter(table.has_column, ("feature", *PROBE_HEADERS)), "feature")
    target_column = next(
        filter(table.has_column, () if source_column == "feature" and table.has_column("name") else GENE_HEADERS),
        "name",
    )
    if len(table.columns) == 2 and not (table.has_column(source_column) and table.has_column(target_column)):
        source_column, target_column = sorted(
            table.columns, key=table.resolve_column_names([target_column]).__contains__
        )
    name_map: dict[str, str] = {}
    pairs = enumerate(zip(table.get_cells(source_column), table.get_cells(target_column), strict=True))
    if rows := [
        index
        for index, (source_name, target_name) in pairs
        if target_name not in UNMAPPED_TOKENS and name_map.setdefault(source_name, target_name) != target_name
    ]:
        raise table.make_error(
            "repeated-feature", "A feature is mapped to two names.", "Keep one row per feature.", source_column, rows
        )
    source_names = list(name_map)
    indices = match_names(features, source_names).indices
    if not indices:
        hint = "Put the matrix's feature names in the column `feature` and the signature's in the column `name`."
        raise InputError(
            Problem("unused-feature-map", "The feature map matches none of the matrix's features.", hint, file.name)
        )
    return {feature: name_map[source_names[index]] for feature, index in indices.items()}


def _combine_duplicates(feature_values: FloatArray, column_groups: Sequence[Sequence[int]], method: str) -> FloatArray:
    """Combine each of `column_groups` of `feature_values` by `method`, a value of `duplicate_features`."""
    combined_values = feature_values.take([indices[0] for indices in column_groups], axis=1)
    for column, indices in enumerate(column_groups):
        if len(indices) > 1 and method == "most-variable":
            combined_values[:, column] = _select_most_variable(feature_values[:, indices])
        elif len(indices) > 1:
            # Sort so that floating-point rounding of the mean does not depend on row order.
            duplicate_values = np.sort(feature_values[:, indices], axis=1)
            if method == "max":
                combined_values[:, column] = np.fmax.reduce(duplicate_values, axis=1)
            else:
                counts = (~np.isnan(duplicate_values)).sum(axis=1)
                combined_values[:, column] = np.nansum(duplicate_values, axis=1) / np.where(counts, counts, np.nan)
    return combined_values


def _select_most_variable(probe_values: FloatArray) -> FloatArray:
    """Return the column of `probe_values` with the highest SD, weighted against missing values as in genefu."""
    weights = np.log((len(probe_values) + 1) / (np.isnan(probe_values).sum(axis=0) + 1)) + 1
    return probe_values[:, np.argmax(pd.DataFrame(probe_values).std().fillna(-1).to_numpy() * weights)]
