"""The sampling design of one cohort."""

from abc import ABC, abstractmethod

import numpy as np

from evaluations.core.sampling.resampling import SamplingStratum
from registry.core.base.array_types import BoolArray, FloatArray, IntArray
from registry.core.cohorts.cohort import EVENT, Outcome
from registry.core.specs.plan import Plan
from registry.core.specs.sampling import Sampling

MIN_STRATUM_SIZE = 10
"""Smaller strata are resampled together, because a bootstrap within one underestimates its variance."""


class SamplingDesign(ABC):
    """The weights and resampling strata of a cohort. `is_case` is each analysed patient's main outcome."""

    is_declared = False
    """Whether cohort.yaml has `sampling`. Selection can then depend on covariates as well as on the outcome."""
    is_matched = False

    @property
    @abstractmethod
    def is_outcome_dependent(self) -> bool:
        """Whether selection depended on the outcome. Variance formulas for a random sample are then invalid."""

    @abstractmethod
    def has_known_weights(self, plan: Plan) -> bool:
        """Return whether `plan` determines the population weights. If not, absolute risks are not estimable."""

    @abstractmethod
    def compute_weights(self, outcome: Outcome, plan: Plan) -> FloatArray:
        """Return each patient's sampling weight, given the main `outcome`. All are 1 if `plan` determines none."""

    @abstractmethod
    def assign_strata(self, is_case: BoolArray) -> IntArray:
        """Return each patient's sampling stratum code, given `is_case`. The bootstrap resamples within these strata."""

    def build_two_phase_strata(self, outcome: Outcome, analysed: IntArray, rows: IntArray) -> list[SamplingStratum]:
        """Return the cohort's resampling strata, for a study in which some cohort declares `sampling`.

        `outcome` covers all the cohort's patients. `analysed` holds the indices in it of the analysed patients, and
        `rows` their indices among those of all cohorts. By default, patients are sampled independently.
        """
        return [SamplingStratum(rows, np.arange(len(analysed)), len(outcome.status))]


class CompleteSampling(SamplingDesign):
    """A whole cohort, or a sample of it that does not depend on the outcome."""

    is_outcome_dependent = False

    def has_known_weights(self, plan: Plan) -> bool:
        return True

    def compute_weights(self, outcome: Outcome, plan: Plan) -> FloatArray:
        return np.ones(len(outcome.status))

    def assign_strata(self, is_case: BoolArray) -> IntArray:
        return np.zeros(len(is_case), dtype=np.int64)


class CaseControlSampling(SamplingDesign):
    """Fixed numbers of cases and of controls, weighted to the plan's `prevalence`."""

    is_outcome_dependent = True

    def has_known_weights(self, plan: Plan) -> bool:
        return plan.prevalence is not None

    def compute_weights(self, outcome: Outcome, plan: Plan) -> FloatArray:
        is_case = outcome.status == EVENT
        if plan.prevalence is None:
            return np.ones(len(is_case))
        stratum = self.assign_strata(is_case)
        population_sizes = len(is_case) * np.array([1 - plan.prevalence, plan.prevalence])
        return (population_sizes / np.maximum(np.bincount(stratum, minlength=2), 1))[stratum]

    def assign_strata(self, is_case: BoolArray) -> IntArray:
        return is_case.astype(np.int64)


class DeclaredSampling(SamplingDesign):
    """The design that `sampling` declares: known weights, a case-cohort sample or matched sets."""

    is_outcome_dependent = True
    is_declared = True

    def __init__(self, sampling: Sampling) -> None:
        self._sampling, self.is_matched = sampling, sampling.matched_set is not None

    def has_known_weights(self, plan: Plan) -> bool:
        return self._sampling.has_weights

    def compute_weights(self, outcome: Outcome, plan: Plan) -> FloatArray:
        if not self._sampling.has_weights:
            return np.ones(len(outcome.status))
        assert outcome.weight is not None, "A weighted design requires `Outcome.weight`."
        return outcome.weight

    def assign_strata(self, is_case: BoolArray) -> IntArray:
        raise NotImplementedError("A declared design is resampled in the strata of `build_two_phase_strata`.")

    def build_two_phase_strata(self, outcome: Outcome, analysed: IntArray, rows: IntArray) -> list[SamplingStratum]:
        if not self._sampling.has_weights:
            set_codes = outcome.get_design_column("matched_set")[analysed]
            # Numbering the sets by their first patient makes the resamples independent of the set ids.
            _, first_indices, units = np.unique(set_codes, return_index=True, return_inverse=True)
            return [SamplingStratum(rows, first_indices.argsort().argsort()[units], len(first_indices))]
        if self._sampling.cohort_size is None and not self.is_matched:
            return super().build_two_phase_strata(outcome, analysed, rows)
        # The design fixed the sample size of each stratum, whose patients are those with the same weight.
        weights = outcome.get_design_column("weight")
        _, stratum, sizes = np.unique(weights, return_inverse=True, return_counts=True)
        stratum = np.where((sizes[stratum] >= MIN_STRATUM_SIZE) | (weights <= 1), stratum, -1)
        strata = []
        for code in np.unique(stratum):
            in_stratum = stratum == code
            stratum_rows, unit_weight = rows[in_stratum[analysed]], max(float(weights[in_stratum].mean()), 1.0)
            strata.append(
                SamplingStratum(stratum_rows, np.arange(len(stratum_rows)), int(in_stratum.sum()), unit_weight)
            )
        return strata
