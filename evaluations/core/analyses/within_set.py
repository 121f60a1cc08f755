"""Discrimination within matched sets: how often a case scores higher than one of its own controls."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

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
from evaluations.core.inference.matched_sets import NO_INFORMATIVE_SET_REASON, find_matched_sets
from evaluations.core.inference.prediction_models import LockedModel
from evaluations.core.inference.resampled_predictions import (
    PredictionModel,
    Predictions,
    WeightedPredictions,
    get_apparent_predictions,
    memoize_on_instance,
)
from evaluations.core.stats.concordance import PairCounts, Pairs, count_pairs, rank_scores
from evaluations.core.stats.empirical_likelihood import Influence
from evaluations.core.stats.intervals import LOGIT_SCALE, ClopperPearson, WaldInterval
from evaluations.core.stats.meta_analysis import linearize_concordance
from registry.core.base.array_types import FloatArray

METHOD = "Concordance within matched sets"


def declare_estimates(analysis_set: AnalysisSet) -> Iterator[EstimateTask]:
    sampling = analysis_set.sampling
    # With weights, a control who later has the event is removed from its set, which biases the concordance upward.
    lacks_future_cases = analysis_set.endpoint.type.has_censoring and not sampling.compares_within_sets
    if sampling.is_matched and not lacks_future_cases:
        yield declare_model_estimate("within_set_concordance", LockedModel(analysis_set), estimate_concordance)


@memoize_on_instance
def _count_case_pairs(predictions: Predictions) -> PairCounts:
    """Return each case's concordant and total pairs with the controls of its matched set, under `predictions`."""
    sets = find_matched_sets(predictions.analysis_set)
    sets = sets.split_by_stratum(np.zeros_like(sets.codes) if predictions.stratum is None else predictions.stratum)
    cases, controls = np.flatnonzero(sets.case), np.flatnonzero(sets.control)
    pairs = Pairs(cases, controls, np.full(len(cases), len(controls)))
    return count_pairs(pairs, rank_scores(predictions.score, sets.codes), np.ones((1, len(sets.codes))))


def compute_concordance(weighted_predictions: WeightedPredictions) -> FloatArray:
    """Return the within-set concordance of `weighted_predictions`. A set that is drawn twice counts twice."""
    case_counts = weighted_predictions.weighted.counts[:, find_matched_sets(weighted_predictions.analysis_set).case]
    concordant, compared = _count_case_pairs(weighted_predictions.predictions).compute_totals(case_counts)
    return concordant / compared


class _SetInfluence(NamedTuple):
    """The influence of each matched set that has a pair, and its fraction of all pairs."""

    values: FloatArray
    pair_fractions: FloatArray


def _compute_set_influence(weighted_predictions: WeightedPredictions) -> _SetInfluence:
    sets = find_matched_sets(weighted_predictions.analysis_set)
    pair_counts = _count_case_pairs(weighted_predictions.predictions)
    concordant, compared = (
        np.bincount(sets.codes[sets.case], counts[0]) for counts in (pair_counts.concordant, pair_counts.compared)
    )
    if not compared.any():
        raise NotEstimableError(NO_INFORMATIVE_SET_REASON)
    residuals = concordant - compared * concordant.sum() / compared.sum()
    return _SetInfluence(residuals[compared > 0] / compared.sum(), compared[compared > 0] / compared.sum())


def estimate_concordance(model: PredictionModel) -> TaskOutput:
    """Return the within-set concordance of `model`. Its variance treats the matched sets as independent units."""
    model.analysis_set.require_events()
    predictions = get_apparent_predictions(model)
    influence = _compute_set_influence(predictions)
    estimate, set_count = float(compute_concordance(predictions)[0]), 1 / float(np.sum(influence.pair_fractions**2))
    se = float(np.linalg.norm(influence.values))
    interval = WaldInterval.from_estimate(estimate, se, LOGIT_SCALE)
    # The bound of one trial per pair guards against a variance that a few similar sets underestimate.
    pair_count = float(_count_case_pairs(predictions.predictions).compared.sum())
    trials = min(estimate * (1 - estimate) / se**2, pair_count) if interval else set_count
    if model.is_fitted:
        return BootstrapStatistic(compute_concordance, (model,), METHOD, lambda: trials)
    method = METHOD + " and batches" * (predictions.predictions.stratum is not None)
    exact_interval, linearization = ClopperPearson(estimate, trials), linearize_concordance(estimate, se, set_count)
    if interval is None:
        return EstimateResult(estimate, f"{method}, exact bound on sets", exact_interval, linearization=linearization)
    return EstimateResult(
        estimate,
        f"{method}, jackknife of sets on the logit scale",
        interval,
        decision=Decision.for_proportion(exact_interval),
        linearization=linearization,
    )


def estimate_difference(new_model: PredictionModel, old_model: PredictionModel) -> BootstrapStatistic:
    """Return the within-set concordance of `new_model` minus that of `old_model`."""
    new_model.analysis_set.require_events()
    pair_fractions = _compute_set_influence(get_apparent_predictions(new_model)).pair_fractions

    def compute_difference(new_predictions: WeightedPredictions, old_predictions: WeightedPredictions) -> FloatArray:
        return compute_concordance(new_predictions) - compute_concordance(old_predictions)

    def compute_influence(new_predictions: WeightedPredictions, old_predictions: WeightedPredictions) -> Influence:
        observed = _compute_set_influence(new_predictions).values - _compute_set_influence(old_predictions).values
        # One more set could be concordant under either model alone.
        return Influence(observed, np.array([[-1.0, 1.0]]) / (len(pair_fractions) + 1), True)

    return BootstrapStatistic(
        compute_difference, (new_model, old_model), "Paired difference within matched sets", influence=compute_influence
    )
