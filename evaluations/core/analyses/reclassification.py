"""Net reclassification improvement (NRI) of one model over another."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from evaluations.core.analyses.classification import is_at_or_above
from evaluations.core.inference.estimate_tasks import BootstrapStatistic, EstimateTask, declare_model_estimate
from evaluations.core.inference.influence import append_possible_changes, compute_class_mean_influence
from evaluations.core.inference.resampled_predictions import (
    PredictionModel,
    WeightedPredictions,
    get_apparent_predictions,
    memoize_on_instance,
)
from evaluations.core.stats.empirical_likelihood import Influence
from registry.core.base.array_types import FloatArray, IntArray

COMPONENT_WEIGHTS = {"nri": (1, 1), "nri_events": (1, 0), "nri_nonevents": (0, 1)}
"""The weights of the event and non-event components in each metric."""


def declare_reclassification_estimates(
    new_model: PredictionModel, old_model: PredictionModel, **filter_fields: str | None
) -> Iterator[EstimateTask]:
    thresholds = new_model.analysis_set.patient_table.inputs.plan.thresholds
    for metric in COMPONENT_WEIGHTS if thresholds else ():
        yield declare_model_estimate(metric, new_model, _estimate_nri, old_model, thresholds, metric, **filter_fields)
    for metric in COMPONENT_WEIGHTS:
        name = metric.replace("nri", "nri_continuous")
        yield declare_model_estimate(name, new_model, _estimate_nri, old_model, (), metric, **filter_fields)


def assign_risk_categories(risk: FloatArray, thresholds: Sequence[float]) -> IntArray:
    return np.sum([is_at_or_above(risk, threshold) for threshold in thresholds], axis=0)


def _compute_changes(
    new_predictions: WeightedPredictions, old_predictions: WeightedPredictions, thresholds: tuple[float, ...]
) -> FloatArray:
    """Return 1, 0 or −1 for each patient's change of category or, with no `thresholds`, of risk.

    The change is from `old_predictions` to `new_predictions`.
    """
    risks = new_predictions.predictions.risk, old_predictions.predictions.risk
    new_categories, old_categories = (
        (assign_risk_categories(risk, thresholds) for risk in risks) if thresholds else risks
    )
    return np.sign(new_categories - old_categories, dtype=float)


@memoize_on_instance
def _compute_nri_components(
    new_predictions: WeightedPredictions, old_predictions: WeightedPredictions, thresholds: tuple[float, ...]
) -> FloatArray:
    """Return the net proportions of events that `new_predictions` moves up, and of non-events that it moves down.

    Moves are relative to `old_predictions`. Without `thresholds`, any change in risk counts.
    """
    changes, cases, controls = (
        _compute_changes(new_predictions, old_predictions, thresholds),
        new_predictions.weighted.cases,
        new_predictions.weighted.controls,
    )
    return np.array(
        [np.vecdot(cases, changes) / cases.sum(axis=1), -np.vecdot(controls, changes) / controls.sum(axis=1)]
    )


def _compute_nri(
    new_predictions: WeightedPredictions,
    old_predictions: WeightedPredictions,
    thresholds: tuple[float, ...],
    metric: str,
) -> FloatArray:
    return np.vecdot(_compute_nri_components(new_predictions, old_predictions, thresholds).T, COMPONENT_WEIGHTS[metric])


def _build_reclassification_table(
    new_predictions: WeightedPredictions, old_predictions: WeightedPredictions, thresholds: tuple[float, ...]
) -> dict[str, Any]:
    """Return patient counts by category under `old_predictions` (rows) and `new_predictions` (columns).

    `thresholds` define the categories. Under censoring these are expected counts.
    """
    category_count = len(thresholds) + 1
    old_categories, new_categories = (
        assign_risk_categories(weighted_predictions.predictions.risk[0], thresholds)
        for weighted_predictions in (old_predictions, new_predictions)
    )
    class_weights = {"events": new_predictions.weighted.cases[0], "nonevents": new_predictions.weighted.controls[0]}
    return {
        class_name: np.bincount(
            old_categories * category_count + new_categories,
            ipcw_weights / new_predictions.analysis_set.weights,
            category_count**2,
        )
        .reshape(category_count, category_count)
        .round(1)
        .tolist()
        for class_name, ipcw_weights in class_weights.items()
    }


def _compute_influence(
    new_predictions: WeightedPredictions,
    old_predictions: WeightedPredictions,
    thresholds: tuple[float, ...],
    metric: str,
) -> Influence:
    event_weight, nonevent_weight = COMPONENT_WEIGHTS[metric]
    changes = append_possible_changes(_compute_changes(new_predictions, old_predictions, thresholds)[0])
    return compute_class_mean_influence(new_predictions, changes, (event_weight, -nonevent_weight), is_discrete=True)


def _estimate_nri(
    new_model: PredictionModel, old_model: PredictionModel, thresholds: tuple[float, ...], metric: str
) -> BootstrapStatistic:
    new_model.analysis_set.require_both_classes()
    new_model.analysis_set.require_absolute_risks()
    # The table counts the sample's patients, so it would be unweighted.
    has_table = bool(thresholds) and metric == "nri" and not new_model.analysis_set.sampling.is_declared
    return BootstrapStatistic(
        partial(_compute_nri, thresholds=thresholds, metric=metric),
        (new_model, old_model),
        "Net reclassification" + ", censoring-weighted" * new_model.analysis_set.endpoint.type.has_censoring,
        details={
            "table": _build_reclassification_table(
                get_apparent_predictions(new_model), get_apparent_predictions(old_model), thresholds
            )
        }
        if has_table
        else {},
        influence=partial(_compute_influence, thresholds=thresholds, metric=metric),
    )
