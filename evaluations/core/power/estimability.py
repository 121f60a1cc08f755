"""Detection, before unblinding, of hypotheses that are inestimable for any outcomes.

An empty group, a score collinear with a covariate or a missing `prevalence` is detectable with synthetic outcomes.
"""

from dataclasses import replace

import numpy as np

from evaluations.core.data.analysis_sets import iter_analysis_sets
from evaluations.core.data.errors import NotEstimableError
from evaluations.core.data.patient_table import PatientTable
from evaluations.core.data.variables import get_category_codes
from evaluations.core.inference.bootstrap import compute_apparent_value
from evaluations.core.inference.estimate_tasks import BootstrapStatistic, EstimateTask
from evaluations.core.sampling.synthetic_designs import add_synthetic_design
from registry.core.cohorts.cohort import EVENT, NO_EVENT, Outcome
from registry.core.specs.duration import Duration


class NoVerdictError(NotEstimableError):
    """The estimate cannot be computed on these patients, whatever their outcomes."""


def add_synthetic_outcomes(patient_table: PatientTable) -> PatientTable:
    """Return a copy of `patient_table` in which half the patients have an early event, and the others are followed past
    every horizon.
    """
    plan = patient_table.inputs.plan
    quantiles = np.random.default_rng(plan.seed).permutation(len(patient_table)) / len(patient_table)
    landmarks = [time.years for time in (*plan.horizons, plan.censor_at) if isinstance(time, Duration)] or [1.0]
    status = np.where(quantiles < 0.5, EVENT, NO_EVENT)
    years = np.where(status == EVENT, quantiles * min(landmarks), 2 * max(landmarks))
    outcomes = {
        analysis_set.endpoint.name: analysis_set.endpoint.type.simulation.build_outcome(
            patient_table.inputs.cohorts[0].spec.endpoints[analysis_set.endpoint.name], status, years
        )
        for analysis_set in iter_analysis_sets(patient_table)
    }
    main_outcome, site = outcomes[plan.endpoints[0]], get_category_codes(patient_table.provenance["site"])
    outcomes[plan.endpoints[0]] = Outcome.concatenate(
        [
            add_synthetic_design(main_outcome.select_rows(rows), cohort.spec.sampling, site[rows])
            for index, cohort in enumerate(patient_table.inputs.cohorts)
            for rows in [patient_table.cohort == index]
        ]
    )
    return replace(patient_table, outcomes=outcomes)


def require_estimable(synthetic_task: EstimateTask) -> None:
    try:
        if isinstance(output := synthetic_task.compute(), BootstrapStatistic):
            compute_apparent_value(output)
    except NotEstimableError as error:
        raise NoVerdictError(f"The metric is unlikely to be estimable. On synthetic outcomes: {error}") from error
