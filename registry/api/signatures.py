"""API endpoints for locked signatures."""

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from registry.actions.signatures import check_new_signatures
from registry.actions.submissions import submit_signature
from registry.api.base import BaseViewSet, RequestSerializer, Search, build_document_field, build_spec_field
from registry.api.teams import OwnTeamField, TeamNameSerializer
from registry.core.specs import signature as specs
from registry.models import Signature
from registry.queries import objects, search


class SignatureRowSerializer(serializers.ModelSerializer[Signature]):
    team = TeamNameSerializer()

    class Meta:
        model = Signature
        fields = ["id", "name", "purpose", "team", "digest", "locked_at"]


class LockedSignatureSerializer(SignatureRowSerializer):
    document = build_document_field(specs.Signature)

    class Meta(SignatureRowSerializer.Meta):
        fields = [*SignatureRowSerializer.Meta.fields, "development_cohort", "document"]


class NewSignature(RequestSerializer):
    team = OwnTeamField()
    document = build_spec_field(specs.Signature, help_text="signature.yaml as JSON, with its tables inline.")


class SignatureViewSet(BaseViewSet):
    queryset = Signature.objects.none()

    @extend_schema(parameters=[Search], responses=SignatureRowSerializer(many=True))
    def list(self, request: Request) -> Response:
        """List the signatures of the caller's teams and of the studies that the caller may read."""
        return self.build_paginated_response(
            SignatureRowSerializer, search.search_signatures(request.user, **self.validate_query(Search))
        )

    @extend_schema(request=NewSignature, responses={201: LockedSignatureSerializer})
    def create(self, request: Request) -> Response:
        """Lock a signature, or return the team's existing signature with the same content."""
        body = self.validate_body(NewSignature)
        check_new_signatures(body["document"], actor=self.caller, team=body["team"])
        pk = self.run_idempotently(
            lambda: submit_signature(actor=self.caller, team=body["team"], spec=body["document"]).pk
        )
        return self.build_response(LockedSignatureSerializer, objects.get_signature(self.caller, pk), is_new=True)

    @extend_schema(responses=LockedSignatureSerializer)
    def retrieve(self, request: Request, id: str) -> Response:
        """Return a locked signature."""
        return self.build_response(LockedSignatureSerializer, objects.get_signature(request.user, id))
