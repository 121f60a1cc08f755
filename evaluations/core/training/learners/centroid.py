"""Nearest-centroid classification by correlation with the mean profile of each outcome class."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from evaluations.core.training.learners.linear import fit_with_covariates
from evaluations.core.training.model import StepDraft, TrainedModel
from evaluations.core.training.training_set import TrainingSet
from registry.core.base.array_types import FloatArray, IntArray
from registry.core.specs.recipe import Centroid
from registry.core.steps.centroid import compute_correlations

MIN_FEATURES = 3
"""The correlation of two points is always 1 or −1."""


@dataclass(frozen=True)
class Centroids:
    columns: IntArray
    center: FloatArray
    centroids: FloatArray
    """The mean profiles of the events and of the non-events, each minus `center`."""
    method: str

    def compute_scores(self, feature_values: FloatArray) -> FloatArray:
        with np.errstate(invalid="ignore", divide="ignore"):
            event_correlation, non_event_correlation = compute_correlations(
                feature_values - self.center, self.centroids, self.method
            ).T
        return event_correlation - non_event_correlation

    def build_step_drafts(self, names: Sequence[str]) -> list[StepDraft]:
        def map_names_to_values(row: FloatArray) -> Mapping[str, float]:
            return dict(zip(names, row.tolist(), strict=True))

        centroids = {
            "event": map_names_to_values(self.centroids[0]),
            "no event": map_names_to_values(self.centroids[1]),
        }
        step = {
            "kind": "centroid",
            "centroids": centroids,
            "center": map_names_to_values(self.center),
            "method": self.method,
        }
        return [
            StepDraft(f"like {label}", step | {"class": label}, sign)
            for label, sign in (("event", 1), ("no event", -1))
        ]


def fit_centroids(learner: Centroid, training_set: TrainingSet) -> list[TrainedModel]:
    return [fit_with_covariates(training_set, TrainedModel(_compute_centroids(training_set, learner.method)))]


def _compute_centroids(training_set: TrainingSet, method: str) -> Centroids | None:
    if not training_set.has_both_classes:
        return None
    features = training_set.features
    varying_indices = np.flatnonzero(features.values.any(axis=0))
    means = np.array(
        [features.values[class_mask].mean(axis=0) * features.scale for class_mask in training_set.class_masks]
    )[:, varying_indices]
    if len(varying_indices) < MIN_FEATURES or not np.ptp(means, axis=1).all():
        return None
    return Centroids(training_set.columns[varying_indices], features.center[varying_indices], means, method)
