"""Reader for a measurement matrix in either orientation.

The file is read in two passes: first the labels, which determine the shape and orientation, then the values, directly
into the output array. A matrix that exceeds the limits is therefore rejected before allocation, and any other needs
little memory beyond its array.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np

from registry.core.base.array_types import BoolArray, FloatArray
from registry.core.base.errors import InputError, Problem
from registry.core.base.files import File
from registry.core.readers.header_detection import find_grid, open_source
from registry.core.readers.matrix_layout import LayoutOptions, MatrixLayout, find_layout
from registry.core.readers.matrix_values import read_values
from registry.core.readers.name_matching import ExpectedNames
from registry.core.readers.orientation import Margins, orient_by_features, orient_by_ids
from registry.core.readers.specimen_join import check_join, iter_join_notes
from registry.core.readers.substitutions import CellSubstitutions
from registry.core.readers.tool_layouts import is_annotation_header, is_quality_header, is_summary_feature

MAX_LISTED_COLUMNS = 10


@dataclass(frozen=True)
class Measurements:
    specimens: tuple[str, ...]
    features: tuple[str, ...]
    values: FloatArray
    """Specimens by features, with NaN for a missing value."""
    assayed: BoolArray
    """False for each requested id that is absent from the matrix."""
    notes: tuple[str, ...]


def read_matrix(
    file: File,
    *,
    ids: Sequence[str] = (),
    features: Sequence[str] = (),
    id_column: str = "",
    sheet: str | None = None,
    encoding: str | None = None,
    prefix: str = "",
    substitutions: Mapping[str, float | str] | None = None,
    ignored_columns: Collection[str] = (),
    skips_failed_columns: bool = False,
) -> Measurements:
    """Read the matrix in `file`, detecting its orientation from `ids` or `features`.

    With `ids`, the result has one row per id, in that order. With `features`, it has one row per specimen in the file.
    `sheet` and `encoding` are passed to `open_source`, and `LayoutOptions` describes the other parameters.
    """
    expected = ExpectedNames(ids or features)
    expected_headers = ExpectedNames(prefix + name for name in ids or features) if prefix else expected
    with open_source(file, expected_headers, "matrix", sheet, encoding) as source:
        options = LayoutOptions(
            id_column, prefix, CellSubstitutions(substitutions), ignored_columns, skips_failed_columns
        )
        layout = find_layout(find_grid(source, expected_headers, "matrix"), expected, options)
        margins = orient_by_ids(layout, ids, id_column) if ids else orient_by_features(layout, features)
        specimens, feature_names, specimens_in_rows = margins
        check_join(file.name, specimens)
        specimen_ids = tuple(ids or specimens.indices)
        if "" in specimen_ids or "" in specimens.ambiguous_names:
            raise InputError(Problem("missing-id", "A specimen has no id.", "Add an id for every specimen.", file.name))
        specimen_indices = np.array([specimens.indices.get(name, -1) for name in specimen_ids], dtype=np.int64)
        is_feature = _build_feature_mask(layout, margins)
        if not any(is_feature):
            message = "The matrix has only summary rows, and no features."
            raise InputError(Problem("not-a-matrix", message, "Use the file of counts for each gene.", file.name))
        feature_values = read_values(
            layout,
            specimen_indices,
            np.flatnonzero(is_feature),
            options.substitutions,
            specimens_in_rows=specimens_in_rows,
        )
    notes = [
        *_iter_layout_notes(layout, margins, options, may_name_specimens=not ids),
        *iter_summary_notes(is_feature.count(False)),
        *_clear_missing_code(feature_values, source.missing_code),
    ]
    return Measurements(
        specimen_ids, tuple(compress(feature_names, is_feature)), feature_values, specimen_indices >= 0, tuple(notes)
    )


def _build_feature_mask(layout: MatrixLayout, margins: Margins) -> list[bool]:
    """Return whether each of `margins.features` is a feature, and not a read counter's summary or a decoy."""
    names = margins.features
    # In a file with both gene ids and gene names, a summary row is labelled only in the first column.
    first_labels = names if margins.specimens_in_rows else layout.label_columns[layout.label_indices[0]]
    summary_names = set(filter(is_summary_feature, {*names, *first_labels}))
    return [
        name not in summary_names and label not in summary_names
        for name, label in zip(names, first_labels, strict=True)
    ]


def _clear_missing_code(feature_values: FloatArray, code: float | None) -> list[str]:
    """Replace the negative `code` in `feature_values` by NaN, and return a note if it occurs.

    It is kept if any other value is even half as low: Affymetrix's MAS 4 gives real measurements of -666.
    """
    if code is None or not (is_code := feature_values == code).any() or (feature_values[~is_code] < code / 2).any():
        return []
    feature_values[is_code] = np.nan
    return [f"Matrix cells with the format's code for a missing value, {code:g}: {is_code.sum():,}."]


def iter_summary_notes(summary_count: int) -> Iterator[str]:
    if summary_count:
        yield f"Read counter summaries, decoys and contaminants excluded from the features: {summary_count:,}."


def _iter_layout_notes(
    layout: MatrixLayout, margins: Margins, options: LayoutOptions, *, may_name_specimens: bool
) -> Iterator[str]:
    """Yield notes on the join and on the columns of `layout` that were not read.

    The notes of a cohort are public. Unless `may_name_specimens`, they omit any header that could be a specimen id.
    """
    header, specimens = layout.grid.header.cells, margins.specimens
    row_names = specimens.available_names if margins.specimens_in_rows else margins.features
    ignored_names = ExpectedNames(options.ignored_columns)
    skipped_names = [
        header[index]
        for index, cells in layout.label_columns.items()
        if cells is not row_names and header[index] and header[index] not in ignored_names
    ]
    matched_indices = set(specimens.indices.values())
    unmatched_names = [name for index, name in enumerate(specimens.available_names) if index not in matched_indices]
    other_names = [
        name
        for name in (() if margins.specimens_in_rows else unmatched_names)
        if is_annotation_header(name) or is_quality_header(name)
    ]
    yield from iter_join_notes(specimens, len(unmatched_names) - len(other_names))
    if options.prefix:
        other_count = len(header) - len(layout.value_indices) - 1
        yield f"Only the matrix columns that start with '{options.prefix}' were read; {other_count:,} were skipped."
    elif skipped_names := skipped_names + other_names:
        public_names = [
            f"'{name}'"
            for name in dict.fromkeys(skipped_names)
            if may_name_specimens or margins.specimens_in_rows or is_annotation_header(name)
        ]
        examples = f", including {', '.join(public_names[:MAX_LISTED_COLUMNS])}" if public_names else ""
        yield f"Matrix columns skipped as text, annotations or quality metrics: {len(skipped_names):,}{examples}."
