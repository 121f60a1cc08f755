"""Statistics that are smooth functions of sample means, with jackknife empirical likelihood intervals."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from evaluations.core.stats.empirical_likelihood import EmpiricalLikelihood, Influence
from evaluations.core.stats.intervals import Scale, WaldInterval
from registry.core.base.array_types import FloatArray

LINEAR_SCALE = Scale(lambda x: x, lambda y: y, lambda x: 1.0)
"""The identity, for arrays too."""


@dataclass(frozen=True)
class TransformedLikelihood(EmpiricalLikelihood):
    """An empirical likelihood interval whose `estimate` and `influence` are on `scale`, and whose limits are not."""

    scale: Scale = LINEAR_SCALE
    has_unbounded_tail: bool = False
    """Whether the unobserved influence is that of the sample's largest error, whose square grows as log n."""

    def scale_sample_size(self, factor: float) -> "TransformedLikelihood":
        patient_count = len(self.influence.observed) * self.multiplicity
        tail_factor = math.log(max(patient_count * factor, 2), patient_count) if self.has_unbounded_tail else 1
        scaled_interval = super().scale_sample_size(factor)
        influence = replace(scaled_interval.influence, unobserved=scaled_interval.influence.unobserved * tail_factor)
        return replace(self, influence=influence, multiplicity=scaled_interval.multiplicity)

    def get_center(self) -> float:
        return float(self.scale.inverse(self.estimate))

    def find_limit(self, alpha: float, side: int) -> float:
        return float(self.scale.inverse(super().find_limit(alpha, side)))

    def compute_p_value(self, bound: float) -> float:
        return super().compute_p_value(float(self.scale.forward(bound)))

    def approximate_normal(self, estimate: float, scale: Scale) -> WaldInterval | None:
        se = math.sqrt(self.multiplicity) * float(np.linalg.norm(self.influence.observed))
        return WaldInterval.from_estimate(estimate, se / self.scale.derivative(estimate), scale)


@dataclass(frozen=True, eq=False)
class MeanStatistic:
    """`function` of the means of the rows of `terms`, which is indexed (term, patient)."""

    function: Callable[[FloatArray], FloatArray]
    """Maps means that are indexed (term, sample) to a value for each sample."""
    terms: FloatArray
    unobserved_terms: FloatArray
    """The terms of unfavourable patients who are possible, but may not be in the sample."""
    scale: Scale = LINEAR_SCALE
    """The scale on which the statistic is nearly linear in the means. Its functions must accept arrays."""
    is_discrete: bool = False
    """Whether the statistic counts patients, and so needs a continuity correction."""
    has_unbounded_tail: bool = False

    def compute_values(self, counts: FloatArray) -> FloatArray:
        """Return the statistic for each row of `counts`, which is indexed (resample, patient)."""
        return self.function(self.terms @ counts.T / counts.sum(axis=1))

    def compute_estimate(self) -> float:
        return float(self.function(self.terms.mean(axis=1, keepdims=True))[0])

    def subtract(self, other: "MeanStatistic") -> "MeanStatistic":
        """Return this statistic minus `other`, which must have the same observed and unobserved patients."""
        term_count = len(self.terms)
        return replace(
            self,
            function=lambda means: self.function(means[:term_count]) - other.function(means[term_count:]),
            terms=np.vstack([self.terms, other.terms]),
            unobserved_terms=np.vstack([self.unobserved_terms, other.unobserved_terms]),
            scale=LINEAR_SCALE,
        )

    def build_interval(self) -> TransformedLikelihood:
        """Return the empirical likelihood interval of the jackknife's pseudo-values (Jing, Yuan and Zhou 2009).

        Unlike the derivatives that a sandwich variance uses, these do not understate a high-leverage patient's effect.
        """
        totals, patient_count = self.terms.sum(axis=1, keepdims=True), self.terms.shape[1]
        center = float(self.scale.forward(self.compute_estimate()))

        def compute_changes(means: FloatArray) -> FloatArray:
            return np.nan_to_num(self.scale.forward(self.function(means)) - center)  # type: ignore[arg-type]

        observed = -compute_changes((totals - self.terms) / (patient_count - 1))
        unobserved = compute_changes((totals + self.unobserved_terms) / (patient_count + 1))
        influence = Influence(observed - observed.mean(), unobserved, self.is_discrete)
        return TransformedLikelihood(center, influence, scale=self.scale, has_unbounded_tail=self.has_unbounded_tail)
