"""The analyses that the binary and time-to-event types share, through their `EndpointAnalysis`."""

from collections.abc import Callable, Iterator, Mapping, Sequence

from evaluations.core.analyses import ANALYSES, heterogeneity
from evaluations.core.data.analysis_sets import AnalysisSet
from evaluations.core.endpoints.components import Analysis, Computation, EndpointEstimation
from evaluations.core.inference.effect_estimates import build_score_test
from evaluations.core.inference.estimate_tasks import EstimateTask
from evaluations.core.results import Curve
from registry.core.base.array_types import FloatArray


class EventEstimation(EndpointEstimation):
    def list_analyses(self) -> Sequence[Analysis]:
        return ANALYSES

    def declare_subset_estimates(self, analysis_set: AnalysisSet) -> Iterator[EstimateTask]:
        return heterogeneity.declare_event_subset_estimates(analysis_set)

    def iter_curve_builders(self, analysis_set: AnalysisSet) -> Iterator[Callable[[], Curve]]:
        return analysis_set.endpoint.type.analysis.iter_curve_builders(analysis_set)

    def build_score_test(self, analysis_set: AnalysisSet) -> Callable[[FloatArray], FloatArray]:
        analysis_set.require_events()
        return build_score_test(analysis_set)

    def load_computations(self) -> Mapping[str, Computation]:
        from evaluations.core.confirmation.dispatch import COMPUTATIONS_BY_METRIC

        return COMPUTATIONS_BY_METRIC
