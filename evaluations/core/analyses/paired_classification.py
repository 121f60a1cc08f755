"""Differences in sensitivity and specificity between the signature and the comparator, on the same patients."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from evaluations.core.analyses.classification import (
    PREVALENCE_INDEPENDENT_METRICS,
    declare_group_estimates,
    is_at_or_above,
)
from evaluations.core.analyses.discrimination import has_delong_variance
from evaluations.core.data.analysis_sets import AnalysisSet
from evaluations.core.data.errors import NotEstimableError
from evaluations.core.data.patient_table import PatientTable
from evaluations.core.data.subsets import ALL_PATIENTS
from evaluations.core.inference.estimate_tasks import (
    BootstrapStatistic,
    Decision,
    EstimateResult,
    EstimateTask,
    TaskOutput,
    declare_estimate,
)
from evaluations.core.inference.influence import append_possible_changes, compute_class_mean_influence
from evaluations.core.inference.prediction_models import LockedModel
from evaluations.core.inference.resampled_predictions import WeightedPredictions
from evaluations.core.stats.paired_proportions import CorrectedTango, Tango
from registry.core.base.array_types import BoolArray, FloatArray
from registry.core.specs.duration import Duration
from registry.core.specs.estimate_key import EstimateKey

PAIRED_METRICS = ("delta_sensitivity", "delta_specificity")


def declare_estimates(analysis_set: AnalysisSet) -> Iterator[EstimateTask]:
    """Yield tasks on `analysis_set` if both models have two groups, and at each threshold if both predict a risk."""
    patient_table, inputs = analysis_set.patient_table, analysis_set.patient_table.inputs
    if patient_table.comparator is None or inputs.comparator is None:
        return
    paired_set = analysis_set.select_patients(~np.isnan(patient_table.comparator.score))
    has_two_groups = len(inputs.signature.group_labels) == len(inputs.comparator.group_labels) == 2
    has_risks = all(
        analysis_set.horizon in scores.risks for scores in (patient_table.signature, patient_table.comparator)
    )
    if has_two_groups and analysis_set.subset == ALL_PATIENTS:
        yield from declare_group_estimates(paired_set, PREVALENCE_INDEPENDENT_METRICS, "comparator")
    for threshold in [None] * has_two_groups + list(inputs.plan.thresholds) * has_risks:
        for metric in PAIRED_METRICS:
            yield declare_estimate(
                metric, paired_set, _estimate_difference, metric, threshold, threshold=threshold, against="comparator"
            )


def uses_paired_cells(key: EstimateKey) -> bool:
    """Return whether the estimate `key` helps to give the event counts of the two models' cross-tabulation."""
    is_by_comparator_group = key.where.model == "comparator" and key.where.threshold is None
    return key.metric in PAIRED_METRICS or (is_by_comparator_group and key.metric in PREVALENCE_INDEPENDENT_METRICS)


def classify_by_both_models(
    patient_table: PatientTable, horizon: Duration | None, threshold: float | None
) -> tuple[BoolArray, BoolArray]:
    """Return the masks over `patient_table` of the signature's positive patients and of the comparator's.

    Positive is a risk at `horizon` of at least `threshold` or, if `threshold` is None, the higher of two groups.
    """
    assert patient_table.comparator is not None
    signature_mask, comparator_mask = (
        np.asarray(scores.group == 1) if threshold is None else is_at_or_above(scores.risks[horizon], threshold)
        for scores in (patient_table.signature, patient_table.comparator)
    )
    return signature_mask, comparator_mask


def _estimate_difference(analysis_set: AnalysisSet, metric: str, threshold: float | None) -> TaskOutput:
    analysis_set.require_follow_up()
    is_sensitivity, model = metric == "delta_sensitivity", LockedModel(analysis_set)
    in_class = analysis_set.case if is_sensitivity else analysis_set.control
    if not in_class.any():
        description = "had the event" if is_sensitivity else "is known to be event-free"
        raise NotEstimableError(f"None of these patients {description}.")
    signature_mask, comparator_mask = classify_by_both_models(
        analysis_set.patient_table, analysis_set.horizon, threshold
    )
    # 1 where only the signature is correct for a patient of this class, and −1 where only the comparator is.
    gains = (signature_mask.astype(float) - comparator_mask)[analysis_set.rows] * (1 if is_sensitivity else -1)
    if not has_delong_variance(model):
        # Tango's interval, like DeLong's, needs equal weights within an outcome class.
        return BootstrapStatistic(
            partial(_compute_mean_gain, gains=gains, is_sensitivity=is_sensitivity),
            (model,),
            "Paired difference" + ", censoring-weighted" * analysis_set.endpoint.type.has_censoring,
            influence=partial(
                compute_class_mean_influence,
                patient_values=append_possible_changes(gains),
                coefficients=(is_sensitivity, not is_sensitivity),
                is_discrete=True,
            ),
        )
    counts = int(np.sum(gains[in_class] > 0)), int(np.sum(gains[in_class] < 0)), int(in_class.sum())
    interval = Tango(*counts)
    decision = Decision(
        "Tango's score interval, with small-sample corrections", partial(CorrectedTango, *counts), is_exact=True
    )
    return EstimateResult(
        interval.get_center(), "Paired difference, Tango", interval, interval.compute_p_value(0), decision=decision
    )


def _compute_mean_gain(
    weighted_predictions: WeightedPredictions, gains: FloatArray, is_sensitivity: bool
) -> FloatArray:
    """Return the mean of `gains` in the cases of `weighted_predictions` if `is_sensitivity`, else in its controls."""
    class_weights = weighted_predictions.weighted.cases if is_sensitivity else weighted_predictions.weighted.controls
    return np.vecdot(class_weights, gains) / class_weights.sum(axis=1)
