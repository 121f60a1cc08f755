"""Jobs that process patient data. Each sends a request to a `Runner`, and stores the response via an action."""

import logging

from audits.actions.results import publish_results, store_cohort_releases
from audits.core.runner import Runner
from audits.core.runner.requests import (
    ConfirmationFailure,
    DepositRequest,
    EarlierReleases,
    EvaluationRequest,
    MergedResults,
    OutlineRequest,
    OverlapCheckRequest,
    PreflightRequest,
    ProfileRequest,
    ReproductionRequest,
    SimilarityRequest,
    StudySpecs,
)
from audits.federated_runner import FederatedRunner
from audits.queries.earlier_releases import collect_earlier_releases
from audits.queries.published_results import get_report_pdf
from audits.queries.study_history import build_history
from audits.sandbox_runner import SandboxRunner
from evaluations.actions.evaluations import fail_evaluation
from evaluations.actions.reproductions import fail_reproduction, finish_reproduction
from evaluations.models import Reproduction
from registry import jobs
from registry.actions import deposit_drafts
from registry.actions.deposits import accept_deposit, reject_deposit
from registry.actions.overlap_checks import fail_overlap_check, queue_overlap_checks, record_overlap_check
from registry.actions.planned_cohorts import require_fulfilment
from registry.actions.preflights import (
    defer_preflight,
    fail_preflight,
    pass_preflight,
    record_preflight_job_failure,
    record_related_signatures,
)
from registry.actions.unblinding import start_held_studies
from registry.core.base.errors import InputError, Problem
from registry.core.cohorts.summary import DepositSummary
from registry.core.cohorts.totals import Totals
from registry.core.specs.signature import Signature
from registry.jobs import JobLease
from registry.models import Cohort, CohortUse, DepositDraft, Job, OverlapCheck, Plan, Study
from registry.queries import overlap, related_studies

logger = logging.getLogger(__name__)


def _build_job_failure_problem(failure: str) -> Problem:
    return Problem(failure, "The job failed on the worker.", "Retry. If it fails again, contact the operator.")


def _handle_deposit_failure(cohort_id: str, failure: str) -> None:
    reject_deposit(cohort=Cohort.objects.get(pk=cohort_id), problems=[_build_job_failure_problem(failure)])


@jobs.register_task(Job.Kind.ACCEPT, on_failure=_handle_deposit_failure)
def validate_deposit(lease: JobLease) -> None:
    cohort = Cohort.objects.get(pk=lease.subject)
    try:
        summary = _create_runner(lease).execute(DepositRequest(cohort_id=cohort.pk, min_cell_size=cohort.minimum))
        require_fulfilment(cohort, summary)
    except InputError as error:
        with lease.commit_result():
            reject_deposit(cohort=cohort, problems=error.problems)
    else:
        with lease.commit_result():
            accept_deposit(cohort=cohort, summary=summary)


def _handle_inspection_failure(job_subject: str, failure: str) -> None:
    draft = DepositDraft.get_by_job_subject(job_subject)
    deposit_drafts.fail_inspection(draft=draft, problems=[_build_job_failure_problem(failure)])


@jobs.register_task(Job.Kind.INSPECT, on_failure=_handle_inspection_failure)
def inspect_draft(lease: JobLease) -> None:
    draft, runner = DepositDraft.get_by_job_subject(lease.subject), _create_runner(lease)
    try:
        response = (
            runner.execute(
                DepositRequest(
                    cohort_id=draft.pk, min_cell_size=draft.cohort.minimum, spec_document=draft.spec_document
                )
            )
            if draft.has_spec
            else runner.execute(ProfileRequest(cohort_id=draft.pk, **draft.answers.get("table", {})))
        )
        if isinstance(response, DepositSummary):
            require_fulfilment(draft.cohort, response)
    except InputError as error:
        with lease.commit_result():
            deposit_drafts.fail_inspection(draft=draft, problems=error.problems)
    else:
        with lease.commit_result():
            deposit_drafts.record_inspection(draft=draft, response=response)


def _handle_preflight_failure(plan_id: str, failure: str) -> None:
    record_preflight_job_failure(plan=Plan.objects.get(pk=plan_id), problem=_build_job_failure_problem(failure))


@jobs.register_task(Job.Kind.OUTLINE, on_failure=_handle_preflight_failure)
def outline_plan(lease: JobLease) -> None:
    plan = Plan.objects.get(pk=lease.subject)
    cohort_specs = [cohort_use.cohort.spec for cohort_use in plan.uses.filter(role=CohortUse.Role.VALIDATION)]
    try:
        request = OutlineRequest(study=_build_study_specs(plan), cohorts=cohort_specs)
        response = _create_study_runner(lease, plan).execute(request)
    except InputError as error:
        with lease.commit_result():
            fail_preflight(plan=plan, problems=error.problems)
    else:
        with lease.commit_result():
            defer_preflight(plan=plan, outline=response.outline.model_dump(mode="json"))


@jobs.register_task(Job.Kind.PREFLIGHT, on_failure=_handle_preflight_failure)
def run_preflight(lease: JobLease) -> None:
    plan = Plan.objects.get(pk=lease.subject)
    request = PreflightRequest(
        study=_build_study_specs(plan),
        earlier_releases=_collect_releases(plan),
        min_cell_size=overlap.get_minimum(plan),
        totals=_list_public_totals(plan),
        history=build_history(plan),
        other_signatures=_get_signatures_to_compare(plan),
    )
    try:
        response = _create_study_runner(lease, plan).execute(request)
    except InputError as error:
        with lease.commit_result():
            fail_preflight(plan=plan, problems=error.problems)
    else:
        with lease.commit_result():
            record_related_signatures(signature=plan.signature, related_ids=response.similar_signature_ids)
            pass_preflight(
                plan=plan,
                document=response.preflight.model_dump(mode="json"),
                outline=response.outline.model_dump(mode="json"),
            )
            record_overlap_check(
                check=OverlapCheck(plan=plan),
                release_count=request.earlier_releases.study_count,
                minimum=request.min_cell_size,
            )


