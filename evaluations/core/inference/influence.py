"""Influence functions of the performance statistics, from which their decision intervals take their shape.

Each function takes its statistic's predictions on the original data. Censoring weights and fitted coefficients are
held fixed: their variance enters through the standard error.
"""

from collections.abc import Sequence

import numpy as np

from evaluations.core.inference.resampled_predictions import WeightedPredictions
from evaluations.core.stats.concordance import Pairs, compute_pair_influence
from evaluations.core.stats.empirical_likelihood import Influence
from registry.core.base.array_types import BoolArray, FloatArray


def _select_outcomes(
    weighted_predictions: WeightedPredictions, derivatives: FloatArray, *, is_discrete: bool
) -> Influence:
    """Return the `Influence` of a statistic of `weighted_predictions`, given its `derivatives`.

    `derivatives` are with respect to a patient's weight, and are indexed (event or no event, patient). Columns after
    the last patient describe patients who are possible but may not be in the sample. `is_discrete` is true for a
    statistic that counts patients.
    """
    analysis_set, ipcw_weights = weighted_predictions.analysis_set, weighted_predictions.weighted.ipcw_weights[0]
    if analysis_set.sampling.is_outcome_dependent and not analysis_set.sampling.is_declared:
        # The design fixes each class's total weight, so an additional patient displaces others of the same class.
        derivatives = derivatives - _compute_class_means(weighted_predictions, derivatives)
    observed_influence = ipcw_weights * np.where(analysis_set.case, *derivatives[:, : len(analysis_set)])
    # An additional patient has the mean weight of their outcome class, and also enlarges that class.
    typical_weight = [
        [ipcw_weights[flags].sum() / (flags.sum() + 1) or ipcw_weights.mean()]
        for flags in (analysis_set.case, analysis_set.control)
    ]
    return Influence(observed_influence, derivatives * typical_weight, is_discrete)


def _compute_class_means(weighted_predictions: WeightedPredictions, patient_values: FloatArray) -> FloatArray:
    """Return, as a column, the weighted means of `patient_values` in events and in non-events.

    `weighted_predictions` gives the outcomes and patient weights.
    """
    class_weights = np.array([weighted_predictions.weighted.cases[0], weighted_predictions.weighted.controls[0]])
    return (
        np.vecdot(patient_values[..., : len(weighted_predictions.analysis_set)], class_weights)
        / np.maximum(class_weights.sum(axis=1), 1e-12)
    )[:, None]


def append_possible_changes(changes: FloatArray) -> FloatArray:
    """Append a downward and an upward change to `changes`, since either can occur even if none was observed."""
    return np.append(changes, [-1, 1])


def compute_mean_influence(
    weighted_predictions: WeightedPredictions,
    event_values: FloatArray,
    non_event_values: FloatArray,
    *,
    is_discrete: bool = False,
) -> Influence:
    """Return each patient's influence on the mean of `event_values` (events) and `non_event_values` (non-events).

    The mean has the censoring weights of `weighted_predictions`. `is_discrete` is true for a statistic that counts
    patients.
    """
    class_values, ipcw_weights = (
        np.array([event_values, non_event_values]),
        weighted_predictions.weighted.ipcw_weights[0],
    )
    mean = np.average(
        np.where(weighted_predictions.analysis_set.case, *class_values[:, : len(ipcw_weights)]), weights=ipcw_weights
    )
    return _select_outcomes(weighted_predictions, (class_values - mean) / ipcw_weights.sum(), is_discrete=is_discrete)


def compute_class_mean_influence(
    weighted_predictions: WeightedPredictions,
    patient_values: FloatArray,
    coefficients: Sequence[float],
    *,
    is_discrete: bool = False,
) -> Influence:
    """Return the influence on a linear combination of the means of `patient_values` in events and non-events.

    `weighted_predictions` gives the outcomes and patient weights. `coefficients` are the weights of those two means.
    `is_discrete` is true for a statistic that counts patients.
    """
    slopes = np.divide(
        coefficients, [weighted_predictions.weighted.cases.sum(), weighted_predictions.weighted.controls.sum()]
    )[:, None]
    return _select_outcomes(
        weighted_predictions,
        slopes * (patient_values - _compute_class_means(weighted_predictions, patient_values)),
        is_discrete=is_discrete,
    )


def compute_concordance_influence(
    weighted_predictions: WeightedPredictions, pairs: list[Pairs], event: BoolArray
) -> Influence:
    """Return each patient's influence on the concordance of `weighted_predictions` over the comparable `pairs`.

    `event` marks the patients who can be the earlier member of a pair.
    """
    score = weighted_predictions.predictions.score[0]
    reference_scores = (score, score) if event.all() else (score[~event], score[event])
    event_values, non_event_values = (_compute_placements(score, reference) for reference in reference_scores)
    possible_influence = [
        (event_values - event_values[event].mean()) / (event.sum() + 1),
        (non_event_values[~event].mean() - non_event_values) / (len(event) + 1) if not event.all() else 0 * score,
    ]
    analysis_set = weighted_predictions.analysis_set
    weights = analysis_set.weights if analysis_set.sampling.is_declared else None
    return Influence(
        compute_pair_influence(pairs, weighted_predictions.predictions.ranks, weights), np.array(possible_influence)
    )


def _compute_placements(score: FloatArray, reference: FloatArray) -> FloatArray:
    """Return the fraction of `reference` below each `score`. Ties count 0.5."""
    sorted_reference = np.sort(reference)
    return (np.searchsorted(sorted_reference, score) + np.searchsorted(sorted_reference, score, side="right")) / (
        2 * len(sorted_reference)
    )
