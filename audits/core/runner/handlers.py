"""The request handlers, which read patient rows. Only their responses leave the process that runs them."""

from collections.abc import Collection, Mapping
from functools import partial
from typing import Any

from audits.core.disclosure_control import release_preflight
from audits.core.dry_run import perform_dry_run
from audits.core.engine import assess, run_preflight_checks
from audits.core.federation.local_plans import add_max_multipliers
from audits.core.outline import PlanOutline
from audits.core.outlining import list_planned_estimates, outline_planned_study
from audits.core.overlap.exposure import find_overlapping_releases
from audits.core.overlap.guard import OverlapGuard
from audits.core.overlap.plan_check import check_overlap, require_minimum_size
from audits.core.overlap.released_sets import build_blind_patient_table
from audits.core.publication import build_released_results, can_overlap_itself
from audits.core.reproduction import find_differing_sections
from audits.core.results import Results
from audits.core.runner.requests import (
    ConfirmationFailure,
    EvaluationRequest,
    EvaluationResponse,
    ExposureRequest,
    ExposureResponse,
    OutlineRequest,
    OutlineResponse,
    OverlapCheckRequest,
    OverlapCheckResponse,
    PreflightRequest,
    PreflightResponse,
    ReleasedResults,
    ReproductionRequest,
    ReproductionResponse,
    SimilarityRequest,
    SimilarityResponse,
    StudySpecs,
)
from evaluations.core.confirmation.schemas import ConfirmationError
from evaluations.core.data.patient_table import build_patient_table
from evaluations.core.simulation.data_requirements import DataRequirements
from registry.core.base.array_types import FloatArray
from registry.core.base.errors import InputError
from registry.core.base.progress import ProgressCallback
from registry.core.cohorts.cohort import Cohort
from registry.core.sandbox.decrypted_deposit import DecryptedDeposit
from registry.core.scoring import compute_prediction, run_steps
from registry.core.signatures.similarity import are_rank_correlated
from registry.core.specs.signature import Signature
from registry.core.specs.stored import load_stored
from registry.core.steps.onnx import ONNX_ABSENT_CODE
from registry.core.studies.inputs import StudyInputs

Deposits = Mapping[str, DecryptedDeposit]
MASKED_ID_TEXT = "(in another cohort)"


def outline_plan(request: OutlineRequest, deposits: Deposits, progress: ProgressCallback) -> OutlineResponse:
    progress("Checking the plan on dummy data", 0, 1)
    study = request.study
    requirements = DataRequirements(study.plan, study.signature, study.comparator, request.cohorts)
    return OutlineResponse(outline=outline_planned_study(requirements))


def run_preflight(request: PreflightRequest, deposits: Deposits, progress: ProgressCallback) -> PreflightResponse:
    progress("Reading the cohorts", 0, 3)
    cohorts = _load_cohorts(deposits)
    inputs = _build_inputs(request.study, cohorts)
    progress("Checking the plan", 1, 3)
    preflight = run_preflight_checks(inputs, request.totals, request.history)
    inputs = inputs.remove_outcomes()
    notes = _check_disclosure(request, deposits, cohorts)
    preflight = preflight.model_copy(update={"notes": [*preflight.notes, *notes]})
    progress("Dry run on synthetic outcomes", 2, 3)
    perform_dry_run(inputs, min_cell_size=request.min_cell_size, history=request.history)
    patient_table = build_patient_table(inputs)
    return PreflightResponse(
        preflight=release_preflight(preflight, patient_table, min_cell_size=request.min_cell_size),
        outline=PlanOutline(estimates=list_planned_estimates(patient_table)),
        similar_signature_ids=_find_similar_signatures(inputs, request.other_signatures),
    )


def recheck_plan(request: OverlapCheckRequest, deposits: Deposits, progress: ProgressCallback) -> OverlapCheckResponse:
    progress("Comparing the plan with earlier releases", 0, 1)
    try:
        _check_disclosure(request, deposits, _load_cohorts(deposits))
    except InputError as error:
        if error.problems[0].code == ONNX_ABSENT_CODE:
            raise
        return OverlapCheckResponse(problems=[problem.redact_row_details() for problem in error.problems])
    return OverlapCheckResponse(problems=[])


def compare_signatures(
    request: SimilarityRequest, deposits: Deposits, progress: ProgressCallback
) -> SimilarityResponse:
    progress("Comparing the signature with others", 0, 1)
    inputs = _build_inputs(request.study, _load_cohorts(deposits)).remove_outcomes()
    similar_ids = _find_similar_signatures(inputs, request.other_signatures, require_onnx=True)
    return SimilarityResponse(similar_signature_ids=similar_ids)


def evaluate_plan(request: EvaluationRequest, deposits: Deposits, progress: ProgressCallback) -> EvaluationResponse:
    progress("Reading the cohorts", 0, 1)
    cohorts = _load_cohorts(deposits)
    inputs = _build_inputs(request.study, cohorts)
    patient_table, guard = build_patient_table(inputs), None
    try:
        results = assess(inputs, request.history, progress, request.totals, confirm=True, patient_table=patient_table)
    except ConfirmationError as error:
        metrics = {disagreement.hypothesis_id: disagreement.metric for disagreement in error.disagreements}
        return ConfirmationFailure(metric_by_hypothesis_id=metrics)
    if request.family_size:
        results = add_max_multipliers(results, request.family_size)
    if request.earlier_releases.summaries or can_overlap_itself(inputs):
        guard = _build_guard(request, deposits, cohorts)
    release_results = partial(
        build_released_results, results, patient_table, min_cell_size=request.min_cell_size, guard=guard
    )
    plan_cohorts = {cohort_id: cohorts[cohort_id] for cohort_id in request.study.list_cohort_ids()}
    return ReleasedResults(
        results=release_results(custodian=False),
        confidential_evidence=_split_confidential_evidence(release_results(custodian=True), plan_cohorts),
    )


