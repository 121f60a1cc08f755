"""Agreement of scores and groups between a patient's replicate specimens. Reads no outcome."""

from collections.abc import Iterator

import numpy as np

from evaluations.core.data.analysis_sets import AnalysisSet
from evaluations.core.data.errors import NotEstimableError
from evaluations.core.data.patient_table import PatientTable
from evaluations.core.inference.estimate_tasks import Decision, EstimateResult, EstimateTask, declare_estimate
from evaluations.core.stats.intervals import ClopperPearson, Wilson
from evaluations.core.stats.reliability import ExactIntraclassInterval, IntraclassCorrelation
from registry.core.base.array_types import FloatArray, IntArray
from registry.core.specs.estimate_key import NO_FILTER


def declare_estimates(analysis_set: AnalysisSet) -> Iterator[EstimateTask]:
    patient_table = analysis_set.patient_table
    if analysis_set.where != NO_FILTER or not any(cohort.spec.patient for cohort in patient_table.inputs.cohorts):
        return
    has_replicates = np.bincount(_collect_scored_specimens(patient_table)[0], minlength=len(patient_table)) > 1
    if has_replicates.any():
        yield declare_estimate("replicate_icc", analysis_set.select_patients(has_replicates), _estimate_icc)
        if patient_table.inputs.signature.group_labels:
            yield declare_estimate(
                "replicate_agreement", analysis_set.select_patients(has_replicates), _estimate_agreement
            )


def _collect_scored_specimens(patient_table: PatientTable) -> tuple[IntArray, FloatArray, IntArray]:
    """Return the patient index, score and group of each scored specimen in `patient_table`.

    Their order is independent of the file order.
    """
    patient_index = np.concatenate([mapping.patient for mapping in patient_table.specimens])
    score = np.concatenate([mapping.prediction.score for mapping in patient_table.specimens]).astype(float)
    group = np.concatenate(
        [
            mapping.patient if mapping.prediction.group is None else mapping.prediction.group
            for mapping in patient_table.specimens
        ]
    )
    order = np.lexsort((score, patient_index))
    order = order[~np.isnan(score[order])]
    return patient_index[order], score[order], group[order]


def _select_replicates(analysis_set: AnalysisSet) -> tuple[IntArray, FloatArray, IntArray]:
    patient_index, score, group = _collect_scored_specimens(analysis_set.patient_table)
    analysis_set.require_patients()
    is_member = np.isin(patient_index, analysis_set.rows)
    return np.unique(patient_index[is_member], return_inverse=True)[1], score[is_member], group[is_member]


def _estimate_icc(analysis_set: AnalysisSet) -> EstimateResult:
    patient_index, score, _ = _select_replicates(analysis_set)
    if patient_index[-1] == 0 or np.ptp(score) == 0:
        raise NotEstimableError("The ICC requires two patients with replicates and a non-constant score.")
    icc, method = IntraclassCorrelation.from_replicates(score, patient_index), "One-way analysis of variance"
    if min(icc.within, icc.between) < 1e-20 * max(icc.within, icc.between):
        return EstimateResult(
            icc.convert_f_to_icc(),
            method,
            no_interval_reason="No confidence interval: a variance component is exactly 0.",
        )
    specimen_counts = np.bincount(patient_index)
    exact_interval = ExactIntraclassInterval(
        specimen_counts, np.bincount(patient_index, score) / specimen_counts, icc.within
    )
    # The F interval is itself exact if every patient has the same number of specimens.
    decision = (
        Decision("Wald's exact interval", lambda: exact_interval, is_exact=True) if np.ptp(specimen_counts) else None
    )
    return EstimateResult(icc.convert_f_to_icc(), f"{method}, F interval", icc, decision=decision)


def _estimate_agreement(analysis_set: AnalysisSet) -> EstimateResult:
    patient_index, _, group = _select_replicates(analysis_set)
    discordant_patients = np.unique(patient_index[1:][(np.diff(patient_index) == 0) & (np.diff(group) != 0)])
    proportion = 1 - len(discordant_patients) / len(analysis_set)
    decision = Decision.for_proportion(ClopperPearson(proportion, len(analysis_set)))
    return EstimateResult(proportion, "Proportion, Wilson", Wilson(proportion, len(analysis_set)), decision=decision)
