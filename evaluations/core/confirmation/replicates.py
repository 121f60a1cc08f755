"""The intraclass correlation of replicate specimens."""

import numpy as np
import pandas as pd
from sklearn.feature_selection import f_classif

from evaluations.core.confirmation.patient_sets import PatientSet
from evaluations.core.confirmation.trace import Trace


def compute_replicate_icc(patients: PatientSet, trace: Trace) -> float:
    """Return the one-way intraclass correlation of the scores of `patients`, from the ANOVA F statistic."""
    specimens = pd.concat(
        pd.DataFrame({"patient": cohort.patient, "score": cohort.prediction.score}, dtype=float)
        for cohort in patients.patient_table.specimens
    ).dropna()
    specimens = specimens[specimens["patient"].isin(patients.table.index) & specimens.duplicated("patient", keep=False)]
    # f_classif subtracts sums of squares, which loses precision unless the scores are centred.
    score = specimens[["score"]] - specimens["score"].mean()
    [f_statistic], _ = trace.call_library(f_classif, score, specimens["patient"])
    sizes = specimens["patient"].value_counts().to_numpy()
    mean_size = (sizes.sum() - np.sum(sizes**2) / sizes.sum()) / (len(sizes) - 1)
    return float((f_statistic - 1) / (f_statistic + mean_size - 1))
