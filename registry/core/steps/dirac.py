"""The `dirac` step: differential rank conservation."""

from collections.abc import Sequence
from functools import cached_property
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import AfterValidator, Field, ValidationInfo, field_validator

from registry.core.specs.base import resolve_referenced_file
from registry.core.specs.table_inlining import CompleteTable, OrPath
from registry.core.steps.base import Combiner, CombiningStep
from registry.core.steps.pairs import (
    Pair,
    average_over_pairs,
    get_pair_indices,
    list_pair_features,
    require_distinct_pairs,
)


class Template(Pair):
    """The majority ordering of two genes of a pathway in each outcome class."""

    event: Annotated[int, Field(ge=0, le=1)]
    """1 if first > second in most patients with the event, otherwise 0."""
    no_event: Annotated[int, Field(ge=0, le=1)]
    """1 if first > second in most patients without the event, otherwise 0."""


class Dirac(CombiningStep):
    """The fraction of pairs that match the `event` template, minus that for `no_event` (Eddy et al. 2010)."""

    kind: Literal["dirac"] = "dirac"
    templates: Annotated[tuple[Template, ...], Field(min_length=1), AfterValidator(require_distinct_pairs), OrPath]
    """A table `first, second, event, no_event`, or a list of its rows."""

    @field_validator("templates", mode="before")
    @classmethod
    def _inline_template_table(cls, templates: Any, info: ValidationInfo) -> Any:
        if not isinstance(templates, str):
            return templates
        table = CompleteTable(resolve_referenced_file(templates, info), ["first", "second", "event", "no_event"])
        columns = (
            table.read_names("first"),
            table.read_names("second"),
            table.read_numbers("event"),
            table.read_numbers("no_event"),
        )
        return list(zip(*columns, strict=True))

    @cached_property
    def input_names(self) -> Sequence[str]:
        return list_pair_features(self.templates)

    def build_combiner(self) -> Combiner:
        pair_indices = get_pair_indices(self.templates, self.input_names)
        template_difference = np.array([pair.event - pair.no_event for pair in self.templates], dtype=float)
        return lambda rows: average_over_pairs(rows, pair_indices, template_difference, -template_difference)
