"""Loading of specs from YAML files or API JSON, with a location and a hint for each validation error."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from registry.core.base.errors import InputError, Problem, suggest_closest_match
from registry.core.base.files import File
from registry.core.specs.yaml_parser import KeyPath, read_document

SpecT = TypeVar("SpecT", bound=BaseModel)
MAX_PROBLEMS = 50

_MESSAGE_TEMPLATES = {
    "missing": ("This field is required.", "Enter a value."),
    "string_type": (
        "The value must be a single text string.",
        "Put quotes around text that contains a colon or brackets.",
    ),
    "string_too_short": ("The value is empty.", "Enter a value."),
    "string_too_long": ("The text is longer than {max_length} characters.", "Shorten it."),
    "too_short": ("The list has too few entries.", "Provide at least {min_length}."),
    "too_long": ("The list has too many entries.", "Provide at most {max_length}."),
    "bool_parsing": ("{input} is neither true nor false.", "Write `true` or `false`."),
    "bool_type": ("The value is neither true nor false.", "Write `true` or `false`."),
    "float_parsing": ("{input} is not a number.", "Enter a number with a decimal point, such as 0.05."),
    "float_type": ("The value is not a number.", "Enter a single number."),
    "finite_number": ("{input} is not a finite number.", "Enter a finite number."),
    "int_parsing": ("{input} is not an integer.", "Enter only digits, such as 2000."),
    "int_type": ("The value is not an integer.", "Enter only digits, such as 2000."),
    "greater_than": ("{input} is too small.", "Enter a number above {gt}."),
    "greater_than_equal": ("{input} is too small.", "The minimum is {ge}."),
    "less_than": ("{input} is too large.", "Enter a number below {lt}."),
    "less_than_equal": ("{input} is too large.", "The maximum is {le}."),
    "dict_type": ("The value must be a mapping.", "Write it as `{{key: value}}`, with a space after each colon."),
    "tuple_type": ("The value must be a list.", "Write it as `[first, second]`."),
    "union_tag_not_found": ("The key {discriminator} is missing.", "Add that key."),
}
_MESSAGE_TEMPLATES["model_type"] = _MESSAGE_TEMPLATES["model_attributes_type"] = _MESSAGE_TEMPLATES["dict_type"]


def load_spec(cls: type[SpecT], file: File) -> SpecT:
    """Load the YAML `file` as an instance of `cls`, inlining the tables that it references."""
    document, lines = read_document(file)
    _reject_wrong_spec_type(cls, document, file)
    return _SpecValidator(cls, document, file, lines).validate()


def parse_spec(cls: type[SpecT], document: Mapping[str, Any]) -> SpecT:
    """Validate `document` as an instance of `cls`. The document must not reference files."""
    return _SpecValidator(cls, document, None, {}).validate()


def _reject_wrong_spec_type(cls: type[BaseModel], document: Mapping[str, Any], file: File) -> None:
    """Raise a single `wrong-file` InputError for `file` if most keys of its `document` are unknown to `cls`.

    It replaces one error per unknown key.
    """
    unknown_keys = [key for key in document if not suggest_closest_match(key, cls.model_fields)]
    if len(unknown_keys) > max(2, len(document) / 2):
        kind = cls.__name__.removesuffix("Spec").lower()
        required_keys = ", ".join(name for name, field in cls.model_fields.items() if field.is_required())
        hint = f"Check that the correct file was selected. A {kind} requires the keys: {required_keys}."
        raise InputError(Problem("wrong-file", f"Most keys in this file are not valid in a {kind}.", hint, file.name))


class _SpecValidator:
    """A validator of a parsed document that converts pydantic errors to `Problem`s."""

    def __init__(self, cls: type[Any], document: Any, file: File | None, lines: Mapping[KeyPath, int]) -> None:
        self.cls, self.document, self.file, self.lines = cls, document, file, lines

    def validate(self) -> Any:
        if _contains_nul(self.document):
            message = "The document contains a NUL character, which cannot be stored."
            raise InputError(Problem("bad-value", message, "Remove each \\0 or \\u0000.", self._file_name))
        try:
            return self.cls.model_validate(self.document, context={"file": self.file} if self.file else None)
        except ValidationError as validation_error:
            errors = _drop_redundant_errors(validation_error.errors(include_url=False)[: 4 * MAX_PROBLEMS])
        problems = dict.fromkeys(problem for error in errors for problem in self._convert_error(error))
        sorted_problems = sorted(
            problems, key=lambda problem: (problem.file != self._file_name, problem.file, problem.line or 0)
        )
        raise InputError(*sorted_problems[:MAX_PROBLEMS])

    @property
    def _file_name(self) -> str:
        return self.file.name if self.file else ""

    @cached_property
    def _schema(self) -> dict[str, Any]:
        return self.cls.model_json_schema()

    def _convert_error(self, error: ErrorDetails) -> Sequence[Problem]:
        cause = error.get("ctx", {}).get("error")
        if isinstance(cause, InputError):
            return cause.problems
        key_path = self._get_key_path(error)
        line = next(
            (self.lines[key_path[:end]] for end in range(len(key_path), 0, -1) if key_path[:end] in self.lines), None
        )
        key = "".join(
            f"[{component + 1}]" if isinstance(component, int) else f".{component}" for component in key_path
        ).removeprefix(".")
        if error["type"] == "extra_forbidden":
            return [Problem("unknown-key", "Unknown key.", self._suggest_key(error), self._file_name, line, key)]
        code = "missing-key" if error["type"] == "missing" else "bad-value"
        return [Problem(code, *_format_error(error), self._file_name, line, key)]

    def _get_key_path(self, error: ErrorDetails) -> KeyPath:
        """Return the key path of `error`, without the union tags that pydantic adds to its location."""
        key_path: list[str | int] = []
        node = self.document
        location = error["loc"]
        for index, component in enumerate(location):
            is_last = index == len(location) - 1
            is_tag = isinstance(node, Mapping) and node.get("kind") == component and component in location[index + 1 :]
            if (isinstance(node, Mapping) and component in node and not is_tag) or _is_valid_index(node, component):
                node = node[component]
                key_path.append(component)
            elif is_last and error["type"] == "missing":
                key_path.append(component)
        return tuple(key_path)

    def _suggest_key(self, error: ErrorDetails) -> str:
        *path, key = error["loc"]
        valid_keys = list(dict.fromkeys(_iter_allowed_keys(self._schema, path)))
        if "," in str(key) or " " in str(key).strip():
            return (
                suggest_closest_match(str(key), valid_keys)
                or "Within braces, put quotes around text that contains a comma."
            )
        return suggest_closest_match(str(key), valid_keys) or f"Remove it, or use one of: {', '.join(valid_keys)}."


def _contains_nul(document: Any) -> bool:
    stack = [document]
    while stack:
        node = stack.pop()
        if isinstance(node, Mapping):
            stack += [*node, *node.values()]
        elif isinstance(node, list | tuple):
            stack += node
        elif isinstance(node, str) and "\0" in node:
            return True
    return False


def _is_valid_index(node: Any, component: str | int) -> bool:
    return isinstance(node, list | tuple) and isinstance(component, int) and component < len(node)


def _drop_redundant_errors(errors: Sequence[ErrorDetails]) -> list[ErrorDetails]:
    """Return `errors` without the misleading `too_short` errors of lists whose entries failed validation."""
    parents = {error["loc"][:end] for error in errors for end in range(len(error["loc"]))}
    return [error for error in errors if not (error["type"] == "too_short" and error["loc"] in parents)]


def _format_error(error: ErrorDetails) -> tuple[str, str]:
    """Return the message and the hint for a pydantic `error`."""
    context = error.get("ctx", {})
    value = str(error["input"])[:60]
    if error["type"] in ("literal_error", "union_tag_invalid"):
        choices = re.findall("'([^']*)'", context.get("expected") or context["expected_tags"])
        value = context.get("tag", value)[:60]
        hint = f"{suggest_closest_match(value, choices)} Use one of: {', '.join(choices)}."
        return f"'{value}' is not a valid choice.", hint.strip()
    if error["type"] in _MESSAGE_TEMPLATES:
        message, hint = _MESSAGE_TEMPLATES[error["type"]]
        return message.format(input=f"'{value}'", **context), hint.format(**context)
    error_text = str(context.get("error", error["msg"])).rstrip()
    return error_text if error_text.endswith((".", "?")) else f"{error_text}.", ""


def _iter_allowed_keys(schema: Mapping[str, Any], path: Sequence[str | int]) -> Iterator[str]:
    """Yield the property names that `schema` allows at the pydantic error location `path`."""

    def expand_alternatives(node: Mapping[str, Any]) -> list[Mapping[str, Any]]:
        if "$ref" in node:
            return expand_alternatives(schema["$defs"][node["$ref"].rpartition("/")[2]])
        members = [*node.get("anyOf", ()), *node.get("oneOf", ()), *([node["items"]] if node.get("items") else ())]
        return [alternative for member in members for alternative in expand_alternatives(member)] if members else [node]

    nodes = expand_alternatives(schema)
    for component in path:
        tagged_nodes = [node for node in nodes if len(nodes) > 1 and _has_tag(node, component)]
        children = [node.get("properties", {}).get(component) or node.get("additionalProperties") for node in nodes]
        child_nodes = [
            alternative
            for child in children
            if isinstance(child, Mapping)
            for alternative in expand_alternatives(child)
        ]
        nodes = tagged_nodes or (child_nodes if isinstance(component, str) else []) or nodes
    return (key for node in nodes for key in node.get("properties", ()))


def _has_tag(node: Mapping[str, Any], tag: str | int) -> bool:
    kind = node.get("properties", {}).get("kind", {})
    is_title = node.get("title", "").lower() == str(tag).replace("-", "")
    return is_title or tag in (kind.get("const"), *kind.get("enum", ()))
