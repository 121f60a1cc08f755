"""Random binary outcomes from a logistic model."""

import numpy as np

from evaluations.core.data.errors import NotEstimableError
from evaluations.core.endpoints.components import EndpointSimulation, SimulatedSpecs
from evaluations.core.simulation.scenario import Scenario
from evaluations.core.stats.intervals import bisect_condition
from registry.core.base.array_types import FloatArray, IntArray
from registry.core.cohorts.cohort import EVENT, NO_EVENT, Outcome
from registry.core.cohorts.totals import EndpointTotals
from registry.core.specs.endpoints import EndpointSpec
from registry.core.specs.plan import Plan
from registry.core.specs.planned import FollowUp

BASELINE_LOG_ODDS = -0.5


class BinarySimulation(EndpointSimulation):
    specs = SimulatedSpecs(
        endpoint={"column": "relapse", "positive": "yes", "negative": "no"},
        risk={"kind": "logistic"},
        score_offset=BASELINE_LOG_ODDS,
        horizons=[],
    )

    def build_outcome(self, spec: EndpointSpec, status: IntArray, years: FloatArray) -> Outcome:
        return Outcome(status)

    def draw_scenario_outcome(
        self, scenario: Scenario, marker_effect: FloatArray, other_effects: FloatArray, rng: np.random.Generator
    ) -> Outcome:
        log_odds = BASELINE_LOG_ODDS + marker_effect + other_effects
        return Outcome(np.where(rng.logistic(size=len(log_odds)) < log_odds, EVENT, NO_EVENT))

    def draw_dummy_outcome(
        self,
        spec: EndpointSpec,
        plan: Plan,
        relative_event_time: FloatArray,
        rng: np.random.Generator,
        follow_up: FollowUp | None = None,
        competing_hazard: float | None = None,
    ) -> Outcome:
        return Outcome(np.where(relative_event_time <= 1, EVENT, NO_EVENT))

    def draw_outcome_from_totals(
        self, totals: EndpointTotals, relative_risk: FloatArray, uniform_draws: FloatArray
    ) -> Outcome:
        if not totals.events or totals.events >= totals.patients:
            raise NotEstimableError("A cohort has only one class of outcome.")
        event_rate = totals.events / totals.patients

        def compute_probabilities(log_odds: float) -> FloatArray:
            return 1 - 1 / (1 + np.exp(log_odds) * relative_risk)

        intercept = bisect_condition(
            lambda log_odds: compute_probabilities(log_odds).mean() > event_rate, -40, 40, steps=18
        )
        return Outcome(np.where(uniform_draws[0] < compute_probabilities(intercept), EVENT, NO_EVENT))
