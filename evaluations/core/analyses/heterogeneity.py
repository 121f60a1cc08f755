"""Estimates by subgroup, site and cohort; pooled estimates; and standardization to a target case mix."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from evaluations.core.analyses import (
    absolute_risk,
    association,
    calibration,
    classification,
    discrimination,
    paired_classification,
)
from evaluations.core.data.analysis_sets import AnalysisSet
from evaluations.core.data.errors import NotEstimableError
from evaluations.core.data.subsets import Subgroup
from evaluations.core.data.variables import get_category_codes
from evaluations.core.inference.design_matrices import build_indicators
from evaluations.core.inference.effect_estimates import estimate_interaction
from evaluations.core.inference.estimate_tasks import DerivedEstimate, EstimateResult, EstimateTask, declare_estimate
from evaluations.core.inference.pooled_estimates import pool_results
from evaluations.core.inference.prediction_models import LockedModel
from evaluations.core.inference.resampled_predictions import get_apparent_predictions, get_observed_weights
from evaluations.core.metrics import METRICS
from evaluations.core.stats.intervals import ClopperPearson, Combination
from evaluations.core.stats.meta_analysis import Counts
from registry.core.base.label_normalization import normalize_label
from registry.core.specs.estimate_key import EstimateKey


def declare_estimates(analysis_set: AnalysisSet) -> Iterator[EstimateTask]:
    patient_table = analysis_set.patient_table
    for name in dict.fromkeys([*patient_table.inputs.plan.subgroups, *patient_table.inputs.plan.target_mix]):
        for label, mask in analysis_set.iter_levels(patient_table.variables[name]):
            subgroup_set = analysis_set.select_patients(mask, subgroup=Subgroup(covariate=name, label=label))
            yield from _declare_subset_estimates(subgroup_set)
            yield from paired_classification.declare_estimates(subgroup_set)
        complete_cases = analysis_set.stratified.select_patients(patient_table.has_values([name]))
        yield declare_estimate(
            "subgroup_interaction", complete_cases, _estimate_subgroup_interaction, name, subgroup=name
        )
    sites = [
        analysis_set.select_patients(mask, site=label)
        for label, mask in analysis_set.iter_levels(patient_table.provenance["site"])
    ]
    yield from _declare_subset_and_pooled_estimates(analysis_set, "site", sites)
    cohorts = enumerate(cohort.spec.name for cohort in patient_table.inputs.cohorts)
    yield from _declare_subset_and_pooled_estimates(
        analysis_set,
        "cohort",
        [analysis_set.select_patients(patient_table.cohort == index, cohort=name) for index, name in cohorts],
    )
    for subset in (analysis_set, *analysis_set.split_by_group()) if patient_table.inputs.plan.target_mix else ():
        for metric, is_event_probability in absolute_risk.get_risk_metrics(analysis_set).items():
            yield declare_estimate(metric, subset, _estimate_standardized_risk, is_event_probability, mix="target")


def _declare_subset_estimates(analysis_set: AnalysisSet) -> Iterator[EstimateTask]:
    return analysis_set.endpoint.type.estimation.declare_subset_estimates(analysis_set)


def declare_event_subset_estimates(analysis_set: AnalysisSet) -> Iterator[EstimateTask]:
    model = LockedModel(analysis_set)
    yield from discrimination.declare_model_estimates(model)
    yield from calibration.declare_calibration_in_the_large(model)
    yield from classification.declare_group_estimates(analysis_set, classification.PREVALENCE_INDEPENDENT_METRICS)
    yield from classification.declare_threshold_estimates(model, classification.PREVALENCE_INDEPENDENT_METRICS)
    yield from association.declare_per_sd_estimates(analysis_set)
    yield from absolute_risk.declare_group_estimates(analysis_set)


def _declare_subset_and_pooled_estimates(
    analysis_set: AnalysisSet, key: str, subsets: Sequence[AnalysisSet]
) -> Iterator[EstimateTask]:
    sources: dict[EstimateKey, list[EstimateTask]] = defaultdict(list)
    for subset in subsets if len(subsets) > 1 else ():
        for task in _declare_subset_estimates(subset):
            metric, where = task.key
            sources[EstimateKey(metric, where.replace_fields(**{key: None, "pooled": key}))].append(task)
            yield task
        # These are not pooled: a site often has no discordant patient, and hence no variance.
        yield from paired_classification.declare_estimates(subset)
    union_set = (
        analysis_set.select_patients(np.any([subset.members for subset in subsets], axis=0))
        if sources
        else analysis_set
    )
    by_group = {subset.where.group: subset for subset in (union_set, *union_set.split_by_group())}
    for estimate_key, tasks in sources.items():
        build_pooled = partial(DerivedEstimate, [task.key for task in tasks], partial(_pool_subsets, tasks))
        yield EstimateTask(estimate_key, by_group[estimate_key.where.group], build_pooled)


def _estimate_exhausted_subset(task: EstimateTask) -> EstimateResult | None:
    """Return a result for pooling if the longest follow-up in the subset of `task` ends in an event before the horizon.

    Return None otherwise. Such a subset reports no estimate, but its risk is determined. Omitting it would drop the
    highest risks from the pooled estimate.
    """
    metric, analysis_set = task.key.metric, task.analysis_set
    if (
        not METRICS[metric].pools_exhausted_subsets
        or not analysis_set.horizon
        or analysis_set.sampling.is_outcome_dependent
        or analysis_set.has_delayed_entry
        or not len(analysis_set)
    ):
        return None
    risk = float(np.round(get_observed_weights(analysis_set).observed[0], 14))
    if analysis_set.years[-1] >= analysis_set.horizon.years or math.isnan(risk):
        return None
    proportion = 1 - risk if metric == "survival" else risk
    divisor = (
        float(calibration.compute_expected_risk(get_apparent_predictions(LockedModel(analysis_set)))[0])
        if metric == "oe_ratio"
        else 1
    )
    if not divisor:
        return None
    counts = Counts(proportion, len(analysis_set), divisor, dispersion=math.nan)
    return EstimateResult(
        proportion / divisor, "", ClopperPearson(proportion, len(analysis_set), divisor), linearization=counts
    )


def _pool_subsets(tasks: Sequence[EstimateTask], results: list[EstimateResult]) -> EstimateResult:
    metric, alpha = tasks[0].key.metric, tasks[0].analysis_set.patient_table.inputs.plan.alpha
    return pool_results(METRICS[metric], [*results, *filter(None, map(_estimate_exhausted_subset, tasks))], alpha)


def _estimate_subgroup_interaction(analysis_set: AnalysisSet, name: str) -> EstimateResult:
    score, codes = (
        analysis_set.standardized_score,
        get_category_codes(analysis_set.patient_table.variables[name])[analysis_set.rows],
    )
    # A subgroup with a constant score has no identifiable effect, and must not make the test inestimable.
    informative_codes = [code for code in np.unique(codes) if np.ptp(score[codes == code])]
    interaction_terms = [(codes == code) * score for code in informative_codes[1:]]
    return estimate_interaction(
        analysis_set, [*build_indicators(codes), score], interaction_terms, by_arm=True, is_directional=False
    )


def _estimate_standardized_risk(analysis_set: AnalysisSet, is_event_probability: bool) -> EstimateResult:
    """Return the mean probability in `analysis_set` over the covariate's levels, weighted by `target_mix`.

    The probability is the risk if `is_event_probability` is true, and otherwise its complement.
    """
    [(name, proportions)] = analysis_set.patient_table.inputs.plan.target_mix.items()
    levels = {
        normalize_label(label): mask
        for label, mask in analysis_set.iter_levels(analysis_set.patient_table.variables[name])
    }
    terms, weighted_sets = [], []
    for label, proportion in proportions.items():
        if not proportion:
            continue
        if normalize_label(label) not in levels:
            raise NotEstimableError(f"None of these patients has {name} = {label}.")
        subset = analysis_set.select_patients(levels[normalize_label(label)])
        result = absolute_risk.estimate_probability(subset, is_event_probability)
        if result.interval is None:
            raise NotEstimableError(
                f"The risk where {name} = {label} is fixed by the sampling design, so it has no variance."
            )
        terms.append((proportion / sum(proportions.values()), result.estimate, result.interval))
        weighted_sets.append((proportion / sum(proportions.values()), subset))
    standardized_risk = sum(weight * value for weight, value, _ in terms)
    method = "Directly standardised, with the parts' intervals combined"
    decision = absolute_risk.decide_weighted_sum(weighted_sets, is_event_probability)
    return EstimateResult(standardized_risk, method, Combination(tuple(terms)), decision=decision)
