"""Classification metrics and net benefit. Positive means the higher of two groups, or a risk at or above a cutoff."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Literal

import numpy as np

from evaluations.core.analyses.absolute_risk import compute_count_step, estimate_predictive_value
from evaluations.core.data.analysis_sets import AnalysisSet
from evaluations.core.data.errors import NotEstimableError
from evaluations.core.inference import design_proportions
from evaluations.core.inference.estimate_tasks import (
    BootstrapStatistic,
    Decision,
    EstimateResult,
    EstimateTask,
    TaskOutput,
    declare_model_estimate,
)
from evaluations.core.inference.influence import append_possible_changes, compute_mean_influence
from evaluations.core.inference.prediction_models import LockedModel
from evaluations.core.inference.resampled_predictions import (
    PredictionModel,
    WeightedPatients,
    WeightedPredictions,
    get_apparent_predictions,
    memoize_on_instance,
)
from evaluations.core.stats.empirical_likelihood import Influence
from evaluations.core.stats.intervals import ClopperPearson, Wilson
from evaluations.core.stats.meta_analysis import Counts
from registry.core.base.array_types import BoolArray, FloatArray
from registry.core.scoring.prediction import CUT_TOLERANCE

PREVALENCE_INDEPENDENT_METRICS = ("sensitivity", "specificity")
"""The metrics that do not depend on prevalence."""
CLASSIFICATION_METRICS = (*PREVALENCE_INDEPENDENT_METRICS, "ppv", "npv", "accuracy")


def declare_estimates(analysis_set: AnalysisSet) -> Iterator[EstimateTask]:
    yield from declare_group_estimates(analysis_set, CLASSIFICATION_METRICS)
    yield from declare_model_estimates(LockedModel(analysis_set))


def declare_group_estimates(
    analysis_set: AnalysisSet, metrics: tuple[str, ...], label: Literal["comparator"] | None = None
) -> Iterator[EstimateTask]:
    """Yield `metrics` on `analysis_set` if the signature has two groups. A `label` selects the model to use."""
    if len(analysis_set.patient_table.inputs.signature.group_labels) == 2:
        for metric in metrics:
            yield declare_model_estimate(metric, LockedModel(analysis_set, label), estimate_proportion, metric, None)


def declare_threshold_estimates(model: PredictionModel, metrics: tuple[str, ...]) -> Iterator[EstimateTask]:
    for threshold in model.analysis_set.patient_table.inputs.plan.thresholds if model.predicts_risk else ():
        for metric in metrics:
            yield declare_model_estimate(metric, model, estimate_proportion, metric, threshold, threshold=threshold)


def declare_model_estimates(model: PredictionModel) -> Iterator[EstimateTask]:
    for threshold in model.analysis_set.patient_table.inputs.plan.thresholds if model.predicts_risk else ():
        yield declare_model_estimate("net_benefit", model, _estimate_net_benefit, threshold, threshold=threshold)
    yield from declare_threshold_estimates(model, CLASSIFICATION_METRICS)


def is_at_or_above(risk: FloatArray, threshold: float) -> BoolArray:
    """Return whether each `risk` is at or above `threshold`, with the tolerance of a signature's group cut points."""
    return risk >= threshold * (1 - CUT_TOLERANCE)


@memoize_on_instance
def _classify_positive(weighted_predictions: WeightedPredictions, threshold: float | None) -> BoolArray:
    if threshold is None:
        assert weighted_predictions.predictions.group is not None, "Without a threshold, the model needs two groups."
        return weighted_predictions.predictions.group[None] == 1
    return is_at_or_above(weighted_predictions.predictions.risk, threshold)


def compute_treatment_benefit(
    weighted_patients: WeightedPatients, is_positive: BoolArray, threshold: float
) -> FloatArray:
    """Return the net benefit of treating the patients in `is_positive`, for each resample of `weighted_patients`.

    `threshold` is the risk threshold that weights false positives. The treated patients' risk is estimated from those
    patients alone, so censoring may depend on the score.
    """
    treated_patients = WeightedPatients(weighted_patients.analysis_set, weighted_patients.counts * is_positive)
    true_positives = treated_patients.cases.sum(axis=1)
    return (
        true_positives - (treated_patients.total - true_positives) * threshold / (1 - threshold)
    ) / weighted_patients.total


@memoize_on_instance
def compute_net_benefit(weighted_predictions: WeightedPredictions, threshold: float) -> FloatArray:
    return compute_treatment_benefit(
        weighted_predictions.weighted, _classify_positive(weighted_predictions, threshold), threshold
    )


def _compute_benefit_influence(
    weighted_predictions: WeightedPredictions, treated_fraction: FloatArray, threshold: float
) -> Influence:
    return compute_mean_influence(
        weighted_predictions, treated_fraction, -treated_fraction * threshold / (1 - threshold), is_discrete=True
    )


def compute_delta_benefit_influence(
    new_predictions: WeightedPredictions, old_predictions: WeightedPredictions, threshold: float
) -> Influence:
    """Return the influence on the net benefit at `threshold` of `new_predictions` minus that of `old_predictions`."""
    class_changes = (
        _classify_positive(new_predictions, threshold)[0].astype(float)
        - _classify_positive(old_predictions, threshold)[0]
    )
    return _compute_benefit_influence(new_predictions, append_possible_changes(class_changes), threshold)


def _count_positive(model: PredictionModel, threshold: float) -> dict[str, int]:
    """Return the number of patients that `model` classifies as positive at `threshold`, for disclosure control."""
    return {"positive": int(_classify_positive(get_apparent_predictions(model), threshold).sum())}


