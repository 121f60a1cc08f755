"""The operator's list of accounts, and the views that vet a custodian or reset a second factor."""

from typing import Any

from allauth.mfa.models import Authenticator
from django import forms
from django.contrib.auth.decorators import login_required
from django.db.models import Exists, OuterRef
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, render
from django.urls import reverse
from django.views.decorators.http import require_safe

from registry.actions.accounts import reset_second_factor, vet_custodian
from registry.actions.custody import hand_over_cohort
from registry.core.base.errors import InputError, Problem
from registry.forms.accounts import ResetSecondFactorForm, SuccessorForm
from registry.forms.search import SearchForm
from registry.models import Cohort, User
from registry.queries import search
from registry.queries.custody import get_sole_custody_cohorts
from registry.views.base import ActionView
from registry.views.lists import paginate_rows


@require_safe
@login_required
def list_accounts(request: Any) -> HttpResponse:
    form = SearchForm(request.GET)
    users = search.search_users(request.user, **form.get_valid_terms()).annotate(
        has_second_factor=Exists(Authenticator.objects.filter(user=OuterRef("pk")))
    )
    return render(request, "people/accounts.html", {"form": form, "page": paginate_rows(request, users)})


class _AccountActionView(ActionView):
    def get_object(self) -> None:
        """Load the account whose id is in the URL into `person`.

        An account has no page of its own to link to, so this returns None.
        """
        self.person: User = get_object_or_404(search.search_users(self.user), pk=self.kwargs["id"])


class VetCustodianView(_AccountActionView):
    http_method_names = ["post"]

    def perform_action(self, form: Any) -> str:
        vet_custodian(actor=self.user, user=self.person)
        self.success_message = f"{self.person} is now a custodian."
        return reverse("accounts")


class UnvetCustodianView(_AccountActionView):
    template_name = "people/unvet.html"
    heading = button_label = "Revoke the custodian role"
    explanation = "They will no longer deposit cohorts, see their plans or decide on them. Their past approvals stand."
    is_destructive = True
    success_message = "The custodian role is revoked."

    @property
    def sole_cohorts(self) -> list[Cohort]:
        return list(get_sole_custody_cohorts(self.person))

    def get_form_class(self) -> type[forms.Form]:
        return SuccessorForm if self.sole_cohorts else forms.Form

    def get_displayed_state(self) -> dict[str, Any]:
        return {"the list of their cohorts": [cohort.pk for cohort in self.sole_cohorts]}

    def perform_action(self, form: Any) -> str:
        email = form.cleaned_data.get("email")
        # Checked here and not by the form, so that a stale page is reported first.
        if self.sole_cohorts and not email and not form.cleaned_data.get("leave_orphaned"):
            raise InputError(Problem("no-successor", "Name a successor, or choose to name one later.", key="email"))
        vet_custodian(actor=self.user, user=self.person, vetted=False)
        if email:
            for cohort in self.sole_cohorts:
                hand_over_cohort(actor=self.user, cohort=cohort, email=email)
            self.success_message = f"The custodian role is revoked, and the cohorts are handed over to {email}."
        return reverse("accounts")


class ResetSecondFactorView(_AccountActionView):
    template_name, form_class = "people/reset_second_factor.html", ResetSecondFactorForm
    heading = button_label = "Reset the second factor"
    explanation = (
        "The account's authenticator, recovery codes, sessions and API tokens are deleted. "
        "The user and the other operators are notified, and the ledger records the reset."
    )
    is_destructive = True
    success_message = "The second factor is reset. The user can sign in and set up a new one."

    def get_displayed_state(self) -> dict[str, Any]:
        return {
            "the second factor": sorted(Authenticator.objects.filter(user=self.person).values_list("pk", flat=True))
        }

    def perform_action(self, form: Any) -> str:
        reset_second_factor(actor=self.user, user=self.person, **form.cleaned_data)
        return reverse("accounts")
