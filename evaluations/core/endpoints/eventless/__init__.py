"""What the continuous and multi-class types share. Their outcome is a value that is observed once, and no event."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NoReturn

from evaluations.core.endpoints.base import EndpointType
from evaluations.core.metrics import METRICS
from registry.core.base.errors import Problem
from registry.core.specs.duration import Duration
from registry.core.specs.endpoints import EndpointSpec
from registry.core.specs.estimate_key import NO_FILTER, EstimateFilter
from registry.core.specs.plan import PLAN_FILE_NAME, Plan

if TYPE_CHECKING:
    from registry.core.studies.inputs import StudyInputs

_SHARED_METRICS = ("random_signatures", "replicate_icc", "replicate_agreement")
_EVENT_PLAN_KEYS = ("thresholds", "target_mix")


class EventlessType(EndpointType):
    """An endpoint whose `Outcome.status` says only whether the outcome is known."""

    chance_level = 0.0

    def __init__(
        self, *, name: str, spec_class: type[EndpointSpec], measurement_name: str, metrics: Sequence[str]
    ) -> None:
        super().__init__(
            name=name,
            spec_class=spec_class,
            measurement_names=(measurement_name,),
            ratio_metric="",
            inapplicable_metrics=frozenset(METRICS.keys() - {*metrics, *_SHARED_METRICS}),
            has_censoring=False,
            can_be_diagnostic=True,
            is_invariant_to_outcome_sampling=False,
        )

    def get_censoring_time(self, plan: Plan, where: EstimateFilter = NO_FILTER) -> Duration | None:
        return None

    def count_effective_events(self, patient_count: int, event_count: int) -> int:
        return patient_count

    def compute_information(self, patient_count: int, event_count: int) -> float:
        return patient_count

    def describe_event_window(self, plan: Plan) -> str:
        return ""

    def iter_plan_problems(self, inputs: "StudyInputs", endpoint: str) -> Iterator[Problem]:
        plan, specs = inputs.plan, inputs.cohorts[0].spec.endpoints
        if endpoint == plan.endpoints[0] and inputs.signature.purpose == "predictive":
            message = f"'{endpoint}' is a {self.name} endpoint, on which Prespec does not estimate treatment effects."
            hint = "Put a binary or time-to-event endpoint first, or use a prognostic or diagnostic signature."
            yield Problem("unsupported-endpoint", message, hint, PLAN_FILE_NAME, key="endpoints")
        if endpoint == plan.endpoints[0] and not any(specs[name].has_events for name in plan.endpoints):
            for key in (key for key in _EVENT_PLAN_KEYS if getattr(plan, key)):
                message = f"`{key}` applies to the risk of an event, and no endpoint of this plan has one."
                yield Problem("unsupported-endpoint", message, "Remove it.", PLAN_FILE_NAME, key=key)

    @property
    def analysis(self) -> NoReturn:
        raise TypeError(f"A {self.name} endpoint has no event models. Check `has_events` first.")

    @property
    def confirmation(self) -> NoReturn:
        raise TypeError(f"A {self.name} endpoint has no event models. Check `has_events` first.")
