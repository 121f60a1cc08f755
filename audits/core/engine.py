"""The evaluation pipeline. Rehearsals, registered runs and reproductions all call `assess`."""

from collections.abc import Sequence
from functools import partial
from importlib.metadata import version
from platform import python_version
from threading import Event

from threadpoolctl import threadpool_limits

from audits.core.findings import Finding
from audits.core.history import History
from audits.core.results import CohortSummary, Preflight, Results
from audits.core.rules import RuleContext, run_audit_rules
from evaluations.core.analyses import declare_all_estimates
from evaluations.core.confirmation.comparison import confirm_hypotheses
from evaluations.core.data.analysis_sets import iter_analysis_sets
from evaluations.core.data.cohort_totals import count_totals
from evaluations.core.data.horizon_checks import require_follow_up
from evaluations.core.data.missing_data import find_missing_data
from evaluations.core.data.patient_table import PatientTable, build_patient_table
from evaluations.core.diagnostics.runner import run_diagnostics
from evaluations.core.diagnostics.schemas import Diagnostics
from evaluations.core.evaluate import compute_blind_estimates, evaluate_plan
from evaluations.core.inference.sampling_checks import require_matching_on_main_endpoint, require_supported_sampling
from evaluations.core.power import compute_blind_power, declare_hypothesis_tasks
from evaluations.core.results import Evaluation, Power
from evaluations.core.screening import OutcomeCopy
from evaluations.core.screening.plans import MODEL_KEYS, build_blind_inputs, find_outcome_copies, reject_outcome_copies
from registry.core.base.concurrency import run_in_background
from registry.core.base.progress import ProgressCallback, ignore_progress
from registry.core.cohorts.totals import Totals
from registry.core.scoring.unmeasured_features import require_measured_features
from registry.core.studies.inputs import StudyInputs

LIBRARIES = ("prespec", "numpy", "scipy", "numba", "pandas")


def run_preflight_checks(inputs: StudyInputs, totals: Sequence[Totals], history: History | None = None) -> Preflight:
    """Run the preflight. Raise InputError if the plan cannot run, or reads a copy of an outcome.

    The outcomes in `inputs` are read only to screen whole columns and for each cohort's longest follow-up. Power is
    computed from the cohorts' `totals`. `history` is the study's registry history, or None outside a registry.
    """
    require_measured_features(inputs)
    patient_table = build_patient_table(build_blind_inputs(inputs))
    claims = declare_hypothesis_tasks(patient_table)
    require_follow_up(inputs, claims)
    require_matching_on_main_endpoint(inputs)
    require_supported_sampling(claims)
    power = compute_blind_power(patient_table, totals)
    return Preflight(
        flow=patient_table.build_flow(),
        estimates=sum(
            1 for analysis_set in iter_analysis_sets(patient_table) for _ in declare_all_estimates(analysis_set)
        ),
        findings=_run_audit(patient_table, totals, None, power, run_diagnostics(patient_table), history),
        power=power,
        notes=[
            *_collect_notes(patient_table),
            *(missing_data.note for missing_data in find_missing_data(patient_table)),
        ],
    )


def assess(
    inputs: StudyInputs,
    history: History | None = None,
    progress: ProgressCallback = ignore_progress,
    totals: Sequence[Totals] = (),
    *,
    confirm: bool = False,
    patient_table: PatientTable | None = None,
) -> Results:
    """Evaluate and audit the plan in `inputs`, and return the results before disclosure control.

    A registry gives the deposits' public `totals`, so that the results hold no exact count from which to subtract.
    If `confirm` is true, each hypothesis's estimate is recomputed, and a disagreement raises ConfirmationError.
    A caller that needs the patient table too passes it as `patient_table`, so that the cohorts are scored once.

    `history` is None outside a registry. Raise InputError only where the preflight would.
    """
    if history is None:
        require_measured_features(inputs)
    patient_table = build_patient_table(inputs) if patient_table is None else patient_table
    totals = totals or [count_totals(cohort) for cohort in inputs.cohorts]
    declare_hypothesis_tasks(
        patient_table
    )  # Reject an invalid plan before the diagnostics start: they cannot be cancelled.
    outcome_copies = find_outcome_copies(inputs)
    # The audit flags the other cases: a model's inputs, and a locked plan, whose evaluation must not be lost.
    if history is None:
        require_matching_on_main_endpoint(inputs)
        reject_outcome_copies([outcome_copy for outcome_copy in outcome_copies if outcome_copy.key not in MODEL_KEYS])
    power, evaluation, diagnostics = _evaluate_with_diagnostics(patient_table, totals, progress)
    return Results(
        **dict(evaluation),
        registered=history is not None,
        findings=_run_audit(patient_table, totals, evaluation, power, diagnostics, history, outcome_copies),
        power=power,
        probes=diagnostics,
        plan=inputs.plan,
        signature=inputs.signature,
        comparator=inputs.comparator,
        cohorts=[
            CohortSummary(spec=cohort.spec, totals=cohort_totals)
            for cohort, cohort_totals in zip(inputs.cohorts, totals, strict=True)
        ],
        notes=_collect_notes(patient_table),
        history=history,
        software={"python": python_version()} | {library: version(library) for library in LIBRARIES},
        confirmations=confirm_hypotheses(patient_table, evaluation, progress) if confirm else [],
    )


def _evaluate_with_diagnostics(
    patient_table: PatientTable, totals: Sequence[Totals], progress: ProgressCallback
) -> tuple[list[Power], Evaluation, Diagnostics]:
    """Return the power (from `totals`), the evaluation and the diagnostics of `patient_table`.

    The diagnostics run concurrently, and call `progress` only after the evaluation has finished.
    """
    evaluation_finished = Event()

    def report_diagnostic_progress(stage: str, completed_count: int, total_count: int) -> None:
        if evaluation_finished.is_set():
            progress(stage, completed_count, total_count)

    # Both tasks set a process-wide BLAS thread limit, which the first to finish would otherwise reset for the other.
    with threadpool_limits(1):
        wait_for_diagnostics = run_in_background(partial(run_diagnostics, patient_table, report_diagnostic_progress))
        power, evaluation = compute_blind_power(patient_table, totals), evaluate_plan(patient_table, progress)
        progress("Auditing", 0, 1)
        evaluation_finished.set()
        return power, evaluation, wait_for_diagnostics()


def _collect_notes(patient_table: PatientTable) -> list[str]:
    return list(
        dict.fromkeys(
            [*(note for cohort in patient_table.inputs.cohorts for note in cohort.notes), *patient_table.notes]
        )
    )


def _run_audit(
    patient_table: PatientTable,
    totals: Sequence[Totals],
    evaluation: Evaluation | None,
    power: Sequence[Power],
    diagnostics: Diagnostics,
    history: History | None,
    outcome_copies: Sequence[OutcomeCopy] = (),
) -> list[Finding]:
    inputs = patient_table.inputs
    context = RuleContext(
        plan=inputs.plan,
        signature=inputs.signature,
        comparator=inputs.comparator,
        cohorts=[cohort.spec for cohort in inputs.cohorts],
        totals=totals,
        development_cohort=None if inputs.development is None else inputs.development.spec,
        flow=evaluation.flow if evaluation else patient_table.build_flow(),
        evaluation=evaluation,
        blind_estimates=() if evaluation else compute_blind_estimates(patient_table),
        power=power,
        probes=diagnostics,
        history=history,
        outcome_copies=outcome_copies,
    )
    return run_audit_rules(context)
