"""Operator-precedence parser for formulas. Precedence follows Python, and only brackets cause recursion."""

import math
from dataclasses import dataclass, field
from functools import lru_cache, partial, reduce

from registry.core.base.array_types import FloatArray
from registry.core.base.errors import suggest_closest_match
from registry.core.formula.namespace import Column, parse_label_as_number
from registry.core.formula.operations import (
    COMPARISON_OPERATORS,
    FUNCTIONS,
    INFIX_OPERATORS,
    PREFIX_OPERATORS,
    apply_and,
    apply_not,
)
from registry.core.formula.program import ApplyOperator, Instruction, Match, Number, Program, ReadVariable
from registry.core.formula.tokens import Token, make_syntax_error, tokenize_formula

MAX_DEPTH = 100
MAX_LENGTH = 100_000
_COMPARISON_PRECEDENCE = 4
_INFIX_PRECEDENCE = {
    "or": 1,
    "and": 2,
    **dict.fromkeys(COMPARISON_OPERATORS, _COMPARISON_PRECEDENCE),
    "+": 5,
    "-": 5,
    "*": 6,
    "/": 6,
    "**": 8,
}
_PREFIX_PRECEDENCE = {"not": 3, "-": 7, "+": 7}
_CLOSING_BRACKETS = {"(": ")", "[": "]"}
_LABEL_ERROR = "a label can only be compared with a name, as in grade == '3' or grade in ['2', '3']."


@lru_cache(maxsize=256)
def parse_formula(formula: str) -> Program:
    """Parse `formula` into a `Program`. Raise ValueError with the position of any syntax error and a hint."""
    if len(formula) > MAX_LENGTH:
        raise ValueError(f"The formula is over {MAX_LENGTH:,} characters long. Put the weights in a `linear` step.")
    return _Parser(formula).parse_program()


@dataclass
class _PendingOperator:
    """An operator on the stack whose last operand is still being parsed."""

    token: Token
    precedence: int
    is_prefix: bool = False
    chain: list[str] = field(default_factory=list)
    """The subsequent operators of a chained comparison such as `a < b <= c`."""

    @property
    def increases_depth(self) -> bool:
        return self.is_prefix or self.token.kind == "**"


