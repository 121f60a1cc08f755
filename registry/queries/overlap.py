"""Queries on the reported studies that share a plan's patients, and on the plan's overlap checks against them."""

from dataclasses import dataclass

from django.db.models import F, Max, Q, QuerySet

from registry.core.base.errors import Problem
from registry.core.studies.lifecycle import StudyState
from registry.models import Approval, Cohort, CohortUse, Plan, Preflight, Study
from registry.queries import related_studies


@dataclass(frozen=True)
class OverlapStatus:
    is_pending: bool = False
    problems: tuple[Problem, ...] = ()


def get_protected_cohorts(plan: Plan, *, with_development: bool) -> QuerySet[Cohort]:
    """Return the cohorts of `plan` whose outcomes are not public.

    The development cohort is included only if `with_development` is true.
    """
    cohort_uses = plan.uses.all() if with_development else plan.uses.filter(role=CohortUse.Role.VALIDATION)
    return Cohort.objects.filter(
        pk__in=[
            cohort_use.cohort_id
            for cohort_use in cohort_uses.select_related("cohort")
            if not cohort_use.cohort.is_public
        ]
    )


def get_releases(plan: Plan, *, with_development: bool = False) -> QuerySet[Study]:
    """Return the reported studies, embargoed or not, on any deposit of the non-public cohorts of `plan`.

    The development cohort's patients are included only if `with_development` is true.
    """
    cohorts = get_protected_cohorts(plan, with_development=with_development)
    return related_studies.get_studies_on_cohorts(cohorts).filter(state=StudyState.REPORTED).exclude(pk=plan.study_id)


def has_concurrent_run(plan: Plan) -> bool:
    """Return whether another study is being evaluated on the patients of the non-public cohorts of `plan`."""
    studies = related_studies.get_studies_on_cohorts(get_protected_cohorts(plan, with_development=True))
    return studies.filter(state=StudyState.RUNNING).exclude(pk=plan.study_id).exists()


def get_minimum(plan: Plan) -> int:
    """Return the largest minimum cell size among the cohorts of `plan`.

    For a cohort whose custodian has approved the plan, the value at the time of approval is used.
    """
    approvals = plan.approvals.filter(voided_at=None, state=Approval.State.APPROVED)
    unapproved_uses = plan.uses.exclude(cohort__in=approvals.values("cohort"))
    return max(
        approvals.aggregate(strictest=Max("minimum", default=1))["strictest"],
        unapproved_uses.aggregate(strictest=Max("cohort__minimum", default=1))["strictest"],
    )


def get_overlap_status(plan: Plan) -> OverlapStatus:
    """Return the status of the latest overlap check of `plan`."""
    check = plan.overlap_checks.last()
    if check and check.finished_at is None:
        return OverlapStatus(is_pending=True)
    # Later releases cannot resolve a conflict; only a lower minimum can.
    if check and check.problems and check.minimum and check.minimum <= get_minimum(plan):
        return OverlapStatus(problems=tuple(check.problems))
    return OverlapStatus()


def is_cleared(plan: Plan) -> bool:
    """Return whether `plan` passed an overlap check with the current reported studies and minimum cell size.

    Without such a check, it is cleared only if no study has reported on its patients, and its number of analysed
    patients is at least the minimum cell size.
    """
    check, min_cell_size, release_count = plan.overlap_checks.last(), get_minimum(plan), get_releases(plan).count()
    if check and (check.release_count, check.minimum) == (release_count, min_cell_size):
        return not check.problems
    return not release_count and bool(plan.preflight.document["flow"]["analysed"] >= min_cell_size)


def get_unevaluated_plans(cohorts: QuerySet[Cohort]) -> QuerySet[Plan]:
    """Return the plans on the patients of `cohorts` that have passed their preflight and can still be locked or run."""
    cohort_uses = CohortUse.objects.filter(
        cohort__in=related_studies.include_duplicate_deposits(cohorts), role=CohortUse.Role.VALIDATION
    )
    is_locked = Q(study__plan=F("pk"), study__state__in=(StudyState.LOCKED, StudyState.REQUESTED))
    plans = Plan.objects.filter(Q(study__proposal=F("pk")) | is_locked, pk__in=cohort_uses.values("plan"))
    return plans.filter(preflight__state=Preflight.State.PASSED).exclude(uses__cohort__state=Cohort.State.DESTROYED)


def get_held_studies() -> QuerySet[Study]:
    """Return the studies that every custodian has approved, and that are not unblinded yet."""
    pending_approvals = Approval.objects.filter(voided_at=None, state=Approval.State.PENDING)
    return (
        Study.objects.filter(state=StudyState.REQUESTED)
        .exclude(plan__in=pending_approvals.values("plan"))
        .order_by("locked_at")
    )
