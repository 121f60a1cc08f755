"""Durations with units. Prespec converts all times to years internally."""

import math
import re
from typing import Any, Literal, Self

from pydantic import GetCoreSchemaHandler
from pydantic_core import CoreSchema, core_schema

Unit = Literal["days", "weeks", "months", "years"]
UNITS_PER_YEAR: dict[str, float] = {"days": 365.25, "weeks": 365.25 / 7, "months": 12.0, "years": 1.0}
_DURATION_PATTERN = re.compile(r"(\d+\.?\d*|\.\d+)\s*(day|week|month|year)s?", re.IGNORECASE | re.ASCII)


class Duration(str):
    """A number and a unit, such as `5 years`. The string keeps its original spelling."""

    years: float

    def __new__(cls, text: str) -> Self:
        match = _DURATION_PATTERN.fullmatch(text.strip())
        if not match or not 0 < float(match[1]) < math.inf:
            raise ValueError(
                f"{text[:40]!r} is not a duration. "
                "Write a positive number and a unit (days, weeks, months or years), such as '5 years'."
            )
        duration = super().__new__(cls, text.strip())
        duration.years = float(match[1]) / UNITS_PER_YEAR[match[2].lower() + "s"]
        return duration

    def is_same_length(self, other_duration: "Duration") -> bool:
        """Return whether `other_duration` has the same length in years, as with `60 months` and `5 years`."""
        return math.isclose(self.years, other_duration.years, rel_tol=1e-9)

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        return core_schema.no_info_after_validator_function(cls, core_schema.str_schema(coerce_numbers_to_str=True))
