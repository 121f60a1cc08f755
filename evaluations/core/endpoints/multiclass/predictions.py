"""A model's predictions in the order of the endpoint's classes, and each class as a binary endpoint."""

from dataclasses import dataclass, replace

import numpy as np

from evaluations.core.data.analysis_sets import AnalysisSet, EndpointData
from evaluations.core.data.caching import cached_property
from evaluations.core.data.patient_table import PatientTable, Scores
from evaluations.core.endpoints import ENDPOINT_TYPES, EndpointType
from evaluations.core.inference.prediction_models import LockedModel
from evaluations.core.inference.resampled_predictions import memoize_on_instance
from registry.core.base.array_types import BoolArray, FloatArray, IntArray
from registry.core.base.label_normalization import normalize_label
from registry.core.cohorts.cohort import EVENT, MISSING, NO_EVENT, Outcome


@dataclass(frozen=True, eq=False)
class ClassPredictions:
    """Observed and predicted class indices, which are MISSING where they are unknown."""

    class_names: tuple[str, ...]
    observed: IntArray
    predicted: IntArray
    probabilities: FloatArray | None
    """Indexed (patient, class). None if the model gives only a class."""

    @classmethod
    def from_patient_table(cls, patient_table: PatientTable, endpoint: str, model: str | None) -> "ClassPredictions":
        """Return the predictions of `model` (None for the signature) for every row of `patient_table`.

        The observed classes are those of `endpoint`, and are all MISSING if the table is blind.
        """
        inputs = patient_table.inputs
        signature, scores = (
            (inputs.comparator, patient_table.comparator) if model else (inputs.signature, patient_table.signature)
        )
        assert signature is not None and scores is not None and scores.group is not None, "The plan was validated."  # noqa: PT018
        class_names = inputs.cohorts[0].spec.endpoints[endpoint].class_names
        class_keys = [normalize_label(name) for name in class_names]
        class_by_group = np.array([class_keys.index(normalize_label(label)) for label in signature.group_labels])
        class_index = patient_table.outcomes[endpoint].class_index
        observed = (
            np.full(len(patient_table), MISSING) if class_index is None else np.nan_to_num(class_index, nan=MISSING)
        )
        probabilities = scores.class_probabilities
        return cls(
            class_names,
            observed.astype(np.int64),
            np.append(class_by_group, MISSING)[scores.group],
            None if probabilities is None else probabilities[:, np.argsort(class_by_group)],
        )

    def select_rows(self, rows: IntArray | BoolArray) -> "ClassPredictions":
        probabilities = None if self.probabilities is None else self.probabilities[rows]
        return ClassPredictions(self.class_names, self.observed[rows], self.predicted[rows], probabilities)

    def count_confusion(self) -> IntArray:
        """Return the patient counts, indexed (observed class, predicted class)."""
        class_count = len(self.class_names)
        cells = np.bincount(self.observed * class_count + self.predicted, minlength=class_count**2)
        return cells.reshape(class_count, class_count)


@memoize_on_instance
def _get_table_predictions(endpoint: EndpointData, model: str | None) -> ClassPredictions:
    return ClassPredictions.from_patient_table(endpoint.patient_table, endpoint.name, model)


def get_predictions(model: LockedModel) -> ClassPredictions:
    return _get_table_predictions(model.analysis_set.endpoint, model.label).select_rows(model.analysis_set.rows)


def predicts_probabilities(model: LockedModel) -> bool:
    inputs = model.analysis_set.patient_table.inputs
    signature = inputs.comparator if model.label else inputs.signature
    return signature is not None and signature.class_probabilities is not None


def build_class_outcome(outcome: Outcome, class_index: int) -> Outcome:
    """Return the binary outcome whose event is that a patient of `outcome` is in the class at `class_index`."""
    status = np.where(outcome.measurements["class_index"] == class_index, EVENT, NO_EVENT)
    return Outcome(np.where(outcome.status == MISSING, MISSING, status))


def build_class_table(patient_table: PatientTable, endpoint: str, model: str | None, class_index: int) -> PatientTable:
    """Return `patient_table` as a binary study of the class of `endpoint` at `class_index` against the rest.

    Its signature has the predictions of `model`: the score and the risk are that class's probability, and the upper of
    its two groups has the patients who are predicted to be in the class.
    """
    predictions = ClassPredictions.from_patient_table(patient_table, endpoint, model)
    group = np.where(predictions.predicted == MISSING, MISSING, predictions.predicted == class_index)
    if predictions.probabilities is None:
        scores = Scores(np.where(group == MISSING, np.nan, group), group, {})
    else:
        risk = predictions.probabilities[:, class_index]
        scores = Scores(risk, group, {None: risk})
    outcome = build_class_outcome(patient_table.outcomes[endpoint], class_index)
    return replace(
        patient_table, signature=scores, comparator=None, outcomes={**patient_table.outcomes, endpoint: outcome}
    )


class _ClassData(EndpointData):
    @cached_property
    def type(self) -> EndpointType:
        return ENDPOINT_TYPES["binary"]


@memoize_on_instance
def _build_class_set(analysis_set: AnalysisSet, model: str | None, class_index: int) -> AnalysisSet:
    name = analysis_set.endpoint.name
    class_table = build_class_table(analysis_set.patient_table, name, model, class_index)
    return replace(analysis_set, endpoint=_ClassData(class_table, name))


def build_class_model(model: LockedModel, class_index: int) -> LockedModel:
    """Return `model` on a binary endpoint: the class at `class_index` against the rest."""
    return LockedModel(_build_class_set(model.analysis_set, model.label, class_index))
