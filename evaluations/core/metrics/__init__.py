"""The description of every metric, with one module per family. `evaluations.core.analyses` computes the metrics.

The descriptions are separate from the computations so that the web process can import them without NumPy or numba.
"""

from evaluations.core.metrics import (
    added_value,
    calibration,
    continuous,
    controls,
    decisions,
    discrimination,
    groups,
    heterogeneity,
    multiclass,
    recalibration,
    treatment,
)
from evaluations.core.metrics.base import Metric

__all__ = ["METRICS", "Metric"]

METRICS = {
    metric.name: metric
    for metric in (
        *discrimination.METRICS,
        *multiclass.DISCRIMINATION_METRICS,
        *continuous.CORRELATION_METRICS,
        *continuous.AGREEMENT_METRICS,
        *continuous.CALIBRATION_METRICS,
        *calibration.METRICS,
        *decisions.METRICS,
        *multiclass.DECISION_METRICS,
        *recalibration.METRICS,
        *groups.METRICS,
        *added_value.METRICS,
        *continuous.ADDED_VALUE_METRICS,
        *multiclass.ADDED_VALUE_METRICS,
        *treatment.METRICS,
        *heterogeneity.METRICS,
        *controls.METRICS,
    )
}
"""Every metric by name, in report order."""
