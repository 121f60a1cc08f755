"""The metrics of a continuous endpoint from scikit-learn. It shares no code with their first computation."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from sklearn import metrics
from sklearn.feature_selection import r_regression
from sklearn.linear_model import LinearRegression

from evaluations.core.confirmation.patient_sets import PatientSet
from evaluations.core.confirmation.regression import build_covariate_columns, build_indicators
from evaluations.core.confirmation.replicates import compute_replicate_icc
from evaluations.core.confirmation.trace import ITERATIVE_TOLERANCE, Trace
from evaluations.core.endpoints.components import Computation

ModelMetric = Callable[[pd.DataFrame, Trace], float]


def _build_frame(patients: PatientSet, model: str | None) -> pd.DataFrame:
    """Return the `score` of `model`, and the `value` and `cohort`, of `patients`."""
    patient_table = patients.patient_table
    scores = patient_table.comparator if model and patient_table.comparator else patient_table.signature
    outcome = patient_table.outcomes[patients.where.endpoint or patients.plan.endpoints[0]]
    columns = {"score": scores.score, "value": outcome.value, "cohort": patient_table.cohort}
    return pd.DataFrame({name: patients.get_values(column) for name, column in columns.items()})


def _correlate_columns(frame: pd.DataFrame, trace: Trace) -> float:
    columns = frame[["score", "value"]] / frame[["score", "value"]].abs().max()
    return float(trace.call_library(r_regression, columns[["score"]], columns["value"])[0])


def _compute_pearson_r(frame: pd.DataFrame, trace: Trace) -> float:
    return _correlate_columns(frame - frame.groupby("cohort").transform("mean"), trace)


def _compute_spearman_r(frame: pd.DataFrame, trace: Trace) -> float:
    cohorts = frame.groupby("cohort")
    return _correlate_columns(((cohorts.rank() - 0.5) / cohorts.transform("count")).rank(), trace)


def _call_regression_metric(function: Callable[..., float], frame: pd.DataFrame, trace: Trace) -> float:
    return float(trace.call_library(function, frame["value"], frame["score"]))


def _compute_rmse(frame: pd.DataFrame, trace: Trace) -> float:
    return float(np.sqrt(_call_regression_metric(metrics.mean_squared_error, frame, trace)))


def _compute_ccc(frame: pd.DataFrame, trace: Trace) -> float:
    expected_error = (
        frame["score"].var(ddof=0) + frame["value"].var(ddof=0) + (frame["value"] - frame["score"]).mean() ** 2
    )
    return float(1 - _call_regression_metric(metrics.mean_squared_error, frame, trace) / expected_error)


def _compute_mean_error(frame: pd.DataFrame, trace: Trace) -> float:
    model = trace.call_library(LinearRegression).fit(np.zeros((len(frame), 1)), frame["value"] - frame["score"])
    return float(model.intercept_)


def _compute_slope(frame: pd.DataFrame, trace: Trace) -> float:
    return float(trace.call_library(LinearRegression).fit(frame[["score"]], frame["value"]).coef_[0])


def _compute_added_value(patients: PatientSet, trace: Trace, *, as_f_statistic: bool) -> float:
    """Return the partial correlation of `patients` or, if `as_f_statistic` is true, the F statistic."""
    patients = patients.select_complete_cases(*patients.plan.covariates)
    columns = _build_frame(patients, None)[["score", "value"]]
    terms = [np.zeros(len(patients)), *build_indicators(patients.get_strata()), *build_covariate_columns(patients)]
    design = np.column_stack([(term - term.mean()) / (term.std() or 1) for term in terms])
    trace.tolerance = ITERATIVE_TOLERANCE
    model = trace.call_library(LinearRegression).fit(design, columns)
    # Two programs can disagree on the rank of a nearly collinear design.
    trace.is_ill_conditioned |= model.singular_[: len(terms) - 1].min(initial=np.inf) < 1e-5 * model.singular_[0]
    correlation = _correlate_columns(columns - model.predict(design), trace)
    return (len(patients) - model.rank_ - 2) * correlation**2 / (1 - correlation**2) if as_f_statistic else correlation


def _compute_for_model(metric: ModelMetric, patients: PatientSet, trace: Trace) -> float:
    return metric(_build_frame(patients, patients.where.model), trace)


def _compute_difference(metric: ModelMetric, patients: PatientSet, trace: Trace) -> float:
    return metric(_build_frame(patients, None), trace) - metric(_build_frame(patients, "comparator"), trace)


_MODEL_METRICS: dict[str, ModelMetric] = {
    "pearson_r": _compute_pearson_r,
    "spearman_r": _compute_spearman_r,
    "r_squared": partial(_call_regression_metric, metrics.r2_score),
    "rmse": _compute_rmse,
    "mae": partial(_call_regression_metric, metrics.mean_absolute_error),
    "ccc": _compute_ccc,
    "mean_error": _compute_mean_error,
    "calibration_slope": _compute_slope,
}

COMPUTATIONS_BY_METRIC: dict[str, Computation] = {
    **{name: partial(_compute_for_model, metric) for name, metric in _MODEL_METRICS.items()},
    **{f"delta_{name}": partial(_compute_difference, _MODEL_METRICS[name]) for name in ("pearson_r", "mae")},
    "f_test": partial(_compute_added_value, as_f_statistic=True),
    "partial_r": partial(_compute_added_value, as_f_statistic=False),
    "replicate_icc": compute_replicate_icc,
}
