"""Training of a signature on a continuous endpoint, by penalized least squares."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from evaluations.core.endpoints.components import EventlessLearning
from evaluations.core.endpoints.eventless.estimation import center_within_groups
from evaluations.core.endpoints.eventless.training import EventlessTraining
from evaluations.core.training.dataset import Dataset
from evaluations.core.training.learners.elastic_net import fit_weight_path
from evaluations.core.training.learners.linear import Weights
from evaluations.core.training.likelihood import Gaussian, Likelihood
from evaluations.core.training.model import TrainedModel
from evaluations.core.training.training_set import TrainingSet
from registry.core.base.array_types import BoolArray, FloatArray, IntArray
from registry.core.cohorts.cohort import Outcome
from registry.core.specs.endpoints import EndpointSpec
from registry.core.specs.recipe import ElasticNet, Lasso, Ridge


class ContinuousTraining(EventlessTraining, EventlessLearning):
    """A model's threshold is 0, so its margins are its predicted values."""

    supported_kinds = frozenset({"ridge", "lasso", "elastic_net", "univariate", "intersection", "rfe"})
    test_kinds = ("t",)

    def build_likelihood(self, outcome: Outcome) -> Likelihood:
        return Gaussian(outcome)

    def get_required_classes(self, outcome: Outcome) -> dict[str, BoolArray]:
        values = outcome.measurements["value"]
        mean = values.mean() if len(values) else 0
        return {"above the mean measurement": values > mean, "below the mean measurement": values < mean}

    def get_fold_strata(self, outcome: Outcome) -> IntArray:
        # Folds with equal means keep each fold's intercept from varying against its held-out patients.
        values = outcome.measurements["value"]
        return np.searchsorted(np.quantile(values, [0.25, 0.5, 0.75]), values)

    def build_response_columns(self, outcome: Outcome) -> FloatArray:
        return outcome.measurements["value"][:, None]

    def fit_models(self, learner: Ridge | Lasso | ElasticNet, training_set: TrainingSet) -> list[TrainedModel]:
        likelihood, covariates = Gaussian(training_set.outcome), training_set.standardized_covariates
        term_count, models = len(covariates.center), []
        for standardized_weights in fit_weight_path(learner, training_set):
            weights = standardized_weights * likelihood.sd
            covariate_weights = weights[:term_count] / covariates.scale
            intercept = likelihood.mean + float(weights[term_count] - covariate_weights @ covariates.center)
            feature_model = Weights.from_standardized(training_set, weights[term_count + 1 :])
            models.append(TrainedModel(feature_model, covariates=covariate_weights, intercept=intercept))
        return models

    @np.errstate(invalid="ignore")
    def compute_discrimination(self, dataset: Dataset, rows: IntArray, margins: FloatArray) -> FloatArray:
        """Return Pearson's r within the cohorts of `dataset`, for each row of the predictions `margins` of `rows`."""
        values, *predictions = (
            center_within_groups(column, dataset.cohorts[rows])
            for column in (dataset.outcome.measurements["value"][rows], *np.atleast_2d(margins))
        )
        return np.asarray(predictions @ values / np.linalg.norm(predictions, axis=1) / np.linalg.norm(values))

    def compute_tuning_scores(self, dataset: Dataset, rows: IntArray, margins: FloatArray) -> FloatArray:
        """Return R² for each row of `margins`, the predictions of `rows` of `dataset`."""
        values = dataset.outcome.measurements["value"][rows]
        return np.asarray(1 - np.mean((np.atleast_2d(margins) - values) ** 2, axis=1) / values.var())

    def compute_further_metrics(self, dataset: Dataset, rows: IntArray, margins: FloatArray) -> dict[str, float]:
        errors = dataset.outcome.measurements["value"][rows] - margins
        return {
            "r_squared": float(self.compute_tuning_scores(dataset, rows, margins)[0]),
            "rmse": float(np.sqrt(np.mean(errors**2))),
            "mae": float(np.abs(errors).mean()),
        }

    def build_output_keys(
        self, spec: EndpointSpec, steps: Sequence[Mapping[str, Any]], outcome: Outcome
    ) -> dict[str, Any]:
        return {"predicts": "value"}
