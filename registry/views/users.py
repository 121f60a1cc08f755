"""Views for a user's workspace, account and tokens."""

from typing import Any

from django.contrib.auth.decorators import login_required
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, render
from django.urls import reverse
from django.utils.cache import add_never_cache_headers
from django.views.decorators.http import require_safe

from registry import permissions
from registry.accounts import two_factor
from registry.actions.profiles import set_profile
from registry.actions.tokens import create_token, revoke_token
from registry.core.studies.lifecycle import ConflictError, StudyState
from registry.forms.actions import NameForm
from registry.forms.signup import SignupForm
from registry.models import Cohort, Invitation, Study, Token, User
from registry.queries import search
from registry.queries.custody import get_orphaned_cohorts
from registry.views.base import ActionView
from registry.views.lists import PAGE_SIZE, paginate_rows


@require_safe
@login_required
def show_workspace(request: Any) -> HttpResponse:
    user, teams = request.user, request.user.teams.order_by("name")
    context = {
        "awaited": permissions.get_pending_approvals(user).select_related("plan__study"),
        "invitations": Invitation.objects.filter(email=user.email.lower()).select_related("team"),
        "page": paginate_rows(request, search.search_studies(user).filter(team__in=teams)),
        "signatures": search.search_signatures(user).filter(team__in=teams)[:PAGE_SIZE],
        "cohorts": paginate_rows(request, permissions.get_custodian_cohorts(user).defer("rejection"), "cohorts"),
        "teams": teams,
        "orphaned_cohorts": get_orphaned_cohorts()[:PAGE_SIZE] if user.is_operator else [],
        "failed_study_ids": _get_failed_study_ids() if user.is_operator else [],
    }
    return render(request, "people/workspace.html", context)


def _get_failed_study_ids() -> list[str]:
    """Return the ids of the failed studies that can be resumed.

    Titles are omitted, because an operator may not read those of embargoed studies.
    """
    studies = Study.objects.filter(state=StudyState.FAILED).exclude(plan__uses__cohort__state=Cohort.State.DESTROYED)
    return list(studies.order_by("-ended_at").values_list("pk", flat=True)[:PAGE_SIZE])


class AccountView(ActionView):
    template_name = "people/account.html"
    form_class = SignupForm
    success_message = "Your details are saved."

    def get_initial(self) -> dict[str, Any]:
        return {"name": self.user.name, "institution": self.user.institution}

    def get_displayed_state(self) -> dict[str, Any]:
        name, institution = User.objects.values_list("name", "institution").get(pk=self.user.pk)
        return {"your name": name, "your institution": institution}

    def count_recovery_codes(self) -> int:
        return two_factor.count_recovery_codes(self.user)

    def has_second_factor(self) -> bool:
        return two_factor.get_authenticators(self.user).exists()

    def perform_action(self, form: Any) -> str:
        set_profile(actor=self.user, **form.cleaned_data)
        return reverse("account")


class CreateTokenView(ActionView):
    form_class = NameForm
    heading = button_label = "Create a token"
    explanation = "A token lets the command line and the API act as you. Name it after the machine that uses it."

    def form_valid(self, form: Any) -> HttpResponse:
        """Create the token that `form` names, and render its secret directly: a redirect would require storing it."""
        try:
            token, secret = create_token(actor=self.user, **form.cleaned_data)
        except ConflictError as error:
            form.add_error("name", str(error))
            return self.form_invalid(form)
        response = render(self.request, "people/token.html", {"token": token, "secret": secret})
        add_never_cache_headers(response)
        return response


class RevokeTokenView(ActionView):
    http_method_names = ["post"]
    success_message = "The token is revoked."

    def get_object(self) -> Token:
        return get_object_or_404(self.user.tokens, pk=self.kwargs["id"])

    def perform_action(self, form: Any) -> str:
        revoke_token(actor=self.user, token=self.object)
        return reverse("account")
