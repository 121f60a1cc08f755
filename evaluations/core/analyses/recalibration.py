"""Recalibration: a new intercept and slope for the signature's linear predictor, and the new model's performance."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from evaluations.core.analyses import calibration, classification, discrimination
from evaluations.core.data.analysis_sets import AnalysisSet
from evaluations.core.data.errors import NotEstimableError
from evaluations.core.inference.estimate_tasks import BootstrapStatistic, EstimateTask, declare_model_estimate
from evaluations.core.inference.prediction_models import LockedModel
from evaluations.core.inference.resampled_predictions import (
    Predictions,
    WeightedPatients,
    WeightedPredictions,
    get_observed_weights,
    memoize_on_instance,
)
from evaluations.core.stats.likelihoods import Cox
from evaluations.core.stats.newton import (
    RESAMPLE_TOLERANCE,
    build_objective,
    compute_linear_predictor,
    maximize_likelihood,
)
from evaluations.core.stats.regression import Regression
from registry.core.base.array_types import FloatArray
from registry.core.specs.estimate_key import NO_FILTER

MAX_UNCENTERED_MEAN = 3
"""A predictor whose mean is more SDs than this from 0 is centred, or rounding its slope would shift every risk."""


@dataclass(frozen=True)
class RecalibratedModel:
    """The signature with an intercept, or baseline hazard, and a slope that are fitted to `analysis_set`."""

    analysis_set: AnalysisSet
    label = "recalibrated"
    is_fitted = True
    predicts_risk = True

    def predict(self, training: WeightedPatients) -> Predictions:
        fit = _fit_recalibration(self.analysis_set)
        predictor = compute_linear_predictor(fit.design, _fit_coefficients(training))
        return Predictions(self.analysis_set, predictor, fit.likelihood.compute_risk(predictor, training.counts))


def declare_estimates(analysis_set: AnalysisSet) -> Iterator[EstimateTask]:
    """Yield tasks if the plan recalibrates, and `analysis_set` is that of the main endpoint and horizon."""
    if not analysis_set.patient_table.inputs.plan.recalibrate or analysis_set.where != NO_FILTER:
        return
    level_metric = "recalibration_baseline_survival" if analysis_set.horizon else "recalibration_intercept"
    for metric in (level_metric, "recalibration_slope"):
        yield declare_model_estimate(metric, LockedModel(analysis_set), _estimate_parameter, metric)
    for analysis in (discrimination, calibration, classification):
        yield from analysis.declare_model_estimates(RecalibratedModel(analysis_set))


@memoize_on_instance
def _compute_predictor(analysis_set: AnalysisSet) -> FloatArray:
    """Return the signature's linear predictor for each row of the patient table of `analysis_set`.

    It is the step from which a logistic or Cox risk is computed, the link function of any other risk, or the score.
    """
    scores, risk_spec = analysis_set.patient_table.signature, analysis_set.patient_table.inputs.signature.risk
    if risk_spec is None:
        return scores.score
    predictor = calibration.apply_link(analysis_set, scores.risks[analysis_set.horizon])
    if risk_spec.kind == "cox" and analysis_set.horizon:
        return predictor - math.log(-math.log(risk_spec.get_baseline_survival(analysis_set.horizon)))
    return predictor


@memoize_on_instance
def _choose_center(analysis_set: AnalysisSet) -> float:
    """Return the predictor value at which the intercept of `analysis_set` is reported: 0, or its rounded mean."""
    # The complete cases give every imputed dataset the same centre.
    predictor = _compute_predictor(analysis_set)[analysis_set.patient_table.complete_cases.usable]
    mean = float(predictor.mean())
    return float(f"{mean:.3g}") if abs(mean) > MAX_UNCENTERED_MEAN * predictor.std() else 0.0


@memoize_on_instance
def _fit_recalibration(analysis_set: AnalysisSet) -> Regression:
    """Return the regression of `analysis_set` on the standardized predictor, which is the last column."""
    analysis_set.require_absolute_risks()
    analysis_set.require_both_classes()
    predictor = _compute_predictor(analysis_set)[analysis_set.rows]
    if np.ptp(predictor) < 1e-9:
        raise NotEstimableError("Every patient has the same linear predictor.")
    likelihood = analysis_set.endpoint.type.analysis.build_risk_likelihood(
        analysis_set, np.zeros(len(analysis_set), dtype=np.int64), analysis_set.weights
    )
    intercept_columns = [] if isinstance(likelihood, Cox) else [np.ones(len(predictor))]
    fit = Regression(likelihood, np.array([*intercept_columns, (predictor - predictor.mean()) / predictor.std()]))
    if not fit.is_identified(fit.columns - 1) or not fit.is_finite(fit.columns - 1):
        raise NotEstimableError("The recalibration slope is infinite: the predictor separates the outcomes.")
    return fit


@memoize_on_instance
def _fit_coefficients(training: WeightedPatients) -> FloatArray:
    """Return a row of coefficients for each resample in `training`."""
    fit = _fit_recalibration(training.analysis_set)
    if training is get_observed_weights(training.analysis_set):
        return fit.maximum.coefficients
    return maximize_likelihood(
        build_objective(fit.likelihood, fit.design, training.counts),
        np.repeat(fit.maximum.coefficients, len(training.counts), axis=0),
        RESAMPLE_TOLERANCE,
    ).coefficients


def _compute_parameter(weighted_predictions: WeightedPredictions, metric: str) -> FloatArray:
    """Return the recalibration parameter `metric` in each resample of `weighted_predictions`."""
    analysis_set, training = weighted_predictions.analysis_set, weighted_predictions.weighted
    fit, coefficients = _fit_recalibration(analysis_set), _fit_coefficients(training)
    predictor = _compute_predictor(analysis_set)[analysis_set.rows]
    if metric == "recalibration_slope":
        return coefficients[:, -1] / predictor.std()
    center_design = np.ones((1, fit.columns, 1))
    center_design[0, -1] = (_choose_center(analysis_set) - predictor.mean()) / predictor.std()
    center_predictor = compute_linear_predictor(center_design, coefficients)
    if metric == "recalibration_intercept":
        return center_predictor[:, 0]
    fitted_predictor = compute_linear_predictor(fit.design, coefficients)
    return 1 - fit.likelihood.compute_risk(fitted_predictor, training.counts, center_predictor)[:, 0]


def _estimate_parameter(model: LockedModel, metric: str) -> BootstrapStatistic:
    analysis_set = model.analysis_set
    _fit_recalibration(analysis_set)
    center = 0.0 if metric == "recalibration_slope" else _choose_center(analysis_set)
    return BootstrapStatistic(
        lambda weighted_predictions: _compute_parameter(weighted_predictions, metric),
        (model,),
        "Regression on the linear predictor" + (f" minus {center:g}" if center else ""),
        details={"center": center} if center else {},
    )
