"""Generator of docs/reference/api.md from the OpenAPI schema."""

import json
import os
import subprocess
import sys
from itertools import groupby
from tempfile import TemporaryDirectory
from typing import Any

API_PREFIX = "/api/v1/"


def render_page() -> str:
    schema = _generate_schema()
    lines = [
        "# API reference",
        "",
        f"Paths are under `{API_PREFIX}`. [The API](../api.md) covers tokens, errors and retries. The schema of every",
        f"response is at `{API_PREFIX}docs/` and `{API_PREFIX}schema/`.",
        "Inputs are a GET's query or another method's body. A `?` marks those that are optional.",
    ]
    operations = [
        (path.removeprefix(API_PREFIX), method, operation)
        for path, methods in sorted(schema["paths"].items())
        for method, operation in methods.items()
    ]
    for resource, resource_operations in groupby(operations, key=lambda entry: entry[0].partition("/")[0]):
        lines += [
            "",
            f"## {resource.capitalize()}",
            "",
            "| request | token | inputs | description |",
            "| --- | --- | --- | --- |",
        ]
        for path, method, operation in resource_operations:
            token = "" if {} in operation["security"] else "required"
            description = " ".join(operation["description"].split())
            lines.append(
                f"| `{method.upper()} {path}` | {token} | {_format_inputs(operation, schema)} | {description} |"
            )
    return "\n".join([*lines, ""])


def _generate_schema() -> dict[str, Any]:
    with TemporaryDirectory() as data_directory:
        command = [
            sys.executable,
            "-m",
            "django",
            "spectacular",
            "--format=openapi-json",
            "--settings=prespec.settings",
        ]
        return json.loads(subprocess.check_output(command, env=os.environ | {"PRESPEC_HOME": data_directory}))  # noqa: S603


def _format_inputs(operation: dict[str, Any], schema: dict[str, Any]) -> str:
    inputs = {
        parameter["name"]: parameter.get("required")
        for parameter in operation.get("parameters", ())
        if parameter["in"] == "query"
    }
    for content in operation.get("requestBody", {}).get("content", {}).values():
        body = schema["components"]["schemas"][content["schema"]["$ref"].rpartition("/")[2]]
        inputs |= {name: name in body.get("required", ()) for name in body["properties"]}
    return ", ".join(f"`{name}{'' if is_required else '?'}`" for name, is_required in inputs.items())
