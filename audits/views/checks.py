"""The web page for the journal check."""

from http import HTTPStatus
from typing import Any

from django import forms
from django.http import HttpResponse

from audits import manuscript_check
from audits.core.manuscripts.check_results import VERDICT_TITLES
from audits.forms.checks import SUBMISSION_FIELD, CheckForm, DecisionsForm, read_decisions, sign_submission
from registry.accounts import rate_limits
from registry.views.base import PublicActionView


class ManuscriptCheckFormView(PublicActionView):
    template_name = "checks/check.html"
    result_context: dict[str, Any] | None = None

    def get_form_class(self) -> type[forms.BaseForm]:
        return DecisionsForm if SUBMISSION_FIELD in self.request.POST else CheckForm

    def get_initial(self) -> dict[str, Any]:
        return {"study": self.request.GET.get("study", "")}

    def process_form(self, form: CheckForm | DecisionsForm) -> str:
        rate_limits.consume_rate_limit("manuscripts", self.request)
        submission = form.build_submission()
        decisions = read_decisions(self.request.POST)
        result = manuscript_check.run_document_check(self.request.user, submission, decisions, with_pdf=True)
        open_claims = [claim for claim in result.claims if claim.choices]
        self.result_context = {
            "answer": result,
            "verdict_title": VERDICT_TITLES[result.verdict],
            "warning_count": sum(check.status == "warn" for check in result.checks),
            "differing_claims": [
                claim
                for claim in result.claims
                if claim.status in ("mismatch", "not-registered") and not claim.decision
            ],
            "blocking_claims": [claim for claim in open_claims if claim.blocking],
            "cited_claims": [claim for claim in open_claims if not claim.blocking],
            "decided_claims": [claim for claim in result.claims if claim.decision],
            "matching_claims": [claim for claim in result.claims if claim.status == "match" and not claim.decision],
            "submission": sign_submission(submission) if open_claims or decisions else "",
        }
        return self.request.path

    def form_valid(self, form: CheckForm | DecisionsForm) -> HttpResponse:
        """Render the check result for `form` directly. It is not stored, so there is no URL to redirect to."""
        response = super().form_valid(form)
        if not self.result_context:
            return response
        next_form = form if isinstance(form, CheckForm) else CheckForm()
        return self.render_to_response(self.get_context_data(form=next_form, **self.result_context))

    def form_invalid(self, form: Any, status: HTTPStatus = HTTPStatus.BAD_REQUEST) -> HttpResponse:
        if isinstance(form, CheckForm):
            return super().form_invalid(form, status)
        errors = [error for field_errors in form.errors.values() for error in field_errors]
        return self.render_to_response(self.get_context_data(form=CheckForm(), decision_errors=errors), status=status)
