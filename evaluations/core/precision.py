"""Decimal precision of released numbers. Pages and journal checks use this module, so it has no heavy imports."""

import math
from decimal import Decimal

RELATIVE_TOLERANCE = 1e-8
"""Floating-point results can differ by this much between processors."""
ABSOLUTE_TOLERANCE = 1e-12


def round_to_decimals(value: float, decimals: int) -> float:
    """Round `value` to the nearest multiple of `10 ** -decimals`. `decimals` may be negative. Never returns -0.0."""
    return round(value, decimals) + 0.0


def get_rounding_interval(released_value: float, decimals: int | None) -> tuple[float, float]:
    """Return the closed interval of exact values that round to `released_value`. `decimals=None` means no rounding."""
    half_step = 0.0 if decimals is None else 10.0**-decimals / 2
    return released_value - half_step, released_value + half_step


def is_consistent(exact_value: float | None, released_value: float | None, decimals: int | None) -> bool:
    """Return whether `released_value` is `exact_value` rounded to `decimals`, within floating-point tolerance.

    `decimals=None` means that `released_value` was not rounded. A null is consistent only with a null.
    """
    if exact_value is None or released_value is None:
        return exact_value is released_value
    lower_bound, upper_bound = get_rounding_interval(released_value, decimals)
    nearest_value = min(max(exact_value, lower_bound), upper_bound)
    return math.isclose(exact_value, nearest_value, rel_tol=RELATIVE_TOLERANCE, abs_tol=ABSOLUTE_TOLERANCE)


def infer_decimals(released_value: float) -> int:
    """Return the position of the last non-zero digit of `released_value`: 2 for 0.25, -1 for 120.0, and 0 for 0.0.

    Use it for a number whose record has no `decimals`. It is never greater than the precision of the rounding.
    """
    return -int(Decimal(repr(released_value)).normalize().as_tuple().exponent)
