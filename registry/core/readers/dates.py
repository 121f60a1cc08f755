"""Parsing of dates in any common format, as one batch label per day or as day numbers."""

import datetime
import re
from collections.abc import Collection, Iterable, Mapping, Sequence

import numpy as np
import pandas as pd

from registry.core.base.array_types import FloatArray
from registry.core.base.errors import InputError
from registry.core.readers.number_parsing import MISSING_VALUE_TOKENS
from registry.core.readers.tables import Table

CandidateDates = dict[str, datetime.date]
"""The date that a label denotes in each field order that is valid for it."""

FIELD_ORDERS = ("dmy", "mdy", "ymd")
_UNAMBIGUOUS_ORDER = "unambiguous"
"""The only key in the `CandidateDates` of a label whose format implies its field order."""

# The formats are explicit because format inference, as in dateutil, swaps day and month when an order is invalid.
_NUMERIC_FORMATS = (
    {_UNAMBIGUOUS_ORDER: "%Y %m %d"},
    {"dmy": "%d %m %Y", "mdy": "%m %d %Y"},
    {"dmy": "%d %m %y", "mdy": "%m %d %y", "ymd": "%y %m %d"},
)
_MONTH_NAME_FORMATS = tuple(
    {_UNAMBIGUOUS_ORDER: template.format(month=month)}
    for template in ("%d {month} %Y", "{month} %d %Y", "%d {month} %y", "{month} %d %y", "%Y {month} %d")
    for month in ("%b", "%B")
)

_TIME_PATTERN = re.compile(
    r"(?:[T ,_]+|:)\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)? ?(?:[ap]\.?m\.?)? ?(?:Z|[A-Z]{3,4}|[-+]\d\d:?\d*)?", re.IGNORECASE
)
_WEEKDAY_OR_ORDINAL_PATTERN = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=[0-9])(?:st|nd|rd|th)")
_NUMBER_OR_WORD_PATTERN = re.compile(r"[0-9]+|[^\W0-9_]+")
_COMPACT_DATE_PATTERN = re.compile(r"((?:19|20)[0-9]{2})([0-9]{2})([0-9]{2})")
_EXCEL_SERIAL_PATTERN = re.compile(r"([345][0-9]{4})(?:[.,][0-9]+)?")
_EXCEL_EPOCH = datetime.date(1899, 12, 30)


def normalize_date_labels(labels: Iterable[str]) -> dict[str, str]:
    """Map each of `labels` to its ISO date (2024-03-01), or to the label without its time if it cannot be resolved.

    An ambiguous label such as `03/01/24` is parsed in the field order that is valid for all ambiguous labels. If
    several orders are valid, the one that matches the most unambiguous dates is used. Otherwise the labels keep their
    field order, and still identify batches.
    """
    text_by_label = {label: _extract_date_text(label) for label in labels}
    candidates_by_text = _parse_date_texts(text_by_label.values())
    orders = (_UNAMBIGUOUS_ORDER, *_select_field_orders(candidates_by_text.values()))
    batch_labels = {text: _format_batch_label(text, dates, orders) for text, dates in candidates_by_text.items()}
    return {label: batch_labels.get(text) or _TIME_PATTERN.sub("", label) for label, text in text_by_label.items()}


def read_day_numbers(table: Table, columns: Sequence[str]) -> list[FloatArray]:
    """Return the dates in each of `columns` of `table` as ordinal day numbers, with NaN for a missing value.

    The columns must share one order of day, month and year, in which the first column has each row's earliest date.
    Raise InputError if a cell is not a date, or if that order is not unique: a wrong guess would change every time.
    """
    factorized_columns = {name: table.factorize_column(name) for name in columns}
    labels = {label for _, labels in factorized_columns.values() for label in labels} - MISSING_VALUE_TOKENS
    text_by_label = {label: _extract_date_text(label) for label in labels}
    candidates_by_text = _parse_date_texts(text_by_label.values())
    candidates_by_label = {label: candidates_by_text.get(text, {}) for label, text in text_by_label.items()}

    def make_error(code: str, message: str, invalid_labels: Collection[str]) -> InputError:
        hint = "Write dates as 2024-03-01. For a missing date, leave the cell empty or list it in `missing_values`."
        rows_by_column = {
            name: np.flatnonzero(np.array([label in invalid_labels for label in labels])[codes])
            for name, (codes, labels) in factorized_columns.items()
        }
        name = next(name for name, rows in rows_by_column.items() if len(rows))
        return table.make_error(code, message, hint, name, rows_by_column[name])

    if invalid_labels := {label for label, dates in candidates_by_label.items() if not dates}:
        raise make_error("not-a-date", "A cell is not a date with a day, a month and a year.", invalid_labels)
    orders = _list_valid_orders(candidates_by_label.values())

    def convert_columns(day_by_label: Mapping[str, int]) -> list[FloatArray]:
        return [
            np.array([day_by_label.get(label, np.nan) for label in labels], dtype=np.float64)[codes]
            for codes, labels in map(factorized_columns.__getitem__, columns)
        ]

    def is_chronological(order: str) -> bool:
        start_days, *later_days = convert_columns(
            {
                label: (dates.get(order) or dates[_UNAMBIGUOUS_ORDER]).toordinal()
                for label, dates in candidates_by_label.items()
            }
        )
        return not (np.array(later_days) < start_days).any()

    if len(orders) > 1:
        orders = list(filter(is_chronological, orders)) or orders
    days_by_label = {
        label: {dates[order].toordinal() for order in (_UNAMBIGUOUS_ORDER, *orders) if order in dates}
        for label, dates in candidates_by_label.items()
    }
    if ambiguous_labels := {label for label, days in days_by_label.items() if len(days) != 1}:
        message = "The dates are ambiguous: they do not determine a single order of day, month and year."
        raise make_error("ambiguous-date", message, ambiguous_labels)
    return convert_columns({label: days.pop() for label, days in days_by_label.items()})


