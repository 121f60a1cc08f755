"""Limits on the minimum cell size: the smallest number of patients that a released result may describe."""

from registry.core.base.errors import InputError, Problem

DEFAULT_MIN_CELL_SIZE = 5
MAX_MIN_CELL_SIZE = 100


def validate_min_cell_size(minimum: int) -> int:
    """Return `minimum`. Raise InputError if it is not a permitted minimum cell size."""
    if not 1 <= minimum <= MAX_MIN_CELL_SIZE:
        message = f"minimum must be between 1 and {MAX_MIN_CELL_SIZE}, got {minimum}."
        raise InputError(Problem("bad-minimum", message, "Choose a value in that range.", key="minimum"))
    return minimum
