"""Parsing of rounded numbers in manuscripts. Each represents the interval of values that round to it."""

import math
import re
import unicodedata
from collections.abc import Callable
from decimal import Decimal
from typing import Any, Self

from pydantic import GetCoreSchemaHandler
from pydantic_core import CoreSchema, core_schema

from evaluations.core.precision import get_rounding_interval

MAX_LENGTH = 40
NO_VALUE = "not estimable"

_NO_VALUE_TOKENS = {NO_VALUE, "not-estimable", "ne", "na", "n/a", "nr", "not reached", "withheld"}
_SUPERSCRIPT_PATTERN = re.compile("[⁻⁺⁰¹²³⁴-⁹]+")
_ASCII_TRANSLATION = str.maketrans(
    dict.fromkeys("−–—‐‑‒", "-") | dict.fromkeys("·∙⋅•", ".") | {"≤": "<=", "⩽": "<=", "≥": ">=", "⩾": ">=", "×": "x"}
)
_NUMBER_PATTERN = re.compile(
    r"""(?:p\ ?(?=[<>=]))?
        (?:(?P<bound>[<>])=?|=)?\ ?
        (?P<sign>[+-]?)\ ?
        (?P<digits>\d+(?:[.,]\d+)?|\.\d+)
        (?:(?:e|\ ?[x*]\ ?10(?:\^|(?=-)))(?P<power>[+-]?\d{1,3}))?
        \ ?(?P<percent>%?)""",
    re.VERBOSE | re.ASCII,
)
_THOUSANDS_PATTERN = re.compile(r"[1-9]\d{0,2},\d{3}")
_RELATIVE_TOLERANCE = 1e-12
_OVERLAP_MARGIN = 1e-9


class PrintedNumber(str):
    """A number's text, with the closed interval from `low` to `high` of the values that round to it."""

    value: Decimal | None
    """The parsed value, or None if the manuscript reports it as not available."""
    bound: str
    """`<` or `>` for an inequality, as in `<0.001`."""
    percent: bool
    low: float
    high: float
    is_converted = False
    """Whether `low` and `high` are in another unit or direction than the text."""

    def __new__(cls, text: str) -> Self:
        instance = super().__new__(cls, text.strip())
        normalized_text = _normalize_text(text)
        if normalized_text in _NO_VALUE_TOKENS:
            instance.value, instance.bound, instance.percent = None, "", False
            instance.low = instance.high = math.nan
            return instance
        match = _NUMBER_PATTERN.fullmatch(normalized_text)
        if not match:
            raise ValueError(
                f"Write one number as the paper prints it, such as 0.68, 68% or <0.001. Got {text[:40]!r}."
            )
        if _THOUSANDS_PATTERN.fullmatch(match["digits"]):
            raise ValueError(
                f"The comma is ambiguous in {text[:40]!r}: it could be a decimal or a thousands separator. "
                "Use a decimal point, or omit it."
            )
        instance.bound, instance.percent = match["bound"] or "", bool(match["percent"])
        exponent = int(match["power"] or 0) - 2 * instance.percent
        instance.value = value = Decimal(f"{match['sign']}{match['digits'].replace(',', '.')}e{exponent}")
        if value.adjusted() > 100:
            raise ValueError(
                f"The number is too large: its decimal exponent must be at most 100, got {value.adjusted()}."
            )
        half_unit = 0 if instance.bound else instance.unit / 2
        instance.low = -math.inf if instance.bound == "<" else float(value - half_unit)
        instance.high = math.inf if instance.bound == ">" else float(value + half_unit)
        return instance

    @property
    def unit(self) -> Decimal:
        """Return the place value of the last digit, such as 0.01 for `0.65`."""
        assert self.value is not None
        return Decimal(1).scaleb(int(self.value.as_tuple().exponent))

    def contains_value(self, value: float | None, decimals: int | None = None) -> bool:
        """Return whether `value` rounds to this number. A value that is exactly halfway may be rounded either way.

        If `value` was released rounded to `decimals`, return whether any value in its rounding interval does.
        """
        if value is None or self.value is None:
            return value is None and self.value is None
        if decimals is not None:
            lower_bound, upper_bound = get_rounding_interval(value, decimals)
            # The intervals of neighbours such as 0.75 and 0.76 share an end point, which is not an overlap.
            margin = (upper_bound - lower_bound) * _OVERLAP_MARGIN
            return self.low < upper_bound - margin and self.high > lower_bound + margin
        tolerance = abs(value) * _RELATIVE_TOLERANCE
        return self.low - tolerance <= value <= self.high + tolerance

    def map_values(self, convert: Callable[[float], float]) -> "PrintedNumber":
        """Return a number with the same text, which contains the results of the monotonic function `convert`."""
        number = PrintedNumber(self)
        if number.value is not None:
            number.low, number.high = sorted((convert(self.low), convert(self.high)))
            number.value, number.is_converted = Decimal(f"{convert(float(number.value)):.3g}"), True
        return number

    def is_finer_than(self, decimals: int | None) -> bool:
        """Return whether this number has more than `decimals` decimal places.

        False if `decimals` is None (unrounded).
        """
        return (
            decimals is not None and self.value is not None and not self.bound and self.unit < Decimal(10) ** -decimals
        )

    def is_imprecise_for(self, value: float | None, decimals: int | None = None) -> bool:
        """Return whether this is an inequality or integer more than 10% from `value`, as `1` is for 0.65.

        Return False if this number has more than `decimals` decimal places, the released precision of `value`.
        """
        if value is None or self.value is None or self.is_finer_than(decimals):
            return False
        distance = abs(float(self.value) - value)
        return (bool(self.bound) or self.unit >= 1) and distance > 0.1 * abs(value)

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        text = core_schema.no_info_before_validator_function(
            _reject_json_number, core_schema.str_schema(max_length=MAX_LENGTH)
        )
        return core_schema.no_info_after_validator_function(cls, text)


def _reject_json_number(value: Any) -> Any:
    if isinstance(value, int | float):
        raise ValueError('Send the number as text, such as "0.70": a JSON number does not keep its printed precision.')
    return value


def _normalize_text(text: str) -> str:
    """Return `text` in lower case, with typographic symbols and superscripts converted to ASCII."""
    with_exponents = _SUPERSCRIPT_PATTERN.sub(r"^\g<0>", text)
    return " ".join(unicodedata.normalize("NFKC", with_exponents).translate(_ASCII_TRANSLATION).lower().split())
