"""Access control. State-dependent rules are in `registry.core.studies.lifecycle`.

Operators have no more access to studies or cohorts than the public has.
"""

from django.contrib.auth.models import AnonymousUser
from django.core.exceptions import PermissionDenied
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.utils import timezone

from registry.core.studies.lifecycle import StudyState
from registry.models import Approval, Cohort, CohortUse, Plan, Signature, Study, Team, User

RequestUser = User | AnonymousUser


def get_listed_studies(user: RequestUser) -> QuerySet[Study]:
    """Return the studies that `user` may see in lists: all locked studies, and the drafts of the user's teams.

    The content of a listed study may still be embargoed.
    """
    return Study.objects.filter(~Q(state=StudyState.DRAFT) | _build_team_filter(user))


def build_readable_filter(user: RequestUser) -> Q:
    """Return a filter for the studies whose content `user` may read."""
    is_public = ~Q(state=StudyState.DRAFT) & (Q(embargo_until=None) | Q(embargo_until__lte=timezone.localdate()))
    if not user.is_authenticated:
        return is_public
    cohort_uses = CohortUse.objects.filter(cohort__in=get_custodian_cohorts(user), plan__version__isnull=False)
    return is_public | _build_team_filter(user) | Q(pk__in=cohort_uses.values("plan__study"))


def get_readable_studies(user: RequestUser) -> QuerySet[Study]:
    return Study.objects.filter(build_readable_filter(user))


def get_readable_signatures(user: RequestUser) -> QuerySet[Signature]:
    """Return the signatures that belong to a team of `user` or appear in a locked plan that `user` may read."""
    plans = Plan.objects.filter(Exists(get_readable_studies(user).filter(pk=OuterRef("study"))), version__isnull=False)
    return Signature.objects.filter(
        Q(team__in=_get_teams(user))
        | Exists(plans.filter(signature=OuterRef("pk")))
        | Exists(plans.filter(comparator=OuterRef("pk")))
    )


def get_listed_cohorts(user: RequestUser) -> QuerySet[Cohort]:
    """Return the cohorts whose blind summary or planned spec `user` may see."""
    is_published = Q(accepted_at__isnull=False) | Q(planned_at__isnull=False)
    return Cohort.objects.filter(is_published | Q(pk__in=get_custodian_cohorts(user)))


def get_custodian_cohorts(user: RequestUser) -> QuerySet[Cohort]:
    """Return the cohorts of which `user` is a custodian, or none if the custodian role was revoked."""
    if not (isinstance(user, User) and user.is_custodian):
        return Cohort.objects.none()
    return user.cohorts.exclude(state=Cohort.State.DELETED)


def get_pending_approvals(user: RequestUser) -> QuerySet[Approval]:
    """Return the pending approvals that `user` may decide."""
    return _get_decidable_approvals(user).filter(state=Approval.State.PENDING, voided_at=None)


def get_withdrawable_approvals(user: RequestUser) -> QuerySet[Approval]:
    """Return the approvals that `user` may withdraw: those of studies that are not yet unblinded."""
    return _get_decidable_approvals(user).filter(
        state=Approval.State.APPROVED, voided_at=None, plan__study__state=StudyState.REQUESTED
    )


def get_approvers(study: Study, cohort: Cohort) -> QuerySet[User]:
    return cohort.custodians.filter(is_custodian=True, is_active=True).exclude(investigations__study=study)


def is_member(user: RequestUser, team: Team) -> bool:
    return _get_teams(user).filter(pk=team.pk).exists()


def get_current_and_former_members(team: Team) -> QuerySet[User]:
    """Return every user who was ever a member of `team`.

    A removal from before `Team.former_members` existed is known only from the team's studies and signatures.
    """
    return User.objects.filter(
        Q(pk__in=team.members.values("pk"))
        | Q(pk__in=team.former_members.values("pk"))
        | Q(pk__in=team.studies.values("investigators__user"))
        | Q(pk__in=team.signatures.values("locked_by"))
    )


def filter_readable_by_team(studies: QuerySet[Study], team: Team) -> QuerySet[Study]:
    """Return those of `studies` that are public, or whose own team includes every current member of `team`."""
    memberships = Team.members.through.objects.filter(user=OuterRef("pk"), team=OuterRef(OuterRef("team")))
    non_members = team.members.filter(~Exists(memberships))
    return studies.filter(build_readable_filter(AnonymousUser()) | ~Exists(non_members))


def is_custodian(user: RequestUser, cohort: Cohort) -> bool:
    return get_custodian_cohorts(user).filter(pk=cohort.pk).exists()


def can_read_study(user: RequestUser, study: Study) -> bool:
    return get_readable_studies(user).filter(pk=study.pk).exists()


def can_decide_approval(user: RequestUser, approval: Approval) -> bool:
    return _get_decidable_approvals(user).filter(pk=approval.pk).exists()


def require_member(user: User, team: Team) -> None:
    if not is_member(user, team):
        raise PermissionDenied("This action is restricted to members of the team.")


def require_vetted(user: User) -> None:
    if not user.is_custodian:
        raise PermissionDenied("This action requires the custodian role, which the operator grants.")


def require_custodian(user: User, cohort: Cohort) -> None:
    if not is_custodian(user, cohort):
        raise PermissionDenied("This action is restricted to custodians of the cohort.")


def require_approver(user: User, approval: Approval) -> None:
    require_custodian(user, approval.cohort)
    if not can_decide_approval(user, approval):
        raise PermissionDenied("You are or were on this study's team, so another custodian of the cohort must decide.")


def require_operator(user: User) -> None:
    if not user.is_operator:
        raise PermissionDenied("This action requires the operator role.")


def _get_teams(user: RequestUser) -> QuerySet[Team]:
    return user.teams.all() if isinstance(user, User) else Team.objects.none()


def _build_team_filter(user: RequestUser) -> Q:
    return Q(team__in=_get_teams(user)) & ~Q(state=StudyState.DRAFT, proposal=None)


def _get_decidable_approvals(user: RequestUser) -> QuerySet[Approval]:
    if not isinstance(user, User):
        return Approval.objects.none()
    investigated_studies = user.investigations.values("study")
    return Approval.objects.filter(cohort__in=get_custodian_cohorts(user)).exclude(plan__study__in=investigated_studies)
