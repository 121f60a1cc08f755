"""The time-to-event endpoint type, with right censoring and optional competing events."""

from functools import cached_property
from typing import TYPE_CHECKING

from evaluations.core.endpoints import components
from evaluations.core.endpoints.base import EndpointType
from registry.core.specs.duration import Duration
from registry.core.specs.endpoints import TimeToEvent
from registry.core.specs.estimate_key import NO_FILTER, EstimateFilter, EstimateKey
from registry.core.specs.plan import Plan

if TYPE_CHECKING:
    from evaluations.core.sample_size.approximations import Approximation
    from evaluations.core.sample_size.assumptions import Assumptions


class TimeToEventType(EndpointType):
    def __init__(self) -> None:
        super().__init__(
            name="time-to-event",
            spec_class=TimeToEvent,
            measurement_names=("years",),
            ratio_metric="hazard_ratio",
            inapplicable_metrics=frozenset({"calibration_intercept", "hosmer_lemeshow", "le_cessie"}),
            has_censoring=True,
            can_be_diagnostic=False,
            is_invariant_to_outcome_sampling=False,
        )

    def approximate_estimate(
        self, assumptions: "Assumptions", key: EstimateKey, assumed_value: float | None
    ) -> "Approximation":
        from evaluations.core.endpoints.time_to_event.sizing import TimeToEventSizing

        return TimeToEventSizing(assumptions, key, assumed_value).approximate_estimate()

    def get_censoring_time(self, plan: Plan, where: EstimateFilter = NO_FILTER) -> Duration | None:
        if isinstance(plan.censor_at, Duration):
            return plan.censor_at
        return self.get_horizon(plan, where) if plan.censor_at == "horizon" else None

    def count_effective_events(self, patient_count: int, event_count: int) -> int:
        return event_count

    def compute_information(self, patient_count: int, event_count: int) -> float:
        return event_count

    def describe_event_window(self, plan: Plan) -> str:
        censoring_time = self.get_censoring_time(plan)
        return f"Within {censoring_time}" if censoring_time else "Over all follow-up"

    def describe_models(self, plan: Plan, strata_text: str, *, has_competing_events: bool) -> str:
        qualifiers = f", stratified by {strata_text}" if strata_text else ""
        if censoring_time := self.get_censoring_time(plan):
            qualifiers += f", with follow-up censored at {censoring_time}"
        if has_competing_events:
            return (
                "Risks are Aalen–Johansen estimates, which allow for competing events, and hazard ratios are from "
                f"cause-specific Cox models{qualifiers}."
            )
        return f"Survival was estimated by the Kaplan–Meier method, and hazard ratios by Cox regression{qualifiers}."

    @cached_property
    def outcomes(self) -> components.OutcomeOperations:
        from evaluations.core.endpoints.time_to_event.outcomes import TimeToEventOutcomes

        return TimeToEventOutcomes()

    @cached_property
    def analysis(self) -> components.EndpointAnalysis:
        from evaluations.core.endpoints.time_to_event.analysis import TimeToEventAnalysis

        return TimeToEventAnalysis()

    @cached_property
    def confirmation(self) -> components.EndpointConfirmation:
        from evaluations.core.endpoints.time_to_event.confirmation import TimeToEventConfirmation

        return TimeToEventConfirmation()

    @cached_property
    def training(self) -> components.EndpointTraining:
        from evaluations.core.endpoints.time_to_event.training import TimeToEventTraining

        return TimeToEventTraining()

    @cached_property
    def simulation(self) -> components.EndpointSimulation:
        from evaluations.core.endpoints.time_to_event.simulation import TimeToEventSimulation

        return TimeToEventSimulation()
