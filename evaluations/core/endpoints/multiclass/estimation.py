"""Agreement, discrimination, calibration and added value for a multi-class endpoint."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from evaluations.core.analyses import calibration, classification, curves, discrimination
from evaluations.core.data.analysis_sets import AnalysisSet
from evaluations.core.data.errors import NotEstimableError
from evaluations.core.endpoints.components import Computation
from evaluations.core.endpoints.eventless.estimation import (
    EventlessEstimation,
    require_random_sample,
    resample_mean_statistic,
    resample_statistic,
    select_compared_models,
)
from evaluations.core.endpoints.multiclass import CLASS_COUNT_METRICS, CLASS_PROBABILITY_METRICS, statistics
from evaluations.core.endpoints.multiclass.predictions import (
    ClassPredictions,
    build_class_model,
    get_predictions,
    predicts_probabilities,
)
from evaluations.core.inference.design_matrices import build_covariate_columns, prepend_strata_columns
from evaluations.core.inference.estimate_tasks import (
    BootstrapStatistic,
    Decision,
    EstimateResult,
    EstimateTask,
    declare_estimate,
    declare_model_estimate,
)
from evaluations.core.inference.prediction_models import LockedModel
from evaluations.core.results import Curve
from evaluations.core.stats.empirical_likelihood import EMPIRICAL_LIKELIHOOD_METHOD, EmpiricalLikelihood, Influence
from evaluations.core.stats.intervals import ClopperPearson, Combination, Wilson, compute_chi_squared_p
from evaluations.core.stats.mean_statistics import MeanStatistic
from evaluations.core.stats.meta_analysis import Counts
from evaluations.core.stats.multinomial import fit_multinomial
from evaluations.core.stats.polytomous_discrimination import PolytomousIndex
from registry.core.base.array_types import FloatArray
from registry.core.specs.estimate_key import NO_FILTER

BRIER_RANGE = (0.0, 2.0)
MIN_PROBABILITY = 1e-3
"""The lower limit of a probability in the added-value regression, so that one confident error does not decide it."""
MAX_COEFFICIENTS = 1000
MIN_PATIENTS_PER_COEFFICIENT = 4
_DIFFERENCES: dict[str, Callable[..., MeanStatistic]] = {
    "delta_accuracy": statistics.build_accuracy,
    "delta_kappa": statistics.build_kappa,
}


class MulticlassEstimation(EventlessEstimation):
    def declare_overall_estimates(self, analysis_set: AnalysisSet) -> Iterator[EstimateTask]:
        yield from _declare_model_estimates(LockedModel(analysis_set))
        patient_table = analysis_set.patient_table
        if covariates := patient_table.inputs.plan.covariates:
            complete_cases = analysis_set.stratified.select_patients(patient_table.has_values(covariates))
            yield declare_estimate("likelihood_ratio", complete_cases, _run_likelihood_ratio_test)
        if models := select_compared_models(analysis_set):
            yield from _declare_model_estimates(models[1])
            for metric in _DIFFERENCES:
                yield declare_model_estimate(
                    metric, models[0], _estimate_difference, models[1], metric, against="comparator"
                )

    def declare_subset_estimates(self, analysis_set: AnalysisSet) -> Iterator[EstimateTask]:
        return _declare_count_estimates(LockedModel(analysis_set))

    def iter_curve_builders(self, analysis_set: AnalysisSet) -> Iterator[Callable[[], Curve]]:
        model = LockedModel(analysis_set)
        if analysis_set.where == NO_FILTER and predicts_probabilities(model):
            for class_index in range(len(_get_class_names(analysis_set))):
                for iter_curves in (curves.iter_roc_curves, curves.iter_calibration_curves):
                    yield partial(_build_class_curve, model, class_index, iter_curves)

    def build_outcome_columns(self, analysis_set: AnalysisSet) -> FloatArray:
        predictions = get_predictions(LockedModel(analysis_set))
        return np.eye(len(predictions.class_names))[:, predictions.observed]

    def load_computations(self) -> Mapping[str, Computation]:
        from evaluations.core.endpoints.multiclass.confirmation import COMPUTATIONS_BY_METRIC

        return COMPUTATIONS_BY_METRIC


def _get_class_names(analysis_set: AnalysisSet) -> tuple[str, ...]:
    return analysis_set.patient_table.inputs.cohorts[0].spec.endpoints[analysis_set.endpoint.name].class_names


def _declare_count_estimates(model: LockedModel) -> Iterator[EstimateTask]:
    yield declare_model_estimate("accuracy", model, _estimate_accuracy)
    yield declare_model_estimate("balanced_accuracy", model, _estimate_balanced_accuracy)
    yield declare_model_estimate("kappa", model, _estimate_kappa)


def _declare_model_estimates(model: LockedModel) -> Iterator[EstimateTask]:
    yield from _declare_count_estimates(model)
    if has_probabilities := predicts_probabilities(model):
        yield declare_model_estimate("pdi", model, _estimate_pdi)
        yield declare_model_estimate("brier", model, _estimate_brier)
    for class_index, name in enumerate(_get_class_names(model.analysis_set)):
        for metric in (*CLASS_COUNT_METRICS, *(CLASS_PROBABILITY_METRICS if has_probabilities else ())):
            yield declare_model_estimate(metric, model, _estimate_against_rest, metric, class_index, class_=name)


def _require_predictions(model: LockedModel, *, needs_every_class: bool = False) -> ClassPredictions:
    require_random_sample(model.analysis_set)
    predictions = get_predictions(model)
    if needs_every_class and len(np.unique(predictions.observed)) < len(predictions.class_names):
        raise NotEstimableError("A class has none of these patients.")
    return predictions


def _estimate_accuracy(model: LockedModel) -> EstimateResult:
    predictions = _require_predictions(model)
    confusion, patient_count = predictions.count_confusion(), len(model.analysis_set)
    accuracy, names = float(confusion.trace() / patient_count), predictions.class_names
    table = {name: dict(zip(names, row, strict=True)) for name, row in zip(names, confusion.tolist(), strict=True)}
    return EstimateResult(
        accuracy,
        "Proportion, Wilson",
        Wilson(accuracy, patient_count),
        details={} if model.analysis_set.subset.model_dump() else {"confusion": table},
        decision=Decision.for_proportion(ClopperPearson(accuracy, patient_count)),
        linearization=Counts(accuracy, patient_count),
    )


def _estimate_balanced_accuracy(model: LockedModel) -> BootstrapStatistic:
    predictions = _require_predictions(model, needs_every_class=True)
    confusion = predictions.count_confusion()
    terms = tuple(
        (1 / len(confusion), correct_count / size, ClopperPearson(correct_count / size, size))
        for correct_count, size in zip(confusion.diagonal().tolist(), confusion.sum(axis=1).tolist(), strict=True)
    )
    decision = Decision("Combined Clopper-Pearson intervals", lambda: Combination(terms))
    compute_values = statistics.build_balanced_accuracy(predictions).compute_values
    return resample_statistic(model, compute_values, "Mean sensitivity", decision)


def _require_two_classes(predictions: ClassPredictions) -> None:
    if not np.ptp(predictions.observed):
        raise NotEstimableError("All of these patients are in one class.")


def _estimate_kappa(model: LockedModel) -> BootstrapStatistic:
    _require_two_classes(predictions := _require_predictions(model))
    return resample_mean_statistic(model, statistics.build_kappa(predictions), "Unweighted")


def _estimate_brier(model: LockedModel) -> BootstrapStatistic:
    predictions = _require_predictions(model)
    assert predictions.probabilities is not None
    statistic = statistics.build_brier(predictions.observed, predictions.probabilities)
    return resample_mean_statistic(model, statistic, "Summed over classes", BRIER_RANGE)


def _estimate_pdi(model: LockedModel) -> BootstrapStatistic:
    predictions = _require_predictions(model, needs_every_class=True)
    assert predictions.probabilities is not None
    index = PolytomousIndex.from_probabilities(predictions.observed, predictions.probabilities)

    def build_interval() -> EmpiricalLikelihood:
        class_sizes, scores = np.bincount(predictions.observed), index.compute_patient_scores()
        estimate = float(scores[predictions.observed == 0].mean())
        observed = (scores - estimate) / np.maximum(class_sizes - 1, 1)[predictions.observed]
        # The least favourable patient is in the rarest class, and loses or wins every comparison.
        unobserved = np.array([-estimate, 1 - estimate]) / (class_sizes.min() + 1)
        return EmpiricalLikelihood(estimate, Influence(observed, unobserved))

    decision = Decision(EMPIRICAL_LIKELIHOOD_METHOD, build_interval)
    return resample_statistic(model, index.compute_values, "Mean over classes", decision)


def _estimate_difference(model: LockedModel, comparator: LockedModel, metric: str) -> BootstrapStatistic:
    _require_two_classes(predictions := _require_predictions(model))
    build_statistic = _DIFFERENCES[metric]
    difference = build_statistic(predictions).subtract(build_statistic(get_predictions(comparator), is_comparator=True))
    return resample_mean_statistic(model, difference, "Paired difference")


def _estimate_against_rest(model: LockedModel, metric: str, class_index: int) -> EstimateResult:
    """Return the binary `metric` of `model`, with the class at `class_index` as the event."""
    predictions = _require_predictions(model)
    in_class, is_predicted = predictions.observed == class_index, predictions.predicted == class_index
    requirements = {
        "None of these patients is in this class.": metric in ("specificity", "ppv", "npv", "oe_ratio")
        or in_class.any(),
        "All of these patients are in this class.": metric in ("sensitivity", "ppv", "npv", "oe_ratio")
        or not in_class.all(),
        "None of these patients is predicted to be in this class.": metric != "ppv" or is_predicted.any(),
        "All of these patients are predicted to be in this class.": metric != "npv" or not is_predicted.all(),
    }
    if reason := next((reason for reason, is_met in requirements.items() if not is_met), None):
        raise NotEstimableError(reason)
    class_model = build_class_model(model, class_index)
    if metric in CLASS_COUNT_METRICS:
        result = classification.estimate_proportion(class_model, metric, None)
    elif metric == "auc":
        result = discrimination.estimate_auc(class_model)
    else:
        tasks = calibration.declare_calibration_in_the_large(class_model)
        result = next(task for task in tasks if task.key.metric == metric).compute()
    assert isinstance(result, EstimateResult), "An unweighted binary estimate of a locked model needs no bootstrap."
    return result


def _build_class_curve(
    model: LockedModel, class_index: int, iter_curves: Callable[[LockedModel], Iterator[Curve]]
) -> Curve:
    name = _require_predictions(model).class_names[class_index]
    for curve in iter_curves(build_class_model(model, class_index)):
        return curve.model_copy(update={"where": curve.where.replace_fields(class_=name)})
    raise NotEstimableError("The class's probability is nearly constant.")


def _run_likelihood_ratio_test(analysis_set: AnalysisSet) -> EstimateResult:
    """Return the test of adding the signature to the multinomial regression of `analysis_set` on its covariates.

    The signature has one coefficient: that of each class's log probability, or of the indicator of the predicted class.
    """
    _require_two_classes(predictions := _require_predictions(LockedModel(analysis_set)))
    present_classes, observed = np.unique(predictions.observed, return_inverse=True)
    if predictions.probabilities is None:
        predictor = (predictions.predicted[:, None] == present_classes).astype(float)
    else:
        predictor = np.log(np.maximum(predictions.probabilities[:, present_classes], MIN_PROBABILITY))
    design = prepend_strata_columns(analysis_set.compute_strata(), build_covariate_columns(analysis_set)).T
    coefficient_count = design.shape[1] * (len(present_classes) - 1)
    if coefficient_count > min(MAX_COEFFICIENTS, len(observed) / MIN_PATIENTS_PER_COEFFICIENT):
        raise NotEstimableError("There are too many classes and covariate terms for a multinomial regression.")
    contrasts = predictor[:, 1:] - predictor[:, :1]
    if np.abs(contrasts - design @ np.linalg.lstsq(design, contrasts, rcond=1e-10)[0]).max() < 1e-7:
        raise NotEstimableError("The score is collinear with the covariates.")
    extended_fit = fit_multinomial(observed, design, predictor)
    statistic = max(2 * (extended_fit.loglik - fit_multinomial(observed, design).loglik), 0.0)
    # The statistic is inflated when there are few patients for each coefficient, as there are in a rare class.
    other_count = len(observed) - int(np.bincount(observed).max())
    corrected_p = compute_chi_squared_p(statistic / (1 + coefficient_count / other_count), 1)
    result = EstimateResult(
        statistic,
        "Multinomial logistic regression, likelihood ratio",
        details={"df": 1, "is_reversed": extended_fit.coefficient < 0},
    )
    decision = Decision("Likelihood ratio with a small-sample correction", compute_p=lambda: corrected_p)
    return replace(
        result, p=compute_chi_squared_p(statistic, 1), favourable=extended_fit.coefficient > 0, decision=decision
    )
