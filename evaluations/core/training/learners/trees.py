"""scikit-learn's random forest and gradient boosting classifiers, whose inputs are the features and the covariates."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import logit

from evaluations.core.training.model import StepDraft, TrainedModel
from evaluations.core.training.training_set import TrainingSet
from registry.core.base.array_types import FloatArray, IntArray
from registry.core.signatures.tree_conversion import convert_sklearn_trees
from registry.core.specs.recipe import GradientBoosting, RandomForest


@dataclass(frozen=True)
class TreeEnsemble:
    columns: IntArray
    estimator: Any
    input_indices: IntArray
    """The estimator's inputs that some split uses: those of `columns`, then those of the covariates."""
    means: FloatArray
    """The training mean of each of `columns`, which is imputed for a missing value."""

    def compute_scores(self, feature_values: FloatArray) -> FloatArray:
        """Return the forest's event probability, or the boosted log odds, for each row of `feature_values`."""
        fill_values = np.pad(self.means, (0, len(self.input_indices) - len(self.means)), constant_values=np.nan)
        inputs = np.zeros((len(feature_values), self.estimator.n_features_in_))
        inputs[:, self.input_indices] = np.where(np.isnan(feature_values), fill_values, feature_values)
        lacks_covariate = np.isnan(inputs).any(axis=1)
        inputs[lacks_covariate] = 0
        if hasattr(self.estimator, "decision_function"):
            return np.where(lacks_covariate, np.nan, self.estimator.decision_function(inputs))
        return np.where(lacks_covariate, np.nan, self.estimator.predict_proba(inputs)[:, 1])

    def build_step_drafts(self, names: Sequence[str]) -> list[StepDraft]:

        name_by_index = dict(zip(self.input_indices.tolist(), names, strict=True))
        step = convert_sklearn_trees(
            self.estimator, [name_by_index.get(index, "") for index in range(self.estimator.n_features_in_)]
        )
        return [StepDraft("trees", step, imputed_values=dict(zip(names, self.means.tolist(), strict=False)))]


def fit_random_forest(learner: RandomForest, training_set: TrainingSet) -> list[TrainedModel]:
    from sklearn.ensemble import RandomForestClassifier

    if not _can_fit(training_set):
        return [TrainedModel()] * len(learner.tuning_values)
    inputs, is_event = _build_examples(training_set)
    forests = (
        RandomForestClassifier(
            n_estimators=learner.trees,
            max_depth=learner.max_depth,
            min_samples_leaf=min_leaf_size,
            max_features=learner.max_features or "sqrt",
            random_state=training_set.random_state,
        ).fit(inputs, is_event)
        for min_leaf_size in learner.tuning_values
    )
    return [_build_model(training_set, forest, float(is_event.mean())) for forest in forests]


def fit_gradient_boosting(learner: GradientBoosting, training_set: TrainingSet) -> list[TrainedModel]:
    from sklearn.ensemble import GradientBoostingClassifier

    if not _can_fit(training_set):
        return [TrainedModel()] * len(learner.tuning_values)
    inputs, is_event = _build_examples(training_set)
    booster = GradientBoostingClassifier(
        n_estimators=max(learner.trees),
        learning_rate=learner.rate,
        max_depth=learner.max_depth,
        min_samples_leaf=learner.min_leaf_size,
        max_features=learner.max_features,
        random_state=training_set.random_state,
    ).fit(inputs, is_event)
    return [
        _build_model(training_set, _truncate_booster(booster, tree_count), float(logit(is_event.mean())))
        for tree_count in learner.trees
    ]


def _truncate_booster(booster: Any, tree_count: int) -> Any:
    """Return the first `tree_count` stages of `booster`, which equal a separate fit with that many trees."""
    truncated_booster = copy(booster)
    truncated_booster.estimators_ = booster.estimators_[:tree_count]
    truncated_booster.n_estimators = truncated_booster.n_estimators_ = tree_count
    return truncated_booster


def _can_fit(training_set: TrainingSet) -> bool:
    return training_set.has_both_classes and bool(training_set.values.size or training_set.covariates.size)


def _build_examples(training_set: TrainingSet) -> tuple[FloatArray, IntArray]:
    """Return the inputs, with missing features imputed, and the 0/1 class of the classified rows of `training_set`."""
    feature_values = np.where(np.isnan(training_set.values), training_set.features.center, training_set.values)
    rows, is_event = training_set.classified_rows
    return np.hstack([feature_values, training_set.covariates])[rows], is_event


def _build_model(training_set: TrainingSet, estimator: Any, threshold: float) -> TrainedModel:
    """Return the model of `estimator`, fitted on `training_set`, with the cut point `threshold`."""
    split_inputs = np.concatenate([tree.tree_.feature for tree in np.ravel(estimator.estimators_)])
    input_indices = np.unique(split_inputs[split_inputs >= 0])
    if not len(input_indices):
        return TrainedModel()
    feature_count = len(training_set.columns)
    feature_indices, term_indices = np.split(input_indices, [np.searchsorted(input_indices, feature_count)])
    ensemble = TreeEnsemble(
        training_set.columns[feature_indices], estimator, input_indices, training_set.features.center[feature_indices]
    )
    return TrainedModel(ensemble, input_terms=term_indices - feature_count, threshold=threshold)
