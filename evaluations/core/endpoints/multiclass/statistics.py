"""The statistics of a confusion matrix, and the Brier score, as functions of sample means."""

import numpy as np

from evaluations.core.endpoints.multiclass.predictions import ClassPredictions
from evaluations.core.stats.mean_statistics import MeanStatistic
from registry.core.base.array_types import FloatArray, IntArray


def _list_unobserved_classes(class_count: int, *, is_comparator: bool) -> tuple[IntArray, IntArray]:
    """Return the observed and predicted classes of the unobserved patients, for `class_count` classes.

    For each pair of classes there are two patients. The signature confuses the pair in one and the comparator in the
    other, and `is_comparator` selects whose predictions are returned.
    """
    observed, confused = np.divmod(np.arange(class_count**2), class_count)
    return np.tile(observed, 2), np.concatenate([observed, confused] if is_comparator else [confused, observed])


def build_accuracy(predictions: ClassPredictions, *, is_comparator: bool = False) -> MeanStatistic:
    unobserved_classes = _list_unobserved_classes(len(predictions.class_names), is_comparator=is_comparator)
    terms, unobserved_terms = (
        (observed == predicted)[None].astype(float)
        for observed, predicted in ((predictions.observed, predictions.predicted), unobserved_classes)
    )
    return MeanStatistic(lambda means: means[0], terms, unobserved_terms, is_discrete=True)


def build_kappa(predictions: ClassPredictions, *, is_comparator: bool = False) -> MeanStatistic:
    class_count = len(predictions.class_names)

    def build_terms(observed: IntArray, predicted: IntArray) -> FloatArray:
        return np.vstack([observed == predicted, np.eye(class_count)[:, observed], np.eye(class_count)[:, predicted]])

    def compute_kappa(means: FloatArray) -> FloatArray:
        chance = np.sum(means[1 : class_count + 1] * means[class_count + 1 :], axis=0)
        return np.asarray((means[0] - chance) / (1 - chance))

    return MeanStatistic(
        compute_kappa,
        build_terms(predictions.observed, predictions.predicted),
        build_terms(*_list_unobserved_classes(class_count, is_comparator=is_comparator)),
        is_discrete=True,
    )


def compute_balanced_accuracy(confusion: IntArray) -> float:
    return float(np.mean(confusion.diagonal() / confusion.sum(axis=1)))


def build_balanced_accuracy(predictions: ClassPredictions) -> MeanStatistic:
    """Return the mean sensitivity of `predictions`. It has no unobserved patients, since exact limits decide it."""
    indicators = np.eye(len(predictions.class_names))[:, predictions.observed]
    terms = np.vstack([indicators * (predictions.observed == predictions.predicted), indicators])
    return MeanStatistic(lambda means: np.mean(np.divide(*np.vsplit(means, 2)), axis=0), terms, terms[:, :0])


def compute_brier_losses(probabilities: FloatArray) -> FloatArray:
    """Return the squared error of each row of `probabilities`, summed over classes, for each observed class."""
    return np.asarray(1 - 2 * probabilities + np.sum(probabilities**2, axis=1, keepdims=True))


def build_brier(observed: IntArray, probabilities: FloatArray) -> MeanStatistic:
    losses = compute_brier_losses(probabilities)
    observed_losses = losses[np.arange(len(observed)), observed]
    return MeanStatistic(lambda means: means[0], observed_losses[None], np.array([[losses.min(), losses.max()]]))
