"""API endpoints for studies and their state transitions."""

from http import HTTPStatus

from django.shortcuts import get_object_or_404
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from registry.accounts import rate_limits
from registry.actions import plans, studies
from registry.actions.signatures import check_new_signatures
from registry.actions.submissions import discard_proposal, resubmit_study, submit_study
from registry.actions.unblinding import request_unblinding
from registry.api.base import BaseViewSet, Reason, RequestSerializer, Search, build_spec_field
from registry.api.study_serializers import StudyRowSerializer, StudySerializer
from registry.api.teams import OwnTeamField
from registry.core.ledger.lock_receipt import LockReceipt
from registry.core.specs.plan import Plan
from registry.core.specs.signature import Signature
from registry.core.studies.lifecycle import StudyState
from registry.core.studies.submissions import Submission
from registry.models import Study
from registry.models.fields import build_choices
from registry.queries import objects, search
from registry.queries.plan_versions import build_lock_receipt


class StudySearch(Search):
    state = serializers.ChoiceField(build_choices(StudyState), required=False)
    cohort = serializers.CharField(required=False, help_text="A cohort's id.")
    signature_digest = serializers.CharField(required=False)
    doi = serializers.CharField(required=False, help_text="The DOI of a paper that reports the study.")


class Proposal(RequestSerializer):
    plan = build_spec_field(Plan, help_text="plan.yaml as JSON. Cohorts are referenced by id.")
    signature = build_spec_field(Signature, required=False, help_text="Registered and used as the plan's signature.")
    comparator = build_spec_field(Signature, required=False, help_text="Registered and used as the plan's comparator.")


class RevisedProposal(Proposal):
    replaces = serializers.CharField(
        default=None, help_text="Optional. The digest of the plan that was edited. The request fails if it changed."
    )


class NewStudy(Proposal):
    team = OwnTeamField()


class Lock(RequestSerializer):
    digest = serializers.CharField(help_text="The digest of the reviewed plan. The request fails if the plan changed.")
    embargo_until = serializers.DateField(default=None, allow_null=True, help_text="At most two years from now.")


class Amendment(Reason):
    digest = serializers.CharField(help_text="The digest of the proposed plan.")


class ExpectedPlan(RequestSerializer):
    digest = serializers.CharField(
        default=None, help_text="Optional. The digest of the reviewed plan. The request fails if the plan changed."
    )


class Doi(RequestSerializer):
    doi = serializers.CharField()


