"""A regression on one sample: its coefficients with their intervals, and its likelihood."""

import math
from dataclasses import replace

import numpy as np

from evaluations.core.stats.empirical_likelihood import EmpiricalLikelihood, Influence
from evaluations.core.stats.firth import ProfileInterval, add_firth_penalty, fit_constrained
from evaluations.core.stats.intervals import IDENTITY_SCALE, Interval, Scale, WaldInterval, compute_chi_squared_p
from evaluations.core.stats.likelihoods import Likelihood, PseudoValues
from evaluations.core.stats.meta_analysis import Term
from evaluations.core.stats.newton import (
    Maximum,
    Objective,
    build_objective,
    compute_linear_predictor,
    invert_information,
    maximize_likelihood,
)
from evaluations.core.stats.signed_root import ModifiedProfile, SeparatedProfile
from registry.core.base.array_types import FloatArray

_MAX_VARIANCE_GROWTH = 1e6
"""A coefficient is treated as infinite if its variance has grown by this factor since the first iteration."""
_MIN_FINITE_Z = 0.1
"""A coefficient with |z| above this is finite regardless, since an extreme outlier also inflates the variance."""
_MAX_DISCRETE_VALUES = 10
"""A column with at most this many distinct values has a discrete score, which needs a continuity correction."""


def find_independent_columns(information: FloatArray) -> list[int]:
    """Return the indices of the columns of `information` that are linearly independent of the preceding ones."""
    residual_information = information.copy()
    retained_indices = []
    for column in range(len(residual_information)):
        if residual_information[column, column] > 1e-9 * max(information[column, column], 1):
            retained_indices.append(column)
            residual_information -= (
                np.outer(residual_information[column], residual_information[column])
                / residual_information[column, column]
            )
    return retained_indices


class Regression:
    """The maximum-likelihood fit of a design, indexed (column, patient), whose columns are of moderate magnitude.

    A column collinear with earlier ones is dropped, as in R. Column indices always refer to the original `columns`.
    """

    def __init__(self, likelihood: Likelihood, columns: FloatArray, offset: FloatArray | None = None) -> None:
        self.likelihood = likelihood
        self.columns = len(columns)
        self.counts = np.ones((1, columns.shape[1]))
        design = np.ascontiguousarray(columns[None], dtype=np.float64)
        null_information = likelihood.compute_derivatives(design, np.zeros_like(self.counts), self.counts).information[
            0
        ]
        self._null_information = null_information
        self.retained_columns = find_independent_columns(null_information)
        self.design = np.ascontiguousarray(design[:, self.retained_columns])
        self._derivatives = build_objective(likelihood, self.design, self.counts, offset)
        self.maximum = maximize_likelihood(self._derivatives, np.zeros((1, len(self.retained_columns))))
        self.covariance = invert_information(self.maximum.information)[0]
        variance_growth = np.diag(self.covariance) / np.diag(
            invert_information(null_information[np.ix_(self.retained_columns, self.retained_columns)])
        )
        has_nonzero_z = self.maximum.coefficients[0] ** 2 > _MIN_FINITE_Z**2 * np.diag(self.covariance)
        self._is_finite = (
            self.maximum.converged[0]
            & (variance_growth > 0)
            & ((variance_growth < _MAX_VARIANCE_GROWTH) | has_nonzero_z)
        )

    @property
    def loglik(self) -> float:
        return float(self.maximum.loglik[0])

    def is_identified(self, column: int) -> bool:
        """Return whether the coefficient of `column` is independent of which collinear columns are dropped."""
        order = [*np.delete(np.arange(len(self._null_information)), column), column]
        return column in self.retained_columns and len(order) - 1 in find_independent_columns(
            self._null_information[np.ix_(order, order)]
        )

    def is_finite(self, column: int) -> bool:
        return bool(self._is_finite[self.retained_columns.index(column)])

    def get_coefficient(self, column: int) -> float:
        """Return the coefficient of `column`. Under separation, only its sign is meaningful."""
        return float(self.maximum.coefficients[0, self.retained_columns.index(column)])

    def build_wald_interval(self, column: int, scale: Scale) -> WaldInterval:
        index = self.retained_columns.index(column)
        covariance = self.covariance
        if isinstance(self.likelihood, PseudoValues):
            influence = self._compute_influence(self.likelihood)
            covariance = influence @ influence.T
        return WaldInterval(scale, self.get_coefficient(column), math.sqrt(covariance[index, index]))

    def compute_wald_p(self, column_count: int) -> float:
        """Return the p-value of the joint Wald test that the last `column_count` retained coefficients are 0."""
        coefficients, covariance = (
            self.maximum.coefficients[0, -column_count:],
            self.covariance[-column_count:, -column_count:],
        )
        return compute_chi_squared_p(float(coefficients @ invert_information(covariance) @ coefficients), column_count)

    def _compute_influence(self, likelihood: PseudoValues) -> FloatArray:
        """Return each patient's influence on each coefficient under `likelihood`, indexed (coefficient, patient)."""
        residual, gradient = likelihood.compute_residuals(
            compute_linear_predictor(self.design, self.maximum.coefficients)
        )
        return self.covariance @ (self.design[0] * residual * gradient * likelihood.weights)

    def build_likelihood_interval(self, column: int, scale: Scale) -> Interval:
        """Return an interval for the coefficient of `column` that stays calibrated with few events or a small group.

        `scale` is the scale of its limits.
        """
        index = self.retained_columns.index(column)
        if isinstance(self.likelihood, PseudoValues):
            influence = self._compute_influence(self.likelihood)[index]
            return EmpiricalLikelihood(self.get_coefficient(column), Influence(influence, np.zeros(1)))
        if not self.is_finite(column):
            start = replace(self._fit_penalised()[1], loglik=self.maximum.loglik)
            return SeparatedProfile(self._derivatives, start, index, scale, int(np.sign(self.get_coefficient(column))))
        is_discrete = len(np.unique(self.design[0, index])) <= _MAX_DISCRETE_VALUES
        finite_nuisance = np.flatnonzero(np.delete(self._is_finite, index)).tolist()
        return ModifiedProfile(self._derivatives, self.maximum, index, scale, is_discrete, finite_nuisance)

    def linearize(self, column: int, value: float) -> Term:
        """Return the one-step estimate of the coefficient of `column` from `value`, with the others profiled out."""
        index = self.retained_columns.index(column)
        zero_coefficients = np.zeros((1, len(self.retained_columns)))
        nuisance_coefficients = fit_constrained(self._derivatives, zero_coefficients, index, value).coefficients
        _, score, information = self._derivatives(
            np.insert(nuisance_coefficients, index, value, axis=1), np.zeros(1, dtype=int)
        )
        covariance = invert_information(information)[0, index]
        dispersion = 1.0
        if isinstance(self.likelihood, PseudoValues):
            dispersion = self.build_wald_interval(column, IDENTITY_SCALE).se ** 2 / self.covariance[index, index]
        return Term(value + float(covariance @ score[0]), 1 / covariance[index], dispersion)

    def _fit_penalised(self) -> tuple[Objective, Maximum]:
        derivatives = add_firth_penalty(self._derivatives)
        return derivatives, maximize_likelihood(derivatives, np.zeros((1, len(self.retained_columns))), 1e-12)

    def fit_firth(self, column: int, scale: Scale) -> tuple[float, Interval]:
        derivatives, best_fit = self._fit_penalised()
        index = self.retained_columns.index(column)
        return float(best_fit.coefficients[0, index]), ProfileInterval(derivatives, best_fit, index, scale)
