"""Cox and logistic regression with sampling weights."""

from collections.abc import Sequence

import numpy as np
from scipy import special

from evaluations.core.data.analysis_sets import AnalysisSet
from evaluations.core.data.errors import NotEstimableError
from evaluations.core.inference.estimate_tasks import Decision, EstimateResult
from evaluations.core.inference.resampled_predictions import memoize_on_instance
from evaluations.core.stats.intervals import IDENTITY_SCALE, MAX_LOG_VALUE, Interval, Scale
from evaluations.core.stats.jackknife import JackknifeInterval, compute_dfbeta, compute_wald_test
from evaluations.core.stats.left_truncation import compute_truncated_score_residuals
from evaluations.core.stats.likelihoods import Cox
from evaluations.core.stats.newton import compute_linear_predictor
from evaluations.core.stats.regression import Regression
from registry.core.base.array_types import BoolArray, FloatArray


class WeightedInference:
    """Intervals and tests for `fit`, whose likelihood has the weights `analysis_set.weights` and the events `event`."""

    def __init__(self, analysis_set: AnalysisSet, fit: Regression, event: BoolArray) -> None:
        self.analysis_set, self.fit, self.event = analysis_set, fit, event
        weighting = "with sampling weights" if analysis_set.sampling.is_declared else "weighted to the prevalence"
        self.method = f"{weighting}, jackknife"

    def estimate_coefficient(self, column: int, scale: Scale, model: str) -> EstimateResult:
        """Return the coefficient of `column` on `scale`, with its jackknife interval. `model` names the method."""
        interval = self._build_interval(column, scale)
        index = self.fit.retained_columns.index(column)
        dispersion = interval.t_interval.se**2 / self.fit.covariance[index, index]
        reported_interval: Interval = interval
        decision = None
        if self.analysis_set.sampling.is_declared:
            # The correction for skewness keeps each tail below alpha / 2, but covers more often than it states.
            reported_interval = interval.t_interval
            decision = Decision("Jackknife, corrected for skewness", lambda: interval)
        return EstimateResult(
            scale.inverse(interval.center),
            f"{model}, {self.method}",
            reported_interval,
            reported_interval.compute_p_value(scale.inverse(0)),
            decision=decision,
            linearization=lambda value: self.fit.linearize(column, value)._replace(dispersion=dispersion),
        )

    def compute_joint_test(self, columns: Sequence[int]) -> tuple[float, int, float]:
        """Return the Wald statistic, df and p-value for the coefficients of `columns` all being 0."""
        intervals = [self._build_interval(column, IDENTITY_SCALE) for column in columns]
        statistic, p_value = compute_wald_test(
            np.array([interval.center for interval in intervals]),
            np.column_stack([interval.dfbeta for interval in intervals]),
        )
        return statistic, len(columns), intervals[0].compute_p_value(0) if len(columns) == 1 else p_value

    def _build_interval(self, column: int, scale: Scale) -> JackknifeInterval:
        if not self.fit.is_identified(column):
            raise NotEstimableError("The term is constant, or collinear with the strata and the other terms.")
        if not self.fit.is_finite(column) or abs(self.fit.get_coefficient(column)) > MAX_LOG_VALUE:
            raise NotEstimableError("The weighted coefficient is infinite (separation), so it has no valid variance.")
        dfbeta = self._compute_dfbeta()[:, self.fit.retained_columns.index(column)]
        if not 1e-12 < np.linalg.norm(dfbeta) < np.inf:
            raise NotEstimableError("The jackknife variance of the weighted coefficient is degenerate.")
        return JackknifeInterval(scale, self.fit.get_coefficient(column), dfbeta)

    @memoize_on_instance
    def _compute_dfbeta(self) -> FloatArray:
        analysis_set, fit = self.analysis_set, self.fit
        design, linear_predictor = fit.design[0], compute_linear_predictor(fit.design, fit.maximum.coefficients)[0]
        if isinstance(fit.likelihood, Cox):
            stratum = fit.likelihood.stratum
            residuals = compute_truncated_score_residuals(
                analysis_set.entry,
                analysis_set.years,
                self.event,
                stratum,
                analysis_set.weights,
                design,
                linear_predictor,
            )
        else:
            residuals = (design * analysis_set.weights * (self.event - special.expit(linear_predictor))).T
        return compute_dfbeta(fit, residuals)
