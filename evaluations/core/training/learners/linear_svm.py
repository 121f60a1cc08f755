"""scikit-learn's linear support vector machine, on the standardized features and covariates."""

import numpy as np

from evaluations.core.training.learners.linear import Weights
from evaluations.core.training.model import TrainedModel
from evaluations.core.training.training_set import TrainingSet
from registry.core.specs.recipe import LinearSvm


def fit_linear_svm(learner: LinearSvm, training_set: TrainingSet) -> list[TrainedModel]:
    """Fit a model on `training_set` for each cost of `learner`. Only the weights are kept, not the support vectors.

    The classes have equal total weight, so that the cut point does not favor the larger class.
    """
    from sklearn.svm import SVC

    if not training_set.has_both_classes:
        return [TrainedModel()] * len(learner.tuning_values)
    covariates = training_set.standardized_covariates
    rows, is_event = training_set.classified_rows
    inputs = np.hstack([training_set.features.values, covariates.values])[rows]
    kernel, models = inputs @ inputs.T, []
    for cost in learner.tuning_values:
        machine = SVC(C=cost, kernel="precomputed", class_weight="balanced").fit(kernel, is_event)
        feature_weights, covariate_weights = np.split(
            machine.dual_coef_[0] @ inputs[machine.support_], [len(training_set.columns)]
        )
        covariate_weights = covariate_weights / covariates.scale
        models.append(
            TrainedModel(
                Weights.from_standardized(training_set, feature_weights),
                covariates=covariate_weights,
                intercept=float(machine.intercept_[0] - covariate_weights @ covariates.center),
            )
        )
    return models
