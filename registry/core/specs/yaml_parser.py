"""A YAML parser that records line numbers and reads scalars as strings, so `no` is not false and `001` is not 1."""

from collections.abc import Iterator
from typing import Any

import yaml

from registry.core.base.errors import InputError, Problem, ProblemCollector
from registry.core.base.files import File
from registry.core.readers import limits
from registry.core.readers.streams import make_encoding_error

KeyPath = tuple[str | int, ...]
"""The mapping keys and list indices from the document root to a value."""

_HINTS_BY_PARSER_ERROR = {
    "mapping values are not allowed": "Check the indentation, and put quotes around text that contains a colon.",
    "cannot start any token": "Indent with spaces, not tabs, and put quotes around text that starts with ` @ or %.",
    "unknown escape": "Write paths with forward slashes, or within single quotes.",
    "end of stream": "Close the quotation mark.",
    "expected ',' or": "Close the bracket or brace, and put quotes around text that contains a colon or a brace.",
}

_NULLABLE_MAPPING_PATH = ("feature_substitutions",)
"""The mapping in which null means a missing measurement. Elsewhere it means that the key is not set."""


def read_document(file: File) -> tuple[dict[str, Any], dict[KeyPath, int]]:
    """Parse `file` and return the document, without null-valued keys, and the line number of each key path."""
    with file.open() as stream:
        data = stream.read(limits.MAX_YAML_BYTES + 1)
    if len(data) > limits.MAX_YAML_BYTES:
        raise limits.make_size_error(file.name, limits.MAX_YAML_BYTES, "bytes of YAML", "Move long lists into tables.")
    try:
        builder = _DocumentBuilder(file.name, yaml.parse(data.decode("utf-8-sig"), Loader=yaml.CBaseLoader))
        return builder.build_document(), builder.lines
    except UnicodeDecodeError:
        raise make_encoding_error(file.name) from None
    except yaml.MarkedYAMLError as error:
        cause = error.problem or ""
        is_unterminated = "expected ',' or" in cause or "end of stream" in cause or "expected ':'" in cause
        error_mark = error.context_mark if is_unterminated else error.problem_mark
        hint = next(
            (hint for substring, hint in _HINTS_BY_PARSER_ERROR.items() if substring in cause),
            "Check its indentation and punctuation.",
        )
        line = error_mark.line + 1 if error_mark else None
        problem = Problem(
            "bad-yaml", "The file is not valid YAML.", hint, file.name, line, detail=f"Parser error: {cause}."
        )
        raise InputError(problem) from None
    except yaml.YAMLError:
        problem = Problem(
            "bad-yaml", "The file contains control characters.", "Save it as plain text in UTF-8.", file.name
        )
        raise InputError(problem) from None


def _get_line_number(event: Any) -> int:
    return event.start_mark.line + 1


class _DocumentBuilder:
    """A builder of a document from parser events, which rejects aliases and deep nesting before expansion."""

    def __init__(self, name: str, events: Iterator[Any]) -> None:
        self.name, self.events = name, events
        self.lines: dict[KeyPath, int] = {}
        self.problems = ProblemCollector()

    def build_document(self) -> dict[str, Any]:
        root_events = (event for event in self.events if isinstance(event, yaml.NodeEvent))
        documents = [(event, value) for event in root_events if (value := self._build_value(event, ())) is not None]
        if len(documents) > 1:
            raise InputError(
                self._make_problem(
                    documents[1][0], "The file contains a second document.", "Use one YAML document per file."
                )
            )
        if not documents or not isinstance(documents[0][1], dict):
            raise InputError(Problem("bad-yaml", "The file has no keys.", "Write lines of `key: value`.", self.name))
        self.problems.raise_if_any()
        return documents[0][1]

    def _build_value(self, event: Any, key_path: KeyPath) -> Any:
        if isinstance(event, yaml.AliasEvent):
            hint = "Repeat the value in full, or put quotes around text that starts with *."
            raise InputError(self._make_problem(event, "Aliases are not allowed.", hint))
        if event.tag or event.anchor:
            hint = "Put quotes around text that starts with ! or &."
            self.problems.add(self._make_problem(event, "Tags and aliases are not allowed.", hint))
        if len(key_path) > limits.MAX_YAML_DEPTH:
            raise limits.make_size_error(self.name, limits.MAX_YAML_DEPTH, "levels of nesting", "Check its brackets.")
        if isinstance(event, yaml.MappingStartEvent):
            return self._build_mapping(key_path, is_flow_style=bool(event.flow_style))
        if isinstance(event, yaml.SequenceStartEvent):
            return self._build_sequence(key_path)
        return None if not event.style and event.value in ("", "~", "null") else event.value

    def _iter_collection_events(self) -> Iterator[Any]:
        while not isinstance(event := next(self.events), yaml.CollectionEndEvent):
            yield event

    def _build_sequence(self, key_path: KeyPath) -> list[Any]:
        elements: list[Any] = []
        for event in self._iter_collection_events():
            self.lines[*key_path, len(elements)] = _get_line_number(event)
            value = self._build_value(event, (*key_path, len(elements)))
            elements.append(event.value if value is None else value)
        return elements

    def _build_mapping(self, key_path: KeyPath, *, is_flow_style: bool) -> dict[str, Any]:
        mapping = {}
        for event in self._iter_collection_events():
            if not isinstance(event, yaml.ScalarEvent):
                raise InputError(
                    self._make_problem(event, "A key is a list, a mapping or an alias.", "Use a string as the key.")
                )
            key = event.value.strip()
            if (*key_path, key) in self.lines:
                hint = f"Remove either this occurrence or the one on line {self.lines[*key_path, key]}."
                self.problems.add(self._make_problem(event, f"The key '{key}' is defined twice.", hint))
            self.lines[*key_path, key] = _get_line_number(event)
            value_event = next(self.events)
            value = self._build_value(value_event, (*key_path, key))
            if value is not None:
                mapping[key] = value
            elif key_path == _NULLABLE_MAPPING_PATH and (value_event.value or not is_flow_style):
                # A blank value is a placeholder that was not filled in, which validation rejects.
                mapping[key] = "missing" if value_event.value else None
            elif is_flow_style and not value_event.value:
                # `{weight: 0,5}` would otherwise be parsed as a weight of 0.
                hint = "Within braces, write `key: value`, and put quotes around text that contains a comma."
                self.problems.add(self._make_problem(event, f"'{key}' has no value.", hint))
        return mapping

    def _make_problem(self, event: Any, message: str, hint: str) -> Problem:
        return Problem("bad-yaml", message, hint, self.name, _get_line_number(event))
