"""The compound covariate (Radmacher, McShane and Simon 2002): features weighted by their univariate test statistics."""

from evaluations.core.training.association import get_default_test
from evaluations.core.training.learners.linear import Weights, fit_with_covariates
from evaluations.core.training.model import TrainedModel
from evaluations.core.training.training_set import TrainingSet
from registry.core.specs.recipe import CompoundCovariate


def fit_compound_covariate(learner: CompoundCovariate, training_set: TrainingSet) -> list[TrainedModel]:
    return [fit_with_covariates(training_set, _fit_weighted_sum(training_set))]


def _fit_weighted_sum(training_set: TrainingSet) -> TrainedModel:
    """Fit the weighted sum on `training_set`, scaled to an SD of 1 so that scores are comparable between folds."""
    weights = training_set.compute_statistics(get_default_test(training_set.outcome)) * training_set.features.scale
    scores = training_set.features.values @ weights
    if not (score_sd := float(scores.std())):
        return TrainedModel()
    threshold = training_set.endpoint_type.training.compute_threshold(training_set, scores / score_sd)
    return TrainedModel(Weights.from_standardized(training_set, weights / score_sd), threshold=threshold)
