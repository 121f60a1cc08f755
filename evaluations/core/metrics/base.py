"""The description of a metric: its name, scale and permitted hypothesis roles."""

import math
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, kw_only=True)
class Metric:
    name: str
    family: str
    title: str
    scale: Literal["probability", "ratio", "correlation", "number", "test"]
    """A `ratio` is positive and pooled on the log scale. A `test` has a statistic and a p-value, and no interval."""
    definition: str
    interval: str = ""
    source: str = ""
    """The R function with which the metric agrees, or the paper that defines it."""
    null: float | None = None
    """The null value, against which `significant` is tested."""
    ideal: float | None = None
    """For calibration, the value that a perfect model has."""
    lower_is_better: bool = False
    claim: Literal["primary", "secondary", "none"] = "primary"
    """The highest role that a hypothesis on this metric may have."""
    at_horizon: bool = False
    """Whether events are counted up to the horizon, rather than up to `censor_at`."""
    pools_exhausted_subsets: bool = False
    """Whether a site is still pooled if it has no estimate because no patient remained at risk at the horizon."""

    @property
    def range(self) -> tuple[float, float]:
        return {"probability": (0, 1), "ratio": (0, math.inf), "correlation": (-1, 1)}.get(
            self.scale, (-math.inf, math.inf)
        )
