"""The text that a study's anonymous review links show, as its authors review it."""

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from audits.actions.anonymous_text import approve_anonymous_text
from audits.core.anonymization.text_review import Decisions, TextReview
from audits.models import AnonymousText
from audits.queries.anonymizer import Anonymizer
from registry.api.base import AUTHENTICATED_PERMISSIONS, BaseViewSet, RequestSerializer
from registry.queries import objects


class TextDecisions(RequestSerializer):
    passages = serializers.DictField(
        child=serializers.CharField(),
        default=dict,
        help_text="By passage id, the text to show: the original, with any parts replaced by `[redacted]`.",
    )
    labels = serializers.DictField(
        child=serializers.BooleanField(), default=dict, help_text="By label, whether its pseudonym replaces it."
    )


class AnonymousTextResource(BaseViewSet):
    permission_classes = AUTHENTICATED_PERMISSIONS
    queryset = AnonymousText.objects.none()

    @extend_schema(responses=TextReview)
    def retrieve(self, request: Request, id: str) -> Response:
        """Return the passages and labels that anonymous links withhold until approval, with suggested redactions."""
        return Response(Anonymizer(objects.get_team_study(self.caller, id)).build_text_review().model_dump(mode="json"))

    @extend_schema(request=TextDecisions, responses=TextReview)
    def approve(self, request: Request, id: str) -> Response:
        """Approve passages and labels for all of the study's anonymous links. Those left out stay as they are."""
        study = objects.get_team_study(self.caller, id)
        approve_anonymous_text(actor=self.caller, study=study, decisions=Decisions(**self.validate_body(TextDecisions)))
        return self.retrieve(request, id)
