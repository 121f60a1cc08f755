"""Replacement of declared words and codes, such as `Undetermined` or -999, by numbers or missing values."""

import re
from collections.abc import Mapping

import numpy as np

from registry.core.base.array_types import FloatArray
from registry.core.readers.number_parsing import is_number, parse_numbers


class CellSubstitutions:
    """A substitution in two steps: `encode_words` before the cells are parsed, and `replace_codes` after.

    Each word is encoded as a placeholder number that no measurement has. All replacements are therefore simultaneous,
    and none adds a decimal separator to the text.
    """

    def __init__(self, substitutes: Mapping[str, float | str] | None = None) -> None:
        """`substitutes` maps each word or numeric code to a number or to "missing"."""
        self._placeholders: dict[str, str] = {}
        self._number_by_code: dict[float, float] = {}
        for index, (cell, substitute) in enumerate((substitutes or {}).items(), 1):
            code = cell if is_number(cell) else self._placeholders.setdefault(cell.lower(), f"{index}e300")
            if (parsed_code := parse_numbers(code)) is not None:
                self._number_by_code[parsed_code[0]] = np.nan if isinstance(substitute, str) else substitute
        self._pattern = re.compile(rf"\n({'|'.join(map(re.escape, self._placeholders))})(?=\n)", re.IGNORECASE)

    def __contains__(self, cell: str) -> bool:
        return cell.lower() in self._placeholders

    def encode_words(self, packed_cells: str) -> str:
        if not self._placeholders:
            return packed_cells
        return self._pattern.sub(
            lambda match: f"\n{self._placeholders.get(match[1].lower(), match[1])}", f"\n{packed_cells}\n"
        )[1:-1]

    def replace_codes(self, numbers: FloatArray) -> FloatArray:
        replaced_numbers = numbers
        for code, number in self._number_by_code.items():
            replaced_numbers = np.where(numbers == code, number, replaced_numbers)
        return replaced_numbers
