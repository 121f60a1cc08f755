"""Base classes and serializer fields shared by the API's viewsets."""

from collections.abc import Callable
from http import HTTPStatus
from typing import Any

from django.core.files.uploadedfile import UploadedFile
from django.http import QueryDict
from drf_spectacular.utils import extend_schema_field
from pydantic import BaseModel
from rest_framework import serializers, viewsets
from rest_framework.permissions import IsAuthenticated
from rest_framework.request import Request
from rest_framework.response import Response

from registry.actions.idempotency import IdempotencyKey, run_idempotently
from registry.api.openapi_schema import IDEMPOTENCY_KEY
from registry.core.base.errors import InputError, Problem, suggest_closest_match
from registry.core.specs.loader import parse_spec
from registry.models import User
from registry.vault.upload_encryption import get_upload_identity

AUTHENTICATED_PERMISSIONS = [IsAuthenticated]


class RequestSerializer(serializers.Serializer[Any]):
    """A request body serializer that rejects unknown keys, so that a misspelt `embargo_until` is not
    silently ignored.
    """

    def to_internal_value(self, data: Any) -> Any:
        if isinstance(data, dict) and (unknown_keys := [key for key in data if key not in self.fields]):
            hint = suggest_closest_match(unknown_keys[0], self.fields) or "Remove it."
            raise InputError(Problem("unknown-key", "Unknown key.", hint, key=unknown_keys[0]))
        return super().to_internal_value(data)


class Search(serializers.Serializer[Any]):
    q = serializers.CharField(
        required=False,
        allow_blank=True,
        max_length=300,
        help_text="An id, or words and quoted phrases. Case and accents are ignored.",
    )


class Reason(RequestSerializer):
    reason = serializers.CharField(help_text="It becomes part of the study's record.")


def build_document_field(model: type[BaseModel], **options: Any) -> serializers.JSONField:
    """Build a response field for a stored JSON document, with `model` as its OpenAPI schema.

    `options` are passed to the field's constructor.
    """

    @extend_schema_field(model)  # type: ignore[arg-type]
    class DocumentField(serializers.JSONField):
        pass

    return DocumentField(**options)


def build_spec_field(model: type[BaseModel], **options: Any) -> serializers.DictField:
    """Build a request field that parses and validates its value as the spec class `model`.

    `options` are passed to the field's constructor.
    """

    @extend_schema_field(model)  # type: ignore[arg-type]
    class SpecField(serializers.DictField):
        def to_internal_value(self, data: Any) -> Any:
            return parse_spec(model, super().to_internal_value(data))

    return SpecField(**options)


class BaseViewSet(viewsets.GenericViewSet[Any]):
    lookup_url_kwarg = "id"
    lookup_value_regex = "[-0-9A-Za-z]{1,20}"

    @property
    def caller(self) -> User:
        assert isinstance(self.request.user, User)
        return self.request.user

    def validate_body(self, serializer: type[serializers.Serializer[Any]]) -> dict[str, Any]:
        return validate_data(serializer, self.request.data, self.request)

    def validate_query(self, serializer: type[serializers.Serializer[Any]]) -> dict[str, Any]:
        return validate_data(serializer, self.request.query_params, self.request)

    def build_response(
        self, serializer: type[serializers.BaseSerializer[Any]], instance: Any, *, is_new: bool = False
    ) -> Response:
        data = serializer(instance, context={"request": self.request}).data
        return Response(data, HTTPStatus.CREATED if is_new else HTTPStatus.OK)

    def build_paginated_response(self, serializer: type[serializers.BaseSerializer[Any]], instances: Any) -> Response:
        rows = serializer(self.paginate_queryset(instances), many=True, context={"request": self.request})
        return self.get_paginated_response(rows.data)

    @property
    def idempotency_key(self) -> IdempotencyKey | None:
        key, data = self.request.headers.get(IDEMPOTENCY_KEY), self.request.data
        if isinstance(data, QueryDict):
            data = {
                name: [get_upload_identity(value) if isinstance(value, UploadedFile) else value for value in values]
                for name, values in data.lists()
            }
        # The key salts the content. It is stored only as a digest, so a guessed file cannot be confirmed from its
        # checksum.
        return IdempotencyKey(key, [key, self.request.path, data]) if key else None

    def run_idempotently(self, action: Callable[[], str]) -> str:
        """Return the id that `action` returns, or that of an earlier request with the same idempotency key."""
        return run_idempotently(actor=self.caller, idempotency_key=self.idempotency_key, action=action)


def validate_data(serializer: type[serializers.Serializer[Any]], data: Any, request: Request) -> dict[str, Any]:
    bound_serializer = serializer(data=data, context={"request": request})
    bound_serializer.is_valid(raise_exception=True)
    return bound_serializer.validated_data
