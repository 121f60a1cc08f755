"""Endpoints with which a reviewer reads and writes a review, authorised by its link token."""

from collections.abc import Sequence
from http import HTTPStatus
from typing import Any

from django.http import HttpResponse
from django.shortcuts import get_object_or_404
from django.utils.decorators import method_decorator
from django.views.decorators.cache import never_cache
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.exceptions import NotFound
from rest_framework.permissions import AllowAny, IsAuthenticated
from rest_framework.request import Request
from rest_framework.response import Response

from audits.actions import reviews
from audits.api.exports import PDF_CONTENT_TYPE, ZIP_CONTENT_TYPE, Since, build_download_response
from audits.core.review.signed_review import MAX_TEXT_LENGTH, CommentThread, Conclusion, ReviewRecord
from audits.core.review.summary import Overview
from audits.models import Comment, Judgement, Review, SignOff
from audits.queries.review_context import EndedLinkError, ReviewContext, get_review_or_404
from registry.accounts import rate_limits
from registry.api.base import BaseViewSet, RequestSerializer


class NewComment(RequestSerializer):
    topic = serializers.CharField(max_length=400, help_text="One of the review's `topics`.")
    text = serializers.CharField(max_length=MAX_TEXT_LENGTH)


class Decision(RequestSerializer):
    disposition = serializers.ChoiceField(Comment.Disposition.choices)
    reason = serializers.CharField(max_length=MAX_TEXT_LENGTH)


class Rating(RequestSerializer):
    item = serializers.CharField(max_length=400, help_text="One of the review's `items`.")
    rating = serializers.ChoiceField(
        Judgement.Rating.choices, allow_blank=True, help_text="An empty string deletes the item's rating."
    )
    note = serializers.CharField(default="", allow_blank=True, max_length=MAX_TEXT_LENGTH)


class Ratings(RequestSerializer):
    judgements = serializers.ListField(child=Rating(), max_length=500)


class NewSignOff(RequestSerializer):
    recommendation = serializers.ChoiceField(SignOff.Recommendation.choices)
    summary = serializers.CharField(max_length=MAX_TEXT_LENGTH)
    reviewer = serializers.CharField(default="", allow_blank=True, max_length=200, help_text="The authors can read it.")
    disclose_email = serializers.BooleanField(
        default=False, help_text="Include the account's verified email in the review, which the authors can read."
    )


@method_decorator(never_cache, name="dispatch")
class ReviewViewSet(BaseViewSet):
    permission_classes = [AllowAny]
    queryset = Review.objects.none()

    def get_permissions(self) -> Sequence[Any]:
        return [IsAuthenticated()] if self.action == "sign_off" else super().get_permissions()

    @extend_schema(responses=Overview)
    def retrieve(self, request: Request, token: str) -> Response:
        """Return the study's timeline, plan versions and related studies, and the current review."""
        return Response(_load_review_context(token).build_overview().model_dump(mode="json"))

    @extend_schema(responses={200: dict[str, Any]})
    def retrieve_results(self, request: Request, token: str) -> HttpResponse:
        """Return results.json. An anonymous link gets only the allowlisted fields."""
        return HttpResponse(_load_review_context(token).dump_results_json(), content_type="application/json")

    @extend_schema(responses={(200, PDF_CONTENT_TYPE): bytes})
    def download_report(self, request: Request, token: str) -> HttpResponse:
        """Download the study's PDF report."""
        return build_download_response(_load_review_context(token).render_report_pdf(), PDF_CONTENT_TYPE, "report.pdf")

    @extend_schema(parameters=[Since], responses={(200, ZIP_CONTENT_TYPE): bytes})
    def download_bundle(self, request: Request, token: str) -> HttpResponse:
        """Download the study's bundle. An anonymous bundle has the registry's signed statement instead of proofs."""
        return build_download_response(
            _load_review_context(token).build_bundle(**self.validate_query(Since)), ZIP_CONTENT_TYPE, "bundle.zip"
        )

    @extend_schema(responses={(200, PDF_CONTENT_TYPE): bytes})
    def download_referee_report(self, request: Request, token: str) -> HttpResponse:
        """Download the review as a PDF, to send to the journal."""
        return build_download_response(
            _load_review_context(token).render_referee_pdf(), PDF_CONTENT_TYPE, "referee-report.pdf"
        )

    @extend_schema(request=NewComment, responses={201: CommentThread})
    def create_comment(self, request: Request, token: str) -> Response:
        """Comment on a finding, a hypothesis, a checklist item or the study."""
        context = _load_review_context(token)
        comment = reviews.add_comment(actor=request.user, review_context=context, **self.validate_body(NewComment))
        return Response(_serialize_thread(context, comment), HTTPStatus.CREATED)

    @extend_schema(request=Decision, responses=CommentThread)
    def decide_on_comment(self, request: Request, token: str, comment: str) -> Response:
        """Confirm or dismiss a comment's concern, with a reason."""
        context = _load_review_context(token)
        target_comment = get_object_or_404(context.review.comments, pk=comment)
        reviews.decide_comment(actor=request.user, comment=target_comment, **self.validate_body(Decision))
        return Response(_serialize_thread(context, target_comment))

    @extend_schema(request=Ratings, responses=ReviewRecord)
    def rate_checklist_items(self, request: Request, token: str) -> Response:
        """Rate the checklist items that need the reviewer's assessment."""
        context = _load_review_context(token)
        ratings = {
            entry["item"]: (entry["rating"], entry["note"]) for entry in self.validate_body(Ratings)["judgements"]
        }
        reviews.rate_items(actor=request.user, review_context=context, judgements=ratings)
        return Response(context.build_record().model_dump(mode="json"))

    @extend_schema(request=None, responses={201: ReviewRecord})
    def reproduce(self, request: Request, token: str) -> Response:
        """Run the study again on the sequestered data. The result appears in `reproductions`."""
        context = _load_review_context(token)
        rate_limits.consume_rate_limit("preflights", request)
        reviews.request_review_reproduction(review=context.review)
        return Response(context.build_record().model_dump(mode="json"), HTTPStatus.CREATED)

    @extend_schema(request=NewSignOff, responses=Overview)
    def sign_off(self, request: Request, token: str) -> Response:
        """Close the review, and enter its digest in the ledger. Needs an account that was never on the team."""
        context, body = _load_review_context(token), self.validate_body(NewSignOff)
        disclose_email = body.pop("disclose_email")
        reviews.sign_review(
            actor=self.caller, review_context=context, conclusion=Conclusion(**body), disclose_email=disclose_email
        )
        return Response(context.build_overview().model_dump(mode="json"))


def _load_review_context(token: str) -> ReviewContext:
    try:
        return ReviewContext(get_review_or_404(token))
    except EndedLinkError as error:
        raise NotFound(str(error)) from None


def _serialize_thread(context: ReviewContext, comment: Comment) -> dict[str, Any]:
    return next(thread for thread in context.build_record().comments if thread.id == comment.pk).model_dump(mode="json")
