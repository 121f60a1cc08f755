"""Actions that create teams and change their membership."""

from django.core.exceptions import PermissionDenied

from registry import ledger, notifications, permissions
from registry.core.studies.lifecycle import ConflictError
from registry.models import Investigator, Invitation, Team, User


@ledger.write_transaction()
def create_team(*, actor: User, name: str) -> Team:
    team = Team.objects.create(name=name)
    team.members.add(actor)
    return team


@ledger.write_transaction()
def invite_member(*, actor: User, team: Team, email: str) -> bool:
    """Invite `email` to `team`, without revealing to the caller whether that email address has an account.

    `actor` must be a member of `team`. Return whether an email was queued: none is queued for a member or for an
    address that is already invited.
    """
    permissions.require_member(actor, team)
    if team.members.filter(email__iexact=email).exists():
        return False
    _, is_created = Invitation.objects.update_or_create(team=team, email=email.lower(), defaults={"invited_by": actor})
    if is_created:
        text = "You are invited to join a team. To accept, sign in or sign up with this email address."
        notifications.queue_email([email], "An invitation to a team", text, team.get_absolute_url())
    return is_created


@ledger.write_transaction()
def join_team(*, actor: User, team: Team) -> None:
    """Accept the invitation of `actor` to `team`, and add `actor` as an investigator of all its studies."""
    if permissions.is_member(actor, team):
        return
    invitation = team.invitations.filter(email=actor.email.lower()).first()
    if invitation is None:
        raise PermissionDenied("You have no invitation to this team.")
    if invitation.invited_by is None and permissions.get_current_and_former_members(team).exclude(teams=team).exists():
        raise PermissionDenied("This invitation may be from a former member. Ask a current member to invite you again.")
    invitation.delete()
    team.members.add(actor)
    new_studies = team.studies.exclude(investigators__user=actor)
    Investigator.objects.bulk_create(Investigator(study=study, user=actor) for study in new_studies)


@ledger.write_transaction()
def cancel_invitation(*, actor: User, team: Team, email: str) -> bool:
    """Delete the invitation of `email` to `team`, and return whether it existed.

    `actor` must be the invitee or a team member.
    """
    if email.lower() != actor.email.lower():
        permissions.require_member(actor, team)
    deleted_count, _ = team.invitations.filter(email=email.lower()).delete()
    return deleted_count > 0


@ledger.write_transaction()
def remove_member(*, actor: User, team: Team, member: User) -> None:
    """Remove `member` from `team`, and cancel the invitations that they sent, which could readmit them.

    `actor` must be a member of `team`.
    """
    permissions.require_member(actor, team)
    if not team.members.exclude(pk=member.pk).exists():
        raise ConflictError("A team must have at least one member. Invite someone else first.")
    team.members.remove(member)
    team.former_members.add(member)
    team.invitations.filter(invited_by=member).delete()
