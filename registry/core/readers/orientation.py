"""Detection of a matrix's orientation, from whether the expected names are in its header or in a label column."""

from collections.abc import Sequence
from typing import NamedTuple

from registry.core.base.errors import InputError, Problem
from registry.core.readers.matrix_layout import MatrixLayout
from registry.core.readers.name_matching import NameMatches
from registry.core.readers.specimen_join import match_specimens
from registry.core.readers.tables import quote_cell
from registry.core.readers.tool_layouts import is_annotation_header, is_quality_header

MIN_SCORE_RATIO = 2
"""The minimum ratio of the better orientation's match score to the other's."""
AMBIGUOUS_ORIENTATION_CODE = "ambiguous-orientation"
REDUCED_MATCH_WEIGHT, TIEBREAK_MATCH_WEIGHT = 0.25, 1e-7
"""Weights for a match of `X7` with `7`: R mangles `7` to `X7`, but they may also be a feature and a specimen."""
_MERGE_HINT = "Merge the specimens' files into one matrix, with a column for each specimen, as `prespec init` does."


class Margins(NamedTuple):
    specimens: NameMatches
    features: Sequence[str]
    specimens_in_rows: bool


def orient_by_ids(layout: MatrixLayout, ids: Sequence[str], id_column: str) -> Margins:
    mangled_weight = REDUCED_MATCH_WEIGHT if layout.has_specimen_id_header(id_column) else 1
    header_matches, column_matches, is_in_rows = _locate_names(layout, ids, mangled_weight, "specimen")
    return (
        Margins(column_matches, header_matches.available_names, True)
        if is_in_rows
        else Margins(header_matches, column_matches.available_names, False)
    )


def orient_by_features(layout: MatrixLayout, features: Sequence[str]) -> Margins:
    """Orient the matrix `layout` by locating `features`. The result includes every specimen in the matrix."""
    header_matches, column_matches, is_in_rows = _locate_names(layout, features, TIEBREAK_MATCH_WEIGHT, "feature")
    specimens, names = (
        (header_matches.available_names, column_matches.available_names)
        if is_in_rows
        else (column_matches.available_names, header_matches.available_names)
    )
    ids = [name for name in specimens if not (is_in_rows and (is_annotation_header(name) or is_quality_header(name)))]
    if not ids:
        message = "No column of the matrix is a specimen. The file may be the quantification of a single specimen."
        raise InputError(Problem("not-a-matrix", message, _MERGE_HINT, layout.grid.source.name))
    return Margins(match_specimens(ids, specimens), names, not is_in_rows)


def _locate_names(
    layout: MatrixLayout, expected_names: Sequence[str], mangled_weight: float, kind: str
) -> tuple[NameMatches, NameMatches, bool]:
    """Return the matches of `expected_names` in the header and in the best label column.

    The third result is whether the column matches better than the header. Raise InputError if neither has a match, or
    if their scores differ by less than a factor of `MIN_SCORE_RATIO`. `layout` is the matrix, `mangled_weight` is
    passed to `_compute_match_score`, and `kind` is the noun for error messages.
    """
    margins = [layout.column_names, *layout.list_row_name_columns()]
    matches = [NameMatches(names, {}, (), tuple(expected_names)) for names in margins]
    scores = [0.0] * len(margins)
    # Skip any margin whose upper bound, given its length, is too low to compete with the best score so far.
    upper_bounds = [min(len(expected_names), len(names)) / max(len(expected_names), len(names)) for names in margins]
    for index in sorted(range(len(margins)), key=upper_bounds.__getitem__, reverse=True):
        if MIN_SCORE_RATIO * upper_bounds[index] > max(scores):
            matches[index] = match_specimens(expected_names, margins[index])
            scores[index] = _compute_match_score(matches[index], mangled_weight)
    best_index = max(range(1, len(margins)), key=scores.__getitem__)
    lower_score, higher_score = sorted((scores[0], scores[best_index]))
    if higher_score == 0:
        raise _make_no_match_error(layout.grid.source.name, expected_names, margins[0], margins[best_index], kind)
    if MIN_SCORE_RATIO * lower_score > higher_score:
        message = f"The matrix orientation is ambiguous: the header and first column both contain expected {kind}s."
        hint = "Give features and specimens distinct names."
        raise InputError(Problem(AMBIGUOUS_ORIENTATION_CODE, message, hint, layout.grid.source.name))
    return matches[0], matches[best_index], scores[best_index] == higher_score


def _compute_match_score(matches: NameMatches, mangled_weight: float) -> float:
    """Return the Jaccard index of the requested and available names in `matches`.

    A match that relies on R's `X` prefix, such as `X7` to `7`, has the weight `mangled_weight`. A match count is
    insufficient: features numbered 1 to 20,000 include every id from 1 to 100.
    """
    mangled_count = sum(name.isdigit() != spelling.isdigit() for name, spelling in matches.spelling_by_name.items())
    intersection_size = (
        len(matches.indices) + len(matches.ambiguous_names) - mangled_count + mangled_weight * mangled_count
    )
    return intersection_size / max(1, len(matches.available_names) + len(matches.absent_names))


def _make_no_match_error(
    file_name: str, expected_names: Sequence[str], column_names: Sequence[str], row_names: Sequence[str], kind: str
) -> InputError:
    expected, header, rows = (
        ", ".join(map(quote_cell, names[:3])) for names in (expected_names, column_names, row_names)
    )
    message = f"Neither the header nor the first column of the matrix contains any of the expected {kind}s."
    detail = f"Expected names such as {expected}; the header has {header} and the rows have {rows}."
    hint = "Use the same names in both files."
    suffixes = tuple(f"{separator}{name}" for name in expected_names[:10] for separator in " _.:")
    if any(name.endswith(suffixes) for name in column_names):
        hint = "Declare the text that precedes the names in the columns to read (`features_prefix` in cohort.yaml)."
    elif all(map(is_annotation_header, column_names)):
        hint = _MERGE_HINT
    return InputError(Problem(f"no-shared-{kind}s", message, hint, file_name, detail=detail))
