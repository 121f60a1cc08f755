"""Inference of the columns that describe an outcome-dependent sampling design."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from registry.core.scaffolding.column_inference import MAX_LABELS, ColumnProfile

SUBCOHORT_PATTERN = re.compile(r"sub ?coh")
SAMPLING_WEIGHT_PATTERN = re.compile(r"\b(sampl\w*|design|survey|ip|inverse probability) ?(weights?|wt)\b|\bipw\b")
WEIGHT_PATTERN = re.compile(r"^(weights?|wts?|w)$")
MATCHED_SET_PATTERN = re.compile(r"\bmatch(ed|ing)? ?(set|id|group|pair)|\b(case|risk) ?set\b")
SET_PATTERN = re.compile(r"^(set|pair|match|stratum)( ?(id|no|number))?$")
MAX_MEAN_SET_SIZE = 11


class SamplingCandidate(NamedTuple):
    key: str
    """The key under `sampling`."""
    column: ColumnProfile
    is_clear: bool
    """Whether the column's name has no other plausible meaning."""


def infer_sampling(columns: Sequence[ColumnProfile]) -> list[SamplingCandidate]:
    """Return the `sampling` keys that `columns` suggest: a subcohort, or else a weight, a matched set or both."""
    for column in columns:
        if column.distinct_count == 2 and column.name_matches(SUBCOHORT_PATTERN):
            return [SamplingCandidate("subcohort", column, is_clear=True)]
    weights = [
        SamplingCandidate("weight", column, column.name_matches(SAMPLING_WEIGHT_PATTERN))
        for column in columns
        if _may_be_sampling_weight(column)
    ]
    matched_sets = [
        SamplingCandidate("matched_set", column, column.name_matches(MATCHED_SET_PATTERN))
        for column in columns
        if (column.name_matches(MATCHED_SET_PATTERN) or column.name_matches(SET_PATTERN))
        and 2 <= column.is_observed.sum() / max(column.distinct_count, 1) <= MAX_MEAN_SET_SIZE
    ]
    return [*weights[:1], *matched_sets[:1]]


def _may_be_sampling_weight(column: ColumnProfile) -> bool:
    if not column.value_range or column.distinct_count < 2 or column.value_range[0] <= 0:
        return False
    # Cases that were all sampled have a weight of 1, which no body weight has.
    has_design_values = column.value_range[0] == 1 or column.distinct_count <= min(MAX_LABELS, len(column.codes) / 10)
    return column.name_matches(SAMPLING_WEIGHT_PATTERN) or (column.name_matches(WEIGHT_PATTERN) and has_design_values)
