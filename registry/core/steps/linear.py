"""The `linear` step: a weighted sum of inputs."""

from collections.abc import Sequence
from functools import cached_property
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, ValidationInfo, model_validator

from registry.core.base import rowwise
from registry.core.base.array_types import FloatArray
from registry.core.specs.base import Name
from registry.core.specs.table_inlining import OrPath, get_referenced_file
from registry.core.steps.base import Combiner, CombiningStep


class Linear(CombiningStep):
    """The intercept plus the sum of weight × (input − center) / scale. A skipped input contributes 0."""

    kind: Literal["linear"] = "linear"
    weights: Annotated[dict[Name, float], Field(min_length=1), OrPath]
    """A table `feature, weight[, center, scale]`, glmnet's printed coefficients, or a mapping of input to weight."""
    center: dict[Name, float] = {}
    """The value to subtract from each input. Defaults to 0."""
    scale: dict[Name, Annotated[float, Field(gt=0)]] = {}
    """The divisor of each input. Defaults to 1."""
    intercept: float = 0
    """The constant added to the weighted sum."""

    @model_validator(mode="before")
    @classmethod
    def _inline_weight_table(cls, step: Any, info: ValidationInfo) -> Any:
        if not (file := get_referenced_file("weights", step, info)):
            return step
        from registry.core.readers.weights import read_weights

        table = read_weights(file)
        table_fields = {"center": table.centers, "scale": table.scales, "intercept": table.intercept}
        table_fields = {key: value for key, value in table_fields.items() if value}
        if duplicate_keys := table_fields.keys() & step.keys():
            raise ValueError(
                f"The {min(duplicate_keys)} is set both in the step and in the weights table. Remove one of them."
            )
        return step | table_fields | {"weights": table.weights}

    @model_validator(mode="after")
    def _validate_scaled_inputs(self) -> Self:
        if unweighted_inputs := (self.center.keys() | self.scale.keys()) - self.weights.keys():
            raise ValueError(
                f"'{min(unweighted_inputs)}' has a center or scale, but no weight. Add a weight, or remove it."
            )
        return self

    @cached_property
    def input_names(self) -> Sequence[str]:
        return sorted(self.weights)

    def build_combiner(self) -> Combiner:
        def build_vector(values_by_name: dict[str, float], default: float) -> FloatArray | float:
            return (
                np.array([values_by_name.get(name, default) for name in self.input_names])
                if values_by_name
                else default
            )

        weights, center, scale = (
            build_vector(self.weights, 0),
            build_vector(self.center, 0),
            build_vector(self.scale, 1),
        )
        return lambda rows: self.intercept + rowwise.sum_rows((rows - center) / scale * weights)
