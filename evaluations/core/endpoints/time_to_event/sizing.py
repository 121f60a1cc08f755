"""The model population of a time-to-event endpoint, for sample size calculations."""

import math
from functools import cached_property

import numpy as np

from evaluations.core.data.errors import NotEstimableError
from evaluations.core.sample_size.assumptions import POINT_COUNT, generate_uniform_sequence
from evaluations.core.sample_size.event_sizing import EventSizing, Fit, solve_estimating_equation
from evaluations.core.sample_size.event_times import (
    compute_censoring_times,
    compute_follow_up_probability,
    solve_hazards,
)
from evaluations.core.sample_size.population import Population, sum_from_end
from evaluations.core.stats.intervals import COMPLEMENTARY_LOG_LOG_SCALE, LOG_LOG_SCALE, Scale
from registry.core.base.array_types import FloatArray
from registry.core.cohorts.cohort import COMPETING, EVENT, NO_EVENT
from registry.core.specs.planned import FollowUp

MIN_HORIZON_PROBABILITY = 0.02
"""With fewer patients followed to the horizon, the variance of a censoring-weighted estimate is unreliable."""
TIME_DIMENSION, CENSORING_DIMENSION, CAUSE_DIMENSION = range(3)


class TimeToEventSizing(EventSizing):
    """Constant, proportional cause-specific hazards, with independent censoring."""

    @cached_property
    def _follow_up(self) -> FollowUp:
        follow_up = self.assumptions.require_value(self.assumptions.planned.follow_up, "follow_up", "the follow-up")
        shape = f"uniform from {follow_up.minimum}" if follow_up.minimum else "exponential"
        self.assumptions.record_statement(
            f"Hazards are constant and proportional. Censoring times are {shape}, with median {follow_up.median}."
        )
        return follow_up

    @cached_property
    def _competing_rate(self) -> float:
        if not self.endpoint.has_competing_events:
            return 0.0
        name, planned = self.endpoint_name, self.assumptions.planned
        rate = self.assumptions.require_value(
            planned.competing_rate.get(name), f"competing_rate.{name}", "the probability of a competing event"
        )
        self.assumptions.record_statement(f"The probability of an event that competes with {name} is {rate:g}.")
        return rate

    def build_population(self, effect: FloatArray, event_rate: float) -> Population:
        """Return rows for an event before the horizon and for one after it, so that rare events are well covered."""
        assert self.horizon is not None
        plan, horizon = self.assumptions.plan, self.horizon.years
        horizon_probability = float(compute_follow_up_probability(self._follow_up, np.array(horizon)))
        if horizon_probability < MIN_HORIZON_PROBABILITY:
            raise NotEstimableError(f"With the planned follow-up, almost no patient is followed for {self.horizon}.")
        hazard, competing_hazard = solve_hazards(effect, event_rate, self._competing_rate)
        total_hazard, event_share = (
            (hazard + competing_hazard) / plan.horizons[0].years,
            1 / (1 + competing_hazard / hazard),
        )
        early_probability = -np.expm1(-total_hazard * horizon)
        time_levels = generate_uniform_sequence(TIME_DIMENSION)
        early_years = -np.log1p(-time_levels * early_probability) / total_hazard
        late_status = np.where(generate_uniform_sequence(CAUSE_DIMENSION) < event_share, EVENT, COMPETING)
        strata = [
            (early_probability * event_share, early_years, np.full(POINT_COUNT, EVENT)),
            (
                np.exp(-np.minimum(total_hazard * horizon, 30)),
                horizon - np.log(time_levels) / total_hazard,
                late_status,
            ),
        ]
        if competing_hazard:
            strata.append((early_probability * (1 - event_share), early_years, np.full(POINT_COUNT, COMPETING)))
        mass, event_years, status = map(np.concatenate, zip(*strata, strict=True))
        censoring_levels = np.tile(generate_uniform_sequence(CENSORING_DIMENSION), len(strata))
        censoring_years = compute_censoring_times(self._follow_up, censoring_levels)
        years = np.minimum(event_years, censoring_years)
        order = np.argsort(years, kind="stable")
        censoring_time = self.endpoint_type.get_censoring_time(plan, self.where)
        return Population(
            mass=np.maximum(mass[order] / mass.sum(), 1e-300),
            point=order % POINT_COUNT,
            years=years[order],
            status=np.where(event_years <= censoring_years, status, NO_EVENT)[order],
            follow_up_probability=compute_follow_up_probability(self._follow_up, years[order]),
            horizon_probability=horizon_probability,
            horizon=horizon,
            censoring_time=censoring_time.years if censoring_time else math.inf,
            sampling=self.sampling,
        )

    def apply_link(self, risk: FloatArray) -> FloatArray:
        return np.log(-np.log1p(-risk))

    def get_risk_scale(self, *, is_event_probability: bool) -> Scale | None:
        return COMPLEMENTARY_LOG_LOG_SCALE if is_event_probability else LOG_LOG_SCALE

    def fit_regression(self, population: Population, design: FloatArray) -> Fit:
        return _fit_cox_model(population, design, population.event.astype(float))

    def fit_calibration_model(self, population: Population, design: FloatArray) -> Fit:
        if not self.endpoint.has_competing_events:
            return _fit_cox_model(population, design, population.case.astype(float))
        risk = population.compute_risk(np.ones(len(population.mass), dtype=bool))
        pseudo_values = risk.value + risk.influence
        rows = np.column_stack([design, np.ones(POINT_COUNT)])[population.point]

        def compute_terms(coefficients: FloatArray) -> tuple[FloatArray, FloatArray]:
            cumulative_hazard = np.exp((rows @ coefficients).clip(-30, 5))
            gradient = (cumulative_hazard * np.exp(-cumulative_hazard))[:, None] * rows
            residuals = pseudo_values + np.expm1(-cumulative_hazard)
            return residuals[:, None] * gradient, (gradient.T * population.mass) @ gradient

        start = np.array([0.0, math.log(-math.log1p(-risk.value))])
        return Fit(*solve_estimating_equation(compute_terms, population.mass, start), population)


def _fit_cox_model(population: Population, design: FloatArray, is_event: FloatArray) -> Fit:
    rows, mass = (design - design.mean(axis=0))[population.point], population.mass

    def compute_terms(coefficients: FloatArray) -> tuple[FloatArray, FloatArray]:
        relative_hazard = np.exp((rows @ coefficients).clip(-30, 30))
        at_risk = sum_from_end(mass * relative_hazard)
        means = sum_from_end((mass * relative_hazard)[:, None] * rows) / at_risk[:, None]
        hazard_steps = mass * is_event / at_risk
        expected_events = relative_hazard * np.cumsum(hazard_steps)
        scores = is_event[:, None] * (rows - means) - expected_events[:, None] * rows
        scores += relative_hazard[:, None] * np.cumsum(hazard_steps[:, None] * means, axis=0)
        return scores, (rows.T * (mass * expected_events)) @ rows - (means.T * (mass * is_event)) @ means

    return Fit(*solve_estimating_equation(compute_terms, mass, np.zeros(design.shape[1])), population)
