"""The page on which a custodian withdraws an approval."""

from typing import Any

from registry import permissions
from registry.actions.approval_withdrawal import require_withdrawable, withdraw_approval
from registry.models import Study
from registry.queries import objects
from registry.views.base import ActionView


class WithdrawApprovalView(ActionView):
    heading = button_label = "Withdraw the approval"
    is_destructive = True
    success_message = "The approval is withdrawn."

    def get_object(self) -> Study:
        self.approval = objects.get_approval(self.user, self.kwargs["id"])
        permissions.require_approver(self.user, self.approval)
        self.explanation = (
            f"The study cannot run until a custodian of {self.approval.cohort} approves it again. "
            "Until then, you can also decline. Its team is notified, and the ledger records the withdrawal."
        )
        return self.approval.plan.study

    def require_action_allowed(self) -> None:
        require_withdrawable(self.user, self.approval)

    def perform_action(self, form: Any) -> str:
        withdraw_approval(actor=self.user, approval=self.approval)
        return self.object.get_absolute_url()
