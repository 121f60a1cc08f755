"""The cohort page and the custodian action views."""

from typing import Any

from django import forms
from django.contrib.auth.decorators import login_required
from django.http import HttpRequest, HttpResponse
from django.urls import reverse
from django.views.decorators.csrf import csrf_exempt, csrf_protect
from django.views.decorators.http import require_safe

from registry import permissions
from registry.actions import cohorts, custody, sites
from registry.actions.planned_cohorts import require_awaiting_upload
from registry.core.studies.lifecycle import ConflictError
from registry.forms.accounts import HandOverForm
from registry.forms.actions import DepositForm, DestroyForm, EmailForm, MinimumForm
from registry.forms.planned_cohorts import FulfilmentForm
from registry.models import Cohort, DepositDraft
from registry.queries import objects, related_studies, search
from registry.queries.custody import get_orphaned_cohorts, get_other_deposits
from registry.vault.upload_encryption import EncryptingUploadHandler, index_uploads_by_path
from registry.views.auto_refresh import render_with_auto_refresh
from registry.views.base import ActionView
from registry.views.lists import paginate_rows


@require_safe
def show_cohort(request: HttpRequest, id: str) -> HttpResponse:
    listed_cohort = objects.get_cohort(request.user, id)
    context: dict[str, Any] = {
        "cohort": listed_cohort,
        "is_custodian": permissions.is_custodian(request.user, listed_cohort),
        "is_orphaned": get_orphaned_cohorts().contains(listed_cohort),
    }
    if listed_cohort.document:
        context["covariates"] = [
            (name, kind, listed_cohort.categories.get(name)) for name, kind in listed_cohort.spec.covariates.items()
        ]
    if context["is_custodian"]:
        studies = related_studies.get_studies_on_cohorts(Cohort.objects.filter(pk=listed_cohort.pk)).reverse()
        context |= {
            "awaited": permissions.get_pending_approvals(request.user)
            .filter(cohort=listed_cohort)
            .select_related("plan__study"),
            "withdrawable_approvals": permissions.get_withdrawable_approvals(request.user)
            .filter(cohort=listed_cohort)
            .select_related("plan__study"),
            "draft": DepositDraft.objects.filter(cohort=listed_cohort).first(),
            "other_deposits": get_other_deposits(listed_cohort),
            "plans": paginate_rows(request, search.annotate_readability(studies, request.user)),
            "decryptions": paginate_rows(
                request, listed_cohort.decryptions.select_related("study__team"), "decryptions"
            ),
        }
    return render_with_auto_refresh(
        request, "cohorts/cohort.html", context, is_working=listed_cohort.state == Cohort.State.UPLOADED
    )


@csrf_exempt
@login_required
def deposit_cohort_view(request: Any, **url_arguments: str) -> Any:
    """Install the encrypting upload handler, then run the deposit view. The CSRF check is deferred because it reads the
    body.
    """
    if "id" in url_arguments:
        objects.get_custodian_cohort(request.user, url_arguments["id"])
    permissions.require_vetted(request.user)
    request.upload_handlers = [EncryptingUploadHandler(request)]
    view = _FulfilmentView if "id" in url_arguments else _DepositView
    return csrf_protect(view.as_view())(request, **url_arguments)


class _DepositView(ActionView):
    template_name = "cohorts/deposit.html"
    form_class: type[forms.BaseForm] = DepositForm
    heading, button_label = "Deposit a cohort", "Encrypt and upload"
    explanation = (
        "The files are encrypted as they arrive, and only workers can decrypt them. Nothing is published until you "
        "have checked the totals and confirmed. Patient rows stay hidden, and each unblinding needs your approval."
    )

    def process_form(self, form: Any) -> str:
        """Deposit the files in `form`, and return the cohort's URL.

        `deposit_cohort` handles the idempotency key itself, so that no transaction is open while the files are stored.
        """
        files, minimum = index_uploads_by_path(form.cleaned_data["files"]), form.cleaned_data.get("minimum")
        return cohorts.deposit_cohort(
            actor=self.user,
            files=files,
            minimum=minimum,
            fulfils=self.object,
            mode="draft" if cohorts.list_yaml_paths(files) else "guided",
            idempotency_key=self.idempotency_key,
        ).get_absolute_url()


class _FulfilmentView(_DepositView):
    template_name, form_class, heading = "cohorts/fulfil.html", FulfilmentForm, "Deposit the planned data"

    def get_object(self) -> Cohort:
        return objects.get_custodian_cohort(self.user, self.kwargs["id"])

    def require_action_allowed(self) -> None:
        require_awaiting_upload(self.object)