def get_test_harm(model: PredictionModel) -> float:
    """Return the plan's `test_harm` if `model` needs the signature's test, and otherwise 0."""
    test_harm = model.analysis_set.patient_table.inputs.plan.test_harm
    return test_harm if test_harm and model.label not in ("comparator", "established") else 0.0


def _estimate_net_benefit(model: PredictionModel, threshold: float) -> BootstrapStatistic:
    model.analysis_set.require_absolute_risks()
    test_harm = get_test_harm(model)
    return BootstrapStatistic(
        lambda weighted_predictions: compute_net_benefit(weighted_predictions, threshold) - test_harm,
        (model,),
        "Net benefit" + ", minus the test's harm" * bool(test_harm),
        details=_count_positive(model, threshold),
        influence=lambda weighted_predictions: _compute_benefit_influence(
            weighted_predictions, np.append(_classify_positive(weighted_predictions, threshold), [0.0, 1.0]), threshold
        ),
    )


def _select_denominator(weighted_predictions: WeightedPredictions, metric: str, threshold: float | None) -> BoolArray:
    """Return the mask of patients among whom `metric` is the proportion correctly classified.

    `weighted_predictions` are classified at `threshold`.
    """
    case, is_positive = (
        weighted_predictions.analysis_set.case[None],
        _classify_positive(weighted_predictions, threshold),
    )
    return {"sensitivity": case, "specificity": ~case, "ppv": is_positive, "npv": ~is_positive}.get(
        metric, case | ~case
    )


def _compute_correct_proportion(
    weighted_predictions: WeightedPredictions, metric: str, threshold: float | None
) -> FloatArray:
    ipcw_weights = weighted_predictions.weighted.ipcw_weights * _select_denominator(
        weighted_predictions, metric, threshold
    )
    return np.sum(
        ipcw_weights * (_classify_positive(weighted_predictions, threshold) == weighted_predictions.analysis_set.case),
        axis=1,
    ) / ipcw_weights.sum(axis=1)


def _compute_variance_ratio(weights: FloatArray, is_case: BoolArray, is_correct: BoolArray) -> float:
    """Return Kish's variance of the proportion of `is_correct`, divided by a variance that allows for the outcome.

    `weights` are the patients' weights in that proportion, and `is_case` marks those with the event. Kish's formula
    assumes that weights are unrelated to the outcome, but events weigh less than event-free patients. It therefore
    overestimates the variance of a high NPV, and underestimates that of a high PPV. The ratio is 1 within one outcome
    class.
    """
    class_weights = np.zeros(len(weights))
    for in_class in (is_case, ~is_case):
        class_weights[in_class] = weights[in_class] @ weights[in_class] / max(weights[in_class].sum(), 1e-12)
    squared_residuals = weights * (is_correct - np.average(is_correct, weights=weights)) ** 2
    if squared_residuals.sum() < 1e-12:
        return 1.0
    return float(np.average(class_weights, weights=weights) / np.average(class_weights, weights=squared_residuals))


def estimate_proportion(model: PredictionModel, metric: str, threshold: float | None) -> TaskOutput:
    analysis_set = model.analysis_set
    if metric in PREVALENCE_INDEPENDENT_METRICS and not model.is_fitted:
        analysis_set.require_follow_up()
    else:
        analysis_set.require_absolute_risks()
    weighted_predictions = get_apparent_predictions(model)
    in_denominator = _select_denominator(weighted_predictions, metric, threshold)[0]
    ipcw_weights = weighted_predictions.weighted.ipcw_weights[0, in_denominator]
    descriptions = {
        "sensitivity": "had the event",
        "specificity": "is known to be event-free",
        "ppv": "is positive",
    }
    description = descriptions.get(metric, "is negative")
    if not ipcw_weights.sum() > 0:
        raise NotEstimableError(f"None of these patients {description}.")
    if (
        metric in ("ppv", "npv")
        and analysis_set.horizon
        and analysis_set.years[in_denominator][-1] < analysis_set.horizon.years
    ):
        # Otherwise the events would carry all the weight, regardless of the number censored.
        raise NotEstimableError(f"No patient who {description} was followed for {analysis_set.horizon}.")
    effective_size = float(ipcw_weights.sum() ** 2 / (ipcw_weights @ ipcw_weights))
    statistic = partial(_compute_correct_proportion, metric=metric, threshold=threshold)
    name = "Censoring-weighted proportion" if analysis_set.endpoint.type.has_censoring else "Proportion"
    details = {} if threshold is None else _count_positive(model, threshold)
    if model.is_fitted:
        return BootstrapStatistic(statistic, (model,), name, lambda: effective_size, details)
    is_correct = _classify_positive(weighted_predictions, threshold)[0] == analysis_set.case
    if analysis_set.sampling.is_declared:
        result = design_proportions.estimate_classification(analysis_set, in_denominator, is_correct, name)
        return replace(result, details=details)
    if analysis_set.sampling.is_outcome_dependent and metric in ("ppv", "npv"):
        return estimate_predictive_value(analysis_set, in_denominator, metric == "ppv")
    value = float(np.round(statistic(weighted_predictions)[0], 14))
    exact_interval = ClopperPearson(
        value,
        effective_size
        * _compute_variance_ratio(ipcw_weights, analysis_set.case[in_denominator], is_correct[in_denominator]),
        count_step=compute_count_step(analysis_set, in_denominator, is_correct),
    )
    return EstimateResult(
        value,
        f"{name}, Wilson",
        Wilson(value, effective_size),
        details=details,
        decision=Decision.for_proportion(exact_interval),
        linearization=Counts(value, effective_size),
    )
