"""The journal check endpoints: one for claims in JSON, and one for a file."""

from typing import Any

from django.http import HttpResponse
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.parsers import MultiPartParser
from rest_framework.permissions import AllowAny
from rest_framework.request import Request
from rest_framework.views import APIView

from audits import manuscript_check
from audits.core.claims.manuscript import Manuscript
from audits.core.claims.receipts import SignedCheckResult
from audits.core.manuscripts.check_results import SignedDocumentCheckResult
from audits.core.manuscripts.submission import Declarations, read_submission
from registry.api.base import RequestSerializer
from registry.core.specs.loader import parse_spec


class ManuscriptCheckView(APIView):
    permission_classes = [AllowAny]
    throttle_scope = "checks"

    @extend_schema(request=Manuscript, responses=SignedCheckResult)
    def post(self, request: Request) -> HttpResponse:
        """Check a manuscript's claims against a study's registered results. Nothing is stored."""
        result = manuscript_check.run_manuscript_check(request.user, parse_spec(Manuscript, request.data))
        return HttpResponse(result.model_dump_json(), content_type="application/json")


class DocumentCheckRequest(RequestSerializer):
    file = serializers.FileField(help_text="A manuscript (DOCX, PDF, JATS XML or text), or a table of claims.")
    study = serializers.CharField(required=False, help_text="The study's id. By default, the one in the file.")
    link = serializers.CharField(required=False, help_text="The authors' review link, for a study under embargo.")
    cites = serializers.ListField(
        child=serializers.CharField(),
        required=False,
        help_text="Cited studies, besides those whose ids are in the file.",
    )
    acknowledges = serializers.ListField(
        child=serializers.CharField(),
        required=False,
        help_text="The audit rules whose findings the manuscript reports.",
    )
    post_hoc = serializers.BooleanField(default=False, help_text="The manuscript says that the study was post hoc.")
    decisions = serializers.ListField(
        child=serializers.RegexField(r"^[0-9]{1,6}=."),
        required=False,
        help_text="The editor's decisions on unresolved statements, each as `number=decision`.",
    )
    pdf = serializers.BooleanField(default=False, help_text="Also return the one-page summary.")


class DocumentCheckView(APIView):
    permission_classes = [AllowAny]
    parser_classes = [MultiPartParser]
    throttle_scope = "manuscripts"

    @extend_schema(request=DocumentCheckRequest, responses=SignedDocumentCheckResult)
    def post(self, request: Request) -> HttpResponse:
        """Check a manuscript file, or a table of claims, against a study's registered results. Nothing is stored."""
        serializer = DocumentCheckRequest(data=request.data)
        serializer.is_valid(raise_exception=True)
        fields: dict[str, Any] = dict(serializer.validated_data)
        file, with_pdf = fields.pop("file"), fields.pop("pdf")
        decision_pairs = (text.split("=", 1) for text in fields.pop("decisions", ()))
        decisions = {int(number): decision for number, decision in decision_pairs}
        submission = read_submission(file.read(), file.name, parse_spec(Declarations, fields))
        result = manuscript_check.run_document_check(request.user, submission, decisions, with_pdf=with_pdf)
        return HttpResponse(result.model_dump_json(), content_type="application/json")
