"""Generator of docs/reference/formats.md from the JSON Schemas of the YAML specs."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from registry.core.specs.schemas import SPECS

Schema = Mapping[str, Any]
TYPE_LABELS = {"string": "text", "number": "number", "integer": "integer", "boolean": "`true` or `false`"}
BOUND_OPERATORS = {"exclusiveMinimum": ">", "minimum": "≥", "exclusiveMaximum": "<", "maximum": "≤"}
INTRODUCTION = """\
# The YAML files

A study directory contains `plan.yaml` and the files that it refers to. `prespec init DIR` drafts them, and gives your
editor these keys as JSON Schemas. [Files](../files.md) describes the tables.

- An unknown key is an error. A key with no value counts as absent.
- A path is relative to the file that names it.
- Wherever a list is expected, a single value is also accepted.
- A duration has a unit: `days`, `weeks`, `months` or `years`. A year is 365.25 days, and a month a twelfth of it.
- Values are read as text unless the key expects a number or boolean, so `no` and `001` are labels.
"""


def render_page() -> str:
    lines = [INTRODUCTION]
    for name, spec in SPECS.items():
        lines += SpecReference(name, spec.model_json_schema()).render_lines()
    return "\n".join(lines)


class SpecReference:
    """The reference for one YAML file: its keys, then those of each nested mapping in order of first use."""

    def __init__(self, name: str, schema: Schema) -> None:
        self.name, self.schema = name, schema
        self.nested_schemas: list[Schema] = []

    def render_lines(self) -> Iterator[str]:
        yield from self._render_section(f"## {self.name}.yaml", self.schema)
        for nested_schema in self.nested_schemas:
            yield from self._render_section(f"### {self.name.capitalize()}: {_get_title(nested_schema)}", nested_schema)

    def _render_section(self, heading: str, model: Schema) -> Iterator[str]:
        yield from (heading, "", model.get("description", ""), "")
        yield from ("| key | type | default | description |", "| --- | --- | --- | --- |")
        for key, field in sorted(model["properties"].items(), key=lambda entry: entry[0] != "kind"):
            default = "required" if key in model.get("required", ()) or "const" in field else _format_default(field)
            description = " ".join(field.get("description", "").split()).replace("|", "\\|")
            yield f"| `{key}` | {self._format_type(field)} | {default} | {description} |"
        yield ""

    def _format_type(self, field: Schema) -> str:
        if "$ref" in field:
            return self._format_reference(self.schema["$defs"][field["$ref"].rpartition("/")[2]])
        if members := field.get("anyOf") or field.get("oneOf"):
            return _format_alternatives(
                [self._format_type(member) for member in members if member.get("type") != "null"]
            )
        if "const" in field or "enum" in field:
            return _format_alternatives([f"`{choice}`" for choice in field.get("enum") or [field["const"]]])
        if "prefixItems" in field:
            return f"\\[{', '.join(map(self._format_type, field['prefixItems']))}\\]"
        if field.get("type") == "array":
            return f"list of {self._format_type(field['items'])}"
        if field.get("type") == "object":
            return f"mapping of names to {self._format_type(field['additionalProperties'])}"
        bounds = [
            f"{operator} {field[key]:g}" for key, operator in BOUND_OPERATORS.items() if abs(field.get(key, 1e9)) < 1e9
        ]
        return f"{TYPE_LABELS[field['type']]} {' and '.join(bounds)}".strip()

    def _format_reference(self, nested_schema: Schema) -> str:
        if "properties" not in nested_schema:
            return self._format_type(nested_schema)
        if nested_schema["title"].lower() in SPECS:
            return f"[{_get_title(nested_schema)}](#{_get_title(nested_schema)}yaml)"
        if nested_schema not in self.nested_schemas:
            self.nested_schemas.append(nested_schema)
        return f"[{_get_title(nested_schema)}](#{self.name}-{_get_title(nested_schema).replace(' ', '-')})"


def _get_title(model: Schema) -> str:
    return model["properties"].get("kind", {}).get("const") or re.sub(r"\B([A-Z])", r" \1", model["title"]).lower()


def _format_default(field: Schema) -> str:
    default = field.get("default")
    if default is None or default == [] or isinstance(default, dict):
        return ""
    return f"`{default if isinstance(default, str) else json.dumps(default)}`"


def _format_alternatives(choices: list[str]) -> str:
    *leading_choices, last_choice = dict.fromkeys(choices)
    return f"{', '.join(leading_choices)} or {last_choice}" if leading_choices else last_choice
