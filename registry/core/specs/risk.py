"""The conversion of a signature's score to a predicted risk."""

from contextlib import suppress
from itertools import pairwise
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from registry.core.specs.base import Name, Probability, Spec
from registry.core.specs.duration import Duration


class Risk(Spec):
    """The model that converts the score to the probability of the event."""

    kind: Literal["logistic", "cox", "probability"]
    """`logistic`: the score is the log odds. `cox`: the risk is 1 − S₀ ^ exp(score), with an uncentred score.
    `probability`: the score is the risk."""
    baseline_survival: dict[Duration, Probability] = {}
    """For `cox`, S₀ at each horizon: the survival of a patient whose score is 0."""
    at: Duration | None = None
    """The horizon, for a time-to-event endpoint. For `cox`, the one that `groups` uses; defaults to the first."""
    from_: Name | None = Field(default=None, alias="from")
    """The name of the step from which the risk is computed. Defaults to the last step."""

    @model_validator(mode="before")
    @classmethod
    def _set_default_horizon(cls, risk: Any) -> Any:
        # The canonical form sorts mapping keys, so the first horizon is stored explicitly in `at`.
        baseline = risk.get("baseline_survival") if isinstance(risk, dict) else None
        if isinstance(baseline, dict) and baseline and risk.get("at") is None:
            # An invalid duration is reported by the validator of `baseline_survival`, so it is ignored here.
            with suppress(ValueError):
                return risk | {"at": Duration(str(next(iter(baseline))))}
        return risk

    @model_validator(mode="after")
    def _validate_baseline_survival(self) -> Self:
        if (self.kind == "cox") != bool(self.baseline_survival):
            raise ValueError(
                "A Cox risk requires a baseline survival, such as `baseline_survival: {5 years: 0.8}`. "
                "Other kinds of risk must not have one."
            )
        times = sorted(self.baseline_survival, key=lambda time: time.years)
        for earlier_time, later_time in pairwise(times):
            if earlier_time.is_same_length(later_time):
                raise ValueError(
                    f"The horizons '{earlier_time}' and '{later_time}' are the same length of time. Remove one."
                )
            if self.baseline_survival[later_time] > self.baseline_survival[earlier_time]:
                raise ValueError(
                    f"Baseline survival increases from {earlier_time} to {later_time}. Enter survival, not risk."
                )
        if not self.is_defined_at(self.at):
            raise ValueError(f"There is no baseline survival at {self.at}. Add it, or change the horizon `at`.")
        return self

    def is_defined_at(self, horizon: Duration | None) -> bool:
        """Return whether the risk is defined at `horizon`. None denotes a binary endpoint."""
        if horizon is None or self.at is None:
            return horizon is None and self.at is None
        return any(horizon.is_same_length(time) for time in self.baseline_survival or [self.at])

    def get_baseline_survival(self, horizon: Duration) -> float:
        return next(survival for time, survival in self.baseline_survival.items() if time.is_same_length(horizon))
