"""The power of each hypothesis, from the blinded patient table and the deposits' totals.

No metric needs its own formula. A large synthetic cohort gets outcomes under which the metric has its assumed value,
the real analysis is run on it, and its precision is scaled to the number of usable patients.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from evaluations.core.analyses import declare_all_estimates
from evaluations.core.analyses.tradeoff import restate_tradeoff_hypotheses
from evaluations.core.data.analysis_sets import iter_analysis_sets
from evaluations.core.data.errors import NotEstimableError
from evaluations.core.data.patient_table import PatientTable
from evaluations.core.inference.estimate_tasks import EstimateTask
from evaluations.core.inference.hypotheses import find_hypothesis_tasks
from evaluations.core.power.estimability import NoVerdictError, add_synthetic_outcomes
from evaluations.core.power.power_calculation import PowerFunction, build_power_function
from evaluations.core.power.synthetic_cohort import SyntheticCohort
from evaluations.core.results import Power
from evaluations.core.sample_size.multiplicity import compute_adjusted_power
from evaluations.core.stats.intervals import bisect_condition
from registry.core.cohorts.totals import Totals
from registry.core.specs.plan import Hypothesis, Plan

TARGET_POWER = 0.8
MAX_PATIENT_COUNT = 10**7


def declare_hypothesis_tasks(patient_table: PatientTable) -> dict[str, EstimateTask]:
    """Return each hypothesis's task on `patient_table` with synthetic outcomes. Raise InputError if untestable."""
    analysis_sets = iter_analysis_sets(add_synthetic_outcomes(patient_table))
    return find_hypothesis_tasks(
        patient_table.inputs.plan,
        [task for analysis_set in analysis_sets for task in declare_all_estimates(analysis_set)],
    )


@np.errstate(all="ignore")
def compute_blind_power(patient_table: PatientTable, totals: Sequence[Totals]) -> list[Power]:
    """Return the power of each hypothesis on `patient_table`, from the cohorts' `totals` and no patient's outcome.

    With multiple imputation it is the power of the complete cases, which is a lower bound. Raise InputError if a
    hypothesis cannot be tested.
    """
    plan = restate_tradeoff_hypotheses(patient_table.inputs.plan)
    patient_table = replace(patient_table.complete_cases, inputs=replace(patient_table.inputs, plan=plan))
    cohorts = {
        name: SyntheticCohort(task.analysis_set.patient_table, totals, task)
        for name, task in declare_hypothesis_tasks(patient_table).items()
    }
    power_functions: dict[str, PowerFunction] = {}
    failures: dict[str, dict[str, Any]] = {}
    with threadpool_limits(1):
        for hypothesis in plan.hypotheses:
            try:
                power_functions[hypothesis.id] = build_power_function(hypothesis, cohorts[hypothesis.id])
            except NotEstimableError as error:
                failures[hypothesis.id] = {"reason": str(error), "estimable": not isinstance(error, NoVerdictError)}
            except (np.linalg.LinAlgError, ArithmeticError):
                failures[hypothesis.id] = {
                    "reason": "The calculation is numerically unstable on these patients' scores."
                }
    powers = []
    for hypothesis in plan.hypotheses:
        cohort = cohorts[hypothesis.id]
        fields = failures.get(hypothesis.id) or _compute_power_fields(
            plan, hypothesis, power_functions, cohort.patients
        )
        event_count = None if cohort.has_withheld_totals else round(cohort.events, 1)
        powers.append(Power(id=hypothesis.id, patients=round(cohort.patients), events=event_count, **fields))
    return powers


def _compute_power_fields(
    plan: Plan, hypothesis: Hypothesis, power_functions: dict[str, PowerFunction], patient_count: float
) -> dict[str, float | None]:
    def compute_power(size_factor: float) -> float:
        return compute_adjusted_power(plan, hypothesis, power_functions, size_factor)

    max_log_factor = math.log(MAX_PATIENT_COUNT / patient_count)
    required_log_factor = bisect_condition(
        lambda log_factor: compute_power(math.exp(log_factor)) >= TARGET_POWER,
        -math.log(patient_count),
        max_log_factor,
        steps=16,
    )
    required_count = (
        math.ceil(patient_count * math.exp(required_log_factor)) if required_log_factor < max_log_factor else None
    )
    return {"power": round(compute_power(1), 3), "patients_needed": required_count}
