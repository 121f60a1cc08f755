"""The estimators of a continuous endpoint for sample size calculations, if score and measurement are jointly normal."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy import special

from evaluations.core.data.errors import NotEstimableError
from evaluations.core.sample_size.approximations import Approximation, InfluenceDistribution, NormalApproximation
from evaluations.core.sample_size.assumptions import Assumptions
from evaluations.core.stats.intervals import FISHER_SCALE, IDENTITY_SCALE, LOG_SCALE, Scale
from registry.core.base.array_types import FloatArray
from registry.core.specs.estimate_key import EstimateKey

NODE_COUNT = 61
MAX_NODE = 4.5
UNOBSERVED_RESIDUAL_FACTOR = 1.5
"""A decision interval allows for a patient whose residual is this multiple of the largest in the sample."""
MAXIMUM_QUANTILES = (np.arange(5) + 0.5) / 5
_SQUARE_SCALE = Scale(lambda x: math.copysign(x**2, x), math.sqrt, lambda x: 2 * x)
_UNEXPLAINED_SCALE = Scale(lambda x: -LOG_SCALE.forward(1 - x), lambda y: -math.expm1(-y), lambda x: 1 / (1 - x))

InfluenceFunction = Callable[[FloatArray, FloatArray], FloatArray]
"""Maps the standardised score and the standardised residual to a patient's influence."""


class ContinuousSizing:
    """The approximation of the estimate `key`. Unless the metric measures miscalibration, there is none."""

    def __init__(self, assumptions: Assumptions, key: EstimateKey, assumed_value: float | None) -> None:
        self.assumptions, self.metric, self.assumed_value = assumptions, key.metric, assumed_value
        self.endpoint_name = key.where.endpoint or assumptions.plan.endpoints[0]

    def approximate_estimate(self) -> Approximation:
        methods: dict[str, Callable[[], Approximation]] = {
            **dict.fromkeys(("pearson_r", "partial_r", "f_test"), self._approximate_correlation),
            **dict.fromkeys(("rmse", "mae"), self._approximate_error_size),
            "spearman_r": self._approximate_rank_correlation,
            "r_squared": self._approximate_r_squared,
            "ccc": self._approximate_concordance,
            "mean_error": self._approximate_mean_error,
            "calibration_slope": self._approximate_slope,
        }
        if self.metric not in methods:
            raise NotEstimableError(f"There is no sample size method for `{self.metric}` with this type of endpoint.")
        self.assumptions.require_random_sample()
        self.assumptions.record_statement(f"The score and {self.endpoint_name} are jointly normal.")
        return methods[self.metric]()

    @cached_property
    def _standard_deviations(self) -> tuple[float, float]:
        """Return the planned standard deviations of the score and of the measurement."""
        assumptions, name = self.assumptions, self.endpoint_name
        assumptions.require_score_distribution()
        measurement = assumptions.require_value(
            assumptions.planned.measurement.get(name), f"measurement.{name}", f"the distribution of {name}"
        )
        assumptions.record_statement(f"The SD of {name} is {measurement.sd:g}.")
        return float(assumptions.get_score_points(None).score.std()), measurement.sd

    def _compute_residual_sd(self, slope: float = 1.0) -> float:
        score_sd, measurement_sd = self._standard_deviations
        if abs(slope) * score_sd >= measurement_sd:
            raise NotEstimableError("The score's SD, multiplied by the calibration slope, must be below the outcome's.")
        return math.sqrt(measurement_sd**2 - (slope * score_sd) ** 2)

    def _compute_explained_fraction(self) -> float:
        return 1 - (self._compute_residual_sd() / self._standard_deviations[1]) ** 2

    def _get_value(self, compute_default: Callable[[], float]) -> float:
        return compute_default() if self.assumed_value is None else self.assumed_value

    def _require_positive_fraction(self, value: float) -> float:
        if not 0 < value < 1:
            raise NotEstimableError(f"For a calibrated score, `assume` must be between 0 and 1, got {value:g}.")
        return value

    def _approximate_correlation(self) -> Approximation:
        if self.metric != "pearson_r" and self.assumed_value is None:
            raise NotEstimableError("The calculation needs an assumed true value, `assume`.")
        correlation = self._get_value(lambda: math.sqrt(self._compute_explained_fraction()))
        if not -1 < correlation < 1:
            raise NotEstimableError(f"`assume` must be a correlation, got {correlation:g}.")

        def compute_influence(score: FloatArray, residual: FloatArray) -> FloatArray:
            outcome = _combine_outcome(correlation, score, residual)
            return (score * outcome - correlation * (score**2 + outcome**2) / 2) / (1 - correlation**2)

        # A numeric covariate is a spline with two terms.
        covariate_terms = 0 if self.metric == "pearson_r" else 2 * len(self.assumptions.plan.covariates)
        approximation = _approximate_statistic(correlation, compute_influence, FISHER_SCALE)
        return replace(approximation, parameter_count=3 + covariate_terms)

    def _approximate_rank_correlation(self) -> Approximation:
        value = self._get_value(lambda: 6 / math.pi * math.asin(math.sqrt(self._compute_explained_fraction()) / 2))
        # This is Bonett and Wright's (2000) variance.
        sd = math.sqrt(1 + value**2 / 2)
        return NormalApproximation(value=value, sd=sd, scale=FISHER_SCALE, parameter_count=3, has_t_interval=True)

    def _approximate_r_squared(self) -> Approximation:
        r_squared = self._require_positive_fraction(self._get_value(self._compute_explained_fraction))
        return _approximate_statistic(
            r_squared,
            lambda score, residual: _combine_outcome(math.sqrt(r_squared), score, residual) ** 2 - residual**2,
            _UNEXPLAINED_SCALE,
        )

    def _approximate_concordance(self) -> Approximation:
        concordance = self._require_positive_fraction(
            self._get_value(lambda: 2 / (1 + 1 / self._compute_explained_fraction()))
        )
        r_squared = concordance / (2 - concordance)

        def compute_influence(score: FloatArray, residual: FloatArray) -> FloatArray:
            correlation = math.sqrt(r_squared)
            covariance_change = correlation * score * _combine_outcome(correlation, score, residual) - r_squared
            error_change = residual**2 - 1
            return ((4 * covariance_change + (1 - r_squared) * error_change) / (1 + 3 * r_squared) - error_change) / 2

        return _approximate_statistic(concordance, compute_influence, FISHER_SCALE)

    def _approximate_error_size(self) -> Approximation:
        mean_size = math.sqrt(2 / math.pi)
        if self.metric == "mae":
            mae = self._get_value(lambda: mean_size * self._compute_residual_sd())
            approximation = _approximate_statistic(
                mae, lambda _, residual: mae * (np.abs(residual) / mean_size - 1), IDENTITY_SCALE
            )
        else:
            rmse = self._get_value(self._compute_residual_sd)
            approximation = _approximate_statistic(rmse, lambda _, residual: rmse**2 * (residual**2 - 1), _SQUARE_SCALE)
        sd = approximation.sd / approximation.scale.derivative(approximation.value) / approximation.value
        return replace(approximation, sd=sd, scale=LOG_SCALE)

    def _approximate_mean_error(self) -> Approximation:
        residual_sd = self._compute_residual_sd()
        approximation = _approximate_statistic(
            self.assumed_value or 0.0, lambda _, residual: residual_sd * residual, IDENTITY_SCALE
        )
        return replace(approximation, parameter_count=1, has_t_interval=True)

    def _approximate_slope(self) -> Approximation:
        slope = self._get_value(lambda: 1.0)
        sd = self._compute_residual_sd(slope) / self._standard_deviations[0]
        approximation = _approximate_statistic(slope, lambda score, residual: sd * score * residual, IDENTITY_SCALE)
        return replace(approximation, parameter_count=2, has_t_interval=True)


