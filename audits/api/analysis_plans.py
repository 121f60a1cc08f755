"""Endpoints that download a study's statistical analysis plan."""

from functools import lru_cache

from django.http import HttpResponse
from drf_spectacular.utils import extend_schema
from rest_framework.request import Request

from audits.api.exports import PDF_CONTENT_TYPE, build_download_response
from audits.core.report.document_model import Report
from audits.queries.analysis_plans import build_study_analysis_plan
from registry.api.base import BaseViewSet
from registry.models import Study
from registry.queries import objects

DOCX_CONTENT_TYPE = "application/vnd.openxmlformats-officedocument.wordprocessingml.document"


class AnalysisPlanViewSet(BaseViewSet):
    queryset = Study.objects.none()

    @extend_schema(operation_id="studies_sap_pdf", responses={(200, PDF_CONTENT_TYPE): bytes})
    def download_pdf(self, request: Request, id: str) -> HttpResponse:
        """Download the statistical analysis plan as PDF. It is generated from the study's current plan."""
        return _build_response(objects.get_readable_study(request.user, id), PDF_CONTENT_TYPE, "pdf")

    @extend_schema(operation_id="studies_sap_docx", responses={(200, DOCX_CONTENT_TYPE): bytes})
    def download_docx(self, request: Request, id: str) -> HttpResponse:
        """Download the statistical analysis plan as DOCX."""
        return _build_response(objects.get_readable_study(request.user, id), DOCX_CONTENT_TYPE, "docx")


def _build_response(study: Study, content_type: str, extension: str) -> HttpResponse:
    content = _render_document(build_study_analysis_plan(study).model_dump_json(), content_type)
    return build_download_response(content, content_type, f"{study.pk}-sap.{extension}")


@lru_cache(maxsize=32)
def _render_document(report_json: str, content_type: str) -> bytes:
    # The renderers are slow to import.
    from audits.core.report.pdf import render_pdf
    from audits.core.report.render.docx import render_docx

    render = render_pdf if content_type == PDF_CONTENT_TYPE else render_docx
    return render(Report.model_validate_json(report_json))
