"""Calibration: agreement between predicted and observed risks."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from evaluations.core.analyses.absolute_risk import build_exact_interval, compute_observed_risk, count_events
from evaluations.core.data.analysis_sets import AnalysisSet
from evaluations.core.data.errors import NotEstimableError
from evaluations.core.inference import design_proportions
from evaluations.core.inference.effect_estimates import estimate_coefficient
from evaluations.core.inference.estimate_tasks import (
    BootstrapStatistic,
    Decision,
    EstimateResult,
    EstimateTask,
    TaskOutput,
    declare_model_estimate,
)
from evaluations.core.inference.influence import compute_class_mean_influence, compute_mean_influence
from evaluations.core.inference.prediction_models import LockedModel
from evaluations.core.inference.resampled_predictions import (
    PredictionModel,
    Predictions,
    WeightedPredictions,
    get_apparent_predictions,
    memoize_on_instance,
)
from evaluations.core.inference.weighted_regression import WeightedInference
from evaluations.core.stats.empirical_likelihood import Influence
from evaluations.core.stats.intervals import IDENTITY_SCALE, LOG_SCALE, ClopperPearson, WaldInterval
from evaluations.core.stats.likelihoods import Cox, Likelihood
from evaluations.core.stats.newton import (
    EXACT_TOLERANCE,
    RESAMPLE_TOLERANCE,
    build_objective,
    compute_linear_predictor,
    maximize_likelihood,
)
from evaluations.core.stats.quantiles import compute_weighted_quantiles
from evaluations.core.stats.regression import Regression
from evaluations.core.stats.splines import compute_spline_knots, compute_spline_term
from evaluations.core.stats.survival import compute_incidence_influence
from registry.core.base.array_types import FloatArray

RISK_EPSILON = 1e-8
"""Replaces a risk of exactly 0 before the link function, so that the patient is not dropped."""
OE_VARIANCE_OFFSET = 4
"""An event count added to both variances in the O/E design effect, which is then near 1 if events are few."""


def declare_estimates(analysis_set: AnalysisSet) -> Iterator[EstimateTask]:
    for subset in (analysis_set, *analysis_set.split_by_arm()):
        yield from declare_model_estimates(LockedModel(subset))


def declare_model_estimates(model: PredictionModel) -> Iterator[EstimateTask]:
    if not model.predicts_risk:
        return
    yield declare_model_estimate(
        "brier", model, _build_risk_statistic, compute_brier, "Brier score", compute_brier_influence
    )
    yield declare_model_estimate(
        "scaled_brier",
        model,
        _build_two_class_statistic,
        _compute_scaled_brier,
        "Scaled Brier score",
        _compute_scaled_influence,
    )
    yield declare_model_estimate(
        "discrimination_slope",
        model,
        _build_two_class_statistic,
        compute_discrimination_slope,
        "Difference in mean risk",
        compute_slope_influence,
    )
    yield from declare_calibration_in_the_large(model)
    yield declare_model_estimate("calibration_intercept", model, _estimate_intercept)
    for summary_index, metric in enumerate(("ici", "e50", "e90")):
        yield declare_model_estimate(metric, model, _estimate_calibration_error, summary_index)


def declare_calibration_in_the_large(model: PredictionModel) -> Iterator[EstimateTask]:
    if model.predicts_risk:
        yield declare_model_estimate("oe_ratio", model, _estimate_oe_ratio)
        yield declare_model_estimate("calibration_slope", model, _estimate_slope)


def _build_risk_statistic(
    model: PredictionModel,
    statistic: Callable[[WeightedPredictions], FloatArray],
    name: str,
    influence: Callable[[WeightedPredictions], Influence] | None,
) -> BootstrapStatistic:
    model.analysis_set.require_absolute_risks()
    return BootstrapStatistic(
        statistic,
        (model,),
        name + ", censoring-weighted" * model.analysis_set.endpoint.type.has_censoring,
        influence=influence,
    )


def _build_two_class_statistic(
    model: PredictionModel,
    statistic: Callable[[WeightedPredictions], FloatArray],
    name: str,
    influence: Callable[[WeightedPredictions], Influence] | None = None,
) -> BootstrapStatistic:
    model.analysis_set.require_both_classes()
    return _build_risk_statistic(model, statistic, name, influence)


@memoize_on_instance
def compute_brier(weighted_predictions: WeightedPredictions) -> FloatArray:
    return (
        np.vecdot(
            weighted_predictions.weighted.ipcw_weights,
            (weighted_predictions.predictions.risk - weighted_predictions.analysis_set.case) ** 2,
        )
        / weighted_predictions.weighted.total
    )


def _compute_scaled_brier(weighted_predictions: WeightedPredictions) -> FloatArray:
    return 1 - compute_brier(weighted_predictions) / (
        weighted_predictions.weighted.observed * (1 - weighted_predictions.weighted.observed)
    )


@memoize_on_instance
def compute_discrimination_slope(weighted_predictions: WeightedPredictions) -> FloatArray:
    cases, controls, risk = (
        weighted_predictions.weighted.cases,
        weighted_predictions.weighted.controls,
        weighted_predictions.predictions.risk,
    )
    return np.vecdot(cases, risk) / cases.sum(axis=1) - np.vecdot(controls, risk) / controls.sum(axis=1)


def compute_brier_influence(weighted_predictions: WeightedPredictions) -> Influence:
    risk = weighted_predictions.predictions.risk[0]
    return compute_mean_influence(weighted_predictions, (1 - risk) ** 2, risk**2)


def _compute_scaled_influence(weighted_predictions: WeightedPredictions) -> Influence:
    risk, observed_risk = weighted_predictions.predictions.risk[0], float(weighted_predictions.weighted.observed[0])
    variance = observed_risk * (1 - observed_risk)
    variance_term = float(compute_brier(weighted_predictions)[0]) * (1 - 2 * observed_risk) / variance
    return compute_mean_influence(
        weighted_predictions, (variance_term - (1 - risk) ** 2) / variance, -(risk**2) / variance
    )


def compute_slope_influence(weighted_predictions: WeightedPredictions) -> Influence:
    """Return each patient's influence on the discrimination slope of `weighted_predictions`."""
    return compute_class_mean_influence(weighted_predictions, weighted_predictions.predictions.risk[0], (1, -1))


