"""Threshold gradient descent (Friedman and Popescu 2004), on the logistic or the Cox likelihood."""

import numpy as np

from evaluations.core.stats.intervals import bisect_condition
from evaluations.core.training.learners.linear import build_regression_model
from evaluations.core.training.model import TrainedModel
from evaluations.core.training.penalized_regression import fit_penalized
from evaluations.core.training.training_set import TrainingSet
from registry.core.base.array_types import FloatArray
from registry.core.specs.recipe import ThresholdGradient


def fit_threshold_gradient_descent(learner: ThresholdGradient, training_set: TrainingSet) -> list[TrainedModel]:
    """Fit a model on `training_set` for each iteration count in `learner.steps`, starting from the covariate-only fit.

    The gradient threshold applies only to features: the covariates and the intercept are updated at every iteration.
    """
    likelihood, features = training_set.likelihood, training_set.features.values
    [fixed_weights] = fit_penalized(training_set.unpenalized_columns, features[:, :0], likelihood, (0,), l1_ratio=0)
    design = np.hstack([training_set.unpenalized_columns, features])
    weights = np.concatenate([fixed_weights, np.zeros(features.shape[1])])
    predictor = design @ weights
    loss = likelihood.compute_loss(predictor)
    models = []
    for iteration in range(1, max(learner.steps) + 1):
        step = learner.rate / len(design) * (likelihood.compute_residuals(predictor) @ design)
        magnitudes = np.abs(step[len(fixed_weights) :])
        step[len(fixed_weights) :] *= magnitudes >= learner.threshold * magnitudes.max(initial=0)
        active_indices = np.flatnonzero(step)
        predictor_change = design[:, active_indices] @ step[active_indices]
        # Halve the step while the loss increases: updating many correlated features at once can overshoot.
        while (new_loss := likelihood.compute_loss(predictor + predictor_change)) > loss:
            step, predictor_change = step / 2, predictor_change / 2
        weights, predictor, loss = weights + step, predictor + predictor_change, new_loss
        if iteration in learner.steps:
            models.append(
                build_regression_model(training_set, _recalibrate_intercept(training_set, weights, predictor))
            )
    return models


def _recalibrate_intercept(training_set: TrainingSet, weights: FloatArray, predictor: FloatArray) -> FloatArray:
    """Return `weights` with the intercept shifted so that expected events equal observed events.

    `predictor` is the linear predictor on `training_set`. With a small learning rate the intercept has not converged,
    which would bias every predicted risk.
    """
    if not training_set.likelihood.has_intercept:
        return weights
    shift = bisect_condition(
        lambda shift: training_set.likelihood.compute_residuals(predictor + shift).sum() < 0, -20, 20
    )
    return weights + shift * (np.arange(len(weights)) == training_set.unpenalized_columns.shape[1] - 1)
