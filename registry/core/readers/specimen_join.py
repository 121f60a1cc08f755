"""Join of a matrix's specimens to a sample table by id."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from registry.core.base.errors import InputError, Problem
from registry.core.readers.name_matching import NameMatches, match_names
from registry.core.readers.tables import quote_cell
from registry.core.readers.tool_layouts import extract_specimen_name

_BARCODE_PARTS = (
    re.compile(r"(TCGA[-.]\w\w[-.]\w{4})[-.]0[13][A-Z]?(?:[-.].*)?"),
    re.compile(r"(TCGA[-.]\w\w[-.]\w{4}[-.]\d\d)[A-Z](?:[-.].*)?"),
    re.compile(r"(TCGA[-.]\w\w[-.]\w{4}[-.]\d\d[A-Z])[-.].*"),
)


def match_specimens(ids: Sequence[str], names: Sequence[str]) -> NameMatches:
    """Match `ids` to `names` with `match_names`.

    If nothing matches, match `ids` to a part of each name: the patient of a TCGA primary tumour barcode, the sample or
    vial of a longer barcode, or the specimen in a file name.
    """
    matches = match_names(ids, names)
    if matches.indices or matches.ambiguous_names:
        return matches
    extractors: list[Callable[[str], str]] = [partial(_extract_barcode, pattern) for pattern in _BARCODE_PARTS]
    for extract_id in (*extractors, extract_specimen_name):
        if any(extracted_ids := list(map(extract_id, names))):
            partial_matches = match_names(ids, extracted_ids)
            if partial_matches.indices or partial_matches.ambiguous_names:
                return replace(partial_matches, available_names=names)
    return matches


def _extract_barcode(pattern: re.Pattern[str], name: str) -> str:
    return match[1] if (match := pattern.fullmatch(name)) else ""


def iter_join_notes(matches: NameMatches, unmatched_count: int) -> Iterator[str]:
    """Yield notes on the inexact `matches`, and on the `unmatched_count` specimens that are only in the matrix."""
    if renamed_count := len(matches.spelling_by_name):
        yield (
            f"{renamed_count:,} specimen ids were matched one-to-one to the matrix's spelling of them "
            "(different letter case, R's name conversion, a file name, or a longer TCGA barcode)."
        )
    if unmatched_count:
        yield f"{unmatched_count:,} of the matrix's specimens are not in the sample table, and were excluded."


def check_join(file_name: str, matches: NameMatches) -> None:
    """Raise InputError, naming `file_name`, if a requested id in `matches` is duplicated or altered.

    An id that is spelt differently in the matrix would otherwise count as a failed assay.
    """
    names = matches.available_names
    if duplicates := list(filter(None, matches.ambiguous_names)):
        hint = (
            "Remove the duplicate, or give replicates unique ids and set `patient` in cohort.yaml. If the file has one "
            "row per specimen and feature, set `features_long`."
        )
        detail = f"Found {quote_cell(duplicates[0])} more than once."
        raise InputError(
            Problem("repeated-id", "A specimen id is duplicated in the matrix.", hint, file_name, detail=detail)
        )
    matched_indices = set(matches.indices.values())
    unmatched_by_key = (
        {_canonicalize_id(name): name for index, name in enumerate(names) if index not in matched_indices}
        if matches.absent_names
        else {}
    )
    for absent_id in matches.absent_names if unmatched_by_key else ():
        if similar_id := unmatched_by_key.get(_canonicalize_id(absent_id)):
            message = "Some matrix ids differ from the sample table's only in formatting, such as leading zeros."
            hint = "Use identical ids in both files. Excel drops leading zeros unless cells are formatted as text."
            detail = f"The matrix has {quote_cell(similar_id)} where the table has {quote_cell(absent_id)}."
            raise InputError(Problem("altered-id", message, hint, file_name, detail=detail))


def _canonicalize_id(name: str) -> str:
    """Return the specimen id `name` without the parts that other software adds or removes.

    These are punctuation, leading zeros, R's `X` prefix, `.0` and `.CEL`.
    """
    name = re.sub(r"^x(?=\d)|\.0$|\.cel(\.gz)?$", "", name.casefold())
    return " ".join(token.lstrip("0") for token in re.findall(r"\d+|[^\W\d_]+", name))
