"""Lists of cell values that a spec assigns to a status or a treatment arm."""

from typing import Annotated

from pydantic import Field

from registry.core.base.label_normalization import normalize_label
from registry.core.specs.base import ListOf, Name

MAX_CLASSES = 50

Labels = Annotated[ListOf[Name], Field(min_length=1)]


def require_disjoint_labels(*label_lists: tuple[str, ...]) -> None:
    """Raise ValueError if a label, after normalization, is in more than one of `label_lists`."""
    previous_labels: set[str] = set()
    for labels in label_lists:
        normalized_labels = set(map(normalize_label, labels))
        if duplicates := previous_labels & normalized_labels:
            raise ValueError(f"'{min(duplicates)}' is in two lists. Assign each value to only one list.")
        previous_labels |= normalized_labels
