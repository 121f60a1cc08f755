"""Formatting of the lines of a generated YAML file: entries, placeholders and comments."""

import re
from collections.abc import Iterable

PLACEHOLDER_TEXT = "FILL IN"
COMMENT_COLUMN = 40
_PLAIN_SCALAR = re.compile(
    r"(?!(?:null|true|false|yes|no|on|off|y|n)$)[a-z][a-z0-9_./+-]*(?: [a-z0-9_./+-]+)*", re.IGNORECASE
)


def format_scalar(text: str) -> str:
    """Return `text` as a single-line YAML scalar, quoted if necessary, so that it is also safe in a comment."""
    if text.isascii() and (_PLAIN_SCALAR.fullmatch(text) or re.fullmatch("0|[1-9][0-9]*", text)):
        return text
    escaped_text = text.replace("\\", "\\\\").replace('"', '\\"')
    return '"' + "".join(char if char.isprintable() else f"\\U{ord(char):08x}" for char in escaped_text) + '"'


def append_comment(text: str, comment: str) -> str:
    return f"{text.ljust(COMMENT_COLUMN - 2)}  # {comment}"


def format_placeholder(key: str, hint: str) -> str:
    return append_comment(f"{key}:", f"{PLACEHOLDER_TEXT}: {hint}")


def format_entry(key: str, value: str, hint: str, comment: str = "") -> str:
    """Return a `key: value` line with `comment`, or a placeholder with `hint` if `value` is empty."""
    if not value:
        return format_placeholder(key, hint)
    return append_comment(f"{key}: {format_scalar(value)}", comment) if comment else f"{key}: {format_scalar(value)}"


def comment_out(line: str, indent: int = 2) -> str:
    """Return `line` commented out at column `indent`, so that removing `# ` enables it."""
    return f"{line[:indent]}# " + line[indent:].replace(f"{PLACEHOLDER_TEXT}: ", "").replace("    # ", "  # ", 1)


def format_list(texts: Iterable[str]) -> str:
    return f"[{', '.join(map(format_scalar, texts))}]"
