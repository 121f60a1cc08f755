"""Queries on planned cohorts, and on the plans that wait for their data."""

from django.db.models import Exists, F, OuterRef, Q, QuerySet
from django.utils import timezone

from registry.core.studies.lifecycle import StudyState
from registry.models import Cohort, CohortUse, Plan, Preflight, Study

AWAITS_DATA = Q(planned_at__isnull=False, accepted_at=None)
"""The filter for planned cohorts that are not fulfilled, including those with an upload in progress."""
IS_USABLE = Q(state=Cohort.State.ACCEPTED) | AWAITS_DATA
"""The filter for cohorts on which a plan can be written."""


def get_awaited_cohorts(plan: Plan) -> QuerySet[Cohort]:
    return Cohort.objects.filter(AWAITS_DATA, uses__plan=plan).order_by("expected_on")


def get_waiting_studies(cohort: Cohort) -> QuerySet[Study]:
    """Return the locked studies whose current plan uses the planned `cohort`."""
    return Study.objects.filter(state=StudyState.LOCKED, plan__uses__cohort=cohort)


def get_resumable_plans() -> QuerySet[Plan]:
    """Return the current and proposed plans whose preflight is deferred, although all their data are deposited."""
    is_current = Q(study__proposal=F("pk")) | Q(study__plan=F("pk"), study__state=StudyState.LOCKED)
    awaited_uses = CohortUse.objects.filter(cohort__in=Cohort.objects.filter(AWAITS_DATA))
    return Plan.objects.filter(is_current, preflight__state=Preflight.State.DEFERRED).exclude(
        pk__in=awaited_uses.values("plan")
    )


def build_overdue_filter() -> Exists:
    """Return a filter for the locked studies that wait for data whose expected date has passed."""
    overdue_uses = CohortUse.objects.filter(
        plan=OuterRef("plan"),
        plan__study__state=StudyState.LOCKED,
        cohort__accepted_at=None,
        cohort__expected_on__lt=timezone.localdate(),
    )
    return Exists(overdue_uses)
