"""Actions that create and revoke API tokens."""

import secrets

from registry.core.studies.lifecycle import ConflictError
from registry.models import Token, User


def create_token(*, actor: User, name: str) -> tuple[Token, str]:
    """Create an API token called `name` for `actor`, and return it with its secret.

    Only the secret's hash is stored.
    """
    secret = f"prespec_{secrets.token_urlsafe(32)}"
    token, is_new = Token.objects.get_or_create(user=actor, name=name, defaults={"digest": Token.hash_secret(secret)})
    if not is_new:
        raise ConflictError(f"You already have a token named '{name}'. Revoke it, or choose another name.")
    return token, secret


def revoke_token(*, actor: User, token: Token) -> None:
    actor.tokens.filter(pk=token.pk).delete()


def revoke_all_tokens(*, user: User) -> int:
    """Revoke every token of `user`, and return the number revoked."""
    revoked_count, _ = user.tokens.all().delete()
    return revoked_count
