"""The metrics of a multi-class endpoint from scikit-learn. It shares no code with their first computation."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
from sklearn import metrics

from evaluations.core.confirmation import dispatch
from evaluations.core.confirmation.patient_sets import PatientSet
from evaluations.core.confirmation.schemas import NotConfirmableError
from evaluations.core.confirmation.trace import Trace
from evaluations.core.data.patient_table import Scores
from evaluations.core.endpoints import ENDPOINT_TYPES
from evaluations.core.endpoints.components import Computation
from evaluations.core.endpoints.multiclass import CLASS_COUNT_METRICS, CLASS_PROBABILITY_METRICS
from registry.core.base.array_types import StringArray
from registry.core.base.label_normalization import normalize_label


@dataclass(frozen=True)
class _Labels:
    """The normalized class names of every row of the patient table. A row with no class has an arbitrary one."""

    observed: StringArray
    predicted: StringArray
    probabilities: pd.DataFrame
    """One column for each class name, or no column if the model gives only a class."""


def _read_labels(patients: PatientSet, model: str | None) -> _Labels:
    patient_table, endpoint = patients.patient_table, patients.where.endpoint or patients.plan.endpoints[0]
    inputs = patient_table.inputs
    signature = inputs.comparator if model and inputs.comparator else inputs.signature
    scores = patient_table.comparator if model and patient_table.comparator else patient_table.signature
    class_names, group_labels = (
        np.array([normalize_label(label) for label in labels], dtype=object)
        for labels in (inputs.cohorts[0].spec.endpoints[endpoint].class_names, signature.group_labels)
    )
    class_index = np.nan_to_num(patient_table.outcomes[endpoint].measurements["class_index"]).astype(int)
    probabilities = scores.class_probabilities
    return _Labels(
        class_names[class_index],
        group_labels[scores.group],
        pd.DataFrame() if probabilities is None else pd.DataFrame(probabilities, columns=group_labels),
    )


def _call_metric(function: Callable[..., float], patients: PatientSet, trace: Trace, model: str | None) -> float:
    labels = _read_labels(patients, model)
    return float(
        trace.call_library(function, patients.get_values(labels.observed), patients.get_values(labels.predicted))
    )


def _compute_for_model(function: Callable[..., float], patients: PatientSet, trace: Trace) -> float:
    return _call_metric(function, patients, trace, patients.where.model)


def _compute_difference(function: Callable[..., float], patients: PatientSet, trace: Trace) -> float:
    return _call_metric(function, patients, trace, None) - _call_metric(function, patients, trace, "comparator")


def _compute_brier(patients: PatientSet, trace: Trace) -> float:
    labels = _read_labels(patients, patients.where.model)
    observed = patients.get_values(labels.observed)
    return sum(
        float(
            trace.call_library(
                metrics.mean_squared_error, (observed == name).astype(float), patients.get_values(column)
            )
        )
        for name, column in labels.probabilities.items()
    )


def _compute_against_rest(metric: str, patients: PatientSet, trace: Trace) -> float:
    """Return the binary computation of `metric`, with the class of `patients.where` as the event."""
    labels, name = _read_labels(patients, patients.where.model), normalize_label(patients.where.class_ or "")
    is_predicted = (labels.predicted == name).astype(np.int64)
    risk = labels.probabilities[name].to_numpy() if name in labels.probabilities else is_predicted.astype(float)
    binary_patients = PatientSet(
        replace(patients.patient_table, signature=Scores(risk, is_predicted, {None: risk})),
        patients.where.replace_fields(model=None, class_=None),
        ENDPOINT_TYPES["binary"],
        patients.table.assign(status=patients.get_values(labels.observed == name).astype(int)),
    )
    return dispatch.COMPUTATIONS_BY_METRIC[metric](binary_patients, trace)


def _reject_metric(method: str, patients: PatientSet, trace: Trace) -> float:
    raise NotConfirmableError(f"Neither lifelines nor scikit-learn implements {method}.")


COMPUTATIONS_BY_METRIC: dict[str, Computation] = {
    "accuracy": partial(_compute_for_model, metrics.accuracy_score),
    "balanced_accuracy": partial(_compute_for_model, metrics.balanced_accuracy_score),
    "kappa": partial(_compute_for_model, metrics.cohen_kappa_score),
    "delta_accuracy": partial(_compute_difference, metrics.accuracy_score),
    "delta_kappa": partial(_compute_difference, metrics.cohen_kappa_score),
    "brier": _compute_brier,
    "pdi": partial(_reject_metric, "the polytomous discrimination index"),
    "likelihood_ratio": partial(_reject_metric, "multinomial regression with a coefficient that the classes share"),
    "replicate_icc": dispatch.COMPUTATIONS_BY_METRIC["replicate_icc"],
    **{name: partial(_compute_against_rest, name) for name in (*CLASS_COUNT_METRICS, *CLASS_PROBABILITY_METRICS)},
}
