"""Operations on classes. The diagnostics compare each class with the rest, as a binary outcome."""

import numpy as np

from evaluations.core.data.patient_table import PatientTable
from evaluations.core.endpoints.eventless.outcomes import OutcomesWithoutFollowUp
from evaluations.core.endpoints.multiclass.predictions import ClassPredictions, build_class_outcome
from evaluations.core.stats.concordance import Pairs
from registry.core.base.array_types import FloatArray
from registry.core.cohorts.cohort import Outcome
from registry.core.cohorts.totals import EndpointTotals
from registry.core.specs.endpoints import EndpointSpec


class MulticlassOutcomes(OutcomesWithoutFollowUp):
    def count_totals(self, spec: EndpointSpec, outcome: Outcome) -> EndpointTotals:
        counts = np.bincount(outcome.measurements["class_index"].astype(int), minlength=len(spec.class_names))
        class_counts = dict(zip(spec.class_names, counts.tolist(), strict=True))
        return EndpointTotals(patients=len(outcome.status), events=None, class_counts=class_counts)

    def list_contrasts(self, outcome: Outcome) -> list[Outcome]:
        class_count = int(np.nanmax(outcome.measurements["class_index"], initial=0)) + 1
        return [build_class_outcome(outcome, class_index) for class_index in range(class_count)]

    def build_contrast_scores(self, patient_table: PatientTable) -> FloatArray | None:
        predictions = ClassPredictions.from_patient_table(patient_table, patient_table.inputs.plan.endpoints[0], None)
        if predictions.probabilities is not None:
            return predictions.probabilities
        return (predictions.predicted[:, None] == np.arange(len(predictions.class_names))).astype(float)

    def list_screened_outcomes(self, outcome: Outcome) -> list[Outcome]:
        return self.list_contrasts(outcome)

    def get_responses(self, outcome: Outcome) -> FloatArray:
        raise TypeError("Classes have no order. Use the outcomes from `list_contrasts`.")

    def build_comparable_pairs(self, outcome: Outcome) -> Pairs:
        raise TypeError("Classes have no order. Use the outcomes from `list_contrasts`.")
