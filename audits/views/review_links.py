"""The authors' pages for their study's reviews."""

from typing import Any

from django import forms
from django.contrib.auth.decorators import login_required
from django.db.models import Count, Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render
from django.urls import reverse
from django.utils.decorators import method_decorator
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe

from audits.actions import review_links
from audits.core.anonymization.text_review import PENDING_APPROVAL_TEXT
from audits.forms.reviews import AnswerForm, LinkForm
from audits.models import Comment, Review
from audits.queries.anonymizer import Anonymizer
from audits.queries.review_context import ReviewContext, build_review_url, get_team_review
from registry.models import Study, User
from registry.queries import objects
from registry.views.base import ActionView
from registry.views.page_state import DisplayedState


@method_decorator(never_cache, name="dispatch")
class ReviewLinksView(ActionView):
    template_name = "reviews/links.html"
    form_class = LinkForm
    link = ""

    def get_object(self) -> Study:
        return objects.get_team_study(self.user, self.kwargs["id"])

    def perform_action(self, form: LinkForm) -> str:
        _, token = review_links.create_review_link(actor=self.user, study=self.object, **form.cleaned_data)
        self.link = build_review_url(token)
        return self.request.path

    def form_valid(self, form: LinkForm) -> HttpResponse:
        """Create the review link from `form`, and render it. A redirect would require storing its token."""
        response = super().form_valid(form)
        return self.render_to_response(self.get_context_data(form=LinkForm())) if self.link else response

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        unanswered_count = Count("comments", filter=Q(comments__answered_at=None, comments__decided_at=None))
        reviews = (
            self.object.reviews.select_related("sign_off", "created_by")
            .annotate(waiting=unanswered_count)
            .order_by("created_at")
        )
        has_anonymous_link = any(review.anonymous and review.is_open for review in reviews)
        pending_count = Anonymizer(self.object).build_text_review().pending_count if has_anonymous_link else 0
        return super().get_context_data(
            study=self.object, reviews=reviews, link=self.link, pending_count=pending_count, **kwargs
        )


@login_required
@require_safe
def show_comments(request: HttpRequest, id: str, review: str) -> HttpResponse:
    assert isinstance(request.user, User)
    target_review = get_team_review(request.user, id, review)
    review_context = ReviewContext(target_review)
    record = review_context.build_record()
    displayed_answers = {thread.id: thread.answer for thread in record.comments}
    context = {
        "study": target_review.study,
        "review": target_review,
        "record": record,
        "reproduction_update": review_context.describe_reproduction_update(),
        "threads": [
            (comment, AnswerForm(auto_id=f"{comment.pk}_%s"), displayed_answers[comment.pk])
            for comment in target_review.comments.all()
        ],
    }
    return render(request, "reviews/comments.html", context)


class AnswerCommentView(ActionView):
    template_name = "reviews/answer.html"
    form_class = AnswerForm
    heading, button_label, success_message = (
        "Answer the reviewer",
        "Send the answer",
        "The reviewer can now read your answer.",
    )

    def get_object(self) -> Comment:
        review = get_team_review(self.user, self.kwargs["id"], self.kwargs["review"])
        return get_object_or_404(review.comments, pk=self.kwargs["comment"])

    def require_action_allowed(self) -> None:
        review_links.require_answerable(self.object)

    def perform_action(self, form: AnswerForm) -> str:
        review_links.answer_comment(actor=self.user, comment=self.object, **form.cleaned_data)
        review = self.object.review
        if ReviewContext(review).get_shown_answers()[self.object.pk] == PENDING_APPROVAL_TEXT:
            self.success_message = (
                "Your answer may identify you, so it is withheld. Review it below, and approve the text."
            )
            return reverse("anonymous-text", args=[review.study_id])
        return review.get_absolute_url()


class RevokeLinkView(ActionView):
    template_name = "reviews/revoke.html"
    explanation = "Nobody will be able to open the link. This cannot be undone."
    heading, button_label, success_message = "Revoke the review link", "Revoke the link", "The link no longer works."
    is_destructive = True

    def get_object(self) -> Review:
        return get_team_review(self.user, self.kwargs["id"], self.kwargs["review"])

    def get_displayed_state(self) -> DisplayedState:
        return {"the review's sign-off": self.object.is_signed}

    def perform_action(self, form: forms.Form) -> str:
        review_links.revoke_review_link(actor=self.user, review=self.object)
        return reverse("review-links", args=[self.object.study_id])
