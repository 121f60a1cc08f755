"""The action with which a custodian withdraws an approval before the unblinding."""

from registry import ledger, notifications, permissions
from registry.core.studies.lifecycle import ConflictError
from registry.models import Approval, Event, User


@ledger.write_transaction()
def withdraw_approval(*, actor: User, approval: Approval) -> None:
    """Void `approval` as the custodian `actor`, and replace it with a pending one.

    The other cohorts' decisions are unchanged.
    """
    approval.refresh_from_db()
    permissions.require_approver(actor, approval)
    if approval.withdrawn_by == actor:
        return
    require_withdrawable(actor, approval)
    plan, cohort = approval.plan, approval.cohort
    entry = ledger.append_entry(Event.APPROVAL_WITHDRAWN, plan.study_id, {"plan": plan.digest, "cohort": cohort.digest})
    approval.voided_at, approval.withdrawn_by = entry.time, actor
    approval.save()
    plan.approvals.create(cohort=cohort, requested_at=approval.requested_at)
    recipients = {*plan.study.team.members.all(), *permissions.get_approvers(plan.study, cohort)} - {actor}
    text = f"A custodian of {cohort.pk} withdrew its approval. The request waits for a new decision."
    notifications.notify_users(recipients, plan.study, "an approval was withdrawn", text)


def require_withdrawable(user: User, approval: Approval) -> None:
    if permissions.get_withdrawable_approvals(user).contains(approval):
        return
    if approval.withdrawn_by_id:
        raise ConflictError(f"The approval for cohort {approval.cohort_id} is already withdrawn.")
    if approval.voided_at or approval.state != Approval.State.APPROVED:
        raise ConflictError(
            f"The approval for cohort {approval.cohort_id} is not in effect, so it cannot be withdrawn."
        )
    raise ConflictError("The study is already unblinded, so the approval can no longer be withdrawn.")
