"""Detection of input values that are too far from all others to be measurements, such as -1 or 999 for missing."""

import re
from collections.abc import Collection

import numpy as np
import pandas as pd

from registry.core.base.array_types import FloatArray

MIN_REPEATED_SDS, MIN_SINGLE_SDS = 6, 15
"""The minimum distance from the reference median of a code or repeated value, and of any other value."""
MIN_GAP_SDS = 3
MIN_REPEAT_COUNT = 3
MAX_DISCRETE_VALUES = 5
MIN_DISCRETE_GAP = 2
"""In an input with few distinct values, such as a copy number call, a rare value can be many SDs from the others."""
MIN_GAP_RANGES, MIN_SKEWED_GAP_RANGES = 2, 20
"""The minimum gap before a single outlier, as a multiple of the range of the other values."""
MAX_SYMMETRIC_TAIL_RATIO = 2
IQR_PER_SD = 1.35
_CODE_PATTERN = re.compile(r"-[1-9]|-?(9+[5-9]|88+|77+|666)(\.9+)?|9")


def find_outlying_inputs(
    inputs: pd.DataFrame, reference: pd.DataFrame, declared_values: Collection[float]
) -> list[str]:
    """Return the names of the columns of `inputs` that have far outliers, other than `declared_values`.

    Distances are in the `sd` of `reference`, times its `tolerance`, from its `median`. An input that has no reference
    is compared with its own median and interquartile range, and only a repeated missing value code counts.
    """
    if inputs.empty:
        return []
    quartiles = inputs.quantile([0.25, 0.5, 0.75])
    centres = reference["median"].reindex(inputs.columns).fillna(quartiles.iloc[1])
    scales = (reference["sd"] * reference["tolerance"]).reindex(inputs.columns)
    scales = scales.fillna((quartiles.iloc[2] - quartiles.iloc[0]) / IQR_PER_SD)
    distances = np.fmax(inputs.max() - centres, centres - inputs.min())
    return [
        name
        for name in inputs.columns[(scales > 0) & (distances > MIN_REPEATED_SDS * scales)]
        if any(
            _has_high_outliers(
                np.sort(sign * inputs[name][~inputs[name].isin(declared_values)].dropna().to_numpy(float)),
                sign,
                sign * centres[name],
                scales[name],
                has_reference=name in reference.index,
            )
            for sign in (1, -1)
        )
    ]


def _has_high_outliers(values: FloatArray, sign: int, centre: float, scale: float, *, has_reference: bool) -> bool:
    """Return whether a gap in the upper half of the sorted `values` precedes far outliers.

    `values` and `centre` have been multiplied by `sign`, and `scale` is the reference SD.
    """
    gaps = np.diff(values, prepend=values[:1])
    is_candidate = (gaps > MIN_GAP_SDS * scale) & (values - centre > MIN_REPEATED_SDS * scale)
    for index in np.flatnonzero(is_candidate & (np.arange(len(values)) > len(values) / 2)):
        others, value, gap = values[:index], values[index], gaps[index]
        if len(np.unique(others)) <= MAX_DISCRETE_VALUES and gap <= MIN_DISCRETE_GAP:
            continue
        repeat_count, is_code = np.sum(values == value), _CODE_PATTERN.fullmatch(f"{sign * value:.10g}") is not None
        if is_code and (repeat_count > 1 or (has_reference and gap > np.ptp(others))):
            return True
        median = np.median(others)
        is_skewed = others[-1] - median > MAX_SYMMETRIC_TAIL_RATIO * (median - others[0])
        min_gap = np.ptp(others) * (MIN_SKEWED_GAP_RANGES if is_skewed else MIN_GAP_RANGES)
        if has_reference and (
            repeat_count >= MIN_REPEAT_COUNT or (value - centre > MIN_SINGLE_SDS * scale and gap > min_gap)
        ):
            return True
    return False
