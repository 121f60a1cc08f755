"""Reading of a cohort's feature files, one per data type, into one matrix that is joined by specimen."""

from collections.abc import Collection, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from registry.core.base.array_types import BoolArray
from registry.core.base.errors import InputError, Problem
from registry.core.base.files import File
from registry.core.cohorts.cohort import DATA_TYPE_SEPARATOR, Matrix
from registry.core.cohorts.loader.feature_mapping import apply_feature_map, exclude_non_features, read_feature_map
from registry.core.cohorts.loader.sample_table import list_declared_columns
from registry.core.readers import limits
from registry.core.readers.excel_formulas import UNCALCULATED_CELL
from registry.core.readers.header_detection import find_grid, open_source
from registry.core.readers.long_tables import pivot_long_table
from registry.core.readers.matrices import Measurements, read_matrix
from registry.core.readers.matrix_layout import remove_prefix
from registry.core.readers.name_matching import ExpectedNames, match_names
from registry.core.readers.substitutions import CellSubstitutions
from registry.core.readers.tables import read_table
from registry.core.specs.cohort import CohortSpec


class FeatureMatrix(NamedTuple):
    matrix: Matrix
    is_assayed: BoolArray
    """Whether each specimen is in at least one file."""
    notes: list[str]


def read_feature_matrix(
    spec: CohortSpec, file: File, ids: Sequence[str], sample_columns: Collection[str], *, is_accepted: bool
) -> FeatureMatrix:
    """Read `spec.features`, relative to `file`, with one row for each of `ids`.

    `sample_columns` are the keys of `spec.missing_values` that the sample table has. `read_cohort` describes
    `is_accepted`.
    """
    files = {data_type: file.resolve_sibling(path) for data_type, path in spec.feature_paths.items()}
    long_types, prefixed_types = _assign_layouts(spec, files)
    matrices, notes, is_assayed = {}, dict[str, list[str]](), np.zeros(len(ids), dtype=bool)
    for data_type, features_file in files.items():
        is_sample_table = spec.feature_paths[data_type] == spec.samples
        excluded_names = [*list_declared_columns(spec), *(spec.filter or ())] if is_sample_table else []
        measurements = _read_measurements(
            spec,
            features_file,
            ids,
            excluded_names,
            is_long=data_type in long_types,
            has_prefix=data_type in prefixed_types,
            is_accepted=is_accepted,
        )
        matrix = Matrix(measurements.features, measurements.values)
        matrices[data_type], exclusion_notes = exclude_non_features(
            matrix, [*excluded_names, *spec.outcome_columns], file
        )
        notes[data_type] = [*measurements.notes, *exclusion_notes]
        is_assayed |= measurements.assayed
        if sum(matrix.values.size for matrix in matrices.values()) > limits.MAX_VALUES:
            raise limits.make_size_error(features_file.name, limits.MAX_VALUES, "values in all data types")
    _apply_missing_values(spec, file, matrices, sample_columns)
    all_features = [feature for matrix in matrices.values() for feature in matrix.features]
    name_map = (
        read_feature_map(file.resolve_sibling(spec.feature_map), all_features, spec.encoding)
        if spec.feature_map
        else None
    )
    for data_type, matrix in matrices.items():
        matrices[data_type], mapping_notes = apply_feature_map(matrix, name_map, spec.duplicate_features)
        notes[data_type] += mapping_notes
    if "" in matrices:
        return FeatureMatrix(matrices[""], is_assayed, notes[""])
    features = tuple(name for data_type, matrix in matrices.items() for name in _qualify_names(data_type, matrix))
    return FeatureMatrix(
        Matrix(features, np.hstack([matrix.values for matrix in matrices.values()]), tuple(matrices)),
        is_assayed,
        [f"{data_type}: {note}" for data_type, type_notes in notes.items() for note in type_notes],
    )


def _assign_layouts(spec: CohortSpec, files: dict[str, File]) -> tuple[list[str], list[str]]:
    """Return the data types in `files` to which `spec.features_long` applies, and those for `spec.features_prefix`.

    A key applies to the files that have its columns. If none does, it applies to all, so that reading gives the error.
    """
    long_columns = spec.features_long.columns if spec.features_long else []
    long_types, prefixed_types = [], []
    for data_type, file in files.items() if len(files) > 1 and (long_columns or spec.features_prefix) else ():
        expected = ExpectedNames(long_columns)
        with open_source(file, expected, "matrix", spec.features_sheet, spec.encoding) as source:
            header = find_grid(source, expected).header.cells
        if long_columns and not match_names(long_columns, header).absent_names:
            long_types.append(data_type)
        elif spec.features_prefix and any(remove_prefix(header, spec.features_prefix)):
            prefixed_types.append(data_type)
    return (long_types or list(files)) if long_columns else [], prefixed_types or list(files)


def _read_measurements(
    spec: CohortSpec,
    file: File,
    ids: Sequence[str],
    ignored_columns: Sequence[str],
    *,
    is_long: bool,
    has_prefix: bool,
    is_accepted: bool,
) -> Measurements:
    if is_long and spec.features_long:
        table = read_table(file, spec.features_long.columns, spec.features_sheet, spec.encoding)
        return pivot_long_table(table, spec.features_long.columns, ids, spec.feature_substitutions)
    read = partial(
        read_matrix,
        file,
        ids=ids,
        id_column=spec.id,
        sheet=spec.features_sheet,
        encoding=spec.encoding,
        prefix=(spec.features_prefix or "") if has_prefix else "",
        ignored_columns=ignored_columns,
    )
    try:
        return read(substitutions=spec.feature_substitutions)
    except InputError:
        if not is_accepted:
            raise
        # Release 0.1.0 accepted deposits with these cells, and their studies must still run.
        return read(substitutions={UNCALCULATED_CELL: "missing"}, skips_failed_columns=True)


def _apply_missing_values(
    spec: CohortSpec, file: File, matrices: dict[str, Matrix], sample_columns: Collection[str]
) -> None:
    """Replace the numeric codes in `spec.missing_values` by NaN in the features of `matrices` that it names.

    Raise InputError, naming `file`, if one of its names is neither a feature nor one of `sample_columns`.
    """
    codes_by_name = spec.missing_values or {}
    unknown_names = set(codes_by_name) - set(sample_columns)
    for data_type, matrix in matrices.items() if codes_by_name else ():
        for features in (matrix.features, list(_qualify_names(data_type, matrix))):
            for name, index in match_names(
                codes_by_name, distinct_names := list(dict.fromkeys(features))
            ).indices.items():
                columns = [column for column, feature in enumerate(features) if feature == distinct_names[index]]
                substitutions = CellSubstitutions(dict.fromkeys(codes_by_name[name], "missing"))
                matrix.values[:, columns] = substitutions.replace_codes(matrix.values[:, columns])
                unknown_names.discard(name)
    if unknown_names:
        message = f"'{min(unknown_names)}' is neither a column of the sample table nor a feature."
        hint = "Use the name in the data file. For a code in every feature, use `feature_substitutions`."
        raise InputError(Problem("missing-column", message, hint, file.name, key="missing_values"))


def _qualify_names(data_type: str, matrix: Matrix) -> Iterator[str]:
    return (f"{data_type}{DATA_TYPE_SEPARATOR}{name}" for name in matrix.features)
