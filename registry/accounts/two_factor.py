"""Two-factor authentication, which custodians and operators need for both sessions and API tokens."""

from typing import Any

from allauth.mfa.adapter import DefaultMFAAdapter
from allauth.mfa.models import Authenticator
from allauth.mfa.signals import authenticator_added, authenticator_used
from django.conf import settings
from django.db.models import QuerySet
from django.dispatch import receiver
from django.http import HttpRequest

from registry import keys
from registry.models import Token, User

SESSION_KEY = "second_factor_of"


class EncryptingMfaAdapter(DefaultMFAAdapter):
    """An MFA adapter that encrypts authenticator secrets and recovery code seeds, which allauth stores as plaintext."""

    def encrypt(self, text: str) -> str:
        return keys.load_notes_cipher().encrypt(text.encode()).decode()

    def decrypt(self, encrypted_text: str) -> str:
        return keys.load_notes_cipher().decrypt(encrypted_text).decode()


def is_required(user: User) -> bool:
    return (user.is_custodian or user.is_operator) and not settings.DEMO


def get_authenticators(user: User) -> QuerySet[Authenticator]:
    return Authenticator.objects.filter(user=user, type=Authenticator.Type.TOTP)


def count_recovery_codes(user: User) -> int:
    """Return the number of recovery codes that `user` has not used."""
    authenticator = Authenticator.objects.filter(user=user, type=Authenticator.Type.RECOVERY_CODES).first()
    return len(authenticator.wrap().get_unused_codes()) if authenticator else 0


def get_required_step(request: HttpRequest, user: User) -> str | None:
    """Return the URL name of the two-factor step that `user` must complete in this session, or None."""
    if not is_required(user):
        return None
    if not get_authenticators(user).exists():
        return "mfa_activate_totp"
    return None if request.session.get(SESSION_KEY) == user.pk else "mfa_reauthenticate"


def is_token_trusted(token: Token) -> bool:
    """Return whether `token` was created after its user enabled two-factor authentication, or the user does not need
    it.

    An older token may have been created by someone who had only the password.
    """
    return (
        not is_required(token.user) or get_authenticators(token.user).filter(created_at__lte=token.created_at).exists()
    )


@receiver([authenticator_added, authenticator_used])
def _mark_session_verified(request: HttpRequest, user: User, **details: Any) -> None:
    request.session[SESSION_KEY] = user.pk