def reproduce_results(
    request: ReproductionRequest, deposits: Deposits, progress: ProgressCallback
) -> ReproductionResponse:
    progress("Reading the cohorts", 0, 1)
    stored_results = load_stored(Results, request.stored_results)
    totals = [cohort.totals for cohort in stored_results.cohorts]
    results = assess(_build_inputs(request.study, _load_cohorts(deposits)), stored_results.history, progress, totals)
    return ReproductionResponse(
        differing_sections=find_differing_sections(request.stored_results, results), software=results.software
    )


def find_exposures(request: ExposureRequest, deposits: Deposits, progress: ProgressCallback) -> ExposureResponse:
    overlaps = find_overlapping_releases(
        _load_cohorts(deposits),
        cohort_id=request.cohort_id,
        releases=request.earlier_releases.summaries,
        duplicate_deposits=request.earlier_releases.duplicates_by_cohort,
        min_cell_size=request.min_cell_size,
        secret=deposits[request.cohort_id].secret,
    )
    return ExposureResponse(overlaps=overlaps)


def _check_disclosure(
    request: PreflightRequest | OverlapCheckRequest, deposits: Deposits, cohorts: Mapping[str, Cohort]
) -> list[str]:
    """Raise InputError if the plan in `request` could not release its main results, or return notes for its team.

    `cohorts` are the loaded `deposits`, by id.
    """
    require_minimum_size(build_blind_patient_table(_build_inputs(request.study, cohorts)), request.min_cell_size)
    if not request.earlier_releases.summaries:
        return []
    return check_overlap(_build_guard(request, deposits, cohorts), request.min_cell_size)


def _build_guard(
    request: PreflightRequest | OverlapCheckRequest | EvaluationRequest,
    deposits: Deposits,
    cohorts: Mapping[str, Cohort],
) -> OverlapGuard:
    study = request.study
    return OverlapGuard(
        _build_inputs(study, cohorts),
        cohorts,
        cohort_ids=study.validation_ids,
        development_id=study.development_id,
        releases=request.earlier_releases.summaries,
        duplicate_deposits=request.earlier_releases.duplicates_by_cohort,
        min_cell_size=request.min_cell_size,
        secret=deposits[study.validation_ids[0]].secret,
    )


def _load_cohorts(deposits: Deposits) -> dict[str, Cohort]:
    return {cohort_id: deposit.load_cohort() for cohort_id, deposit in deposits.items()}


def _build_inputs(study: StudySpecs, cohorts: Mapping[str, Cohort]) -> StudyInputs:
    return StudyInputs(
        plan=study.plan,
        signature=study.signature,
        cohorts=tuple(cohorts[cohort_id] for cohort_id in study.validation_ids),
        comparator=study.comparator,
        development=cohorts[study.development_id] if study.development_id else None,
    )


def _find_similar_signatures(
    inputs: StudyInputs, other_signatures: Mapping[str, Signature], *, require_onnx: bool = False
) -> list[str]:
    """Return the ids in `other_signatures` whose scores are rank-correlated with those of `inputs.signature`.

    A correlation on any cohort of `inputs` counts. If `require_onnx` is true, a signature that this worker cannot score
    for lack of onnxruntime raises InputError.
    """
    similar_ids = set()
    for cohort in inputs.cohorts if other_signatures else ():
        scores = _compute_scores(inputs.signature, cohort)
        for other_id, other_signature in other_signatures.items():
            try:
                if are_rank_correlated(scores, _compute_scores(other_signature, cohort)):
                    similar_ids.add(other_id)
            except InputError as error:
                # A signature that cannot be scored on this cohort is not considered similar.
                if require_onnx and error.problems[0].code == ONNX_ABSENT_CODE:
                    raise
    return sorted(similar_ids)


def _compute_scores(signature: Signature, cohort: Cohort) -> FloatArray:
    return compute_prediction(signature, run_steps(signature, cohort).values, None).score


def _split_confidential_evidence(
    results: Results, cohorts: Mapping[str, Cohort]
) -> dict[str, dict[str, dict[str, Any]]]:
    """Return the confidential evidence in `results` by cohort id and rule, with one copy for each of `cohorts`.

    Each copy masks the specimen and patient ids of the other cohorts.
    """
    evidence = {
        finding.rule: confidential_fields
        for finding in results.findings
        if (
            confidential_fields := {
                key: finding.evidence[key] for key in finding.confidential if finding.evidence.get(key)
            }
        )
    }
    ids_by_cohort = {cohort_id: {*cohort.ids, *cohort.patients} for cohort_id, cohort in cohorts.items()}
    all_ids = set().union(*ids_by_cohort.values())
    return {cohort_id: _mask_ids(evidence, all_ids - cohort_ids) for cohort_id, cohort_ids in ids_by_cohort.items()}


def _mask_ids(value: Any, foreign_ids: Collection[str]) -> Any:
    if isinstance(value, dict):
        return {key: _mask_ids(nested_value, foreign_ids) for key, nested_value in value.items()}
    if isinstance(value, list):
        return [_mask_ids(nested_value, foreign_ids) for nested_value in value]
    return MASKED_ID_TEXT if isinstance(value, str) and value in foreign_ids else value
