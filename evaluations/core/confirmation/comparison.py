"""Comparison of each hypothesis's estimate with its recomputed value."""

import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache

import numpy as np

from evaluations.core.confirmation.patient_sets import select_patients
from evaluations.core.confirmation.schemas import (
    NO_ESTIMATE_REASON,
    Confirmation,
    ConfirmationError,
    Disagreement,
    NotConfirmableError,
)
from evaluations.core.confirmation.trace import Trace
from evaluations.core.data.patient_table import PatientTable
from evaluations.core.imputation.datasets import iter_imputed_tables
from evaluations.core.metrics import METRICS
from evaluations.core.results import DATASET_VALUES_KEY, Estimate, Evaluation, Verdict
from registry.core.base.progress import ProgressCallback, ignore_progress

_NO_IMPLEMENTATION_PREFIX = "Neither lifelines nor scikit-learn implements"
UNSUPPORTED_METRICS = {
    "calibration_intercept": f"{_NO_IMPLEMENTATION_PREFIX} logistic regression with an offset.",
    "gray": f"{_NO_IMPLEMENTATION_PREFIX} Gray's test.",
    "hosmer_lemeshow": f"{_NO_IMPLEMENTATION_PREFIX} the Hosmer–Lemeshow test.",
    "le_cessie": f"{_NO_IMPLEMENTATION_PREFIX} the le Cessie–van Houwelingen test.",
    "proportional_hazards": "The proportional-hazards test in lifelines has a different definition.",
    "qualitative_interaction": f"{_NO_IMPLEMENTATION_PREFIX} the Gail–Simon test.",
    "random_signatures": f"{_NO_IMPLEMENTATION_PREFIX} the comparison with random signatures.",
    "replicate_agreement": f"{_NO_IMPLEMENTATION_PREFIX} agreement among any number of replicates.",
}
FIRTH_PENALTY_REASON = f"{_NO_IMPLEMENTATION_PREFIX} Firth's penalty, which this estimate uses."
LIBRARY_FAILED_REASON = "The second computation failed on these data."
ILL_CONDITIONED_REASON = "The second computation did not converge, or is numerically unstable on these data."
NO_LIBRARY_CALL_REASON = "The estimate is 0 by definition, so no library function was needed."
POOLED_FIRST_REASON = "It is computed from a pooled estimate, so no imputed dataset has a value to confirm."
IMPUTED_REASON = (
    "The apparent value in each imputed dataset was confirmed where the library gives one. The imputation and the "
    "pooling were not recomputed."
)
APPARENT_ONLY_REASON = "The apparent value was confirmed. Its bootstrap correction for optimism was not recomputed."


@dataclass
class _Comparison:
    """The outcome of recomputing one estimate: `reason` if it could not be compared, `values` if they disagree."""

    trace: Trace = field(default_factory=Trace)
    reason: str | None = None
    values: tuple[float, float] | None = None


def confirm_hypotheses(
    patient_table: PatientTable, evaluation: Evaluation, progress: ProgressCallback = ignore_progress
) -> list[Confirmation]:
    """Return a confirmation for each hypothesis of `evaluation`, in order, by recomputing it from `patient_table`.

    Raise ConfirmationError if a well-conditioned second computation gives a different estimate. An estimate that the
    libraries do not implement, or fail on, is `not-confirmed` and raises nothing.
    """
    confirmations, disagreements = [], []
    list_imputed_tables = cache(lambda: list(iter_imputed_tables(patient_table)))
    for index, hypothesis in enumerate(evaluation.hypotheses):
        progress("Confirming the estimates", index, len(evaluation.hypotheses))
        estimates = _list_estimates(evaluation, hypothesis)
        comparisons = [
            _compare_estimate(table, dataset_estimate)
            for estimate in estimates
            for table, dataset_estimate in _split_by_dataset(estimate, patient_table, list_imputed_tables)
        ]
        disagreements += [
            Disagreement(hypothesis.id, hypothesis.metric, *comparison.values)
            for comparison in comparisons
            if comparison.values
        ]
        confirmations.append(_summarize_comparisons(hypothesis, estimates, comparisons))
    if disagreements:
        raise ConfirmationError(disagreements)
    return confirmations


