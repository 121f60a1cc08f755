"""Views for team actions on a study, and for custodians' unblinding decisions."""

from collections.abc import Callable
from http import HTTPStatus
from typing import Any

from django.http import HttpResponse
from django.urls import reverse
from django.utils import timezone

from registry import permissions
from registry.actions import plans, studies, submissions, unblinding
from registry.core.studies import lifecycle
from registry.core.studies.lifecycle import ConflictError, Transition
from registry.forms.actions import AmendForm, DoiForm, LockForm, ReasonForm
from registry.models import Approval, Cohort, Study
from registry.queries import objects, related_studies, search
from registry.queries.plan_versions import format_proposal_diff
from registry.views.base import ActionView
from registry.views.page_state import DisplayedState


class StudyActionView(ActionView):
    transition: Transition | None = None
    action_function: Callable[..., object]
    """The action to call. The form's cleaned data are passed as keyword arguments."""

    restores_input = True

    def get_object(self) -> Study:
        if self.get_submitted_data() and objects.find_discarded_draft(self.user, self.kwargs["id"]):
            raise ConflictError("Nothing was saved, because the draft was discarded after you opened the page.")
        return objects.get_team_study(self.user, self.kwargs["id"])

    def require_action_allowed(self) -> None:
        if self.transition:
            lifecycle.get_next_state(self.object.state, self.transition)

    def perform_action(self, form: Any) -> str:
        self.action_function(actor=self.user, study=self.object, **form.cleaned_data)
        return self.object.get_absolute_url()


def _get_proposal_digest(study: Study) -> str:
    return study.proposal.digest if study.proposal else ""


class _LockProposalView(StudyActionView):
    template_name = "studies/lock.html"

    def require_action_allowed(self) -> None:
        super().require_action_allowed()
        proposal = self.object.proposal
        if not proposal or not proposal.preflight.permits_lock:
            raise ConflictError("No plan with a passing preflight is waiting to be locked.")

    def get_displayed_state(self) -> DisplayedState:
        return {
            "the locked plan": self.object.current_plan.version,
            "the proposed plan": _get_proposal_digest(self.object),
            "the post hoc status": self.would_be_post_hoc(),
        }

    def get_initial(self) -> dict[str, Any]:
        return {"digest": _get_proposal_digest(self.object)}

    def form_invalid(self, form: Any, status: HTTPStatus = HTTPStatus.BAD_REQUEST) -> HttpResponse:
        """Render `form` with `status`. On a conflict, bind its `digest` to the proposal that the page now displays."""
        if status == HTTPStatus.CONFLICT:
            form.data = form.data.copy()
            form.data["digest"] = _get_proposal_digest(self.object)
        return super().form_invalid(form, status)

    def get_diff(self) -> str:
        return format_proposal_diff(self.object)

    def would_be_post_hoc(self) -> bool:
        proposal = self.object.proposal
        return bool(proposal) and related_studies.is_post_hoc(
            related_studies.find_related_analyses(proposal), timezone.now()
        )


class LockView(_LockProposalView):
    transition, form_class, action_function = Transition.LOCK, LockForm, staticmethod(plans.lock_plan)
    heading = button_label = "Lock the plan"
    explanation = (
        "Its digest enters the public ledger, and the study becomes public whatever it finds. "
        "Until the unblinding is approved you can still amend or withdraw it. Both are recorded publicly."
    )
    success_message = "The plan is locked. Save its receipt."


class AmendView(_LockProposalView):
    transition, form_class, action_function = Transition.AMEND, AmendForm, staticmethod(plans.amend_plan)
    heading = button_label = "Lock the amendment"
    explanation = "It becomes the next version, shown with this diff and your reason. Any open request is voided."
    success_message = "The amendment is locked. Save its receipt."


class DiscardView(StudyActionView):
    template_name = "studies/discard.html"
    action_function, is_destructive = staticmethod(submissions.discard_proposal), True

    def get_object(self) -> Study:
        study = super().get_object()
        noun, consequence = (
            ("amendment", "The locked plan is unchanged.")
            if study.locked_at
            else ("draft", "No outcomes were unblinded.")
        )
        self.heading = self.button_label = f"Discard the {noun}"
        self.explanation = f"It was never locked, and only your team saw it. {consequence}"
        self.success_message = f"The {noun} is discarded."
        return study

    def require_action_allowed(self) -> None:
        if not self.object.proposal:
            raise ConflictError("The plan is locked, and there is no proposed amendment to discard.")

    def get_displayed_state(self) -> DisplayedState:
        return {
            "the locked plan": self.object.current_plan.version,
            "the proposed plan": _get_proposal_digest(self.object),
        }

    def perform_action(self, form: Any) -> str:
        self.object.refresh_from_db()
        self.require_action_allowed()
        redirect_url = super().perform_action(form)
        return redirect_url if self.object.locked_at else reverse("workspace")


