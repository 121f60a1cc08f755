"""Endpoints for a study's preflight and results, and for a signature's validation history."""

from django.http import HttpResponse
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from audits.api.exports import CSV_CONTENT_TYPE, PDF_CONTENT_TYPE, build_download_response, get_reported_study
from audits.core import results as records
from audits.core.outline import PlanOutline
from audits.core.report.build import build_report
from audits.core.report.document_model import Report
from audits.core.report.estimates_csv import format_estimates_csv
from audits.models import ConfidentialEvidence
from audits.queries import published_results
from audits.queries.confidential_evidence import get_confidential_evidence
from audits.queries.signature_history import BestEvidence, SignatureHistory, build_signature_history
from registry import permissions
from registry.api.base import AUTHENTICATED_PERMISSIONS, BaseViewSet, build_document_field
from registry.api.errors import ProblemSerializer
from registry.api.study_serializers import StudyRowSerializer
from registry.core.specs.plan import Plan
from registry.models import Preflight, Study
from registry.queries import objects
from registry.queries.plan_versions import format_proposal_diff


class PlanPreflightSerializer(serializers.Serializer[Preflight]):
    plan = build_document_field(Plan, source="plan.document")
    digest = serializers.CharField(source="plan.digest", help_text="The digest to send when locking this plan.")
    version = serializers.IntegerField(source="plan.version", allow_null=True, help_text="Null until it is locked.")
    diff = serializers.SerializerMethodField(help_text="For a pending amendment, its diff against the locked plan.")
    state = serializers.ChoiceField(Preflight.State.choices)
    result = build_document_field(records.Preflight, source="document", allow_null=True)
    outline = build_document_field(PlanOutline, allow_null=True)
    problems = ProblemSerializer(many=True)

    def get_diff(self, preflight: Preflight) -> str:
        return "" if preflight.plan.version else format_proposal_diff(preflight.plan.study)


class ConfidentialEvidenceSerializer(serializers.ModelSerializer[ConfidentialEvidence]):
    rule = serializers.CharField(source="finding.rule")
    evidence = serializers.JSONField()

    class Meta:
        model = ConfidentialEvidence
        fields = ["id", "rule", "cohort", "evidence"]


class BestEvidenceSerializer(serializers.Serializer[BestEvidence]):
    study = serializers.CharField(source="study.pk", help_text="The best-designed study, which determines the level.")
    success = serializers.BooleanField(source="study.success", help_text="Whether it met its criteria.")
    conclusion = serializers.CharField(source="study.conclusion", help_text="Only `not-met` is evidence against it.")
    level = serializers.CharField(source="level.level")
    category = serializers.CharField(source="level.category")
    agreeing = serializers.ListField(child=serializers.CharField(), source="level.agreeing")
    disagreeing = serializers.ListField(child=serializers.CharField(), source="level.disagreeing")


class SignatureRecordSerializer(serializers.Serializer[SignatureHistory]):
    evidence = BestEvidenceSerializer(allow_null=True)
    studies = StudyRowSerializer(many=True)
    embargoed = serializers.IntegerField(help_text="The number of other studies that the caller may not read.")


class StudyResultsViewSet(BaseViewSet):
    queryset = Study.objects.none()

    @extend_schema(responses=PlanPreflightSerializer)
    def retrieve_preflight(self, request: Request, id: str) -> Response:
        """Return the preflight and power of the locked plan or, for team members, of the pending plan."""
        study = objects.get_readable_study(request.user, id)
        pending_plan = study.proposal if permissions.is_member(request.user, study.team) else None
        return self.build_response(PlanPreflightSerializer, (pending_plan or study.current_plan).preflight)

    @extend_schema(responses=records.Results)
    def retrieve_results(self, request: Request, id: str) -> Response:
        """Return results.json: the estimates, verdicts and findings."""
        return Response(get_reported_study(request, id).evaluation.document)

    @extend_schema(operation_id="studies_report_pdf", responses={(200, PDF_CONTENT_TYPE): bytes})
    def download_pdf(self, request: Request, id: str) -> HttpResponse:
        """Download the PDF report that was generated when the study was reported."""
        study = get_reported_study(request, id)
        return build_download_response(published_results.get_report_pdf(study), PDF_CONTENT_TYPE, f"{study.pk}.pdf")

    @extend_schema(operation_id="studies_report_json", responses=Report)
    def retrieve_report(self, request: Request, id: str) -> Response:
        """Return the report's content as JSON, as shown on the study's page."""
        study = get_reported_study(request, id)
        registration = published_results.build_registration(
            study, visible_studies=permissions.get_readable_studies(request.user)
        )
        return Response(build_report(published_results.load_results(study), registration).model_dump(mode="json"))

    @extend_schema(operation_id="studies_estimates_csv", responses={(200, CSV_CONTENT_TYPE): str})
    def download_estimates(self, request: Request, id: str) -> HttpResponse:
        """Download every estimate as CSV."""
        study = get_reported_study(request, id)
        table = format_estimates_csv(published_results.load_results(study)).encode()
        return build_download_response(table, f"{CSV_CONTENT_TYPE}; charset=utf-8", f"{study.pk}-estimates.csv")


class ConfidentialEvidenceViewSet(BaseViewSet):
    permission_classes = AUTHENTICATED_PERMISSIONS
    queryset = ConfidentialEvidence.objects.none()

    @extend_schema(responses=ConfidentialEvidenceSerializer(many=True))
    def list(self, request: Request, id: str) -> Response:
        """List the specimen ids behind the study's findings, for the cohorts of which the caller is a custodian."""
        study = objects.get_readable_study(self.caller, id)
        return self.build_paginated_response(
            ConfidentialEvidenceSerializer, get_confidential_evidence(self.caller, study)
        )


class SignatureHistoryViewSet(BaseViewSet):
    @extend_schema(responses=SignatureRecordSerializer)
    def retrieve(self, request: Request, id: str) -> Response:
        """Return every study of the signature, under any name and with any result, and its level of evidence."""
        return self.build_response(
            SignatureRecordSerializer, build_signature_history(request.user, objects.get_signature(request.user, id))
        )
