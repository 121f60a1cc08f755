"""Training of a signature on a multi-class endpoint, by penalized multinomial regression."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NoReturn

import numpy as np

from evaluations.core.endpoints.components import EventlessLearning
from evaluations.core.endpoints.eventless.training import EventlessTraining
from evaluations.core.training.dataset import Dataset
from evaluations.core.training.learners.elastic_net import get_l1_ratio
from evaluations.core.training.learners.linear import Weights
from evaluations.core.training.model import StepDraft, TrainedModel
from evaluations.core.training.multinomial_regression import fit_penalized_multinomial
from evaluations.core.training.training_set import TrainingSet
from registry.core.base.array_types import BoolArray, FloatArray, IntArray
from registry.core.base.errors import InputError, Problem
from registry.core.cohorts.cohort import Outcome
from registry.core.specs.endpoints import EndpointSpec
from registry.core.specs.recipe import ElasticNet, Lasso, Ridge


@dataclass(frozen=True)
class ClassWeights:
    """The log odds of each class but the first against the first. The score, which test vectors check, is their sum."""

    columns: IntArray
    weights: Sequence[Weights]
    intercepts: Sequence[float]

    def compute_log_odds(self, feature_values: FloatArray) -> FloatArray:
        """Return the log odds of every class for `feature_values`, indexed (class, patient)."""
        pairs = zip(self.weights, self.intercepts, strict=True)
        log_odds = (
            intercept + np.nansum((feature_values - weights.center) / weights.scale * weights.weights, axis=1)
            for weights, intercept in pairs
        )
        return np.array([np.zeros(len(feature_values)), *log_odds])

    def compute_scores(self, feature_values: FloatArray) -> FloatArray:
        return np.asarray(self.compute_log_odds(feature_values).sum(axis=0))

    def build_step_drafts(self, names: Sequence[str]) -> list[StepDraft]:
        return [
            StepDraft(
                f"log odds of class {number}", weights.build_step_drafts(names)[0].step | {"intercept": intercept}
            )
            for number, (weights, intercept) in enumerate(zip(self.weights, self.intercepts, strict=True), 2)
        ]


class MultinomialModel(TrainedModel):
    def compute_margins(self, dataset: Dataset, rows: IntArray) -> FloatArray:
        """Return the index of the predicted class of each of `rows` of `dataset`."""
        assert isinstance(self.feature_model, ClassWeights)
        inputs = np.hstack([self.compute_inputs(dataset, rows), dataset.covariates[rows]])
        return self.feature_model.compute_log_odds(inputs).argmax(axis=0).astype(float)


def _get_classes(outcome: Outcome) -> IntArray:
    return outcome.measurements["class_index"].astype(np.int64)


class MulticlassTraining(EventlessTraining, EventlessLearning):
    """A model's margins are the indices of its predicted classes."""

    supported_kinds = frozenset({"ridge", "lasso", "elastic_net", "univariate", "intersection"})
    test_kinds = ("anova",)

    def build_likelihood(self, outcome: Outcome) -> NoReturn:
        raise TypeError("A multi-class likelihood has several linear predictors. Use `fit_models`.")

    def get_required_classes(self, outcome: Outcome) -> dict[str, BoolArray]:
        classes = _get_classes(outcome)
        return {
            f"in class {index + 1} in alphabetical order": classes == index
            for index in range(classes.max(initial=1) + 1)
        }

    def get_fold_strata(self, outcome: Outcome) -> IntArray:
        return _get_classes(outcome)

    def build_response_columns(self, outcome: Outcome) -> FloatArray:
        classes = _get_classes(outcome)
        return (classes[:, None] == np.unique(classes)[1:]).astype(float)

    def fit_models(self, learner: Ridge | Lasso | ElasticNet, training_set: TrainingSet) -> list[TrainedModel]:
        features, covariates = training_set.features, training_set.standardized_covariates
        term_count = len(covariates.center)
        models: list[TrainedModel] = []
        fixed_columns = np.hstack([np.ones((len(features.values), 1)), covariates.values])
        classes, l1_ratio = _get_classes(training_set.outcome), get_l1_ratio(learner)
        for weights in fit_penalized_multinomial(
            fixed_columns, features.values, classes, learner.tuning_values, l1_ratio
        ):
            intercepts, covariate_weights, feature_weights = np.split(
                weights[:, 1:] - weights[:, :1], [1, 1 + term_count]
            )
            used = np.flatnonzero(feature_weights.any(axis=1))
            inputs = Weights(
                training_set.columns[used],
                np.zeros(0),
                np.append(features.center[used], covariates.center),
                np.append(features.scale[used], covariates.scale),
            )
            class_weights = [
                replace(inputs, weights=column) for column in np.vstack([feature_weights[used], covariate_weights]).T
            ]
            feature_model = ClassWeights(inputs.columns, class_weights, intercepts[0].tolist())
            models.append(MultinomialModel(feature_model, input_terms=np.arange(term_count)))
        return models

    @np.errstate(invalid="ignore")
    def compute_discrimination(self, dataset: Dataset, rows: IntArray, margins: FloatArray) -> FloatArray:
        """Return Cohen's kappa for each row of `margins`, the predicted classes of `rows` of `dataset`.

        Chance agreement is computed within each cohort, so that detecting the cohort does not count.
        """
        observed, predicted = _get_classes(dataset.outcome)[rows], np.atleast_2d(margins).astype(np.int64)
        chance = np.zeros(len(predicted))
        for indices in dataset.split_by_cohort(rows):
            frequencies = np.bincount(observed[indices], minlength=predicted.max() + 1) / len(indices)
            chance += frequencies[predicted[:, indices]].sum(axis=1) / len(rows)
        return np.asarray((np.mean(predicted == observed, axis=1) - chance) / (1 - chance))

    def compute_tuning_scores(self, dataset: Dataset, rows: IntArray, margins: FloatArray) -> FloatArray:
        return self.compute_discrimination(dataset, rows, margins)

    def compute_further_metrics(self, dataset: Dataset, rows: IntArray, margins: FloatArray) -> dict[str, float]:
        observed = _get_classes(dataset.outcome)[rows]
        sensitivities = [np.mean(margins[observed == index] == index) for index in np.unique(observed)]
        return {"accuracy": float(np.mean(margins == observed)), "balanced_accuracy": float(np.mean(sensitivities))}

    def build_output_keys(
        self, spec: EndpointSpec, steps: Sequence[Mapping[str, Any]], outcome: Outcome
    ) -> dict[str, Any]:
        reference, *other_classes = spec.class_names
        if absent_classes := spec.class_names[_get_classes(outcome).max() + 1 :]:
            message = f"No eligible patient is in the class '{absent_classes[0]}'."
            raise InputError(Problem("too-few-events", message, "Remove it from `classes` in cohort.yaml."))
        # With more than two classes, a last step sums the log odds.
        class_steps = steps[-len(spec.class_names) : -1] if len(other_classes) > 1 else steps[-1:]
        step_names = {name: step["name"] for name, step in zip(other_classes, class_steps, strict=True)}
        return {"class_probabilities": {"kind": "softmax", "reference": reference, "from": step_names}}
