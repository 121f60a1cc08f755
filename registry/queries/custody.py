"""Queries on who has custody of which cohorts."""

from django.db.models import QuerySet

from registry.models import Cohort, User
from registry.queries.planned_cohorts import IS_USABLE


def get_vetted_custodians() -> QuerySet[User]:
    return User.objects.filter(is_custodian=True, is_active=True)


def get_orphaned_cohorts() -> QuerySet[Cohort]:
    """Return the accepted and planned cohorts that have no vetted custodian."""
    return Cohort.objects.filter(IS_USABLE).exclude(custodians__in=get_vetted_custodians())


def get_sole_custody_cohorts(user: User) -> QuerySet[Cohort]:
    """Return the accepted and planned cohorts of `user` that have no other vetted custodian."""
    other_custodians = get_vetted_custodians().exclude(pk=user.pk)
    return user.cohorts.filter(IS_USABLE).exclude(custodians__in=other_custodians)


def get_other_deposits(cohort: Cohort) -> QuerySet[Cohort]:
    """Return the other deposits of the patients of `cohort` whose data are not destroyed."""
    return cohort.twins.filter(state=Cohort.State.ACCEPTED)
