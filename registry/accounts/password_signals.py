"""The effect of a new password on API tokens. `RegistryConfig.ready` connects these receivers."""

from typing import Any

from django.contrib import messages
from django.http import HttpRequest

from registry import ledger, notifications
from registry.actions.tokens import revoke_all_tokens
from registry.models import User


@ledger.write_transaction()
def revoke_tokens_after_reset(request: HttpRequest, user: User, **details: Any) -> None:
    """Revoke the tokens of `user`, since whoever knew the old password could have created one."""
    if revoke_all_tokens(user=user):
        text = "Your API tokens were revoked, because your password was reset. Create new ones on your account page."
        messages.warning(request, text)
        notifications.queue_email([user.email], "Your API tokens were revoked", text, "/account/")


def warn_about_tokens_after_change(request: HttpRequest, user: User, **details: Any) -> None:
    if user.tokens.exists():
        text = "Your API tokens still work. If someone else knew your old password, revoke them on your account page."
        messages.warning(request, text)
