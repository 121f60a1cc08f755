"""Textual diffs between the versions of an amended plan."""

from collections.abc import Iterator, Mapping
from difflib import SequenceMatcher
from itertools import groupby
from typing import Any, NamedTuple

import yaml


class _Line(NamedTuple):
    section: tuple[str, str]
    """The top-level key, and the hypothesis id or an empty string. Lines of different sections never match."""
    text: str


class _DiffLine(NamedTuple):
    prefix: str
    line: _Line
    old_index: int
    new_index: int


def format_plan_diff(old_document: Mapping[str, Any], new_document: Mapping[str, Any]) -> str:
    """Return a unified diff of `old_document` and `new_document`, serialised as YAML, without the file header.

    The context is the whole of each changed top-level key or hypothesis, so it includes the hypothesis's id and role.
    """
    diff_lines = list(_iter_diff_lines(list(_iter_lines(old_document)), list(_iter_lines(new_document))))
    changed_sections = {diff_line.line.section for diff_line in diff_lines if diff_line.prefix != " "}
    hunks = groupby(diff_lines, key=lambda diff_line: diff_line.line.section in changed_sections)
    return "\n".join(_format_hunk(list(hunk)) for is_changed, hunk in hunks if is_changed)


def _iter_lines(document: Mapping[str, Any]) -> Iterator[_Line]:
    for key, value in document.items():
        if key == "hypotheses":
            yield _Line((key, ""), "hypotheses:")
            for hypothesis in value:
                yield from _serialize_section((key, hypothesis["id"]), [hypothesis])
        else:
            yield from _serialize_section((key, ""), {key: value})


def _serialize_section(section: tuple[str, str], value: Any) -> list[_Line]:
    return [_Line(section, text) for text in yaml.safe_dump(value, sort_keys=False, allow_unicode=True).splitlines()]


def _iter_diff_lines(old_lines: list[_Line], new_lines: list[_Line]) -> Iterator[_DiffLine]:
    opcodes = SequenceMatcher(None, old_lines, new_lines, autojunk=False).get_opcodes()
    for operation, old_start, old_end, new_start, new_end in opcodes:
        if operation == "equal":
            for index in range(old_start, old_end):
                yield _DiffLine(" ", old_lines[index], index, new_start + index - old_start)
        else:
            yield from (_DiffLine("-", old_lines[index], index, new_start) for index in range(old_start, old_end))
            yield from (_DiffLine("+", new_lines[index], old_end, index) for index in range(new_start, new_end))


def _format_hunk(hunk: list[_DiffLine]) -> str:
    old_range = _format_range(hunk[0].old_index, sum(diff_line.prefix != "+" for diff_line in hunk))
    new_range = _format_range(hunk[0].new_index, sum(diff_line.prefix != "-" for diff_line in hunk))
    header = f"@@ -{old_range} +{new_range} @@"
    return "\n".join([header, *(diff_line.prefix + diff_line.line.text for diff_line in hunk)])


def _format_range(start_index: int, line_count: int) -> str:
    """Return the range of a hunk of `line_count` lines from the 0-based `start_index`.

    If `line_count` is 0, the range has the number of the preceding line, as in GNU diff.
    """
    return f"{start_index + bool(line_count)},{line_count}"
