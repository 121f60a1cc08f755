"""Learners, which fit a scoring model to the selected features. There is one module per family.

Each kind has a function of `(learner, training_set)` that returns one model per tuning value, in order.
"""

from collections.abc import Callable
from typing import Any

from evaluations.core.endpoints.components import EventlessLearning
from evaluations.core.training.learners import (
    centroid,
    compound_covariate,
    dirac,
    elastic_net,
    linear_svm,
    pairs,
    threshold_gradient_descent,
    trees,
)
from evaluations.core.training.model import TrainedModel
from evaluations.core.training.training_set import TrainingSet
from registry.core.specs.recipe import Learner

LEARNERS: dict[str, Callable[[Any, TrainingSet], list[TrainedModel]]] = {
    "ridge": elastic_net.fit_elastic_net,
    "lasso": elastic_net.fit_elastic_net,
    "elastic_net": elastic_net.fit_elastic_net,
    "tgd": threshold_gradient_descent.fit_threshold_gradient_descent,
    "compound_covariate": compound_covariate.fit_compound_covariate,
    "centroid": centroid.fit_centroids,
    "pairs": pairs.fit_top_scoring_pairs,
    "dirac": dirac.fit_dirac,
    "random_forest": trees.fit_random_forest,
    "gradient_boosting": trees.fit_gradient_boosting,
    "linear_svm": linear_svm.fit_linear_svm,
}


def fit_learner(learner: Learner, training_set: TrainingSet) -> list[TrainedModel]:
    if not training_set.is_informative:
        return [TrainedModel()] * len(learner.tuning_values)
    if isinstance(training := training_set.endpoint_type.training, EventlessLearning):
        return training.fit_models(learner, training_set)
    return LEARNERS[learner.kind](learner, training_set)
