"""Rank tests of equal survival or cumulative incidence across groups."""

from dataclasses import dataclass

import numpy as np

from evaluations.core.stats.regression import find_independent_columns
from registry.core.base.array_types import BoolArray, FloatArray, IntArray


@dataclass(frozen=True)
class RankTest:
    excess: FloatArray
    """Each group's observed minus expected number of events."""
    variance: FloatArray
    observed: FloatArray
    """Each group's number of events."""

    def compute_chi_squared(self) -> tuple[float, int]:
        """Return the χ² statistic and its degrees of freedom, which are 0 if no two groups are comparable."""
        columns = find_independent_columns(self.variance)
        excess = self.excess[columns]
        return float(excess @ np.linalg.solve(self.variance[np.ix_(columns, columns)], excess)), len(columns)


def _tabulate_by_time_and_group(
    years: FloatArray, group: IntArray, group_count: int, *masks: BoolArray
) -> list[FloatArray]:
    """Return (time, group) tables: the number at risk, followed by the count for each of `masks`.

    The rows are the distinct `years`, and `group` holds codes below `group_count`.
    """
    times, time_index = np.unique(years, return_inverse=True)
    exit_counts, *mask_counts = (
        np.bincount(time_index * group_count + group, mask, len(times) * group_count)
        .reshape(-1, group_count)
        .astype(float)
        for mask in (np.ones(len(years)), *masks)
    )
    return [np.cumsum(exit_counts[::-1], axis=0)[::-1], *mask_counts]


def run_logrank_test(
    entry: FloatArray, years: FloatArray, event: BoolArray, group: IntArray, stratum: IntArray
) -> RankTest:
    """Run the log-rank test of `event` by `group` within `stratum`. A patient is at risk in (`entry`, `years`]."""
    group_count = group.max() + 1
    excess, variance = np.zeros(group_count), np.zeros((group_count, group_count))
    for rows in (stratum == value for value in np.unique(stratum)):
        at_risk, events = _tabulate_by_time_and_group(years[rows], group[rows], group_count, event[rows])
        times = np.unique(years[rows])
        for code in np.unique(group[rows & (entry > 0)]):
            entry_times = np.sort(entry[rows & (group == code)])
            at_risk[:, code] -= len(entry_times) - np.searchsorted(entry_times, times)
        total_at_risk, total_events = at_risk.sum(axis=1), events.sum(axis=1)
        risk_fraction = at_risk / total_at_risk[:, None]
        variance_factor = total_events * (total_at_risk - total_events) / np.maximum(total_at_risk - 1, 1)
        excess += events.sum(axis=0) - total_events @ risk_fraction
        variance += np.diag(variance_factor @ risk_fraction) - (risk_fraction.T * variance_factor) @ risk_fraction
    return RankTest(excess, variance, np.bincount(group, event).astype(float))


def _divide_or_zero(numerator: FloatArray, denominator: FloatArray) -> FloatArray:
    return np.divide(
        numerator, denominator, out=np.zeros(np.broadcast(numerator, denominator).shape), where=denominator > 0
    )


def _lag_values(series: FloatArray, initial_value: float) -> FloatArray:
    return np.insert(series[:-1], 0, initial_value, axis=0)


def run_gray_test(years: FloatArray, event: BoolArray, is_competing: BoolArray, group: IntArray) -> RankTest:
    """Run Gray's (1988) test of the incidence of `event` by `group`, with rho = 0 and `cmprsk`'s tie corrections.

    `years` are the follow-up times, and `is_competing` marks the competing events.
    """
    group_count = group.max() + 1
    at_risk, events, competing_events = _tabulate_by_time_and_group(years, group, group_count, event, is_competing)
    survival = np.cumprod(1 - _divide_or_zero(events + competing_events, at_risk), axis=0, dtype=np.float64)
    lagged_survival = _lag_values(survival, 1)
    lagged_incidence = _lag_values(np.cumsum(lagged_survival * _divide_or_zero(events, at_risk), axis=0), 0)
    adjusted_size = _divide_or_zero(at_risk, lagged_survival)
    total_adjusted_size, total_events = adjusted_size.sum(axis=1, keepdims=True), events.sum(axis=1, keepdims=True)
    subdistribution_at_risk = adjusted_size * (1 - lagged_incidence)
    excess = np.sum(
        events
        - total_events * _divide_or_zero(subdistribution_at_risk, subdistribution_at_risk.sum(axis=1, keepdims=True)),
        axis=0,
    )

    pooled_jump = total_events / total_adjusted_size
    pooled_incidence = np.cumsum(pooled_jump, axis=0)
    pooled_hazard = _divide_or_zero(pooled_jump, 1 - _lag_values(pooled_incidence, 0))
    leverage = _divide_or_zero(1 - pooled_incidence, survival)
    event_ties = 1 - _divide_or_zero(np.maximum(total_events - 1, 0), total_adjusted_size * lagged_survival - 1)
    event_variance = event_ties * _divide_or_zero(pooled_jump, adjusted_size)
    competing_variance = (1 - _divide_or_zero(competing_events - 1, at_risk - 1)) * _divide_or_zero(
        competing_events, adjusted_size**2
    )

    variance = np.zeros((group_count, group_count))
    for group_index in range(group_count):
        contrast = adjusted_size[:, [group_index]] * (
            np.eye(group_count)[group_index] - adjusted_size / total_adjusted_size
        )
        cumulative_sum = np.cumsum(contrast * pooled_hazard, axis=0)
        remaining_sum = cumulative_sum[-1] - cumulative_sum
        event_terms = contrast + (1 - leverage[:, [group_index]]) * remaining_sum
        competing_terms = leverage[:, [group_index]] * remaining_sum
        variance += (event_terms.T * event_variance[:, group_index]) @ event_terms
        variance += (competing_terms.T * competing_variance[:, group_index]) @ competing_terms
    return RankTest(excess, variance, np.bincount(group, event).astype(float))
