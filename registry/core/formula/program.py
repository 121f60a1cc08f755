"""A parsed formula as postfix instructions, so that evaluation needs no recursion for a sum of any length."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from registry.core.base.array_types import FloatArray
from registry.core.formula.namespace import Column


@dataclass(frozen=True)
class Number:
    value: float


@dataclass(frozen=True)
class ReadVariable:
    name: str


@dataclass(frozen=True)
class Match:
    """An instruction that pushes 1 where input `name` is one of `labels`, and 0 where it is another value."""

    name: str
    labels: tuple[str, ...]


@dataclass(frozen=True)
class ApplyOperator:
    operation: Callable[..., FloatArray]
    arity: int
    apply_skipping_missing: Callable[..., FloatArray] | None = None


Instruction = Number | ReadVariable | Match | ApplyOperator


@dataclass(frozen=True)
class InputUse:
    """A use of input `name`: as a number if `labels` is None, otherwise in a comparison with `labels`."""

    name: str
    labels: tuple[str, ...] | None = None
    is_exhaustive: bool = False
    """Whether `labels` are all the labels that the model knows, so that a cohort may have only some of them."""


@dataclass(frozen=True)
class Program:
    instructions: tuple[Instruction, ...]

    def iter_input_uses(self) -> Iterator[InputUse]:
        for instruction in self.instructions:
            match instruction:
                case ReadVariable(name):
                    yield InputUse(name)
                case Match(name, labels):
                    yield InputUse(name, labels)

    def evaluate(
        self, get_column: Callable[[str], Column], row_count: int, *, skip_missing: bool = False
    ) -> FloatArray:
        stack: list[FloatArray] = []
        with np.errstate(all="ignore"):
            for instruction in self.instructions:
                match instruction:
                    case Number(value):
                        stack.append(np.broadcast_to(value, row_count))
                    case ReadVariable(name):
                        stack.append(get_column(name).values)
                    case Match(name, labels):
                        stack.append(get_column(name).is_in(labels))
                    case ApplyOperator(operation, arity, skipping):
                        stack[-arity:] = [(skipping if skip_missing and skipping else operation)(*stack[-arity:])]
        return np.array(stack.pop())
