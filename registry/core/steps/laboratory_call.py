"""The `call` step: a categorical result reported by a laboratory."""

from collections.abc import Iterator, Sequence
from typing import Annotated, Literal

import numpy as np
from pydantic import Field, field_validator

from registry.core.base.array_types import FloatArray
from registry.core.base.errors import InputError, Problem
from registry.core.base.label_normalization import normalize_label
from registry.core.formula.namespace import Namespace
from registry.core.formula.program import InputUse
from registry.core.specs.base import ListOf, Name
from registry.core.specs.table_inlining import require_distinct
from registry.core.steps.base import Step


class Call(Step):
    """A laboratory-reported category, coded 0, 1, …. Prespec cannot recompute it, so it is reported as declared."""

    kind: Literal["call"] = "call"
    column: Name
    """The covariate that contains the laboratory's result."""
    levels: Annotated[ListOf[Name], Field(min_length=2)]
    """All possible results, from lowest to highest risk."""

    @field_validator("levels")
    @classmethod
    def _reject_duplicate_levels(cls, levels: tuple[str, ...]) -> tuple[str, ...]:
        require_distinct(map(normalize_label, levels), "level")
        return levels

    @property
    def input_names(self) -> Sequence[str]:
        return (self.column,)

    @property
    def numeric_input_names(self) -> Sequence[str]:
        return ()

    @property
    def labels(self) -> tuple[str, ...]:
        return self.levels

    def iter_label_comparisons(self) -> Iterator[InputUse]:
        # No level is required to occur in the cohort. `compute_values` rejects values that are not in `levels`.
        yield InputUse(self.column, ())

    def compute_values(self, namespace: Namespace) -> FloatArray:
        column = namespace[self.column]
        level_indices = column.find_indices(self.levels)
        if len(unknown_values := np.unique(column.values[level_indices < 0])[:5]):
            unknown_labels = [column.labels[int(value)] if column.labels else f"{value:g}" for value in unknown_values]
            raise InputError(
                Problem(
                    "unknown-call",
                    f"'{self.column}' contains a value that is not in the `levels` of the step '{self.name}'.",
                    "List every result in `levels`, and leave the cell empty if there was no result.",
                    detail=f"Unlisted values: {', '.join(map(repr, unknown_labels))}.",
                )
            )
        return level_indices
