"""Inlining of the tables that a signature references.

The readers are imported lazily, because web pages and the verifier load signatures without reading any file.
"""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import GetJsonSchemaHandler, ValidationInfo
from pydantic.json_schema import JsonSchemaValue
from pydantic_core import CoreSchema

from registry.core.base.array_types import BoolArray
from registry.core.base.files import File
from registry.core.specs.base import resolve_referenced_file

if TYPE_CHECKING:
    from registry.core.readers.tables import Table

TABLE_FILE_PATTERN = re.compile(r"\.(txt|csv|tsv|grp|list|gz|xlsx?)$", re.IGNORECASE)
"""Distinguishes a file path in a key that also accepts other text, such as a single gene name."""


class OrPath:
    """A JSON Schema annotation that also accepts a file path for a field whose content is inlined on loading."""

    @classmethod
    def __get_pydantic_json_schema__(cls, schema: CoreSchema, handler: GetJsonSchemaHandler) -> JsonSchemaValue:
        return {"anyOf": [{"type": "string"}, handler(schema)]} if handler.mode == "validation" else handler(schema)


def get_referenced_file(key: str, document: Any, info: ValidationInfo) -> File | None:
    """Return the file whose path is the value of `key` in `document`, or None if the value is absent or inline.

    The path is relative to the file being loaded, which is in `info.context`.
    """
    path = document.get(key) if isinstance(document, dict) else None
    return resolve_referenced_file(path, info) if isinstance(path, str) else None


def require_distinct(names: Iterable[Any], item_type: str) -> None:
    """Raise ValueError if `names` has duplicates. `item_type` is the noun used in the message."""
    if duplicates := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"The {item_type} '{duplicates[0]}' is listed twice. Remove the duplicate.")


def read_input_cells(table: "Table", column: str, *, as_labels: bool) -> list[str | float | None]:
    """Return `column` of `table` as labels if `as_labels`, otherwise as numbers, with None for missing values."""
    from registry.core.readers.number_parsing import MISSING_VALUE_TOKENS

    if as_labels:
        return [None if cell in MISSING_VALUE_TOKENS else cell for cell in table.get_cells(column)]
    return [None if math.isnan(number) else number for number in table.read_numbers(column).tolist()]


class CompleteTable:
    """A table that raises InputError when a column that is read has a missing value."""

    def __init__(self, file: File, expected_columns: Sequence[str]) -> None:
        from registry.core.readers.tables import read_table

        self.table = read_table(file, expected_columns)

    def list_other_columns(self, *excluded_names: str) -> list[str]:
        """Return the named columns that are not in `excluded_names`, which must be case-folded."""
        from registry.core.readers.tables import ROW_NAMES_HEADER

        return [column for column in self.table.columns if column.casefold() not in (*excluded_names, ROW_NAMES_HEADER)]

    def read_names(self, column: str) -> list[str]:
        cells = self.table.read_text(column)
        self._reject_missing_values(column, np.array([cell is None for cell in cells]))
        return cells.tolist()

    def read_numbers(self, column: str) -> list[float]:
        cells = self.table.read_numbers(column)
        self._reject_missing_values(column, np.isnan(cells))
        return cells.tolist()

    def _reject_missing_values(self, column: str, is_missing: BoolArray) -> None:
        if len(rows := np.flatnonzero(is_missing)):
            raise self.table.make_error(
                "empty-cell", "A value is missing.", "Enter it, or remove the row.", column, rows
            )
