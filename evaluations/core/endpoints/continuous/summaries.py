"""The sets of patients whose summary statistics would determine a measurement, for a reader who knows every score."""

import numpy as np

from evaluations.core.data.patient_table import PatientTable
from evaluations.core.endpoints.components import EndpointSummaries, SetReview
from evaluations.core.endpoints.continuous.curves import assign_score_groups
from registry.core.base.array_types import BoolArray, FloatArray
from registry.core.specs.estimate_key import EstimateKey

MIN_PATIENTS = 10
"""With fewer patients, a set's mean, variance and slope can confine one measurement to a narrow range."""
MIN_DIFFERING_PATIENTS = 5
"""If fewer patients differ from the most frequent measurement, a mean gives nearly everyone's, as with many zeros."""
MAX_LEVERAGE = 0.5
"""Above this fraction of the scores' sum of squares, the regression line passes through one patient's measurement."""
MAX_DOMINANCE = 0.9
"""Above this fraction of the measurements' sum of squares, their variance gives one patient's measurement."""
MIN_RESIDUAL_NORM = 0.5
"""The root sum of squared residuals bounds every residual. This is its minimum, in SDs of the measurement."""


class ContinuousSummaries(EndpointSummaries):
    def list_prediction_sets(
        self, patient_table: PatientTable, endpoint: str, model: str | None, mask: BoolArray, min_cell_size: int
    ) -> list[BoolArray]:
        return []

    def list_curve_sets(self, patient_table: PatientTable, mask: BoolArray) -> list[BoolArray]:
        groups = np.full(len(mask), -1)
        groups[mask] = assign_score_groups(patient_table.signature.score[mask])
        return [groups == group for group in range(groups.max() + 1)]

    def is_disclosive(
        self, patient_table: PatientTable, endpoint: str, model: str | None, mask: BoolArray, *, uses_score: bool = True
    ) -> bool:
        values = patient_table.outcomes[endpoint].measurements["value"][mask]
        if len(values) < MIN_PATIENTS:
            return True
        if len(values) - np.unique(values, return_counts=True)[1].max(initial=0) < MIN_DIFFERING_PATIENTS:
            return True
        value_direction = _normalize(values)
        if np.max(value_direction**2) > MAX_DOMINANCE:
            return True
        scores = patient_table.comparator if model and patient_table.comparator else patient_table.signature
        score_direction = _normalize(scores.score[mask])
        residual_sum = len(values) * (1 - (score_direction @ value_direction) ** 2)
        return uses_score and bool(np.max(score_direction**2) > MAX_LEVERAGE or residual_sum < MIN_RESIDUAL_NORM**2)

    def select_releasable(self, review: SetReview) -> set[EstimateKey]:
        return {estimate.key for estimate in review.estimates}


def _normalize(column: FloatArray) -> FloatArray:
    """Return the deviations of `column` from its mean as a unit vector, or zeros if it is constant."""
    if not np.ptp(column):
        return np.zeros(len(column))
    column = column / np.abs(column).max()
    return np.asarray((column - column.mean()) / np.linalg.norm(column - column.mean()))
