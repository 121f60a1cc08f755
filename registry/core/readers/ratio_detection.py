"""Detection of hazard or odds ratios in a column of weights, from the other statistics in the table."""

import re
from collections.abc import Iterator
from statistics import NormalDist

import numpy as np

from registry.core.base.array_types import FloatArray
from registry.core.formula.namespace import parse_label_as_number
from registry.core.readers.name_matching import normalize_name
from registry.core.readers.tables import Table

RELATIVE_TOLERANCE = 0.15
"""The median relative error that rounding, or a profile-likelihood interval, may cause."""
RATIO_PATTERN = re.compile(r"a?(hr|or|rr|irr|shr)|(hazard|haz|odds|risk|rate) ?ratios?|relative risk|exp (b|beta|coef)")
"""Matches the name of a ratio, after `split_header`."""
_STANDARD_ERROR = re.compile(r"(robust |coef )?(s ?e|(std|standard) ?err(or)?)( coef)?")
_Z_STATISTIC = re.compile(r"statistic|(wald )?[zt]( ?(value|score|stat|statistic))?")
_CHI_SQUARE = re.compile(r"wald|(wald )?chi ?(sq|square|2)")
_P_VALUE = re.compile(r"p( ?val(ue)?)?|pr? [zt]|sig|pr chisq")
_LOWER_LIMIT = re.compile(r".*(\b(low|lower|lcl|lci|ll)\b|\blower|l95\b).*|(x )?2 5")
_UPPER_LIMIT = re.compile(r".*(\b(high|upper|ucl|uci|ul)\b|\bupper|[uh]95\b).*|(x )?97 5")
_INTERVAL = re.compile(r"(95 ?)?(ci|confidence interval)( ?95)?")
_INTERVAL_CELL = re.compile(r"[(\[]?(\d*\.?\d+) ?(?:[-–—,;~]|to) ?(\d*\.?\d+)[)\]]?")


def split_header(header: str) -> str:
    """Return the words of `header` in lower case, separated by single spaces and without punctuation."""
    return " ".join(re.findall(r"[^\W_]+", normalize_name(header)))


def find_ratio_evidence(table: Table, weight_column: str, weights: FloatArray) -> str | None:
    """Return a column of `table` which shows that `weights`, the values of `weight_column`, are exponentiated."""
    if (weights < 0).any():
        return None
    weights = np.where(weights > 0, weights, np.nan)
    headers = {
        name: split_header(name) for name in table.columns if normalize_name(name) != normalize_name(weight_column)
    }

    def iter_columns(pattern: re.Pattern[str]) -> Iterator[tuple[str, FloatArray]]:
        for name, header in headers.items():
            if pattern.fullmatch(header):
                yield name, np.array([_parse_statistic(cell) for cell in table.get_cells(name)])

    statistics = [
        *((name, np.abs(z)) for name, z in iter_columns(_Z_STATISTIC)),
        *((name, np.sqrt(np.abs(chi_square))) for name, chi_square in iter_columns(_CHI_SQUARE)),
        *((name, np.array(list(map(_convert_p_to_z, p)))) for name, p in iter_columns(_P_VALUE)),
    ]
    limits = [
        (name, lower, upper) for name, lower in iter_columns(_LOWER_LIMIT) for _, upper in iter_columns(_UPPER_LIMIT)
    ] + [(name, *_parse_intervals(table.get_cells(name))) for name in headers if _INTERVAL.fullmatch(headers[name])]
    # A table of coefficients often gives the interval of the hazard ratio.
    limits = [
        (name, lower, upper) for name, lower, upper in limits if not ((weights < lower) | (weights > upper)).any()
    ]
    with np.errstate(all="ignore"):
        log_weights = np.abs(np.log(weights))
        # Each entry has a column, its observed values, and their expected values for ratios and for coefficients.
        comparisons = [
            *((name, ratios, weights, np.exp(weights)) for name, ratios in iter_columns(RATIO_PATTERN)),
            *((name, weights, np.sqrt(lower * upper), (lower + upper) / 2) for name, lower, upper in limits),
            *(
                # R leaves the standard error on the log scale, and Stata multiplies it by the ratio.
                (name, z, log_weights * factor / standard_errors, weights / standard_errors)
                for name, z in statistics
                for _, standard_errors in iter_columns(_STANDARD_ERROR)
                for factor in (1, weights)
            ),
            *(
                (name, z, 3.92 * log_weights / np.log(upper / lower), 3.92 * weights / (upper - lower))
                for name, z in statistics
                for _, lower, upper in limits
            ),
        ]
        return next((name for name, *arrays in comparisons if _fits_ratios(*arrays)), None)


def _fits_ratios(observed: FloatArray, if_ratios: FloatArray, if_coefficients: FloatArray) -> bool:
    """Return whether `observed` is close to `if_ratios`, and clearly closer to it than to `if_coefficients`."""
    errors = np.abs(np.array([if_ratios, if_coefficients]) / observed - 1)
    is_comparable = np.isfinite(errors).all(axis=0)
    if 2 * np.count_nonzero(is_comparable) < np.count_nonzero(np.isfinite(observed)) or not is_comparable.any():
        return False
    ratio_error, coefficient_error = np.median(errors[:, is_comparable], axis=1)
    return bool(ratio_error < RELATIVE_TOLERANCE and coefficient_error > 3 * ratio_error + 0.002)


def _parse_statistic(cell: str) -> float:
    """Return the number in `cell`, or NaN for a bound such as `<0.001` or other text."""
    return parse_label_as_number(cell.replace("−", "-").replace(",", ".").rstrip("*"))


def _parse_intervals(cells: list[str]) -> tuple[FloatArray, FloatArray]:
    matches = map(_INTERVAL_CELL.fullmatch, cells)
    lower, upper = np.array([match.groups() if match else (np.nan, np.nan) for match in matches], dtype=float).T
    return lower, upper


def _convert_p_to_z(p_value: float) -> float:
    return -NormalDist().inv_cdf(p_value / 2) if 1e-300 < p_value < 1 else np.nan
