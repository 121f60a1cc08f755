"""Operations on censored outcomes."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from evaluations.core.diagnostics.schemas import FollowUp
from evaluations.core.endpoints.components import ProxySearch
from evaluations.core.endpoints.event_outcomes import EventOutcomes
from evaluations.core.stats.concordance import Pairs, build_survival_pairs
from evaluations.core.stats.product_limit import sum_at_risk
from evaluations.core.stats.survival import compute_follow_up_quantiles, merge_near_ties
from registry.core.base.array_types import FloatArray
from registry.core.cohorts.cohort import EVENT, NO_EVENT, Outcome
from registry.core.cohorts.totals import EndpointTotals
from registry.core.specs.plan import Plan

QUARTILES = [0.25, 0.5, 0.75]


class TimeToEventOutcomes(EventOutcomes):
    def add_follow_up_totals(self, counts: EndpointTotals, outcome: Outcome) -> EndpointTotals:
        years = outcome.get_years() - outcome.get_design_column("entry")
        # Rounded, so that no quantile is one patient's exact time.
        lower_quartile, median, upper_quartile = (
            None if quantile is None else float(f"{quantile:.2g}")
            for quantile in compute_follow_up_quantiles(years, outcome.status == NO_EVENT, QUARTILES, outcome.weight)
        )
        entry_quartiles = None
        if outcome.entry is not None and len(years):
            entry_quartiles = tuple(float(f"{quantile:.2g}") for quantile in np.quantile(outcome.entry, QUARTILES))
        return counts.model_copy(
            update={
                "entry_quartiles": entry_quartiles,
                "median_follow_up": median,
                "follow_up_quartiles": (lower_quartile, upper_quartile),
                "person_years": float(f"{np.sort(years).sum():.3g}"),
            }
        )

    def count_follow_up(self, outcome: Outcome, plan: Plan) -> list[FollowUp]:
        years = merge_near_ties(outcome.get_years(), [horizon.years for horizon in plan.horizons])
        return [
            FollowUp(
                horizon=horizon,
                patients=len(years),
                at_risk=int(np.sum((outcome.get_design_column("entry") < horizon.years) & (years >= horizon.years))),
                censored_before=int(np.sum((outcome.status == NO_EVENT) & (years < horizon.years))),
            )
            for horizon in plan.horizons
        ]

    def censor_follow_up(self, outcome: Outcome, years: float) -> Outcome:
        return replace(outcome, status=np.where(outcome.get_years() > years, NO_EVENT, outcome.status))

    def build_comparable_pairs(self, outcome: Outcome) -> Pairs:
        is_event = outcome.status == EVENT
        return build_survival_pairs(outcome.get_years(), is_event, ~is_event, outcome.entry)

    def compute_exposure_adjustment(self, outcome: Outcome) -> FloatArray:
        """Return the Nelson-Aalen cumulative hazard of `outcome` over each patient's time at risk."""
        years, entry, weights = (
            outcome.get_years(),
            outcome.get_design_column("entry"),
            outcome.get_design_column("weight"),
        )
        entry = np.where(entry > 0, entry, -np.inf)
        times, time_indices = np.unique(years, return_inverse=True)
        hazards = np.bincount(time_indices, weights * (outcome.status == EVENT)) / sum_at_risk(
            entry, years, weights, times
        )
        cumulative_hazards = np.append(0, np.cumsum(hazards))
        return cumulative_hazards[time_indices + 1] - cumulative_hazards[np.searchsorted(times, entry, side="right")]

    def iter_time_proxy_searches(self, outcome: Outcome, plan: Plan) -> Iterator[ProxySearch]:
        """Yield the proxy search targets of `outcome`: its status at the main horizon of `plan`, and its event time."""
        years = outcome.get_years()
        is_late = years > plan.horizons[0].years
        is_observed = is_late | (outcome.status != NO_EVENT)
        at_horizon = (
            replace(outcome, status=np.where(is_late, NO_EVENT, outcome.status)).keep_status().select_rows(is_observed)
        )
        yield ProxySearch("outcome", is_observed, at_horizon, (at_horizon.status == EVENT).astype(float))
        event_time_ranks = np.asarray(pd.Series(years).where(outcome.status == EVENT).rank(), dtype=np.float64)
        yield ProxySearch("length of follow-up", np.ones(len(years), dtype=bool), outcome, event_time_ranks)
