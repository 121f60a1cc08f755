"""The schemas of the assumptions that size a study before its data exist: `planned` and `precision`."""

import math
from datetime import date
from typing import Annotated, Self

from pydantic import AfterValidator, Field, field_validator, model_validator

from registry.core.specs.base import Name, Probability, Spec
from registry.core.specs.duration import Duration
from registry.core.specs.estimate_key import NO_FILTER, EstimateFilter

MAX_PLANNED_PATIENTS = 10**7


def _normalize_date(text: str) -> str:
    try:
        return date.fromisoformat(text).isoformat()
    except ValueError:
        raise ValueError(f"{text[:40]!r} is not a date. Write it as year-month-day, such as 2030-06-30.") from None


class Distribution(Spec):
    """The expected mean and standard deviation of a continuous quantity."""

    mean: Annotated[float, Field(gt=-1e12, lt=1e12)]
    """The mean."""
    sd: Annotated[float, Field(gt=1e-12, lt=1e12)]
    """The standard deviation."""


class FollowUp(Spec):
    """The expected censoring times of a time-to-event endpoint."""

    median: Duration
    """The median follow-up, as the reverse Kaplan–Meier method would estimate it."""
    minimum: Duration | None = None
    """The shortest follow-up. If set, censoring times are uniform, as under steady accrual; otherwise exponential."""

    @model_validator(mode="after")
    def _validate_order(self) -> Self:
        if self.minimum and self.minimum.years > self.median.years:
            raise ValueError(f"`minimum` ({self.minimum}) must not be longer than `median` ({self.median}).")
        return self


class PlannedData(Spec):
    """The expected size and outcomes of a cohort whose data do not exist yet."""

    patients: Annotated[int, Field(ge=1, le=MAX_PLANNED_PATIENTS)] | None = None
    """The number of patients whose specimens will be assayed. Optional when asking for a sample size."""
    usable: Annotated[float, Field(ge=0.01, le=1)] = 1.0
    """The proportion of those patients who are expected to be eligible and to have a score and an outcome."""
    event_rate: dict[Name, Probability] = {}
    """The population's event probability, by endpoint. For a time-to-event endpoint, by the plan's main horizon."""
    competing_rate: dict[Name, Probability] = {}
    """The probability of a competing event by the plan's main horizon, by endpoint."""
    measurement: dict[Name, Distribution] = {}
    """The distribution of each continuous endpoint."""
    proportions: dict[Name, dict[Name, Probability]] = {}
    """The proportion in each class of a multi-class endpoint, in each level of a categorical covariate, or, under the
    name `group`, in each of the signature's groups."""
    score: Distribution | None = None
    """The distribution of the signature's score. Without it, `prespec sample-size` scores the development cohort."""
    follow_up: FollowUp | None = None
    """The follow-up of the time-to-event endpoints."""
    treated: Probability = 0.5
    """The proportion of patients in the treated arm, if the cohort has a `treatment`."""
    controls_per_case: Annotated[float, Field(ge=0.1, le=100)] | None = None
    """For a cohort that is sampled on the outcome, the number of assayed patients without the event per case."""
    covariate_r_squared: Annotated[float, Field(ge=0, le=0.99)] | None = None
    """The proportion of the score's variance that the plan's `covariates` explain, for a test of added value."""
    power: Annotated[float, Field(ge=0.5, le=0.999)] = 0.8
    """The power that the sample size must give each hypothesis."""
    expected_by: Annotated[str, AfterValidator(_normalize_date)] | None = None
    """The date by which the data will be deposited. Defaults to three years after the cohort's registration."""

    @field_validator("proportions")
    @classmethod
    def _validate_proportions(cls, proportions: dict[str, dict[str, float]]) -> dict[str, dict[str, float]]:
        for name, proportion_by_label in proportions.items():
            if not math.isclose(total := sum(proportion_by_label.values()), 1, abs_tol=0.011):
                raise ValueError(f"The proportions for '{name}' must sum to 1, but sum to {total:g}.")
        return proportions

    @model_validator(mode="after")
    def _validate_total_rate(self) -> Self:
        for name, competing_rate in self.competing_rate.items():
            if (total := competing_rate + self.event_rate.get(name, 0)) >= 1:
                raise ValueError(f"`event_rate` and `competing_rate` of '{name}' must sum to below 1, got {total:g}.")
        return self


class PrecisionTarget(Spec):
    """A target width for the confidence interval of one estimate. It affects only the sample size."""

    metric: Name
    """The estimate's metric."""
    where: EstimateFilter = NO_FILTER
    """The patient subset, endpoint and horizon of the estimate."""
    width: Annotated[float, Field(gt=0)]
    """The upper confidence limit minus the lower one, at the plan's `alpha`."""
    assume: float | None = None
    """The assumed true value. Defaults to the value of a calibrated signature with the planned score distribution."""
