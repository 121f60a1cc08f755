"""Actions that queue and record overlap checks, from a plan's preflight until its unblinding.

An overlap check compares a plan with the results that are already released on its patients.
"""

from collections.abc import Sequence
from dataclasses import asdict

from django.db.models import QuerySet
from django.utils import timezone

from registry import jobs, ledger, notifications
from registry.core.base.errors import Problem
from registry.core.studies.lifecycle import ConflictError
from registry.models import Cohort, Job, OverlapCheck, Plan, Preflight
from registry.queries import overlap


def queue_overlap_check(plan: Plan) -> None:
    """Queue an overlap check of `plan`, unless one is pending or the outcome is already known.

    A preflight that has not run yet includes the check.
    """
    if plan.preflight.state != Preflight.State.PASSED:
        return
    status = overlap.get_overlap_status(plan)
    if not (status.is_pending or status.problems or overlap.is_cleared(plan)):
        jobs.enqueue_job(Job.Kind.OVERLAP, plan.overlap_checks.create().pk)


def queue_overlap_checks(cohorts: QuerySet[Cohort]) -> None:
    """Queue overlap checks for the unevaluated plans on `cohorts`, after a new release or minimum cell size."""
    for plan in overlap.get_unevaluated_plans(cohorts):
        queue_overlap_check(plan)


@ledger.write_transaction()
def record_overlap_check(
    *, check: OverlapCheck, release_count: int, minimum: int, problems: Sequence[Problem] = ()
) -> None:
    """Store the outcome of the overlap `check`, which passed if `problems` is empty.

    `release_count` is the number of reported studies that it compared, and `minimum` is the minimum cell size that it
    used. Queue another check if either has since changed.
    """
    check.release_count, check.minimum, check.finished_at = release_count, minimum, timezone.now()
    check.problem_documents = [asdict(problem.redact_row_details()) for problem in problems]
    check.save()
    queue_overlap_check(check.plan)
    # Other teams get no email, because its time would date an embargoed study's release on their cohort.
    if problems and (study := overlap.get_held_studies().filter(plan=check.plan).first()):
        text = "Its results could disclose a patient, so it was not unblinded. See the study page for details."
        notifications.notify_users(study.team.members.all(), study, "amend the approved plan", text)


@ledger.write_transaction()
def fail_overlap_check(*, check: OverlapCheck) -> None:
    """Record that the job of the overlap `check` failed.

    The plan stays unchecked, so it is checked again before it can run.
    """
    check.finished_at = timezone.now()
    check.save()


def require_no_overlap(plan: Plan) -> None:
    """Raise ConflictError, with a message for the team, if the latest overlap check of `plan` found a problem."""
    if problems := overlap.get_overlap_status(plan).problems:
        raise ConflictError(" ".join(["The plan no longer passes its preflight.", *map(str, problems)]))
