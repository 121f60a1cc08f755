"""Chart axes whose limits and ticks are round numbers."""

import math
from collections.abc import Iterable

from audits.core.report.document_model import Axis

_MAX_LOG_VALUE = 1000


def build_axis(coordinates: Iterable[float | None], title: str = "", *, log: bool = False, intervals: int = 5) -> Axis:
    """Return an axis labelled `title` that spans `coordinates` with about `intervals` tick intervals.

    Coordinates that are None are ignored. If `log` is true, the axis is logarithmic, values of 0 or less are ignored
    too, and the limits are clamped to 0.001 and 1,000.
    """
    plottable_values = [value for value in coordinates if value is not None and (value > 0 or not log)] or [1.0]
    ticks = (_compute_log_ticks if log else _compute_linear_ticks)(
        min(plottable_values), max(plottable_values), intervals
    )
    return Axis(title=title, low=ticks[0], high=ticks[-1], ticks=ticks, log=log)


def build_unit_axis(title: str) -> Axis:
    return build_axis([0, 1], title)


def _compute_linear_ticks(axis_min: float, axis_max: float, interval_count: int) -> list[float]:
    # reportlab is slow to import, and most importers of this module never build a chart.
    from audits.core.report.render.charts import compute_tick_step

    if math.isclose(axis_min, axis_max, rel_tol=1e-6, abs_tol=1e-12):
        margin = abs(axis_min) / 10 or 1
        axis_min, axis_max = axis_min - margin, axis_max + margin
    step = compute_tick_step(axis_max - axis_min, interval_count)
    first_multiple, last_multiple = math.floor(axis_min / step + 1e-9), math.ceil(axis_max / step - 1e-9)
    return [float(f"{step_index * step:.12g}") for step_index in range(first_multiple, last_multiple + 1)]


def _compute_log_ticks(axis_min: float, axis_max: float, interval_count: int) -> list[float]:
    """Return log-scale ticks that span `axis_min` to `axis_max`, in at most `interval_count` intervals if possible.

    reportlab offers only powers of ten, and most ratios span less than one.
    """
    axis_min = min(max(axis_min, 1 / _MAX_LOG_VALUE), _MAX_LOG_VALUE / 2)
    axis_max = min(max(axis_max, axis_min * 1.1), _MAX_LOG_VALUE)
    for factors in ((1, 1.5, 2, 3, 5, 7), (1, 2, 5), (1, 3), (1,)):
        candidate_ticks = [float(f"{factor}e{power}") for power in range(-3, 4) for factor in factors]
        first_tick, last_tick = (
            max(tick for tick in candidate_ticks if tick <= axis_min),
            min(tick for tick in candidate_ticks if tick >= axis_max),
        )
        ticks = [tick for tick in candidate_ticks if first_tick <= tick <= last_tick]
        if len(ticks) <= interval_count + 1:
            break
    return ticks
