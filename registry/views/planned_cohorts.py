"""The page on which a custodian registers a planned cohort."""

from typing import Any

from registry import permissions
from registry.actions.planned_cohorts import register_planned_cohort
from registry.forms.planned_cohorts import EXAMPLE_COHORT, PlannedCohortForm
from registry.views.base import ActionView


class PlanCohortView(ActionView):
    template_name, form_class = "cohorts/plan.html", PlannedCohortForm
    heading, button_label = "Register a planned cohort", "Register the cohort"
    explanation = (
        "By registering it you state that its specimens are not yet assayed. Plans can be locked against it at once. "
        "Its cohort.yaml is public and permanent, and your later deposit must have the same design, covariates, "
        "treatment and endpoints."
    )
    success_message = "The planned cohort is registered."
    restores_input = True
    extra_context = {"example": EXAMPLE_COHORT}

    def get_object(self) -> None:
        permissions.require_vetted(self.user)

    def process_form(self, form: Any) -> str:
        self.spec = form.load_cohort_spec()
        return super().process_form(form)

    def perform_action(self, form: Any) -> str:
        cohort = register_planned_cohort(actor=self.user, spec=self.spec, minimum=form.cleaned_data["minimum"])
        return cohort.get_absolute_url()
