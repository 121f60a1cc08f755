"""Endpoints with which a study's authors manage its reviews."""

from typing import Any

from django.shortcuts import get_object_or_404
from drf_spectacular.utils import extend_schema, extend_schema_field
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from audits.actions import review_links
from audits.core.review.signed_review import MAX_TEXT_LENGTH, ReviewRecord, SignOffEntry
from audits.models import Comment, Judgement, Review
from audits.queries.review_context import ReviewContext, build_review_url, get_team_review
from registry.api.base import AUTHENTICATED_PERMISSIONS, BaseViewSet, RequestSerializer, build_document_field
from registry.api.users import PersonSerializer
from registry.queries import objects


class CommentSerializer(serializers.ModelSerializer[Comment]):
    class Meta:
        model = Comment
        fields = ["id", "topic", "title", "text", "written_at", "answer", "disposition", "reason"]


class JudgementSerializer(serializers.ModelSerializer[Judgement]):
    class Meta:
        model = Judgement
        fields = ["item", "rating", "note"]


class ReviewSerializer(serializers.ModelSerializer[Review]):
    created_by = PersonSerializer(help_text="The link is revoked when this member leaves the team.")
    is_signed = serializers.BooleanField()
    comments = CommentSerializer(many=True)
    judgements = JudgementSerializer(many=True, help_text="The checklist ratings. They can change until sign-off.")
    signed_review = build_document_field(
        ReviewRecord, source="sign_off.document", allow_null=True, help_text="The document whose digest is in `signed`."
    )
    signed = serializers.SerializerMethodField(allow_null=True)

    class Meta:
        model = Review
        fields = [
            "id",
            "label",
            "anonymous",
            "created_by",
            "created_at",
            "expires_at",
            "revoked_at",
            "is_signed",
            "comments",
            "judgements",
            "signed_review",
            "signed",
        ]

    @extend_schema_field(SignOffEntry)  # type: ignore[arg-type]
    def get_signed(self, review: Review) -> dict[str, Any] | None:
        return review.sign_off.signed.model_dump(mode="json") if review.is_signed else None


class AnswerSerializer(CommentSerializer):
    shown_answer = serializers.SerializerMethodField(
        help_text="The answer as displayed. One that may identify the authors needs approval at `anonymous-text/`."
    )

    class Meta(CommentSerializer.Meta):
        fields = [*CommentSerializer.Meta.fields, "shown_answer"]

    def get_shown_answer(self, comment: Comment) -> str:
        return ReviewContext(comment.review).get_shown_answers()[comment.pk]


class NewLinkSerializer(serializers.Serializer[dict[str, str]]):
    id = serializers.CharField()
    link = serializers.CharField(help_text="The reviewer's page. It is shown once, and stored nowhere.")
    token = serializers.CharField(help_text="The last part of the link, for `reviews/{token}/`.")


class NewLink(RequestSerializer):
    label = serializers.CharField(max_length=200, help_text="The reviewer's label.")  # type: ignore[assignment]
    anonymous = serializers.BooleanField(
        default=False, help_text="Hide the authors. Their free text is withheld until approved at `anonymous-text/`."
    )
    days = serializers.IntegerField(
        default=review_links.DEFAULT_LINK_DAYS, min_value=1, max_value=review_links.MAX_LINK_DAYS
    )


class AuthorsAnswer(RequestSerializer):
    text = serializers.CharField(max_length=MAX_TEXT_LENGTH)


class ReviewLinkViewSet(BaseViewSet):
    permission_classes = AUTHENTICATED_PERMISSIONS
    queryset = Review.objects.none()

    @extend_schema(responses=ReviewSerializer(many=True))
    def list(self, request: Request, id: str) -> Response:
        """List the study's review links with their comments and ratings."""
        reviews = Review.objects.filter(study=objects.get_team_study(self.caller, id))
        return self.build_paginated_response(
            ReviewSerializer,
            reviews.select_related("sign_off__entry", "created_by").prefetch_related("comments", "judgements"),
        )

    @extend_schema(request=NewLink, responses={201: NewLinkSerializer})
    def create(self, request: Request, id: str) -> Response:
        """Create a link for one reviewer. `label` is unique per study, so a retry creates no duplicate."""
        study = objects.get_team_study(self.caller, id)
        review, token = review_links.create_review_link(actor=self.caller, study=study, **self.validate_body(NewLink))
        return self.build_response(
            NewLinkSerializer, {"id": review.pk, "link": build_review_url(token), "token": token}, is_new=True
        )

    @extend_schema(request=None, responses=ReviewSerializer)
    def revoke(self, request: Request, id: str, review: str) -> Response:
        """Revoke the review link."""
        target_review = get_team_review(self.caller, id, review)
        review_links.revoke_review_link(actor=self.caller, review=target_review)
        return self.build_response(ReviewSerializer, target_review)

    @extend_schema(request=AuthorsAnswer, responses=AnswerSerializer)
    def answer(self, request: Request, id: str, review: str, comment: str) -> Response:
        """Answer a reviewer's comment, once."""
        target_comment = get_object_or_404(get_team_review(self.caller, id, review).comments, pk=comment)
        review_links.answer_comment(actor=self.caller, comment=target_comment, **self.validate_body(AuthorsAnswer))
        return self.build_response(AnswerSerializer, target_comment)
