"""Detection of a column that is a relabelled, recoded or noisy copy of an outcome's status or time.

A copy must both reach a threshold of agreement and agree significantly better than a very strong prognostic factor
would, so that neither such a factor nor a small cohort is rejected by chance.
"""

import math
from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy import special

from registry.core.base.array_types import BoolArray, FloatArray
from registry.core.cohorts.cohort import EVENT, MISSING, Outcome
from registry.core.formula.namespace import Column

PROGNOSTIC_ACCURACY_LIMIT = 0.88
"""The balanced accuracy that no baseline variable reaches for a future event. It equals a binormal AUC of 0.95."""
DIAGNOSTIC_ACCURACY_LIMIT = 0.96
"""The equivalent limit for a diagnostic endpoint. It equals a binormal AUC of 0.993."""
EXACT_LIMIT = 0.99
TIME_CORRELATION_LIMIT = 0.9
STRONG_ODDS_RATIO = 10
STRONG_ODDS_RATIO_AT_BEST_CUT = 30
"""The odds ratio limit for a continuous column, whose best cut point inflates its odds ratio."""
STRONG_CORRELATION = 0.7
ALPHA = 1e-3
"""The significance level of the tests against the odds ratio and correlation limits."""
EXACT_ALPHA, EXACT_ALPHA_AT_BEST_CUT = 2e-5, 1e-9
"""The levels of the test against independence, which suffices for perfect agreement."""
MAX_DISCRETE_VALUES = 12
MIN_EVENT_TIMES = 10
MIN_MARKED_EVENTS, MIN_NON_EVENTS = 20, 60


def is_outcome_copy(column: Column, outcome: Outcome, limit: float, *, comparison_count: int = 1) -> bool:
    """Return whether `column`, or its pattern of missing values, determines `outcome`. Both have a row per patient.

    `limit` is the balanced accuracy from which it counts as a copy of the status. If the column was selected as the
    best of `comparison_count`, the significance levels are divided by that number.
    """
    is_known = outcome.status != MISSING
    column_values, status = column.values[is_known], outcome.status[is_known]
    is_observed = np.isfinite(column_values)
    is_discrete = column.labels is not None or len(np.unique(column_values[is_observed])) <= MAX_DISCRETE_VALUES
    for code in np.unique(status[status != 0] if status.max(initial=0) <= EVENT else status):
        target = status == code
        for predictor, rows, has_levels in _iter_predictors(column_values, target, is_discrete=is_discrete):
            is_event_marker = has_levels and code == EVENT and limit <= PROGNOSTIC_ACCURACY_LIMIT
            if _is_separated(
                predictor,
                target[rows],
                limit,
                comparison_count,
                is_discrete=has_levels,
                accept_one_sided=is_event_marker,
            ):
                return True
    return any(
        _is_time_copy(column_values, years, status == EVENT, limit, comparison_count, is_discrete=is_discrete)
        for years in _list_target_times(column_values, outcome.select_rows(is_known))
    )


def _list_target_times(column_values: FloatArray, outcome: Outcome) -> list[FloatArray]:
    """Return the times of `outcome` that `column_values` must not copy.

    On an age scale, a baseline age is as correlated with the exit age as the entry age is. With delayed entry, exit
    times therefore count only if the column is closer to them than to the entry times, and times since entry always do.
    """
    if outcome.entry is None:
        return list(outcome.measurements.values())
    times = pd.DataFrame({"exit": outcome.get_years(), "entry": outcome.entry})
    with np.errstate(all="ignore"):
        correlations = times.rank().corrwith(pd.Series(column_values).rank()).abs()
    exit_times = [] if correlations["entry"] >= correlations["exit"] else [outcome.get_years()]
    return [outcome.get_years() - outcome.entry, *exit_times]


def _is_time_copy(
    column_values: FloatArray,
    years: FloatArray,
    is_event: BoolArray,
    limit: float,
    comparison_count: int,
    *,
    is_discrete: bool,
) -> bool:
    is_observed = np.isfinite(column_values)
    # Among censored patients, the date of enrolment legitimately determines the time.
    rows = is_observed & is_event
    if rows.sum() < MIN_EVENT_TIMES:
        return _is_correlated(column_values[is_observed], years[is_observed], 0.9999, comparison_count)
    return _is_correlated(column_values[rows], years[rows], max(limit, TIME_CORRELATION_LIMIT), comparison_count) or (
        is_discrete
        and _is_binned_time(column_values[rows], years[rows], max(limit, DIAGNOSTIC_ACCURACY_LIMIT), comparison_count)
    )


def _iter_predictors(
    column_values: FloatArray, target: BoolArray, *, is_discrete: bool
) -> Iterator[tuple[FloatArray, BoolArray, bool]]:
    """Yield each predictor of `target` from `column_values`, the rows that it covers, and whether it is discrete.

    If `is_discrete` is true, `column_values` are treated as levels of a category.
    """
    is_observed, all_rows = np.isfinite(column_values), np.ones(len(column_values), dtype=bool)
    if is_discrete:
        yield _compute_level_rates(column_values[is_observed], target[is_observed]), is_observed, True
    else:
        yield column_values[is_observed], is_observed, False
        yield -column_values[is_observed], is_observed, False
    if not is_observed.all():
        levels = np.where(is_observed, column_values if is_discrete else 0, np.inf)
        yield _compute_level_rates(levels, target), all_rows, True


