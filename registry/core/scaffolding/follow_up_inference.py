"""Inference of the columns that hold an endpoint's follow-up and entry times.

A wrong time column biases every estimate without an error. A column is therefore drafted only if it is the one clear
candidate, and covers patients of every status.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from registry.core.base.array_types import BoolArray
from registry.core.scaffolding.column_inference import STATUS_PATTERN, ColumnProfile, split_words

MAX_COVERAGE_DIFFERENCE = 0.25
"""A column depends on the status if its non-missing fractions in two statuses differ by more than this."""
MIN_EVENT_COVERAGE, MAX_OTHER_COVERAGE = 0.6, 0.1
"""An event time is recorded for most patients of one status, and for almost none of the other."""
INDICATOR_CODES = frozenset({"0", "1", "2"})
MIN_ORDERED_FRACTION = 0.95
TIME_PATTERN = re.compile(r"time|month|days?\b|week|years?\b|surv|follow|\b(t|fu|t?stop|exit|end)\b")
STOP_PATTERN = re.compile(r"\b(t?stop|exit|end)\b")
ENTRY_PATTERN = re.compile(r"entry|\benter|trunc|enrol|recruit|delay|\b(t?start|t0|time ?0|begin)(time)?\b")
CLEAR_ENTRY_STEMS = frozenset(
    {"entry", "delayed_entry", "study_entry", "truncation", "left_truncation", "tstart", "t0"}
)
BASELINE_PATTERN = re.compile(
    r"\bage\b|birth|\bdob\b|\bpack|smok|\b(year|month|day) of\b|^year$|\blost\b|time ?point|timing|consent|collect"
    r"|\b(run|scan|assay|array)\b|(to|until) (\w+ )*(diagnosis|treatment|therapy|surgery|procedure|index)"
)
"""Matches times and dates that are not the end of follow-up."""
CENSORING_PATTERN = re.compile(r"follow|\bl?fup?\b|censor|last (\w+ )?(contact|seen|alive|visit)")
ORIGIN_PATTERN = re.compile(r"surg|operat|diagnos|\bdx\b|randomi|baseline|start|enrol|entry|inclusion|index")
EVENT_PATTERNS = tuple(map(re.compile, (r"dea(th|d)|died|vital|\b(os|dod)\b", r"relaps|recur", r"progress", r"metast")))
"""Each matches the names of one kind of event."""
UNIT_PATTERN = re.compile(r"day|week|month|year")
_GENERIC_TERMS = re.compile(
    r"time|status|event|indicator|cens\w*|surv\w*|months?|days?|weeks?|years?|\b(in|to|t|e|of|date|ind)\b"
)


@dataclass(frozen=True)
class FollowUp:
    end_columns: tuple[ColumnProfile, ...]
    """The time or date columns, in order of precedence. It is empty if the choice is left to the user."""
    candidates: tuple[ColumnProfile, ...]
    """The columns from which `end_columns` were chosen. They are all times, or all dates."""
    start_candidates: tuple[ColumnProfile, ...] = ()
    """For dates, the columns that may hold the time origin."""
    entry: ColumnProfile | None = None

    @property
    def uses_dates(self) -> bool:
        return self.candidates[0].has_dates

    @property
    def has_clear_entry(self) -> bool:
        """Whether the name of `entry` can only mean delayed entry."""
        stem = get_name_stem(self.entry) if self.entry else ""
        return stem in CLEAR_ENTRY_STEMS or (stem == "start" and self.end_columns[0].name_matches(STOP_PATTERN))


def get_name_stem(column: ColumnProfile) -> str:
    """Return the name of `column` without time and status terms: `os` for `OS_MONTHS`, `OS.time` or `e.os`."""
    return "_".join(_GENERIC_TERMS.sub(" ", split_words(column.name)).split())


def list_end_candidates(columns: Sequence[ColumnProfile]) -> list[ColumnProfile]:
    """Return those of `columns` that may hold the end of follow-up: the times or, if there are none, the dates."""
    columns = [
        column
        for column in columns
        if (column.distinct_count > 2 or not set(column.distinct_values) <= INDICATOR_CODES)
        and not column.name_matches(BASELINE_PATTERN)
        and not column.name_matches(ENTRY_PATTERN)
    ]
    times = [
        column
        for column in columns
        if column.value_range and column.name_matches(TIME_PATTERN) and "date" not in split_words(column.name).split()
    ]
    end_patterns = (CENSORING_PATTERN, STOP_PATTERN, STATUS_PATTERN, *EVENT_PATTERNS)
    return times or [column for column in columns if column.has_dates and any(map(column.name_matches, end_patterns))]


def infer_follow_up(
    status: ColumnProfile, candidates: Sequence[ColumnProfile], columns: Sequence[ColumnProfile]
) -> FollowUp:
    """Return the follow-up of the endpoint whose status is `status`.

    `candidates` is the result of `list_end_candidates` for the table's `columns`.
    """
    end_columns = _choose_end_columns(status, candidates)
    if candidates[0].has_dates:
        origins = (
            column
            for column in columns
            if column.has_dates and column.name_matches(ORIGIN_PATTERN) and column not in candidates
        )
        return FollowUp(end_columns, tuple(candidates), start_candidates=tuple(origins))
    entry = next((column for column in columns if end_columns and _is_entry_time(column, end_columns)), None)
    return FollowUp(end_columns, tuple(candidates), entry=entry)


def _choose_end_columns(status: ColumnProfile, candidates: Sequence[ColumnProfile]) -> tuple[ColumnProfile, ...]:
    """Return one complete column of `candidates`, or an event time and a censoring time, for the endpoint `status`.

    Return () if there is no single clear choice.
    """
    stem = get_name_stem(status)
    named_columns = [column for column in candidates if get_name_stem(column) == stem]
    if stem and (complete_columns := [column for column in named_columns if _is_complete(column, status)]):
        return (complete_columns[0],)
    event_columns = [column for column in candidates if _is_event_time(column, status)]
    event_columns = [column for column in event_columns if _names_same_event(column, status)] or event_columns
    censoring_columns = [column for column in candidates if column.name_matches(CENSORING_PATTERN)]
    censoring_columns.sort(key=lambda column: column.missing_count)
    generic_columns = [column for column in candidates if not get_name_stem(column) and _is_complete(column, status)]
    if generic_columns and not (event_columns and stem and _names_same_event(event_columns[0], status)):
        return (generic_columns[0],) if len(generic_columns) == 1 or _differ_only_in_unit(generic_columns) else ()
    if event_columns:
        pair = (event_columns[0], *censoring_columns[:1])
        return pair if len(event_columns) == 1 and len(pair) == 2 and _have_same_unit(pair) else ()
    complete_columns = [column for column in candidates if _is_complete(column, status)]
    complete_columns = [column for column in complete_columns if _names_same_event(column, status)] or complete_columns
    has_unused_event_time = any(
        _names_same_event(column, status) for column in candidates if column not in complete_columns
    )
    return (complete_columns[0],) if len(complete_columns) == 1 and not has_unused_event_time else ()


def _compute_coverage(is_observed: BoolArray, status: ColumnProfile) -> list[float]:
    """Return, in ascending order, the fraction `is_observed` in each of the two most frequent levels of `status`."""
    levels = np.argsort(-np.bincount(status.codes[status.is_observed]), kind="stable")[:2]
    return sorted(float(is_observed[status.codes == level].mean()) for level in levels)


def _is_complete(column: ColumnProfile, status: ColumnProfile) -> bool:
    """Return whether `column` has values for most patients, regardless of their `status`."""
    lower_coverage, higher_coverage = _compute_coverage(column.is_observed, status)
    return lower_coverage >= 0.5 and higher_coverage - lower_coverage <= MAX_COVERAGE_DIFFERENCE


def _is_event_time(column: ColumnProfile, status: ColumnProfile) -> bool:
    lower_coverage, higher_coverage = _compute_coverage(column.is_observed, status)
    is_specific = higher_coverage >= MIN_EVENT_COVERAGE and lower_coverage <= MAX_OTHER_COVERAGE
    return is_specific and not column.name_matches(CENSORING_PATTERN)


def _names_same_event(first_column: ColumnProfile, second_column: ColumnProfile) -> bool:
    return get_name_stem(first_column) == get_name_stem(second_column) != "" or any(
        first_column.name_matches(pattern) and second_column.name_matches(pattern) for pattern in EVENT_PATTERNS
    )


def _list_units(columns: Sequence[ColumnProfile]) -> list[str]:
    return [match[0] for column in columns if (match := UNIT_PATTERN.search(column.name.casefold()))]


def _have_same_unit(columns: Sequence[ColumnProfile]) -> bool:
    return len(set(_list_units(columns))) <= 1


def _differ_only_in_unit(columns: Sequence[ColumnProfile]) -> bool:
    return len(set(_list_units(columns))) == len(columns)


def _is_entry_time(column: ColumnProfile, end_columns: Sequence[ColumnProfile]) -> bool:
    """Return whether `column` is named as an entry time, and its values precede those of `end_columns`."""
    if not column.name_matches(ENTRY_PATTERN) or column.name_matches(BASELINE_PATTERN) or not column.value_range:
        return False
    if column.value_range[0] < 0 or column.value_range[1] == 0 or not _have_same_unit([column, *end_columns]):
        return False
    durations = np.fmax.reduce([end_column.read_numbers() for end_column in end_columns]) - column.read_numbers()
    return bool(np.count_nonzero(durations >= 0) > MIN_ORDERED_FRACTION * np.count_nonzero(~np.isnan(durations)))
