"""The daily preflight quota of a cohort, and the actions that queue a preflight and record its result."""

from collections.abc import Sequence
from dataclasses import asdict
from datetime import timedelta
from typing import Any

from django.db.models import QuerySet
from django.utils import timezone

from registry import jobs, ledger, notifications
from registry.core.base.errors import Problem
from registry.core.studies.lifecycle import ConflictError
from registry.models import Approval, Cohort, Job, Plan, Preflight, Relation, Signature, User
from registry.queries.planned_cohorts import get_awaited_cohorts, get_resumable_plans

MAX_PREFLIGHTS_PER_USER, MAX_UNAPPROVED_PREFLIGHTS = 30, 90
"""Per cohort and day. A preflight reveals whether any patient meets a condition, so thousands could reconstruct a row.
"""


def consume_preflight_quota(actor: User, cohort: Cohort) -> None:
    """Raise ConflictError if `actor` has exhausted the daily preflight quota of `cohort`.

    Because anyone can create more accounts, users who have never been approved on `cohort` also share one quota.
    """
    recent_uses = cohort.uses.filter(plan__proposed_at__gt=timezone.now() - timedelta(days=1))
    if recent_uses.filter(plan__proposed_by=actor).count() >= MAX_PREFLIGHTS_PER_USER:
        raise _make_quota_error(f"You have run {MAX_PREFLIGHTS_PER_USER} preflights on {cohort.pk}")
    approved_users = _get_approved_users(cohort)
    if approved_users.contains(actor):
        return
    used_count = recent_uses.exclude(plan__proposed_by__in=approved_users).count()
    if used_count >= MAX_UNAPPROVED_PREFLIGHTS:
        raise _make_quota_error(
            f"Investigators who are new to {cohort.pk} have run {MAX_UNAPPROVED_PREFLIGHTS} preflights on it"
        )
    if used_count == MAX_UNAPPROVED_PREFLIGHTS - 1:
        text = (
            f"Teams that you have never approved ran {MAX_UNAPPROVED_PREFLIGHTS} preflights in a day. "
            "The cohort's decryption log lists them."
        )
        notifications.notify_users(cohort.custodians.all(), cohort, "preflights have reached their limit", text)


def _get_approved_users(cohort: Cohort) -> QuerySet[User]:
    granted_approvals = cohort.approvals.filter(state=Approval.State.APPROVED, withdrawn_by=None)
    return User.objects.filter(pk__in=granted_approvals.values("plan__proposed_by"))


def _make_quota_error(usage_description: str) -> ConflictError:
    return ConflictError(
        f"{usage_description} in a day, which is the limit. "
        "Try again tomorrow. Meanwhile, `prespec check` runs the same checks on dummy data."
    )


def queue_preflight(plan: Plan) -> None:
    """Queue the preflight of the new `plan` or, if a cohort has no data yet, the check of its specs alone."""
    Preflight.objects.create(plan=plan)
    jobs.enqueue_job(Job.Kind.OUTLINE if get_awaited_cohorts(plan).exists() else Job.Kind.PREFLIGHT, plan.pk)


@ledger.write_transaction()
def defer_preflight(*, plan: Plan, outline: dict[str, Any]) -> None:
    """Record that `plan`, with `outline`, is valid for its planned cohorts, and can be locked."""
    Preflight.objects.filter(plan=plan).update(state=Preflight.State.DEFERRED, outline=outline)
    _resume_preflights(get_resumable_plans().filter(pk=plan.pk))  # The data may have arrived during the check.


@ledger.write_transaction()
def resume_deferred_preflights() -> None:
    """Queue each deferred preflight whose cohorts are all deposited."""
    _resume_preflights(get_resumable_plans())


def _resume_preflights(plans: QuerySet[Plan]) -> None:
    for plan in plans:
        Preflight.objects.filter(plan=plan).update(state=Preflight.State.PENDING)
        if job := jobs.get_job(Job.Kind.PREFLIGHT, plan.pk):
            jobs.requeue_job(job)
        else:
            jobs.enqueue_job(Job.Kind.PREFLIGHT, plan.pk)


@ledger.write_transaction()
def pass_preflight(*, plan: Plan, document: dict[str, Any], outline: dict[str, Any] | None = None) -> None:
    """Store the result `document` of the preflight of `plan`, and `outline` unless it was deferred with one."""
    Preflight.objects.filter(plan=plan, outline__isnull=True).update(outline=outline)
    Preflight.objects.filter(plan=plan).update(
        state=Preflight.State.PASSED, document=document, finished_at=timezone.now()
    )
    _notify_waiting_team(plan, "the preflight passed", "The data are deposited. You can now request unblinding.")


@ledger.write_transaction()
def record_preflight_job_failure(*, plan: Plan, problem: Problem) -> None:
    """Fail the preflight of `plan` with `problem` or, if `plan` is locked, defer it so that it is retried.

    A worker's failure must not force a team to amend its plan after the deposit.
    """
    if plan.locked_at:
        Preflight.objects.filter(plan=plan).update(state=Preflight.State.DEFERRED)
    else:
        fail_preflight(plan=plan, problems=[problem])


def _notify_waiting_team(plan: Plan, subject: str, text: str) -> None:
    if plan.locked_at:
        notifications.notify_users(plan.study.team.members.all(), plan.study, subject, text)


@ledger.write_transaction()
def fail_preflight(*, plan: Plan, problems: Sequence[Problem]) -> None:
    problem_documents = [asdict(problem.redact_row_details()) for problem in problems]
    Preflight.objects.filter(plan=plan).update(
        state=Preflight.State.FAILED, refusal=problem_documents, finished_at=timezone.now()
    )
    text = "The locked plan cannot run on the deposited data. No outcome was unblinded. Amend it, or withdraw it."
    _notify_waiting_team(plan, "the preflight failed", text)


@ledger.write_transaction()
def record_related_signatures(*, signature: Signature, related_ids: list[str]) -> None:
    """Record, in both directions, that the scores of `signature` are rank-correlated with those of
    `related_ids`.
    """
    for other_id in related_ids:
        Relation.objects.get_or_create(signature=signature, other_id=other_id)
        Relation.objects.get_or_create(signature_id=other_id, other=signature)