def compute_expected_risk(weighted_predictions: WeightedPredictions) -> FloatArray:
    return (
        np.vecdot(weighted_predictions.weighted.weights, weighted_predictions.predictions.risk)
        / weighted_predictions.weighted.total
    )


def compute_oe_ratio(weighted_predictions: WeightedPredictions) -> FloatArray:
    return weighted_predictions.weighted.observed / compute_expected_risk(weighted_predictions)


def _estimate_oe_ratio(model: PredictionModel) -> TaskOutput:
    analysis_set = model.analysis_set
    analysis_set.require_absolute_risks()
    if analysis_set.sampling.is_declared and not model.is_fitted:
        return design_proportions.estimate_oe_ratio(analysis_set, get_apparent_predictions(model).predictions.risk[0])
    if model.is_fitted or analysis_set.sampling.is_outcome_dependent:
        return BootstrapStatistic(compute_oe_ratio, (model,), "Observed / expected")
    expected = float(compute_expected_risk(get_apparent_predictions(model))[0])
    if not expected:
        raise NotEstimableError("Every predicted risk is 0.")
    observed_risk = compute_observed_risk(analysis_set)
    ratio = observed_risk.risk / expected
    counts = count_events(analysis_set, True, expected)
    if interval := WaldInterval.from_estimate(ratio, observed_risk.se / expected, LOG_SCALE):
        decision = Decision("Clopper-Pearson", partial(_build_oe_interval, model, ratio, expected), is_exact=True)
        return EstimateResult(
            ratio, "Observed / expected, on the log scale", interval, decision=decision, linearization=counts
        )
    exact_interval = ClopperPearson(observed_risk.risk, observed_risk.known_count, expected)
    return EstimateResult(ratio, "Observed / expected, Clopper-Pearson", exact_interval, linearization=counts)


def _build_oe_interval(model: PredictionModel, ratio: float, expected: float) -> ClopperPearson:
    """Return the Clopper-Pearson interval of `ratio`, the observed (O) over the expected (E) risk.

    E is `expected`, the risk that `model` predicts on average. The effective sample size is that of O − `ratio` × E.
    That difference varies less than a binomial O if the risks predict the outcome, and more if they are mostly noise.
    """
    analysis_set, risk = model.analysis_set, get_apparent_predictions(model).predictions.risk[0]
    observed_influence = len(analysis_set) * compute_incidence_influence(
        analysis_set.case, analysis_set.has_any_event_by_horizon, analysis_set.weights
    )
    observed_variance, difference_variance = (
        float(influence @ influence) + OE_VARIANCE_OFFSET
        for influence in (observed_influence, observed_influence - ratio * (risk - expected))
    )
    return build_exact_interval(analysis_set, True, expected).scale_trials(observed_variance / difference_variance)


