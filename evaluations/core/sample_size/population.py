"""A model population for an endpoint with events, and the influence functions of statistics on it.

An estimator's variance for one patient is the variance of its influence function. Every influence function here is
with respect to the population's masses, so one formula serves complete and sampled cohorts.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from evaluations.core.sample_size.approximations import InfluenceDistribution
from registry.core.base.array_types import BoolArray, FloatArray, IntArray
from registry.core.cohorts.cohort import COMPETING, EVENT, NO_EVENT

SCORE_BIN_COUNT = 64
"""Concordance counts the pairs within a bin as tied, which changes it by less than 0.001."""


class Statistic(NamedTuple):
    value: float
    influence: FloatArray


class OutcomeSampling(NamedTuple):
    controls_per_case: float
    has_fixed_prevalence: bool
    """True if the analysis takes the cases' share as given, and False if the parent cohort estimates it."""


def sum_from_end(values: FloatArray) -> FloatArray:
    """Return, for each row of `values`, the sum of that row and all later ones."""
    return np.cumsum(values[::-1], axis=0)[::-1]


@dataclass(frozen=True)
class Population:
    """Each row is a score point with one outcome. Rows are in order of `years`, and `mass` sums to 1."""

    mass: FloatArray
    point: IntArray
    years: FloatArray
    status: IntArray
    follow_up_probability: FloatArray
    """The probability of being uncensored at `years`."""
    horizon_probability: float
    """The probability of being uncensored at `horizon`."""
    horizon: float
    censoring_time: float
    """The time at which concordance and regression censor follow-up."""
    sampling: OutcomeSampling | None = None

    @cached_property
    def case(self) -> BoolArray:
        return (self.status == EVENT) & (self.years <= self.horizon)

    @cached_property
    def event(self) -> BoolArray:
        return (self.status == EVENT) & (self.years <= self.censoring_time)

    @cached_property
    def censoring_weight(self) -> FloatArray:
        is_known = (self.status != NO_EVENT) | (self.years >= self.horizon)
        return is_known / np.maximum(self.follow_up_probability, self.horizon_probability)

    @cached_property
    def sample_mass(self) -> FloatArray:
        """Return each row's share of the assayed patients."""
        if self.sampling is None:
            return self.mass
        is_case, case_share = self.status == EVENT, 1 / (1 + self.sampling.controls_per_case)
        case_mass = self.mass[is_case].sum()
        control_factor = (1 - case_share) / (1 - case_mass)
        if not self.sampling.has_fixed_prevalence and control_factor > case_share / case_mass:
            return self.mass  # The parent cohort has fewer controls than planned, so all are assayed.
        return self.mass * np.where(is_case, case_share / case_mass, control_factor)

    def ignore_sampling(self) -> "Population":
        """Return the assayed patients as if they were a random sample, as an unweighted analysis treats them."""
        return replace(self, mass=self.sample_mass, sampling=None)

    def sample_influence(self, influence: FloatArray, *, is_discrete: bool = False) -> InfluenceDistribution:
        """Return the distribution of `influence` over the assayed patients, under the sampling design."""
        influence = influence - self.mass @ influence
        if self.sampling is None:
            return InfluenceDistribution(self.mass, influence, is_discrete)
        stratum, weight = (self.status == EVENT).astype(int), self.mass / self.sample_mass
        means = (np.bincount(stratum, self.mass * influence) / np.bincount(stratum, self.mass))[stratum]
        values = weight * (influence - means)
        if not self.sampling.has_fixed_prevalence:
            # The strata's sizes vary in the parent cohort. A case's weight is the assayed share of that cohort.
            values += means * np.sqrt(weight * weight[stratum == 1][0])
        return InfluenceDistribution(self.sample_mass, values - self.sample_mass @ values, is_discrete)

    def add_censoring_influence(self, weighted_residuals: FloatArray, mass: FloatArray) -> FloatArray:
        """Return `weighted_residuals`, plus the effect of estimating their censoring weights on rows with `mass`."""
        is_censored = (self.status == NO_EVENT) & (self.years < self.horizon)
        at_risk = np.maximum(sum_from_end(mass), 1e-300)
        remaining_mean = is_censored * sum_from_end(mass * weighted_residuals) / at_risk
        return weighted_residuals + remaining_mean - np.cumsum(remaining_mean * mass / at_risk)

    def compute_mean(self, values: FloatArray | BoolArray, denominator: BoolArray | None = None) -> Statistic:
        """Return the censoring-weighted mean of `values` over the rows in `denominator` (default: all)."""
        weight = self.censoring_weight * (True if denominator is None else denominator)
        total = float(self.mass @ weight)
        mean = float(self.mass @ (weight * values)) / total
        return Statistic(mean, self.add_censoring_influence(weight * (values - mean) / total, self.mass))

    def compute_risk(self, subset: BoolArray) -> Statistic:
        """Return the Kaplan-Meier or Aalen-Johansen risk of the rows in `subset`."""
        mass = self.mass * subset
        risk = float(mass @ (self.censoring_weight * self.case)) / float(mass @ self.censoring_weight)
        residuals = self.censoring_weight * (self.case - risk)
        return Statistic(risk, subset * self.add_censoring_influence(residuals, mass) / mass.sum())

    def compute_auc(self, point_scores: FloatArray) -> Statistic:
        """Return the AUC at the horizon. `point_scores` has the score of each point."""
        level = np.unique(point_scores, return_inverse=True)[1][self.point]
        case_weight, control_weight = (self.censoring_weight * flags for flags in (self.case, ~self.case))
        case_weight, control_weight = (weight / (self.mass @ weight) for weight in (case_weight, control_weight))
        cases = np.bincount(level, self.mass * case_weight).astype(float)
        controls = np.bincount(level, self.mass * control_weight)
        lower_controls, higher_cases = np.cumsum(controls) - controls / 2, sum_from_end(cases) - cases / 2
        auc = float(cases @ lower_controls)
        residuals = case_weight * (lower_controls[level] - auc) + control_weight * (higher_cases[level] - auc)
        return Statistic(auc, self.add_censoring_influence(residuals, self.mass))

    def compute_concordance(self, point_scores: FloatArray, *, is_censoring_weighted: bool) -> Statistic:
        """Return Harrell's C of `point_scores`, or Uno's if `is_censoring_weighted` is true."""
        ranks = np.searchsorted(np.sort(point_scores), point_scores)
        score_bin, rows = (ranks * SCORE_BIN_COUNT // len(point_scores))[self.point], np.arange(len(self.mass))
        event_weight = self.event / (self.follow_up_probability**2 if is_censoring_weighted else 1)
        mass_by_bin = np.zeros((len(rows), SCORE_BIN_COUNT))
        mass_by_bin[rows, score_bin] = self.mass
        # A patient with a competing event can never have the event, and so stays comparable (Wolbers).
        is_competing = self.status == COMPETING
        later_patients = sum_from_end(mass_by_bin * ~is_competing[:, None]) + mass_by_bin[is_competing].sum(axis=0)
        earlier_events = np.cumsum(mass_by_bin * event_weight[:, None], axis=0)
        earlier_events[is_competing] = earlier_events[-1]

        def sum_lower_bins(table: FloatArray) -> FloatArray:
            return np.cumsum(table, axis=1)[rows, score_bin] - table[rows, score_bin] / 2

        concordant, comparable = event_weight * sum_lower_bins(later_patients), event_weight * later_patients.sum(1)
        pair_mass = float(self.mass @ comparable)
        concordance = float(self.mass @ concordant) / pair_mass
        earlier_total = earlier_events.sum(axis=1)
        concordant, comparable = concordant + earlier_total - sum_lower_bins(earlier_events), comparable + earlier_total
        return Statistic(concordance, (concordant - concordance * comparable) / pair_mass)

    def compute_net_benefit(self, is_positive: BoolArray, threshold: float) -> Statistic:
        """Return the net benefit at `threshold` of treating the rows in `is_positive`."""
        risk, share = self.compute_risk(is_positive), float(self.mass @ is_positive)
        benefit = (risk.value - threshold) / (1 - threshold)
        return Statistic(share * benefit, (is_positive - share) * benefit + share * risk.influence / (1 - threshold))
