"""Study serializers. A caller who may not read an embargoed study gets only a stub."""

from typing import Any, get_args

from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from registry import permissions
from registry.api.approvals import ApprovalSerializer
from registry.api.base import build_document_field
from registry.api.teams import TeamNameSerializer
from registry.api.users import PersonSerializer
from registry.core.specs.plan import Plan
from registry.models import Approval, Study
from registry.queries import search
from registry.queries.plan_versions import PlanVersion, list_plan_versions
from registry.queries.study_status import Actor, StudyStatus, get_public_status, get_status

STUB_FIELDS = ["id", "state", "post_hoc", "locked_at", "unblinded_at", "ended_at", "embargo_until", "readable", "next"]
"""The fields that are public during an embargo. Every other field is null."""


class StandingSerializer(serializers.Serializer[StudyStatus]):
    actor = serializers.ChoiceField(get_args(Actor))
    text = serializers.CharField()
    stage = serializers.CharField(allow_blank=True)
    percent = serializers.IntegerField(allow_null=True)


class VersionSerializer(serializers.Serializer[PlanVersion]):
    version = serializers.IntegerField(source="plan.version")
    digest = serializers.CharField(source="plan.digest")
    locked_at = serializers.DateTimeField(source="plan.locked_at")
    reason = serializers.CharField(source="plan.reason", allow_blank=True)
    diff = serializers.CharField(allow_blank=True)


class StudyRowSerializer(serializers.ModelSerializer[Study]):
    readable = serializers.BooleanField(source="is_readable", help_text="If false, this is an embargoed study's stub.")
    title = serializers.CharField(allow_null=True)
    team = TeamNameSerializer(allow_null=True)
    signature = serializers.CharField(source="signature_id", allow_null=True)
    signature_name = serializers.CharField(allow_null=True)
    conclusion = serializers.CharField(
        allow_null=True,
        allow_blank=True,
        help_text="Once it is reported: `met`, `not-met`, `not-estimable`, or `inconclusive` if some primary "
        "hypotheses were not met and the others not estimable.",
    )
    critical = serializers.BooleanField(allow_null=True, help_text="Whether its audit has a critical finding.")
    simulated = serializers.BooleanField(allow_null=True, help_text="Whether its results are on simulated data.")
    overdue = serializers.BooleanField(allow_null=True, help_text="Whether it waits for planned data that are late.")
    doi = serializers.CharField(allow_null=True, allow_blank=True, help_text="The registration's own DOI, if any.")

    class Meta:
        model = Study
        fields = [
            *STUB_FIELDS[:-1],
            "title",
            "team",
            "signature",
            "signature_name",
            "success",
            "conclusion",
            "critical",
            "simulated",
            "overdue",
            "doi",
        ]

    def to_representation(self, study: Study) -> dict[str, Any]:
        data = super().to_representation(study)
        return data if data["readable"] else {key: data[key] if key in STUB_FIELDS else None for key in data}


class StudySerializer(StudyRowSerializer):
    next = serializers.SerializerMethodField(help_text="Who must act next.")
    authors = PersonSerializer(source="list_authors", many=True, allow_null=True)
    plan = build_document_field(Plan, source="plan.document", allow_null=True)
    plan_digest = serializers.CharField(source="plan.digest", allow_null=True)
    proposal_digest = serializers.SerializerMethodField(help_text="The proposed plan's digest. Team members only.")
    versions = serializers.SerializerMethodField()
    approvals = serializers.SerializerMethodField()
    publications = serializers.ListField(child=serializers.CharField(), source="publications.all", allow_null=True)
    withdrawal_reason = serializers.CharField(allow_null=True, allow_blank=True)
    failure = serializers.CharField(allow_null=True, allow_blank=True)

    class Meta(StudyRowSerializer.Meta):
        fields = [
            *StudyRowSerializer.Meta.fields,
            *("next", "authors", "plan", "plan_digest", "proposal_digest", "versions", "approvals", "publications"),
            *("withdrawal_reason", "failure"),
        ]

    @extend_schema_field(StandingSerializer)
    def get_next(self, study: "search.AnnotatedStudy") -> Any:
        is_member = self._is_member(study)
        return StandingSerializer(
            get_status(study, is_member=is_member) if study.is_readable else get_public_status(study)
        ).data

    def get_proposal_digest(self, study: Study) -> str | None:
        return study.proposal.digest if study.proposal and self._is_member(study) else None

    @extend_schema_field(VersionSerializer(many=True, allow_null=True))
    def get_versions(self, study: Study) -> Any:
        return VersionSerializer(list_plan_versions(study), many=True).data  # type: ignore[arg-type]

    @extend_schema_field(ApprovalSerializer(many=True, allow_null=True))
    def get_approvals(self, study: Study) -> Any:
        approvals = Approval.objects.filter(plan__study=study).select_related("plan", "decided_by")
        return ApprovalSerializer(approvals, many=True).data

    def _is_member(self, study: Study) -> bool:
        return permissions.is_member(self.context["request"].user, study.team)
