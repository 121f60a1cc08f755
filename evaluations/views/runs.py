"""The page on which an operator resumes a failed run."""

from typing import Any

from evaluations.actions.evaluations import require_resumable, resume_run
from registry import permissions
from registry.queries import objects
from registry.views.base import ActionView


class ResumeRunView(ActionView):
    template_name = "studies/resume.html"
    button_label = "Resume the evaluation"
    explanation = (
        "The same locked plan runs again, under the same approvals. The ledger records that it was resumed, and its "
        "team and custodians are notified. First fix the cause of the failure, which is in the worker's log."
    )
    success_message = "The evaluation is queued."

    def get_object(self) -> None:
        """Require an operator, and load the study into `self.study`.

        Return None, because the page would otherwise show the study's title, which an embargo hides from the operator.
        """
        permissions.require_operator(self.user)
        self.study = objects.get_listed_study(self.user, self.kwargs["id"])
        self.heading = f"Resume the evaluation of {self.study.pk}"

    def require_action_allowed(self) -> None:
        require_resumable(self.study)

    def perform_action(self, form: Any) -> str:
        resume_run(actor=self.user, study=self.study)
        return self.study.get_absolute_url()
