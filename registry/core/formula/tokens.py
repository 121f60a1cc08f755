"""Tokeniser that splits a formula into numbers, names, labels and symbols."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_KEYWORDS = {"and", "or", "not", "in"}
_TOKEN_PATTERN = re.compile(
    r"""
      (?P<space>\s+)
    | (?P<number>(?>[0-9]+\.?[0-9]*|\.[0-9]+)(?>[eE][+-]?[0-9]+)?+)(?![\w.])
    | (?P<word>[^\W\d][\w.]*)
    | `(?P<name>[^`]+)`
    | (?P<label>'[^']*'|"[^"]*")
    | (?P<symbol>\*\*|[<>=!]=|[-+*/^<>(),\[\]])
    """,
    re.VERBOSE,
)
_HINTS = {
    "&": "Write `and`.",
    "|": "Write `or`.",
    "!": "Write `not`.",
    "=": "Compare with ==.",
    "%": "For R's %in%, write `in`.",
    "−": "Write a minus as -.",
    "–": "Write a minus as -.",
    "×": "Multiply with *.",
    **dict.fromkeys("‘’“”", "Put labels in straight quotes."),
    **dict.fromkeys("'\"`", "Close the quote."),
}


class Token(NamedTuple):
    kind: str
    """`number`, `word`, `name` (in backticks), `label`, `end`, or the symbol or keyword itself. `^` is `**`."""
    text: str
    position: int


def make_syntax_error(position: int, message: str) -> ValueError:
    return ValueError(f"At character {position + 1} of the formula: {message}")


def tokenize_formula(formula: str) -> Iterator[Token]:
    position = 0
    while position < len(formula):
        match = _TOKEN_PATTERN.match(formula, position)
        if not match or not match.lastgroup:
            hint = _HINTS.get(formula[position], "Use backticks for names with a leading digit or a symbol.")
            raise make_syntax_error(position, f"{formula[position : position + 12]!r} is not a valid token. {hint}")
        kind, text = match.lastgroup, match[match.lastgroup]
        if kind == "symbol" or (kind == "word" and text in _KEYWORDS):
            yield Token("**" if text == "^" else text, text, position)
        elif kind != "space":
            yield Token(kind, text[1:-1] if kind == "label" else text.strip(), position)
        position = match.end()
    yield Token("end", "", position)
