"""Unpenalised Cox and logistic regression, and their design matrices."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from lifelines import CoxPHFitter, CoxTimeVaryingFitter
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from evaluations.core.confirmation.patient_sets import PatientSet
from evaluations.core.confirmation.schemas import NotConfirmableError
from evaluations.core.confirmation.trace import ITERATIVE_TOLERANCE, Trace
from registry.core.base.array_types import BoolArray, FloatArray, IntArray

MIN_SPLINE_VALUES = 10
COX_OPTIONS = {"precision": 1e-13, "r_precision": -np.inf, "max_steps": 60}
"""lifelines' relative test is off: it passes at once if the log-likelihood is positive, as weights can make it."""
MAX_STANDARD_ERROR = 15
"""At the precision of COX_OPTIONS, a coefficient with a smaller standard error is within ITERATIVE_TOLERANCE."""
MAX_COX_STRATA = 500
MAX_RISK_SET_CELLS = 200_000_000
MAX_COX_CELLS = 2_000_000
"""lifelines loops over patients and strata in Python. A larger model could use up the run's timeout."""


@dataclass(frozen=True)
class Fit:
    coefficients: FloatArray
    """One coefficient for each design column; 0 for a column that is collinear with earlier ones."""
    standard_errors: FloatArray
    """Infinite where the fit did not converge; 0 for a collinear column."""
    log_likelihood: float
    linear_predictor: FloatArray

    @property
    def is_stable(self) -> bool:
        return bool(np.all(self.standard_errors < MAX_STANDARD_ERROR))

    def get_last_coefficient(self, trace: Trace) -> float:
        trace.is_ill_conditioned |= not 0 < self.standard_errors[-1] < MAX_STANDARD_ERROR
        return float(self.coefficients[-1])


def build_indicators(codes: IntArray) -> list[FloatArray]:
    """Return an indicator column for each value in `codes` except the lowest."""
    return list(pd.get_dummies(codes, drop_first=True, dtype=float).to_numpy(dtype=float).T)


def build_covariate_columns(patients: PatientSet) -> list[FloatArray]:
    """Return the covariates of `patients` as indicators, z-scores and 3-knot restricted cubic spline terms."""
    columns = []
    for name in patients.plan.covariates:
        variable = patients.patient_table.get_covariate(name)
        if isinstance(variable.dtype, pd.CategoricalDtype):
            columns += build_indicators(patients.get_codes(variable))
            continue
        covariate_values = patients.get_values(variable)
        covariate_values = covariate_values / (np.abs(covariate_values).max() or 1)
        terms, (first_knot, median, last_knot) = [covariate_values], np.percentile(covariate_values, [10, 50, 90])
        if (
            name not in patients.plan.linear
            and len(set(covariate_values)) >= MIN_SPLINE_VALUES
            and first_knot < median < last_knot
        ):
            truncated_cubes = [
                np.clip(covariate_values - knot, 0, None) ** 3 for knot in (first_knot, median, last_knot)
            ]
            terms.append(
                (last_knot - median) * truncated_cubes[0]
                - (last_knot - first_knot) * truncated_cubes[1]
                + (median - first_knot) * truncated_cubes[2]
            )
        columns += [(term - term.mean()) / term.std() for term in terms if len(set(term)) > 1]
    return columns


def fit_outcome_model(
    patients: PatientSet, columns: Sequence[FloatArray], weight: FloatArray, trace: Trace, *, by_arm: bool = True
) -> Fit:
    """Regress the outcome of `patients` on `columns`.

    The model is a stratified Cox model censored at `censor_at`, or a logistic model that adjusts for the strata.
    `weight` holds the patients' weights. If `by_arm` is true, the strata are also split by arm.
    """
    strata = patients.get_strata(by_arm=by_arm)
    return patients.endpoint_type.confirmation.fit_outcome_model(patients, columns, strata, weight, trace)


def fit_conditional_model(
    patients: PatientSet, columns: Sequence[FloatArray], trace: Trace, *, by_arm: bool = True
) -> Fit:
    """Regress the cases of each matched set of `patients` on `columns`, as a Cox model with a stratum for each set.

    Sets are split by the plan's strata and, if `by_arm` is true, by arm.
    """
    keys = np.column_stack([patients.table["matched_set"], patients.get_strata(by_arm=by_arm)])
    strata, is_case = np.unique(keys, axis=0, return_inverse=True)[1].ravel(), patients.is_set_case
    if np.bincount(strata, is_case).max() > 1:
        raise NotConfirmableError("lifelines has no exact conditional likelihood for a set with several cases.")
    time = np.where(patients.is_in_set_comparison, 2.0, 1.0)
    return fit_cox(time, is_case, strata, columns, np.ones(len(patients)), trace, np.full(len(patients), 0.5))


