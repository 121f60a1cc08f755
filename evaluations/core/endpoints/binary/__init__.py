"""The binary endpoint type."""

from functools import cached_property
from typing import TYPE_CHECKING

from evaluations.core.endpoints import components
from evaluations.core.endpoints.base import EndpointType
from registry.core.specs.duration import Duration
from registry.core.specs.endpoints import Binary
from registry.core.specs.estimate_key import NO_FILTER, EstimateFilter, EstimateKey
from registry.core.specs.plan import Plan

if TYPE_CHECKING:
    from evaluations.core.sample_size.approximations import Approximation
    from evaluations.core.sample_size.assumptions import Assumptions

_TIME_TO_EVENT_METRICS = frozenset(
    {
        "harrell_c",
        "uno_c",
        "delta_harrell_c",
        "within_batch_harrell_c",
        "survival",
        "median_follow_up",
        "logrank",
        "gray",
        "proportional_hazards",
    }
)


class BinaryType(EndpointType):
    def __init__(self) -> None:
        super().__init__(
            name="binary",
            spec_class=Binary,
            measurement_names=(),
            ratio_metric="odds_ratio",
            inapplicable_metrics=_TIME_TO_EVENT_METRICS,
            has_censoring=False,
            can_be_diagnostic=True,
            is_invariant_to_outcome_sampling=True,
        )

    def approximate_estimate(
        self, assumptions: "Assumptions", key: EstimateKey, assumed_value: float | None
    ) -> "Approximation":
        from evaluations.core.endpoints.binary.sizing import BinarySizing

        return BinarySizing(assumptions, key, assumed_value).approximate_estimate()

    def get_censoring_time(self, plan: Plan, where: EstimateFilter = NO_FILTER) -> Duration | None:
        return None

    def count_effective_events(self, patient_count: int, event_count: int) -> int:
        return min(event_count, patient_count - event_count)

    def compute_information(self, patient_count: int, event_count: int) -> float:
        return event_count * (patient_count - event_count) / patient_count

    def describe_event_window(self, plan: Plan) -> str:
        return ""

    def describe_models(self, plan: Plan, strata_text: str, *, has_competing_events: bool) -> str:
        return f"Odds ratios are from logistic regression{f', adjusted for {strata_text}' if strata_text else ''}."

    @cached_property
    def outcomes(self) -> components.OutcomeOperations:
        from evaluations.core.endpoints.binary.outcomes import BinaryOutcomes

        return BinaryOutcomes()

    @cached_property
    def analysis(self) -> components.EndpointAnalysis:
        from evaluations.core.endpoints.binary.analysis import BinaryAnalysis

        return BinaryAnalysis()

    @cached_property
    def confirmation(self) -> components.EndpointConfirmation:
        from evaluations.core.endpoints.binary.confirmation import BinaryConfirmation

        return BinaryConfirmation()

    @cached_property
    def training(self) -> components.EndpointTraining:
        from evaluations.core.endpoints.binary.training import BinaryTraining

        return BinaryTraining()

    @cached_property
    def simulation(self) -> components.EndpointSimulation:
        from evaluations.core.endpoints.binary.simulation import BinarySimulation

        return BinarySimulation()
