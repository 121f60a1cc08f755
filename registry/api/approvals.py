"""API endpoints with which custodians list, approve and decline unblinding requests."""

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from registry import permissions
from registry.actions.approval_withdrawal import withdraw_approval
from registry.actions.unblinding import approve_unblinding, decline_unblinding
from registry.api.base import AUTHENTICATED_PERMISSIONS, BaseViewSet, Reason
from registry.api.users import PersonSerializer
from registry.models import Approval
from registry.queries import objects


class ApprovalSerializer(serializers.ModelSerializer[Approval]):
    study = serializers.CharField(source="plan.study_id")
    plan_digest = serializers.CharField(source="plan.digest")
    decided_by = PersonSerializer(allow_null=True)
    withdrawn_by = PersonSerializer(allow_null=True)

    class Meta:
        model = Approval
        fields = [
            *("id", "study", "plan_digest", "cohort", "state"),
            *("requested_at", "decided_by", "decided_at", "reason", "voided_at", "withdrawn_by"),
        ]


class ApprovalViewSet(BaseViewSet):
    permission_classes = AUTHENTICATED_PERMISSIONS
    queryset = Approval.objects.none()
    lookup_value_regex = "[0-9]{1,18}"

    @extend_schema(responses=ApprovalSerializer(many=True))
    def list(self, request: Request) -> Response:
        """List the unblinding requests that await the caller's decision."""
        return self.build_paginated_response(
            ApprovalSerializer, permissions.get_pending_approvals(self.caller).select_related("plan")
        )

    @extend_schema(responses=ApprovalSerializer)
    def retrieve(self, request: Request, id: str) -> Response:
        """Return an unblinding request on one of the caller's cohorts."""
        return self.build_response(ApprovalSerializer, objects.get_approval(self.caller, int(id)))

    @extend_schema(request=None, responses=ApprovalSerializer)
    @action(detail=True, methods=["post"])
    def approve(self, request: Request, id: str) -> Response:
        """Approve the unblinding of this version of the plan. The last approval starts the evaluation."""
        approve_unblinding(actor=self.caller, approval=objects.get_approval(self.caller, int(id)))
        return self.retrieve(request, id)

    @extend_schema(request=Reason, responses=ApprovalSerializer)
    @action(detail=True, methods=["post"])
    def decline(self, request: Request, id: str) -> Response:
        """Decline the unblinding. The study returns to the `locked` state."""
        decline_unblinding(
            actor=self.caller, approval=objects.get_approval(self.caller, int(id)), **self.validate_body(Reason)
        )
        return self.retrieve(request, id)

    @extend_schema(request=None, responses=ApprovalSerializer)
    @action(detail=True, methods=["post"])
    def withdraw(self, request: Request, id: str) -> Response:
        """Withdraw an approval before the study is unblinded. A pending request with a new id replaces it."""
        withdraw_approval(actor=self.caller, approval=objects.get_approval(self.caller, int(id)))
        return self.retrieve(request, id)
