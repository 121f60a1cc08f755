"""The interface of an endpoint type."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from registry.core.base.errors import Problem
from registry.core.specs.duration import Duration
from registry.core.specs.endpoints import EndpointSpec
from registry.core.specs.estimate_key import NO_FILTER, EstimateFilter, EstimateKey
from registry.core.specs.plan import Plan

if TYPE_CHECKING:
    from evaluations.core.endpoints import components
    from evaluations.core.sample_size.approximations import Approximation
    from evaluations.core.sample_size.assumptions import Assumptions
    from registry.core.studies.inputs import StudyInputs


class EndpointType(ABC):
    """Everything that depends on the type of an endpoint.

    The web process uses this class, so it imports no numerical code. The components, from `outcomes` to
    `simulation`, are imported on first use.
    """

    chance_level = 0.5
    """The value of `discrimination_metric` for a useless score. A perfect score has 1."""
    added_value_test = "likelihood_ratio"
    """The metric that tests the signature against the plan's covariates."""

    def __init__(
        self,
        *,
        name: str,
        spec_class: type[EndpointSpec],
        measurement_names: tuple[str, ...],
        ratio_metric: str,
        inapplicable_metrics: frozenset[str],
        has_censoring: bool,
        can_be_diagnostic: bool,
        is_invariant_to_outcome_sampling: bool,
    ) -> None:
        self.name = name
        self.spec_class = spec_class
        self.measurement_names = measurement_names
        """The keys of `Outcome.measurements`."""
        self.discrimination_metric = spec_class.discrimination_metric
        self.has_events = spec_class.has_events
        """Whether the outcome is an event, and so has risks, `ratio_metric`, `analysis` and `confirmation`."""
        self.ratio_metric = ratio_metric
        """The effect measure of the regression model, from which metrics such as `hazard_ratio_per_sd` are named."""
        self.inapplicable_metrics = inapplicable_metrics
        """The metrics that the analyses declare, but that are undefined for this type."""
        self.has_censoring = has_censoring
        """Whether a patient's status can be unknown at a horizon, so that counts are censoring-weighted."""
        self.can_be_diagnostic = can_be_diagnostic
        """Whether the outcome may already be present when the specimen is taken."""
        self.is_invariant_to_outcome_sampling = is_invariant_to_outcome_sampling
        """Whether sampling on this endpoint leaves its ratio and discrimination metrics unbiased."""

    def get_horizon(self, plan: Plan, where: EstimateFilter = NO_FILTER) -> Duration | None:
        """Return the horizon of the estimates of `plan` at `where`, or None if this type has no horizons."""
        return (where.horizon or plan.horizons[0]) if self.spec_class.has_horizons else None

    def list_horizons(self, plan: Plan) -> Sequence[Duration | None]:
        """Return the horizon of each set of estimates in `plan`: a single None if this type has no horizons."""
        return plan.horizons if self.spec_class.has_horizons else (None,)

    @abstractmethod
    def approximate_estimate(
        self, assumptions: "Assumptions", key: EstimateKey, assumed_value: float | None
    ) -> "Approximation":
        """Return the sampling distribution of the estimate `key` under `assumptions`, for a sample size.

        `assumed_value` is its true value, if the plan gives one. Raise NotEstimableError if there is no method.
        """

    def iter_plan_problems(self, inputs: "StudyInputs", endpoint: str) -> Iterator[Problem]:
        """Yield a problem for each part of `inputs` that cannot be evaluated on `endpoint`, which has this type."""
        return iter(())

    @abstractmethod
    def get_censoring_time(self, plan: Plan, where: EstimateFilter = NO_FILTER) -> Duration | None:
        """Return the time at which `plan` censors follow-up for concordance and regression at `where`, or None."""

    @abstractmethod
    def count_effective_events(self, patient_count: int, event_count: int) -> int:
        """Return the effective sample size of the discrimination metric, from `patient_count` and `event_count`."""

    @abstractmethod
    def compute_information(self, patient_count: int, event_count: int) -> float:
        """Return the information on log `ratio_metric` from `patient_count` and `event_count`, up to a constant
        factor.
        """

    @abstractmethod
    def describe_event_window(self, plan: Plan) -> str:
        """Return the period in which the flow table of `plan` counts events, or an empty string if there is none."""

    @abstractmethod
    def describe_models(self, plan: Plan, strata_text: str, *, has_competing_events: bool) -> str:
        """Return the sentence of the methods paragraph that describes the regression model of `plan`.

        `strata_text` describes the strata, and is empty if there are none. `has_competing_events` is true if the
        endpoint declares a competing event.
        """

    @property
    @abstractmethod
    def outcomes(self) -> "components.OutcomeOperations": ...

    @property
    def estimation(self) -> "components.EndpointEstimation":
        from evaluations.core.endpoints.event_estimation import EventEstimation

        return EventEstimation()

    @property
    def summaries(self) -> "components.EndpointSummaries":
        raise TypeError(
            f"The results of a {self.name} endpoint are protected as event counts. Check `has_events` first."
        )

    @property
    @abstractmethod
    def analysis(self) -> "components.EndpointAnalysis": ...

    @property
    @abstractmethod
    def confirmation(self) -> "components.EndpointConfirmation": ...

    @property
    @abstractmethod
    def training(self) -> "components.EndpointTraining": ...

    @property
    @abstractmethod
    def simulation(self) -> "components.EndpointSimulation": ...
