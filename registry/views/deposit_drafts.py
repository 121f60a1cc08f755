"""The pages on which a custodian maps the columns of a draft deposit, and confirms or deletes it."""

from typing import Any

from django.urls import reverse

from registry.actions import deposit_drafts
from registry.core.specs.cohort import CohortSpec
from registry.core.specs.stored import load_stored
from registry.core.studies.lifecycle import ConflictError
from registry.forms.column_mapping import ColumnsForm, ConfirmDepositForm, SampleTableForm, ValuesForm
from registry.models import Cohort, DepositDraft
from registry.queries import objects
from registry.views.base import ActionView


class _DraftView(ActionView):
    def get_object(self) -> Cohort:
        cohort = objects.get_custodian_cohort(self.user, self.kwargs["id"])
        self.draft = DepositDraft.objects.filter(cohort=cohort).first()
        return cohort

    def require_action_allowed(self) -> None:
        deposit_drafts.get_editable_draft(self.object)

    def get_displayed_state(self) -> dict[str, Any]:
        revision = DepositDraft.objects.filter(cohort=self.object).values_list("revision", flat=True).first()
        return {"the deposit": revision}


class _MappingView(_DraftView):
    step_name = ""
    """The key of this form's data in `DepositDraft.answers`."""

    def get_guided_draft(self) -> DepositDraft:
        if self.draft is None or not self.draft.is_guided:
            raise ConflictError("The deposit has no columns to map: its cohort.yaml is fixed.")
        return self.draft

    def get_initial(self) -> dict[str, Any]:
        return dict(self.get_guided_draft().answers.get(self.step_name, {}))

    def list_paths(self) -> list[str]:
        return list(self.object.files.values_list("path", flat=True))


class ChooseSampleTableView(_MappingView):
    form_class, step_name = SampleTableForm, "table"
    heading, button_label = "Choose the sample table", "Read its columns"
    explanation = "A worker lists its columns. Any mapping that you have saved is discarded."

    def get_form_kwargs(self) -> dict[str, Any]:
        return super().get_form_kwargs() | {"paths": self.list_paths()}

    def perform_action(self, form: Any) -> str:
        deposit_drafts.choose_sample_table(actor=self.user, cohort=self.object, **form.cleaned_data)
        return self.object.get_absolute_url()


class MapColumnsView(_MappingView):
    template_name, form_class, step_name = "cohorts/map_columns.html", ColumnsForm, "columns"
    heading, button_label = "Map the columns", "Continue"
    explanation = "Your answers become the cohort's cohort.yaml, which is public. Check each suggested column."

    def get_form_kwargs(self) -> dict[str, Any]:
        profile = self.get_guided_draft().profile
        if profile is None:
            raise ConflictError("The sample table has not been read. The deposit's page shows the next step.")
        return super().get_form_kwargs() | {"profile": profile, "paths": self.list_paths()}

    def perform_action(self, form: Any) -> str:
        deposit_drafts.save_columns(actor=self.user, cohort=self.object, answers=form.cleaned_data)
        return reverse("cohort-values", args=[self.object.pk])


class MapValuesView(_MappingView):
    template_name, form_class, step_name = "cohorts/map_values.html", ValuesForm, "values"
    heading, button_label = "Map the values", "Compute the totals"
    explanation = "Prespec does not guess what a value means, because a wrong guess would invert every result."

    def get_form_kwargs(self) -> dict[str, Any]:
        draft = self.get_guided_draft()
        if "columns" not in draft.answers:
            raise ConflictError("The columns are not mapped. The deposit's page shows the next step.")
        return super().get_form_kwargs() | {"profile": draft.profile, "column_answers": draft.answers["columns"]}

    def perform_action(self, form: Any) -> str:
        deposit_drafts.save_values(
            actor=self.user, cohort=self.object, answers=form.cleaned_data, spec=form.build_spec()
        )
        return self.object.get_absolute_url()


class ConfirmDepositView(_DraftView):
    template_name, form_class = "cohorts/confirm.html", ConfirmDepositForm
    heading, button_label = "Check the totals", "Confirm the deposit"
    explanation = "Once you confirm, cohort.yaml and the blind summary are public, and can never be changed."
    success_message = "The cohort is deposited."

    def require_action_allowed(self) -> None:
        deposit_drafts.require_summary(deposit_drafts.get_editable_draft(self.object))

    def get_context_data(self, **context: Any) -> dict[str, Any]:
        if self.draft and (summary := self.draft.summary):
            spec = load_stored(CohortSpec, summary.spec_document)
            endpoints = [
                (name, spec.endpoints[name], totals) for name, totals in summary.exact_totals.endpoints.items()
            ]
            context |= {"summary": summary, "spec": spec, "endpoints": endpoints}
        return super().get_context_data(**context)

    def perform_action(self, form: Any) -> str:
        deposit_drafts.confirm_deposit(actor=self.user, cohort=self.object)
        return self.object.get_absolute_url()


class DeleteDepositView(_DraftView):
    heading = button_label = "Delete the deposit"
    explanation = (
        "Its files, its column mapping and the cells that its errors quote are deleted permanently. "
        "The ledger keeps only its id and the times of its entries."
    )
    is_destructive = True
    success_message = "The deposit is deleted."

    def require_action_allowed(self) -> None:
        deposit_drafts.require_deletable(self.object)

    def perform_action(self, form: Any) -> str:
        deposit_drafts.delete_deposit(actor=self.user, cohort=self.object)
        return reverse("workspace")
