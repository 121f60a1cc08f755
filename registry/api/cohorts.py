"""API endpoints for public blind summaries of cohorts, and for custodian operations."""

from http import HTTPStatus
from typing import Any

from django.http import HttpRequest
from django.shortcuts import get_object_or_404
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.parsers import MultiPartParser
from rest_framework.request import Request
from rest_framework.response import Response

from registry import permissions
from registry.actions import cohorts, custody, deposit_drafts, planned_cohorts
from registry.api.base import (
    AUTHENTICATED_PERMISSIONS,
    BaseViewSet,
    RequestSerializer,
    Search,
    build_document_field,
    build_spec_field,
)
from registry.api.errors import ProblemSerializer
from registry.api.study_serializers import StudyRowSerializer
from registry.api.teams import Address, TeamNameSerializer
from registry.api.users import ColleagueSerializer, PersonSerializer
from registry.core.cohorts.cell_size import DEFAULT_MIN_CELL_SIZE, MAX_MIN_CELL_SIZE
from registry.core.cohorts.totals import Totals
from registry.core.specs.cohort import CohortSpec
from registry.models import Cohort, Decryption, DepositDraft, Provenance, Site, VaultFile
from registry.queries import objects, related_studies, search
from registry.queries.custody import get_other_deposits
from registry.vault.upload_encryption import EncryptingUploadHandler, index_uploads_by_path


class ProvenanceLevelSerializer(serializers.ModelSerializer[Provenance]):
    class Meta:
        model = Provenance
        fields = ["role", "label", "specimens"]


class CohortRowSerializer(serializers.ModelSerializer[Cohort]):
    document = build_document_field(CohortSpec, allow_null=True)
    totals = build_document_field(Totals, source="public_totals_document", allow_null=True)
    planned_document = build_document_field(CohortSpec, allow_null=True)
    overdue = serializers.BooleanField(source="is_overdue", help_text="Whether a planned cohort's data are late.")

    class Meta:
        model = Cohort
        fields = [
            *("id", "name", "state", "digest", "minimum", "deposited_at", "destroyed_at", "document", "totals"),
            *("planned_document", "planned_digest", "planned_at", "expected_on", "first_upload_at", "overdue"),
        ]


class SiteSerializer(serializers.ModelSerializer[Site]):
    key = serializers.CharField(source="active_key", allow_null=True, help_text="Null if it is revoked.")

    class Meta:
        model = Site
        fields = ["last_seen_at", "version", "key"]


class CohortSerializer(CohortRowSerializer):
    site = SiteSerializer(allow_null=True, help_text="The runner of a cohort that is held at its site.")
    categories = serializers.DictField(child=serializers.ListField(child=serializers.CharField()))
    example_features = serializers.ListField(child=serializers.CharField(), help_text="A sample of the feature names.")
    provenance = ProvenanceLevelSerializer(source="public_provenance", many=True)
    custodians = PersonSerializer(many=True)

    class Meta(CohortRowSerializer.Meta):
        fields = [
            *CohortRowSerializer.Meta.fields,
            "categories",
            "example_features",
            "provenance",
            "custodians",
            "site",
        ]


class VaultFileSerializer(serializers.ModelSerializer[VaultFile]):
    class Meta:
        model = VaultFile
        fields = ["path", "size"]


class DraftSerializer(serializers.Serializer[DepositDraft]):
    exact_totals = build_document_field(Totals, source="summary_document.exact_totals", allow_null=True)
    assayed_count = serializers.IntegerField(source="summary.assayed_count", allow_null=True)
    reader_notes = serializers.ListField(child=serializers.CharField(), source="summary.reader_notes", default=list)
    unused_paths = serializers.ListField(child=serializers.CharField(), help_text="Confirming deletes these files.")


class CustodySerializer(serializers.ModelSerializer[Cohort]):
    problems = ProblemSerializer(many=True, help_text="The errors for which the deposit was rejected.")
    files = VaultFileSerializer(many=True)
    exact_totals = build_document_field(Totals, source="exact_totals_document", allow_null=True)
    custodians = ColleagueSerializer(many=True)
    assayed_count = serializers.IntegerField(allow_null=True, help_text="The number of specimens in the matrix.")
    reader_notes = serializers.ListField(child=serializers.CharField(), help_text="How the files were interpreted.")
    draft = DraftSerializer(allow_null=True, help_text="What confirming a draft would make permanent.")
    other_deposits = serializers.SerializerMethodField(
        help_text="The other deposits of the same patients. Destroying this cohort does not delete their files."
    )

    class Meta:
        model = Cohort
        fields = [
            "id",
            "state",
            "minimum",
            "problems",
            "files",
            "exact_totals",
            "custodians",
            "other_deposits",
            "assayed_count",
            "reader_notes",
            "draft",
        ]

    def get_other_deposits(self, cohort: Cohort) -> list[str]:
        return list(get_other_deposits(cohort).values_list("pk", flat=True))


