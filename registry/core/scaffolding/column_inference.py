"""Profiling of a sample table's columns, and inference of their roles from their names and values."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np

from registry.core.base.array_types import BoolArray, FloatArray, IntArray
from registry.core.readers.number_parsing import MISSING_VALUE_TOKENS, is_number, parse_numbers
from registry.core.readers.tables import Table

MAX_LABELS = 12
MAX_STATUS_VALUES = 6
MIN_NUMERIC_FRACTION = 0.75
MAX_DATE_EXAMPLES = 100
_DATE_PATTERN = re.compile(r"\d{1,4}([-/.])\d\d?\1\d{1,4}\b|\d\d?[-/ ]?[a-z]{3,9}[-/ ]?\d{2,4}\b", re.IGNORECASE)
STATUS_PATTERN = re.compile(r"status|event|cens|dead|death|died|vital|relaps|recur|\be\b|\b(os|[a-z]{1,2}(fs|fi|ss))\b")
OUTCOME_PATTERN = re.compile(r"outcome|respon|class(?!ification of)|diagnos(?!es)|benefit|\bpcr\b|\bcase\b")
POST_BASELINE_PATTERN = re.compile(r"dea(th|d)|died|vital|relaps|recur|progress|surviv|follow|respon|outcome")
ARM_PATTERN = re.compile(r"\barm\b|treat|therapy|\brx\b|\btrt\b")
ID_PATTERN = re.compile(r"id\b|sample|specimen|patient|barcode|accession|array|row names")
PROVENANCE_PATTERNS = {
    "site": re.compile(r"\b(site|cent(re|er)|hospital|institution)\b"),
    "run_date": re.compile(r"(run|scan|assay|array|seq\w*|hyb\w*) ?date|date of (run|scan|assay|seq|hyb)"),
    "reagent_lot": re.compile(r"\blot\b"),
    "instrument": re.compile(r"instrument|scanner|sequencer"),
    "operator": re.compile(r"operator|\btech(nician)?\b"),
    "batch": re.compile(r"batch|plate\b"),
}


def split_words(name: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", name.casefold()))


@dataclass(frozen=True, eq=False)
class ColumnProfile:
    name: str
    labels: tuple[str, ...]
    """The distinct values. Empty if there are more than `MAX_LABELS`, or if no value is repeated."""
    distinct_values: Sequence[str]
    """The distinct non-missing cells. Unlike `labels`, they must not be written to a draft."""
    codes: IntArray
    """Each specimen's index in `distinct_values`, or -1 if its value is missing."""
    missing_count: int
    value_range: tuple[float, float] | None
    """The minimum and maximum, or None if the column is not numeric."""
    non_numeric_count: int
    """The number of non-numeric cells in a numeric column, such as `ND` or `<0.5`."""
    is_unique: bool
    has_dates: bool

    def name_matches(self, pattern: re.Pattern[str]) -> bool:
        return pattern.search(split_words(self.name)) is not None

    @property
    def distinct_count(self) -> int:
        return len(self.distinct_values)

    @property
    def kind(self) -> str:
        return "number" if self.value_range and self.distinct_count > MAX_STATUS_VALUES else "category"

    @property
    def is_status_candidate(self) -> bool:
        return 2 <= self.distinct_count <= MAX_STATUS_VALUES and self.name != "Sample_status"

    @property
    def is_observed(self) -> BoolArray:
        return self.codes >= 0

    def read_numbers(self) -> FloatArray:
        """Return each specimen's value as a number, with NaN if it is missing or not numeric."""
        numbers = parse_numbers("\n".join(cell if is_number(cell) else "NA" for cell in (*self.distinct_values, "NA")))
        return np.full(len(self.codes), np.nan) if numbers is None else numbers[self.codes]


def describe_columns(table: Table, max_columns: int, record_id_column: str = "") -> Iterator[ColumnProfile]:
    """Yield a profile for each uniquely named column among the first `max_columns` of `table`.

    If `record_id_column` is set, the rows with the same id are one specimen, which has the first of their values.
    """
    records = table.encode_column(record_id_column) if record_id_column else None
    for name in table.columns[:max_columns]:
        if table.resolve_column_names([name]):
            codes, cells = table.factorize_column(name)
            is_observed = np.array([cell not in MISSING_VALUE_TOKENS for cell in cells])
            observed_values = list(compress(cells, is_observed))
            codes = np.where(is_observed, np.cumsum(is_observed) - 1, -1)[codes]
            codes = codes if records is None else _select_first_codes(codes, records)
            is_unique = len(cells) == len(table) and "" not in cells
            yield _build_profile(name, observed_values, codes, is_unique=is_unique)


def _select_first_codes(codes: IntArray, records: IntArray) -> IntArray:
    """Return the first non-negative entry of `codes` for each value of `records`, or -1 if it has none."""
    first_codes, observed_rows = np.full(records.max() + 1, -1), np.flatnonzero(codes >= 0)
    observed_records, offsets = np.unique(records[observed_rows], return_index=True)
    first_codes[observed_records] = codes[observed_rows[offsets]]
    return first_codes


def _build_profile(name: str, distinct_values: list[str], codes: IntArray, *, is_unique: bool) -> ColumnProfile:
    observed_codes = codes[codes >= 0]
    value_range = _compute_numeric_range(distinct_values)
    is_text = np.array([not is_number(cell) for cell in distinct_values] if value_range else [], dtype=bool)
    # Omit values that never repeat: they may be ids, and more users can read the YAML than the table.
    has_labels = len(distinct_values) <= min(MAX_LABELS, len(observed_codes) - 1)
    examples = distinct_values[:MAX_DATE_EXAMPLES]
    return ColumnProfile(
        name=name,
        labels=tuple(sorted(distinct_values)) if has_labels else (),
        distinct_values=distinct_values,
        codes=codes.astype(np.int32),
        missing_count=len(codes) - len(observed_codes),
        value_range=value_range,
        non_numeric_count=int(is_text[observed_codes].sum()) if value_range else 0,
        is_unique=is_unique,
        has_dates=2 * sum(_DATE_PATTERN.match(cell) is not None for cell in examples) > len(examples)
        and not value_range,
    )


def _compute_numeric_range(distinct_values: Sequence[str]) -> tuple[float, float] | None:
    """Return the (minimum, maximum) of `distinct_values`, or None if the column is categorical.

    A few text values among many distinct numbers are treated as data entry errors. Among few numbers, as in `1, 2, 3,
    X`, they make the column categorical.
    """
    cells = list(filter(is_number, distinct_values))
    is_mostly_numeric = len(cells) > MAX_STATUS_VALUES and len(cells) >= MIN_NUMERIC_FRACTION * len(distinct_values)
    numbers = (
        parse_numbers("\n".join(cells)) if cells and (is_mostly_numeric or len(cells) == len(distinct_values)) else None
    )
    return None if numbers is None else (float(numbers.min()), float(numbers.max()))
