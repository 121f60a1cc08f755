"""Hazard and odds ratios: stratified Cox, adjusted logistic, or conditional logistic regression."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from evaluations.core.data.analysis_sets import AnalysisSet
from evaluations.core.data.errors import NotEstimableError
from evaluations.core.inference.estimate_tasks import Decision, EstimateResult
from evaluations.core.inference.matched_sets import CONDITIONAL_METHOD, build_conditional_likelihood
from evaluations.core.inference.weighted_regression import WeightedInference
from evaluations.core.stats.empirical_likelihood import EMPIRICAL_LIKELIHOOD_METHOD
from evaluations.core.stats.intervals import LOG_SCALE, MAX_LOG_VALUE, Scale, compute_chi_squared_p
from evaluations.core.stats.likelihoods import Likelihood, PseudoValues
from evaluations.core.stats.regression import Regression
from registry.core.base.array_types import FloatArray, IntArray


def estimate_coefficient(fit: Regression, column: int, scale: Scale, model: str) -> EstimateResult:
    """Return the coefficient of `column` with a Wald interval or, if it is infinite, with Firth's profile limits.

    `fit` is the regression, `scale` is the scale of the result, and `model` names the method.
    """
    result = _estimate_coefficient(fit, column, scale, model)
    method = EMPIRICAL_LIKELIHOOD_METHOD if isinstance(fit.likelihood, PseudoValues) else "Modified profile likelihood"
    decision = Decision(method, partial(fit.build_likelihood_interval, column, scale))
    return replace(result, decision=decision, linearization=partial(fit.linearize, column))


def _estimate_coefficient(fit: Regression, column: int, scale: Scale, model: str) -> EstimateResult:
    if not fit.is_identified(column):
        raise NotEstimableError("The term is constant, or collinear with the strata and the other terms.")
    if fit.is_finite(column):
        wald_interval = fit.build_wald_interval(column, scale)
        estimate = _back_transform(wald_interval.center, scale)
        return EstimateResult(
            estimate, f"{model}, Wald", wald_interval, wald_interval.compute_p_value(scale.inverse(0))
        )
    if isinstance(fit.likelihood, PseudoValues):
        raise NotEstimableError("The regression on pseudo-values does not converge.")
    center, profile = fit.fit_firth(column, scale)
    method = f"{model}, with Firth's penalty because of separation, profile limits"
    return EstimateResult(_back_transform(center, scale), method, profile, profile.compute_p_value(scale.inverse(0)))


def _back_transform(center: float, scale: Scale) -> float:
    if scale is LOG_SCALE and abs(center) > MAX_LOG_VALUE:
        raise NotEstimableError("The ratio overflows, possibly because of extreme outliers in the score.")
    return scale.inverse(center)


class EffectModel:
    """A stratified regression on an analysis set with no missing strata. Column indices refer to `columns`."""

    def __init__(self, analysis_set: AnalysisSet, columns: Sequence[FloatArray], *, by_arm: bool = True) -> None:
        analysis_set.require_events()
        stratum = analysis_set.compute_strata(by_arm=by_arm)
        is_weighted = analysis_set.sampling.needs_weights and not analysis_set.sampling.compares_within_sets
        if analysis_set.sampling.compares_within_sets:
            design = np.reshape(columns, (len(columns), len(analysis_set)))
            self.fit = Regression(build_conditional_likelihood(analysis_set, stratum), design)
            self.model = CONDITIONAL_METHOD
        else:
            weights = analysis_set.weights if is_weighted else np.ones(len(analysis_set))
            self.fit, self.model = analysis_set.endpoint.type.analysis.fit_effect_model(
                analysis_set, columns, stratum, weights
            )
        self.first = self.fit.columns - len(columns)
        self.last = len(columns) - 1
        self.weighted = WeightedInference(analysis_set, self.fit, analysis_set.event) if is_weighted else None

    def estimate_ratio(self, column: int) -> EstimateResult:
        if self.weighted:
            return self.weighted.estimate_coefficient(self.first + column, LOG_SCALE, self.model)
        return estimate_coefficient(self.fit, self.first + column, LOG_SCALE, self.model)

    def compute_p(self, column: int) -> float:
        """Return the two-sided small-sample p-value of the hypothesis that the ratio of `column` is 1."""
        if not self.fit.is_identified(self.first + column):
            return 1.0
        if self.weighted:
            return self.weighted.compute_joint_test([self.first + column])[2]
        return self.fit.build_likelihood_interval(self.first + column, LOG_SCALE).compute_p_value(1)

    def compare_with_reduced_model(self, reduced_model: "EffectModel") -> tuple[float, int, float]:
        """Return χ², df and p against `reduced_model`, which has this model's first columns.

        Uses a likelihood-ratio test or, with sampling weights, under which that is invalid, a Wald test.
        """
        df = len(self.fit.retained_columns) - len(reduced_model.fit.retained_columns)
        if df < 1:
            raise NotEstimableError("The added terms are collinear with the reduced model.")
        if self.weighted:
            return self.weighted.compute_joint_test(self.fit.retained_columns[-df:])
        statistic = max(2 * (self.fit.loglik - reduced_model.fit.loglik), 0.0)
        return statistic, df, compute_chi_squared_p(statistic, df)


def estimate_interaction(
    analysis_set: AnalysisSet,
    main_effects: Sequence[FloatArray],
    products: Sequence[FloatArray],
    *,
    by_arm: bool,
    is_directional: bool = True,
) -> EstimateResult:
    """Return the hazard or odds ratio of the last of `products`, with the likelihood-ratio p-value of all of them.

    `products` are the interaction columns, and the reduced model has only the columns `main_effects`. If
    `is_directional` is true, a `significant` hypothesis also needs the last ratio to differ from 1. Otherwise any
    product's ratio may differ. If `by_arm` is true, the strata of `analysis_set` are also split by arm.
    """
    full_model = EffectModel(analysis_set, [*main_effects, *products], by_arm=by_arm)
    statistic, df, p_value = full_model.compare_with_reduced_model(
        EffectModel(analysis_set, main_effects, by_arm=by_arm)
    )
    last_ratio = full_model.estimate_ratio(full_model.last)
    method = f"{last_ratio.method}; {'Wald' if full_model.weighted else 'likelihood-ratio'} p"
    result = EstimateResult(
        last_ratio.estimate, method, last_ratio.interval, p_value, details={"chi2": statistic, "df": df}
    )
    if is_directional:
        return replace(result, decision=last_ratio.decision)

    def compute_p() -> float:
        """Return a conservative p-value: the likelihood-ratio test is liberal when subgroups have few events."""
        if full_model.weighted:
            return p_value
        return max(p_value, full_model.compute_p(full_model.last) if df == 1 else full_model.fit.compute_wald_p(df))

    decision = Decision.for_one_sided_test("Wald test" if full_model.weighted else "Likelihood-ratio test", compute_p)
    if last_ratio.decision:
        method = f"{last_ratio.decision.method}; significance at half of alpha"
        decision = replace(last_ratio.decision, method=method, compute_p=decision.compute_p)
    return replace(result, favourable=True, decision=decision)


def _build_null_model(
    analysis_set: AnalysisSet, stratum: IntArray, weights: FloatArray
) -> tuple[Likelihood, FloatArray]:
    if analysis_set.sampling.compares_within_sets:
        return build_conditional_likelihood(analysis_set, stratum), np.zeros(len(analysis_set))
    return analysis_set.endpoint.type.analysis.build_null_model(analysis_set, stratum, weights)


def build_score_test(analysis_set: AnalysisSet) -> Callable[[FloatArray], FloatArray]:
    """Return a function from predictor rows to stratified score test z values on `analysis_set` (0 if constant)."""
    stratum, unit_weights = analysis_set.compute_strata(), np.ones((1, len(analysis_set)))
    weights = analysis_set.weights if analysis_set.sampling.is_declared else unit_weights[0]
    stratum_sizes = np.bincount(stratum, weights)
    likelihood, null_predictor = _build_null_model(analysis_set, stratum, weights)

    def compute_z(predictor_rows: FloatArray) -> FloatArray:
        centered_rows = np.array(
            [row - (np.bincount(stratum, row * weights) / stratum_sizes)[stratum] for row in predictor_rows]
        )
        _, score, information = likelihood.compute_derivatives(
            centered_rows[:, None], np.repeat(null_predictor[None], len(predictor_rows), axis=0), unit_weights
        )
        return score[:, 0] / np.sqrt(np.maximum(information[:, 0, 0], 1e-9))

    return compute_z
