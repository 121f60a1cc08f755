"""Construction of a plan's outline, from its cohorts or, before their data exist, from dummy data."""

from dataclasses import replace

from audits.core.outline import EACH_SITE, PlannedEstimate, PlanOutline
from evaluations.core.analyses import declare_all_estimates
from evaluations.core.data.analysis_sets import iter_analysis_sets
from evaluations.core.data.patient_table import PatientTable, build_patient_table
from evaluations.core.data.plan_validation import find_plan_problems
from evaluations.core.inference.sampling_checks import require_supported_sampling
from evaluations.core.power import declare_hypothesis_tasks
from evaluations.core.sample_size.assumptions import Assumptions
from evaluations.core.sample_size.calculation import compute_sample_size
from evaluations.core.screening.plans import build_blind_inputs
from evaluations.core.simulation.data_requirements import DataRequirements
from evaluations.core.simulation.dummy import build_dummy_study
from registry.core.base.errors import InputError, Problem, suggest_closest_match
from registry.core.cohorts.cohort import Cohort
from registry.core.scoring import evaluate_include_formula
from registry.core.specs.estimate_key import split_subgroup
from registry.core.specs.plan import PLAN_FILE_NAME

DUMMY_PATIENT_COUNT = 300
_REPLICATE_METRICS = ("replicate_icc", "replicate_agreement")


def list_planned_estimates(patient_table: PatientTable) -> list[PlannedEstimate]:
    """Return the estimates that the analyses declare on `patient_table`, once for all sites or subgroup levels."""
    plan = patient_table.inputs.plan
    keys = dict.fromkeys(
        (
            metric,
            where.replace_fields(
                site=where.site and EACH_SITE,
                subgroup=where.subgroup and split_subgroup(where.subgroup, [*plan.subgroups, *plan.target_mix])[0],
            ),
        )
        for analysis_set in iter_analysis_sets(patient_table)
        for metric, where in (task.key for task in declare_all_estimates(analysis_set))
    )
    return [PlannedEstimate(metric=metric, where=where) for metric, where in keys]


def outline_planned_study(requirements: DataRequirements, development: Cohort | None = None) -> PlanOutline:
    """Return the outline of the plan in `requirements`. Raise InputError if no data could make it evaluable.

    `development` gives the score's distribution for the sample size, if `planned` does not.
    """
    if problems := list(find_plan_problems(requirements.plan, requirements.cohorts)):
        raise InputError(*problems)
    estimates = list_planned_estimates(_build_dummy_table(requirements))
    metrics = {estimate.metric for estimate in estimates}
    for number, target in enumerate(requirements.plan.precision, start=1):
        if target.metric not in metrics:
            message, hint = (
                f"The plan does not produce '{target.metric}'.",
                suggest_closest_match(target.metric, metrics),
            )
            raise InputError(
                Problem("estimate-not-produced", message, hint, PLAN_FILE_NAME, key=f"precision[{number}]")
            )
    [cohort, *other_cohorts] = requirements.cohorts
    if other_cohorts or cohort.planned is None:
        return PlanOutline(estimates=estimates)
    assumptions = Assumptions(requirements.plan, requirements.signature, cohort, cohort.planned, development)
    return PlanOutline(estimates=estimates, sample_size=compute_sample_size(assumptions))


def _build_dummy_table(requirements: DataRequirements) -> PatientTable:
    """Return a blind patient table of dummy data, after validating the plan's hypotheses against it."""
    feature_count = max(50, 10 * len(requirements.signature.inputs))
    inputs = build_dummy_study(requirements, patients=DUMMY_PATIENT_COUNT, features=feature_count, seed=1)
    plan = inputs.plan
    if plan.include:
        for cohort in inputs.cohorts:
            evaluate_include_formula(plan.include, cohort)
    # Whether any patient is eligible, or has replicates, depends on the data. The preflight checks it later.
    has_patient_ids = any(cohort.patient for cohort in requirements.cohorts)
    hypotheses = tuple(
        hypothesis
        for hypothesis in plan.hypotheses
        if not (has_patient_ids and hypothesis.metric in _REPLICATE_METRICS)
    )
    inputs = replace(inputs, plan=plan.model_copy(update={"include": None, "hypotheses": hypotheses}))
    patient_table = build_patient_table(build_blind_inputs(inputs))
    require_supported_sampling(declare_hypothesis_tasks(patient_table))
    return patient_table
