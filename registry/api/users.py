"""API endpoints for the caller's account and tokens, and for the operator's list of accounts."""

from http import HTTPStatus
from typing import Any

from django.core.exceptions import PermissionDenied
from django.shortcuts import get_object_or_404
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from registry.actions.accounts import reset_second_factor, vet_custodian
from registry.actions.profiles import set_profile
from registry.actions.tokens import create_token, revoke_token
from registry.api.base import AUTHENTICATED_PERMISSIONS, BaseViewSet, RequestSerializer, Search
from registry.models import Token, User
from registry.queries import search
from registry.queries.custody import get_orphaned_cohorts


class PersonSerializer(serializers.ModelSerializer[User]):
    class Meta:
        model = User
        fields = ["name", "institution"]


class ColleagueSerializer(serializers.ModelSerializer[User]):
    class Meta:
        model = User
        fields = ["id", "name", "institution", "email"]


class AccountSerializer(serializers.ModelSerializer[User]):
    class Meta:
        model = User
        fields = ["id", "name", "institution", "email", "is_custodian", "is_operator", "joined_at"]


class VettedAccountSerializer(AccountSerializer):
    orphaned_cohorts = serializers.SerializerMethodField(
        help_text="The account's cohorts that have no vetted custodian. Hand each one over."
    )

    class Meta(AccountSerializer.Meta):
        fields = [*AccountSerializer.Meta.fields, "orphaned_cohorts"]

    def get_orphaned_cohorts(self, user: User) -> list[str]:
        return list(get_orphaned_cohorts().filter(custodians=user).values_list("pk", flat=True))


class ResetReason(RequestSerializer):
    reason = serializers.CharField(help_text="Why, and how the user's identity was checked.")


class Profile(RequestSerializer):
    name = serializers.CharField(max_length=200)
    institution = serializers.CharField(max_length=200, allow_blank=True, default="")


class Vetting(RequestSerializer):
    is_custodian = serializers.BooleanField()


class TokenSerializer(serializers.ModelSerializer[Token]):
    class Meta:
        model = Token
        fields = ["id", "name", "created_at"]


class NewTokenSerializer(serializers.Serializer[Any]):
    id = serializers.CharField()
    secret = serializers.CharField(help_text="Returned only in this response.")


class TokenName(RequestSerializer):
    name = serializers.CharField(max_length=100)


class CurrentUserViewSet(BaseViewSet):
    permission_classes = AUTHENTICATED_PERMISSIONS

    @extend_schema(responses=AccountSerializer)
    def retrieve(self, request: Request) -> Response:
        """Return the caller's account."""
        return self.build_response(AccountSerializer, self.caller)

    @extend_schema(request=Profile, responses=AccountSerializer)
    def update(self, request: Request) -> Response:
        """Change the caller's name and institution."""
        set_profile(actor=self.caller, **self.validate_body(Profile))
        return self.retrieve(request)


class TokenViewSet(BaseViewSet):
    permission_classes = AUTHENTICATED_PERMISSIONS
    queryset = Token.objects.none()

    @extend_schema(responses=TokenSerializer(many=True))
    def list(self, request: Request) -> Response:
        """List the caller's tokens."""
        return self.build_paginated_response(TokenSerializer, self.caller.tokens.all())

    @extend_schema(request=TokenName, responses={201: NewTokenSerializer})
    def create(self, request: Request) -> Response:
        """Create a token. Requires session authentication, so that a leaked token cannot create its own replacement."""
        if request.auth:
            raise PermissionDenied("A token cannot create tokens. Sign in and create one on your account page.")
        token, secret = create_token(actor=self.caller, **self.validate_body(TokenName))
        return self.build_response(NewTokenSerializer, {"id": token.pk, "secret": secret}, is_new=True)

    @extend_schema(responses={204: None})
    def destroy(self, request: Request, id: str) -> Response:
        """Revoke a token."""
        revoke_token(actor=self.caller, token=get_object_or_404(self.caller.tokens, pk=id))
        return Response(status=HTTPStatus.NO_CONTENT)


class AccountViewSet(BaseViewSet):
    permission_classes = AUTHENTICATED_PERMISSIONS
    queryset = User.objects.none()
    lookup_value_regex = "[0-9]{1,18}"

    @extend_schema(parameters=[Search], responses=AccountSerializer(many=True))
    def list(self, request: Request) -> Response:
        """List the accounts with a verified email address. Restricted to operators."""
        return self.build_paginated_response(
            AccountSerializer, search.search_users(self.caller, **self.validate_query(Search))
        )

    @extend_schema(request=Vetting, responses=VettedAccountSerializer)
    def update(self, request: Request, id: str) -> Response:
        """Grant or revoke the custodian role. Restricted to operators."""
        user = get_object_or_404(search.search_users(self.caller), pk=id)
        vet_custodian(actor=self.caller, user=user, vetted=self.validate_body(Vetting)["is_custodian"])
        return self.build_response(VettedAccountSerializer, user)

    @extend_schema(request=ResetReason, responses={204: None})
    @action(detail=True, methods=["post"], url_path="reset-second-factor")
    def reset_second_factor(self, request: Request, id: str) -> Response:
        """Delete an account's authenticator, recovery codes, sessions and tokens. Restricted to operators."""
        user = get_object_or_404(search.search_users(self.caller), pk=id)
        reset_second_factor(actor=self.caller, user=user, **self.validate_body(ResetReason))
        return Response(status=HTTPStatus.NO_CONTENT)
