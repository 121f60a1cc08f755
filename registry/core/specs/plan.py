"""The schema of plan.yaml, the statistical analysis plan."""

import math
from collections import Counter
from typing import Annotated, Any, Literal, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from registry.core.specs.base import FormatVersion, ListOf, Name, Probability, Spec, Text
from registry.core.specs.duration import Duration
from registry.core.specs.estimate_key import NO_FILTER, EstimateFilter, EstimateKey, split_subgroup
from registry.core.specs.planned import PrecisionTarget

PLAN_FILE_NAME = "plan.yaml"
MAX_RESAMPLES = 100_000
MIN_RESAMPLES_PER_DATASET = 200


class Hypothesis(Spec):
    """A hypothesis about one estimate. Exactly one of `above`, `below`, `between` and `significant` must be set."""

    id: Name
    """The label of the hypothesis in the report, such as `H1`."""
    role: Literal["primary", "secondary"]
    """Multiplicity is controlled within each role."""
    metric: Name
    """The estimate's metric."""
    where: EstimateFilter = NO_FILTER
    """The patient subset, model, endpoint and horizon of the estimate."""
    above: float | None = None
    """The hypothesis is met if the entire confidence interval is above this bound."""
    below: float | None = None
    """The hypothesis is met if the entire confidence interval is below this bound."""
    between: tuple[float, float] | None = None
    """A lower and an upper bound. The hypothesis is met if the entire confidence interval is between them."""
    significant: bool = False
    """If true, the hypothesis is met if the test is significant and the effect has the declared direction."""
    assume: float | None = None
    """The assumed true value for the power calculation. For a significance test, the hazard or odds ratio."""

    @field_validator("between", mode="before")
    @classmethod
    def _require_two_bounds(cls, bounds: Any) -> Any:
        if bounds is not None and not (isinstance(bounds, list | tuple) and len(bounds) == 2):
            raise ValueError("Give a lower and an upper bound, such as 0.8, 1.25.")
        return bounds

    @field_validator("between")
    @classmethod
    def _require_increasing_bounds(cls, bounds: tuple[float, float] | None) -> tuple[float, float] | None:
        if bounds and bounds[0] >= bounds[1]:
            raise ValueError(f"The lower bound, {bounds[0]:g}, must be less than the upper bound, {bounds[1]:g}.")
        return bounds

    @model_validator(mode="after")
    def _require_one_criterion(self) -> Self:
        if sum(criterion is not None for criterion in (self.above, self.below, self.between)) + self.significant != 1:
            raise ValueError(
                "Specify exactly one criterion: above a bound, below a bound, between two bounds, or significant."
            )
        return self

    def split_by_bound(self) -> list[Self]:
        """Return hypotheses without `between` that must all be met for this one to be met.

        For `between` these are the two one-sided tests (Schuirmann 1987). Otherwise the list holds only `self`.
        """
        if self.between is None:
            return [self]
        return [
            self.model_copy(update={"between": None, side: bound})
            for side, bound in zip(("above", "below"), self.between, strict=True)
        ]


class Disclosures(Spec):
    """Statements by the investigators, which Prespec records but cannot verify."""

    funding: Text
    """The funding sources of the study."""
    conflicts: Text
    """Competing interests."""
    prior_outcome_access: bool
    """Whether anyone on the team has seen the cohorts' outcomes."""
    code: Text | None = None
    """The code availability statement."""
    data: Text | None = None
    """The data availability statement: their location, or why they cannot be shared."""
    preprocessing: Text | None = None
    """The preprocessing from raw measurements to features."""
    models_tried: Text | None = None
    """The number of models evaluated before this one."""
    assayed_before_plan: bool | None = None
    """Whether the specimens were assayed before the plan was written."""


class Imputation(Spec):
    """Multiple imputation by chained equations of the plan's covariates, and of the listed inputs."""

    datasets: Annotated[int, Field(ge=2, le=100)] = 20
    """The number of imputed datasets."""
    inputs: Annotated[ListOf[Name], Field(max_length=20)] = ()
    """The features and covariates to impute before the signature and the comparator are scored."""

    def count_resamples(self, total_resamples: int) -> int:
        """Return the bootstrap resamples of each dataset. Rubin's rules average their variances, so they share them."""
        return max(math.ceil(total_resamples / self.datasets), min(total_resamples, MIN_RESAMPLES_PER_DATASET))


