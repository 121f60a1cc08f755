"""The confirmation records in results.json, and the errors of a confirmation. It has no heavy imports."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from registry.core.base.frozen_model import FrozenModel
from registry.core.specs.estimate_key import NO_FILTER, EstimateFilter

NO_ESTIMATE_REASON = "The results have no value for this estimate."


class LibraryFunction(FrozenModel):
    library: str
    function: str
    version: str

    def __str__(self) -> str:
        return f"{self.library} {self.version}, {self.function}"


class Confirmation(FrozenModel):
    """Whether a second computation gave one hypothesis's estimate. It holds no number from either computation."""

    id: str
    """The hypothesis's id."""
    metric: str
    where: EstimateFilter = NO_FILTER
    status: Literal["confirmed", "partly-confirmed", "not-confirmed"]
    functions: list[LibraryFunction] = []
    """The library functions that recomputed the estimate."""
    reason: str | None = None
    """The reason why the estimate was not confirmed, or only partly."""


class NotConfirmableError(Exception):
    """The libraries cannot recompute an estimate. The message is published, so it must contain no cohort data."""


@dataclass(frozen=True)
class Disagreement:
    hypothesis_id: str
    metric: str
    estimate: float
    recomputed: float


class ConfirmationError(Exception):
    """A recomputed estimate differs from Prespec's. The message has exact values, so it must not leave the sandbox."""

    def __init__(self, disagreements: Sequence[Disagreement]) -> None:
        super().__init__(disagreements)
        self.disagreements = disagreements

    def __str__(self) -> str:
        return "\n".join(
            f"Confirmation failed for hypothesis {disagreement.hypothesis_id} ({disagreement.metric}): Prespec "
            "computed "
            f"{disagreement.estimate:.10g}, and the second computation gave {disagreement.recomputed:.10g}."
            for disagreement in self.disagreements
        )
