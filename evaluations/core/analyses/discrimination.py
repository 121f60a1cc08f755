"""Discrimination: the AUC and concordance indices."""

from collections.abc import Callable, Iterator

import numpy as np

from evaluations.core.analyses import within_set
from evaluations.core.data.analysis_sets import AnalysisSet
from evaluations.core.data.errors import NotEstimableError
from evaluations.core.inference.estimate_tasks import (
    BootstrapStatistic,
    Decision,
    EstimateResult,
    EstimateTask,
    TaskOutput,
    declare_model_estimate,
)
from evaluations.core.inference.influence import compute_concordance_influence
from evaluations.core.inference.prediction_models import LockedModel
from evaluations.core.inference.resampled_predictions import (
    PredictionModel,
    WeightedPatients,
    WeightedPredictions,
    get_apparent_predictions,
    memoize_on_instance,
)
from evaluations.core.stats.concordance import (
    PairCounts,
    Pairs,
    Ranks,
    build_case_control_pairs,
    build_competing_pairs,
    build_survival_pairs,
    compute_concordance,
    compute_pair_influence,
    count_pairs,
)
from evaluations.core.stats.empirical_likelihood import EMPIRICAL_LIKELIHOOD_METHOD, EmpiricalLikelihood, Influence
from evaluations.core.stats.intervals import LOGIT_SCALE, ClopperPearson, WaldInterval
from evaluations.core.stats.meta_analysis import linearize_concordance
from evaluations.core.stats.survival import compute_inverse_censoring
from registry.core.base.array_types import FloatArray


def declare_estimates(analysis_set: AnalysisSet) -> Iterator[EstimateTask]:
    return declare_model_estimates(LockedModel(analysis_set))


def declare_model_estimates(model: PredictionModel) -> Iterator[EstimateTask]:
    yield declare_model_estimate("auc", model, estimate_auc)
    yield declare_model_estimate("harrell_c", model, estimate_harrell_c)
    yield declare_model_estimate("uno_c", model, _estimate_uno_c)


@memoize_on_instance
def _build_horizon_pairs(analysis_set: AnalysisSet) -> Pairs:
    return build_case_control_pairs(analysis_set.case)


@memoize_on_instance
def _build_event_time_pairs(analysis_set: AnalysisSet) -> list[Pairs]:
    """Return the sets of comparable pairs in `analysis_set`.

    The first pairs each event with longer survivors. If there are competing events, a second pairs it with those.
    """
    pairs = [build_survival_pairs(analysis_set.years, analysis_set.event, analysis_set.censored, analysis_set.entry)]
    if analysis_set.has_competing_event.any():
        pairs.append(build_competing_pairs(analysis_set.years, analysis_set.event, analysis_set.has_competing_event))
    return pairs


@memoize_on_instance
def compute_auc(weighted_predictions: WeightedPredictions) -> FloatArray:
    return compute_concordance(
        _build_horizon_pairs(weighted_predictions.analysis_set),
        weighted_predictions.predictions.ranks,
        weighted_predictions.weighted.ipcw_weights,
    )


@memoize_on_instance
def _count_survival_pairs(weighted_predictions: WeightedPredictions) -> PairCounts:
    return count_pairs(
        _build_event_time_pairs(weighted_predictions.analysis_set)[0],
        weighted_predictions.predictions.ranks,
        weighted_predictions.weighted.weights,
    )


def _compute_weighted_concordance(
    weighted_predictions: WeightedPredictions, censoring_weights: FloatArray
) -> FloatArray:
    """Return the concordance of `weighted_predictions`, weighted by `censoring_weights` (1/G).

    G is the probability of remaining uncensored. A pair is weighted by 1/G(T−) at its event and by 1/G at the last time
    that its other patient must be observed.
    """
    survival_pairs, *competing_pair_sets = _build_event_time_pairs(weighted_predictions.analysis_set)
    weights = weighted_predictions.weighted.weights * censoring_weights
    sums = _count_survival_pairs(weighted_predictions).compute_totals(
        (weights * censoring_weights)[:, survival_pairs.earlier]
    )
    for pairs in competing_pair_sets:
        sums += count_pairs(pairs, weighted_predictions.predictions.ranks, weights).compute_totals(
            weights[:, pairs.earlier]
        )
    return sums[0] / sums[1]


