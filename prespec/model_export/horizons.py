"""The times of a fitted survival curve that correspond to the requested horizons."""

from collections.abc import Sequence

import numpy as np

from prespec.model_export.model_adapter import make_export_error
from registry.core.base.array_types import BoolArray, FloatArray
from registry.core.specs.duration import UNITS_PER_YEAR, Duration

TIME_TOLERANCE = 1e-9


def locate_horizons(
    horizons: Sequence[str], unit: str | None, times: FloatArray, has_risk: BoolArray
) -> dict[str, int]:
    """Return, for each of `horizons`, the index of the last of the ascending `times` up to it.

    `times` are in `unit`, and `has_risk` is false at those before the first event. The curve is a step function, as in
    R, and is neither interpolated nor extrapolated.
    """
    if unit not in UNITS_PER_YEAR:
        raise make_export_error(
            f"`horizons` requires the `unit` of the model's durations, got {unit!r}.",
            f"Set `unit` to one of: {', '.join(UNITS_PER_YEAR)}.",
        )
    indices = {}
    for horizon in map(Duration, horizons):
        time = horizon.years * UNITS_PER_YEAR[unit]
        index = int(np.searchsorted(times, time * (1 + TIME_TOLERANCE), side="right")) - 1
        if time > times[-1] * (1 + TIME_TOLERANCE) or index < 0 or not has_risk[index]:
            raise make_export_error(
                f"{horizon} is before the model's first event or after its follow-up.", "Check `unit`."
            )
        indices[str(horizon)] = index
    return indices
