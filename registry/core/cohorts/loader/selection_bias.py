"""Detection of exclusions that depend on the outcome, which would bias every estimate."""

import re
from collections.abc import Iterator, Mapping

import numpy as np

from registry.core.base.array_types import BoolArray, FloatArray, IntArray
from registry.core.base.errors import Problem
from registry.core.cohorts.cohort import EVENT, MISSING, NO_EVENT, Outcome
from registry.core.cohorts.loader.repeated_rows import flag_missing_cells
from registry.core.readers.tables import Table
from registry.core.specs.endpoints import TimeColumn

MISSING_TIME_THRESHOLDS = ((0.001, 0.02), (0.05, 0.5))
"""Each pair is a maximum p-value, and a minimum difference between statuses in the fraction of missing times."""
MIN_MISSING_STATUSES = 10
FILTER_P_VALUE = 1e-4
FILTER_ACCURACY_LIMIT = 0.95
_TIME_HEADER = re.compile(r"day|week|month|year|time|date|follow|death|surviv|contact", re.IGNORECASE)
_OTHER_TIME_HEADER = re.compile(r"year.of|birth|diagnosis$|status|surgery|enrol|consent", re.IGNORECASE)


def compute_fisher_p(first: BoolArray, second: BoolArray) -> float:
    """Return the two-sided p-value of Fisher's exact test of independence, as twice the smaller tail.

    Importing `scipy.stats` for this would take longer than reading most cohorts.
    """
    size, first_count, second_count = len(first), int(first.sum()), int(second.sum())
    counts = np.arange(max(0, first_count + second_count - size), min(first_count, second_count) + 1)
    cells = (counts, first_count - counts, second_count - counts, size - first_count - second_count + counts)
    log_factorials = np.concatenate([[0], np.cumsum(np.log(np.arange(1, size + 1)))])
    log_weights = -log_factorials[np.array(cells)].sum(axis=0)
    weights, observed_count = np.exp(log_weights - log_weights.max()), np.sum(first & second)
    tail = min(weights[counts <= observed_count].sum(), weights[counts >= observed_count].sum())
    return min(1, float(2 * tail / weights.sum()))


def iter_missing_outcome_problems(
    table: Table, status_column: str, time_column: TimeColumn, status: IntArray, years: FloatArray
) -> Iterator[Problem]:
    """Yield a problem if whether a row of `table` lacks its time (`years`) or its `status` depends on the status."""
    is_known, has_time = status != MISSING, ~np.isnan(years)
    key, time_names = "end" if time_column.start else "time", [time_column.name, *time_column.fallbacks]
    if not has_time[is_known].all() and any(
        _is_associated(~has_time[is_known], status[is_known] == code) for code in np.unique(status[is_known])
    ):
        is_event, lacks_time = status == EVENT, is_known & ~has_time
        message = (
            f"The follow-up time in {' or '.join(map(repr, time_names))} is missing more often for one status in "
            f"'{status_column}' than for another, so excluding these patients would bias the survival estimates."
        )
        detail = (
            f"It is missing for {np.sum(lacks_time & is_event):,} of {is_event.sum():,} patients with the event, and "
            f"{np.sum(lacks_time & ~is_event):,} of {np.sum(is_known & ~is_event):,} others."
        )
        if other_name := _find_complementary_column(table, lacks_time, is_known & has_time, status_column):
            # Where both have a value, the event time must take precedence over the last visit.
            is_event_time = lacks_time[is_event].mean() > lacks_time[is_known].mean() if is_event.any() else False
            names = [other_name, *time_names] if is_event_time else [*time_names, other_name]
            detail += f" The column '{other_name}' has values for them: try `{key}: [{', '.join(names)}]`."
        hint = f"If the times are in several columns, list them all in `{key}`. Otherwise, recover the missing times."
        yield Problem("time-missing-by-status", message, hint, table.name, detail=detail)
    if np.sum(has_time & ~is_known) >= MIN_MISSING_STATUSES and (EVENT in status) != (NO_EVENT in status):
        message = (
            f"Only one status occurs in '{status_column}', and it is missing for other patients who have a follow-up "
            "time, so an empty cell seems to stand for the other status."
        )
        hint = "Write every patient's status. If it is unknown, empty the follow-up time too."
        yield Problem("status-missing-by-status", message, hint, table.name)


def _is_associated(lacks_time: BoolArray, has_status: BoolArray) -> bool:
    if has_status.all():
        return False
    difference = abs(lacks_time[has_status].mean() - lacks_time[~has_status].mean())
    p_value = compute_fisher_p(lacks_time, has_status)
    return any(p_value < max_p and difference >= min_difference for max_p, min_difference in MISSING_TIME_THRESHOLDS)


def _find_complementary_column(table: Table, lacks_time: BoolArray, has_time: BoolArray, status_column: str) -> str:
    """Return the time-like column of `table` that best fills the rows that `lacks_time`, or "" if none fills most.

    A column that is empty in the rows that `has_time` is preferred to one that is always filled, such as an age.
    """
    names = table.resolve_column_names(filter(_TIME_HEADER.search, table.columns))
    scores = {}
    for name in sorted(names - table.resolve_column_names([status_column])):
        has_value = ~flag_missing_cells(table.get_column(name))
        if (filled_fraction := has_value[lacks_time].mean()) > 0.5 and not _OTHER_TIME_HEADER.search(name):
            scores[name] = filled_fraction - has_value[has_time].mean() / 2
    return max(scores, key=scores.__getitem__, default="")


def find_selected_endpoint(outcomes: Mapping[str, Outcome], is_kept: BoolArray, is_excluded: BoolArray) -> str | None:
    """Return the name of one of `outcomes` that separates the rows that a filter keeps from those that it excludes.

    A baseline column such as the stage may be associated with the outcome, but it does not determine it.
    """
    for name, outcome in outcomes.items():
        rows = np.flatnonzero((is_kept | is_excluded) & (outcome.status != MISSING))
        kept, status = is_kept[rows], outcome.status[rows]
        if kept.all() or not kept.any():
            continue
        indicators = [status == code for code in np.unique(status)]
        if any(_is_determined(kept, indicator) for indicator in indicators):
            return name
        for values in (measurement[rows] for measurement in outcome.measurements.values()):
            for is_low in (kept, ~kept):
                if values[is_low].max() < values[~is_low].min() and compute_fisher_p(kept, kept) < FILTER_P_VALUE:
                    return name
    return None


def _is_determined(is_kept: BoolArray, has_status: BoolArray) -> bool:
    """Return whether all kept rows or all excluded rows have one status, or `is_kept` is nearly `has_status`."""
    if has_status.all():
        return False
    accuracy = (is_kept[has_status].mean() + 1 - is_kept[~has_status].mean()) / 2
    is_uniform = has_status[is_kept].all() or has_status[~is_kept].all()
    return (is_uniform or max(accuracy, 1 - accuracy) >= FILTER_ACCURACY_LIMIT) and compute_fisher_p(
        is_kept, has_status
    ) < FILTER_P_VALUE
