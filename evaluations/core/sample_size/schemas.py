"""The result of a sample size calculation."""

from typing import Literal

from registry.core.base.frozen_model import FrozenModel
from registry.core.specs.estimate_key import NO_FILTER, EstimateFilter


class Criterion(FrozenModel):
    """The sample size for one precision target, or for one hypothesis that has `assume`."""

    metric: str
    where: EstimateFilter = NO_FILTER
    kind: Literal["precision", "power"]
    hypothesis: str | None = None
    """The hypothesis's id, if `kind` is `power`."""
    target: float
    """The target interval width or power."""
    assume: float | None = None
    """The assumed true value."""
    patients: int | None = None
    """The number of patients to assay, including those who will not be usable. Null if there is a `reason`."""
    events: int | None = None
    """The expected number of observed events among the usable patients, by the horizon if there is one."""
    achieved: float | None = None
    """The interval width or power at `planned.patients`, if that is set."""
    curve: list[float] = []
    """The interval width or power at each of `SampleSize.curve_patients`."""
    reason: str | None = None
    """Why the sample size could not be calculated."""


class SampleSize(FrozenModel):
    patients: int | None
    """The largest `patients` among the criteria. Null if none could be calculated."""
    criteria: list[Criterion]
    usable: float = 1.0
    planned_patients: int | None = None
    curve_patients: list[int] = []
    assumptions: list[str] = []
    """The inputs and model assumptions that the calculation used, as sentences."""

    @property
    def is_complete(self) -> bool:
        return all(criterion.patients for criterion in self.criteria)
