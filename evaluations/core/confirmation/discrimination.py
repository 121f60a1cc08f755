"""The AUC and the C statistics, over pairs of patients from one cohort."""

from collections.abc import Iterable, Iterator

import numpy as np
from lifelines.utils import concordance_index
from sklearn.metrics import roc_auc_score

from evaluations.core.confirmation.absolute_risk import compute_inverse_censoring, compute_outcome_weights
from evaluations.core.confirmation.patient_sets import PatientSet
from evaluations.core.confirmation.predictions import Predictions, compute_predictions
from evaluations.core.confirmation.schemas import NotConfirmableError
from evaluations.core.confirmation.trace import Trace
from registry.core.base.array_types import BoolArray, FloatArray

BATCH_ROLES = ("batch", "run_date", "reagent_lot", "instrument", "operator")
MAX_WEIGHTED_PATIENTS = 10_000
"""A weighted C statistic takes one AUC at each event time, so its cost is quadratic."""

PairAverage = tuple[float, float]
"""The concordance of a set of pairs, and their total weight."""


def compute_auc(predictions: Predictions, trace: Trace, *, batch_role: str | None = None) -> float:
    patients, score = predictions.patients, predictions.get_score(trace)
    if patients.is_matched_without_weights:
        return compute_within_set_concordance(predictions, trace, batch_role=batch_role)
    weight, is_case = compute_outcome_weights(patients, trace), patients.is_case
    return _combine_averages(
        _compute_weighted_auc(is_case[mask], score[mask], weight[mask], trace)
        for mask in _iter_strata(patients, batch_role)
    )


def compute_harrell_c(predictions: Predictions, trace: Trace, *, batch_role: str | None = None) -> float:
    patients, score = predictions.patients, predictions.get_score(trace)
    if patients.is_matched_without_weights:
        return compute_within_set_concordance(predictions, trace, batch_role=batch_role)
    if np.any(patients.weight != 1) or patients.has_delayed_entry:
        return _compute_weighted_concordance(predictions, trace, batch_role=batch_role, censoring_weights=False)
    # In Wolbers's concordance, a patient with a competing event remains in the risk set.
    time, is_event = np.where(patients.is_competing, patients.time.max() + 1, patients.time), patients.is_event
    return _combine_averages(
        _compute_unweighted_concordance(time[mask], is_event[mask], score[mask], trace)
        for mask in _iter_strata(patients, batch_role)
    )


def compute_within_set_concordance(predictions: Predictions, trace: Trace, *, batch_role: str | None = None) -> float:
    """Return the mean AUC of `predictions` over the matched sets, split by `batch_role` if it is set."""
    patients, score = predictions.patients, predictions.get_score(trace)
    if len(patients) > MAX_WEIGHTED_PATIENTS:
        raise NotConfirmableError(f"Within-set concordance is recomputed for up to {MAX_WEIGHTED_PATIENTS:,} patients.")
    is_case, weight = patients.is_set_case, patients.is_in_set_comparison.astype(np.float64)
    return _combine_averages(
        _compute_weighted_auc(is_case[rows], score[rows], weight[rows], trace)
        for mask in _iter_strata(patients, batch_role)
        for indices in patients.table[mask].groupby("matched_set").indices.values()
        for rows in [np.flatnonzero(mask)[indices]]
    )


def compute_uno_c(predictions: Predictions, trace: Trace) -> float:
    return _compute_weighted_concordance(predictions, trace, batch_role=None, censoring_weights=True)


def compute_within_batch_concordance(patients: PatientSet, trace: Trace, *, at_horizon: bool) -> float:
    """Return the AUC if `at_horizon`, or else Harrell's C, over the pairs of `patients` that share a batch."""
    role = next(role for role in BATCH_ROLES if role in patients.patient_table.provenance)
    patients = patients.select_rows(patients.get_codes(patients.patient_table.provenance[role]) >= 0)
    compute = compute_auc if at_horizon else compute_harrell_c
    return compute(compute_predictions(patients, None, trace), trace, batch_role=role)


def _iter_strata(patients: PatientSet, batch_role: str | None) -> Iterator[BoolArray]:
    cohorts = patients.get_values(patients.patient_table.cohort)
    batches = (
        patients.get_codes(patients.patient_table.provenance[batch_role]) if batch_role else np.zeros(len(patients))
    )
    for cohort, batch in sorted(set(zip(cohorts, batches, strict=True))):
        yield (cohorts == cohort) & (batches == batch)


def _combine_averages(averages: Iterable[PairAverage]) -> float:
    average_values, weights = zip(*averages, strict=True)
    return float(np.average(average_values, weights=weights))


def _compute_weighted_auc(is_case: BoolArray, score: FloatArray, weight: FloatArray, trace: Trace) -> PairAverage:
    pair_weight = float(weight[is_case].sum() * weight[~is_case].sum())
    return trace.call_library(roc_auc_score, is_case, score, sample_weight=weight) if pair_weight else 0, pair_weight


def _compute_unweighted_concordance(
    time: FloatArray, is_event: BoolArray, score: FloatArray, trace: Trace
) -> PairAverage:
    later_events = is_event.sum() - np.searchsorted(np.sort(time[is_event]), time[is_event], side="right")
    later_non_events = np.sum(~is_event) - np.searchsorted(np.sort(time[~is_event]), time[is_event])
    pair_count = int(np.sum(later_events + later_non_events))
    # lifelines expects a higher score to mean a later event.
    return trace.call_library(concordance_index, time, -score, is_event) if pair_count else 0, pair_count


def _compute_weighted_concordance(
    predictions: Predictions, trace: Trace, *, batch_role: str | None, censoring_weights: bool
) -> float:
    """Return the mean over event times of the AUC of `predictions`.

    Each AUC compares that time's events with the patients who have not had the event. Pairs are within levels of
    `batch_role`, if it is set. If `censoring_weights` is true, they have inverse probability of censoring weights.
    """
    if len(predictions.patients) > MAX_WEIGHTED_PATIENTS:
        raise NotConfirmableError(f"A weighted C statistic is recomputed for up to {MAX_WEIGHTED_PATIENTS:,} patients.")
    averages = []
    for mask in _iter_strata(predictions.patients, batch_role):
        patients, score = predictions.patients.select_rows(mask), predictions.get_score(trace)[mask]
        time, is_event, is_competing = patients.time, patients.is_event, patients.is_competing
        inverse_censoring_weights = (
            compute_inverse_censoring(patients, time, trace) if censoring_weights else np.ones(len(time))
        )
        for event_time in np.unique(time[is_event]):
            is_case = is_event & (time == event_time)
            weight = patients.weight * np.where(
                time < event_time, inverse_censoring_weights * is_competing, inverse_censoring_weights[is_case][0]
            )
            averages.append(_compute_weighted_auc(is_case, score, weight * (patients.entry < event_time), trace))
    return _combine_averages(averages)
