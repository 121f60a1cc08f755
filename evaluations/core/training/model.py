"""Trained models, which score patients and can be exported as signature steps."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np

from evaluations.core.training.dataset import Dataset
from evaluations.core.training.subnetworks import Subnetwork, compute_activities
from registry.core.base.array_types import FloatArray, IntArray

DECIMALS = 12
"""Scores are rounded to this many decimal places, so that floating-point error does not break ties."""


class StepDraft(NamedTuple):
    """An unnamed signature.yaml step, with its sign in the score."""

    title: str
    step: dict[str, Any]
    sign: float = 1
    imputed_values: Mapping[str, float] | None = None
    """The value that replaces each missing input, or None if missing inputs are skipped."""


class FeatureModel(Protocol):
    """The component of a model that computes a score from the candidate features."""

    @property
    def columns(self) -> IntArray: ...

    def compute_scores(self, feature_values: FloatArray) -> FloatArray:
        """Return a score for each row of `feature_values`, or NaN if it is unscorable.

        `feature_values` has a column for each of `columns`, then one for each of the model's `input_terms`.
        """

    def build_step_drafts(self, names: Sequence[str]) -> list[StepDraft]:
        """Return the steps whose signed sum is the score. `names` are the column names of `feature_values`."""


@dataclass(frozen=True)
class TrainedModel:
    """A model of the form intercept + slope × feature score + weighted covariates. The default is constant."""

    feature_model: FeatureModel | None = None
    slope: float = 1
    covariates: FloatArray = field(default_factory=lambda: np.zeros(0))
    """One weight per term of the dataset, or empty if the model has no covariates."""
    intercept: float = 0
    threshold: float = 0
    """The classification threshold: a score at or above it predicts the event."""
    is_regression: bool = False
    """Whether the score is a log odds or a log relative hazard."""
    input_terms: IntArray = field(default_factory=lambda: np.zeros(0, dtype=np.int64))
    """The indices of the dataset's terms that are inputs of `feature_model`."""
    subnetworks: tuple[Subnetwork, ...] = ()
    """If not empty, the columns of `feature_model` are indices of these subnetworks instead of candidates."""

    @property
    def used_subnetworks(self) -> list[Subnetwork]:
        """The subnetworks whose activities `feature_model` reads, in the order of its columns."""
        if not self.feature_model or not self.subnetworks:
            return []
        return [self.subnetworks[index] for index in self.feature_model.columns]

    @property
    def columns(self) -> IntArray:
        """The indices of the candidates on which the score depends."""
        if subnetworks := self.used_subnetworks:
            return np.unique(np.concatenate([subnetwork.columns for subnetwork in subnetworks]))
        return self.feature_model.columns if self.feature_model else np.zeros(0, dtype=np.int64)

    def compute_inputs(self, dataset: Dataset, rows: IntArray) -> FloatArray:
        """Return the values of the features or subnetworks that the model reads, for `rows` of `dataset`."""
        if subnetworks := self.used_subnetworks:
            return compute_activities(subnetworks, dataset.values, rows)
        return dataset.values[rows[:, None], self.columns]

    def compute_scores(self, dataset: Dataset, rows: IntArray) -> FloatArray:
        scores = np.full(len(rows), float(self.intercept))
        if self.feature_model:
            inputs = np.hstack(
                [self.compute_inputs(dataset, rows), dataset.covariates[rows[:, None], self.input_terms]]
            )
            scores += self.slope * self.feature_model.compute_scores(inputs)
        if len(self.covariates):
            scores += dataset.covariates[rows] @ self.covariates
        return scores

    def compute_margins(self, dataset: Dataset, rows: IntArray) -> FloatArray:
        """Return score minus threshold for `rows` of `dataset`, which is comparable between folds.

        A missing score gives 0.
        """
        margins = np.round(self.compute_scores(dataset, rows) - self.threshold, DECIMALS)
        return np.where(np.isnan(margins), 0, margins)
