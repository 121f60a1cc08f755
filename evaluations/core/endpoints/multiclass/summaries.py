"""The estimates that would determine a patient's class, for a reader who knows every predicted probability.

Such a reader knows who is in each column of the confusion matrix, and the deposit's totals give the size of each row.
A column is *sensitive* if it is small, or if nearly all its patients are in one class. An estimate is released only
if, for every sensitive column, a matrix that differs in that column still agrees with all the released values.
"""

import math

import numpy as np

from evaluations.core.data.patient_table import PatientTable
from evaluations.core.endpoints.components import EndpointSummaries, SetReview
from evaluations.core.endpoints.multiclass import CLASS_COUNT_METRICS, COUNT_METRICS
from evaluations.core.endpoints.multiclass.alternative_matrices import AlternativeMatrices, CellConstraint
from evaluations.core.endpoints.multiclass.predictions import ClassPredictions, build_class_table
from evaluations.core.endpoints.multiclass.statistics import compute_brier_losses
from evaluations.core.results import Estimate
from evaluations.core.stats.concordance import build_case_control_pairs, compute_concordance, rank_scores
from registry.core.base.array_types import BoolArray, IntArray
from registry.core.specs.estimate_key import EstimateKey

MIN_EXCEPTIONS = 2
"""A set needs this many patients who differ from the rest. At 1, suppression would itself show that there are none."""
MIN_EXCESS_LOSS = 3.0
"""The minimum of the summed Brier loss above that of all-correct predictions. One confident error adds up to 2."""
MIN_CLASS_SIZE = 5
MIN_ENTROPY_BITS = {"auc": 40.0, "calibration_slope": 80.0}
"""The entropy that a class's membership needs for each statistic of its probability, unless a hypothesis names it."""


class MulticlassSummaries(EndpointSummaries):
    def list_prediction_sets(
        self, patient_table: PatientTable, endpoint: str, model: str | None, mask: BoolArray, min_cell_size: int
    ) -> list[BoolArray]:
        """Return the patients of each predicted class. Those of a class below `min_cell_size` join the largest one."""
        predicted = ClassPredictions.from_patient_table(patient_table, endpoint, model).predicted
        sizes = np.bincount(predicted[mask], minlength=1)
        merged_classes = np.where(sizes < min_cell_size, sizes.argmax(), np.arange(len(sizes)))
        merged = np.full(len(mask), -1)
        merged[mask] = merged_classes[predicted[mask]]
        return [merged == class_index for class_index in np.unique(merged[mask])]

    def list_curve_sets(self, patient_table: PatientTable, mask: BoolArray) -> list[BoolArray]:
        return []

    def is_disclosive(
        self, patient_table: PatientTable, endpoint: str, model: str | None, mask: BoolArray, *, uses_score: bool = True
    ) -> bool:
        confusion = (
            ClassPredictions.from_patient_table(patient_table, endpoint, model).select_rows(mask).count_confusion()
        )
        patient_count, correct_count = confusion.sum(), confusion.trace()
        exception_counts = correct_count, patient_count - correct_count, patient_count - confusion.sum(axis=1).max()
        return bool(min(exception_counts) < MIN_EXCEPTIONS)

    def select_releasable(self, review: SetReview) -> set[EstimateKey]:
        predictions = ClassPredictions.from_patient_table(review.patient_table, review.endpoint, review.model)
        predictions = predictions.select_rows(review.mask)
        confusion, released_keys = predictions.count_confusion(), set()
        alternatives = AlternativeMatrices(confusion, _find_sensitive_columns(confusion, review.min_cell_size))
        for estimate in review.estimates:
            if estimate.metric in (*COUNT_METRICS, *CLASS_COUNT_METRICS, "oe_ratio"):
                is_releasable = alternatives.try_add_constraints(_list_constraints(estimate, predictions, review))
            else:
                is_releasable = _protects_extreme_probabilities(estimate, predictions, review)
            if is_releasable:
                released_keys.add(estimate.key)
        return released_keys


def _find_sensitive_columns(confusion: IntArray, min_cell_size: int) -> list[int]:
    sizes = confusion.sum(axis=0)
    is_sensitive = (sizes < min_cell_size) | (sizes - confusion.max(axis=0) < MIN_EXCEPTIONS)
    return [int(column) for column in np.flatnonzero(is_sensitive & (sizes > 0))]


def _list_constraints(estimate: Estimate, predictions: ClassPredictions, review: SetReview) -> list[CellConstraint]:
    """Return what `estimate` adds to the margins of the confusion matrix of `predictions`.

    `review` gives its rounding. A proportion and its interval are assumed to give their exact counts.
    """
    confusion = predictions.count_confusion()
    identity = np.eye(len(confusion))
    if estimate.metric == "oe_ratio":
        return []
    if estimate.metric == "balanced_accuracy":
        weights = identity / confusion.sum(axis=1) / len(confusion)
        return [CellConstraint(weights, *review.get_rounding_interval(estimate))]
    if estimate.where.class_ is None:
        return [CellConstraint.from_exact_sum(identity, confusion)]
    column = predictions.class_names.index(estimate.where.class_)
    # A class's PPV is released with its whole column.
    rows = range(len(confusion)) if estimate.metric == "ppv" else [column]
    return [CellConstraint.from_exact_sum(np.outer(identity[row], identity[column]), confusion) for row in rows]


def _protects_extreme_probabilities(estimate: Estimate, predictions: ClassPredictions, review: SetReview) -> bool:
    """Return whether `estimate`, of `predictions`, leaves the classes at extreme probabilities undetermined.

    `review` describes its analysis set.
    """
    observed, probabilities = predictions.observed, predictions.probabilities
    assert probabilities is not None
    patient_count, sizes = len(observed), np.bincount(observed, minlength=len(predictions.class_names))
    is_hypothesis = estimate.key in review.hypothesis_keys
    if estimate.metric == "brier":
        losses = compute_brier_losses(probabilities)
        return bool(losses[np.arange(patient_count), observed].sum() - losses.min(axis=1).sum() >= MIN_EXCESS_LOSS)
    if estimate.metric == "pdi":
        # One misplaced patient lowers the index by at most 1 / the size of that patient's class.
        has_errors = (1 - (estimate.estimate or 0)) * sizes.max() >= MIN_EXCEPTIONS
        return bool(has_errors and (is_hypothesis or sizes.min() >= MIN_CLASS_SIZE))
    class_index = predictions.class_names.index(estimate.where.class_ or "")
    size = int(sizes[class_index])
    entropy = (
        math.lgamma(patient_count + 1) - math.lgamma(size + 1) - math.lgamma(patient_count - size + 1)
    ) / math.log(2)
    if not is_hypothesis and (
        min(size, patient_count - size) < MIN_CLASS_SIZE or entropy < MIN_ENTROPY_BITS[estimate.metric]
    ):
        return False
    pairs = build_case_control_pairs(observed == class_index)
    auc = float(compute_concordance(pairs, rank_scores(probabilities[:, class_index]))[0])
    # A member of the class with the lowest probability would add nearly `patient_count` discordant pairs.
    if min(auc, 1 - auc) * size * (patient_count - size) < patient_count:
        return False
    return estimate.metric == "auc" or not review.has_determined_tails(
        build_class_table(review.patient_table, review.endpoint, review.model, class_index)
    )
