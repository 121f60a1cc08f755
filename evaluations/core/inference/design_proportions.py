"""Risks and proportions under declared sampling weights or delayed entry, where binomial formulas do not apply."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from evaluations.core.data.analysis_sets import AnalysisSet
from evaluations.core.data.errors import NotEstimableError
from evaluations.core.inference.estimate_tasks import Decision, EstimateResult
from evaluations.core.inference.resampled_predictions import get_observed_weights, memoize_on_instance
from evaluations.core.stats.intervals import (
    COMPLEMENTARY_LOG_LOG_SCALE,
    LOG_LOG_SCALE,
    LOG_SCALE,
    LOGIT_SCALE,
    ClopperPearson,
    Combination,
    ExactOdds,
    WaldInterval,
)
from evaluations.core.stats.meta_analysis import Counts
from evaluations.core.stats.product_limit import ProductLimit, compute_harmonic_at_risk, compute_unobserved_fraction
from registry.core.base.array_types import BoolArray, FloatArray
from registry.core.cohorts.cohort import EVENT

POISSON_TRIALS = 1e7
"""A binomial count with this many trials is a Poisson count, for a total that the design does not fix."""
EXACT_METHOD = "Combined Clopper-Pearson intervals"
MIN_VARIANCE = 1e-20
MAX_UNOBSERVED_FRACTION = 0.05
"""Time with nobody at risk adds no hazard and no variance, so beyond this fraction a risk cannot decide a verdict."""


class WeightedCount(NamedTuple):
    """A total of weights, treated as a Poisson `effective_count` times `unit_weight`."""

    effective_count: float
    unit_weight: float

    @classmethod
    def from_weights(cls, weights: FloatArray, default_weight: float) -> "WeightedCount":
        """Return Kish's effective count of `weights`. If they are all 0, the unit weight is `default_weight`."""
        unit_weight = float(weights @ weights / weights.sum()) if weights.any() else default_weight
        return cls(float(weights.sum()) / unit_weight, unit_weight)

    def build_interval(self) -> ClopperPearson:
        proportion = min(self.effective_count / POISSON_TRIALS, 1)
        return ClopperPearson(proportion, POISSON_TRIALS, 1 / (self.unit_weight * POISSON_TRIALS))


@memoize_on_instance
def fit_product_limit(analysis_set: AnalysisSet) -> ProductLimit:
    return ProductLimit(
        analysis_set.entry,
        analysis_set.years,
        analysis_set.status == EVENT,
        ~analysis_set.censored,
        analysis_set.weights,
    )


def compute_risk_variance(analysis_set: AnalysisSet, years: float, *, assume_independent: bool = False) -> float:
    """Return the variance of the risk at `years` in `analysis_set`: Greenwood's, unless the patients are weighted.

    `assume_independent` is passed to `AnalysisSet.compute_design_variance`.
    """
    fit = fit_product_limit(analysis_set)
    if not analysis_set.sampling.is_outcome_dependent:
        return fit.compute_greenwood_variance(years)
    return analysis_set.compute_design_variance(fit.compute_influence(years), assume_independent=assume_independent)


def _get_horizon_years(analysis_set: AnalysisSet) -> float:
    return analysis_set.horizon.years if analysis_set.horizon else 0.0


def _compute_risk(analysis_set: AnalysisSet) -> float:
    analysis_set.require_absolute_risks()
    fit, horizon_years = fit_product_limit(analysis_set), _get_horizon_years(analysis_set)
    if analysis_set.entry.min() >= horizon_years:
        raise NotEstimableError(f"None of these patients entered before {analysis_set.horizon}.")
    if fit.exhaustion_time <= horizon_years:
        raise NotEstimableError("Every patient in an early risk set had an event, so later entrants have no effect.")
    return float(np.round(fit.compute_risk(np.array([horizon_years]))[0], 14))


def estimate_probability(
    analysis_set: AnalysisSet, is_event_probability: bool, *, assume_independent: bool = False
) -> EstimateResult:
    """Return the risk in `analysis_set` or, if `is_event_probability` is false, its complement.

    `assume_independent` is passed to `AnalysisSet.compute_design_variance`.
    """
    risk, horizon_years = _compute_risk(analysis_set), _get_horizon_years(analysis_set)
    value = risk if is_event_probability else 1 - risk
    variance = compute_risk_variance(analysis_set, horizon_years, assume_independent=assume_independent)
    name = "Aalen-Johansen" if analysis_set.endpoint.has_competing_events else "Kaplan-Meier"
    method = (name if analysis_set.horizon else "Proportion") + " with delayed entry" * analysis_set.has_delayed_entry
    if analysis_set.sampling.is_outcome_dependent:
        classes = _count_outcome_classes(analysis_set)[:: 1 if is_event_probability else -1]
        result = _estimate_weighted_proportion(value, variance, classes, method)
    else:
        result = _estimate_truncated_probability(analysis_set, value, variance, method, is_event_probability)
    if analysis_set.has_delayed_entry and _has_unobserved_time(analysis_set):
        method = "None, because nobody in the set was at risk for part of the time"
        return replace(result, decision=Decision(method, lambda: ClopperPearson(value, 1e-3)))
    return replace(result, linearization=_linearize_proportion(value, variance, float(analysis_set.weights.sum())))


