"""The `formula` step: an arithmetic or logical expression."""

from collections.abc import Iterator, Sequence
from typing import Literal

import numpy as np
from pydantic import field_validator

from registry.core.base.array_types import FloatArray
from registry.core.formula.namespace import Column, Namespace
from registry.core.formula.parser import parse_formula
from registry.core.formula.program import InputUse
from registry.core.formula.r_function import convert_r_function
from registry.core.steps.base import MissingTolerantStep


class Formula(MissingTolerantStep):
    """The value of a formula. It is missing if a required input is missing."""

    kind: Literal["formula"] = "formula"
    formula: str
    """An expression with arithmetic, comparisons, `and or not in` and functions. Enclose names with special characters
    in backticks, and labels in quotes. The printed output of R's `rms::Function` is also accepted."""

    @field_validator("formula")
    @classmethod
    def _validate_syntax(cls, formula: str) -> str:
        formula = convert_r_function(formula)
        parse_formula(formula)
        return formula.strip()

    @property
    def input_names(self) -> Sequence[str]:
        return list(dict.fromkeys(input_use.name for input_use in parse_formula(self.formula).iter_input_uses()))

    @property
    def numeric_input_names(self) -> Sequence[str]:
        return [
            input_use.name for input_use in parse_formula(self.formula).iter_input_uses() if input_use.labels is None
        ]

    def iter_label_comparisons(self) -> Iterator[InputUse]:
        return (
            input_use for input_use in parse_formula(self.formula).iter_input_uses() if input_use.labels is not None
        )

    def compute_values(self, namespace: Namespace) -> FloatArray:
        def read_column(name: str) -> Column:
            column = namespace[name]
            if column.labels is None:
                return Column(np.where(np.isnan(column.values), self.get_fill_number(name), column.values))
            if isinstance(self.missing, dict) and name in self.missing:
                labels = (*column.labels, str(self.missing[name]))
                return Column(np.nan_to_num(column.values, nan=len(column.labels)), labels)
            return column

        step_values = parse_formula(self.formula).evaluate(
            read_column, len(namespace), skip_missing=self.missing == "skip"
        )
        if self.missing is not None and self.input_names:
            step_values[
                self.exceeds_max_missing(
                    np.column_stack([np.isnan(namespace[name].values) for name in self.input_names])
                )
            ] = np.nan
        return step_values
