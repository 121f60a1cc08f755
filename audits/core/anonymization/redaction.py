"""Edits to a passage of free text. Text can be removed, with a visible marker, and never added or reordered."""

from collections.abc import Iterable
from hashlib import sha256

REDACTION_MARKER = "[redacted]"


def compute_passage_id(text: str) -> str:
    """Return an id that depends only on `text`, so that an approval never applies to text that has since changed."""
    return sha256(text.encode()).hexdigest()[:16]


def redact_spans(text: str, spans: Iterable[tuple[int, int]]) -> str:
    """Replace each `(start, end)` range of `spans` in `text` with `REDACTION_MARKER`.

    Ranges that overlap, or have only spaces between, are merged.
    """
    segments: list[str] = []
    position = 0
    for start, end in sorted(spans):
        if not segments or text[position:start].strip():
            segments += [text[position:start], REDACTION_MARKER]
        position = max(position, end)
    return "".join([*segments, text[position:]])


def is_redaction_of(edited_text: str, original_text: str) -> bool:
    """Return whether `edited_text` is `original_text` with zero or more substrings replaced by `REDACTION_MARKER`.

    Whitespace is ignored.
    """
    original_text = " ".join(original_text.split())
    first_segment, *later_segments = (" ".join(segment.split()) for segment in edited_text.split(REDACTION_MARKER))
    if not later_segments:
        return first_segment == original_text
    if not original_text.startswith(first_segment):
        return False
    *middle_segments, last_segment = later_segments
    position = len(first_segment)
    for segment in middle_segments:
        index = original_text.find(segment, position + 1)
        if index < 0:
            return False
        position = index + len(segment)
    return original_text.endswith(last_segment) and len(original_text) - len(last_segment) > position