@memoize_on_instance
def compute_harrell_c(weighted_predictions: WeightedPredictions) -> FloatArray:
    return _compute_weighted_concordance(weighted_predictions, np.ones(1))


@memoize_on_instance
def _compute_censoring_weights(weighted_patients: WeightedPatients) -> FloatArray:
    analysis_set = weighted_patients.analysis_set
    return compute_inverse_censoring(
        analysis_set.censored, weighted_patients.weights, analysis_set.patient_table.cohort[analysis_set.rows]
    )


def compute_uno_c(weighted_predictions: WeightedPredictions) -> FloatArray:
    return _compute_weighted_concordance(
        weighted_predictions, _compute_censoring_weights(weighted_predictions.weighted)
    )


def compute_delong_influence(weighted_predictions: WeightedPredictions) -> FloatArray:
    """Return each patient's influence on the AUC of `weighted_predictions`. The sum of squares is DeLong's variance."""
    case = weighted_predictions.analysis_set.case
    class_size = np.where(case, case.sum(), np.sum(~case))
    return compute_pair_influence(
        [_build_horizon_pairs(weighted_predictions.analysis_set)], weighted_predictions.predictions.ranks
    ) * np.sqrt(class_size / np.maximum(class_size - 1, 1))


def compute_auc_influence(weighted_predictions: WeightedPredictions) -> Influence:
    return compute_concordance_influence(
        weighted_predictions,
        [_build_horizon_pairs(weighted_predictions.analysis_set)],
        weighted_predictions.analysis_set.case,
    )


def compute_c_influence(weighted_predictions: WeightedPredictions) -> Influence:
    return compute_concordance_influence(
        weighted_predictions,
        _build_event_time_pairs(weighted_predictions.analysis_set),
        weighted_predictions.analysis_set.event,
    )


def _compute_pooling_weight(analysis_set: AnalysisSet, *, at_horizon: bool) -> float:
    """Return the number of comparable pairs per patient in `analysis_set`, as in van Elteren's stratified rank test.

    The pairs are of a case and a control if `at_horizon` is true, and otherwise those of Harrell's C.
    """
    if at_horizon:
        return float(analysis_set.case.sum() * analysis_set.control.sum() / len(analysis_set))
    return float(
        sum(pairs.count_partners().sum() for pairs in _build_event_time_pairs(analysis_set)) / len(analysis_set)
    )


def _resample_concordance(
    model: PredictionModel, statistic: Callable[[WeightedPredictions], FloatArray], name: str
) -> BootstrapStatistic:
    at_horizon = statistic is compute_auc
    return BootstrapStatistic(
        statistic,
        (model,),
        name,
        lambda: _count_independent_pairs(model, at_horizon=at_horizon),
        influence=compute_auc_influence if at_horizon else compute_c_influence,
        pooling_weight=_compute_pooling_weight(model.analysis_set, at_horizon=at_horizon),
    )


def _count_independent_pairs(model: PredictionModel, *, at_horizon: bool) -> float:
    """Return a lower bound on the number of comparable pairs of `model` that share no patient.

    The pairs are the AUC's if `at_horizon` is true, and otherwise those of Harrell's C. Such pairs are independent
    trials.
    """
    analysis_set, ranks = model.analysis_set, get_apparent_predictions(model).predictions.ranks
    return sum(
        _count_stratum_independent_pairs(analysis_set, ranks, stratum, at_horizon)
        for stratum in np.unique(ranks.stratum)
    )


def _count_stratum_independent_pairs(analysis_set: AnalysisSet, ranks: Ranks, stratum: int, at_horizon: bool) -> int:
    in_stratum = ranks.stratum == stratum
    if at_horizon:
        return build_case_control_pairs(
            analysis_set.case[
                in_stratum & (analysis_set.has_any_event_by_horizon | analysis_set.is_followed_past_horizon)
            ]
        ).count_disjoint_pairs()
    years, event = analysis_set.years[in_stratum], analysis_set.event[in_stratum]
    survival_pairs = build_survival_pairs(
        years, event, analysis_set.censored[in_stratum], analysis_set.entry[in_stratum]
    )
    return max(
        survival_pairs.count_disjoint_pairs(),
        build_competing_pairs(years, event, analysis_set.has_competing_event[in_stratum]).count_disjoint_pairs(),
    )


