"""Training of a signature on a binary endpoint."""

from typing import Any

import numpy as np

from evaluations.core.endpoints.components import EndpointTraining
from evaluations.core.stats.concordance import Pairs, build_case_control_pairs
from evaluations.core.training.likelihood import Likelihood, Logistic
from evaluations.core.training.training_set import TrainingSet
from registry.core.base.array_types import BoolArray, FloatArray, IntArray
from registry.core.cohorts.cohort import EVENT, Outcome
from registry.core.specs.duration import Duration
from registry.core.specs.recipe import ALL_KINDS


class BinaryTraining(EndpointTraining):
    test_kinds = ("t", "logistic")
    supported_kinds = ALL_KINDS

    def build_likelihood(self, outcome: Outcome) -> Likelihood:
        return Logistic(outcome)

    def get_required_classes(self, outcome: Outcome) -> dict[str, BoolArray]:
        return {"with the event": outcome.status == EVENT, "without the event": outcome.status != EVENT}

    def assign_classes(self, outcome: Outcome, horizon: Duration | None) -> IntArray:
        return outcome.status

    def get_reporting_horizon(self, outcome: Outcome, horizon: Duration | None) -> Duration | None:
        return None

    def compute_class_weights(self, outcome: Outcome, classes: IntArray, horizon: Duration | None) -> FloatArray:
        return np.ones(len(classes))

    def build_pair_sets(self, outcome: Outcome) -> list[Pairs]:
        return [build_case_control_pairs(outcome.status == EVENT)]

    def compute_threshold(self, training_set: TrainingSet, scores: FloatArray) -> float:
        """Return the midpoint of the mean `scores` of the two outcome classes in `training_set`."""
        return sum(float(scores[class_mask].mean()) for class_mask in training_set.class_masks) / 2

    def build_risk_section(
        self, outcome: Outcome, scores: FloatArray, horizon: Duration | None
    ) -> dict[str, Any] | None:
        return {"kind": "logistic"}
