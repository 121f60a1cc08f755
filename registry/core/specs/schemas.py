"""JSON Schemas of the YAML files, for editors."""

from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from registry.core.specs.base import Spec
from registry.core.specs.cohort import CohortSpec
from registry.core.specs.plan import Plan
from registry.core.specs.recipe import Recipe
from registry.core.specs.signature import Signature

SPECS: dict[str, type[Spec]] = {"signature": Signature, "cohort": CohortSpec, "plan": Plan, "recipe": Recipe}


class _EditorSchemaGenerator(GenerateJsonSchema):
    """A generator of lenient schemas.

    An editor parses `event: 1` as a number, whereas Prespec parses it as a list of one label.
    """

    def str_schema(self, schema: core_schema.StringSchema) -> JsonSchemaValue:
        return super().str_schema(schema) | {"type": ["string", "number", "boolean"]}

    def tuple_schema(self, schema: core_schema.TupleSchema) -> JsonSchemaValue:
        array = super().tuple_schema(schema)
        return {"anyOf": [array, array["items"]]} if "items" in array else array

    def tagged_union_schema(self, schema: core_schema.TaggedUnionSchema) -> JsonSchemaValue:
        # A single value matches both a scalar member and a lenient list member, which `oneOf` would reject.
        union = super().tagged_union_schema(schema)
        return union if "discriminator" in union else {"anyOf": union["oneOf"]}

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def build_editor_schema(name: str) -> dict[str, Any]:
    return {
        "$schema": _EditorSchemaGenerator.schema_dialect,
        **SPECS[name].model_json_schema(schema_generator=_EditorSchemaGenerator),
    }
