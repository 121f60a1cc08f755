"""A training set: the complete input of a learner."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from evaluations.core.endpoints import EndpointType, get_outcome_type
from evaluations.core.training.association import compute_associations
from evaluations.core.training.dataset import Dataset
from evaluations.core.training.likelihood import Likelihood
from evaluations.core.training.model import FeatureModel
from evaluations.core.training.score_tests import MIN_VARIANCE
from registry.core.base.array_types import BoolArray, FloatArray, IntArray
from registry.core.cohorts.cohort import EVENT, NO_EVENT, Outcome
from registry.core.specs.duration import Duration
from registry.core.specs.recipe import TestKind


@dataclass(frozen=True)
class StandardizedColumns:
    """Columns scaled to mean 0 and SD 1 (divisor n, as in glmnet). Missing values and constant columns are 0."""

    values: FloatArray
    center: FloatArray
    scale: FloatArray

    @classmethod
    def from_values(cls, raw_values: FloatArray) -> "StandardizedColumns":
        is_missing = np.isnan(raw_values)
        feature_values = np.where(is_missing, 0, raw_values)
        center = feature_values.sum(axis=0) / np.maximum(len(raw_values) - is_missing.sum(axis=0), 1)
        feature_values -= center
        feature_values[is_missing] = 0
        variance = np.einsum("ij,ij->j", feature_values, feature_values) / len(raw_values)
        is_varying = variance > MIN_VARIANCE * center**2
        scale = np.where(is_varying, np.sqrt(variance), 1)
        feature_values *= is_varying / scale
        return cls(feature_values, center, scale)


@dataclass(frozen=True)
class TrainingSet:
    values: FloatArray
    """Feature values (training patients by selected features)."""
    columns: IntArray
    """The dataset column indices of the selected features, in ascending order."""
    covariates: FloatArray
    outcome: Outcome
    horizon: Duration | None
    pathways: Sequence[IntArray]
    """The dataset column indices of each pathway."""
    random_state: int = 0
    """The seed of a randomized learner."""

    @classmethod
    def from_dataset(cls, dataset: Dataset, training_rows: IntArray, columns: IntArray) -> "TrainingSet":
        columns = np.sort(columns)
        feature_values = dataset.values.take(columns, axis=1)[training_rows]
        pathways = list(dataset.pool.pathways.values())
        return cls(
            feature_values,
            columns,
            dataset.covariates[training_rows],
            dataset.outcome.select_rows(training_rows),
            dataset.horizon,
            pathways,
            dataset.seed % 2**32,  # scikit-learn accepts only 32-bit seeds.
        )

    @property
    def endpoint_type(self) -> EndpointType:
        return get_outcome_type(self.outcome)

    @property
    def is_informative(self) -> bool:
        """Whether a model can be fitted. An inner fold or a permuted training set may lack an outcome class."""
        return all(mask.any() for mask in self.endpoint_type.training.get_required_classes(self.outcome).values())

    @cached_property
    def likelihood(self) -> Likelihood:
        return self.endpoint_type.training.build_likelihood(self.outcome)

    @cached_property
    def features(self) -> StandardizedColumns:
        return StandardizedColumns.from_values(self.values)

    @cached_property
    def standardized_covariates(self) -> StandardizedColumns:
        return StandardizedColumns.from_values(self.covariates)

    @cached_property
    def unpenalized_columns(self) -> FloatArray:
        """The unpenalized columns: the covariates, then the intercept if the model has one."""
        return np.hstack(
            [self.standardized_covariates.values, np.ones((len(self.values), int(self.likelihood.has_intercept)))]
        )

    @cached_property
    def class_masks(self) -> tuple[BoolArray, BoolArray]:
        """Boolean masks of the events and of the non-events."""
        labels = self.endpoint_type.training.assign_classes(self.outcome, self.horizon)
        return labels == EVENT, labels == NO_EVENT

    @property
    def classified_rows(self) -> tuple[IntArray, IntArray]:
        """The indices of the patients who have an outcome class, and for each, 1 for an event or 0 for none."""
        event_mask, non_event_mask = self.class_masks
        rows = np.flatnonzero(event_mask | non_event_mask)
        return rows, event_mask[rows].astype(np.int64)

    @property
    def has_both_classes(self) -> bool:
        return all(class_mask.any() for class_mask in self.class_masks)

    def compute_scores(self, feature_model: FeatureModel) -> FloatArray:
        return feature_model.compute_scores(self.values[:, np.searchsorted(self.columns, feature_model.columns)])

    def compute_statistics(self, kind: TestKind) -> FloatArray:
        """Return each feature's univariate test statistic for the test `kind`."""
        return compute_associations(
            self.values, self.outcome, [np.arange(len(self.values))], kind, self.horizon
        ).compute_statistics()[0]