class DecryptionSerializer(serializers.ModelSerializer[Decryption]):
    team = TeamNameSerializer(source="study.team", allow_null=True)

    class Meta:
        model = Decryption
        fields = ["id", "at", "purpose", "study", "team"]


class Deposit(RequestSerializer):
    files = serializers.ListField(
        child=serializers.FileField(allow_empty_file=True),
        min_length=1,
        help_text="cohort.yaml and the tables that it references.",
    )
    paths = serializers.ListField(
        child=serializers.CharField(),
        default=list,
        help_text="The relative path of each file, in order, if any is in a subdirectory.",
    )
    spec_path = serializers.CharField(
        default=None, help_text="The path of the cohort's spec, if there are several YAML files."
    )
    minimum = serializers.IntegerField(
        min_value=1,
        max_value=MAX_MIN_CELL_SIZE,
        required=False,
        help_text=f"Defaults to {DEFAULT_MIN_CELL_SIZE}, or to that of the planned cohort.",
    )
    fulfils = serializers.CharField(required=False, help_text="The id of the planned cohort whose data these are.")
    draft = serializers.BooleanField(default=False, help_text="Whether a valid deposit waits for `confirm/`.")


class PlannedCohort(RequestSerializer):
    cohort = build_spec_field(CohortSpec, help_text="cohort.yaml as JSON, with `planned` in place of `samples`.")
    minimum = serializers.IntegerField(min_value=1, max_value=MAX_MIN_CELL_SIZE, default=DEFAULT_MIN_CELL_SIZE)


class Minimum(RequestSerializer):
    minimum = serializers.IntegerField(min_value=1, max_value=MAX_MIN_CELL_SIZE)


class CohortListViewSet(BaseViewSet):
    """The collection endpoint, separate from `CohortViewSet` because only it accepts file uploads."""

    parser_classes = [MultiPartParser]
    queryset = Cohort.objects.none()

    def initialize_request(self, request: HttpRequest, *args: Any, **kwargs: Any) -> Request:
        request.upload_handlers = [EncryptingUploadHandler(request)]
        return super().initialize_request(request, *args, **kwargs)

    @extend_schema(parameters=[Search], responses=CohortRowSerializer(many=True))
    def list(self, request: Request) -> Response:
        """List the blind summaries of accepted cohorts, and the caller's own deposits."""
        return self.build_paginated_response(
            CohortRowSerializer, search.search_cohorts(request.user, **self.validate_query(Search))
        )

    @extend_schema(request=Deposit, responses={201: CohortSerializer})
    def create(self, request: Request) -> Response:
        """Deposit a cohort. It is encrypted as it arrives, and a worker then accepts or rejects it."""
        permissions.require_vetted(self.caller)
        body = self.validate_body(Deposit)
        files = index_uploads_by_path(body.pop("files"), body.pop("paths"))
        body["mode"] = "draft" if body.pop("draft") else "immediate"
        if "fulfils" in body:
            body["fulfils"] = objects.get_custodian_cohort(self.caller, body["fulfils"])
        cohort = cohorts.deposit_cohort(actor=self.caller, files=files, idempotency_key=self.idempotency_key, **body)
        return self.build_response(CohortSerializer, cohort, is_new=True)


class PlannedCohortViewSet(BaseViewSet):
    queryset = Cohort.objects.none()

    @extend_schema(request=PlannedCohort, responses={201: CohortSerializer})
    def create(self, request: Request) -> Response:
        """Register a cohort whose data do not exist yet, so that plans can be locked against it. This is permanent."""
        permissions.require_vetted(self.caller)
        body = self.validate_body(PlannedCohort)

        def register_cohort() -> str:
            spec, minimum = body["cohort"], body["minimum"]
            return planned_cohorts.register_planned_cohort(actor=self.caller, spec=spec, minimum=minimum).pk

        cohort = Cohort.objects.get(pk=self.run_idempotently(register_cohort))
        return self.build_response(CohortSerializer, cohort, is_new=True)


