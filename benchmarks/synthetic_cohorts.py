"""Simulated development cohorts of Gaussian noise, with an optional signal in a few features."""

from dataclasses import replace

import numpy as np
import pandas as pd

from registry.core.cohorts.cohort import Cohort, Matrix, Outcome
from registry.core.specs.cohort import CohortSpec

SIGNAL_FEATURE_COUNT = 10
MODULE_SIZE = 8
EDGES_PER_GENE = 3
COHORT_SPEC = CohortSpec.model_validate(
    {
        "name": "Simulated development cohort",
        "design": "retrospective-cohort",
        "simulated": True,
        "samples": "samples.csv",
        "id": "id",
        "features": "expression.csv",
        "covariates": {"age": "number", "grade": "category"},
        "provenance": {"site": "site"},
        "endpoints": {
            "response": {"column": "response", "positive": 1, "negative": 0},
            "relapse": {"time": "years", "unit": "years", "status": "relapse", "event": 1, "censored": 0},
        },
    }
)


def simulate_noise_cohort(
    patient_count: int, feature_count: int, *, seed: int, shift: float = 0, prevalence: float = 0.5
) -> Cohort:
    """Simulate a cohort in which responders relapse sooner and have their first 10 features shifted by ±`shift` SDs.

    `prevalence` is the fraction of the `patient_count` patients who respond. The matrix has `feature_count` features,
    and `seed` seeds all random draws.
    """
    rng = np.random.default_rng(seed)
    response = rng.permutation(np.arange(patient_count) < round(prevalence * patient_count)).astype(np.int64)
    feature_values = rng.normal(8, 1, (patient_count, feature_count))
    feature_values[:, :SIGNAL_FEATURE_COUNT] += shift * np.outer(
        response, np.resize([1, -1], min(SIGNAL_FEATURE_COUNT, feature_count))
    )
    relapse_years, censoring_years = rng.exponential(8 / 5**response), rng.uniform(1, 10, patient_count)
    ids = np.array([f"P{number:05}" for number in range(patient_count)], dtype=object)
    grades, sites = rng.choice(["1", "2", "3"], patient_count), rng.choice(["A", "B", "C", "D"], patient_count)
    return Cohort(
        spec=COHORT_SPEC,
        ids=ids,
        patients=ids,
        covariates=pd.DataFrame({"age": rng.normal(60, 10, patient_count), "grade": pd.Categorical(grades)}),
        provenance=pd.DataFrame({"site": pd.Categorical(sites)}),
        arm=None,
        outcomes={
            "response": Outcome(response),
            "relapse": Outcome(
                (relapse_years <= censoring_years).astype(np.int64), np.minimum(relapse_years, censoring_years).round(1)
            ),
        },
        matrix=Matrix(tuple(f"G{number}" for number in range(feature_count)), feature_values),
        assayed=np.ones(patient_count, dtype=bool),
    )


def simulate_module_cohort(
    patient_count: int, feature_count: int, *, seed: int, shift: float
) -> tuple[Cohort, list[list[str]]]:
    """Simulate a cohort and the edges of a random network, whose first genes are a module that responders overexpress.

    The cohort is as in `simulate_noise_cohort`. The module is a binary tree of `MODULE_SIZE` genes with the root G0,
    plus an edge from the root to the last gene, and each of its genes is shifted by `shift` SDs.
    """
    cohort = simulate_noise_cohort(patient_count, feature_count, seed=seed)
    cohort.matrix.values[:, :MODULE_SIZE] += shift * cohort.outcomes["response"].status[:, None]
    random_edges = np.random.default_rng([seed, 1]).integers(feature_count, size=(EDGES_PER_GENE * feature_count, 2))
    module_edges = [*(((gene - 1) // 2, gene) for gene in range(1, MODULE_SIZE)), (0, MODULE_SIZE - 1)]
    return cohort, [[f"G{source}", f"G{target}"] for source, target in [*module_edges, *random_edges.tolist()]]


def simulate_cohort_series(patient_count: int, feature_count: int, *, seed: int, shift: float) -> list[Cohort]:
    """Simulate three cohorts as in `simulate_noise_cohort`, with response rates of 25%, 50% and 75%.

    Each cohort has a batch effect, with an SD of 1, on every feature. All three use the same serial patient ids.
    """
    cohorts = []
    for index, prevalence in enumerate((0.25, 0.5, 0.75)):
        cohort = simulate_noise_cohort(
            patient_count, feature_count, seed=3 * seed + index, shift=shift, prevalence=prevalence
        )
        cohort.matrix.values[:] += np.random.default_rng([seed, 2, index]).normal(size=feature_count)
        cohorts.append(replace(cohort, spec=COHORT_SPEC.model_copy(update={"name": f"Simulated cohort {index + 1}"})))
    return cohorts
