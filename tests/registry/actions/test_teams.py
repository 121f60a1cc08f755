import pytest
from django.core import mail
from django.core.exceptions import PermissionDenied

from registry import permissions
from registry.actions import teams
from registry.core.studies.lifecycle import ConflictError
from tests.support import factories
from tests.support.clients import make_session_client

pytestmark = pytest.mark.django_db


def test_invitation_is_sent_once_and_applies_to_account_created_later():
    team = factories.make_team()
    for email in ("Newcomer@Example.org", "newcomer@example.org", team.members.get().email):
        teams.invite_member(actor=team.members.get(), team=team, email=email)
    factories.run_pending_jobs()
    (message,) = mail.outbox
    assert team.get_absolute_url() in message.body
    new_user = factories.make_user(email="newcomer@example.org")
    assert not permissions.is_member(new_user, team)
    for _ in range(2):
        teams.join_team(actor=new_user, team=team)
    assert permissions.is_member(new_user, team)


def test_only_members_can_invite_and_only_members_or_invitee_can_cancel():
    team, invitee, non_member = factories.make_team(), factories.make_user(), factories.make_user()
    teams.invite_member(actor=team.members.get(), team=team, email=invitee.email)
    for action in (teams.invite_member, teams.cancel_invitation):
        with pytest.raises(PermissionDenied):
            action(actor=non_member, team=team, email=invitee.email)
    teams.cancel_invitation(actor=invitee, team=team, email=invitee.email)
    with pytest.raises(PermissionDenied):
        teams.join_team(actor=invitee, team=team)


def test_last_member_cannot_leave_and_removed_member_cannot_rejoin():
    team, member = factories.make_team(), factories.make_user()
    founder = team.members.get()
    factories.add_team_member(team, member)
    teams.remove_member(actor=founder, team=team, member=member)
    with pytest.raises(PermissionDenied):
        teams.join_team(actor=member, team=team)
    with pytest.raises(ConflictError):
        teams.remove_member(actor=founder, team=team, member=founder)


def test_removal_cancels_only_that_members_invitations_to_that_team():
    team, member, invitee, founder_invitee = (
        factories.make_team(),
        factories.make_user(),
        factories.make_user(),
        factories.make_user(),
    )
    founder, other_team = team.members.get(), factories.make_team(member)
    factories.add_team_member(team, member)
    teams.invite_member(actor=member, team=team, email=invitee.email)
    teams.invite_member(actor=member, team=other_team, email=invitee.email)
    teams.invite_member(actor=founder, team=team, email=founder_invitee.email)
    assert f" by {member}</small>" in make_session_client(founder).get(team.get_absolute_url()).text

    teams.remove_member(actor=founder, team=team, member=member)

    with pytest.raises(PermissionDenied, match="no invitation"):
        teams.join_team(actor=invitee, team=team)
    teams.join_team(actor=invitee, team=other_team)
    teams.join_team(actor=founder_invitee, team=team)
    assert set(team.members.all()) == {founder, founder_invitee}


def test_invitation_with_unknown_sender_is_valid_until_a_member_leaves():
    team, first_invitee, second_invitee = factories.make_team(), factories.make_user(), factories.make_user()
    founder = team.members.get()
    for invitee in (first_invitee, second_invitee):
        team.invitations.create(email=invitee.email)
    teams.join_team(actor=first_invitee, team=team)

    teams.remove_member(actor=founder, team=team, member=first_invitee)

    with pytest.raises(PermissionDenied, match="former member"):
        teams.join_team(actor=second_invitee, team=team)
    teams.invite_member(actor=founder, team=team, email=second_invitee.email)
    teams.join_team(actor=second_invitee, team=team)
    assert permissions.is_member(second_invitee, team)