def _has_unobserved_time(analysis_set: AnalysisSet) -> bool:
    """Return whether `analysis_set` misses a material part of the time from the study's first entry to the horizon."""
    endpoint, horizon_years = analysis_set.endpoint, _get_horizon_years(analysis_set)
    start = max(float(endpoint.entry[endpoint.rows].min()), 0.0)
    fraction = compute_unobserved_fraction(analysis_set.entry, analysis_set.years, start, horizon_years)
    return fraction > MAX_UNOBSERVED_FRACTION


def _linearize_proportion(value: float, variance: float, total_weight: float, divisor: float = 1.0) -> Counts:
    dispersion = total_weight * variance / (value * (1 - value)) if 0 < value < 1 else math.nan
    return Counts(value, total_weight, divisor, dispersion)


def _estimate_truncated_probability(
    analysis_set: AnalysisSet, value: float, variance: float, method: str, is_event_probability: bool
) -> EstimateResult:
    """Return `value`, an unweighted probability in `analysis_set`, with a log-log interval from its `variance`.

    `method` names the estimator. `value` is the risk if `is_event_probability` is true, and otherwise its complement.
    """
    at_risk = compute_harmonic_at_risk(
        analysis_set.entry, analysis_set.years, analysis_set.weights, _get_horizon_years(analysis_set)
    )
    scale = COMPLEMENTARY_LOG_LOG_SCALE if is_event_probability else LOG_LOG_SCALE
    interval = WaldInterval.from_estimate(value, math.sqrt(variance), scale)
    if interval is None:
        return EstimateResult(value, f"{method}, Clopper-Pearson on the mean risk set", ClopperPearson(value, at_risk))
    # Greenwood's variance omits the small risk sets in which no event occurred, so one more event has their weight.
    trials = value * (1 - value) / variance
    extra_event = max(trials / at_risk, 1.0)
    extra_success, extra_failure = (extra_event, 1.0) if is_event_probability else (1.0, extra_event)
    exact_interval = ClopperPearson(value, trials, 1.0, extra_success, extra_failure)
    return EstimateResult(value, f"{method}, log-log", interval, decision=Decision.for_proportion(exact_interval))


def _compute_class_weight(analysis_set: AnalysisSet, *, is_event: bool) -> float:
    """Return the typical weight, in the endpoint of `analysis_set`, of events (if `is_event`) or of non-events."""
    endpoint = analysis_set.endpoint
    in_class = (analysis_set.patient_table.outcomes[endpoint.name].status[endpoint.rows] == EVENT) == is_event
    weights = endpoint.weights[endpoint.rows]
    return WeightedCount.from_weights(weights[in_class], float(weights.max())).unit_weight


def _count_outcome_classes(analysis_set: AnalysisSet) -> list[WeightedCount]:
    """Return the weighted counts of the cases and of the controls of `analysis_set`, at the horizon."""
    weights, horizon_years = analysis_set.weights, _get_horizon_years(analysis_set)
    control_weights = weights[analysis_set.control & (analysis_set.entry < horizon_years)]
    if analysis_set.has_delayed_entry and control_weights.any():
        at_risk = compute_harmonic_at_risk(analysis_set.entry, analysis_set.years, weights, horizon_years)
        control_weights = control_weights * min(at_risk / control_weights.sum(), 1)
    return [
        WeightedCount.from_weights(weights[analysis_set.case], _compute_class_weight(analysis_set, is_event=True)),
        WeightedCount.from_weights(control_weights, _compute_class_weight(analysis_set, is_event=False)),
    ]


def _match_variance(value: float, variance: float, classes: Sequence[WeightedCount]) -> list[WeightedCount]:
    """Return the two `classes` rescaled so that their odds are those of the proportion `value`, with its `variance`.

    The variance of the log odds is the sum of the inverse counts. A design that fixes sample sizes reduces the term of
    the class with the larger weights.
    """
    logit_variance = variance / (value * (1 - value)) ** 2
    terms = np.array([1 / max(weighted_count.effective_count, 1) for weighted_count in classes])
    heavy_index = int(classes[1].unit_weight >= classes[0].unit_weight)
    terms[heavy_index] = np.clip(logit_variance - terms[1 - heavy_index], terms[heavy_index] / 100, terms[heavy_index])
    terms *= logit_variance / terms.sum()
    return [WeightedCount(1 / term, total * term) for term, total in zip(terms, (value, 1 - value), strict=True)]