class Plan(Spec):
    """A statistical analysis plan: one signature, its cohorts and endpoints, and hypotheses with success criteria."""

    title: Name
    """The study's title."""
    signature: Text
    """The file path or registry id of the signature."""
    cohorts: Annotated[ListOf[Text], Field(min_length=1)]
    """The file paths or registry ids of the validation cohorts."""
    endpoints: Annotated[ListOf[Name], Field(min_length=1)]
    """The names of the cohort endpoints to analyse. The first is the main endpoint."""
    horizons: ListOf[Duration] = ()
    """The prediction horizons for time-to-event endpoints. The first is the main horizon."""
    censor_at: Literal["horizon", "never"] | Duration = "horizon"
    """The administrative censoring time for concordance, Cox models and log-rank tests."""
    include: Text | None = None
    """A formula that is true for eligible patients."""
    strata: ListOf[Name] = ()
    """The stratification variables: `site`, or categorical covariates."""
    covariates: ListOf[Name] = ()
    """The established factors over which the signature's added value is assessed."""
    linear: ListOf[Name] = ()
    """Numeric covariates to model as linear terms instead of splines."""
    comparator: Text | None = None
    """The file path or registry id of a published model that the signature must outperform."""
    subgroups: ListOf[Name] = ()
    """Categorical covariates for subgroup analyses. The results are repeated for each level."""
    thresholds: ListOf[Probability] = ()
    """Decision thresholds: predicted risks at which the clinical decision changes."""
    test_harm: Annotated[float, Field(ge=0, lt=1)] | None = None
    """The cost of testing one patient, in true positives. It is subtracted from the signature's net benefit."""
    recalibrate: bool = False
    """If true, the signature's intercept or baseline and its slope are refitted, which gives a new signature."""
    imputation: Imputation | None = None
    """Multiple imputation of missing values. Without it, each analysis uses its complete cases."""
    prevalence: Probability | None = None
    """For a case-control design, the event's probability in the population."""
    target_mix: Annotated[dict[Name, dict[Name, Annotated[float, Field(ge=0, le=1)]]], Field(max_length=1)] = {}
    """One categorical covariate, with the proportion of each of its levels in the target population."""
    hypotheses: Annotated[ListOf[Hypothesis], Field(min_length=1)]
    """The confirmatory hypotheses. At least one must be primary."""
    precision: Annotated[ListOf[PrecisionTarget], Field(max_length=20)] = ()
    """Target widths of confidence intervals, for the sample size calculation."""
    multiplicity: Literal["holm", "bonferroni", "fixed-sequence", "co-primary"] = "holm"
    """The multiple-testing procedure that controls `alpha` among the hypotheses of each role."""
    alpha: Annotated[float, Field(gt=0, le=0.5)] = 0.05
    """The significance level. Confidence intervals are two-sided at level 1 − alpha."""
    resamples: Annotated[int, Field(ge=100, le=MAX_RESAMPLES)] = 2000
    """The number of bootstrap resamples, which all metrics share."""
    seed: Annotated[int, Field(ge=0, lt=2**53)] = 1
    """The seed for all random number generation."""
    deadline: Duration = Duration("30 days")
    """How long to wait for a site's runner. Results are then published without the sites that have not answered."""
    disclosures: Disclosures
    """Funding, conflicts of interest and prior access to outcomes."""
    format: FormatVersion = 1
    """The format version of this file."""

    @field_validator("cohorts", "endpoints", "strata", "covariates", "subgroups", "thresholds")
    @classmethod
    def _reject_duplicates(cls, elements: tuple[Any, ...]) -> tuple[Any, ...]:
        if len(set(elements)) < len(elements):
            duplicate = Counter(elements).most_common(1)[0][0]
            raise ValueError(f"The value '{duplicate}' is listed twice. Remove the duplicate.")
        return elements

    @field_validator("horizons")
    @classmethod
    def _reject_duplicate_horizons(cls, horizons: tuple[Duration, ...]) -> tuple[Duration, ...]:
        if any(
            horizon.is_same_length(earlier_horizon)
            for index, horizon in enumerate(horizons)
            for earlier_horizon in horizons[:index]
        ):
            raise ValueError(f"Two of the horizons ({', '.join(horizons)}) are the same length of time. Remove one.")
        return horizons

    @field_validator("censor_at", mode="plain", json_schema_input_type=str)
    @classmethod
    def _parse_censor_at(cls, value: Any) -> str:
        return value if value in ("horizon", "never") else Duration(str(value))

    @field_validator("deadline")
    @classmethod
    def _limit_deadline(cls, deadline: Duration) -> Duration:
        if deadline.years > 1:
            raise ValueError(f"The deadline must be at most 1 year, got {deadline}.")
        return deadline

    @field_validator("linear")
    @classmethod
    def _validate_linear_covariates(cls, names: tuple[str, ...], info: ValidationInfo) -> tuple[str, ...]:
        if unknown_names := [name for name in names if name not in info.data.get("covariates", names)]:
            raise ValueError(
                f"'{unknown_names[0]}' is declared linear but is not a covariate of the plan. Add or remove it."
            )
        return names

    @field_validator("target_mix")
    @classmethod
    def _validate_target_proportions(cls, target_mix: dict[str, dict[str, float]]) -> dict[str, dict[str, float]]:
        for name, proportions in target_mix.items():
            if not math.isclose(sum(proportions.values()), 1, abs_tol=0.011):
                raise ValueError(
                    f"The proportions for '{name}' must sum to 1, but sum to {sum(proportions.values()):g}."
                )
        return target_mix

    @field_validator("hypotheses")
    @classmethod
    def _validate_hypotheses(cls, hypotheses: tuple[Hypothesis, ...]) -> tuple[Hypothesis, ...]:
        if not any(hypothesis.role == "primary" for hypothesis in hypotheses):
            raise ValueError("No hypothesis is primary. Set the role of at least one hypothesis to primary.")
        if len({hypothesis.id for hypothesis in hypotheses}) < len(hypotheses):
            duplicate_id = Counter(hypothesis.id for hypothesis in hypotheses).most_common(1)[0][0]
            raise ValueError(f"Two hypotheses have the same `id`, '{duplicate_id}'. Change one of them.")
        return hypotheses

    def build_estimate_key(self, metric: str, where: EstimateFilter) -> EstimateKey:
        """Return the normalised estimate key for `metric` and the filter `where`.

        The main endpoint and main horizon are omitted. Other horizons use the spelling in `horizons`.
        """
        if where.endpoint == self.endpoints[0]:
            where = where.replace_fields(endpoint=None)
        for index, horizon in enumerate(self.horizons):
            if where.horizon and horizon.is_same_length(where.horizon):
                where = where.replace_fields(horizon=horizon if index else None)
        if where.against == "established" and where.model == "extended":
            where = where.replace_fields(model=None)
        if where.subgroup:
            covariate, label = split_subgroup(where.subgroup, [*self.subgroups, *self.target_mix])
            where = where.replace_fields(subgroup=covariate if label is None else f"{covariate}={label}")
        return EstimateKey(metric, where)
