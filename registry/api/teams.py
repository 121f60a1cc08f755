"""API endpoints for teams, members and invitations."""

from http import HTTPStatus
from typing import Any

from django.shortcuts import get_object_or_404
from drf_spectacular.utils import extend_schema, extend_schema_field
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from registry.accounts import rate_limits
from registry.actions import teams
from registry.api.base import AUTHENTICATED_PERMISSIONS, BaseViewSet, RequestSerializer
from registry.api.users import ColleagueSerializer
from registry.models import Team
from registry.queries import objects


class TeamNameSerializer(serializers.ModelSerializer[Team]):
    class Meta:
        model = Team
        fields = ["id", "name"]


class TeamSerializer(TeamNameSerializer):
    members = ColleagueSerializer(many=True)
    invitations = serializers.SerializerMethodField(help_text="An invitee sees only their own invitation.")

    class Meta(TeamNameSerializer.Meta):
        fields = ["id", "name", "members", "invitations"]

    @extend_schema_field(serializers.ListField(child=serializers.CharField()))
    def get_invitations(self, team: Team) -> list[str]:
        user = self.context["request"].user
        return (
            [invitation.email for invitation in team.invitations.all()] if user in team.members.all() else [user.email]
        )


class OwnTeamField(serializers.CharField):
    """The id of one of the caller's teams. Optional for a caller with at most one team."""

    def __init__(self) -> None:
        super().__init__(default=None, help_text="Required if the caller belongs to several teams.")

    def run_validation(self, *args: Any) -> Any:
        pk = super().run_validation(*args)
        team = pk and self.context["request"].user.teams.filter(pk=pk.upper()).first()
        if pk and not team:
            raise serializers.ValidationError(f"You are not a member of a team with the id {pk[:40]!r}.")
        return team


class NewTeam(RequestSerializer):
    name = serializers.CharField(max_length=200)


class Address(RequestSerializer):
    email = serializers.EmailField(max_length=254)


class TeamViewSet(BaseViewSet):
    permission_classes = AUTHENTICATED_PERMISSIONS
    queryset = Team.objects.none()

    @extend_schema(responses=TeamSerializer(many=True))
    def list(self, request: Request) -> Response:
        """List the teams that the caller belongs to or is invited to."""
        return self.build_paginated_response(
            TeamSerializer, objects.get_teams(self.caller).prefetch_related("members", "invitations")
        )

    @extend_schema(request=NewTeam, responses={201: TeamSerializer})
    def create(self, request: Request) -> Response:
        """Create a team."""
        body = self.validate_body(NewTeam)
        pk = self.run_idempotently(lambda: teams.create_team(actor=self.caller, **body).pk)
        return self.build_response(TeamSerializer, objects.get_team(self.caller, pk), is_new=True)

    @extend_schema(responses=TeamSerializer)
    def retrieve(self, request: Request, id: str) -> Response:
        """Return a team."""
        return self.build_response(TeamSerializer, objects.get_team(self.caller, id))

    @extend_schema(request=Address, responses=TeamSerializer)
    @action(detail=True, methods=["post"])
    def invite(self, request: Request, id: str) -> Response:
        """Invite someone by email."""
        rate_limits.consume_rate_limit("invitations", request)
        teams.invite_member(actor=self.caller, team=objects.get_team(self.caller, id), **self.validate_body(Address))
        return self.retrieve(request, id)

    @extend_schema(request=Address, responses={204: None})
    @action(detail=True, methods=["post"], url_path="cancel-invitation")
    def cancel_invitation(self, request: Request, id: str) -> Response:
        """Revoke an invitation, or decline the caller's own."""
        teams.cancel_invitation(
            actor=self.caller, team=objects.get_team(self.caller, id), **self.validate_body(Address)
        )
        return Response(status=HTTPStatus.NO_CONTENT)

    @extend_schema(request=None, responses=TeamSerializer)
    @action(detail=True, methods=["post"])
    def join(self, request: Request, id: str) -> Response:
        """Accept an invitation."""
        teams.join_team(actor=self.caller, team=objects.get_team(self.caller, id))
        return self.retrieve(request, id)

    @extend_schema(request=Address, responses={204: None})
    @action(detail=True, methods=["post"], url_path="remove-member")
    def remove_member(self, request: Request, id: str) -> Response:
        """Remove a member, who may be the caller."""
        team = objects.get_team(self.caller, id)
        member = get_object_or_404(team.members, email__iexact=self.validate_body(Address)["email"])
        teams.remove_member(actor=self.caller, team=team, member=member)
        return Response(status=HTTPStatus.NO_CONTENT)
