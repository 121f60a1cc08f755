"""The number of decimal places that a statistic's standard error supports.

A number is rounded to the largest power of ten that does not exceed its standard error, so the rounding error is at
most half a standard error. Disclosure control rounds with these functions, and findings quote numbers with them.
"""

import math
from collections.abc import Iterable

from evaluations.core.metrics import METRICS
from evaluations.core.precision import round_to_decimals
from evaluations.core.results import Estimate

MAX_RELATIVE_ERROR = 0.25
"""Caps the standard error of a log ratio, so that a ratio of 1.4 with a wide interval is not rounded to 1."""
INTERVAL_WIDTH_IN_ERRORS = 3.92
"""The width of a 95% interval. At another `alpha`, the standard error is off by far less than a power of ten."""
CONVENTIONAL_ALPHA = 0.05
MAX_EXTRA_DECIMALS = 17


def get_decimals_for_error(standard_error: float) -> int:
    """Return the decimal places of the largest power of ten that is at most `standard_error`, which must be > 0."""
    return -math.floor(math.log10(standard_error))


def get_relative_decimals(value: float, relative_error: float = MAX_RELATIVE_ERROR) -> int:
    """Return the decimal places for `value`, whose standard error is `relative_error` times its magnitude."""
    standard_error = abs(value) * min(relative_error, MAX_RELATIVE_ERROR)
    return get_decimals_for_error(standard_error) if standard_error > 0 else 1


def get_proportion_decimals(proportion: float, patient_count: int) -> int:
    """Return the decimal places for a binomial `proportion` of `patient_count` patients."""
    variance = max(proportion * (1 - proportion), 1 / patient_count) / patient_count
    return max(get_decimals_for_error(math.sqrt(variance)), 1)


def get_chi_squared_decimals(statistic: float) -> int:
    """Return the decimal places for the χ² `statistic`, whose standard error is about twice its square root."""
    return min(get_relative_decimals(statistic, 2 / math.sqrt(max(statistic, 1))), 1)


def get_p_decimals(p: float, alpha: float = CONVENTIONAL_ALPHA) -> int:
    """Return the decimal places of one significant digit, or as many as keep `p` on its side of `alpha` and 0.05."""
    decimals = max(get_decimals_for_error(p), 1) if p > 0 else 1
    return extend_decimals(p, decimals, {alpha, CONVENTIONAL_ALPHA})


def extend_decimals(value: float, decimals: int, bounds: Iterable[float]) -> int:
    """Return the fewest decimal places, from `decimals` up, at which `value` stays on its side of all `bounds`."""

    def get_sides(number: float) -> list[tuple[bool, bool]]:
        return [(number < bound, number > bound) for bound in bounds]

    candidates = range(decimals, decimals + MAX_EXTRA_DECIMALS)
    exact_sides = get_sides(value)
    return next(
        (
            decimal_count
            for decimal_count in candidates
            if get_sides(round_to_decimals(value, decimal_count)) == exact_sides
        ),
        candidates.stop,
    )


def get_estimate_decimals(estimate: Estimate, value: float) -> int:
    """Return the decimal places for `value`, a number on the scale of `estimate`, such as one of its limits."""
    scale = METRICS[estimate.metric].scale
    if scale == "test":
        return get_chi_squared_decimals(value)
    standard_error = _get_standard_error(estimate)
    if scale == "ratio":
        return get_relative_decimals(value, standard_error)
    decimals = get_decimals_for_error(standard_error)
    return max(decimals, 1) if scale == "probability" or abs(value) < 1 else decimals


def _get_standard_error(estimate: Estimate) -> float:
    """Return the standard error of `estimate`, on the log scale for a ratio.

    The smaller of `se` and the one implied by the interval is used, since a t interval over two sites is much wider
    than its standard error. With neither, it is that of a mean of `n` values.
    """
    scale, value = METRICS[estimate.metric].scale, estimate.estimate or 0.0
    lower_limit, upper_limit = estimate.lower, estimate.upper
    errors = []
    if estimate.se:
        errors.append(estimate.se * (value * (1 - value) if scale == "probability" else 1))
    if lower_limit is not None and upper_limit is not None and scale != "ratio":
        errors.append((upper_limit - lower_limit) / INTERVAL_WIDTH_IN_ERRORS)
    elif lower_limit and upper_limit:
        errors.append((math.log(upper_limit) - math.log(lower_limit)) / INTERVAL_WIDTH_IN_ERRORS)
    assumed_sd = max(abs(value), 0.5) if scale == "number" else 0.5
    return min((error for error in errors if error > 1e-9), default=assumed_sd / math.sqrt(estimate.n or 1))
