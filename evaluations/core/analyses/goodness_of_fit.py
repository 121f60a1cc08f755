"""Goodness-of-fit tests for the predicted risks of a binary endpoint."""

from collections.abc import Iterator

import numpy as np

from evaluations.core.analyses.calibration import clip_risk
from evaluations.core.analyses.reclassification import assign_risk_categories
from evaluations.core.data.analysis_sets import AnalysisSet
from evaluations.core.inference.estimate_tasks import Decision, EstimateResult, EstimateTask, declare_model_estimate
from evaluations.core.inference.prediction_models import LockedModel
from evaluations.core.inference.resampled_predictions import PredictionModel, get_apparent_predictions
from evaluations.core.stats import goodness_of_fit
from evaluations.core.stats.intervals import compute_chi_squared_p
from registry.core.base.array_types import FloatArray


def declare_estimates(analysis_set: AnalysisSet) -> Iterator[EstimateTask]:
    for subset in (analysis_set, *analysis_set.split_by_arm()):
        yield from declare_model_estimates(LockedModel(subset))


def declare_model_estimates(model: PredictionModel) -> Iterator[EstimateTask]:
    """Yield tasks for a locked `model` only: the null distributions assume that it was not fitted to these data."""
    if model.predicts_risk and not model.is_fitted:
        yield declare_model_estimate("hosmer_lemeshow", model, _run_hosmer_lemeshow_test)
        yield declare_model_estimate("le_cessie", model, _run_le_cessie_test)


def _compute_sampled_risk(model: PredictionModel) -> FloatArray:
    """Return each patient's probability of being a case, given the risk from `model` and selection into the sample."""
    analysis_set = model.analysis_set
    analysis_set.sampling.require_unweighted("A goodness-of-fit test of a secondary endpoint")
    analysis_set.require_absolute_risks()
    risk = clip_risk(get_apparent_predictions(model).predictions.risk[0])
    if not analysis_set.sampling.is_outcome_dependent:
        return risk
    analysis_set.require_both_classes()
    endpoint = analysis_set.endpoint
    cohort, rows = analysis_set.patient_table.cohort, endpoint.rows
    class_weights = np.ones((len(endpoint.designs), 2))
    class_weights[cohort[rows], endpoint.is_main_case[rows].astype(int)] = endpoint.weights[rows]
    odds_ratio = (class_weights[:, 0] / class_weights[:, 1])[cohort[analysis_set.rows]]
    return risk * odds_ratio / (1 - risk + risk * odds_ratio)


def _run_hosmer_lemeshow_test(model: PredictionModel) -> EstimateResult:
    sampled_risk, thresholds = _compute_sampled_risk(model), model.analysis_set.patient_table.inputs.plan.thresholds
    risk = get_apparent_predictions(model).predictions.risk[0]
    by_threshold = len(thresholds) > 1
    group = (
        assign_risk_categories(risk, thresholds) if by_threshold else goodness_of_fit.assign_quantile_groups(risk, 10)
    )
    statistic, df = goodness_of_fit.compute_hosmer_lemeshow(model.analysis_set.case, sampled_risk, group)
    method = "Hosmer-Lemeshow, by " + ("the plan's thresholds" if by_threshold else "deciles of risk")
    p_value = compute_chi_squared_p(statistic, df)

    def compute_p() -> float:
        rng = np.random.default_rng(model.analysis_set.patient_table.inputs.plan.seed)
        return max(p_value, goodness_of_fit.simulate_hosmer_lemeshow_p(statistic, sampled_risk, group, rng))

    decision = Decision.for_one_sided_test("Monte Carlo test", compute_p)
    return EstimateResult(statistic, method, p=p_value, details={"df": df}, decision=decision)


def _run_le_cessie_test(model: PredictionModel) -> EstimateResult:
    sampled_risk, rng = (
        _compute_sampled_risk(model),
        np.random.default_rng(model.analysis_set.patient_table.inputs.plan.seed),
    )
    statistic, p_value = goodness_of_fit.compute_le_cessie(model.analysis_set.case, sampled_risk, rng)
    method = f"le Cessie-van Houwelingen, {goodness_of_fit.SIMULATION_COUNT:,} simulations"
    return EstimateResult(
        statistic, method, p=p_value, decision=Decision.for_one_sided_test("Monte Carlo test", lambda: p_value)
    )
