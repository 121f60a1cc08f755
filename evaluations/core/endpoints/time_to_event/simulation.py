"""Random event and censoring times from piecewise constant hazards."""

import numpy as np

from evaluations.core.data.errors import NotEstimableError
from evaluations.core.endpoints.components import EndpointSimulation, SimulatedSpecs
from evaluations.core.sample_size.event_times import compute_censoring_times
from evaluations.core.simulation.scenario import Scenario
from evaluations.core.stats.intervals import bisect_condition
from registry.core.base.array_types import FloatArray, IntArray
from registry.core.cohorts.cohort import COMPETING, EVENT, NO_EVENT, Outcome
from registry.core.cohorts.totals import EndpointTotals
from registry.core.specs.endpoints import EndpointSpec
from registry.core.specs.plan import Plan
from registry.core.specs.planned import FollowUp

HORIZON_YEARS = 5
BASELINE_SURVIVAL = 0.65
"""The survival probability at the horizon for a score of 0."""
CHANGE_POINT_YEARS = 2
"""The time at which the marker's effect changes under non-proportional hazards."""
DAYS_PER_YEAR = 365.25


class TimeToEventSimulation(EndpointSimulation):
    specs = SimulatedSpecs(
        endpoint={"time": "relapse_days", "unit": "days", "status": "relapse", "event": "yes", "censored": "no"},
        risk={"kind": "cox", "baseline_survival": {f"{HORIZON_YEARS} years": BASELINE_SURVIVAL}},
        score_offset=0,
        horizons=[f"{HORIZON_YEARS} years"],
    )

    def build_outcome(self, spec: EndpointSpec, status: IntArray, years: FloatArray) -> Outcome:
        return Outcome(status, years)

    def draw_scenario_outcome(
        self, scenario: Scenario, marker_effect: FloatArray, other_effects: FloatArray, rng: np.random.Generator
    ) -> Outcome:
        patient_count = len(marker_effect)
        baseline_hazard = -np.log(BASELINE_SURVIVAL) / HORIZON_YEARS * np.exp(other_effects)
        early_hazard = baseline_hazard * np.exp(marker_effect)
        late_hazard = baseline_hazard * np.exp(marker_effect * (1 - scenario.get_flaw_size("non-proportional-hazards")))
        cumulative_hazard = rng.exponential(size=patient_count)
        event_years = np.where(
            cumulative_hazard < early_hazard * CHANGE_POINT_YEARS,
            cumulative_hazard / early_hazard,
            CHANGE_POINT_YEARS + (cumulative_hazard - early_hazard * CHANGE_POINT_YEARS) / late_hazard,
        )
        has_short_follow_up = rng.random(patient_count) < scenario.get_flaw_size("short-follow-up")
        study_end_years = HORIZON_YEARS * np.where(
            has_short_follow_up, rng.uniform(0.3, 1, patient_count), rng.uniform(0.9, 2, patient_count)
        )
        censoring_years = np.minimum(study_end_years, rng.exponential(50, patient_count))
        days = np.ceil(np.minimum(event_years, censoring_years) * DAYS_PER_YEAR)
        return Outcome(np.where(event_years <= censoring_years, EVENT, NO_EVENT), days / DAYS_PER_YEAR)

    def draw_dummy_outcome(
        self,
        spec: EndpointSpec,
        plan: Plan,
        relative_event_time: FloatArray,
        rng: np.random.Generator,
        follow_up: FollowUp | None = None,
        competing_hazard: float | None = None,
    ) -> Outcome:
        horizon_years = [horizon.years for horizon in plan.horizons] or [HORIZON_YEARS]
        patient_count, max_years = len(relative_event_time), max(horizon_years)
        infinite_times = np.full(patient_count, np.inf)
        can_be_censored = bool(spec.status_labels["censored"])
        times_by_status = {
            NO_EVENT: max_years * rng.uniform(0.5, 2, patient_count) if can_be_censored else infinite_times,
            EVENT: horizon_years[0] * relative_event_time,
            COMPETING: rng.exponential(8 * max_years, patient_count) if spec.has_competing_events else infinite_times,
        }
        if follow_up and can_be_censored:
            times_by_status[NO_EVENT] = compute_censoring_times(follow_up, rng.random(patient_count))
        if competing_hazard:
            times_by_status[COMPETING] = rng.exponential(horizon_years[0] / competing_hazard, patient_count)
        times = np.array(list(times_by_status.values()))
        status, years = np.array(list(times_by_status))[times.argmin(axis=0)], times.min(axis=0)
        if spec.entry_column is None:
            return Outcome(status, years)
        entry = horizon_years[0] * rng.uniform(-0.1, 0.1, patient_count)
        return Outcome(status, years, entry=np.where((entry > 0) & (entry < years / 2), entry, 0))

    def draw_outcome_from_totals(
        self, totals: EndpointTotals, relative_risk: FloatArray, uniform_draws: FloatArray
    ) -> Outcome:
        if not totals.events or totals.events > totals.patients:
            raise NotEstimableError("A cohort has only one class of outcome.")
        if not totals.person_years:
            raise NotEstimableError("A cohort has no follow-up.")
        censoring_time = _draw_censoring_times(totals, uniform_draws[1])
        competing_hazard = totals.competing / totals.person_years

        def compute_event_rate(log_hazard: float) -> float:
            event_hazard = np.exp(log_hazard) * relative_risk
            total_hazard = event_hazard + competing_hazard
            return float(np.mean(event_hazard / total_hazard * -np.expm1(-total_hazard * censoring_time)))

        event_rate = totals.events / (totals.patients + 0.5)
        hazard = relative_risk * np.exp(
            bisect_condition(lambda log_hazard: compute_event_rate(log_hazard) > event_rate, -40, 40, steps=18)
        )
        time = -np.log1p(-uniform_draws[0]) / (hazard + competing_hazard)
        cause = np.where(uniform_draws[2] * (hazard + competing_hazard) < hazard, EVENT, COMPETING)
        status, years_at_risk = np.where(time <= censoring_time, cause, NO_EVENT), np.minimum(time, censoring_time)
        if totals.entry_quartiles is None:
            return Outcome(status, years_at_risk)
        # The trailing digits of a uniform draw are uniform, and independent of its leading digits.
        entry = _interpolate_quartiles(totals.entry_quartiles, uniform_draws[2] * 1e6 % 1)
        return Outcome(status, entry + np.maximum(years_at_risk, 1 / DAYS_PER_YEAR), entry=entry)


def _draw_censoring_times(totals: EndpointTotals, uniform_draws: FloatArray) -> FloatArray:
    """Return times that match the follow-up quartiles in `totals` or, if those are undefined, the censoring rate.

    There is one time for each of `uniform_draws`.
    """
    (lower_quartile, upper_quartile), median = totals.follow_up_quartiles, totals.median_follow_up
    if lower_quartile is None or median is None or upper_quartile is None:
        censored_count = totals.patients - (totals.events or 0) - totals.competing
        return -np.log1p(-uniform_draws) * (totals.person_years or 0) / (censored_count + 0.5)
    return _interpolate_quartiles((lower_quartile, median, upper_quartile), uniform_draws)


def _interpolate_quartiles(quartiles: tuple[float, float, float], uniform_draws: FloatArray) -> FloatArray:
    """Return the quantiles at `uniform_draws` of a piecewise uniform, non-negative distribution with `quartiles`."""
    lower_quartile, median, upper_quartile = quartiles
    return np.interp(
        uniform_draws,
        np.arange(5) / 4,
        [max(2 * lower_quartile - median, 0), lower_quartile, median, upper_quartile, 2 * upper_quartile - median],
    )
