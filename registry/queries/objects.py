"""Permission-checked lookups by id, shared by the HTML views and the API. Hidden objects raise Http404."""

from django.core.exceptions import PermissionDenied
from django.db.models import Q, QuerySet
from django.shortcuts import get_object_or_404

from registry import permissions
from registry.models import Approval, Cohort, Signature, Study, Team, User
from registry.permissions import RequestUser
from registry.queries import search


def get_listed_study(user: RequestUser, pk: str) -> "search.AnnotatedStudy":
    """Return the study with id `pk`, annotated with `is_readable`: whether `user` may read its content."""
    return get_object_or_404(search.annotate_readability(permissions.get_listed_studies(user), user), pk=pk.upper())


def get_readable_study(user: RequestUser, pk: str) -> Study:
    study = get_listed_study(user, pk)
    if not study.is_readable:
        raise PermissionDenied(f"The study is under embargo until {study.embargo_until}. Ask its authors for a link.")
    return study


def get_team_study(user: User, pk: str) -> Study:
    study = get_listed_study(user, pk)
    permissions.require_member(user, study.team)
    return study


def find_discarded_draft(user: User, pk: str) -> Study | None:
    """Return the study `pk` if it is a discarded draft of a team of `user`, which the other lookups hide."""
    return Study.objects.filter(pk=pk.upper(), team__members=user, locked_at=None, proposal=None).first()


def get_signature(user: RequestUser, pk: str) -> Signature:
    return get_object_or_404(permissions.get_readable_signatures(user), pk=pk.upper())


def get_cohort(user: RequestUser, pk: str) -> Cohort:
    return get_object_or_404(permissions.get_listed_cohorts(user), pk=pk.upper())


def get_custodian_cohort(user: User, pk: str) -> Cohort:
    listed_cohort = get_cohort(user, pk)
    permissions.require_custodian(user, listed_cohort)
    return listed_cohort


def get_approvals(user: RequestUser) -> QuerySet[Approval]:
    """Return all unblinding requests on the cohorts of which `user` is a custodian."""
    return Approval.objects.filter(cohort__in=permissions.get_custodian_cohorts(user)).select_related(
        "plan", "decided_by"
    )


def get_approval(user: User, pk: int) -> Approval:
    return get_object_or_404(get_approvals(user), pk=pk)


def get_teams(user: User) -> QuerySet[Team]:
    """Return the teams that `user` belongs to or is invited to."""
    return Team.objects.filter(Q(members=user) | Q(invitations__email=user.email.lower())).distinct().order_by("name")


def get_team(user: User, pk: str) -> Team:
    return get_object_or_404(get_teams(user), pk=pk.upper())
