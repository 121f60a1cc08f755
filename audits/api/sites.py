"""API endpoints for site runners. A poll or an answer is authenticated by its signature, and not by a token."""

from datetime import timedelta
from http import HTTPStatus
from typing import Any, TypeVar

from django.utils import timezone
from drf_spectacular.utils import extend_schema
from pydantic import BaseModel, ValidationError
from rest_framework import exceptions, serializers
from rest_framework.permissions import AllowAny
from rest_framework.request import Request
from rest_framework.response import Response

from audits.actions.site_tasks import record_contact, store_answer
from audits.core.federation.messages import MAX_BODY_BYTES, Answer, Operation, Poll, SignedMessage
from audits.queries.site_tasks import build_poll_response
from registry import permissions
from registry.actions import sites
from registry.api.base import BaseViewSet, RequestSerializer
from registry.api.cohorts import CohortSerializer
from registry.core.base.errors import InputError, Problem
from registry.core.cohorts.cell_size import DEFAULT_MIN_CELL_SIZE, MAX_MIN_CELL_SIZE
from registry.core.cohorts.summary import DepositSummary
from registry.core.ledger.checkpoints import NoteError, VerifierKey
from registry.core.specs.cohort import CohortSpec
from registry.core.specs.loader import parse_spec
from registry.models import Cohort, SiteKey
from registry.queries import objects

MAX_CLOCK_SKEW = timedelta(minutes=10)
M = TypeVar("M", bound=BaseModel)


class SiteKeyBody(RequestSerializer):
    key = serializers.CharField(max_length=200, help_text="The runner's public key, as name+id+base64.")

    def validate_key(self, text: str) -> VerifierKey:
        try:
            return VerifierKey.parse(text)
        except NoteError as error:
            raise serializers.ValidationError(str(error)) from None


class SiteRegistration(SiteKeyBody):
    summary = serializers.DictField(help_text="The blind summary that `prespec runner register --dry-run` prints.")
    minimum = serializers.IntegerField(min_value=1, max_value=MAX_MIN_CELL_SIZE, default=DEFAULT_MIN_CELL_SIZE)

    def validate_summary(self, document: dict[str, Any]) -> DepositSummary:
        summary = _parse_message(DepositSummary, document)
        spec = parse_spec(CohortSpec, summary.spec_document)
        if spec.is_planned or summary.totals.endpoints.keys() != spec.endpoints.keys():
            raise serializers.ValidationError("The cohort must have data, and totals for each of its endpoints.")
        if any(len(role) > 20 or min(counts.values(), default=0) < 0 for role, counts in summary.provenance.items()):
            raise serializers.ValidationError("The provenance has an unknown role or a negative count.")
        # Fingerprints are keyed with the registry's secret, so a site cannot compute any that match.
        return summary.model_copy(update={"spec_document": spec.to_document(), "sketches": []})


class SignedBody(RequestSerializer):
    note = serializers.CharField(trim_whitespace=False, help_text="A signed note with the digest of `document`.")
    document = serializers.DictField(help_text="The message, as docs/site-runner.md describes it.")


class _SizeLimitedViewSet(BaseViewSet):
    queryset = Cohort.objects.none()

    def initial(self, request: Request, *args: Any, **kwargs: Any) -> None:
        if int(request.META.get("CONTENT_LENGTH") or 0) > MAX_BODY_BYTES:
            raise InputError(Problem("too-large", f"The request body exceeds {MAX_BODY_BYTES >> 20} MiB."))
        super().initial(request, *args, **kwargs)


class SiteViewSet(_SizeLimitedViewSet):
    @extend_schema(request=SiteRegistration, responses={201: CohortSerializer})
    def create(self, request: Request) -> Response:
        """Register a cohort whose files stay at its site."""
        permissions.require_vetted(self.caller)
        body = self.validate_body(SiteRegistration)
        cohort_id = self.run_idempotently(lambda: sites.register_site_cohort(actor=self.caller, **body).pk)
        return self.build_response(CohortSerializer, Cohort.objects.get(pk=cohort_id), is_new=True)

    @extend_schema(request=SiteKeyBody, responses=CohortSerializer)
    def rotate_key(self, request: Request, id: str) -> Response:
        """Replace the key of a cohort's runner."""
        cohort = objects.get_custodian_cohort(self.caller, id)
        sites.rotate_site_key(actor=self.caller, cohort=cohort, **self.validate_body(SiteKeyBody))
        return self.build_response(CohortSerializer, cohort)

    @extend_schema(request=None, responses=CohortSerializer)
    def revoke_key(self, request: Request, id: str) -> Response:
        """Revoke the key of a cohort's runner, and discard the answers that it signed and that are not published."""
        cohort = objects.get_custodian_cohort(self.caller, id)
        sites.revoke_site_key(actor=self.caller, cohort=cohort)
        return self.build_response(CohortSerializer, cohort)


class SiteMessageViewSet(_SizeLimitedViewSet):
    authentication_classes = ()
    permission_classes = [AllowAny]

    @extend_schema(request=SignedBody, responses={200: dict})
    def poll_tasks(self, request: Request, id: str) -> Response:
        """Return the open tasks of a cohort's runner, with the latest checkpoint and proofs."""
        key, message = self._authenticate_message(id, "poll")
        poll = _parse_message(Poll, message.document)
        if abs(timezone.now() - poll.time) > MAX_CLOCK_SKEW:
            text = f"The poll's time differs from the registry's by more than {MAX_CLOCK_SKEW.seconds // 60} minutes."
            raise InputError(Problem("clock-skew", text, "Set the clock of the runner's machine."))
        record_contact(site=key.site, version=poll.version)
        return Response(build_poll_response(key.site, poll).model_dump(mode="json"))

    @extend_schema(request=SignedBody, responses={200: dict})
    def answer_task(self, request: Request, id: str) -> Response:
        """Store a runner's answer to one of its open tasks."""
        key, message = self._authenticate_message(id, "answer")
        answer = _parse_message(Answer, message.document)
        store_answer(key=key, message=message, answer=answer)
        return Response({"task": answer.task}, HTTPStatus.OK)

    def _authenticate_message(self, cohort_id: str, operation: Operation) -> tuple[SiteKey, SignedMessage]:
        keys = SiteKey.objects.filter(site=cohort_id, revoked_at=None, site__cohort__state=Cohort.State.ACCEPTED)
        if (key := keys.first()) is None:
            raise exceptions.PermissionDenied("The cohort has no active runner key. Run `prespec runner rotate-key`.")
        message = _parse_message(SignedMessage, self.validate_body(SignedBody))
        try:
            message.verify_signature(VerifierKey.parse(key.text), cohort_id, operation)
        except NoteError as error:
            raise exceptions.PermissionDenied(str(error)) from None
        return key, message


def _parse_message(message_class: type[M], document: Any) -> M:
    try:
        return message_class.model_validate(document)
    except ValidationError as error:
        key = ".".join(map(str, error.errors()[0]["loc"]))[:100]
        raise InputError(Problem("bad-message", "The message does not match its schema.", key=key)) from None
