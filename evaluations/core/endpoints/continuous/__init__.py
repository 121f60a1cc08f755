"""The continuous endpoint type."""

from functools import cached_property
from typing import TYPE_CHECKING

from evaluations.core.endpoints import components
from evaluations.core.endpoints.eventless import EventlessType
from registry.core.specs.endpoints import Continuous
from registry.core.specs.estimate_key import EstimateKey
from registry.core.specs.plan import Plan

if TYPE_CHECKING:
    from evaluations.core.sample_size.approximations import Approximation
    from evaluations.core.sample_size.assumptions import Assumptions

ASSOCIATION_METRICS = ("pearson_r", "spearman_r", "f_test", "partial_r", "delta_pearson_r")
VALUE_METRICS = ("r_squared", "rmse", "mae", "ccc", "mean_error", "calibration_slope", "delta_mae")
"""The metrics that need a signature with `predicts: value`."""


class ContinuousType(EventlessType):
    added_value_test = "f_test"

    def __init__(self) -> None:
        super().__init__(
            name="continuous",
            spec_class=Continuous,
            measurement_name="value",
            metrics=(*ASSOCIATION_METRICS, *VALUE_METRICS),
        )

    def describe_models(self, plan: Plan, strata_text: str, *, has_competing_events: bool) -> str:
        sentence = "The association of the score with the measurement was measured by Pearson's and Spearman's r."
        if not plan.covariates:
            return sentence
        return f"{sentence} Regressions were by least squares{f', adjusted for {strata_text}' if strata_text else ''}."

    def approximate_estimate(
        self, assumptions: "Assumptions", key: EstimateKey, assumed_value: float | None
    ) -> "Approximation":
        from evaluations.core.endpoints.continuous.sizing import ContinuousSizing

        return ContinuousSizing(assumptions, key, assumed_value).approximate_estimate()

    @cached_property
    def outcomes(self) -> components.OutcomeOperations:
        from evaluations.core.endpoints.continuous.outcomes import ContinuousOutcomes

        return ContinuousOutcomes()

    @cached_property
    def estimation(self) -> components.EndpointEstimation:
        from evaluations.core.endpoints.continuous.estimation import ContinuousEstimation

        return ContinuousEstimation()

    @cached_property
    def summaries(self) -> components.EndpointSummaries:
        from evaluations.core.endpoints.continuous.summaries import ContinuousSummaries

        return ContinuousSummaries()

    @cached_property
    def training(self) -> components.EndpointTraining:
        from evaluations.core.endpoints.continuous.training import ContinuousTraining

        return ContinuousTraining()

    @cached_property
    def simulation(self) -> components.EndpointSimulation:
        from evaluations.core.endpoints.continuous.simulation import ContinuousSimulation

        return ContinuousSimulation()
