"""The multi-class endpoint type."""

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING

from evaluations.core.endpoints import components
from evaluations.core.endpoints.eventless import EventlessType
from registry.core.base.errors import Problem
from registry.core.base.label_normalization import normalize_label
from registry.core.specs.endpoints import Multiclass
from registry.core.specs.estimate_key import EstimateKey
from registry.core.specs.plan import PLAN_FILE_NAME, Plan

if TYPE_CHECKING:
    from evaluations.core.sample_size.approximations import Approximation
    from evaluations.core.sample_size.assumptions import Assumptions
    from registry.core.studies.inputs import StudyInputs

COUNT_METRICS = ("accuracy", "kappa", "balanced_accuracy")
"""The functions of the whole confusion matrix."""
PROBABILITY_METRICS = ("pdi", "brier")
CLASS_COUNT_METRICS = ("sensitivity", "specificity", "ppv", "npv")
CLASS_PROBABILITY_METRICS = ("auc", "oe_ratio", "calibration_slope")
ADDED_VALUE_METRICS = ("likelihood_ratio", "delta_accuracy", "delta_kappa")


class MulticlassType(EventlessType):
    def __init__(self) -> None:
        class_metrics = (*CLASS_COUNT_METRICS, *CLASS_PROBABILITY_METRICS)
        super().__init__(
            name="multi-class",
            spec_class=Multiclass,
            measurement_name="class_index",
            metrics=(*COUNT_METRICS, *PROBABILITY_METRICS, *class_metrics, *ADDED_VALUE_METRICS),
        )

    def iter_plan_problems(self, inputs: "StudyInputs", endpoint: str) -> Iterator[Problem]:
        yield from super().iter_plan_problems(inputs, endpoint)
        class_names = inputs.cohorts[0].spec.endpoints[endpoint].class_names
        expected_keys = set(map(normalize_label, class_names))
        if any(
            set(map(normalize_label, cohort.spec.endpoints[endpoint].class_names)) != expected_keys
            for cohort in inputs.cohorts
        ):
            message = f"The cohorts give '{endpoint}' different classes."
            yield Problem("mixed-endpoint", message, "Define it identically in each.", PLAN_FILE_NAME, key="endpoints")
        for key, model in (("signature", inputs.signature), ("comparator", inputs.comparator)):
            if model and set(map(normalize_label, model.group_labels)) != expected_keys:
                message = (
                    f"'{endpoint}' has the classes {', '.join(class_names)}, but '{model.name}' predicts "
                    f"{', '.join(model.group_labels) or 'no class'}."
                )
                hint = "Use a signature whose last step, groups or class probabilities give exactly those classes."
                yield Problem("classes-differ", message, hint, PLAN_FILE_NAME, key=key)

    def describe_models(self, plan: Plan, strata_text: str, *, has_competing_events: bool) -> str:
        sentence = (
            "Predicted and observed classes were compared by accuracy, balanced accuracy and Cohen's kappa, and each "
            "class was assessed against the rest."
        )
        if not plan.covariates:
            return sentence
        return (
            f"{sentence} Regressions were multinomial logistic{f', adjusted for {strata_text}' if strata_text else ''}."
        )

    def approximate_estimate(
        self, assumptions: "Assumptions", key: EstimateKey, assumed_value: float | None
    ) -> "Approximation":
        from evaluations.core.endpoints.multiclass.sizing import MulticlassSizing

        return MulticlassSizing(assumptions, key, assumed_value).approximate_estimate()

    @cached_property
    def outcomes(self) -> components.OutcomeOperations:
        from evaluations.core.endpoints.multiclass.outcomes import MulticlassOutcomes

        return MulticlassOutcomes()

    @cached_property
    def estimation(self) -> components.EndpointEstimation:
        from evaluations.core.endpoints.multiclass.estimation import MulticlassEstimation

        return MulticlassEstimation()

    @cached_property
    def summaries(self) -> components.EndpointSummaries:
        from evaluations.core.endpoints.multiclass.summaries import MulticlassSummaries

        return MulticlassSummaries()

    @cached_property
    def training(self) -> components.EndpointTraining:
        from evaluations.core.endpoints.multiclass.training import MulticlassTraining

        return MulticlassTraining()

    @cached_property
    def simulation(self) -> components.EndpointSimulation:
        from evaluations.core.endpoints.multiclass.simulation import MulticlassSimulation

        return MulticlassSimulation()
