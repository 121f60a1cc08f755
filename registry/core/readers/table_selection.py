"""Selection of one table from a file that has several: a workbook's sheets, R objects or AnnData layers."""

from collections.abc import Mapping, Sequence

from registry.core.base.errors import InputError, Problem, suggest_closest_match
from registry.core.readers.name_matching import match_names

MAX_LISTED_NAMES = 20


def resolve_table_name(file_name: str, requested_name: str, names: Sequence[str], noun: str) -> str:
    """Return the entry of `names` that matches `requested_name`. `noun` is the format's term for a table."""
    if indices := match_names([requested_name], names).indices:
        return names[indices[requested_name]]
    detail = suggest_closest_match(requested_name, names) or f"Found {_format_names(names)}."
    message = f"The file has no {noun} '{requested_name}'."
    raise InputError(Problem("missing-sheet", message, f"Check the {noun} name.", file_name, detail=detail))


def select_best_table(file_name: str, scores: Mapping[str, tuple[int, int]], noun: str) -> str:
    """Return the name in `scores` with the highest (count of expected names, size).

    Raise InputError if several tie for a positive count. `noun` is the format's term for a table.
    """
    best_name = max(scores, key=scores.__getitem__)
    match_count = scores[best_name][0]
    if match_count and len(tied_names := [name for name in scores if scores[name][0] == match_count]) > 1:
        message = f"Several {noun}s match the expected names equally well."
        hint = f"Set `samples_sheet` or `features_sheet` in cohort.yaml, or save the {noun} as a separate file."
        detail = f"Matching {noun}s: {_format_names(tied_names)}."
        raise InputError(Problem("ambiguous-sheet", message, hint, file_name, detail=detail))
    return best_name


def _format_names(names: Sequence[str]) -> str:
    return ", ".join(map(repr, names[:MAX_LISTED_NAMES]))
