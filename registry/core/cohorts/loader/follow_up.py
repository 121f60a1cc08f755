"""Follow-up times from one column, from the first of several that has a value, or from start and end dates."""

from collections.abc import Sequence

import numpy as np

from registry.core.base.array_types import FloatArray
from registry.core.readers.dates import read_day_numbers
from registry.core.readers.tables import Table
from registry.core.specs.endpoints import TimeColumn


def read_follow_up(table: Table, column: TimeColumn) -> FloatArray:
    """Return each row's follow-up time in `column.unit`, or NaN. Raise InputError if a time is negative."""
    end_names = (column.name, *column.fallbacks)
    if column.start:
        start_days, *end_days = read_day_numbers(table, (column.start, *end_names))
        candidates: Sequence[FloatArray] = [days - start_days for days in end_days]
        message = f"An end date precedes the start date in '{column.start}'."
        hint = "Correct the dates, and write years with four digits."
    else:
        candidates = [table.read_numbers(name) for name in end_names]
        message = "A follow-up time is negative."
        hint = "Correct the time. If it is unknown, leave the cell empty or list its code in `missing_values`."
    times = np.full(len(table), np.nan)
    for name, candidate_times in zip(end_names, candidates, strict=True):
        times = np.where(np.isnan(times), candidate_times, times)
        if (times < 0).any():
            raise table.make_error("negative-time", message, hint, name, np.flatnonzero(times < 0))
    return times