def fit_cox(
    time: FloatArray,
    is_event: BoolArray,
    strata: IntArray,
    columns: Sequence[FloatArray],
    weight: FloatArray,
    trace: Trace,
    entry: FloatArray | None = None,
) -> Fit:
    """Fit a Cox model of `time` and `is_event` on `columns`, within `strata`, with Efron's tie correction.

    `weight` holds the patients' weights, and `entry` any entry times.
    """
    trace.tolerance = ITERATIVE_TOLERANCE
    entry = entry if entry is not None and np.any(entry > 0) else None
    design = np.reshape(columns, (len(columns), len(time))).T
    table = pd.DataFrame({"time": time, "event": is_event, "stratum": strata, "weight": weight})
    # A patient who left before the stratum's first event is in no risk set, and would hide collinearity.
    in_risk_set = (table["time"] >= table["time"].where(is_event).groupby(strata).transform("min")).to_numpy()
    table = table[in_risk_set]
    is_too_slow = (
        table["stratum"].nunique() > MAX_COX_STRATA
        if entry is None
        else len(table) * is_event.sum() > MAX_RISK_SET_CELLS
    )
    if is_too_slow or design.size > MAX_COX_CELLS:
        raise NotConfirmableError("The Cox model is too large for lifelines to fit within the run's timeout.")
    indices = _find_independent_columns(design[in_risk_set], strata[in_risk_set], trace)
    names = [f"x{index}" for index in indices]
    table = table.assign(**dict(zip(names, design[in_risk_set][:, indices].T, strict=True)))
    is_stratified = table["stratum"].nunique() > 1
    with warnings.catch_warnings(record=True) as caught_warnings:
        warnings.simplefilter("always")
        options = {"weights_col": "weight", "fit_options": COX_OPTIONS}
        if entry is None:
            table = table if is_stratified else table.drop(columns="stratum")
            strata_column = "stratum" if is_stratified else None
            fitter = trace.call_library(CoxPHFitter).fit(table, "time", "event", strata=strata_column, **options)
        else:
            table = _stack_strata(table, entry[in_risk_set])
            fitter = trace.call_library(CoxTimeVaryingFitter).fit(table, "event", "entry", "time", **options)
    has_converged = not any("failed to converge" in str(warning.message) for warning in caught_warnings)
    coefficients, standard_errors = np.zeros((2, len(columns)))
    coefficients[indices] = fitter.params_[names]
    standard_errors[indices] = fitter.standard_errors_[names] if has_converged else np.inf
    return Fit(coefficients, standard_errors, fitter.log_likelihood_, (design * coefficients).sum(axis=1))


def _stack_strata(table: pd.DataFrame, entry: FloatArray) -> pd.DataFrame:
    """Return `table` with the column `entry`, and each stratum on its own part of an integer time axis.

    The risk sets are those of the stratified model, which lifelines fits much more slowly.
    """
    times, codes = np.unique([entry, table["time"]], return_inverse=True)
    entry_codes, time_codes = codes.reshape(2, -1) + table["stratum"].to_numpy() * len(times)
    return table.drop(columns="stratum").assign(entry=entry_codes, time=time_codes)


def fit_logistic(is_case: BoolArray, columns: Sequence[FloatArray], weight: FloatArray, trace: Trace) -> Fit:
    """Fit a logistic model of `is_case` on `columns`.

    The intercept is in `linear_predictor` but not in `coefficients`. `weight` holds the patients' weights.
    """
    trace.tolerance = ITERATIVE_TOLERANCE
    design = np.reshape(columns, (len(columns), len(is_case))).T
    indices = _find_independent_columns(design, np.zeros(len(design), dtype=np.int64), trace)
    design = np.column_stack([np.ones(len(design)), design[:, indices]])
    model = trace.call_library(LogisticRegression, C=np.inf, solver="newton-cholesky", tol=1e-12, fit_intercept=False)
    model.fit(design, is_case, sample_weight=weight)
    risk = model.predict_proba(design)[:, 1]
    # scikit-learn reports neither standard errors nor which coefficients diverged. One more Newton step shows both.
    information = (design.T * weight * risk * (1 - risk)) @ design
    covariance = np.linalg.inv(information + 1e-12 * np.eye(len(information)))
    has_converged = np.abs(covariance @ (design.T @ (weight * (is_case - risk)))) < ITERATIVE_TOLERANCE / 100
    coefficients, standard_errors = np.zeros((2, len(columns)))
    coefficients[indices] = model.coef_[0, 1:]
    standard_errors[indices] = np.where(has_converged, np.sqrt(np.diag(covariance)), np.inf)[1:]
    log_likelihood = -log_loss(is_case, risk, sample_weight=weight, normalize=False)
    return Fit(coefficients, standard_errors, log_likelihood, (design * model.coef_[0]).sum(axis=1))


def _find_independent_columns(design: FloatArray, strata: IntArray, trace: Trace) -> list[int]:
    """Return the indices of the columns of `design` that are not collinear with `strata` and earlier columns."""
    table = pd.DataFrame(design)
    centered_values = (table - table.groupby(strata).transform("mean")).to_numpy() if design.size else design
    indices: list[int] = []
    basis = np.empty((len(design), 0))
    for index, column in enumerate(centered_values.T):
        residual = column - basis @ (basis.T @ column)
        unexplained_fraction = residual @ residual / max(design[:, index] @ design[:, index], 1)
        # Programs differ in where they put the threshold for collinearity.
        trace.is_ill_conditioned |= bool(1e-24 < unexplained_fraction < 1e-6)
        if unexplained_fraction > 1e-12:
            indices.append(index)
            basis = np.column_stack([basis, residual / np.linalg.norm(residual)])
    return indices
