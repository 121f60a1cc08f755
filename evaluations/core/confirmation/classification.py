"""Classification at a threshold, net benefit and reclassification."""

import numpy as np
from sklearn.metrics import accuracy_score, confusion_matrix, precision_score, recall_score

from evaluations.core.confirmation.absolute_risk import compute_observed_risk, compute_outcome_weights
from evaluations.core.confirmation.patient_sets import PatientSet
from evaluations.core.confirmation.predictions import Predictions, compute_compared_predictions
from evaluations.core.confirmation.trace import Trace

PROPORTION_METRICS = {
    "sensitivity": (recall_score, {"pos_label": 1}),
    "specificity": (recall_score, {"pos_label": 0}),
    "ppv": (precision_score, {"pos_label": 1}),
    "npv": (precision_score, {"pos_label": 0}),
    "accuracy": (accuracy_score, {}),
}


def compute_proportion(predictions: Predictions, trace: Trace, *, metric: str) -> float:
    patients, (function, options) = predictions.patients, PROPORTION_METRICS[metric]
    is_positive = predictions.classify_patients(patients.where.threshold, trace)
    weight = compute_outcome_weights(patients, trace)
    return float(trace.call_library(function, patients.is_case * 1, is_positive * 1, sample_weight=weight, **options))


def compute_net_benefit(predictions: Predictions, trace: Trace) -> float:
    patients, threshold = predictions.patients, predictions.patients.where.threshold
    assert threshold is not None
    is_positive = predictions.classify_patients(threshold, trace)
    test_harm = 0.0 if predictions.model in ("comparator", "established") else patients.plan.test_harm or 0.0
    if not is_positive.any():
        return -test_harm
    risk = compute_observed_risk(patients.select_rows(is_positive), trace)
    return float(np.average(is_positive, weights=patients.weight)) * (risk - threshold) / (1 - threshold) - test_harm


def compute_nri(
    patients: PatientSet, trace: Trace, *, outcomes: tuple[int, ...] = (0, 1), continuous: bool = False
) -> float:
    """Return the net reclassification improvement in `patients`.

    It is summed over `outcomes`: 1 for events and 0 for non-events. If `continuous` is true, any change in risk counts.
    Otherwise the plan's thresholds define the categories.
    """
    new_predictions, old_predictions = compute_compared_predictions(patients, trace)
    if continuous:
        change = new_predictions.get_risk() - old_predictions.get_risk()
        trace.is_ill_conditioned |= bool(
            np.any(np.abs(change) < new_predictions.error_bound + old_predictions.error_bound)
        )
    else:
        change = np.zeros(len(patients))
        for threshold in patients.plan.thresholds:
            change += 1.0 * new_predictions.classify_patients(threshold, trace) - old_predictions.classify_patients(
                threshold, trace
            )
    # The fraction of each outcome's patients whose risk goes down, stays and goes up.
    matrix = trace.call_library(
        confusion_matrix,
        patients.is_case * 1,
        np.sign(change).astype(int),
        labels=[-1, 0, 1],
        sample_weight=compute_outcome_weights(patients, trace),
        normalize="true",
    )
    improvement = {0: matrix[1, 0] - matrix[1, 2], 1: matrix[2, 2] - matrix[2, 0]}
    return float(sum(improvement[outcome] for outcome in outcomes))
