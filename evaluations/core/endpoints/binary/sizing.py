"""The model population of a binary endpoint, for sample size calculations."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from evaluations.core.sample_size.approximations import Approximation, NormalApproximation
from evaluations.core.sample_size.assumptions import POINT_COUNT
from evaluations.core.sample_size.event_sizing import EventSizing, Fit, solve_estimating_equation
from evaluations.core.sample_size.population import Population
from evaluations.core.stats.intervals import Scale, bisect_condition, compute_critical_z
from registry.core.base.array_types import FloatArray
from registry.core.cohorts.cohort import EVENT, NO_EVENT

MAX_RATE_DISCREPANCY = 0.1
"""The relative difference between the planned event rate and the mean predicted risk above which it is reported."""


@dataclass(frozen=True, kw_only=True)
class _AucApproximation(NormalApproximation):
    """The AUC of a complete cohort. Its width has Newcombe's variance, which assumes no score distribution."""

    event_rate: float

    def compute_width(self, alpha: float, patient_count: float) -> float:
        auc, rate = self.value, self.event_rate
        pair_term = max(patient_count / 2 - 1, 0) * ((1 - auc) / (2 - auc) + auc / (1 + auc))
        variance = auc * (1 - auc) * (1 + pair_term) / (patient_count**2 * rate * (1 - rate))
        return min(2 * compute_critical_z(alpha) * math.sqrt(variance), 1.0)


class BinarySizing(EventSizing):
    """Logistic outcomes. The precision criteria are those of Riley et al. (Stat Med 2021; 40: 4230)."""

    def build_population(self, effect: FloatArray, event_rate: float) -> Population:
        effect = (effect - effect.mean()).clip(-30, 30)
        intercept = bisect_condition(lambda shift: special.expit(shift + effect).mean() > event_rate, -60, 60, 32)
        log_odds = (intercept + effect).clip(-30, 30)
        return Population(
            mass=special.expit(np.concatenate([log_odds, -log_odds])) / POINT_COUNT,
            point=np.tile(np.arange(POINT_COUNT), 2),
            years=np.repeat([0.0, 1.0], POINT_COUNT),
            status=np.repeat([EVENT, NO_EVENT], POINT_COUNT),
            follow_up_probability=np.ones(2 * POINT_COUNT),
            horizon_probability=1.0,
            horizon=1.0,
            censoring_time=1.0,
            sampling=self.sampling,
        )

    def apply_link(self, risk: FloatArray) -> FloatArray:
        return special.logit(risk)

    def get_risk_scale(self, *, is_event_probability: bool) -> Scale | None:
        return None

    def fit_regression(self, population: Population, design: FloatArray) -> Fit:
        if population.sampling and population.sampling.has_fixed_prevalence:
            population = population.ignore_sampling()
        rows = np.column_stack([design - design.mean(axis=0), np.ones(POINT_COUNT)])[population.point]

        def compute_terms(coefficients: FloatArray) -> tuple[FloatArray, FloatArray]:
            risk = special.expit(rows @ coefficients)
            return (population.case - risk)[:, None] * rows, (rows.T * (population.mass * risk * (1 - risk))) @ rows

        start = np.append(np.zeros(design.shape[1]), special.logit(population.mass @ population.case))
        return Fit(*solve_estimating_equation(compute_terms, population.mass, start), population)

    def approximate_discrimination(self) -> NormalApproximation:
        approximation = super().approximate_discrimination()
        return approximation if self.sampling else _AucApproximation(**vars(approximation), event_rate=self.event_rate)

    def approximate_calibration_slope(self) -> Approximation:
        """Return the slope's approximation. If no slope is assumed, the predicted risks are taken as true."""
        if self.assumed_value in (None, 1):
            mean_risk = float(special.expit(self.linear_predictor).mean())
            if abs(mean_risk / self.event_rate - 1) > MAX_RATE_DISCREPANCY:
                self.assumptions.record_statement(
                    f"The score distribution implies an event probability of {mean_risk:.3g}, which differs from the "
                    f"planned {self.event_rate:g}. The calibration slope's criterion uses {mean_risk:.3g}."
                )
            self.event_rate = mean_risk
        return super().approximate_calibration_slope()
