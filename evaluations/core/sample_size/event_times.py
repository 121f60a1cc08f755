"""The hazards and censoring times that a planned cohort's event rates and follow-up imply."""

import math

import numpy as np

from evaluations.core.stats.intervals import bisect_condition
from registry.core.base.array_types import FloatArray
from registry.core.specs.planned import FollowUp


def compute_censoring_times(follow_up: FollowUp, quantile_levels: FloatArray) -> FloatArray:
    """Return the censoring times in years at `quantile_levels` of the distribution that `follow_up` describes."""
    median = follow_up.median.years
    if follow_up.minimum is None:
        return -np.log1p(-quantile_levels) * median / math.log(2)
    return follow_up.minimum.years + 2 * (median - follow_up.minimum.years) * quantile_levels


def compute_follow_up_probability(follow_up: FollowUp, years: FloatArray) -> FloatArray:
    """Return the probability, under `follow_up`, that a patient is not censored before `years`."""
    median = follow_up.median.years
    if follow_up.minimum is None:
        return 0.5 ** (years / median)
    return (1 - (years - follow_up.minimum.years) / max(2 * (median - follow_up.minimum.years), 1e-9)).clip(1e-12, 1)


def solve_hazards(effect: FloatArray, event_rate: float, competing_rate: float) -> tuple[FloatArray, float]:
    """Return each patient's event hazard and the common competing hazard, per horizon.

    The event hazard is proportional to exp(`effect`). The mean risks by the horizon equal the two rates.
    """
    relative_hazard, competing_hazard = np.exp((effect - effect.mean()).clip(-30, 30)), 0.0

    def compute_risk_per_hazard(hazard: FloatArray) -> FloatArray:
        return -np.expm1(-hazard - competing_hazard) / (hazard + competing_hazard)

    def exceeds_event_rate(log_baseline: float) -> bool:
        hazard = math.exp(log_baseline) * relative_hazard
        return bool(np.mean(hazard * compute_risk_per_hazard(hazard)) > event_rate)

    for _ in range(6 if competing_rate else 1):
        hazard = math.exp(bisect_condition(exceeds_event_rate, -50, 50, steps=24)) * relative_hazard
        competing_hazard = competing_rate / float(compute_risk_per_hazard(hazard).mean())
    return hazard, competing_hazard