def clip_risk(risk: FloatArray) -> FloatArray:
    """Clip values of `risk` that are exactly 0 or 1 into (0, 1), never making them less extreme than another value."""
    min_risk = risk.min(axis=-1, where=risk > 0, initial=RISK_EPSILON, keepdims=True)
    max_risk = risk.max(axis=-1, where=risk < 1, initial=1 - RISK_EPSILON, keepdims=True)
    return np.clip(risk, min_risk, max_risk)


def apply_link(analysis_set: AnalysisSet, risk: FloatArray) -> FloatArray:
    """Return `risk` on the scale of the linear predictor for the endpoint of `analysis_set`, such as the logit."""
    return analysis_set.endpoint.type.analysis.apply_link(clip_risk(risk))


@memoize_on_instance
def _compute_linked_risk(predictions: Predictions) -> FloatArray:
    return apply_link(predictions.analysis_set, predictions.risk)


@memoize_on_instance
def _build_likelihood(analysis_set: AnalysisSet, *, weighted: bool) -> Likelihood:
    """Return the likelihood of a calibration model on `analysis_set`, which is never stratified or adjusted.

    It uses the sampling weights only if `weighted` is true.
    """
    weights = analysis_set.weights if weighted else np.ones(len(analysis_set))
    stratum = np.zeros(len(analysis_set), dtype=np.int64)
    return analysis_set.endpoint.type.analysis.build_risk_likelihood(analysis_set, stratum, weights)


def _build_design(analysis_set: AnalysisSet, *terms: FloatArray) -> FloatArray:
    has_baseline = isinstance(_build_likelihood(analysis_set, weighted=True), Cox)
    return np.stack([*terms] if has_baseline else [np.ones_like(terms[0]), *terms], axis=1)


def _fit_coefficients(
    weighted_predictions: WeightedPredictions,
    likelihood: Likelihood,
    design: FloatArray,
    start: FloatArray,
    offset: FloatArray | None = None,
) -> FloatArray:
    counts = weighted_predictions.weighted.counts
    start = np.repeat(start, max(len(weighted_predictions.predictions.score), len(counts)), axis=0)
    fit = maximize_likelihood(
        build_objective(likelihood, design, counts, offset),
        start,
        RESAMPLE_TOLERANCE if weighted_predictions.original else EXACT_TOLERANCE,
    )
    return np.where(fit.converged[:, None], fit.coefficients, np.nan)


def _build_slope_likelihood(analysis_set: AnalysisSet) -> Likelihood:
    """Return the likelihood of the calibration slope on `analysis_set`.

    Weights that depend only on the outcome are omitted, because they shift only the intercept.
    """
    sampling = analysis_set.sampling
    return _build_likelihood(analysis_set, weighted=sampling.has_unequal_weights or not sampling.is_outcome_dependent)


@memoize_on_instance
def _fit_slope_coefficients(weighted_predictions: WeightedPredictions) -> FloatArray:
    design = _build_design(weighted_predictions.analysis_set, _compute_linked_risk(weighted_predictions.predictions))
    start = (
        _fit_slope_coefficients(weighted_predictions.original)
        if weighted_predictions.original
        else np.zeros((1, design.shape[1]))
    )
    return _fit_coefficients(
        weighted_predictions, _build_slope_likelihood(weighted_predictions.analysis_set), design, start
    )


def compute_calibration_slope(weighted_predictions: WeightedPredictions) -> FloatArray:
    return _fit_slope_coefficients(weighted_predictions)[:, -1]


def _estimate_slope(model: PredictionModel) -> TaskOutput:
    analysis_set = model.analysis_set
    analysis_set.require_both_classes()
    if analysis_set.sampling.has_unequal_weights:
        analysis_set.require_absolute_risks()
    name = analysis_set.endpoint.type.analysis.describe_calibration_model(analysis_set)
    predictor = _compute_linked_risk(get_apparent_predictions(model).predictions)
    if np.ptp(predictor) < 1e-9:
        raise NotEstimableError("Every patient has the same predicted risk.")
    if model.is_fitted or (analysis_set.endpoint.has_competing_events and analysis_set.sampling.is_outcome_dependent):
        return BootstrapStatistic(compute_calibration_slope, (model,), name)
    design = _build_design(analysis_set, predictor - predictor.mean())[0]
    fit = Regression(_build_slope_likelihood(analysis_set), design)
    if analysis_set.sampling.has_unequal_weights:
        return WeightedInference(analysis_set, fit, analysis_set.case).estimate_coefficient(
            len(design) - 1, IDENTITY_SCALE, name
        )
    return estimate_coefficient(fit, len(design) - 1, IDENTITY_SCALE, name)


