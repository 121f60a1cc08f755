"""Sampling weights and matched sets for synthetic outcomes. The real ones are hidden until unblinding."""

from dataclasses import replace

import numpy as np

from evaluations.core.endpoints import get_outcome_type
from registry.core.base.array_types import IntArray
from registry.core.cohorts.cohort import EVENT, Outcome
from registry.core.specs.sampling import Sampling

DEFAULT_WEIGHT_RATIO = 4.0


def add_synthetic_design(
    outcome: Outcome,
    sampling: Sampling | None,
    site: IntArray | None = None,
    *,
    weight_ratio: float = DEFAULT_WEIGHT_RATIO,
    weight_variance: float = 0.0,
) -> Outcome:
    """Return `outcome`, one cohort's synthetic main endpoint, with the weights and sets that `sampling` declares.

    Non-cases weigh `weight_ratio` times as much as cases, and the weights in each class have the squared coefficient
    of variation `weight_variance`. Controls are assigned to cases at random, within the codes in `site` if possible.
    """
    if sampling is None:
        return outcome
    rng, is_case = np.random.default_rng(0), outcome.status == EVENT
    if sampling.has_weights:
        weight = np.where(is_case, 1.0, weight_ratio) / min(weight_ratio, 1)
        if weight_variance:
            weight *= 1 + rng.gamma(1 / (4 * weight_variance), 8 * weight_variance, len(weight)) / 2
        outcome = replace(outcome, weight=weight)
    if not sampling.matched_set:
        return outcome
    order = np.lexsort((rng.random(len(is_case)), np.zeros(len(is_case)) if site is None else site))
    cases, controls = order[is_case[order]], order[~is_case[order]]
    matched_set = np.zeros(len(is_case), dtype=np.int64)
    matched_set[cases] = np.arange(len(cases))
    matched_set[controls] = np.arange(len(controls)) * len(cases) // max(len(controls), 1)
    if not (get_outcome_type(outcome).has_censoring and len(cases)):
        return replace(outcome, matched_set=matched_set)
    # A control is at risk when its case has the event.
    case_years = outcome.get_years()[cases][matched_set]
    entry = None if outcome.entry is None else np.where(outcome.entry < case_years, outcome.entry, 0.0)
    return replace(outcome, matched_set=matched_set, years=np.maximum(outcome.get_years(), case_years), entry=entry)
