"""Input validation errors, with a location and a hint for fixing each."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from difflib import get_close_matches


@dataclass(frozen=True)
class Problem:
    """One validation error in one input.

    `message` and the hint `mend` never quote a cohort's cells or ids, or a library's error text, so an investigator may
    read them. Such text belongs in `detail`, which only the data owner sees.
    """

    code: str
    message: str
    mend: str = ""
    file: str = ""
    line: int | None = None
    key: str = ""
    detail: str = ""

    def __str__(self) -> str:
        location = ", ".join(
            component for component in (self.file, f"line {self.line}" if self.line else "", self.key) if component
        )
        text = " ".join(component for component in (self.message, self.detail, self.mend) if component)
        return f"{location}: {text}" if location else text

    def redact_row_details(self) -> "Problem":
        """Return a copy without `line` and `detail`, which could identify a row of a sequestered cohort."""
        return replace(self, line=None, detail="")


class InputError(ValueError):
    """One or more input problems. It subclasses ValueError so that pydantic collects it with a spec's errors."""

    def __init__(self, *problems: Problem) -> None:
        super().__init__(*problems)
        self.problems = problems

    def __str__(self) -> str:
        return "\n".join(map(str, self.problems))


class ProblemCollector:
    """A collector of problems from independent checks, so that they are all reported together."""

    def __init__(self) -> None:
        self.problems: list[Problem] = []

    def add(self, *problems: Problem) -> None:
        self.problems.extend(problems)

    @contextmanager
    def collect_errors(self) -> Iterator[None]:
        """Record the problems of an `InputError` raised in the block, and suppress the exception."""
        try:
            yield
        except InputError as error:
            self.add(*error.problems)

    def raise_if_any(self) -> None:
        if self.problems:
            raise InputError(*dict.fromkeys(self.problems))


def suggest_closest_match(query: str, candidates: Iterable[str]) -> str:
    """Return a sentence suggesting the closest of `candidates` to `query`, or an empty string if none is close."""
    names_by_casefold = {name.casefold(): name for name in candidates}
    matches = get_close_matches(query.casefold(), names_by_casefold, n=1)
    return f"Did you mean '{names_by_casefold[matches[0]]}'?" if matches else ""
