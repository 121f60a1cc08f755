"""The likelihoods that Prespec maximises, each with its first two derivatives.

A design is indexed (resample, column, patient), and counts (resample, patient). Either may have a single row, which is
broadcast. A count of 2 gives exactly what two copies of that patient would, ties included.
"""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from evaluations.core.stats.jit import compile_kernel
from evaluations.core.stats.risk_sets import RiskSetOrder, RiskSetSums, build_risk_set_order, compute_risk_set_sums
from registry.core.base.array_types import BoolArray, FloatArray, IntArray


class Derivatives(NamedTuple):
    loglik: FloatArray
    score: FloatArray
    information: FloatArray


class Likelihood(Protocol):
    def compute_derivatives(self, design: FloatArray, predictor: FloatArray, counts: FloatArray) -> Derivatives:
        """Return the log-likelihood, score and information for the columns of `design`.

        They are evaluated at the linear predictor `predictor`. `counts` holds each patient's frequency in each
        resample.
        """

    def compute_risk(
        self, predictor: FloatArray, counts: FloatArray, new_predictor: FloatArray | None = None
    ) -> FloatArray:
        """Return each patient's risk under the fit with the linear predictor `predictor` and the frequencies `counts`.

        If `new_predictor` is given, return the risk at its values instead. The model must then be unstratified.
        """


@compile_kernel
def _compute_cross_products(
    design: FloatArray, residual: FloatArray, variance: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return the score X @ `residual` and the information X @ diag(`variance`) @ X.T for each resample.

    X is the resample's matrix in `design`, indexed (column, patient).
    """
    row_count, (column_count, patient_count) = len(residual), design.shape[1:]
    score, information = np.empty((row_count, column_count)), np.empty((row_count, column_count, column_count))
    weighted_column = np.empty(patient_count)
    for row in range(row_count):
        x = design[row % len(design)]
        for j in range(column_count):
            total = 0.0
            for i in range(patient_count):
                total += x[j, i] * residual[row, i]
                weighted_column[i] = x[j, i] * variance[row, i]
            score[row, j] = total
            for k in range(j + 1):
                total = 0.0
                for i in range(patient_count):
                    total += weighted_column[i] * x[k, i]
                information[row, j, k] = information[row, k, j] = total
    return score, information


@dataclass(frozen=True)
class Logistic:
    case: BoolArray
    weights: FloatArray

    def compute_derivatives(self, design: FloatArray, predictor: FloatArray, counts: FloatArray) -> Derivatives:
        sign = np.where(self.case, 1.0, -1.0)
        weights = counts * self.weights
        inverse_odds = np.exp(np.minimum(predictor * -sign, 700))
        observed_probability = 1 / (1 + inverse_odds)
        weighted_error = weights * inverse_odds * observed_probability
        return Derivatives(
            np.vecdot(weights, np.log(observed_probability)),
            *_compute_cross_products(design, weighted_error * sign, weighted_error * observed_probability),
        )

    def compute_risk(
        self, predictor: FloatArray, counts: FloatArray, new_predictor: FloatArray | None = None
    ) -> FloatArray:
        return 1 / (1 + np.exp(-(predictor if new_predictor is None else new_predictor)))


@dataclass(frozen=True)
class PseudoValues:
    """Least squares on pseudo-values of the cumulative incidence, through a complementary log-log link."""

    values: FloatArray
    weights: FloatArray

    def compute_derivatives(self, design: FloatArray, predictor: FloatArray, counts: FloatArray) -> Derivatives:
        residual, gradient = self.compute_residuals(predictor)
        weights = counts * self.weights
        products = _compute_cross_products(design, weights * gradient * residual, weights * gradient**2)
        return Derivatives(-np.vecdot(weights, residual**2) / 2, *products)

    def compute_residuals(self, predictor: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the pseudo-values minus the fitted risks, and the derivative of those risks in `predictor`."""
        hazard = np.exp(np.minimum(predictor, 30))
        survival = np.exp(-hazard)
        return self.values - 1 + survival, hazard * survival

    def compute_risk(
        self, predictor: FloatArray, counts: FloatArray, new_predictor: FloatArray | None = None
    ) -> FloatArray:
        return -np.expm1(-np.exp(predictor if new_predictor is None else new_predictor))


@dataclass(frozen=True)
class Cox:
    """The partial likelihood with Efron's ties, within strata."""

    risk_order: RiskSetOrder
    stratum: IntArray
    time_multipliers: FloatArray
    """A multiplier of each event time's terms; 1 except in tests of proportional hazards."""

    @classmethod
    def from_outcomes(cls, years: FloatArray, event: BoolArray, stratum: IntArray, weights: FloatArray) -> "Cox":
        """Build the likelihood from each patient's follow-up `years`, `event` indicator, `stratum` and `weights`."""
        return cls(build_risk_set_order(years, event, stratum, weights), stratum, np.ones(len(years)))

    def compute_derivatives(self, design: FloatArray, predictor: FloatArray, counts: FloatArray) -> Derivatives:
        sums = self._compute_sums(design, predictor, counts)
        score, squares = _compute_cross_products(design, sums.residual, sums.expected)
        return Derivatives(sums.loglik, score, squares - sums.mean_squares)

    def compute_risk(
        self, predictor: FloatArray, counts: FloatArray, new_predictor: FloatArray | None = None
    ) -> FloatArray:
        """Return the risk by the last event time, from Efron's baseline hazard as in R's `survfit`.

        The baseline hazard is estimated from the linear predictor `predictor` and the frequencies `counts`. The risk is
        evaluated at `new_predictor` if it is given, and otherwise at `predictor`.
        """
        log_baseline = self._compute_sums(np.empty((1, 0, len(self.stratum))), predictor, counts).log_baseline
        return -np.expm1(
            -np.exp(
                log_baseline[:, self.stratum] + predictor if new_predictor is None else log_baseline + new_predictor
            )
        )

    @np.errstate(over="ignore")
    def _compute_sums(self, design: FloatArray, predictor: FloatArray, counts: FloatArray) -> RiskSetSums:
        return compute_risk_set_sums(
            self.risk_order, design, predictor, np.exp(predictor), counts, self.time_multipliers
        )
