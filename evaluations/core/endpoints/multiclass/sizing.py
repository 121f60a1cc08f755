"""The estimators of a multi-class endpoint for sample size calculations."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from evaluations.core.data.errors import NotEstimableError
from evaluations.core.endpoints.binary.sizing import BinarySizing
from evaluations.core.sample_size.approximations import (
    Approximation,
    InfluenceDistribution,
    NormalApproximation,
    ProportionApproximation,
    compute_binomial_tail,
)
from evaluations.core.sample_size.assumptions import Assumptions
from evaluations.core.stats.intervals import LOG_SCALE, ClopperPearson, Combination, bisect_condition
from registry.core.base.array_types import FloatArray
from registry.core.specs.estimate_key import EstimateKey


@dataclass(frozen=True, kw_only=True)
class _BalancedAccuracyApproximation(NormalApproximation):
    """The mean of equal sensitivities, which is decided by combining their Clopper-Pearson intervals."""

    proportions: FloatArray

    def compute_power(self, bound: float, side: int, alpha: float, patient_count: float) -> float:
        def excludes_bound(estimate: float) -> bool:
            weight = 1 / len(self.proportions)
            terms = ((weight, estimate, ClopperPearson(estimate, size)) for size in patient_count * self.proportions)
            return side * (Combination(tuple(terms)).compute_limits(alpha)[side < 0] - bound) > 0

        critical_value = bisect_condition(excludes_bound, bound, float(side > 0), steps=16)
        trials = patient_count * self.value * (1 - self.value) / self.sd**2
        return compute_binomial_tail(self.value, trials, critical_value, side)


class MulticlassSizing:
    def __init__(self, assumptions: Assumptions, key: EstimateKey, assumed_value: float | None) -> None:
        self.assumptions, self.key, self.assumed_value = assumptions, key, assumed_value
        self.endpoint_name = key.where.endpoint or assumptions.plan.endpoints[0]

    def approximate_estimate(self) -> Approximation:
        self.assumptions.require_random_sample()
        metric, class_name = self.key.metric, self.key.where.class_
        if class_name and metric == "oe_ratio":
            proportion, ratio = self._get_class_proportion(class_name), self.assumed_value or 1.0
            return ProportionApproximation(value=ratio, trials=1, scale=LOG_SCALE, divisor=proportion / ratio)
        class_metrics = ("sensitivity", "specificity", "ppv", "npv", "auc")
        if metric not in (class_metrics if class_name else ("accuracy", "balanced_accuracy", "kappa")):
            scope = "one class" if class_name else "all classes"
            raise NotEstimableError(
                f"There is no sample size method for `{metric}` on {scope} of a multi-class endpoint."
            )
        if self.assumed_value is None or not 0 < self.assumed_value < 1:
            raise NotEstimableError(f"`assume` must be between 0 and 1, got {self.assumed_value}.")
        if class_name:
            return self._approximate_against_rest(self.assumed_value, self._get_class_proportion(class_name))
        if metric == "accuracy":
            return ProportionApproximation(value=self.assumed_value, trials=1)
        if metric == "kappa":
            return self._approximate_kappa(self.assumed_value)
        self.assumptions.record_statement("For the balanced accuracy, every class has the same sensitivity.")
        variance = (
            self.assumed_value * (1 - self.assumed_value) * np.mean(1 / self._proportions) / len(self._proportions)
        )
        return _BalancedAccuracyApproximation(
            value=self.assumed_value, sd=math.sqrt(variance), proportions=self._proportions
        )

    def _get_class_proportion(self, class_name: str) -> float:
        return self.assumptions.get_proportion(self.endpoint_name, class_name)

    @cached_property
    def _proportions(self) -> FloatArray:
        class_names = self.assumptions.cohort.endpoints[self.endpoint_name].class_names
        proportions = np.array(list(map(self._get_class_proportion, class_names)))
        return proportions / proportions.sum()

    def _approximate_against_rest(self, value: float, proportion: float) -> Approximation:
        if self.key.metric == "auc":
            planned = self.assumptions.planned.model_copy(update={"score": None})
            assumptions = replace(self.assumptions, planned=planned, development=None, statements={})
            sizing = BinarySizing(assumptions, self.key, value)
            sizing.event_rate = proportion
            return replace(sizing.approximate_discrimination(), event_proportion=None)
        if self.key.metric in ("ppv", "npv"):
            self.assumptions.record_statement("A class is predicted as often as it occurs.")
        is_in_class = self.key.metric in ("sensitivity", "ppv")
        return ProportionApproximation(value=value, trials=proportion if is_in_class else 1 - proportion)

    def _approximate_kappa(self, kappa: float) -> Approximation:
        self.assumptions.record_statement(
            "For kappa, a class is predicted as often as it occurs, and errors are random."
        )
        proportions = self._proportions
        is_correct = np.eye(len(proportions))
        masses = proportions[:, None] * (kappa * is_correct + (1 - kappa) * proportions)
        values = (is_correct - (1 - kappa) * (proportions[:, None] + proportions)) / (1 - proportions @ proportions)
        influence = InfluenceDistribution(masses.ravel(), (values - np.sum(masses * values)).ravel(), is_discrete=True)
        return NormalApproximation(value=kappa, sd=math.sqrt(influence.variance), influence=influence)