def _list_estimates(evaluation: Evaluation, hypothesis: Verdict) -> list[Estimate]:
    """Return the estimate of `hypothesis` in `evaluation` or, if it is pooled, that of each site or cohort.

    Estimates with no value are omitted.
    """
    estimate, key = evaluation.find_estimate(hypothesis.metric, hypothesis.where), hypothesis.where.pooled
    if estimate is None or estimate.estimate is None:
        return []
    if key is None:
        return [estimate]
    return [
        subset_estimate
        for subset_estimate in evaluation.estimates
        if subset_estimate.metric == hypothesis.metric
        and subset_estimate.estimate is not None
        and getattr(subset_estimate.where, key) is not None
        and subset_estimate.where.replace_fields(**{key: None, "pooled": key}) == hypothesis.where
    ]


def _split_by_dataset(
    estimate: Estimate, patient_table: PatientTable, list_imputed_tables: Callable[[], list[PatientTable]]
) -> list[tuple[PatientTable, Estimate]]:
    """Return `estimate` with its `patient_table` or, if it is imputed, its value in each of `list_imputed_tables()`."""
    dataset_values = estimate.details.get(DATASET_VALUES_KEY)
    if not isinstance(dataset_values, list):
        return [(patient_table, estimate)]
    return [
        (table, estimate.model_copy(update={"estimate": value, "details": {}}))
        for table, value in zip(list_imputed_tables(), dataset_values, strict=False)
    ]


def _compare_estimate(patient_table: PatientTable, estimate: Estimate) -> _Comparison:
    if estimate.metric in UNSUPPORTED_METRICS:
        return _Comparison(reason=UNSUPPORTED_METRICS[estimate.metric])
    if "Firth" in estimate.method:
        return _Comparison(reason=FIRTH_PENALTY_REASON)
    trace, expected = Trace(), estimate.details.get("apparent", estimate.estimate)
    assert isinstance(expected, float)
    try:
        recomputed_value = _recompute_estimate(patient_table, estimate, trace)
    except NotConfirmableError as error:
        return _Comparison(reason=str(error))
    except Exception:  # noqa: BLE001
        # A library's failure must not block a study, and its message may quote cohort data.
        return _Comparison(reason=LIBRARY_FAILED_REASON)
    if _is_close(expected, recomputed_value, estimate.metric, trace.tolerance):
        return _Comparison(trace, reason=None if trace.functions else NO_LIBRARY_CALL_REASON)
    if trace.is_ill_conditioned or not math.isfinite(recomputed_value):
        return _Comparison(reason=ILL_CONDITIONED_REASON)
    return _Comparison(trace, values=(expected, recomputed_value))


def _recompute_estimate(patient_table: PatientTable, estimate: Estimate, trace: Trace) -> float:
    # Imported here, so that the caller handles a failed import like any other failure of a library.
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        from evaluations.core.confirmation.dispatch import THREAD_POOLS

        with THREAD_POOLS.limit(limits=1):
            patients = select_patients(patient_table, estimate.where)
            return patients.endpoint_type.estimation.load_computations()[estimate.metric](patients, trace)


def _is_close(expected: float, recomputed_value: float, metric: str, tolerance: float) -> bool:
    if METRICS[metric].scale == "ratio" and min(expected, recomputed_value) > tolerance:
        expected, recomputed_value = math.log(expected), math.log(recomputed_value)
    return math.isclose(expected, recomputed_value, rel_tol=tolerance, abs_tol=tolerance)


def _summarize_comparisons(
    hypothesis: Verdict, estimates: Sequence[Estimate], comparisons: Sequence[_Comparison]
) -> Confirmation:
    key = {"id": hypothesis.id, "metric": hypothesis.metric, "where": hypothesis.where}
    traces = [comparison.trace for comparison in comparisons if comparison.reason is None]
    if not traces:
        return Confirmation(
            **key,
            status="not-confirmed",
            reason=comparisons[0].reason if comparisons else POOLED_FIRST_REASON if estimates else NO_ESTIMATE_REASON,
        )
    reason = APPARENT_ONLY_REASON if "apparent" in estimates[0].details else None
    if DATASET_VALUES_KEY in estimates[0].details:
        reason = IMPUTED_REASON
    if unit := hypothesis.where.pooled:
        # Which sites could be recomputed depends on their outcomes, so the reason omits them.
        reason = f"Each {unit}'s estimate was confirmed where the library gives one. The pooling was not recomputed."
    functions = Trace(set().union(*(trace.functions for trace in traces))).list_functions()
    return Confirmation(**key, status="partly-confirmed" if reason else "confirmed", functions=functions, reason=reason)