class _CohortActionView(ActionView):
    def get_object(self) -> Cohort:
        return objects.get_custodian_cohort(self.user, self.kwargs["id"])


class SetMinimumView(_CohortActionView):
    form_class = MinimumForm
    heading = "Set the minimum group size"
    explanation = "The value applies to future approvals. Released results do not change."
    success_message = "The minimum group size is set."

    def get_initial(self) -> dict[str, Any]:
        return {"minimum": self.object.minimum}

    def get_displayed_state(self) -> dict[str, Any]:
        return {"the minimum group size": self.object.minimum}

    def perform_action(self, form: Any) -> str:
        cohorts.set_minimum(actor=self.user, cohort=self.object, **form.cleaned_data)
        return self.object.get_absolute_url()


class AddCustodianView(_CohortActionView):
    form_class = EmailForm
    heading = button_label = "Add a custodian"
    explanation = "They must be vetted by the operator. They get the same permissions on this cohort as you."
    success_message = "The custodian is added."

    def perform_action(self, form: Any) -> str:
        if self.object.custodians.filter(email__iexact=form.cleaned_data["email"], is_custodian=True).exists():
            raise ConflictError("That account is already a custodian of this cohort.")
        custody.add_custodian(actor=self.user, cohort=self.object, **form.cleaned_data)
        return self.object.get_absolute_url()


class RemoveCustodianView(_CohortActionView):
    form_class, is_destructive = EmailForm, True
    heading = button_label = "Remove a custodian"
    explanation = "They will no longer see this cohort's plans, or decide on them."
    success_message = "The custodian is removed."

    def get_initial(self) -> dict[str, Any]:
        return {"email": self.request.GET.get("email")}

    def perform_action(self, form: Any) -> str:
        custodian = self.object.custodians.filter(email__iexact=form.cleaned_data["email"]).first()
        if custodian is None:
            raise ConflictError(
                "No custodian of this cohort has that email address. They may already have been removed."
            )
        custody.remove_custodian(actor=self.user, cohort=self.object, custodian=custodian)
        return reverse("workspace") if custodian == self.user else self.object.get_absolute_url()


class HandOverView(ActionView):
    form_class = HandOverForm
    heading = button_label = "Hand over the cohort"
    explanation = (
        "The successor becomes its only custodian, and decides on its open requests. Check their right to the data "
        "first. Its former custodians are notified, and the ledger records the hand-over."
    )
    success_message = "The cohort is handed over."

    def get_object(self) -> Cohort:
        cohort = objects.get_cohort(self.user, self.kwargs["id"])
        permissions.require_operator(self.user)
        return cohort

    def require_action_allowed(self) -> None:
        custody.require_orphaned(self.object)

    def perform_action(self, form: Any) -> str:
        custody.hand_over_cohort(actor=self.user, cohort=self.object, **form.cleaned_data)
        return self.object.get_absolute_url()


class RevokeSiteKeyView(_CohortActionView):
    form_class, is_destructive = forms.Form, True
    heading, button_label = "Revoke the runner's key", "Revoke the key"
    explanation = (
        "The registry rejects every message that is signed with this key, and discards those that are not published "
        "yet. To reconnect the runner, run “prespec runner rotate-key” on its machine."
    )
    success_message = "The key is revoked."

    def get_displayed_state(self) -> dict[str, Any]:
        return {"the runner's key": str(sites.get_site(self.object).active_key or "revoked")}

    def perform_action(self, form: Any) -> str:
        sites.revoke_site_key(actor=self.user, cohort=self.object)
        return self.object.get_absolute_url()


class DestroyDataView(_CohortActionView):
    template_name = "cohorts/destroy.html"
    form_class, is_destructive = DestroyForm, True
    heading = button_label = "Destroy the data"
    explanation = (
        "The cohort's files are deleted permanently, and open requests to unblind it are declined. "
        "Its digests, totals, results and history are retained. Its studies can no longer be reproduced, "
        "and a run that waits for one of its files to be restored fails."
    )
    success_message = "The data are destroyed."

    def list_other_deposits(self) -> list[Cohort]:
        return list(get_other_deposits(self.object))

    def get_displayed_state(self) -> dict[str, Any]:
        return {"the list of other deposits": [deposit.pk for deposit in self.list_other_deposits()]}

    def perform_action(self, form: Any) -> str:
        cohorts.destroy_data(actor=self.user, cohort=self.object)
        return self.object.get_absolute_url()
