"""Random outcomes for a plan's real patients, drawn from the plan and the cohort specs alone."""

from dataclasses import replace

import numpy as np
import pandas as pd

from evaluations.core.endpoints import get_endpoint_type
from evaluations.core.sampling.synthetic_designs import add_synthetic_design
from registry.core.cohorts.cohort import COMPETING, EVENT, NO_EVENT, Cohort, Outcome
from registry.core.specs.duration import Duration
from registry.core.studies.inputs import StudyInputs

EVENT_PROBABILITY = 0.5
COMPETING_PROBABILITY = 0.1
FOLLOW_UP_MULTIPLE = 2.5
"""The maximum follow-up as a multiple of the plan's last time point, so that patients are at risk at every horizon."""


def attach_synthetic_outcomes(inputs: StudyInputs) -> StudyInputs:
    """Return `inputs` with every validation cohort's outcomes replaced, and the development cohort's removed."""
    blinded_inputs = inputs.remove_outcomes()
    plan = blinded_inputs.plan
    generator = np.random.default_rng(plan.seed)
    time_points = [time.years for time in (*plan.horizons, plan.censor_at) if isinstance(time, Duration)]
    maximum_years = FOLLOW_UP_MULTIPLE * max(time_points, default=1.0)
    cohorts = [
        replace(cohort, outcomes=_draw_outcomes(cohort, maximum_years, generator)) for cohort in blinded_inputs.cohorts
    ]
    return replace(blinded_inputs, cohorts=tuple(cohorts))


def _draw_outcomes(cohort: Cohort, maximum_years: float, generator: np.random.Generator) -> dict[str, Outcome]:
    """Draw one outcome per patient and endpoint of `cohort`, which that patient's replicate specimens share.

    Follow-up times are uniform between 0 and `maximum_years`.
    """
    patient_index, patient_ids = pd.factorize(cohort.patients, sort=True)
    outcomes = {}
    for name, endpoint in cohort.spec.endpoints.items():
        # Permuted quantiles give even a small cohort both outcome classes.
        status_quantile, time_quantile = (
            (generator.permutation(len(patient_ids))[patient_index] + 0.5) / len(patient_ids) for _ in range(2)
        )
        status = np.where(status_quantile < EVENT_PROBABILITY, EVENT, NO_EVENT)
        if endpoint.has_competing_events:
            status[status_quantile > 1 - COMPETING_PROBABILITY] = COMPETING
        outcome = get_endpoint_type(endpoint).simulation.build_outcome(endpoint, status, maximum_years * time_quantile)
        outcomes[name] = add_synthetic_design(outcome, cohort.spec.sampling)
    return outcomes
