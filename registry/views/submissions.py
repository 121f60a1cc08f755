"""Views that register a signature and submit a plan."""

from typing import Any

from registry.accounts import rate_limits
from registry.actions.signatures import check_new_signatures
from registry.actions.submissions import resubmit_study, submit_signature, submit_study
from registry.core.studies import lifecycle
from registry.core.studies.submissions import Submission
from registry.forms.uploads import SignatureForm, StudyUploadForm
from registry.models import Plan, Study
from registry.queries import objects
from registry.views.base import ActionView
from registry.views.page_state import DisplayedState


class RegisterSignatureView(ActionView):
    form_class = SignatureForm
    heading, button_label = "Register a signature", "Lock the signature"
    explanation = (
        "A signature specifies how the score is calculated. Once locked it cannot change.  "
        "Only your team sees it, until a public study uses it."
    )
    success_message = "The signature is locked."
    restores_input = True

    def get_form_kwargs(self) -> dict[str, Any]:
        return super().get_form_kwargs() | {"user": self.user}

    def process_form(self, form: SignatureForm) -> str:
        self.spec = form.load_signature()
        check_new_signatures(self.spec, actor=self.user, team=form.cleaned_data.get("team"))
        return super().process_form(form)

    def perform_action(self, form: SignatureForm) -> str:
        return submit_signature(actor=self.user, team=form.cleaned_data.get("team"), spec=self.spec).get_absolute_url()


class PlanSubmissionView(ActionView):
    """A view that creates a study, or proposes a plan for the study whose id is in the URL."""

    button_label = "Save and run the preflight"

    def get_object(self) -> Study | None:
        """Return the study in the URL, if any. A submitted form also finds a discarded draft, which it can restore."""
        if "id" not in self.kwargs:
            return None
        discarded_draft = objects.find_discarded_draft(self.user, self.kwargs["id"])
        if discarded_draft and self.get_submitted_data():
            return discarded_draft
        return objects.get_team_study(self.user, self.kwargs["id"])

    def get_latest_plan(self) -> Plan:
        return self.object.proposal or self.object.current_plan

    def get_displayed_state(self) -> DisplayedState:
        return {"the plan": self.get_latest_plan().digest, "the study's state": self.get_stage()} if self.object else {}

    def get_stage(self) -> str:
        """Return `draft`, `discarded` or `locked`, which determines what saving a plan does to the study."""
        return "locked" if self.object.locked_at else "draft" if self.object.proposal else "discarded"

    def require_action_allowed(self) -> None:
        if self.object:
            lifecycle.get_next_state(self.object.state, lifecycle.Transition.PROPOSE)

    def get_form_kwargs(self) -> dict[str, Any]:
        return super().get_form_kwargs() | {"user": self.user}

    def get_form(self, form_class: Any = None) -> Any:
        form = super().get_form(form_class)
        if self.object:
            form.fields.pop("team", None)
        return form

    def process_form(self, form: Any) -> str:
        self.submission: Submission = form.build_submission()
        team = self.object.team if self.object else form.cleaned_data.get("team")
        check_new_signatures(self.submission.signature, self.submission.comparator, actor=self.user, team=team)
        return super().process_form(form)

    def perform_action(self, form: Any) -> str:
        rate_limits.consume_rate_limit("preflights", self.request)
        if self.object:
            resubmit_study(actor=self.user, study=self.object, submission=self.submission)
        else:
            self.object = submit_study(actor=self.user, team=form.cleaned_data.get("team"), submission=self.submission)
        return self.object.get_absolute_url()


class UploadStudyView(PlanSubmissionView):
    template_name = "studies/upload.html"
    form_class = StudyUploadForm
    heading = "Upload study files"
    explanation = "The signatures are locked and visible only to your team. The plan is checked but not locked."