def _list_valid_orders(candidates: Collection[CandidateDates]) -> list[str]:
    """Return the field orders that are valid for all `candidates`."""
    unambiguous_dates = [dates[_UNAMBIGUOUS_ORDER] for dates in candidates if _UNAMBIGUOUS_ORDER in dates]
    ambiguous_candidates = [dates for dates in candidates if _UNAMBIGUOUS_ORDER not in dates]
    # Excel in another locale converts dates with a day up to 12, swapping day and month, and leaves the rest as text.
    if (
        unambiguous_dates
        and all(date.day <= 12 for date in unambiguous_dates)
        and not any({"dmy", "mdy"} <= dates.keys() for dates in ambiguous_candidates)
    ):
        return []
    return [order for order in FIELD_ORDERS if all(order in dates for dates in ambiguous_candidates)]


def _parse_date_texts(texts: Iterable[str]) -> dict[str, CandidateDates]:
    """Return the candidate dates of each of `texts`, from `_extract_date_text`. Invalid dates are omitted."""
    three_field_texts = {text for text in texts if text.count(" ") == 2}
    numeric_texts = {text for text in three_field_texts if text.replace(" ", "").isdecimal()}
    return _parse_candidate_dates(numeric_texts, _NUMERIC_FORMATS) | _parse_candidate_dates(
        three_field_texts - numeric_texts, _MONTH_NAME_FORMATS
    )


def _extract_date_text(label: str) -> str:
    """Return the date fields of `label` in lower case and space-separated, without a weekday or a time of day."""
    if serial_match := _EXCEL_SERIAL_PATTERN.fullmatch(label):
        return f"{_EXCEL_EPOCH + datetime.timedelta(days=int(serial_match[1])):%Y %m %d}"
    date_part = _WEEKDAY_OR_ORDINAL_PATTERN.sub(" ", _TIME_PATTERN.sub(" ", label).casefold())
    text = " ".join(_NUMBER_OR_WORD_PATTERN.findall(date_part)).replace("sept ", "sep ")
    return " ".join(compact_date.groups()) if (compact_date := _COMPACT_DATE_PATTERN.fullmatch(text)) else text


def _parse_candidate_dates(texts: set[str], format_groups: Sequence[Mapping[str, str]]) -> dict[str, CandidateDates]:
    """Parse each of `texts` with the first of `format_groups` that matches it. Texts that match none are omitted."""
    candidates_by_text: dict[str, CandidateDates] = {}
    for format_by_order in format_groups:
        if not (unparsed_texts := list(texts - candidates_by_text.keys())):
            break
        for order, date_format in format_by_order.items():
            timestamps = pd.to_datetime(unparsed_texts, format=date_format, errors="coerce", cache=False)
            for text, date in zip(unparsed_texts, timestamps.date, strict=True):
                if date is not pd.NaT:
                    candidates_by_text.setdefault(text, {})[order] = date
    return candidates_by_text


def _select_field_orders(candidates: Collection[CandidateDates]) -> Sequence[str]:
    """Return the orders of day, month and year that best fit a column of dates, or `dmy` and `mdy` if none is valid.

    `candidates` holds the date that each label gives in each field order.
    """
    unambiguous_dates = {dates[_UNAMBIGUOUS_ORDER] for dates in candidates if _UNAMBIGUOUS_ORDER in dates}
    ambiguous_candidates = [dates for dates in candidates if _UNAMBIGUOUS_ORDER not in dates]
    match_counts = {
        order: len(unambiguous_dates & {dates[order] for dates in ambiguous_candidates})
        for order in FIELD_ORDERS
        if all(order in dates for dates in ambiguous_candidates)
    }
    if len(match_counts) > 1 and match_counts.get("ymd") == 0:
        # Most dates with a two-digit year also parse as year-first, which is rarely intended, so require evidence.
        del match_counts["ymd"]
    return [order for order, count in match_counts.items() if count == max(match_counts.values())] or FIELD_ORDERS[:2]


def _format_batch_label(text: str, candidates: CandidateDates, orders: Sequence[str]) -> str:
    """Return the ISO date on which the field `orders` agree, or else the fields of `text` in their original order.

    `candidates` holds the date that `text` gives in each field order.
    """
    dates = {candidates[order] for order in orders if order in candidates}
    return dates.pop().isoformat() if len(dates) == 1 else "/".join(field[-2:].zfill(2) for field in text.split())
