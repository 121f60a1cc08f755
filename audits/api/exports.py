"""Export endpoints for a study's bundle, claims table, citation and badge."""

from typing import Any

import yaml
from django.http import HttpResponse
from django.shortcuts import get_object_or_404
from django.utils.http import content_disposition_header
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.exceptions import NotFound
from rest_framework.request import Request
from rest_framework.response import Response

from audits.core.claims.registered_results import RegisteredResults
from audits.core.recalibrated_signature import build_recalibrated_signature
from audits.core.report.citation import Citation, render_badge_svg
from audits.core.report.context import ReportContext
from audits.queries import bundles, citations, published_results
from registry.accounts import rate_limits
from registry.api.base import BaseViewSet
from registry.core.studies.lifecycle import StudyState
from registry.models import Study
from registry.queries import objects

ZIP_CONTENT_TYPE, PDF_CONTENT_TYPE, CSV_CONTENT_TYPE, SVG_CONTENT_TYPE = (
    "application/zip",
    "application/pdf",
    "text/csv",
    "image/svg+xml",
)

YAML_CONTENT_TYPE = "application/yaml"


class Since(serializers.Serializer[Any]):
    since = serializers.IntegerField(
        required=False, help_text="The size of an earlier checkpoint, for which to include a consistency proof."
    )


def build_download_response(content: bytes, media_type: str, file_name: str) -> HttpResponse:
    disposition = content_disposition_header(media_type != PDF_CONTENT_TYPE, file_name)
    return HttpResponse(content, content_type=media_type, headers={"Content-Disposition": disposition})


def get_reported_study(request: Request, pk: str) -> Study:
    study = objects.get_readable_study(request.user, pk)
    if study.state != StudyState.REPORTED:
        raise NotFound(f"The study has no results: it is {study.state}.")
    return study


class ExportViewSet(BaseViewSet):
    queryset = Study.objects.none()

    @extend_schema(parameters=[Since], responses={(200, ZIP_CONTENT_TYPE): bytes})
    def download_bundle(self, request: Request, id: str) -> HttpResponse:
        """Download the study's documents and ledger proofs, for `prespec verify`."""
        study = objects.get_readable_study(request.user, id)
        if study.state == StudyState.DRAFT:
            raise NotFound(f"Study {study.pk} is a draft. A draft is not in the ledger, so it has no bundle.")
        return build_download_response(
            bundles.build_bundle(study, **self.validate_query(Since)), ZIP_CONTENT_TYPE, "bundle.zip"
        )

    @extend_schema(responses={(200, CSV_CONTENT_TYPE): str})
    def download_claims(self, request: Request, id: str) -> HttpResponse:
        """Download the results as a claims table, to submit with a manuscript."""
        from audits.core.claims.claims_csv import format_claims_csv  # The table readers are slow to import.

        study = get_reported_study(request, id)
        table = format_claims_csv(study.pk, RegisteredResults(published_results.load_results(study)))
        return build_download_response(table.encode("utf-8-sig"), f"{CSV_CONTENT_TYPE}; charset=utf-8", "claims.csv")

    @extend_schema(responses={(200, YAML_CONTENT_TYPE): str})
    def download_recalibrated_signature(self, request: Request, id: str) -> HttpResponse:
        """Download the signature that the study's recalibration gives, as a signature.yaml to register."""
        study = get_reported_study(request, id)
        results = published_results.load_results(study)
        signature = build_recalibrated_signature(results, results.plan.cohorts[0])
        if signature is None:
            raise NotFound(f"Study {study.pk} has no recalibrated signature.")
        content = yaml.safe_dump(signature.to_document(), sort_keys=False, allow_unicode=True).encode()
        return build_download_response(content, f"{YAML_CONTENT_TYPE}; charset=utf-8", "signature.yaml")

    @extend_schema(responses={(200, ZIP_CONTENT_TYPE): bytes})
    def download_author_files(self, request: Request, id: str) -> HttpResponse:
        """Download the figures, tables, methods text and checklists for a manuscript."""
        # reportlab and python-docx are slow to import.
        from audits.core.report.author_files import build_author_archive
        from audits.core.report.build import build_report

        study = get_reported_study(request, id)
        rate_limits.consume_rate_limit("manuscripts", request)
        context = ReportContext(published_results.load_results(study), published_results.build_registration(study))
        archive = build_author_archive(context, build_report(context.results, context.registration))
        return build_download_response(archive, ZIP_CONTENT_TYPE, "manuscript-files.zip")

    @extend_schema(responses=Citation)
    def retrieve_citation(self, request: Request, id: str) -> Response:
        """Return the study's citation. Under embargo, it omits the title and authors."""
        return Response(citations.build_study_citation(_get_citable_study(id)).model_dump())

    @extend_schema(responses={(200, SVG_CONTENT_TYPE): str})
    def render_badge_image(self, request: Request, id: str) -> HttpResponse:
        """Return an SVG badge with the study's id and status."""
        study = _get_citable_study(id)
        return HttpResponse(
            render_badge_svg(study.pk, citations.get_badge_status(study)), content_type=SVG_CONTENT_TYPE
        )


def _get_citable_study(pk: str) -> Study:
    return get_object_or_404(citations.get_citable_studies(), pk=pk.upper())
