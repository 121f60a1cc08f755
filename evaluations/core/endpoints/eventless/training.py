"""What `prespec develop` needs for an outcome that is no event, and so has neither two classes nor a risk."""

from typing import Any, NoReturn

from evaluations.core.endpoints.components import EndpointTraining
from registry.core.base.array_types import FloatArray
from registry.core.cohorts.cohort import Outcome
from registry.core.specs.duration import Duration


class EventlessTraining(EndpointTraining):
    def get_reporting_horizon(self, outcome: Outcome, horizon: Duration | None) -> Duration | None:
        return None

    def build_risk_section(
        self, outcome: Outcome, scores: FloatArray, horizon: Duration | None
    ) -> dict[str, Any] | None:
        return None

    def _reject_event_method(self, *arguments: Any, **keywords: Any) -> NoReturn:
        raise TypeError("This endpoint has no events. Only the learners in `supported_kinds` can predict it.")

    assign_classes = compute_class_weights = build_pair_sets = compute_threshold = _reject_event_method
