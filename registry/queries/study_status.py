"""The workflow status of a study, and the role that must act next."""

from dataclasses import dataclass
from typing import Literal

from registry import jobs
from registry.core.studies.lifecycle import StudyState
from registry.models import Approval, Job, Plan, Preflight, Study
from registry.queries import overlap
from registry.queries.planned_cohorts import get_awaited_cohorts
from registry.queries.sites import describe_awaited_sites

Actor = Literal["investigator", "custodian", "operator", "worker", "nobody"]


@dataclass(frozen=True)
class StudyStatus:
    actor: Actor
    text: str
    stage: str = ""
    percent: int | None = None


STATUS_BY_STATE = {
    StudyState.DRAFT: StudyStatus("investigator", "The team locks the plan once its preflight has passed."),
    StudyState.LOCKED: StudyStatus(
        "investigator", "The plan is locked. The team requests unblinding when it is ready."
    ),
    StudyState.REQUESTED: StudyStatus("custodian", "A custodian of each cohort approves or declines the unblinding."),
    StudyState.RUNNING: StudyStatus("worker", "The unblinding is approved, and the evaluation is running."),
    StudyState.REPORTED: StudyStatus("nobody", "The evaluation ran once, and its results are permanent."),
    StudyState.FAILED: StudyStatus(
        "operator", "The evaluation failed and released nothing. An operator can resume it."
    ),
    StudyState.WITHDRAWN: StudyStatus("nobody", "The team withdrew the study before unblinding."),
}
_STATUS_BY_PREFLIGHT_STATE = {
    Preflight.State.PENDING: StudyStatus("worker", "The preflight is checking the {}. No outcomes are unblinded."),
    Preflight.State.DEFERRED: StudyStatus(
        "investigator", "The {} is valid for its planned data. The team reviews it, then locks it."
    ),
    Preflight.State.FAILED: StudyStatus(
        "investigator", "The preflight failed; no outcomes were unblinded. The team must correct the {}."
    ),
    Preflight.State.PASSED: StudyStatus(
        "investigator", "The preflight passed. The team reviews it, then locks the {}."
    ),
}


def get_public_status(study: Study) -> StudyStatus:
    """Return the status of `study` from its state alone, which the ledger already makes public."""
    return STATUS_BY_STATE[StudyState(study.state)]


def get_status(study: Study, *, is_member: bool) -> StudyStatus:
    """Return the detailed status of `study` for a user who may read it. An unlocked plan is described only if
    `is_member` is true.
    """
    if is_member and study.proposal:
        return _describe_proposal(study, study.proposal)
    default_status = get_public_status(study)
    if study.state == StudyState.LOCKED and study.current_plan.preflight.state != Preflight.State.PASSED:
        return _describe_deferred_preflight(study.current_plan)
    is_amendable = study.state in (StudyState.LOCKED, StudyState.REQUESTED)
    if is_amendable and (status := overlap.get_overlap_status(study.current_plan)).problems:
        return _describe_overlap(status) if is_member else StudyStatus("investigator", "The team must amend the plan.")
    if study.state == StudyState.REQUESTED:
        pending_approvals = study.current_plan.approvals.filter(voided_at=None, state=Approval.State.PENDING)
        cohort_names = " and ".join(pending_approvals.values_list("cohort__name", flat=True))
        if not cohort_names:
            return StudyStatus(
                "worker", "The unblinding is approved. The run starts once it passes a disclosure check."
            )
        return StudyStatus(
            default_status.actor, f"Waiting for a custodian of {cohort_names} to approve or decline the unblinding."
        )
    if study.state == StudyState.RUNNING and (job := jobs.get_job(Job.Kind.RUN, study.pk)):
        if _is_blocked(job):
            return _describe_blocked_job(job)
        return StudyStatus(default_status.actor, default_status.text, job.stage or "Waiting for a worker", job.percent)
    if study.state == StudyState.FAILED and study.has_destroyed_cohort:
        return StudyStatus(
            "nobody", "The evaluation released nothing, and cannot resume: a cohort's data were destroyed."
        )
    return default_status


def _describe_deferred_preflight(plan: Plan) -> StudyStatus:
    """Return the status of `plan`, which was locked before its data existed and has not passed its preflight."""
    if cohort := get_awaited_cohorts(plan).first():
        due_text = "are overdue: they were expected" if cohort.is_overdue else "are expected"
        return StudyStatus("custodian", f"The plan is locked. The data of {cohort} {due_text} by {cohort.expected_on}.")
    if plan.preflight.state == Preflight.State.FAILED:
        text = (
            "The plan failed its preflight on the deposited data; no outcomes were unblinded. The team must amend it."
        )
        return StudyStatus("investigator", text)
    if plan.preflight.state == Preflight.State.DEFERRED:
        return StudyStatus("operator", "The preflight failed on the worker. It is retried every hour.")
    if (job := jobs.get_job(Job.Kind.PREFLIGHT, plan.pk)) and _is_blocked(job):
        return _describe_blocked_job(job)
    return StudyStatus("worker", "The data are deposited, and the preflight is checking the locked plan against them.")


def _describe_proposal(study: Study, proposal: Plan) -> StudyStatus:
    for kind in (Job.Kind.OUTLINE, Job.Kind.PREFLIGHT):
        if (job := jobs.get_job(kind, proposal.pk)) and _is_blocked(job):
            return _describe_blocked_job(job)
    status = overlap.get_overlap_status(proposal)
    if status.problems:
        return _describe_overlap(status)
    if status.is_pending:
        return StudyStatus("worker", "A worker is checking the plan for disclosure risk again.")
    default_status = _STATUS_BY_PREFLIGHT_STATE[Preflight.State(proposal.preflight.state)]
    return StudyStatus(default_status.actor, default_status.text.format("amendment" if study.locked_at else "plan"))


def _describe_overlap(status: overlap.OverlapStatus) -> StudyStatus:
    problems = " ".join(f"{problem.message} {problem.mend}" for problem in status.problems)
    return StudyStatus("investigator", f"The plan must change before it can run; nothing is unblinded. {problems}")


def _is_blocked(job: Job) -> bool:
    blocking_codes = (jobs.UNAVAILABLE_FAILURE_CODE, jobs.AWAITING_SITE_CODE)
    return bool(job.awaits_id) or (job.state == Job.State.WAITING and job.failure in blocking_codes)


def _describe_blocked_job(job: Job) -> StudyStatus:
    if job.failure == jobs.AWAITING_SITE_CODE:
        return StudyStatus("worker", describe_awaited_sites(job))
    if not job.awaits_id:
        return StudyStatus("operator", "A worker is not able to run the job. The study continues once that is fixed.")
    text = f"A stored file of {job.awaits_id} is missing or damaged. The study continues once it is restored."
    return StudyStatus("operator", text)
