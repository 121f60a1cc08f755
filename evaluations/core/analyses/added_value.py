"""The signature's added value over established covariates, and its comparison with a published model."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from evaluations.core.analyses import (
    calibration,
    classification,
    discrimination,
    goodness_of_fit,
    reclassification,
    within_set,
)
from evaluations.core.analyses.association import estimate_group_ratio
from evaluations.core.analyses.tradeoff import declare_tradeoff_estimate
from evaluations.core.data.analysis_sets import AnalysisSet
from evaluations.core.data.errors import NotEstimableError
from evaluations.core.inference.design_matrices import build_covariate_columns
from evaluations.core.inference.effect_estimates import EffectModel
from evaluations.core.inference.estimate_tasks import (
    BootstrapStatistic,
    Decision,
    EstimateResult,
    EstimateTask,
    TaskOutput,
    declare_estimate,
    declare_model_estimate,
)
from evaluations.core.inference.prediction_models import FittedModel, LockedModel
from evaluations.core.inference.resampled_predictions import (
    PredictionModel,
    WeightedPredictions,
    get_apparent_predictions,
    memoize_on_instance,
)
from evaluations.core.stats.empirical_likelihood import EMPIRICAL_LIKELIHOOD_METHOD, EmpiricalLikelihood, Influence
from evaluations.core.stats.intervals import IDENTITY_SCALE, WaldInterval
from registry.core.base.array_types import FloatArray


def declare_estimates(analysis_set: AnalysisSet) -> Iterator[EstimateTask]:
    patient_table, covariates = analysis_set.patient_table, analysis_set.patient_table.inputs.plan.covariates
    complete_cases = analysis_set.stratified.select_patients(patient_table.has_covariates)
    if covariates:
        yield from _declare_adjusted_estimates(complete_cases)
        established_model, extended_model = (
            FittedModel(complete_cases, "established"),
            FittedModel(complete_cases, "extended"),
        )
        yield from _declare_performance_estimates(established_model)
        yield from _declare_performance_estimates(extended_model)
        for difference in _declare_difference_estimates(
            extended_model, established_model, model=None, against="established"
        ):
            yield replace(difference, compute=partial(_compute_with_direction, difference.compute, extended_model))
    if patient_table.comparator:
        has_comparator = ~np.isnan(patient_table.comparator.score)
        paired_set = analysis_set.select_patients(has_comparator)
        yield from _declare_performance_estimates(LockedModel(paired_set, "comparator"))
        yield from _declare_difference_estimates(
            LockedModel(paired_set), LockedModel(paired_set, "comparator"), against="comparator"
        )
        if covariates:
            paired_set = complete_cases.select_patients(has_comparator)
            yield from _declare_difference_estimates(
                FittedModel(paired_set, "extended"), LockedModel(paired_set, "comparator"), against="comparator"
            )


def _compute_with_direction(compute: Callable[[], TaskOutput], extended_model: FittedModel) -> TaskOutput:
    """Return `compute()` with `reverses_score` copied from `extended_model`.

    A fitted model gains equally from a score with a reversed sign, so the gain alone has no direction.
    """
    difference = compute()
    if not isinstance(difference, BootstrapStatistic):
        return difference  # A derived estimate takes the direction from its source.
    return replace(difference, reverses_score=extended_model.reverses_score)


def _declare_performance_estimates(model: PredictionModel) -> Iterator[EstimateTask]:
    for analysis in (discrimination, calibration, goodness_of_fit, classification):
        yield from analysis.declare_model_estimates(model)


def _declare_adjusted_estimates(analysis_set: AnalysisSet) -> Iterator[EstimateTask]:
    signature, name = analysis_set.patient_table.inputs.signature, f"adjusted_{analysis_set.endpoint.type.ratio_metric}"
    yield declare_estimate("likelihood_ratio", analysis_set, _run_likelihood_ratio_test)
    if not signature.is_declared:
        yield declare_estimate(f"{name}_per_sd", analysis_set, _estimate_adjusted_ratio_per_sd)
    for code, label in list(enumerate(signature.group_labels))[1:]:
        yield declare_estimate(name, analysis_set, _estimate_adjusted_group_ratio, code, group=label)


@memoize_on_instance
def _fit_extended_model(analysis_set: AnalysisSet) -> EffectModel:
    analysis_set.require_events()
    return EffectModel(analysis_set, [*build_covariate_columns(analysis_set), analysis_set.standardized_score])


def _estimate_adjusted_ratio_per_sd(analysis_set: AnalysisSet) -> EstimateResult:
    return _fit_extended_model(analysis_set).estimate_ratio(_fit_extended_model(analysis_set).last)


def _estimate_adjusted_group_ratio(analysis_set: AnalysisSet, code: int) -> EstimateResult:
    analysis_set.require_events()
    return estimate_group_ratio(analysis_set, code, build_covariate_columns(analysis_set))


def _run_likelihood_ratio_test(analysis_set: AnalysisSet) -> EstimateResult:
    extended_model = _fit_extended_model(analysis_set)
    statistic, df, p_value = extended_model.compare_with_reduced_model(
        EffectModel(analysis_set, build_covariate_columns(analysis_set))
    )
    is_favourable = extended_model.fit.get_coefficient(extended_model.first + extended_model.last) > 0
    if extended_model.weighted:
        method = f"{extended_model.model}, {extended_model.weighted.method} Wald test"
        return EstimateResult(statistic, method, p=p_value, favourable=is_favourable, details={"df": df})
    decision = Decision(
        "Modified signed likelihood root", compute_p=lambda: max(p_value, extended_model.compute_p(extended_model.last))
    )
    method = f"{extended_model.model}, likelihood ratio"
    return EstimateResult(statistic, method, p=p_value, favourable=is_favourable, details={"df": df}, decision=decision)


def _declare_difference_estimates(
    new_model: PredictionModel, old_model: PredictionModel, **filter_fields: str | None
) -> Iterator[EstimateTask]:
    yield declare_model_estimate("delta_auc", new_model, _estimate_delta_auc, old_model, **filter_fields)
    yield declare_model_estimate("delta_harrell_c", new_model, _estimate_delta_harrell_c, old_model, **filter_fields)
    if not (new_model.predicts_risk and old_model.predicts_risk):
        return
    yield declare_model_estimate(
        "delta_brier",
        new_model,
        _estimate_delta_risk_metric,
        old_model,
        calibration.compute_brier,
        calibration.compute_brier_influence,
        **filter_fields,
    )
    for threshold in new_model.analysis_set.patient_table.inputs.plan.thresholds:
        gain_task = declare_model_estimate(
            "delta_net_benefit",
            new_model,
            _estimate_delta_net_benefit,
            old_model,
            threshold,
            threshold=threshold,
            **filter_fields,
        )
        yield from (gain_task, declare_tradeoff_estimate(gain_task))
    yield from reclassification.declare_reclassification_estimates(new_model, old_model, **filter_fields)
    yield declare_model_estimate(
        "idi",
        new_model,
        _estimate_delta_risk_metric,
        old_model,
        calibration.compute_discrimination_slope,
        calibration.compute_slope_influence,
        **filter_fields,
    )


def _build_difference(
    function: Callable[..., Any], *arguments: float
) -> Callable[[WeightedPredictions, WeightedPredictions], Any]:
    """Return a function of two `WeightedPredictions`: `function` of the first minus `function` of the second.

    `arguments` are passed to both calls.
    """
    return lambda first_predictions, second_predictions: (
        function(first_predictions, *arguments) - function(second_predictions, *arguments)
    )


def _build_paired_statistic(
    new_model: PredictionModel,
    old_model: PredictionModel,
    statistic: Callable[[WeightedPredictions], FloatArray],
    influence: Callable[[WeightedPredictions], Influence],
) -> BootstrapStatistic:
    return BootstrapStatistic(
        _build_difference(statistic),
        (new_model, old_model),
        "Paired difference",
        influence=_build_difference(influence),
    )


def _estimate_delta_risk_metric(
    new_model: PredictionModel,
    old_model: PredictionModel,
    statistic: Callable[[WeightedPredictions], FloatArray],
    influence: Callable[[WeightedPredictions], Influence],
) -> BootstrapStatistic:
    new_model.analysis_set.require_absolute_risks()
    return _build_paired_statistic(new_model, old_model, statistic, influence)


def _estimate_delta_net_benefit(
    new_model: PredictionModel, old_model: PredictionModel, threshold: float
) -> BootstrapStatistic:
    new_model.analysis_set.require_absolute_risks()
    influence = partial(classification.compute_delta_benefit_influence, threshold=threshold)
    compute_gain = _build_difference(classification.compute_net_benefit, threshold)
    test_harm = classification.get_test_harm(new_model)
    return BootstrapStatistic(
        lambda *predictions: compute_gain(*predictions) - test_harm,
        (new_model, old_model),
        "Paired difference" + ", minus the test's harm" * bool(test_harm),
        influence=influence,
    )


def _estimate_delta_harrell_c(new_model: PredictionModel, old_model: PredictionModel) -> BootstrapStatistic:
    if new_model.analysis_set.sampling.compares_within_sets:
        return within_set.estimate_difference(new_model, old_model)
    new_model.analysis_set.require_events()
    return _build_paired_statistic(
        new_model, old_model, discrimination.compute_harrell_c, discrimination.compute_c_influence
    )


def _estimate_delta_auc(new_model: PredictionModel, old_model: PredictionModel) -> TaskOutput:
    if new_model.analysis_set.sampling.compares_within_sets:
        return within_set.estimate_difference(new_model, old_model)
    new_model.analysis_set.require_both_classes()
    if not discrimination.has_delong_variance(new_model):
        return _build_paired_statistic(
            new_model, old_model, discrimination.compute_auc, discrimination.compute_auc_influence
        )
    first_predictions, second_predictions = get_apparent_predictions(new_model), get_apparent_predictions(old_model)
    difference = (discrimination.compute_auc(first_predictions) - discrimination.compute_auc(second_predictions)).item()
    if np.isnan(difference):
        raise NotEstimableError("The analysis set has no comparable pairs.")
    se = float(
        np.linalg.norm(
            discrimination.compute_delong_influence(first_predictions)
            - discrimination.compute_delong_influence(second_predictions)
        )
    )
    if min(new_model.analysis_set.case.sum(), np.sum(~new_model.analysis_set.case)) > 1 and (
        delong_interval := WaldInterval.from_estimate(difference, se, IDENTITY_SCALE)
    ):

        def build_interval() -> EmpiricalLikelihood:
            influence = discrimination.compute_auc_influence(first_predictions) - discrimination.compute_auc_influence(
                second_predictions
            )
            return EmpiricalLikelihood.from_standard_error(difference, se, influence)

        decision = Decision(EMPIRICAL_LIKELIHOOD_METHOD, build_interval)
        return EstimateResult(
            difference,
            "Paired difference, DeLong",
            delong_interval,
            delong_interval.compute_p_value(0),
            decision=decision,
        )
    return EstimateResult(
        difference,
        "Paired difference",
        no_interval_reason="No confidence interval: DeLong's variance is degenerate.",
    )