def _compute_level_rates(levels: FloatArray, target: BoolArray) -> FloatArray:
    """Return the rate of `target` among the other patients of each patient's level in `levels`.

    With the patient included, a column of many small levels would fit any outcome.
    """
    index = np.unique(levels, return_inverse=True)[1]
    overall_rate = target.sum() / max(len(target), 1)
    return (np.bincount(index, target)[index] - target + overall_rate) / np.bincount(index)[index]


def _is_separated(
    predictor: FloatArray,
    target: BoolArray,
    limit: float,
    comparison_count: int,
    *,
    is_discrete: bool,
    accept_one_sided: bool = False,
) -> bool:
    """Return whether the patients above some cut point of `predictor` are those with `target`.

    With `accept_one_sided`, it suffices that they are half of those with `target` and at most 1% of the others, as
    for a treatment that is given only after a relapse.

    The cut point must reach the balanced accuracy `limit`, and be significant after correction for `comparison_count`
    comparisons. `is_discrete` is true if `predictor` has discrete levels.
    """
    positive_count, negative_count = int(target.sum()), int(np.sum(~target))
    order = np.argsort(-predictor, kind="stable")
    cuts = np.flatnonzero(np.diff(predictor[order]))
    if not (positive_count and negative_count and len(cuts)):
        return False
    true_positives = np.cumsum(target[order])[cuts]
    false_positives = cuts + 1 - true_positives
    accuracy = (true_positives / positive_count + 1 - false_positives / negative_count) / 2
    meets_limit = accuracy >= limit
    if accept_one_sided and negative_count >= MIN_NON_EVENTS:
        is_frequent = true_positives >= max(MIN_MARKED_EVENTS, positive_count / 2)
        meets_limit |= is_frequent & (false_positives <= 0.01 * negative_count)
    if not meets_limit.any():
        return False
    best_index = np.argmax(np.where(meets_limit, accuracy, 0))
    table = int(true_positives[best_index]), int(cuts[best_index]) + 1, positive_count, negative_count
    odds_ratio = STRONG_ODDS_RATIO if is_discrete else STRONG_ODDS_RATIO_AT_BEST_CUT
    exact_alpha = EXACT_ALPHA if is_discrete else EXACT_ALPHA_AT_BEST_CUT
    return _compute_fisher_p(*table, odds_ratio) < ALPHA / comparison_count or (
        accuracy[best_index] == 1 and _compute_fisher_p(*table, 1) < exact_alpha / comparison_count
    )


def _compute_fisher_p(
    true_positives: int, marked_count: int, positive_count: int, negative_count: int, odds_ratio: float
) -> float:
    """Return the one-sided p-value of Fisher's exact test against `odds_ratio`.

    The table has `positive_count` positives and `negative_count` negatives. `marked_count` patients are above the cut
    point, of whom `true_positives` are positive.
    """
    counts = np.arange(max(0, marked_count - negative_count), min(marked_count, positive_count) + 1)
    cells = np.array([counts, positive_count - counts, marked_count - counts, negative_count - marked_count + counts])
    probabilities = special.softmax(counts * math.log(odds_ratio) - special.gammaln(cells + 1).sum(axis=0))
    return float(probabilities[counts >= true_positives].sum())


def _is_correlated(column_values: FloatArray, years: FloatArray, limit: float, comparison_count: int) -> bool:
    """Return whether the absolute Spearman correlation of `column_values` and `years` reaches `limit`.

    It must also exceed `STRONG_CORRELATION` significantly, at `ALPHA` divided by `comparison_count`.
    """
    if len(column_values) < MIN_EVENT_TIMES or not (np.ptp(column_values) and np.ptp(years)):
        return False
    correlation = abs(np.corrcoef(pd.Series(column_values).rank(), pd.Series(years).rank())[0, 1])
    # Fieller, Hartley and Pearson's variance of the Fisher transform of a rank correlation.
    distance = math.atanh(min(correlation, 1 - 1e-12)) - math.atanh(STRONG_CORRELATION)
    p_value = special.ndtr(-distance * math.sqrt((len(column_values) - 3) / 1.06))
    return bool(correlation >= limit and p_value < ALPHA / comparison_count)


def _is_binned_time(levels: FloatArray, years: FloatArray, limit: float, comparison_count: int) -> bool:
    """Return whether one of `levels` has exactly the earliest or latest events, as in `relapse within 2 years`.

    `years` are the event times. `limit` and `comparison_count` are passed to `_is_separated`.
    """
    distinct_levels, counts = np.unique(levels, return_counts=True)
    return any(
        _is_separated(direction * years, levels == level, limit, comparison_count, is_discrete=False)
        for level in distinct_levels[np.argsort(-counts, kind="stable")[:MAX_DISCRETE_VALUES]]
        for direction in (1, -1)
    )
