"""Treatment effects, and their interaction with a predictive signature."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from evaluations.core.analyses.absolute_risk import decide_weighted_sum, estimate_probability
from evaluations.core.data.analysis_sets import AnalysisSet
from evaluations.core.data.errors import NotEstimableError
from evaluations.core.inference.design_matrices import build_indicators
from evaluations.core.inference.effect_estimates import EffectModel, estimate_interaction
from evaluations.core.inference.estimate_tasks import (
    Decision,
    DerivedEstimate,
    EstimateResult,
    EstimateTask,
    build_decision_interval,
    declare_estimate,
)
from evaluations.core.results import Pattern
from evaluations.core.stats.intervals import LOG_SCALE, Combination, compute_critical_z
from evaluations.core.stats.meta_analysis import compute_gail_simon
from registry.core.base.array_types import FloatArray
from registry.core.cohorts.cohort import MISSING
from registry.core.specs.estimate_key import EstimateKey


def declare_estimates(analysis_set: AnalysisSet) -> Iterator[EstimateTask]:
    signature = analysis_set.patient_table.inputs.signature
    if signature.purpose != "predictive" or not list(analysis_set.split_by_arm()):
        return
    trial_set = analysis_set.select_patients(analysis_set.patient_table.arm != MISSING)
    for subset in (trial_set, *trial_set.split_by_group()):
        yield declare_estimate(_get_treatment_metric(analysis_set), subset.stratified, _estimate_treatment_ratio)
        yield declare_estimate("risk_difference", subset, _estimate_risk_difference)
    if signature.group_labels:
        yield declare_estimate("interaction", trial_set.stratified, _estimate_group_interaction)
        yield declare_estimate("qualitative_interaction", trial_set.stratified, _derive_qualitative_interaction)
    if not signature.is_declared:
        yield declare_estimate("interaction_per_sd", trial_set.stratified, _estimate_score_interaction)


def _get_treatment_metric(analysis_set: AnalysisSet) -> str:
    return f"treatment_{analysis_set.endpoint.type.ratio_metric}"


def _list_group_ratio_keys(analysis_set: AnalysisSet) -> list[EstimateKey]:
    return [EstimateKey(_get_treatment_metric(analysis_set), group.where) for group in analysis_set.split_by_group()]


def _is_benefit(analysis_set: AnalysisSet, change: float) -> bool:
    """Return whether `change` in the event probability is a benefit, given the endpoint of `analysis_set`."""
    return change > 0 if analysis_set.endpoint.desirable else change < 0


def _favours_claim(analysis_set: AnalysisSet, change: float) -> bool:
    """Return whether `change` in the treatment effect, from low to high scores, is in the declared direction.

    The direction is the `benefit` of the signature that `analysis_set` evaluates.
    """
    return _is_benefit(
        analysis_set, change if analysis_set.patient_table.inputs.signature.benefit == "high" else -change
    )


def _get_arm_column(analysis_set: AnalysisSet) -> FloatArray:
    return analysis_set.patient_table.arm[analysis_set.rows].astype(float)


def _estimate_treatment_ratio(analysis_set: AnalysisSet) -> EstimateResult:
    ratio = EffectModel(analysis_set, [_get_arm_column(analysis_set)], by_arm=False).estimate_ratio(0)
    return replace(ratio, favourable=_is_benefit(analysis_set, ratio.estimate - 1))


def _estimate_risk_difference(analysis_set: AnalysisSet) -> EstimateResult:
    control_result, treated_result = (
        estimate_probability(arm, True, assume_independent=True) for arm in analysis_set.split_by_arm()
    )
    if control_result.interval is None or treated_result.interval is None:
        raise NotEstimableError("The risk in one arm is fixed by the sampling design, so it has no variance.")
    interval = Combination(
        ((1, treated_result.estimate, treated_result.interval), (-1, control_result.estimate, control_result.interval))
    )
    difference = treated_result.estimate - control_result.estimate
    decision = decide_weighted_sum(list(zip((-1, 1), analysis_set.split_by_arm(), strict=True)), True)
    method, is_favourable = "Treated minus control, Newcombe", _is_benefit(analysis_set, difference)
    return EstimateResult(difference, method, interval, interval.compute_p_value(0), is_favourable, decision=decision)


def _estimate_treatment_interaction(analysis_set: AnalysisSet, terms: list[FloatArray]) -> EstimateResult:
    arm = _get_arm_column(analysis_set)
    result = estimate_interaction(analysis_set, [*terms, arm], [term * arm for term in terms], by_arm=False)
    return replace(result, favourable=_favours_claim(analysis_set, result.estimate - 1))


def _estimate_group_interaction(analysis_set: AnalysisSet) -> EstimateResult:
    return _estimate_treatment_interaction(analysis_set, build_indicators(analysis_set.group))


def _estimate_score_interaction(analysis_set: AnalysisSet) -> EstimateResult:
    return _estimate_treatment_interaction(analysis_set, [analysis_set.standardized_score])


def _derive_qualitative_interaction(analysis_set: AnalysisSet) -> DerivedEstimate:
    return DerivedEstimate(_list_group_ratio_keys(analysis_set), partial(_run_gail_simon_test, analysis_set))


def _run_gail_simon_test(analysis_set: AnalysisSet, ratios: list[EstimateResult]) -> EstimateResult:
    effects = [
        normal_approximation
        for ratio in ratios
        if ratio.interval and (normal_approximation := ratio.interval.approximate_normal(ratio.estimate, LOG_SCALE))
    ]
    if len(effects) < 2:
        raise NotEstimableError("The treatment effect is estimable in fewer than two groups.")
    statistic, p_value = compute_gail_simon(np.array([effect.center / effect.se for effect in effects]))
    is_favourable = _favours_claim(analysis_set, effects[-1].center - effects[0].center)

    def compute_p() -> float:
        intervals = [interval for ratio in ratios if (interval := build_decision_interval(ratio))]
        z_scores = [
            math.copysign(compute_critical_z(max(interval.compute_p_value(1), 1e-300)), interval.get_center() - 1)
            for interval in intervals
        ]
        return max(p_value, compute_gail_simon(np.array(z_scores))[1])

    decision = Decision.for_one_sided_test("Gail and Simon on modified signed roots", compute_p)
    return EstimateResult(statistic, "Gail and Simon", p=p_value, favourable=is_favourable, decision=decision)


def classify_treatment_pattern(
    analysis_set: AnalysisSet, results: Mapping[EstimateKey, EstimateResult]
) -> Pattern | None:
    """Classify the interaction test and the treatment effects by group in `results` at the plan's alpha.

    Return None if there is no interaction test. `analysis_set` gives the plan, and the keys of those estimates in
    `results`.
    """
    alpha, test = (
        analysis_set.patient_table.inputs.plan.alpha,
        results.get(EstimateKey("interaction", analysis_set.where)),
    )
    if test is None or test.p is None:
        return None

    def is_significant(ratio: EstimateResult) -> bool:
        interval = build_decision_interval(ratio)
        return ratio.p is not None and ratio.p < alpha and interval is not None and interval.compute_p_value(1) < alpha

    # With more than two groups, the interaction can be in a group that the top-to-bottom ratio does not describe.
    if not (is_significant(test) if test.details["df"] == 1 else test.p < alpha):
        return "prognostic-only"
    ratios = [results[key] for key in _list_group_ratio_keys(analysis_set) if key in results]
    benefits = [bool(ratio.favourable) and is_significant(ratio) for ratio in ratios]
    if not any(benefits):
        return "no-benefit"
    return "benefit-differs-in-size" if all(benefits) else "benefit-confined"
