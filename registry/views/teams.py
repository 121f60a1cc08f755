"""Views for teams, members and invitations."""

from typing import Any

from django.conf import settings
from django.contrib import messages
from django.urls import reverse

from registry import permissions
from registry.accounts import rate_limits
from registry.actions import teams
from registry.core.studies.lifecycle import ConflictError
from registry.forms.actions import EmailForm, NameForm
from registry.models import Team
from registry.queries import objects
from registry.views.base import ActionView

_NON_DELIVERING_BACKENDS = ("console.EmailBackend", "dummy.EmailBackend", "filebased.EmailBackend")


class CreateTeamView(ActionView):
    form_class = NameForm
    heading = button_label = "Create a team"
    explanation = "A team owns signatures and studies. Its name, and its members' names, appear on its public studies."

    def perform_action(self, form: Any) -> str:
        return teams.create_team(actor=self.user, **form.cleaned_data).get_absolute_url()


class _TeamActionView(ActionView):
    def get_object(self) -> Team:
        return objects.get_team(self.user, self.kwargs["id"])


class TeamView(_TeamActionView):
    template_name = "teams/team.html"
    form_class = EmailForm

    def is_member(self) -> bool:
        return permissions.is_member(self.user, self.object)

    def perform_action(self, form: Any) -> str:
        rate_limits.consume_rate_limit("invitations", self.request)
        email, team_url = form.cleaned_data["email"], settings.SITE_URL + self.object.get_absolute_url()
        is_queued = teams.invite_member(actor=self.user, team=self.object, email=email)
        if is_queued and not settings.EMAIL_BACKEND.endswith(_NON_DELIVERING_BACKENDS):
            self.success_message = f"{email} is invited, and an email to that address is queued."
            return self.object.get_absolute_url()
        self.message_level = messages.INFO
        if is_queued:
            self.success_message = f"{email} is invited, but this registry sends no email. Send them {team_url}"
        elif self.object.members.filter(email__iexact=email).exists():
            self.success_message = f"{email} is already a member, so no invitation was sent."
        else:
            self.success_message = f"{email} is already invited, so no new email was sent. They can join at {team_url}"
        return self.object.get_absolute_url()


class JoinTeamView(_TeamActionView):
    http_method_names = ["post"]
    success_message = "You have joined the team."

    def perform_action(self, form: Any) -> str:
        if permissions.is_member(self.user, self.object):
            self.success_message = "You are already a member of the team."
        teams.join_team(actor=self.user, team=self.object)
        return self.object.get_absolute_url()


class CancelInvitationView(_TeamActionView):
    http_method_names = ["post"]
    form_class = EmailForm
    heading = button_label = "Cancel an invitation"
    success_message = "The invitation is cancelled."

    def perform_action(self, form: Any) -> str:
        email = form.cleaned_data["email"]
        if not teams.cancel_invitation(actor=self.user, team=self.object, email=email):
            self.is_action_allowed = False
            is_member = self.object.members.filter(email__iexact=email).exists()
            reason = "has already joined the team" if is_member else "has no pending invitation"
            raise ConflictError(f"Nothing was cancelled: {email} {reason}.")
        return _get_redirect_url(self)


class RemoveMemberView(_TeamActionView):
    form_class, is_destructive = EmailForm, True
    heading = button_label = "Remove a member"
    explanation = (
        "They stay an author of what was locked while they were in the team. "
        "The review links that they made are revoked, so those reviewers will need new ones. "
        "The pending invitations that they sent are cancelled."
    )
    success_message = "The member is removed."

    def get_object(self) -> Team:
        team = super().get_object()
        permissions.require_member(self.user, team)
        return team

    def get_initial(self) -> dict[str, Any]:
        return {"email": self.request.GET.get("email")}

    def perform_action(self, form: Any) -> str:
        email = form.cleaned_data["email"]
        member = self.object.members.filter(email__iexact=email).first()
        if member is None:
            raise ConflictError(f"Nobody was removed: {email} is not a member of the team.")
        teams.remove_member(actor=self.user, team=self.object, member=member)
        return _get_redirect_url(self)


def _get_redirect_url(view: _TeamActionView) -> str:
    return view.object.get_absolute_url() if permissions.is_member(view.user, view.object) else reverse("workspace")