def _combine_outcome(correlation: float, score: FloatArray, residual: FloatArray) -> FloatArray:
    return correlation * score + math.sqrt(1 - correlation**2) * residual


def _approximate_statistic(value: float, compute_influence: InfluenceFunction, scale: Scale) -> NormalApproximation:
    """Return the approximation of a statistic with the true `value`, whose influence function is on `scale`."""
    nodes = np.linspace(-MAX_NODE, MAX_NODE, NODE_COUNT)
    score, residual = (grid.ravel() for grid in np.meshgrid(nodes, nodes))
    # A sample of a few hundred patients has none outside this disc.
    is_included = score**2 + residual**2 <= MAX_NODE**2
    score, residual = score[is_included], residual[is_included]
    masses = np.exp(-(score**2 + residual**2) / 2)
    masses /= masses.sum()

    def compute_unobserved_influence(patient_count: float) -> FloatArray:
        largest_residuals = special.ndtri((1 + MAXIMUM_QUANTILES ** (1 / max(patient_count, 1))) / 2)
        residuals = UNOBSERVED_RESIDUAL_FACTOR * largest_residuals[:, None] * np.array([-1, 1, -1, 1])
        return compute_influence(np.array([-1.0, -1, 1, 1]), residuals)

    values = compute_influence(score, residual)
    influence = InfluenceDistribution(
        masses, values - masses @ values, scale=scale, compute_unobserved_values=compute_unobserved_influence
    )
    return NormalApproximation(value=value, sd=math.sqrt(influence.variance), scale=scale, influence=influence)
