"""Simulated studies with sites of 10 to 50 patients."""

from dataclasses import replace

import numpy as np
import pandas as pd

from evaluations.core import simulation
from evaluations.core.simulation import Scenario
from registry.core.cohorts.cohort import NO_EVENT, Outcome
from registry.core.specs.plan import Plan
from registry.core.specs.signature import Signature

ENDPOINT_TYPES = ("binary", "censored", "complete follow-up")
"""With complete follow-up to the horizon, a time-to-event study's statistics are linear in the outcomes too."""
SENSITIVITY_HYPOTHESIS = {
    "id": "H2",
    "role": "primary",
    "metric": "sensitivity",
    "where": {"threshold": 0.3},
    "above": 0.5,
}


def draw_site_sizes(patient_count, rng):
    sizes = []
    while patient_count - sum(sizes) > 50:
        sizes.append(int(rng.integers(10, min(50, patient_count - sum(sizes) - 10) + 1)))
    return [*sizes, patient_count - sum(sizes)]


def simulate_example_study(seed=1):
    """Return the inputs that `prespec simulate --binary --patients 150 --sites 5 --seed SEED` writes for `seed`."""
    return simulation.simulate(Scenario(patients=150, sites=5, endpoint="binary", seed=seed))


def simulate_study(seed, endpoint_type, patient_count, *, group_count=2, missing_columns=()):
    """Return the inputs of a study whose primary hypotheses are on discrimination and on sensitivity at a threshold.

    It has `patient_count` patients, `group_count` groups and an endpoint of `endpoint_type`. Each of `missing_columns`
    has 4 missing values. `seed` seeds the random generator.
    """
    rng = np.random.default_rng([seed, patient_count])
    scenario = Scenario(
        patients=patient_count,
        features=30,
        development=0,
        replicates=0,
        endpoint="binary" if endpoint_type == "binary" else "time-to-event",
        resamples=100,
        seed=seed,
    )
    inputs = simulation.simulate(scenario)
    [cohort] = inputs.cohorts
    sizes = draw_site_sizes(patient_count, rng)
    sites = pd.Categorical(rng.permutation(np.repeat([f"Site {index}" for index in range(len(sizes))], sizes)))
    covariates = cohort.covariates.copy()
    for column in missing_columns:
        covariates.loc[covariates.index[rng.choice(patient_count, 4, replace=False)], column] = np.nan
    cohort = replace(cohort, provenance=cohort.provenance.assign(site=sites), covariates=covariates)
    if endpoint_type == "complete follow-up":
        outcome, horizon = cohort.outcomes["relapse"], inputs.plan.horizons[0].years
        years = outcome.years + horizon * (outcome.status == NO_EVENT)
        cohort = replace(cohort, outcomes={"relapse": Outcome(outcome.status, years)})
    plan = inputs.plan.to_document()
    plan |= {"thresholds": [0.3], "hypotheses": [*plan["hypotheses"], SENSITIVITY_HYPOTHESIS]}
    signature = inputs.signature.to_document()
    if group_count == 3:
        [cut] = signature["groups"]["cuts"]
        signature["groups"] |= {"cuts": [cut - 0.45, cut + 0.45], "labels": ["low", "middle", "high"]}
    return replace(
        inputs, cohorts=(cohort,), plan=Plan.model_validate(plan), signature=Signature.model_validate(signature)
    )