def _handle_overlap_check_failure(check_id: str, failure: str) -> None:
    fail_overlap_check(check=OverlapCheck.objects.get(pk=check_id))


@jobs.register_task(Job.Kind.OVERLAP, on_failure=_handle_overlap_check_failure)
def check_overlap(lease: JobLease) -> None:
    check = OverlapCheck.objects.get(pk=lease.subject)
    plan = check.plan
    request = OverlapCheckRequest(
        study=_build_study_specs(plan),
        earlier_releases=_collect_releases(plan),
        min_cell_size=overlap.get_minimum(plan),
    )
    response = _create_study_runner(lease, plan).execute(request)
    with lease.commit_result():
        record_overlap_check(
            check=check,
            release_count=request.earlier_releases.study_count,
            minimum=request.min_cell_size,
            problems=response.problems,
        )
        start_held_studies(cohorts=related_studies.get_validation_cohorts(plan))


def _handle_run_failure(study_id: str, failure: str) -> None:
    study = Study.objects.get(pk=study_id)
    fail_evaluation(study=study, failure=failure)
    _update_waiting_plans(study.current_plan)


def _update_waiting_plans(ended_plan: Plan) -> None:
    cohorts = Cohort.objects.filter(uses__plan=ended_plan)
    queue_overlap_checks(cohorts)
    start_held_studies(cohorts=cohorts)


@jobs.register_task(Job.Kind.RUN, on_failure=_handle_run_failure)
def run_evaluation(lease: JobLease) -> None:
    study = Study.objects.get(pk=lease.subject)
    plan = study.current_plan
    runner, study_specs = _create_study_runner(lease, plan), _build_study_specs(plan)
    min_cell_size = overlap.get_minimum(plan)
    # A signature may have been evaluated on these patients since the preflight.
    if other_signatures := _get_signatures_to_compare(plan):
        similarity = runner.execute(SimilarityRequest(study=study_specs, other_signatures=other_signatures))
        record_related_signatures(signature=plan.signature, related_ids=similarity.similar_signature_ids)
    request = EvaluationRequest(
        study=study_specs,
        totals=_list_public_totals(plan),
        history=build_history(plan),
        min_cell_size=min_cell_size,
        earlier_releases=_collect_releases(plan, with_development=True),
    )
    response = runner.execute(request)
    if isinstance(response, ConfirmationFailure):
        for hypothesis_id, metric in response.metric_by_hypothesis_id.items():
            logger.error("Confirmation failed for study %s, hypothesis %r, metric %s.", study.pk, hypothesis_id, metric)
        raise jobs.JobError("confirmation-failed", is_final=True)
    with lease.commit_result():
        # Runs on the same patients overlap only if one was resumed, or both were started by version 1.
        if overlap.get_releases(plan, with_development=True).count() != request.earlier_releases.study_count:
            raise jobs.UnavailableError(
                f"Another study released results on the patients of {study.pk} during its run. The run will be retried."
            )
        publish_results(
            study=study,
            document=response.results.model_dump(mode="json"),
            confidential=response.confidential_evidence,
            min_cell_size=min_cell_size,
        )
        if isinstance(response, MergedResults):
            store_cohort_releases(study=study, merged_results=response)
        _update_waiting_plans(plan)
    get_report_pdf(study)


def _handle_reproduction_failure(reproduction_id: str, failure: str) -> None:
    fail_reproduction(reproduction=Reproduction.objects.get(pk=reproduction_id))


@jobs.register_task(Job.Kind.REPRODUCE, on_failure=_handle_reproduction_failure)
def run_reproduction(lease: JobLease) -> None:
    reproduction = Reproduction.objects.get(pk=lease.subject)
    study = reproduction.study
    request = ReproductionRequest(
        study=_build_study_specs(study.current_plan), stored_results=study.evaluation.document
    )
    response = _create_study_runner(lease, study.current_plan).execute(request)
    with lease.commit_result():
        finish_reproduction(
            reproduction=reproduction, differing_sections=response.differing_sections, software=response.software
        )


def _create_runner(lease: JobLease) -> Runner:
    return SandboxRunner(lease)


def _create_study_runner(lease: JobLease, plan: Plan) -> Runner:
    if plan.uses.filter(cohort__site__isnull=False).exists():
        return FederatedRunner(lease, plan.study, _build_study_specs(plan))
    return SandboxRunner(lease, plan.study)


def _build_study_specs(plan: Plan) -> StudySpecs:
    return StudySpecs(
        plan=plan.spec,
        signature=plan.signature.spec,
        comparator=plan.comparator.spec if plan.comparator else None,
        validation_ids=[cohort_use.cohort_id for cohort_use in plan.uses.filter(role=CohortUse.Role.VALIDATION)],
        development_id=plan.signature.development_cohort_id,
    )


def _collect_releases(plan: Plan, *, with_development: bool = False) -> EarlierReleases:
    cohorts = overlap.get_protected_cohorts(plan, with_development=with_development)
    _, releases = collect_earlier_releases(cohorts, overlap.get_releases(plan, with_development=with_development))
    return releases


def _list_public_totals(plan: Plan) -> list[Totals]:
    return [cohort_use.cohort.totals for cohort_use in plan.uses.filter(role=CohortUse.Role.VALIDATION)]


def _get_signatures_to_compare(plan: Plan) -> dict[str, Signature]:
    return {signature.pk: signature.spec for signature in related_studies.get_signatures_to_compare(plan)}
