"""The reviewer's pages. Each form has its own page, so that submitting one never discards the input of another."""

from collections.abc import Callable
from functools import cached_property, wraps
from http import HTTPStatus
from typing import Any

from django import forms
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render
from django.urls import reverse
from django.utils.decorators import method_decorator
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe

from audits.actions import reviews
from audits.core.review.signed_review import STUDY_TOPIC, CommentThread, list_steps_before_sign_off
from audits.forms.ratings import RatingsForm
from audits.forms.reviews import CommentForm, DecisionForm
from audits.models import Comment
from audits.queries.review_context import EndedLinkError, ReviewContext, get_review_or_404
from audits.templatetags.reviews import CommentControls
from evaluations.models import Reproduction
from registry import ledger
from registry.accounts import rate_limits
from registry.core.studies.lifecycle import ConflictError
from registry.views.base import PublicActionView
from registry.views.page_state import DisplayedState, StalePageError

_FREE_TEXT_FIELDS = ("text", "reason", "summary", "note")


def handle_ended_link(view: Callable[..., HttpResponse]) -> Callable[..., HttpResponse]:
    """Decorate `view` to explain an EndedLinkError, and to display any submitted text so that it can be copied."""

    @wraps(view)
    def call_view(request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        try:
            return view(request, *args, **kwargs)
        except EndedLinkError as error:
            texts = [request.POST[name] for name in request.POST if name.partition(".")[0] in _FREE_TEXT_FIELDS]
            context = {"message": str(error), "unsaved_texts": list(filter(None, texts))}
            return render(request, "reviews/ended.html", context, status=HTTPStatus.NOT_FOUND)

    return call_view


@require_safe
@never_cache
@handle_ended_link
def show_review(request: HttpRequest, token: str) -> HttpResponse:
    review_context = ReviewContext(get_review_or_404(token))
    overview = review_context.build_overview()
    comment_url = "" if overview.signed else reverse("review-comment", args=[token])
    context = {
        "token": token,
        "review_context": review_context,
        "overview": overview,
        "report": review_context.report if review_context.is_reported else None,
        "rated_count": sum(bool(item.rating) for item in overview.review.items),
        "remaining_steps": list_steps_before_sign_off(overview.review),
        "reproduction_update": review_context.describe_reproduction_update(),
        "comment_controls": CommentControls(overview.topics, overview.review.comments, comment_url),
    }
    return render(request, "reviews/review.html", context)


@method_decorator([never_cache, handle_ended_link], name="dispatch")
class ReviewerActionView(PublicActionView):
    template_name = "reviews/form.html"

    @cached_property
    def review_context(self) -> ReviewContext:
        review_context = ReviewContext(get_review_or_404(self.kwargs["token"]))
        review_context.require_reported()
        review_context.load_report()
        return review_context

    def get_object(self) -> Any:
        return self.review_context

    def require_action_allowed(self) -> None:
        reviews.require_unsigned(self.review_context.review)

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        return super().get_context_data(token=self.kwargs["token"], review_context=self.review_context, **kwargs)

    def build_return_url(self, fragment: str | None = None) -> str:
        return reverse("review", args=[self.kwargs["token"]], fragment=fragment)


class AddCommentView(ReviewerActionView):
    template_name = "reviews/comment.html"
    form_class = CommentForm
    heading, button_label = "Comment", "Send the comment"

    def get_initial(self) -> dict[str, Any]:
        return {"topic": self.request.GET.get("topic", STUDY_TOPIC)}

    def get_form_kwargs(self) -> dict[str, Any]:
        return super().get_form_kwargs() | {"topics": self.review_context.topics}

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        context = super().get_context_data(**kwargs)
        topic = context["form"].topic_key
        anchor = topic if topic != STUDY_TOPIC and topic in self.review_context.topics else ""
        return context | {"finding": self.review_context.finding_summaries.get(topic), "return_anchor": anchor}

    def perform_action(self, form: CommentForm) -> str:
        comment = reviews.add_comment(actor=self.request.user, review_context=self.review_context, **form.cleaned_data)
        return self.build_return_url(f"comment-{comment.pk}" if comment.topic == STUDY_TOPIC else comment.topic)


class DecideCommentView(ReviewerActionView):
    template_name = "reviews/decide.html"
    form_class = DecisionForm
    heading, button_label = "Confirm or dismiss", "Save the decision"

    def get_object(self) -> Comment:
        return get_object_or_404(self.review_context.review.comments, pk=self.kwargs["comment"])

    def get_thread(self) -> CommentThread:
        return next(thread for thread in self.review_context.build_record().comments if thread.id == self.object.pk)

    def require_action_allowed(self) -> None:
        reviews.require_undecided(self.object)

    def get_displayed_state(self) -> DisplayedState:
        return {"the authors' answer": self.get_thread().answer}

    def perform_action(self, form: DecisionForm) -> str:
        reviews.decide_comment(actor=self.request.user, comment=self.object, **form.cleaned_data)
        return self.build_return_url(f"comment-{self.object.pk}")


class RateItemsView(ReviewerActionView):
    template_name = "reviews/judgements.html"
    form_class = RatingsForm
    heading, button_label, success_message = "Checklist items", "Save the ratings", "The ratings are saved."

    def get_form_kwargs(self) -> dict[str, Any]:
        return super().get_form_kwargs() | {"items": self.review_context.build_record().items}

    @ledger.write_transaction()
    def perform_action(self, form: RatingsForm) -> str:
        items = self.review_context.build_record().items
        if form.list_conflicts(items):
            raise StalePageError("Nothing was saved, because ratings that you edited were changed on another page.")
        reviews.rate_items(
            actor=self.request.user, review_context=self.review_context, judgements=form.get_changes(items)
        )
        return self.build_return_url()

    def handle_conflict(self, form: RatingsForm, error: ConflictError) -> HttpResponse:
        if isinstance(error, StalePageError):
            form = form.merge_items(self.review_context.build_record().items)
        return super().handle_conflict(form, error)


class ReviewerReproduceView(ReviewerActionView):
    template_name = "reviews/reproduce.html"
    heading, button_label = "Reproduction", "Request a reproduction"
    success_message = "The reproduction is requested. Reload this page later to see its result."

    def get_displayed_state(self) -> DisplayedState:
        # A pending reproduction is left out: a second request joins it, and starts no other.
        finished_reproductions = self.review_context.study.reproductions.exclude(answer=Reproduction.Answer.PENDING)
        return {"the reproductions' results": finished_reproductions.count()}

    def perform_action(self, form: forms.Form) -> str:
        rate_limits.consume_rate_limit("preflights", self.request)
        reviews.request_review_reproduction(review=self.review_context.review)
        return self.build_return_url()
