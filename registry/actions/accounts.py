"""Actions on user accounts: vetting, creation and the recovery of credentials."""

from allauth.account.models import EmailAddress
from allauth.mfa.models import Authenticator

from registry import ledger, notifications, permissions
from registry.accounts import sessions
from registry.actions.studies import require_reason
from registry.actions.tokens import revoke_all_tokens
from registry.core.ledger.digests import compute_digest
from registry.core.studies.lifecycle import ConflictError
from registry.models import Event, User
from registry.queries.planned_cohorts import IS_USABLE


@ledger.write_transaction()
def vet_custodian(*, actor: User, user: User, vetted: bool = True) -> None:
    """Grant the custodian role to `user`, or revoke it if `vetted` is false. `actor` must be an operator."""
    permissions.require_operator(actor)
    is_changed = User.objects.filter(pk=user.pk).exclude(is_custodian=vetted).update(is_custodian=vetted)
    user.is_custodian = vetted
    if not is_changed:
        return
    if vetted:
        notifications.queue_email([user.email], "You are a custodian", "You can now deposit cohorts.", "/cohorts/")
    else:
        text = "The operator revoked your custodian role. You can no longer deposit cohorts or decide on unblindings."
        notifications.queue_email([user.email], "You are no longer a custodian", text, "/account/")
    change = "restored" if vetted else "revoked"
    for cohort in user.cohorts.filter(IS_USABLE):
        text = f"The operator {change} the custodian role of one of this cohort's custodians."
        notifications.notify_custodians(cohort, f"a custodian's role was {change}", text, exclude=[user])


@ledger.write_transaction()
def create_account(*, email: str, name: str, password: str, operator: bool = False) -> User:
    """Create an account with a verified `email` and `password`.

    If the account exists, reset its password and revoke its API tokens. `name` applies only to a new account. If
    `operator` is true, the account is granted the operator role. No permission is checked, because the caller has shell
    access to the server.
    """
    user, _ = User.objects.get_or_create(email=email.lower(), defaults={"name": name})
    user.is_operator |= operator
    user.set_password(password)
    user.save()
    revoke_all_tokens(user=user)
    EmailAddress.objects.update_or_create(user=user, email=user.email, defaults={"verified": True, "primary": True})
    return user


@ledger.write_transaction()
def reset_second_factor(*, actor: User | None, user: User, reason: str) -> None:
    """Delete the authenticator, recovery codes, sessions and API tokens of `user`.

    `actor` is an operator other than `user`, or None for a caller with shell access to the server. `reason` is
    required, and is recorded with the reset.
    """
    if actor is not None:
        permissions.require_operator(actor)
        if actor == user:
            raise ConflictError("You cannot reset your own second factor. Replace it on your account page.")
    reason = require_reason(reason)
    deleted_count, _ = Authenticator.objects.filter(user=user).delete()
    if not deleted_count:
        raise ConflictError(f"{user.email} has no second factor to reset.")
    revoke_all_tokens(user=user)
    sessions.delete_user_sessions(user.pk)
    digests = {"reset": compute_digest({"user": user.pk, "by": actor.pk if actor else None, "reason": reason})}
    entry = ledger.append_entry(Event.SECOND_FACTOR_RESET, ledger.REGISTRY_SUBJECT, digests)
    user.second_factor_resets.create(reset_by=actor, reason=reason, reset_at=entry.time)
    text = (
        "The operator reset your two-factor authentication, ended your sessions and revoked your API tokens. "
        "Sign in and set up an authenticator app. If you did not ask for this, contact the operator immediately."
    )
    notifications.queue_email([user.email], "Your second factor was reset", text, "/account/")
    operators = User.objects.filter(is_operator=True, is_active=True).exclude(pk=user.pk)
    notifications.queue_email(
        [operator.email for operator in operators if operator != actor],
        "A second factor was reset",
        f"The second factor of account {user.pk} was reset. Its page gives the reason.",
        f"/people/{user.pk}/reset-second-factor/",
    )


def cancel_email_changes(*, email: str) -> None:
    """Cancel every unconfirmed change of an account's address to `email`."""
    EmailAddress.objects.filter(email=email.lower(), verified=False, primary=False).delete()