class StudyViewSet(BaseViewSet):
    queryset = Study.objects.none()

    @extend_schema(parameters=[StudySearch], responses=StudyRowSerializer(many=True))
    def list(self, request: Request) -> Response:
        """List all locked studies, newest first, and the drafts of the caller's teams."""
        return self.build_paginated_response(
            StudyRowSerializer, search.search_studies(request.user, **self.validate_query(StudySearch))
        )

    @extend_schema(request=NewStudy, responses={201: StudySerializer})
    def create(self, request: Request) -> Response:
        """Draft a study, and queue its preflight."""
        body = self.validate_body(NewStudy)
        team, submission = body.pop("team"), Submission(**body)
        check_new_signatures(submission.signature, submission.comparator, actor=self.caller, team=team)

        def create_draft() -> str:
            rate_limits.consume_rate_limit("preflights", request)
            return submit_study(actor=self.caller, team=team, submission=submission).pk

        return self.build_response(
            StudySerializer, objects.get_listed_study(self.caller, self.run_idempotently(create_draft)), is_new=True
        )

    @extend_schema(responses=StudySerializer)
    def retrieve(self, request: Request, id: str) -> Response:
        """Return a study with its status, plan, versions and approvals."""
        return self.build_response(StudySerializer, objects.get_listed_study(request.user, id))

    @extend_schema(request=RevisedProposal, responses=StudySerializer)
    @action(detail=True, methods=["post"])
    def propose(self, request: Request, id: str) -> Response:
        """Replace a draft's plan or propose an amendment, and queue its preflight. The plan is not locked."""
        study, body = objects.get_team_study(self.caller, id), self.validate_body(RevisedProposal)
        replaced_digest, submission = body.pop("replaces"), Submission(**body)
        rate_limits.consume_rate_limit("preflights", request)
        check_new_signatures(submission.signature, submission.comparator, actor=self.caller, team=study.team)
        resubmit_study(actor=self.caller, study=study, submission=submission, replaced_digest=replaced_digest)
        return self.retrieve(request, id)

    @extend_schema(request=Lock, responses=LockReceipt)
    @action(detail=True, methods=["post"])
    def lock(self, request: Request, id: str) -> Response:
        """Lock a draft whose preflight has passed, and return the receipt."""
        plan = plans.lock_plan(
            actor=self.caller, study=objects.get_team_study(self.caller, id), **self.validate_body(Lock)
        )
        return Response(build_lock_receipt(plan).model_dump())

    @extend_schema(request=Amendment, responses=LockReceipt)
    @action(detail=True, methods=["post"])
    def amend(self, request: Request, id: str) -> Response:
        """Lock the proposed amendment as the next version. It voids any request to unblind."""
        plan = plans.amend_plan(
            actor=self.caller, study=objects.get_team_study(self.caller, id), **self.validate_body(Amendment)
        )
        return Response(build_lock_receipt(plan).model_dump())

    @extend_schema(request=ExpectedPlan, responses={200: StudySerializer, 204: None})
    @action(detail=True, methods=["post"])
    def discard(self, request: Request, id: str) -> Response:
        """Discard a draft or a proposed amendment. A locked plan is unaffected."""
        study = objects.get_team_study(self.caller, id)
        discard_proposal(actor=self.caller, study=study, **self.validate_body(ExpectedPlan))
        return self.retrieve(request, id) if study.locked_at else Response(status=HTTPStatus.NO_CONTENT)

    @extend_schema(parameters=[OpenApiParameter("version", int, OpenApiParameter.PATH)], responses=LockReceipt)
    @action(detail=True, url_path="receipts/(?P<version>[0-9]{1,9})")
    def receipt(self, request: Request, id: str, version: str) -> Response:
        """Return the receipt of a locked version of the plan."""
        plan = get_object_or_404(objects.get_readable_study(request.user, id).plans, version=version)
        return Response(build_lock_receipt(plan).model_dump())

    @extend_schema(request=ExpectedPlan, responses=StudySerializer)
    @action(detail=True, methods=["post"], url_path="request")
    def request_unblinding(self, request: Request, id: str) -> Response:
        """Request the custodians' approval to unblind the locked plan."""
        study = objects.get_team_study(self.caller, id)
        request_unblinding(actor=self.caller, study=study, **self.validate_body(ExpectedPlan))
        return self.retrieve(request, id)

    @extend_schema(request=Reason, responses=StudySerializer)
    @action(detail=True, methods=["post"])
    def withdraw(self, request: Request, id: str) -> Response:
        """Withdraw the study before its unblinding. It remains public."""
        studies.withdraw_study(
            actor=self.caller, study=objects.get_team_study(self.caller, id), **self.validate_body(Reason)
        )
        return self.retrieve(request, id)

    @extend_schema(request=None, responses=StudySerializer)
    @action(detail=True, methods=["post"], url_path="lift-embargo")
    def lift_embargo(self, request: Request, id: str) -> Response:
        """Make the study public today."""
        studies.lift_embargo(actor=self.caller, study=objects.get_team_study(self.caller, id))
        return self.retrieve(request, id)

    @extend_schema(request=Doi, responses=StudySerializer)
    @action(detail=True, methods=["post"], url_path="add-publication")
    def add_publication(self, request: Request, id: str) -> Response:
        """Record the DOI of a paper that reports the study."""
        studies.add_publication(
            actor=self.caller, study=objects.get_team_study(self.caller, id), **self.validate_body(Doi)
        )
        return self.retrieve(request, id)
