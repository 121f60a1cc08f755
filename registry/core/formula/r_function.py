"""Conversion of a printed R function, as `rms::Function` returns, to a formula. The R code is never executed."""

import re
from collections.abc import Iterator, Sequence

from registry.core.formula.parser import MAX_LENGTH

_FUNCTION_START = re.compile(r"\s*(?:[\w.]+\s*(?:<-|=)\s*)?function\s*(?=\()")
_PRINTED_ADDRESS = re.compile(r"<(?:environment|bytecode): [\w:]+>")
_LEXEME_PATTERN = re.compile(r"""\"[^"]*"|'[^']*'|`[^`]*`|<-|[\w.]+|\s+|.""")
_OPERAND_END = re.compile(r"""[\w.)"'`]""")


def convert_r_function(text: str) -> str:
    """Return the value of the R function in `text` as one expression, or `text` itself if it is not a function.

    Assignments are substituted into later statements. A parameter whose default is TRUE or FALSE is compared with the
    label 'TRUE'. Raise ValueError unless the body is a series of assignments followed by one expression.
    """
    if len(text) > MAX_LENGTH or not (start := _FUNCTION_START.match(text)):
        return text
    lexemes = _LEXEME_PATTERN.findall(_PRINTED_ADDRESS.sub("", text[start.end() :]).strip())
    if "{" not in lexemes or lexemes[-1] != "}":
        raise ValueError("The R function's body must be enclosed in braces. Paste all of the function's printed text.")
    body_start = lexemes.index("{")
    header = [lexeme for lexeme in lexemes[:body_start] if not lexeme.isspace()]
    definitions = {
        name: f"({name} == 'TRUE')"
        for name, default in zip(header, header[2:], strict=False)
        if default in ("TRUE", "FALSE")
    }
    statements = list(_split_statements(lexemes[body_start + 1 : -1]))
    if [_is_assignment(statement) for statement in statements] != [True] * (len(statements) - 1) + [False]:
        raise ValueError("The R function's body must be one expression, after any assignments. Keep its line breaks.")
    for name, *other_lexemes in statements[:-1]:
        definitions[name] = f"({_substitute_names(other_lexemes[other_lexemes.index('<-') + 1 :], definitions)})"
    return _substitute_names(statements[-1], definitions)


def _split_statements(lexemes: Sequence[str]) -> Iterator[list[str]]:
    """Yield the lexemes of each statement. As in R, a line break ends a statement only if it is complete."""
    statement: list[str] = []
    depth = 0
    for lexeme in (*lexemes, ";"):
        depth += (lexeme == "(") - (lexeme == ")")
        is_line_break = lexeme.isspace() and "\n" in lexeme
        if lexeme == ";" or (is_line_break and not depth and statement and _OPERAND_END.match(statement[-1][-1])):
            if statement:
                yield statement
            statement = []
        elif statement or not lexeme.isspace():
            statement.append(" " if lexeme.isspace() else lexeme)


def _is_assignment(statement: Sequence[str]) -> bool:
    return [lexeme for lexeme in statement if lexeme != " "][1:2] == ["<-"]


def _substitute_names(lexemes: Sequence[str], definitions: dict[str, str]) -> str:
    """Return `lexemes` as text, with each name in `definitions` replaced unless it is called as a function."""
    pieces = [
        lexeme if next_lexeme == "(" else definitions.get(lexeme, lexeme)
        for lexeme, next_lexeme in zip(lexemes, (*lexemes[1:], ""), strict=False)
    ]
    if sum(map(len, pieces)) > MAX_LENGTH:
        raise ValueError(f"The R function expands to over {MAX_LENGTH:,} characters. Split it into steps.")
    return "".join(pieces).strip()
