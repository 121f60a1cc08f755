"""The page on which authors preview, redact and approve the text of their anonymous review links."""

from functools import cached_property
from typing import Any

from django.http import HttpResponse
from django.shortcuts import render
from django.urls import reverse
from django.utils import timezone
from django.utils.decorators import method_decorator
from django.views.decorators.cache import never_cache

from audits.actions.anonymous_text import approve_anonymous_text
from audits.core.anonymization.text_review import Decisions, TextReview
from audits.forms.anonymous_text import AnonymousTextForm
from audits.models import Review
from audits.queries.anonymizer import Anonymizer
from audits.queries.review_context import ReviewContext
from registry.models import Study
from registry.queries import objects
from registry.views.base import ActionView
from registry.views.page_state import STATE_FIELD, DisplayedState


@method_decorator(never_cache, name="dispatch")
class AnonymousTextView(ActionView):
    template_name = "reviews/anonymous_text.html"
    form_class = AnonymousTextForm
    preview: HttpResponse | None = None

    def get_object(self) -> Study:
        return objects.get_team_study(self.user, self.kwargs["id"])

    @cached_property
    def text_review(self) -> TextReview:
        return Anonymizer(self.object).build_text_review()

    def get_form_kwargs(self) -> dict[str, Any]:
        return super().get_form_kwargs() | {"text_review": self.text_review}

    def get_displayed_state(self) -> DisplayedState:
        decisions = Anonymizer(self.object).decisions
        return {"the approved text": (sorted(decisions.passages.items()), sorted(decisions.labels.items()))}

    def process_form(self, form: AnonymousTextForm) -> str:
        """Approve the text in `form` or render its preview, without the write lock that the base class would hold."""
        decisions = form.build_decisions()
        if "preview" in self.request.POST:
            self.text_review.validate_decisions(decisions)
            self.preview = self._render_preview(decisions)
        else:
            stored_decisions = Anonymizer(self.object).decisions
            if STATE_FIELD in self.request.POST and stored_decisions.merge(decisions) != stored_decisions:
                self.require_current_page()
            approve_anonymous_text(actor=self.user, study=self.object, decisions=decisions)
            self.success_message = "The text is approved. The study's anonymous links now show it."
        return reverse("review-links", args=[self.object.pk])

    def form_valid(self, form: AnonymousTextForm) -> HttpResponse:
        response = super().form_valid(form)
        return self.preview or response

    def _render_preview(self, decisions: Decisions) -> HttpResponse:
        unsaved_review = Review(id="RV-PREVIEW", study=self.object, anonymous=True, expires_at=timezone.now())
        review_context = ReviewContext(unsaved_review, draft=decisions)
        context = {
            "overview": review_context.build_overview(),
            "report": review_context.report if review_context.is_reported else None,
        }
        return render(self.request, "reviews/preview.html", context)
