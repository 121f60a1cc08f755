"""OpenAPI schema extensions: the shared error responses, the idempotency header and pydantic models."""

from typing import Any

from drf_spectacular.contrib.pydantic import PydanticExtension
from drf_spectacular.openapi import AutoSchema
from drf_spectacular.plumbing import ResolvedComponent
from drf_spectacular.utils import OpenApiParameter

from registry.api.errors import RefusalSerializer

IDEMPOTENCY_KEY = "Idempotency-Key"
ERROR_DESCRIPTIONS = {
    "400": "The input is invalid. `problems` lists each error, with a hint in `mend`.",
    "401": "A valid token is required.",
    "403": "The caller lacks permission for this operation.",
    "404": "The resource does not exist or is not visible to the caller.",
    "409": "The operation conflicts with the resource's current state.",
    "415": "The request body has an unsupported media type.",
    "429": "Too many requests. `Retry-After` says how long to wait.",
}


class Schema(AutoSchema):
    def get_override_parameters(self) -> list[Any]:
        if getattr(self.view, "action", None) != "create":
            return []
        description = "Any unique string. A retry with the same key returns the original result."
        return [OpenApiParameter(IDEMPOTENCY_KEY, location=OpenApiParameter.HEADER, description=description)]

    def get_operation(self, *args: Any, **kwargs: Any) -> dict[str, Any] | None:
        operation = super().get_operation(*args, **kwargs)
        if operation:
            content = {"application/json": {"schema": self.resolve_serializer(RefusalSerializer, "response").ref}}
            for status, description in ERROR_DESCRIPTIONS.items():
                if self.method != "GET" or status not in ("409", "415"):
                    operation["responses"].setdefault(status, {"description": description, "content": content})
        return operation


class RecordSchema(PydanticExtension):
    """A pydantic extension that prefixes nested schemas with the model's name, because unrelated models share names.

    Request schemas use pydantic's validation mode.
    """

    priority = 1

    def get_name(self, auto_schema: AutoSchema, direction: str) -> str:
        return f"{self.target.__name__}Document"

    def map_serializer(self, auto_schema: AutoSchema, direction: str) -> dict[str, Any]:
        is_request = direction == "request"
        prefix = f"{self.target.__name__}{'Request' if is_request else ''}."
        schema = self.target.model_json_schema(
            ref_template=f"#/components/schemas/{prefix}{{model}}", mode="validation" if is_request else "serialization"
        )
        for name, definition in schema.pop("$defs", {}).items():
            component = ResolvedComponent(prefix + name, ResolvedComponent.SCHEMA, definition, prefix + name)
            auto_schema.registry.register_on_missing(component)
        return schema