def _estimate_weighted_proportion(
    value: float, variance: float, classes: Sequence[WeightedCount], method: str
) -> EstimateResult:
    """Return the weighted proportion `value`, with a logit interval from its `variance`. `method` names the estimator.

    `classes` are the successes and the failures. A few heavily weighted controls make the estimate skewed, so a
    hypothesis is decided on exact intervals of both totals. If one is empty, each gets a continuity correction of 0.5.
    """
    has_variance = 0 < value < 1 and variance > MIN_VARIANCE
    if has_variance:
        classes = _match_variance(value, variance, classes)
    elif value in (0, 1):
        # A last event can make a risk 1 although both classes have members.
        classes = [
            weighted_count._replace(effective_count=max(weighted_count.effective_count, 1) if total else 0)
            for weighted_count, total in zip(classes, (value, 1 - value), strict=True)
        ]
    counts = np.array([weighted_count.effective_count for weighted_count in classes]) + 0.5 * (not has_variance)
    log_odds = math.log(counts[0] * classes[0].unit_weight / (counts[1] * classes[1].unit_weight))
    interval = WaldInterval(LOGIT_SCALE, log_odds, math.sqrt(np.sum(1 / counts)))
    exact_interval = ExactOdds(classes[0].build_interval(), classes[1].build_interval())
    decision = Decision(EXACT_METHOD, lambda: exact_interval, is_exact=True)
    return EstimateResult(value, f"{method}, with sampling weights, on the logit scale", interval, decision=decision)


def estimate_oe_ratio(analysis_set: AnalysisSet, predicted_risk: FloatArray) -> EstimateResult:
    """Return the weighted observed risk in `analysis_set`, divided by the weighted mean of `predicted_risk`."""
    observed, weights = _compute_risk(analysis_set), analysis_set.weights
    expected = float(np.average(predicted_risk, weights=weights))
    if not expected:
        raise NotEstimableError("Every predicted risk is 0.")
    ratio = observed / expected
    influence = fit_product_limit(analysis_set).compute_influence(_get_horizon_years(analysis_set))
    variance = analysis_set.compute_design_variance(
        influence - ratio * weights * (predicted_risk - expected) / weights.sum()
    )
    risk = _estimate_weighted_proportion(observed, variance, _count_outcome_classes(analysis_set), "")
    assert risk.interval is not None
    assert risk.decision is not None
    assert risk.decision.build_interval is not None
    scaled_interval, exact_interval = (
        Combination(((1 / expected, observed, interval),))
        for interval in (risk.interval, risk.decision.build_interval())
    )
    return EstimateResult(
        ratio,
        "Observed / expected, with sampling weights, on the log scale",
        WaldInterval.from_estimate(ratio, math.sqrt(variance) / expected, LOG_SCALE) or scaled_interval,
        decision=Decision(EXACT_METHOD, lambda: exact_interval, is_exact=True),
        linearization=_linearize_proportion(observed, variance, float(weights.sum()), expected),
    )


def estimate_classification(
    analysis_set: AnalysisSet, in_denominator: BoolArray, is_success: BoolArray, method: str
) -> EstimateResult:
    """Return the weighted proportion of `is_success` among the patients of `analysis_set` who are `in_denominator`.

    The weights are the products of sampling and censoring weights. `method` names the estimator.
    """
    weights = get_observed_weights(analysis_set).ipcw_weights[0] * in_denominator
    value = float(np.round(np.average(is_success, weights=weights), 14))
    terms = weights * (is_success - value) / weights.sum()
    variance = analysis_set.compute_design_variance(terms + _compute_censoring_influence(analysis_set, terms))
    denominator = WeightedCount.from_weights(weights, 1.0)
    default_weight, is_case = denominator.unit_weight, analysis_set.case[weights > 0]
    if is_case.all() == is_case.any() and not np.array_equal(in_denominator, analysis_set.case == is_case[0]):
        # The denominator could contain the other outcome, as for a predictive value, and that class has its own weight.
        censoring_factor = weights.sum() / analysis_set.weights[weights > 0].sum()
        default_weight = censoring_factor * _compute_class_weight(analysis_set, is_event=not is_case[0])
    classes = [WeightedCount.from_weights(weights[mask], default_weight) for mask in (is_success, ~is_success)]
    result = _estimate_weighted_proportion(value, variance, classes, method)
    return replace(result, linearization=Counts(value, denominator.effective_count))


def _compute_censoring_influence(analysis_set: AnalysisSet, terms: FloatArray) -> FloatArray:
    """Return each patient's influence, through the censoring curve of `analysis_set`, on the sum of `terms`.

    `terms` are proportional to the patients' inverse probability of censoring weights.
    """
    weights, is_unknown = analysis_set.weights, ~analysis_set.case & ~analysis_set.control
    at_risk = np.cumsum(weights[::-1])[::-1]
    at_risk_after = np.append(at_risk[1:], np.inf)
    later_terms = is_unknown * (terms.sum() - np.cumsum(terms))
    increments = later_terms * (1 / at_risk - 1 / at_risk_after)
    return weights * (later_terms / at_risk + np.cumsum(increments) - increments)