class CohortViewSet(BaseViewSet):
    queryset = Cohort.objects.none()

    @extend_schema(responses=CohortSerializer)
    def retrieve(self, request: Request, id: str) -> Response:
        """Return the blind summary of a cohort."""
        return self.build_response(CohortSerializer, objects.get_cohort(request.user, id))

    @extend_schema(responses=CustodySerializer)
    @action(detail=True, permission_classes=AUTHENTICATED_PERMISSIONS)
    def custody(self, request: Request, id: str) -> Response:
        """Return the cohort's files, custodians and rejection errors. Restricted to its custodians."""
        return self._build_custody_response(id)

    @extend_schema(responses=StudyRowSerializer(many=True))
    @action(detail=True, permission_classes=AUTHENTICATED_PERMISSIONS)
    def studies(self, request: Request, id: str) -> Response:
        """List the locked studies on these patients, including those on duplicate deposits. Restricted to its
        custodians.
        """
        studies = related_studies.get_studies_on_cohorts(
            Cohort.objects.filter(pk=objects.get_custodian_cohort(self.caller, id).pk)
        )
        return self.build_paginated_response(StudyRowSerializer, search.annotate_readability(studies, self.caller))

    @extend_schema(responses=DecryptionSerializer(many=True))
    @action(detail=True, permission_classes=AUTHENTICATED_PERMISSIONS)
    def decryptions(self, request: Request, id: str) -> Response:
        """List the decryptions of the cohort. Restricted to its custodians."""
        decryptions = objects.get_custodian_cohort(self.caller, id).decryptions.select_related("study__team")
        return self.build_paginated_response(DecryptionSerializer, decryptions)

    @extend_schema(request=None, responses=CustodySerializer)
    @action(detail=True, methods=["post"])
    def confirm(self, request: Request, id: str) -> Response:
        """Accept a draft deposit, with the totals that `custody/` shows. This is permanent."""
        deposit_drafts.confirm_deposit(actor=self.caller, cohort=objects.get_custodian_cohort(self.caller, id))
        return self._build_custody_response(id)

    @extend_schema(request=None, responses={204: None})
    @action(detail=True, methods=["post"], url_path="delete")
    def delete_deposit(self, request: Request, id: str) -> Response:
        """Delete a draft or rejected deposit, with its files and the cells that its errors quote."""
        deposit_drafts.delete_deposit(actor=self.caller, cohort=objects.get_custodian_cohort(self.caller, id))
        return Response(status=HTTPStatus.NO_CONTENT)

    @extend_schema(request=Minimum, responses=CustodySerializer)
    @action(detail=True, methods=["post"])
    def minimum(self, request: Request, id: str) -> Response:
        """Set the minimum cell size: results on fewer patients are suppressed."""
        cohorts.set_minimum(
            actor=self.caller, cohort=objects.get_custodian_cohort(self.caller, id), **self.validate_body(Minimum)
        )
        return self._build_custody_response(id)

    @extend_schema(request=Address, responses=CustodySerializer)
    @action(detail=True, methods=["post"], url_path="add-custodian")
    def add_custodian(self, request: Request, id: str) -> Response:
        """Share the cohort with another vetted custodian."""
        custody.add_custodian(
            actor=self.caller, cohort=objects.get_custodian_cohort(self.caller, id), **self.validate_body(Address)
        )
        return self._build_custody_response(id)

    @extend_schema(request=Address, responses={204: None})
    @action(detail=True, methods=["post"], url_path="remove-custodian")
    def remove_custodian(self, request: Request, id: str) -> Response:
        """Remove a custodian, who may be the caller."""
        cohort = objects.get_custodian_cohort(self.caller, id)
        custodian = get_object_or_404(cohort.custodians, email__iexact=self.validate_body(Address)["email"])
        custody.remove_custodian(actor=self.caller, cohort=cohort, custodian=custodian)
        return Response(status=HTTPStatus.NO_CONTENT)

    @extend_schema(request=Address, responses=CohortSerializer)
    @action(detail=True, methods=["post"], url_path="hand-over")
    def hand_over(self, request: Request, id: str) -> Response:
        """Give a cohort that has no vetted custodian to a new one. Restricted to operators."""
        cohort = objects.get_cohort(self.caller, id)
        permissions.require_operator(self.caller)
        custody.hand_over_cohort(actor=self.caller, cohort=cohort, **self.validate_body(Address))
        return self.build_response(CohortSerializer, cohort)

    @extend_schema(request=None, responses=CustodySerializer)
    @action(detail=True, methods=["post"], url_path="destroy")
    def destroy_data(self, request: Request, id: str) -> Response:
        """Permanently delete the cohort's data. Its digests, totals, results and history are retained."""
        cohorts.destroy_data(actor=self.caller, cohort=objects.get_custodian_cohort(self.caller, id))
        return self._build_custody_response(id)

    def _build_custody_response(self, id: str) -> Response:
        return self.build_response(CustodySerializer, objects.get_custodian_cohort(self.caller, id))
