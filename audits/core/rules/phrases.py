"""Formatting of numbers and names in findings. Findings are released, so numbers are rounded to their supported
precision.
"""

from collections.abc import Iterable

from audits.core import formatting
from audits.core.supported_precision import get_estimate_decimals
from evaluations.core.results import Estimate

MAX_LISTED_NAMES = 4


def format_list(names: Iterable[str]) -> str:
    """Join `names` as `a, b and c`. Beyond `MAX_LISTED_NAMES`, end with `and N more`."""
    return formatting.format_list(names, max_items=MAX_LISTED_NAMES - 1)


def format_estimate(estimate: Estimate, number: float | None = None) -> str:
    """Format `number`, by default the point estimate, at the precision that `estimate` supports."""
    number = estimate.estimate if number is None else number
    assert number is not None
    return formatting.format_rounded(number, get_estimate_decimals(estimate, number))


def format_with_interval(estimate: Estimate) -> str:
    if estimate.lower is None or estimate.upper is None:
        return format_estimate(estimate)
    lower_limit, upper_limit = (format_estimate(estimate, limit) for limit in (estimate.lower, estimate.upper))
    return f"{format_estimate(estimate)} ({lower_limit} to {upper_limit})"


def serialize_estimate(estimate: Estimate) -> dict[str, float | None]:
    """Return the value, confidence limits and p-value of `estimate` as a finding's evidence, omitting None."""
    return estimate.model_dump(include={"estimate", "lower", "upper", "p"}, exclude_none=True)


def format_identifier(name: str) -> str:
    """Return the display text of `name`, which is a metric or a provenance role."""
    return {"harrell_c": "Harrell's C", "auc": "AUC", "pearson_r": "Pearson's r"}.get(name, name.replace("_", " "))