def _estimate_with_analytic_variance(
    model: PredictionModel, predictions: FloatArray, influence_values: FloatArray, name: str, *, at_horizon: bool
) -> EstimateResult:
    """Return the AUC with DeLong's variance if `at_horizon`, otherwise Harrell's C with the jackknife's.

    `predictions[0]` is the estimate for `model`, `influence_values` holds each patient's influence on it, and `name`
    names the estimator.
    """
    estimate, variance_method = float(predictions[0]), "DeLong" if at_horizon else "infinitesimal jackknife"
    if np.isnan(estimate):
        raise NotEstimableError("The analysis set has no comparable pairs.")
    se, compute_influence = (
        float(np.linalg.norm(influence_values)),
        compute_auc_influence if at_horizon else compute_c_influence,
    )
    linearization = linearize_concordance(
        estimate, se, _compute_pooling_weight(model.analysis_set, at_horizon=at_horizon)
    )
    # With a single case or control, the variance formula omits that class's sampling variability.
    pair_count = _count_independent_pairs(model, at_horizon=at_horizon)
    if pair_count > 1 and (interval := WaldInterval.from_estimate(estimate, se, LOGIT_SCALE)):
        decision = Decision(
            EMPIRICAL_LIKELIHOOD_METHOD,
            lambda: EmpiricalLikelihood.from_standard_error(
                estimate, se, compute_influence(get_apparent_predictions(model))
            ),
        )
        method = f"{name}, {variance_method} on the logit scale"
        return EstimateResult(estimate, method, interval, decision=decision, linearization=linearization)
    exact_interval = ClopperPearson(estimate, pair_count)
    return EstimateResult(
        estimate, f"{name}, exact bound on independent pairs", exact_interval, linearization=linearization
    )


def _format_method_name(model: PredictionModel, name: str) -> str:
    predictions = get_apparent_predictions(model).predictions
    name += " with sampling weights" * model.analysis_set.sampling.is_declared
    name += " with delayed entry" * model.analysis_set.has_delayed_entry
    if predictions.stratum is not None:
        return f"{name} within batches"
    return name + " within cohorts" * bool(np.ptp(predictions.ranks.stratum))


def has_delong_variance(model: PredictionModel) -> bool:
    """Return whether DeLong's variance is valid: `model` is locked, and patients have equal weights within a class."""
    return not (
        model.is_fitted
        or model.analysis_set.endpoint.type.has_censoring
        or model.analysis_set.sampling.has_unequal_weights
    )


def estimate_auc(model: PredictionModel) -> TaskOutput:
    analysis_set = model.analysis_set
    if analysis_set.sampling.compares_within_sets:
        return within_set.estimate_concordance(model)
    analysis_set.require_both_classes()
    name = _format_method_name(model, analysis_set.endpoint.type.analysis.auc_method)
    if not has_delong_variance(model):
        return _resample_concordance(model, compute_auc, name)
    weighted_predictions = get_apparent_predictions(model)
    return _estimate_with_analytic_variance(
        model, compute_auc(weighted_predictions), compute_delong_influence(weighted_predictions), name, at_horizon=True
    )


def estimate_harrell_c(model: PredictionModel) -> TaskOutput:
    analysis_set = model.analysis_set
    if analysis_set.sampling.compares_within_sets:
        return within_set.estimate_concordance(model)
    analysis_set.require_events()
    name = _format_method_name(
        model, "Wolbers's concordance" if analysis_set.endpoint.has_competing_events else "Harrell's C"
    )
    if model.is_fitted or analysis_set.sampling.is_outcome_dependent:
        return _resample_concordance(model, compute_harrell_c, name)
    weighted_predictions = get_apparent_predictions(model)
    influence_values = compute_pair_influence(
        _build_event_time_pairs(analysis_set), weighted_predictions.predictions.ranks
    )
    return _estimate_with_analytic_variance(
        model, compute_harrell_c(weighted_predictions), influence_values, name, at_horizon=False
    )


def _estimate_uno_c(model: PredictionModel) -> TaskOutput:
    model.analysis_set.require_events()
    name = _format_method_name(
        model, "Wolbers's weighted concordance" if model.analysis_set.endpoint.has_competing_events else "Uno's C"
    )
    return _resample_concordance(model, compute_uno_c, name)
