"""Base classes of signature steps."""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, ValidationInfo, ValidatorFunctionWrapHandler, field_validator, model_validator

from registry.core.base.array_types import BoolArray, FloatArray
from registry.core.formula.namespace import Namespace, parse_label_as_number
from registry.core.formula.program import InputUse
from registry.core.specs.base import Name, Spec, resolve_referenced_file
from registry.core.specs.table_inlining import TABLE_FILE_PATTERN, CompleteTable, OrPath, require_distinct

Combiner = Callable[[FloatArray], FloatArray]
"""Maps each row of inputs, in the order of `input_names`, to one value. NaN marks an input to skip."""


class Step(Spec):
    """A calculation of one value per specimen that depends only on that specimen."""

    name: Name
    """The name by which later steps, `risk` and `groups` refer to this step."""

    @property
    @abstractmethod
    def input_names(self) -> Sequence[str]:
        """Return the distinct input names, in an order that is independent of the order of mapping keys."""

    @abstractmethod
    def compute_values(self, namespace: Namespace) -> FloatArray:
        """Return the step's value for each specimen in `namespace`, with NaN where it is undefined."""

    def allows_missing(self, name: str) -> bool:
        """Return whether the step imputes or skips a missing value of its input `name`."""
        return False

    def iter_label_comparisons(self) -> Iterator[InputUse]:
        """Yield each comparison of an input with category labels."""
        return iter(())

    @property
    def numeric_input_names(self) -> Sequence[str]:
        """Return the names of the inputs that must be numeric."""
        return self.input_names

    @property
    def labels(self) -> tuple[str, ...] | None:
        """Return the class labels encoded by the values 0, 1, …, or None if the step is numeric."""
        return None

    @property
    def is_nominal(self) -> bool:
        """Return whether the output is an unordered class, which cannot be averaged or used in arithmetic."""
        return False

    @property
    def ranks_all_features(self) -> bool:
        """Return whether the step ranks its inputs among all measured features."""
        return False

    @property
    def reads_all_features(self) -> bool:
        """Return whether the output depends on all measured features, including those not in `input_names`."""
        return self.ranks_all_features


class MissingTolerantStep(Step):
    """A step that can be configured to accept missing inputs."""

    max_missing: Annotated[float, Field(ge=0, le=1)] = 0
    """The maximum fraction of inputs that may be missing. Above it, the specimen's value is missing."""
    missing: Literal["skip"] | float | Annotated[dict[Name, float | Name], Field(min_length=1), OrPath] | None = None
    """How to handle missing inputs: `skip` to omit them, a number to impute for all of them, or a mapping of input to
    the value to impute, which may be a table `feature, value`. An input that is not in the mapping is required."""

    @field_validator("missing", mode="wrap")
    @classmethod
    def _validate_missing_option(cls, value: Any, validate: ValidatorFunctionWrapHandler, info: ValidationInfo) -> Any:
        if isinstance(value, str) and TABLE_FILE_PATTERN.search(value):
            table = CompleteTable(resolve_referenced_file(value, info), ["feature", "value"])
            require_distinct(features := table.read_names("feature"), "feature")
            value = dict(zip(features, table.read_numbers("value"), strict=True))
        try:
            return validate(value)
        except ValueError:
            raise ValueError(
                "`missing` must be `skip`, or a number to impute, or a mapping of input to the value to impute, "
                f"got '{value!s:.60}'."
            ) from None

    @model_validator(mode="after")
    def _require_both_missing_options(self) -> Self:
        if (self.max_missing > 0) != (self.missing is not None):
            raise ValueError(
                "`max_missing` and `missing` must be set together, as in `max_missing: 0.1, missing: skip`."
            )
        return self

    def validate_fill_values(self) -> None:
        """Raise ValueError if a mapping in `missing` has a key that is not an input, or a label for a numeric input."""
        if not isinstance(self.missing, dict):
            return
        if unknown_names := self.missing.keys() - self.input_names:
            raise ValueError(f"'{min(unknown_names)}' is in `missing`, but is not an input of the step '{self.name}'.")
        for name in sorted(self.missing.keys() & self.numeric_input_names):
            if not math.isfinite(self.get_fill_number(name)):
                raise ValueError(f"The value in `missing` for '{name}' must be a number, got '{self.missing[name]}'.")

    def allows_missing(self, name: str) -> bool:
        return name in self.missing if isinstance(self.missing, dict) else self.missing is not None

    def get_fill_value(self, name: str) -> float | str | None:
        """Return the number or label that is imputed for the input `name`, or None if it is skipped or required."""
        if isinstance(self.missing, dict):
            return self.missing.get(name)
        return self.missing if isinstance(self.missing, float) else None

    def get_fill_number(self, name: str) -> float:
        """Return the number that is imputed for the input `name`, or NaN if there is none."""
        fill_value = self.get_fill_value(name)
        return math.nan if fill_value is None else parse_label_as_number(str(fill_value))

    def exceeds_max_missing(self, is_missing: BoolArray) -> BoolArray:
        """Return a mask of the rows of `is_missing` (specimens by inputs) that exceed the fraction `max_missing`."""
        return np.count_nonzero(is_missing, axis=1) / is_missing.shape[1] > self.max_missing


class CombiningStep(MissingTolerantStep):
    """A step that reduces each specimen's numeric inputs to one value."""

    @abstractmethod
    def build_combiner(self) -> Combiner:
        """Return the step's array function, which is built once and applied to each block of specimens."""

    def compute_values(self, namespace: Namespace) -> FloatArray:
        step_values, combine_inputs = [np.empty(0)], self.build_combiner()
        fill_numbers = np.array([self.get_fill_number(name) for name in self.input_names])
        is_required = np.array([not self.allows_missing(name) for name in self.input_names])
        for rows in namespace.iter_blocks(self.input_names):
            is_missing = ~np.isfinite(rows)
            np.copyto(rows, fill_numbers, where=is_missing)
            is_unscored = self.exceeds_max_missing(is_missing) | (is_missing & is_required).any(axis=1)
            with np.errstate(all="ignore"):
                step_values.append(np.where(is_unscored, np.nan, combine_inputs(rows)))
        return np.concatenate(step_values)
