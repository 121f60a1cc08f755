"""Normalisation of category labels for comparison."""

import re

from registry.core.readers.name_matching import normalize_name

_INTEGER_WITH_DECIMALS = re.compile(r"(-?\d+)[.,]0+")


def clean_label(label: str) -> str:
    """Return `label` without the zero decimals that pandas and SPSS append to integers (`3.0` becomes `3`)."""
    match = _INTEGER_WITH_DECIMALS.fullmatch(label.strip())
    return match[1] if match else label


def normalize_label(label: str) -> str:
    """Return the comparison key of `label`, which ignores case, extra whitespace and zero decimals."""
    return normalize_name(clean_label(label))
