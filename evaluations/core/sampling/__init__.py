"""Sampling designs: how a cohort's patients were selected from their population, and the resulting weights."""

from evaluations.core.sampling.designs import CaseControlSampling, CompleteSampling, DeclaredSampling, SamplingDesign
from registry.core.specs.cohort import CohortSpec

__all__ = ["SamplingDesign", "get_sampling_design"]


def get_sampling_design(cohort: CohortSpec) -> SamplingDesign:
    if cohort.sampling:
        return DeclaredSampling(cohort.sampling)
    return CaseControlSampling() if cohort.design == "case-control" else CompleteSampling()
