"""Ridge, lasso and elastic-net regression: logistic for a binary endpoint, Cox for a time-to-event endpoint."""

from evaluations.core.training.learners.linear import build_regression_model
from evaluations.core.training.model import TrainedModel
from evaluations.core.training.penalized_regression import fit_penalized
from evaluations.core.training.training_set import TrainingSet
from registry.core.base.array_types import FloatArray
from registry.core.specs.recipe import ElasticNet, Lasso, Ridge


def get_l1_ratio(learner: Ridge | Lasso | ElasticNet) -> float:
    return learner.l1_ratio if isinstance(learner, ElasticNet) else float(isinstance(learner, Lasso))


def fit_weight_path(learner: Ridge | Lasso | ElasticNet, training_set: TrainingSet) -> list[FloatArray]:
    """Return the weights of the unpenalized columns and features of `training_set`, at each penalty of `learner`."""
    return fit_penalized(
        training_set.unpenalized_columns,
        training_set.features.values,
        training_set.likelihood,
        learner.tuning_values,
        get_l1_ratio(learner),
    )


def fit_elastic_net(learner: Ridge | Lasso | ElasticNet, training_set: TrainingSet) -> list[TrainedModel]:
    return [build_regression_model(training_set, weights) for weights in fit_weight_path(learner, training_set)]
