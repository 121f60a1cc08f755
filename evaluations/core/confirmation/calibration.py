"""Metrics that compare predicted risks with outcomes."""

import numpy as np
from sklearn.linear_model import LinearRegression
from sklearn.metrics import brier_score_loss

from evaluations.core.confirmation.absolute_risk import compute_observed_risk, compute_outcome_weights
from evaluations.core.confirmation.predictions import NO_PSEUDO_VALUES_REASON, Predictions
from evaluations.core.confirmation.schemas import NotConfirmableError
from evaluations.core.confirmation.trace import Trace

RISK_MARGIN = 1e-8
"""A risk of exactly 0 or 1 moves this far inwards, or to the most extreme other risk if that is nearer."""


def compute_brier(predictions: Predictions, trace: Trace) -> float:
    patients, risk = predictions.patients, predictions.get_risk()
    weight = compute_outcome_weights(patients, trace)
    return float(trace.call_library(brier_score_loss, patients.is_case * 1, risk, sample_weight=weight, pos_label=1))


def compute_scaled_brier(predictions: Predictions, trace: Trace) -> float:
    patients = predictions.patients
    constant_risk = np.full(len(patients), compute_observed_risk(patients, trace))
    return 1 - compute_brier(predictions, trace) / compute_brier(
        Predictions(patients, constant_risk, constant_risk), trace
    )


def compute_discrimination_slope(predictions: Predictions, trace: Trace) -> float:
    """Return the mean risk of `predictions` in cases minus that in controls, as the slope of risk on outcome."""
    patients, risk = predictions.patients, predictions.get_risk()
    weight = compute_outcome_weights(patients, trace)
    return float(trace.call_library(LinearRegression).fit(1.0 * patients.is_case[:, None], risk, weight).coef_[0])


def compute_oe_ratio(predictions: Predictions, trace: Trace) -> float:
    expected_risk = float(np.average(predictions.get_risk(), weights=predictions.patients.weight))
    return compute_observed_risk(predictions.patients, trace) / expected_risk


def compute_calibration_slope(predictions: Predictions, trace: Trace) -> float:
    patients, risk = predictions.patients, predictions.get_risk()
    if patients.declares_competing_events:
        raise NotConfirmableError(NO_PSEUDO_VALUES_REASON)
    risk = np.clip(risk, min([RISK_MARGIN, *risk[risk > 0]]), max([1 - RISK_MARGIN, *risk[risk < 1]]))
    return patients.endpoint_type.confirmation.fit_calibration_model(patients, risk, trace).get_last_coefficient(trace)
