"""The observed probability of the event, in each group."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from evaluations.core.data.analysis_sets import AnalysisSet
from evaluations.core.data.errors import NotEstimableError
from evaluations.core.inference import design_proportions
from evaluations.core.inference.design_proportions import POISSON_TRIALS
from evaluations.core.inference.estimate_tasks import (
    Decision,
    EstimateResult,
    EstimateTask,
    build_decision_interval,
    declare_estimate,
)
from evaluations.core.inference.resampled_predictions import get_observed_weights, memoize_on_instance
from evaluations.core.stats.empirical_likelihood import EMPIRICAL_LIKELIHOOD_METHOD, EmpiricalLikelihood, Influence
from evaluations.core.stats.intervals import (
    LOGIT_SCALE,
    ClopperPearson,
    Combination,
    ExactOdds,
    Interval,
    WaldInterval,
)
from evaluations.core.stats.meta_analysis import Counts
from evaluations.core.stats.survival import compute_follow_up_quantiles, compute_incidence_influence
from registry.core.base.array_types import BoolArray


def declare_estimates(analysis_set: AnalysisSet) -> Iterator[EstimateTask]:
    for subset in (analysis_set, *analysis_set.split_by_arm()):
        yield from declare_group_estimates(subset)
    if analysis_set.where.horizon is None:
        yield declare_estimate("median_follow_up", analysis_set, _estimate_median_follow_up)


def get_risk_metrics(analysis_set: AnalysisSet) -> dict[str, bool]:
    """Map each risk metric of `analysis_set` to True for the event probability, or False for its complement."""
    return {"risk": True} if analysis_set.endpoint.has_competing_events else {"risk": True, "survival": False}


def declare_group_estimates(analysis_set: AnalysisSet) -> Iterator[EstimateTask]:
    for subset in (analysis_set, *analysis_set.split_by_group()):
        for metric, is_event_probability in get_risk_metrics(analysis_set).items():
            yield declare_estimate(metric, subset, estimate_probability, is_event_probability)


@dataclass(frozen=True)
class ObservedRisk:
    risk: float
    se: float
    known_count: int
    """The number of patients whose status at the horizon is known."""


@memoize_on_instance
def compute_observed_risk(analysis_set: AnalysisSet) -> ObservedRisk:
    """Return the risk in `analysis_set` (proportion, Kaplan-Meier or Aalen-Johansen), with its jackknife SE."""
    analysis_set.require_absolute_risks()
    risk = float(np.round(get_observed_weights(analysis_set).observed[0], 14))
    known_count = int(
        np.sum(
            analysis_set.has_any_event_by_horizon
            | (analysis_set.years >= (analysis_set.horizon.years if analysis_set.horizon else 0))
        )
    )
    se = float(
        np.linalg.norm(
            compute_incidence_influence(analysis_set.case, analysis_set.has_any_event_by_horizon, analysis_set.weights)
        )
    )
    return ObservedRisk(risk, se, known_count)


def compute_count_step(analysis_set: AnalysisSet, in_denominator: BoolArray, is_success: BoolArray) -> float:
    """Return `ClopperPearson.count_step` for the censoring-weighted proportion of `is_success` in `in_denominator`.

    The weights are those of `analysis_set`. The step is 1 if all events have the same weight. Unequal weights smooth
    the distribution of the count, and damp its discrete component by exp(−2π² × the variance that they add). The step
    falls only to 0.5: with no continuity correction, about 3% of false claims are met under heavy censoring.
    """
    weights, is_event = get_observed_weights(analysis_set).ipcw_weights[0], in_denominator & analysis_set.case
    if not is_event.any():
        return 1.0
    residuals = is_success[is_event] - np.average(is_success[in_denominator], weights=weights[in_denominator])
    deviations = (weights[is_event] - weights[is_event].mean()) * residuals / weights[in_denominator].max()
    return (1 + math.exp(-2 * math.pi**2 * float(deviations @ deviations))) / 2


def build_exact_interval(analysis_set: AnalysisSet, is_event_probability: bool, divisor: float = 1.0) -> ClopperPearson:
    """Return the Clopper-Pearson interval of the risk in `analysis_set`, divided by `divisor`.

    If `is_event_probability` is false, the risk's complement is used.
    """
    observed_risk = compute_observed_risk(analysis_set)
    trials, extra_event = analysis_set.endpoint.type.analysis.count_effective_trials(analysis_set, observed_risk)
    all_patients = np.ones(len(analysis_set), dtype=bool)
    step = compute_count_step(analysis_set, all_patients, analysis_set.case) if 0 < observed_risk.risk < 1 else 1.0
    if is_event_probability:
        return ClopperPearson(observed_risk.risk, trials, divisor, extra_success=extra_event, count_step=step)
    return ClopperPearson(1 - observed_risk.risk, trials, divisor, extra_failure=extra_event, count_step=step)


def count_events(analysis_set: AnalysisSet, is_event_probability: bool, divisor: float = 1.0) -> Counts:
    """Return the risk in `analysis_set`, divided by `divisor`, as the counts that enter a pooled estimate.

    If `is_event_probability` is false, the risk's complement is used.
    """
    observed_risk, total_weight = compute_observed_risk(analysis_set), float(analysis_set.weights.sum())
    if 0 < observed_risk.risk < 1:
        influence = analysis_set.weights * compute_incidence_influence(
            analysis_set.case, analysis_set.has_any_event_by_horizon, analysis_set.weights
        )
        dispersion = total_weight * float(influence @ influence) / (observed_risk.risk * (1 - observed_risk.risk))
    else:
        dispersion = (
            math.nan if analysis_set.sampling.is_outcome_dependent else total_weight / observed_risk.known_count
        )
    return Counts(
        observed_risk.risk if is_event_probability else 1 - observed_risk.risk, total_weight, divisor, dispersion
    )


def decide_weighted_sum(terms: Sequence[tuple[float, AnalysisSet]], is_event_probability: bool) -> Decision:
    """Return the `Decision` for a weighted sum of probabilities. `terms` are (coefficient, disjoint subset) pairs.

    Each probability is the subset's risk if `is_event_probability` is true, and otherwise its complement.
    """

    def combine_exact_intervals() -> Interval:
        is_contrast = any(coefficient < 0 for coefficient, _ in terms)
        results = [
            (coefficient, estimate_probability(analysis_set, is_event_probability, assume_independent=is_contrast))
            for coefficient, analysis_set in terms
        ]
        return Combination(
            tuple(
                (coefficient, result.estimate, interval)
                for coefficient, result in results
                if (interval := build_decision_interval(result))
            )
        )

    def build_empirical_likelihood() -> Interval:
        estimate, observed_influence, possible_influence = 0.0, [], []
        for coefficient, analysis_set in terms:
            risk, slope = compute_observed_risk(analysis_set), coefficient if is_event_probability else -coefficient
            estimate += coefficient * (risk.risk if is_event_probability else 1 - risk.risk)
            observed_influence.append(
                slope
                * compute_incidence_influence(
                    analysis_set.case, analysis_set.has_any_event_by_horizon, analysis_set.weights
                )
            )
            possible_influence.append(slope * np.array([1 - risk.risk, -risk.risk]) / (risk.known_count + 1))
        return EmpiricalLikelihood(
            estimate, Influence(np.concatenate(observed_influence), np.transpose(possible_influence), True)
        )

    if any(analysis_set.sampling.is_outcome_dependent or analysis_set.has_delayed_entry for _, analysis_set in terms):
        return Decision("Combined Clopper-Pearson intervals", combine_exact_intervals)
    return Decision(EMPIRICAL_LIKELIHOOD_METHOD, build_empirical_likelihood)


def estimate_probability(
    analysis_set: AnalysisSet, is_event_probability: bool, *, assume_independent: bool = False
) -> EstimateResult:
    if analysis_set.has_declared_design:
        return design_proportions.estimate_probability(
            analysis_set, is_event_probability, assume_independent=assume_independent
        )
    counts = count_events(analysis_set, is_event_probability)
    if analysis_set.sampling.is_outcome_dependent:
        result = estimate_predictive_value(
            analysis_set,
            np.ones(len(analysis_set), dtype=bool),
            is_event_probability,
            assume_independent=assume_independent,
        )
        return replace(result, linearization=counts)
    decision = Decision.for_proportion(build_exact_interval(analysis_set, is_event_probability))
    analysis = analysis_set.endpoint.type.analysis
    result = analysis.estimate_probability(
        analysis_set, compute_observed_risk(analysis_set), is_event_probability=is_event_probability
    )
    return replace(result, decision=decision, linearization=counts)


def estimate_predictive_value(
    analysis_set: AnalysisSet, mask: BoolArray, is_event_probability: bool, *, assume_independent: bool = False
) -> EstimateResult:
    """Return the predictive value among the patients in `mask`, for the case-control sample `analysis_set`.

    It is the event probability if `is_event_probability` is true, and otherwise its complement. Its log odds are those
    of the prevalence plus the log ratio of two proportions: the fractions of all cases and of all controls that are in
    `mask` (Mercaldo 2007). If either is 0, both get a continuity correction of 0.5.

    Fixed totals of cases and controls make the risks of disjoint sets negatively correlated. With `assume_independent`,
    the counts are treated as Poisson, so that the variances of two risks add up to at least that of their difference.
    """
    weighted_patients = get_observed_weights(analysis_set)
    class_weights = [weighted_patients.cases[0, mask], weighted_patients.controls[0, mask]][
        :: 1 if is_event_probability else -1
    ]
    if not sum(weights.sum() for weights in class_weights):
        raise NotEstimableError("The analysis set has no patients.")
    value = float(class_weights[0].sum() / (class_weights[0].sum() + class_weights[1].sum()))
    continuity_correction = 0.5 * (value in (0, 1))
    all_rows = analysis_set.endpoint.rows
    is_case = analysis_set.endpoint.is_main_case[all_rows]
    has_fixed_totals = not (assume_independent or analysis_set.endpoint.sampling.needs_weights) and all(
        design.is_outcome_dependent for design in analysis_set.endpoint.designs
    )
    log_totals, variance, exact_totals = [], 0.0, []
    for weights, in_class in zip(class_weights, (is_case, ~is_case)[:: 1 if is_event_probability else -1], strict=True):
        if not in_class.any():
            raise NotEstimableError("A case-control cohort needs both cases and controls.")
        mean_weight = analysis_set.endpoint.weights[all_rows][in_class].mean()
        total_weight = weights.sum() + continuity_correction * mean_weight
        log_totals.append(math.log(total_weight))
        fixed_by_design = has_fixed_totals / (in_class.sum() + 2 * continuity_correction)
        variance += (weights @ weights + continuity_correction * mean_weight**2) / total_weight**2 - fixed_by_design
        unit_weight = weights @ weights / weights.sum() if weights.any() else mean_weight
        trials = float(in_class.sum()) if fixed_by_design else POISSON_TRIALS
        exact_totals.append(
            ClopperPearson(min(weights.sum() / unit_weight / trials, 1), trials, 1 / (unit_weight * trials))
        )
    if variance < 1e-12:
        return EstimateResult(
            value, "The plan's prevalence", no_interval_reason="No confidence interval: the plan fixes the value."
        )
    interval = WaldInterval(LOGIT_SCALE, log_totals[0] - log_totals[1], math.sqrt(variance))
    decision = Decision("Combined Clopper-Pearson intervals", lambda: ExactOdds(*exact_totals), is_exact=True)
    return EstimateResult(value, "Weighted to the prevalence, Mercaldo", interval, decision=decision)


def _estimate_median_follow_up(analysis_set: AnalysisSet) -> EstimateResult:
    analysis_set.sampling.require_weights()
    analysis_set.require_patients()
    [median] = compute_follow_up_quantiles(analysis_set.years, analysis_set.censored, [0.5], analysis_set.weights)
    if median is None:
        raise NotEstimableError("Too few patients were censored for the reverse Kaplan-Meier curve to reach 0.5.")
    return EstimateResult(median, "Reverse Kaplan-Meier")
