"""Linear feature models and covariate adjustment, shared by the learners."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import logit

from evaluations.core.training.model import FeatureModel, StepDraft, TrainedModel
from evaluations.core.training.penalized_regression import fit_penalized
from evaluations.core.training.training_set import StandardizedColumns, TrainingSet
from registry.core.base import rowwise
from registry.core.base.array_types import FloatArray, IntArray

LEARNER_SCORE_PENALTY = 0.01
"""Ridge penalty on a learner's score. It keeps the coefficient finite when the score separates the classes."""


@dataclass(frozen=True)
class Weights:
    columns: IntArray
    weights: FloatArray
    center: FloatArray
    scale: FloatArray

    @classmethod
    def from_standardized(cls, training_set: TrainingSet, weights: FloatArray) -> "Weights | None":
        """Return a model of the features of `training_set` whose standardized `weights` are non-zero.

        Return None if all are zero.
        """
        nonzero_indices = np.flatnonzero(weights)
        features = training_set.features
        return (
            cls(
                training_set.columns[nonzero_indices],
                weights[nonzero_indices],
                features.center[nonzero_indices],
                features.scale[nonzero_indices],
            )
            if len(nonzero_indices)
            else None
        )

    def compute_scores(self, feature_values: FloatArray) -> FloatArray:
        return rowwise.sum_rows((feature_values - self.center) / self.scale * self.weights)

    def build_step_drafts(self, names: Sequence[str]) -> list[StepDraft]:
        columns = {"weights": self.weights, "center": self.center, "scale": self.scale}
        step = {key: dict(zip(names, column.tolist(), strict=True)) for key, column in columns.items()}
        return [StepDraft("weighted sum", {"kind": "linear", **step})]


def build_regression_model(training_set: TrainingSet, weights: FloatArray) -> TrainedModel:
    """Return the model with coefficients `weights`: the unpenalized columns of `training_set`, then its features."""
    fixed_weights, feature_weights = np.split(weights, [training_set.unpenalized_columns.shape[1]])
    model = _add_fixed_terms(
        training_set,
        Weights.from_standardized(training_set, feature_weights),
        fixed_weights,
        training_set.features.values @ feature_weights,
    )
    return replace(model, is_regression=True)


def fit_with_covariates(training_set: TrainingSet, model: TrainedModel) -> TrainedModel:
    """Regress the outcome on the score of `model` and the covariates, for learners that do not support covariates.

    Return `model` unchanged if `training_set` has no covariates.
    """
    if not training_set.covariates.shape[1]:
        return model
    feature_scores = (
        training_set.compute_scores(model.feature_model) if model.feature_model else np.zeros(len(training_set.values))
    )
    score = StandardizedColumns.from_values(feature_scores[:, None])
    [weights] = fit_penalized(
        training_set.unpenalized_columns, score.values, training_set.likelihood, (LEARNER_SCORE_PENALTY,), l1_ratio=0
    )
    combined_model = _add_fixed_terms(training_set, model.feature_model, weights[:-1], score.values @ weights[-1:])
    slope = float(weights[-1] / score.scale[0])
    return replace(combined_model, slope=slope, intercept=combined_model.intercept - slope * float(score.center[0]))


def _add_fixed_terms(
    training_set: TrainingSet, feature_model: FeatureModel | None, fixed_weights: FloatArray, feature_scores: FloatArray
) -> TrainedModel:
    """Combine `feature_model`, whose training scores are `feature_scores`, with the covariates and the intercept.

    `fixed_weights` are the weights of the standardized covariates of `training_set`, and then of any intercept. The
    threshold is the score at which predicted risk equals the training prevalence or, for a time-to-event endpoint, the
    median training score.
    """
    term_count = training_set.covariates.shape[1]
    covariate_weights = fixed_weights[:term_count] / training_set.standardized_covariates.scale
    intercept = float(
        fixed_weights[term_count:].sum() - covariate_weights @ training_set.standardized_covariates.center
    )
    if not training_set.likelihood.has_intercept:
        threshold = compute_median_cut(feature_scores + training_set.unpenalized_columns @ fixed_weights)
    else:
        threshold = float(logit(training_set.class_masks[0].mean())) if feature_model or term_count else intercept
    return TrainedModel(feature_model, covariates=covariate_weights, intercept=intercept, threshold=threshold)


def compute_median_cut(scores: FloatArray) -> float:
    """Return a cut point at the median of `scores`, midway between two adjacent distinct scores.

    Rounding then cannot move a patient across it.
    """
    rounded_scores = np.round(scores, 9)
    unique_scores = np.unique(rounded_scores)
    upper_index = max(1, int(np.searchsorted(unique_scores, np.median(rounded_scores))))
    return float(unique_scores[upper_index - 1 : upper_index + 1].mean())
