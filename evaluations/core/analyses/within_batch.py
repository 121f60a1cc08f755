"""Within-batch discrimination, to which batch effects cannot contribute."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from evaluations.core.analyses import discrimination
from evaluations.core.data.analysis_sets import AnalysisSet
from evaluations.core.data.variables import get_category_codes
from evaluations.core.inference.estimate_tasks import EstimateTask, declare_model_estimate
from evaluations.core.inference.resampled_predictions import Predictions, WeightedPatients

BATCH_ROLES = ("batch", "run_date", "reagent_lot", "instrument", "operator")
"""The first of these provenance roles that the cohorts record defines the batch."""


@dataclass(frozen=True)
class WithinBatchModel:
    """The signature, with patients compared only within a batch of one cohort."""

    analysis_set: AnalysisSet
    role: str
    label = None
    is_fitted = False
    predicts_risk = False

    def predict(self, training: WeightedPatients) -> Predictions:
        patient_table, rows = self.analysis_set.patient_table, self.analysis_set.rows
        batch = get_category_codes(patient_table.provenance[self.role])[rows]
        stratum = np.unique(batch * len(patient_table.specimens) + patient_table.cohort[rows], return_inverse=True)[1]
        return Predictions(self.analysis_set, patient_table.signature.score[rows][None], None, stratum)


def declare_estimates(analysis_set: AnalysisSet) -> Iterator[EstimateTask]:
    provenance = analysis_set.patient_table.provenance
    for role in [role for role in BATCH_ROLES if role in provenance][:1]:
        model = WithinBatchModel(analysis_set.select_patients(provenance[role].notna().to_numpy()), role)
        yield declare_model_estimate("within_batch_auc", model, discrimination.estimate_auc)
        yield declare_model_estimate("within_batch_harrell_c", model, discrimination.estimate_harrell_c)
