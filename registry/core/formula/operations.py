"""The operators and functions of the formula language. NaN means missing, and logic is three-valued, as in R."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce

import numpy as np

from registry.core.base import rowwise
from registry.core.base.array_types import FloatArray


@dataclass(frozen=True)
class Function:
    apply: Callable[..., FloatArray]
    min_arguments: int = 1
    max_arguments: float = 1
    apply_skipping_missing: Callable[..., FloatArray] | None = None
    """The variant that ignores missing arguments, used by a step with `missing: skip`."""


def _propagate_nan(
    operation: Callable[[FloatArray, FloatArray], FloatArray],
) -> Callable[[FloatArray, FloatArray], FloatArray]:
    return lambda left_operand, right_operand: np.where(
        np.isnan(left_operand) | np.isnan(right_operand), np.nan, operation(left_operand, right_operand)
    )


def apply_not(value: FloatArray) -> FloatArray:
    return np.where(np.isnan(value), np.nan, value == 0)


def apply_and(left: FloatArray, right: FloatArray) -> FloatArray:
    return np.where((left == 0) | (right == 0), 0.0, np.where(np.isnan(left) | np.isnan(right), np.nan, 1.0))


def _apply_or(left_operand: FloatArray, right_operand: FloatArray) -> FloatArray:
    return apply_not(apply_and(apply_not(left_operand), apply_not(right_operand)))


def _apply_where(condition: FloatArray, if_true: FloatArray, if_false: FloatArray) -> FloatArray:
    return np.where(np.isnan(condition), np.nan, np.where(condition != 0, if_true, if_false))


def _apply_round(value: FloatArray, digits: FloatArray | float = 0.0) -> FloatArray:
    scale = np.float_power(10.0, np.rint(digits))
    return np.rint(value * scale) / scale


def _make_variadic(operation: Callable[[FloatArray, FloatArray], FloatArray]) -> Callable[..., FloatArray]:
    return lambda *operands: reduce(operation, operands)


COMPARISON_OPERATORS = {
    "<": _propagate_nan(np.less),
    "<=": _propagate_nan(np.less_equal),
    ">": _propagate_nan(np.greater),
    ">=": _propagate_nan(np.greater_equal),
    "==": _propagate_nan(np.equal),
    "!=": _propagate_nan(np.not_equal),
}
INFIX_OPERATORS: dict[str, Callable[[FloatArray, FloatArray], FloatArray]] = {
    "or": _apply_or,
    "and": apply_and,
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    # `np.power` has shape-dependent fast paths, which would make a result depend on the specimen count.
    "**": _propagate_nan(np.float_power),
}
PREFIX_OPERATORS: dict[str, Callable[[FloatArray], FloatArray]] = {"not": apply_not, "-": np.negative, "+": np.positive}
FUNCTIONS = {
    "abs": Function(np.abs),
    "clip": Function(lambda value, low, high: np.minimum(np.maximum(value, low), high), 3, 3),
    "exp": Function(np.exp),
    "log": Function(np.log),
    "log2": Function(np.log2),
    "log10": Function(np.log10),
    "max": Function(_make_variadic(np.maximum), 2, math.inf, _make_variadic(np.fmax)),
    "mean": Function(
        lambda *values: reduce(np.add, values) / len(values),
        2,
        math.inf,
        lambda *values: rowwise.average_rows(np.column_stack(values)),
    ),
    "min": Function(_make_variadic(np.minimum), 2, math.inf, _make_variadic(np.fmin)),
    "round": Function(_apply_round, 1, 2),
    "sqrt": Function(np.sqrt),
    "where": Function(_apply_where, 3, 3),
}
FUNCTIONS |= {
    "pmax": FUNCTIONS["max"],
    "pmin": FUNCTIONS["min"],
    "ifelse": FUNCTIONS["where"],
    "I": Function(np.positive),
}
