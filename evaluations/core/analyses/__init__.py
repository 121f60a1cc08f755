"""The analyses of an evaluation.

Each module declares estimate tasks without reading an outcome. The preflight lists the tasks, and the evaluation runs
them.
"""

from collections.abc import Iterator

from evaluations.core.analyses import (
    absolute_risk,
    added_value,
    association,
    calibration,
    classification,
    discrimination,
    goodness_of_fit,
    heterogeneity,
    paired_classification,
    random_signatures,
    recalibration,
    replicates,
    treatment,
    within_batch,
    within_set,
)
from evaluations.core.analyses.design_support import restrict_to_design
from evaluations.core.data.analysis_sets import AnalysisSet
from evaluations.core.inference.estimate_tasks import EstimateTask

ANALYSES = (
    discrimination.declare_estimates,
    within_set.declare_estimates,
    calibration.declare_estimates,
    goodness_of_fit.declare_estimates,
    classification.declare_estimates,
    absolute_risk.declare_estimates,
    association.declare_estimates,
    added_value.declare_estimates,
    paired_classification.declare_estimates,
    recalibration.declare_estimates,
    treatment.declare_estimates,
    heterogeneity.declare_estimates,
    within_batch.declare_estimates,
    random_signatures.declare_estimates,
    replicates.declare_estimates,
)
"""The analysis modules of an endpoint with events, in the order of the results."""


def declare_all_estimates(analysis_set: AnalysisSet) -> Iterator[EstimateTask]:
    """Yield the task of every estimate that applies to the endpoint and horizon of the full `analysis_set`."""
    inapplicable_metrics = analysis_set.endpoint.type.inapplicable_metrics
    for declare_estimates in analysis_set.endpoint.type.estimation.list_analyses():
        yield from (
            restrict_to_design(task)
            for task in declare_estimates(analysis_set)
            if task.key.metric not in inapplicable_metrics
        )
