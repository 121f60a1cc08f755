"""API endpoints that list and request reproductions."""

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from evaluations.actions.reproductions import request_reproduction
from evaluations.models import Reproduction
from registry.api.base import BaseViewSet
from registry.queries import objects


class ReproductionSerializer(serializers.ModelSerializer[Reproduction]):
    differing_sections = serializers.ListField(child=serializers.CharField(), read_only=True)
    software = serializers.DictField(child=serializers.CharField(), read_only=True)

    class Meta:
        model = Reproduction
        fields = ["id", "answer", "requested_at", "finished_at", "differing_sections", "software", "explanation"]


class ReproductionViewSet(BaseViewSet):
    queryset = Reproduction.objects.none()

    @extend_schema(responses=ReproductionSerializer(many=True))
    def list(self, request: Request, id: str) -> Response:
        """List the study's reproductions."""
        return self.build_paginated_response(
            ReproductionSerializer, objects.get_readable_study(request.user, id).reproductions.all()
        )

    @extend_schema(request=None, responses={201: ReproductionSerializer})
    def create(self, request: Request, id: str) -> Response:
        """Request a reproduction. Restricted to the study's team and its custodians."""
        study = objects.get_listed_study(self.caller, id)
        pk = self.run_idempotently(lambda: str(request_reproduction(actor=self.caller, study=study).pk))
        return self.build_response(ReproductionSerializer, study.reproductions.get(pk=pk), is_new=True)
