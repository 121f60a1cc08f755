"""Parsing of numbers and missing value tokens, and detection of the decimal separator (point or comma)."""

import re
import string
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
from pyarrow import csv

from registry.core.base.array_types import FloatArray

_CASE_INSENSITIVE_TOKENS = (
    *("", ".", "NA", "N/A", "#N/A", "<NA>", "NaN", "null", "#NULL!"),
    # TCGA and cBioPortal.
    *("[Not Available]", "[Not Applicable]", "[Not Evaluated]", "[Not Reported]"),
    *("[Unknown]", "[Discrepancy]", "[Pending]", "[Completed]"),
    *("Not Available", "Not Applicable", "Not Evaluated"),
    # The GDC.
    *("'--", "--", "Not Reported", "Not Allowed To Collect"),
    # Stata's and SAS's special missing values.
    *(f".{letter}" for letter in f"{string.ascii_lowercase}_"),
)
MISSING_VALUE_TOKENS = frozenset(
    spelling
    for token in _CASE_INSENSITIVE_TOKENS
    for spelling in (token, token.lower(), token.upper(), token.title(), token.capitalize())
) | {"NaT", "\\N", "UNK", "NASK", "ASKU", "NAVU"}
"""The last six, from pandas, SQL and REDCap, are case-sensitive: `NAT` is normal adjacent tissue."""
_NUMBER_FORMAT_HINT = "Write a number without a unit, < or >, or thousands separator."
NOT_A_NUMBER_HINT = f"{_NUMBER_FORMAT_HINT} For a missing value, use an empty cell or NA."
NOT_A_MEASUREMENT_HINT = (
    f"{_NUMBER_FORMAT_HINT} If a word stands for a number or a missing value, declare it "
    "(`feature_substitutions` in cohort.yaml)."
)
_SIGN_PATTERN = "[-+−–]?"
"""Includes the Unicode minus sign and the en dash, which journals use for negative numbers."""
_NUMBER_PATTERN = re.compile(rf"{_SIGN_PATTERN}(\d+[.,]?\d*|[.,]\d+)([eE]{_SIGN_PATTERN}\d+)?", re.ASCII)
_DECIMAL_PATTERNS = {
    separator: re.compile(
        rf"^{_SIGN_PATTERN}(?![1-9]\d{{0,2}}[{separator}]\d{{3}}$)\d*[{separator}]\d+([eE]{_SIGN_PATTERN}\d+)?$",
        re.MULTILINE,
    )
    for separator in ".,"
}
"""Matches cells in which the separator must be decimal, so not `1,234` or `1.234`."""
_PARSE_OPTIONS = csv.ParseOptions(quote_char=False, ignore_empty_lines=False)
_CONVERT_OPTIONS = csv.ConvertOptions(column_types={"cell": pa.float64()}, null_values=sorted(MISSING_VALUE_TOKENS))


def is_number(cell: str) -> bool:
    return _NUMBER_PATTERN.fullmatch(cell) is not None


def is_non_numeric_text(cell: str) -> bool:
    """Return whether `cell` is neither a number nor a missing value token."""
    return cell not in MISSING_VALUE_TOKENS and not is_number(cell)


def parse_numbers(packed_cells: str) -> FloatArray | None:
    """Parse the newline-separated cells in `packed_cells` as floats, with NaN for missing values.

    Return None if any cell is neither a finite number nor missing. Both point and comma are read as decimal separators.
    """
    data = f"{packed_cells}\n".replace(",", ".").replace("−", "-").replace("–", "-").encode()
    read_options = csv.ReadOptions(column_names=["cell"], use_threads=False, block_size=min(len(data) + 1, 2**30))
    try:
        cells = csv.read_csv(pa.BufferReader(data), read_options, _PARSE_OPTIONS, _CONVERT_OPTIONS).column(0)
    except pa.ArrowInvalid:
        return None
    parsed_numbers = np.concatenate([_convert_to_numpy(chunk) for chunk in cells.chunks])
    return parsed_numbers if np.isfinite(parsed_numbers).sum() + cells.null_count == len(parsed_numbers) else None


def _convert_to_numpy(cells: pa.Array) -> FloatArray:
    """Convert `cells` to a NumPy array with NaN for nulls.

    Arrow's `to_numpy` imports pandas, which would take a third of the run time of commands that do not otherwise use
    it.
    """
    validity_bitmap, data = cells.buffers()
    parsed_numbers = np.frombuffer(data, count=len(cells))
    if not cells.null_count:
        return parsed_numbers
    return np.where(
        np.unpackbits(np.frombuffer(validity_bitmap, np.uint8), count=len(cells), bitorder="little"),
        parsed_numbers,
        np.nan,
    )


def find_unparsable_cells(cells: Iterable[str]) -> Iterator[int]:
    """Yield the indices of the `cells` that `parse_numbers` cannot parse."""
    for index, cell in enumerate(cells):
        if is_non_numeric_text(cell) or ((len(cell) > 300 or "e" in cell.lower()) and parse_numbers(cell) is None):
            yield index


@dataclass
class DecimalSeparators:
    """The separators (point, comma) that occur in numeric cells, and the subset that are unambiguously decimal."""

    observed: set[str] = field(default_factory=set)
    decimal: set[str] = field(default_factory=set)

    def record_cells(self, packed_cells: str) -> "DecimalSeparators":
        for separator in _DECIMAL_PATTERNS.keys() - self.decimal:
            if separator in packed_cells and re.search(rf"[{separator}]\d", packed_cells):
                self.observed.add(separator)
                if _DECIMAL_PATTERNS[separator].search(packed_cells):
                    self.decimal.add(separator)
        return self

    @property
    def confirmed_separator(self) -> str:
        """Return the decimal separator if exactly one is confirmed, else ""."""
        return min(self.decimal) if len(self.decimal) == 1 else ""

    def find_ambiguous_separator(self, delimiter: str, fallback: str = "") -> str:
        """Return an observed separator that is not the decimal separator, or "" if there is none.

        The decimal separator is the confirmed one, else `fallback` (detected from other cells), else a comma if
        `delimiter` is a semicolon, else a point.
        """
        decimal = self.confirmed_separator or fallback or ("," if delimiter == ";" else ".")
        return min(self.observed - {decimal}, default="")


def describe_ambiguous_separator(separator: str) -> tuple[str, str]:
    """Return the error message and hint for an ambiguous `separator`."""
    separator_name = "comma" if separator == "," else "point"
    return (
        f"A {separator_name} in a number is ambiguous: it may be a decimal separator or a thousands separator.",
        "Save the file with one decimal separator and no thousands separators, preferably as CSV with decimal points.",
    )
