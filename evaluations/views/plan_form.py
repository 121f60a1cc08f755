"""The view of the guided plan form."""

import re
from itertools import groupby
from typing import Any

from django.http import HttpResponse

from evaluations.core.metrics import METRICS
from registry.actions.idempotency import IdempotencyKey, find_result, store_result
from registry.core.base.errors import Problem
from registry.core.studies.lifecycle import ConflictError, Transition, is_transition_allowed
from registry.core.studies.plan_diff import format_plan_diff
from registry.core.studies.plan_labels import format_plan_problem
from registry.core.studies.plan_merge import merge_plans
from registry.forms.plan import PlanForm
from registry.forms.plan_serialization import convert_to_form_data
from registry.models import Plan, Study
from registry.views.page_state import STATE_FIELD, StalePageError
from registry.views.submissions import PlanSubmissionView
from registry.views.unsaved_input import FORM_ID_FIELD, generate_form_id

_HYPOTHESIS_METRICS = [metric for metric in METRICS.values() if metric.claim != "none"]
METRIC_CHOICES = [
    (family.replace("-", " ").replace("_", " ").capitalize(), [(metric.name, metric.title) for metric in metrics])
    for family, metrics in groupby(_HYPOTHESIS_METRICS, key=lambda metric: metric.family)
]


_STAGE_CHANGE_MESSAGES = {
    "draft": "Nothing was saved, because the draft was discarded and restored after you opened this page.",
    "discarded": "Nothing was saved, because the draft was discarded after you opened this page. Saving restores it.",
    "locked": "Nothing was saved, because the plan was locked after you opened this page. "
    "Saving proposes an amendment.",
}
_MERGE_MESSAGE = (
    "Your changes are not saved yet, because the plan changed after you opened this page. "
    "The form now combines both sets of changes."
)
_NEW_STUDY_TOKEN = "new"  # noqa: S105


class PlanFormView(PlanSubmissionView):
    """The plan form. Its state token names the base plan, which the edits apply to, and the study's stage.

    Each save stores a new token under the form's id, which overrides the submitted token. A user who goes back and
    saves again therefore edits the draft that the form created, and does not conflict with their own save.
    """

    template_name = "studies/plan_form.html"
    form_class = PlanForm
    restores_input = True
    concurrent_diff = ""
    """The diff from the base plan to the latest plan, when an edit conflict is reported."""

    @property
    def idempotency_key(self) -> IdempotencyKey | None:
        """Return None for a form with an id, whose repeated submission proposes the same plan and changes nothing."""
        return None if FORM_ID_FIELD in self.request.POST else super().idempotency_key

    def get_object(self) -> Study | None:
        if "id" in self.kwargs:
            return super().get_object()
        base_plan, _ = self._find_base()
        if base_plan is None:
            return None
        study = base_plan.study
        is_editable = (study.locked_at or study.proposal) and is_transition_allowed(study.state, Transition.PROPOSE)
        is_same_team = self.get_submitted_data().get("team", study.team_id) == study.team_id
        return study if is_editable and is_same_team else None

    def get_form_kwargs(self) -> dict[str, Any]:
        query = self.request.GET
        document = {"signature": query.get("signature", ""), "cohorts": query.getlist("cohort")}
        if self.object:
            document = (self._find_base()[0] or self.get_latest_plan()).document
        return super().get_form_kwargs() | {"document": document, "metrics": METRIC_CHOICES}

    def get_page_fields(self) -> dict[str, str]:
        if self.is_stale:
            # A new id has no stored token, so the current plan becomes the base.
            return {STATE_FIELD: self._build_token(), FORM_ID_FIELD: generate_form_id(self.user.pk)}
        return super().get_page_fields() | {STATE_FIELD: self._get_base_token() or self._build_token()}

    def format_problem(self, problem: Problem) -> str:
        return format_plan_problem(problem)

    def form_valid(self, form: PlanForm) -> HttpResponse:
        if form.is_unfinished:
            return self.render_to_response(self.get_context_data(form=form))
        return super().form_valid(form)

    def require_current_page(self) -> None:
        base_plan, base_stage = self._find_base()
        if self.object is None or base_plan is None:
            return
        self.require_action_allowed()
        if base_stage != self.get_stage():
            raise StalePageError(_STAGE_CHANGE_MESSAGES[self.get_stage()])
        if self.get_latest_plan().document not in (base_plan.document, self.submission.plan.to_document()):
            raise StalePageError(_MERGE_MESSAGE)

    def perform_action(self, form: PlanForm) -> str:
        if self.object and "id" not in self.kwargs:
            self.success_message = "The plan is saved in the study that this form had already created."
        redirect_url = super().perform_action(form)
        if form_id := self.request.POST.get(FORM_ID_FIELD):
            store_result(actor=self.user, key=form_id, result=self._build_token())
        return redirect_url

    def handle_conflict(self, form: PlanForm, error: ConflictError) -> HttpResponse:
        base_plan, _ = self._find_base()
        if isinstance(error, StalePageError) and base_plan:
            saved_document = self.get_latest_plan().document
            merge = merge_plans(
                base=base_plan.document, saved=saved_document, submitted=self.submission.plan.to_document()
            )
            options: dict[str, Any] = {"document": merge.document, "data": convert_to_form_data(merge.document)}
            form = PlanForm(**self.get_form_kwargs() | options)
            form.fields.pop("team", None)
            form.add_merge_errors(merge, saved_document)
            self.concurrent_diff = format_plan_diff(base_plan.document, saved_document)
        return super().handle_conflict(form, error)

    def _build_token(self) -> str:
        return f"{self.get_latest_plan().pk}:{self.get_stage()}" if self.object else _NEW_STUDY_TOKEN

    def _get_base_token(self) -> str:
        data = self.get_submitted_data()
        stored_token = find_result(actor=self.user, key=data.get(FORM_ID_FIELD, "")) if FORM_ID_FIELD in data else None
        return stored_token or data.get(STATE_FIELD, "")

    def _find_base(self) -> tuple[Plan | None, str]:
        """Return the plan and the stage named by the form's base token.

        The plan is None if the token is malformed, or names no plan of this study that the user's teams own.
        """
        match = re.fullmatch(r"([0-9]{1,18}):(\w+)", self._get_base_token())
        if match is None:
            return None, ""
        plans = Plan.objects.filter(pk=match[1], study__team__members=self.user)
        if "id" in self.kwargs:
            plans = plans.filter(study=self.kwargs["id"].upper())
        return plans.first(), match[2]