def compute_calibration_intercept(weighted_predictions: WeightedPredictions) -> FloatArray:
    likelihood, unit_weights = (
        _build_likelihood(weighted_predictions.analysis_set, weighted=True),
        np.ones((1, 1, len(weighted_predictions.analysis_set))),
    )
    return _fit_coefficients(
        weighted_predictions,
        likelihood,
        unit_weights,
        np.zeros((1, 1)),
        offset=_compute_linked_risk(weighted_predictions.predictions),
    )[:, 0]


def _estimate_intercept(model: PredictionModel) -> TaskOutput:
    analysis_set, name = model.analysis_set, "Logistic regression with logit(risk) as an offset"
    analysis_set.require_absolute_risks()
    if model.is_fitted or analysis_set.sampling.is_outcome_dependent:
        analysis_set.require_both_classes()
        return BootstrapStatistic(compute_calibration_intercept, (model,), name)
    offset = _compute_linked_risk(get_apparent_predictions(model).predictions)
    fit = Regression(_build_likelihood(analysis_set, weighted=True), np.ones((1, len(analysis_set))), offset)
    return estimate_coefficient(fit, 0, IDENTITY_SCALE, name)


@memoize_on_instance
def _build_spline_design(predictions: Predictions) -> FloatArray:
    return _build_spline_design_at(predictions, _compute_linked_risk(predictions))


def _build_spline_design_at(predictions: Predictions, predictor: FloatArray) -> FloatArray:
    knots = compute_spline_knots(_compute_linked_risk(predictions))
    return _build_design(predictions.analysis_set, predictor - knots[1], compute_spline_term(predictor, knots))


@memoize_on_instance
def _fit_spline_coefficients(weighted_predictions: WeightedPredictions) -> FloatArray:
    design = _build_spline_design(weighted_predictions.predictions)
    start = (
        _fit_spline_coefficients(weighted_predictions.original)
        if weighted_predictions.original
        else np.zeros((1, design.shape[1]))
    )
    return _fit_coefficients(
        weighted_predictions,
        _build_likelihood(weighted_predictions.analysis_set, weighted=True),
        design,
        np.nan_to_num(start),
    )


def compute_smoothed_risk(weighted_predictions: WeightedPredictions, grid: FloatArray | None = None) -> FloatArray:
    """Return the smoothed observed risk (the calibration curve) of `weighted_predictions`.

    It is evaluated at each patient's predicted risk or, if given, at the risks in `grid`.
    """
    analysis_set, coefficients = weighted_predictions.analysis_set, _fit_spline_coefficients(weighted_predictions)
    predictor = compute_linear_predictor(_build_spline_design(weighted_predictions.predictions), coefficients)
    if grid is not None:
        grid = compute_linear_predictor(
            _build_spline_design_at(weighted_predictions.predictions, apply_link(analysis_set, grid[None])),
            coefficients,
        )
    return _build_likelihood(analysis_set, weighted=True).compute_risk(
        predictor, weighted_predictions.weighted.counts, grid
    )


@memoize_on_instance
def _compute_calibration_errors(weighted_predictions: WeightedPredictions) -> FloatArray:
    """Return the mean (ICI), median (E50) and 90th percentile (E90) absolute calibration error.

    The error is the difference between the smoothed observed risk and the risk in `weighted_predictions`.
    """
    absolute_error, weights = (
        np.abs(compute_smoothed_risk(weighted_predictions) - weighted_predictions.predictions.risk),
        weighted_predictions.weighted.weights,
    )
    return np.array(
        [
            np.vecdot(absolute_error, weights) / weighted_predictions.weighted.total,
            *compute_weighted_quantiles(absolute_error, weights, [0.5, 0.9]),
        ]
    )


def _estimate_calibration_error(model: PredictionModel, summary_index: int) -> TaskOutput:
    bootstrap_statistic = _build_two_class_statistic(
        model, lambda weighted_predictions: _compute_calibration_errors(weighted_predictions)[summary_index], ""
    )
    return replace(bootstrap_statistic, method="Distance to a 3-knot spline calibration curve")
