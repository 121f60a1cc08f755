"""The trace of one recomputation: the library functions that it called, and its comparison tolerance."""

from collections.abc import Callable
from dataclasses import dataclass, field
from importlib.metadata import version
from typing import Any

from evaluations.core.confirmation.schemas import LibraryFunction

CLOSED_FORM_TOLERANCE = 1e-8
ITERATIVE_TOLERANCE = 1e-5
_DISTRIBUTIONS_BY_PACKAGE = {"lifelines": "lifelines", "sklearn": "scikit-learn"}


@dataclass
class Trace:
    functions: set[tuple[str, str]] = field(default_factory=set)
    tolerance: float = CLOSED_FORM_TOLERANCE
    is_ill_conditioned: bool = False
    """True if two correct programs can differ by more than `tolerance`. A difference then proves no bug."""

    def call_library(self, function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
        """Call a lifelines or scikit-learn `function` with `arguments` and `keywords`, and record its name."""
        self.functions.add((_DISTRIBUTIONS_BY_PACKAGE[function.__module__.partition(".")[0]], function.__name__))
        return function(*arguments, **keywords)

    def list_functions(self) -> list[LibraryFunction]:
        return [
            LibraryFunction(library=library, function=name, version=version(library))
            for library, name in sorted(self.functions)
        ]
