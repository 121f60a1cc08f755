"""Signs that a cohort was sampled by outcome, or matched, although it declares no `sampling`."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from scipy.special import chdtr

from evaluations.core.diagnostics.cohort_inputs import DiagnosticCohort
from evaluations.core.diagnostics.schemas import SamplingSigns
from registry.core.base.array_types import BoolArray, IntArray
from registry.core.cohorts.cohort import EVENT

MIN_CLASS_SIZE = 25
MAX_CONTROLS_PER_CASE = 5
MATCHING_ALPHA = 0.001
MINORITY_PER_BIN = (4, 10)
"""The expected sizes of the rarer outcome class in a bin: narrow for exact matching, and wide for a caliper."""


def find_sampling_signs(cohort_inputs: Sequence[DiagnosticCohort]) -> list[SamplingSigns]:
    """Return the signs in each validation cohort of `cohort_inputs` that has outcomes and no `sampling`."""
    signs = []
    for cohort_input in cohort_inputs:
        outcome = cohort_input.get_outcome(cohort_input.rows)
        if outcome is None or cohort_input.is_development or cohort_input.cohort.spec.sampling:
            continue
        is_event = outcome.status == EVENT
        event_count, non_event_count = int(is_event.sum()), int(np.sum(~is_event))
        if min(event_count, non_event_count) >= MIN_CLASS_SIZE:
            ratio, remainder = divmod(non_event_count, event_count)
            signs.append(
                SamplingSigns(
                    cohort=cohort_input.name,
                    has_whole_ratio=remainder == 0 and ratio <= MAX_CONTROLS_PER_CASE,
                    matched_on=_find_matching_factors(cohort_input, is_event),
                )
            )
    return signs


def _find_matching_factors(cohort_input: DiagnosticCohort, is_event: BoolArray) -> list[str]:
    """Return the variables of `cohort_input` over whose levels `is_event` is more evenly spread than chance allows."""
    variables = cohort_input.cohort.covariates.iloc[cohort_input.rows]
    if "site" in cohort_input.cohort.provenance and "site" not in variables:
        variables = variables.assign(site=cohort_input.cohort.provenance["site"])
    minority_count = min(int(is_event.sum()), int(np.sum(~is_event)))
    p_values = [
        (str(name), _compute_underdispersion_p(level_codes, is_event))
        for name, column in variables.items()
        for level_codes in _iter_groupings(column, minority_count)
    ]
    return list(dict.fromkeys(name for name, p_value in p_values if p_value < MATCHING_ALPHA / len(p_values)))


def _iter_groupings(column: pd.Series, minority_count: int) -> Iterator[IntArray]:
    """Yield the level codes of `column`, with −1 if missing: its categories, or quantile bins of each width.

    `minority_count` is the size of the rarer outcome class.
    """
    if isinstance(column.dtype, pd.CategoricalDtype):
        yield np.asarray(column.cat.codes, dtype=np.int64)
        return
    quantiles = (column.rank(method="min").to_numpy() - 1) / max(column.count(), 1)
    for bin_size in MINORITY_PER_BIN:
        yield np.nan_to_num(np.floor(quantiles * (minority_count // bin_size)), nan=-1).astype(np.int64)


def _compute_underdispersion_p(level_codes: IntArray, is_event: BoolArray) -> float:
    """Return the lower-tail p-value of Pearson's χ² test of `is_event` against `level_codes`.

    Adding 1/4 to each squared deviation keeps an exact balance over a few levels, which is common, from being extreme.
    """
    is_observed = level_codes >= 0
    _, levels, sizes = np.unique(level_codes[is_observed], return_inverse=True, return_counts=True)
    events = np.bincount(levels, is_event[is_observed])
    if len(sizes) < 2 or not 0 < events.sum() < sizes.sum():
        return 1.0
    rate = events.sum() / sizes.sum()
    return float(chdtr(len(sizes) - 1, np.sum(((events - sizes * rate) ** 2 + 0.25) / (sizes * rate * (1 - rate)))))