class _Parser:
    def __init__(self, formula: str) -> None:
        self.remaining_tokens = list(tokenize_formula(formula))[::-1]
        # A label remains a Token in this list until its comparison replaces it with a Match instruction.
        self.output: list[Instruction | Token] = []
        self.depth = 0

    def parse_program(self) -> Program:
        self.parse_expression()
        self.expect("end", "an operator")
        instructions = []
        for instruction in self.output:
            if isinstance(instruction, Token):
                raise make_syntax_error(instruction.position, _LABEL_ERROR)
            instructions.append(instruction)
        return Program(tuple(instructions))

    @property
    def next_token(self) -> Token:
        return self.remaining_tokens[-1]

    def accept(self, kind: str) -> Token | None:
        return self.remaining_tokens.pop() if self.next_token.kind == kind else None

    def expect(self, kind: str, expected: str) -> Token:
        if self.next_token.kind != kind:
            actual = "the end" if self.next_token.kind == "end" else repr(self.next_token.text[:30])
            raise make_syntax_error(self.next_token.position, f"expected {expected}, but found {actual}.")
        return self.remaining_tokens.pop()

    def increase_depth(self) -> None:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise make_syntax_error(
                self.next_token.position, f"the nesting depth exceeds {MAX_DEPTH}. Split the formula into steps."
            )

    def parse_expression(self) -> None:
        operator_stack: list[_PendingOperator] = []
        while True:
            while self.next_token.kind in _PREFIX_PRECEDENCE:
                self.increase_depth()
                operator_stack.append(
                    _PendingOperator(
                        self.next_token, _PREFIX_PRECEDENCE[self.remaining_tokens.pop().kind], is_prefix=True
                    )
                )
            self.parse_operand()
            if self.next_token.kind in ("in", "not"):
                self.emit_operators(operator_stack, _COMPARISON_PRECEDENCE)
                self.parse_membership()
            if self.next_token.kind not in _INFIX_PRECEDENCE:
                return self.emit_operators(operator_stack, 0)
            self.parse_infix(operator_stack)

    def parse_infix(self, operator_stack: list[_PendingOperator]) -> None:
        operator = _PendingOperator(self.next_token, _INFIX_PRECEDENCE[self.remaining_tokens.pop().kind])
        self.emit_operators(
            operator_stack,
            operator.precedence + (operator.increases_depth or operator.precedence == _COMPARISON_PRECEDENCE),
        )
        if (
            operator.precedence == _COMPARISON_PRECEDENCE
            and operator_stack
            and operator_stack[-1].precedence == _COMPARISON_PRECEDENCE
        ):
            operator_stack[-1].chain.append(operator.token.kind)
            return
        if operator.increases_depth:
            self.increase_depth()
        operator_stack.append(operator)

    def emit_operators(self, operator_stack: list[_PendingOperator], min_precedence: int) -> None:
        """Pop and emit the operators on `operator_stack` whose precedence is at least `min_precedence`."""
        while operator_stack and operator_stack[-1].precedence >= min_precedence:
            operator = operator_stack.pop()
            self.depth -= operator.increases_depth
            if operator.is_prefix:
                self.output.append(ApplyOperator(PREFIX_OPERATORS[operator.token.kind], 1))
            elif operator.precedence == _COMPARISON_PRECEDENCE:
                self.emit_comparison([operator.token.kind, *operator.chain])
            else:
                self.output.append(ApplyOperator(INFIX_OPERATORS[operator.token.kind], 2))

    def emit_comparison(self, operators: list[str]) -> None:
        match operators, self.output[-2:]:
            case ["==" | "!="], [ReadVariable(name), Token() | Number() as value] | [
                Token() | Number() as value,
                ReadVariable(name),
            ]:
                self.output[-2:] = [Match(name, (value.text if isinstance(value, Token) else repr(value.value),))]
                if operators == ["!="]:
                    self.output.append(ApplyOperator(apply_not, 1))
            case _:
                self.output.append(ApplyOperator(partial(_evaluate_comparison, operators), len(operators) + 1))

    def parse_membership(self) -> None:
        is_negated = self.accept("not")
        keyword = self.expect("in", "`in`")
        opening_token = self.accept("(") or self.expect("[", "a list such as ['a', 'b']")
        labels = [self.parse_literal()]
        while self.accept(",") and self.next_token.kind != _CLOSING_BRACKETS[opening_token.kind]:
            labels.append(self.parse_literal())
        self.expect(_CLOSING_BRACKETS[opening_token.kind], "a comma or a closing bracket")
        if (
            self.next_token.kind in _INFIX_PRECEDENCE
            and _INFIX_PRECEDENCE[self.next_token.kind] >= _COMPARISON_PRECEDENCE
        ):
            raise make_syntax_error(
                self.next_token.position, "put the `in` expression in brackets before using its value."
            )
        if isinstance(left_operand := self.output[-1], ReadVariable):
            self.output[-1] = Match(left_operand.name, tuple(labels))
        elif any(math.isnan(parse_label_as_number(label)) for label in labels):
            raise make_syntax_error(keyword.position, _LABEL_ERROR)
        else:
            self.output.append(ApplyOperator(partial(_is_among, labels), 1))
        if is_negated:
            self.output.append(ApplyOperator(apply_not, 1))

    def parse_literal(self) -> str:
        if label := self.accept("label"):
            return label.text
        sign = -1 if self.accept("-") else 1
        return repr(sign * self.parse_number("a number or a label in quotes"))

    def parse_number(self, expected: str) -> float:
        token = self.expect("number", expected)
        if math.isinf(value := float(token.text)):
            raise make_syntax_error(token.position, f"the number is too large for a 64-bit float: {token.text[:40]}.")
        return value

    def parse_operand(self) -> None:
        if self.accept("("):
            self.increase_depth()
            self.parse_expression()
            self.expect(")", "an operator or a closing bracket")
            self.depth -= 1
        elif label := self.accept("label"):
            self.output.append(label)
        elif name := self.accept("name") or self.accept("word"):
            if name.kind == "word" and self.accept("("):
                self.parse_call(name)
            else:
                self.output.append(ReadVariable(name.text))
        else:
            self.output.append(Number(self.parse_number("a number, a name or an opening bracket")))

    def parse_call(self, name: Token) -> None:
        function = FUNCTIONS.get(name.text)
        if function is None:
            hint = suggest_closest_match(name.text, FUNCTIONS) or f"Available functions: {', '.join(FUNCTIONS)}."
            raise make_syntax_error(name.position, f"unknown function {name.text[:30]!r}. {hint}")
        self.increase_depth()
        self.parse_expression()
        arity = 1
        while self.accept(","):
            self.parse_expression()
            arity += 1
        self.expect(")", "an operator, a comma or a closing bracket")
        self.depth -= 1
        if not function.min_arguments <= arity <= function.max_arguments:
            bound = (
                f"at least {function.min_arguments}"
                if arity < function.min_arguments
                else f"at most {function.max_arguments}"
            )
            raise make_syntax_error(name.position, f"{name.text} takes {bound} argument(s), not {arity}.")
        self.output.append(ApplyOperator(function.apply, arity, function.apply_skipping_missing))


def _evaluate_comparison(operators: list[str], *operands: FloatArray) -> FloatArray:
    return reduce(
        apply_and,
        (COMPARISON_OPERATORS[operator](*operands[index : index + 2]) for index, operator in enumerate(operators)),
    )


def _is_among(labels: list[str], label_codes: FloatArray) -> FloatArray:
    return Column(label_codes).is_in(labels)
