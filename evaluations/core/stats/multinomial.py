"""Multinomial logistic regression with one further predictor whose value depends on the class."""

from typing import NamedTuple

import numpy as np
from scipy import special

from registry.core.base.array_types import FloatArray, IntArray

MAX_ITERATIONS = 60
MAX_STEP_HALVINGS = 30
LOGLIK_TOLERANCE = 1e-9
RIDGE_PENALTY = 1e-8
"""Keeps the information matrix invertible if a class is separated, or if columns are collinear."""


class MultinomialFit(NamedTuple):
    loglik: float
    coefficient: float
    """The coefficient of the class-specific predictor, or 0 if there is none."""


def fit_multinomial(observed: IntArray, design: FloatArray, predictor: FloatArray | None = None) -> MultinomialFit:
    """Fit the classes `observed`, which must include every index up to their maximum, by Newton's method.

    Each class but the first has a coefficient for each column of `design`, which is indexed (patient, column).
    `predictor` is indexed (patient, class), and has one coefficient for all classes, as in a conditional logit model.
    """
    class_count, column_count = int(observed.max()) + 1, design.shape[1]
    indicators = np.eye(class_count)[observed]
    predictor = np.zeros(indicators.shape) if predictor is None else predictor

    def evaluate_model(coefficients: FloatArray) -> tuple[float, FloatArray]:
        log_odds = coefficients[-1] * predictor
        log_odds[:, 1:] += design @ coefficients[:-1].reshape(class_count - 1, column_count).T
        log_probabilities = special.log_softmax(log_odds, axis=1)
        return float(np.sum(log_probabilities * indicators)), np.exp(log_probabilities)

    coefficients = np.zeros((class_count - 1) * column_count + 1)
    loglik, probabilities = evaluate_model(coefficients)
    for _ in range(MAX_ITERATIONS):
        residuals = indicators - probabilities
        gradient = np.append(residuals[:, 1:].T @ design, np.sum(residuals * predictor))
        step = np.linalg.solve(_compute_information(design, predictor, probabilities), gradient)
        if gradient @ step < LOGLIK_TOLERANCE:
            break
        for _ in range(MAX_STEP_HALVINGS):
            if (candidate := evaluate_model(coefficients + step))[0] >= loglik:
                break
            step /= 2
        else:
            break
        coefficients, (loglik, probabilities) = coefficients + step, candidate
    return MultinomialFit(loglik, float(coefficients[-1]))


def _compute_information(design: FloatArray, predictor: FloatArray, probabilities: FloatArray) -> FloatArray:
    """Return the information matrix of `fit_multinomial` for `design` and `predictor` at `probabilities`."""
    patient_count, column_count = design.shape
    weighted_design = (probabilities[:, 1:, None] * design[:, None, :]).reshape(patient_count, -1)
    information = np.zeros((weighted_design.shape[1] + 1,) * 2)
    information[:-1, :-1] = -weighted_design.T @ weighted_design
    for start in range(0, weighted_design.shape[1], column_count):
        block = slice(start, start + column_count)
        information[block, block] += design.T @ weighted_design[:, block]
    deviations = predictor - np.sum(probabilities * predictor, axis=1, keepdims=True)
    information[-1, :-1] = information[:-1, -1] = ((probabilities * deviations)[:, 1:].T @ design).ravel()
    information[-1, -1] = np.sum(probabilities * deviations**2)
    return information + RIDGE_PENALTY * np.eye(len(information))
