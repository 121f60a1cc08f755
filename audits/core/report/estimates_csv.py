"""Export of estimates.csv, with one row per estimate."""

import io

from evaluations.core.results import Estimate, Evaluation
from registry.core.base.csv_writer import write_csv
from registry.core.specs.estimate_key import FILTER_FIELDS

_VALUE_FIELDS = ("estimate", "lower", "upper", "p", "n", "events", "method", "reason")
_COLUMNS = (*(key for key in FILTER_FIELDS if key != "class"), *_VALUE_FIELDS, "class")
"""`class` is last, so that the columns of release 0.1 keep their positions."""


def format_estimates_csv(results: Evaluation) -> str:
    buffer, estimates = io.StringIO(), [*results.estimates, *results.complete_cases]
    write_csv(buffer, [["metric", *_COLUMNS], *map(_build_row, estimates)])
    return buffer.getvalue()


def _build_row(estimate: Estimate) -> list[str | float | None]:
    cells = estimate.where.get_set_fields() | {field: _get_cell(estimate, field) for field in _VALUE_FIELDS}
    return [estimate.metric, *map(cells.get, _COLUMNS)]


def _get_cell(estimate: Estimate, field: str) -> str | float | None:
    """Return `field` of `estimate`, as an int if it was rounded to whole units or coarser.

    `12.0` would imply one more digit of precision than was released.
    """
    value: str | float | None = getattr(estimate, field)
    is_integer = isinstance(value, float) and estimate.decimals.get(field, 1) <= 0 and abs(value) < 1e15
    return int(value) if is_integer and value is not None else value