class RequestUnblindingView(StudyActionView):
    template_name = "studies/request.html"
    transition, action_function = Transition.REQUEST, staticmethod(unblinding.request_unblinding)
    heading = button_label = "Request unblinding"
    explanation = (
        "Each cohort's custodian is notified by email. Once the last one approves, the locked plan runs once. "
        "It can then be neither amended nor withdrawn."
    )
    success_message = "The request was sent to the custodians."

    def require_action_allowed(self) -> None:
        super().require_action_allowed()
        unblinding.require_passed_preflight(self.object.current_plan)

    def get_displayed_state(self) -> DisplayedState:
        return {
            "the locked plan": self.object.current_plan.version,
            "the proposed amendment": _get_proposal_digest(self.object),
            "the unblinding request": self.object.current_plan.approvals.count(),
            "the post hoc status": self.is_post_hoc(),
        }

    def is_post_hoc(self) -> bool:
        plan = self.object.current_plan
        return bool(plan.locked_at) and related_studies.is_post_hoc(
            related_studies.find_related_analyses(plan), plan.locked_at
        )


class WithdrawView(StudyActionView):
    transition, form_class, action_function = Transition.WITHDRAW, ReasonForm, staticmethod(studies.withdraw_study)
    heading = button_label = "Withdraw the study"
    explanation = "The study is closed, and stays in the registry with your reason. This cannot be undone."
    is_destructive = True
    success_message = "The study is withdrawn."

    def get_displayed_state(self) -> DisplayedState:
        return {"the locked plan": self.object.current_plan.version, "the study's state": self.object.state}


class LiftEmbargoView(StudyActionView):
    action_function = staticmethod(studies.lift_embargo)
    heading = button_label = "End the embargo"
    explanation = "The plan, the signature and any results become public today. This cannot be undone."
    success_message = "The study is public."

    def require_action_allowed(self) -> None:
        if not self.object.is_embargoed:
            raise ConflictError("The study is not under embargo.")

    def get_displayed_state(self) -> DisplayedState:
        return {
            "the embargo": self.object.is_embargoed,
            "the locked plan": self.object.current_plan.version,
            "the study's state": self.object.state,
        }

    def perform_action(self, form: Any) -> str:
        self.require_action_allowed()
        return super().perform_action(form)


class AddPublicationView(StudyActionView):
    form_class, action_function = DoiForm, staticmethod(studies.add_publication)
    heading = button_label = "Add a publication"
    explanation = "Readers and journals can then find the study by the paper's DOI. It cannot be removed."
    success_message = "The publication is added."

    def perform_action(self, form: Any) -> str:
        if self.object.publications.filter(doi=studies.normalize_doi(form.cleaned_data["doi"])).exists():
            self.success_message = "The study already lists that publication."
        return super().perform_action(form)


class _DecisionView(ActionView):
    template_name = "studies/decide.html"
    restores_input = True

    def get_object(self) -> Study:
        self.approval: Approval = objects.get_approval(self.user, self.kwargs["id"])
        permissions.require_approver(self.user, self.approval)
        return self.approval.plan.study

    def require_action_allowed(self) -> None:
        if not permissions.get_pending_approvals(self.user).contains(self.approval):
            raise ConflictError("The unblinding request is no longer open. The study page shows its outcome.")

    def get_displayed_state(self) -> DisplayedState:
        return {"the unblinding request": (self.approval.state, self.approval.voided_at)}

    def get_other_plans(self) -> Any:
        other_studies = related_studies.get_studies_on_cohorts(
            Cohort.objects.filter(pk=self.approval.cohort_id)
        ).exclude(pk=self.object.pk)
        return search.annotate_readability(other_studies, self.user)


class ApproveView(_DecisionView):
    heading, button_label = "Decide on the unblinding", "Approve the unblinding"
    explanation = (
        "Your approval is for this version of the plan, on this cohort. The last approval starts the evaluation, "
        "and cannot be revoked. Only aggregate results are released."
    )
    success_message = "You have approved the unblinding."

    def get_displayed_state(self) -> DisplayedState:
        return {
            **super().get_displayed_state(),
            "the minimum group size": self.approval.cohort.minimum,
            "the list of other plans": list(self.get_other_plans().values_list("pk", "plan", "unblinded_at")),
            "the post hoc status": self.object.post_hoc,
        }

    def perform_action(self, form: Any) -> str:
        unblinding.approve_unblinding(actor=self.user, approval=self.approval)
        return self.object.get_absolute_url()


class DeclineView(_DecisionView):
    form_class, is_destructive = ReasonForm, True
    heading = button_label = "Decline the unblinding"
    explanation = "The study returns to the locked state. Its team can amend it, request again, or withdraw it."
    success_message = "You have declined the unblinding."

    def perform_action(self, form: Any) -> str:
        unblinding.decline_unblinding(actor=self.user, approval=self.approval, **form.cleaned_data)
        return self.object.get_absolute_url()
