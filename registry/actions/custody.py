"""Actions that change who the custodians of a cohort are. Each notifies the custodians whom it affects."""

from registry import ledger, notifications, permissions
from registry.core.base.errors import InputError, Problem
from registry.core.ledger.digests import compute_digest
from registry.core.studies.lifecycle import ConflictError
from registry.models import Cohort, Event, User
from registry.queries.custody import get_orphaned_cohorts, get_vetted_custodians


@ledger.write_transaction()
def add_custodian(*, actor: User, cohort: Cohort, email: str) -> None:
    refresh_and_require_custodian(actor, cohort)
    custodian = _find_vetted_custodian(email)
    if not permissions.is_custodian(custodian, cohort):
        text = "A custodian added another custodian. The cohort's page lists them all."
        notifications.notify_custodians(cohort, "a custodian was added", text, exclude=[actor])
        cohort.custodians.add(custodian)
        ledger.append_entry(Event.CUSTODIAN_ADDED, cohort.pk)
        _notify_new_custodian(custodian, cohort)


@ledger.write_transaction()
def remove_custodian(*, actor: User, cohort: Cohort, custodian: User) -> None:
    refresh_and_require_custodian(actor, cohort)
    if not cohort.custodians.filter(is_custodian=True).exclude(pk=custodian.pk).exists():
        raise ConflictError(f"Cohort {cohort.pk} must have at least one custodian. Add another first.")
    if cohort.custodians.contains(custodian):
        cohort.custodians.remove(custodian)
        ledger.append_entry(Event.CUSTODIAN_REMOVED, cohort.pk)
        text = "A custodian was removed. The cohort's page lists those who remain."
        notifications.notify_custodians(cohort, "a custodian was removed", text, exclude=[actor])
        if custodian != actor:
            text = "Another custodian removed you. You will no longer receive this cohort's unblinding requests."
            notifications.notify_users([custodian], cohort, "you are no longer a custodian", text)


@ledger.write_transaction()
def hand_over_cohort(*, actor: User, cohort: Cohort, email: str) -> None:
    """Make the vetted user with `email` the only custodian of `cohort`, which must have no vetted custodian.

    `actor` must be an operator, and cannot be the successor: the operator role alone gives no access to a cohort.
    """
    permissions.require_operator(actor)
    require_orphaned(cohort)
    successor = _find_vetted_custodian(email)
    if successor == actor:
        message = "An operator cannot hand a cohort over to their own account."
        raise InputError(Problem("own-account", message, "Choose another custodian.", key="email"))
    text = "The operator handed this cohort over to another custodian, because it had no vetted custodian."
    notifications.notify_users(cohort.custodians.all(), cohort, "the cohort was handed over", text)
    cohort.custodians.set([successor])
    digests = {"hand-over": compute_digest({"by": actor.pk, "successor": successor.pk})}
    ledger.append_entry(Event.CUSTODY_HANDED_OVER, cohort.pk, digests)
    _notify_new_custodian(successor, cohort)


def require_orphaned(cohort: Cohort) -> None:
    if not get_orphaned_cohorts().contains(cohort):
        raise ConflictError("Only an accepted cohort with no vetted custodian can be handed over by the operator.")


def refresh_and_require_custodian(actor: User, cohort: Cohort) -> None:
    """Reload `cohort` under the write lock, and raise PermissionDenied unless `actor` is one of its custodians."""
    cohort.refresh_from_db()
    permissions.require_custodian(actor, cohort)


def _find_vetted_custodian(email: str) -> User:
    custodian = get_vetted_custodians().filter(email__iexact=email).first()
    if custodian is None:
        message, hint = "No vetted custodian has that email address.", "The operator grants the custodian role."
        raise InputError(Problem("unknown-custodian", message, hint, key="email"))
    return custodian


def _notify_new_custodian(custodian: User, cohort: Cohort) -> None:
    text = "You will receive this cohort's unblinding requests."
    if pending_count := permissions.get_pending_approvals(custodian).filter(cohort=cohort).count():
        text += f" Requests that already wait for your decision: {pending_count}."
    notifications.notify_users([custodian], cohort, "you are a custodian", text)
