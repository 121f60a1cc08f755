"""The endpoint at which an operator resumes a failed run."""

from drf_spectacular.utils import extend_schema
from rest_framework.request import Request
from rest_framework.response import Response

from evaluations.actions.evaluations import resume_run
from registry.api.base import BaseViewSet
from registry.api.study_serializers import StudySerializer
from registry.models import Study
from registry.queries import objects


class RunViewSet(BaseViewSet):
    queryset = Study.objects.none()

    @extend_schema(request=None, responses=StudySerializer)
    def resume(self, request: Request, id: str) -> Response:
        """Queue a run that released nothing again, under the same lock and approvals. For operators."""
        study = objects.get_listed_study(self.caller, id)
        resume_run(actor=self.caller, study=study)
        return self.build_response(StudySerializer, study)
