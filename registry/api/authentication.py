"""API authentication by bearer token or session cookie."""

from typing import Any

from drf_spectacular.extensions import OpenApiAuthenticationExtension
from rest_framework import authentication
from rest_framework.exceptions import AuthenticationFailed, PermissionDenied
from rest_framework.request import Request

from registry.accounts import two_factor
from registry.models import Token, User


class TokenAuthentication(authentication.TokenAuthentication):
    keyword = "Bearer"

    def authenticate_credentials(self, key: str) -> tuple[User, Token]:
        token = Token.objects.select_related("user").filter(digest=Token.hash_secret(key), user__is_active=True).first()
        if token is None:
            raise AuthenticationFailed("The token is unknown, or was revoked. Create one on your account page.")
        if not two_factor.is_token_trusted(token):
            raise PermissionDenied(
                "Custodians and operators need two-factor authentication. Set it up, then create a new token."
            )
        return token.user, token


class SessionAuthentication(authentication.SessionAuthentication):
    def authenticate(self, request: Request) -> tuple[User, None] | None:
        credentials = super().authenticate(request)
        if credentials and two_factor.get_required_step(request, credentials[0]):
            raise PermissionDenied("Custodians and operators need two-factor authentication. Sign in with it.")
        return credentials


class TokenScheme(OpenApiAuthenticationExtension):
    target_class = TokenAuthentication
    name = "token"

    def get_security_definition(self, auto_schema: Any) -> dict[str, str]:
        return {"type": "http", "scheme": "bearer"}


class SessionScheme(OpenApiAuthenticationExtension):
    target_class = SessionAuthentication
    name = "session"

    def get_security_definition(self, auto_schema: Any) -> dict[str, str]:
        return {"type": "apiKey", "in": "cookie", "name": "sessionid"}
